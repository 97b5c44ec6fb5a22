"""The Job that runs a drain's placeholders, and their PriorityClass, as JSON."""

from collections.abc import Iterable, Sequence

from rescheduler.core.drain.placeholders import Placeholder
from rescheduler.core.model.nodes import Toleration
from rescheduler.core.model.pods import PLACEHOLDER, AffinityTerm
from rescheduler.core.model.resources import CPU, MEMORY
from rescheduler.core.model.selectors import Requirement, Selector
from rescheduler.schema.kubernetes.fields import Json

FOR_NODES = f"{PLACEHOLDER}-for"  # the annotation that names the drained nodes, with commas between
_KEEPS_ITS_NODE = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
_NEVER_COMPLETE = 1_000_000
_RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 65535,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def metadata_for(name: str, nodes: Sequence[str]) -> Json:
    return {"name": name, "labels": {PLACEHOLDER: "true"}, "annotations": {FOR_NODES: ",".join(nodes)}}


def priority_class(metadata: Json, value: int) -> Json:
    fields = {"value": value, "preemptionPolicy": "Never", "description": "Removed when its drain ends."}
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, **fields}


def job(metadata: Json, template: Json, pods: int, lifetime: int) -> Json:
    """Return a Job that keeps so many pods, and that is deleted with them once its time is up."""
    spec = {"parallelism": pods, "completions": _NEVER_COMPLETE, "template": template}
    expiry = {"activeDeadlineSeconds": lifetime, "ttlSecondsAfterFinished": 0}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec | expiry}


def pod_template(shape: Placeholder, image: str, class_name: str | None) -> Json:
    """Return the template of the placeholder's pods, which the `restricted` level admits.

    Limits equal requests, as extended resources require. An explicit zero keeps a LimitRange's default out.
    """
    amounts = {name: f"{amount}m" if name == CPU else str(amount) for name, amount in shape.requests.items()}
    amounts = {CPU: "0", MEMORY: "0"} | amounts
    container = {"name": "placeholder", "image": image, "command": ["sleep", str(2**31 - 1)]}
    container_rules = {"resources": {"requests": amounts, "limits": amounts}, "securityContext": _RESTRICTED}
    required, terms = "requiredDuringSchedulingIgnoredDuringExecution", shape.node_affinity
    node_terms = {"nodeSelectorTerms": [_expressions(each.labels) for each in terms or ()]}
    return {
        "metadata": {"labels": {PLACEHOLDER: shape.group}, "annotations": _KEEPS_ITS_NODE},
        "spec": {
            "containers": [container | container_rules],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "priorityClassName": class_name,
            "schedulerName": shape.scheduler,
            "nodeName": shape.node,
            "nodeSelector": dict(shape.node_selector),
            "tolerations": list(map(_toleration, shape.tolerations)),
            "affinity": {
                "nodeAffinity": {required: node_terms} if terms else None,
                "podAntiAffinity": {required: list(map(_term, shape.anti_affinity))},
            },
        },
    }


def _expressions(requirements: Iterable[Requirement]) -> Json:
    listed = [{"key": each.key, "operator": each.operator, "values": list(each.values)} for each in requirements]
    return {"matchExpressions": listed}


def _selector(selector: Selector | None) -> Json | None:
    return _expressions(selector.requirements) if selector else None


def _term(term: AffinityTerm) -> Json:
    return {
        "topologyKey": term.topology_key,
        "labelSelector": _selector(term.selector),
        "namespaces": list(term.namespaces),
        "namespaceSelector": _selector(term.namespace_selector),
    }


def _toleration(toleration: Toleration) -> Json:
    operator = "Exists" if toleration.value is None else "Equal"
    return {"key": toleration.key, "operator": operator, "value": toleration.value, "effect": toleration.effect}
