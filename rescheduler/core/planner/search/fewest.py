"""How few victims can meet a node's demands, and how few of them must be stranded. Each demand is taken alone."""

from collections.abc import Sequence
from typing import NamedTuple

from rescheduler.core.model.policy import Policy, Prefer

UNLIMITED = 2**31


class Contribution(NamedTuple):
    """What one pod does for one demand."""

    frees: int
    position: int  # in the order in which the search tries pods
    places: int  # how many pods as large in this resource could land; 0: this one cannot


Offers = Sequence[Sequence[Contribution]]
"""For each demand, what the pods contribute to it, largest first."""


def fewest(offers: Offers, missing: Sequence[int], may_strand: int, start: int = 0) -> int:
    """Return the fewest victims, from position `start` on, that meet the demands if only so many may be stranded."""
    most = 0
    for short, contributions in zip(missing, offers, strict=True):
        landed = stranded = unbounded = 0
        for frees, index, places in contributions:
            if short <= 0:
                break
            if index < start:
                continue
            if places == UNLIMITED:
                unbounded += 1
            elif landed < places:
                landed += 1
            elif stranded < may_strand:
                stranded += 1
            else:
                continue
            short -= frees
        if short > 0:
            return UNLIMITED
        most = max(most, landed + stranded + unbounded)
    return most


def least_harm(
    offers: Offers, missing: Sequence[int], policy: Policy, start: int = 0, victims: int = 0, stranded: int = 0
) -> tuple[int, int] | None:
    """Return how many more are stranded and evicted at best, after so many. None if that goes beyond the limits."""
    allowed = policy.max_victims - victims
    most_stranded = allowed if policy.max_stranded is None else policy.max_stranded - stranded
    if most_stranded < 0:
        return None
    if policy.prefer is Prefer.FEWEST:
        allowed = min(allowed, fewest(offers, missing, most_stranded, start))
    more_stranded, more = 0, fewest(offers, missing, 0, start)
    if more > allowed and fewest(offers, missing, most_stranded, start) > allowed:
        return None
    while more > allowed:
        more_stranded += 1
        more = fewest(offers, missing, more_stranded, start)
    return more_stranded, more
