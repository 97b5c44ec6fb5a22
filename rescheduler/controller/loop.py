"""The leader's one deciding task.

Every decision is taken here, one at a time, on a cluster that nothing else changes meanwhile. That is why two
rescues can never spend the same room or budget, and why there is no lock. Requests run in tasks of their own, so a
slow one holds up only its own rescue. The loop sleeps until a watch, a reply or a timer wakes it: nothing is polled
or debounced between a pod being marked unschedulable and its first eviction.
"""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

import structlog

from rescheduler.controller import gauges
from rescheduler.controller.context import Context
from rescheduler.controller.cordons import LOOK_EVERY, CordonSurges
from rescheduler.controller.decisions import Abandoned, Decisions
from rescheduler.controller.follow_up import FollowUp
from rescheduler.controller.links import Links
from rescheduler.controller.recovery import Recovery
from rescheduler.controller.rescues import Rescues
from rescheduler.controller.stranded import StrandedVictims
from rescheduler.core.eviction.groups import group_key
from rescheduler.core.eviction.missing_pods import shortfalls
from rescheduler.core.execution.replies import Reply, ReplyStatus
from rescheduler.core.index.cluster import Value
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.room import stuck_critical_pods
from rescheduler.core.rescue.breaker import review
from rescheduler.core.rescue.bystanders import kept_out
from rescheduler.core.rescue.hold import SLACK
from rescheduler.core.rescue.machine import Phase, Rescue
from rescheduler.core.rescue.queue import Queue, Stuck
from rescheduler.core.rescue.waits import NotYet, Pace, WaitsFor
from rescheduler.core.rescue.wakeups import ChangeKind, wakeup_for
from rescheduler.kube.client import Client
from rescheduler.live.rescue.actions import RescueActions

STOP_SECONDS = 15.0  # with the release of the Lease, well inside a pod's default grace period
_BURST_SECONDS = 5.0  # within which a rescue has begun, for as long as a burst lasts
_STALE_RETRY = _SAVE_INTERVAL = _BYSTANDER_INTERVAL = 1.0

log = structlog.get_logger()


class Loop:
    """Plans for stuck critical pods, steps the rescues under way and does the housekeeping."""

    def __init__(
        self,
        context: Context,
        client: Client,
        actions: RescueActions,
        first_rescue_at: float,
        leads: Callable[[], bool],
    ) -> None:
        self._context = context
        self._leads = leads
        self._first_rescue_at = first_rescue_at
        self._woken = asyncio.Event()
        self._queue = Queue(context.settings.pending_for)
        self._follow_up = FollowUp(context, client)
        self._rescues = Rescues(context, actions, self._queue, self._follow_up, self._woken.set)
        self._recovery = Recovery(context, actions, self._rescues, self._woken.set)
        self._decisions = Decisions(context, self._queue, self._follow_up.landings, lambda: self._stopping)
        self._links = Links(context, self._rescues, self._decisions, self._recovery)
        self._cordons = CordonSurges(context, actions.moves.spares)
        self._stranded = StrandedVictims(context)
        self._queue_outdated = True
        self._untrusted: set[str] = set()  # UIDs of the stuck pods that were told their namespace is not trusted
        self._housekeeping_at = self._save_at = self._bystanders_at = 0.0
        self._cordons_at = 0.0 if context.settings.surge_on_cordon and not context.settings.dry_run else math.inf
        self._paused = False

    async def run(self) -> None:
        """Work until cancelled. A leader that still has its Lease then lifts its holds; one that lost it does not."""
        self._context.view.listener, self._context.store.listener = self._on_change, self._on_ledger_change
        gauges.expose_queue(self._context, self._queue)
        working = asyncio.create_task(self._work())
        try:
            await asyncio.shield(working)
        except asyncio.CancelledError:
            if self._leads():
                await self._stop(working)
            raise
        finally:
            working.cancel()
            self._rescues.cancel_actions()
            for chore in self._recovery.chores.values():
                chore.cancel()

    @property
    def _stopping(self) -> bool:
        return self._rescues.stopping_since is not None

    @property
    def _is_wound_up(self) -> bool:
        return self._stopping and not (self._rescues or self._links or self._recovery.chores)

    def _on_change(self, before: Value | None, after: Value | None) -> None:
        policy, wake = self._context.policy, bool(self._rescues or self._links)
        for pod in (before, after):
            if isinstance(pod, Pod) and pod.node is None and policy.asks_to_be_critical(pod):
                self._queue_outdated = wake = True
        if isinstance(before, Pod | None) and isinstance(after, Pod | None):
            self._stranded.see(before, after)
            wake |= self._follow_up.see(before, after)
        wakeup = wakeup_for(before, after, policy)
        if (wakeup and self._decisions.hear(wakeup)) or wake:
            self._woken.set()

    def _on_ledger_change(self) -> None:
        if self._context.store.resets_breaker:  # whoever asks for that has mended the cause
            self._context.view.forget_rejections()
        self._decisions.hear((ChangeKind.BRAKE, None))
        self._woken.set()

    async def _stop(self, working: asyncio.Task[None]) -> None:
        """Tell the work to wind up, wait `STOP_SECONDS` at most for it, and log any holds that are left."""
        self._rescues.stopping_since, self._housekeeping_at = self._context.clock(), 0.0
        self._cordons_at = math.inf
        self._cordons.cancel()
        self._woken.set()
        await asyncio.wait([working], timeout=STOP_SECONDS)
        if working.done():
            working.result()
        held = sorted(name for name, node in self._context.view.held.items() if not (node.hold and node.hold.owner))
        if held and not self._context.settings.dry_run:
            log.error("holds_left", nodes=held, advice="the next leader lifts them, as does `run --release-holds`")

    async def _work(self) -> None:
        while not (self._is_wound_up and self._housekeeping_at):
            if not self._leads():
                # A process that resumes after being suspended can get here before the election's timer cancels it.
                await asyncio.Future()
            self._woken.clear()
            now = self._context.clock()
            self._update_queue()
            self._keep_house(now)
            self._rescues.advance()
            self._links.look(within=-math.inf)
            self._follow_up.report(self._recovery.start, last_chance=False)
            self._save_ledger(now)
            with suppress(Abandoned):
                due = await self._plan_once(now)
                await self._sleep(
                    min(due, self._rescues.next_timer(now), self._links.next_timer(now), self._next_chore())
                )
        self._follow_up.report(self._recovery.start, last_chance=True)
        if self._context.store.unsaved and not self._context.settings.dry_run:
            self._recovery.start("ledger", self._context.store.change)
            await asyncio.wait(self._recovery.chores.values())

    async def _sleep(self, until: float) -> None:
        if self._is_wound_up:
            return
        await asyncio.sleep(0)  # also when the loop is due again at once: the actions just begun must get out
        with suppress(TimeoutError):
            async with asyncio.timeout(max(0.0, until - self._context.clock())):
                await self._woken.wait()

    def _next_chore(self) -> float:
        unsaved = self._context.store.unsaved and not self._context.settings.dry_run
        return min(self._housekeeping_at, self._cordons_at, self._stranded.due, self._save_at if unsaved else math.inf)

    async def _plan_once(self, now: float) -> float:
        """Plan for at most one pod, and return the time at which to call again.

        Taking one at a time lets the rescues under way be stepped between plans. Critical pods come before links.
        """
        for rescue in self._rescues:
            if rescue.phase is Phase.RECONSIDERING and rescue.busy:
                await self._reconsider(rescue)
                return now
        if self._stopping:
            return math.inf
        ready, ask_again_at = self._ready(now)
        stuck, due = self._queue.next_due(ready, now)
        if stuck is None:
            is_moving = any(not each.is_link and now < each.hold.since + _BURST_SECONDS for each in self._rescues)
            is_bursting = is_moving and self._queue.others_waiting(self._rescues) > 0
            return now if self._links.look(within=SLACK / 2 if is_bursting else math.inf) else min(due, ask_again_at)
        if waiting := next((each for each in self._rescues if each.plan.pod.uid == stuck.pod.uid), None):
            if await self._decisions.has_quicker_plan(stuck, waiting, self._rescues.others(waiting)):
                self._rescues.call_off(waiting, "a quicker plan has appeared")
            return now
        turn = await self._decisions.decide(stuck, list(self._rescues))
        if turn.begun:
            self._rescues.add(turn.begun)
        for rescue in turn.must_make_way:
            self._rescues.call_off(rescue, "a more important pod needs the node")
        return now

    def _ready(self, now: float) -> tuple[list[Stuck], float]:
        """Return the pods that may be planned for, and when another may. Tell the others what they wait for."""
        context, ready, soonest = self._context, [], math.inf
        limit = context.settings.max_concurrent_rescues
        pace = Pace(
            now, self._first_rescue_at, context.is_current(), [e for e in self._rescues if not e.is_link], limit
        )
        holds = (node.hold for node in context.view.held.values() if node.hold and node.hold.has_a_live_owner(now))
        pods = context.view.cluster.pods
        commanded = {group_key(pods[hold.pod_uid]): hold for hold in holds if hold.pod_uid in pods}
        dropped_ahead = None  # a first plan keeps its place in the queue when it is dropped
        busy = {group_key(each.plan.pod) for each in self._rescues}
        for stuck in (each for each in self._queue if group_key(each.pod) not in busy):
            dropped_at = stuck.dropped_at or dropped_ahead
            dropped_ahead = dropped_ahead if stuck.is_retry else dropped_at
            not_yet = pace.why_not_yet(
                stuck.pod, stuck.not_before, has_failed=bool(stuck.failures), dropped_at=dropped_at
            )
            if hold := commanded.get(group_key(stuck.pod)):
                not_yet = NotYet(WaitsFor.HOLD, "a command is making room for it", hold.deadline)
            if not_yet is None:
                ready.append(stuck)
                continue
            soonest = min(soonest, not_yet.until)
            if stuck.due <= now and not stuck.blocked and stuck.waits_for is not not_yet.waits_for:
                stuck.waits_for = not_yet.waits_for
                context.report.not_planned_for(stuck.pod, not_yet.waits_for, not_yet.reason)
        idle = (self._queue.get(each.plan.pod.uid) for each in self._rescues if self._decisions.waits_long(each))
        return [*ready, *filter(None, idle if pace.is_current else ())], soonest

    async def _reconsider(self, rescue: Rescue) -> None:
        """Plan again for a failed rescue's pod, and hand the holds to a successor if there is one."""
        stuck, successor = self._queue.get(rescue.plan.pod.uid), None
        if stuck and self._context.is_current():
            with suppress(Abandoned):
                successor = await self._decisions.reconsider(stuck, rescue, self._rescues.others(rescue))
        self._rescues.reconsidered(rescue, Reply(ReplyStatus.DONE if successor else ReplyStatus.REFUSED))
        if stuck and successor:
            stuck.blocked = stuck.waits_for = None
            self._rescues.add(successor)

    def _update_queue(self) -> None:
        """Bring the queue up to date, and report once each stuck pod whose namespace is not trusted."""
        if not self._queue_outdated:
            return
        self._queue_outdated = False
        cluster, policy, report = self._context.view.cluster, self._context.policy, self._context.report
        for pod in self._queue.update(stuck_critical_pods(cluster, policy)):
            report.metrics.original.count_stuck(pod.labels.get("k8s-app", "unknown"))
        self._untrusted &= cluster.pending.keys()
        for pod in cluster.pending.values():
            is_stuck_outsider = pod.unschedulable_since is not None and pod.namespace not in policy.trusted_namespaces
            if is_stuck_outsider and pod.uid not in self._untrusted and policy.asks_to_be_critical(pod):
                self._untrusted.add(pod.uid)
                log.info("namespace_not_trusted", pod=pod.key)
                report.events.not_allowed(pod)

    def _keep_house(self, now: float) -> None:
        context, store = self._context, self._context.store
        context.report.ledger_state(store)
        if store.paused != self._paused:
            self._paused = store.paused
            log.warning("paused" if store.paused else "resumed")
        if now >= self._bystanders_at or not context.view.held:
            self._bystanders_at = now + _BYSTANDER_INTERVAL
            context.report.kept_out(kept_out(context.view.cluster, context.policy.taint_key))
        if now >= self._stranded.due:
            self._stranded.look()
        if now >= self._cordons_at:
            self._cordons_at = now + LOOK_EVERY
            self._cordons.look(list(self._rescues), self._follow_up.landings)
        if now < self._housekeeping_at:
            return
        current = context.is_current()
        self._housekeeping_at = now + (context.settings.housekeeping_interval if current else _STALE_RETRY)
        context.view.expire()
        lacking = shortfalls(context.view.cluster, context.policy, now)
        context.report.not_created([each for each in lacking if context.policy.is_critical(each.pod)])
        context.report.keep_only(context.view.cluster.pending.__contains__, self._follow_up.landings.__contains__)
        if (current or self._stopping) and not context.settings.dry_run:
            self._recovery.sweep(self._cordons.under_way, adopting=not self._stopping)

    def _save_ledger(self, now: float) -> None:
        """Bring the breaker up to date, and start to write the ledger if it is unsaved."""
        context, store = self._context, self._context.store
        if context.settings.dry_run or store.ledger is None:
            return
        if (change := review(store.ledger, self._rescues, context.view.cluster, now)) and context.is_current():
            store.later(change)
        if store.unsaved and now >= self._save_at:
            self._save_at = now + _SAVE_INTERVAL
            self._recovery.start("ledger", store.change)
