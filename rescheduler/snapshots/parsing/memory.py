"""The limit on the memory that reading may take.

What an object costs depends on its labels, its rules and what it shares with others, so no count of objects or bytes
can bound it. The process's own size is watched instead. The limit grows with the objects that are kept, so a large
cluster has room, and a few objects that take a great deal do not.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from rescheduler.snapshots.parsing import limits

if sys.platform != "win32":
    import resource

_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss
_CHECK_SECONDS = 0.001  # a system call for each object would slow reading, and little is allocated in this time
_RESERVE = 640 * 2**20  # of address space, for one more object: native code aborts if the system refuses it memory


@dataclass
class _Allowance:
    """The bytes that the process held at the start, that reading may add now, and that it may ever add."""

    start: int
    granted: int
    most: int
    next_check: float = 0.0


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def limited(origin: str) -> Iterator[None]:
    """Raise PastLimit if `check` finds that the block took too much memory, or if the system refuses it more."""
    start = _peak()
    allowance = _Allowance(start, limits.FREE_MEMORY, max(limits.FREE_MEMORY, _most_to_add(start)))
    token = _allowance.set(allowance)
    try:
        yield
    except MemoryError:
        cause = f"it needs more memory than the limit of {allowance.granted // 2**20:,} MiB, or than the system allows"
        raise limits.PastLimit(origin, cause) from None
    finally:
        _allowance.reset(token)


def allow_one_more_object() -> None:
    """Raise the limit of the enclosing `limited` block, if there is one, for an object that is kept."""
    if allowance := _allowance.get():
        allowance.granted = min(allowance.granted + limits.MEMORY_PER_OBJECT, allowance.most)


def check() -> None:
    """End the enclosing `limited` block, if there is one and it has taken too much memory."""
    if (allowance := _allowance.get()) and (now := time.monotonic()) >= allowance.next_check:
        allowance.next_check = now + _CHECK_SECONDS
        if _peak() > allowance.start + allowance.granted:
            raise MemoryError


def _most_to_add(held: int) -> int:
    """Return the bytes to which the limit may grow. Under `ulimit -v`, that stops short of the system's own limit."""
    if sys.platform != "win32" and (space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        return min(limits.MOST_MEMORY, space - _RESERVE - held)
    return limits.MOST_MEMORY


def _peak() -> int:
    """Return the most bytes that the process has held. Windows has no such call, so there it is not watched."""
    return 0 if sys.platform == "win32" else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES_PER_UNIT
