"""One future: pods reach kube-scheduler, which binds them or preempts for them, until nothing more happens.

Time passes in stages, as in `When`. At first the evicted pods are still terminating and the holds are in place. Then
those pods are gone, and the slower owners make their replacements. Last, the holds lift, unless by
chance ours or the other rescues' have lifted sooner.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rescheduler.core.eviction.allowances import why_not_together
from rescheduler.core.eviction.departures import charge, vacate
from rescheduler.core.eviction.owner_response import When, unready_predecessor
from rescheduler.core.eviction.protection import harm_of_losing
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.nodes import tolerates
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.aftermath import Aftermath, Chance
from rescheduler.core.planner.arrival import Arrival, replacement_for
from rescheduler.core.plans.move import Preempted
from rescheduler.core.plans.steps import Steps
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.placement import is_refused_on_any, may_fit_after, place, places_for
from rescheduler.core.scheduler.preemption import KnownWays, Preemptor, could_preempt_at_all
from rescheduler.core.scheduler.preemption_on_node import Preemption
from rescheduler.core.scheduler.profile import shape_of
from rescheduler.core.scheduler.scoring import best_nodes

_MOST_NODES_TRIED, _MOST_PREEMPTIONS_TRIED = 3, 4  # of those that tie
_STEPS_PER_NODE_PREEMPTED = 16
_REFUSED = "a kubelet would refuse its replacement on the node that the scheduler prefers"


@dataclass(frozen=True, slots=True)
class Setting:
    """What all the futures of one move share."""

    cluster: Cluster
    policy: Policy
    now: float
    steps: Steps
    held: NodeSet = 0  # by this plan or by another rescue
    earlier_budgets: Mapping[str, Budget] = EMPTY  # as they were before this plan's victims were charged
    may_preempt: bool = True  # False: no arrival can, so the order of those that we evict in turn is taken as given
    judges_safety: bool = True  # False: only the likeliest future matters, and harm does not end it
    pending_above: Callable[[int], Sequence[Pod]] = lambda _: ()  # one of each shape that waits above a priority
    own: NodeSet = 0  # of the held nodes, this plan's
    soft: NodeSet = 0  # of the held nodes. Such a hold keeps only the pod's room, but may be hardened at any moment
    lasting: NodeSet = 0  # of the held nodes. Their holds outlast the arrival of a replacement that is made at once
    known_ways: KnownWays = field(default_factory=KnownWays)


class Future:
    """Plays out on the cluster itself, so the caller must have opened a trial."""

    def __init__(self, setting: Setting, chance: Chance) -> None:
        self._setting, self._cluster, self._chance = setting, setting.cluster, chance
        self._hold_key = setting.policy.taint_key
        self._open = usable_nodes(setting.cluster) & ~setting.held
        self._closed = setting.held
        self._earlier_budgets = dict(setting.earlier_budgets)
        self._waiting: list[Arrival] = []
        self._unschedulable: dict[str, Pod] = {}  # of the waiting, until something changes that could help them
        self._terminating: list[Pod] = []
        self._placed: dict[str, Arrival] = {}  # by the UID of the pod
        self._nodes: dict[str, str] = {}  # by origin, as are the next two
        self._doubts: dict[str, str] = {}
        self._without_room: set[str] = set()  # they run, but only thanks to a preemption
        self._preempted_on: set[str] = set()
        self._preempted: list[tuple[Preempted, str]] = []  # each with its origin
        self._is_over = False

    def play(self, arrivals: Iterable[Arrival], terminating: Iterable[Pod] = ()) -> None:
        """`terminating` are pods that the caller has taken away, and that are in fact still on their nodes at first."""
        for arrival in arrivals:
            self._expect(arrival)
        for pod in terminating:
            self._terminate(pod)
        own, may_preempt = self._setting.own, self._setting.may_preempt
        if may_preempt:
            self._keep_closed(
                self._chance.pick(_distinct(self._closed, ~self._setting.soft, -1, own | self._setting.lasting))
            )
        self._schedule(When.AT_ONCE)
        if may_preempt and any(each.when > When.AT_ONCE for each in self._waiting):
            self._keep_closed(self._chance.pick(_distinct(self._closed, -1, 0, own, ~own)))
        self._schedule(When.ONCE_GONE)
        self._schedule(When.AFTER_BACKOFF)
        self._keep_closed(0)
        self._schedule(When.AFTER_BACKOFF)
        self._schedule(When.LATER)

    def aftermath(self, victims: Collection[str], promised: Iterable[str] = ()) -> Aftermath:
        """Return what became of the pods with these UIDs. `promised` has those of other rescues' replacements."""
        stranded = {uid: self._doubts.get(uid) for uid in victims if not self._lands_on(uid)}
        preempted = tuple(replace(each, lands_on=self._lands_on(origin)) for each, origin in self._preempted)
        others = {origin for _, origin in self._preempted if origin not in victims and not self._lands_on(origin)}
        count = max(len(stranded) + len(others), len(self._without_room.intersection(victims).union(stranded)))
        nodes = {uid: self._nodes[uid] for uid in victims if uid in self._nodes and uid not in self._doubts}
        broken = any(uid not in self._nodes and not self._is_bound(uid) for uid in promised)
        return Aftermath(stranded, nodes, preempted, count, broken)

    def _is_bound(self, uid: str) -> bool:
        pod = self._cluster.pods.get(uid)
        return pod is not None and pod.node is not None and not pod.terminating

    def _lands_on(self, origin: str) -> str | None:
        """Return its node if we can promise one: not a held node, and not for a pod that may never be made."""
        node = self._nodes.get(origin)
        return node if node and origin not in self._doubts and self._cluster.nodes[node].bit & self._open else None

    def _expect(self, arrival: Arrival) -> None:
        if arrival.doubt:
            self._doubts[arrival.origin] = arrival.doubt
        if arrival.when is not When.NEVER:
            if arrival.smaller and could_preempt_at_all(arrival.pod, self._cluster):
                arrival = arrival._replace(pod=self._chance.pick((arrival.pod, arrival.smaller)))
            self._waiting.append(arrival)

    def _terminate(self, pod: Pod) -> None:
        self._terminating.append(pod)
        self._cluster.put(replace(pod, deletion_deadline=self._setting.now))

    def _keep_closed(self, nodes: NodeSet) -> None:
        """Let the holds on all other nodes lift."""
        if self._closed != nodes:
            self._closed = nodes
            self._unschedulable.clear()

    def _schedule(self, stage: When) -> None:
        """Try the pods that have been made by this stage, and try them again whenever a change could help."""
        while not self._is_over:
            due = self._due(When.AT_ONCE if self._terminating else stage)
            if not due and self._terminating and stage > When.AT_ONCE:
                self._let_terminating_pods_go()
                continue
            if not due:
                return
            unpromised = [each for each in due if each.pod.node is None]
            if not unpromised:
                self._keep_promises(due)
                continue
            arrival = self._next_of(unpromised, stage)
            if self._bind_or_preempt(arrival):
                self._waiting.remove(arrival)
                self._unschedulable = {
                    uid: pod
                    for uid, pod in self._unschedulable.items()
                    if not may_fit_after(pod, arrival.pod, self._cluster)
                }
            else:
                self._unschedulable[arrival.pod.uid] = arrival.pod
                self._cluster.put(arrival.pod)

    def _due(self, stage: When) -> list[Arrival]:
        """Return the pods that could reach the scheduler next: one of each workload and shape."""
        due: dict[Hashable, Arrival] = {}
        for each in self._waiting:
            pod = each.pod
            if each.when <= stage and pod.uid not in self._unschedulable:
                waits_its_turn = each.when > When.AT_ONCE and unready_predecessor(pod, self._cluster)
                if stage is When.LATER or not waits_its_turn:
                    due.setdefault((pod.owner, pod.node, shape_of(pod)), each)
                    if not self._setting.judges_safety:
                        break
        return list(due.values())

    def _next_of(self, due: list[Arrival], stage: When) -> Arrival:
        """Return the pod that reaches the scheduler first. That is left to chance only where it could matter."""
        if self._setting.may_preempt:
            return self._chance.pick(due)
        if stage is When.AT_ONCE:
            return due[0]
        without_room = (each for each in due if not self._cluster.nodes.with_room(each.pod.requests))
        return next(without_room, None) or self._chance.pick(due)

    def _keep_promises(self, due: list[Arrival]) -> None:
        """Give each promised pod its landing if that is still free, and else send it to the scheduler like any other.

        Whatever else could befall such a pod was judged with its own rescue, and is not this move's doing.
        """
        cluster = self._cluster
        for each in due:
            self._waiting.remove(each)
            if each.when > When.AT_ONCE and unready_predecessor(each.pod, cluster):
                continue
            pending = each._replace(pod=replace(each.pod, node=None))
            if each.pod.node and self._will_fit(pending.pod, each.pod.node):
                self._bind(pending, each.pod.node)
            else:
                self._waiting.append(pending)

    def _will_fit(self, pod: Pod, node: str) -> bool:
        """True if the pod fits on the node once the terminating pods are gone. Sums rule most pods out, and quickly."""
        state = self._cluster.nodes.get(node)
        leaving = [each.requests for each in self._terminating if each.node == node]
        for name, amount in pod.requests.items():
            if state is None or amount > state.free.get(name, 0) + sum(each.get(name, 0) for each in leaving):
                return False
        with self._cluster.trial():
            for each in self._terminating:
                vacate(each, self._cluster)
            return bool(places_for(pod, self._cluster.nodes.named([node]), self._cluster, self._hold_key))

    def _let_terminating_pods_go(self) -> None:
        for pod in self._terminating:
            vacate(pod, self._cluster)
        self._terminating.clear()
        self._unschedulable.clear()

    def _bind_or_preempt(self, arrival: Arrival) -> bool:
        """Give the pod one scheduling cycle. Return whether that changed anything."""
        setting, cluster, pod = self._setting, self._cluster, arrival.pod
        is_kept_out = self._closed and not tolerates(pod.spec.tolerations, setting.policy.hold_taint(pod))
        reachable = cluster.nodes.everyone & arrival.among & ~(self._closed if is_kept_out else 0)
        nodes = 0 if pod.spec.gated else places_for(pod, reachable, cluster, self._hold_key)
        setting.steps.spend_on_placing(1, nodes.bit_count())
        may_lack_devices = pod.spec.uses_dra and setting.judges_safety  # on the very nodes that have the room
        preemption = self._choose_preemption(pod, reachable & ~nodes) if may_lack_devices or not nodes else None
        if preemption:
            self._preempt(preemption, pod)
            if self._loses_the_room(pod, preemption.node):
                self._waiting.append(arrival._replace(when=max(arrival.when, When.ONCE_GONE)))
                return True
            best = [node := cluster.nodes[preemption.node]]
        elif nodes:
            best = best_nodes(pod, cluster, nodes & self._open or nodes, setting.policy)
            node = self._chance.pick(best[: _MOST_NODES_TRIED if len(self._waiting) > 1 else 1])
        else:
            return False
        if is_refused_on_any(pod, best, cluster):
            self._doubts.setdefault(arrival.origin, _REFUSED)
        elif waiting := arrival.when > When.AT_ONCE and unready_predecessor(pod, cluster):
            self._doubts.setdefault(arrival.origin, waiting)
        if node.name in self._preempted_on:
            self._without_room.add(arrival.origin)
        self._bind(arrival, node.name)
        return True

    def _bind(self, arrival: Arrival, node: str) -> None:
        place(arrival.pod, node, self._cluster)
        self._placed[arrival.pod.uid], self._nodes[arrival.origin] = arrival, node

    def _loses_the_room(self, preemptor: Pod, node: str) -> bool:
        """Bind the waiting pods that outrank the preemptor, and so ignore its nomination. True if it no longer fits."""
        is_taken = False
        for each in self._setting.pending_above(preemptor.spec.priority):
            if each.uid in self._cluster.pending and self._will_fit(each, node):
                place(each, node, self._cluster)
                is_taken = True
        return is_taken and not self._will_fit(preemptor, node)

    def _choose_preemption(self, pod: Pod, reachable: NodeSet) -> Preemption | None:
        """Return one of the ways in which the scheduler might preempt for the pod. The worst comes first."""
        setting, cluster = self._setting, self._cluster
        if pod.spec.gated or not could_preempt_at_all(pod, cluster):
            return None
        fit = Fit(pod, cluster, self._hold_key, reachable)
        preemptor = Preemptor(pod, fit, cluster, self._earlier_budgets, self._is_delicate, setting.known_ways)
        if not setting.judges_safety:
            ways = preemptor.likeliest(fit.curable())
        else:
            ways = (preemptor.on_any_node if pod.spec.uses_dra else preemptor.possible)(fit.curable())
        setting.steps.spend(_STEPS_PER_NODE_PREEMPTED * fit.curable().bit_count())
        ways.sort(key=lambda way: (-self._severity(way), way.score, way.node))
        return self._chance.pick(ways[:_MOST_PREEMPTIONS_TRIED]) if ways else None

    def _is_delicate(self, pod: Pod) -> bool:
        return bool(self._cluster.budgets_of(pod) or self._harm_of(pod))

    def _severity(self, way: Preemption) -> int:
        """Return 2 for a way that does harm, 1 if it could go on to more preemptions, and else 0."""
        lost = [pod for pod in way.victims if not pod.terminating]
        if any(map(self._harm_of, lost)) or why_not_together(lost, self._cluster):
            return 2
        return int(any(could_preempt_at_all(pod, self._cluster) for pod in lost))

    def _harm_of(self, pod: Pod) -> Protection | None:
        """Return the rule, other than a budget, that preempting this pod would break."""
        if Mark.MIGRATES in pod.marks:
            return Protection(Rule.PINNED, "it runs a virtual machine, which a preemption stops instead of migrating")
        return harm_of_losing(pod, self._cluster, self._setting.policy, self._setting.now)

    def _preempt(self, preemption: Preemption, by: Pod) -> None:
        cluster = self._cluster
        for pod in (each for each in preemption.victims if not each.terminating):
            self._preempted_on.add(preemption.node)
            overspent = why_not_together([pod], cluster)
            harm, budget = self._harm_of(pod) or overspent, overspent.budget if overspent else None
            arrival = replacement_for(pod, cluster)
            if earlier := self._placed.pop(pod.uid, None):  # a replacement that had only just landed
                arrival = arrival._replace(origin=earlier.origin)
                del self._nodes[earlier.origin]
            self._preempted.append(
                (Preempted(pod, by, None, arrival.when, harm, budget.key if budget else None), arrival.origin)
            )
            self._is_over |= bool(harm) and self._setting.judges_safety
            for each in cluster.budgets_of(pod):
                self._earlier_budgets.setdefault(each.key, each)
            charge(pod, cluster)
            self._terminate(pod)
            self._expect(arrival)


def _distinct(nodes: NodeSet, *masks: NodeSet) -> list[NodeSet]:
    return list(dict.fromkeys(nodes & mask for mask in masks))
