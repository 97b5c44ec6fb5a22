"""Rebuilds a rescue from what a former leader left in the cluster."""

from dataclasses import replace
from itertools import cycle

from rescheduler.core.eviction.departures import horizon
from rescheduler.core.eviction.groups import members_of
from rescheduler.core.execution.move import Execution
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.group import in_turns
from rescheduler.core.planner.room import scheduler_is_making_room
from rescheduler.core.planner.timing import longest_wait
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Outcome, Plan
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.breaker import breaker_key
from rescheduler.core.rescue.hold import SLACK, Hold
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.core.rescue.machine import Ending, Phase, Rescue, advance, end


def adopt(
    hold: Hold, cluster: Cluster, policy: Policy, ledger: Ledger, now: float, *, has_rooms: bool = False
) -> Rescue | None:
    """Return the rescue that a former leader's hold describes, ready to go on or to be wound up.

    Return None if there is nothing to carry on, or if we could not have written the record under this policy.

    The rescue resumes just after its hold, so each eviction still to come gets a dry run and is checked again. If the
    rescue has been charged, the ledger knows its id and does not charge it twice. The record does not say which
    victim gets which room, or makes room for which member, so the rescue of a group or one that `has_rooms` evicts
    nobody more by its old plan.
    """
    pod = cluster.pods.get(hold.pod_uid)
    if pod is None or not policy.is_critical(pod) or hold.taint_key != policy.taint_key:
        return None
    members = members_of(pod, cluster)
    if len(hold.victims) > policy.max_victims * (1 + len(members)) or hold.deadline <= now:
        return None
    charged = {each.victim_uid: each for each in ledger.evictions if each.rescue == hold.rescue}
    forecasts = {uid: each.lands_on for uid, each in charged.items()}
    victims = tuple(
        Move(cluster.pods[uid], "named by the hold", forecasts.get(uid)) for uid in hold.victims if uid in cluster.pods
    )
    node, remaining = hold.nodes[0], tuple(victim for victim in victims if not victim.pod.terminating)
    plan = Plan(
        Goal.rescuing(pod, policy, hold.since),
        Outcome.EVICT if hold.victims else Outcome.FITS,
        "a former leader began this rescue",
        {pod.uid: node},
        victims,
        hold.nodes,
        awaits=tuple(other for other in cluster.terminating.values() if other.node == node),
        soft=hold.soft,
    )
    plan = _with_members(plan, [each for each in members if each.node is None], World(cluster, policy, now))
    staying = {victim.pod.uid for victim in remaining}
    results = FrozenMap({uid: each.result for uid, each in charged.items() if uid not in staying})
    has_surged = any(record.rescue == hold.rescue for record in ledger.scale_records)
    rescue = Rescue(
        plan,
        hold,
        breaker_key(pod, node, cluster),
        Phase.HOLDING,
        Execution(hold.rescue, remaining, results, has_surged=has_surged, is_scaled_up=has_surged),
        adopted=True,
        held=True,
        nominated=hold.nominate,
    )
    if (remaining or pod.nominated_node != node) and scheduler_is_making_room(pod, cluster, now, horizon(policy)):
        return end(rescue, Ending.STOOD_ASIDE, f"the scheduler is making room on {pod.nominated_node}")
    if charged and not staying <= charged.keys():
        return end(rescue, Ending.INTERRUPTED, "the former leader had given the plan up", reconsider=True)
    if remaining and has_rooms:
        return end(rescue, Ending.INTERRUPTED, "the leader changed during a chain", reconsider=True)
    if remaining and plan.parts:
        return end(rescue, Ending.INTERRUPTED, "the leader changed during a group's rescue", reconsider=True)
    if remaining and has_surged:
        return end(rescue, Ending.INTERRUPTED, "the leader changed during a surge")
    if remaining and now + longest_wait(replace(plan, moves=remaining), policy, now) + SLACK / 4 > hold.deadline:
        return end(rescue, Ending.INTERRUPTED, "too little of the hold's time is left", reconsider=True)
    return advance(rescue, Phase.HOLDING)


def _with_members(plan: Plan, members: list[Pod], world: World) -> Plan:
    """Give each pending member the node that it was nominated for, or else the next of those held."""
    if not members:
        return plan
    parts, others = [plan], cycle(plan.holds[1:] or plan.holds)
    for pod in members:
        node = pod.nominated_node if pod.nominated_node and pod.nominated_node in plan.holds else next(others)
        parts.append(replace(plan, goal=plan.goal.placing(pod), targets={pod.uid: node}, moves=()))
    targets = {part.pod.uid: part.node or "" for part in parts}
    goal = replace(plan.goal, place=(plan.pod, *members))
    return replace(plan, goal=goal, targets=targets, parts=tuple(parts), turns=in_turns(goal.place, world))
