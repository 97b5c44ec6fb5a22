"""DoNotSchedule spread constraints: the pod's domain may not get more than maxSkew ahead of the emptiest."""

from collections.abc import Iterator
from typing import NamedTuple

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.labels import Groups
from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.topology import by_crowding, by_domain, counted_by, tally_for
from rescheduler.core.model.pods import Pod, SpreadConstraint
from rescheduler.core.model.selectors import EVERYTHING
from rescheduler.core.model.wording import counted
from rescheduler.core.scheduler.filters.interface import Demand, Filter, FilterInput, FilterResult, Refusal, by_labels
from rescheduler.core.scheduler.filters.node_affinity import wanted_nodes
from rescheduler.core.scheduler.filters.taint_toleration import repelling_nodes

NAME = "PodTopologySpread"


class _Limit(NamedTuple):
    """What one constraint allows."""

    constraint: SpreadConstraint
    eligible: NodeSet
    most: int  # matching pods that a domain may have before this pod joins it
    crowded: NodeSet  # whose domain has more


def eligible_nodes(constraint: SpreadConstraint, labelled: NodeSet, given: FilterInput) -> NodeSet:
    """Return the nodes whose pods and domains the constraint counts.

    They are those of `labelled`, the nodes that have every topology key, that its inclusion policies let in.
    """
    if constraint.honor_affinity:
        labelled &= wanted_nodes(given.pod.spec, given.cluster)
    return labelled & ~repelling_nodes(given) if constraint.honor_taints else labelled


def _counted(constraint: SpreadConstraint, given: FilterInput) -> Iterator[Pod]:
    """Return the pods that the constraint counts.

    An empty selector counts no bound pod, yet the scheduler lets it count every nominee.
    """
    namespace, cluster = given.pod.namespace, given.cluster
    if constraint.selector == EVERYTHING:
        return (pod for uid in sorted(given.nominees) if (pod := cluster.pods[uid]).namespace == namespace)
    return counted_by(constraint, namespace, cluster)


def _limit(constraint: SpreadConstraint, labelled: NodeSet, given: FilterInput) -> _Limit:
    pod, cluster, eligible = given.pod, given.cluster, eligible_nodes(constraint, labelled, given)
    if constraint.selector == EVERYTHING:
        tally = cluster.nodes.tally_of(_counted(constraint, given))
    else:
        tally = tally_for(constraint, pod.namespace, cluster)
    crowding, occupied = by_crowding(tally, constraint.topology_key, eligible, cluster)
    has_empty_domain = eligible & ~union(crowding.values())
    fewest = 0 if has_empty_domain or occupied < constraint.min_domains else min(crowding)
    itself = constraint.selector is not None and constraint.selector.matches(pod.labels)
    most = fewest + constraint.max_skew - itself
    return _Limit(constraint, eligible, most, union(nodes for count, nodes in crowding.items() if count > most))


def check(given: FilterInput) -> FilterResult | None:
    cluster, constraints = given.cluster, given.pod.spec.spread
    if not constraints:
        return None
    labelled = cluster.nodes.everyone
    for constraint in constraints:
        labelled &= cluster.nodes.by_label.having(constraint.topology_key)
    limits = [_limit(constraint, labelled, given) for constraint in constraints]
    pods_by_domain: dict[SpreadConstraint, Groups[str, Pod]] = {}  # only once a refusal needs them

    def refusals(state: NodeState) -> Iterator[Refusal]:
        for constraint, eligible, most, crowded in limits:
            key = constraint.topology_key
            value = state.node.labels.get(key)
            if value is None:
                yield Refusal(NAME, "no topology label", f"the node lacks the label {key}, which topology spread needs")
            elif crowded & state.bit:
                if constraint not in pods_by_domain:
                    pods_by_domain[constraint] = by_domain(_counted(constraint, given), key, cluster, eligible)
                pods = pods_by_domain[constraint].members(value)
                detail = (
                    f"{key}={value} has {counted(len(pods), 'matching pod')}, and maxSkew lets it join {most} at most"
                )
                yield Refusal(NAME, "topology spread", detail, Demand(len(pods) - most, [(pod, 1) for pod in pods]))

    return FilterResult(labelled & ~union(each.crowded for each in limits), refusals, labelled)


def _conflict_keys(pod: Pod, other: Pod, _: Cluster) -> list[str]:
    """Return the topology keys of the pod's constraints that count `other`.

    A counted pod crowds its own domain. By filling the emptiest, it can also open the others.
    """
    constraints = pod.spec.spread if pod.namespace == other.namespace else ()
    return [each.topology_key for each in constraints if each.selector and each.selector.matches(other.labels)]


FILTER = Filter(
    "topology spread",
    check,
    alike_by=by_labels,
    across_nodes=lambda spec: spec.spread,
    conflict_keys=_conflict_keys,
    helped_by=lambda pod, other, cluster: bool(_conflict_keys(pod, other, cluster)),
)
