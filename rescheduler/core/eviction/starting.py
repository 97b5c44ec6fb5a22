"""Tells a pod that is on its way to being Ready from one that is in trouble."""

from rescheduler.core.eviction.departures import is_on_a_ready_node
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Mark, Pod

STARTUP_SECONDS = 300  # a pod that is still not Ready after this long is not just starting
_FIRST_RETRY_SECONDS = 25  # by when a kubelet has tried a new pod's pull or container again, after its back-off of 10 s
_LASTING = ("BackOff", "ConfigError", "InvalidImageName", "ErrImageNeverPull")
_NOT_SET_UP = (
    "ImagePullBackOff",
    "ErrImagePull",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
)
_ORDINARY_WAITS = (None, "ContainerCreating", "PodInitializing")


def is_starting(pod: Pod, now: float) -> bool:
    """True for a bound pod that is new and not Ready yet, with no sign that it will not be."""
    is_new = now < (pod.start_time or pod.created) + STARTUP_SECONDS
    return bool(pod.node) and not pod.ready and not pod.terminating and is_new and not why_failing(pod)


def may_yet_start(pod: Pod, now: float) -> bool:
    """True for a pod that is starting, also if it has stumbled: one failed pull, or one crash, is soon tried again."""
    cause, age = why_failing(pod) or "", now - (pod.start_time or pod.created)
    return not pod.ready and age < (_FIRST_RETRY_SECONDS if cause.endswith(_LASTING) else STARTUP_SECONDS)


def why_failing(pod: Pod) -> str | None:
    """Return the kubelet's word for what keeps a container from running, unless it is only being started."""
    return None if pod.trouble is None or pod.trouble.waiting in _ORDINARY_WAITS else pod.trouble.waiting


def cannot_be_set_up(pod: Pod) -> bool:
    """True if the kubelet cannot pull one of the pod's images, or lacks a Secret or a ConfigMap for it."""
    return why_failing(pod) in _NOT_SET_UP


def is_available(pod: Pod, cluster: Cluster, now: float) -> bool:
    """True if the pod has been Ready for its workload's minReadySeconds."""
    if not pod.ready or Mark.EXPECTED in pod.marks:
        return False
    seconds = min_ready_of(pod, cluster) if pod.ready_since else 0
    return not seconds or now >= pod.ready_since + seconds


def min_ready_of(pod: Pod, cluster: Cluster) -> int:
    """Return the pod's minReadySeconds. A Deployment passes a change of it only to its newest ReplicaSet."""
    return max((owner.min_ready for owner in cluster.owners_of(pod)), default=0)


def should_be_ready_after(pod: Pod, cluster: Cluster, now: float) -> bool:
    """True unless the pod is in trouble of its own, which its replacement would share."""
    return pod.ready or is_starting(pod, now) or not is_on_a_ready_node(pod, cluster)
