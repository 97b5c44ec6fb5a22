"""Whether one pod may be evicted.

The rules are here, except for what follows from its owner, in `owner_response`, for its work and data, in `work`, for
its peers, in `uptime`, and for budgets, in `allowances`.
"""

from collections.abc import Container, Iterator

from rescheduler.core.admission.webhooks import why_its_webhook_refuses
from rescheduler.core.eviction.allowances import budgets_over, refusal_by
from rescheduler.core.eviction.owner_response import response_to
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.eviction.uptime import why_out_of_turn
from rescheduler.core.eviction.work import losses_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import job_of
from rescheduler.core.index.volumes import claims_of, volume_of
from rescheduler.core.model.nodes import Namespace
from rescheduler.core.model.operators import CLUSTER_API_DRAIN, PER_NODE_KINDS
from rescheduler.core.model.pods import SYSTEM_PRIORITY, Mark, Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.storage import Volume
from rescheduler.core.scheduler.filters.volume_binding import reach_of

_HARMFUL_MARKS = {
    Mark.UNREADABLE: Protection(Rule.UNMODELLED, "it could not be read"),
    Mark.MIRROR: Protection(Rule.MIRROR, "it is a mirror pod"),
    Mark.DO_NOT_EVICT: Protection(Rule.OPTED_OUT, "it is marked not to be evicted"),
    Mark.LEFT_BY_DRAINS: Protection(Rule.OPTED_OUT, f"it has the label {CLUSTER_API_DRAIN}=skip"),
    Mark.LEFT_TO_FINISH: Protection(Rule.OPTED_OUT, f"it has the label {CLUSTER_API_DRAIN}=wait-completed"),
}


def why_protected(
    victim: Pod, cluster: Cluster, policy: Policy, now: float, ceiling: int | None = None
) -> Protection | None:
    """Return why this pod may not be evicted, even as the only victim. `ceiling` is a victim's highest priority."""
    by_rule = protection_by_rule(victim, cluster, policy, now, ceiling)
    return by_rule or refusal_by(budgets_over(victim, cluster), victim)


def protection_by_rule(
    victim: Pod, cluster: Cluster, policy: Policy, now: float, ceiling: int | None
) -> Protection | None:
    """Apply every rule but the budgets, which a surge may be able to satisfy."""
    if (
        protection := harm_of_losing(victim, cluster, policy, now)
        or _beyond_our_reach(victim)
        or _by_scheduler(victim, policy)
        or why_out_of_turn(victim, cluster, now)
    ):
        return protection
    return protection_by_limit(victim, cluster, policy, ceiling)


def protection_by_limit(victim: Pod, cluster: Cluster, policy: Policy, ceiling: int | None) -> Protection | None:
    """Apply the rules that limit whom a plan may choose, and that no flag overrides."""
    if ceiling is not None and victim.spec.priority > ceiling:
        return Protection(Rule.HIGHER_PRIORITY, f"its priority is above {ceiling}")
    if (grace := policy.grace_period_of(victim)) > policy.pod_scheduled_timeout:
        return Protection(Rule.GRACE_PERIOD, f"its grace period of {grace}s is longer than --pod-scheduled-timeout")
    if (namespace := cluster.all(Namespace).get(victim.namespace)) and namespace.deleting:
        return Protection(Rule.IN_FLUX, "its namespace is being deleted, so the Eviction API refuses it")
    return None


def harm_of_losing(pod: Pod, cluster: Cluster, policy: Policy, now: float) -> Protection | None:
    """Apply the rules that guard against harm, whoever removes the pod. No plan may make the scheduler break one."""
    if policy.is_critical(pod):
        return Protection(Rule.CRITICAL, "it is critical")
    return (
        _harm_by_priority_or_mark(pod)
        or next(_harm_by_circumstance(pod, cluster, policy, now), None)
        or protection_of_webhook(pod, cluster)
    )


def protection_of_webhook(pod: Pod, cluster: Cluster, gone: Container[str] = ()) -> Protection | None:
    """Return the protection of a webhook's last Ready pod, leaving aside those whose UIDs are in `gone`."""
    if Mark.MAY_EVICT in pod.marks or (detail := why_its_webhook_refuses(pod, cluster, gone)) is None:
        return None
    return Protection(Rule.WEBHOOK, detail)


def _harm_by_circumstance(pod: Pod, cluster: Cluster, policy: Policy, now: float) -> Iterator[Protection]:
    if now < pod.protected_until:
        yield Protection(Rule.OPTED_OUT, "it is marked not to be evicted for a time that has not passed")
    if protection := response_to(pod, cluster).protection:
        yield protection
    yield from losses_of(pod, cluster)
    if Mark.MAY_EVICT not in pod.marks and (job := job_of(pod, cluster)) and now > job.too_late_to_restart:
        yield Protection(Rule.JOB, "its Job has too little of its activeDeadlineSeconds left to start again")
    if pod.namespace in policy.protected_namespaces:
        yield Protection(Rule.PROTECTED_NAMESPACE, "its namespace is protected")
    if pod.spec.claims and (protection := _protection_by_volume(pod, cluster)):
        yield protection


def every_protection(pod: Pod, cluster: Cluster, policy: Policy, now: float) -> list[Protection]:
    """Return all that guards the pod or keeps us from forecasting its landing, but for being critical.

    Budgets and webhooks are left out too, since a spare can satisfy those.
    """
    found = (
        *(each for mark, each in (_HARMFUL_MARKS.items() if pod.marks else ()) if mark in pod.marks),
        *_harm_by_circumstance(pod, cluster, policy, now),
        _beyond_our_reach(pod) or _by_scheduler(pod, policy),
        why_out_of_turn(pod, cluster, now),
    )
    return list(filter(None, found))


def is_never_a_victim(pod: Pod) -> bool:
    """True if the pod alone shows that it is protected, so that the answer can be cached with its node."""
    by_owner = Mark.MAY_EVICT not in pod.marks if pod.owner is None else pod.owner.kind in PER_NODE_KINDS
    return by_owner or bool(_harm_by_priority_or_mark(pod) or _beyond_our_reach(pod))


def _harm_by_priority_or_mark(pod: Pod) -> Protection | None:
    if pod.spec.priority >= SYSTEM_PRIORITY:
        return Protection(Rule.CRITICAL, "it has a system priority")
    return next((each for mark, each in _HARMFUL_MARKS.items() if mark in pod.marks), None) if pod.marks else None


def _beyond_our_reach(pod: Pod) -> Protection | None:
    """Apply the rules for pods that we cannot evict, or whose landing we cannot forecast."""
    if pod.marks and Mark.EXPECTED in pod.marks:
        return Protection(Rule.IN_FLUX, "it is about to be placed there")
    if pod.deletion_deadline is not None:
        return Protection(Rule.IN_FLUX, "it is terminating already")
    if pod.spec.unmodelled:
        return Protection(Rule.UNMODELLED, f"it has {pod.spec.unmodelled}, which we do not model")
    return None


def _by_scheduler(pod: Pod, policy: Policy) -> Protection | None:
    if policy.is_for_kube_scheduler(pod):
        return None
    return Protection(Rule.OTHER_SCHEDULER, f"it belongs to the scheduler {pod.spec.scheduler}")


def _protection_by_volume(victim: Pod, cluster: Cluster) -> Protection | None:
    """Return the protection that the pod's volumes give it.

    No claim is named: a StatefulSet's claim would give away its pod's name in another namespace's Event.
    """
    claims = claims_of(victim, cluster)
    for name in victim.spec.claims:
        claim = claims[name]
        volume = volume_of(claim, cluster) if claim else None
        if claim is None or (claim.volume and volume is None):
            return Protection(Rule.UNMODELLED, "the volume of one of its claims is unknown, and may pin it")
        if claim.deleting:
            return Protection(Rule.PINNED, "one of its claims would be deleted with it")
        if volume and _pins(volume, cluster):
            return Protection(Rule.PINNED, "a volume pins it to its node")
    return None


def _pins(volume: Volume, cluster: Cluster) -> bool:
    """True if the volume ties its pod to one node.

    A zone of one node does not, since it can get another. Any other label that only one node has does.
    """
    if volume.local:
        return True
    keys = {requirement.key for term in volume.node_affinity or () for requirement in term.labels}
    finer_than_zone = any(not key.lower().endswith(("zone", "zone-id", "region")) for key in keys)
    return finer_than_zone and reach_of(volume, cluster).bit_count() <= 1
