"""Pods that leave their nodes: which room is coming, and how a forecast takes a pod away."""

import math
from dataclasses import replace

from rescheduler.core.eviction.allowances import budgets_over
from rescheduler.core.eviction.owner_response import is_replaced_once_gone
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import job_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.storage import Attachment
from rescheduler.core.scheduler.profile import RELEASE

OVERDUE_AFTER = 60.0


def horizon(policy: Policy) -> float:
    """Return the seconds beyond which room does not count as coming at all. No hold would last that long."""
    return policy.pod_scheduled_timeout + OVERDUE_AFTER


def is_on_a_ready_node(pod: Pod, cluster: Cluster) -> bool:
    """True if the pod's node is Ready. Only a working kubelet finishes a deletion."""
    state = cluster.nodes.get(pod.node)
    return state is not None and state.node.ready


def is_overdue(pod: Pod, now: float) -> bool:
    """True if the pod is still there well after its deletion deadline."""
    return pod.deletion_deadline is not None and now > pod.deletion_deadline + OVERDUE_AFTER


def time_to_leave(pod: Pod, now: float) -> float:
    """Return the seconds until the pod's deletion deadline, or 0 if it has none or that has passed."""
    return 0.0 if pod.deletion_deadline is None else max(0.0, pod.deletion_deadline - now)


def is_leaving(pod: Pod, cluster: Cluster, now: float) -> bool:
    """True if the pod is terminating and we can count on its room."""
    return pod.terminating and not is_overdue(pod, now) and is_on_a_ready_node(pod, cluster)


def would_leave_within(seconds: float, pod: Pod, cluster: Cluster, now: float) -> bool:
    """True if we could count on the pod's room by then, were it deleted now with its own grace period."""
    if pod.terminating:
        return is_leaving(pod, cluster, now) and time_to_leave(pod, now) < seconds
    return pod.spec.grace_period < seconds


def has_departed(uid: str, cluster: Cluster) -> bool:
    """True if the pod is terminating or gone."""
    return uid not in cluster.pods or cluster.pods[uid].terminating


def vacate(pod: Pod, cluster: Cluster) -> None:
    """Take a pod away as its deletion will, and release what it had."""
    cluster.remove(Pod, pod.uid)
    for release in RELEASE:
        release(pod, cluster)


def free_coming_room(cluster: Cluster, now: float, within: float = math.inf) -> list[Pod]:
    """Take away the pods that leave in less than `within` seconds, and the volumes being detached. Return the pods.

    A replacement that is made only once its pod is gone is added as a pending pod. Any other exists already.
    """
    leaving = [pod for pod in cluster.terminating.values() if would_leave_within(within, pod, cluster, now)]
    for pod in sorted(leaving, key=lambda pod: pod.key):
        vacate(pod, cluster)
        if (
            is_replaced_once_gone(pod, cluster)
            and (replacement := replacement_of(pod, cluster)).uid not in cluster.pods
        ):
            cluster.put(replacement)
    for attachment in list(cluster.detaching.values()):
        if (state := cluster.nodes.get(attachment.node)) and state.node.ready:
            cluster.remove(Attachment, attachment.name)
    return leaving


def charge(victim: Pod, cluster: Cluster) -> None:
    """Count the pod's loss against its budgets and its Job."""
    for budget in budgets_over(victim, cluster):
        cluster.put(budget.after_evicting(victim))
    if (job := job_of(victim, cluster)) and job.failures_left is not None:
        cluster.put(replace(job, failures_left=job.failures_left - 1, active=max(0, job.active - 1)))


def evict(victim: Pod, cluster: Cluster) -> None:
    """Take the pod away, and charge its budgets and its Job."""
    charge(victim, cluster)
    vacate(victim, cluster)
