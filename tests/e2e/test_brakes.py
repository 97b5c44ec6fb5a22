"""What keeps the controller from evicting, also across a restart."""

import json
import shlex
from datetime import datetime

from rescheduler.cli.main import invoke
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.schema.stored.ledger import write_ledger
from simulations.objects import GENTLE_CLASS, REFUSED_FOR, budget, critical_deployment, daemon_set, deployment, manifest
from simulations.waiting import wait_for
from tests.e2e.fault_scene import (
    ALONE,
    THE_PLAN,
    WRITES,
    assert_safe,
    need_room,
    set_paused,
    tight_cluster,
    wait_ledger,
)
from tests.e2e.rescue_scene import fill, node_of, wait_event


def wait_blocked(rescheduler, brake):
    rescheduler.wait_log("audit", record="blocked", outcome=brake)
    wait_for(lambda: rescheduler.metric("rescheduler_critical_pods_blocked", reason=brake) == 1, "the metric")


def test_the_cap_takes_a_whole_plan_or_none_across_a_restart(plane, run_rescheduler):
    web = deployment("web", "1", replicas=4)
    fill(plane, {"a": [web], "b": [web]})
    first = run_rescheduler(ALONE, "--max-evictions-per-hour=3")
    plane.create(critical_deployment(cpu="2", replicas=2))
    wait_blocked(first, "cap")
    plane.wait_running("critical")
    first.kill()

    second = run_rescheduler(ALONE, "--max-evictions-per-hour=3")
    wait_blocked(second, "cap")
    assert second.metric("rescheduler_eviction_cap_remaining", share="other") == 1
    assert second.metric("rescheduler_eviction_cap_remaining", share="system") == 3
    assert_safe(plane, first, second, removed=["web", "web"])


def test_a_pause_stops_a_rescue_under_way_and_outlasts_a_restart(plane, proxy, run_rescheduler):
    tight_cluster(plane)
    first = run_rescheduler(ALONE, kubeconfig=proxy.kubeconfig)
    wait_ledger(plane)
    pause = ["-n", "kube-system", "patch", "configmap", "rescheduler", "-p", '{"data":{"paused":"true"}}']
    proxy.after(WRITES["dry run"], lambda _: plane.kubectl(*pause))
    need_room(plane)
    assert "paused" in first.wait_log("audit", record="finished")["reason"]
    first.kill()

    second = run_rescheduler(ALONE)
    wait_blocked(second, "paused")
    assert second.metric("rescheduler_paused") == 1
    assert_safe(plane, first, second, removed=[])

    set_paused(plane, None)
    assert node_of(plane, "critical") == "a"
    assert_safe(plane, first, second, removed=THE_PLAN)


def read_ledger(plane):
    return json.loads(plane.get("ConfigMap", "rescheduler", "kube-system")["data"]["ledger"])


def test_the_breaker_stops_a_loop_and_is_reset_without_losing_the_history(plane, run_rescheduler):
    """Every pod that is rescued fails at once, and the victim's replacement is back before the next."""
    fill(plane, {"a": [deployment("web", "2", priorityClassName=GENTLE_CLASS)]})
    first = run_rescheduler(ALONE)
    plane.create(critical_deployment(cpu="2", annotations={REFUSED_FOR: "Terminated"}))
    wait_blocked(first, "breaker")
    wait_for(lambda: len(read_ledger(plane)["strikes"]) == 3, "the ledger to be saved")
    history = read_ledger(plane)["evictions"]
    first.kill()

    second = run_rescheduler(ALONE)
    wait_blocked(second, "breaker")
    plane.delete("Deployment", "critical", "kube-system")
    plane.patch("ConfigMap", "rescheduler", {"data": {"resetBreaker": "true"}}, "kube-system")
    wait_for(lambda: not read_ledger(plane)["strikes"], "the reset")
    assert "resetBreaker" not in plane.get("ConfigMap", "rescheduler", "kube-system")["data"]
    assert read_ledger(plane)["evictions"] == history


def test_a_kubelet_that_rejects_the_rescued_pods_costs_two_victims_and_a_reset_tries_again(plane, run_rescheduler):
    fill(plane, {"a": [deployment("web", "2", priorityClassName=GENTLE_CLASS)]})
    rescheduler = run_rescheduler(ALONE)
    plane.create(critical_deployment(cpu="2", annotations={REFUSED_FOR: "UnexpectedAdmissionError"}))
    assert "rejects pod after pod" in rescheduler.wait_log("audit", record="blocked")["reason"]
    assert plane.removed_apps() == ["web"] * 2

    plane.patch("ConfigMap", "rescheduler", {"data": {"resetBreaker": "true"}}, "kube-system")
    wait_for(lambda: plane.removed_apps().count("web") > 2, "another rescue")


def test_scaling_down_and_rolling_are_no_strikes(plane, run_rescheduler):
    def change(spec):
        plane.patch("Deployment", "critical", {"spec": spec}, "kube-system")

    def wait_rescued(count):
        wait_for(lambda: len(rescheduler.logs("audit", record="finished", outcome="placed")) >= count, "the rescue")

    web = deployment("web", "2", replicas=2)
    fill(plane, {"a": [web], "b": [web]})
    rescheduler = run_rescheduler(ALONE)
    plane.create(critical_deployment(cpu="2"))
    for index in range(2):
        wait_rescued(2 * index + 1)
        plane.wait_running("web")
        change({"template": {"metadata": {"annotations": {"rolled": str(index)}}}})
        wait_rescued(2 * index + 2)
        change({"replicas": 0})
        plane.wait_running("web", 2)
        change({"replicas": 1})
    wait_rescued(5)
    assert rescheduler.stop() == 0  # which saves the ledger
    assert read_ledger(plane)["strikes"] == []


def test_the_cap_says_that_it_leaves_a_node_without_its_agent(plane, run_rescheduler):
    web = deployment("web", "2", replicas=2)
    fill(plane, {"a": [web], "b": [web]})
    rescheduler = run_rescheduler("--max-evictions-per-hour=1")
    plane.create(daemon_set("agent", "1", namespace="kube-system", priorityClassName=GENTLE_CLASS))

    (event,) = wait_event(plane, "RescueBlocked")
    assert "its node lacks this DaemonSet's new pod, and a rollout cannot finish" in event["message"]
    assert rescheduler.metric("rescheduler_daemon_pods_missing", cause="cap") == 1


def test_an_autoscaler_gets_its_turn_unless_a_new_node_could_not_help(plane, run_rescheduler):
    fill(plane, {"a": [deployment("web", "1", replicas=3)]}, cpu="3")
    patient = run_rescheduler(ALONE, "--pending-for=1h")
    plane.create(critical_deployment())
    plane.wait_unschedulable("critical")
    plane.create(daemon_set("agent", "1", namespace="kube-system", priorityClassName=GENTLE_CLASS))
    assert node_of(plane, "agent") == "a"
    assert_safe(plane, patient, removed=["web"])
    told = patient.logs("audit", owner="Deployment/critical")
    assert [(each["record"], each["waitsFor"]) for each in told] == [("waiting", "autoscaler")]
    patient.kill()

    plane.delete("Deployment", "critical", "kube-system")
    wait_for(lambda: not plane.pods("critical"), "the pod to go")
    brief = run_rescheduler(ALONE, "--pending-for=3s")
    plane.create(critical_deployment("late"))
    [pod] = plane.wait_running("late")
    times = brief.wait_log("audit", record="planned")["time"], pod["metadata"]["creationTimestamp"]
    planned, created = map(datetime.fromisoformat, times)
    assert (planned - created).total_seconds() >= 3
    assert_safe(plane, patient, brief, removed=["web", "web"])


def test_a_corrupt_ledger_stops_evictions_until_the_advice_is_taken(plane, run_rescheduler, capsys):
    tight_cluster(plane)
    corrupt = {"ledger": '{"version": 1, "spent": [{"minu'}
    plane.create(manifest("v1", "ConfigMap", "rescheduler", "kube-system", data=corrupt))
    rescheduler = run_rescheduler()
    need_room(plane)

    wait_blocked(rescheduler, "ledger_unreadable")
    assert rescheduler.metric("rescheduler_ledger_readable") == 0
    assert plane.get("ConfigMap", "rescheduler", "kube-system")["data"] == corrupt
    assert invoke(["audit", f"--kubeconfig={plane.kubeconfig}"]) == 1
    assert "the ledger in kube-system cannot be read" in capsys.readouterr().err
    assert_safe(plane, rescheduler, removed=[])

    plane.kubectl(*shlex.split(wait_event(plane, "LedgerUnreadable")[0]["message"].partition("kubectl")[2]))
    assert node_of(plane, "critical") == "a"
    assert_safe(plane, rescheduler, removed=THE_PLAN)


def test_a_surge_that_is_not_undone_leaves_other_plans_open(plane, run_rescheduler):
    fill(plane, {"a": [deployment("api", "2")], "b": [deployment("web", "2")]})
    uid, path = plane.get("Deployment", "api")["metadata"]["uid"], plane.path("Deployment", "default", "api", "scale")
    ledger = write_ledger(Ledger(scale_records=(ScaleRecord("0123456789", uid, path, "replicas", 0, 1),)))
    plane.create(manifest("v1", "ConfigMap", "rescheduler", "kube-system", data={"ledger": ledger}))
    rescheduler = run_rescheduler()
    need_room(plane)

    assert node_of(plane, "critical") == "b"
    assert_safe(plane, rescheduler, removed=["web"])


def test_a_policy_that_refuses_the_toleration_is_named_and_nobody_is_evicted(plane, run_rescheduler):
    name, group = "approved-tolerations", "admissionregistration.k8s.io/v1"
    rules = [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}]
    policy = {
        "matchConstraints": {"resourceRules": rules, "objectSelector": {"matchLabels": {"app": "policed"}}},
        "validations": [{"expression": f"object.spec.tolerations.all(t, t.key != '{DEFAULT_TAINT_KEY}')"}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    plane.create(
        manifest(group, "ValidatingAdmissionPolicy", name, spec=policy),
        manifest(group, "ValidatingAdmissionPolicyBinding", name, spec=binding),
        budget("web", minAvailable=1),
    )
    fill(plane, {"a": [deployment("web", "1", replicas=2)]})
    plane.create(critical_deployment("policed"))
    [pod] = plane.wait_unschedulable("policed")
    path = plane.path("Pod", "kube-system", pod["metadata"]["name"]) + "?dryRun=All"
    toleration = [{"op": "add", "path": "/spec/tolerations/-", "value": {"key": DEFAULT_TAINT_KEY, "value": "any"}}]
    wait_for(lambda: name in plane.call("PATCH", path, toleration)[1].get("message", ""), "the policy to be in force")

    rescheduler = run_rescheduler("--hold=hard")
    assert name in rescheduler.wait_log("audit", record="finished", outcome="refused")["reason"]
    assert name in wait_event(plane, "RescueFailed")[0]["message"]
    assert_safe(plane, rescheduler, removed=[])
