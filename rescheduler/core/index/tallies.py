"""How many pods of some kind each node has. For a large workload that is kept current, and not counted again."""

from collections import Counter
from collections.abc import Iterable

from rescheduler.core.index.labels import SelectorIndex
from rescheduler.core.index.node_sets import NodeGroups
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.selectors import Selector

_WORTH_KEEPING, _MOST_KEPT = 32, 512  # nodes in a tally, and tallies
_Kind = tuple[str, Selector]  # a namespace, and which of its pods


class Tally:
    def __init__(self, slots: Iterable[int]) -> None:
        """`slots` has, for each pod, the slot of its node."""
        self._by_slot = Counter(slots)
        self.by_count: NodeGroups[int] = NodeGroups()  # the nodes that have just so many, if any
        for slot, count in self._by_slot.items():
            self.by_count.toggle(count, 1 << slot)

    def __len__(self) -> int:
        return len(self._by_slot)

    def add(self, slot: int, change: int) -> None:
        before = self._by_slot[slot]
        self._by_slot[slot] += change
        for count in filter(None, (before, before + change)):
            self.by_count.toggle(count, 1 << slot)


class Tallies:
    """Tallies of the bound pods that are not terminating."""

    def __init__(self) -> None:
        self.kept: dict[_Kind, Tally] = {}
        self._selectors: SelectorIndex[_Kind] = SelectorIndex()

    def keep(self, kind: _Kind, tally: Tally) -> None:
        if len(tally) >= _WORTH_KEEPING:
            if len(self.kept) >= _MOST_KEPT:
                self.kept, self._selectors = {}, SelectorIndex()
            self.kept[kind] = tally
            self._selectors.add(kind, kind[1])

    def count(self, pod: Pod, slot: int, change: int) -> None:
        for kind in () if pod.terminating else self._selectors.selecting(pod.labels):
            if kind[0] == pod.namespace:
                self.kept[kind].add(slot, change)
