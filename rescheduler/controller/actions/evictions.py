"""The checks that every eviction of a rescue passes.

An eviction needs a charge in the ledger, the Lease, current watches and the pause switch off. The last three are
checked with no await between the check and the request.
"""

from collections.abc import Callable

from rescheduler.controller.context import Context
from rescheduler.core.execution.replies import Reply, ReplyStatus
from rescheduler.core.plans.move import Move
from rescheduler.core.rescue.brakes import brake_on
from rescheduler.core.rescue.breaker import probation_for
from rescheduler.core.rescue.ledger import Eviction, Ledger, share_of
from rescheduler.core.rescue.machine import Rescue
from rescheduler.errors import Refused
from rescheduler.kube.client import Client
from rescheduler.kube.writes import all_of
from rescheduler.live.evictions import Evictor


class Gateway:
    """The three steps of evicting: a dry run, the charge to the ledger, and the eviction itself."""

    def __init__(self, client: Client, context: Context, lease_left: Callable[[], float]) -> None:
        self._evictor = Evictor(client, context.view, context.watch_timeout, context.clock)
        self._context = context
        self._lease_left = lease_left

    async def dry_run(self, rescue: Rescue) -> Reply:
        """Send every remaining eviction as a server-side dry run. One refusal refuses the plan."""
        pods, grace = (victim.pod for victim in rescue.remaining), self._context.policy.grace_period_of
        reply = Reply.to_all(await all_of(self._evictor.dry_run(pod, grace(pod), self._patience()) for pod in pods))
        return reply._replace(detail=f"in a dry run, {reply.detail}") if reply.status is ReplyStatus.REFUSED else reply

    async def record(self, rescue: Rescue) -> None:
        """Charge the ledger for all remaining victims, and put the pod on probation, in one write.

        Raise `Refused` if a brake forbids it.
        """
        context, pod = self._context, rescue.plan.pod
        now, cap = context.clock(), context.settings.max_evictions_per_hour
        evictions = [self._entry(rescue, victim, now) for victim in rescue.remaining]
        probation = probation_for(rescue, context.view.cluster, now)

        def with_intent(ledger: Ledger) -> Ledger:
            count = 0 if ledger.knows(rescue.id) else len(evictions)
            if braked := brake_on(ledger, context.store.paused, pod, rescue.workload, count, cap, now):
                raise Refused(braked.reason)
            return ledger.with_intent(evictions, share_of(pod), now).with_probation(probation, now)

        await context.store.change(with_intent)

    async def evict(self, rescue: Rescue, victim: Move) -> Reply:
        """Evict one victim, with an audit record before and after, and show the result in the view."""
        context, pod = self._context, victim.pod
        if not (self._lease_left() > 0 and context.is_current()) or context.store.paused:
            return Reply(ReplyStatus.RETRY, "the lease lapsed, a watch went stale or the controller was paused")
        if context.store.ledger is None:
            raise Refused("the ledger cannot be read")
        context.report.evicting(rescue, victim)
        grace, was_unanswered = context.policy.grace_period_of(pod), pod.uid in rescue.unanswered
        reply = await self._evictor.evict(pod, grace, self._patience(), was_unanswered=was_unanswered)
        context.report.evicted(rescue, victim, reply)
        return reply

    def _patience(self) -> float:
        """No request may outlast the Lease."""
        return min(self._lease_left(), self._context.request_timeout)

    def _entry(self, rescue: Rescue, victim: Move, now: float) -> Eviction:
        pod, owner = victim.pod, self._context.report.owner_name(rescue, victim.pod)
        return Eviction(now, rescue.id, rescue.plan.pod.key, pod.key, pod.uid, owner, pod.node or "", victim.lands_on)
