"""Which nodes a plan may count on."""

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.model.nodes import UNREACHABLE, Node, Taint, tolerates
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.scheduler.fit import out_of_service
from rescheduler.core.scheduler.kubelet import refusing_nodes, why_refused

GOING_AWAY = (
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "autoscaling.gke.io/defrag-candidate",
)
_NOT_READY = Taint("node.kubernetes.io/not-ready")


def usable_nodes(cluster: Cluster) -> NodeSet:
    """Return the nodes that are Ready, not cordoned, not going away, and whose pods we could all read."""
    nodes = cluster.nodes
    unusable = nodes.not_ready | nodes.cordoned | nodes.deleting | nodes.unreadable | nodes.tainted(*GOING_AWAY)
    return nodes.everyone & ~unusable


def why_no_target(pod: Pod, name: str, cluster: Cluster) -> str:
    """Return, in a few words, why no room is made for the pod on a node that the filters leave open."""
    nodes, state = cluster.nodes, cluster.nodes[name]
    causes = {"unreadable pod": nodes.unreadable, **out_of_service(cluster)}
    cause = next((cause for cause, some in causes.items() if some & state.bit), None)
    return cause or why_refused(pod, state, cluster) or "going away"


def targets_for(pod: Pod, curable: NodeSet, cluster: Cluster) -> NodeSet:
    """Return those of the `curable` nodes that we may make room on.

    A pod that can run on no usable node may have any that it tolerates: a new node is not Ready until its CNI agent
    runs. The filters have seen to cordons and taints, but a node can be unready before it is tainted for that.
    """
    curable &= ~refusing_nodes(pod, cluster)
    nodes, usable = cluster.nodes, curable & usable_nodes(cluster)
    if usable == curable or any(_is_large_enough(state.node, pod) for state in nodes.states(usable)):
        return usable
    tolerated = (taint for taint in nodes.by_taint if tolerates(pod.spec.tolerations, taint))
    may_go_away = union(nodes.by_taint[taint] for taint in tolerated if taint.key in GOING_AWAY)
    curable &= ~(nodes.deleting | nodes.tainted(*GOING_AWAY)) | may_go_away
    curable &= ~nodes.unreadable & ~nodes.tainted(UNREACHABLE)
    return curable if tolerates(pod.spec.tolerations, _NOT_READY) else curable & ~nodes.not_ready


def _is_large_enough(node: Node, pod: Pod) -> bool:
    return all(amount <= node.allocatable.get(name, 0) for name, amount in pod.requests.items())


def open_nodes(cluster: Cluster, policy: Policy) -> NodeSet:
    """Return the nodes on which a replacement may be said to land: usable, and not held for a rescue."""
    return usable_nodes(cluster) & ~cluster.nodes.tainted(policy.taint_key)
