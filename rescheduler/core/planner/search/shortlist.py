"""The two best plans that a search has found so far."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rescheduler.core.planner.evaluate import SafeSet, VictimSet
from rescheduler.core.plans.cost import Cost, Rank


class Order(NamedTuple):
    """What plans are sorted by: the cost, then names."""

    rank: Rank
    node: str
    victims: list[tuple[str, str]]


class Found(NamedTuple):
    """A safe plan."""

    order: Order
    cost: Cost
    victim_set: VictimSet
    valid: SafeSet


class Guess(NamedTuple):
    """Victims that free enough room, at the least that they can cost. Their aftermath has not been played."""

    order: Order
    judge: Callable[["Shortlist"], Iterator[None]]  # plays it, and offers them to that shortlist if they are safe


class Shortlist(list[Found | Guess]):
    """The best so far and, if its `size` is two, the next best."""

    def __init__(self, size: int = 2, *, takes_guesses: bool = False) -> None:
        super().__init__()
        self.size, self.takes_guesses = size, takes_guesses

    def offer(self, entry: Found | Guess) -> None:
        if all(each.order != entry.order for each in self):
            self.append(entry)
        self.sort(key=lambda each: each.order)
        del self[self.size :]

    def admits(self, bound: Rank, node: str) -> bool:
        """True if a plan on this node with this rank could make the list."""
        return len(self) < self.size or (bound, node) <= self[-1].order[:2]
