"""What the machines are told of the requests that they asked for."""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple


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
    """The answer to a phase's action."""

    status: ReplyStatus
    detail: str = ""
    result: EvictionResult | None = None  # of an eviction
    refused: tuple[str, ...] = ()
    retry_after: float | None = None
    forbidden: bool = False  # the API server does not take this kind of write from us
    each: tuple["Reply", ...] = ()  # for evictions, in the order of `Rescue.sending`. If empty, this one is for all

    @staticmethod
    def to_all(replies: Sequence["Reply"]) -> "Reply":
        """Combine the answers to several requests. A refusal counts before a retry, and that before success."""
        worst = max(replies, key=lambda reply: reply.status.value)
        refused = tuple(uid for reply in replies for uid in reply.refused)
        retry_after = max((reply.retry_after for reply in replies if reply.retry_after), default=None)
        return worst._replace(refused=refused, retry_after=retry_after, each=tuple(replies))
