"""Why a pending pod is stuck and what would unblock it; or whether a running pod could be a victim."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from rescheduler.analysis.budgets import with_recovery
from rescheduler.analysis.changes import Case, Changes, supposing
from rescheduler.analysis.controller import UNKNOWN, Controller
from rescheduler.analysis.harms import severity
from rescheduler.analysis.make_room import offer_for
from rescheduler.analysis.not_judged import not_judged_among, notes_on
from rescheduler.analysis.obstacles import Miss, NodeGroup, group_nodes, nearest_misses, survey, with_surge_obstacle
from rescheduler.analysis.remedies import Remedy, find_remedies, shortlist
from rescheduler.analysis.simulate import controller_notes, preemption_note
from rescheduler.analysis.simulator import Simulator, Step
from rescheduler.analysis.stops import NOT_CREATED
from rescheduler.analysis.stranding import why_stranded
from rescheduler.analysis.what_if import AS_IT_IS, WhatIf, set_stage
from rescheduler.core.eviction.allowances import budgets_over
from rescheduler.core.eviction.departures import free_coming_room, horizon
from rescheduler.core.eviction.groups import group_key, members_of
from rescheduler.core.eviction.protection import why_protected
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.eviction.state import why_its_claim_stays
from rescheduler.core.eviction.surge import surge_obstacle
from rescheduler.core.forecast.aftermath import Aftermath
from rescheduler.core.forecast.judge import Judge, Proposal
from rescheduler.core.forecast.turns import turns_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import Policy, queue_order
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Preempted, going_down
from rescheduler.core.plans.plan import Blocker, Outcome, Plan
from rescheduler.core.rescue.vacancies import Unfilled
from rescheduler.core.scheduler.profile import is_helped_by

_STEPS_PER_REMEDY = 40_000  # enough to prove an ordinary plan the best
_MOST_MISSES, _MOST_REMEDIES = 10, 6


class NoSuchPod(LookupError):
    def __init__(self, known: list[str]) -> None:
        super().__init__()
        self.known = known  # as namespace/name, pending ones first


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The explanation for a pending pod: its plan, what stops it on each node, and what would unblock it."""

    step: Step
    groups: tuple[NodeGroup, ...]
    misses: tuple[Miss, ...]
    remedies: tuple[Remedy, ...]
    notes: tuple[str, ...]
    stranded: tuple[Unfilled, ...] = ()  # our victim, if the pod is to replace one


@dataclass(frozen=True, slots=True)
class Exposure:
    """The explanation for a pod that has a node: whether it could be evicted, and where it would land."""

    pod: Pod
    protection: Protection | None
    by_surge: bool  # its budget is spent, but a spare would let it go
    budgets: tuple[Budget, ...]
    lands_on: str | None  # if it alone were evicted, with its node held
    victim_of: Plan | None  # a plan for a pod that is pending now
    stranded_because: str | None = None  # if that is more than lack of room
    preempts: tuple[Preempted, ...] = ()  # for its replacement, if it alone were evicted
    preempted_in: Plan | None = None  # a plan for a pod that is pending now, in whose course the scheduler preempts it
    strands_state: bool = False  # one of those that are preempted has state, and does not land
    goes_down: tuple[str, ...] = ()  # the workloads that its eviction leaves with no Ready pod
    stranded: tuple[Unfilled, ...] = ()  # our victim, if the pod is in place of one and does not start

    @property
    def is_protected(self) -> bool:
        return self.protection is not None and not self.by_surge

    @property
    def is_unsafe_to_evict(self) -> bool:
        """True if the scheduler could do harm for its replacement, unless a plan has found a safe way to evict it."""
        return self.victim_of is None and (self.strands_state or any(each.harm for each in self.preempts))

    @property
    def could_be_victim(self) -> bool:
        return not (self.is_protected or self.is_unsafe_to_evict)


def explain(
    key: str, cluster: Cluster, policy: Policy, now: float, what_if: WhatIf = AS_IT_IS, controller: Controller = UNKNOWN
) -> Diagnosis | Exposure:
    """Explain the pod whose `namespace/name` is `key`. Raise NoSuchPod if there is none.

    The answer agrees with `simulate`: a critical pod is judged after the rescues that are ahead of it.
    """
    with Simulator(cluster, policy, now, controller).trial() as simulator:
        stage = set_stage(simulator, what_if)
        if refused := next(
            (step for step in stage.steps if step.plan.pod.key == key and step.blocker == NOT_CREATED), None
        ):
            return Diagnosis(refused, (), (), (), ())
        pod = _find(key, cluster)
        if pod.node is not None:
            return _expose(pod, simulator, stage.queue)
        return diagnose(Case(pod, simulator), stage.queue)


def _find(key: str, cluster: Cluster) -> Pod:
    """Return the pod with this key. If a what-if has displaced it, return its replacement, whose name ends in `+`."""
    names = {key, f"{key}+"}
    if matches := [pod for pod in cluster.pods.values() if pod.key in names]:
        return min(matches, key=lambda pod: (pod.terminating, pod.key))
    raise NoSuchPod([pod.key for pod in sorted(cluster.pods.values(), key=lambda pod: (bool(pod.node), pod.key))])


def _go_first(case: Case, queue: tuple[Pod, ...]) -> list[Step]:
    """Carry out the plans that `simulate` makes before the pod's last turn, and return their steps.

    An ordinary pod is not in the queue, and meets the cluster as it is.
    """
    pod, simulator = case
    waiting = {each.uid: each for each in (*queue, *simulator.queue())}
    if pod.uid not in waiting or simulator.terms:
        return []
    in_turn = sorted([pod, *(each for each in waiting.values() if group_key(each) != group_key(pod))], key=queue_order)
    depends_on_later_pods = any(is_helped_by(pod, each, simulator.cluster) for each in in_turn) or (
        Mark.EXPECTED in pod.marks and pod.spec.may_preempt
    )
    with simulator.trial():
        steps = simulator.place_all(in_turn if depends_on_later_pods else in_turn[: in_turn.index(pod)])
    return [simulator.carry_out(step.plan) for step in takewhile(lambda step: step.plan.pod.uid != pod.uid, steps)]


def _victims_replaced_by(pod: Pod, simulator: Simulator) -> tuple[Unfilled, ...]:
    victims = simulator.controller.stranded_victims(simulator.cluster, simulator.now)
    return tuple(each for each in victims if each.replacement and each.replacement.uid == pod.uid)


def diagnose(case: Case, queue: tuple[Pod, ...]) -> Diagnosis:
    """Explain a pending pod, after the plans for those of `queue` that are ahead of it."""
    pod, simulator = case
    ours = _victims_replaced_by(pod, simulator)
    with simulator.trial():
        ahead = _go_first(case, queue)
        earlier = [step.plan.pod.key for step in ahead if not step.blocked]
        with simulator.trial():
            *_, step = with_recovery([*ahead, simulator.place(pod)], simulator)
        if not step.is_judged:
            unknown = not_judged_among([pod], simulator.policy, simulator.now)
            return Diagnosis(step, (), (), (), tuple(notes_on(unknown, simulator.policy)), ours)
        free_coming_room(simulator.cluster, simulator.now, horizon(simulator.policy))
        nodes = survey(pod, simulator)
        mendable = step.blocked and not step.stop and step.plan.blocker not in (Blocker.UNMODELLED, Blocker.GROUP)
        misses = nearest_misses(pod, nodes, simulator)[:_MOST_MISSES] if mendable else []
        candidates = find_remedies(case, nodes, misses) if mendable else []
    confirmed = shortlist(_confirmed(candidates, case, queue), _MOST_REMEDIES)
    remedies = tuple(sorted(confirmed, key=lambda each: severity(each.harms)))  # the replay may end otherwise
    if mendable and (offer := offer_for(pod, simulator, _STEPS_PER_REMEDY)):
        remedies = offer, *remedies[: _MOST_REMEDIES - 1]
    notes = [*controller_notes([step], simulator.controller), *preemption_note([step])]
    if (
        remedies
        and not remedies[0].plan.goal.is_commanded
        and (stop := simulator.controller.stop_for(remedies[0].plan, simulator.cluster, simulator.now, 0))
    ):
        notes.append(f"A change alone may not be enough: {stop.reason}.")
    if step.blocked and (others := [each.key for each in members_of(pod, simulator.cluster) if each.node is None]):
        notes.append(f"It gets room only together with the rest of its group: {some_of(others)}.")
    if earlier:
        notes.insert(0, f"This is after the {counted(len(earlier), 'pod')} ahead of it: {some_of(earlier)}.")
    return Diagnosis(step, group_nodes(nodes), tuple(misses), remedies, tuple(notes), ours)


def _confirmed(candidates: list[Changes], case: Case, queue: tuple[Pod, ...]) -> Iterator[Remedy]:
    """Yield the candidates that still unblock the pod when the queue is replayed with their changes.

    A pod that is ahead might take what a change gives.
    """
    for changes in candidates:
        with supposing(case, changes) as changed:
            _go_first(changed, queue)
            plan = changed.simulator.plan(changed.pod, search_steps=_STEPS_PER_REMEDY)
            left_out = (each for each in members_of(changed.pod, changed.simulator.cluster) if each.node is None)
            is_for_all = all(each.uid in plan.targets for each in left_out)
        if plan.outcome is not Outcome.BLOCKED and is_for_all:
            yield Remedy(changes, plan)


def _expose(pod: Pod, simulator: Simulator, queue: tuple[Pod, ...]) -> Exposure:
    cluster, policy = simulator.cluster, simulator.policy
    barred: Protection | None = why_protected(pod, cluster, policy, simulator.now)
    by_surge = barred is not None and barred.rule is Rule.BUDGET and not surge_obstacle(pod, cluster, policy)
    with simulator.trial():
        plans = [step.plan for step in simulator.place_all(queue)]
    victim_of = next((plan for plan in plans if any(each.pod.uid == pod.uid for each in plan.moves)), None)
    preempted_by = next((plan for plan in plans if any(each.pod.uid == pod.uid for each in plan.preempted)), None)
    aftermath, down = Aftermath({}), set[str]()
    if (barred is None or by_surge) and pod.node in cluster.nodes:
        judge = Judge(Goal(), simulator.world)
        aftermath = judge.worst(Proposal([pod], held=cluster.nodes.named([pod.node])))
        own = _outage(pod, aftermath, victim_of, judge)
        down = {*going_down(aftermath.preempted), *([own] if own else [])}
        if victim_of is None and (stranding := why_stranded(pod, judge)):
            barred, by_surge = stranding, False
    barred = barred and with_surge_obstacle(pod, barred, simulator)
    return Exposure(
        pod,
        barred,
        by_surge,
        tuple(budgets_over(pod, cluster)),
        aftermath.lands_on(pod.uid),
        victim_of,
        aftermath.stranded.get(pod.uid) or why_its_claim_stays(pod, cluster),
        aftermath.preempted,
        preempted_by,
        aftermath.strands_state,
        tuple(sorted(down)),
        _victims_replaced_by(pod, simulator),
    )


def _outage(pod: Pod, aftermath: Aftermath, victim_of: Plan | None, judge: Judge) -> str | None:
    """Return the pod's workload if it goes down: in the plan that evicts the pod, or else if the pod alone goes."""
    if victim_of:
        return next(each.goes_down for each in victim_of.moves if each.pod.uid == pod.uid)
    world = judge.world
    can_surge = not (surge_obstacle(pod, world.cluster, world.policy) or judge.worst(Proposal([pod], [pod])).no_spare)
    return turns_of([pod], aftermath.stranded, [pod] * can_surge, judge.goal, world)[pod.uid].goes_down
