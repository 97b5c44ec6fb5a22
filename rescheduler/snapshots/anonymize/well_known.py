"""Names that mean the same in every cluster, and so are kept. They identify nobody, and plans depend on many."""

import re
from collections.abc import Container

from rescheduler.core.eviction.groups import RAY_CLUSTER, RAY_HEAD
from rescheduler.core.eviction.usable_nodes import GOING_AWAY
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.operators import KUEUE_MANAGED, KUEUE_POD_SET, KUEUE_QUEUE, OPERATORS
from rescheduler.core.model.pods import POD_INDEX
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.annotations import MARKING_LABELS
from rescheduler.schema.kubernetes.containers import NODE_FEATURES
from rescheduler.schema.kubernetes.custom_owners import HOST_MODEL
from rescheduler.schema.kubernetes.groups import GROUP_KEYS
from rescheduler.schema.kubernetes.jobs import ENDING_CONDITIONS
from rescheduler.schema.kubernetes.nodes import NAMESPACE_NAME, POD_SECURITY, POD_SECURITY_VERSION
from rescheduler.schema.kubernetes.pod_security import BASELINE_CAPABILITIES, SAFE_PROFILES, SAFE_SYSCTLS, SELINUX_TYPES
from rescheduler.schema.kubernetes.pod_volumes import INJECTED_SIDECARS
from rescheduler.schema.kubernetes.pods import AFTER_ADMISSION, REJECTED
from rescheduler.schema.kubernetes.storage import MIGRATED_PROVISIONERS
from rescheduler.schema.kubernetes.webhooks import POD_RESOURCES


def _under(prefix: str, names: str) -> set[str]:
    return {f"{prefix}/{name}" for name in names.split()}


# Their values are kept too.
OPEN_KEYS = {*_under("kubernetes.io", "os arch"), POD_INDEX, POD_SECURITY, POD_SECURITY_VERSION}
KEYS = {
    HOSTNAME,
    NAMESPACE_NAME,
    *OPEN_KEYS,
    *MARKING_LABELS,
    *GROUP_KEYS,
    RAY_HEAD[0],
    RAY_CLUSTER,
    *_under("topology.kubernetes.io", "zone region"),
    *_under("failure-domain.beta.kubernetes.io", "zone region"),
    *_under("node-role.kubernetes.io", "control-plane master"),
    *_under("node.kubernetes.io", "instance-type not-ready unreachable unschedulable network-unavailable"),
    *_under("node.kubernetes.io", "disk-pressure memory-pressure pid-pressure out-of-service"),
    *GOING_AWAY,
    KUEUE_MANAGED,
    KUEUE_POD_SET,
    KUEUE_QUEUE,
    "DeletionCandidateOfClusterAutoscaler",
    "CriticalAddonsOnly",
    "pod-template-hash",
    "controller-revision-hash",
}
RESOURCE = re.compile(
    r"cpu|memory|pods|count/pods|storage|ephemeral-storage|hugepages-\d+[KMG]i"
    r"|(nvidia|amd)\.com/gpu|nvidia\.com/mig-\dg\.\d+gb|google\.com/tpu"
)
_GROUPS = {*(each.group for each in kinds.SOURCES), *(each.group for each in OPERATORS)}
_GROUPS |= {"argoproj.io", "apps.openshift.io", "keda.sh"}
API_VERSION = re.compile(rf"(({'|'.join(map(re.escape, sorted(_GROUPS)))})/)?v\d((alpha|beta)\d)?")
_KINDS = {source.name for source in kinds.SOURCES} | {
    "ConfigMap", "CronJob", "DeploymentConfig", "Rollout", "ScaledObject",
    "VirtualMachine", "VirtualMachineInstanceReplicaSet", *(each.kind for each in OPERATORS),
}  # fmt: skip
DRIVERS = {"kubernetes.io/no-provisioner", *MIGRATED_PROVISIONERS, *MIGRATED_PROVISIONERS.values()}

# Fields that the API limits to its own words, to quantities or to times.
PLAIN_FIELDS = frozenset({
    "accessModes", "action", "creationTimestamp", "deletionTimestamp", "effect", "lastTransitionTime", "maxSurge",
    "maxUnavailable", "maximumVolumeSize", "medium", "minAvailable", "nodeAffinityPolicy", "nodeTaintsPolicy",
    "operator", "phase", "podReplacementPolicy", "preemptionPolicy", "protocol", "restartPolicy", "scopeName", "scopes",
    "status", "unhealthyPodEvictionPolicy", "volumeBindingMode", "volumeMode", "whenUnsatisfiable",
    "podManagementPolicy", "startTime", "lastTimestamp", "failurePolicy", "operations", "scope", "procMount",
    "reserveOrdinals",
})  # fmt: skip

# Fields that can hold anything, with the values that we give a meaning.
VALUES: dict[str, Container[str]] = {
    "kind": _KINDS,
    "evictionStrategy": {"None", "LiveMigrate", "LiveMigrateIfPossible", "External"},
    "declaredFeatures": NODE_FEATURES,
    "hostIP": {"0.0.0.0"},
    "model": {HOST_MODEL},
    "apiGroups": {"*"},
    "resources": POD_RESOURCES,
    "add": BASELINE_CAPABILITIES,
    "drop": {"ALL"},
    "provisioner": DRIVERS,
    "driver": DRIVERS,
    "attacher": DRIVERS,
    "reason": {
        "Unschedulable", "SchedulingGated", "Infeasible", "Deferred", "PreemptionByScheduler", "FailedCreate",
        "ReplicaSetCreateError", "ContainerCreating", "PodInitializing", "CrashLoopBackOff", "ImagePullBackOff",
        "ErrImagePull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError", "RunContainerError",
        "Error", "OOMKilled", "ErrImageNeverPull", "SyncFailed", "TopologyAffinityError", "UnexpectedAdmissionError",
        "OutOfcpu", "OutOfmemory", "OutOfpods", *AFTER_ADMISSION,
    },
    "type": {
        "Ready", "ContainersReady", "PodScheduled", "PodResizePending", "DisruptionTarget", *ENDING_CONDITIONS,
        "Recreate", "RollingUpdate", "OnDelete", "Container", "Pod", "LiveMigratable", "DiskPressure", "PIDPressure",
        "ReplicaFailure", "Progressing", "Socket", *SAFE_PROFILES, *SELINUX_TYPES,
    },
}  # fmt: skip
# All that is kept of a message: the words that tell its kind.
MESSAGES = ("exceeded quota", "failed quota", "no PriorityClass", "denied", REJECTED)
# Fields in which these values of `name` are kept.
NAMES_IN: dict[str, Container[str]] = {
    "containers": INJECTED_SIDECARS,
    "initContainers": INJECTED_SIDECARS,
    "containerStatuses": INJECTED_SIDECARS,
    "initContainerStatuses": INJECTED_SIDECARS,
    "drivers": DRIVERS,
    "os": {"linux", "windows"},
    "sysctls": SAFE_SYSCTLS.keys(),
}
