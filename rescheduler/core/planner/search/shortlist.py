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
    """The best so far and the next best."""

    def __init__(self, *, takes_guesses: bool = False) -> None:
        super().__init__()
        self.takes_guesses = takes_guesses

    def offer(self, entry: Found | Guess) -> None:
        if all(each.order != entry.order for each in self):
            self.append(entry)
        self.sort(key=lambda each: each.order)
        del self[2:]

    def admits(self, bound: Rank, node: str) -> bool:
        """True if a plan on this node with this rank could be one of the best two."""
        return len(self) < 2 or (bound, node) <= self[1].order[:2]
