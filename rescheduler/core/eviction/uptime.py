"""A workload that has a Ready pod keeps one, and an ordered StatefulSet has one pod away at a time.

A Job serves nobody, so it never goes down. What protects its work is in `work`.
"""

from collections.abc import Container, Iterator
from itertools import islice

from rescheduler.core.eviction.departures import is_leaving, is_on_a_ready_node
from rescheduler.core.eviction.machines import migrates
from rescheduler.core.eviction.missing_pods import pods_lacking
from rescheduler.core.eviction.owner_response import When, is_replaced_once_gone, response_to
from rescheduler.core.eviction.replacement import template_of
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.eviction.starting import cannot_be_set_up, is_available, may_yet_start, why_failing
from rescheduler.core.eviction.state import sharing_a_disk, ties_down
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of, is_owned_by, peers_of, siblings_of
from rescheduler.core.model.pods import Mark, Pod

_MOST_READ_AGAIN = 3
_RETRY_SECONDS = 10.0  # within which the scheduler, or a controller, acts on a pod again
_RECOVERY_SECONDS = 60.0  # for a pod that has just ceased to be Ready


def serves(pod: Pod) -> bool:
    """True for a Ready pod that is meant to keep running."""
    return pod.ready and not (pod.spec.runs_once or is_owned_by(pod, "Job")) and Mark.EXPECTED not in pod.marks


def ready_peers(pod: Pod, cluster: Cluster) -> Iterator[Pod]:
    """Yield the pods that keep the pod's workload up without it. Those that share its disk or group would go too."""
    tied = sharing_a_disk(pod, cluster) if pod.spec.claims else ()
    for each in peers_of(pod, cluster):
        if _is_up(each, cluster) and each not in tied and not (pod.group and each.group == pod.group):
            yield each


def is_last_ready(pod: Pod, cluster: Cluster, gone: Container[str] = ()) -> bool:
    """True if its workload has no other Ready pod, leaving aside those whose UIDs are in `gone`.

    A machine that migrates keeps running throughout.
    """
    return serves(pod) and not migrates(pod, cluster) and all(each.uid in gone for each in ready_peers(pod, cluster))


def relied_on(pod: Pod, cluster: Cluster, gone: Container[str] = ()) -> tuple[Pod, ...]:
    """Return a few of the pods that are to keep its workload up, to be read again: a watch can stall unnoticed."""
    staying = (each for each in ready_peers(pod, cluster) if each.uid not in gone)
    return tuple(islice(staying, _MOST_READ_AGAIN)) if serves(pod) else ()


def is_ordered(pod: Pod, cluster: Cluster) -> bool:
    """True for a pod of a StatefulSet that is to have only one pod away at a time."""
    controller = controller_of(pod, cluster)
    return controller is not None and controller.ordered


def needs_every_peer(pod: Pod, cluster: Cluster, now: float, gone: Container[str] = ()) -> bool:
    """True if the pod must not go while a peer is away: it is ordered, or no other pod of its workload is Available."""
    staying = (each for each in ready_peers(pod, cluster) if each.uid not in gone)
    return serves(pod) and (is_ordered(pod, cluster) or not any(is_available(each, cluster, now) for each in staying))


def peer_on_its_way(pod: Pod, cluster: Cluster, now: float, gone: Container[str] = ()) -> Pod | None:
    """Return a peer that is not Available and soon will be, itself or through its replacement.

    One that has left the pod's node, and needs a disk or a claim that the pod keeps there, waits for the pod itself.
    """

    def waits_for_the_pod(peer: Pod) -> bool:
        has_left = peer.terminating or peer.node != pod.node
        return has_left and ties_down(pod, peer, cluster) and not is_ordered(pod, cluster)

    peers = (each for each in peers_of(pod, cluster, terminating=True) if each.uid not in gone)
    peers = (each for each in peers if not waits_for_the_pod(each))
    return min((each for each in peers if _is_on_its_way(each, cluster, now)), key=lambda each: each.name, default=None)


def must_wait_for_a_peer(pod: Pod, cluster: Cluster, now: float) -> bool:
    """True if the pod cannot be spared now, and waiting will change that."""
    return needs_every_peer(pod, cluster, now) and peer_on_its_way(pod, cluster, now) is not None


def why_out_of_turn(pod: Pod, cluster: Cluster, now: float, *, may_wait: bool = True) -> Protection | None:
    """Return the protection of a Ready pod whose ordered StatefulSet has a pod away.

    For whoever `may_wait`, which the scheduler does not, a pod that is on its way back is no reason.
    """
    controller = controller_of(pod, cluster)
    if controller is None or not controller.ordered or not serves(pod):
        return None
    members = [
        each for each in (pod, *peers_of(pod, cluster, terminating=True)) if controller.wants_ordinal(each.ordinal)
    ]
    up = {each.original.name for each in members if each is pod or _is_up(each, cluster)}
    coming = {each.original.name for each in members if may_wait and _is_on_its_way(each, cluster, now)}
    is_any_lost = any(each.original.name not in up | coming for each in members)
    if not is_any_lost and (coming or len(up) >= (controller.replicas or 0)):  # the missing follow those that come
        return None
    return Protection(Rule.ORDERED, "its StatefulSet is ordered, and has a pod away already")


def why_it_may_not_start(pod: Pod, cluster: Cluster, now: float) -> str | None:
    """Return the doubt about a Ready pod's replacement, if a twin or a spare did not start.

    A twin that cannot pull or configure itself shows what any replacement will meet. One that crashes may have reasons
    of its own, so only the last Ready pod is not risked then.
    """
    if is_last_ready(pod, cluster):
        return _why_the_last_may_not_start(pod, cluster, now)
    troubled = cluster.troubled_by_owner.members(pod.owner.uid) if pod.owner and pod.ready else []
    for twin in sorted(troubled, key=lambda each: each.name):
        if cannot_be_set_up(twin) and _is_down(twin, cluster, now) and _shows_what_comes(twin, pod, cluster):
            return f"its twin on {twin.node} does not start ({why_failing(twin)}), and its replacement would meet that"
    return None


def _why_the_last_may_not_start(pod: Pod, cluster: Cluster, now: float) -> str | None:
    if any(owner.spare_failed for owner in cluster.owners_of(pod)):
        return "it is the last Ready pod of its workload, and its spare did not start"
    for twin in sorted(siblings_of(pod, cluster), key=lambda each: each.name):
        if _is_down(twin, cluster, now):
            cause = why_failing(twin) or "it is not Ready"
            return f"it is the last Ready pod of its workload, and its twin on {twin.node} does not start ({cause})"
    return None


def _is_down(twin: Pod, cluster: Cluster, now: float) -> bool:
    is_excused = twin.ready or twin.terminating or twin.replaces or _is_on_its_way(twin, cluster, now)
    return not is_excused and is_on_a_ready_node(twin, cluster)


def _shows_what_comes(twin: Pod, pod: Pod, cluster: Cluster) -> bool:
    """False if the twin is of another revision, or a sibling has started since, which puts the blame on its node."""
    since = max(twin.created, twin.trouble.since if twin.trouble else 0.0)
    has_started = (each.ready and each.created > since and not each.replaces for each in siblings_of(pod, cluster))
    return template_of(twin, cluster) == template_of(pod, cluster) and not any(has_started)


def _is_being_removed(pod: Pod, cluster: Cluster) -> bool:
    """True from the moment that anyone is known to remove the pod, which is before it is terminating."""
    controller = controller_of(pod, cluster)
    return (
        pod.terminating
        or Mark.PREEMPTED in pod.marks
        or (controller is not None and controller.replicas == 0)
        or any(pod.name in budget.disrupted for budget in cluster.budgets_of(pod))
    )


def _is_up(pod: Pod, cluster: Cluster) -> bool:
    return serves(pod) and is_on_a_ready_node(pod, cluster) and not _is_being_removed(pod, cluster)


def _is_on_its_way(pod: Pod, cluster: Cluster, now: float) -> bool:
    if Mark.EXPECTED in pod.marks:  # one with no node is stranded, unless its turn with the scheduler is to come
        return pod.ready if pod.node else pod.replaces is not None and pod.replaces.terminating
    if _is_being_removed(pod, cluster):
        return _is_yet_to_be_replaced(pod, cluster, now)
    if pod.node is None:
        is_tried_again = pod.unschedulable_since is None or now < pod.unschedulable_since + _RETRY_SECONDS
        return not pod.spec.gates and (is_tried_again or pod.nominated_node is not None)
    if not is_on_a_ready_node(pod, cluster):
        return False
    if pod.ready:
        return not is_available(pod, cluster, now)
    has_just_faltered = pod.trouble is not None and now < pod.trouble.since + _RECOVERY_SECONDS and not why_failing(pod)
    return may_yet_start(pod, now) or has_just_faltered


def _is_yet_to_be_replaced(pod: Pod, cluster: Cluster, now: float) -> bool:
    controller = controller_of(pod, cluster)
    if controller is None or controller.create_failure or response_to(pod, cluster).when >= When.LATER:
        return False
    if pod.deletion_deadline is None:
        return True
    is_new = now < pod.deletion_deadline - pod.spec.grace_period + _RETRY_SECONDS  # most owners act at once
    is_due = is_new or is_replaced_once_gone(pod, cluster)
    return is_due and is_leaving(pod, cluster, now) and pods_lacking(controller, cluster) > 0
