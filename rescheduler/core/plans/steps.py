"""The search's measure of effort. Counting steps instead of seconds gives the same plan on every machine."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
STEP_BUDGET = 300_000  # past it, the search returns its best plan as not proven
STEPS_PER_FIT = 10
_NODES_SCORED_PER_STEP = 4
_BATCH = 1_000


class Steps:
    """Counts down the steps that a search has left. A step is about one branch: a few microseconds."""

    __slots__ = ("_next_pause", "left")

    def __init__(self, budget: int) -> None:
        self.restart(budget)

    def restart(self, budget: int) -> None:
        self.left = budget
        self._next_pause = budget - _BATCH

    def spend(self, count: int) -> None:
        self.left -= count

    def spend_on_placing(self, pods: int, nodes_scored: int) -> None:
        self.left -= STEPS_PER_FIT * pods + nodes_scored // _NODES_SCORED_PER_STEP

    def pause_is_due(self) -> bool:
        if self.left > self._next_pause:
            return False
        self._next_pause = self.left - _BATCH
        return True


def to_the_end(search: Generator[None, None, T]) -> T:
    """Return the result of a search that pauses, for a caller that has nothing else to do."""
    while True:
        try:
            next(search)
        except StopIteration as done:
            result: T = done.value
            return result
