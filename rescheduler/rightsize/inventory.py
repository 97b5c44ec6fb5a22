"""Reads a namespace's workloads, as they are now, from kube-state-metrics' series."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from math import inf

from rescheduler.core.model.pods import Role
from rescheduler.core.model.resources import CPU, MEMORY
from rescheduler.rightsize.prometheus import QueryFailed
from rescheduler.rightsize.queries import (
    AUTOSCALER,
    AUTOSCALER_MAXIMUM,
    AUTOSCALER_METRIC,
    METRIC_LABEL,
    NamespaceQueries,
)
from rescheduler.rightsize.reader import Reader
from rescheduler.sizing.inventory import (
    GPU,
    SIZED,
    Amounts,
    Bounds,
    Container,
    LimitRanges,
    RunningWorkload,
    Scaling,
    WorkloadId,
)

Labels = dict[str, str]
Samples = list[tuple[Labels, float]]

_RESOURCES = {"cpu": CPU, "memory": MEMORY, "nvidia_com_gpu": GPU}


class Lineage:
    """Maps a pod's owner to its workload: a ReplicaSet to its Deployment, a Job to its CronJob."""

    def __init__(self, namespace: str, owners_of_owners: Samples) -> None:
        self._namespace = namespace
        self._parents = {
            (kind, labels[label]): _owner(labels)
            for labels, _ in sorted(owners_of_owners, key=lambda sample: _owner(sample[0]))
            for kind, label in (("ReplicaSet", "replicaset"), ("Job", "job_name"))
            if label in labels
        }

    def workload_of(self, labels: Labels) -> WorkloadId:
        owner = _owner(labels)
        return WorkloadId(self._namespace, *self._parents.get(owner, owner))


@dataclass(frozen=True)
class Inventory:
    workloads: list[RunningWorkload]
    quota: dict[str, Amounts]
    lineage: Lineage


async def read_inventory(namespace: str, reader: Reader, queries: NamespaceQueries) -> Inventory:
    lineage = Lineage(namespace, await reader.now(queries.owners_of_owners()))
    pods: dict[WorkloadId, list[str]] = defaultdict(list)
    for labels, _ in await reader.now(queries.pod_owners()):
        pods[lineage.workload_of(labels)].append(labels.get("pod", ""))
    unfinished = {labels.get("pod") for labels, _ in await reader.now(queries.unfinished_pods())}
    births = {labels.get("pod"): born for labels, born in await reader.now(queries.pod_births())}
    containers = _containers_by_pod(await reader.now(queries.containers()))
    autoscalers = await reader.now(queries.autoscalers())
    scalings, max_replicas = _autoscaling(namespace, autoscalers)
    bounds = await reader.now(queries.quotas_and_limit_ranges())
    ranges = LimitRanges(_bounds(bounds, "Container"), _bounds(bounds, "Pod"))

    workloads = []
    for workload, names in sorted(pods.items()):
        running = tuple(sorted(name for name in names if name in unfinished))
        # Between its runs, a CronJob has only finished pods to show what it asks for.
        if running or workload.kind == "CronJob":
            newest = max(running or names, key=lambda name: (name in containers, births.get(name, 0), name))
            watched = (*scalings.get(workload, ()), *scalings.get(None, ()))
            workloads.append(
                RunningWorkload(
                    workload, containers.get(newest, ()), running, watched, max_replicas.get(workload, 0), ranges
                )
            )
    return Inventory(workloads, _quota(bounds), lineage)


def _owner(labels: Labels) -> tuple[str, str]:
    return labels.get("owner_kind", ""), labels.get("owner_name", "")


def _amount(resource: str, value: float, source: str) -> int:
    if not 0 <= value < inf:
        raise QueryFailed(f"{source} is {value}, which is not an amount; check kube-state-metrics")
    return round(value * 1000 if resource == CPU else value)


def _containers_by_pod(samples: Samples) -> dict[str, tuple[Container, ...]]:
    amounts: dict[tuple[str, str], dict[str, Amounts]] = defaultdict(dict)
    roles: dict[tuple[str, str], Role] = {}
    for labels, value in samples:
        metric, key = labels.get(METRIC_LABEL, ""), (labels.get("pod", ""), labels.get("container", ""))
        own = amounts[key]
        if labels.get("restart_policy") == "Always" and "_init_" in metric:
            roles[key] = Role.SIDECAR
        elif "_init_" in metric:
            roles.setdefault(key, Role.INIT)
        if resource := _RESOURCES.get(labels.get("resource", "")):
            amount, so_far = _amount(resource, value, f"{metric} of {key[0]}"), own.get(resource, Amounts())
            is_limit = metric.endswith("limits")
            # To the kubelet, a limit of zero is no limit.
            own[resource] = so_far._replace(limit=amount or None) if is_limit else so_far._replace(request=amount)
    containers: dict[str, tuple[Container, ...]] = {}
    for (pod, name), own in sorted(amounts.items()):
        containers[pod] = (*containers.get(pod, ()), Container(name, own, roles.get((pod, name), Role.APP)))
    return containers


def _autoscaling(
    namespace: str, samples: Samples
) -> tuple[dict[WorkloadId | None, list[Scaling]], dict[WorkloadId, int]]:
    """Return what each workload's autoscalers watch, and its maximum replicas.

    An autoscaler whose metrics are unknown is taken to watch both resources. One whose target is unknown may have any,
    and is under the key None.
    """
    series: dict[str, dict[str, Samples]] = defaultdict(lambda: defaultdict(list))
    for labels, value in samples:
        series[labels.get("horizontalpodautoscaler", "")][labels.get(METRIC_LABEL, "")].append((labels, value))
    scalings: dict[WorkloadId | None, list[Scaling]] = defaultdict(list)
    max_replicas: dict[WorkloadId, int] = {}
    for name, own in sorted(series.items()):
        target = None
        for info, _ in own[AUTOSCALER]:
            target = WorkloadId(namespace, info.get("scaletargetref_kind", ""), info.get("scaletargetref_name", ""))
            for _, value in own[AUTOSCALER_MAXIMUM]:
                max_replicas[target] = _amount("replicas", value, f"{AUTOSCALER_MAXIMUM} of {name}")
        watched = [(labels.get("metric_name", ""), labels.get("container")) for labels, _ in own[AUTOSCALER_METRIC]]
        scalings[target] += [
            Scaling(name, resource, container)
            for resource, container in watched or [(resource, None) for resource in SIZED]
        ]
    return scalings, max_replicas


def _bounds(samples: Samples, kind: str) -> dict[str, Bounds]:
    """Return what LimitRanges allow a Container or a Pod, by resource."""
    bounds: dict[str, Bounds] = {}
    for labels, value in samples:
        if labels.get("type") == kind and (name := labels.get("resource", "")) in SIZED:
            so_far, source = bounds.get(name, Bounds()), f"a LimitRange's bound on {name}"
            match labels.get("constraint"):
                case "min":
                    bounds[name] = so_far._replace(least=_amount(name, value, source))
                case "max":
                    bounds[name] = so_far._replace(most=_amount(name, value, source))
                case _:  # a ratio, which the API server keeps in thousandths
                    bounds[name] = so_far._replace(ratio=Fraction(_amount("ratio", value * 1000, source), 1000))
    return bounds


def _quota(samples: Samples) -> dict[str, Amounts]:
    """The tightest of the namespace's quotas. In a quota, `cpu` is another name for `requests.cpu`."""
    hard = {labels.get("resource"): value for labels, value in samples if "constraint" not in labels}

    def tightest(resource: str, *names: str) -> int | None:
        return min(
            (_amount(resource, hard[name], f"the quota of {name}") for name in names if name in hard), default=None
        )

    return {name: Amounts(tightest(name, name, f"requests.{name}"), tightest(name, f"limits.{name}")) for name in SIZED}
