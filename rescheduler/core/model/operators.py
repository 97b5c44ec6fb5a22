"""What operators do with their pods and budgets, as one table. It was read in their source, and none was run."""

from dataclasses import dataclass
from enum import Enum, auto

from rescheduler.core.model.pods import Owner, Pod


class Pods(Enum):
    """What a custom resource does when one of its pods is evicted."""

    UNKNOWN = auto()
    REPLACED = auto()  # by a new one, at once
    MADE_AGAIN = auto()  # under the same name, and so only once it has gone
    PER_NODE = auto()  # it runs one for each node's sake


class Relents(Enum):
    """What makes an operator let go of a pod that its own budget keeps."""

    NEVER = auto()
    ON_CORDON = auto()  # if the pod has peers to hand over to: all there, Ready, and on nodes that stay
    ON_REQUEST = auto()  # an eviction, which it refuses, tells it to move the pod itself
    IN_TIME = auto()  # once its data is safe, and also while its budget lacks pods


@dataclass(frozen=True, slots=True)
class Operator:
    """One kind of custom resource, as the owner of pods or of budgets."""

    name: str
    group: str
    kind: str
    pods: Pods = Pods.UNKNOWN
    size_field: str = "replicas"  # in its spec
    relents: Relents = Relents.NEVER


OPERATORS = (
    Operator("CloudNativePG", "postgresql.cnpg.io", "Cluster", Pods.MADE_AGAIN, "instances", Relents.ON_CORDON),
    Operator("Strimzi", "core.strimzi.io", "StrimziPodSet", Pods.MADE_AGAIN, relents=Relents.ON_REQUEST),
    Operator("Strimzi", "kafka.strimzi.io", "Kafka", relents=Relents.ON_REQUEST),
    Operator("Longhorn", "longhorn.io", "InstanceManager", Pods.PER_NODE, relents=Relents.IN_TIME),
    Operator("Rook", "ceph.rook.io", "CephCluster", relents=Relents.IN_TIME),
    Operator("KubeVirt", "kubevirt.io", "VirtualMachineInstance", relents=Relents.ON_REQUEST),
    Operator("OpenKruise", "apps.kruise.io", "StatefulSet", Pods.MADE_AGAIN),
    Operator("OpenKruise", "apps.kruise.io", "CloneSet", Pods.REPLACED),
    Operator("OpenKruise", "apps.kruise.io", "DaemonSet", Pods.PER_NODE),
    Operator("KubeRay", "ray.io", "RayCluster", Pods.REPLACED),
    Operator("Datadog", "datadoghq.com", "ExtendedDaemonSetReplicaSet", Pods.PER_NODE),
)
# By kind alone: older anonymized snapshots lack these groups, and any DaemonSet is one.
PER_NODE_KINDS = tuple(each.kind for each in OPERATORS if each.pods is Pods.PER_NODE)
_BY_KIND = {(each.group, each.kind): each for each in OPERATORS}

KUEUE_MANAGED, KUEUE_QUEUE = "kueue.x-k8s.io/managed", "kueue.x-k8s.io/queue-name"
KUEUE_POD_SET = "kueue.x-k8s.io/podset"  # the label of an admitted Job's pods
CLUSTER_API_DRAIN = "cluster.x-k8s.io/drain"
_KUEUE_GATE = "kueue.x-k8s.io/admission"


def operator_for(api_version: str, kind: str) -> Operator | None:
    return _BY_KIND.get((api_version.rpartition("/")[0], kind))


def operator_of(owner: Owner | None) -> Operator | None:
    return operator_for(owner.api_version, owner.kind) if owner else None


def injected_gate(pod: Pod) -> str | None:
    """Return the gate that an operator's webhook gives each new pod like this one. No template shows it."""
    is_queued = KUEUE_QUEUE in pod.labels and pod.owner is not None and pod.owner.kind == "ReplicaSet"
    return _KUEUE_GATE if is_queued or pod.labels.get(KUEUE_MANAGED) == "true" else None
