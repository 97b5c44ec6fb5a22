"""The remedies for a drain's blockers say what harm they do, and mending a pod comes before them."""

import pytest

from rescheduler.analysis.drain.forecast import forecast_drain
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World
from tests.analysis.test_advice import FAILING, member, stateful_set
from tests.core.build import NOW, budget, node, pod

PEER = pod("web-2", 100, "b")


def ways(*values):
    """The remedy for the only blocker on node a, and any other, each with its kinds of harm."""
    cluster = Cluster([node("a", 2000), node("b", 2000), *values])
    ((blocker,),) = (each.blockers for each in forecast_drain(Goal(vacate=("a",)), World(cluster, Policy(), NOW)).nodes)
    return [(each.text, [harm.kind for harm in each.harms]) for each in (*blocker.remedy, *blocker.otherwise)]


@pytest.mark.parametrize(
    ("more", "flag", "harms"),
    [
        ({"kind": "DaemonSet"}, "--ignore-daemonsets", []),
        ({"marks": Mark.DO_NOT_EVICT}, "--override=opted_out", []),
        ({"owner": None}, "--force", ["lost_work", "stranded"]),
        ({"empty_dir": True}, "--delete-emptydir-data", ["lost_data"]),
        ({"host_data": True}, "--override=host_path", ["lost_data"]),
        ({"node_selector": {HOSTNAME: "a"}}, "--max-stranded=1", ["stranded"]),
    ],
)
def test_a_flag_says_what_it_costs(more, flag, harms):
    assert ways(pod("web-1", 100, "a", **more), PEER) == [(f"give {flag}", harms)]


def test_loosening_the_budget_of_an_only_replica_takes_it_down():
    found = ways(pod("web-1", 100, "a"), budget("web", 0, healthy=1, desired=1, expected=1))
    assert found == [("let the budget default/web allow 1 more disruption", ["goes_down"])]


def test_a_short_budget_is_loosened_only_failing_the_mending_of_its_pod():
    pods = pod("web-1", 100, "a"), PEER, pod("web-3", 100, "b", **FAILING)
    assert ways(*pods, budget("web", 0, healthy=2, desired=2, expected=3, max_unavailable=1)) == [
        ("get default/web-3 Ready first", []),
        ("let the budget default/web allow 1 more disruption", ["short_budget"]),
    ]


def test_a_failing_twin_is_mended_before_the_last_ready_pod_is_stranded():
    assert ways(pod("web-1", 100, "a"), pod("web-2", 100, "b", **FAILING)) == [
        ("get default/web-2 Ready first", []),
        ("give --max-stranded=1", ["stranded", "goes_down"]),
    ]


def test_an_ordered_stateful_set_is_mended_before_its_order_is_overridden():
    pods = member(0, 100, "a"), member(1, 100, "b"), member(2, 100, "b", **FAILING)
    assert ways(*pods, stateful_set(3, ordered=True)) == [
        ("get default/db-2 Ready first", []),
        ("give --override=ordered", ["protection"]),
    ]
