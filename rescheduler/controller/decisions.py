"""Plans for one stuck pod on the watched cluster, and acts on what `core.rescue.start` decides about that plan."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

import structlog

from rescheduler.controller.context import Context
from rescheduler.core.execution.surges import tied_to_a_surge
from rescheduler.core.forecast.apply import apply
from rescheduler.core.planner.group import plan_with_its_group
from rescheduler.core.planner.haste import hurried, was_too_hasty
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Blocker, Outcome, Plan
from rescheduler.core.plans.world import World
from rescheduler.core.rescue import start
from rescheduler.core.rescue.brakes import Brake
from rescheduler.core.rescue.breaker import breaker_key
from rescheduler.core.rescue.hold import hold_for
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.core.rescue.machine import Rescue, begin
from rescheduler.core.rescue.observe import (
    TIED_TO_A_SURGE,
    assume_rescues,
    show_migrations,
    time_left,
    touches_a_surge,
    waits_long_for_strangers,
)
from rescheduler.core.rescue.queue import Queue, Stuck
from rescheduler.core.rescue.rooms import DueLink, plan_link
from rescheduler.core.rescue.turn import begins_by_waiting
from rescheduler.core.rescue.waits import WaitsFor, drop_plan_at
from rescheduler.core.rescue.wakeups import Wakeup

_LOOK_AGAIN_SECONDS = 5.0  # for a quicker plan
_LOOK_UP_SECONDS = 2.0  # for owners that no watch shows; no rescue is stepped meanwhile
_CRASHED = "planning failed; please report the controller's log as a bug"

log = structlog.get_logger()


class Abandoned(Exception):
    """A plan was dropped half way: the controller began to stop, or other rescues could not wait for it."""


class Turn(NamedTuple):
    """What came of planning for one pod."""

    begun: Rescue | None = None
    must_make_way: Sequence[Rescue] = ()


class Decisions:
    def __init__(self, context: Context, queue: Queue, landings: Landings, is_stopping: Callable[[], bool]) -> None:
        self._context = context
        self._queue = queue
        self._landings = landings
        self._is_stopping = is_stopping
        self._heard: set[Wakeup] | None = None
        self._drop_at = math.inf

    def hear(self, wakeup: Wakeup) -> bool:
        """Wake the pods that wait for this change, and return whether there were any.

        A change that comes during a plan is played again afterwards, since the plan did not see it.
        """
        if self._heard is not None:
            self._heard.add(wakeup)
        return self._queue.wake(*wakeup)

    async def decide(self, stuck: Stuck, rescues: Collection[Rescue]) -> Turn:
        """Plan for the pod. If it gets no rescue, report why and put it to sleep."""
        began, is_retry = time.perf_counter(), stuck.is_retry
        heard: set[Wakeup] = set()
        self._heard = heard
        try:
            with self._dropped_if_long(stuck, rescues):
                plan = await self._plan_around_others(stuck, rescues)
                enough_at = time.monotonic() + _LOOK_UP_SECONDS
                while (left := enough_at - time.monotonic()) > 0 and await self._learned_more(plan, left):
                    plan = await self._plan_around_others(stuck, rescues)
                plan, in_the_way = await self._plan_past_lesser(plan, stuck, rescues)
        finally:
            self._heard = None
        stuck.blocked = stuck.expected = stuck.waits_for = None
        if self._context.view.cluster.pending.get(plan.pod.uid) != plan.pod:
            return Turn()  # it was bound, deleted or nominated meanwhile
        rescue = self._carry_out(stuck, plan, rescues)
        if is_retry and rescue is None:
            self._queue.rest_after(stuck, time.perf_counter() - began, self._context.clock())
        for wakeup in heard:
            self._queue.wake(*wakeup)
        return Turn(rescue, in_the_way)

    async def reconsider(self, stuck: Stuck, failed: Rescue, others: Collection[Rescue]) -> Rescue | None:
        """Plan again with a failed rescue's holds in place, and return a successor that can use them, if any."""
        plan = await self._plan(stuck, others, failed=failed)
        decision = start.take_over(plan, failed, self._situation(others))
        return self._begin(plan, decision, failed) if decision else None

    def begin_link(self, link: DueLink, rescues: Collection[Rescue]) -> Rescue | str:
        """Return the rescue that makes a chain's room and lets the replacement in, or why there can be none now."""
        context, situation = self._context, self._situation(rescues)
        most_victims = start.left_for_a_chain(link.served, self._queue, situation)
        world = World(situation.cluster, context.policy, situation.now)
        try:
            plan = plan_link(link, most_victims, rescues, self._landings, world)
        except Exception:
            log.exception("planning_crashed", pod=link.pod.key)
            return _CRASHED
        if isinstance(plan, str):
            return plan
        if touches_a_surge(plan, None, situation.scale_records, situation.cluster):
            return TIED_TO_A_SURGE
        hold = hold_for(_new_id(), plan, context.policy, situation.now, context.settings.surge_timeout)
        workload = breaker_key(link.pod, plan.holds[0], situation.cluster)
        return begin(plan, replace(hold, nominate=False, room=link.room), workload)

    def waits_long(self, rescue: Rescue) -> bool:
        context = self._context
        ledger = context.store.ledger or Ledger()
        return waits_long_for_strangers(rescue, ledger, context.view.cluster, context.policy, context.clock())

    async def has_quicker_plan(self, stuck: Stuck, waiting: Rescue, others: Collection[Rescue]) -> bool:
        """True if a plan that could begin now on another node is worth giving up this rescue's wait for."""
        began = time.perf_counter()
        with self._dropped_if_long(stuck, others):
            plan = await self._plan(stuck, others, keep_off=self._situation([waiting, *others]).held)
        situation = self._situation(others)
        self._queue.rest_after(stuck, time.perf_counter() - began, situation.now)
        self._queue.sleep(stuck, (), _LOOK_AGAIN_SECONDS, situation.now)
        return start.overtakes(plan, waiting, stuck, situation)

    @contextmanager
    def _dropped_if_long(self, stuck: Stuck, rescues: Collection[Rescue]) -> Iterator[None]:
        """Let the plans in the block raise `Abandoned` when the rescues cannot wait, but never twice in a row."""
        clock = self._context.clock
        began = clock()
        self._drop_at = math.inf if stuck.dropped_at else drop_plan_at(rescues, began)
        try:
            yield
            stuck.dropped_at = None
        except Abandoned:
            now = stuck.dropped_at = clock()
            if stuck.is_retry:
                self._queue.rest_after(stuck, now - began, now)
            raise
        finally:
            self._drop_at = math.inf

    async def _learned_more(self, plan: Plan, seconds: float) -> bool:
        """Read what no watch shows, for `seconds` at most. True if that changed the view: plan again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._context.owners.learned_more(plan) or await self._context.vetoes.learned_more(plan)
        return False

    async def _plan_around_others(self, stuck: Stuck, rescues: Collection[Rescue]) -> Plan:
        best = await self._plan(stuck, rescues)
        if was_too_hasty(best):
            best = await self._plan(stuck, rescues, at_length=True)
        situation = self._situation(rescues)
        if not start.needs_an_alternative(best, situation):
            return best
        tied = tied_to_a_surge(None, situation.scale_records, situation.cluster)
        tied |= {pod.uid for pod in begins_by_waiting(best, situation.cluster)}
        alternative = await self._plan(stuck, rescues, keep_off=situation.held, excluding=tied)
        return start.choose(best, alternative, stuck, situation)

    async def _plan_past_lesser(
        self, plan: Plan, stuck: Stuck, rescues: Collection[Rescue]
    ) -> tuple[Plan, list[Rescue]]:
        """Return the plan to go by, and the rescues of less important pods that must lift their holds for it."""
        if not (lesser := start.could_make_way(plan, self._situation(rescues))):
            return plan, []
        without_them = await self._plan(stuck, [each for each in rescues if each not in lesser])
        in_the_way = start.must_make_way(plan, without_them, lesser, self._situation(rescues))
        return without_them if in_the_way else plan, in_the_way

    async def _plan(
        self,
        stuck: Stuck,
        rescues: Collection[Rescue],
        *,
        keep_off: Collection[str] = (),
        failed: Rescue | None = None,
        excluding: Set[str] = frozenset(),
        at_length: bool = False,
    ) -> Plan:
        """Plan as if the rescues under way were done, yielding to the event loop every few milliseconds.

        While other pods wait for their turn the search is short, unless it is asked for `at_length`.
        """
        context, cluster = self._context, self._context.view.cluster
        policy, now, began = context.policy, context.clock(), time.perf_counter()
        pod = cluster.pods.get(stuck.pod.uid, stuck.pod)
        goal = Goal.rescuing(pod, policy, stuck.awaits_peers_since or now)
        waiting = 0 if at_length else self._queue.others_waiting({pod.uid, *(each.plan.pod.uid for each in rescues)})
        left = 0 if failed else start.left_for_a_chain(pod, self._queue, self._situation(rescues))
        goal, budget = hurried(replace(goal, chain_limit=min(goal.chain_limit, left)), waiting)
        avoid, ledger = stuck.avoided_at(now), context.store.ledger or Ledger()
        with context.view.paused_for_planning(), cluster.trial():
            try:
                others = assume_rescues(rescues, self._landings, cluster, policy, now)
                others = replace(others, moved=ledger.moved_lately(now), evicted_for_it=ledger.evicted_for(pod))
                world = World(cluster, policy, now, others, budget)
                for expected in self._queue.expected_ahead_of(stuck):
                    apply(expected, world)
                if failed:
                    show_migrations(failed, cluster)
                exclude = stuck.refused_victims | excluding
                steps = plan_with_its_group(goal, world, avoid=avoid, keep_off=keep_off, exclude=exclude)
                with closing(steps):
                    while not self._is_stopping() and context.clock() < self._drop_at:
                        next(steps)
                        await asyncio.sleep(0)
            except StopIteration as done:
                plan: Plan = done.value
            except Exception:
                # One pod that trips the planner must not keep the others from their rescues.
                log.exception("planning_crashed", pod=pod.key)
                plan = Plan(goal, Outcome.BLOCKED, _CRASHED, blocker=Blocker.UNMODELLED)
            else:
                raise Abandoned
        context.report.metrics.planning.observe(time.perf_counter() - began)
        return plan

    def _carry_out(self, stuck: Stuck, plan: Plan, rescues: Collection[Rescue]) -> Rescue | None:
        if plan.blocker and stuck.refused_victims:
            # Every way has been refused. The backoff is over and whoever refused may have relented: start again.
            stuck.refused_victims.clear()
            stuck.blocked = Brake.REFUSED
            return None
        situation, report = self._situation(rescues), self._context.report
        decision = start.decide(plan, stuck, situation)
        stuck.note_wait_for_peers(plan, situation.now, is_under_way=isinstance(decision, start.Begin | start.Wait))
        match decision:
            case start.Begin():
                stuck.waiting_since = None
                return self._begin(plan, decision, None)
            case start.WouldBegin():
                stuck.expected = plan
                report.would_rescue(plan, _new_id())
            case start.Wait():
                stuck.expected, stuck.waits_for = plan if decision.claims_room else None, decision.waits_for
                if decision.waits_for is not WaitsFor.SCHEDULER:
                    stuck.waiting_since = stuck.waiting_since or situation.now
                report.waiting(plan, decision.waits_for, decision.reason)
            case start.Blocked():
                busy = {rescue.plan.pod.uid for rescue in rescues}
                for each in (stuck, *self._queue.alike_behind(stuck, situation.now)):
                    if each.pod.uid not in busy:
                        each.blocked, each.waits_for = decision.cause, None
                        report.blocked(
                            replace(plan, goal=replace(plan.goal, place=(each.pod,))), decision.cause, decision.reason
                        )
                        self._queue.sleep(each, *decision.sleep, situation.now)
                return None
        self._queue.sleep(stuck, *decision.sleep, situation.now)
        return None

    def _situation(self, rescues: Collection[Rescue]) -> start.Situation:
        context, settings = self._context, self._context.settings
        cluster, now, held = context.view.cluster, context.clock(), dict.fromkeys(context.view.held, 0.0)
        for rescue in rescues:
            held |= dict.fromkeys(rescue.nodes, time_left(rescue, cluster, context.policy, now))
        return start.Situation(
            cluster,
            context.policy,
            now,
            context.store.ledger,
            settings.max_evictions_per_hour,
            rescues,
            {} if settings.dry_run else held,
            context.store.paused,
            settings.dry_run,
            context.view.drain_surges,
        )

    def _begin(self, plan: Plan, decision: start.Begin, successor_of: Rescue | None) -> Rescue:
        context, plan = self._context, plan.for_a_rescue()
        hold = hold_for(_new_id(), plan, context.policy, context.clock(), context.settings.surge_timeout)
        return begin(plan, hold, decision.workload, successor_of)


def _new_id() -> str:
    return secrets.token_hex(5)
