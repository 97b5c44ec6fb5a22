"""Which pods go side by side."""

from dataclasses import replace

from rescheduler.core.drain.flights import Flight
from rescheduler.core.drain.pacing import Others, awaiting_a_sibling, next_turn
from rescheduler.core.forecast.judge import Judge
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.pinned import spares_to_start
from rescheduler.core.planner.vacate_pod import move_for
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.steps import Steps
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.node_unschedulable import CORDON
from tests.core.build import NOW, budget, node, pod, workload

DRAINED = node("a", 9000, cordoned=True, taints=(CORDON,))
WEB = [pod(f"web-{index}", 100, "a") for index in range(3)]


def world(*values):
    return World(Cluster([DRAINED, *values]), Policy(surge=True), NOW)


def going(queue, *values, **others):
    return [move.pod.name for move in next_turn(queue, Goal(), world(*queue, *values), Others(**others)).moves]


def test_pods_go_together_only_if_all_land_wherever_the_scheduler_puts_them():
    queue = [pod("large-1", 2000, "a"), pod("small-1", 1000, "a")]
    assert going(queue, node("b", 3000)) == ["large-1", "small-1"]
    assert going(queue, node("b", 2000), node("c", 1000)) == ["large-1"]


def test_a_budget_or_the_last_running_pod_sets_the_pace():
    assert going(WEB, node("b", 3000), budget("web", 1, healthy=3, desired=2, expected=3)) == ["web-0"]
    assert going(WEB, node("b", 3000)) == ["web-0", "web-1"]


def test_a_pod_whose_eviction_is_on_its_way_is_no_cover():
    within = world(*WEB[:2], node("b", 3000))
    flight = Flight.of(move_for(WEB[0], Judge(Goal(), within)), within.cluster, NOW)
    flight.is_evicted = True  # the request is sent, and the watch still shows the pod as Ready
    assert next_turn(WEB[1:2], Goal(), within, Others([flight])).moves == []


def test_the_pods_of_a_senior_drain_are_no_cover():
    values = node("b", 3000), node("c", 3000), pod("web-9", 100, "c")
    assert going(WEB[:1], *values) == ["web-0"]
    assert going(WEB[:1], *values, senior_drains=world(*values).cluster.nodes.named(["c"])) == []


def test_the_last_running_pod_waits_a_while_for_a_sibling_that_is_yet_to_be_made():
    def until(*values, before=None):
        return awaiting_a_sibling(WEB[:1], world(WEB[0], *values), {WEB[0].uid: before} if before else {}).get(
            WEB[0].uid
        )

    short = workload("web", replicas=2)
    assert (until(short), until(short, before=NOW - 1)) == (NOW + 30, NOW - 1)
    assert until(short, replace(WEB[1], deletion_deadline=NOW + 60), before=NOW - 1) == NOW + 30
    assert until(short, replace(WEB[1], deletion_deadline=NOW - 3600), before=NOW - 1) == NOW - 1
    assert until(workload("web", replicas=1)) is None
    assert until(workload("web", replicas=3), WEB[1]) is None
    assert until(replace(short, create_failure="exceeded quota")) is None


def test_a_cordon_earns_a_spare_only_for_a_pinned_pod_whose_spare_lands():
    def spares(*values):
        within = world(WEB[0], *values)
        return [each.lands_on for each in spares_to_start(within.cluster.nodes.cordoned, within, (), ())]

    owner, pins = workload("web", replicas=1, allows_surge=True), budget("web", 0, healthy=1, desired=1, expected=1)
    assert spares(node("b", 100), owner, pins) == ["b"]
    assert spares(node("b", 99), owner, pins) == []
    assert spares(node("b", 100), owner) == []
    assert spares(node("b", 100), replace(owner, allows_surge=False), pins) == []


def test_a_preemption_that_was_not_played_out_is_not_risked():
    high = pod("high-1", 100, "a", priority=10)
    within = world(high, node("b", 100), node("c", 50), pod("low-1", 50, "b"))
    assert [each.pod.name for each in move_for(high, Judge(Goal(), within)).preempts] == ["low-1"]
    assert move_for(high, Judge(Goal(), replace(within, steps=Steps(0)))).rule == "not_safe"


def test_a_spare_needs_a_second_place_if_the_surplus_replacement_could_preempt():
    web = pod("web-1", 1000, "a", priority=10), workload("web", replicas=1, allows_surge=True)
    beside = budget("web", 0, healthy=1, desired=1, expected=1), node("c", 1000), pod("low-1", 1000, "c")
    assert move_for(web[0], Judge(Goal(), world(*web, *beside, node("b", 1000)))).rule == "stranded"
    assert move_for(web[0], Judge(Goal(), world(*web, *beside, node("b", 2000)))).surge
