"""Whether room that is coming is worth the wait."""

from dataclasses import replace

import pytest

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import PREFER_NO_SCHEDULE, Taint
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY, Policy
from rescheduler.core.planner.room import plan_for
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.plans.world import OtherRescues
from tests.core.build import NOW, critical, node, plan, pod, victims

DNS = critical(1000)
A, B = node("a", 1000), node("b", 1000)
WEB = pod("web-1", 1000, "b")


def leaving(seconds, on="a", cpu=1000, **more):
    return pod(f"old-{seconds}", cpu, on, deletion_deadline=NOW + seconds, **more)


@pytest.mark.parametrize(("seconds", "patience", "chosen"), [(59, 30, "a"), (61, 30, "b"), (61, 40, "a"), (31, 0, "b")])
def test_it_waits_unless_an_eviction_is_quicker_by_more_than_our_patience(seconds, patience, chosen):
    assert plan(DNS, A, B, leaving(seconds), WEB, patience=patience).node == chosen


def test_the_plan_says_which_room_it_did_not_wait_for():
    assert plan(DNS, A, B, leaving(300), WEB).reason.endswith("; the room that is coming on a may take 5m")


def test_a_victim_that_is_as_slow_is_no_gain_but_a_dearer_quick_one_is():
    slow = pod("slow-1", 1000, "b", grace_period=290)
    assert victims(plan(DNS, A, B, leaving(300), slow)) == []
    assert victims(plan(DNS, A, B, leaving(300), slow, node("c", 1000), pod("dear-1", 1000, "c", priority=5))) == [
        "dear-1"
    ]


def test_late_room_is_waited_for_if_there_is_no_other_unless_no_hold_would_last():
    assert plan(DNS, A, leaving(600)).holds == ("a",)
    assert plan(DNS, A, leaving(3600)).blocker is Blocker.PROTECTED


def test_a_slow_pod_that_is_not_needed_does_not_make_the_wait_long():
    found = plan(DNS, node("a", 1100), B, leaving(5), leaving(500, cpu=100), WEB)
    assert (found.node, [each.name for each in found.awaits]) == ("a", ["old-5"])


def test_room_that_we_made_for_the_pod_is_always_waited_for():
    held = replace(A, taints=(Taint(DEFAULT_TAINT_KEY, DNS.uid, PREFER_NO_SCHEDULE),))
    assert plan(DNS, held, B, leaving(300), WEB).node == "a"
    cluster, others = Cluster([DNS, A, B, leaving(300), WEB]), OtherRescues(evicted_for_it={"old-300"})
    assert plan_for(DNS, cluster, Policy(), NOW, others=others).node == "a"


@pytest.mark.parametrize(
    ("seconds", "marks", "chosen"), [(300, Mark.PREEMPTED, "a"), (300, Mark.NONE, "b"), (3600, Mark.PREEMPTED, "b")]
)
def test_the_scheduler_is_waited_for_if_it_has_really_preempted(seconds, marks, chosen):
    nominee = critical(1000, may_preempt=True, nominated_node="a")
    assert plan(nominee, A, B, leaving(seconds, marks=marks), WEB).node == chosen
