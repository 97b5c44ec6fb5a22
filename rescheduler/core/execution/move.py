"""The requests of a move, as a state machine: surge, evict, and scale back.

`next_action` says what is to be done, `send` marks it as sent, and `on_reply` takes the answer. At most one action is
in flight. The machine never gives up by itself: whoever drives it reads `failure`, and may call it off. However it
ends, a workload that may have been scaled up is scaled back.

An eviction that gets no answer may have happened, or may yet. It is in doubt until a read shows the pod leaving, or
shows it still there when no request can be on its way any more.

The moves of one rescue share a machine, since the spares of a workload are started and removed in one write.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.model.frozen import EMPTY, FrozenMap
from rescheduler.core.plans.move import Move

LONGEST_DOUBT = 35.0  # the API server abandons an eviction after 34 s
_READ_EVERY = 1.0
_HAS_LEFT = (EvictionResult.EVICTED, EvictionResult.MIGRATING, EvictionResult.GONE)


class Action(Enum):
    SURGE = auto()  # start the spares, and wait until they are Available
    EVICT = auto()
    READ = auto()  # the pods whose eviction is in doubt
    SCALE_BACK = auto()


@dataclass(frozen=True, slots=True)
class Execution:
    """The state of the machine. It is immutable: each transition returns a new one."""

    id: str  # under which its surge is recorded
    remaining: tuple[Move, ...]  # whose pods are not known to be leaving, in the order of eviction
    results: FrozenMap[EvictionResult] = EMPTY  # by the pod's UID, as is the next
    in_doubt: FrozenMap[float] = EMPTY  # until when a request could still take effect
    must_read: bool = False
    # These two turn true when the write is sent, since one that gets no reply must be undone too.
    has_surged: bool = False
    is_scaled_up: bool = False
    is_called_off: bool = False
    in_flight: Action | None = None
    sending: tuple[Move, ...] = ()  # the moves that the latest action is for
    sent_at: float = 0.0
    failure: Reply | None = None  # why the latest surge, eviction or scale-back did not succeed
    attempts: int = 0  # that have failed in a row
    failing_since: float = 0.0
    not_before: float = 0.0

    @property
    def has_evicted(self) -> bool:
        """True if any pod was evicted, or may have been."""
        return any(result not in (EvictionResult.GONE, EvictionResult.REFUSED) for result in self.results.values())


def next_action(execution: Execution) -> Action | None:
    """Return what is to be done once nothing is in flight and `not_before` has come. None: nothing is left.

    It does not scale back while an eviction is in doubt, since the spare may be all that the workload has.
    """
    if execution.must_read or (execution.is_called_off and execution.in_doubt):
        return Action.READ
    if execution.remaining and not execution.is_called_off:
        needs_spares = not execution.has_surged and any(move.surge for move in execution.remaining)
        return Action.SURGE if needs_spares else Action.EVICT
    return Action.SCALE_BACK if execution.is_scaled_up else None


def send(execution: Execution, now: float, *, side_by_side: bool = False) -> Execution:
    """Mark the next action as sent. Evictions go one at a time, unless first tries may go `side_by_side`."""
    action, remaining = next_action(execution), execution.remaining
    execution = replace(execution, in_flight=action, sent_at=now, sending=remaining)
    if action is Action.SURGE:
        return replace(execution, has_surged=True, is_scaled_up=True)
    if action is Action.READ:
        return replace(execution, sending=tuple(move for move in remaining if move.pod.uid in execution.in_doubt))
    if action is Action.EVICT:
        is_a_retry = any(move.pod.uid in execution.results for move in remaining)
        sending = remaining if side_by_side and not is_a_retry else remaining[:1]
        unknown = {move.pod.uid: EvictionResult.UNKNOWN for move in sending}
        return replace(execution, sending=sending, results=FrozenMap(execution.results | unknown))
    return execution


def on_reply(execution: Execution, reply: Reply, now: float) -> Execution:
    """Return the state after the answer to the action in flight."""
    action = execution.in_flight
    if action is None:
        raise ValueError("a reply came with no action out")
    execution = replace(execution, in_flight=None)
    answers = zip(execution.sending, reply.each or [reply] * len(execution.sending), strict=True)
    if action is Action.READ:
        return _after_reading(execution, answers, now)
    if action is Action.EVICT:
        for move, answer in answers:
            execution = _after_evicting(execution, move, answer)
    if reply.status is ReplyStatus.DONE:
        return _succeeded(replace(execution, is_scaled_up=execution.is_scaled_up and action is not Action.SCALE_BACK))
    attempts = execution.attempts + 1
    is_the_same_trouble = attempts > 1 and execution.failure is not None and execution.failure.status is reply.status
    execution = replace(
        execution,
        must_read=bool(execution.in_doubt),
        failure=reply,
        attempts=attempts,
        failing_since=execution.failing_since if is_the_same_trouble else now,
        not_before=now if execution.in_doubt else now + reply.pause_after(attempts),
    )
    return call_off(execution) if action is Action.SURGE else execution


def without_the_departed(execution: Execution, leaving: Container[str]) -> Execution:
    """Take note of the pods that the watch shows leaving, by their UIDs.

    One that left by itself must not be evicted: its name may soon be its replacement's.
    """
    departed = [move for move in execution.remaining if move.pod.uid in leaving]
    if execution.in_flight or not departed:
        return execution
    if any(move.pod.uid in execution.in_doubt for move in departed):
        return replace(execution, must_read=True, not_before=0.0)
    for move in departed:
        execution = _with_result(execution, move, EvictionResult.GONE)
    return _succeeded(execution)


def call_off(execution: Execution) -> Execution:
    """Evict nobody more. A surge that is in flight is dropped, since a spare can take minutes to start."""
    if execution.is_called_off:
        return execution
    in_flight = None if execution.in_flight is Action.SURGE else execution.in_flight
    return replace(execution, is_called_off=True, in_flight=in_flight, attempts=0, not_before=0.0)


def abandon(execution: Execution) -> Execution:
    """Call it off, and wait neither for the action in flight nor for a doubt to be settled."""
    return replace(call_off(execution), in_flight=None, in_doubt=EMPTY, must_read=False)


def _succeeded(execution: Execution) -> Execution:
    """Clear the failed tries. Why it was called off is kept, for whoever asks at the end."""
    failure = execution.failure if execution.is_called_off and execution.remaining else None
    return replace(execution, failure=failure, attempts=0, not_before=0.0)


def _after_evicting(execution: Execution, move: Move, reply: Reply) -> Execution:
    uid, result = move.pod.uid, reply.result or EvictionResult.REFUSED
    if result is EvictionResult.UNKNOWN:
        return replace(execution, in_doubt=FrozenMap({**execution.in_doubt, uid: execution.sent_at + LONGEST_DOUBT}))
    if result is EvictionResult.REFUSED and uid in execution.in_doubt:
        return execution  # this answer says nothing about the earlier request
    return _with_result(execution, move, result)


def _after_reading(execution: Execution, answers: Iterable[tuple[Move, Reply]], now: float) -> Execution:
    """Settle the doubts that a read can. It answers EVICTED for a pod that is leaving, and else REFUSED."""
    before = execution.remaining
    for move, answer in answers:
        is_settled = answer.result is EvictionResult.REFUSED and execution.sent_at >= execution.in_doubt[move.pod.uid]
        if answer.result and (answer.result in _HAS_LEFT or is_settled):
            execution = _with_result(execution, move, answer.result)
    execution = replace(execution, must_read=False)
    if execution.remaining != before and not execution.in_doubt:
        return _succeeded(execution)
    failure = None if execution.is_called_off else execution.failure
    pause = failure.pause_after(execution.attempts) if failure else _READ_EVERY
    return replace(execution, not_before=now + pause)


def _with_result(execution: Execution, move: Move, result: EvictionResult) -> Execution:
    uid = move.pod.uid
    return replace(
        execution,
        remaining=tuple(each for each in execution.remaining if each is not move or result not in _HAS_LEFT),
        results=FrozenMap({**execution.results, uid: result}),
        in_doubt=FrozenMap({other: until for other, until in execution.in_doubt.items() if other != uid}),
    )
