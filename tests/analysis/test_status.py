"""What `status` finds, and what needs a person."""

from dataclasses import replace

import pytest

from rescheduler.analysis.controller import Controller, HeldNode, Presence
from rescheduler.analysis.drill import drill
from rescheduler.analysis.explain import explain
from rescheduler.analysis.simulate import simulate
from rescheduler.analysis.status import status
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME, UNREACHABLE, Taint
from rescheduler.core.model.pods import Trouble
from rescheduler.core.model.policy import Policy
from rescheduler.core.rescue.hold import Hold
from rescheduler.core.rescue.ledger import Ledger, Share, Spent, Strike, Vacancy
from tests.core.build import NOW, critical, node, pod, workload

LIVE = Controller(Presence.LEADING, "kube-system", has_brakes=True, hourly_cap=2)
FULL = node("a", 1000), pod("web-1", 1000, "a")
DNS = critical(1000, "dns-1")
TRIPPED = Ledger(strikes=tuple(Strike(NOW, str(each), "ReplicaSet kube-system/dns") for each in range(3)))
STOPS = {
    "no_leader": replace(LIVE, presence=Presence.DOWN),
    "paused": replace(LIVE, paused=True),
    "breaker": replace(LIVE, ledger=TRIPPED),
    "cap": replace(LIVE, ledger=Ledger(spent=(Spent(NOW, Share.OTHER, 2),))),
    "ledger_unreadable": replace(LIVE, ledger=None),
}


def found(*values, controller=LIVE, **more):
    return status(Cluster(values), Policy(), NOW, controller, **more)


def only(*values, **more):
    (problem,) = found(*values, **more).problems
    return problem.finding.state, problem.finding.cause, problem.finding.needs_a_person


def stuck(name, cpu=1, **more):
    return pod(name, cpu, **{"unschedulable_since": NOW, "created": NOW, **more})


def unready(waiting=None, age=10, **more):
    return pod("api-1", 0, "a", ready=False, created=NOW - age, trouble=Trouble(NOW - age, waiting), **more)


@pytest.mark.parametrize("cause", STOPS)
def test_every_command_sees_what_holds_a_plan_back(cause):
    cluster, controller = Cluster([*FULL, DNS]), STOPS[cause]
    (step,) = simulate(cluster, Policy(), NOW, controller=controller).steps
    assert (step.blocked, step.blocker, step.plan.moves, step.stop.plan.node) == (True, cause, (), "a")
    assert explain(DNS.key, cluster, Policy(), NOW, controller=controller).step.blocker == cause
    assert drill(cluster, Policy(), NOW, controller=controller).findings[0].worst_step.blocker == cause
    assert only(*FULL, DNS, controller=controller) == ("blocked", cause, True)


def test_plans_share_what_is_left_of_the_cap():
    values = [
        each for name in "abc" for each in (node(name, 1000), pod(f"web-{name}", 1000, name), critical(1000, name))
    ]
    assert [step.blocker for step in simulate(Cluster(values), Policy(), NOW, controller=LIVE).steps] == [
        None,
        None,
        "cap",
    ]


@pytest.mark.parametrize(
    ("one", "expected"),
    [
        (DNS, ("waiting", "rescue", False)),
        (replace(DNS, unschedulable_since=NOW - 600), ("pending", "not_rescued", True)),
        (critical(2000), ("blocked", "no_node", True)),
        (stuck("api-1"), ("pending", "unschedulable", True)),
        (stuck("api-1", 0), ("waiting", "scheduler", False)),
        (stuck("api-1", gates=("quota",)), ("waiting", "gated", False)),
        (stuck("api-1", scheduler="volcano"), ("pending", "other_scheduler", True)),
        (stuck("api-1", nominated_node="a"), ("waiting", "room", False)),
        (pod("api-1", 0, created=NOW - 600), ("pending", "not_tried", True)),
        (unready("ContainerCreating", started=False), ("starting", "starting", False)),
        (unready("ContainerCreating", 600, started=False), ("failing", "ContainerCreating", True)),
        (unready("ImagePullBackOff", started=False), ("failing", "ImagePullBackOff", True)),
        (unready("CrashLoopBackOff"), ("failing", "CrashLoopBackOff", True)),
        (unready(age=600), ("failing", "not_ready", True)),
        (pod("api-1", 0, "a", trouble=Trouble(NOW, resize="Deferred")), ("resize", "deferred", True)),
    ],
)
def test_each_pod_that_is_not_running(one, expected):
    assert only(*FULL, one) == expected


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({}, "no node that suits it can take it: not enough CPU"),
        ({"cpu": 5000}, "it is larger than any node that suits it"),
        ({"node_selector": {"pool": "genral"}}, "no node suits it: none has pool=genral"),
        ({"node_selector": {HOSTNAME: "a"}}, "its node a cannot take it: not enough CPU"),
        ({"node_selector": {HOSTNAME: "b"}}, "its node b cannot take it: lost"),
        ({"node_selector": {HOSTNAME: "c"}}, "it is tied to a node that does not exist"),
        ({"claims": ("data",)}, "no node suits it: the claim data does not exist"),
    ],
)
def test_the_chief_cause_is_named(spec, reason):
    lost = node("b", 1000, ready=False, taints=(Taint(UNREACHABLE),))
    assert found(*FULL, lost, stuck("api-1", **spec)).problems[0].finding.reason == reason


def test_critical_pods_come_first_and_then_workloads_with_no_pod_left():
    owners = workload("web", replicas=2), workload("zoo", replicas=1)
    result = found(*FULL, *owners, stuck("web-2"), stuck("zoo-1"), critical(2000))
    assert [each.workload.name for each in result.problems] == ["critical", "zoo", "web"]
    assert found(*FULL, stuck("web-2"), critical(2000), namespace="shop").problems == ()


@pytest.mark.parametrize("presence", [Presence.ABSENT, Presence.DRY_RUN])
def test_no_live_controller_is_a_plain_fact_unless_pods_depend_on_it(presence):
    controller, system = Controller(presence), critical(0, "dns-1", on="a", may_preempt=True)
    assert not found(*FULL, system, controller=controller).needs_a_person
    assert [each.cause for each in found(*FULL, critical(0, on="a"), controller=controller).faults] == [presence]


@pytest.mark.parametrize(("deadline", "faults"), [(NOW + 1, []), (NOW - 1, ["hold_overdue", "surge_overdue"])])
def test_holds_and_surges_need_a_person_only_when_overdue(deadline, faults):
    hold = Hold("r1", "uid", "key", ("a",), (), False, NOW - 60, deadline)
    ledger = Ledger(scale_records=(ScaleRecord("r1", "web", "/path", "replicas", 1, 2, deadline=deadline),))
    result = found(*FULL, workload("web"), controller=replace(LIVE, holds=(HeldNode("a", hold),), ledger=ledger))
    assert ([each.cause for each in result.faults], result.surges[0].workload) == (faults, "ReplicaSet default/web")


@pytest.mark.parametrize(
    ("owner", "maker", "command"),
    [
        (None, "rescue", "rescheduler run --release-holds"),
        ("drain", "command", "rescheduler run --release-holds"),
        ("make-room for Deployment default/web", "command", "rescheduler make-room --undo"),
    ],
)
def test_an_overdue_hold_is_put_down_to_whatever_placed_it(owner, maker, command):
    hold = Hold("r1", "uid", "key", ("a",), (), False, NOW - 60, NOW - 1, owner=owner)
    (fault,) = found(*FULL, controller=replace(LIVE, holds=(HeldNode("a", hold),))).faults
    assert (fault.text, fault.advice.command) == (f"a hold on a has outlived its {maker}", command)


def test_of_many_critical_pods_some_of_each_workload_are_planned_for():
    many = [critical(2000, f"big-{index}") for index in range(200)]
    result = found(*FULL, *many, replace(DNS, created=1))
    assert [(each.finding.cause, each.count) for each in result.problems] == [("no_node", 200), ("rescue", 1)]


def test_what_we_stranded_comes_first_and_only_its_replacement_is_put_down_to_us():
    vacancy = Vacancy(NOW - 9, "r1", DNS.key, "default/shop-0", "shop-0", "a", "shop", "shop", NOW - 99, 2)
    ours, own = stuck("shop-2", created=NOW - 8), stuck("shop-1", created=NOW - 99)
    cluster = Cluster([*FULL, workload("shop", replicas=3), pod("shop-3", 0, "a"), stuck("api-1"), own, ours])
    controller = replace(LIVE, ledger=Ledger(vacancies=(vacancy,)))
    first, second = status(cluster, Policy(), NOW, controller).problems
    assert (first.count, [each.replacement for each in first.stranded], second.stranded) == (2, [ours], ())
    told = [explain(each.key, cluster, Policy(), NOW, controller=controller).stranded for each in (ours, own)]
    assert told == [first.stranded, ()]


def test_a_rescue_that_first_waits_for_a_peer_says_so():
    starting = pod("web-2", 0, "b", ready=False, created=NOW - 10, trouble=Trouble(NOW - 10))
    problem, _ = found(*FULL, node("b", 1000), starting, critical(1000, node_selector={HOSTNAME: "a"})).problems
    assert problem.finding.reason.endswith("once a peer of default/web-1 is Available")
    assert (problem.finding.state, problem.goes_down) == ("waiting", ())


@pytest.mark.parametrize(
    ("age", "expected"),
    [
        (500, ("waiting", "autoscaler", False)),
        (610, ("waiting", "rescue", False)),
        (1000, ("pending", "not_rescued", True)),
    ],
)
def test_a_pod_that_is_left_to_an_autoscaler_is_not_late_until_that_time_is_over(age, expected):
    dns = replace(DNS, created=NOW - age, unschedulable_since=NOW - age)
    assert only(*FULL, dns, controller=replace(LIVE, pending_for=600)) == expected
