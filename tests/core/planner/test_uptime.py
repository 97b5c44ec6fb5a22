"""A workload that has a Ready pod keeps one, or the plan says that it will not."""

from dataclasses import replace

import pytest

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.pods import SYSTEM_PRIORITY, Mark, Owner, Trouble
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.room import plan_for, plan_in_steps
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.plans.world import OtherRescues, World
from tests.core.build import NOW, budget, critical, node, plan, pod, victims, workload

AGENT = critical(1000, node_selector={HOSTNAME: "a"})
NODES, WEB, DOWN = (node("a", 1000), node("b", 4000)), pod("web-1", 1000, "a"), ["ReplicaSet default/web"]
PEER = pod("web-2", 1000, "b")
STARTING = replace(PEER, ready=False, created=NOW - 5)

FAILING = replace(STARTING, created=NOW - 25, trouble=Trouble(NOW, "CrashLoopBackOff"))


def fate(found):
    [move] = found.moves
    return found.goes_down, move.waits_for_a_peer


@pytest.mark.parametrize(
    ("peers", "expected"),
    [
        ([], (DOWN, False)),
        ([PEER], ([], False)),
        ([STARTING], ([], True)),
        ([replace(STARTING, node=None)], ([], True)),
        ([replace(STARTING, node=None, unschedulable_since=NOW - 60, spec=pod("big", 9000).spec)], (DOWN, False)),
        ([replace(STARTING, trouble=Trouble(NOW, "ImagePullBackOff"))], ([], True)),
        ([FAILING], (DOWN, False)),
        ([replace(FAILING, trouble=Trouble(NOW, "Error"))], ([], True)),
        ([replace(STARTING, created=NOW - 3600)], (DOWN, False)),
        ([replace(STARTING, created=NOW - 3600, trouble=Trouble(NOW - 5))], ([], True)),
        ([replace(PEER, ready_since=NOW - 5), workload("web", replicas=2, min_ready=30)], ([], True)),
        ([replace(PEER, ready_since=NOW - 30), workload("web", replicas=2, min_ready=30)], ([], False)),
        ([replace(PEER, marks=Mark.PREEMPTED), workload("web", replicas=2)], ([], True)),
        ([PEER, workload("web", replicas=2), budget("web", 1, disrupted=frozenset({"web-2"}))], ([], True)),
        ([replace(PEER, node="c"), node("c", 1000, ready=False)], (DOWN, False)),
    ],
)
def test_it_waits_only_where_that_helps(peers, expected):
    assert fate(plan(AGENT, *NODES, WEB, *peers)) == expected


@pytest.mark.parametrize("top", [[], [workload("top", "Deployment", replicas=2)]], ids=["owner unknown", "known"])
def test_two_replica_sets_of_one_owner_are_one_workload(top):
    sets = [workload(name, replicas=1, owner=Owner("apps/v1", "Deployment", "top", "top")) for name in ("web", "new")]
    assert plan(AGENT, *NODES, WEB, *sets, *top, pod("new-1", 1000, "b")).goes_down == []
    assert plan(AGENT, *NODES, WEB, *sets, *top).goes_down == ["Deployment default/top"]


def test_two_replicas_on_the_node_go_in_turn_if_the_first_lands():
    pair = pod("web-1", 500, "a"), pod("web-2", 500, "a")
    found = plan(AGENT, *NODES, *pair)
    assert ([each.waits_for_a_peer for each in found.moves], found.goes_down) == ([False, True], [])
    assert plan(AGENT, NODES[0], *pair).goes_down == DOWN


def test_staying_up_ranks_after_stranding_and_before_the_number_of_victims():
    many = [pod(f"api-{index}", 500, "a") for index in range(3)]
    found = plan(AGENT, node("a", 2500), NODES[1], WEB, *many)
    assert (victims(found), found.runner_up.lost_because) == (["api-0", "api-1"], "it takes 1 workload down, not 0")
    choosy = [replace(each, spec=replace(each.spec, node_selector=AGENT.spec.node_selector)) for each in many]
    assert victims(plan(AGENT, node("a", 2500), NODES[1], WEB, *choosy)) == ["web-1"]


def test_what_is_stranded_is_weighed_by_size():
    small = [pod(f"api-{index}", 500, "a") for index in range(3)]
    assert victims(plan(AGENT, node("a", 9500), pod("big-1", 4000, "a"), pod("big-2", 4000, "a"), *small)) == [
        "api-0",
        "api-1",
    ]


def test_a_last_pod_whose_twin_does_not_start_is_not_said_to_land():
    [move] = plan(AGENT, *NODES, WEB, FAILING).moves
    assert (move.lands_on, move.doubt.endswith("does not start (CrashLoopBackOff)")) == (None, True)


def test_an_only_replica_gets_a_spare_if_it_may_and_that_has_a_place():
    willing = workload("web", replicas=1, allows_surge=True)
    found = plan(AGENT, *NODES, WEB, willing, surge=True)
    assert (found.goes_down, found.moves[0].surge) == ([], willing)
    assert plan(AGENT, NODES[0], WEB, willing, surge=True).goes_down == DOWN


def test_a_pod_that_the_scheduler_preempts_counts_too():
    pods = pod("api-1", 1000, "a", priority=10), pod("api-2", 0, "b", priority=10), replace(WEB, node="b")
    assert plan(AGENT, NODES[0], node("b", 1000), *pods).goes_down == DOWN


@pytest.mark.parametrize(
    ("priority", "waited", "expected"),
    [
        (SYSTEM_PRIORITY, 29, ([], True)),
        (SYSTEM_PRIORITY, 30, (DOWN, False)),
        (1, 599, ([], True)),
        (1, 600, (DOWN, False)),
    ],
)
def test_the_wait_has_a_limit(priority, waited, expected):
    pending = replace(AGENT, spec=replace(AGENT.spec, priority=priority))
    world = World(Cluster([pending, *NODES, WEB, STARTING]), Policy(), NOW)
    planning = plan_in_steps(Goal.rescuing(pending, world.policy, NOW - waited), world)
    with pytest.raises(StopIteration) as done:
        next(planning)
    assert fate(done.value.value) == expected


@pytest.mark.parametrize("name", ["web-0", "web-2"])
def test_a_starting_peer_that_is_a_victim_too_is_waited_for(name):
    starting = pod(name, 500, "a", ready=False, created=NOW)
    found = plan(AGENT, *NODES, pod("web-1", 500, "a"), starting)
    assert (found.goes_down, [each.pod.name for each in found.moves if each.waits_for_a_peer]) == ([], ["web-1"])


def test_a_spare_that_did_not_start_shows_what_a_replacement_would_meet():
    vetoed = workload("web", replicas=1, allows_surge=True, surge_veto="it failed", spare_failed=True)
    assert plan(AGENT, *NODES, WEB, vetoed, surge=True, max_stranded=0).blocker is Blocker.LIMIT


@pytest.mark.parametrize(
    ("others", "moved", "lands_on"),
    [
        ([], (), "b"),
        ([], DOWN, None),
        ([pod("old-1", 0, "b", ready_since=NOW - 99)], DOWN, None),
        ([pod("new-1", 0, "b", ready_since=NOW - 1)], DOWN, "b"),
        (
            [pod("api-1", 0, "b", ready=False, trouble=FAILING.trouble), pod("log-1", 0, "b", kind="DaemonSet")],
            (),
            None,
        ),
        ([pod("api-1", 0, "b", ready=False, trouble=FAILING.trouble), pod("old-1", 0, "b")], (), "b"),
    ],
)
def test_nobody_is_said_to_land_on_a_node_where_pods_do_not_start(others, moved, lands_on):
    cluster = Cluster([AGENT, *NODES, FAILING, pod("only-1", 1000, "a"), *others])
    [move] = plan_for(AGENT, cluster, Policy(), NOW, others=OtherRescues(moved=moved)).moves
    assert move.lands_on == lands_on
