"""A lower bound on the cost of any plan on a node, from requests alone, so that most nodes are never searched.

Example: the pod is short of 3 CPU on a node whose evictable pods request 4, 2 and 1 CPU, and no other node has more
than 2 CPU free. The 4 CPU pod cannot land, so a plan that strands nobody takes both others: the bound is no stranded
and 2 victims. Once two plans with one victim that lands are known, this node is skipped.
"""

from bisect import bisect_left
from collections.abc import Iterator
from operator import neg

from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, Prefer
from rescheduler.core.model.resources import ONE_POD, worth
from rescheduler.core.planner.search.bound_cache import EvictablePods, evictable_on, keep, shortfall
from rescheduler.core.planner.search.landing_room import LandingRoom
from rescheduler.core.plans.cost import Cost, Rank

_LOWEST_PRIORITY = -(2**31)


def node_bounds(
    pod: Pod, states: Iterator[NodeState], policy: Policy, room: LandingRoom | None
) -> Iterator[tuple[Rank | None, str]]:
    """Yield each node's bound and its name. The bound is None where no plan is possible.

    `room` is None where victims on other nodes could add to the landing room.
    """
    largest = {name: _rounded_up(room.largest(name)) for name in pod.requests} | ONE_POD if room else None
    # Everything that a bound depends on besides the node, as text because a string remembers its hash.
    cache_key = repr((pod.requests, pod.spec.priority, largest, policy.max_victims, policy.prefer))
    for state in states:
        evictable = evictable_on(state)
        if cache_key not in evictable.bounds:
            keep(evictable.bounds, cache_key, _bound(pod, shortfall(pod, state), evictable, policy, largest))
        yield evictable.bounds[cache_key], state.name


def no_bound(policy: Policy) -> Rank:
    """Return a rank that no plan with a victim can beat."""
    return Cost(_LOWEST_PRIORITY, 0, 0, 1, 0, 0).rank(policy.prefer)


def _rounded_up(amount: int) -> int:
    """Round up to three binary digits, so that a bound stays good while the landing room changes a little."""
    step = 1 << max(0, amount.bit_length() - 3)
    return -(-amount // step) * step


def _bound(
    pod: Pod, short: dict[str, int], evictable: EvictablePods, policy: Policy, largest: dict[str, int] | None
) -> Rank | None:
    if not short:
        return no_bound(policy)
    for priority in evictable.priorities:
        if priority > pod.spec.priority:
            break
        landing = _cover(evictable, priority, short, policy.max_victims, None if evictable.resizing else largest)
        weight, cover = 0, landing
        if landing is None or policy.prefer is Prefer.FEWEST:
            fewest = _cover(evictable, priority, short, policy.max_victims, None)
            if fewest and (landing is None or fewest[0] < landing[0]):
                weight, cover = 1, fewest
        if cover:
            ready = max(0, cover[0] - evictable.unready) if largest else 0
            return Cost(priority, 0, 0, cover[0], 0, cover[1], ready, stranded_weight=weight).rank(policy.prefer)
    return None


def _cover(
    evictable: EvictablePods, priority: int, short: dict[str, int], most: int, largest: dict[str, int] | None
) -> tuple[int, int] | None:
    """Return the fewest victims, none above `largest`, that cover each shortfall alone, and their least excess."""
    greedy = []
    for name, missing in short.items():
        column = evictable.column(priority, name)
        amounts = column.amounts
        first = last = bisect_left(amounts, -largest[name], key=neg) if largest else 0
        end = min(len(amounts), first + most)
        while missing > 0 and last < end:
            missing -= amounts[last]
            last += 1
        if missing > 0:
            return None
        greedy.append((name, column, amounts[first:last], -missing))
    victims = max(len(taken) for _, _, taken, _ in greedy)
    need = rounded_up = size = 0
    for name, (amounts, sizes), taken, slack in greedy:
        freed = short[name]
        if len(taken) == victims:
            # No victim can be smaller than the one that it stands in for by more than the slack.
            smallest = [bisect_left(amounts, 1 - each + slack, key=neg) - 1 for each in taken]
            freed = max(freed, sum(map(amounts.__getitem__, smallest)))
            size = max(size, sum(map(sizes.__getitem__, smallest)))
        need += short[name] * worth(name)
        rounded_up += freed * worth(name)
    return victims, max(size, rounded_up) - need
