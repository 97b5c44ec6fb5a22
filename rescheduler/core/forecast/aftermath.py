"""Where a set of evictions ends, at worst.

Much is left to chance: which replacement reaches the scheduler first, which of two equal nodes it picks, whether a
hold has lifted by then. One way for all that to fall out is a future. `worsening` plays them, likeliest first.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.state import must_land
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.plans.move import Preempted, going_down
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
    in_doubt: Mapping[str, str] = EMPTY  # where those that may not be made would take room if they were
    made: Mapping[str, When] = EMPTY  # when each replacement is
    no_spare: str | None = None  # why a spare would not run. Nothing else is worked out then
    without_room: frozenset[str] = frozenset()  # the victims whose replacements run only thanks to a preemption

    @property
    def harm(self) -> str | None:
        """Why we would not have evicted one of the preempted pods, as a clause."""
        return next((each.harm.detail for each in self.preempted if each.harm), None)

    @property
    def strands_state(self) -> bool:
        """True if one of the preempted pods has state, and does not land."""
        return any(each.lands_on is None and must_land(each.pod) for each in self.preempted)

    def lands_on(self, uid: str) -> str | None:
        return None if uid in self.stranded or self.nodes is None else self.nodes.get(uid)

    def or_worse(self, other: "Aftermath") -> "Aftermath":
        """Combine two futures. A victim lands only if it does in both, and the worse cascade of preemptions is kept."""
        worse, better = sorted((self, other), key=Aftermath._mildness)
        stranded = {**other.stranded, **self.stranded}
        nodes = {uid: node for uid, node in (worse.nodes or {}).items() if uid in (better.nodes or ())}
        count = len(stranded) + sum(each.lands_on is None for each in worse.preempted)
        count = max(count, self.stranded_count, other.stranded_count)
        is_broken = self.breaks_a_promise or other.breaks_a_promise
        without_room = self.without_room | other.without_room
        return Aftermath(stranded, nodes, worse.preempted, count, is_broken, worse.in_doubt, without_room=without_room)

    def _mildness(self) -> tuple[bool, bool, int, int]:
        return self.harm is None, not self.strands_state, -len(going_down(self.preempted)), -len(self.preempted)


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


def futures(play: Callable[[Chance], T], steps: Steps, *, safety_is_at_stake: bool) -> Iterator[T]:
    """Play one future after another, and yield what comes of each. Those nearest the likeliest come first."""
    scripts: deque[tuple[int, ...]] = deque([()])
    stop_at = steps.left - _MOST_STEPS
    for _ in range(_MOST_FUTURES if safety_is_at_stake else _MOST_WITHOUT_PREEMPTION):
        chance = Chance(scripts.popleft())
        yield play(chance)
        scripts.extend(chance.variations())
        if not scripts or steps.left <= stop_at:
            return


def worsening(play: Callable[[Chance], Aftermath], steps: Steps, *, safety_is_at_stake: bool) -> Iterator[Aftermath]:
    """Yield the worst aftermath so far, after each future."""
    return accumulate(futures(play, steps, safety_is_at_stake=safety_is_at_stake), Aftermath.or_worse)
