"""The steps of a real `make-room`: take over what an earlier run left, then plan and move for one pod after another."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from rescheduler.analysis.simulator import Step, victims_of
from rescheduler.cli import console
from rescheduler.cli.moving import Mover, tell_of_wait
from rescheduler.cli.room_forecasts import Asked, Room, RoomForecaster
from rescheduler.core.drain.record import LAPSE
from rescheduler.core.eviction.groups import group_key
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.plan import Plan
from rescheduler.drain.dry_runs import refusals
from rescheduler.drain.journal import INTERRUPTED, DrainResult
from rescheduler.drain.make_room import COMMAND, check_rights, leftovers, why_not_ready
from rescheduler.drain.order import Order, RoomOrder
from rescheduler.schema.settings.common import ConnectionSettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.snapshots.snapshot import Snapshot

_NEXT_POD_SECONDS = 5.0


class MakingRoom:
    def __init__(
        self,
        forecaster: RoomForecaster,
        connection: ConnectionSettings,
        installed: ControllerSettings,
        controller_namespace: str | None,
        snapshot: Snapshot,
    ) -> None:
        self._forecaster = forecaster
        self._mover = Mover(
            forecaster.settings, forecaster.policy, connection, installed, controller_namespace, snapshot
        )

    def forecast(self, asked: Asked) -> Room:
        dry_runs = self._forecaster.settings.dry_run == "server"
        steps = self._steps(asked.pending, RoomOrder(COMMAND), dry_runs=dry_runs)
        return self._forecaster.explained(asked, steps, self._mover.snapshot)

    def make(self, asked: Asked, on_plan: Callable[[Step], None]) -> Room:
        """Place as many of the pods as can be. `on_plan` gets each plan before it is carried out."""
        room = Room(asked, is_real=True)
        room_order = RoomOrder(f"{COMMAND} for {asked.workload}", {pod.uid for pod in asked.pending})
        self._mover.start_the_clock()
        left = self._nodes_left_by(room_order, asked.pending)
        try:
            if not left or self._went_well(self._mover.move(self._order(left, room_order)), room):
                self._place_each(room, room_order, on_plan, is_stale=bool(left))
            while self._are_ready(room.placed, room, room_order) and room.succeeded and self._has_made_more(room):
                self._place_each(room, room_order, on_plan, is_stale=False)
        except KeyboardInterrupt:
            room.stopped_because, room.was_interrupted = INTERRUPTED, True
        if left and (unused := self._nodes_left_by(room_order)):
            room.results.append(self._mover.undo(self._order(unused, RoomOrder(room_order.owner))))
        return room

    def undo(self) -> tuple[list[str], DrainResult]:
        """Release the nodes on which any run that is over has left something, and return them."""
        found = asyncio.run(leftovers(self._order((), RoomOrder(COMMAND))))
        if any(each.is_running for each in found):  # one that was killed a moment ago looks the same
            tell_of_wait("signs of life from another make-room")
            time.sleep(2 * LAPSE)
            found = asyncio.run(leftovers(self._order((), RoomOrder(COMMAND))))
        for owner in sorted({each.owner for each in found if each.is_running}):
            console.warn(f"{owner} is still running, and is left alone")
        nodes = [each.node for each in found if not each.is_running]
        if not nodes:
            return nodes, DrainResult(stopped_because=None)
        return nodes, self._mover.undo(self._order(nodes, RoomOrder(COMMAND)))

    def _place_each(
        self, room: Room, room_order: RoomOrder, on_plan: Callable[[Step], None], *, is_stale: bool
    ) -> None:
        """Plan and move for one pod after another, each on the cluster as the last one's moves have really left it."""
        mover, placed = self._mover, {pod.uid for pod in room.placed}
        to_place = [pod for pod in room.asked.pending if pod.uid not in placed]
        while to_place:
            if is_stale:
                mover.refresh()
            current = [pod for each in to_place if (pod := mover.snapshot.cluster.pods.get(each.uid))]
            room.placed += (pod for pod in current if pod.node)
            to_place = [pod for pod in current if not pod.node]
            # The first time, all are planned for, so that a missing right shows before anybody is evicted.
            steps = self._steps(to_place if not room.steps else to_place[:1], room_order, room.steps, dry_runs=True)
            if orders := [self._order_for(step.plan, room_order) for step in steps if not step.blocked]:
                asyncio.run(check_rights(orders))
            if not steps:
                return
            step, is_stale = steps[0], not steps[0].blocked
            room.steps.append(step)
            to_place = [pod for pod in to_place if group_key(pod) != group_key(step.plan.pod)]
            if step.blocked:
                if not room.why_not:
                    room.why_not = self._forecaster.explained(room.asked, [step], mover.snapshot, room.steps).why_not
                continue
            on_plan(step)
            result, pods = mover.move(self._order_for(step.plan, room_order)), step.plan.goal.place
            # The first pod must start before more is moved for the others.
            is_proven = bool(room.placed) and len(result.placed) == len(pods)
            goes_on = self._went_well(result, room) and (is_proven or self._are_ready(pods, room, room_order))
            room.placed += (pod for pod in pods if goes_on or pod.uid in result.placed)
            if not goes_on:
                return

    def _are_ready(self, pods: Sequence[Pod], room: Room, room_order: RoomOrder) -> bool:
        """Wait for the pods to be Ready. If they are not, record why in `room`."""
        if pods and not room.stopped_because:
            room.stopped_because = self._mover.run(why_not_ready(self._order((), room_order), pods))
        return not room.stopped_because

    def _has_made_more(self, room: Room) -> bool:
        """Add the pods that the workload makes only once the others are Ready, as an ordered StatefulSet does."""
        until, known = time.monotonic() + _NEXT_POD_SECONDS, {pod.uid for pod in room.asked.pending}
        while room.placed and room.asked.is_a_workload and time.monotonic() < until:
            self._mover.refresh()
            more, is_lacking = room.asked.later_pods(known, self._mover.snapshot.cluster)
            room.asked.pending.extend(more)
            if more or not is_lacking:
                return bool(more)
            time.sleep(1)
        return False

    def _steps(
        self, pods: Sequence[Pod], room_order: RoomOrder, earlier: Sequence[Step] = (), *, dry_runs: bool
    ) -> list[Step]:
        """Return the forecast, once the API server has been asked about every victim in it."""
        mover, cluster, asked = self._mover, self._mover.snapshot.cluster, set[str]()
        while True:
            steps = self._forecaster.steps(pods, mover.snapshot, earlier)
            moves = [move for move in victims_of(steps) if move.pod.uid not in asked]
            if not moves:
                return steps
            asked |= {move.pod.uid for move in moves}
            has_learned = mover.ask_admission([move.pod for move in moves])
            order = replace(self._order(sorted({move.frees or "" for move in moves}), room_order), moves=moves)
            for uid, why in (asyncio.run(refusals(order)) if dry_runs else {}).items():
                console.warn(f"{cluster.pods[uid].key} is left alone, since its eviction would be refused: {why}")
                self._forecaster.refused.add(uid)
                has_learned = True
            if not has_learned:
                return steps

    def _nodes_left_by(self, room_order: RoomOrder, pods: Sequence[Pod] = ()) -> list[str]:
        return [
            each.node
            for each in asyncio.run(leftovers(self._order((), room_order), pods))
            if each.owner == room_order.owner
        ]

    def _order(self, nodes: Sequence[str], room_order: RoomOrder) -> Order:
        mover = self._mover
        given = mover.connection, mover.settings, mover.policy, mover.snapshot.cluster
        return Order(*given, nodes, (), (), mover.controller_namespace, mover.deadline, room_order)

    def _order_for(self, plan: Plan, room_order: RoomOrder) -> Order:
        """Return the order that carries the plan out. A pod that fits takes over an earlier run's hold on its node."""
        cluster, targets = self._mover.snapshot.cluster, tuple(dict.fromkeys(plan.targets.values()))
        holds = set(map(self._forecaster.policy.hold_taint, plan.goal.place))
        if not plan.holds and any(holds.intersection(cluster.nodes[name].node.taints) for name in targets):
            plan = replace(plan, holds=targets)
        nodes = {*targets, *plan.holds, *plan.rooms, *filter(None, (move.frees for move in plan.moves))}
        return replace(self._order(sorted(nodes), room_order._replace(plan=plan)), moves=plan.moves)

    @staticmethod
    def _went_well(result: DrainResult, room: Room) -> bool:
        """Record the result in `room`, and return whether the moves finished."""
        room.results.append(result)
        room.stopped_because, room.was_interrupted = result.stopped_because, result.was_interrupted
        return result.stopped_because is None
