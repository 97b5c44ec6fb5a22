"""The pods that a kubelet does not run after the scheduler has bound them. The scheduler looks at none of this."""

from collections.abc import Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.owners import siblings_of
from rescheduler.core.model.nodes import OS
from rescheduler.core.model.pods import SYSTEM_PRIORITY, Pod, Rejections
from rescheduler.core.model.storage import AttachLimits
from rescheduler.core.scheduler.filters.node_volume_limits import slots_of

REJECTIONS_COUNT_FOR = 3600.0  # seconds. Failed pods stay for months, and a node that has restarted leaves many
_POD_AFTER_POD = 2


def refusing_nodes(pod: Pod, cluster: Cluster) -> NodeSet:
    """Return the nodes on which the pod would be bound, and never start."""
    return rejecting_nodes(pod, cluster) | union(nodes for _, nodes in _missing_drivers(pod, cluster))


def rejecting_nodes(pod: Pod, cluster: Cluster) -> NodeSet:
    """Return those of the `refusing_nodes` on which the pod fails at once, and so keeps no room."""
    seen = cluster.nodes.named(each.node for each in _rejections(pod, cluster)) if cluster.rejections else 0
    return _of_another_os(pod, cluster) | _under_pressure(pod, cluster) | seen


def why_refused(pod: Pod, state: NodeState, cluster: Cluster) -> str | None:
    """Return, in a few words, why the pod would not start on this node. None if it would."""
    if _of_another_os(pod, cluster) & state.bit:
        return "its kubelet refuses a pod for another OS"
    if _under_pressure(pod, cluster) & state.bit:
        return "under disk or PID pressure, its kubelet admits only pods of system priority"
    for each in _rejections(pod, cluster):
        if each.node == state.name:
            return f"its kubelet rejects pod after pod of this workload ({each.reason})"
    lacking = (driver for driver, nodes in _missing_drivers(pod, cluster) if nodes & state.bit)
    return next((f"it lacks the CSI driver {driver}" for driver in lacking), None)


def why_rejected(pod: Pod, cluster: Cluster) -> str | None:
    """Return, as a clause, the kubelet that keeps rejecting the pod's siblings: its own node's, if it has a node."""
    found = (each for each in _rejections(pod, cluster) if pod.node in (None, each.node))
    last = max(found, key=lambda each: (each.latest, each.node), default=None)
    return f"the kubelet of {last.node} rejects pod after pod ({last.reason})" if last else None


def with_rejection(rejected: Rejections, cluster: Cluster) -> Rejections:
    """Return what the cluster is to remember, once it has seen these rejections too."""
    known = cluster.all(Rejections).get(rejected.name, rejected)
    pods = tuple(sorted({*known.pods, *rejected.pods})[-_POD_AFTER_POD:])
    reason = max(known, rejected, key=lambda each: each.pods[-1]).reason
    return Rejections(rejected.owner_uid, rejected.node, reason, pods)


def _rejections(pod: Pod, cluster: Cluster) -> list[Rejections]:
    """Return the rejections of the pod's siblings that still stand.

    One alone may be a race for room, and a sibling that has since started on the node shows that it is over.
    """
    standing = []
    for each in cluster.rejections.members(pod.owner.uid) if pod.owner else ():
        there = (other for other in siblings_of(pod, cluster) if other.node == each.node and not other.replaces)
        if not any(other.started and other.created > each.latest for other in there):
            standing.append(each)
    return standing if sum(len(each.pods) for each in standing) >= _POD_AFTER_POD else []


def _missing_drivers(pod: Pod, cluster: Cluster) -> Iterator[tuple[str, NodeSet]]:
    """Yield each of the pod's CSI drivers with the nodes that lack it. One that no CSINode lists shows nothing."""
    spec, everyone = pod.spec, cluster.all(AttachLimits)
    if not (spec.claims or spec.ephemeral_volumes or spec.inline_drivers):
        return
    for driver in sorted({*spec.inline_drivers, *(driver for driver, _ in slots_of(pod, cluster))}):
        if 0 < len(having := cluster.with_driver.get(driver, {})) < len(everyone):
            yield driver, cluster.nodes.named(everyone.keys() - having.keys())


def _of_another_os(pod: Pod, cluster: Cluster) -> NodeSet:
    """Return the nodes whose OS differs from `spec.os.name` or from the pod's own label. The kubelet reads both."""
    by_label, nodes = cluster.nodes.by_label, 0
    for name in filter(None, (pod.spec.os, pod.labels.get(OS))):
        nodes |= by_label.having(OS) & ~by_label.domains(OS).get(name, 0)
    return nodes


def _under_pressure(pod: Pod, cluster: Cluster) -> NodeSet:
    return cluster.nodes.under_pressure if pod.spec.priority < SYSTEM_PRIORITY else 0
