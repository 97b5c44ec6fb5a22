"""Performs the action of each phase, and turns whatever happens into a reply for the state machine."""

from dataclasses import dataclass

import structlog

from rescheduler.controller.actions.evictions import Gateway
from rescheduler.controller.actions.holds import Holds
from rescheduler.controller.actions.surge_interface import Spares
from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.plans.move import Move
from rescheduler.core.rescue.machine import Phase, Rescue
from rescheduler.errors import Refused
from rescheduler.kube.errors import ApiError, KubeError, NotFound, is_transient
from rescheduler.kube.writes import all_of

log = structlog.get_logger()


@dataclass(frozen=True)
class Actions:
    holds: Holds
    gateway: Gateway
    spares: Spares

    async def perform(self, rescue: Rescue) -> Reply:
        """Perform the action of the rescue's phase, and return how it went.

        Every error becomes a reply, since a rescue whose action broke must still lift its hold.
        """
        try:
            reply = await self._act(rescue) or Reply(ReplyStatus.DONE)
        except Refused as refusal:
            reply = Reply(ReplyStatus.REFUSED, str(refusal))
        except KubeError as error:
            again = is_transient(error) and rescue.phase is not Phase.SURGING
            reply = Reply(ReplyStatus.RETRY if again else ReplyStatus.REFUSED, str(error))
            reply = reply._replace(forbidden=not again and _is_forbidden(error))
        except Exception as error:
            log.exception("action_crashed", rescue=rescue.id, phase=str(rescue.phase))
            reply = Reply(ReplyStatus.REFUSED, f"{error!r}; please report this as a bug", EvictionResult.UNKNOWN)
        if reply.status is ReplyStatus.RETRY or (reply.status is ReplyStatus.REFUSED and rescue.phase in _CLEANING_UP):
            log.warning("action_failed", rescue=rescue.id, phase=str(rescue.phase), error=reply.detail)
        return reply

    async def _act(self, rescue: Rescue) -> Reply | None:
        plan, hold = rescue.plan, rescue.hold
        match rescue.phase:
            case Phase.TOLERATING:
                await self.holds.tolerate(plan.pod, hold.taint)
            case Phase.HOLDING:
                await self.holds.place(hold)
            case Phase.NOMINATING:
                if not await self.holds.nominate(plan.pod, hold.nodes[0]):
                    return Reply(ReplyStatus.REFUSED, "admission removed it", forbidden=True)
            case Phase.SURGING:
                await self.spares.start(rescue.id, rescue.remaining)
            case Phase.DRY_RUNNING:
                return await self.gateway.dry_run(rescue)
            case Phase.RECORDING:
                await self.gateway.record(rescue)
            case Phase.EVICTING:
                return Reply.to_all(await all_of(self._evict(rescue, victim) for victim in rescue.sending))
            case Phase.UNSURGING:
                await self.spares.undo(rescue.id)
            case Phase.RELEASING:
                await self._release(rescue)
            case _:
                raise ValueError(f"{rescue.phase.name} has no action")
        return None

    async def _evict(self, rescue: Rescue, victim: Move) -> Reply:
        if victim.surge:
            await self.spares.confirm(rescue.id, victim)
        return await self.gateway.evict(rescue, victim)

    async def _release(self, rescue: Rescue) -> None:
        """Clear the nomination, then lift the hold even if that failed.

        The nomination goes first because autoscalers add no node for a pod that has one.
        """
        if rescue.nominated and not rescue.placed:
            try:
                await self.holds.clear_nomination(rescue.plan.pod, rescue.hold.nodes)
            except KubeError as error:
                log.warning("nomination_not_cleared", rescue=rescue.id, error=str(error))
        await self.holds.lift(rescue.hold.nodes, rescue.hold.pod_uid)


_CLEANING_UP = (Phase.UNSURGING, Phase.RELEASING)


def _is_forbidden(error: KubeError) -> bool:
    """True if RBAC or admission refused the write, and not just because its object is gone."""
    if not isinstance(error, ApiError) or isinstance(error, NotFound):
        return False
    return not any(cause.field == "metadata.uid" for cause in error.causes)
