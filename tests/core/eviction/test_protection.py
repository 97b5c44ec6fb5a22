"""Who may be evicted, and budgets as the Eviction API applies them."""

import pytest

from rescheduler.core.eviction.protection import why_protected
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME, ZONE
from rescheduler.core.model.pods import Mark, PodSpec
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.selectors import NodeTerm, Operator, Requirement
from rescheduler.core.model.storage import Volume, VolumeClaim
from rescheduler.core.model.workloads import Template
from rescheduler.core.plans.plan import Blocker
from tests.core.build import NOW, budget, critical, node, plan, pod, victims, workload


def rule_for(victim, *values, **policy):
    cluster = Cluster([victim, node("a", 1000, zone="x"), node("b", 1000, zone="y"), *values])
    found = why_protected(victim, cluster, Policy(**policy), NOW, ceiling=100)
    return found and found.rule


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ({}, None),
        ({"priority": 100}, None),
        ({"priority": 101}, Rule.HIGHER_PRIORITY),
        ({"priority": 2 * 10**9}, Rule.CRITICAL),
        ({"namespace": "kube-system", "marks": Mark.ASKS_CRITICAL}, Rule.CRITICAL),
        ({"marks": Mark.ASKS_CRITICAL}, None),
        ({"kind": "DaemonSet"}, Rule.DAEMON_SET),
        ({"marks": Mark.MIRROR}, Rule.MIRROR),
        ({"owner": None}, Rule.NO_CONTROLLER),
        ({"marks": Mark.DO_NOT_EVICT}, Rule.OPTED_OUT),
        ({"namespace": "bank"}, Rule.PROTECTED_NAMESPACE),
        ({"marks": Mark.GANG}, Rule.GANG),
        ({"scheduler": "volcano"}, Rule.OTHER_SCHEDULER),
        ({"grace_period": 600}, None),
        ({"grace_period": 601}, Rule.GRACE_PERIOD),
        ({"unmodelled": "an in-tree disk"}, Rule.UNMODELLED),
        ({"claims": ("unknown",)}, Rule.UNMODELLED),
    ],
)
def test_by_the_pod_alone(fields, rule):
    assert rule_for(pod("web", 1, "a", **fields), protected_namespaces=frozenset({"bank"})) is rule


def test_a_cap_shortens_a_long_grace_period():
    assert rule_for(pod("web", 1, "a", grace_period=3600), grace_period=10) is None


def test_a_template_that_names_the_node_brings_the_pod_back():
    assert rule_for(pod("web", 1, "a"), workload("web", template=Template(PodSpec(), node="a"))) is Rule.PINNED


@pytest.mark.parametrize(
    ("job", "index_failures", "rule"),
    [
        ({"failures_left": 0}, 0, Rule.JOB),
        ({"failures_left": 1}, 0, None),
        ({}, 0, None),
        ({"failures_per_index": 2}, 2, Rule.JOB),
        ({"failures_per_index": 2}, 1, None),
    ],
)
def test_a_job_must_survive(job, index_failures, rule):
    victim = pod("batch", 1, "a", kind="Job", index_failures=index_failures)
    assert rule_for(victim, workload("batch", "Job", expects_disruption=True, **job)) is rule


@pytest.mark.parametrize(("key", "value", "rule"), [(HOSTNAME, "a", Rule.PINNED), (ZONE, "x", None)])
def test_a_volume_pins_by_node_and_not_by_zone(key, value, rule):
    disk = Volume("disk", node_affinity=(NodeTerm((Requirement(key, Operator.IN, (value,)),)),))
    assert (
        rule_for(pod("db", 1, "a", claims=("data",)), disk, VolumeClaim("default", "data", "disk", bound=True)) is rule
    )


@pytest.mark.parametrize(
    ("state", "budgets", "refused"),
    [
        ({}, [budget("web", 1)], False),
        ({}, [budget("web", 0)], True),
        ({}, [budget("other", 0)], False),
        ({"namespace": "shop"}, [budget("web", 0)], False),
        ({}, [budget("web", 5, stale=True)], True),
        ({}, [budget("web", 5), budget("web", 5, name="second")], True),
        ({"started": False}, [budget("web", 0), budget("web", 0, name="second")], False),
        ({"ready": False}, [budget("web", 0, healthy=2, desired=2)], False),
        ({"ready": False}, [budget("web", 0, healthy=2, desired=2, stale=True)], False),
        ({"ready": False}, [budget("web", 0, healthy=1, desired=2)], True),
        ({"ready": False}, [budget("web", 0, healthy=0, desired=0)], True),
        ({"ready": False}, [budget("web", 0, healthy=1, desired=2, always_evicts_unhealthy=True)], False),
        ({"marks": Mark.MACHINE | Mark.MAY_EVICT}, [budget("web", 0, name="kubevirt-disruption-budget-x1")], False),
        ({}, [budget("web", 0, name="kubevirt-disruption-budget-x1")], True),
    ],
)
def test_one_eviction_under_budgets(state, budgets, refused):
    assert rule_for(pod("web", 1, "a", **state), *budgets) is (Rule.BUDGET if refused else None)


def test_victims_share_their_budget():
    pods = [pod(f"web-{index}", 1000 + index, "a") for index in range(2)]
    found = plan(critical(2000), node("a", 2001), *pods, budget("web", 1))
    assert (found.blocker, "default/web" in found.reason) == (Blocker.BUDGET, True)
    assert victims(plan(critical(2000), node("a", 2001), *pods, budget("web", 2))) == ["web-0", "web-1"]


def test_identical_victims_share_their_budget():
    pods = [pod(f"web-{index}", 1000, "a") for index in range(2)]
    found = plan(critical(2000), node("a", 2000), *pods, budget("web", 1))
    assert (found.blocker, "default/web" in found.reason) == (Blocker.BUDGET, True)


@pytest.mark.parametrize(
    "storage",
    [
        [],
        [VolumeClaim("default", "data-db-0", deleting=True)],
        [VolumeClaim("default", "data-db-0", "disk", bound=True), Volume("disk", local=True)],
    ],
)
def test_a_refusal_gives_away_no_pod_by_its_claim(storage):
    found = plan(critical(1000), node("a", 1000), pod("db-0", 1000, "a", claims=("data-db-0",)), *storage)
    assert (found.blocker, "db-0" in found.reason) == (Blocker.PROTECTED, False)
