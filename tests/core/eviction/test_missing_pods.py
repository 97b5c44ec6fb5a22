"""Which workloads lack pods, and why."""

from dataclasses import replace

import pytest

from rescheduler.core.eviction.missing_pods import shortfalls
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.pods import Owner, PodSpec, PriorityClass
from rescheduler.core.model.policy import CRITICAL_CLASS, Policy
from rescheduler.core.model.workloads import Quota, Template
from tests.core.build import NOW, amounts, node, of_app, pod, workload

FULL_QUOTA = Quota("default", "cpu", FrozenMap({"cpu": 0}))
CLASSES = PriorityClass("system-node-critical", 1), PriorityClass(CRITICAL_CLASS, 1)


def web(kind="ReplicaSet", priority_class="", **more):
    template = Template(PodSpec(amounts(100), priority_class=priority_class))
    return workload("web", kind, **{"replicas": 2, "template": template, "selector": of_app("web"), **more})


def lacking(*values):
    return [(each.missing, each.refusal.lack) for each in shortfalls(Cluster([node("a", 1), *values]), Policy(), NOW)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([web(), FULL_QUOTA], [(2, "quota")]),
        ([web(), FULL_QUOTA, pod("web-1", 100, "a"), pod("web-2", 100)], []),
        ([web(), FULL_QUOTA, pod("web-1", 100, "a"), pod("web-2", 100, "a", deletion_deadline=NOW)], [(1, "quota")]),
        ([web(priority_class="gold"), *CLASSES], [(2, "priority_class")]),
        ([web(priority_class=CRITICAL_CLASS), *CLASSES], [(2, "admission")]),
        ([web(create_failure="violates PodSecurity"), FULL_QUOTA], [(2, "admission")]),
        ([web()], [(2, "unknown")]),
        ([web(deleting=True)], []),
        ([web("DaemonSet", replicas=None, wanted_now=3), FULL_QUOTA], [(3, "quota")]),
        ([web("Job")], []),
        ([web("Job", wanted_now=1), FULL_QUOTA], [(1, "quota")]),
        ([web("Deployment")], [(2, "unknown")]),
        ([web("Deployment"), pod("web-1", 1, "a", owner=None)], []),
        (
            [web("Deployment"), replace(web(replicas=0), uid="rs", owner=Owner("apps/v1", "Deployment", "web", "web"))],
            [],
        ),
        ([web("StatefulSet", ordered=True), pod("web-0", 1, kind="StatefulSet")], []),
        ([web("StatefulSet", replicas=1), pod("web-0", 1, "a", deletion_deadline=NOW - 600)], [(1, "predecessor")]),
    ],
)
def test_what_is_missing(values, expected):
    assert lacking(*values) == expected


STUCK = pod("web-1", 1, "a", deletion_deadline=NOW - 600)
RECREATED = (
    web("Deployment", replicas=1),
    replace(web(replicas=0), uid="rs", owner=Owner("apps/v1", "Deployment", "web", "web")),
)


@pytest.mark.parametrize(
    "values",
    [
        [web("DaemonSet", replicas=None, wanted_now=1), STUCK],
        [web("Job", wanted_now=1, waits_for_exit=True), STUCK],
        [*RECREATED, replace(STUCK, owner=Owner("apps/v1", "ReplicaSet", "web", "rs"))],
    ],
)
def test_every_owner_that_waits_for_a_stuck_pod(values):
    assert lacking(*values) == [(1, "predecessor")]


@pytest.mark.parametrize(
    "values",
    [
        [web(created=NOW - 5)],
        [web("StatefulSet", ordered=True, min_ready=120), pod("web-0", 1, "a", created=NOW - 100)],
        [web(counts_pods=True)],
    ],
    ids=["just made", "minReadySeconds", "a dump without its namespace's pods"],
)
def test_what_is_no_cause_for_alarm(values):
    assert lacking(*values) == []
