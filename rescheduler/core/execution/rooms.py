"""Which nodes a command holds, and for whom, while its moves make room on them.

Each hold is hard, and names the pod that is to get the room. That pod is let in only once the room is free: any sooner
it could preempt there. A pod that we have evicted comes first: no hold lifts while its replacement may need the node.
"""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.execution.replacements import GIVE_UP
from rescheduler.core.execution.under_way import UnderWay
from rescheduler.core.execution.wholeness import Homeless
from rescheduler.core.forecast.judge import is_opened_for
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, tolerates
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.group import parts_in_turn
from rescheduler.core.planner.recheck import why_in_vain
from rescheduler.core.plans.chain import chain_of
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.fit import Fit


class WantedHold(NamedTuple):
    """The hold that a node should have."""

    pod_uid: str
    soft: bool = False
    lets_in: Pod | None = None  # that is to get a toleration for it

    def taint(self, key: str) -> Taint:
        return Taint(key, self.pod_uid, PREFER_NO_SCHEDULE if self.soft else NO_SCHEDULE)


@dataclass(slots=True)
class _Room:
    pod: Pod  # a pending pod, or the victim whose replacement gets it
    nodes: Sequence[str]  # the room first
    makers: Sequence[str]  # UIDs of the pods that leave for it
    after: Sequence[str] = ()  # UIDs of the pods whose moves must have ended before it is held
    turn: Sequence[str] = ()  # likewise, before its victim goes
    is_soft: bool = False


class Rooms:
    def __init__(
        self, moves: Sequence[Move], target: Plan | None, goal: Goal, inherited: Mapping[str, WantedHold]
    ) -> None:
        """`target` is the plan for a pending pod, if the moves are that plan's. A dead run left the `inherited`."""
        self.wanted = self._inherited = inherited  # by node, as of the last look
        self.kept_out: set[str] = set()  # likewise: UIDs of the replacements that their own room has yet to let in
        self._goal, self._target, by_uid = goal, target, {move.pod.uid: move for move in moves}
        self._own = [move.pod.uid for move in moves if target and not move.makes_room_for]
        self._links = []
        for link in chain_of(moves).links:
            makers = [pod.uid for pod in link.victims]
            after = by_uid[makers[0]].after if makers else ()
            self._links.append(_Room(link.pod, [link.node], makers, after, by_uid[link.pod.uid].after))
        self._to_move = {*self._own, *(uid for room in self._links for uid in (room.pod.uid, *room.makers))}
        self._refused: set[str] = set()  # UIDs of pods, as are the next
        self._bound: set[str] = set()
        self._free_since: dict[str, float] = {}  # by the UID of the pod to place

    def __bool__(self) -> bool:
        return bool(self._target or self._links or self.wanted)

    def is_needless(self, move: Move, cluster: Cluster) -> bool:
        """True for a move that was only to make room, once nobody needs that."""
        is_for_room = self._target or move.makes_room_for
        return bool(is_for_room) and all(pod.uid != move.pod.uid for pod in self.displaced(cluster))

    def displaced(self, cluster: Cluster) -> list[Pod]:
        """Return the pods that have yet to leave so that another has room. None must, once that needs none."""
        if self._target and not self.awaited(cluster):
            return []
        needed = (room for room in self._links if not has_departed(room.pod.uid, cluster))
        uids = (*self._own, *(uid for room in needed for uid in room.makers))
        return [cluster.pods[uid] for uid in uids if not has_departed(uid, cluster)]

    def awaited(self, cluster: Cluster) -> Pod | None:
        """Return the pod to place, while it is pending. A group's pods are let in one by one."""
        pods = (cluster.pending.get(pod.uid) for turn in self._target.let_in for pod in turn) if self._target else ()
        return next((pod for pod in pods if pod and not pod.terminating), None)

    def toleration_refused(self, pod_uid: str) -> None:
        """Make the hold for this pod soft, which is the only other way to let it in."""
        self._refused.add(pod_uid)

    def look(
        self, queued: Collection[str], under_way: Collection[UnderWay], homeless: Homeless, world: World
    ) -> str | None:
        """Bring `wanted` up to date. Return why a room will not be had, if that has become clear."""
        cluster, moving = world.cluster, {each.move.pod.uid: each for each in under_way}
        unfinished, wanted, reasons = {*queued, *moving}, dict[str, WantedHold](), []
        self.kept_out = set()
        if self._target and (pod := self.awaited(cluster)):
            reasons.append(self._look_at_the_target(self._target, pod, under_way, wanted, world))
        for room in self._links:
            each = moving.get(room.pod.uid)
            new = each.loss.replacement if each else None
            if room.pod.uid not in unfinished or (new and new.node) or not unfinished.isdisjoint(room.after):
                continue
            if room.pod.uid in queued:
                room.is_soft |= unfinished.isdisjoint(room.turn) and is_opened_for(room.pod, self._goal, cluster)
                reasons.append(_why_no_use(replacement_of(room.pod, cluster), room, world))
            if each and new and _is_kept_out(new, room.nodes[0], world):
                self.kept_out.add(new.uid)
                each.loss.counts_from = world.now
                if world.now > each.loss.since + GIVE_UP:
                    reasons.append(f"the hold on {room.nodes[0]} could not be opened for {new.key}")
            own = self._letting_in(new) if new and not room.is_soft else WantedHold(room.pod.uid, room.is_soft)
            wanted.setdefault(room.nodes[0], own)
        spoken_for = {name: each for name, each in self._inherited.items() if each.pod_uid in cluster.pending}
        others = {name: each for name, each in self._inherited.items() if name not in spoken_for}
        self._inherited = spoken_for | self._for_the_homeless(others, homeless, world)
        self.wanted = {**self._inherited, **wanted}
        return next(filter(None, reasons), None)

    def wind_down(self, homeless: Homeless, world: World) -> bool:
        """Keep only the holds that a replacement may need, and return whether there are any."""
        if not homeless.pods and world.now > homeless.more_until:
            return False
        self.wanted = self._for_the_homeless(self.wanted, homeless, world)
        return bool(self.wanted)

    def postponed(self, queued: Container[str], world: World) -> dict[str, str]:
        """Return, by UID, why pods must not move yet: a hold that is wanted does not show."""
        nodes, key = world.cluster.nodes, world.policy.taint_key
        for name, wanted in self.wanted.items():
            if not nodes.by_taint.get(wanted.taint(key), 0) & nodes.named([name]):
                return {uid: f"{name} has yet to be held" for uid in self._to_move if uid in queued}
        return {}

    def _look_at_the_target(
        self, plan: Plan, pod: Pod, under_way: Iterable[UnderWay], wanted: dict[str, WantedHold], world: World
    ) -> str | None:
        """Add the pending pod's holds to `wanted`, and return why it will not get its room.

        It is let in only once the victims are gone and their replacements are bound, since those may have to come back.
        """
        in_the_way = (*self._own, *(each.uid for each in plan.awaits))
        is_free = not any(uid in world.cluster.pods for uid in in_the_way)
        is_free &= not any(each.wants_room and each.move.lands_on not in (None, *plan.holds) for each in under_way)
        wanted |= dict.fromkeys(plan.holds, self._letting_in(pod) if is_free else WantedHold(pod.uid))
        if not is_free:
            self._free_since.clear()
        elif world.now > self._free_since.setdefault(pod.uid, world.now) + GIVE_UP:
            return f"{plan.targets[pod.uid]} has room for {pod.key}, and the scheduler does not bind it"
        return self._why_the_plan_fails(plan, world)

    def _why_the_plan_fails(self, plan: Plan, world: World) -> str | None:
        cluster = world.cluster
        self._bound.update(uid for uid in plan.targets if uid in cluster.pods and uid not in cluster.pending)
        for pod in (each for each in plan.goal.place if each.uid not in self._bound):
            if has_departed(pod.uid, cluster):
                return f"{pod.key} was deleted, and its group cannot start without it"
        with closing(parts_in_turn(plan, world)) as parts:
            for part, _ in parts if plan.holds else ():
                own = [move.pod.uid for move in part.moves if not move.makes_room_for]
                if part.pod.node and not all(has_departed(uid, world.cluster) for uid in own):
                    return f"{part.pod.key} has found a node, so fewer moves may do for its group"
                current = world.cluster.pending.get(part.pod.uid)
                if current and (why := _why_no_use(current, _Room(current, [part.node or ""], own), world)):
                    return why
        return None

    def _for_the_homeless(
        self, held: Mapping[str, WantedHold], homeless: Homeless, world: World
    ) -> dict[str, WantedHold]:
        """Return the holds that pending replacements may need, each opened to one that is stuck and fits there.

        A node that is held for a pending pod is given away last.
        """
        cluster, kept, left = world.cluster, dict[str, WantedHold](), {pod.uid: pod for pod in homeless.pods}
        in_order = sorted(
            held.items(), key=lambda each: (each[1].pod_uid not in left, each[1].pod_uid in cluster.pending)
        )
        for name, wanted in (each for each in in_order if each[0] in cluster.nodes):
            suited = [pod for pod in left.values() if not (pod.spec.gates or why_in_vain(pod, [], name, world))]
            stuck = (pod for pod in suited if pod.unschedulable_since is not None)
            if heir := next((pod for pod in stuck if _fits_now(pod, name, world)), None):
                kept[name] = self._letting_in(left.pop(heir.uid))
            elif suited or world.now <= homeless.more_until:
                kept[name] = wanted._replace(lets_in=None)
        return kept

    def _letting_in(self, pod: Pod) -> WantedHold:
        return WantedHold(pod.uid, soft=True) if pod.uid in self._refused else WantedHold(pod.uid, lets_in=pod)


def spares_first(moves: Sequence[Move]) -> list[Move]:
    """Order the moves of a plan for a pending pod, which lists those with a spare last but places the spares first."""
    return sorted(moves, key=lambda move: (move.is_chained, not move.makes_room_for, move.is_chained or not move.surge))


def _fits_now(pod: Pod, name: str, world: World) -> bool:
    return bool(Fit(pod, world.cluster, world.policy.taint_key, world.cluster.nodes.named([name])).nodes())


def _is_kept_out(pod: Pod, name: str, world: World) -> bool:
    taints = state.node.taints if (state := world.cluster.nodes.get(name)) else ()
    holds = (each for each in taints if (each.key, each.effect) == (world.policy.taint_key, NO_SCHEDULE))
    return not all(tolerates(pod.spec.tolerations, each) for each in holds)


def _why_no_use(pod: Pod, room: _Room, world: World) -> str | None:
    cluster, gone = world.cluster, [*room.makers, *([room.pod.uid] if room.pod.node else [])]
    leaving = [cluster.pods[uid] for uid in gone if not has_departed(uid, cluster)]
    why = why_in_vain(pod, leaving, room.nodes[0], world)
    return why and f"no room can be made for {room.pod.key}: {why}"
