"""Whether ResourceQuotas admit the pods that owners make next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from rescheduler.core.eviction.replacement import replacement_spec
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import EMPTY, FrozenMap
from rescheduler.core.model.pods import Pod, PodSpec
from rescheduler.core.model.resources import (
    CPU,
    MEMORY,
    PODS,
    Resources,
    describe_amount,
    format_amount,
    resource_label,
)
from rescheduler.core.model.workloads import Quota


def quota_shortage(pods: Sequence[Pod], cluster: Cluster, *, after_they_leave: bool) -> str | None:
    """Return, as a clause, the quota that has too little left for a new pod in place of each of these.

    A pod counts against its quota until it has stopped, so a full quota admits a replacement only `after_they_leave`.
    """
    for namespace in sorted({pod.namespace for pod in pods} & cluster.quotas.keys()):
        specs = [(pod.spec, replacement_spec(pod, cluster)) for pod in pods if pod.namespace == namespace]
        for key, quota in sorted(cluster.quotas[namespace].items()):
            requests, limits = Counter[str](), Counter[str]()
            for old, new in specs:
                if _covers(quota, new):
                    freed = old if after_they_leave and _covers(quota, old) else PodSpec(requests=EMPTY)
                    requests.update(_growth(freed.requests, new.requests))
                    limits.update(_growth(freed.limits, new.limits))
            for wanted, left, suffix in (requests, quota.left, ""), (limits, quota.limits_left, " limit"):
                for name, amount in sorted(wanted.items()):
                    if amount > left.get(name, amount):
                        little = "few" if name == PODS else "little"
                        return f"the quota {key} has too {little} {resource_label(name)}{suffix} left"
    return None


def charge_quotas(pod: Pod, cluster: Cluster) -> None:
    """Take from the pod's quotas what its replacement needs beyond the pod's own share."""
    for quota in cluster.quotas.members(pod.namespace):
        if _covers(quota, new := replacement_spec(pod, cluster)):
            old = pod.spec if _covers(quota, pod.spec) else PodSpec(requests=EMPTY)
            left = _less(quota.left, _growth(old.requests, new.requests))
            cluster.put(
                replace(quota, left=left, limits_left=_less(quota.limits_left, _growth(old.limits, new.limits)))
            )


def _less(left: Resources, taken: dict[str, int]) -> Resources:
    return FrozenMap({name: amount - taken.get(name, 0) for name, amount in left.items()})


def quota_refusal(pod: Pod, cluster: Cluster) -> str | None:
    """Return, as a clause, the quota that has too little left for this pod to be created."""
    for key, quota in sorted(cluster.quotas.get(pod.namespace, {}).items()):
        bounds = (pod.spec.requests, quota.left, ""), (pod.spec.limits, quota.limits_left, " limit")
        for wanted, left, suffix in bounds if _covers(quota, pod.spec) else ():
            for name in sorted(name for name in wanted if wanted[name] > left.get(name, wanted[name])):
                if name == PODS:
                    return f"the quota {key} allows no more pods"
                amounts = describe_amount(name, max(0, left[name])), format_amount(name, wanted[name])
                return f"the quota {key} has {amounts[0]}{suffix} left, and a pod needs {amounts[1]}"
    return None


def charged(quota: Quota, spec: PodSpec, pods: int) -> Quota:
    """Return the quota with so many more pods of this spec counted, or fewer."""
    if not _covers(quota, spec):
        return quota
    requests, limits = ({name: pods * amount for name, amount in each.items()} for each in (spec.requests, spec.limits))
    return replace(quota, left=_less(quota.left, requests), limits_left=_less(quota.limits_left, limits))


def unmet_quota_rule(spec: PodSpec, namespace: str, cluster: Cluster) -> str | None:
    """Return, as a clause, the quota that requires a request or a limit which a container of this spec does not set.

    A pod that has resources of its own is exempt.
    """
    for key, quota in () if spec.is_sized_whole else sorted(cluster.quotas.get(namespace, {}).items()):
        for name, each in product((CPU, MEMORY), spec.containers) if _covers(quota, spec) else ():
            for bounded, own, word in (quota.left, each.requests, "request"), (quota.limits_left, each.limits, "limit"):
                if name in bounded and name not in own:
                    unset = "the pod" if len(spec.containers) == 1 else "one of the pod's containers"
                    return f"the quota {key} requires a {resource_label(name)} {word}, and {unset} sets none"
    return None


def _growth(old: Resources, new: Resources) -> dict[str, int]:
    return {name: max(0, amount - old.get(name, 0)) for name, amount in new.items()}


def _covers(quota: Quota, spec: PodSpec) -> bool:
    if quota.scope is None:
        return True
    is_best_effort = {CPU, MEMORY}.isdisjoint((*spec.requests, *spec.limits))
    scopes = {
        "Terminating" if spec.has_deadline else "NotTerminating": "",
        "BestEffort" if is_best_effort else "NotBestEffort": "",
    }
    return quota.scope.matches(scopes | ({"PriorityClass": spec.priority_class} if spec.priority_class else {}))
