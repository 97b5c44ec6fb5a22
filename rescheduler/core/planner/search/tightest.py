"""The least room that a given number of victims can free while they cover a shortfall in every resource at once."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import sub

from rescheduler.core.model.resources import Resources, size_of

_MOST_TRIES = 400


def least_size(
    pods: Sequence[tuple[Resources, bool]], short: Mapping[str, int], victims: int, may_strand: int
) -> float:
    """Return the least total `size_of` so many of the pods that free what is short. Infinite if none do.

    Each pod is its requests, and whether it is surely stranded. With too many ways to try, the answer is 0.
    """
    rows = sorted(
        ((tuple(each.get(name, 0) for name in short), size_of(each), stranded) for each, stranded in pods), reverse=True
    )
    # What the largest pod from each row on could give, resource by resource.
    most = list(accumulate((frees for frees, _, _ in reversed(rows)), lambda one, other: tuple(map(max, one, other))))
    most.reverse()
    best, tries = math.inf, 0
    branches = [(0, victims, may_strand, tuple(short.values()), 0)]
    while branches:
        start, left, may_strand, missing, size = branches.pop()
        for index in range(start, len(rows) - left + 1):
            if any(lack > left * amount for lack, amount in zip(missing, most[index], strict=True)):
                break
            frees, own_size, stranded = rows[index]
            if stranded > may_strand or size + own_size >= best or (index > start and rows[index] == rows[index - 1]):
                continue
            if (tries := tries + 1) > _MOST_TRIES:
                return 0
            rest = tuple(map(sub, missing, frees))
            if left > 1:
                branches.append((index + 1, left - 1, may_strand - stranded, rest, size + own_size))
            elif max(rest) <= 0:
                best = size + own_size
    return best
