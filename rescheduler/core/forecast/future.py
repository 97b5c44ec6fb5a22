"""One future: pods reach kube-scheduler, which binds them or preempts for them, until nothing more happens.

Time passes in stages, as in `When`. At first the evicted pods are still terminating and the holds are in place. Then
those pods are gone, and the slower owners make their replacements. Last, the holds lift, unless by
chance ours or the other rescues' have lifted sooner.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from rescheduler.core.eviction.allowances import why_not_together
from rescheduler.core.eviction.departures import charge, horizon, vacate, would_leave_within
from rescheduler.core.eviction.owner_response import When, unready_predecessor
from rescheduler.core.eviction.protection import harm_of_losing
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.eviction.state import must_land, sharing_a_disk
from rescheduler.core.eviction.uptime import is_last_ready, why_out_of_turn
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.forecast.aftermath import Aftermath, Chance
from rescheduler.core.forecast.arrival import Arrival, replacement_for
from rescheduler.core.forecast.placement import land, place, why_refused_on_any
from rescheduler.core.forecast.places import may_fit_after, places_for
from rescheduler.core.forecast.ties import TieBreak
from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.index.owners import workload_name
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.nodes import tolerates
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.plans.move import Preempted
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.devices.needs import has_unknown_devices
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.kubelet import rejecting_nodes
from rescheduler.core.scheduler.preemption import KnownWays, Preemptor, could_preempt_at_all
from rescheduler.core.scheduler.preemption_on_node import Preemption
from rescheduler.core.scheduler.profile import shape_of
from rescheduler.core.scheduler.scoring import best_nodes

_MOST_PREEMPTIONS_TRIED = 4  # of those that tie
_STEPS_PER_NODE_PREEMPTED = 16
_SHARED_DISK = "it shares a ReadWriteOnce disk with another pod, and nothing keeps the two on one node"


class Depth(Enum):
    """Which future is asked for."""

    WORST = auto()  # for anything that evicts: ties go every way, and harm ends the future
    LIKELIEST = auto()  # for what the scheduler does by itself: only one matters, and it is played to its end


class HeldNodes(NamedTuple):
    """The nodes that holds keep replacements off."""

    every: NodeSet = 0
    own: NodeSet = 0  # this plan's
    soft: NodeSet = 0  # such a hold keeps only the pod's room, but may be hardened at any moment
    lasting: NodeSet = 0  # these holds outlast the arrival of a replacement that is made at once


class HeldRoom(NamedTuple):
    """A node that a chain holds for one replacement."""

    node: NodeSet
    is_opened: bool = False  # the hold turns soft before the eviction, so that the replacement need not preempt
    rivals: Sequence[Pod] = ()  # waiting pods, which then get there first


@dataclass(eq=False)
class Future:
    """Plays out on the cluster itself, so the caller must have opened a trial."""

    world: World
    chance: Chance
    depth: Depth = Depth.WORST
    held: HeldNodes = field(default_factory=HeldNodes)
    earlier_budgets: Mapping[str, Budget] = field(default_factory=dict)  # from before the victims were charged
    may_preempt: bool = True  # False: no arrival can, so the order of those that we evict in turn is taken as given
    pending_above: Callable[[int], Sequence[Pod]] = lambda _: ()  # one of each shape that waits above a priority
    known_ways: KnownWays = field(default_factory=KnownWays)
    break_tie: TieBreak | None = None
    broken: NodeSet = 0  # new pods do not start on these
    rooms: Mapping[str, HeldRoom] = field(default_factory=dict)  # of a chain, by the UID of the victim
    more_to_come: bool = False  # pods will be placed after these, so a tie matters also for the last

    def __post_init__(self) -> None:
        self._cluster = self.world.cluster
        self._open = usable_nodes(self._cluster) & ~self.held.every
        self._closed = self.held.every
        self._kept_for_a_chain = union(each.node for each in self.rooms.values())
        self._earlier_budgets = dict(self.earlier_budgets)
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
        own, may_preempt = self.held.own, self.may_preempt
        if may_preempt:
            self._keep_closed(self.chance.pick(_distinct(self._closed, ~self.held.soft, -1, own | self.held.lasting)))
        self._schedule(When.AT_ONCE)
        if may_preempt and any(each.when > When.AT_ONCE for each in self._waiting):
            self._keep_closed(self.chance.pick(_distinct(self._closed, -1, 0, own, ~own)))
        self._schedule(When.ONCE_GONE)
        self._schedule(When.AFTER_BACKOFF)
        self._hand_over_rooms()
        self._keep_closed(0)
        self._schedule(When.AFTER_BACKOFF)
        self._schedule(When.LATER)

    def aftermath(self, victims: Collection[str], promised: Iterable[str] = ()) -> Aftermath:
        """Return what became of the pods with these UIDs. `promised` has those of other rescues' replacements."""
        stranded = {uid: self._doubts.get(uid) for uid in victims if not self._lands_on(uid)}
        preempted = tuple(replace(each, lands_on=self._lands_on(origin)) for each, origin in self._preempted)
        others = {origin for _, origin in self._preempted if origin not in victims and not self._lands_on(origin)}
        without_room = frozenset(self._without_room.intersection(victims))
        count = max(len(stranded) + len(others), len(without_room.union(stranded)))
        nodes = {uid: self._nodes[uid] for uid in victims if uid in self._nodes and uid not in self._doubts}
        broken = any(uid not in self._nodes and not self._is_bound(uid) for uid in promised)
        placed = (each.origin for each in self._placed.values())
        in_doubt = {uid: self._nodes[uid] for uid in placed if uid in self._doubts}
        return Aftermath(stranded, nodes, preempted, count, broken, in_doubt, without_room=without_room)

    def _is_bound(self, uid: str) -> bool:
        pod = self._cluster.pods.get(uid)
        return pod is not None and pod.node is not None and not pod.terminating

    def _lands_on(self, origin: str) -> str | None:
        """Return its node if we can promise one: not one held for another, nor for a pod that may never be made."""
        node, allowed = self._nodes.get(origin), self._open | (self.rooms[origin].node if origin in self.rooms else 0)
        return node if node and origin not in self._doubts and self._cluster.nodes[node].bit & allowed else None

    def _expect(self, arrival: Arrival) -> None:
        if arrival.doubt:
            self._doubts[arrival.origin] = arrival.doubt
        if arrival.when is not When.NEVER:
            if arrival.smaller and could_preempt_at_all(arrival.pod, self._cluster):
                arrival = arrival._replace(pod=self.chance.pick((arrival.pod, arrival.smaller)))
            self._waiting.append(arrival)

    def _terminate(self, pod: Pod) -> None:
        self._terminating.append(pod)
        self._cluster.put(replace(pod, deletion_deadline=self.world.now))

    def _keep_closed(self, nodes: NodeSet) -> None:
        """Let the holds on all other nodes lift."""
        if self._closed != (nodes := nodes | self._kept_for_a_chain):
            self._closed = nodes
            self._unschedulable.clear()

    def _hand_over_rooms(self) -> None:
        """Let each replacement that still waits have the room that its chain has made."""
        self._kept_for_a_chain = 0
        for origin, room in self.rooms.items():
            arrival = next((each for each in self._waiting if each.origin == origin and each.when < When.LATER), None)
            if arrival and not self._is_over:
                land((each for each in room.rivals if each.uid in self._cluster.pending), room.node, self.world)
                if places_for(arrival.pod, room.node, self.world) and self._bind_or_preempt(arrival, room.node):
                    self._waiting.remove(arrival)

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
                    if self.depth is Depth.LIKELIEST:
                        break
        return list(due.values())

    def _next_of(self, due: list[Arrival], stage: When) -> Arrival:
        """Return the pod that reaches the scheduler first. That is left to chance only where it could matter."""
        if self.may_preempt:
            return self.chance.pick(due)
        if stage is When.AT_ONCE:
            return due[0]
        without_room = (each for each in due if not self._cluster.nodes.with_room(each.pod.requests))
        return next(without_room, None) or self.chance.pick(due)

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
            return bool(places_for(pod, self._cluster.nodes.named([node]), self.world))

    def _let_terminating_pods_go(self) -> None:
        for pod in self._terminating:
            vacate(pod, self._cluster)
        self._terminating.clear()
        self._unschedulable.clear()

    def _bind_or_preempt(self, arrival: Arrival, room: NodeSet = 0) -> bool:
        """Give the pod one scheduling cycle, or else its `room`. Return whether that changed anything."""
        world, cluster, pod = self.world, self._cluster, arrival.pod
        is_kept_out = self._closed and not tolerates(pod.spec.tolerations, world.policy.hold_taint(pod))
        reachable = room or cluster.nodes.everyone & arrival.among & ~(self._closed if is_kept_out else 0)
        if self._kept_for_a_chain and arrival.origin in self.rooms and self.rooms[arrival.origin].is_opened:
            return False
        nodes = places_for(pod, reachable, world)
        world.steps.spend_on_placing(1, nodes.bit_count())
        may_lack_devices = self.depth is Depth.WORST and has_unknown_devices(pod, cluster)  # even where there is room
        preemption = self._choose_preemption(pod, reachable & ~nodes) if may_lack_devices or not nodes else None
        if preemption:
            if self.depth is Depth.WORST and (slow := self._slow_to_leave(preemption)):
                self._doubts.setdefault(arrival.origin, f"its replacement would wait for {slow.key} to terminate")
            self._preempt(preemption, pod)
            if self._loses_the_room(pod, preemption.node):
                self._waiting.append(arrival._replace(when=max(arrival.when, When.ONCE_GONE)))
                return True
            best = [node := cluster.nodes[preemption.node]]
        elif nodes:
            best = best_nodes(pod, cluster, nodes & self._open or nodes, world.policy)
            matters = len(best) > 1 and (len(self._waiting) > 1 or self.more_to_come)
            node = self.break_tie(best) if self.break_tie and matters else best[0]
        else:
            return False
        if refusal := why_refused_on_any(pod, best, cluster):
            self._doubts.setdefault(arrival.origin, refusal)
            if rejecting_nodes(pod, cluster) & node.bit:
                self._nodes[arrival.origin] = node.name  # it is bound, but fails at once and so keeps no room
                return True
        elif waiting := arrival.when > When.AT_ONCE and unready_predecessor(pod, cluster):
            self._doubts.setdefault(arrival.origin, waiting)
        elif broken := next((each.name for each in best if each.bit & self.broken), None):
            self._doubts.setdefault(arrival.origin, f"the scheduler prefers {broken}, on which new pods do not start")
        elif self._may_miss_its_disk(pod, nodes | node.bit):
            self._doubts.setdefault(arrival.origin, _SHARED_DISK)
        if node.name in self._preempted_on:
            self._without_room.add(arrival.origin)
        self._bind(arrival, node.name)
        return True

    def _may_miss_its_disk(self, pod: Pod, places: NodeSet) -> bool:
        """True if the pod could be bound to another node than the one where other pods keep its disk attached."""
        others = sharing_a_disk(pod, self._cluster) if pod.spec.claims and pod.replaces else ()
        return any(places != self._cluster.nodes.named([each.node]) for each in others)

    def _bind(self, arrival: Arrival, node: str) -> None:
        place(arrival.pod, node, self._cluster)
        self._placed[arrival.pod.uid], self._nodes[arrival.origin] = arrival, node

    def _loses_the_room(self, preemptor: Pod, node: str) -> bool:
        """Bind the waiting pods that outrank the preemptor, and so ignore its nomination. True if it no longer fits."""
        is_taken = False
        for each in self.pending_above(preemptor.spec.priority):
            if each.uid in self._cluster.pending and self._will_fit(each, node):
                place(each, node, self._cluster)
                is_taken = True
        return is_taken and not self._will_fit(preemptor, node)

    def _choose_preemption(self, pod: Pod, reachable: NodeSet) -> Preemption | None:
        """Return one of the ways in which the scheduler might preempt for the pod. The worst comes first."""
        world, cluster = self.world, self._cluster
        if pod.spec.gates or not could_preempt_at_all(pod, cluster):
            return None
        fit = Fit(pod, cluster, world.policy.taint_key, reachable)
        preemptor = Preemptor(pod, fit, cluster, self._earlier_budgets, self._is_delicate, self.known_ways)
        if self.depth is Depth.LIKELIEST:
            ways = preemptor.likeliest(fit.curable())
        else:
            ways = (preemptor.on_any_node if has_unknown_devices(pod, cluster) else preemptor.possible)(fit.curable())
        world.steps.spend(_STEPS_PER_NODE_PREEMPTED * fit.curable().bit_count())
        ways.sort(key=lambda way: (-self._severity(way), way.score, way.node))
        return self.chance.pick(ways[:_MOST_PREEMPTIONS_TRIED]) if ways else None

    def _slow_to_leave(self, preemption: Preemption) -> Pod | None:
        """Return a victim whose room would not come in time to count."""
        seconds, now = horizon(self.world.policy), self.world.now
        slow = (pod for pod in preemption.victims if not would_leave_within(seconds, pod, self._cluster, now))
        return next(slow, None)

    def _is_delicate(self, pod: Pod) -> bool:
        return bool(must_land(pod) or self._cluster.budgets_of(pod) or self._harm_of(pod))

    def _severity(self, way: Preemption) -> int:
        """Return 2 for a way that does harm, 1 if it could strand state or go on to more preemptions, and else 0."""
        lost = [pod for pod in way.victims if not pod.terminating]
        if any(map(self._harm_of, lost)) or why_not_together(lost, self._cluster):
            return 2
        return int(any(must_land(pod) or could_preempt_at_all(pod, self._cluster) for pod in lost))

    def _harm_of(self, pod: Pod) -> Protection | None:
        """Return the rule, other than a budget, that preempting this pod would break."""
        if Mark.MACHINE in pod.marks:
            return Protection(Rule.MACHINE, "it runs a virtual machine, which a preemption stops instead of migrating")
        cluster, now = self._cluster, self.world.now
        return harm_of_losing(pod, cluster, self.world.policy, now) or why_out_of_turn(
            pod, cluster, now, may_wait=False
        )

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
            goes_down = workload_name(pod, cluster) if is_last_ready(pod, cluster) else None
            lost = Preempted(pod, by, None, arrival.when, harm, budget.key if budget else None, goes_down)
            self._preempted.append((lost, arrival.origin))
            self._is_over |= bool(harm) and self.depth is Depth.WORST
            for each in cluster.budgets_of(pod):
                self._earlier_budgets.setdefault(each.key, each)
            charge(pod, cluster)
            self._terminate(pod)
            self._expect(arrival)


def _distinct(nodes: NodeSet, *masks: NodeSet) -> list[NodeSet]:
    return list(dict.fromkeys(nodes & mask for mask in masks))
