"""A tally that is kept current equals one that is counted afresh."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.topology import by_crowding, by_domain, counted_by, nodes_of, tally_for
from rescheduler.core.model.nodes import HOSTNAME, ZONE, Node
from rescheduler.core.model.pods import Pod, SpreadConstraint
from tests.core.build import NOW, node, of_app, pod

CHANGES = {
    "bind": lambda cluster, n: cluster.put(pod(f"web-x{n}", 1, f"n{n // 2}")),
    "stranger": lambda cluster, n: cluster.put(pod(f"web-y{n}", 1, f"n{n}", namespace="other")),
    "terminate": lambda cluster, n: cluster.put(replace(pod(f"web-{n}", 1, f"n{n}"), deletion_deadline=NOW)),
    "delete": lambda cluster, n: cluster.remove(Pod, f"web-{n}"),
    "lose the node": lambda cluster, n: cluster.remove(Node, f"n{n}"),
    "relabel": lambda cluster, n: cluster.put(node(f"n{n}", 9, zone="new" if n % 2 else None)),
}


@given(st.lists(st.tuples(st.sampled_from(sorted(CHANGES)), st.integers(0, 7))), st.sampled_from([HOSTNAME, ZONE]))
def test_through_any_changes_and_their_undoing(changes, key):
    nodes = [node(f"n{n}", 9, zone=f"z{n % 3}") for n in range(40)]
    cluster, constraint = (
        Cluster([*nodes, *(pod(f"web-{n}", 1, f"n{n}") for n in range(40))]),
        SpreadConstraint(of_app("web"), key),
    )
    kept = tally_for(constraint, "default", cluster)

    def check():
        expected, domains = {}, by_domain(counted_by(constraint, "default", cluster), key, cluster)
        for value, pods in domains.items():
            expected[len(pods)] = expected.get(len(pods), 0) | nodes_of([value], key, cluster)
        assert tally_for(constraint, "default", cluster) is kept
        assert by_crowding(kept, key, -1, cluster) == (expected, len(domains))

    with cluster.trial():
        for name, number in changes:
            CHANGES[name](cluster, number)
            check()
    check()
