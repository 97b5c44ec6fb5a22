import pytest

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.scheduler.scoring import best_nodes
from tests.core.build import node, pod


@pytest.mark.parametrize(("version", "best"), [(35, "even"), (36, "lopsided")])
def test_balance_is_scored_by_what_the_pod_changes_from_1_36(version, best):
    """Both nodes are equally full. The pod upsets the one, and only partly mends the other."""
    new, size = pod("new", 100), {"memory": 1000}
    cluster = Cluster(
        [
            *(node(name, 1000, more=size) for name in ("even", "lopsided")),
            pod("a", 300, "even", more={"memory": 300}),
            pod("b", 0, "lopsided", more={"memory": 600}),
        ],
        version,
    )
    assert [each.name for each in best_nodes(new, cluster, cluster.nodes.everyone, Policy())] == [best]


@pytest.mark.parametrize(("minor_version", "best"), [(32, "even"), (34, "lopsided"), (36, "lopsided")])
def test_a_pod_with_no_requests_gets_no_balance_score(minor_version, best):
    nodes = [node(name, 1000, more={"memory": 10**12}) for name in ("even", "lopsided")]
    loads = pod("one", 300, "even", more={"memory": 3 * 10**11}), pod("two", 500, "lopsided")
    cluster = Cluster([*nodes, *loads], minor_version)
    assert [each.name for each in best_nodes(pod("new", 0), cluster, cluster.nodes.everyone, Policy())] == [best]
