"""Where a set of evictions ends, at worst.

Much is left to chance: which replacement reaches the scheduler first, which of two equal nodes it picks, whether a
hold has lifted by then. One way for all that to fall out is a future. `worsening` plays them, likeliest first.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from rescheduler.core.plans.move import Preempted
from rescheduler.core.plans.steps import Steps

T = TypeVar("T")
_MOST_FUTURES, _MOST_WITHOUT_PREEMPTION = 48, 12
_MOST_STEPS = 60_000  # for the futures of one set of victims; the first is always played to its end


@dataclass(frozen=True, slots=True)
class Aftermath:
    """What becomes of the victims, by their UIDs, and of whoever the scheduler preempts."""

    stranded: Mapping[str, str | None]  # with the reason, if it is more than lack of room
    nodes: Mapping[str, str] | None = None  # where replacements run, some only after a hold. None: not worked out
    preempted: tuple[Preempted, ...] = ()
    stranded_count: int = 0  # for `Cost.stranded`
    breaks_a_promise: bool = False  # a replacement that another rescue said would land does not

    @property
    def harm(self) -> str | None:
        """Why we would not have evicted one of the preempted pods, as a clause."""
        return next((each.harm.detail for each in self.preempted if each.harm), None)

    def lands_on(self, uid: str) -> str | None:
        return None if uid in self.stranded or self.nodes is None else self.nodes.get(uid)

    def or_worse(self, other: "Aftermath") -> "Aftermath":
        """Combine two futures. A victim lands only if it does in both, and the worse chain of preemptions is kept."""
        worse, better = sorted((self, other), key=lambda each: (each.harm is None, -len(each.preempted)))
        stranded = {**other.stranded, **self.stranded}
        nodes = {uid: node for uid, node in (worse.nodes or {}).items() if uid in (better.nodes or ())}
        count = len(stranded) + sum(each.lands_on is None for each in worse.preempted)
        count = max(count, self.stranded_count, other.stranded_count)
        return Aftermath(stranded, nodes, worse.preempted, count, self.breaks_a_promise or other.breaks_a_promise)


class Chance:
    """Decides what is left to chance in one future: as a script says and, past its end, for the first option."""

    def __init__(self, script: tuple[int, ...] = ()) -> None:
        self._script = script
        self._widths: list[int] = []

    def pick(self, options: Sequence[T]) -> T:
        if len(options) == 1:
            return options[0]
        turn = len(self._widths)
        self._widths.append(len(options))
        return options[self._script[turn] if turn < len(self._script) else 0]

    def variations(self) -> Iterator[tuple[int, ...]]:
        """Yield the scripts that follow this future and then pick otherwise, once, at a turn that was not scripted."""
        for turn in range(len(self._script), len(self._widths)):
            so_far = self._script + (0,) * (turn - len(self._script))
            yield from ((*so_far, option) for option in range(1, self._widths[turn]))


def worsening(play: Callable[[Chance], Aftermath], steps: Steps, *, safety_is_at_stake: bool) -> Iterator[Aftermath]:
    """Play one future after another, and yield the worst so far after each. Those nearest the likeliest come first."""
    scripts: deque[tuple[int, ...]] = deque([()])
    worst, stop_at = None, steps.left - _MOST_STEPS
    for _ in range(_MOST_FUTURES if safety_is_at_stake else _MOST_WITHOUT_PREEMPTION):
        chance = Chance(scripts.popleft())
        future = play(chance)
        worst = worst.or_worse(future) if worst else future
        yield worst
        scripts.extend(chance.variations())
        if not scripts or steps.left <= stop_at:
            return
