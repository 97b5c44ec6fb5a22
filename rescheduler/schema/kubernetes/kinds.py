"""The kinds of object that we read: where each is listed, and what it becomes.

The controller's watches and the snapshot recorder both work from this table, so they cannot come to differ.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

from pydantic import TypeAdapter, ValidationError

from rescheduler.core.index.cluster import ASSUMED_MINOR_VERSION, Value
from rescheduler.core.model import storage as disks
from rescheduler.core.model.admission import LimitRange, MutatingWebhooks, Service, ValidatingWebhooks
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.devices import ClaimTemplate, DeviceClaim, DeviceClass, ResourceSlice
from rescheduler.core.model.nodes import Namespace, Node
from rescheduler.core.model.pods import Pod, PriorityClass, Rejections
from rescheduler.core.model.workloads import Autoscaler, Quota, Workload
from rescheduler.schema.kubernetes import (
    admission,
    autoscalers,
    budgets,
    create_failures,
    devices,
    jobs,
    nodes,
    pods,
    quotas,
    storage,
    webhooks,
    workloads,
)
from rescheduler.schema.kubernetes.fields import DEFAULT_NAMESPACE, Json, stand_in_uid
from rescheduler.schema.kubernetes.validation import UNREADABLE, describe, remains_of, validated


class Parsed(NamedTuple):
    value: Value | None  # None: nothing to keep, as for a finished pod
    warning: str | None = None  # the object could not be read, and `value` is a safe stand-in


class Fallback(NamedTuple):
    """What replaces an object that cannot be read, and the words in which the warning says so."""

    stand_in: Callable[[Any], Value | None]
    consequence: str


@dataclass(frozen=True, eq=False)
class Source:
    """A kind that a snapshot records."""

    api_version: str
    name: str
    resource: str
    model: type
    namespaced: bool = field(default=True, kw_only=True)
    params: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # for lists and watches

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def path(self) -> str:
        return self.path_in(None)

    def path_in(self, namespace: str | None) -> str:
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/{'apis' if self.group else 'api'}/{self.api_version}{scope}/{self.resource}"

    @cached_property
    def _adapter(self) -> TypeAdapter[Json]:
        return TypeAdapter(self.model)

    def checked(self, item: Json) -> Json:
        """Return the object validated and cut down to the fields that we read. Raises ValueError."""
        if UNREADABLE in item:
            raise ValueError("it could not be read when it was recorded")
        return validated(self._adapter, item)

    def slim(self, item: Json) -> Json:
        """Return what a snapshot keeps of the object. Readable or not, it parses to the same value as the original."""
        try:
            return validated(self._adapter, item)
        except ValidationError:
            return remains_of(item)

    def title(self, item: Json) -> str:
        """Return the object's name for a message, such as `Pod shop/web-1`."""
        return f"{self.name} {self._key(remains_of(item)['metadata'])}"

    def _key(self, metadata: Json) -> str:
        name: str = metadata["name"]
        return f"{metadata.get('namespace') or DEFAULT_NAMESPACE}/{name}" if self.namespaced else name


@dataclass(frozen=True, eq=False)
class Kind(Source):
    """A kind that becomes a value in the cluster."""

    value_type: type[Value]
    convert: Callable[..., Value | None]
    fallback: Fallback = field(default=Fallback(lambda _: None, "it is left out"), kw_only=True)
    by_version: bool = field(default=False, kw_only=True)  # `convert` also takes the server's minor version

    def parse(self, item: Json, minor_version: int = ASSUMED_MINOR_VERSION) -> Parsed:
        """Return the object's value or, if it cannot be read, the fallback's stand-in and a warning.

        This never raises: one bad object must not stop anything, nor make its node look emptier.
        """
        try:
            checked = self.checked(item)
            return Parsed(self.convert(checked, minor_version) if self.by_version else self.convert(checked))
        except ValueError as error:
            warning = f"{self.title(item)} cannot be read ({describe(error)}), so {self.fallback.consequence}"
            return Parsed(self.fallback.stand_in(remains_of(item)), warning)

    def identity(self, item: Json) -> str:
        """Return the key under which the cluster holds the object's value."""
        metadata = remains_of({"metadata": item.get("metadata")})["metadata"]
        if self.value_type not in (Pod, Workload):
            return self._key(metadata)
        namespace = metadata.get("namespace") or DEFAULT_NAMESPACE
        return metadata.get("uid") or stand_in_uid(self.name, namespace, metadata["name"])


def _workload(api_version: str, name: str, model: type, convert: Callable[[Any], Workload]) -> Kind:
    consequence = "none of its pods is evicted" if name == "Job" else "its pods are taken to be their own template"
    fallback = Fallback(partial(workloads.unreadable_workload, api_version, name), consequence)
    return Kind(api_version, name, f"{name.lower()}s", model, Workload, convert, fallback=fallback)


DRA = "resource.k8s.io/v1"  # from Kubernetes 1.34, unless it is turned off
_STORAGE, _ADMISSION = "storage.k8s.io/v1", "admissionregistration.k8s.io/v1"
# fmt: off
NODE = Kind(
    "v1", "Node", "nodes", nodes.NodeJson, Node, nodes.node_of, namespaced=False,
    fallback=Fallback(nodes.unreadable_node, "it counts as not Ready"),
)
POD = Kind(
    "v1", "Pod", "pods", pods.PodJson, Pod, pods.pod_of, by_version=True,
    params={"fieldSelector": "status.phase!=Succeeded"},  # failed pods show what a kubelet rejects
    fallback=Fallback(pods.unreadable_pod, "it is left alone and no plan relies on its node"),
)
BUDGET = Kind(
    "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", budgets.BudgetJson, Budget, budgets.budget_of,
    fallback=Fallback(budgets.unreadable_budget, "it protects every pod of its namespace"),
)
NAMESPACE = Kind(
    "v1", "Namespace", "namespaces", nodes.NamespaceJson, Namespace, nodes.namespace_value, namespaced=False,
    fallback=Fallback(nodes.namespace_value, "only its sound labels count"),
)
PRIORITY_CLASS = Kind(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", pods.PriorityClassJson, PriorityClass,
    pods.priority_class_of, namespaced=False,
)
REPLICA_SET = _workload("apps/v1", "ReplicaSet", workloads.WorkloadJson, workloads.replica_set_of)
DEPLOYMENT = _workload("apps/v1", "Deployment", workloads.WorkloadJson, workloads.deployment_of)
STATEFUL_SET = _workload("apps/v1", "StatefulSet", workloads.WorkloadJson, workloads.stateful_set_of)
DAEMON_SET = _workload("apps/v1", "DaemonSet", workloads.WorkloadJson, workloads.daemon_set_of)
JOB = _workload("batch/v1", "Job", jobs.JobJson, jobs.job_of)
REPLICATION_CONTROLLER = _workload(
    "v1", "ReplicationController", workloads.ControllerJson, workloads.replication_controller_of
)
CLAIM = Kind(
    "v1", "PersistentVolumeClaim", "persistentvolumeclaims", storage.ClaimJson, disks.VolumeClaim, storage.claim_of
)
VOLUME = Kind(
    "v1", "PersistentVolume", "persistentvolumes", storage.VolumeJson, disks.Volume, storage.volume_of,
    namespaced=False, fallback=Fallback(storage.unreadable_volume, "no pod that uses it can move"),
)
STORAGE_CLASS = Kind(
    _STORAGE, "StorageClass", "storageclasses", storage.StorageClassJson, disks.StorageClass, storage.storage_class_of,
    namespaced=False,
)
CSI_NODE = Kind(
    _STORAGE, "CSINode", "csinodes", storage.CsiNodeJson, disks.AttachLimits, storage.attach_limits_of,
    namespaced=False, fallback=Fallback(storage.unreadable_attach_limits, "no plan attaches a volume to its node"),
)
ATTACHMENT = Kind(
    _STORAGE, "VolumeAttachment", "volumeattachments", storage.AttachmentJson, disks.Attachment, storage.attachment_of,
    namespaced=False,
)
CSI_DRIVER = Kind(
    _STORAGE, "CSIDriver", "csidrivers", storage.DriverJson, disks.StorageDriver, storage.driver_of, namespaced=False,
    fallback=Fallback(storage.unreadable_driver, "a new volume of it needs a node with reported capacity"),
)
CSI_CAPACITY = Kind(
    _STORAGE, "CSIStorageCapacity", "csistoragecapacities", storage.CapacityJson, disks.StorageCapacity,
    storage.capacity_of,
)
AUTOSCALER = Kind(
    "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", autoscalers.AutoscalerJson, Autoscaler,
    autoscalers.autoscaler_of,
    fallback=Fallback(autoscalers.unreadable_autoscaler, "it is taken to scale every workload of its namespace"),
)
QUOTA = Kind(
    "v1", "ResourceQuota", "resourcequotas", quotas.QuotaJson, Quota, quotas.quota_of,
    fallback=Fallback(quotas.unreadable_quota, "it counts as full"),
)
LIMIT_RANGE = Kind(
    "v1", "LimitRange", "limitranges", admission.LimitRangeJson, LimitRange, admission.limit_range_of,
    fallback=Fallback(admission.unreadable_limit_range, "it is taken to refuse every pod"),
)
SERVICE = Kind("v1", "Service", "services", webhooks.ServiceJson, Service, webhooks.service_of)
VALIDATING_WEBHOOKS = Kind(
    _ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", webhooks.ConfigurationJson,
    ValidatingWebhooks, webhooks.validating_webhooks_of, namespaced=False,
)
MUTATING_WEBHOOKS = Kind(
    _ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", webhooks.ConfigurationJson,
    MutatingWebhooks, webhooks.mutating_webhooks_of, namespaced=False,
)
DEVICE_CLASS = Kind(
    DRA, "DeviceClass", "deviceclasses", devices.ClassJson, DeviceClass, devices.class_of, namespaced=False,
)
RESOURCE_SLICE = Kind(
    DRA, "ResourceSlice", "resourceslices", devices.SliceJson, ResourceSlice, devices.slice_of, namespaced=False,
    fallback=Fallback(lambda _: None, "no plan counts on its devices"),
)
DEVICE_CLAIM = Kind(
    DRA, "ResourceClaim", "resourceclaims", devices.DeviceClaimJson, DeviceClaim, devices.device_claim_of,
    fallback=Fallback(devices.unreadable_claim, "no plan is made for its pods"),
)
CLAIM_TEMPLATE = Kind(
    DRA, "ResourceClaimTemplate", "resourceclaimtemplates", devices.ClaimTemplateJson, ClaimTemplate,
    devices.claim_template_of, fallback=Fallback(devices.unreadable_template, "no plan is made for its pods"),
)
OF_DEVICES = (DEVICE_CLASS, RESOURCE_SLICE, DEVICE_CLAIM, CLAIM_TEMPLATE)
# Only the commands read these two.
RUNTIME_CLASS = Source("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", admission.RuntimeClassJson, namespaced=False)
EVENT = Source(
    "v1", "Event", "events", create_failures.EventJson,
    params={"fieldSelector": f"reason={create_failures.FAILED_CREATE}"},
)

KINDS = (
    NODE, POD, BUDGET, NAMESPACE, PRIORITY_CLASS,
    REPLICA_SET, DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB, REPLICATION_CONTROLLER,
    CLAIM, VOLUME, STORAGE_CLASS, CSI_NODE, ATTACHMENT, CSI_DRIVER, CSI_CAPACITY,
    AUTOSCALER, QUOTA, LIMIT_RANGE, SERVICE, VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS,
    *OF_DEVICES,
)
# fmt: on
SOURCES: tuple[Source, ...] = (*KINDS, RUNTIME_CLASS, EVENT)
_BY_NAME = {source.name: source for source in SOURCES}


def source_of(api_version: str | None, name: str) -> Source | None:
    """Return the source for this apiVersion and kind, or None if we do not read it.

    Any version matches, as does a missing apiVersion. Another group does not: Volcano has a Job, and Longhorn a Node.
    """
    source = _BY_NAME.get(name)
    if source is None or not api_version or api_version == source.api_version:
        return source
    return source if api_version.rpartition("/")[0] == source.group else None


def kind_of(api_version: str | None, name: str) -> Kind | None:
    """Like `source_of`, but only for the kinds that become values in the cluster."""
    source = source_of(api_version, name)
    return source if isinstance(source, Kind) else None


def planning_kinds(*, surge: bool, dra: bool) -> list[Kind]:
    """Return the kinds that the planner reads: the autoscalers only for a `surge`, and the devices only with `dra`."""
    return [kind for kind in KINDS if (surge or kind is not AUTOSCALER) and (dra or kind not in OF_DEVICES)]


def rejection_in(pod: Json) -> Rejections | None:
    """Return the pod's rejection by its kubelet, or None if there was none or the pod cannot be read."""
    with suppress(ValueError):
        return pods.rejection_of(cast(pods.PodJson, POD.checked(pod))) if pods.is_rejected(pod) else None
    return None
