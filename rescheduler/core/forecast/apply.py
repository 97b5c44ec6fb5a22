"""Changes the cluster as a plan says, so that no later plan spends the same room, budget, Job, quota or volume.

Everything here needs a trial.
"""

from collections.abc import Iterable
from dataclasses import replace

from rescheduler.core.eviction.departures import charge, evict, vacate
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.quotas import charge_quotas, charged
from rescheduler.core.eviction.replacement import replacement_of, replacement_uid
from rescheduler.core.eviction.usable_nodes import open_nodes, usable_nodes
from rescheduler.core.forecast.placement import place, reserve_devices_again
from rescheduler.core.forecast.places import places_for
from rescheduler.core.forecast.scheduling import likeliest_node
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.plan import Outcome, Plan
from rescheduler.core.plans.world import Promise, World
from rescheduler.core.scheduler.devices.needs import uses_devices


def apply(plan: Plan, world: World) -> list[Promise]:
    """Apply whatever part of the plan the cluster does not show yet. Return the landings that this reserves.

    The replacement of a victim that has left already is not added: only the caller can know whether it exists.
    """
    cluster = world.cluster
    if plan.outcome is Outcome.BLOCKED:
        return []
    promises = [promise for move in plan.moves for promise in apply_loss(move, world)]
    promises += apply_preemptions(plan, world)
    with_devices = (move.lands_on for move in plan.moves if uses_devices(move.pod, cluster))
    for node in dict.fromkeys(filter(None, with_devices)):
        reserve_devices_again(node, cluster)
    for pod in _unbound(plan, cluster):
        place(pod, plan.targets[pod.uid], cluster)
    return promises


def apply_preemptions(plan: Plan, world: World) -> list[Promise]:
    """Apply the plan's preemptions whose preemptor has yet to reach the scheduler."""
    cluster, promises = world.cluster, list[Promise]()
    unbound = {pod.uid for pod in _unbound(plan, cluster)} if plan.preempted else ()
    replacements = {replacement_uid(each) for each in plan.lost}
    for preempted in plan.preempted:
        is_to_come = preempted.by.uid in unbound or _is_expected(preempted.by, cluster)
        # A replacement that is itself preempted has been put where it ends up.
        if is_to_come and preempted.pod.uid not in replacements:
            promises += apply_loss(preempted, world)
    return promises


def expect_replacement(lost: Move | Preempted, world: World) -> list[Promise]:
    """Add the pod's replacement, where it should land or else as a pending pod. Return its promise, if it has one."""
    if lost.when >= When.LATER:
        return []
    cluster = world.cluster
    charge_quotas(lost.pod, cluster)
    replacement = replacement_of(lost.pod, cluster)
    if node := lost.lands_on or (lost.may_run_on if isinstance(lost, Move) else None):
        place(replacement, node, cluster)
    else:
        cluster.put(replacement)
    return [Promise(replacement.uid, lost.when)] if lost.lands_on else []


def with_a_free_landing(lost: Move | Preempted, world: World) -> Move | Preempted:
    """Return the loss with another landing, if its own has been taken and there is one. That is then kept instead."""
    cluster = world.cluster
    new, own = replacement_of(lost.pod, cluster), usable_nodes(cluster) & cluster.nodes.named([lost.lands_on])
    is_taken = lost.lands_on and not places_for(new, own, world)
    others = places_for(new, open_nodes(cluster, world.policy), world) if is_taken else 0
    return replace(lost, lands_on=likeliest_node(new, others, world)) if others else lost


def expect_spare(move: Move, world: World) -> None:
    """Add the spare of a move whose pod is still there. Both count against the quota."""
    cluster, spare = world.cluster, replacement_of(move.pod, world.cluster)
    if move.lands_on and move.lands_on in cluster.nodes:
        place(spare, move.lands_on, cluster)
    for quota in cluster.quotas.members(spare.namespace):
        cluster.put(charged(quota, spare.spec, 1))


def expect_eviction(pod: Pod, world: World) -> None:
    """Show the pod as terminating, and charge its budget and its Job, unless the cluster shows that already."""
    if (current := world.cluster.pods.get(pod.uid)) and not current.terminating:
        charge(current, world.cluster)
        world.cluster.put(replace(current, deletion_deadline=world.now))


def refund_evictions(uids: Iterable[str], cluster: Cluster) -> None:
    """Give back to their budgets the evictions of these pods, if they are still there.

    An eviction that got no answer stays charged. That must stop other victims, but not its own retry.
    """
    for pod in filter(None, map(cluster.pods.get, uids)):
        for budget in cluster.budgets_of(pod):
            if pod.name in budget.disrupted and not pod.terminating:
                allowed, healthy = budget.allowed + 1, budget.healthy + pod.ready
                cluster.put(replace(budget, allowed=allowed, healthy=healthy, disrupted=budget.disrupted - {pod.name}))


def _unbound(plan: Plan, cluster: Cluster) -> list[Pod]:
    return [current for pod in plan.goal.place if (current := cluster.pods.get(pod.uid, pod)).node is None]


def apply_loss(lost: Move | Preempted, world: World) -> list[Promise]:
    """Take the pod off its node, and expect its replacement unless it had begun to leave."""
    cluster = world.cluster
    current = cluster.pods.get(lost.pod.uid)
    if current is None:
        return []
    if current.terminating:
        vacate(current, cluster)
        return []
    evict(current, cluster)
    return expect_replacement(lost, world)


def _is_expected(pod: Pod, cluster: Cluster) -> bool:
    """True if this pod, or the one that it was made again from, exists only in the forecast."""
    present = (cluster.pods.get(each.uid) for each in (pod, pod.replaces) if each)
    return any(each and Mark.EXPECTED in each.marks for each in present)
