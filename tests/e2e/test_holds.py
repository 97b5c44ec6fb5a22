"""Holds that harm no bystander, and pods that are not left waiting."""

import pytest

from rescheduler.core.model.policy import DEFAULT_TAINT_KEY
from simulations import objects as o
from simulations.safety import leftovers
from simulations.waiting import wait_for
from tests.e2e.rescue_scene import LINGERS, fill, is_eviction, let_go, node_of, wait_event, wait_evicted, wait_unheld

SLOW = {"annotations": LINGERS, "terminationGracePeriodSeconds": 300}


def effects(plane, name="a"):
    taints = plane.get("Node", name)["spec"].get("taints", [])
    return [each["effect"] for each in taints if each["key"] == DEFAULT_TAINT_KEY]


def on(name):
    return {"nodeSelector": {o.HOST: name}}


def humble(name, cpu, **more):
    """Critical by its annotation, at priority 0."""
    return o.deployment(name, cpu, namespace="kube-system", annotations=o.CRITICAL, **more)


def roll_csi_during_a_hold(plane, run_rescheduler, *flags):
    fill(plane, {"a": [o.deployment("worker", "2", annotations=LINGERS)]}, cpu="2100m")
    plane.create(o.daemon_set("csi", "10m", namespace="kube-system", priorityClassName="system-node-critical"))
    (old,) = plane.wait_running("csi")
    rescheduler = run_rescheduler(*flags)
    plane.create(o.critical_deployment("dns"))
    wait_evicted(plane, "worker")
    plane.patch("DaemonSet", "csi", {"spec": {"template": {"metadata": {"annotations": {"v": "2"}}}}}, "kube-system")
    wait_for(lambda: old["metadata"]["uid"] not in [pod["metadata"]["uid"] for pod in plane.pods("csi")], "the rollout")
    return rescheduler


def test_a_soft_hold_stops_no_daemon_set_and_changes_no_spec(plane, run_rescheduler):
    rescheduler = roll_csi_during_a_hold(plane, run_rescheduler)

    assert (node_of(plane, "csi"), effects(plane)) == ("a", ["PreferNoSchedule"])
    let_go(plane)
    (dns,) = plane.wait_running("dns")
    assert DEFAULT_TAINT_KEY not in [each["key"] for each in dns["spec"]["tolerations"]]
    assert rescheduler.wait_log("audit", record="finished")["hold"] == "soft"


def test_a_hard_hold_says_which_daemon_set_it_keeps_out(plane, run_rescheduler):
    def missing():
        return rescheduler.metric("rescheduler_daemon_pods_missing", cause="hold")

    rescheduler = roll_csi_during_a_hold(plane, run_rescheduler, "--hold=hard")

    (event,) = wait_event(plane, "KeptOutByHold")
    assert (event["involvedObject"]["name"], missing()) == ("csi", 1)
    let_go(plane)
    assert (node_of(plane, "dns"), node_of(plane, "csi")) == ("a", "a")
    wait_for(lambda: missing() == 0, "the metric to fall")


@pytest.mark.parametrize("hold", ["soft", "hard"])
def test_a_tolerant_pod_that_arrives_after_the_plan_does_not_get_the_room(plane, run_rescheduler, hold):
    fill(plane, {"a": [o.deployment("quick", "1"), o.deployment("slow", "1", annotations=LINGERS)]})
    run_rescheduler(f"--hold={hold}")
    plane.create(o.critical_deployment("dns", "2"))
    wait_evicted(plane, "quick", "slow")
    plane.create(o.deployment("late", "1", tolerations=o.TOLERATE_ALL))
    plane.wait_unschedulable("late")
    let_go(plane)

    assert (node_of(plane, "dns"), plane.removed_apps()) == ("a", ["quick", "slow"])


def test_a_hold_is_hardened_when_someone_clears_the_nomination(plane, run_rescheduler):
    fill(plane, {"a": [o.deployment("web", "2", annotations=LINGERS)]})
    rescheduler = run_rescheduler()
    plane.create(o.critical_deployment("dns", "2"))
    wait_evicted(plane, "web")
    path = plane.path("Pod", "kube-system", plane.pods("dns")[0]["metadata"]["name"], "status")
    plane.request("PATCH", path, {"status": {"nominatedNodeName": None}})

    wait_for(lambda: effects(plane) == ["NoSchedule"], "a hard hold")
    let_go(plane)
    finished = rescheduler.wait_log("audit", record="finished")
    assert (finished["outcome"], finished["hold"], plane.removed_apps()) == ("placed", "hard", ["web"])
    assert rescheduler.metric("rescheduler_hardened_holds_total") == 1


def test_a_hold_is_hardened_for_a_pod_that_outranks_the_nomination(plane, run_rescheduler):
    plane.create(o.priority_class("low", 10, preempts=False), o.priority_class("high", 20, preempts=False))
    fill(plane, {"a": [o.deployment("web", "2", annotations=LINGERS)]})
    run_rescheduler()
    plane.create(humble("logs", "2", priorityClassName="low"))
    wait_evicted(plane, "web")
    assert effects(plane) == ["PreferNoSchedule"]
    plane.create(o.deployment("api", "2", priorityClassName="high"))

    wait_for(lambda: effects(plane) == ["NoSchedule"], "a hard hold")
    let_go(plane)
    assert node_of(plane, "logs") == "a"


def test_a_refused_nomination_means_a_hard_hold_and_one_warning(plane, proxy, run_rescheduler):
    fill(plane, {"a": [o.deployment("web", "2")], "b": [o.deployment("api", "2")]})
    proxy.answer(lambda request: request.method == "PATCH" and request.path.endswith("/status"), 403, times=None)
    rescheduler = run_rescheduler(kubeconfig=proxy.kubeconfig)
    plane.create(o.critical_deployment("dns", "2", replicas=2))

    plane.wait_running("dns", 2)
    wait_unheld(plane)
    assert (len(rescheduler.logs("soft_hold_refused")), len(rescheduler.logs("hold_hardened"))) == (1, 2)


def test_room_that_comes_in_an_hour_is_not_waited_for(plane, run_rescheduler):
    draining = o.deployment("draining", "2", annotations=LINGERS, terminationGracePeriodSeconds=3600)
    fill(plane, {"a": [draining], "b": [o.deployment("web", "2")]})
    plane.delete("Deployment", "draining")
    wait_evicted(plane, "draining")
    run_rescheduler()
    plane.create(o.critical_deployment("dns"))

    assert node_of(plane, "dns") == "b"


def test_a_small_pod_that_only_a_slow_hold_keeps_out_goes_elsewhere(plane, run_rescheduler):
    plane.create(o.gentle_class(), o.node("a", "2500m"), o.node("b", "2"))
    plane.arrange({"a": [o.deployment("worker", "2", **SLOW)], "b": [o.deployment("web", "2")]})
    run_rescheduler()
    plane.create(o.critical_deployment("logs", "2", **on("a")))
    wait_evicted(plane, "worker")
    plane.create(o.critical_deployment("dns", "100m"))

    assert node_of(plane, "dns") == "b"


def test_with_nowhere_else_to_go_it_is_told_of_the_hold(plane, run_rescheduler):
    fill(plane, {"a": [o.deployment("worker", "2", **SLOW)]}, cpu="2500m")
    rescheduler = run_rescheduler()
    plane.create(o.critical_deployment("logs", "2"))
    wait_evicted(plane, "worker")
    plane.create(o.critical_deployment("dns", "100m"))

    assert rescheduler.wait_log("audit", record="waiting", owner="Deployment/dns")["waitsFor"] == "hold"
    assert "the hold on a must lift first" in wait_event(plane, "RescueWaiting")[0]["message"]
    assert rescheduler.metric("rescheduler_critical_pods_waiting", reason="hold") == 1
    let_go(plane)
    assert (node_of(plane, "logs"), node_of(plane, "dns"), plane.removed_apps()) == ("a", "a", ["worker"])


def test_slow_rescues_use_up_the_turns_only_of_pods_that_matter_less(plane, run_rescheduler):
    worker = o.deployment("worker", "2", replicas=2, **SLOW)
    fill(plane, {"a": [worker], "b": [worker], "c": [o.deployment("web", "2")]})
    rescheduler = run_rescheduler("--max-concurrent-rescues=1")
    plane.create(o.critical_deployment("logs", "2", **on("a")))
    wait_evicted(plane, "worker")
    plane.create(humble("metrics", "2", **on("b")), o.critical_deployment("dns", "2", **on("c")))

    assert node_of(plane, "dns") == "c"
    assert rescheduler.wait_log("audit", record="waiting", owner="Deployment/metrics")["waitsFor"] == "concurrency"
    assert plane.removed_apps() == ["web", "worker"]


def test_a_slow_rescue_lends_its_node_to_a_more_important_pod_and_then_goes_on(plane, run_rescheduler):
    plane.create(o.priority_class("modest", 10, preempts=False))
    web = o.deployment("web", "1", priorityClassName="modest")
    fill(plane, {"a": [o.deployment("worker", "2", **SLOW), web]}, cpu="3")
    rescheduler = run_rescheduler()
    plane.create(humble("logs", "2"))
    wait_evicted(plane, "worker")
    plane.create(o.critical_deployment("dns", "1"))

    assert node_of(plane, "dns") == "a"
    wait_for(lambda: len(rescheduler.logs("audit", record="planned", owner="Deployment/logs")) == 2, "a new hold")
    wait_for(lambda: effects(plane), "its taint")
    let_go(plane)
    assert (node_of(plane, "logs"), plane.removed_apps()) == ("a", ["web", "worker"])
    wait_for(lambda: not leftovers(plane), "nothing to be left")


def test_a_long_wait_for_a_stranger_ends_when_a_quick_plan_appears(plane, run_rescheduler):
    plane.create(o.budget("web", minAvailable=1))
    fill(plane, {"a": [o.deployment("draining", "2", **SLOW)], "b": [o.deployment("web", "2")]})
    plane.patch("Deployment", "draining", {"spec": {"replicas": 0}})
    wait_for(lambda: plane.removed, "it to begin terminating")
    rescheduler = run_rescheduler()
    plane.create(o.critical_deployment("dns", "2"))
    wait_for(lambda: effects(plane), "a hold")

    plane.patch("PodDisruptionBudget", "web", {"spec": {"minAvailable": 0}})

    assert node_of(plane, "dns") == "b"
    assert rescheduler.wait_log("audit", record="finished", node="a")["reason"] == "a quicker plan has appeared"


def test_a_404_for_a_pod_that_is_still_there_is_not_taken_for_gone(plane, proxy, run_rescheduler):
    fill(plane, {"a": [o.deployment("web", "2")]})
    proxy.answer(is_eviction, 404)
    rescheduler = run_rescheduler(kubeconfig=proxy.kubeconfig)
    plane.create(o.critical_deployment("dns", "2"))

    assert rescheduler.wait_log("audit", record="finished")["outcome"] == "placed"
    assert [each["outcome"] for each in rescheduler.logs("audit", record="eviction")] == ["refused", "evicted"]
