"""Pods and their priority classes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from sys import intern
from typing import Annotated, Required

from pydantic import AfterValidator
from typing_extensions import TypedDict

from rescheduler.core.model.devices import EXTENDED
from rescheduler.core.model.frozen import EMPTY, FrozenMap, shared
from rescheduler.core.model.pods import Mark, Pod, PodSpec, PriorityClass, Rejections, Trouble
from rescheduler.core.model.resources import Resources
from rescheduler.schema.kubernetes.annotations import INDEX_FAILURES, PodAnnotations, marks_of, protected_for
from rescheduler.schema.kubernetes.containers import ContainerState
from rescheduler.schema.kubernetes.fields import (
    NOTHING,
    Condition,
    Json,
    Metadata,
    OwnedMetadata,
    WholeNumber,
    labels_of,
    namespace_of,
    owner_of,
    stand_in_uid,
    timestamp,
)
from rescheduler.schema.kubernetes.groups import group_of
from rescheduler.schema.kubernetes.pod_specs import SlimSpec, pod_spec_of
from rescheduler.schema.kubernetes.resizes import ResizeStatus, resized_requests

FINISHED = ("Succeeded", "Failed")
REJECTED = "Pod was rejected"  # how a kubelet's message begins. Under pressure, its reason is only "Evicted"
# Why a pod that was admitted fails. Any other reason is a kubelet's for rejecting it.
AFTER_ADMISSION = ("Evicted", "DeadlineExceeded", "Terminated", "Shutdown", "NodeShutdown", "NodeLost", "Preempting")


class PodMetadata(OwnedMetadata, TypedDict, total=False):
    labels: dict[str, str]
    annotations: PodAnnotations
    creationTimestamp: str


class MadeClaim(TypedDict, total=False):
    name: str
    resourceClaimName: str


class PodStatus(ResizeStatus, TypedDict, total=False):
    phase: str
    reason: str
    message: Annotated[str, AfterValidator(lambda text: REJECTED if text.startswith(REJECTED) else "")]
    conditions: list[Condition]
    nominatedNodeName: str
    startTime: str
    resourceClaimStatuses: list[MadeClaim]
    extendedResourceClaimStatus: MadeClaim


class PodJson(TypedDict, total=False):
    metadata: Required[PodMetadata]
    spec: Required[SlimSpec]
    status: PodStatus


class PriorityClassJson(TypedDict, total=False):
    metadata: Required[Metadata]
    value: WholeNumber
    preemptionPolicy: str
    globalDefault: bool


def pod_of(pod: PodJson, minor_version: int) -> Pod | None:
    """Return the pod's value, or None if it has finished and so occupies nothing.

    A bound pod with no status counts as running and Ready.
    """
    metadata, written = pod["metadata"], pod["spec"]
    status: PodStatus = pod.get("status", NOTHING)
    node = written.get("nodeName")
    phase = status.get("phase") or ("Running" if node else "Pending")
    if phase in FINISHED:
        return None
    namespace, name, labels = namespace_of(metadata), metadata["name"], labels_of(metadata.get("labels"))
    annotations: PodAnnotations = metadata.get("annotations", NOTHING)
    marks = marks_of(annotations, labels)
    if "workloadRef" in written or "schedulingGroup" in written:
        marks |= Mark.GANG
    owner = owner_of(metadata, namespace)
    if owner and owner.kind == "VirtualMachineInstance":
        marks |= Mark.MACHINE
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    created = timestamp(metadata["creationTimestamp"]) if "creationTimestamp" in metadata else 0.0
    start_time = timestamp(status["startTime"]) if "startTime" in status else None
    opt_out = protected_for(annotations, labels)
    if "DisruptionTarget" in conditions and _is_preemption(conditions["DisruptionTarget"]):
        marks |= Mark.PREEMPTED
    spec = pod_spec_of(written, namespace, labels)
    ready = conditions["Ready"]["status"] == "True" if "Ready" in conditions else phase == "Running"
    ready_at = conditions.get("Ready", NOTHING).get("lastTransitionTime")
    is_in_trouble = node and (not ready or "PodResizePending" in conditions)
    return Pod(
        uid=metadata.get("uid") or stand_in_uid("Pod", namespace, name),
        namespace=namespace,
        name=name,
        spec=spec,
        labels=labels,
        node=intern(node) if node else None,
        owner=owner,
        marks=marks,
        created=created,
        started=phase != "Pending",
        ready=ready,
        ready_since=timestamp(ready_at) if ready and ready_at else 0.0,
        start_time=start_time,
        protected_until=opt_out and (math.inf if start_time is None else start_time + opt_out),
        unschedulable_since=None if node else _unschedulable_since(conditions, created),
        nominated_node=None if node else status.get("nominatedNodeName") or None,
        deletion_deadline=timestamp(metadata["deletionTimestamp"]) if "deletionTimestamp" in metadata else None,
        resized=resized_of(pod, spec, minor_version),
        index_failures=int(annotations.get(INDEX_FAILURES, "0")),
        trouble=_trouble(status, conditions, start_time or created, ready=ready) if is_in_trouble else None,
        made_claims=_made_claims(status),
        group=group_of(namespace, labels, annotations, written.get("schedulingGroup") or written.get("workloadRef")),
    )


def _made_claims(status: PodStatus) -> FrozenMap[str]:
    made = status.get("resourceClaimStatuses", ())
    names = {each.get("name", ""): each["resourceClaimName"] for each in made if "resourceClaimName" in each}
    if "extendedResourceClaimStatus" in status:  # an older snapshot has it empty
        names[EXTENDED] = status["extendedResourceClaimStatus"].get("resourceClaimName", "")
    return FrozenMap(names) if names else EMPTY


def is_rejected(pod: Json) -> bool:
    """True if a kubelet has rejected the pod. This works on any dict, so that other pods need no second validation."""
    status = pod.get("status")
    if not (isinstance(status, dict) and status.get("phase") == "Failed" and (reason := status.get("reason"))):
        return False
    return reason not in AFTER_ADMISSION or (reason == "Evicted" and str(status.get("message")).startswith(REJECTED))


def rejection_of(pod: PodJson) -> Rejections | None:
    """Return the rejection of a pod that `is_rejected`, since its kubelet may reject the owner's next pod too."""
    metadata, node = pod["metadata"], pod["spec"].get("nodeName")
    owner = owner_of(metadata, namespace_of(metadata))
    if owner is None or not node or "creationTimestamp" not in metadata:
        return None
    made = timestamp(metadata["creationTimestamp"]), metadata.get("uid") or metadata["name"]
    return Rejections(owner.uid, intern(node), pod["status"]["reason"], (made,))


def _trouble(status: PodStatus, conditions: Mapping[str, Condition], began: float, *, ready: bool) -> Trouble:
    """Return since when, and why, a bound pod is not Ready or waits for a resize.

    An init container's reason comes first, since the others only say that they wait for it.
    """
    statuses = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    reasons = (_why_not_running(each.get("state", NOTHING)) for each in statuses)
    since = conditions.get("PodResizePending" if ready else "Ready", NOTHING).get("lastTransitionTime")
    resize = conditions.get("PodResizePending", NOTHING).get("reason")
    return Trouble(timestamp(since) if since else began, next(filter(None, reasons), None), resize)


def _why_not_running(state: ContainerState) -> str | None:
    """Return why the container waits or has failed. One in a crash loop shows as each in turn."""
    if state.get("terminated", NOTHING).get("exitCode"):
        return state["terminated"].get("reason", "Error")
    return state["waiting"].get("reason") if "waiting" in state else None


def _is_preemption(disruption: Condition) -> bool:
    return (disruption["status"], disruption.get("reason")) == ("True", "PreemptionByScheduler")


def _unschedulable_since(conditions: Mapping[str, Condition], created: float) -> float | None:
    scheduled = conditions.get("PodScheduled")
    if scheduled is None or (scheduled["status"], scheduled.get("reason")) != ("False", "Unschedulable"):
        return None
    return timestamp(scheduled["lastTransitionTime"]) if "lastTransitionTime" in scheduled else created


def resized_of(pod: PodJson, spec: PodSpec, minor_version: int) -> Resources | None:
    """Return what the pod occupies on this version of Kubernetes, or None if that is what its `spec` asks for."""
    status: PodStatus = pod.get("status", NOTHING)
    if not ("containerStatuses" in status or "initContainerStatuses" in status or "resources" in status):
        return None
    pending = [each.get("reason") for each in status.get("conditions", ()) if each["type"] == "PodResizePending"]
    requests = resized_requests(pod["spec"], spec.requests, status, minor_version, infeasible="Infeasible" in pending)
    return None if requests == spec.requests else requests


def unreadable_pod(remains: PodJson) -> Pod | None:
    """Return a stand-in that stays on the pod's node and makes that node's free room unknown."""
    pod = pod_of({**remains, "spec": {**remains.get("spec", NOTHING), "containers": []}}, 0)
    if pod is None:
        return None
    spec = shared(replace(pod.spec, unmodelled="a field that cannot be read"))
    return replace(pod, spec=spec, marks=pod.marks | Mark.UNREADABLE)


def priority_class_of(priority_class: PriorityClassJson) -> PriorityClass:
    return PriorityClass(
        priority_class["metadata"]["name"],
        priority_class.get("value", 0),
        may_preempt=priority_class.get("preemptionPolicy") != "Never",
        is_default=priority_class.get("globalDefault", False),
    )
