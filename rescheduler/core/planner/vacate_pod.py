"""One pod's move off a node that is to be vacated, if it is moved now and every other is left alone."""

from collections.abc import Container
from dataclasses import replace

from rescheduler.core.eviction.allowances import budgets_over, refusal_by, why_not_together
from rescheduler.core.eviction.hand_over import hand_over_of
from rescheduler.core.eviction.owner_response import When, is_per_node
from rescheduler.core.eviction.protection import protection_of_webhook
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.state import tied_to, why_its_claim_stays
from rescheduler.core.eviction.surge import surge_obstacle
from rescheduler.core.eviction.uptime import is_last_ready, is_ordered
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.forecast.apply import apply
from rescheduler.core.forecast.judge import Judge, Proposal
from rescheduler.core.forecast.places import places_for
from rescheduler.core.forecast.recovery import recover
from rescheduler.core.forecast.ties import TieBreak
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.owners import scalable_owner, workload_name
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.vacate_rules import (
    NOT_SAFE,
    STRANDED,
    flags_to_evict,
    is_left_to_finish,
    must_move,
    rules_against,
    waives_the_landing,
)
from rescheduler.core.plans.chain import NO_CHAIN, Chain, Link
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Obstacle, Outcome, Plan
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.preemption import could_preempt_at_all

_WHY = "its node is drained"
_NO_ROOM = "its replacement would fit on no other node"
_NOT_PLAYED = f"{_NO_ROOM}, and could make the scheduler preempt; too many pods are like that to see whom"


def move_for(
    pod: Pod,
    judge: Judge,
    stranded: int = 0,
    *,
    among: NodeSet = -1,
    break_tie: TieBreak | None = None,
    room: str | None = None,
) -> Move | Obstacle:
    """Return the pod's move, or what is in its way. `stranded` is how many earlier moves have left without a node.

    `room` is a node that a chain has cleared, and holds, for its replacement.
    """
    goal, world, cluster = judge.goal, judge.world, judge.world.cluster
    rules = rules_against(pod, world)
    if standing := [each for each in rules if each.rule not in goal.overridden]:
        if is_left_to_finish(pod, standing, cluster):
            why = f"it is left to finish, since {standing[0].reason}"
            flags = flags_to_evict(standing)
            return replace(_without_a_landing(pod, f"{why}; {flags} evicts it" if flags else why), is_awaited=True)
        return standing[0]
    refusal, chain = refusal_by(budgets_over(pod, cluster), pod), Chain((Link(pod, room),)) if room else NO_CHAIN
    proposal = Proposal([pod], among=among, chain=chain, break_tie=break_tie)
    hand_over = hand_over_of(pod, cluster, of_any_operator=goal.waits_for_any_operator) if refusal else None
    refusal = (None if hand_over else refusal) or protection_of_webhook(pod, cluster)
    move = _plain_move(pod, cluster)
    if is_per_node(pod, cluster) and not refusal:
        ending = _without_a_landing(pod, "it serves its node, so it goes last, once its budget allows")
        return replace(ending, is_per_node=True, budget=move.budget, hand_over=hand_over)
    sharing = [each for each in tied_to(pod, cluster) if each.node == pod.node]
    if sharing and (together := _moved_together([pod, *sharing], judge, proposal)):
        return together
    if refusal or move.goes_down:
        if not (no_spare := surge_obstacle(pod, cluster, world.policy)):
            aftermath = judge.worst(proposal._replace(surged=[pod]))
            if not aftermath.no_spare:
                owner = scalable_owner(pod, cluster)
                return replace(move, lands_on=aftermath.lands_on(pod.uid), surge=owner, goes_down=None)
            if refusal:
                return Obstacle(pod, STRANDED, refusal.with_no_spare(aftermath.no_spare).detail)
            if goal.needs_its_spares:
                return Obstacle(pod, STRANDED, aftermath.no_spare)
        elif refusal:
            told = refusal.with_no_spare(no_spare) if world.policy.surge else refusal
            return Obstacle(pod, told.rule, told.detail, refusal.budget)
    if world.steps.left <= 0 and not room and _would_preempt(pod, among, world):
        return Obstacle(pod, NOT_SAFE, _NOT_PLAYED)
    aftermath = judge.worst(proposal)
    if aftermath.harm:
        return Obstacle(pod, NOT_SAFE, f"the scheduler could preempt a pod that we would not evict ({aftermath.harm})")
    when, doubt = aftermath.made[pod.uid], aftermath.stranded.get(pod.uid)
    move = replace(
        move,
        lands_on=aftermath.lands_on(pod.uid),
        when=when,
        doubt=doubt,
        may_run_on=aftermath.in_doubt.get(pod.uid),
        preempts=aftermath.preempted,
        is_waived=when is When.NEVER or waives_the_landing(rules, doubt),
        hand_over=hand_over,
    )
    found = within_the_limit(move, goal, stranded)
    if sharing and isinstance(found, Obstacle) and found.reason == _NO_ROOM:
        return found._replace(reason=why_its_claim_stays(pod, cluster) or _NO_ROOM)
    return found


def _plain_move(pod: Pod, cluster: Cluster, gone: Container[str] = ()) -> Move:
    budget = next((each.key for each in budgets_over(pod, cluster)), None)
    goes_down = workload_name(pod, cluster) if is_last_ready(pod, cluster, gone) else None
    return Move(pod, _WHY, None, budget, goes_down=goes_down)


def _without_a_landing(pod: Pod, why: str) -> Move:
    return Move(pod, _WHY, None, when=When.NEVER, doubt=why, is_waived=True)


def _moved_together(pods: list[Pod], judge: Judge, proposal: Proposal) -> Move | None:
    """Return the first pod's move with those of the others, if all may go at once and are sure to land on one node."""
    goal, world, cluster = judge.goal, judge.world, judge.world.cluster
    everyone = {pod.uid for pod in pods}
    for pod in pods:
        is_kept = any(each.rule not in goal.overridden for each in rules_against(pod, world))
        has_others = any(each.uid not in everyone for each in tied_to(pod, cluster))
        is_refused = refusal_by(budgets_over(pod, cluster), pod) or protection_of_webhook(pod, cluster, everyone)
        if is_kept or has_others or is_refused or not must_move(pod, goal):
            return None
    in_order = [pod.owner for pod in pods if is_ordered(pod, cluster) and Rule.ORDERED not in goal.overridden]
    if len(set(in_order)) < len(in_order) or why_not_together(pods, cluster):
        return None
    aftermath = judge.worst(proposal._replace(victims=pods))
    if aftermath.stranded or aftermath.preempted:
        return None
    first, *others = (
        replace(_plain_move(pod, cluster, everyone), lands_on=aftermath.lands_on(pod.uid), when=aftermath.made[pod.uid])
        for pod in pods
    )
    return replace(first, together=tuple(others))


def within_the_limit(move: Move, goal: Goal, stranded: int) -> Move | Obstacle:
    """Return the move, unless it would strand more pods than the goal allows after so many others."""
    if not (move.stranded and goal.strands_too_many(stranded + move.stranded)):
        return move
    preempts = "the scheduler would preempt for its replacement, and leave another pod with no node"
    return Obstacle(move.pod, STRANDED, preempts if move.preempts else move.doubt or _NO_ROOM)


def _would_preempt(pod: Pod, among: NodeSet, world: World) -> bool:
    cluster, new = world.cluster, replacement_of(pod, world.cluster)
    return could_preempt_at_all(new, cluster) and not places_for(new, among & usable_nodes(cluster), world)


def play_out(move: Move, world: World) -> None:
    """Apply one move, and let its replacement become Ready. It needs a trial."""
    if move.is_replaced_elsewhere:
        plan = Plan(Goal(), Outcome.EVICT, move.reason, moves=(move,), preempted=move.preempts)
        apply(plan, world)
        recover(plan, world)
