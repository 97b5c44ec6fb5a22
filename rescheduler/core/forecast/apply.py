"""Makes the cluster look as it will after a plan, so that no later plan spends the same room or budget."""

from rescheduler.core.eviction.departures import evict, vacate
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.quotas import charge_quotas
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Mark
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import Promise, World
from rescheduler.core.scheduler.placement import place


def apply(plan: Plan, world: World) -> list[Promise]:
    """Apply whatever part of the plan the cluster does not show yet. Return the landings that this reserves.

    The replacement of a victim that has left already is not assumed: only the caller can know whether it exists.
    """
    cluster = world.cluster
    if plan.node is None:
        return []
    promises = [promise for victim in plan.moves for promise in _apply_loss(victim, world)]
    promises += apply_preemptions(plan, world)
    pod = cluster.pods.get(plan.pod.uid, plan.pod)
    if pod.node is None:
        place(pod, plan.node, cluster)
    return promises


def apply_preemptions(plan: Plan, world: World) -> list[Promise]:
    """Apply the plan's preemptions whose preemptor has yet to reach the scheduler."""
    cluster, promises = world.cluster, list[Promise]()
    pod = cluster.pods.get(plan.pod.uid, plan.pod)
    replacements = {f"{each.uid}+" for each in plan.lost}
    for preempted in plan.preempted:
        is_to_come = (preempted.by.uid == pod.uid and pod.node is None) or _is_expected(preempted.by.uid, cluster)
        # A replacement that is itself preempted has been put where it ends up.
        if is_to_come and preempted.pod.uid not in replacements:
            promises += _apply_loss(preempted, world)
    return promises


def expect_replacement(lost: Move | Preempted, world: World) -> list[Promise]:
    """Add the pod's replacement, where it should land or else as a pending pod. Return its promise, if it has one."""
    if lost.when >= When.LATER:
        return []
    cluster = world.cluster
    charge_quotas(lost.pod, cluster)
    replacement = replacement_of(lost.pod, cluster)
    if lost.lands_on is None:
        cluster.put(replacement)
        return []
    place(replacement, lost.lands_on, cluster)
    return [Promise(replacement.uid, lost.when)]


def _apply_loss(lost: Move | Preempted, world: World) -> list[Promise]:
    cluster = world.cluster
    current = cluster.pods.get(lost.pod.uid)
    if current is None:
        return []
    if current.terminating:
        vacate(current, cluster)
        return []
    evict(current, cluster)
    return expect_replacement(lost, world)


def _is_expected(uid: str, cluster: Cluster) -> bool:
    """True if this pod, or the one that it was made again from, exists only in the forecast."""
    return any(
        Mark.EXPECTED in cluster.pods[each].marks for each in (uid, uid.removesuffix("+")) if each in cluster.pods
    )
