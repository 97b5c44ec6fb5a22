"""Custom resources that own pods: those with a number of replicas, and KubeVirt's virtual machines.

A rollout is recognised by an object's fields, never by its kind. So any resource that follows the conventions of a
Deployment, an Argo Rollout or a DeploymentConfig works without code of its own.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Annotated, Required

from pydantic import Field, OnErrorOmit, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from rescheduler.core.model.operators import Pods, operator_for
from rescheduler.core.model.workloads import NO_SUBSTITUTE, PAUSED, ROLLING_OUT, Workload
from rescheduler.schema.kubernetes.fields import NOTHING, Condition, Json, find_condition, is_behind
from rescheduler.schema.kubernetes.validation import validated
from rescheduler.schema.kubernetes.workloads import Ordinals, WorkloadMetadata, bare_workload

HOST_MODEL = "host-model"


class Cpu(TypedDict, total=False):
    model: str


class Domain(TypedDict, total=False):
    cpu: Cpu


class CustomSpec(TypedDict, total=False):
    replicas: int  # from wherever the resource keeps its size
    ordinals: OnErrorOmit[Ordinals]
    reserveOrdinals: OnErrorOmit[list[int | Annotated[str, Field(pattern=r"^[0-9]{1,10}(-[0-9]{1,10})?$")]]]
    domain: OnErrorOmit[Domain]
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


def with_its_size(item: Json) -> Json:
    """Return the object with `spec.replicas`, if the table of operators says that another field has its size."""
    operator, spec = operator_for(str(item.get("apiVersion")), str(item.get("kind"))), item.get("spec")
    if operator is None or not isinstance(spec, dict) or operator.size_field not in spec:
        return item
    return item | {"spec": spec | {"replicas": spec[operator.size_field]}}


def slim_custom_owner(item: Json) -> CustomOwnerJson | None:
    """Return the fields that we read, or None unless the object is valid and has `spec.replicas` or is a machine."""
    try:
        owner = validated(_model(), with_its_size(item))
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
    spec, operator = owner["spec"], operator_for(bare.api_version, bare.kind)
    no_substitute = NO_SUBSTITUTE if operator and operator.pods is Pods.MADE_AGAIN else None
    return replace(
        bare,
        replicas=spec["replicas"],
        ordered=bare.kind == "StatefulSet" and spec.get("podManagementPolicy") != "Parallel",
        first_ordinal=spec.get("ordinals", NOTHING).get("start", 0),
        reserved_ordinals=_merged(spec.get("reserveOrdinals", ())),
        min_ready=spec.get("minReadySeconds", 0),
        surge_obstacle=bare.surge_obstacle or no_substitute or _obstacle(owner),
    )


def _merged(reserved: Iterable[int | str]) -> tuple[range, ...]:
    """Return ordinals, and spans such as `3-5`, as sorted ranges that do not overlap."""
    spans = (([each] if isinstance(each, int) else list(map(int, each.split("-")))) for each in reserved)
    merged: list[range] = []
    for first, last in sorted((span[0], span[-1]) for span in spans):
        if rest := range(max(first, merged[-1].stop) if merged else first, last + 1):
            merged.append(rest)
    return tuple(merged)


def _machine(bare: Workload, machine: CustomOwnerJson) -> Workload:
    """Return the machine as a workload, with its eviction strategy read as KubeVirt's eviction webhook reads it.

    A spare helps only a machine that an eviction would simply stop, so any other gets a surge obstacle.
    """
    condition = find_condition(machine.get("status", NOTHING).get("conditions", ()), "LiveMigratable")
    migratable = condition is not None and condition["status"] == "True"
    match machine["spec"].get("evictionStrategy"):
        case "LiveMigrate" | "LiveMigrateIfPossible" if migratable:
            model = machine["spec"].get("domain", NOTHING).get("cpu", NOTHING).get("model", HOST_MODEL)
            instead = "a machine that can migrate is migrated instead"
            return replace(bare, migrates=True, has_named_cpu=model != HOST_MODEL, surge_obstacle=instead)
        case "LiveMigrate":
            refused = "its machine must migrate and cannot, so KubeVirt refuses an eviction"
            return replace(bare, cannot_be_evicted=True, surge_obstacle=refused)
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
