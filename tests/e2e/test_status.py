"""The commands beside a real controller, and workloads that the real API server refuses pods."""

import shlex

import pytest

from simulations import objects as o
from simulations.proxy import FaultProxy, matching
from simulations.waiting import wait_for
from tests.cli.asking import ask, written
from tests.e2e.fault_scene import set_paused, wait_ledger
from tests.e2e.rescue_scene import fill

SHORT_LEASE = (
    "--leader-elect-lease-duration=3s",
    "--leader-elect-renew-deadline=2s",
    "--leader-elect-retry-period=300ms",
)


def live(plane, *words):
    return ask(*words, "--kubeconfig", plane.kubeconfig, "-o", "json")


def problems(answer):
    return {each["workload"].rpartition("/")[2]: each for each in answer.json()["problems"]}


def test_the_commands_and_a_snapshot_know_its_settings_and_its_pause(plane, run_rescheduler, tmp_path):
    fill(plane, {"a": [o.deployment("web", "2")]})
    plane.create(o.namespace("secretive"))
    assert live(plane, "status").json()["controller"]["mode"] == "absent"
    rescheduler = run_rescheduler("--critical-selector=app=proxy", env={"RESCHEDULER_CRITICAL_NAMESPACES": "secretive"})
    wait_ledger(plane)
    assert live(plane, "status").code == 0
    set_paused(plane, "true")
    rescheduler.wait_log("paused")
    plane.create(o.deployment("proxy", "1", namespace="secretive"))
    plane.wait_unschedulable("proxy")

    answer = live(plane, "simulate")
    assert (answer.code, answer.json()["plans"][0]["blocker"]) == (1, "paused")
    assert answer.err == "settings: the controller's, from the ConfigMap kube-system/rescheduler\n"
    assert live(plane, "simulate", "--ignore-controller").json()["plans"] == []

    plain, hidden = tmp_path / "plain.json", tmp_path / "hidden.json"
    ask("snapshot", "--kubeconfig", plane.kubeconfig, "-o", plain)
    ask("snapshot", "--kubeconfig", plane.kubeconfig, "-o", hidden, "--anonymize")
    assert ask("simulate", plain, "-o", "json") == answer
    assert ask("simulate", hidden, "-o", "json").json()["plans"][0]["blocker"] == "paused"
    assert "secretive" not in hidden.read_text()
    assert "proxy" not in hidden.read_text()

    plane.kubectl(*shlex.split(problems(live(plane, "status"))["proxy"]["next"]["command"])[1:])
    plane.wait_running("proxy")


@pytest.mark.parametrize(("end", "mode", "code"), [("kill", "down", 1), ("stop", "absent", 0)])
def test_a_leader_that_died_is_told_from_one_that_was_stopped(plane, run_rescheduler, end, mode, code):
    plane.create(o.node("a", "1"), o.namespace("ops"))
    lease = SHORT_LEASE if end == "kill" else ()  # one that is to release its Lease must not lose it first
    rescheduler = run_rescheduler(*lease, "--system-namespace=ops")
    wait_for(lambda: plane.find("ConfigMap", "rescheduler", "ops"), "its ledger")
    getattr(rescheduler, end)()

    wait_for(lambda: live(plane, "status").json()["controller"]["mode"] == mode, "it to be missed")
    assert live(plane, "status").code == code


def test_without_the_right_to_read_its_state_they_warn_and_go_on(plane):
    plane.create(o.node("a", "1"))
    with FaultProxy(plane.kubeconfig) as proxy:
        proxy.answer(matching("GET", "/(configmaps|events)"), 403, times=None)
        answer = ask("status", "--kubeconfig", proxy.kubeconfig, "-o", "json")
        assert [request for request in proxy.requests if request.is_write] == []
    assert (answer.code, answer.json()["controller"]["mode"]) == (0, "unknown")
    assert [line.partition(":")[0] for line in answer.err.splitlines()] == ["warning", "settings"]


def test_workloads_that_cannot_make_pods(plane, run_rescheduler):
    strict = o.namespace("strict", {"pod-security.kubernetes.io/enforce": "restricted"})
    plane.create(o.node("a", "4"), o.gentle_class(), strict)
    rescheduler = run_rescheduler("--housekeeping-interval=1s")
    plane.create(
        o.stateful_set("db", namespace="strict"),
        o.deployment("web", namespace="strict", replicas=2),
        o.daemon_set("agent", namespace="kube-system", annotations=o.CRITICAL, priorityClassName="gone"),
    )

    def causes():
        return {name: (each["cause"], each["count"]) for name, each in problems(live(plane, "status")).items()}

    expected = {"agent": ("priority_class", 1), "db": ("admission", 1), "web": ("admission", 2)}
    wait_for(lambda: causes() == expected, "all three to be explained")
    assert "violates PodSecurity" in problems(live(plane, "explain", "sts/db"))["db"]["reason"]
    wait_for(lambda: rescheduler.metric("rescheduler_critical_pods_not_created", reason="priority_class"), "the metric")
    assert rescheduler.metric("rescheduler_critical_pods_not_created", reason="admission") == 0


def test_a_manifest_fares_as_the_gate_said(plane, tmp_path):
    plane.create(o.node("a", "8"))
    manifest = o.quota("default", {"requests.cpu": "2"}), o.deployment("web", "1", replicas=3)
    plans = live(plane, "simulate", "--add", written(tmp_path / "web.json", *manifest)).json()["plans"]

    plane.create(manifest[0])
    plane.patch(
        "ResourceQuota",
        manifest[0]["metadata"]["name"],
        {"status": {"hard": {"requests.cpu": "2"}, "used": {"requests.cpu": "0"}}},
        "default",
        "status",
    )
    plane.create(manifest[1])
    plane.wait_running("web", sum(each["outcome"] == "fits" for each in plans))
    wait_for(lambda: problems(live(plane, "status"))["web"]["cause"] == "quota", "the refusal")
    assert len(plane.pods("web")) == 2
    assert [each["blocker"] for each in plans].count("not_created") == 1


def test_another_teams_image_of_our_name_is_not_the_controller(plane, run_rescheduler):
    namesake = o.deployment("appointments", namespace="clinic")
    namesake["spec"]["template"]["spec"]["containers"][0]["image"] = "clinic/rescheduler:2.1"
    plane.create(o.node("a", "1"), o.namespace("ops"), o.namespace("clinic"), namesake)
    run_rescheduler("--system-namespace=ops")
    wait_for(lambda: plane.find("ConfigMap", "rescheduler", "ops"), "its ledger")

    assert live(plane, "status").json()["controller"]["namespace"] == "ops"
    assert live(plane, "audit").code == 0
