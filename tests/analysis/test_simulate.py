from dataclasses import replace

import pytest

from rescheduler.analysis.controller import Controller
from rescheduler.analysis.explain import explain
from rescheduler.analysis.simulate import simulate
from rescheduler.analysis.what_if import WhatIf
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME, OS, ZONE
from rescheduler.core.model.pods import SYSTEM_PRIORITY, Mark, Owner
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.plan import Outcome
from tests.core.build import NOW, budget, critical, near, node, pod, victims, workload


def run(*values, cap=None, **what_if):
    return simulate(Cluster(values), Policy(), NOW, WhatIf(**what_if), Controller(hourly_cap=cap))


def outcomes(simulation):
    return [(step.plan.pod.name, step.plan.outcome, step.plan.node) for step in simulation.steps]


def full_nodes(*names):
    return [value for name in names for value in (node(name, 1000), pod(f"web-{name}", 1000, name))]


def test_the_oldest_gets_the_free_room_and_the_next_must_evict():
    result = run(node("a", 1000), *full_nodes("b"), critical(1000, "new", created=2), critical(1000, "old", created=1))
    assert outcomes(result) == [("old", "fits", "a"), ("new", "evict", "b")]
    assert not result.blocked


def test_a_budget_is_not_spent_twice():
    result = run(*full_nodes("a", "b"), budget("web", 1), critical(1000, "one"), critical(1000, "two"))
    assert outcomes(result) == [("one", "evict", "a"), ("two", "blocked", None)]
    assert result.blocked


def test_a_step_records_every_node_that_it_changes():
    (step,) = run(node("a", 2000), pod("web-1", 1000, "a"), node("b", 1000), critical(2000)).steps
    seen = [(c.node.name, [p.name for p in c.before], [p.name for p in c.after]) for c in step.nodes]
    assert seen == [("a", ["web-1"], ["critical"]), ("b", [], ["web-1+"])]


def test_a_pod_that_is_leaving_is_not_there_afterwards():
    (step,) = run(node("a", 1000), pod("web-1", 1000, "a", deletion_deadline=NOW + 5), critical(1000)).steps
    assert step.plan.outcome is Outcome.FITS
    assert [each.name for each in step.nodes[0].after] == ["critical"]


def test_the_cap_stops_no_plan_and_counts_system_pods_apart():
    system = critical(1000, "dns", priority=SYSTEM_PRIORITY)
    values = *full_nodes("a", "b", "c"), system, critical(1000, "one"), critical(1000, "two")
    result = run(*values, cap=1)
    assert [step.plan.outcome for step in result.steps] == ["evict"] * 3
    assert result.notes == ("The hourly cap (--max-evictions-per-hour=1) would hold back 1 rescue: kube-system/two.",)
    assert run(*values, cap=2).notes == ()


def test_pods_that_are_passed_over_are_named_with_the_reason():
    stuck = pod("batch-1", 1000, unschedulable_since=NOW)
    result = run(
        *full_nodes("a"), critical(1000, "gated", gates=("quota",)), critical(1000, "tenant", namespace="x"), stuck
    )
    assert result.steps == ()
    gated, tenant, ordinary = result.notes
    assert gated.endswith("it has scheduling gates: kube-system/gated.")
    assert tenant.endswith("(--critical-namespaces=x): x/tenant.")
    assert ordinary.endswith("default/batch-1.")


def test_a_pod_that_the_scheduler_has_yet_to_try_is_planned_with_a_note():
    result = run(*full_nodes("a"), critical(1000, unschedulable_since=None))
    assert outcomes(result) == [("critical", "evict", "a")]
    assert "marked it unschedulable" in result.notes[0]


def test_a_pod_that_may_preempt_is_warned_about():
    (note,) = run(*full_nodes("a"), budget("web", 0), critical(1000, may_preempt=True)).notes
    assert note.startswith("kube-scheduler may preempt for kube-system/critical")


def test_the_scheduler_is_not_said_to_preempt_where_nothing_has_a_lower_priority():
    peer, elsewhere = pod("web-1", 1000, "a", priority=10**9), pod("low-1", 1, "b")
    assert run(node("a", 1000), node("b", 1), peer, elsewhere, critical(1000, may_preempt=True)).notes == ()


@pytest.mark.parametrize(("spare_room", "waits"), [(2000, True), (0, False)])
def test_a_pod_waits_for_a_budget_only_if_the_earlier_victim_lands(spare_room, waits):
    pods = [critical(1000, f"agent-{name}", node_selector={HOSTNAME: name}) for name in "ab"]
    one_at_a_time = budget("web", 1, healthy=2, desired=1)
    first, second = run(*full_nodes("a", "b"), node("c", spare_room), one_at_a_time, *pods).steps
    assert (first.blocked, second.blocker, second.later and victims(second.later)) == (
        False,
        "budget",
        ["web-b"] if waits else None,
    )


@pytest.mark.parametrize(("age", "waits"), [(10, True), (3600, False)])
def test_a_pod_waits_for_a_budget_that_lacks_only_a_pod_that_is_starting(age, waits):
    starting = pod("web-2", 1, "b", ready=False, created=NOW - age)
    (step,) = run(
        *full_nodes("a"), node("b", 1), starting, budget("web", 0, healthy=1, desired=1, expected=2), critical(1000)
    ).steps
    assert (step.blocked, bool(step.later)) == (True, waits)


def test_an_ordinary_addition_takes_free_room_but_gets_no_victims():
    result = run(node("a", 1000), *full_nodes("b"), added_pods=(pod("api-1", 1000), pod("api-2", 1000)))
    assert outcomes(result) == [("api-1", "fits", "a"), ("api-2", "blocked", None)]
    assert result.steps[1].plan.reason.endswith("nobody is evicted for it: it is not critical")


def test_an_added_pod_takes_the_place_of_its_namesake():
    stuck = critical(4000, owner=None)
    result = run(node("a", 1000), stuck, added_pods=(replace(critical(500, owner=None), uid="added"),))
    assert outcomes(result) == [("critical", "fits", "a")]


def test_the_ordinary_pods_of_a_removed_node_reach_the_free_room_first():
    lost = node("a", 2000), critical(1000, "dns-1", on="a"), pod("web-1", 1000, "a")
    result = run(*lost, node("b", 1000), removed_nodes=("a",))
    assert [(each.pod.name, each.lands_on) for each in result.displaced] == [("web-1", "b")]
    assert outcomes(result) == [("dns-1+", "evict", "b")]


def test_a_pod_that_a_removed_node_strands_spends_its_budget():
    values = *full_nodes("b"), node("a", 2000), critical(1000, "dns-1", on="a"), pod("web-a", 1000, "a")
    result = run(*values, budget("web", 1, healthy=2, desired=1), removed_nodes=("a",))
    assert result.steps[0].plan.blocker == "budget"


def test_agents_go_with_their_node_and_a_bare_critical_pod_is_lost():
    agent, bare = critical(100, "cni-1", on="a", kind="DaemonSet"), critical(100, "bare", on="a", owner=None)
    result = run(node("a", 1000), node("b", 1000), agent, bare, removed_nodes=("a",))
    assert outcomes(result) == [("bare", "blocked", None)]


def test_a_manifest_of_a_workload_that_exists_replaces_its_stuck_pod():
    old = workload("dns", "Deployment", replicas=1, max_surge=1, max_unavailable=0)
    stuck, smaller = critical(4000, "dns-1"), critical(500, "dns-new-1")
    smaller = replace(smaller, owner=replace(smaller.owner, uid="added"))
    result = run(*full_nodes("a"), old, stuck, added_pods=(smaller,), added_values=(replace(old, uid="added"),))
    assert outcomes(result) == [("dns-new-1", "evict", "a")]
    assert victims(result.steps[0].plan) == ["web-a"]
    assert "1 of 1 new pod placed" in result.notes[0]


def added(name, cpu=1000, **more):
    """A pod of a manifest, with a system priority."""
    return critical(cpu, name, **{"priority": SYSTEM_PRIORITY, "may_preempt": True, "marks": Mark.EXPECTED, **more})


def preempted(step):
    return [(each.pod.name, each.lands_on, each.broken_budget) for each in step.plan.preempted]


def test_the_scheduler_preempts_for_an_added_pod_first_and_the_budget_is_named():
    (step,) = run(*full_nodes("a"), budget("web", 0), added_pods=(added("dns"),)).steps
    assert (step.plan.outcome, victims(step.plan), preempted(step)) == ("fits", [], [("web-a", None, "default/web")])
    assert "breaks the budget default/web" in step.plan.reason


def test_a_daemon_sets_pods_all_go_before_the_replacements_of_what_they_preempt():
    agents = tuple(added(f"agent-{name}", node_selector={HOSTNAME: name}) for name in "ab")
    steps = run(*full_nodes("a"), node("b", 1000), added_pods=agents).steps
    assert [preempted(step) for step in steps] == [[("web-a", None, None)], []]


def test_we_are_the_backstop_for_an_added_pod_that_cannot_preempt_its_blocker():
    zone = node("a", 2000, zone="x"), node("b", 500, zone="x"), pod("noisy-1", 500, "b")
    (step,) = run(*zone, added_pods=(added("dns", anti_affinity=near("noisy", ZONE)),)).steps
    assert (victims(step.plan), preempted(step)) == (["noisy-1"], [])


def test_a_critical_pod_that_is_preempted_on_the_way_is_planned_for():
    logs = replace(critical(1000, "logs"), node="a")
    steps = run(
        node("a", 1000), logs, *full_nodes("b"), added_pods=(added("dns", node_selector={HOSTNAME: "a"}),)
    ).steps
    assert [(step.plan.pod.name, victims(step.plan)) for step in steps] == [("dns", []), ("logs+", ["web-b"])]


def test_a_pod_is_tried_again_after_the_later_pod_that_it_needs():
    chain = added("ant", 1, affinity=near("bee")), added("bee", 1, affinity=near("cow")), added("cow", 1)
    cluster, what_if = Cluster([node("a", 1000)]), WhatIf(added_pods=chain)
    assert outcomes(simulate(cluster, Policy(), NOW, what_if)) == [
        (name, "fits", "a") for name in ("cow", "bee", "ant")
    ]
    assert not explain("kube-system/ant", cluster, Policy(), NOW, what_if).step.blocked


def test_a_removed_nodes_ordinary_pod_preempts_and_a_one_shot_pod_is_lost():
    step = pod("step-1", 1, "a", owner=Owner("argoproj.io/v1alpha1", "Workflow", "etl", "etl"), runs_once=True)
    api, lost = run(
        node("a", 2000), pod("api-1", 1000, "a", priority=5), step, *full_nodes("b"), node("c", 1), removed_nodes=("a",)
    ).displaced
    assert (api.lands_on, [each.pod.name for each in api.preempted], lost.lands_on) == ("b", ["web-b"], None)


def displaced(*values):
    return {each.pod.name: each.lands_on for each in run(node("a", 9000), *values, removed_nodes=("a",)).displaced}


def test_a_displaced_pod_is_tried_again_after_the_pod_that_it_must_be_near():
    app = pod("app-1", 100, "a", affinity=near("cache"))
    assert displaced(node("b", 1000), app, pod("cache-1", 100, "a"))["app-1"] == "b"
    assert displaced(node("b", 1000), app, critical(100, "cache-1", on="a")) == {"app-1": "b"}


def test_a_displaced_ordinal_waits_for_a_lower_one_that_has_no_place():
    pods = pod("db-0", 2000, "a", kind="StatefulSet"), pod("db-1", 100, "a", kind="StatefulSet")
    assert displaced(node("b", 1000), *pods) == {"db-0": None, "db-1": None}
    assert displaced(node("b", 3000), *pods) == {"db-0": "b", "db-1": "b"}


def test_pods_that_are_lost_together_fail_their_job_together():
    pods = [pod(f"job-{index}", 100, "a", kind="Job") for index in (1, 2)]
    assert displaced(node("b", 1000), *pods, workload("job", "Job", failures_left=1)) == {"job-1": None, "job-2": None}


def test_a_pod_that_dies_with_its_node_has_spent_its_budget_before_anyone_preempts():
    queue = pod("q-1", 1000, "a"), pod("q-2", 1000, "b"), budget("q", 1, healthy=2, desired=1)
    nodes = node("a", 2000), node("b", 1000)
    result = run(*nodes, *queue, pod("api-1", 1000, "a", priority=10), removed_nodes=("a",))
    assert [each.broken_budget for one in result.displaced for each in one.preempted] == ["default/q"]


def test_the_scheduler_preempts_even_for_a_pod_that_the_kubelet_then_refuses():
    windows, new = (
        node("a", 1000, labels={OS: "windows"}),
        pod("new", 1000, priority=10, os="linux", marks=Mark.EXPECTED),
    )
    (step,) = run(windows, pod("web-1", 1000, "a"), added_pods=(new,)).steps
    assert (step.blocked, [each.pod.name for each in step.plan.preempted]) == (True, ["web-1"])
