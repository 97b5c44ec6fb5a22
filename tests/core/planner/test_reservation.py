"""A hold is as weak as will do."""

import pytest

from rescheduler.core.model.nodes import HOSTNAME, ZONE
from rescheduler.core.model.pods import SpreadConstraint
from rescheduler.core.model.policy import HoldKind
from tests.core.build import TOLERATES_ALL, critical, near, node, of_app, plan, pod

FULL = node("a", 1000), pod("web-1", 1000, "a")


@pytest.mark.parametrize(
    ("waiting", "soft"),
    [
        (pod("other", 1000, priority=100, tolerations=TOLERATES_ALL), True),
        (pod("other", 1000, priority=101, may_preempt=False), False),
        (pod("other", 2000, priority=101, may_preempt=False), True),
        (critical(1000, "other", priority=101), True),
    ],
)
def test_only_an_ordinary_pod_that_outranks_the_nomination_needs_a_hard_hold(waiting, soft):
    assert plan(critical(1000, priority=100), *FULL, waiting).soft is soft


def test_it_is_hard_for_a_pod_that_may_preempt_and_on_request():
    assert plan(critical(1000), *FULL).soft
    assert not plan(critical(1000, may_preempt=True), *FULL).soft
    assert not plan(critical(1000), *FULL, hold=HoldKind.HARD).soft


@pytest.mark.parametrize(("key", "soft"), [(HOSTNAME, True), (ZONE, False)])
def test_it_is_hard_if_a_blocker_could_return_through_another_node(key, soft):
    pending = critical(100, anti_affinity=near("web", key), node_selector={HOSTNAME: "a"})
    web = pod("web-1", 100, "a", anti_affinity=near("critical", key))
    found = plan(pending, node("a", 9000, zone="x"), node("b", 9000, zone="x"), web)
    assert (found.soft, len(found.holds)) == (soft, 2 - soft)


def test_it_is_hard_if_a_blocker_could_return_beside_the_nominee():
    """The scheduler applies neither a nominee's spread constraints to other pods, nor its anti-affinity alone."""
    assert not plan(critical(100, anti_affinity=near("web")), node("a", 9000), pod("web-1", 100, "a")).soft
    spread = (SpreadConstraint(of_app("dns"), HOSTNAME),)
    sibling = pod("dns-1", 100, "a", namespace="kube-system")
    found = plan(critical(100, "dns-2", spread=spread), node("a", 1000), node("b", 0), sibling)
    assert (len(found.moves), found.soft) == (1, False)


@pytest.mark.parametrize(
    ("daemon", "soft"),
    [
        ({"priority": 50}, False),
        ({"priority": 0}, True),
        ({"priority": 101}, True),
        ({"priority": 50, "may_preempt": False}, True),
    ],
)
def test_it_is_hard_if_a_daemon_set_that_rolled_would_preempt_a_bystander(daemon, soft):
    residents = pod("web-1", 1000, "a"), pod("db-1", 10, "a"), pod("agent", 10, "a", kind="DaemonSet", **daemon)
    assert plan(critical(1000, priority=100), node("a", 1020), *residents).soft is soft
