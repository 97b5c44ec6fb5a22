"""What is not running, by workload and cause, with what happens next."""

import shlex
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from rescheduler.analysis.budgets import budgets_awaited
from rescheduler.analysis.controller import Presence
from rescheduler.analysis.harms import harms_in
from rescheduler.analysis.make_room import offer_for
from rescheduler.analysis.not_judged import waits_in_vain
from rescheduler.analysis.simulator import Simulator, Step
from rescheduler.analysis.stops import NOT_CREATED, Advice, advice_on_lack, kubectl
from rescheduler.core.eviction.missing_pods import Shortfall
from rescheduler.core.eviction.refusals import Lack
from rescheduler.core.eviction.starting import STARTUP_SECONDS, is_starting
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import lineage
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import why_not_judged
from rescheduler.core.model.selectors import Selector
from rescheduler.core.model.wording import counted, roughly, some_of
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.plan import Blocker, Plan
from rescheduler.core.rescue.turn import begins_by_waiting
from rescheduler.core.rescue.vacancies import Unfilled
from rescheduler.core.rescue.waits import WaitsFor, autoscalers_turn_ends
from rescheduler.core.scheduler.devices.survey import UNDECIDED
from rescheduler.core.scheduler.filters.dynamic_resources import flaw_in_devices
from rescheduler.core.scheduler.filters.node_affinity import wanted_nodes
from rescheduler.core.scheduler.fit import LOST, NO_SUCH_NODE, NOT_READY, Fit, out_of_service
from rescheduler.core.scheduler.kubelet import why_rejected
from rescheduler.core.scheduler.profile import shape_of
from rescheduler.core.scheduler.ties import nodes_in_question, own_node
from rescheduler.core.scheduler.unmodelled import unmodelled_need

_SCHEDULER_LAG = 60  # kube-scheduler has given a pod its verdict long before this
_MOST_OFFERS, _STEPS_PER_OFFER = 20, 10_000  # so that the answer comes in seconds


class State(StrEnum):
    """How a workload's pods stand, worst first. The values are stable: JSON carries them."""

    BLOCKED = "blocked"  # a critical pod that gets no rescue
    NOT_CREATED = "not_created"
    FAILING = "failing"  # bound, and not running or not Ready
    PENDING = "pending"
    RESIZE = "resize"
    WAITING = "waiting"  # for something that is on its way
    STARTING = "starting"


class WorkloadName(NamedTuple):
    """A pod's top owner, or the pod itself if it has none."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    def has(self, pod: Pod, cluster: Cluster) -> bool:
        """True if it is one of the pod's owners, at any level."""
        owners = lineage(pod, cluster) if pod.namespace == self.namespace else ()
        return any((each.kind, each.name) == (self.kind, self.name) for each in owners)

    @staticmethod
    def of(pod: Pod, cluster: Cluster) -> "WorkloadName":
        owner = cluster.top_owner(pod)
        return (
            WorkloadName(owner.kind, pod.namespace, owner.name)
            if owner
            else WorkloadName("Pod", pod.namespace, pod.name)
        )


class PodFinding(NamedTuple):
    """What is the matter with one pod."""

    state: State
    cause: str  # one word, which JSON carries
    reason: str
    next: Advice
    needs_a_person: bool = True
    plan: Plan | None = None  # of its rescue, now or once nothing holds that back


@dataclass(frozen=True, slots=True)
class Problem:
    """The pods of one workload that are not running for one cause. The finding is the first one's."""

    workload: WorkloadName
    critical: bool
    finding: PodFinding
    pods: tuple[Pod, ...]  # none if they were never made
    count: int
    wanted: int | None  # by the workload in all
    since: float | None
    stranded: tuple[Unfilled, ...]  # our victims, that some of the pods are to replace
    goes_down: tuple[str, ...]  # the workloads that the pods' plans leave with no Ready pod


def problems_of(
    simulator: Simulator, steps: Sequence[Step], lacking: Iterable[Shortfall], is_asked: Callable[[Pod], bool]
) -> list[Problem]:
    """Return the problems of the pods that are asked about, worst first.

    `steps` has the plans for pending pods, which must not have been carried out on the simulator's cluster.
    """
    cluster, examiner = simulator.cluster, _Examiner(simulator, steps)
    pods = [pod for pod in cluster.pods.values() if (pod.node is None or pod.trouble) and not pod.terminating]
    pods += (step.plan.pod for step in steps if step.blocked and step.plan.pod.uid not in cluster.pods)
    groups: dict[Hashable, list[tuple[Pod, PodFinding]]] = {}
    for pod in sorted(filter(is_asked, pods), key=lambda pod: (_since(pod), pod.key)):
        if finding := examiner.finding_for(pod):
            groups.setdefault((WorkloadName.of(pod, cluster), finding.state, finding.cause), []).append((pod, finding))
    stranded = simulator.controller.stranded_victims(cluster, simulator.now)
    problems = [_problem(group, simulator, stranded) for group in groups.values()]
    for each in (each for each in lacking if is_asked(each.pod)):
        lack, reason = each.refusal
        state = State.FAILING if lack is Lack.REJECTED else State.NOT_CREATED
        finding = PodFinding(state, lack, reason, advice_on_lack(lack, each.pod, simulator.policy))
        owners = {owner.uid for owner in lineage(each.pod, cluster)}
        unmade = tuple(lost for lost in stranded if not lost.replacement and lost.vacancy.workload_uid in owners)
        problem = _problem([(each.pod, finding)], simulator, ())
        problems.append(replace(problem, pods=(), count=each.missing, since=None, stranded=unmade))
    return sorted(problems, key=_worst_first)


def _problem(group: list[tuple[Pod, PodFinding]], simulator: Simulator, stranded: Sequence[Unfilled]) -> Problem:
    cluster, (first, finding) = simulator.cluster, group[0]
    pods, plans = tuple(pod for pod, _ in group), [each.plan for _, each in group if each.plan]
    if finding.state is State.BLOCKED:  # so following the advice is what lets those plans happen
        finding = finding._replace(next=finding.next._replace(harms=harms_in(*plans)))
    top = cluster.top_owner(first)
    owner = cluster.all(Workload).get(top.uid) if top else None
    name, critical = WorkloadName.of(first, cluster), simulator.policy.is_critical(first)
    uids = {pod.uid for pod in pods}
    ours = tuple(each for each in stranded if each.replacement and each.replacement.uid in uids)
    wanted, down = owner.wanted if owner else None, tuple(sorted({each for plan in plans for each in plan.goes_down}))
    return Problem(name, critical, finding, pods, len(pods), wanted, _since(first) or None, ours, down)


def _since(pod: Pod) -> float:
    if Mark.EXPECTED in pod.marks:
        return 0.0
    return pod.trouble.since if pod.trouble else pod.unschedulable_since or pod.created


def _worst_first(problem: Problem) -> tuple[object, ...]:
    """Return a sort key: critical first, then what needs a person, then by state and by the share of pods affected.

    What we stranded comes ahead of any state, so that whoever answers the alert finds it on the first screen.
    """
    finding, share = problem.finding, problem.count / max(problem.count, problem.wanted or 0)
    urgency = not problem.critical, not finding.needs_a_person, not problem.stranded
    return *urgency, list(State).index(finding.state), -share, problem.workload


def _explain(pod: Pod) -> Advice:
    return Advice("see what would unblock it", shlex.join(("rescheduler", "explain", pod.key)))


def _describe(pod: Pod, text: str = "read its Events") -> Advice:
    return Advice(text, kubectl("-n", pod.namespace, "describe", "pod", pod.name))


class _Examiner:
    """Says what is the matter with each pod. Pending pods that are alike are examined once."""

    def __init__(self, simulator: Simulator, steps: Sequence[Step]) -> None:
        self._cluster, self._policy, self._now = simulator.cluster, simulator.policy, simulator.now
        self._simulator, self._controller = simulator, simulator.controller
        self._offers: dict[WorkloadName, Advice | None] = {}
        self._steps = {step.plan.pod.uid: step for step in steps}
        self._blocked = {step.plan.pod.owner: step for step in steps if step.blocked and step.plan.pod.owner}
        self._no_room: dict[Hashable, str | None] = {}
        self._out_of_service = out_of_service(self._cluster)

    def finding_for(self, pod: Pod) -> PodFinding | None:
        if not pod.started and pod.unschedulable_since is None and (rejected := why_rejected(pod, self._cluster)):
            return PodFinding(State.FAILING, Lack.REJECTED, rejected, advice_on_lack(Lack.REJECTED, pod, self._policy))
        if pod.node:
            return self._of_bound(pod)
        step = self._steps.get(pod.uid)
        if step and step.stop and step.blocker == NOT_CREATED:
            return PodFinding(State.NOT_CREATED, NOT_CREATED, step.stop.reason, step.stop.advice)
        if pod.spec.gates:
            reason = f"it has scheduling gates: {', '.join(pod.spec.gates)}"
            return PodFinding(State.WAITING, "gated", reason, _describe(pod, "see whose they are"), False)
        if unknown := why_not_judged(pod, self._policy):
            cause = "gang" if self._policy.is_for_kube_scheduler(pod) else "other_scheduler"
            reason = f"it waits for a node, and is not judged, since {unknown}"
            return PodFinding(State.PENDING, cause, reason, _describe(pod), waits_in_vain(pod, self._now))
        if step and step.critical and (step.blocked or step.plan.holds):
            return self._of_critical(step)
        if step is None and self._policy.is_critical(pod) and pod.unschedulable_since is not None:
            return self._of_unplanned(pod)
        if step and step.plan.preempted and not step.blocked:
            reason = f"kube-scheduler would preempt {counted(len(step.plan.preempted), 'pod')} for it"
            return PodFinding(State.WAITING, "room", reason, _explain(pod), False, step.plan)
        return self._of_pending(pod)

    def _has_waited(self, pod: Pod, seconds: float) -> bool:
        return Mark.EXPECTED not in pod.marks and self._now > _since(pod) + seconds

    def _of_bound(self, pod: Pod) -> PodFinding | None:
        trouble, node = pod.trouble, self._cluster.nodes.named([pod.node])
        if trouble is None:
            return None
        if pod.ready:
            return self._of_resizing(pod, trouble.resize)
        if state := next((each for each in (LOST, NOT_READY) if self._out_of_service[each] & node), None):
            advice = Advice("look at the node", kubectl("describe", "node", pod.node or ""))
            return PodFinding(State.FAILING, "node", f"its node {pod.node} is {state}", advice)
        if is_starting(pod, self._now):
            return PodFinding(
                State.STARTING, "starting", "it is bound, and starting", Advice("it should soon be Ready"), False
            )
        if trouble.waiting or not pod.started:
            reason = f"it is bound, and {'does not stay up' if pod.started else 'has not started'}"
            detail = f" ({trouble.waiting})" if trouble.waiting else ""
            return PodFinding(State.FAILING, trouble.waiting or "not_started", reason + detail, _describe(pod))
        is_lasting = self._has_waited(pod, STARTUP_SECONDS)
        unready = PodFinding(State.FAILING, "not_ready", "it runs, and is not Ready", _describe(pod), is_lasting)
        return None if pod.spec.runs_once else unready

    def _of_resizing(self, pod: Pod, verdict: str | None) -> PodFinding:
        if verdict == "Infeasible":
            advice = _describe(pod, "ask for less, or replace the pod")
            return PodFinding(
                State.RESIZE, "infeasible", "its resize is Infeasible, and will not be tried again", advice
            )
        advice = _describe(pod, "nobody is evicted for a resize: free room on that node, or replace the pod")
        return PodFinding(State.RESIZE, "deferred", f"its resize is Deferred, since {pod.node} lacks the room", advice)

    def _of_critical(self, step: Step) -> PodFinding:
        plan, pod, controller = step.plan, step.plan.pod, self._controller
        if step.later:
            reason = f"it waits only for {budgets_awaited(step.later)} to recover"
            is_late = self._has_waited(pod, STARTUP_SECONDS)
            return PodFinding(State.WAITING, "budget", reason, _explain(pod), is_late, step.later)
        if step.blocked:
            advice, held_back = (step.stop.advice, step.stop.plan) if step.stop else (_explain(pod), None)
            reason = plan.reason.removeprefix("no plan: ")
            flawed = self._of_its_devices(pod) if step.blocker is Blocker.NO_NODE else None
            return PodFinding(
                State.BLOCKED, flawed.cause if flawed else step.blocker or "", reason, advice, plan=held_back
            )
        if not plan.moves:
            advice = Advice(f"it is bound once {some_of([each.key for each in plan.awaits]) or 'that'} has gone")
            return PodFinding(State.WAITING, "room", f"room is being freed on {plan.node}", advice, False)
        would = f"evicting {counted(len(plan.moves), 'pod')} would make room on {plan.node}"
        if waiting := [each.key for each in begins_by_waiting(plan, self._cluster)]:
            would += f", once a peer of {some_of(waiting)} is Available"
        if why := controller.why_it_evicts_nobody:
            advice = Advice("see whom to evict", _explain(pod).command)
            return PodFinding(State.BLOCKED, controller.presence, f"{would}, but {why}", advice, plan=plan)
        due, is_held = autoscalers_turn_ends(pod, controller.pending_for), bool(controller.hold_for(pod))
        if due > self._now and not is_held:
            advice = Advice(f"--pending-for leaves it to an autoscaler for another {roughly(due - self._now)}")
            return PodFinding(State.WAITING, WaitsFor.AUTOSCALER, would, advice, False, plan)
        is_prompt = is_held or self._now < due + STARTUP_SECONDS or not self._has_waited(pod, STARTUP_SECONDS)
        if controller.presence is Presence.LEADING and is_prompt:
            advice = Advice("the controller waits for that peer" if waiting else "the controller is about to do that")
            return PodFinding(State.WAITING, "rescue", would, advice, False, plan)
        advice = _describe(pod, "its Events say what holds the controller back, if that is running")
        return PodFinding(State.PENDING, "not_rescued", f"{would}, and that has not been done", advice, plan=plan)

    def _of_unplanned(self, pod: Pod) -> PodFinding:
        """Judge a critical pod that was not planned for, since so many are pending."""
        if pod.owner and (sibling := self._blocked.get(pod.owner)):
            return self._of_critical(sibling)
        advice = Advice("plan for them all", "rescheduler simulate")
        return PodFinding(State.PENDING, "queued", "it is behind many other critical pods", advice)

    def _of_its_devices(self, pod: Pod) -> PodFinding | None:
        """Return what is wrong with the pod's device claims, if anything. The scheduler may then set no condition."""
        if (flaw := flaw_in_devices(pod, self._cluster, self._policy.taint_key)) and flaw.cause != UNDECIDED:
            claims = kubectl("-n", pod.namespace, "get", "resourceclaims,resourceclaimtemplates,deviceclasses")
            return PodFinding(State.PENDING, flaw.cause, flaw.detail, Advice("no eviction helps; mend that", claims))
        unmade = [e.template for e in pod.spec.device_claims if e.template and e.name not in pod.made_claims]
        if unmade and pod.unschedulable_since is None and pod.created and self._has_waited(pod, _SCHEDULER_LAG):
            reason = f"no claim has been made for it from the template {unmade[0]}, as when a quota refuses one"
            return PodFinding(State.PENDING, "claim_not_made", reason, _describe(pod))
        return None

    def _offer(self, pod: Pod) -> Advice | None:
        """Return `make-room` if it would place the pod. It is tried for the first pod of only so many workloads."""
        name = WorkloadName.of(pod, self._cluster)
        if name not in self._offers and len(self._offers) < _MOST_OFFERS:
            subject = f"{name.namespace}/{name.kind.lower()}/{name.name}" if pod.owner else None
            remedy = offer_for(pod, self._simulator, _STEPS_PER_OFFER, subject)
            self._offers[name] = remedy.changes[0].advice._replace(harms=remedy.harms) if remedy else None
        return self._offers.get(name)

    def _of_pending(self, pod: Pod) -> PodFinding:
        is_late = self._has_waited(pod, STARTUP_SECONDS)
        if pod.nominated_node:
            reason = f"room is being made for it on {pod.nominated_node}"
            return PodFinding(State.WAITING, "room", reason, _describe(pod, "it is bound once that is done"), is_late)
        if (hold := self._controller.hold_for(pod)) and hold.has_a_live_owner(self._now):
            reason = f"make-room is making room for it on {hold.nodes[0]}"
            return PodFinding(State.WAITING, "room", reason, Advice("it is bound once that is done"), False)
        if finding := self._of_its_devices(pod):
            return finding
        if pod.unschedulable_since is None and self._has_waited(pod, _SCHEDULER_LAG) and pod.created:
            advice = _describe(pod, "check that kube-scheduler runs")
            return PodFinding(
                State.PENDING, "not_tried", "kube-scheduler has not marked it unschedulable, nor bound it", advice
            )
        if pod.unschedulable_since is not None and (need := unmodelled_need(pod, self._cluster)):
            return PodFinding(State.PENDING, "unmodelled", f"it has {need}, which we do not model", _describe(pod))
        if (shape := shape_of(pod)) not in self._no_room:
            self._no_room[shape] = _why_no_room(pod, self._cluster, self._policy.taint_key)
        if no_room := self._no_room[shape]:
            if self._policy.asks_to_be_critical(pod) and not self._policy.is_critical(pod):
                no_room += "; it is not rescued, since its namespace is not trusted"
            return PodFinding(State.PENDING, "unschedulable", no_room, self._offer(pod) or _explain(pod))
        advice = _describe(pod, "kube-scheduler should bind it; if not, its Events say why")
        return PodFinding(State.WAITING, "scheduler", "there is room for it", advice, is_late and bool(pod.created))


def _why_no_room(pod: Pod, cluster: Cluster, taint_key: str) -> str | None:
    """Return the chief reason why the pod fits nowhere, or None if it fits. Pods with one cause get the same words."""
    fit, nodes = Fit(pod, cluster), nodes_in_question(pod, cluster)
    if fit.nodes():
        return None
    if not nodes:
        return NO_SUCH_NODE
    if cluster.nodes.tainted(taint_key) and (fit := Fit(pod, cluster, taint_key)).nodes():
        return "only a node that is held has room for it"
    if node := own_node(pod, cluster):
        return f"its node {node} cannot take it: {', '.join(fit.causes(nodes))}"
    suitable = fit.curable() & nodes
    if not suitable:
        return f"no node suits it: {_barriers(pod, fit, cluster)}"
    fits_in_empty = (
        all(amount <= state.node.allocatable.get(name, 0) for name, amount in pod.requests.items())
        for state in cluster.nodes.states(suitable)
    )
    if not any(fits_in_empty):
        return "it is larger than any node that suits it"
    causes = fit.causes(suitable)
    everywhere = [cause for cause, failing in causes.items() if failing == suitable]
    return f"no node that suits it can take it: {', '.join(everywhere) or ' or '.join(causes)}"


def _barriers(pod: Pod, fit: Fit, cluster: Cluster) -> str:
    """Say what rules the nodes out. A claim or a label that is missing everywhere is named."""
    if not wanted_nodes(pod.spec, cluster):
        selector = [str(Selector.of(pod.spec.node_selector))] if pod.spec.node_selector else []
        terms = [" or ".join(map(str, pod.spec.node_affinity))] if pod.spec.node_affinity else []
        return f"none has {' and '.join(selector + terms)}"
    refusals = fit.refusals(next(iter(cluster.nodes)))
    about_a_claim = (each.detail for each in refusals if each.summary.startswith("claim") and not each.demand)
    return next(about_a_claim, ", ".join(f"{count} {cause}" for cause, count in fit.incurable_causes().items()))
