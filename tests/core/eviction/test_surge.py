"""When the planner counts on a spare. `web-1` fills a, which the critical pod needs, and b has room."""

from dataclasses import replace

import pytest

from rescheduler.core.eviction.surge import budgets_caught_up
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.forecast.apply import apply
from rescheduler.core.forecast.recovery import recover
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.pods import Mark, Owner
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.selectors import Selector
from rescheduler.core.model.workloads import PAUSED, ROLLING_OUT, Autoscaler, Quota
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.core.rescue.observe import touches_a_surge
from tests.core.build import NOW, budget, critical, near, node, plan, pod, victims, workload


def reference(owner):
    return Owner(owner.api_version, owner.kind, owner.name, owner.uid)


def tight(app="web", replicas=1, **rule):
    rule = rule or {"min_available": replicas}
    return budget(app, 0, healthy=replicas, desired=replicas, expected=replicas, **rule)


TOP = workload("top", "Deployment", replicas=1, allows_surge=True)
KEEPER = workload("web", replicas=1, owner=reference(TOP), surge_obstacle="its Deployment sets its size")
NODES = (node("a", 2000), node("b", 1000))
SCENE = (*NODES, TOP, KEEPER, pod("web-1", 1000, "a"), tight())
MACHINE = workload("web", "VirtualMachineInstance", owner=reference(TOP))
LAUNCHER = pod("web-1", 1000, "a", kind="VirtualMachineInstance", marks=Mark.MACHINE | Mark.MAY_EVICT)


def surging(*changes, **policy):
    """A value replaces the scene's own of that name."""
    return plan(critical(2000), *SCENE, *changes, **{"surge": True} | policy)


def spares(a_plan):
    return sorted((each.pod.name, each.surge.name, each.lands_on) for each in a_plan.moves if each.surge)


def scaler(least, most):
    return Autoscaler("default", "hpa", "Deployment", "top", least, most)


def quota(namespace="default", cpu=999, **rest):
    return Quota(namespace, "small", FrozenMap({"cpu": cpu}), **rest)


def test_the_top_owner_is_scaled_and_its_spare_lands_elsewhere():
    assert spares(surging()) == [("web-1", "top", "b")]


@pytest.mark.parametrize(
    "unwilling", [surging(surge=False), surging(replace(TOP, allows_surge=False), replace(KEEPER, allows_surge=True))]
)
def test_it_takes_both_consents(unwilling):
    assert (unwilling.blocker, unwilling.moves) == (Blocker.BUDGET, ())


def test_a_budget_with_room_needs_no_spare():
    roomy = surging(budget("web", 1, healthy=2), pod("web-2", 0, "b"))
    assert (victims(roomy), spares(roomy)) == (["web-1"], [])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ([replace(TOP, surge_obstacle=ROLLING_OUT)], "a rollout is under way"),
        ([replace(TOP, surge_obstacle=PAUSED)], "it is paused"),
        ([replace(TOP, surge_veto="its last surge failed")], "its last surge failed"),
        ([replace(TOP, kind="StatefulSet")], "no substitute"),
        ([replace(KEEPER, kind="StatefulSet")], "no substitute"),
        ([scaler(1, 1)], "the autoscaler default/hpa is at its maximum of 1"),
        ([scaler(2, 5)], "the autoscaler default/hpa is about to scale it up"),
        ([quota()], "the quota default/small has too little CPU left"),
        ([tight(max_unavailable=0)], "even with a spare"),
        ([tight(min_available="100%")], "even with a spare"),
        ([budget("web", 1, name="second")], "overlap"),
        ([node("b", 999)], "a spare would have no place"),
        ([node("b", 1000, cordoned=True)], "a spare would have no place"),
    ],
)
def test_a_refusal_names_its_cause(changes, cause):
    refused = surging(*changes)
    assert refused.blocker
    assert cause in refused.reason


@pytest.mark.parametrize(
    "harmless",
    [
        scaler(1, 2),
        replace(scaler(1, 1), target_name="other"),
        quota(cpu=1000),
        quota("elsewhere"),
        quota(scope=Selector.of({"PriorityClass": "high"})),
        tight(min_available="50%"),
    ],
)
def test_a_limit_that_leaves_room_does_not_stop_it(harmless):
    assert len(spares(surging(harmless))) == 1


def test_a_spare_must_fit_while_its_victim_is_still_there():
    one_zone = (node("a", 2000, zone="z"), node("b", 1000, zone="z"))
    alone_in_its_zone = pod("web-1", 1000, "a", anti_affinity=near("web", "topology.kubernetes.io/zone"))
    assert "a spare would have no place" in surging(*one_zone, alone_in_its_zone).reason


def test_two_victims_of_one_workload_get_a_spare_each_within_its_limits():
    pair = (node("b", 1999), node("c", 1000), replace(TOP, replicas=2), pod("web-2", 1000, "a"), tight(replicas=2))
    assert len(spares(surging(*pair, scaler(1, 4), quota(cpu=2000)))) == 2
    assert "at its maximum of 3" in surging(*pair, scaler(1, 3)).reason
    assert "too little CPU" in surging(*pair, quota(cpu=1999)).reason
    assert len(spares(surging(*pair, replace(tight(replicas=2), allowed=1, desired=1, min_available=1)))) == 1


def test_surges_rank_after_stranding_and_before_the_number_of_victims():
    assert surging(node("c", 2000), pod("big-1", 2000, "c")).node == "a"
    small = [pod(f"small-{n}", 300, "c") for n in range(3)]
    assert surging(node("c", 2000), *small).node == "c"


def test_an_owner_that_may_remove_any_pod_needs_room_for_the_third_too():
    assert "would have no place beside the spare" in surging(MACHINE, LAUNCHER).reason
    assert len(spares(surging(MACHINE, LAUNCHER, node("c", 1000)))) == 1


def test_a_machine_that_can_migrate_is_migrated_whatever_its_budget_says():
    migrated = surging(replace(MACHINE, migrates=True, surge_obstacle="it migrates"), LAUNCHER)
    assert (victims(migrated), spares(migrated)) == (["web-1"], [])


def test_a_machine_is_not_surged_unless_an_eviction_is_known_to_stop_it():
    assert "it must migrate" in surging(replace(MACHINE, surge_obstacle="it must migrate"), LAUNCHER).reason
    assert "its machine is unknown" in surging(LAUNCHER).reason


def test_a_deployment_config_rolls_out_on_a_controller_that_has_no_pod_yet():
    kind = "ReplicationController"
    old = (replace(KEEPER, kind=kind), pod("web-1", 1000, "a", kind=kind))
    new = workload("web-next", kind, replicas=0, owner=reference(TOP), surge_obstacle=ROLLING_OUT)
    assert len(spares(surging(*old))) == 1
    assert ROLLING_OUT in surging(*old, new).reason


def test_a_budget_has_caught_up_once_it_counts_only_pods_that_are_left():
    left, lost = pod("web-1", 1000, "a"), pod("web-2", 1000, "b")
    stranger = pod("other-1", 0, "b", labels=left.labels)

    def caught_up(healthy, *more):
        return budgets_caught_up([left], TOP.uid, Cluster([*SCENE, lost, *more, budget("web", 0, healthy=healthy)]))

    assert (caught_up(1), caught_up(2), caught_up(2, stranger), caught_up(3, stranger)) == (True, False, True, False)


def test_a_drill_gives_the_budget_back_as_it_was_once_the_spare_has_taken_over():
    cluster = Cluster([critical(2000), *SCENE])
    world, a_plan = World(cluster, Policy(surge=True), NOW), surging()
    apply(a_plan, world)
    recover(a_plan, world)
    assert list(cluster.all(Budget).values()) == [tight()]


def test_a_surged_workload_is_kept_from_other_rescues_even_below_an_operator():
    operated = replace(TOP, owner=Owner("example.com/v1", "Shop", "shop", "shop"))
    ledger = Ledger(scale_records=(ScaleRecord("first", TOP.uid, "/scale", "replicas", 1, 2),))
    a_plan, cluster = surging(operated), Cluster([*SCENE, operated])
    assert touches_a_surge(a_plan, "second", ledger.scale_records, cluster)
    assert not touches_a_surge(a_plan, "first", ledger.scale_records, cluster)
