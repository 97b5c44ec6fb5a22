"""Why the API server would not create a pod: by its own words where the cluster has them, and else by our model."""

import re
from enum import StrEnum
from typing import NamedTuple

from rescheduler.core.admission.limit_ranges import limit_range_refusal
from rescheduler.core.admission.pod_security import pod_security_refusal
from rescheduler.core.admission.webhooks import webhook_refusal, why_its_webhook_refuses
from rescheduler.core.eviction.quotas import quota_refusal, unmet_quota_rule
from rescheduler.core.eviction.replacement import answer_for
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of
from rescheduler.core.model.pods import Mark, Pod, PodSpec, PriorityClass

_EXCEEDED = re.compile(r"exceeded quota(?:: ([^,\s]+))?")
_SYSTEM_CLASS = "system-node-critical"  # every cluster has it, so a list of classes without it is not complete


class Lack(StrEnum):
    """Why a workload cannot make a pod. The values are stable: metrics and JSON carry them."""

    QUOTA = "quota"
    PRIORITY_CLASS = "priority_class"
    ADMISSION = "admission"
    PREDECESSOR = "predecessor"  # an earlier pod, which must be gone first
    REJECTED = "rejected"  # it makes pod after pod, and a kubelet rejects each
    UNKNOWN = "unknown"


class NotCreated(NamedTuple):
    lack: Lack
    reason: str


def why_not_admitted(pod: Pod, cluster: Cluster) -> NotCreated | None:
    """Return why the API server would not create this new pod now."""
    if refusal := why_never_admitted(pod, pod.spec, cluster):
        return refusal
    return NotCreated(Lack.QUOTA, reason) if (reason := quota_refusal(pod, cluster)) else None


def why_replacement_is_refused(pod: Pod, spec: PodSpec, cluster: Cluster) -> str | None:
    """Return, as a clause, why the pod's replacement would not be created, whatever its quota has left by then."""
    if (answer := answer_for(pod, cluster)) and answer.refusal:
        return f"the API server refuses a dry run of its replacement: {answer.refusal}"
    if not (answer and answer.overrules_the_model) and (refusal := why_never_admitted(pod, spec, cluster)):
        return refusal.reason
    if Mark.MAY_EVICT in pod.marks and (lost := why_its_webhook_refuses(pod, cluster)):
        return lost  # any other such pod is protected, or gets a spare first
    owner = controller_of(pod, cluster)
    if owner is None or (said := owner.create_failure) is None:
        return None
    if _is_a_known_shortage(said, pod.namespace, cluster):
        return None
    return f"the API server refuses the pods of its {owner.kind}: {said}"


def _is_a_known_shortage(message: str, namespace: str, cluster: Cluster) -> bool:
    """True if it tells of a full quota that we have. The model then knows better, since the pod frees its share."""
    found, names = _EXCEEDED.match(message), {each.name for each in cluster.quotas.members(namespace)}
    return bool(found and names and found[1] in {None, *names})


def lack_in(message: str) -> Lack:
    """Return the kind of refusal that the API server's message tells of."""
    if "exceeded quota" in message or "failed quota" in message:
        return Lack.QUOTA
    return Lack.PRIORITY_CLASS if "no PriorityClass" in message else Lack.ADMISSION


def why_never_admitted(pod: Pod, spec: PodSpec, cluster: Cluster) -> NotCreated | None:
    """Return what refuses every new pod that has this spec, and the pod's namespace and labels."""
    classes, name, namespace = cluster.all(PriorityClass), spec.priority_class, pod.namespace
    if name and name not in classes and _SYSTEM_CLASS in classes:
        return NotCreated(Lack.PRIORITY_CLASS, f"the PriorityClass {name} does not exist")
    if reason := (
        limit_range_refusal(spec, namespace, cluster)
        or pod_security_refusal(spec, namespace, cluster)
        or webhook_refusal(pod, cluster)
    ):
        return NotCreated(Lack.ADMISSION, reason)
    return NotCreated(Lack.QUOTA, reason) if (reason := unmet_quota_rule(spec, namespace, cluster)) else None
