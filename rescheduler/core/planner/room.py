"""Makes room for one pod: from a pending pod to a plan."""

from collections import Counter
from collections.abc import Collection, Generator
from dataclasses import replace

from rescheduler.core.eviction.allowances import budgets_over
from rescheduler.core.eviction.departures import free_coming_room, horizon, is_overdue, time_to_leave
from rescheduler.core.eviction.groups import group_key, lost_with
from rescheduler.core.eviction.kueue import assigned_by_kueue, upsets_kueue
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.usable_nodes import targets_for, usable_nodes, why_no_target
from rescheduler.core.forecast.scheduling import likeliest_node, why_placed
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.owners import scalable_owner
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, queue_order, why_not_judged, why_not_rescuable
from rescheduler.core.model.wording import roughly
from rescheduler.core.planner.chains import ChainSearch, could_gain
from rescheduler.core.planner.evaluate import VictimSet
from rescheduler.core.planner.reasons import why_evict, why_victim
from rescheduler.core.planner.reservation import Reservation, may_hold_softly
from rescheduler.core.planner.search.blocked import NodeCause, summarize
from rescheduler.core.planner.search.cluster import SearchResult, search_cluster
from rescheduler.core.planner.search.node import SearchState
from rescheduler.core.planner.timing import long_wait
from rescheduler.core.plans.chain import Chain
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Blocker, Outcome, Plan, RunnerUp
from rescheduler.core.plans.steps import STEP_BUDGET, Steps, to_the_end
from rescheduler.core.plans.world import NO_OTHERS, OtherRescues, World
from rescheduler.core.scheduler.filters.dynamic_resources import flaw_in_devices
from rescheduler.core.scheduler.fit import NO_SUCH_NODE, Fit
from rescheduler.core.scheduler.kubelet import refusing_nodes
from rescheduler.core.scheduler.preemption import can_preempt
from rescheduler.core.scheduler.ties import nodes_in_question, own_node
from rescheduler.core.scheduler.unmodelled import unmodelled_need

PASSED_OVER = "it is held, or was tried a moment ago"


def stuck_critical_pods(cluster: Cluster, policy: Policy) -> list[Pod]:
    """Return the critical pods that are marked unschedulable, in the order of rescue.

    Those that are not judged are among them, so that each is reported as blocked. A group's first stands for it.
    """
    stuck = (pod for pod in cluster.pending.values() if pod.unschedulable_since is not None)
    critical = (pod for pod in stuck if policy.is_critical(pod) and not (pod.terminating or pod.spec.gates))
    firsts: dict[str, Pod] = {}
    for pod in sorted(critical, key=queue_order):
        firsts.setdefault(pod.uid if why_not_judged(pod, policy) else group_key(pod), pod)
    return list(firsts.values())


def scheduler_is_making_room(pod: Pod, cluster: Cluster, now: float, within: float) -> bool:
    """True if the scheduler has nominated a node for the pod, and that room comes in less than `within` seconds.

    The nomination can show before its victims' deletion does, so pods that it could preempt count as leaving. They also
    count on a node that is not Ready, if no other node will do: more evictions there could not be any quicker.
    """
    state = cluster.nodes.get(pod.nominated_node)
    if state is None or not pod.spec.may_preempt:
        return False
    if not state.node.ready and not targets_for(pod, Fit(pod, cluster).curable(), cluster) & state.bit:
        return False
    is_late = any(is_overdue(other, now) or time_to_leave(other, now) >= within for other in state.pods.values())
    with cluster.trial():
        free_coming_room(cluster, now, within)
        fit = Fit(pod, cluster, among=state.bit)
        return bool(fit.nodes()) or (not is_late and can_preempt(pod, fit, state))


def plan_for(
    pod: Pod,
    cluster: Cluster,
    policy: Policy,
    now: float,
    *,
    avoid: Collection[str] = (),
    exclude: Collection[str] = (),
    others: OtherRescues = NO_OTHERS,
    step_budget: int = STEP_BUDGET,
) -> Plan:
    """Return the best plan for the pod. This is `plan_in_steps` run to its end."""
    world = World(cluster, policy, now, others, Steps(step_budget))
    return to_the_end(plan_in_steps(Goal.rescuing(pod, policy, now), world, avoid=avoid, exclude=exclude))


def plan_in_steps(
    goal: Goal,
    world: World,
    *,
    avoid: Collection[str] = (),
    keep_off: Collection[str] = (),
    exclude: Collection[str] = (),
) -> Generator[None, None, Plan]:
    """Plan for the pod, yielding every few milliseconds, and return the plan.

    Until this ends or is closed, the cluster is in a trial and nobody else may touch it. The pod may be planned onto a
    node that is held, and must then wait for it, but no replacement may. No node in `avoid` is chosen for evictions,
    none in `keep_off` is chosen at all, and no pod whose UID is in `exclude` is evicted.
    """
    (pod,), step_budget = goal.place, world.steps.left
    cluster, policy, now, others = world.cluster, world.policy, world.now, world.others
    if obstacle := why_not_rescuable(pod, policy):
        return Plan(goal, Outcome.BLOCKED, f"it cannot be rescued: {obstacle}", blocker=Blocker.NOT_RESCUABLE)
    if need := unmodelled_need(pod, cluster):
        reason = f"it has {need}, which we do not model, so no eviction is sure to help"
        return Plan(goal, Outcome.BLOCKED, reason, blocker=Blocker.UNMODELLED)
    if not cluster.nodes:
        return Plan(goal, Outcome.BLOCKED, "no plan: the cluster has no nodes", blocker=Blocker.NO_NODE)
    if flaw := flaw_in_devices(pod, cluster, policy.taint_key):
        return Plan(goal, Outcome.BLOCKED, f"no plan: {flaw.detail}", blocker=Blocker.NO_NODE)
    if not nodes_in_question(pod, cluster):
        return Plan(goal, Outcome.BLOCKED, f"no plan: {NO_SUCH_NODE}", blocker=Blocker.NO_NODE)
    fit = Fit(pod, cluster, policy.taint_key)
    stuck_because, allowed = fit.summary(), ~cluster.nodes.named(keep_off)
    if fitting := fit.nodes() & targets_for(pod, fit.curable(), cluster) & allowed:
        node = likeliest_node(pod, fitting, world)
        return Plan(goal, Outcome.FITS, why_placed(node, ()), {pod.uid: node}, stuck_because=stuck_because)

    def plan_within(seconds: float) -> Generator[None, None, Plan]:
        """Plan with only the terminating pods, and the victims, that take less than so long to leave."""
        is_left_to_the_scheduler = scheduler_is_making_room(pod, cluster, now, seconds)
        with cluster.trial():
            leaving = free_coming_room(cluster, now, seconds)
            if is_left_to_the_scheduler:
                reason = f"the scheduler is making room for it on {pod.nominated_node}"
                plan = Plan(goal, Outcome.FITS, reason, {pod.uid: pod.nominated_node or ""})
            else:
                search = SearchState.of(goal, replace(world, steps=Steps(step_budget)), leaving, exclude, seconds)
                plan = yield from _plan_with_coming_room(search, leaving, [*avoid, *keep_off], allowed, exclude)
        return replace(plan, stuck_because=stuck_because, awaits=_awaited(plan, leaving, cluster, policy))

    plan = yield from plan_within(horizon(policy))
    while wait := long_wait(plan, cluster, policy, now, others.evicted_for_it):
        quicker = yield from plan_within(wait - policy.patience)
        if quicker.node is None:
            break
        passed_over = f"; the room that is coming on {plan.node} may take {roughly(wait)}" if quicker.moves else ""
        plan = replace(quicker, reason=quicker.reason + passed_over)
    return plan


def _awaited(plan: Plan, leaving: list[Pod], cluster: Cluster, policy: Policy) -> tuple[Pod, ...]:
    """Return the terminating pods whose room the plan counts on."""
    if plan.node is None or not leaving:
        return ()
    state = cluster.nodes[plan.node]
    refusals = Fit(plan.pod, cluster, policy.taint_key, state.bit).refusals(state)
    in_the_way = {pod.uid for each in refusals if each.demand for pod, _ in each.demand.freed_by}
    return tuple(sorted((pod for pod in leaving if pod.uid in in_the_way), key=lambda pod: (pod.namespace, pod.name)))


def _plan_with_coming_room(
    search: SearchState, leaving: list[Pod], avoid: Collection[str], allowed: NodeSet, exclude: Collection[str]
) -> Generator[None, None, Plan]:
    pod, cluster, policy = search.pod, search.cluster, search.policy
    fit = Fit(pod, cluster, policy.taint_key)
    targets, avoided = targets_for(pod, fit.curable(), cluster), cluster.nodes.named(avoid)
    if fitting := fit.nodes() & targets & allowed:
        return _wait_for_room(fitting & ~avoided or fitting, leaving, search)
    steps = search.steps.left
    result = yield from search_cluster(search, fit, targets & ~avoided)
    if targets & ~avoided and could_gain(search, plain := next(iter(result.best), None)):
        chains = ChainSearch(search, plain, leaving, exclude, steps)
        if chained := (yield from chains.run(fit, targets & ~avoided)):
            result = result._replace(best=[chained, *result.best[:1]], proven=False)
    if result.best:
        return _eviction(search.evaluator.goal, result, fit, cluster, policy)
    obstacles = (yield from result.obstacles) + _off_limits(pod, fit, targets, avoided, cluster)
    blocker, causes, no_spare = summarize(obstacles, own_node(pod, cluster))
    return Plan(
        search.evaluator.goal,
        Outcome.BLOCKED,
        f"no plan: {causes}",
        blocker=blocker,
        no_spare=no_spare,
        proven=result.proven,
    )


def _wait_for_room(fitting: NodeSet, leaving: list[Pod], search: SearchState) -> Plan:
    """Plan to hold the room that comes soonest and can be kept. If none can be kept, waiting still harms nobody."""
    pod, cluster, evaluator = search.pod, search.cluster, search.evaluator
    free_at = {
        each.node: each.deletion_deadline or 0.0 for each in sorted(leaving, key=lambda p: p.deletion_deadline or 0)
    }
    states = sorted(cluster.nodes.states(fitting), key=lambda state: (free_at.get(state.name, 0.0), state.name))
    reserved = (
        (state, reservation)
        for state in states
        if isinstance(reservation := evaluator.reserve(VictimSet(state, ())), Reservation)
    )
    in_hope = Reservation(states[0].bit, soft=may_hold_softly(pod, states[0], evaluator.world))
    state, reservation = next(reserved, (states[0], in_hope))
    reason = f"room is being freed on {state.name}, so no eviction is needed"
    if not reservation.soft and upsets_kueue(state.bit, assigned_by_kueue(cluster.pending.values()), (), cluster):
        return Plan(evaluator.goal, Outcome.FITS, reason, {pod.uid: state.name})
    return Plan(
        evaluator.goal,
        Outcome.FITS,
        reason,
        {pod.uid: state.name},
        holds=holds_of(state.name, reservation, cluster),
        soft=reservation.soft,
        needs_nomination=reservation.needs_nomination,
    )


def holds_of(target: str, reservation: Reservation, cluster: Cluster) -> tuple[str, ...]:
    return target, *sorted(state.name for state in cluster.nodes.states(reservation.held) if state.name != target)


def _eviction(goal: Goal, result: SearchResult, fit: Fit, cluster: Cluster, policy: Policy) -> Plan:
    (pod,) = goal.place
    (_, cost, victim_set, valid), *others = result.best
    node, refusals = victim_set.target.name, fit.refusals(victim_set.target)
    reservation, aftermath = valid.reservation, valid.with_nodes()
    replaced = {each.origin: each.when for each in valid.forecast.replacements}
    victims = tuple(
        Move(
            victim,
            why_victim(victim, refusals),
            aftermath.lands_on(victim.uid),
            next((budget.key for budget in budgets_over(victim, cluster)), None),
            scalable_owner(victim, cluster) if victim in victim_set.surged else None,
            replaced.get(victim.uid, When.AT_ONCE),
            aftermath.stranded.get(victim.uid),
            goes_down=valid.turns[victim.uid].goes_down,
            restarts=tuple(each for each in lost_with([victim], cluster) if each not in valid.victims),
            waits_for_a_peer=valid.turns[victim.uid].waits_for_a_peer,
        )
        for victim in valid.victims
    )
    victims = _linked(victims, victim_set.chain)
    runners_up = (
        RunnerUp(
            each.victim_set.target.name,
            tuple(each.victim_set.victims),
            each.cost,
            each.cost.why_it_loses_to(cost, policy.prefer),
        )
        for each in others
    )
    return Plan(
        goal,
        Outcome.EVICT,
        why_evict(node, refusals, victims, aftermath.preempted),
        {pod.uid: node},
        victims,
        holds=holds_of(node, reservation, cluster),
        soft=reservation.soft,
        needs_nomination=reservation.needs_nomination,
        cost=cost,
        runner_up=next(runners_up, None),
        preempted=aftermath.preempted,
        proven=result.proven,
    )


def _linked(moves: tuple[Move, ...], chain: Chain) -> tuple[Move, ...]:
    """Mark a chain's moves. Far end first, the rooms are made before any other move, and taken one by one."""
    linked, first = [], tuple(pod.uid for pod in chain.victims) if chain.far_end_first else ()
    for index, move in enumerate(moves):
        if link := chain.link_that_moves(move.pod.uid):
            linked.append(replace(move, reason=link.reasons[move.pod.uid], makes_room_for=link.pod))
        elif room := chain.rooms.get(move.pod.uid):
            after = tuple(each.pod.uid for each in moves[:index]) if chain.far_end_first else ()
            linked.append(replace(move, lands_on=room, is_chained=True, after=after))
        else:
            linked.append(replace(move, after=first))
    return tuple(linked)


def _off_limits(pod: Pod, fit: Fit, targets: NodeSet, avoided: NodeSet, cluster: Cluster) -> Counter[NodeCause]:
    """Count what rules out the nodes that were not searched."""
    causes = Counter({PASSED_OVER: (targets & avoided).bit_count()})
    unusable = fit.curable() & ~targets & (~usable_nodes(cluster) | refusing_nodes(pod, cluster))
    causes.update(why_no_target(pod, state.name, cluster) for state in cluster.nodes.states(unusable))
    causes.update(fit.incurable_causes())
    return Counter({NodeCause(Blocker.NO_NODE, cause): count for cause, count in causes.items() if count})
