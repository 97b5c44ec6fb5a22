"""Where a pending pod lands: on the node that the scheduler scores best, if the kubelet there admits it."""

from collections.abc import Iterable

from rescheduler.core.forecast.places import places_for
from rescheduler.core.forecast.ties import TieBreak
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters import dynamic_resources
from rescheduler.core.scheduler.fit import placed
from rescheduler.core.scheduler.kubelet import refusing_nodes, why_refused
from rescheduler.core.scheduler.profile import RESERVE
from rescheduler.core.scheduler.scoring import best_nodes


def place(pod: Pod, node: str, cluster: Cluster) -> None:
    """Bind the pod in a forecast, and reserve what it takes, so that no later pod gets that volume or device."""
    for reserve in RESERVE:
        reserve(pod, node, cluster)
    cluster.put(placed(pod, node))


def reserve_devices_again(node: str, cluster: Cluster) -> None:
    """Give their claims to the replacements that were placed here while a later victim still had those devices."""
    for pod in list(cluster.nodes[node].pods.values()) if node in cluster.nodes else ():
        if pod.replaces and len(cluster.devices.by_holder.members(pod.uid)) < max(1, len(pod.spec.device_claims)):
            dynamic_resources.reserve(pod, node, cluster)


def why_refused_on_any(pod: Pod, states: Iterable[NodeState], cluster: Cluster) -> str | None:
    """Return, as a clause about the pod that it replaces, why the pod would not start on one of these nodes.

    A rejected pod is made again and sent to the same best node, so it may never run.
    """
    refusing = refusing_nodes(pod, cluster)
    state = next((each for each in states if each.bit & refusing), None) if refusing else None
    if state is None:
        return None
    return (
        f"the scheduler prefers {state.name}, where its replacement would not start: {why_refused(pod, state, cluster)}"
    )


def land(
    pods: Iterable[Pod], open_nodes: NodeSet, world: World, break_tie: TieBreak | None = None
) -> dict[str, str | None]:
    """Place each pod in turn, with no preemption. Return each one's node by UID, or None where it has no place."""
    cluster, policy = world.cluster, world.policy
    landings: dict[str, str | None] = {}
    for pod in pods:
        landings[pod.uid] = None
        nodes = places_for(pod, open_nodes, world)
        world.steps.spend_on_placing(1, nodes.bit_count())
        if nodes and not why_refused_on_any(pod, best := best_nodes(pod, cluster, nodes, policy), cluster):
            node = landings[pod.uid] = (break_tie(best) if break_tie else best[0]).name
            place(pod, node, cluster)
    return landings
