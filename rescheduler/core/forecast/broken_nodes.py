"""The nodes on which new pods do not start, as far as the cluster shows. The scheduler knows nothing of that."""

import math

from rescheduler.core.eviction.starting import why_failing
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.owners import is_owned_by, workload_name, workload_uid_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.plans.world import World


def broken_nodes(world: World) -> NodeSet:
    """Return the nodes on which a new pod fails, and where that is not likely to be the pod's own fault.

    Either the pod may be in place of one that we moved, and nothing has become Ready there since it was made. Or pods
    of two workloads fail there, and none is Ready. A DaemonSet's pods show little, since their images may be baked in.
    """
    cluster, failing = world.cluster, dict[str | None, list[Pod]]()
    for pod in cluster.troubled.values():
        if _is_ordinary(pod) and why_failing(pod) and not pod.terminating:
            failing.setdefault(pod.node, []).append(pod)
    broken = 0
    for state in filter(None, map(cluster.nodes.get, failing)):
        pods = failing[state.name]
        moments = [pod.created for pod in pods if workload_name(pod, cluster) in world.others.moved]
        moments += [-math.inf] * (len({workload_uid_of(pod, cluster) for pod in pods}) > 1)
        ready = (each for each in state.pods.values() if each.ready and _is_ordinary(each))
        if moments and not any(each.ready_since >= max(moments) for each in ready):
            broken |= state.bit
    return broken


def _is_ordinary(pod: Pod) -> bool:
    return pod.replaces is None and Mark.MIRROR not in pod.marks and not is_owned_by(pod, "DaemonSet")
