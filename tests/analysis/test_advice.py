"""`explain`'s remedies say what harm they do, come in the order of that, and get past work, state and ailing peers."""

from dataclasses import replace

import pytest
from hypothesis import given

from rescheduler.analysis.changes import Case
from rescheduler.analysis.explain import explain
from rescheduler.analysis.harms import severity
from rescheduler.analysis.remedies import own_remedy
from rescheduler.analysis.simulator import Simulator
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME, Taint
from rescheduler.core.model.pods import Group, Mark, Trouble
from rescheduler.core.model.policy import Policy
from tests.analysis.test_explain import ask, clusters
from tests.core.build import NOW, budget, critical, node, pod, workload

TIED = critical(2000, node_selector={HOSTNAME: "a"}, kind="DaemonSet")
FAILING = {"ready": False, "trouble": Trouble(NOW - 900, "CrashLoopBackOff")}
ANNOTATE = "kubectl -n default annotate --overwrite pod"


def member(ordinal, cpu, on, **rest):
    return pod(f"db-{ordinal}", cpu, on, kind="StatefulSet", **rest)


def stateful_set(replicas, **rest):
    return workload("db", "StatefulSet", replicas=replicas, **rest)


def worker(index, cpu, on, **rest):
    return pod(f"job-{index}", cpu, on, kind="Job", runs_once=True, **rest)


def offered(diagnosis):
    """Each remedy's levers and kinds of harm."""
    return [
        ("+".join(change.lever for change in each.changes), [harm.kind for harm in each.harms])
        for each in diagnosis.remedies
    ]


def opt_in(diagnosis):
    return next(each for each in diagnosis.remedies if each.opts_in)


STATE = node("a", 2000), member(0, 1000, "a"), node("b", 100), member(1, 100, "b"), stateful_set(2)
AGENT = critical(1500, node_selector={HOSTNAME: "a"})


def test_a_pod_with_state_gets_room_first_and_the_annotation_last():
    diagnosis = ask(AGENT, *STATE, node("c", 1000, cordoned=True))
    assert diagnosis.step.blocker == "state"
    assert offered(diagnosis) == [
        ("uncordon", []),
        ("lower_request", []),
        ("add_node", []),
        ("opt_in", ["stranded_state"]),
    ]
    (kept,) = diagnosis.misses[0].kept
    assert (kept.pod.name, kept.protection.rule, diagnosis.misses[0].evictable) == ("db-0", "state", ())


def test_a_new_node_is_no_remedy_if_its_own_agent_would_fill_it():
    assert "add_node" not in dict(offered(ask(TIED, *STATE)))


def test_of_two_pods_with_state_and_one_landing_one_stays():
    pods = member(0, 1000, "a"), pod("kv-0", 1000, "a", kind="StatefulSet")
    (miss,) = ask(TIED, node("a", 2000), node("b", 1000), *pods).misses
    assert [each.name for each in miss.evictable] == ["db-0"]
    assert "if it went too" in miss.kept[0].protection.detail


@pytest.mark.parametrize(
    ("failures_left", "command"),
    [
        (None, f"{ANNOTATE} job-0 cluster-autoscaler.kubernetes.io/safe-to-evict=true"),
        (0, f"{ANNOTATE} job-0 job-1 rescheduler.io/evict=true"),
    ],
)
def test_a_job_is_offered_the_mildest_opt_in_that_works(failures_left, command):
    job = workload("job", "Job", failures_left=failures_left), worker(0, 2000, "a"), worker(1, 100, "b")
    remedy = opt_in(ask(TIED, node("a", 2000), node("b", 4000), *job))
    assert [each.command for each in remedy.changes] == [command]
    assert remedy.harms[0][:2] == ("lost_work", "default/job-0")


@pytest.mark.parametrize(
    ("more", "harm"),
    [
        ({"host_data": True}, "lost_data"),
        ({"marks": Mark.MACHINE}, "lost_work"),
        ({"marks": Mark.GANG}, "lost_work"),
        ({"group": Group("a JobSet", "x")}, "lost_work"),
    ],
)
def test_work_and_data_are_given_up_only_by_an_opt_in_that_says_so(more, harm):
    remedy = opt_in(ask(TIED, node("a", 2000), node("b", 2000), pod("web-1", 2000, "a", **more)))
    assert [each.command for each in remedy.changes] == [f"{ANNOTATE} web-1 rescheduler.io/evict=true"]
    assert remedy.harms[0].kind == harm


@pytest.mark.parametrize(
    ("away", "text"),
    [
        ([member(1, 100, "b", **FAILING)], "get default/db-1 Ready first"),
        ([member(1, 9000, None, ready=False, unschedulable_since=NOW - 900)], "get default/db-1 Ready first"),
        ([member(1, 100, "c"), node("c", 100, ready=False)], "get default/db-1 Ready first"),
        ([], "get the missing default/db-1 made and Ready first"),
    ],
    ids=["failing", "pending", "lost", "missing"],
)
def test_an_ordered_stateful_set_is_mended_and_no_annotation_is_offered(away, text):
    values = node("a", 2000), node("b", 4000), member(0, 2000, "a"), stateful_set(2, ordered=True), *away
    assert [[each.text for each in remedy.changes] for remedy in ask(TIED, *values).remedies] == [[text]]


def test_a_failing_twin_is_mended_before_a_limit_is_raised():
    values = node("a", 2000), node("b", 4000), pod("web-1", 2000, "a"), pod("web-2", 100, "b", **FAILING)
    found = offered(ask(TIED, *values, max_stranded=0))
    assert found == [("mend_pod", []), ("raise_limit", ["stranded", "goes_down"])]


def test_a_budget_that_is_short_of_pods_is_loosened_last():
    pods = pod("web-1", 2000, "a"), pod("web-2", 100, "b"), pod("web-3", 100, "b", **FAILING)
    short = budget("web", 0, healthy=2, desired=2, expected=3, max_unavailable=1)
    diagnosis = ask(TIED, node("a", 2000), node("b", 4000), *pods, short)
    assert offered(diagnosis) == [("mend_pod", []), ("relax_budget", ["short_budget"])]


def test_a_remedy_that_strands_is_first_offered_with_a_node_to_land_on():
    values = node("a", 2000), node("b", 100), pod("web-1", 1000, "a", marks=Mark.DO_NOT_EVICT), pod("web-2", 100, "b")
    found = offered(ask(AGENT, *values))
    assert found[-2:] == [("unprotect+add_node", []), ("unprotect", ["stranded"])]


def test_a_reserving_taint_is_tolerated_after_the_harmless_remedies():
    values = node("a", 2000), pod("bare", 100, "a", owner=None), node("t", 2000, taints=(Taint("dedicated", "gpu"),))
    assert offered(ask(critical(2000), *values)) == [
        ("lower_request", []),
        ("add_node", []),
        ("tolerate", ["reserved_node"]),
        ("delete_pod", ["lost_work"]),
    ]


@given(clusters())
def test_no_remedy_hides_the_harm_of_its_plan_or_comes_before_a_milder_one(values):
    remedies = explain(values[0].key, Cluster(values), Policy(), NOW).remedies
    severities = [severity(each.harms) for each in remedies]
    assert severities == sorted(severities)
    for remedy in remedies:
        stranded = {each.pod.key for each in remedy.plan.moves if each.lands_on is None}
        assert {each.subject for each in remedy.harms} >= stranded | set(remedy.plan.goes_down)


def test_a_drill_prefers_the_constraint_whose_loss_harms_nobody():
    stuck = critical(1000, node_selector={"disk": "ssd", "pool": "x"})
    full = node("a", 1000, labels={"pool": "x"}), pod("web-1", 1000, "a", node_selector={"pool": "x"})

    def remedy(*values):
        return own_remedy(Case(stuck, Simulator(Cluster([stuck, *values]), Policy(), NOW)))

    assert [each.kind for each in remedy(*full).harms] == ["stranded", "goes_down"]
    assert remedy(*full, node("b", 1000, labels={"disk": "ssd"})) == ("drop pool=x from its node selector", None, ())


def test_a_bound_pod_with_state_is_a_victim_only_if_it_lands_or_opts_in():
    database = member(0, 1000, "a")
    stuck = ask(database, node("a", 1000))
    assert (stuck.could_be_victim, stuck.protection.rule) == (False, "state")
    assert ask(database, node("a", 1000), node("b", 1000)).could_be_victim
    assert ask(replace(database, marks=Mark.MAY_EVICT), node("a", 1000)).could_be_victim


def test_a_bound_pod_whose_replacement_would_strand_one_with_state_is_no_victim():
    exposure = ask(pod("web-1", 1000, "a", priority=10), node("a", 1000), node("b", 1000), member(0, 1000, "b"))
    assert (exposure.could_be_victim, exposure.is_protected) == (False, False)


def test_a_bound_pod_takes_its_workload_down_unless_it_has_a_peer_or_gets_a_spare():
    values = pod("web-1", 1000, "a"), node("a", 1000), node("b", 2000), workload("web", replicas=1, allows_surge=True)
    assert ask(*values).goes_down == ("ReplicaSet default/web",)
    assert ask(*values, surge=True).goes_down == ask(*values, pod("web-2", 1000, "b")).goes_down == ()
