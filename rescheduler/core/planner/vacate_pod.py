"""One pod's move off a node that is to be vacated, if it is moved now and every other is left alone."""

from dataclasses import replace

from rescheduler.core.eviction.allowances import budgets_over, refusal_by
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.starting import is_last_running
from rescheduler.core.eviction.surge import surge_obstacle
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.forecast.judge import Judge, Proposal
from rescheduler.core.forecast.places import places_for
from rescheduler.core.forecast.ties import TieBreak
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.owners import scalable_owner
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.vacate_rules import NOT_SAFE, STRANDED, rules_against, waives_the_landing
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Obstacle
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.preemption import could_preempt_at_all

_WHY = "its node is drained"
_NO_ROOM = "its replacement would fit on no other node"
_NOT_PLAYED = f"{_NO_ROOM}, and could make the scheduler preempt; too many pods are like that to see whom"


def move_for(
    pod: Pod, judge: Judge, stranded: int = 0, *, among: NodeSet = -1, break_tie: TieBreak | None = None
) -> Move | Obstacle:
    """Return the pod's move, or what is in its way. `stranded` is how many earlier moves have left without a node."""
    goal, world, cluster = judge.goal, judge.world, judge.world.cluster
    rules = rules_against(pod, world)
    if standing := [each for each in rules if each.rule not in goal.overridden]:
        return standing[0]
    budgets, proposal = budgets_over(pod, cluster), Proposal([pod], among=among, break_tie=break_tie)
    refusal, budget = refusal_by(budgets, pod), budgets[0].key if budgets else None
    move = Move(pod, _WHY, None, budget, is_last_running=is_last_running(pod, cluster))
    if refusal or move.is_last_running:
        if not (no_spare := surge_obstacle(pod, cluster, world.policy)):
            aftermath = judge.worst(proposal._replace(surged=[pod]))
            if not aftermath.no_spare:
                return replace(move, lands_on=aftermath.lands_on(pod.uid), surge=scalable_owner(pod, cluster))
            if refusal:
                return Obstacle(pod, STRANDED, refusal.with_no_spare(aftermath.no_spare).detail)
        elif refusal:
            told = refusal.with_no_spare(no_spare) if world.policy.surge else refusal
            return Obstacle(pod, Rule.BUDGET, told.detail, refusal.budget)

    if world.steps.left <= 0 and _would_preempt(pod, among, world):
        return Obstacle(pod, NOT_SAFE, _NOT_PLAYED)
    aftermath = judge.worst(proposal)
    if aftermath.harm:
        return Obstacle(pod, NOT_SAFE, f"the scheduler could preempt a pod that we would not evict ({aftermath.harm})")
    when = aftermath.made[pod.uid]
    move = replace(
        move,
        lands_on=aftermath.lands_on(pod.uid),
        when=when,
        doubt=aftermath.stranded.get(pod.uid),
        may_run_on=aftermath.in_doubt.get(pod.uid),
        preempts=aftermath.preempted,
        is_waived=when is When.NEVER or waives_the_landing(rules),
    )
    return within_the_limit(move, goal, stranded)


def within_the_limit(move: Move, goal: Goal, stranded: int) -> Move | Obstacle:
    """Return the move, unless it would strand more pods than the goal allows after so many others."""
    if not (move.stranded and goal.strands_too_many(stranded + move.stranded)):
        return move
    preempts = "the scheduler would preempt for its replacement, and leave another pod with no node"
    return Obstacle(move.pod, STRANDED, preempts if move.preempts else move.doubt or _NO_ROOM)


def _would_preempt(pod: Pod, among: NodeSet, world: World) -> bool:
    cluster, new = world.cluster, replacement_of(pod, world.cluster)
    return could_preempt_at_all(new, cluster) and not places_for(new, among & usable_nodes(cluster), world)
