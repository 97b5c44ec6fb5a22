"""The nodes that would take a pending pod, and whether it lands on one whatever the scheduler does first."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from itertools import accumulate

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.kubelet import refusing_nodes
from rescheduler.core.scheduler.profile import (
    conflict_keys,
    costs_one_node_at_most,
    is_helped_by,
    may_conflict,
    shape_of,
)


def places_for(pod: Pod, open_nodes: NodeSet, world: World) -> NodeSet:
    """Return those of the nodes where the scheduler could bind the pod now."""
    with_room = open_nodes & world.cluster.nodes.with_room(pod.requests)  # first, as it is cheaper than the filters
    if not with_room or pod.spec.gates:
        return 0
    return Fit(pod, world.cluster, world.policy.taint_key, with_room).nodes()


def may_fit_after(pod: Pod, other: Pod, cluster: Cluster) -> bool:
    """True if binding the pending pod `other` can open a node to `pod`. A nominee gives up the room kept for it."""
    return bool(other.nominated_node) or is_helped_by(pod, other, cluster)


class Places:
    """Where pending pods fit at one moment. It is valid only until the cluster next changes."""

    def __init__(self, open_nodes: NodeSet, world: World, broken: NodeSet) -> None:
        """A pod that could go to one of the `broken` nodes is not sure to land."""
        self._open, self._world, self._broken = open_nodes, world, broken
        self._by_shape: dict[Hashable, tuple[Pod, NodeSet]] = {}  # the pod is kept, as its shape requires

    def of(self, pod: Pod) -> NodeSet:
        if (shape := shape_of(pod)) not in self._by_shape:
            self._by_shape[shape] = pod, places_for(pod, self._open, self._world)
        return self._by_shape[shape][1]

    def surely_lands(self, pod: Pod, before: Sequence[Pod]) -> bool:
        """True if the pods that may come before it are too few to fill every node where it fits, wherever they go.

        This is the forecast's one short cut: it needs no scores, and holds in every future.
        """
        cluster, nodes = self._world.cluster, self.of(pod)
        if nodes & (refusing_nodes(pod, cluster) | self._broken):
            return False
        specs = {id(other.spec): other.spec for other in before}
        suspect = {key for key, spec in specs.items() if may_conflict(pod.spec, spec)}
        tied = [other for other in before if id(other.spec) in suspect] if suspect else []
        if not all(costs_one_node_at_most(pod, other, cluster) for other in tied):
            return False
        if nodes.bit_count() > len(before):
            return True
        if pod.spec.host_ports or pod.claim_names or any(conflict_keys(pod, other, cluster) for other in tied):
            return False  # one of them may be enough to close a node
        return self._pods_to_fill(pod, nodes, before) > len(before)

    def _pods_to_fill(self, pod: Pod, nodes: NodeSet, others: Sequence[Pod]) -> int:
        """Return the fewest of the others that could leave none of the nodes with room for the pod."""
        # For each resource, what the largest one, two and more of the others take together.
        taken = {
            name: [*accumulate(sorted((each.requests.get(name, 0) for each in others), reverse=True))]
            for name in pod.requests
        }
        return sum(
            1 + min(bisect_right(taken[name], state.free[name] - amount) for name, amount in pod.requests.items())
            for state in self._world.cluster.nodes.states(nodes)
        )
