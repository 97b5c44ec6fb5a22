"""Required pod affinity: each term's domain must hold a pod that matches all the terms.

A refusal counts as incurable. Evicting every partner would let the pod start as the first of its group, but that
defeats what the pod asked for.
"""

from collections.abc import Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.topology import by_domain, nodes_of, selected_by, selects
from rescheduler.core.model.pods import Pod
from rescheduler.core.scheduler.filters.affinity_quirks import as_applied
from rescheduler.core.scheduler.filters.interface import Filter, FilterInput, FilterResult, Refusal, by_labels

NAME = "InterPodAffinity"


def check(given: FilterInput) -> FilterResult | None:
    pod, cluster = given.pod, given.cluster
    terms = as_applied(pod.spec.affinity, cluster)
    if not terms:
        return None
    partners = [
        other for other in selected_by(terms[0], cluster) if all(selects(term, other, cluster) for term in terms[1:])
    ]
    domains = {term.topology_key: by_domain(partners, term.topology_key, cluster) for term in terms}
    # Without this exception the first of a group of pods that want each other could never start.
    is_first = not any(domains.values()) and all(selects(term, pod, cluster) for term in terms)
    passing = given.among
    for key, values in domains.items():
        passing &= cluster.nodes.by_label.having(key) if is_first else nodes_of(values, key, cluster)

    def refusals(state: NodeState) -> Iterator[Refusal]:
        for term in terms:
            key = term.topology_key
            value = state.node.labels.get(key)
            if value is None:
                yield Refusal(NAME, "pod affinity not met", f"the node lacks the label {key}, which pod affinity needs")
            elif not is_first and value not in domains[key]:
                yield Refusal(NAME, "pod affinity not met", f"no pod with {term.selector} runs in {key}={value}")

    return FilterResult(passing, refusals)


def is_partner(pod: Pod, other: Pod, cluster: Cluster) -> bool:
    """True if the pod's required affinity selects the other."""
    return any(selects(term, other, cluster) for term in as_applied(pod.spec.affinity, cluster))


FILTER = Filter(
    "pod affinity", check, alike_by=by_labels, across_nodes=lambda spec: spec.affinity, helped_by=is_partner
)
