"""Starts and stops a drain or one plan of `make-room`, or undoes it.

However it ends, every surge is scaled back and every hold lifted.
"""

import asyncio
import math
import time
from collections.abc import Collection
from contextlib import suppress

from rescheduler.core.drain.record import deleted_with_a_surge, has_a_spare, raised_by
from rescheduler.core.execution.executor import Executor, Schedule
from rescheduler.core.execution.rooms import WantedHold
from rescheduler.core.execution.wholeness import Owed, Wholeness, newest_creation
from rescheduler.core.index.owners import workload_uid_of
from rescheduler.core.model.wording import some_of
from rescheduler.core.model.workloads import ROLLING_OUT, Workload
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World
from rescheduler.drain.connection import WatchedCluster, watching
from rescheduler.drain.journal import INTERRUPTED, NOT_YET, DrainResult, Journal
from rescheduler.drain.order import DrainOrder, Order, Progress
from rescheduler.drain.placeholders import Placeholders
from rescheduler.drain.rights import rights_to_move
from rescheduler.drain.roll_records import RollRecords
from rescheduler.errors import BadInput, Failure
from rescheduler.kube.client import connect
from rescheduler.kube.errors import KubeError
from rescheduler.kube.writes import all_of
from rescheduler.live.execution.driver import drive
from rescheduler.schema.stored.drain import drain_on

_WORTH_TELLING = 5.0  # seconds of waiting for one thing
_SPARES_GONE_SECONDS = 30.0
_STATUS_SECONDS = 10.0  # for a workload's status to follow a scale-back


async def drain(order: Order, result: DrainResult, progress: Progress) -> None:
    """Drain the nodes, and fill in the result. Being cancelled stops it like a surprise."""
    async with connect(order.connection, read_only=False) as client:
        rights = await rights_to_move(client, order)
        async with watching(client, order, rights) as watched:
            run = _Run(order, watched, result, progress)
            with suppress(asyncio.CancelledError):
                await run.drain()
            await run.finish()
            run.journal.finished()


async def undo(order: Order, result: DrainResult, progress: Progress) -> None:
    """Put back the sizes that a drain of these nodes raised, and the cordons that were its own, and remove the rest."""
    async with connect(order.connection, read_only=False) as client, watching(client, order) as watched:
        known = {*watched.view.nodes, *(each.copy_of for each in watched.view.drain_records)}
        if unknown := [name for name in order.nodes if name not in known]:
            raise BadInput(f"there is no node {some_of(unknown)}, and no drain has left anything to undo for it")
        await _Run(order, watched, result, progress).scale_back(is_settled=True)
        if not isinstance(order, DrainOrder):
            return
        result.uncordoned = await watched.claim.uncordon(order.nodes)
        await Placeholders(client, order).remove_all()
        await RollRecords(client, order).clear()


async def scale_back_leftovers(order: Order, result: DrainResult, progress: Progress) -> bool:
    """Undo the surges and holds that a killed drain of these nodes left, and let its spares go. False if none."""
    async with connect(order.connection, read_only=False) as client:
        nodes = await all_of(client.get(f"/api/v1/nodes/{name}") for name in order.nodes)
        if not any(map(drain_on, nodes)):
            return False
        async with watching(client, order) as watched:
            view, earlier = watched.view, watched.claim.earlier_drains()
            is_holding = any(node.hold and node.hold.rescue in earlier for node in view.held.values())
            if not ((raised := raised_by(earlier, view.drain_records)) or is_holding):
                return False
            await _Run(order, watched, result, progress).scale_back(is_settled=False)
            with suppress(TimeoutError):
                async with asyncio.timeout(_SPARES_GONE_SECONDS):
                    while not result.still_raised and any(has_a_spare(each, view.cluster) for each in raised):
                        await view.changed()
    return True


async def rollouts_ended(order: Order, workloads: Collection[Workload], seconds: float) -> bool:
    """Wait until none of the workloads is rolling out, and return whether that came to pass. Writes nothing.

    It waits for long only while another drain or the controller has one scaled up, since a real rollout may be stuck.
    """
    uids = {each.uid for each in workloads}
    async with connect(order.connection, read_only=True) as client, watching(client, order) as watched:
        began = last_raised = time.monotonic()
        while time.monotonic() < min(began + seconds, last_raised + _STATUS_SECONDS):
            world, outside = watched.look()
            current = map(world.cluster.all(Workload).get, uids)
            if not any(each and each.surge_obstacle == ROLLING_OUT for each in current):
                return True
            if any(each.workload_uid in uids for each in outside.raised_by_others):
                last_raised = time.monotonic()
            await asyncio.sleep(0.2)
    return False


class _Run:
    """One run of the command, from the claim to the nodes until their release."""

    def __init__(self, order: Order, watched: WatchedCluster, result: DrainResult, progress: Progress) -> None:
        self._order, self._watched, self._result, self._progress = order, watched, result, progress
        self._claim, self._cluster = watched.claim, watched.view.cluster
        self._target = order.room.plan if order.room else None
        self.journal = Journal(result, self._cluster, self._target)
        result.drain = self._claim.id
        self._is_settled = not watched.claim.earlier_drains()
        self._awaited: tuple[str | None, float] = None, math.inf  # and when to tell of it
        self._handled = {self._claim.id, *self._claim.earlier_drains()}

    async def drain(self) -> None:
        order = self._order
        self._result.left = {move.pod.key: NOT_YET for move in order.moves}
        try:
            async with asyncio.timeout_at(order.deadline if order.settings.timeout else None):
                wholeness = await self._cordon()
                inherited = await self._take_holds_over()
        except TimeoutError:
            self._result.stop(order.too_late)
        except Failure as error:
            if not (self._claim.has_written or isinstance(error, KubeError)):
                raise
            self._result.stop(str(error))
        else:
            schedule = Schedule(order.moves, order.waves, order.wait_timeout, self._target, inherited)
            executor = self._executor(order.goal, schedule, wholeness)
            try:
                await self._execute(executor, order.deadline)
            except Exception:  # a bug of ours must not leave a workload scaled up
                await self._wind_down(Schedule(), Wholeness((), self._world, math.inf), is_settled=executor.is_settled)
                raise

    async def scale_back(self, *, is_settled: bool) -> None:
        """Take over what a dead drain left, and undo its surges and its holds. No pod is moved."""
        wholeness = Wholeness((), self._world, math.inf, self._owed())
        await self._claim.take({}, newest_creation(self._cluster, time.time()), cordon=False)
        await self._wind_down(Schedule(inherited=await self._take_holds_over()), wholeness, is_settled=is_settled)

    @property
    def _world(self) -> World:
        return self._watched.look()[0]

    def _owed(self) -> list[Owed]:
        return [each.owed for each in self._claim.earlier_records().values()]

    async def _wind_down(self, schedule: Schedule, wholeness: Wholeness, *, is_settled: bool) -> None:
        executor = self._executor(Goal(), schedule, wholeness)
        executor.stop(None, time.time())
        await self._execute(executor, math.inf)
        self._is_settled = is_settled
        await self.finish()

    async def finish(self) -> None:
        """Release the nodes, and say what could not be put back. A first signal does not cut that short."""
        releasing = asyncio.create_task(self._release())
        with suppress(Failure):
            with suppress(asyncio.CancelledError):
                await asyncio.shield(releasing)
            await releasing
        raised, self._result.still_held = self._claim.ledger.scale_records, self._watched.holds.left
        self._result.still_raised = [f"{each.field} of {each.path} was {each.before}" for each in raised]
        others = (each for each in self._watched.view.drain_records if each.drain not in self._handled)
        self._result.deleted_with_a_surge = deleted_with_a_surge(others, self._cluster)

    async def _release(self) -> None:
        """Lift the holds, but those that the next plan of `make-room` needs, and release the claim.

        A drain keeps its record while a workload is short. `make-room` does not, since it has no cordon to show that
        one is there.
        """
        room = None if self._result.stopped_because else self._order.room
        to_come = set(room.pods if room else ()).difference(self._target.targets if self._target else ())
        await self._watched.holds.lift_all(but_for=to_come & self._cluster.pending.keys())
        await self._claim.release(is_settled=self._is_settled or self._order.room is not None)

    async def _take_holds_over(self) -> dict[str, WantedHold]:
        return await self._watched.holds.take_over(self._handled, self._order.room.pods if self._order.room else ())

    async def _cordon(self) -> Wholeness:
        """Claim the nodes. Return the sizes of their workloads, which the claim records."""
        order = self._order
        await self._watched.until_unheld(order.nodes)
        world = self._world
        wholeness = Wholeness(order.moves, world, order.settings.start_timeout, self._owed())
        owed, sizes = wholeness.sizes_after(order.evictions, world), {name: dict[str, int]() for name in order.nodes}
        for move in order.moves:
            if move.frees and (uid := workload_uid_of(move.pod, world.cluster)) in owed:
                sizes[move.frees][uid] = owed[uid]
        await self._claim.take(sizes, newest_creation(world.cluster, world.now), cordon=not order.room)
        await self._claim.catch_up()
        if self._target and self._target.node:
            self.journal.planned(self._target.node, order.moves)
        for name in () if order.room else order.nodes:
            self.journal.planned(name, (move for move in order.evictions if move.frees == name))
        return wholeness

    def _executor(self, goal: Goal, schedule: Schedule, wholeness: Wholeness) -> Executor:
        leftovers = sorted({each.rescue for each in self._claim.ledger.scale_records})
        return Executor(self._claim.id, goal, schedule, wholeness, self._world, leftovers)

    async def _execute(self, executor: Executor, deadline: float) -> None:
        """Run the executor to its end. A signal, the deadline or a lost claim or hold only tells it to stop."""

        def after_step() -> None:
            for ended in executor.take_ended():
                self.journal.ended(ended)
            if time.monotonic() > deadline:
                executor.stop(self._order.too_late, time.time())
            for task in (each for each in keeping if each.done()):
                executor.stop(str(task.exception()), time.time())
            self._progress.moved(executor.moved, executor.moved + len(executor.under_way) + executor.queued)
            self._tell_of(executor.awaited)

        watched = self._watched
        keeping = [asyncio.create_task(self._claim.keep())]
        keeping += [asyncio.create_task(watched.holds.keep(executor.rooms))] if executor.rooms else []
        driving = asyncio.create_task(
            drive(executor, watched.actions, self.journal, watched.view, watched.look, after_step)
        )
        try:
            await asyncio.shield(driving)
        except asyncio.CancelledError:
            executor.stop(INTERRUPTED, time.time())
            await driving
        finally:
            for task in keeping:
                task.cancel()
        self._is_settled = executor.is_settled
        self.journal.stopped(executor)

    def _tell_of(self, awaited: str | None) -> None:
        """Say once what the drain waits for, if that has lasted."""
        if awaited != self._awaited[0]:
            self._awaited = awaited, time.monotonic() + _WORTH_TELLING
        elif awaited and time.monotonic() > self._awaited[1]:
            self._awaited = awaited, math.inf
            self.journal.waiting(awaited)
            self._progress.waiting(awaited)
