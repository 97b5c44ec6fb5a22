"""Custom resources that own pods: those with a number of replicas, and KubeVirt's virtual machines.

A rollout is recognised by an object's fields, never by its kind. So any resource that follows the conventions of a
Deployment, an Argo Rollout or a DeploymentConfig works without code of its own.
"""

from dataclasses import replace
from functools import cache
from typing import Required

from pydantic import OnErrorOmit, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from rescheduler.core.model.workloads import PAUSED, ROLLING_OUT, Workload
from rescheduler.schema.kubernetes.fields import NOTHING, Condition, Json, find_condition, is_behind
from rescheduler.schema.kubernetes.validation import validated
from rescheduler.schema.kubernetes.workloads import WorkloadMetadata, bare_workload


class CustomSpec(TypedDict, total=False):
    replicas: int
    paused: OnErrorOmit[bool]
    minReadySeconds: OnErrorOmit[int]
    podManagementPolicy: OnErrorOmit[str]
    evictionStrategy: OnErrorOmit[str]


class CustomStatus(TypedDict, total=False):
    observedGeneration: OnErrorOmit[int]  # Argo writes it as a string, and once wrote a hash
    replicas: OnErrorOmit[int]
    updatedReplicas: OnErrorOmit[int]
    readyReplicas: OnErrorOmit[int]
    availableReplicas: OnErrorOmit[int]
    conditions: OnErrorOmit[list[OnErrorOmit[Condition]]]
    currentPodHash: OnErrorOmit[str]
    stableRS: OnErrorOmit[str]
    phase: OnErrorOmit[str]


class CustomOwnerJson(TypedDict, total=False):
    apiVersion: Required[str]
    kind: Required[str]
    metadata: Required[WorkloadMetadata]
    spec: Required[CustomSpec]
    status: OnErrorOmit[CustomStatus]


@cache
def _model() -> TypeAdapter[CustomOwnerJson]:
    return TypeAdapter(CustomOwnerJson)


def is_machine(api_version: str, kind: str) -> bool:
    """True for KubeVirt's VirtualMachineInstance."""
    return kind == "VirtualMachineInstance" and api_version.startswith("kubevirt.io/")


def slim_custom_owner(item: Json) -> CustomOwnerJson | None:
    """Return the fields that we read, or None unless the object is valid and has `spec.replicas` or is a machine."""
    try:
        owner = validated(_model(), item)
    except ValidationError:
        return None
    return owner if "replicas" in owner["spec"] or is_machine(owner["apiVersion"], owner["kind"]) else None


def parse_custom_owner(item: Json) -> Workload | None:
    """Return the object as a workload, or None if it is not a custom owner.

    Its template is not read, because nothing guarantees that it describes the pods that will be created.
    """
    owner = slim_custom_owner(item)
    if owner is None:
        return None
    bare = bare_workload(owner["apiVersion"], owner["kind"], owner["metadata"])
    if is_machine(bare.api_version, bare.kind):
        return _machine(bare, owner)
    ordered = bare.kind == "StatefulSet" and owner["spec"].get("podManagementPolicy") != "Parallel"
    return replace(
        bare,
        replicas=owner["spec"]["replicas"],
        ordered=ordered,
        min_ready=owner["spec"].get("minReadySeconds", 0),
        surge_obstacle=bare.surge_obstacle or _obstacle(owner),
    )


def _machine(bare: Workload, machine: CustomOwnerJson) -> Workload:
    """Return the machine as a workload, with its eviction strategy read as KubeVirt's eviction webhook reads it.

    A spare helps only a machine that an eviction would simply stop, so any other gets a surge obstacle.
    """
    condition = find_condition(machine.get("status", NOTHING).get("conditions", ()), "LiveMigratable")
    migratable = condition is not None and condition["status"] == "True"
    match machine["spec"].get("evictionStrategy"):
        case "LiveMigrate" | "LiveMigrateIfPossible" if migratable:
            return replace(bare, migrates=True, surge_obstacle="a machine that can migrate is migrated instead")
        case "LiveMigrate":
            return replace(bare, surge_obstacle="its machine must migrate and cannot, so KubeVirt refuses an eviction")
        case "External":
            return replace(bare, surge_obstacle="another controller handles its machine's eviction")
    return bare


def _obstacle(owner: CustomOwnerJson) -> str | None:
    """Return why the owner cannot surge now, or None if it can."""
    status: CustomStatus = owner.get("status", NOTHING)
    wanted = owner["spec"]["replicas"]
    phase = status.get("phase") if "currentPodHash" in status else None  # other resources have other phases
    if owner["spec"].get("paused") or phase == "Paused":
        return PAUSED
    if (
        is_behind(status.get("observedGeneration"), owner["metadata"].get("generation"))
        or status.get("stableRS") != status.get("currentPodHash")
        or phase not in (None, "Healthy")
        or ("updatedReplicas" in status and status["updatedReplicas"] < max(wanted, status.get("replicas", 0)))
    ):
        return ROLLING_OUT
    if status.get("availableReplicas", status.get("readyReplicas", wanted)) < wanted:
        return "some of its replicas are not available"
    return None
