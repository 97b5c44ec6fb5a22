"""The DaemonSet pods that holds keep off their nodes.

Under a hard hold the DaemonSet controller makes no pod, and takes a rollout to be complete without it. Under a soft one
the pod is made, but stays Pending while the victims and the nominee both count. Nothing else would tell anyone why.
"""

from collections.abc import Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.owners import controller_of, is_owned_by
from rescheduler.core.model.nodes import NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, tolerates
from rescheduler.core.model.workloads import Workload
from rescheduler.core.scheduler.filters.node_affinity import wanted_nodes

_ALWAYS_TOLERATED = "node.kubernetes.io/"  # the controller adds tolerations for a node's conditions


def kept_out(cluster: Cluster, taint_key: str) -> Iterator[tuple[Workload, str]]:
    """Yield each DaemonSet with the node where it has no pod, and would have one but for a hold."""
    yield from _not_made(cluster, taint_key)
    yield from _not_bound(cluster, taint_key)


def _not_bound(cluster: Cluster, taint_key: str) -> Iterator[tuple[Workload, str]]:
    held = (taint for taint in cluster.nodes.by_taint if taint.key == taint_key)
    nominees = [
        pod for hold in held if (pod := cluster.pending.get(hold.value)) and pod.nominated_node in cluster.nodes
    ]
    stuck = (pod for pod in cluster.pending.values() if pod.unschedulable_since is not None and not pod.nominated_node)
    daemons = [pod for pod in stuck if is_owned_by(pod, "DaemonSet")] if nominees else []
    for nominee in nominees:
        state = cluster.nodes[nominee.nominated_node or ""]
        for pod in (each for each in daemons if wanted_nodes(each.spec, cluster) & state.bit):
            has_room = all(state.free.get(name, 0) >= amount for name, amount in pod.requests.items())
            if has_room and pod.spec.priority <= nominee.spec.priority and (owner := controller_of(pod, cluster)):
                yield owner, state.name


def _not_made(cluster: Cluster, taint_key: str) -> Iterator[tuple[Workload, str]]:
    by_taint = cluster.nodes.by_taint
    holds = [taint for taint in by_taint if taint.key == taint_key and taint.effect == NO_SCHEDULE]
    daemon_sets = [each for each in cluster.all(Workload).values() if each.kind == "DaemonSet"] if holds else []
    for hold in holds:
        for state in cluster.nodes.states(by_taint[hold]):
            pods = filter(None, (cluster.pods.get(hold.value), *state.pods.values()))
            present = {pod.owner.uid for pod in pods if pod.owner and not pod.terminating}
            absent = (each for each in daemon_sets if each.uid not in present and not each.deleting)
            yield from ((each, state.name) for each in absent if _only_obstacle(hold, each, state, cluster))


def _only_obstacle(hold: Taint, daemon_set: Workload, state: NodeState, cluster: Cluster) -> bool:
    if daemon_set.template is None or not wanted_nodes(daemon_set.template.spec, cluster) & state.bit:
        return False
    tolerations = daemon_set.template.spec.tolerations
    taints = (each for each in state.node.taints if each.effect != PREFER_NO_SCHEDULE)
    untolerated = (each for each in taints if not tolerates(tolerations, each))
    return [each for each in untolerated if not each.key.startswith(_ALWAYS_TOLERATED)] == [hold]
