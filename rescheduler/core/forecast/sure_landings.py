"""Whether a pod lands whatever the scheduler does with the pods that may come before it."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from rescheduler.core.eviction.usable_nodes import open_nodes
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.placement import places_for
from rescheduler.core.scheduler.profile import conflict_keys, costs_one_node_at_most, shape_of


class Room:
    """Where pending pods fit at one moment."""

    def __init__(self, world: World) -> None:
        self.cluster, self._key, self._open = (
            world.cluster,
            world.policy.taint_key,
            open_nodes(world.cluster, world.policy),
        )
        self._places: dict[object, tuple[Pod, NodeSet]] = {}  # the pod keeps its shape alive

    def places_for(self, pod: Pod) -> NodeSet:
        if (shape := shape_of(pod)) not in self._places:
            self._places[shape] = pod, places_for(pod, self._open, self.cluster, self._key)
        return self._places[shape][1]

    def surely_lands(self, pod: Pod, others: Sequence[Pod]) -> bool:
        """True if the others are too few to fill every node where it fits, wherever the scheduler puts them."""
        cluster = self.cluster
        if not all(costs_one_node_at_most(pod, other, cluster) for other in others):
            return False
        clashes = pod.spec.host_ports or pod.claim_names or any(conflict_keys(pod, other, cluster) for other in others)
        # For each resource, what the largest one, two and more of the others take together.
        taken = {
            name: [*accumulate(sorted((each.requests.get(name, 0) for each in others), reverse=True))]
            for name in pod.requests
        }
        needed = 0  # of the others, to fill the nodes so far
        for state in cluster.nodes.states(self.places_for(pod)):
            slack = {name: state.free.get(name, 0) - amount for name, amount in pod.requests.items()}
            needed += 1 if clashes else 1 + min(bisect_right(taken[name], slack[name]) for name in slack)
            if needed > len(others):
                return True
        return False
