"""Whether a budget can be satisfied by starting a spare before the eviction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from rescheduler.core.eviction.allowances import budgets_over, refusal_by
from rescheduler.core.eviction.owner_response import When, response_to, why_no_landing_is_shown
from rescheduler.core.eviction.quotas import quota_shortage
from rescheduler.core.eviction.replacement import replacement_of, replacement_spec, replacement_uid
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import lineage, scalable_owner
from rescheduler.core.index.volumes import claims_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.storage import SHAREABLE
from rescheduler.core.model.wording import counted
from rescheduler.core.model.workloads import ROLLING_OUT, SURGE_ANNOTATION, Autoscaler, Workload
from rescheduler.core.scheduler.preemption import could_preempt_at_all


def links_below(workload: Workload, pod: Pod, cluster: Cluster) -> list[Workload]:
    """Return the owners between the workload and the pod that have no replica count, such as a virtual machine."""
    below = takewhile(lambda owner: owner.uid != workload.uid, cluster.owners_of(pod))
    return [owner for owner in below if owner.replicas is None]


def surge_obstacle(victim: Pod, cluster: Cluster, policy: Policy) -> str | None:
    """Return, as a clause, why a spare would not let this pod be evicted. None if it would, provided that it lands."""
    if not policy.surge:
        return "--surge is off"
    workload = scalable_owner(victim, cluster)
    if workload is None:
        return "it has no owner that can be scaled"
    if obstacle := obstacle_of(workload, policy) or _obstacle_below(workload, victim, cluster):
        return obstacle
    if doubt := why_no_spare_runs(victim, cluster):
        return doubt
    claims = claims_of(victim, cluster)
    if any(not (claim := claims[name]) or not claim.access_modes & SHAREABLE for name in victim.spec.claims):
        return "a spare on another node could not mount its volume"
    if refusal := refusal_by(budgets_over(victim, cluster), victim, spares=1):
        return f"even with a spare, {refusal.detail}"
    return limit_on_spares([victim], cluster)


def why_no_spare_runs(victim: Pod, cluster: Cluster) -> str | None:
    """Return why a spare would not be made, admitted or placed. It meets all that the pod's replacement would."""
    when, doubt, _ = response_to(victim, cluster)
    return doubt if when >= When.LATER else why_no_landing_is_shown(victim, replacement_spec(victim, cluster), cluster)


def surges_in_rollouts(workload: Workload) -> bool:
    """True for a Deployment that runs extra pods in every rollout, and says neither yes nor no to a spare."""
    is_deployment = (workload.api_version, workload.kind) == ("apps/v1", "Deployment")
    return is_deployment and workload.max_surge > 0 and workload.allows_surge is None


def has_opted_in(workload: Workload, policy: Policy) -> bool:
    return bool(workload.allows_surge) or (policy.surges_all and surges_in_rollouts(workload))


def obstacle_of(workload: Workload, policy: Policy) -> str | None:
    """Return why the workload must not be surged, judging by that object alone."""
    if not has_opted_in(workload, policy):
        return f'{workload.key} lacks the annotation {SURGE_ANNOTATION}: "true"'
    if workload.kind == "StatefulSet":
        return "a StatefulSet's spare is no substitute"
    return workload.surge_obstacle or workload.surge_veto


def _obstacle_below(workload: Workload, victim: Pod, cluster: Cluster) -> str | None:
    if any(owner.kind == "StatefulSet" for owner in cluster.owners_of(victim)):
        return "a StatefulSet's spare is no substitute"
    links = links_below(workload, victim, cluster)
    if Mark.MACHINE in victim.marks and not links:
        return "its machine is unknown, and one that can migrate is migrated instead"
    if victim.owner and victim.owner.kind == "ReplicationController":
        # A DeploymentConfig's rollout shows on the newest of its controllers, which may have no pod yet.
        controllers = cluster.children.members(workload.uid)
        if any(each.surge_obstacle == ROLLING_OUT for each in controllers):
            return ROLLING_OUT
    return next((link.surge_obstacle for link in links if link.surge_obstacle), None)


def sheds_unready_first(pod: Pod) -> bool:
    """True if the pod's owner is known to scale down by removing its least useful pod. KubeVirt removes any."""
    return pod.owner is not None and pod.owner.kind in ("ReplicaSet", "ReplicationController")


def surplus_replacements(surged: Sequence[Pod], cluster: Cluster) -> list[Pod]:
    """Return the replacements that are made while the workload is still scaled up, and that must find a place.

    An owner that may remove any pod is scaled back only once all of its pods are Ready. Any other's replacement may
    stay pending, unless the scheduler would preempt for it.
    """
    spares = ((victim, replacement_of(victim, cluster)) for victim in surged)
    return [
        replace(spare, uid=replacement_uid(spare), name=f"{spare.name}+")
        for victim, spare in spares
        if not sheds_unready_first(victim) or could_preempt_at_all(spare, cluster)
    ]


def budgets_caught_up(replicas: Sequence[Pod], workload_uid: str, cluster: Cluster) -> bool:
    """True if no budget still counts a pod that the workload has lost. `replicas` are all the pods that it has now."""
    for budget in {budget.key: budget for pod in replicas for budget in cluster.budgets_of(pod)}.values():
        neighbours = (pod for pod in cluster.pods.values() if pod.namespace == budget.namespace and not pod.terminating)
        others = [pod for pod in neighbours if all(owner.uid != workload_uid for owner in lineage(pod, cluster))]
        ready = {pod.uid for pod in (*replicas, *others) if pod.ready and budget in cluster.budgets_of(pod)}
        if budget.healthy > len(ready):
            return False
    return True


def limit_on_spares(victims: Sequence[Pod], cluster: Cluster) -> str | None:
    """Return, as a clause, the maxSurge, autoscaler or quota that has no room for a spare of each of these pods."""
    namespaces = {victim.namespace for victim in victims}
    scalers = cluster.all(Autoscaler).items()
    if unknown := [key for key, each in scalers if each.unreadable and each.namespace in namespaces]:
        return f"the autoscaler {min(unknown)} cannot be read"
    for workload, spares in Counter(scalable_owner(victim, cluster) for victim in victims).items():
        if workload and surges_in_rollouts(workload) and spares > workload.max_surge:
            return f"the maxSurge of {workload.key} allows only {counted(workload.max_surge, 'spare')}"
        if workload and (scaler := autoscaler_of(workload, cluster)):
            size = workload.replicas or 0
            if max(size, scaler.min_replicas) + spares > scaler.max_replicas:
                return f"the autoscaler {scaler.namespace}/{scaler.name} is at its maximum of {scaler.max_replicas}"
            if size < scaler.min_replicas:
                return f"the autoscaler {scaler.namespace}/{scaler.name} is about to scale it up"
    if shortage := quota_shortage(victims, cluster, after_they_leave=False):
        return f"{shortage} for a spare"
    return None


def autoscaler_of(workload: Workload, cluster: Cluster) -> Autoscaler | None:
    target = (workload.namespace, workload.kind, workload.name)
    scalers = cluster.all(Autoscaler).values()
    found = [each for each in scalers if (each.namespace, each.target_kind, each.target_name) == target]
    return min(found, key=lambda scaler: scaler.name, default=None)
