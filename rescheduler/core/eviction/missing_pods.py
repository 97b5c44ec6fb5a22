"""Workloads that have fewer pods than they want, and why. No Pending pod shows that these are missing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from rescheduler.core.admission.limit_ranges import with_defaults
from rescheduler.core.eviction.departures import is_on_a_ready_node, is_overdue
from rescheduler.core.eviction.refusals import Lack, NotCreated, lack_in, why_not_admitted
from rescheduler.core.eviction.replacement import class_for, replacement_of
from rescheduler.core.eviction.starting import STARTUP_SECONDS
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import lineage
from rescheduler.core.model.frozen import Labels
from rescheduler.core.model.pods import Mark, Owner, Pod
from rescheduler.core.model.policy import CRITICAL_CLASS, Policy
from rescheduler.core.model.workloads import PAUSED, Workload
from rescheduler.core.scheduler.kubelet import why_rejected

_MAKE_PODS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")
_MOST_HELD_UP = 3  # of one workload: as many as a few evictions might let in
_CONTROLLER_LAG = 60  # seconds within which a workload's controller makes a pod that is due


class Shortfall(NamedTuple):
    """The pods that one controller has not made."""

    workload: Workload
    pod: Pod  # as the next would be
    missing: int
    refusal: NotCreated


def why_class_is_barred(pod: Pod, cluster: Cluster, policy: Policy) -> NotCreated | None:
    """Return the refusal by the chart's policy, which keeps our class to trusted namespaces.

    A pod of that class in the pod's namespace shows that it does not.
    """
    if pod.spec.priority_class != CRITICAL_CLASS or pod.namespace in policy.trusted_namespaces:
        return None
    neighbours = (each for each in cluster.pods.values() if each.namespace == pod.namespace)
    if any(each.spec.priority_class == CRITICAL_CLASS and Mark.EXPECTED not in each.marks for each in neighbours):
        return None
    reason = f"the class {CRITICAL_CLASS} is kept to trusted namespaces, and {pod.namespace} is not one"
    return NotCreated(Lack.ADMISSION, reason)


def shortfalls(cluster: Cluster, policy: Policy, now: float) -> Iterator[Shortfall]:
    """Yield each workload that lacks pods, unless it is only waiting its turn to make them."""
    namespaces = cache(lambda: {pod.namespace for pod in cluster.pods.values()})
    for workload in _makers(cluster):
        pods = cluster.by_owner.members(workload.uid)
        missing = (workload.wanted or 0) - sum(not _is_lost_to(workload, pod, now) for pod in pods)
        if missing <= 0 or (pod := _next_pod(workload, pods, cluster)) is None:
            continue
        refusal = _why_short(workload, pod, pods, cluster, policy, now)
        is_left_out = workload.counts_pods and workload.namespace not in namespaces()  # of a dump
        if refusal and (workload.create_failure or not is_left_out):
            yield Shortfall(workload, pod, missing, refusal)
    yield from _stalled_recreations(cluster, now)


def pods_lacking(workload: Workload, cluster: Cluster) -> int:
    """Return how many more pods a controller wants than it has, not counting terminating ones."""
    return max(0, (workload.wanted or 0) - sum(not pod.terminating for pod in cluster.by_owner.members(workload.uid)))


def held_up_by_quotas(cluster: Cluster) -> Iterator[Pod]:
    """Yield the missing pods of namespaces that have a quota. Any eviction there may let one of them be made."""
    for workload in cluster.all(Workload).values() if cluster.quotas else ():
        if workload.wanted and workload.namespace in cluster.quotas and workload.kind in _MAKE_PODS:
            missing = pods_lacking(workload, cluster)
            if missing and (pod := _next_pod(workload, cluster.by_owner.members(workload.uid), cluster)):
                yield from (replace(pod, uid=f"{workload.uid}+{count}") for count in range(min(missing, _MOST_HELD_UP)))


def _stalled_recreations(cluster: Cluster, now: float) -> Iterator[Shortfall]:
    """Yield the Deployments that keep every ReplicaSet at zero until an old pod, which is stuck, has gone."""
    workloads = cluster.all(Workload)
    served = {each.owner.uid for each in workloads.values() if each.owner and each.replicas}
    idle = {uid for uid, each in workloads.items() if each.kind == "Deployment" and each.wanted and uid not in served}
    for stuck in (pod for pod in (cluster.pods.values() if idle else ()) if is_overdue(pod, now)):
        for uid in idle.intersection(owner.uid for owner in lineage(stuck, cluster)):
            idle.remove(uid)
            wanted = workloads[uid].wanted or 0
            yield Shortfall(workloads[uid], replacement_of(stuck, cluster), wanted, _behind(stuck, cluster))


def _behind(stuck: Pod, cluster: Cluster) -> NotCreated:
    where = "" if is_on_a_ready_node(stuck, cluster) else f" on {stuck.node}, which is not Ready"
    return NotCreated(Lack.PREDECESSOR, f"its pod {stuck.name} cannot finish terminating{where}")


def _makers(cluster: Cluster) -> Iterator[Workload]:
    """Yield the workloads that make pods themselves, and the Deployments that have no ReplicaSet to do it."""
    workloads = [each for each in cluster.all(Workload).values() if each.wanted and not each.deleting]
    yield from (each for each in workloads if each.kind in _MAKE_PODS)
    served = {each.owner.uid for each in cluster.all(Workload).values() if each.owner}
    bare = [each for each in workloads if each.kind == "Deployment" and each.uid not in served]
    labels: dict[str, set[Labels]] = {}
    for pod in cluster.pods.values() if bare else ():  # a dump may have their pods and lack the ReplicaSets
        labels.setdefault(pod.namespace, set()).add(pod.labels)
    for each in bare:
        has_pods = each.selector is None or any(map(each.selector.matches, labels.get(each.namespace, ())))
        if not has_pods and each.surge_obstacle != PAUSED:
            yield each


def _waits_until_gone(workload: Workload) -> bool:
    """True if it replaces a terminating pod only once that has gone."""
    return workload.kind in ("StatefulSet", "DaemonSet") or workload.waits_for_exit


def _is_lost_to(workload: Workload, pod: Pod, now: float) -> bool:
    return is_overdue(pod, now) if _waits_until_gone(workload) else pod.terminating


def _next_pod(workload: Workload, pods: list[Pod], cluster: Cluster) -> Pod | None:
    if pods:
        return replacement_of(max(pods, key=lambda pod: (pod.created, pod.name)), cluster)
    if (template := workload.template) is None:
        return None
    spec = with_defaults(template.spec, workload.namespace, cluster)
    owner = Owner(workload.api_version, workload.kind, workload.name, workload.uid)
    if chosen := class_for(spec.priority_class, cluster):
        spec = replace(spec, priority=chosen.value, priority_class=chosen.name, may_preempt=chosen.may_preempt)
    marks = Mark.EXPECTED | (Mark.ASKS_CRITICAL if template.asks_critical else Mark.NONE)
    name = f"{workload.name}-new"
    return Pod(f"{workload.uid}+", workload.namespace, name, spec, template.labels, owner=owner, marks=marks)


def _why_short(
    workload: Workload, pod: Pod, pods: list[Pod], cluster: Cluster, policy: Policy, now: float
) -> NotCreated | None:
    """Return why the workload lacks pods, or None if it may only be waiting its turn.

    The API server's own words decide. Ours are used where they tell of the same refusal, or it has said nothing.
    """
    for stuck in (each for each in pods if _waits_until_gone(workload) and is_overdue(each, now)):
        return _behind(stuck, cluster)
    if workload.ordered and any(each.terminating or not (each.node and each.ready) for each in pods):
        return None
    deduced = why_not_admitted(pod, cluster) or why_class_is_barred(pod, cluster, policy)
    if said := workload.create_failure:
        lack = lack_in(said)
        is_same = deduced is not None and deduced.lack is lack is not Lack.ADMISSION
        return deduced if is_same else NotCreated(lack, f"the API server refuses its pods: {said}")
    if rejected := why_rejected(pod, cluster):
        return NotCreated(Lack.REJECTED, rejected)
    waits_for_each = workload.kind == "StatefulSet" and workload.min_ready
    patience = _CONTROLLER_LAG + (workload.min_ready + STARTUP_SECONDS if waits_for_each else 0)
    is_early = now < max([workload.created, *(each.created for each in pods)]) + patience
    if is_early or workload.kind == "Job":  # a Job may only be backing off
        return deduced
    return deduced or NotCreated(Lack.UNKNOWN, "its controller has not made them, and nothing here says why")
