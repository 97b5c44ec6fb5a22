"""What happens to the nodes in a drain's forecast, besides the moves. Everything here needs a trial."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from rescheduler.analysis.changes import put_copy, uncordoned
from rescheduler.analysis.node_loss import goes_with_its_node
from rescheduler.core.eviction.departures import free_coming_room, horizon, vacate
from rescheduler.core.eviction.replacement import replacement_uid
from rescheduler.core.eviction.starting import is_starting
from rescheduler.core.forecast.recovery import become_ready
from rescheduler.core.forecast.scheduling import offer_room, schedule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.policy import queue_order
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.node_unschedulable import CORDON


def settle(world: World) -> None:
    """Let what is on its way arrive: pods that terminate soon enough leave, and pods that have room become Ready."""
    cluster = world.cluster
    free_coming_room(cluster, world.now, horizon(world.policy))
    starting = [pod for pod in cluster.pods.values() if is_starting(pod, world.now)]
    placed = [pod for pod in sorted(cluster.pending.values(), key=queue_order) if schedule(pod, world)]
    for pod in (*starting, *placed):
        become_ready(cluster.pods[pod.uid], cluster)


def cordon(names: Iterable[str], cluster: Cluster) -> None:
    for node in (cluster.nodes[name].node for name in names):
        cluster.put(replace(node, cordoned=True, taints=tuple(dict.fromkeys((*node.taints, CORDON)))))


def bring_back(node: Node, moves: Iterable[Move], world: World) -> int:
    """Put a fresh node with the same labels in a drained one's place, and let pending pods take its room.

    Return how many of the moves are no longer stranded: their replacements lacked only room, and now run there.
    """
    cluster = world.cluster
    for pod in [each for each in cluster.nodes[node.name].pods.values() if not goes_with_its_node(each)]:
        vacate(pod, cluster)
    cluster.put(uncordoned(node))
    placed = offer_room(node.name, cluster.pending_by_spec, world)
    for pod in placed:
        become_ready(cluster.pods[pod.uid], cluster)
    uids = {pod.uid for pod in placed}
    waited = (move for move in moves if not (move.lands_on or move.is_waived or move.doubt))
    return sum(replacement_uid(move.pod) in uids for move in waited) if uids else 0


def as_new(node: Node) -> Node:
    """Return the node without the taints that tell of its state."""
    return replace(node, taints=tuple(each for each in node.taints if not each.key.startswith("node.kubernetes.io/")))


def add_copy(like: Node, cluster: Cluster, first: int = 1) -> str:
    """Add a copy of the node, as a new one would be. Return its name, with the first unused number from `first`."""
    name = next(name for number in count(first) if (name := f"new node {number}") not in cluster.nodes)
    put_copy(as_new(like), name, cluster)
    return name
