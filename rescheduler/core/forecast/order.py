"""The order in which to evict pods so that their replacements land."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from rescheduler.core.forecast.aftermath import Chance
from rescheduler.core.forecast.places import Places
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import size_of
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.pod_affinity import is_partner
from rescheduler.core.scheduler.profile import shape_of

_MOST_NODES_TRIED = 3  # of those that tie

TieBreak = Callable[[list[NodeState]], NodeState]
"""Picks one of the nodes that tie for the best score. Where there is none, the first by name is taken."""


def largest_first(pods: Iterable[Pod]) -> list[Pod]:
    """Sort pods by size. Siblings stay together, so it makes no difference which of them is the victim."""
    return sorted(
        pods, key=lambda pod: (-size_of(pod.requests), pod.namespace, pod.owner.name if pod.owner else "", pod.name)
    )


class EvictionOrder:
    """Puts the replacement with the fewest places first, then the largest, and one with an affinity after its partners.

    A partner that has yet to move is on a node that takes no pod, so nothing can land beside it until it has.
    """

    def __init__(self, replacements: Iterable[Pod], open_nodes: NodeSet, world: World) -> None:
        self._cluster, places, pods = world.cluster, Places(open_nodes, world), largest_first(replacements)
        self._followers = [pod for pod in pods if pod.spec.affinity]
        self.partners = self._partners_among(pods)
        """By a replacement's UID, the replacements that must be placed before it."""
        self._places = {pod.uid: places.of(pod) for pod in pods}
        self.pods = self._after_their_partners(sorted(pods, key=lambda pod: self._places[pod.uid].bit_count()))
        self._wanted = Counter(filter(None, self._places.values()))
        self._demand: dict[str, float] = {}

    def tie_break(self, chance: Chance) -> TieBreak:
        """Return how ties go in one future. In the first, each goes the way that is worst for the other pods."""
        return lambda best: chance.pick(self._most_wanted_first(best)[:_MOST_NODES_TRIED])

    def _most_wanted_first(self, states: Sequence[NodeState]) -> list[NodeState]:
        """Sort nodes by how much the replacements depend on each."""
        for state in (each for each in states if each.name not in self._demand):
            wanting = ((nodes, count) for nodes, count in self._wanted.items() if nodes & state.bit)
            self._demand[state.name] = sum(count / nodes.bit_count() for nodes, count in wanting)
        return sorted(states, key=lambda state: -self._demand[state.name])

    def _partners_among(self, pods: Sequence[Pod]) -> dict[str, list[Pod]]:
        by_shape: dict[Hashable, list[Pod]] = {}
        for pod in self._followers:
            if (shape := shape_of(pod)) not in by_shape:
                by_shape[shape] = [each for each in pods if self._follows(pod, each) and not self._follows(each, pod)]
        return {pod.uid: by_shape[shape_of(pod)] for pod in self._followers}

    def _follows(self, pod: Pod, other: Pod) -> bool:
        return is_partner(pod, other, self._cluster)

    def _after_their_partners(self, pods: Sequence[Pod]) -> list[Pod]:
        """Bring each pod's partners forward to just before it. In a ring of partners, one has to go without."""
        ordered: dict[str, Pod] = {}
        begun: set[str] = set()
        stack = list(reversed(pods))
        while stack:
            pod = stack[-1]
            if pod.uid in begun:
                ordered.setdefault(pod.uid, stack.pop())
            else:
                begun.add(pod.uid)
                stack += (each for each in reversed(self.partners.get(pod.uid, ())) if each.uid not in begun)
        return list(ordered.values())
