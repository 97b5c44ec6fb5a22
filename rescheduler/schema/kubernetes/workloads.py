"""The built-in workloads other than Jobs: their templates, how they roll out, and whether they may surge."""

from dataclasses import replace
from sys import intern
from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.model.frozen import shared
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.quantity import scaled
from rescheduler.core.model.selectors import Selector
from rescheduler.core.model.workloads import PAUSED, ROLLING_OUT, Template, Workload
from rescheduler.schema.kubernetes.annotations import PodAnnotations, marks_of
from rescheduler.schema.kubernetes.create_failures import Failures, failure_in
from rescheduler.schema.kubernetes.fields import (
    NOTHING,
    CountOrPercentage,
    OwnedMetadata,
    is_behind,
    is_true,
    labels_of,
    namespace_of,
    owner_of,
    stand_in_uid,
    timestamp,
)
from rescheduler.schema.kubernetes.label_selectors import LabelSelectorJson, selector_of
from rescheduler.schema.kubernetes.pod_specs import SlimSpec, pod_spec_of

WorkloadAnnotations = TypedDict(
    "WorkloadAnnotations", {"rescheduler.io/surge": str, "openshift.io/deployment.phase": str}, total=False
)


class WorkloadMetadata(OwnedMetadata, TypedDict, total=False):
    generation: int
    creationTimestamp: str
    annotations: WorkloadAnnotations


class TemplateMetadata(TypedDict, total=False):
    labels: dict[str, str]
    annotations: PodAnnotations


class TemplateJson(TypedDict, total=False):
    metadata: TemplateMetadata
    spec: Required[SlimSpec]


class RollingUpdate(TypedDict, total=False):
    maxSurge: CountOrPercentage
    maxUnavailable: CountOrPercentage
    partition: int


class Strategy(TypedDict, total=False):
    type: str
    rollingUpdate: RollingUpdate


class Ordinals(TypedDict, total=False):
    start: int


class WorkloadSpec(TypedDict, total=False):
    replicas: int
    selector: LabelSelectorJson
    template: TemplateJson
    paused: bool
    minReadySeconds: int
    strategy: Strategy
    updateStrategy: Strategy
    podManagementPolicy: str
    ordinals: Ordinals


class WorkloadStatus(TypedDict, total=False):
    observedGeneration: int
    replicas: int
    updatedReplicas: int
    availableReplicas: int
    desiredNumberScheduled: int
    currentNumberScheduled: int
    conditions: Failures


class WorkloadJson(TypedDict, total=False):
    metadata: Required[WorkloadMetadata]
    spec: WorkloadSpec
    status: WorkloadStatus


class ControllerSpec(TypedDict, total=False):
    replicas: int
    selector: dict[str, str]
    template: TemplateJson
    minReadySeconds: int


class ControllerJson(TypedDict, total=False):
    """A ReplicationController, whose selector is a plain map."""

    metadata: Required[WorkloadMetadata]
    spec: ControllerSpec
    status: WorkloadStatus


def template_of(template: TemplateJson | None, namespace: str) -> Template | None:
    if template is None:
        return None
    metadata: TemplateMetadata = template.get("metadata", NOTHING)
    labels, spec = labels_of(metadata.get("labels")), template["spec"]
    asks_critical = Mark.ASKS_CRITICAL in marks_of(metadata.get("annotations", NOTHING), labels)
    return shared(Template(pod_spec_of(spec, namespace, labels), labels, spec.get("nodeName") or None, asks_critical))


def bare_workload(api_version: str, kind: str, metadata: WorkloadMetadata) -> Workload:
    """Return a workload with only the fields that its metadata gives."""
    namespace, name = namespace_of(metadata), metadata["name"]
    surge = metadata.get("annotations", NOTHING).get("rescheduler.io/surge")
    return Workload(
        intern(api_version),
        intern(kind),
        namespace,
        name,
        metadata.get("uid") or stand_in_uid(kind, namespace, name),
        owner=owner_of(metadata, namespace),
        generation=metadata.get("generation", 0),
        created=timestamp(metadata["creationTimestamp"]) if "creationTimestamp" in metadata else 0.0,
        deleting="deletionTimestamp" in metadata,
        allows_surge=None if surge is None else is_true(surge),
        surge_obstacle="it is being deleted" if "deletionTimestamp" in metadata else None,
    )


def _built_in(api_version: str, kind: str, workload: WorkloadJson | ControllerJson) -> Workload:
    bare, status = bare_workload(api_version, kind, workload["metadata"]), workload.get("status", NOTHING)
    counts_pods = bool(status.get("replicas") or status.get("currentNumberScheduled"))
    failure = failure_in(status.get("conditions", ()))
    min_ready = workload.get("spec", NOTHING).get("minReadySeconds", 0)
    return replace(bare, create_failure=failure, counts_pods=counts_pods, min_ready=min_ready)


def _replica_keeper(
    bare: Workload, replicas: int, template: TemplateJson | None, selector: Selector | None
) -> Workload:
    """Return a ReplicaSet or a ReplicationController as a workload.

    One with no replicas keeps no template or selector: it starts no pod, and a Deployment leaves ten such behind.
    """
    managed = intern(f"its {bare.owner.kind} sets its size") if bare.owner else None
    return replace(
        bare,
        replicas=replicas,
        template=template_of(template, bare.namespace) if replicas else None,
        selector=selector if replicas else None,
        surge_obstacle=bare.surge_obstacle or managed,
    )


def replica_set_of(workload: WorkloadJson) -> Workload:
    spec: WorkloadSpec = workload.get("spec", NOTHING)
    bare = _built_in("apps/v1", "ReplicaSet", workload)
    return _replica_keeper(bare, spec.get("replicas", 1), spec.get("template"), selector_of(spec.get("selector")))


def replication_controller_of(workload: ControllerJson) -> Workload:
    spec: ControllerSpec = workload.get("spec", NOTHING)
    bare = _built_in("v1", "ReplicationController", workload)
    phase = workload["metadata"].get("annotations", NOTHING).get("openshift.io/deployment.phase")
    if phase in ("New", "Pending", "Running"):  # a DeploymentConfig is rolling it out
        bare = replace(bare, surge_obstacle=ROLLING_OUT)
    selector = selector_of({"matchLabels": spec["selector"]}) if "selector" in spec else None
    return _replica_keeper(bare, spec.get("replicas", 1), spec.get("template"), selector)


def _rolling(kind: str, workload: WorkloadJson) -> tuple[Workload, WorkloadSpec]:
    spec: WorkloadSpec = workload.get("spec", NOTHING)
    bare = _built_in("apps/v1", kind, workload)
    template, selector = template_of(spec.get("template"), bare.namespace), selector_of(spec.get("selector"))
    return replace(bare, template=template, selector=selector), spec


def deployment_of(workload: WorkloadJson) -> Workload:
    deployment, spec = _rolling("Deployment", workload)
    replicas = spec.get("replicas", 1)
    strategy: Strategy = spec.get("strategy", NOTHING)
    if strategy.get("type") == "Recreate":
        surge, unavailable = 0, replicas
    else:
        update: RollingUpdate = strategy.get("rollingUpdate", NOTHING)
        surge = scaled(update.get("maxSurge", "25%"), replicas, round_up=True)
        unavailable = scaled(update.get("maxUnavailable", "25%"), replicas, round_up=False) or int(not surge)
    obstacle = PAUSED if spec.get("paused") else ROLLING_OUT if is_rolling_out(workload, replicas) else None
    return replace(
        deployment,
        replicas=replicas,
        max_surge=surge,
        max_unavailable=unavailable,
        surge_obstacle=deployment.surge_obstacle or obstacle,
    )


def is_rolling_out(deployment: WorkloadJson, replicas: int) -> bool:
    """True if `kubectl rollout status` would wait for the Deployment. False if it has no status."""
    status = deployment.get("status")
    if not status:
        return False
    updated = status.get("updatedReplicas", 0)
    return (
        is_behind(status.get("observedGeneration"), deployment["metadata"].get("generation"))
        or updated < max(replicas, status.get("replicas", 0))
        or updated > status.get("availableReplicas", 0)
    )


def stateful_set_of(workload: WorkloadJson) -> Workload:
    stateful_set, spec = _rolling("StatefulSet", workload)
    replicas = spec.get("replicas", 1)
    update: RollingUpdate = spec.get("updateStrategy", NOTHING).get("rollingUpdate", NOTHING)
    return replace(
        stateful_set,
        replicas=replicas,
        max_unavailable=max(1, scaled(update.get("maxUnavailable", 1), replicas, round_up=False)),
        ordered=spec.get("podManagementPolicy") != "Parallel",
        first_ordinal=spec.get("ordinals", NOTHING).get("start", 0),
        partition=update.get("partition", 0),
        surge_obstacle="a StatefulSet's spare is no substitute for another of its pods",
    )


def daemon_set_of(workload: WorkloadJson) -> Workload:
    daemon_set, spec = _rolling("DaemonSet", workload)
    wanted = workload.get("status", NOTHING).get("desiredNumberScheduled")
    nodes = max(1, wanted or 1)
    update: RollingUpdate = spec.get("updateStrategy", NOTHING).get("rollingUpdate", NOTHING)
    surges = scaled(update.get("maxSurge", 0), nodes, round_up=True) > 0
    return replace(
        daemon_set,
        wanted_now=wanted,
        max_surge=int(surges),
        max_unavailable=0 if surges else max(1, scaled(update.get("maxUnavailable", 1), nodes, round_up=True)),
        surge_obstacle="a DaemonSet has no spares",
    )


def unreadable_workload(api_version: str, kind: str, remains: WorkloadJson) -> Workload:
    """Return a stand-in that never surges and, if it is a Job, survives no eviction.

    It still links its pods to their top owner.
    """
    bare = bare_workload(api_version, kind, remains["metadata"])
    return replace(
        bare,
        surge_obstacle="it cannot be read",
        failures_left=0 if kind == "Job" else None,
        ordered=kind == "StatefulSet",
    )
