"""The pods and claims that a workload's controller would create, as JSON."""

from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, tolerates
from rescheduler.core.model.pods import POD_INDEX
from rescheduler.core.model.selectors import Selector
from rescheduler.core.model.workloads import Workload
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.pod_specs import pod_spec_of

_NEW_REVISION = "added"
_DAEMONS_TOLERATE = {
    "not-ready": NO_EXECUTE,
    "unreachable": NO_EXECUTE,
    "disk-pressure": NO_SCHEDULE,
    "memory-pressure": NO_SCHEDULE,
    "pid-pressure": NO_SCHEDULE,
    "unschedulable": NO_SCHEDULE,
}


class NewPod(NamedTuple):
    """A pod that a controller would create, with the claims that it would create for that pod."""

    pod: Json
    claims: list[Json]


def new_pods(workload: Workload, claim_templates: list[Json], template: Json, cluster: Cluster) -> Iterator[NewPod]:
    """Yield the pods that the workload would create. Only a StatefulSet has `claim_templates`."""
    if workload.kind == "DaemonSet":
        yield from (NewPod(pod, []) for pod in _daemons(workload, template, cluster))
    elif workload.kind == "StatefulSet":
        yield from _stateful_pods(workload, claim_templates, template)
    else:
        labels = {
            "Deployment": {"pod-template-hash": _NEW_REVISION},
            "Job": {"job-name": workload.name, "batch.kubernetes.io/job-name": workload.name},
        }.get(workload.kind, {})
        for number in range(1, (workload.replicas or 0) + 1):
            yield NewPod(_pod(workload, template, f"{workload.name}-new-{number}", labels), [])


def _pod(workload: Workload, template: Json, name: str, labels: dict[str, str]) -> Json:
    pod = deepcopy(template)
    metadata = pod.setdefault("metadata", {})
    owner = {"apiVersion": workload.api_version, "kind": workload.kind, "name": workload.name, "uid": workload.uid}
    metadata |= {"name": name, "namespace": workload.namespace, "ownerReferences": [owner | {"controller": True}]}
    metadata["labels"] = metadata.get("labels", {}) | labels
    return pod


def _stateful_pods(workload: Workload, claim_templates: list[Json], template: Json) -> Iterator[NewPod]:
    for ordinal in workload.ordinals():
        name = f"{workload.name}-{ordinal}"
        labels = {
            "controller-revision-hash": _NEW_REVISION,
            "statefulset.kubernetes.io/pod-name": name,
            POD_INDEX: str(ordinal),
        }
        pod, claims = _pod(workload, template, name, labels), []
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
        for claim in claim_templates:
            volume = claim["metadata"]["name"]
            volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
            metadata = claim["metadata"] | {"name": f"{volume}-{name}", "namespace": workload.namespace}
            claims.append({"metadata": metadata, "spec": claim["spec"]})
        pod["spec"]["volumes"] = list(volumes.values())
        yield NewPod(pod, claims)


def _daemons(workload: Workload, template: Json, cluster: Cluster) -> Iterator[Json]:
    """Yield a pod for each node that the DaemonSet would run on, with the tolerations that its controller adds."""
    template = deepcopy(template)
    written = template["spec"]
    conditions = _DAEMONS_TOLERATE | ({"network-unavailable": NO_SCHEDULE} if written.get("hostNetwork") else {})
    written["tolerations"] = written.get("tolerations", []) + [
        {"key": f"node.kubernetes.io/{condition}", "operator": "Exists", "effect": effect}
        for condition, effect in conditions.items()
    ]
    spec, nodes = pod_spec_of(written, workload.namespace, {}), cluster.nodes
    chosen = nodes.selected_by(spec.node_affinity) & nodes.meeting(Selector.of(spec.node_selector).requirements)
    for state in sorted(nodes.states(chosen), key=lambda state: state.name):
        taints = (taint for taint in state.node.taints if taint.effect != PREFER_NO_SCHEDULE)
        if written.get("nodeName") in (None, state.name) and all(tolerates(spec.tolerations, each) for each in taints):
            labels = {"controller-revision-hash": _NEW_REVISION}
            pod = _pod(workload, template, f"{workload.name}-{state.name}", labels)
            tie_to_node(pod["spec"], state.name)
            yield pod


def tie_to_node(spec: Json, node: str) -> None:
    """Replace the spec's required node affinity with one for this node alone, as the DaemonSet controller does."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": [term]}
