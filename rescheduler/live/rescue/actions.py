"""Performs the action of each phase of a rescue."""

from dataclasses import dataclass
from typing import Protocol

import structlog

from rescheduler.core.execution.replies import Reply, ReplyStatus
from rescheduler.core.model.pods import Pod
from rescheduler.core.rescue.machine import Phase, Rescue
from rescheduler.errors import Refused
from rescheduler.kube.errors import KubeError
from rescheduler.kube.writes import all_of
from rescheduler.live.execution.actions import POSTPONED, EvictionLog, MoveActions, replied
from rescheduler.live.rescue.charges import Charges
from rescheduler.live.rescue.holds import Holds

log = structlog.get_logger()


class RescueLog(EvictionLog, Protocol):
    def owner_name(self, pod: Pod) -> str | None:
        """Return the pod's workload as `Kind/name`, as it was when the rescue began."""


@dataclass(frozen=True)
class RescueActions:
    holds: Holds
    charges: Charges
    moves: MoveActions

    async def perform(self, rescue: Rescue, audit: RescueLog) -> Reply:
        """Perform the action of the rescue's phase, and return how it went. It raises no error."""
        reply = await replied(self._act(rescue, audit))
        is_unexpected = reply.status is ReplyStatus.REFUSED and rescue.phase in _CLEANING_UP and reply is not POSTPONED
        if reply.status is ReplyStatus.RETRY or is_unexpected:
            log.warning("action_failed", rescue=rescue.id, phase=str(rescue.phase), error=reply.detail)
        return reply

    async def _act(self, rescue: Rescue, audit: RescueLog) -> Reply | None:
        plan, hold = rescue.plan, rescue.hold
        match rescue.phase:
            case Phase.TOLERATING:
                await all_of(self.holds.tolerate(pod, hold.taint) for pod in plan.let_in[rescue.turn])
            case Phase.HOLDING:
                rooms = () if rescue.results else rescue.rooms  # after an eviction, a link may have them
                await all_of(map(self.holds.place, (hold, *rooms)))
            case Phase.NOMINATING:
                pods = (pod for turn in plan.let_in[rescue.turn :] for pod in turn)
                if not all(await all_of(self.holds.nominate(pod, plan.targets[pod.uid]) for pod in pods)):
                    return Reply(ReplyStatus.REFUSED, "admission removed it", forbidden=True)
            case Phase.DRY_RUNNING:
                return await self._dry_run(rescue)
            case Phase.RECORDING:
                await self.charges.record(rescue, audit.owner_name)
            case Phase.EVICTING if self.charges.store.ledger is None:
                raise Refused("the ledger cannot be read")
            case Phase.SURGING | Phase.EVICTING | Phase.UNSURGING:
                return await self.moves.perform(rescue.execution, audit)
            case Phase.RELEASING:
                await self._release(rescue)
            case _:
                raise ValueError(f"{rescue.phase.name} has no action")
        return None

    async def _dry_run(self, rescue: Rescue) -> Reply:
        """Send every remaining eviction as a server-side dry run. One refusal refuses the plan."""
        moves, pods = self.moves, [move.pod for move in rescue.remaining]
        replies = await all_of(moves.evictor.dry_run(pod, moves.grace_period_of(pod), moves.patience()) for pod in pods)
        reply = Reply.to_all(replies)
        return reply._replace(detail=f"in a dry run, {reply.detail}") if reply.status is ReplyStatus.REFUSED else reply

    async def _release(self, rescue: Rescue) -> None:
        """Clear the nomination, then lift the hold even if that failed.

        The nomination goes first because autoscalers add no node for a pod that has one. A link leaves the hold
        unless it makes way, since the room may be another replacement's too, and a link that failed is tried again.
        """
        if rescue.nominated and not rescue.placed:
            try:
                await all_of(self.holds.clear_nomination(pod, rescue.hold.nodes) for pod in rescue.plan.goal.place)
            except KubeError as error:
                log.warning("nomination_not_cleared", rescue=rescue.id, error=str(error))
        if not rescue.is_link:
            await self.holds.lift(rescue.hold.nodes, rescue.hold.pod_uid)
        elif rescue.makes_way:
            await self.holds.lift_where(rescue.hold.nodes, lambda node: node.is_shared_with(rescue.hold))


_CLEANING_UP = (Phase.UNSURGING, Phase.RELEASING)
