"""Rescues beside pods that start slowly or never, judged by the Ready pods that workloads have over time."""

import pytest

from simulations import objects as o
from simulations.control_plane import starts
from simulations.readiness import Readiness
from simulations.safety import held
from simulations.waiting import wait_for
from tests.cli.asking import ask
from tests.e2e.drain_scene import fewest_ready
from tests.e2e.rescue_scene import fill, node_of, wait_unheld

LOGIN = "Deployment default/login"


def agent(name, on, cpu="200m", **more):
    return o.critical_deployment(name, cpu, nodeSelector={o.HOST: on}, **more)


def announced(rescheduler):
    return [each["goesDown"] for each in rescheduler.logs("audit", record="planned")]


def test_two_rescues_at_once_leave_a_pod_until_the_first_replacement_is_available(plane, run_rescheduler):
    login = o.deployment("login", "2", replicas=2, spec={"minReadySeconds": 3})
    fill(plane, {"a": [login], "b": [login]})
    plane.create(o.node("c", "4"))
    plane.start_pods(starts.slow(2), node="c")
    rescheduler = run_rescheduler()

    with Readiness(plane) as readiness:
        plane.create(agent("one", "a"), agent("two", "b"))
        assert (node_of(plane, "one"), node_of(plane, "two")) == ("a", "b")
        record = readiness.records()[LOGIN]

    _, replaced, second_gone = record.changes[:3]
    assert (fewest_ready(record), len(replaced.ready), second_gone.at - replaced.at > 1.5) == (1, 2, True)
    assert rescheduler.logs("audit", record="waiting", waitsFor="replacement")
    assert announced(rescheduler) == [[], []]


@pytest.mark.parametrize("kind", [o.deployment, o.stateful_set])
def test_one_rescue_takes_the_replicas_of_its_node_in_turn(plane, run_rescheduler, kind):
    fill(plane, {"a": [kind("login", "1", replicas=2)], "b": []})
    plane.start_pods(starts.slow(3), node="b")
    rescheduler = run_rescheduler()

    with Readiness(plane) as readiness:
        plane.create(agent("one", "a", "2"))
        assert node_of(plane, "one") == "a"
        [record] = readiness.records("default").values()

    assert (fewest_ready(record), announced(rescheduler)) == (1, [[]])
    assert rescheduler.wait_log("audit", record="waiting", waitsFor="replacement")["rescue"]


def test_a_pod_of_system_priority_waits_only_for_our_patience_and_then_says_what_goes_down(plane, run_rescheduler):
    fill(plane, {"a": [o.deployment("login", "1", replicas=2)], "b": []})
    plane.start_pods(starts.NEVER_READY, node="b")
    plane.stop_scheduler()  # it would preempt by itself
    try:
        rescheduler = run_rescheduler("--patience=3s")
        plane.create(agent("dns", "a", "2", priorityClassName="system-cluster-critical"))
        mark_unschedulable(plane, "dns")
        rescheduler.wait_log("audit", record="planned", goesDown=[LOGIN])
    finally:
        plane.start_scheduler()

    assert (node_of(plane, "dns"), announced(rescheduler)) == ("a", [[], [LOGIN]])
    wait_unheld(plane)


def mark_unschedulable(plane, app):
    [pod] = wait_for(lambda: plane.pods(app), f"a pod of {app}")
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    path = f"/api/v1/namespaces/kube-system/pods/{pod['metadata']['name']}/status"
    plane.call("PATCH", path, {"status": {"conditions": [condition]}})


def test_one_failed_pull_is_waited_out(plane, run_rescheduler):
    fill(plane, {"a": [o.deployment("login", "1", replicas=2)], "b": []})
    plane.start_pods((*starts.NO_IMAGE, starts.Step(2, starts.State.READY)), node="b")
    run_rescheduler()

    with Readiness(plane) as readiness:
        plane.create(agent("one", "a", "2"))
        assert (node_of(plane, "one"), fewest_ready(readiness.records()[LOGIN])) == ("a", 1)


@pytest.mark.parametrize("limit", ["--surge-timeout=4s", "--pod-scheduled-timeout=4s"])
def test_an_only_replica_whose_spare_does_not_start_is_not_said_to_land(plane, run_rescheduler, limit):
    login = o.deployment("login", "2", terminationGracePeriodSeconds=1)
    login["metadata"]["annotations"] = {"rescheduler.io/surge": "true"}
    fill(plane, {"a": [login], "b": []})
    plane.start_pods(starts.NO_IMAGE, node="b")
    rescheduler = run_rescheduler("--surge", "--max-stranded=0", limit)

    with Readiness(plane) as readiness:
        plane.create(agent("one", "a"))
        rescheduler.wait_log("audit", record="blocked", outcome="limit")
        assert fewest_ready(readiness.records()[LOGIN]) == 1


def test_a_node_where_our_victim_does_not_start_gets_no_second_database(plane, run_rescheduler):
    fill(plane, {"a": [o.stateful_set("first", "2")], "b": [o.stateful_set("second", "2")]})
    plane.create(o.node("broken", "4"))
    plane.start_pods(starts.NO_IMAGE, node="broken")
    rescheduler = run_rescheduler()
    plane.create(agent("one", "a"))
    wait_for(lambda: rescheduler.metric("rescheduler_victims_stranded") == 1, "the gauge")

    plane.create(agent("two", "b"))
    assert "new pods do not start" in rescheduler.wait_log("audit", record="blocked", outcome="state")["reason"]
    assert plane.removed_apps() == ["first"]
    said = " ".join(ask("explain", "default/first-0", f"--kubeconfig={plane.kubeconfig}").out.split())
    assert "rescheduler evicted default/first-0 from a" in said


def test_a_database_goes_only_once_it_has_a_place_and_a_plain_job_never(plane, run_rescheduler):
    fill(plane, {"a": [o.stateful_set("db", "1"), o.job("report", "1")]})
    rescheduler = run_rescheduler()
    plane.create(agent("one", "a"))

    rescheduler.wait_log("audit", record="blocked", outcome="state")
    assert (plane.removed, held(plane)) == ([], [])
    plane.create(o.node("b", "2"))
    assert (node_of(plane, "one"), node_of(plane, "db"), plane.removed_apps()) == ("a", "b", ["db"])


def test_an_ordered_stateful_set_gives_up_a_pod_once_its_other_has_recovered(plane, run_rescheduler):
    db = o.stateful_set("db", "2", replicas=2)
    fill(plane, {"a": [db], "b": [db], "c": []})
    [last] = (pod for pod in plane.pods("db") if pod["metadata"]["name"] == "db-1")
    [first] = (pod for pod in plane.pods("db") if pod != last)

    def report(start):
        *_, status = starts.statuses(last, start)
        plane.call("PATCH", "/api/v1/namespaces/default/pods/db-1/status", {"status": status})

    report((starts.Step(0, starts.State.CRASH_BACK_OFF),))
    rescheduler = run_rescheduler()
    plane.create(agent("one", first["spec"]["nodeName"]))
    rescheduler.wait_log("audit", record="blocked", outcome="state")
    assert plane.removed == []

    report(starts.AT_ONCE)
    assert node_of(plane, "one") == first["spec"]["nodeName"]
