"""Tries node and zone losses, rollouts and added replicas, one at a time: does every critical pod get a place?"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from rescheduler.analysis.changes import Case
from rescheduler.analysis.controller import UNKNOWN, Controller
from rescheduler.analysis.node_loss import Displaced, goes_with_its_node, lose_nodes
from rescheduler.analysis.not_judged import NotJudged, not_judged_among, notes_on
from rescheduler.analysis.remedies import own_remedy
from rescheduler.analysis.rollout import roll_present_pods
from rescheduler.analysis.shortages import Census, Shortage
from rescheduler.analysis.simulate import preemption_note
from rescheduler.analysis.simulator import Simulator, Step, preempted_in, stranded_in, victims_of
from rescheduler.analysis.stops import NOT_CREATED, Advice
from rescheduler.analysis.what_if import AS_IT_IS, WhatIf, recount_added_budgets, set_stage, still_short
from rescheduler.analysis.workloads import another_replica, workloads_of
from rescheduler.core.eviction.refusals import Lack
from rescheduler.core.forecast.recovery import recover
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import workload_name
from rescheduler.core.model.nodes import ZONE
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, queue_order, why_not_judged
from rescheduler.core.model.workloads import Workload
from rescheduler.core.planner.haste import BURST
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.scheduler.profile import looks_across_nodes

_NEITHER_ROLLS_NOR_SCALES = ("Job", "CronJob", "Node")


class Kind(StrEnum):
    """The kinds of scenario, likeliest first. The values are stable: JSON carries them."""

    NOW = "now"
    ROLLOUT = "rollout"
    REPLICA = "replica"
    NODE = "node"
    ZONE = "zone"


class DrillVerdict(StrEnum):
    """What it takes to place a scenario's critical pods, worst first. The values are stable: JSON carries them."""

    BLOCKED = "blocked"
    STRANDS = "strands"
    EVICTS = "evicts"
    FITS = "fits"


@dataclass(frozen=True, slots=True)
class Scenario:
    """One event to try. `subject` names its node, zone or workload."""

    kind: Kind
    subject: str = ""

    def __str__(self) -> str:
        return {
            Kind.NOW: "nothing changes",
            Kind.ROLLOUT: f"{self.subject} rolls",
            Kind.REPLICA: f"{self.subject} gains a replica",
            Kind.NODE: f"node {self.subject} is lost",
            Kind.ZONE: f"zone {self.subject} is lost",
        }[self.kind]


@dataclass(frozen=True, slots=True)
class DrillFinding:
    """What happens to the critical pods in one scenario."""

    scenario: Scenario
    verdict: DrillVerdict
    placed: int  # critical pods that get a place, with a rescue or without
    steps: tuple[Step, ...]  # in their turn, only those that are blocked or cost a pod its place
    at_risk: tuple[str, ...]  # the workloads that earn the verdict
    remedy: Advice | None = None  # a change to the scheduling constraints of the worst step's pod
    shortages: tuple[Shortage, ...] = ()  # of other workloads, if those were asked about

    @property
    def blocked(self) -> int:
        return sum(step.blocked for step in self.steps)

    @property
    def victims(self) -> int:
        return len(victims_of(self.steps))

    @property
    def preempted(self) -> int:
        return len(preempted_in(self.steps))

    @property
    def stranded(self) -> int:
        return stranded_in(self.steps)

    @property
    def harmed(self) -> int:
        return sum(len(step.harmed) for step in self.steps)

    @property
    def worst_step(self) -> Step:
        return min(self.steps, key=lambda step: (_rank(_verdict(step)), -len(step.harmed), -len(step.plan.lost)))


class Exposed(NamedTuple):
    """A workload that some loss leaves short, with the worst that it suffers."""

    shortage: Shortage
    worst: list[Scenario]  # that do this to it
    milder: int  # further scenarios that leave it short


class _Played(NamedTuple):
    steps: Sequence[Step]
    displaced: Sequence[Displaced] = ()


@dataclass(frozen=True, slots=True)
class Drill:
    """The result of a drill."""

    findings: tuple[DrillFinding, ...]  # every scenario, worst first
    notes: tuple[str, ...]
    not_judged: tuple[NotJudged, ...]  # critical pods that no scenario says anything about
    worse: Sequence[DrillFinding] | None = None  # those that the change is to blame for, if that was asked
    of_all_workloads: bool = False

    @property
    def weak(self) -> tuple[DrillFinding, ...]:
        """The findings in which a critical pod needs evictions or is blocked."""
        return tuple(finding for finding in self.findings if finding.verdict is not DrillVerdict.FITS)

    @property
    def blocked(self) -> bool:
        return any(finding.verdict is DrillVerdict.BLOCKED for finding in self.findings)

    def exposed(self) -> list[Exposed]:
        """Return each workload that a lost node or zone leaves short or down, worst first."""
        by_workload: dict[str, list[tuple[Shortage, Scenario]]] = {}
        for finding in sorted(self.findings, key=lambda each: (each.scenario.kind, each.scenario.subject)):
            for each in finding.shortages:
                by_workload.setdefault(each.workload, []).append((each, finding.scenario))
        found = []
        for suffered in by_workload.values():
            most = min((each for each, _ in suffered), key=lambda each: each.severity)
            worst = [scenario for each, scenario in suffered if each == most]
            found.append(Exposed(most, worst, len(suffered) - len(worst)))
        return sorted(found, key=lambda each: (each.shortage.severity, each.worst[0].kind, each.shortage.workload))

    def weak_spots(self) -> list[list[DrillFinding]]:
        """Group the weak findings that show the same problem, worst first.

        For example, 40 nodes whose loss blocks the same workload make one group.
        """
        spots: dict[object, list[DrillFinding]] = {}
        for finding in self.weak:
            problem = finding.scenario.kind, finding.verdict, finding.at_risk, finding.worst_step.blocker
            spots.setdefault(problem, []).append(finding)
        return list(spots.values())


def drill(
    cluster: Cluster,
    policy: Policy,
    now: float,
    progress: Callable[[int, int], None] | None = None,
    namespace: str | None = None,
    what_if: WhatIf = AS_IT_IS,
    controller: Controller = UNKNOWN,
    *,
    all_workloads: bool = False,
) -> Drill:
    """Try every scenario and return the findings. The cluster is left as it was.

    Each scenario starts afresh from the cluster as it will be once the what-if is made and the critical pods that
    are pending are rescued.
    With a `namespace`, only its critical pods are judged. Those of others still compete for the room.
    """

    def asked(pod: Pod) -> bool:
        return namespace in (None, pod.namespace)

    def judged(pod: Pod) -> bool:
        return asked(pod) and not why_not_judged(pod, policy)

    def concerns(step: Step) -> bool:
        """True if the step counts in a finding. A pod that is never made does, whichever scheduler it names."""
        if step.critical:
            return judged(step.plan.pod) or (asked(step.plan.pod) and step.blocker == NOT_CREATED)
        return any(map(asked, step.harmed))

    def finding(scenario: Scenario, steps: Sequence[Step]) -> DrillFinding:
        return _with_remedy(_finding(scenario, list(filter(concerns, steps)), cluster), simulator)

    with Simulator(cluster, policy, now, controller).trial() as simulator:
        refused = list(_not_created(simulator, what_if))
        stage = set_stage(simulator, what_if)
        placed = simulator.place_all(stage.queue)
        present = [*refused, *stage.steps, *placed]
        findings = [finding(Scenario(Kind.NOW), present)] if any(map(concerns, present)) else []
        for step in placed:
            recover(step.plan, simulator.world)
        recount_added_budgets(what_if, cluster)
        critical = [
            pod for pod in cluster.pods.values() if policy.is_critical(pod) and asked(pod) and not pod.terminating
        ]
        not_judged = not_judged_among(critical, policy, now)
        critical = list(filter(judged, critical))
        census = Census(cluster, policy, namespace) if all_workloads else None
        scenarios = list(_scenarios(simulator, critical, census.nodes if census else set()))
        for done, (scenario, act_out) in enumerate(scenarios, start=1):
            with simulator.trial():
                played = act_out()
                is_a_loss = scenario.kind in (Kind.NODE, Kind.ZONE)
                shortages = census.shortages(played.displaced, played.steps) if census and is_a_loss else ()
                findings.append(replace(finding(scenario, played.steps), shortages=shortages))
            if progress:
                progress(done, len(scenarios))
    findings.sort(key=_worst_first)
    steps = [step for each in findings for step in each.steps]
    notes = [*notes_on(not_judged, policy), *stage.notes, *preemption_note(steps)]
    if victims_of(steps) and (why := controller.why_it_evicts_nobody):
        notes.append(f"This supposes a live controller, but {why}.")
    if not (critical or not_judged or all_workloads):
        trusted = ", ".join(sorted(policy.trusted_namespaces))
        where = f" of {namespace}" if namespace else ""
        notes.append(f"No pod{where} is critical, so nothing was at stake. Trusted namespaces: {trusted}.")
        notes.append("--all-workloads judges the other workloads too.")
    if len(cluster.nodes.by_label.domains(ZONE)) == 1:
        notes.append("The cluster has one zone, so its loss was not tried.")
    return Drill(tuple(findings), tuple(notes), not_judged, of_all_workloads=all_workloads)


def made_worse(after: Drill, before: Drill) -> list[DrillFinding]:
    """Return the findings in which more critical pods are blocked after a change, or a workload lacks more pods."""

    def lacking(finding: DrillFinding) -> Counter[str]:
        return Counter({"": finding.blocked} | {each.workload: each.had - each.left for each in finding.shortages})

    already = {finding.scenario: lacking(finding) for finding in before.findings}
    return [finding for finding in after.findings if lacking(finding) - already.get(finding.scenario, Counter())]


def _not_created(simulator: Simulator, what_if: WhatIf) -> Iterator[Step]:
    """Yield a step for each workload that is refused a pod today, and would be after the what-if."""
    for each in still_short(simulator, what_if):
        if each.refusal.lack not in (Lack.UNKNOWN, Lack.PREDECESSOR):
            yield simulator.refused(each.pod, each.refusal)


def _with_remedy(finding: DrillFinding, simulator: Simulator) -> DrillFinding:
    """Add a remedy if the pod is blocked by a rule about its own replicas. Call it while the scenario stands."""
    step = finding.worst_step if finding.blocked else None
    if step is None or step.blocker is not Blocker.NO_NODE or not looks_across_nodes(step.plan.pod.spec):
        return finding
    return replace(finding, remedy=own_remedy(Case(step.plan.pod, simulator)))


def _scenarios(
    simulator: Simulator, critical: list[Pod], also_at_stake: set[str | None]
) -> Iterator[tuple[Scenario, Callable[[], _Played]]]:
    """Yield each scenario with the function that acts it out. A loss with nothing at stake is not played."""
    nodes = simulator.cluster.nodes
    lowest = min((pod.spec.priority for pod in critical), default=math.inf)
    preemptors = (pod for pod in simulator.cluster.pods.values() if pod.spec.may_preempt and pod.spec.priority > lowest)
    at_stake = {pod.node for pod in (*critical, *preemptors) if not goes_with_its_node(pod)} | also_at_stake
    for name in sorted(state.name for state in nodes):
        yield Scenario(Kind.NODE, name), partial(_lose, simulator, [name], at_stake)
    if len(zones := nodes.by_label.domains(ZONE)) > 1:
        for zone, members in sorted(zones.items()):
            names = sorted(state.name for state in nodes.states(members))
            yield Scenario(Kind.ZONE, zone), partial(_lose, simulator, names, at_stake)
    for workload, pods in workloads_of(critical, simulator.cluster):
        if workload.kind not in _NEITHER_ROLLS_NOR_SCALES:
            yield Scenario(Kind.ROLLOUT, workload.key), partial(_roll, simulator, workload, pods)
            if workload.kind != "DaemonSet":
                yield Scenario(Kind.REPLICA, workload.key), partial(_grow, simulator, workload, pods)


def _lose(simulator: Simulator, nodes: list[str], at_stake: set[str | None]) -> _Played:
    if at_stake.isdisjoint(nodes):
        return _Played(())
    loss = lose_nodes(simulator, nodes, deleted=False)
    preemptions = (each.preemption for each in loss.ordinary if each.preemption)
    in_a_burst = replace(simulator, waiting=len(loss.waiting)) if len(loss.waiting) > BURST else simulator
    rescues = in_a_burst.place_all(sorted(loss.waiting, key=queue_order))
    return _Played((*loss.gone, *preemptions, *rescues), loss.ordinary)


def _roll(simulator: Simulator, workload: Workload, pods: list[Pod]) -> _Played:
    return _Played(roll_present_pods(simulator, workload, pods, None).steps)


def _grow(simulator: Simulator, workload: Workload, pods: list[Pod]) -> _Played:
    newest = max(filter(simulator.policy.is_critical, pods), key=lambda pod: (pod.created, pod.name))
    new = another_replica(workload, newest, simulator.cluster, 1)
    return _Played([simulator.create(new) or simulator.place(new)])


def _finding(scenario: Scenario, steps: Sequence[Step], cluster: Cluster) -> DrillFinding:
    """Judge a scenario by its critical pods, and by the harm that the scheduler does for any other."""
    costly = tuple(step for step in steps if step.harmed or (step.critical and (step.blocked or step.plan.lost)))
    verdict = min(map(_verdict, costly), key=_rank, default=DrillVerdict.FITS)
    decisive = (step for step in costly if _verdict(step) is verdict)
    pods = (pod for step in decisive for pod in ([step.plan.pod] if step.critical else step.harmed))
    placed = sum(step.critical and not step.blocked for step in steps)
    return DrillFinding(scenario, verdict, placed, costly, tuple(sorted({workload_name(pod, cluster) for pod in pods})))


def _verdict(costly: Step) -> DrillVerdict:
    if costly.blocked:
        return DrillVerdict.BLOCKED
    return DrillVerdict.STRANDS if stranded_in([costly]) else DrillVerdict.EVICTS


def _rank(verdict: DrillVerdict) -> int:
    return list(DrillVerdict).index(verdict)


def _worst_first(finding: DrillFinding) -> tuple[int | str, ...]:
    harm = -finding.blocked, -finding.harmed, -finding.stranded, -finding.victims - finding.preempted
    return _rank(finding.verdict), *harm, list(Kind).index(finding.scenario.kind), finding.scenario.subject
