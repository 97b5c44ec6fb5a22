from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescheduler.analysis.changes import Case, supposing
from rescheduler.analysis.drill import drill
from rescheduler.analysis.explain import explain
from rescheduler.analysis.make_room import forecast_room
from rescheduler.analysis.simulate import simulate
from rescheduler.analysis.simulator import Simulator
from rescheduler.analysis.what_if import WhatIf
from rescheduler.core.index.cluster import Cluster, Value
from rescheduler.core.model.nodes import HOSTNAME, UNREACHABLE, ZONE, Taint
from rescheduler.core.model.pods import Mark, SpreadConstraint
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Autoscaler
from tests.core.build import NOW, budget, critical, near, node, of_app, pod, victims, workload

GIB = 2**30
SPENT = budget("db", 0, healthy=1, desired=1, expected=1, min_available=1)
KEPT = pod("keep-1", 2000, "a", marks=Mark.DO_NOT_EVICT)
AGENT = pod("agent-1", 2000, "a", kind="DaemonSet")


def ask(subject, *values, **policy):
    return explain(subject.key, Cluster([subject, *values]), Policy(**policy), NOW)


def remedies(diagnosis):
    return [[change.text for change in remedy.changes] for remedy in diagnosis.remedies]


def test_nodes_are_grouped_by_cause_nearest_first_with_numbers():
    full = node("a", 2000), AGENT, node("b", 2000), replace(AGENT, uid="2", node="b", resized=pod("x", 350).requests)
    ruled_out = node("t", 1000, taints=(Taint("gpu"),)), node("c", 4000, cordoned=True), node("d", 4000, ready=False)
    groups = ask(critical(2000), *full, *ruled_out).groups
    assert [(group.causes, [each.node for each in group.members]) for group in groups] == [
        (("not enough CPU",), ["b", "a"]),
        (("cordoned",), ["c"]),
        (("not Ready",), ["d"]),
        (("untolerated taint gpu",), ["t"]),
    ]
    assert groups[0].detail == "short of 350m CPU"


def test_the_nearest_miss_is_the_one_that_allowed_evictions_bring_closest():
    close = node("b", 2000), pod("web-1", 1900, "b"), pod("bare", 100, "b", owner=None)
    first, second = ask(critical(2000), node("a", 3000), KEPT, *close).misses
    assert (first.node, [each.name for each in first.evictable], first.unmet()[0][1]) == ("b", ["web-1"], 100)
    assert [each.protection.rule for each in first.kept + second.kept] == ["no_controller", "opted_out"]


def test_a_budget_that_covers_only_some_of_the_pods_is_named():
    diagnosis = ask(critical(2000), node("a", 2000), pod("db-1", 1000, "a"), pod("db-2", 1000, "a"), budget("db", 1))
    (kept,) = diagnosis.misses[0].kept
    assert kept.protection.detail == "the budget default/db allows only 1 disruption"


SMALL = [pod(f"web-{n}", 500, "a") for n in range(4)]
REMEDIES = {
    "uncordon": (critical(2000), [node("a", 2000, cordoned=True)], {}, ["uncordon node a"]),
    "tolerate": (
        critical(2000),
        [node("a", 2000, taints=(Taint("gpu", "yes"),))],
        {},
        ["let it tolerate the taint gpu=yes:NoSchedule"],
    ),
    "selector": (
        critical(2000, node_selector={"disk": "ssd", "os": "linux"}),
        [node("a", 2000, labels={"os": "linux"})],
        {},
        ["drop disk=ssd from its node selector"],
    ),
    "anti-affinity": (
        critical(100, anti_affinity=near("agent")),
        [node("a", 4000), AGENT],
        {},
        ["make its pod anti-affinity preferred, not required"],
    ),
    "spread": (
        critical(100, spread=(SpreadConstraint(of_app("critical"), ZONE),)),
        [node("a", 4000)],
        {},
        ["set its topology spread to ScheduleAnyway"],
    ),
    "gates": (critical(100, gates=("quota",)), [node("a", 2000)], {}, ["have its scheduling gates removed"]),
    "request": (
        critical(2000),
        [node("a", 3650), AGENT, pod("web-1", 1000, "a")],
        {},
        ["lower its CPU request by 350m, from 2 to 1650m"],
    ),
    "request above any node": (
        critical(100, more={"memory": 5 * GIB}),
        [node("a", 2000, more={"memory": 4 * GIB}), pod("web-1", 100, "a", more={"memory": GIB})],
        {},
        ["lower its memory request by 1Gi, from 5Gi to 4Gi"],
    ),
    "request under a limit": (
        critical(2000),
        [node("a", 2000), *SMALL],
        {"max_victims": 3},
        ["lower its CPU request by 500m, from 2 to 1500m"],
    ),
    "max victims": (
        critical(1500),
        [node("a", 2000), *SMALL],
        {"max_victims": 1},
        ["run rescheduler with --max-victims=3"],
    ),
    "max stranded": (
        critical(1000),
        [node("a", 2000), *SMALL],
        {"max_stranded": 0},
        ["run rescheduler with --max-stranded=2"],
    ),
    "budget": (
        critical(2000),
        [node("a", 2000), pod("db-1", 2000, "a"), SPENT],
        {},
        ["let the budget default/db allow 1 more disruption"],
    ),
    "annotation": (
        critical(2000),
        [node("a", 2000), KEPT],
        {},
        ["remove the do-not-evict annotation from default/keep-1"],
    ),
    "namespace": (
        critical(2000),
        [node("a", 2000), *SMALL],
        {"protected_namespaces": frozenset({"default"})},
        ["take default out of --protected-namespaces"],
    ),
    "grace period": (
        critical(2000),
        [node("a", 2000), pod("slow-1", 2000, "a", grace_period=900)],
        {},
        ["run rescheduler with --pod-scheduled-timeout=900s"],
    ),
    "surge": (
        critical(2000),
        [node("a", 2000), pod("db-1", 1000, "a"), node("b", 1000), SPENT, workload("db", replicas=1)],
        {},
        ["let ReplicaSet default/db start a spare before an eviction", "run rescheduler with --surge"],
    ),
    "trust": (
        critical(2000, namespace="mesh"),
        [node("a", 2000), *SMALL],
        {},
        ["trust its namespace, with --critical-namespaces=mesh"],
    ),
    "annotate": (
        pod("api-1", 2000, namespace="kube-system"),
        [node("a", 2000), *SMALL],
        {},
        ["annotate it as critical"],
    ),
    "priority": (
        critical(2000, priority=0, priority_class="", marks=Mark.ASKS_CRITICAL),
        [node("a", 2000), pod("web-1", 2000, "a", priority=100)],
        {},
        ["give it the PriorityClass rescheduler-critical, if it can wait while rescheduler is down"],
    ),
    "new node": (critical(2000), [node("a", 2000), KEPT], {}, ["add a node like a (2 CPU, 0 memory)"]),
    "bare pod": (
        critical(2000),
        [node("a", 2000), pod("bare", 2000, "a", owner=None)],
        {},
        ["delete default/bare yourself, which nothing will replace"],
    ),
    "two at once": (
        critical(2000),
        [node("a", 2000, cordoned=True), pod("db-1", 2000, "a"), SPENT],
        {},
        ["uncordon node a", "let the budget default/db allow 1 more disruption"],
    ),
}


@pytest.mark.parametrize(("subject", "values", "policy", "wanted"), REMEDIES.values(), ids=REMEDIES)
def test_the_remedy_is_found(subject, values, policy, wanted):
    assert wanted in remedies(ask(subject, *values, **policy))


@pytest.mark.parametrize(
    ("subject", "values"),
    [
        (critical(2000), [node("a", 2000), AGENT]),  # a new node would get the agent too
        (critical(100, unmodelled="an in-tree disk"), [node("a", 2000)]),
        (critical(100), [node("a", 2000, taints=(Taint("node.kubernetes.io/disk-pressure"),))]),
    ],
)
def test_nothing_is_offered_that_would_not_help(subject, values):
    diagnosis = ask(subject, *values)
    assert diagnosis.step.blocked
    assert remedies(diagnosis) == []


def test_a_remedy_whose_room_a_pod_ahead_would_take_is_dropped():
    values = node("a", 2000, cordoned=True), critical(2000, "older", created=-1)
    assert remedies(ask(critical(2000), *values)) == []


def test_a_pod_is_judged_after_those_ahead_of_it():
    diagnosis = ask(critical(2000), node("a", 2000), critical(2000, "older", created=-1))
    assert diagnosis.step.blocked
    assert diagnosis.notes == ("This is after the 1 pod ahead of it: kube-system/older.",)


def test_a_workload_that_allows_a_surge_is_told_why_it_gets_none():
    values = (
        node("a", 2000),
        pod("db-1", 1000, "a"),
        node("b", 1000),
        SPENT,
        Autoscaler("default", "db", "X", "db", 1, 1),
    )
    diagnosis = ask(critical(2000), *values, workload("db", "X", replicas=1, allows_surge=True), surge=True)
    assert (
        "no surge, since the autoscaler default/db is at its maximum" in diagnosis.misses[0].kept[0].protection.detail
    )


def test_a_running_pod_is_told_its_fate():
    web = pod("web-1", 1000, "a")
    exposure = ask(web, node("a", 2000), node("b", 1000), critical(2000))
    assert (exposure.could_be_victim, exposure.lands_on, victims(exposure.victim_of)) == (True, "b", ["web-1"])
    alone = ask(web, node("a", 2000))
    assert (alone.could_be_victim, alone.lands_on, alone.victim_of) == (True, None, None)


def test_a_running_pod_under_a_spent_budget_is_safe_unless_it_may_surge():
    values = pod("db-1", 1000, "a"), node("a", 2000), SPENT, workload("db", replicas=1, allows_surge=True)
    assert not ask(*values).could_be_victim
    assert ask(*values, surge=True).by_surge


@st.composite
def clusters(draw):
    cpu = st.sampled_from([500, 1000, 2000])
    values = [budget("db", draw(st.integers(0, 1)), healthy=9, desired=8, expected=9)]
    for name in "abc":
        sizes = draw(st.lists(cpu, max_size=3))
        taints = draw(st.sampled_from([(), (), (Taint("special"),)]))
        values.append(node(name, sum(sizes) + 500, zone=name, taints=taints, cordoned=draw(st.integers(0, 4)) == 0))
        for number, size in enumerate(sizes):
            app, marks = draw(st.sampled_from([("web", Mark.NONE), ("db", Mark.NONE), ("keep", Mark.DO_NOT_EVICT)]))
            values.append(pod(f"{app}-{name}{number}", size, name, marks=marks))
    namespace = draw(st.sampled_from(["kube-system", "tenant"]))
    return [critical(draw(cpu) + 500, "last", namespace=namespace), critical(draw(cpu), "first"), *values]


def contents(cluster):
    return [dict(cluster.all(kind)) for kind in Value.__args__]


@given(clusters(), st.integers(1, 3))
def test_explain_agrees_with_simulate_before_and_after_each_remedy(values, max_victims):
    subject, cluster, policy = values[0], Cluster(values), Policy(max_victims=max_victims)
    diagnosis = explain(subject.key, cluster, policy, NOW)
    if policy.is_critical(subject):
        assert simulate(cluster, policy, NOW).steps[-1].plan == diagnosis.step.plan
    for remedy in diagnosis.remedies:
        with supposing(Case(subject, Simulator(cluster, policy, NOW)), remedy.changes) as (changed, simulator):
            if simulator.terms:
                assert forecast_room([changed], simulator)[0].plan == remedy.plan
                continue
            assert explain(changed.key, cluster, simulator.policy, NOW).step.plan == remedy.plan
            assert remedy.plan.node
            if simulator.policy.is_critical(changed):
                assert remedy.plan in [step.plan for step in simulate(cluster, simulator.policy, NOW).steps]


@given(clusters())
def test_no_question_changes_the_cluster_or_depends_on_its_order(values):
    def answers(cluster):
        found = explain(values[0].key, cluster, Policy(), NOW)
        plans = [step.plan for step in simulate(cluster, Policy(), NOW, WhatIf(("a",))).steps]
        findings = [
            (each.scenario, [step.plan for step in each.steps]) for each in drill(cluster, Policy(), NOW).findings
        ]
        return found.remedies, plans, findings

    cluster = Cluster(values)
    before = contents(cluster)
    assert answers(cluster) == answers(Cluster(values[::-1]))
    assert contents(cluster) == before


@pytest.mark.parametrize(
    ("rule", "patch"),
    [
        ({"min_available": "100%", "healthy": 4, "desired": 4, "expected": 4}, '{"spec":{"minAvailable":2}}'),
        ({"max_unavailable": 1, "healthy": 3, "desired": 3, "expected": 4}, '{"spec":{"maxUnavailable":3}}'),
        ({}, None),
    ],
)
def test_a_budget_is_relaxed_in_its_own_terms(rule, patch):
    values = node("a", 2000), pod("db-1", 1000, "a"), pod("db-2", 1000, "a"), budget("db", 0, **rule)
    (change,) = ask(critical(2000), *values).remedies[-1].changes
    assert change.text == "let the budget default/db allow 2 more disruptions"
    assert change.command == (patch and f"kubectl -n default patch pdb db -p '{patch}'")


def test_a_job_that_survives_only_one_of_two_evictions_is_named():
    workers = [pod(f"job-{index}", 1000, "a", kind="Job", marks=Mark.SAFE_TO_EVICT) for index in (1, 2)]
    (miss,) = ask(critical(2000), node("a", 2000), *workers, workload("job", "Job", failures_left=1)).misses
    assert [each.name for each in miss.evictable] == ["job-1"]
    assert [each.protection.detail for each in miss.kept] == ["its Job would fail for good if it went too"]


def test_a_pod_whose_replacement_would_break_a_budget_is_no_victim():
    values = node("a", 1000), pod("web-1", 1000, "a", priority=10), node("b", 1000), pod("db-1", 1000, "b")
    assert explain("default/web-1", Cluster(values), Policy(), NOW).could_be_victim
    exposure = explain("default/web-1", Cluster([*values, budget("db", 0)]), Policy(), NOW)
    assert (exposure.could_be_victim, exposure.is_protected) == (False, False)


def diagnosis_of(pending, *values):
    return explain(pending.key, Cluster([pending, *values]), Policy(), NOW)


def test_a_pod_that_is_tied_to_a_node_is_told_of_that_node_alone():
    pending = critical(2000, node_selector={HOSTNAME: "a"})
    found = diagnosis_of(pending, node("a", 2000), node("b", 9000), pod("db-1", 1000, "a", marks=Mark.DO_NOT_EVICT))
    assert found.step.plan.stuck_because == "it is tied to a: not enough CPU"
    assert found.step.plan.reason.startswith("no plan: on its node a, a pod in the way")
    assert ";" not in found.step.plan.reason
    assert [each.node for group in found.groups for each in group.members] == ["a"]


def test_a_pod_that_its_own_spread_keeps_from_the_nodes_left_is_told_so_with_the_remedy():
    spread = (SpreadConstraint(of_app("dns"), HOSTNAME),)
    lost = node("b", 1000, ready=False, taints=(Taint(UNREACHABLE),))
    found = diagnosis_of(critical(1, "dns-2", spread=spread), node("a", 1000), lost, critical(1, "dns-1", on="a"))
    assert found.step.plan.reason == (
        "no plan: on 1 node, its own topology spread constraint allows no more of its replicas; 1 node is lost"
    )
    assert "nodeTaintsPolicy: Honor" in found.remedies[0].changes[0].text


def test_an_ordinary_pod_is_advised_last_to_become_critical():
    found = diagnosis_of(pod("api-1", 1000), node("a", 1000), pod("web-1", 1000, "a"))
    assert [remedy.changes[-1].lever for remedy in found.remedies] == ["add_node", "make_critical"]
