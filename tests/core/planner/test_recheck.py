"""A rescue goes on only while its plan is still whole."""

from dataclasses import replace

import pytest

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.recheck import recheck
from rescheduler.core.planner.room import plan_for
from rescheduler.core.plans.world import NO_OTHERS, OtherRescues, World
from tests.core.build import NOW, TOLERATES_ALL, budget, critical, node, pod

FIRST, SECOND = pod("web-0", 1000, "a"), pod("web-1", 1000, "a")


@pytest.fixture
def after():
    pending = critical(2000)
    cluster = Cluster([pending, node("a", 2000), node("b", 100), FIRST, SECOND, budget("web", 2)])
    plan = plan_for(pending, cluster, Policy(), NOW)

    def change(*values, without=None):
        for value in values:
            cluster.put(value)
        if without:
            cluster.remove(*without)
        return recheck(plan, World(cluster, Policy(), NOW)).why_stop

    return change


def test_its_own_progress_does_not_stop_it(after):
    assert after() is None
    assert after(replace(FIRST, deletion_deadline=NOW + 30), budget("web", 1), pod("web-2", 1000)) is None
    assert after(without=(Pod, FIRST.uid)) is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (pod("newcomer", 1, "a"), "no longer fit on a: short of 1m CPU"),
        (node("a", 2000, ready=False), "not Ready"),
        (budget("web", 1), "default/web allows too few"),
        (replace(SECOND, marks=Mark.DO_NOT_EVICT), "marked not to be evicted"),
        (replace(FIRST, deletion_deadline=NOW - 61), "no longer fit"),
        (pod("rival", 1000, priority=10**9 + 1, tolerations=TOLERATES_ALL), "could take the room"),
        (pod("rival", 1000, tolerations=TOLERATES_ALL), "could take the room"),
    ],
)
def test_what_stops_it(after, change, reason):
    assert reason in after(change)


def test_a_node_that_is_gone_stops_it(after):
    assert after(without=(Node, "a")) == "the node is gone"


@pytest.mark.parametrize(("deadline", "goes_on"), [(NOW + 30, True), (NOW - 61, False)])
def test_on_a_node_that_waits_for_the_pod_to_be_ready_its_own_victims_are_leaving(deadline, goes_on):
    agent = critical(2000, tolerations=TOLERATES_ALL)
    cluster = Cluster([agent, node("a", 2000, ready=False), FIRST, SECOND])
    plan = plan_for(agent, cluster, Policy(), NOW)
    cluster.put(replace(FIRST, deletion_deadline=deadline))
    assert (recheck(plan, World(cluster, Policy(), NOW)).why_stop is None) is goes_on


@pytest.mark.parametrize(
    ("leaves_in", "others", "ahead", "stops"),
    [
        (5, NO_OTHERS, [], True),
        (300, NO_OTHERS, [], False),
        (5, OtherRescues(held={"b"}), [], False),
        (5, NO_OTHERS, [critical(1000, "older", created=-1)], False),
    ],
)
def test_nobody_is_evicted_once_room_is_coming_elsewhere(leaves_in, others, ahead, stops):
    pending, kept = critical(1000), pod("db-1", 1000, "b", marks=Mark.DO_NOT_EVICT)
    cluster = Cluster([pending, node("a", 1000), node("b", 1000), pod("web-1", 1000, "a"), kept])
    found = plan_for(pending, cluster, Policy(), NOW)
    for value in (replace(kept, deletion_deadline=NOW + leaves_in), *ahead):
        cluster.put(value)
    reason = recheck(found, World(cluster, Policy(), NOW, others or NO_OTHERS), is_evicting=others is not None).why_stop
    assert reason == ("the pod now has room on b, with no more evictions" if stops else None)
