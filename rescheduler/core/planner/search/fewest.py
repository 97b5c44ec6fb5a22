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
    weight: int  # of stranding it


Offers = Sequence[Sequence[Contribution]]
"""For each demand, what the pods contribute to it, largest first."""


def fewest(offers: Offers, missing: Sequence[int], may_strand: int, start: int = 0) -> int:
    """Return the fewest victims, from position `start` on, that meet the demands if only so many may be stranded."""
    most = 0
    for short, contributions in zip(missing, offers, strict=True):
        landed = stranded = unbounded = 0
        for frees, index, places, _ in contributions:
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


class Harm(NamedTuple):
    """What the victims that are still to be chosen cost at best."""

    stranded: int
    weight: int  # of the stranded
    victims: int  # if the weight is no more than that
    most_stranded: int  # likewise


def least_harm(
    offers: Offers, missing: Sequence[int], policy: Policy, start: int = 0, victims: int = 0, stranded: int = 0
) -> Harm | None:
    """Return the least harm that remains to be done, after so many victims. None if that goes beyond the limits."""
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
    if not more_stranded:
        return Harm(0, 0, more, 0)
    lightest, weight = _least_weight(offers, missing, allowed, start)
    if weight <= more_stranded * lightest:
        return Harm(more_stranded, more_stranded * lightest, more, more_stranded)
    most_stranded = min(most_stranded, weight // lightest)
    return Harm(more_stranded, weight, fewest(offers, missing, most_stranded, start), most_stranded)


def _least_weight(offers: Offers, missing: Sequence[int], allowed: int, start: int) -> tuple[int, int]:
    """Return the weight of the lightest pod that may be stranded, and the least that those which are must weigh.

    They must free whatever the largest pods that could land leave short.
    """
    lightest, weight = UNLIMITED, 0
    for short, contributions in zip(missing, offers, strict=True):
        landed = unbounded = 0
        scarce = []
        for each in contributions if short > 0 else ():
            if each.position >= start:
                scarce += [each] * (each.places < allowed)
                if landed < each.places and landed + unbounded < allowed:
                    landed, unbounded = landed + (each.places < UNLIMITED), unbounded + (each.places == UNLIMITED)
                    short -= each.frees
        lightest = min([lightest, *(each.weight for each in scarce)])
        if short > 0:
            weight = max(weight, min(-(-short * each.weight // each.frees) for each in scarce))
    return lightest, weight
