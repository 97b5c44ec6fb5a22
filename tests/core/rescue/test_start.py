"""Whether a plan begins, waits or is blocked."""

from dataclasses import replace

import pytest

from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy, Prefer
from rescheduler.core.plans.cost import Cost
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Preempted
from rescheduler.core.plans.plan import Blocker, Outcome, Plan
from rescheduler.core.rescue.brakes import Brake
from rescheduler.core.rescue.ledger import Eviction, Ledger, Strike
from rescheduler.core.rescue.machine import Phase
from rescheduler.core.rescue.queue import Stuck
from rescheduler.core.rescue.start import (
    Begin,
    Blocked,
    Situation,
    Wait,
    WouldBegin,
    choose,
    could_make_way,
    decide,
    must_make_way,
    needs_an_alternative,
    take_over,
)
from rescheduler.core.rescue.waits import WaitsFor
from rescheduler.core.rescue.wakeups import ChangeKind
from tests.core.build import NOW, critical, node, workload
from tests.core.rescue.rescues import ONE, POD, TWO, a_rescue, with_moves

PLAN = a_rescue().plan
WORKLOAD = "ReplicaSet kube-system/critical"
NO_PLAN = Plan(Goal.room_for(POD), Outcome.BLOCKED, "no plan", blocker=Blocker.BUDGET)
PATIENCE = Policy().patience
FITS = Plan(Goal.room_for(POD), Outcome.FITS, "it fits", {POD.uid: "a"})
SURGING = Ledger(scale_records=(ScaleRecord("other", "web", "/scale", "replicas", 1, 2),))


def situation(**changes):
    cluster = Cluster([node("a", 2000), POD, ONE.pod, TWO.pod, workload("web", replicas=1)])
    return replace(Situation(cluster, Policy(), NOW, Ledger(), hourly_cap=100), **changes)


def test_a_plan_with_nothing_in_its_way_begins():
    assert decide(PLAN, Stuck(POD), situation()) == Begin(WORKLOAD)


def test_rescues_take_turns_where_one_has_the_scheduler_preempt():
    preempting = replace(PLAN, preempted=(Preempted(TWO.pod, POD, None),))
    plain, risky = a_rescue(), replace(a_rescue(), plan=preempting)
    long_past = replace(with_moves(risky, remaining=()), hold=replace(risky.hold, since=NOW - 6))

    def waits(plan, other, **stuck):
        return isinstance(decide(plan, Stuck(POD, **stuck), situation(rescues=[other])), Wait)

    assert [waits(PLAN, plain), waits(preempting, plain), waits(PLAN, risky)] == [False, True, True]
    assert [waits(PLAN, long_past), waits(PLAN, risky, waiting_since=NOW - PATIENCE)] == [False, False]


def test_a_dry_run_only_says_that_it_would_begin():
    assert isinstance(decide(PLAN, Stuck(POD), situation(dry_run=True, hourly_cap=0)), WouldBegin)


def test_a_pod_that_fits_waits_for_the_scheduler_and_keeps_its_room():
    decision = decide(FITS, Stuck(POD), situation(paused=True))
    assert (decision.reason, decision.claims_room, decision.waits_for) == ("it fits", True, WaitsFor.SCHEDULER)


def test_a_pod_that_fits_only_on_a_held_node_is_told_of_the_hold():
    decision = decide(FITS, Stuck(POD), situation(held={"a": 5}))
    assert (decision.reason, decision.waits_for) == ("the hold on a must lift first", WaitsFor.HOLD)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"paused": True}, Brake.PAUSED),
        ({"ledger": None}, Brake.LEDGER_UNREADABLE),
        ({"hourly_cap": 1}, Brake.CAP),
        ({"hourly_cap": 3, "rescues": [a_rescue(rescue_id="r2", pending=critical(1, "other"))]}, Brake.CAP),
        ({"ledger": Ledger(strikes=tuple(Strike(NOW, cause, WORKLOAD) for cause in "xyz"))}, Brake.BREAKER),
    ],
)
def test_a_brake_blocks_it_until_the_ledger_changes(changes, cause):
    decision = decide(PLAN, Stuck(POD), situation(held={"a": 0}, **changes))
    assert isinstance(decision, Blocked)
    assert decision.cause is cause
    assert (ChangeKind.BRAKE, None) in decision.sleep.wakeups


def test_with_no_plan_it_wakes_when_an_avoided_node_may_be_tried_again():
    decision = decide(NO_PLAN, Stuck(POD, avoided={"a": NOW + 40, "b": NOW - 1}), situation())
    assert (decision.cause, decision.sleep.seconds) == (Blocker.BUDGET, 40)
    assert decision.reason == "no plan (leaving out a, where a rescue ran out of time)"


@pytest.mark.parametrize(("waited", "seconds"), [(None, 10), (PATIENCE - 4, 4), (60, 10)])
def test_a_held_node_makes_it_wait_for_that_hold(waited, seconds):
    stuck = Stuck(POD, waiting_since=waited and NOW - waited)
    decision = decide(PLAN, stuck, situation(held={"a": 0, "b": 0}))
    sleep = ([(ChangeKind.HOLD, "a")], seconds)
    assert decision == Wait(WaitsFor.HOLD, "the hold on a must lift first", sleep, claims_room=False)


def test_a_victim_of_a_surged_workload_makes_it_wait():
    assert "counts the spare of another rescue or a drain" in decide(PLAN, Stuck(POD), situation(ledger=SURGING)).reason


def test_only_a_plan_that_must_wait_needs_an_alternative():
    held = situation(held={"a": 0})
    assert needs_an_alternative(PLAN, held)
    assert needs_an_alternative(PLAN, situation(ledger=SURGING))
    assert not needs_an_alternative(PLAN, situation(held={"b": 0}))
    assert needs_an_alternative(FITS, held)


def test_room_that_was_made_for_the_pod_gets_no_alternative():
    waiting = a_rescue(victims=(), awaits=(replace(ONE.pod, deletion_deadline=NOW + 300),)).plan
    ledger = Ledger(evictions=(Eviction(NOW, "r0", POD.key, ONE.pod.key, ONE.pod.uid, None, "a", None),))
    assert needs_an_alternative(waiting, situation(held={"a": 300}))
    assert not needs_an_alternative(waiting, situation(held={"a": 300}, ledger=ledger))


def costing(on, *, victims, stranded=0, excess=0):
    return replace(PLAN, targets={POD.uid: on}, cost=Cost(0, stranded, 0, victims, 0, excess, stranded_weight=stranded))


@pytest.mark.parametrize(
    ("prefer", "alternative", "waited", "chosen"),
    [
        (Prefer.FEWEST, costing("b", victims=8), 0, "a"),
        (Prefer.LANDING, costing("b", victims=8), 0, "b"),
        (Prefer.LANDING, costing("b", victims=2, stranded=1), 0, "a"),
        (Prefer.FEWEST, costing("b", victims=1, stranded=1, excess=5), 0, "b"),
        (Prefer.FEWEST, costing("b", victims=8), PATIENCE, "b"),
        (Prefer.FEWEST, NO_PLAN, PATIENCE, "a"),
    ],
)
def test_an_alternative_that_harms_more_is_taken_only_after_a_wait(prefer, alternative, waited, chosen):
    best, stuck = costing("a", victims=1, stranded=1), Stuck(POD, waiting_since=NOW - waited)
    assert choose(best, alternative, stuck, situation(policy=Policy(prefer=prefer), held={"a": 0})).node == chosen


@pytest.mark.parametrize(
    ("best", "hold_time", "waited", "chosen"),
    [
        (costing("a", victims=1), 30, 0, "a"),
        (costing("a", victims=1), 31, 0, "b"),
        (FITS, 60, 0, "a"),
        (FITS, 61, 0, "b"),
        (FITS, 5, PATIENCE, "a"),
        (FITS, 0, 60, "b"),
    ],
)
def test_a_hold_is_waited_for_unless_evicting_elsewhere_is_much_quicker(best, hold_time, waited, chosen):
    """The victims of both plans have 30 seconds of grace."""
    stuck = Stuck(POD, waiting_since=NOW - waited)
    assert choose(best, costing("b", victims=8), stuck, situation(held={"a": hold_time})).node == chosen


@pytest.mark.parametrize(
    ("plan", "changes", "priority", "makes_way"),
    [
        (PLAN, {"held": {"a": 300}}, 0, True),
        (NO_PLAN, {"held": {"a": 5}}, 0, True),
        (PLAN, {"held": {"a": 5}}, 0, False),
        (PLAN, {"held": {"a": 300}}, POD.spec.priority, False),
        (NO_PLAN, {"held": {"a": 300}, "hourly_cap": 0}, 0, False),
    ],
)
def test_a_slow_rescue_makes_way_for_a_more_important_pod_that_can_use_the_node(plan, changes, priority, makes_way):
    slow = replace(a_rescue(victims=(), pending=critical(1, "logs", priority=priority)), phase=Phase.WAITING)
    now = situation(rescues=[slow], **changes)
    assert must_make_way(plan, PLAN, could_make_way(plan, now), now) == [slow] * makes_way


def test_a_successor_needs_the_same_holds_and_no_brake():
    failed = a_rescue()
    assert take_over(PLAN, failed, situation(held={"a": 0})) == Begin(WORKLOAD)
    assert take_over(replace(PLAN, holds=("a", "b")), failed, situation()) is None
    assert take_over(PLAN, failed, situation(paused=True)) is None
    assert take_over(NO_PLAN, failed, situation()) is None


@pytest.mark.parametrize(("seconds_left", "chosen"), [(1, "a"), (0, "b")])
def test_a_plan_that_risks_more_is_not_taken_to_spare_the_wait_for_a_peer_until_that_is_over(seconds_left, chosen):
    best = replace(costing("a", victims=1), goal=replace(PLAN.goal, waits_until=NOW + seconds_left))
    stuck = Stuck(POD, waiting_since=NOW - PATIENCE)
    assert choose(best, costing("b", victims=1, stranded=1), stuck, situation()).node == chosen
