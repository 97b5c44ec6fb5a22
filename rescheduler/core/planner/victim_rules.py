"""Which pods a goal may choose as victims, budgets aside."""

from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.eviction.groups import group_key
from rescheduler.core.eviction.owner_response import is_per_node
from rescheduler.core.eviction.protection import protection_by_limit, protection_by_rule, protection_of_webhook
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import workload_uid_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.planner.vacate_rules import flag_for, rules_against
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World


def why_no_victim(goal: Goal, world: World, pod: Pod) -> Protection | None:
    """Return the rule that keeps the pod. A command has a drain's rules and flags, and still moves no critical pod."""
    cluster, policy = world.cluster, world.policy
    protection = protection_by_rule(pod, cluster, policy, world.now, goal.ceiling)
    if not goal.is_commanded or (protection and protection.rule is Rule.CRITICAL):
        return protection
    if has_departed(pod.uid, cluster) or Mark.EXPECTED in pod.marks:
        return protection
    served = filter(None, (*goal.place, goal.chained_to))
    if any(each.namespace == pod.namespace and _is_beside(pod, each, cluster) for each in served):
        return Protection(Rule.OWN_WORKLOAD, "it belongs to the workload that needs the room")
    if pod.replaces:
        return Protection(Rule.IN_FLUX, "an earlier move puts it there")
    if limit := protection_of_webhook(pod, cluster) or protection_by_limit(pod, cluster, policy, goal.ceiling):
        return limit
    for _, rule, reason, *_ in (each for each in rules_against(pod, world) if each.rule not in goal.overridden):
        flag = None if rule in (Rule.DAEMON_SET, Rule.NO_CONTROLLER) else flag_for(rule)
        return Protection(Rule(rule), f"{reason}; {flag} allows that" if flag else reason)
    return protection if protection and is_per_node(pod, cluster) else None


def _is_beside(pod: Pod, pending: Pod, cluster: Cluster) -> bool:
    """True if they are of one workload. A link's pod is a victim's replacement, whose peers may well make its room."""
    is_a_peer = workload_uid_of(pod, cluster) == workload_uid_of(pending, cluster)
    return not pending.replaces and (is_a_peer or group_key(pod) == group_key(pending))
