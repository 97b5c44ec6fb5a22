"""Which pods a term selects, and in which domains they are. Shared by the filters and the scores."""

from collections.abc import Iterable, Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.labels import Groups, TermIndex
from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.index.tallies import Tally
from rescheduler.core.model.pods import AffinityTerm, Pod, SpreadConstraint
from rescheduler.core.model.selectors import EVERYTHING


def _covers(term: AffinityTerm, namespace: str, cluster: Cluster) -> bool:
    return namespace in term.namespaces or (
        term.namespace_selector is not None and term.namespace_selector.matches(cluster.namespace_labels(namespace))
    )


def selects(term: AffinityTerm, pod: Pod, cluster: Cluster) -> bool:
    """True if the term matches the pod's labels and namespace."""
    return term.selector is not None and term.selector.matches(pod.labels) and _covers(term, pod.namespace, cluster)


def selected_by(term: AffinityTerm, cluster: Cluster) -> Iterator[Pod]:
    """Yield the bound pods that the term selects, including terminating ones."""
    if term.selector is not None:
        for namespace, siblings in cluster.by_label.matching(term.selector):
            if _covers(term, namespace, cluster):
                yield from siblings.values()


def terms_selecting(pod: Pod, index: TermIndex, cluster: Cluster) -> Iterator[tuple[AffinityTerm, int, Iterable[Pod]]]:
    """Yield the terms of bound pods that select this pod, each with its weight and the pods that have it."""
    for term, weight in index.terms.selecting(pod.labels):
        if _covers(term, pod.namespace, cluster):
            yield term, weight, index.holders[term, weight].values()


def counted_by(constraint: SpreadConstraint, namespace: str, cluster: Cluster) -> Iterator[Pod]:
    """Yield the bound pods that a spread constraint counts. An empty selector counts none."""
    if constraint.selector is not None and constraint.selector.requirements:
        for home, siblings in cluster.by_label.matching(constraint.selector):
            if home == namespace:
                yield from (pod for pod in siblings.values() if pod.deletion_deadline is None)


def tally_for(constraint: SpreadConstraint, namespace: str, cluster: Cluster) -> Tally:
    """Return how many of the pods that a spread constraint counts are on each node."""
    tallies, kind = cluster.nodes.tallies, (namespace, constraint.selector or EVERYTHING)
    if (tally := tallies.kept.get(kind)) is None:
        tallies.keep(kind, tally := cluster.nodes.tally_of(counted_by(constraint, namespace, cluster)))
    return tally


def by_crowding(tally: Tally, key: str, within: NodeSet, cluster: Cluster) -> tuple[dict[int, NodeSet], int]:
    """Return the nodes by how many pods their domain has, if any, and how many domains have some.

    Only the pods on the nodes `within` count.
    """
    index = cluster.nodes
    domains, labelled = index.by_label.domains(key), index.by_label.having(key)
    by_count = {count: counted for count, nodes in tally.by_count.items() if (counted := nodes & within & labelled)}
    left = union(by_count.values())
    if len(domains) == labelled.bit_count():  # each node is a domain
        return by_count, left.bit_count()
    crowding, occupied = dict[int, NodeSet](), 0
    while left:
        domain = index.domain_of(index.any_of(left), key)
        total = sum(count * (nodes & domain).bit_count() for count, nodes in by_count.items())
        crowding[total], occupied, left = crowding.get(total, 0) | domain, occupied + 1, left & ~domain
    return crowding, occupied


def by_domain(pods: Iterable[Pod], key: str, cluster: Cluster, within: NodeSet | None = None) -> Groups[str, Pod]:
    """Group pods by their node's value of the label `key`.

    A pod is left out if its node lacks the label, or is not among the nodes `within`.
    """
    domains: Groups[str, Pod] = Groups()
    restricted = within is not None and within != cluster.nodes.everyone
    for pod in pods:
        state = cluster.nodes.get(pod.node)
        if state is None or (value := state.node.labels.get(key)) is None:
            continue
        if not restricted or (within or 0) >> state.slot & 1:
            domains.add(value, pod.uid, pod)
    return domains


def nodes_of(values: Iterable[str], key: str, cluster: Cluster) -> NodeSet:
    """Return the nodes whose label `key` has one of these values."""
    return union(map(cluster.nodes.by_label.domains(key).__getitem__, values))
