"""Why there is no plan: what stops each node, and which of those causes comes closest to one."""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

from rescheduler.core.eviction.allowances import check_allowances
from rescheduler.core.eviction.candidates import Candidate, Candidates
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.model.pods import REVISION_LABELS, Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.wording import counted
from rescheduler.core.planner.evaluate import STRANDS_STATE
from rescheduler.core.planner.search.node import NodeSearch
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.scheduler.filters import pod_anti_affinity, pod_topology_spread
from rescheduler.core.scheduler.filters.interface import Refusal
from rescheduler.core.scheduler.fit import NODE_STATES

_CLOSEST_FIRST = [
    Blocker.SEARCH_EXHAUSTED,
    Blocker.UNSAFE,
    Blocker.BUDGET,
    Blocker.STATE,
    Blocker.LIMIT,
    Blocker.PROTECTED,
    Blocker.NO_NODE,
]
_OWN_RULES = {
    pod_topology_spread.NAME: "its own topology spread constraint allows no more of its replicas",
    pod_anti_affinity.NAME: "its own anti-affinity keeps it from its other replicas",
}


class NodeCause(NamedTuple):
    """What keeps one node from having a plan."""

    blocker: Blocker
    cause: str
    no_spare: str | None = None


EXHAUSTED = NodeCause(Blocker.SEARCH_EXHAUSTED, "the search ran out of steps")
NOT_EXAMINED = NodeCause(Blocker.NO_NODE, "the cause was not looked into")


def obstacle_on(search: NodeSearch, pod: Pod, candidates: Candidates, policy: Policy) -> NodeCause:
    """Return what stopped the search on a node where it found nothing."""
    if search.cut_short:
        return EXHAUSTED
    if search.rejection:
        return NodeCause(search.rejection.blocker, search.rejection.reason)
    decisive: list[Protection] = []
    for refusal in search.refusals:
        if refusal.demand is None:
            return NodeCause(Blocker.NO_NODE, refusal.summary)
        assessed = [(candidates.of(pod), amount) for pod, amount in refusal.demand.freed_by]
        protected = [(each, amount) for each, amount in assessed if isinstance(each, Protection)]
        missing = refusal.demand.amount - sum(amount for _, amount in assessed) + sum(amount for _, amount in protected)
        if missing > 0 and protected:
            if own_rule := _own_rule(refusal, pod):
                return NodeCause(Blocker.NO_NODE, own_rule)
            budgeted = [(each, amount) for each, amount in protected if each.rule is Rule.BUDGET]
            others = [(each, amount) for each, amount in protected if each.rule is not Rule.BUDGET]
            cause = budgeted if sum(amount for _, amount in budgeted) >= missing else others or budgeted
            decisive.append(min(cause, key=lambda pair: (-pair[1], pair[0].detail))[0])
    protection = min(decisive, key=lambda each: each.rule is Rule.BUDGET, default=search.overspent)
    if not decisive and search.passed_over_state:
        return NodeCause(STRANDS_STATE.blocker, STRANDS_STATE.reason)
    if protection is None and not search.over_limit:
        # The search never tries more identical pods than their budget allows, so it cannot have seen that overspent.
        assessed_pods = (candidates.of(pod) for pod in sorted(search.in_the_way, key=lambda pod: pod.key))
        everyone = check_allowances((each.pod, each.charge) for each in assessed_pods if isinstance(each, Candidate))
        protection = everyone if isinstance(everyone, Protection) else None
    if protection is None:
        if search.over_limit:
            limits = "--max-victims" if policy.max_stranded is None else "--max-victims or --max-stranded"
            return NodeCause(Blocker.LIMIT, f"a plan would go beyond {limits}")
        return NodeCause(Blocker.NO_NODE, "evicting the pods in the way would not make it fit")
    if protection.rule is Rule.BUDGET:
        return NodeCause(Blocker.BUDGET, protection.detail, protection.no_spare)
    blocker = Blocker.STATE if protection.rule is Rule.ORDERED else Blocker.PROTECTED
    return NodeCause(blocker, f"a pod in the way may not be evicted ({protection.detail})")


def _own_rule(refusal: Refusal, pod: Pod) -> str | None:
    """Return the pod's constraint, if all that stands in its way are replicas of its own."""
    others = [other for other, _ in refusal.demand.freed_by] if refusal.demand else []
    app = {key: value for key, value in pod.labels.items() if key not in REVISION_LABELS}

    def is_replica(other: Pod) -> bool:
        return other.namespace == pod.namespace and (other.owner == pod.owner or app.items() <= other.labels.items())

    rule = _OWN_RULES.get(refusal.filter)
    return rule if rule and app and all(map(is_replica, others)) else None


def summarize(obstacles: Counter[NodeCause], own_node: str | None) -> NodeCause:
    """Return the blocker of the node that came closest, with a sentence on the commonest cause of each kind."""
    ranked = sorted(obstacles, key=lambda each: (_CLOSEST_FIRST.index(each.blocker), -obstacles[each], each.cause))
    parts = []
    for blocker, group in groupby(ranked, key=lambda each: each.blocker):
        alike = list(group)
        for causes in [[each] for each in alike[:2]] + [alike[2:]] if blocker is Blocker.NO_NODE else [alike]:
            if causes:
                count = sum(obstacles[each] for each in causes)
                parts.append(_clause(causes[0].cause, count, own_node) + ", or the like" * (len(causes) > 1))
    no_spare = next((each.no_spare for each in ranked if each.blocker is Blocker.BUDGET), None)
    return NodeCause(ranked[0].blocker, "; ".join(parts), no_spare)


def _clause(cause: str, count: int, own_node: str | None) -> str:
    nodes = f"its node {own_node}" if own_node else counted(count, "node")
    return f"{nodes} {'is' if count == 1 else 'are'} {cause}" if cause in NODE_STATES else f"on {nodes}, {cause}"
