"""From a pod to the workloads that own it."""

from collections.abc import Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Owner, Pod
from rescheduler.core.model.workloads import Workload


def lineage(pod: Pod, cluster: Cluster) -> list[Owner]:
    """Return every owner reference above the pod, nearest first. The last may name an object that we lack."""
    return [owner for owner in (pod.owner, *(each.owner for each in cluster.owners_of(pod))) if owner]


def controller_of(pod: Pod, cluster: Cluster) -> Workload | None:
    """Return the pod's own controller, if we have that object."""
    return cluster.all(Workload).get(pod.owner.uid) if pod.owner else None


def is_owned_by(pod: Pod, kind: str) -> bool:
    """True if the pod's own controller is of this built-in kind."""
    return pod.owner is not None and pod.owner.kind == kind and pod.owner.is_built_in


def job_of(pod: Pod, cluster: Cluster) -> Workload | None:
    return controller_of(pod, cluster) if is_owned_by(pod, "Job") else None


def workload_name(pod: Pod, cluster: Cluster) -> str:
    """Return the pod's top owner as `Kind namespace/name`, or the pod itself if it has no owner."""
    owner = cluster.top_owner(pod)
    return f"{owner.kind} {pod.namespace}/{owner.name}" if owner else f"Pod {pod.key}"


def siblings_of(pod: Pod, cluster: Cluster) -> list[Pod]:
    """Return all the pods of the pod's controller, itself among them if it still exists."""
    return cluster.by_owner.members(pod.owner.uid) if pod.owner else []


def scalable_owner(pod: Pod, cluster: Cluster) -> Workload | None:
    """Return the top owner that has a replica count. One below it would only be scaled back by its own owner."""
    return next((owner for owner in reversed(cluster.owners_of(pod)) if owner.replicas is not None), None)


def workload_of(pod: Pod, cluster: Cluster) -> Workload | None:
    """Return the owner whose pods stand in for each other: a Deployment, and not one of its ReplicaSets."""
    return scalable_owner(pod, cluster) or controller_of(pod, cluster)


def family_of(workload: Workload, cluster: Cluster) -> list[Workload]:
    """Return the workload and all that it owns, however far down."""
    family = [workload]
    for each in family:
        family += (child for child in cluster.children.members(each.uid) if child.uid != workload.uid)
    return family


def pods_of(workload: Workload, cluster: Cluster, *, terminating: bool = False) -> list[Pod]:
    """Return the workload's pods, through any owners between. Those that are `terminating` only if asked."""
    pods = (pod for each in family_of(workload, cluster) for pod in cluster.by_owner.members(each.uid))
    return [pod for pod in pods if terminating or not pod.terminating]


def peers_of(pod: Pod, cluster: Cluster, *, terminating: bool = False) -> Iterator[Pod]:
    """Yield the other pods of the pod's workload. Those that are `terminating` only if asked."""
    for uid in _controllers_beside(pod, cluster):
        for each in cluster.by_owner.get(uid, EMPTY).values():
            if each.uid != pod.uid and (terminating or not each.terminating):
                yield each


def workload_uid_of(pod: Pod, cluster: Cluster) -> str:
    """Return a key that the pod shares with its peers, and with no other pod."""
    workload = workload_of(pod, cluster)
    if workload is None:
        return pod.owner.uid if pod.owner else pod.uid
    return workload.owner.uid if workload.owner and _is_a_revision(workload) else workload.uid


def _controllers_beside(pod: Pod, cluster: Cluster) -> list[str]:
    workload = workload_of(pod, cluster)
    if workload is None:
        return [pod.owner.uid] if pod.owner else []
    if workload.owner and _is_a_revision(workload):
        return [each.uid for each in cluster.children.members(workload.owner.uid) if _is_a_revision(each)]
    return [each.uid for each in family_of(workload, cluster)]


def _is_a_revision(workload: Workload) -> bool:
    """True for the kinds that an owner, which we may lack, makes one of for each of its revisions."""
    return workload.kind in ("ReplicaSet", "ReplicationController")
