"""Acts out what the scheduler and the controller would do, one pod at a time, on a cluster that is in a trial."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby, islice

from rescheduler.analysis.controller import UNKNOWN, Controller
from rescheduler.analysis.device_use import with_devices_in_use
from rescheduler.analysis.stops import NOT_CREATED, Stop, advice_on_lack
from rescheduler.core.eviction.departures import is_leaving
from rescheduler.core.eviction.groups import members_of
from rescheduler.core.eviction.quotas import charged
from rescheduler.core.eviction.refusals import NotCreated, why_not_admitted
from rescheduler.core.eviction.replacement import replacement_uid
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.forecast.apply import apply
from rescheduler.core.forecast.scheduling import preemptions_for
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Mark, Pod, PodSpec
from rescheduler.core.model.policy import HoldKind, Policy, Prefer, queue_order, why_not_judged, why_not_rescuable
from rescheduler.core.planner.group import plan_with_its_group
from rescheduler.core.planner.haste import hurried, was_too_hasty
from rescheduler.core.planner.room import plan_for
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.plan import Blocker, Outcome, Plan
from rescheduler.core.plans.steps import STEP_BUDGET, Steps, to_the_end
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.ledger import Share, share_of
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.preemption import KnownWays, can_preempt, could_preempt_at_all
from rescheduler.core.scheduler.profile import is_helped_by, looks_across_nodes, shape_of
from rescheduler.core.scheduler.ties import nodes_in_question, own_node
from rescheduler.core.scheduler.unmodelled import unmodelled_need


@dataclass(frozen=True, slots=True)
class NodeChange:
    """A node's pods before and after a plan."""

    node: Node
    before: tuple[Pod, ...]
    after: tuple[Pod, ...]


@dataclass(frozen=True, slots=True)
class Step:
    """A plan, and what it does to each node that it touches: the pod's own first."""

    plan: Plan
    critical: bool
    nodes: tuple[NodeChange, ...] = ()
    stop: Stop | None = None  # if it is blocked by something other than the lack of a safe plan
    later: Plan | None = None  # if it is blocked only until budgets recover, its plan then
    scheduler_could_preempt: bool = False  # for a pod that is really pending, and so whose preemption was not played
    is_judged: bool = True  # False: it is blocked only in that we cannot tell what its scheduler would do

    @property
    def blocker(self) -> str | None:
        return self.stop.cause if self.stop else self.plan.blocker

    @property
    def blocked(self) -> bool:
        return self.plan.outcome is Outcome.BLOCKED

    @property
    def harmed(self) -> list[Pod]:
        """The pods that the scheduler preempts although a budget or a rule protects them."""
        return [each.pod for each in self.plan.preempted if each.harm]


def victims_of(steps: Iterable[Step]) -> list[Move]:
    return [victim for step in steps for victim in step.plan.moves]


def preempted_in(steps: Iterable[Step]) -> list[Preempted]:
    return [each for step in steps for each in step.plan.preempted]


def count_stranded(lost: Iterable[Move | Preempted]) -> int:
    """Count the pods that do not land. A pod and its replacements count once."""
    return len({each.pod.original.uid for each in lost if each.lands_on is None})


def stranded_in(steps: Sequence[Step]) -> int:
    """Count the victims and the preempted pods that do not land."""
    return count_stranded([*victims_of(steps), *preempted_in(steps)])


def _why_not_critical(pod: Pod, policy: Policy) -> str:
    if policy.asks_to_be_critical(pod):
        return f"it asks to be critical, but its namespace is not trusted (--critical-namespaces={pod.namespace})"
    return "it is not critical"


@dataclass(frozen=True, slots=True)
class Simulator:
    """Plays the scheduler and the controller on a cluster. Most methods change it, so call them inside `trial`."""

    cluster: Cluster
    policy: Policy
    now: float
    controller: Controller = UNKNOWN
    spent: Counter[Share] = field(default_factory=Counter)  # of the hourly caps, by the plans so far
    terms: Goal | None = None  # of `make-room`, if it plays that command for any pod instead of the controller
    waiting: int = 0  # pods in the controller's queue, which shorten its search for each
    stranded: int = 0  # by earlier plans of `make-room`, whose --max-stranded is for all of them together

    @property
    def world(self) -> World:
        """What the next plan is made in. Its policy has only what is left of --max-stranded."""
        policy = self.policy
        if self.stranded and policy.max_stranded:
            policy = replace(policy, max_stranded=max(0, policy.max_stranded - self.stranded))
        return World(self.cluster, policy, self.now)

    def after(self, steps: Sequence[Step]) -> "Simulator":
        """Return a simulator that counts the pods which these steps strand against --max-stranded."""
        return replace(self, stranded=self.stranded + stranded_in(steps))

    def for_make_room(self, terms: Goal, policy: Policy) -> "Simulator":
        """Return a simulator that plays `make-room` on this cluster. A command holds hard, and has no brakes."""
        own = replace(
            policy, max_stranded=terms.max_stranded, hold=HoldKind.HARD, prefer=Prefer.LANDING, grace_period=None
        )
        return Simulator(self.cluster, own, self.now, terms=terms)

    def goal_for(self, pod: Pod) -> Goal | None:
        """Return the goal by which pods may be evicted for this one, or None if nobody is."""
        if self.terms:
            return replace(self.terms.placing(pod), max_stranded=self.world.policy.max_stranded)
        return Goal.rescuing(pod, self.policy, self.now) if self.policy.is_critical(pod) else None

    @contextmanager
    def trial(self) -> Iterator["Simulator"]:
        """Open a trial: whatever is acted out inside is undone afterwards."""
        spent = self.spent.copy()
        try:
            with self.cluster.trial():
                yield self
        finally:
            self.spent.clear()
            self.spent.update(spent)

    def queue(self) -> list[Pod]:
        """Return the pending critical pods that could be rescued, in the order of rescue."""
        waiting = filter(self.policy.is_critical, self.cluster.pending.values())
        return sorted((pod for pod in waiting if not why_not_rescuable(pod, self.policy)), key=queue_order)

    def plan(self, pod: Pod, avoid: Collection[str] = (), search_steps: int = STEP_BUDGET) -> Plan:
        """Return the pod's plan, and change nothing.

        The scheduler preempts for a new pod before we see it. The controller gives victims only to a critical pod.
        There are none on the nodes to `avoid`.
        """
        if by_scheduler := self.preemptions_for([pod]):
            return by_scheduler[0]
        if goal := self.goal_for(pod):
            world = replace(self.world, others=self.controller.history_for(pod, self.now), steps=Steps(search_steps))
            goal = replace(goal, chain_limit=min(goal.chain_limit, self._left_for_a_chain(pod)))
            if self.waiting:
                brief, few = hurried(goal, self.waiting)
                quick = to_the_end(plan_with_its_group(brief, replace(world, steps=few), avoid=avoid))
                if not was_too_hasty(quick):
                    return quick
            return to_the_end(plan_with_its_group(goal, world, avoid=avoid, keep_off=self._held_for_others(pod)))
        plan = plan_for(pod, self.cluster, self.policy, self.now, avoid=self.cluster.all(Node))
        if plan.outcome is Outcome.FITS or plan.blocker in (Blocker.NOT_RESCUABLE, Blocker.UNMODELLED):
            return plan
        if own_node(pod, self.cluster) and not nodes_in_question(pod, self.cluster) & usable_nodes(self.cluster):
            return plan
        reason = f"no node takes it, and nobody is evicted for it: {_why_not_critical(pod, self.policy)}"
        return replace(plan, reason=reason, blocker=Blocker.NOT_RESCUABLE, proven=True)

    def _held_for_others(self, pod: Pod) -> list[str]:
        """Return the nodes that `make-room` must keep off, being held for other pods. The controller waits instead."""
        nodes = self.cluster.nodes
        own = {each.uid for each in (pod, *members_of(pod, self.cluster))}
        holds = (each for each in nodes.by_taint if each.key == self.policy.taint_key and each.value not in own)
        return [state.name for each in holds for state in nodes.states(nodes.by_taint[each])] if self.terms else []

    def _left_for_a_chain(self, pod: Pod) -> float:
        """Return what the hourly cap leaves once the pod and those behind it have had what they may need."""
        cap, ledger, share = self.controller.hourly_cap, self.controller.ledger, share_of(pod)
        if cap is None:
            return math.inf
        left = ledger.left(share, cap, self.now) if ledger and self.controller.has_brakes else cap
        left, most = left - self.spent[share], self.policy.max_victims
        if left >= most * (len(self.cluster.pending) + 1):
            return left
        waiting = (each for each in self.cluster.pending.values() if self.policy.is_critical(each))
        behind = (each for each in waiting if share_of(each) is share and queue_order(each) > queue_order(pod))
        return left - sum(most for _ in islice(behind, max(0, left)))

    def preemptions_for(self, pods: Iterable[Pod], known: KnownWays | None = None) -> list[Plan]:
        """Return kube-scheduler's preemptions for pods that do not exist yet. It has tried the others already."""
        new = [
            pod
            for pod in pods
            if Mark.EXPECTED in pod.marks
            and not (why_not_rescuable(pod, self.policy) or unmodelled_need(pod, self.cluster))
        ]
        return preemptions_for(new, self.world, known)

    def place_all(self, pods: Iterable[Pod]) -> list[Step]:
        """Place the pods, which are in the order of the queue, and return each one's last step.

        As the scheduler does, this tries a blocked pod again once a pod that could help it has been placed. It also
        plans for the replacement of any critical pod that is preempted on the way.
        """
        steps: dict[str, Step] = {}
        queue, blocked = list(pods), list[Pod]()
        while queue:
            turns, queue = self._in_turn(queue), []
            for step in turns:
                pod = step.plan.pod
                steps.pop(pod.uid, None)
                steps[pod.uid] = step
                if step.blocked:
                    blocked += [pod] if looks_across_nodes(pod.spec) else []
                    continue
                helped = {each.uid: each for each in blocked if is_helped_by(each, pod, self.cluster)}
                blocked = [each for each in blocked if each.uid not in helped]
                queue += [*helped.values(), *self.critical_among(step.plan.preempted)]
        return list(steps.values())

    def _in_turn(self, pods: list[Pod]) -> Iterator[Step]:
        """Place each pod once. Among pods of one priority the scheduler does what it can before we act."""
        for _, group in groupby(pods, key=lambda pod: pod.spec.priority):
            left = {pod.uid: pod for pod in group}
            for plan in self.preemptions_for(left.values()):
                yield self.carry_out(plan)
                del left[plan.pod.uid]
            yield from self._place_each(left.values())

    def _place_each(self, pods: Iterable[Pod]) -> Iterator[Step]:
        """Yield each pod's step. Pods that are alike are blocked by one search, until the cluster changes.

        A search that runs out of steps takes seconds, and the cluster only gets fuller. So after one has, later pods of
        the same spec get a place only if they need no victim.
        """
        blocked: dict[Hashable, Step] = {}
        exhausted: set[PodSpec] = set()
        pods, placed = list(pods), set[str]()
        for pod in (each for each in pods if each.group):
            self.cluster.put(pod)
        for pod in (each for each in pods if each.uid not in placed):
            self.cluster.put(pod)
            if like := blocked.get(likeness := _likeness(pod)):
                yield replace(like, plan=replace(like.plan, goal=replace(like.plan.goal, place=(pod,))))
                continue
            plan = self.plan(pod, search_steps=0 if pod.spec in exhausted else STEP_BUDGET)
            *members, step = self._carry_out_by_pod(plan)
            placed.update(each.plan.pod.uid for each in (*members, step))
            yield from members
            if not step.blocked:
                blocked.clear()
            elif not step.stop:
                blocked[likeness] = step
            if step.blocker is Blocker.SEARCH_EXHAUSTED:
                exhausted.add(pod.spec)
            yield step

    def _carry_out_by_pod(self, plan: Plan) -> list[Step]:
        """Return a step for each member of a group, unless the controller would hold the whole plan back."""
        if not plan.parts or self.controller.stop_for(plan, self.cluster, self.now, self.spent[share_of(plan.pod)]):
            return [self.carry_out(plan)]
        whole = f"; it is one of {len(plan.parts)} pods of a group, which get room together or not at all"
        parts = (replace(each, reason=each.reason + whole, runner_up=None) for each in plan.parts)
        return [self.carry_out(each if plan.holds else replace(each, holds=())) for each in parts]

    def critical_among(self, preempted: Iterable[Preempted]) -> list[Pod]:
        """Return the replacements of these pods that are critical and still pending."""
        pending = (self.cluster.pending.get(replacement_uid(each.pod)) for each in preempted)
        return [pod for pod in pending if pod and self.policy.is_critical(pod)]

    def create(self, pod: Pod) -> Step | None:
        """Add a new pod, and charge its quotas. If the API server would refuse it, return its step instead."""
        if pod.uid in self.cluster.pods:
            return None
        if refusal := why_not_admitted(pod, self.cluster):
            return self.refused(pod, refusal)
        self._count_in_quotas(pod, +1)
        self.cluster.put(pod)
        return None

    def refused(self, pod: Pod, refusal: NotCreated) -> Step:
        """Return the step of a pod that is never created."""
        stop = Stop(
            NOT_CREATED, f"it cannot be created: {refusal.reason}", advice_on_lack(refusal.lack, pod, self.policy)
        )
        return Step(Plan(Goal.room_for(pod), Outcome.BLOCKED, stop.reason), self.policy.is_critical(pod), stop=stop)

    def delete(self, pod: Pod) -> None:
        if self.cluster.remove(Pod, pod.uid):
            self._count_in_quotas(pod, -1)

    def _count_in_quotas(self, pod: Pod, change: int) -> None:
        for quota in self.cluster.quotas.members(pod.namespace):
            self.cluster.put(charged(quota, pod.spec, change))

    def place(self, pod: Pod) -> Step:
        """Plan for the pod and carry the plan out. A blocked pod is left pending."""
        self.cluster.put(pod)
        return self.carry_out(self.plan(pod))

    def carry_out(self, plan: Plan) -> Step:
        """Change the cluster as the plan says, unless the controller would hold it back."""
        critical, share = self.policy.is_critical(plan.pod), share_of(plan.pod)
        if why_not_judged(plan.pod, self.policy):
            return Step(plan, critical, is_judged=False)
        could_preempt = plan.outcome is not Outcome.FITS and self._scheduler_could_preempt(plan.pod)
        if stop := self.controller.stop_for(plan, self.cluster, self.now, self.spent[share]):
            plan = Plan(plan.goal.placing(plan.pod), Outcome.BLOCKED, stop.reason, stuck_because=plan.stuck_because)
        if plan.outcome is Outcome.BLOCKED:
            return Step(plan, critical, stop=stop, scheduler_could_preempt=could_preempt)
        self.spent[share] += len(plan.moves)
        names = [plan.node, *plan.targets.values(), *(each.node for each in plan.lost)]
        names += [each.lands_on for each in plan.moves] + [each.lands_on for each in plan.preempted]
        states = [state for state in map(self.cluster.nodes.get, dict.fromkeys(names)) if state]
        before = [with_devices_in_use(state.pods.values(), self.cluster, plan) for state in states]
        apply(plan, self.world)
        changes = (
            NodeChange(
                state.node, pods, with_devices_in_use(filter(self._stays, state.pods.values()), self.cluster, plan)
            )
            for state, pods in zip(states, before, strict=True)
        )
        return Step(plan, critical, tuple(changes), scheduler_could_preempt=could_preempt)

    def _scheduler_could_preempt(self, pod: Pod) -> bool:
        if Mark.EXPECTED in pod.marks or not could_preempt_at_all(pod, self.cluster):
            return False
        fit = Fit(pod, self.cluster)
        return any(can_preempt(pod, fit, state) for state in self.cluster.nodes.states(fit.curable()))

    def _stays(self, pod: Pod) -> bool:
        return not is_leaving(pod, self.cluster, self.now)


def _likeness(pod: Pod) -> Hashable:
    """Return a value that is equal for pending pods that get the same plan."""
    return shape_of(pod), pod.marks, pod.group, pod.nominated_node, pod.owner if pod.spec.may_preempt else None
