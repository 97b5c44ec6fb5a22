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


def fewest(offers: Offers, missing: Sequence[int], may_strand: int, start: int = 0, heaviest: int = UNLIMITED) -> int:
    """Return the fewest victims, from position `start` on, that meet the demands if only so many may be stranded.

    None of those may weigh more than `heaviest`, unless a pod that frees at least as much does not.
    """
    most = 0
    for short, contributions in zip(missing, offers, strict=True):
        landed = stranded = unbounded = 0
        is_light = False
        for frees, index, places, weight in contributions:
            if short <= 0:
                break
            if index < start:
                continue
            is_light = is_light or weight <= heaviest
            if places == UNLIMITED:
                unbounded += 1
            elif landed < places:
                landed += 1
            elif is_light and stranded < may_strand:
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
    if (more := fewest(offers, missing, 0, start)) <= allowed:
        return Harm(0, 0, more, 0)
    if fewest(offers, missing, most_stranded, start) > allowed:
        return None
    count = next(count for count in range(1, most_stranded + 1) if fewest(offers, missing, count, start) <= allowed)
    weights, weight = _weights(offers, missing, allowed, start)
    lightest = min(weights)
    weight = max(weight, count * lightest)
    while (more := fewest(offers, missing, most := min(most_stranded, weight // lightest), start, weight)) > allowed:
        weight = min(each for each in ((weight // lightest + 1) * lightest, *weights) if each > weight)
    return Harm(count, weight, more, most)


def _weights(offers: Offers, missing: Sequence[int], allowed: int, start: int) -> tuple[set[int], int]:
    """Return the weights of the pods that may be stranded, and the least that those which are must weigh together.

    They must free whatever the largest pods that could land leave short.
    """
    weights, least = set(), 0
    for short, contributions in zip(missing, offers, strict=True):
        landed = unbounded = 0
        best_frees, best_weight = 0, 1  # of the pod that frees most for its weight
        for frees, index, places, weight in contributions if short > 0 else ():
            if index < start:
                continue
            if places < allowed:
                weights.add(weight)
                if frees * best_weight > best_frees * weight:
                    best_frees, best_weight = frees, weight
            if landed < places and landed + unbounded < allowed:
                landed, unbounded = landed + (places < UNLIMITED), unbounded + (places == UNLIMITED)
                short -= frees
        if short > 0:
            least = max(least, -(-short * best_weight // best_frees))
    return weights, least
