"""Sets of nodes as the bits of one integer, and the indexes that answer "which nodes?" without visiting any."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from functools import reduce
from itertools import accumulate, groupby
from operator import itemgetter, or_
from typing import Generic, TypeVar

from rescheduler.core.model.frozen import Labels
from rescheduler.core.model.selectors import Operator, Requirement

NodeSet = int
K = TypeVar("K", bound=Hashable)


def union(sets: Iterable[NodeSet]) -> NodeSet:
    return reduce(or_, sets, 0)


def slots_in(nodes: NodeSet) -> Iterator[int]:
    """Yield the slot of each node in the set, lowest first. A node's slot is the position of its bit."""
    digits = f"{nodes:b}"[::-1]
    slot = digits.find("1")
    while slot >= 0:
        yield slot
        slot = digits.find("1", slot + 1)


class NodeGroups(dict[K, NodeSet], Generic[K]):
    """The nodes that have each value of some property."""

    def toggle(self, value: K, bit: NodeSet) -> None:
        """Add the node with this bit to a value's set, or remove it if it is there."""
        if nodes := self.get(value, 0) ^ bit:
            self[value] = nodes
        else:
            del self[value]


class NodesByLabel:
    """The nodes that have each label key, and each value of it."""

    def __init__(self) -> None:
        self._by_key: NodeGroups[str] = NodeGroups()
        self._by_value: dict[str, NodeGroups[str]] = {}

    def toggle(self, labels: Labels, bit: NodeSet) -> None:
        """Add the node with this bit under each of its labels, or remove it if it is there."""
        for key, value in labels.items():
            self._by_key.toggle(key, bit)
            self._by_value.setdefault(key, NodeGroups()).toggle(value, bit)
            if key not in self._by_key:
                del self._by_value[key]

    def having(self, key: str) -> NodeSet:
        """Return the nodes that have the label, with any value."""
        return self._by_key.get(key, 0)

    def domains(self, key: str) -> dict[str, NodeSet]:
        """Return the label's topology domains: for each value, the nodes that have it."""
        return self._by_value.get(key, {})

    def accepted_by(self, requirement: Requirement, everyone: NodeSet) -> NodeSet:
        """Return the nodes that meet the requirement. `everyone` is the set of all nodes."""
        domains = self.domains(requirement.key)
        if requirement.operator in (Operator.GT, Operator.LT):
            return union(nodes for value, nodes in domains.items() if requirement.accepts(value))
        if requirement.operator in (Operator.IN, Operator.NOT_IN):
            named = union(domains.get(value, 0) for value in requirement.values)
        else:
            named = self.having(requirement.key)
        return named if requirement.operator in (Operator.IN, Operator.EXISTS) else everyone & ~named


class NodesByAmount:
    """Finds the nodes that have at least a given amount of one resource free.

    The nodes are sorted once. The few that have changed since are kept aside and compared one by one, until there are
    more than `MOST_CHANGES`.
    """

    MOST_CHANGES = 48

    def __init__(self, free_by_slot: dict[int, int]) -> None:
        self._sorted_with = free_by_slot
        self._changed: dict[int, int] = {}
        self._sort()

    def _sort(self) -> None:
        self._sorted_with |= self._changed
        self._changed = {}
        descending = sorted(self._sorted_with.items(), key=itemgetter(1), reverse=True)
        levels = [(free, union(1 << slot for slot, _ in nodes)) for free, nodes in groupby(descending, itemgetter(1))]
        self._amounts = [free for free, _ in reversed(levels)]
        self._at_least = [*accumulate((nodes for _, nodes in levels), or_, initial=0)][::-1]

    def update(self, slot: int, free: int) -> None:
        """Record how much the node in this slot has free now."""
        if self._sorted_with.get(slot) == free:
            self._changed.pop(slot, None)
        else:
            self._changed[slot] = free

    def at_least(self, amount: int) -> NodeSet:
        if len(self._changed) > self.MOST_CHANGES:
            self._sort()
        nodes = self._at_least[bisect_left(self._amounts, amount)]
        for slot, free in self._changed.items():
            if (free >= amount) != (self._sorted_with.get(slot, 0) >= amount):
                nodes ^= 1 << slot
        return nodes

    def most(self, among: NodeSet) -> int:
        """Return the largest amount on any of these nodes, or 0 if there are none."""
        changed = [free for slot, free in self._changed.items() if among >> slot & 1]
        unchanged = among & ~union(1 << slot for slot in self._changed)
        above = bisect_left(self._at_least, True, key=lambda nodes: not nodes & unchanged)
        return max(changed + self._amounts[above - 1 : above], default=0)
