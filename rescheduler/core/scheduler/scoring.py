"""kube-scheduler's scores, for the forecast of where a pod goes. Image locality is left out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from math import log

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet, slots_in, union
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.owners import controller_of
from rescheduler.core.index.topology import by_crowding, by_domain, selected_by, tally_for, terms_selecting
from rescheduler.core.model.nodes import HOSTNAME, PREFER_NO_SCHEDULE, ZONE, tolerates
from rescheduler.core.model.pods import Pod, SpreadConstraint
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import CPU, MEMORY, Resources
from rescheduler.core.scheduler.filters.interface import FilterInput
from rescheduler.core.scheduler.filters.pod_topology_spread import eligible_nodes

BALANCE_BY_CHANGE_SINCE = 36
_BEST_EFFORT_UNBALANCED_SINCE = 33
_ALL_SCORED, _FEW = 100, 16  # of more than 100 nodes, the scheduler too scores only a sample
_UNSET_CPU, _UNSET_MEMORY = 100, 200 * 2**20
_SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")
_Scores = Sequence[int] | None  # one for each node, from 0 to 100. None: all the same


def best_nodes(pod: Pod, cluster: Cluster, nodes: NodeSet, policy: Policy) -> list[NodeState]:
    """Return, by name, those of the nodes that tie for the best score. The scheduler picks one of them at random.

    The pod must fit on each of `nodes`. If it is nominated for one of them, it takes that one unscored.
    """
    spec, nodes = pod.spec, nodes & cluster.nodes.named([pod.nominated_node]) or nodes
    if nodes.bit_count() > _ALL_SCORED and not (spec.preferred_nodes or spec.preferred_pods):
        nodes = likeliest_nodes(pod, cluster, _least_crowded(pod, cluster, nodes), policy)
    states = list(cluster.nodes.states(nodes))
    if len(states) == 1:
        return states
    totals = _room(pod, states, cluster.minor_version, packs=policy.packs(pod))
    for weight, plugin in _WEIGHTED:
        if scores := plugin(pod, cluster, states):
            totals = [total + weight * score for total, score in zip(totals, scores, strict=True)]
    best = max(totals)
    return sorted((state for state, total in zip(states, totals, strict=True) if total == best), key=lambda s: s.name)


def likeliest_nodes(pod: Pod, cluster: Cluster, nodes: NodeSet, policy: Policy) -> NodeSet:
    """Return a few of the nodes that should score well: those with the most free CPU, or least if the profile packs."""
    index, packs = cluster.nodes, policy.packs(pod)
    nodes = nodes & ~union(disliked for disliked, _ in _disliked_by(pod, cluster)) or nodes
    low = pod.requests.get(CPU, 0)
    high = index.most_free(CPU, nodes) if nodes.bit_count() > _FEW else low
    while nodes.bit_count() > _FEW and low < high:
        middle = (low + high + 1) // 2
        roomier = nodes & index.with_room(Resources({CPU: middle}))
        better = nodes & ~roomier if packs else roomier
        is_enough = better.bit_count() >= _FEW // 2
        nodes = better if is_enough else nodes
        low, high = (middle, high) if is_enough != packs else (low, middle - 1)
    return nodes if nodes.bit_count() <= _FEW else union(each.bit for each in islice(index.by_name(nodes), _FEW))


def _least_crowded(pod: Pod, cluster: Cluster, nodes: NodeSet) -> NodeSet:
    """Return those of the nodes that the pod's preferred spread likes best, which outweighs their room."""
    labelled = _labelled_for(pod, cluster)
    nodes = nodes & ~union(disliked for disliked, _ in _disliked_by(pod, cluster)) or nodes
    nodes = nodes & labelled or nodes
    for constraint in pod.spec.preferred_spread:
        crowding = _crowding(constraint, pod, labelled, cluster)
        fewest_first = (nodes & crowding[count] for count in sorted(crowding))
        nodes = nodes & ~union(crowding.values()) or next(filter(None, fewest_first))
    return nodes


def _labelled_for(pod: Pod, cluster: Cluster) -> NodeSet:
    labelled = cluster.nodes.everyone
    for constraint in pod.spec.preferred_spread:
        labelled &= cluster.nodes.by_label.having(constraint.topology_key)
    return labelled


def _crowding(constraint: SpreadConstraint, pod: Pod, labelled: NodeSet, cluster: Cluster) -> dict[int, NodeSet]:
    eligible = eligible_nodes(constraint, labelled, FilterInput(pod, cluster, labelled, None))
    return by_crowding(tally_for(constraint, pod.namespace, cluster), constraint.topology_key, eligible, cluster)[0]


def _room(pod: Pod, states: list[NodeState], minor_version: int, *, packs: bool) -> list[int]:
    """Return each node's score from NodeResourcesFit plus that from NodeResourcesBalancedAllocation.

    In later releases the latter is for how much the pod improves the node's balance, not for the balance itself. A
    pod that requests neither CPU nor memory gets none.
    """
    cpu, memory = pod.requests.get(CPU, 0), pod.requests.get(MEMORY, 0)
    unset_cpu, unset_memory = pod.spec.unset_cpu, pod.spec.unset_memory
    by_change = minor_version >= BALANCE_BY_CHANGE_SINCE
    is_balanced = bool(cpu or memory) or minor_version < _BEST_EFFORT_UNBALANCED_SINCE
    scores = []
    for state in states:
        allocatable, free = state.node.allocatable, state.free
        all_cpu, all_memory = allocatable.get(CPU, 0), allocatable.get(MEMORY, 0)
        free_cpu, free_memory = free.get(CPU, 0), free.get(MEMORY, 0)
        cpu_left = free_cpu - cpu - _UNSET_CPU * (state.unset_cpu + unset_cpu)
        memory_left = free_memory - memory - _UNSET_MEMORY * (state.unset_memory + unset_memory)
        cpu_left, memory_left = cpu_left if cpu_left > 0 else 0, memory_left if memory_left > 0 else 0
        if packs:
            cpu_left, memory_left = all_cpu - cpu_left, all_memory - memory_left
        fit = (all_cpu and cpu_left * 100 // all_cpu) + (all_memory and memory_left * 100 // all_memory)
        after = before = 100
        if all_cpu and all_memory:  # a resource that the node lacks is left out of both scores
            fit //= 2
            after = int(100 - 50 * abs((free_cpu - cpu) / all_cpu - (free_memory - memory) / all_memory))
            before = int(100 - 50 * abs(free_cpu / all_cpu - free_memory / all_memory)) if by_change else 0
        scores.append(fit + is_balanced * (50 + (50 + after - before) // 2 if by_change else after))
    return scores


def _weighed(sets: list[tuple[NodeSet, int]], states: list[NodeState]) -> _Scores:
    """Score each node by the summed weights of the sets that it is in, scaled so that the highest is 100."""
    if not sets:
        return None
    sums = [0] * len(states)
    for nodes, weight in sets:
        sums = [total + weight * (nodes >> state.slot & 1) for total, state in zip(sums, states, strict=True)]
    highest = max(sums)
    return [100 * total // highest for total in sums] if highest else None


def _disliked_by(pod: Pod, cluster: Cluster) -> list[tuple[NodeSet, int]]:
    return [
        (nodes, 1)
        for taint, nodes in cluster.nodes.by_taint.items()
        if taint.effect == PREFER_NO_SCHEDULE and not tolerates(pod.spec.tolerations, taint)
    ]


def _taints(pod: Pod, cluster: Cluster, states: list[NodeState]) -> _Scores:
    dislike = _weighed(_disliked_by(pod, cluster), states)
    return dislike and [100 - score for score in dislike]


def _node_affinity(pod: Pod, cluster: Cluster, states: list[NodeState]) -> _Scores:
    return _weighed([(cluster.nodes.matching_term(term), weight) for term, weight in pod.spec.preferred_nodes], states)


def _pod_affinity(pod: Pod, cluster: Cluster, states: list[NodeState]) -> _Scores:
    own = ((term, weight, selected_by(term, cluster)) for term, weight in pod.spec.preferred_pods)
    pulls: dict[str, dict[str | None, int]] = defaultdict(lambda: defaultdict(int))
    for term, weight, pods in (*own, *terms_selecting(pod, cluster.preferences, cluster)):
        for value, members in by_domain(pods, term.topology_key, cluster).items():
            pulls[term.topology_key][value] += weight * len(members)
    if not pulls:
        return None
    sums = [0] * len(states)
    for key, pull in pulls.items():
        sums = [total + pull.get(state.node.labels.get(key), 0) for total, state in zip(sums, states, strict=True)]
    lowest, span = min(sums), max(sums) - min(sums)
    return [100 * (total - lowest) // span for total in sums] if span else None


def _default_spread(pod: Pod, cluster: Cluster) -> Iterable[SpreadConstraint]:
    """Return the constraints that the scheduler applies to a pod that has none of its own."""
    owner = None if pod.spec.spread else controller_of(pod, cluster)
    if owner is None or owner.selector is None or owner.kind not in _SPREAD_BY_DEFAULT:
        return ()
    return SpreadConstraint(owner.selector, HOSTNAME, 3), SpreadConstraint(owner.selector, ZONE, 5)


def _spread(pod: Pod, cluster: Cluster, states: list[NodeState]) -> _Scores:
    constraints = pod.spec.preferred_spread or _default_spread(pod, cluster)
    if not constraints:
        return None
    labelled = _labelled_for(pod, cluster)
    scored = states if labelled == cluster.nodes.everyone else [s for s in states if labelled >> s.slot & 1]
    crowding, among = [0.0] * len(scored), union(state.bit for state in scored)
    for constraint in constraints:
        key = constraint.topology_key
        by_count = _crowding(constraint, pod, labelled, cluster).items()
        counts = {slot: count for count, nodes in by_count for slot in slots_in(nodes & among)}
        values = [state.node.labels.get(key) for state in scored]
        weight = log((len(scored) if key == HOSTNAME else len(set(values))) + 2)
        crowding = [
            total if value is None else total + counts.get(state.slot, 0) * weight + constraint.max_skew - 1
            for total, value, state in zip(crowding, values, scored, strict=True)
        ]
    raw = {state.slot: round(total) for state, total in zip(scored, crowding, strict=True)}
    lowest, highest = min(raw.values(), default=0), max(raw.values(), default=0)
    scale = {each: 100 * (highest + lowest - each) // highest if highest else 100 for each in set(raw.values())}
    return [scale[raw[state.slot]] if state.slot in raw else 0 for state in states]


_WEIGHTED: tuple[tuple[int, Callable[[Pod, Cluster, list[NodeState]], _Scores]], ...] = (
    (3, _taints),
    (2, _node_affinity),
    (2, _pod_affinity),
    (2, _spread),
)
