"""Pods with resource claims, in a snapshot that has no DRA objects."""

import pytest

from rescheduler.core.eviction.surge import surge_obstacle
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.devices import BY_CLASS_NAME, EXTENDED, ClaimEntry
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.pods import PodSpec
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Template
from rescheduler.core.planner.room import plan_for
from rescheduler.core.plans.plan import Blocker, Outcome
from tests.core.build import GPU, NOW, budget, critical, node, plan, pod, victims, workload

CLAIMS = (ClaimEntry("gpu", template="one-gpu"),)
DNS = critical(1000, node_selector={HOSTNAME: "a"})
A, B, EMPTY = (node(name, 1000) for name in ("a", "b", "empty"))


@pytest.mark.parametrize(
    "values",
    [
        [pod("infer-1", 1000, "a", device_claims=CLAIMS)],
        [pod("infer-1", 1000, "a"), workload("infer", template=Template(PodSpec(device_claims=CLAIMS)))],
    ],
    ids=["the pod", "its template"],
)
def test_a_victim_with_claims_is_stranded_whatever_room_there_is(values):
    [victim] = plan(DNS, A, EMPTY, *values).moves
    assert (victim.lands_on, "DRA" in victim.doubt) == (None, True)
    assert plan(DNS, A, EMPTY, *values, max_stranded=0).blocker is Blocker.LIMIT


def test_a_victim_that_lands_comes_first():
    pods = pod("infer-1", 1000, "a", device_claims=CLAIMS), pod("web-1", 1000, "a")
    assert victims(plan(DNS, node("a", 2000), EMPTY, *pods)) == ["web-1"]


@pytest.mark.parametrize(
    "devices",
    [{"device_claims": CLAIMS}, {"more": {GPU: 1}, "made_claims": FrozenMap({EXTENDED: "infer-1-gpu"})}],
    ids=["a claim", "an extended resource"],
)
def test_its_replacement_may_preempt_on_any_node_since_the_devices_may_be_only_there(devices):
    values = (
        A,
        B,
        EMPTY,
        pod("infer-1", 1000, "a", priority=10, **devices),
        pod("db-1", 1000, "b"),
    )
    assert [each.pod.name for each in plan(DNS, *values).preempted] == ["db-1"]
    assert plan(DNS, *values, budget("db", 0)).blocker is Blocker.UNSAFE


def test_no_spare_is_started_for_it():
    victim = pod("infer-1", 1000, "a", device_claims=CLAIMS)
    cluster = Cluster([A, EMPTY, victim, workload("infer", replicas=1, allows_surge=True), budget("infer", 0)])
    assert "DRA" in surge_obstacle(victim, cluster, Policy(surge=True))


@pytest.mark.parametrize("needs", [{"device_claims": CLAIMS}, {"more": {f"{BY_CLASS_NAME}gpu": 1}}])
def test_a_critical_pod_that_needs_devices_through_dra_is_refused_for_that(needs):
    found = plan(critical(1000, **needs), A, pod("web-1", 1000, "a"))
    assert (found.blocker, "DRA" in found.reason or "DeviceClass" in found.reason) == (Blocker.UNMODELLED, True)


def test_a_device_plug_ins_resource_is_still_rescued_for():
    stuck, values = critical(100, more={GPU: 1}), [node("a", 1000, more={GPU: 1}), pod("ml-1", 100, "a", more={GPU: 1})]
    assert plan_for(stuck, Cluster([stuck, *values], 37), Policy(), NOW).outcome is Outcome.EVICT
