"""While other critical pods wait, the search is short, and is made in full only if that finds nothing."""

from rescheduler.analysis.simulator import Simulator
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.haste import BURST
from tests.core.build import NOW, critical, node, pod, victims


def plan_with(waiting, **policy):
    """`mid` can leave a only for b, and only if `small` leaves b."""
    nodes, stuck = (node("a", 4000), node("b", 3000), node("c", 1000)), critical(4000)
    cluster = Cluster([stuck, *nodes, pod("mid-1", 3000, "a"), pod("small-1", 1000, "b")])
    return Simulator(cluster, Policy(**policy), NOW, waiting=waiting).plan(stuck)


def test_a_chain_is_searched_for_beside_a_few_others_but_not_in_a_burst():
    assert [victims(plan_with(waiting)) for waiting in (BURST, BURST + 1)] == [["mid-1", "small-1"], ["mid-1"]]


def test_a_pod_whose_only_plan_has_a_chain_gets_it_in_a_burst_too():
    assert victims(plan_with(BURST + 1, max_stranded=0)) == ["mid-1", "small-1"]
