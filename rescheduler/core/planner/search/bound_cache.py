"""What the lower bounds derive from one node. It is kept with the node, from plan to plan, until its pods change."""

from collections.abc import Hashable
from itertools import accumulate
from typing import NamedTuple, TypeVar

from rescheduler.core.eviction.protection import is_never_a_victim
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import Resources, size_of
from rescheduler.core.plans.cost import Rank

V = TypeVar("V")
_KEPT = 6  # answers of one sort, for different kinds of pod


class _AmountsByResource(NamedTuple):
    """One resource of the pods up to one priority."""

    amounts: list[int]  # descending
    sizes: list[int]  # for each of those, the smallest `size_of` a pod that requests at least as much


class SharperBound(NamedTuple):
    """A bound, and the scarcities that it rests on. It holds for as long as none of them has eased."""

    bound: Rank | None
    pinned: tuple[Pod, ...]  # a budget keeps these
    homeless: tuple[Resources, ...]  # no other node has room for these requests
    scarce: tuple[tuple[str, int, int], ...]  # a resource, an amount, and how many pods that large there is room for


class EvictablePods:
    """The pods of a node that might be evicted, and the answers that have been worked out from them."""

    __slots__ = ("_columns", "bounds", "pods", "priorities", "resizing", "sharper", "sizes", "unready")

    def __init__(self, state: NodeState) -> None:
        self.pods = [pod for pod in state.pods.values() if not is_never_a_victim(pod)]
        self._columns: dict[tuple[int, str], _AmountsByResource] = {}
        self.priorities = sorted({pod.spec.priority for pod in self.pods})
        self.resizing = any(pod.resized for pod in self.pods)  # then a replacement may be smaller than its victim
        self.unready = sum(not pod.ready for pod in self.pods)
        self.bounds: dict[Hashable, Rank | None] = {}
        self.sharper: dict[Hashable, SharperBound] = {}
        self.sizes: dict[Hashable, float] = {}  # from `least_size`

    def column(self, priority: int, resource: str) -> _AmountsByResource:
        if (column := self._columns.get((priority, resource))) is None:
            requests = [pod.requests for pod in self.pods if pod.spec.priority <= priority]
            pairs = sorted(((each[resource], size_of(each)) for each in requests if resource in each), reverse=True)
            column = _AmountsByResource(
                [amount for amount, _ in pairs], list(accumulate((size for _, size in pairs), min))
            )
            self._columns[priority, resource] = column
        return column


def evictable_on(state: NodeState) -> EvictablePods:
    if not isinstance(state.derived, EvictablePods):
        state.derived = EvictablePods(state)
    return state.derived


def keep(answers: dict[Hashable, V], key: Hashable, answer: V) -> V:
    """Store the answer, in place of the oldest if there are many, and return it."""
    if key not in answers and len(answers) >= _KEPT:
        del answers[next(iter(answers))]
    answers[key] = answer
    return answer


def shortfall(pod: Pod, state: NodeState) -> dict[str, int]:
    """Return how much of each resource the node lacks for the pod."""
    free = state.free
    return {name: short for name, amount in pod.requests.items() if (short := amount - free.get(name, 0)) > 0}
