"""Drives the rescues under way: steps each state machine, starts the action it asks for, and feeds back the reply."""

import asyncio
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rescheduler.controller.context import Context
from rescheduler.controller.follow_up import FollowUp
from rescheduler.controller.reporting.reporter import Reporter
from rescheduler.core.execution.replies import Reply
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.group import why_no_hard_hold
from rescheduler.core.planner.recheck import Rechecked, needs_a_hard_hold
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.breaker import outcome_of
from rescheduler.core.rescue.machine import STOP_GRACE, Observation, Phase, Rescue, is_about_to_evict, on_reply, step
from rescheduler.core.rescue.observe import (
    TIED_TO_A_SURGE,
    awaits_a_pod,
    departed_victims,
    recheck_rescue,
    touches_a_surge,
)
from rescheduler.core.rescue.queue import Queue
from rescheduler.core.rescue.turn import AWAITS_A_PEER, AWAITS_ITS_ROOM, NextTurn, awaits_its_room, next_turn
from rescheduler.core.rescue.waits import WaitsFor
from rescheduler.core.rescue.wakeups import ChangeKind
from rescheduler.live.rescue.actions import RescueActions

_RECHECK_SECONDS = 1.0  # while a rescue only waits; before an eviction it is always checked


@dataclass(slots=True)
class _Running:
    rescue: Rescue
    action: asyncio.Task[Reply] | None = None
    recheck_at: float = 0.0
    called_off: str | None = None
    outcome_recorded: bool = False


class _LogOf(NamedTuple):
    """The reporter, for one rescue's action."""

    rescue: Rescue
    report: Reporter

    def owner_name(self, pod: Pod) -> str | None:
        return self.report.owner_name(self.rescue, pod)

    def evicting(self, move: Move) -> None:
        self.report.evicting(self.rescue, move)

    def evicted(self, move: Move, reply: Reply) -> None:
        self.report.evicted(self.rescue, move, reply)


class Rescues:
    """The rescues under way, at most one for each pod. Only the loop calls this, and never during planning."""

    def __init__(
        self, context: Context, actions: RescueActions, queue: Queue, follow_up: FollowUp, wake: Callable[[], None]
    ) -> None:
        self.stopping_since: float | None = None
        self._context = context
        self._actions = actions
        self._wake = wake
        self._queue = queue
        self._follow_up = follow_up
        self._running: dict[str, _Running] = {}  # by the pod's UID
        self._members: set[str] = set()  # UIDs of the other pods of their groups

    def __len__(self) -> int:
        return len(self._running)

    def __iter__(self) -> Iterator[Rescue]:
        return (running.rescue for running in self._running.values())

    def __contains__(self, pod_uid: object) -> bool:
        return pod_uid in self._running or pod_uid in self._members

    def others(self, rescue: Rescue) -> list[Rescue]:
        return [other for other in self if other.id != rescue.id]

    def add(self, rescue: Rescue) -> None:
        self._running[rescue.plan.pod.uid] = _Running(rescue)
        self._members.update(pod.uid for pod in rescue.plan.goal.place[1:])
        self._follow_up.follow(rescue)
        self._context.report.began(rescue)

    def advance(self) -> None:
        """Step every rescue once, with the reply to its action if that has arrived."""
        for running in list(self._running.values()):
            self._advance(running)

    def call_off(self, rescue: Rescue, why: str) -> None:
        """End a waiting rescue at its next step, to make way for another plan."""
        self._running[rescue.plan.pod.uid].called_off = why

    def reconsidered(self, rescue: Rescue, reply: Reply) -> None:
        """Give a rescue the result of planning again: DONE if it has a successor, REFUSED if not."""
        running = self._running[rescue.plan.pod.uid]
        running.rescue = on_reply(rescue, reply, self._context.clock())
        self._advance(running)

    def next_timer(self, now: float) -> float:
        """Return when the loop must step the rescues even if nothing wakes it, or infinity."""
        times = [rescue.not_before for rescue in self] + [(self.stopping_since or 0.0) + STOP_GRACE]
        soonest = min((time for time in times if time > now), default=math.inf)
        return min(soonest, now + _RECHECK_SECONDS) if self._running or self._follow_up else math.inf

    def cancel_actions(self) -> None:
        for running in self._running.values():
            if running.action:
                running.action.cancel()

    def _advance(self, running: _Running) -> None:
        now, before = self._context.clock(), running.rescue
        if running.action and running.action.done():
            running.rescue, running.action = on_reply(running.rescue, running.action.result(), now), None
        rescue, phase = step(running.rescue, self._observe(running, now), now)
        running.rescue = rescue
        self._follow_up.follow(rescue)
        interrupted = running.action if phase or not rescue.busy else None
        if interrupted:
            interrupted.cancel()
            running.action = None
        if phase and phase is not Phase.RECONSIDERING:
            running.action = asyncio.create_task(self._perform(rescue, interrupted))
            running.action.add_done_callback(lambda _: self._wake())
        if before.hold.soft and not rescue.hold.soft:
            self._context.report.hardened(rescue, was_refused=before.phase in (Phase.HOLDING, Phase.NOMINATING))
        self._context.report.progressed(rescue)
        if rescue.awaits_a_peer != before.awaits_a_peer:
            self._report_its_wait(rescue)
        if rescue.phase.value >= Phase.RECONSIDERING.value and not running.outcome_recorded:
            running.outcome_recorded = True
            self._context.store.later(outcome_of(rescue, self._context.view.cluster, now))
            self._queue.learn_from(rescue, now)
        if rescue.phase is Phase.DONE:
            del self._running[rescue.plan.pod.uid]
            self._members.difference_update(pod.uid for pod in rescue.plan.goal.place)
            self._context.report.finished(rescue)
            self._queue.forecast_withdrawn()
            for node in rescue.nodes:
                self._queue.wake(ChangeKind.HOLD, node)

    def _report_its_wait(self, rescue: Rescue) -> None:
        if stuck := self._queue.get(rescue.plan.pod.uid):
            stuck.waits_for = WaitsFor.REPLACEMENT if rescue.awaits_a_peer else None
        if rescue.awaits_a_peer:
            is_for_room = awaits_its_room(rescue.remaining[0], rescue.plan, self._context.view.cluster)
            self._context.report.awaits_a_peer(rescue, AWAITS_ITS_ROOM if is_for_room else AWAITS_A_PEER)

    async def _perform(self, rescue: Rescue, interrupted: asyncio.Task[Reply] | None) -> Reply:
        """Perform the rescue's action, once the cancelled action that it replaces has ended."""
        if interrupted:
            await asyncio.wait([interrupted])
        return await self._actions.perform(rescue, _LogOf(rescue, self._context.report))

    def _observe(self, running: _Running, now: float) -> Observation:
        context, rescue = self._context, running.rescue
        cluster, nodes, hold = context.view.cluster, context.view.nodes, rescue.hold
        # A node that is gone can let no replacement back in, so only the loss of the pod's own node breaks the hold.
        intact = hold.nodes[0] in nodes and all(nodes[name].carries(hold) for name in hold.nodes if name in nodes)
        rooms = rescue.rooms if rescue.remaining else ()
        intact &= all(each.nodes[0] in nodes and nodes[each.nodes[0]].is_shared_with(each) for each in rooms)
        is_due = self._recheck_is_due(running, now)
        if is_due:
            running.recheck_at = now + _RECHECK_SECONDS
        world, landings = World(cluster, context.policy, now), self._follow_up.landings
        turn = next_turn(rescue, self.others(rescue), landings, world) if is_due else NextTurn()
        # With a peer away, the victim would be judged in a state that it will not be evicted in.
        obstacle, side_by_side = self._recheck(rescue, now) if is_due and not turn.must_wait else Rechecked()
        is_about_to_hold_hard = rescue.phase is Phase.HOLDING and not (hold.soft or rescue.busy)
        return Observation(
            cluster.pods.get(hold.pod_uid),
            departed_victims(rescue, cluster),
            awaits_a_pod(rescue, cluster),
            intact,
            obstacle or turn.why_stop,
            is_due and hold.soft and needs_a_hard_hold(rescue.plan, world),
            running.called_off or (why_no_hard_hold(rescue.plan, cluster) if is_about_to_hold_hard else None),
            context.is_current(),
            context.store.paused,
            self.stopping_since,
            side_by_side,
            turn.must_wait,
            turn.relies_on,
            tuple(cluster.pods.get(pod.uid) for pod in rescue.plan.goal.place[1:]),
        )

    def _recheck_is_due(self, running: _Running, now: float) -> bool:
        rescue, cluster = running.rescue, self._context.view.cluster
        if not any(pod.uid in cluster.pending for pod in rescue.plan.goal.place):
            return False
        if rescue.phase not in (Phase.SURGING, Phase.WAITING):
            return is_about_to_evict(rescue, departed_victims(rescue, cluster), now)
        # Near the deadline, a victim that hangs in termination stops counting as room to come. That should end as a
        # timeout, not lead to more victims, so the rechecks stop just before it.
        return running.recheck_at <= now < rescue.hold.deadline - 2 * _RECHECK_SECONDS

    def _recheck(self, rescue: Rescue, now: float) -> Rechecked:
        context, cluster = self._context, self._context.view.cluster
        if rescue.phase is Phase.EVICTING and touches_a_surge(rescue.plan, rescue.id, context.scale_records, cluster):
            return Rechecked(TIED_TO_A_SURGE)
        return recheck_rescue(rescue, self.others(rescue), self._follow_up.landings, cluster, context.policy, now)
