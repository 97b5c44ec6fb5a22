"""Whether memory is still growing, in which case its peak so far says little of what it will need."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isfinite

from rescheduler.sizing.rules import MEBIBYTE
from rescheduler.sizing.usage import INTERVALS_A_DAY, MISSING, Series, Term, known

# In intervals, from 3 days down to one. A long period hides the daily cycle, and a short one shows a climb early.
_PERIODS = (288, 192, 96, 48, 24, 12, 6, 3, 2, 1)
_STEPS = 3  # from each period's peak to the next. A single jump, as after a rollout, is not growth
_LEAST_RISE, _LEAST_BYTES = 0.03, 4 * MEBIBYTE
_LEAST_PACE = 1 / 3  # of a climb's average. Anything slower has levelled off
_AS_HIGH = 0.98


@dataclass(frozen=True, slots=True)
class Growth:
    """A climb that has not ended: the peaks at its start and now, in bytes, and the intervals between them."""

    start: float
    latest: float
    intervals: int

    @property
    def pace(self) -> float:
        """Bytes an interval."""
        return (self.latest - self.start) / self.intervals

    def intervals_until(self, amount: int) -> int:
        return max(int((amount - self.latest) / self.pace), 0)


def growth_of(memory: Series, term: Term) -> Growth | None:
    """Return the longest steady climb that runs up to now, unless the term holds the top of one like it.

    Such a top marks a cycle or a sawtooth, and the term's estimate already covers it.
    """
    for period in _PERIODS:
        growth = _climb(memory, period)
        if growth and not _levelled_off(memory, growth, period) and not _seen_before(memory, growth, period, term):
            return growth
    return None


def _peaks(memory: Series, period: int) -> Sequence[float]:
    """Return each period's peak, oldest first. The last period ends now."""
    ends = reversed(range(len(memory), 0, -period))
    return [max(filter(isfinite, memory[max(end - period, 0) : end]), default=MISSING) for end in ends]


def _climb(memory: Series, period: int) -> Growth | None:
    peaks = _peaks(memory[-(_STEPS + 1) * period :], period)
    if period == 1 and len(figures := list(filter(isfinite, memory))) <= _STEPS:
        peaks = figures  # the short term advises on as few as two
    elif len(peaks) <= _STEPS:
        return None
    if len(peaks) < 2 or not all(map(isfinite, peaks)):
        return None
    growth = Growth(peaks[0], peaks[-1], (len(peaks) - 1) * period)
    notable = growth.latest - growth.start >= max(_LEAST_RISE * growth.latest, _LEAST_BYTES)
    steady = all(after - before >= _LEAST_PACE * growth.pace * period for before, after in pairwise(peaks))
    return growth if notable and steady else None


def _levelled_off(memory: Series, growth: Growth, period: int) -> bool:
    """True if a climb over periods of several days has been flat for the last day, which their peaks would hide."""
    if period <= INTERVALS_A_DAY:
        return False
    day = known(memory[-INTERVALS_A_DAY - 1 :])
    return bool(day) and day[-1] - day[0] < _LEAST_PACE * growth.pace * INTERVALS_A_DAY


def _seen_before(memory: Series, growth: Growth, period: int, term: Term) -> bool:
    """True if memory climbed as high earlier in the term. A lone spike, or a larger old revision, is no climb."""
    peaks = _peaks(memory, period)
    first = max(len(peaks) - 1 - term.intervals // period, _STEPS)
    return any(
        peaks[top] >= _AS_HIGH * growth.latest
        and peaks[top] >= peaks[top - 1] >= growth.start
        and peaks[top - 1] - peaks[top - _STEPS] >= _LEAST_PACE * growth.pace * period
        for top in range(first, len(peaks) - _STEPS)
    )
