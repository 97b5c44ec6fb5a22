"""Clusters whose free room is scattered, so that a victim has a place only if a chain makes one."""

from simulations.outcomes.scenario import Generator, Scenario

FIRST_SCATTERED = 10_000  # the seeds from here on are these clusters'


def scattered(seed: int) -> Scenario:
    return _Scattered(seed).build()


class _Scattered(Generator):
    """The critical pods need the first zone, which is full of pods too large for any gap in the second."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._is_tiered = True

    def _add_nodes(self) -> None:
        dice = self._dice
        for _ in range(dice.pick(2, 2, 3)):
            self._add_node("a", dice.pick(2, 2, 4), dice.pick(0, 250))
        for _ in range(dice.pick(4, 5)):
            self._add_node("b", dice.pick(2, 2, 3), dice.pick(750, 1000, 1250))

    def _next_resident(self, first: str) -> tuple[str, int, list[str]]:
        dice = self._dice
        if first in self._first_zone:
            return dice.choices(("patient", "low", "normal", "high"), (6, 2, 1, 1))[0], 2000, []
        return dice.choices(("low", "normal", "patient"), (8, 1, 1))[0], dice.pick(500, 500, 750), self._first_zone
