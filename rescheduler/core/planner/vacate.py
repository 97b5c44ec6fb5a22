"""What becomes of one pod if it is moved now, and every other is left alone."""

from collections.abc import Iterable
from dataclasses import replace

from rescheduler.core.eviction.allowances import budgets_over, refusal_by
from rescheduler.core.eviction.departures import is_on_a_ready_node, vacate
from rescheduler.core.eviction.owner_response import When, response_to
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.starting import is_last_running
from rescheduler.core.eviction.surge import NO_SPARE, scalable_owner, surge_obstacle, surplus_replacements
from rescheduler.core.eviction.usable_nodes import open_nodes
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.unplanned import aftermath_of_evicting
from rescheduler.core.planner.vacate_rules import NOT_SAFE, STRANDED, Obstacle, rules_against, waives_the_landing
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.placement import is_refused_on_any, place, places_for
from rescheduler.core.scheduler.preemption import could_preempt_at_all
from rescheduler.core.scheduler.profile import looks_across_nodes
from rescheduler.core.scheduler.scoring import best_nodes, likeliest_nodes

_STEPS_PER_EXPOSED_POD = 37
_WHY = "its node is drained"
_NO_ROOM = "its replacement would fit on no other node"
_NOT_PLAYED = f"{_NO_ROOM}, and could make the scheduler preempt; too many pods are like that to see whom"


def move_for(pod: Pod, goal: Goal, world: World, stranded: int = 0, among: NodeSet = -1) -> Move | Obstacle:
    """Return the pod's move, or what is in its way. `stranded` is how many earlier moves have left without a node."""
    cluster, rules = world.cluster, rules_against(pod, world)
    if standing := [each for each in rules if each.rule not in goal.overridden]:
        return standing[0]
    budgets, is_last = budgets_over(pod, cluster), is_last_running(pod, cluster)
    refusal, budget = refusal_by(budgets, pod), budgets[0].key if budgets else None
    no_spare = surge_obstacle(pod, cluster, world.policy) if refusal or is_last else "none is needed"
    if not no_spare:
        if node := landing_of_a_spare(pod, world, among):
            return Move(pod, _WHY, node, budget, scalable_owner(pod, cluster), is_last_running=is_last)
        if refusal:
            return Obstacle(STRANDED, f"{refusal.detail}{NO_SPARE}it would fit on no other node")
    if refusal:
        return Obstacle(Rule.BUDGET, refusal.detail + f"{NO_SPARE}{no_spare}" * world.policy.surge, refusal.budget)

    when, doubt, _ = response_to(pod, cluster)
    if when is When.ONCE_GONE and not is_on_a_ready_node(pod, cluster):
        when, doubt = When.LATER, "its node is not Ready, so it would not finish terminating"
    move = Move(
        pod,
        _WHY,
        None,
        budget,
        None,
        when,
        doubt,
        is_last_running=is_last,
        is_waived=when is When.NEVER or waives_the_landing(rules),
    )
    if when < When.LATER:
        landed = _with_landing(move, world, among)
        if landed is None:
            return Obstacle(NOT_SAFE, _NOT_PLAYED)
        move = landed
    if harm := next((each.harm for each in move.preempts if each.harm), None):
        return Obstacle(NOT_SAFE, f"the scheduler could preempt a pod that we would not evict ({harm.detail})")
    if move.stranded and goal.strands_too_many(stranded + move.stranded):
        preempts = "the scheduler would preempt for its replacement, and leave another pod with no node"
        return Obstacle(STRANDED, preempts if move.preempts else move.doubt or _NO_ROOM)
    return move


def _with_landing(move: Move, world: World, among: NodeSet) -> Move | None:
    """Add where the replacement lands. Preemption is played if need be; None if no effort is left for that."""
    cluster, victim = world.cluster, move
    pod, new = victim.pod, replacement_of(victim.pod, cluster)
    node, preempted = None, move.preempts
    depends_on_the_old = looks_across_nodes(pod.spec) or pod.spec.claims
    if (victim.when is When.AT_ONCE or not depends_on_the_old) and not new.spec.uses_dra:
        node = landing_of(new, world, among)
    may_preempt = (
        node is None
        and could_preempt_at_all(new, cluster)
        and (usable := among & open_nodes(world.cluster, world.policy))
    )
    if may_preempt and world.steps.left > 0:
        _spend_on(world, new, cluster.nodes.states(usable & Fit(new, cluster).curable()))
        aftermath = aftermath_of_evicting(pod, cluster, world.policy, world.now, usable)
        node, preempted = aftermath.lands_on(pod.uid), aftermath.preempted
    elif may_preempt:
        return None
    elif node is None and depends_on_the_old:
        with cluster.trial():
            vacate(pod, cluster)
            node = landing_of(new, world, among)
    lands_on = None if victim.doubt else node
    return replace(move, lands_on=lands_on, preempts=preempted)


def _spend_on(world: World, pod: Pod, nodes: Iterable[NodeState]) -> None:
    """Playing a preemption looks at every pod on every node that has a pod of lower priority."""
    exposed = (
        state.pods for state in nodes if any(each.spec.priority < pod.spec.priority for each in state.pods.values())
    )
    world.steps.spend(_STEPS_PER_EXPOSED_POD * sum(map(len, exposed)))


def landing_of_a_spare(pod: Pod, world: World, among: NodeSet = -1) -> str | None:
    """Return where the pod's spare lands. None also if a surplus replacement needs a place, and then has none."""
    cluster = world.cluster
    spare, surplus = replacement_of(pod, cluster), surplus_replacements([pod], cluster)
    if (node := landing_of(spare, world, among)) and surplus:
        with cluster.trial():
            place(spare, node, cluster)
            return landing_of(surplus[0], world, among) and node
    return node


def landing_of(new: Pod, world: World, among: NodeSet = -1) -> str | None:
    """Return the node that the scheduler would choose for a pending pod as things stand, with no preemption."""
    cluster = world.cluster
    nodes = places_for(new, open_nodes(world.cluster, world.policy) & among, cluster, world.policy.taint_key)
    if not nodes:
        return None
    best = best_nodes(new, cluster, likeliest_nodes(new, cluster, nodes, world.policy), world.policy)
    return None if is_refused_on_any(new, best, cluster) else best[0].name
