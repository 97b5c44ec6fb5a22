"""What the machines are told of the requests that they asked for."""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple

_FIRST_RETRY, _LONGEST_RETRY = 0.25, 5.0


class EvictionResult(StrEnum):
    """What came of one eviction request."""

    EVICTED = "evicted"
    MIGRATING = "migrating"  # KubeVirt moves the machine, and then the pod ends
    GONE = "gone"  # it had left already, or its name belongs to another pod now
    REFUSED = "refused"
    UNKNOWN = "unknown"  # no reply, or none yet: it may have happened


class ReplyStatus(Enum):
    DONE = auto()
    RETRY = auto()  # no answer, or one that says nothing about the request
    REFUSED = auto()


class Reply(NamedTuple):
    """The answer to an action."""

    status: ReplyStatus
    detail: str = ""
    result: EvictionResult | None = None  # of an eviction
    refused: tuple[str, ...] = ()
    retry_after: float | None = None
    forbidden: bool = False  # the API server does not take this kind of write from us
    is_final: bool = False  # a later try would fare no better
    each: tuple["Reply", ...] = ()  # in the order of `Execution.sending`. If empty, this one is for all

    def pause_after(self, attempts: int) -> float:
        """Return the seconds to wait before the next try, once so many have failed and this was the last answer."""
        return min(self.retry_after or _FIRST_RETRY * 2.0 ** min(attempts - 1, 8), _LONGEST_RETRY)

    @staticmethod
    def to_all(replies: Sequence["Reply"]) -> "Reply":
        """Combine the answers to several requests. A refusal counts before a retry, and that before success."""
        worst = max(replies, key=lambda reply: reply.status.value)
        refused = tuple(uid for reply in replies for uid in reply.refused)
        retry_after = max((reply.retry_after for reply in replies if reply.retry_after), default=None)
        return worst._replace(refused=refused, retry_after=retry_after, each=tuple(replies))
