"""Groups of pods: who goes down with a member, and when all the members are there."""

from collections.abc import Sequence

from rescheduler.core.eviction.missing_pods import pods_lacking
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import queue_order
from rescheduler.core.model.selectors import Selector
from rescheduler.core.model.wording import counted

RAY_HEAD, RAY_CLUSTER = ("ray.io/node-type", "head"), "ray.io/cluster"


def is_a_ray_head(pod: Pod) -> bool:
    return pod.labels.get(RAY_HEAD[0]) == RAY_HEAD[1]


def group_key(pod: Pod) -> str:
    """Return a key that the pod shares with the rest of its group, and with no other pod."""
    return pod.group.key if pod.group else pod.uid


def members_of(pod: Pod, cluster: Cluster) -> list[Pod]:
    """Return the other pods of its group that are not terminating, in the order of the queue."""
    pods = cluster.by_group.members(pod.group.key) if pod.group else ()
    return sorted((each for each in pods if each.uid != pod.uid and not each.terminating), key=queue_order)


def lost_with(victims: Sequence[Pod], cluster: Cluster) -> list[Pod]:
    """Return the other running pods that may restart if these go: their groups, and a Ray head's whole cluster."""
    others = [each for pod in victims if pod.group for each in members_of(pod, cluster)]
    for head in filter(is_a_ray_head, victims):
        found = cluster.by_label.matching(Selector.of({RAY_CLUSTER: head.labels.get(RAY_CLUSTER, "")}))
        others += (each for namespace, pods in found if namespace == head.namespace for each in pods.values())
    going = {pod.uid for pod in victims} if others else ()
    return list({pod.uid: pod for pod in others if pod.node and not pod.terminating and pod.uid not in going}.values())


def why_not_all_there(pod: Pod, cluster: Cluster) -> str | None:
    """Return why the pod's group could not start even with room for each of its pending pods."""
    members = [pod, *members_of(pod, cluster)]
    if gated := sum(bool(each.spec.gates) for each in members):
        return f"{counted(gated, 'pod')} of its group {'has' if gated == 1 else 'have'} scheduling gates"
    if pod.group and pod.group.size:
        size = pod.group.size
    else:
        makers = {each for member in members if (each := controller_of(member, cluster))}
        job_sets = (each.owner.uid for each in makers if each.owner and each.owner.kind == "JobSet")
        makers |= {job for uid in job_sets for job in cluster.children.members(uid)}
        size = len(members) + sum(pods_lacking(each, cluster) for each in makers)
    return f"only {len(members)} of the {size} pods of its group have been made" if len(members) < size else None
