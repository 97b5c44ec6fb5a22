"""A lower bound that also knows the budgets and the landing room of the moment.

It costs more than the one from requests alone, so it is worked out only for the nodes that the first leaves in. In a
burst, budgets and room only get scarcer, so the last plan's answer usually still rules a node out.
"""

import math
from dataclasses import replace

from rescheduler.core.eviction.candidates import Candidates
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import worth
from rescheduler.core.planner.search.bound_cache import EvictablePods, SharperBound, evictable_on, keep, shortfall
from rescheduler.core.planner.search.fewest import UNLIMITED, Contribution, least_harm
from rescheduler.core.planner.search.landing_room import LandingRoom
from rescheduler.core.planner.search.tightest import least_size
from rescheduler.core.plans.cost import Cost, Rank


class Sharpener:
    """Raises the nodes' bounds for one pod. They hold only where all victims are on the node itself."""

    def __init__(self, pod: Pod, policy: Policy, room: LandingRoom, candidates: Candidates) -> None:
        self._pod, self._policy, self._room, self._candidates = pod, policy, room, candidates
        # As text, because a string remembers its hash.
        self._key = repr((pod.requests, pod.spec.priority, policy.max_victims, policy.max_stranded, policy.prefer))

    def raised(self, bound: Rank, state: NodeState) -> Rank | None:
        """Return a higher bound, the same one if it can be raised no more, or None if the node has no plan.

        It does only as much work as it takes to raise it, since few nodes are asked about again.
        """
        evictable = evictable_on(state)
        known = evictable.sharper.get(self._key)
        if known and (known.bound is None or known.bound > bound) and self._still_holds(known, state):
            return known.bound
        if evictable.resizing or not (short := shortfall(self._pod, state)):
            return bound
        return keep(evictable.sharper, self._key, self._worked_out(bound, short, evictable, state)).bound

    def _still_holds(self, known: SharperBound, state: NodeState) -> bool:
        room, elsewhere = self._room, ~state.bit
        return (
            all(map(self._candidates.is_pinned, known.pinned))
            and not any(room.for_requests(requests)[0] & elsewhere for requests in known.homeless)
            and all(room.places(name, amount) <= places for name, amount, places in known.scarce)
        )

    def _worked_out(
        self, bound: Rank, short: dict[str, int], evictable: EvictablePods, state: NodeState
    ) -> SharperBound:
        policy, elsewhere = self._policy, ~state.bit
        offers: dict[str, list[Contribution]] = {name: [] for name in short}
        is_stranded: dict[int, bool] = {}  # by the index of the pod
        pinned, rank = [], None
        for priority in (each for each in evictable.priorities if each <= self._pod.spec.priority):
            for index, each in enumerate(evictable.pods):
                if each.spec.priority != priority:
                    continue
                if self._candidates.is_pinned(each):
                    pinned.append(each)
                    continue
                nodes, parts = self._room.for_requests(each.spec.requests)
                stranded = is_stranded[index] = not nodes & elsewhere
                for name, contributions in offers.items():
                    if part := parts.get(name):
                        contributions.append(part._replace(places=0) if stranded else part)
            if priority < bound.top_priority:
                continue
            by_size = [sorted(each, reverse=True) for each in offers.values()]
            if least := least_harm(by_size, list(short.values()), policy):
                cost = Cost(priority, least.most_stranded, 0, least.victims, 0, 0, stranded_weight=least.weight)
                if not (rank := cost.rank(policy.prefer)).moves_more_than(bound):
                    rank = max(bound, _with_least_excess(cost, short, evictable, is_stranded).rank(policy.prefer))
                break
        homeless = {evictable.pods[index].spec.requests for index, stranded in is_stranded.items() if stranded}
        scarce = {
            (name, part.frees, part.places)
            for name, contributions in offers.items()
            for part in contributions
            if 0 < part.places < policy.max_victims
        }
        return SharperBound(rank, tuple(pinned), tuple(homeless), tuple(scarce))


def _with_least_excess(
    cost: Cost, short: dict[str, int], evictable: EvictablePods, is_stranded: dict[int, bool]
) -> Cost:
    """Add what so many of these pods free beyond the need. If they cannot cover it, put the cost behind its equals."""
    key = cost.victims, cost.stranded, *short.items(), *is_stranded, *is_stranded.values()
    if (size := evictable.sizes.get(key)) is None:
        choices = [(evictable.pods[index].spec.requests, stranded) for index, stranded in is_stranded.items()]
        size = keep(evictable.sizes, key, least_size(choices, short, cost.victims, cost.stranded))
    if size == math.inf:
        return replace(cost, work_lost=UNLIMITED)
    need = sum(amount * worth(name) for name, amount in short.items())
    return replace(cost, excess=max(0, int(size) - need), ready=max(0, cost.victims - evictable.unready))
