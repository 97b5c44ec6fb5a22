"""No work or data is lost without its owner's word."""

import pytest

from rescheduler.core.eviction.protection import why_protected
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.pods import Group, Mark
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.plan import Blocker
from tests.core.build import NOW, budget, critical, node, plan, pod, workload

JOB = workload("it", "Job")
MEMBER = {"group": Group("a JobSet", "x")}
MACHINE = {"kind": "VirtualMachineInstance", "runs_once": True}


def labelled(key, value="x"):
    return {"labels": FrozenMap({"app": "it", key: value})}


def rule_for(victim, *values):
    protection = why_protected(victim, Cluster([node("a", 4000), victim, *values]), Policy(), NOW)
    return protection and protection.rule


@pytest.mark.parametrize(
    ("traits", "marks", "values", "rule"),
    [
        ({"kind": "Job"}, Mark.NONE, [JOB], Rule.JOB),
        ({"host_data": True}, Mark.SAFE_TO_EVICT, [], Rule.HOST_PATH),
        (MACHINE, Mark.MACHINE, [], Rule.MACHINE),
        (MACHINE, Mark.MACHINE, [workload("it", "VirtualMachineInstance")], Rule.MACHINE),
        (labelled("ray.io/node-type", "head"), Mark.NONE, [], Rule.GROUP),
        (MEMBER, Mark.NONE, [], Rule.GROUP),
        (MEMBER | {"kind": "Job", "priority": -1}, Mark.NONE, [JOB], Rule.GROUP),
        ({}, Mark.GANG, [], Rule.GANG),
    ],
)
def test_only_its_owners_word_lets_it_go(traits, marks, values, rule):
    assert rule_for(pod("it-1", 1, "a", marks=marks, **traits), *values) is rule
    assert rule_for(pod("it-1", 1, "a", marks=marks | Mark.MAY_EVICT, **traits), *values) is None


@pytest.mark.parametrize(
    ("traits", "job"), [({"marks": Mark.SAFE_TO_EVICT}, {}), ({"priority": -1}, {}), ({}, {"expects_disruption": True})]
)
def test_a_job_has_other_ways_to_say_so_and_its_failure_limit_still_holds(traits, job):
    victim = pod("it-1", 1, "a", kind="Job", **traits)
    assert [rule_for(victim, workload("it", "Job", failures_left=left, **job)) for left in (1, 0)] == [None, Rule.JOB]


def test_a_machine_that_migrates_and_a_lone_ray_worker_lose_nothing():
    migrates = workload("it", "VirtualMachineInstance", migrates=True)
    assert rule_for(pod("it-1", 1, "a", marks=Mark.MACHINE, **MACHINE), migrates) is None
    assert rule_for(pod("it-1", 1, "a", **labelled("ray.io/node-type", "worker"))) is None


def test_no_word_lets_a_group_break_its_budget():
    traits = MEMBER | {"marks": Mark.MAY_EVICT}
    one, other = pod("it-1", 1, "a", **traits), pod("it-2", 1, "a", **traits)
    assert [rule_for(one, other, budget("it", allowed)) for allowed in (1, 2)] == [Rule.BUDGET, None]


def test_the_scheduler_is_not_made_to_preempt_a_job_either():
    api, job = pod("api-1", 2000, "a", priority=10), pod("it-1", 2000, "b", kind="Job")
    assert plan(critical(2000), node("a", 2000), node("b", 2000), api, job, JOB).blocker is Blocker.UNSAFE
