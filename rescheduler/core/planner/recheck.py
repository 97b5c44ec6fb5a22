"""Whether a rescue under way should go on, judged on the cluster as it is now."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from rescheduler.core.eviction.allowances import why_not_together
from rescheduler.core.eviction.departures import free_coming_room, has_departed, is_overdue, vacate
from rescheduler.core.eviction.protection import protection_by_rule, why_protected
from rescheduler.core.eviction.rules import Protection
from rescheduler.core.eviction.state import must_land
from rescheduler.core.eviction.usable_nodes import targets_for, usable_nodes, why_no_target
from rescheduler.core.forecast.scheduling import schedule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.owners import job_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, queue_order
from rescheduler.core.model.storage import Attachment
from rescheduler.core.planner.evaluate import STRANDS_STATE, Evaluator, SafeSet, VictimSet
from rescheduler.core.planner.group import parts_in_turn
from rescheduler.core.planner.reservation import TOLERATED, Rejection, Reservation
from rescheduler.core.plans.chain import chain_of
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import going_down
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.node_volume_limits import idle_attachments
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.kubelet import refusing_nodes


class Rechecked(NamedTuple):
    why_stop: str | None = None  # in words that name no pod. None: it should go on
    side_by_side: bool = False  # it may send its remaining evictions at once


def recheck(
    plan: Plan,
    world: World,
    *,
    is_evicting: bool = False,
    just_nominated: bool = False,
) -> Rechecked:
    """Judge a rescue's plan again.

    If it `is_evicting`, the aftermath of its remaining victims is judged again too.
    With `just_nominated`, the cluster may not show the pod's nomination yet.
    """
    with closing(parts_in_turn(plan, world)) as parts:
        for part, after_the_earlier in parts:
            found = _recheck(part, after_the_earlier, is_evicting=is_evicting, just_nominated=just_nominated)
            is_needless = part.pod.node and not all(has_departed(each.pod.uid, world.cluster) for each in part.moves)
            if is_needless:
                return Rechecked("a pod of the group has found a node, so fewer evictions may do")
            if found.why_stop or not plan.parts:
                return found
    return Rechecked()


def _recheck(plan: Plan, world: World, *, is_evicting: bool, just_nominated: bool) -> Rechecked:
    cluster, policy, now, others = world.cluster, world.policy, world.now, world.others
    target = cluster.nodes.get(plan.node)
    if target is None:
        return Rechecked("the node is gone")
    pod = cluster.pods.get(plan.pod.uid, plan.pod)
    if pod.node is not None:
        return Rechecked()
    present = [(victim, cluster.pods[victim.pod.uid]) for victim in plan.moves if victim.pod.uid in cluster.pods]
    remaining = [current for _, current in present if not current.terminating]
    surged = [current for victim, current in present if victim.surge and not current.terminating]
    if protection := _protection_of(remaining, surged, plan.goal, cluster, policy, now):
        return Rechecked(f"a victim may no longer be evicted: {protection.detail}")
    if is_evicting and remaining:
        # Once a victim has gone, only room that is there already is surer than our own.
        within = policy.patience if len(remaining) == len(plan.moves) else 0
        if elsewhere := _room_elsewhere(pod, [*plan.holds, *others.held], world, within):
            return Rechecked(f"the pod now has room on {elsewhere}, with no more evictions")
    with cluster.trial():
        leaving = free_coming_room(cluster, now)
        for _, victim in present:  # also on a target that will not be Ready until the pod runs there
            if victim.terminating and victim.node == target.name and not is_overdue(victim, now):
                vacate(victim, cluster)
        _detach_idle_volumes(target.name, cluster)
        if in_vain := _why_in_vain(pod, remaining, target, cluster, policy):
            return Rechecked(in_vain)
        if not remaining:
            return Rechecked()
        evaluator = Evaluator(replace(plan.goal, place=(pod,)), world, leaving)
        chain = chain_of(plan.moves)
        chain = chain._replace(links=tuple(link for link in chain.links if _is_among(link.pod, remaining)))
        victim_set = VictimSet(target, remaining, surged, is_under_way=True, chain=chain)
        is_nominated = just_nominated or pod.nominated_node == plan.node
        if lost_room := _why_not_kept(evaluator.reserve(victim_set), plan, cluster, is_nominated=is_nominated):
            return Rechecked(lost_room)
        if not is_evicting:
            return Rechecked()
        *_, valid = evaluator.verdicts(victim_set)
        if isinstance(valid, Rejection):
            return Rechecked(valid.reason)
        if worse := _why_worse(plan, victim_set, valid):
            return Rechecked(worse)
        in_turn = any(
            each.waits_for_a_peer or each.goes_down not in (None, *plan.goes_down) for each in valid.turns.values()
        )
        together = not in_turn and _could_go_together(plan, victim_set, cluster)
        return Rechecked(side_by_side=together and valid.forecast.lands_in_any_order())


def why_in_vain(pod: Pod, victims: list[Pod], node: str, world: World) -> str | None:
    """Return why the pod would not fit on the node, even once the victims and the terminating pods have gone."""
    cluster = world.cluster
    if node not in cluster.nodes:
        return "the node is gone"
    with cluster.trial():
        free_coming_room(cluster, world.now)
        _detach_idle_volumes(node, cluster)
        return _why_in_vain(pod, victims, cluster.nodes[node], cluster, world.policy)


def _detach_idle_volumes(node: str, cluster: Cluster) -> None:
    """A victim's volume can be slow to detach."""
    for attachment in idle_attachments(node, cluster):
        cluster.remove(Attachment, attachment.name)


def needs_a_hard_hold(plan: Plan, world: World) -> bool:
    """True if a pod that is now pending, or a replacement, could take the room under a soft hold but not a hard one."""
    with closing(parts_in_turn(plan, world)) as parts:
        return any(_needs_a_hard_hold(*each) for each in parts)


def _needs_a_hard_hold(plan: Plan, world: World) -> bool:
    cluster, now = world.cluster, world.now
    target, pod = cluster.nodes.get(plan.node), cluster.pending.get(plan.pod.uid)
    if target is None or pod is None:
        return False
    with cluster.trial():
        free_coming_room(cluster, now)
        remaining = [cluster.pods[each.pod.uid] for each in plan.moves if each.pod.uid in cluster.pods]
        reservation = Evaluator(replace(plan.goal, place=(pod,)), world).reserve(VictimSet(target, remaining))
    return isinstance(reservation, Reservation) and not reservation.soft


def _is_among(pod: Pod, pods: Iterable[Pod]) -> bool:
    return any(each.uid == pod.uid for each in pods)


def _room_elsewhere(pod: Pod, held: list[str], world: World, within: float) -> str | None:
    """Return a node that is not held, where the pod fits within so many seconds after the pods that are ahead of it."""
    cluster = world.cluster
    with cluster.trial():
        if within:
            free_coming_room(cluster, world.now, within)
        nodes = usable_nodes(cluster) & ~cluster.nodes.named(held)
        if not Fit(pod, cluster, among=nodes).nodes():
            return None
        ahead = (each for each in cluster.pending.values() if queue_order(each) < queue_order(pod))
        for each in sorted(ahead, key=queue_order):
            schedule(each, world, nodes)
        fitting = Fit(pod, cluster, among=nodes).nodes() & ~refusing_nodes(pod, cluster)
        return min((state.name for state in cluster.nodes.states(fitting)), default=None)


def _why_in_vain(pod: Pod, victims: list[Pod], target: NodeState, cluster: Cluster, policy: Policy) -> str | None:
    with cluster.trial():
        for victim in victims:
            vacate(victim, cluster)
        fit = Fit(pod, cluster, policy.taint_key)
        if refusals := fit.refusals(target):
            return f"the pod would no longer fit on {target.name}: {refusals[0].detail}"
        if not targets_for(pod, fit.curable(), cluster) & target.bit:
            return f"the node can no longer be used: {why_no_target(pod, target.name, cluster)}"
    return None


def _why_not_kept(
    reservation: Reservation | Rejection, plan: Plan, cluster: Cluster, *, is_nominated: bool
) -> str | None:
    if isinstance(reservation, Rejection):
        return reservation.reason
    if reservation.needs_nomination and not is_nominated:
        return TOLERATED.reason
    if reservation.held & ~cluster.nodes.named(plan.holds):
        return "a pod could now block it again from a node that is not held"
    return None


def _why_worse(plan: Plan, victim_set: VictimSet, valid: SafeSet) -> str | None:
    """Return how the aftermath has become worse than the plan said.

    Before the first eviction any change for the worse stops the rescue. Later only harm, stranded state or
    --max-stranded does, since stopping half way would make the evictions so far vain.
    """
    at_stake = (victim for victim in plan.moves if victim.lands_on or must_land(victim.pod))
    doubtful = [victim for victim in at_stake if victim.pod.uid in valid.aftermath.stranded]
    running = (valid.with_nodes().nodes or {}) if doubtful else {}  # a later rescue's hold only delays a landing
    newly_stranded = sum(victim.pod.uid not in running for victim in doubtful)
    if valid.aftermath.strands_state or any(must_land(each.pod) and each.pod.uid not in running for each in doubtful):
        return STRANDS_STATE.reason
    is_first = len(victim_set.victims) == len(plan.moves)
    stranded = newly_stranded + sum(victim.lands_on is None for victim in plan.moves)
    if newly_stranded and (is_first or plan.goal.strands_too_many(stranded)):
        return "a victim's replacement would no longer land"
    if is_first and len(valid.aftermath.preempted) > len(plan.preempted):
        return "the scheduler would now preempt more pods for the replacements"
    if not set(going_down(valid.aftermath.preempted)) <= set(plan.goes_down):
        return "the scheduler would now preempt a workload's last Ready pod"
    return None


def _could_go_together(plan: Plan, victim_set: VictimSet, cluster: Cluster) -> bool:
    """True if several victims remain, each was said to land, and they share no budget or Job.

    None may be stranded, since the others are gone by the time that one is refused.
    """
    victims = victim_set.victims
    remaining = (each for each in plan.moves if _is_among(each.pod, victims))
    if len(victims) < 2 or any(each.surge or each.after or not each.lands_on for each in remaining):
        return False
    shared = [budget.key for each in victims for budget in cluster.budgets_of(each)]
    shared += [job.uid for each in victims if (job := job_of(each, cluster))]
    return len(set(shared)) == len(shared)


def _protection_of(
    victims: list[Pod], surged: list[Pod], goal: Goal, cluster: Cluster, policy: Policy, now: float
) -> Protection | None:
    """Return what now protects a victim.

    A budget that a spare is to satisfy is left to the Eviction API, since its status changes as the spare starts.
    """
    for victim in victims:
        check = protection_by_rule if victim in surged else why_protected
        if protection := check(victim, cluster, policy, now, goal.ceiling):
            return protection
    return why_not_together((victim for victim in victims if victim not in surged), cluster)
