"""Which of the nodes that tie for a replacement to try, since the scheduler picks one at random."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from rescheduler.core.forecast.aftermath import Chance
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.pods import Pod

_FEWEST_TRIED, _MOST_TRIED = 3, 6

TieBreak = Callable[[list[NodeState]], NodeState]
"""Picks one of the nodes that tie for the best score. Where there is none, the first by name is taken."""


class Ties:
    """Tries one node of each kind. Two are of a kind if their room, their domains and who could use them are alike."""

    def __init__(self, replacements: Sequence[Pod], places: Iterable[NodeSet]) -> None:
        """`places` has the nodes that each replacement could use."""
        keys = {term.topology_key for pod in replacements for term in (*pod.spec.affinity, *pod.spec.anti_affinity)}
        keys |= {each.topology_key for pod in replacements for each in pod.spec.spread}
        self._topology_keys = keys - {HOSTNAME}
        self._wanted = Counter(filter(None, places))
        self._demand: dict[str, float] = {}  # by the node's name, as is the next
        self._role: dict[str, Hashable] = {}

    def broken_by(self, chance: Chance) -> TieBreak:
        """Return how ties go in one future. In the first, each goes the way that is worst for the other pods."""
        return lambda best: chance.pick(self._worth_trying(best))

    def _worth_trying(self, states: Sequence[NodeState]) -> list[NodeState]:
        """Return first the node on which the replacements depend most."""
        for state in (each for each in states if each.name not in self._demand):
            wanting = {nodes: count for nodes, count in self._wanted.items() if nodes & state.bit}
            self._demand[state.name] = sum(count / nodes.bit_count() for nodes, count in wanting.items())
            self._role[state.name] = frozenset(wanting), *map(state.node.labels.get, self._topology_keys)
        states = sorted(states, key=lambda state: -self._demand[state.name])
        kinds: dict[Hashable, NodeState] = {}
        for state in states:
            kinds.setdefault((self._role[state.name], *state.free.values()), state)
            if len(kinds) == _MOST_TRIED:
                break
        return list(dict.fromkeys((*kinds.values(), *states[:_FEWEST_TRIED])))[: max(_FEWEST_TRIED, len(kinds))]
