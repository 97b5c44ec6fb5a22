"""When a hard hold would make Kueue take a node for failed, and evict a workload that it has put there."""

from collections.abc import Iterable, Sequence

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.operators import KUEUE_MANAGED, KUEUE_POD_SET
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.selectors import Selector

UPSETS_KUEUE = "a hard hold would make Kueue take the node for failed, and evict a workload that it has put there"


def assigned_by_kueue(pods: Iterable[Pod]) -> list[Pod]:
    """Return the pods that Kueue may have given one host, as its topology-aware scheduling does."""
    tied = (pod for pod in pods if HOSTNAME in pod.spec.node_selector)
    return [pod for pod in tied if KUEUE_POD_SET in pod.labels or KUEUE_MANAGED in pod.labels]


def upsets_kueue(held: NodeSet, pending: Sequence[Pod], victims: Sequence[Pod], cluster: Cluster) -> bool:
    """True if a workload that Kueue has put on one of the nodes has no pod running there once the victims are gone.

    `pending` are the pending pods that are `assigned_by_kueue`.
    """
    for pod in (*pending, *assigned_by_kueue(victims)):
        hosts = cluster.nodes.meeting(Selector.of({HOSTNAME: pod.spec.node_selector[HOSTNAME]}).requirements)
        for state in cluster.nodes.states(hosts & held):
            running = (each for each in state.pods.values() if each.started and not each.terminating)
            if not any(_is_of_one_workload(pod, each) and each not in victims for each in running):
                return True
    return False


def _is_of_one_workload(pod: Pod, other: Pod) -> bool:
    if pod.group:
        return other.group is not None and other.group.key == pod.group.key
    return pod.owner is not None and pod.owner.kind == "Job" and other.owner == pod.owner
