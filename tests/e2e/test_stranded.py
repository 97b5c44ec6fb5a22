"""The gauge of stranded victims, and what `status` and `explain` say of them."""

import json

import pytest
import yaml

from simulations import objects as o
from simulations.waiting import wait_for
from tests.cli.asking import ask
from tests.e2e.rescue_scene import fill, wait_unheld

pytestmark = pytest.mark.plane(extra_controllers=("resourcequota",))
ALONE = "--leader-elect=false"


def wait_gauge(rescheduler, count):
    wait_for(lambda: rescheduler.metric("rescheduler_victims_stranded") == count, f"{count} to be stranded")


def vacancies(plane):
    return json.loads(plane.get("ConfigMap", "rescheduler", "kube-system")["data"]["ledger"]).get("vacancies", [])


def live(plane, *words):
    return ask(*words, "--kubeconfig", plane.kubeconfig)


def stranded_in(answer):
    return [each for problem in answer.json()["problems"] for each in problem["stranded"]]


def rescue_on(plane, node):
    plane.create(o.critical_deployment("resolver", "2", nodeSelector={o.HOST: node}))
    (rescued,) = plane.wait_running("resolver")
    wait_unheld(plane)
    return f"kube-system/{rescued['metadata']['name']}"


def test_a_pending_replacement_is_ours_across_a_restart_and_until_it_lands(plane, run_rescheduler, tmp_path):
    fill(plane, {"pasture": [o.deployment("checkout", "2")]})
    victim = f"default/{plane.pods('checkout')[0]['metadata']['name']}"
    first = run_rescheduler(ALONE)
    rescued = rescue_on(plane, "pasture")
    pending = plane.wait_unschedulable("checkout")[0]["metadata"]["name"]
    wait_gauge(first, 1)
    first.kill()
    second = run_rescheduler(ALONE)
    wait_gauge(second, 1)

    (lost,) = stranded_in(live(plane, "status", "-o", "json"))
    assert (lost["pod"], lost["node"], lost["for"]) == (victim, "pasture", rescued)
    assert (lost["replacement"], lost["preempted"]) == (f"default/{pending}", False)
    plain, hidden = tmp_path / "plain.json", tmp_path / "hidden.json"
    live(plane, "snapshot", "-o", plain)
    live(plane, "snapshot", "-o", hidden, "--anonymize")
    said = f"rescheduler evicted {victim} from pasture at {lost['time']} to make room for {rescued}"
    for source in ([plain], ["--kubeconfig", plane.kubeconfig]):
        for question in (["status"], ["explain", pending], ["explain", "deploy/checkout"]):
            for output in ("table", "wide", *["html"] * (question == ["status"])):
                assert " ".join(ask(*question, *source, "-o", output).out.split()).count(said) == 1
        assert stranded_in(ask("explain", "deploy/checkout", *source, "-o", "json")) == [lost]
        assert yaml.safe_load(ask("explain", pending, *source, "-o", "yaml").out)["stranded"] == [lost]
    assert [each["time"] for each in stranded_in(ask("status", hidden, "-o", "json"))] == [lost["time"]]
    uids = [value for key, value in vacancies(plane)[0].items() if key.endswith("Uid")]
    assert [name for name in ("checkout", "pasture", "resolver", *uids) if name in hidden.read_text()] == []

    plane.create(o.node("meadow", "2"))
    plane.wait_running("checkout")
    plane.patch("Node", "meadow", {"spec": {"unschedulable": True}})
    plane.delete("Pod", pending, grace=0)
    plane.wait_unschedulable("checkout")
    wait_gauge(second, 0)
    wait_for(lambda: not vacancies(plane), "the ledger to forget it")
    answer = live(plane, "status", "-o", "json")
    assert ([each["state"] for each in answer.json()["problems"]], stranded_in(answer)) == (["pending"], [])


def test_a_replacement_that_a_quota_refuses_is_ours_under_a_new_leader_until_a_scale_down(plane, run_rescheduler):
    fill(plane, {"a": [o.deployment("web", "2")], "b": []})
    plane.create(o.quota("default", {"requests.cpu": "1"}))
    wait_for(lambda: plane.items("ResourceQuota")[0]["status"].get("used") == {"requests.cpu": "2"}, "the quota")
    leader = run_rescheduler()
    rescue_on(plane, "a")
    wait_gauge(leader, 1)
    successor = run_rescheduler(wait=False)
    successor.wait_log("synced")
    leader.stop()
    wait_gauge(successor, 1)

    (problem,) = live(plane, "explain", "deploy/web", "-o", "json").json()["problems"]
    assert (problem["cause"], [each["replacement"] for each in problem["stranded"]]) == ("quota", [None])
    assert "no replacement has been made" in " ".join(live(plane, "status").out.split())
    plane.patch("Deployment", "web", {"spec": {"replicas": 0}})
    wait_gauge(successor, 0)


def test_a_pod_that_is_preempted_for_a_replacement_is_ours_until_its_workload_is_deleted(plane, run_rescheduler):
    plane.create(o.priority_class("high", 1000))
    fill(plane, {"a": [o.deployment("api", "2", priorityClassName="high")], "b": [o.deployment("low", "2")]})
    rescheduler = run_rescheduler()
    rescued = rescue_on(plane, "a")
    plane.wait_running("api")
    wait_for(lambda: [each["node"] for each in vacancies(plane)] == ["b"], "only the preempted pod in the ledger")
    wait_gauge(rescheduler, 1)

    (lost,) = stranded_in(live(plane, "status", "-o", "json"))
    assert (lost["pod"].startswith("default/low-"), lost["for"], lost["preempted"]) == (True, rescued, True)
    assert "kube-scheduler preempted default/low-" in " ".join(live(plane, "status").out.split())
    plane.delete("Deployment", "low")
    wait_gauge(rescheduler, 0)
