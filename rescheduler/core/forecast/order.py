"""The order in which to evict pods so that their replacements land."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from rescheduler.core.eviction.departures import vacate
from rescheduler.core.forecast.aftermath import Chance
from rescheduler.core.forecast.placement import land
from rescheduler.core.forecast.places import places_for
from rescheduler.core.forecast.ties import Ties
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import size_of
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.pod_affinity import is_partner
from rescheduler.core.scheduler.profile import looks_across_nodes, shape_of

_MOST_COMPARED = 200  # pods, for which two orders are tried


def largest_first(pods: Iterable[Pod]) -> list[Pod]:
    """Sort pods by size. Siblings stay together, so it makes no difference which of them is the victim."""
    return sorted(
        pods, key=lambda pod: (-size_of(pod.requests), pod.namespace, pod.owner.name if pod.owner else "", pod.name)
    )


class EvictionOrder:
    """Puts the replacement with the fewest places first, unless more of them land with the largest first.

    Either way one with an affinity comes after its partners. A partner that has yet to move is on a node that takes no
    pod, so nothing can land beside it until it has.
    """

    def __init__(self, replacements: Iterable[Pod], open_nodes: NodeSet, world: World) -> None:
        self._open, self._world, self._cluster, pods = open_nodes, world, world.cluster, largest_first(replacements)
        self._followers = [pod for pod in pods if pod.spec.affinity]
        self.partners = self._partners_among(pods)
        """By a replacement's UID, the replacements that must be placed before it."""
        self._places = self._places_by_uid(pods)
        self.ties = Ties(pods, self._places.values())
        fewest_first = sorted(pods, key=lambda pod: self._places[pod.uid].bit_count())
        self.pods = self._better_of(self._after_their_partners(fewest_first), self._after_their_partners(pods))

    def _places_by_uid(self, pods: Sequence[Pod]) -> dict[str, NodeSet]:
        """Return where each could land once the pod that it replaces is gone, if its partners land where it needs."""
        by_key: dict[Hashable, NodeSet] = {}
        places = {}
        for pod in pods:
            felt = pod.replaces if looks_across_nodes(pod.spec) else None
            if (key := (shape_of(pod), felt and felt.node)) not in by_key:
                alone = replace(pod, spec=replace(pod.spec, affinity=())) if self.partners.get(pod.uid) else pod
                with self._cluster.trial():
                    if felt:
                        self._take_away(felt)
                    by_key[key] = places_for(alone, self._open, self._world)
            places[pod.uid] = by_key[key]
        return places

    def _better_of(self, usual: list[Pod], other: list[Pod]) -> list[Pod]:
        """Return the usual order, unless the other leaves fewer out. They are tried only where that could differ."""
        placeable, in_other_order = ([pod.uid for pod in each if self._places[pod.uid]] for each in (usual, other))
        is_tight = any(self._places[uid].bit_count() < len(placeable) for uid in placeable)
        if not is_tight or placeable == in_other_order or len(usual) > _MOST_COMPARED:
            return usual
        left_out = self._left_out(usual)
        return other if left_out > len(usual) - len(placeable) and self._left_out(other) < left_out else usual

    def _left_out(self, pods: Sequence[Pod]) -> int:
        break_tie, count = self.ties.broken_by(Chance()), 0
        with self._cluster.trial():
            for pod in pods:
                if pod.replaces:
                    self._take_away(pod.replaces)
                count += land([pod], self._open, self._world, break_tie)[pod.uid] is None
        return count

    def _take_away(self, victim: Pod) -> None:
        if victim.uid in self._cluster.pods:
            vacate(victim, self._cluster)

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
