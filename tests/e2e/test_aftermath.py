"""What owners, admission, the scheduler, kubelets and other rescues do around a rescue, and what we say of it."""

import pytest

from simulations import objects as o
from simulations.waiting import wait_for
from tests.e2e.rescue_scene import LINGERS, fill, let_go, node_of, wait_event, wait_evicted, wait_unheld

pytestmark = pytest.mark.plane(extra_controllers=("resourcequota",))
HIGH = {"priorityClassName": "high"}


def critical_on(name, app="dns", cpu="2", **more):
    return o.critical_deployment(app, cpu, nodeSelector={o.HOST: name}, **more)


def wait_record(rescheduler, record, **fields):
    return rescheduler.wait_log("audit", record=record, **fields)


@pytest.fixture(autouse=True)
def classes(plane):
    plane.create(o.priority_class("high", 1000), o.priority_class("middle", 100))


def test_a_chain_of_preemptions_is_forecast_and_then_logged(plane, run_rescheduler):
    pool = {"pool": "x"}
    plane.create(o.gentle_class(), o.node("a", "2", labels=pool), o.node("b", "2", labels=pool), o.node("c", "2"))
    api, mid = o.deployment("api", "2", nodeSelector=pool, **HIGH), o.deployment("mid", "2", priorityClassName="middle")
    plane.arrange({"a": [api], "b": [mid], "c": [o.deployment("low", "2")]})
    rescheduler = run_rescheduler()
    plane.create(critical_on("a"))

    def links(records):
        return [(each["pod"], each["by"]) for record in records for each in record["preempted"]]

    planned = wait_record(rescheduler, "planned")
    wait_for(lambda: len(rescheduler.logs("audit", record="preempted")) == 2, "both preemptions in the log")
    assert links(rescheduler.logs("audit", record="preempted", rescue=planned["rescue"])) == links([planned])
    assert (plane.removed_apps(), node_of(plane, "api"), node_of(plane, "mid")) == (["api", "low", "mid"], "b", "c")
    assert rescheduler.metric("rescheduler_preempted_pods_total", cause="replacement") == 2


def test_the_schedulers_preemption_for_a_critical_pod_is_logged(plane, run_rescheduler):
    fill(plane, {"a": [o.deployment("web", "2")]})
    rescheduler = run_rescheduler()
    plane.create(o.critical_deployment("dns", "2", priorityClassName="system-cluster-critical"))

    record = wait_record(rescheduler, "preempted", outcome="critical_pod")
    assert [(each["owner"], each["by"]) for each in record["preempted"]] == [("Deployment/web", record["pod"])]
    assert record["owner"] == "Deployment/dns"


def test_a_budget_that_the_scheduler_cannot_see_blocks_the_plan(plane, run_rescheduler):
    everything = o.budget("db", namespace="data", minAvailable=1)
    everything["spec"]["selector"] = {}
    plane.create(o.namespace("data"), everything)
    other = o.deployment("other", "2", priorityClassName="middle")
    fill(
        plane, {"a": [o.deployment("api", "2", **HIGH)], "b": [o.deployment("db", "2", namespace="data")], "c": [other]}
    )
    rescheduler = run_rescheduler()
    plane.create(critical_on("a"))

    assert "the budget data/db" in wait_record(rescheduler, "blocked", outcome="not_whole")["reason"]
    assert plane.removed == []


@pytest.mark.parametrize("together", [False, True], ids=["held before", "held after"])
def test_no_replacement_is_kept_from_its_landing_by_another_rescue(plane, run_rescheduler, together):
    plane.create(o.gentle_class(), o.node("a", "1"), o.node("c", "3"), o.node("d", "1"), o.budget("db", minAvailable=1))
    # A StatefulSet makes the replacement only once the victim is gone, which leaves time for another hold.
    api = o.stateful_set("api", "1", annotations=LINGERS if together else {}, **HIGH)
    plane.arrange({"a": [api], "c": [o.deployment("worker", "2", annotations=LINGERS)], "d": [o.deployment("db", "1")]})
    rescheduler = run_rescheduler()
    dns, logs = critical_on("a", cpu="1"), critical_on("c", "logs")

    plane.create(dns if together else logs)
    wait_evicted(plane, "api" if together else "worker")
    plane.create(logs if together else dns)
    assert wait_record(rescheduler, "blocked")["outcome"] in ("not_whole", "state")
    wait_for(lambda: let_go(plane) or plane.removed_apps() == ["api", "worker"], "both evictions")
    let_go(plane)

    assert [node_of(plane, app) for app in ("dns", "logs", "api", "db")] == ["a", "c", "c", "d"]
    assert plane.removed_apps() == ["api", "worker"]


def test_a_landing_is_not_promised_twice_while_its_replacement_is_still_to_be_made(plane, run_rescheduler):
    fill(
        plane,
        {
            "a": [o.job("batch", "2", annotations={"rescheduler.io/evict": "true"})],
            "b": [o.deployment("web", "2")],
            "c": [],
        },
    )
    rescheduler = run_rescheduler("--max-stranded=0")
    plane.create(critical_on("a"))
    wait_record(rescheduler, "finished", outcome="placed")
    plane.create(critical_on("b", "logs"))

    wait_record(rescheduler, "blocked")
    assert (node_of(plane, "batch"), plane.removed_apps()) == ("c", ["batch"])


def test_the_plan_is_judged_again_when_its_only_landing_has_gone(plane, proxy, run_rescheduler):
    fill(plane, {"a": [o.deployment("web", "2")], "b": []})
    rescheduler = run_rescheduler("--max-stranded=0", kubeconfig=proxy.kubeconfig)

    def lose_the_landing(_):
        plane.delete("Node", "b")
        plane.create(o.pod("marker", "9", namespace="default", annotations=o.CRITICAL))
        rescheduler.wait_log("namespace_not_trusted")  # by now it has seen the node go too

    proxy.before(lambda request: request.path.endswith("/eviction"), lose_the_landing)
    plane.create(critical_on("a"))

    assert wait_record(rescheduler, "finished")["reason"] == "a victim's replacement would no longer land"
    wait_unheld(plane)
    assert plane.removed == []


def test_a_stateful_sets_only_healthy_replica_is_passed_over(plane, run_rescheduler):
    plane.create(o.gentle_class(), o.node("a", "4"), o.node("b", "2"), o.node("c", "2"))
    db = o.stateful_set("db", "2", replicas=2)
    plane.arrange({"c": [db], "a": [db, o.deployment("web", "1", replicas=2)]})
    plane.patch("Pod", "db-0", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, subresource="status")
    run_rescheduler()
    plane.create(critical_on("a"))

    plane.wait_running("dns")
    assert plane.removed_apps() == ["web", "web"]


def test_a_replacement_that_a_quota_refuses_is_forecast_and_reported(plane, run_rescheduler):
    fill(plane, {"a": [o.deployment("web", "2")], "b": []})
    plane.create(o.manifest("v1", "ResourceQuota", "tight", "default", spec={"hard": {"requests.cpu": "1"}}))
    wait_for(lambda: plane.get("ResourceQuota", "tight")["status"].get("used") == {"requests.cpu": "2"}, "the quota")
    rescheduler = run_rescheduler()
    plane.create(critical_on("a"))

    (victim,) = wait_record(rescheduler, "landing", outcome="not_made")["victims"]
    assert (victim["stranded"], victim["strandedBecause"]) == (True, "the quota default/tight has too little CPU left")
    (event,) = wait_event(plane, "ReplacementNotCreated")
    assert (event["involvedObject"]["name"], plane.pods("web")) == ("web", [])


def test_a_rescued_pod_that_its_kubelet_refuses_is_logged(plane, run_rescheduler):
    fill(plane, {"a": [o.deployment("web", "2")]})
    rescheduler = run_rescheduler()
    gentle = {"namespace": "kube-system", "priorityClassName": o.GENTLE_CLASS}
    plane.create(o.pod("dns", "2", annotations={o.REFUSED_FOR: "OutOfcpu"}, **gentle))

    record = wait_record(rescheduler, "rejected")
    assert (record["pod"], record["node"], record["outcome"]) == ("kube-system/dns", "a", "OutOfcpu")
    assert rescheduler.metric("rescheduler_rejected_pods_total") == 1


def test_the_workload_that_was_just_moved_is_left_in_peace(plane, run_rescheduler):
    plane.create(o.gentle_class(), o.node("a", "1"), o.node("b", "2"))
    plane.arrange({"a": [o.deployment("ant", "1")], "b": [o.deployment("bee", "1")]})
    run_rescheduler()
    plane.create(critical_on("a", cpu="1"))
    plane.wait_running("dns")
    assert node_of(plane, "ant") == "b"
    plane.create(critical_on("b", "logs", cpu="1"))

    plane.wait_running("logs")
    assert plane.removed_apps() == ["ant", "bee"]
