"""What the breaker counts: evictions that did no good.

Either the rescue failed after evicting, or its pod was soon gone although nobody had asked for that. Each function
looks at the cluster once, and returns a change to the ledger that may be applied later and more than once.
"""

from collections.abc import Callable, Container
from dataclasses import replace

from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of, is_owned_by, workload_name
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.workloads import Workload
from rescheduler.core.rescue.ledger import PROBATION, Ledger, Probation, Strike, share_of
from rescheduler.core.rescue.machine import THWARTED, Ending, Rescue

Change = Callable[[Ledger], Ledger]


def breaker_key(pod: Pod, node: str, cluster: Cluster) -> str:
    """Return the name under which the breaker counts a rescue: the pod's workload, and for a DaemonSet its node.

    One bad node must not stop a DaemonSet's rescues on all the others.
    """
    workload = workload_name(pod, cluster)
    return f"{workload} on {node}" if pod.owner and pod.owner.kind == "DaemonSet" else workload


def probation_for(rescue: Rescue, cluster: Cluster, now: float) -> Probation | None:
    """Return the probation of the rescue's pod, or None for a pod that is meant to finish or is a link's."""
    pod = cluster.pods.get(rescue.plan.pod.uid, rescue.plan.pod)
    if pod.spec.runs_once or is_owned_by(pod, "Job") or rescue.is_link:
        return None
    owner = controller_of(pod, cluster)
    known = (owner.uid, owner.generation) if owner else ("", 0)
    node = pod.node if rescue.placed and pod.node else rescue.hold.nodes[0]
    return Probation(pod.uid, rescue.workload, now + PROBATION, rescue.hold.since, node, *known)


def outcome_of(rescue: Rescue, cluster: Cluster, now: float) -> Change:
    """Return the change that records an ended rescue's results, and the strike or probation that it earns."""
    pod, probation = rescue.plan.pod, probation_for(rescue, cluster, now)
    node_is_lost = _is_lost(rescue.hold.nodes[0], cluster)

    def recorded(ledger: Ledger) -> Ledger:
        ledger = ledger.with_results(rescue.id, rescue.results, share_of(rescue.plan.served), now)
        if rescue.is_link:
            return ledger
        has_evicted_before = any(
            each.pod == pod.key and each.rescue != rescue.id and each.time + PROBATION > now
            for each in ledger.evictions
        )
        if not rescue.has_evicted and not has_evicted_before:
            return ledger.without_probation(pod.uid)
        if rescue.placed:
            return ledger.with_probation(probation and _as_first_seen(probation, ledger), now)
        if rescue.has_evicted and not node_is_lost and _has_failed(rescue, is_repeat=has_evicted_before):
            strike = Strike(now, rescue.id, rescue.workload, pod.uid)
            return ledger.without_probation(pod.uid).with_strike(strike, rescue.hold.since)
        return ledger

    return recorded


def review(ledger: Ledger, under_way: Container[str], cluster: Cluster, now: float) -> Change | None:
    """Return the change that strikes for rescued pods that did not last, and forgives failures that ended well.

    `under_way` has the UIDs of the pods whose rescue has not ended. None: there is nothing to change.
    """
    pods = cluster.pods
    watched = (each for each in ledger.probations if each.until > now and each.pod_uid not in under_way)
    gone = [each for each in watched if each.pod_uid not in pods or pods[each.pod_uid].terminating]
    unexplained = [each for each in gone if not _was_meant_to_go(each, cluster)]
    bound = {each.pod_uid for each in ledger.strikes if each.pod_uid in pods and pods[each.pod_uid].node}

    def reviewed(ledger: Ledger) -> Ledger:
        for each in unexplained:
            began = each.since or each.until - PROBATION
            ledger = ledger.with_strike(Strike(now, each.pod_uid, each.workload), began)
        for each in gone:
            ledger = ledger.without_probation(each.pod_uid)
        return ledger.without_strikes(lambda strike: strike.pod_uid in bound)

    return reviewed if gone or bound else None


def _as_first_seen(probation: Probation, ledger: Ledger) -> Probation:
    """Keep the owner's generation from before the evictions, so that a rollout which began since then is seen."""
    earlier = (each for each in ledger.probations if each.pod_uid == probation.pod_uid and each.owner_uid)
    return next((replace(probation, generation=each.generation) for each in earlier), probation)


def _has_failed(rescue: Rescue, *, is_repeat: bool) -> bool:
    """True if the ending earns a strike. A thwarted plan is made again at once, so only a pod's second does."""
    if rescue.ending in THWARTED:
        return is_repeat
    return rescue.ending in (Ending.TIMED_OUT, Ending.MISPREDICTED)


def _was_meant_to_go(probation: Probation, cluster: Cluster) -> bool:
    """True if the pod's node is lost, or its controller has been changed since: rolled, scaled or deleted."""
    owner = cluster.all(Workload).get(probation.owner_uid)
    is_changed = owner is None or owner.deleting or owner.generation != probation.generation
    return bool(probation.owner_uid and is_changed) or bool(probation.node and _is_lost(probation.node, cluster))


def _is_lost(node: str, cluster: Cluster) -> bool:
    """True for a node that is gone, down or being drained. No loop can run there, since no victim comes back to it."""
    return not cluster.nodes.named([node]) & usable_nodes(cluster)
