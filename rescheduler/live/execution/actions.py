"""Performs the action of a move, and turns whatever happens into a reply for its machine."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

import structlog

from rescheduler.core.execution.move import Action, Execution
from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.move import Move
from rescheduler.errors import Failure, Refused
from rescheduler.kube.errors import ApiError, KubeError, NotFound, is_transient
from rescheduler.kube.writes import all_of
from rescheduler.live.execution.evictions import Evictor
from rescheduler.live.surge.interface import SpareFailed, Spares
from rescheduler.telemetry.logs import why_not_written

DONE = Reply(ReplyStatus.DONE)
POSTPONED = Reply(ReplyStatus.REFUSED, "scaling back now could cost a Ready pod")
_SEEN_LEAVING = Reply(ReplyStatus.DONE, "a request got no answer, and the pod has left since", EvictionResult.EVICTED)

log = structlog.get_logger()


class EvictionLog(Protocol):
    """Takes the audit records of evictions: one before each request, and one for what came of it."""

    def evicting(self, move: Move) -> None: ...

    def evicted(self, move: Move, reply: Reply) -> None: ...


@dataclass(frozen=True)
class MoveActions:
    evictor: Evictor
    spares: Spares
    why_gated: Callable[[], str | None]  # why no eviction may be sent now. No await comes between this and the request
    grace_period_of: Callable[[Pod], int]
    patience: Callable[[], float]  # the seconds that one request may take

    async def perform(self, execution: Execution, audit: EvictionLog) -> Reply:
        """Perform the action that the execution has in flight, and return how it went. It raises no error."""
        moves = execution.sending
        match execution.in_flight:
            case Action.SURGE:
                return await replied(self.spares.start(execution.id, moves))
            case Action.EVICT:
                return Reply.to_all(await all_of(replied(self._evict(execution, each, audit)) for each in moves))
            case Action.READ:
                return Reply.to_all(await all_of(replied(self._read(execution, each, audit)) for each in moves))
            case _:
                return await replied(self._scale_back(execution.id))

    async def _evict(self, execution: Execution, move: Move, audit: EvictionLog) -> Reply:
        """An eviction that cannot be accounted for is not sent."""
        pod, is_in_doubt = move.pod, move.pod.uid in execution.in_doubt
        if move.surge:
            await self.spares.confirm(execution.id, move)
        if move.relies_on and not await self.evictor.is_any_ready(move.relies_on):
            return Reply(ReplyStatus.REFUSED, f"no other pod of the workload of {pod.key} is Ready, by a fresh read")
        if why := self.why_gated():
            return Reply(ReplyStatus.RETRY, why)
        audit.evicting(move)
        if why := why_not_written():
            return Reply(ReplyStatus.REFUSED, f"the audit log cannot be written: {why}", is_final=True)
        reply = await self.evictor.evict(pod, self.grace_period_of(pod), self.patience(), was_unanswered=is_in_doubt)
        reply = _SEEN_LEAVING if is_in_doubt and reply.result is EvictionResult.GONE else reply
        audit.evicted(move, reply)
        return reply

    async def _read(self, execution: Execution, move: Move, audit: EvictionLog) -> Reply:
        is_last_word = execution.sent_at >= execution.in_doubt[move.pod.uid]
        if await self.evictor.has_evicted(move.pod, self.grace_period_of(move.pod), is_last_word=is_last_word):
            reply = _SEEN_LEAVING
        else:
            reply = Reply(
                ReplyStatus.DONE, "a request got no answer, and the pod is still there", EvictionResult.REFUSED
            )
        if is_last_word or reply is _SEEN_LEAVING:
            audit.evicted(move, reply)
        return reply

    async def _scale_back(self, surge_id: str) -> Reply:
        try:
            return DONE if await self.spares.undo(surge_id) else POSTPONED
        except KubeError as error:
            if is_transient(error):
                raise
            return Reply(ReplyStatus.REFUSED, f"a workload could not be scaled back: {error}", is_final=True)


async def replied(action: Awaitable[Reply | None]) -> Reply:
    """Await the action, and return its reply. Every error becomes one, since its caller must still clean up."""
    try:
        return await action or DONE
    except Refused as refusal:
        return Reply(ReplyStatus.REFUSED, str(refusal), is_final=isinstance(refusal, SpareFailed))
    except KubeError as error:
        if is_transient(error):
            return Reply(ReplyStatus.RETRY, str(error))
        return Reply(ReplyStatus.REFUSED, str(error), forbidden=_is_forbidden(error))
    except Failure as failure:
        return Reply(ReplyStatus.REFUSED, str(failure), is_final=True)
    except Exception as error:
        log.exception("action_crashed")
        detail = f"{error!r}; please report this as a bug"
        return Reply(ReplyStatus.REFUSED, detail, EvictionResult.UNKNOWN, is_final=True)


def _is_forbidden(error: KubeError) -> bool:
    """True if RBAC or admission refused the write, and not just because its object is gone."""
    if not isinstance(error, ApiError) or isinstance(error, NotFound):
        return False
    return not any(cause.field == "metadata.uid" for cause in error.causes)
