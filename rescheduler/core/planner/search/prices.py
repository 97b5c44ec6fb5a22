"""What it would take to land a pod: nothing if it has room, and else the fewest moves that could make some.

Prices come from requests alone, and are never too high. They only say which sets of victims, and which nodes, are worth
a real search.
"""

import heapq
from bisect import bisect_left
from itertools import accumulate

from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import Resources, worth
from rescheduler.core.planner.search.bound_cache import evictable_on
from rescheduler.core.planner.search.node import SearchState

_MOST_ROOMS = 6  # nodes that are searched for one replacement's room


class Prices:
    """Valid while the cluster is as it was when they were made."""

    def __init__(self, search: SearchState, ceiling: int, allowed: NodeSet) -> None:
        """Room may be made on the `allowed` nodes, by moving pods of no higher priority than `ceiling`."""
        self._search, self.ceiling, self._allowed = search, ceiling, allowed
        self._movable: dict[str, list[Pod]] = {}  # by node, as is the next
        self._sums: dict[tuple[str, str], list[int]] = {}
        self._rooms: dict[tuple[Resources, NodeSet], list[tuple[int, int, str]]] = {}

    def movable_on(self, state: NodeState) -> list[Pod]:
        """Return the node's pods that might be victims."""
        if (pods := self._movable.get(state.name)) is None:
            search = self._search
            found = evictable_on(state).pods if search.is_bounded else state.pods.values()
            low = (pod for pod in found if pod.spec.priority <= self.ceiling)
            pods = self._movable[state.name] = [pod for pod in low if not search.candidates.is_pinned(pod)]
        return pods

    def has_room(self, pod: Pod, state: NodeState) -> bool:
        """True if another node than its own has what the pod requests."""
        return bool(self._search.room.for_requests(pod.spec.requests)[0] & ~state.bit)

    def of(self, pod: Pod, among: NodeSet = -1) -> int | None:
        """Return how few pods must leave another node, of those `among`, for this one to fit. None if none will do."""
        return next((count for count, _, name in self._cheapest(pod.spec.requests, among) if name != pod.node), None)

    def rooms_for(self, replacement: Pod, among: NodeSet) -> NodeSet:
        """Return the few nodes on which room for the pod looks cheapest."""
        return self._search.cluster.nodes.named(name for *_, name in self._cheapest(replacement.requests, among))

    def _cheapest(self, requests: Resources, among: NodeSet) -> list[tuple[int, int, str]]:
        """Return each node's price and what it lacks, with its name."""
        among &= self._allowed
        if (found := self._rooms.get((requests, among))) is None:
            states = self._search.cluster.nodes.states(among)
            prices = filter(None, (self._price_on(state, requests) for state in states))
            found = self._rooms[requests, among] = heapq.nsmallest(_MOST_ROOMS, prices)
            self._search.steps.spend(among.bit_count() // 8)
        return found

    def _price_on(self, state: NodeState, requests: Resources) -> tuple[int, int, str] | None:
        count, lacking, free = 1, 0, state.free
        for name, amount in requests.items():
            if (short := amount - free.get(name, 0)) > 0:
                sums = self._sums.get((state.name, name)) or self._summed(state, name)
                if sums[-1] < short:
                    return None
                count, lacking = max(count, bisect_left(sums, short)), lacking + short * worth(name)
        return count, lacking, state.name

    def _summed(self, state: NodeState, resource: str) -> list[int]:
        """Return what none, one, two and more of the node's pods free at most, of those that have room elsewhere."""
        amounts = [pod.requests.get(resource, 0) for pod in self.movable_on(state) if self.has_room(pod, state)]
        largest = sorted(amounts, reverse=True)[: self._search.policy.max_victims - 1]
        sums = self._sums[state.name, resource] = [0, *accumulate(largest)]
        return sums
