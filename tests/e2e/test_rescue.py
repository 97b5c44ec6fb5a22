"""`rescheduler run` beside the real scheduler: what it evicts, what it leaves alone, and what it says."""

import json

from rescheduler.core.model.nodes import HOLD_ANNOTATION
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY
from rescheduler.schema.stored.ledger import read_ledger
from simulations.objects import (
    CRITICAL,
    HOST,
    TOLERATE_ALL,
    ZONE,
    apart_from,
    budget,
    critical_deployment,
    deployment,
    gentle_class,
    node,
    priority_class,
    taint,
)
from simulations.proxy import FaultProxy, matching
from simulations.safety import held
from simulations.waiting import wait_for
from tests.e2e.rescue_scene import (
    LINGERS,
    fill,
    is_eviction,
    let_go,
    node_of,
    wait_event,
    wait_evicted,
    wait_unheld,
)


def test_a_rescue_and_all_that_it_tells(plane, run_rescheduler):
    foreign = taint("example.com/spot", "yes", "PreferNoSchedule")
    plane.create(gentle_class(), node("a", "2", taints=[foreign]), node("b", "1"))
    plane.arrange({"a": [deployment("web", "1", annotations=LINGERS)]})
    rescheduler = run_rescheduler("--grace-period=7s", "--log-level=error", "--hold=hard")
    plane.create(critical_deployment(cpu="2", labels={"k8s-app": "kube-dns"}))

    wait_evicted(plane, "web")
    [pod], [victim], during = plane.pods("critical"), plane.removed, plane.get("Node", "a")
    ours = {"key": DEFAULT_TAINT_KEY, "value": pod["metadata"]["uid"], "effect": "NoSchedule"}
    assert during["spec"]["taints"] == [foreign, ours]
    assert ours | {"operator": "Equal"} in pod["spec"]["tolerations"]
    assert pod["status"]["nominatedNodeName"] == "a"
    assert json.loads(during["metadata"]["annotations"][HOLD_ANNOTATION])["victims"] == [victim["metadata"]["uid"]]
    assert victim["metadata"]["deletionGracePeriodSeconds"] == 7
    assert (
        rescheduler.metric("rescheduler_holds_active") == rescheduler.metric("rescheduler_critical_pods_pending") == 1
    )

    let_go(plane)
    assert (node_of(plane, "critical"), node_of(plane, "web")) == ("a", "b")
    [landing] = rescheduler.wait_log("audit", record="landing")["victims"]
    assert (landing["landsOn"], landing["landedOn"], landing["owner"]) == ("b", "b", "Deployment/web")
    assert held(plane) == []
    assert plane.get("Node", "a")["spec"]["taints"] == [foreign]
    records = rescheduler.logs("audit")
    assert [(each["record"], each.get("outcome")) for each in records] == [
        ("planned", "evict"),
        ("evicting", None),
        ("eviction", "evicted"),
        ("finished", "placed"),
        ("landing", "landed"),
    ]
    assert len({each["rescue"] for each in records}) == 1

    subjects = {"RescueStarted": "Pod", "Rescued": "Pod", "EvictedForCriticalPod": "Pod", "PodEvicted": "Deployment"}
    for reason, kind in (subjects | {"HoldPlaced": "Node", "HoldLifted": "Node"}).items():
        [event] = wait_event(plane, reason)
        stranger = victim if event["metadata"]["namespace"] == "kube-system" else pod
        assert event["involvedObject"]["kind"] == kind
        assert stranger["metadata"]["name"] not in event["message"]
    for name, labels, value in [
        ("rescues_total", {"outcome": "placed"}, 1),
        ("evictions_total", {"result": "evicted"}, 1),
        ("landing_predictions_total", {"result": "right"}, 1),
        ("time_to_place_seconds_count", {}, 1),
        ("eviction_cap_remaining", {"share": "other"}, 99),
        ("eviction_cap_remaining", {"share": "system"}, 100),
        ("critical_pods_pending", {}, 0),
        ("leader", {}, 1),
        ("deleted_pods_count", {}, 1),
        ("unschedulable_ciritical_pods_count", {"k8s_app": "kube-dns"}, 1),
    ]:
        assert rescheduler.metric(f"rescheduler_{name}", **labels) == value, name

    def stored_results():
        ledger = read_ledger(plane.get("ConfigMap", "rescheduler", "kube-system")["data"]["ledger"])
        return [each.result for each in ledger.evictions]

    wait_for(lambda: stored_results() == ["evicted"], "the ledger to show the result")


def test_a_budget_blocks_until_it_is_relaxed_and_an_untrusted_pod_is_told_why(plane, run_rescheduler):
    plane.create(budget("db", minAvailable=2))
    fill(plane, {"a": [deployment("db", "1", replicas=2)]})
    rescheduler = run_rescheduler()
    plane.create(critical_deployment(), deployment("tenant", "1", annotations=CRITICAL))

    assert "budget" in wait_event(plane, "RescueBlocked")[0]["message"].lower()
    assert "--critical-namespaces" in wait_event(plane, "RescueNotAllowed")[0]["message"]
    assert rescheduler.metric("rescheduler_critical_pods_blocked", reason="budget") == 1
    plane.patch("Node", "a", {"metadata": {"labels": {"a-change": "that-might-help"}}})
    wait_for(lambda: rescheduler.metric("rescheduler_planning_duration_seconds_count") >= 2, "a second plan")
    assert [each["outcome"] for each in rescheduler.logs("audit")] == ["budget"]
    assert (plane.removed, held(plane)) == ([], [])

    plane.patch("PodDisruptionBudget", "db", {"spec": {"minAvailable": 1}})
    assert node_of(plane, "critical") == "a"
    assert plane.removed_apps() == ["db"]
    wait_event(plane, "ReplacementStranded")
    assert rescheduler.metric("rescheduler_stranded_victims_total") == 1
    assert len(wait_event(plane, "RescueNotAllowed")) == 1


def test_a_dry_run_plans_in_turn_and_writes_nothing(plane, run_rescheduler):
    fill(plane, {"a": [deployment("web", "1", replicas=2)]})
    plane.create(critical_deployment(replicas=3))
    plane.wait_unschedulable("critical", 3)
    with FaultProxy(plane.kubeconfig) as proxy:
        rescheduler = run_rescheduler("--dry-run", kubeconfig=proxy.kubeconfig)
        rescheduler.wait_log("audit", record="blocked", dryRun=True)
        assert rescheduler.metric("rescheduler_plans_total", outcome="evict") == 2
        assert rescheduler.stop() == 0
        assert [request for request in proxy.requests if request.is_write] == []
    plans = rescheduler.logs("audit", record="planned", dryRun=True)
    assert len({victim["pod"] for plan in plans for victim in plan["victims"]}) == len(plans) == 2


def test_a_nomination_keeps_the_room_from_a_rival_that_tolerates_the_hold(plane, run_rescheduler):
    rivals = [deployment("quick", "1", tolerations=TOLERATE_ALL), deployment("slow", "1", annotations=LINGERS)]
    fill(plane, {"a": rivals})
    run_rescheduler()
    plane.create(critical_deployment(cpu="2"))

    wait_evicted(plane, "quick", "slow")
    wait_for(lambda: len(plane.items("Pod", labels="app=quick")) == 1, "the quick victim to be gone")
    plane.wait_unschedulable("quick")
    assert plane.pods("critical")[0]["status"]["nominatedNodeName"] == "a"
    let_go(plane)
    assert node_of(plane, "critical") == "a"
    wait_unheld(plane)
    assert plane.removed_apps() == ["quick", "slow"]


def test_a_zone_wide_blocker_is_kept_out_of_the_whole_zone(plane, run_rescheduler):
    zones = {"a": ("4", "east"), "b": ("1", "east"), "c": ("1", "west")}
    plane.create(gentle_class(), *(node(name, cpu, labels={ZONE: zone}) for name, (cpu, zone) in zones.items()))
    plane.arrange({"b": [deployment("noisy", "1", annotations=LINGERS)]})
    run_rescheduler()
    plane.create(critical_deployment(cpu="2", affinity=apart_from("noisy", ZONE)))

    assert wait_for(lambda: plane.removed and node_of(plane, "noisy"), "the replacement") == "c"
    assert held(plane) == ["a", "b"]
    let_go(plane)
    assert node_of(plane, "critical") == "a"
    wait_unheld(plane)


def test_room_that_is_coming_gets_a_hold_and_no_victim(plane, run_rescheduler):
    fill(plane, {"a": [deployment("old", "2", annotations=LINGERS)], "b": [deployment("web", "2")]})
    plane.delete("Pod", plane.pods("old")[0]["metadata"]["name"])
    plane.wait_unschedulable("old")
    run_rescheduler()
    plane.create(critical_deployment(cpu="2", priorityClassName="", annotations=CRITICAL))

    wait_for(lambda: held(plane) == ["a"], "the hold")
    let_go(plane)
    assert node_of(plane, "critical") == "a"  # although the older pod of equal priority is ahead in the queue
    wait_unheld(plane)
    assert plane.removed_apps() == ["old"]


def test_it_stands_aside_while_the_scheduler_preempts(plane, run_rescheduler):
    plane.create(priority_class("high", 1000))
    layout = {
        "a": [deployment("batch", "2", annotations=LINGERS)],
        "b": [deployment("web", "2", priorityClassName="high")],
    }
    fill(plane, layout)
    rescheduler = run_rescheduler()
    plane.create(critical_deployment(cpu="2", priorityClassName="system-cluster-critical"))

    assert "scheduler is making room" in rescheduler.wait_log("audit", record="waiting")["reason"]
    wait_evicted(plane, "batch")
    assert held(plane) == []
    let_go(plane)
    assert node_of(plane, "critical") == "a"
    assert [each["record"] for each in rescheduler.logs("audit")] == ["waiting"]


def test_two_critical_pods_that_need_one_node_both_get_there(plane, run_rescheduler):
    fill(plane, {"a": [deployment("web", "1", replicas=3)]}, cpu="3")
    rescheduler = run_rescheduler()
    plane.create(critical_deployment(replicas=2, nodeSelector={HOST: "a"}))

    plane.wait_running("critical", 2)
    wait_unheld(plane)
    assert plane.removed_apps() == ["web", "web"]
    assert rescheduler.metric("rescheduler_evictions_total") == 2


def test_rescues_side_by_side_do_not_spend_one_budget_twice(plane, run_rescheduler):
    plane.create(budget("web", minAvailable=1), priority_class("high", 1000, preempts=False))
    dear = deployment("dear", "2", priorityClassName="high", annotations=LINGERS)
    plane.create(
        gentle_class(), node("a", "2"), node("b", "2"), deployment("web", "2", replicas=2, annotations=LINGERS)
    )
    plane.wait_running("web", 2)
    plane.create(node("c", "2"))
    plane.arrange({"c": [dear]})
    with FaultProxy(plane.kubeconfig) as proxy:
        rescheduler = run_rescheduler(kubeconfig=proxy.kubeconfig)
        proxy.silence_watches("/poddisruptionbudgets$")
        plane.create(critical_deployment(cpu="2", replicas=2))

        wait_for(lambda: len(plane.removed) >= 2, "two evictions")
        assert len(held(plane)) == 2
        assert plane.removed_apps() == ["dear", "web"]
        assert rescheduler.logs("audit", outcome="refused") == []


def test_after_a_refusal_half_way_it_plans_again_and_keeps_the_room_it_freed(plane, run_rescheduler):
    fill(plane, {"a": [deployment(app, "1") for app in ("one", "two", "three")]}, cpu="3")
    with FaultProxy(plane.kubeconfig) as proxy:
        rescheduler = run_rescheduler(kubeconfig=proxy.kubeconfig)
        veto = 'admission webhook "guard.example.com" denied the request: not now'
        proxy.after(is_eviction, lambda _: proxy.answer(is_eviction, 403, message=veto))
        plane.create(critical_deployment(cpu="2"))

        assert node_of(plane, "critical") == "a"
        rescheduler.wait_log("audit", record="finished", outcome="placed")
        node_writes = list(filter(matching("PATCH", "/nodes/a$"), proxy.requests))
    refusal = rescheduler.wait_log("audit", record="eviction", outcome="refused")
    assert "guard.example.com" in refusal["reason"]
    assert len(plane.removed) == 2
    assert refusal["victims"][0]["uid"] not in [pod["metadata"]["uid"] for pod in plane.removed]
    assert [bool(request.body["spec"]["taints"]) for request in node_writes] == [True, True, False]
    assert rescheduler.metric("rescheduler_eviction_cap_remaining", share="other") == 98


def test_one_refusal_in_the_dry_run_spares_everyone_and_is_told_once(plane, run_rescheduler):
    fill(plane, {"a": [deployment("one", "1"), deployment("two", "1")]})
    with FaultProxy(plane.kubeconfig) as proxy:
        rescheduler = run_rescheduler(kubeconfig=proxy.kubeconfig)
        veto = proxy.answer(matching("POST", "/two-.*/eviction$"), 403, times=None, message="not this one")
        plane.create(critical_deployment(cpu="2"))

        wait_for(lambda: rescheduler.metric("rescheduler_rescues_total", outcome="refused") >= 2, "a second try")
        assert plane.removed == []
        assert [each["record"] for each in rescheduler.logs("audit")] == ["planned", "finished"]
        assert "two" not in wait_event(plane, "RescueFailed")[0]["message"]
        assert rescheduler.metric("rescheduler_critical_pods_blocked", reason="refused") == 1
        veto.remove()
        assert node_of(plane, "critical") == "a"


def test_a_stopping_leader_lifts_its_hold_and_the_next_holds_the_room_that_is_coming(plane, run_rescheduler):
    fill(plane, {"a": [deployment("web", "2", annotations=LINGERS, tolerations=TOLERATE_ALL)]})
    leader = run_rescheduler()
    plane.create(critical_deployment(cpu="2"))
    wait_evicted(plane, "web")

    assert leader.stop() == 0
    assert held(plane) == []
    assert "nominatedNodeName" not in plane.pods("critical")[0]["status"]
    assert leader.wait_log("audit", record="finished")["outcome"] == "interrupted"
    assert not plane.get("Lease", "rescheduler", "kube-system")["spec"].get("holderIdentity")

    successor = run_rescheduler()
    assert successor.wait_log("audit", record="planned")["victims"] == []
    wait_for(lambda: held(plane) == ["a"], "a new hold")
    assert plane.removed_apps() == ["web"]


def test_a_killed_leaders_hold_is_adopted_or_released_on_request(plane, run_rescheduler):
    fill(plane, {"a": [deployment("web", "2", annotations=LINGERS, tolerations=TOLERATE_ALL)]})
    first = run_rescheduler("--leader-elect=false")
    plane.create(critical_deployment(cpu="2"))
    wait_evicted(plane, "web")
    first.kill()

    second = run_rescheduler("--leader-elect=false")
    assert second.wait_log("audit", record="adopted")["rescue"] == first.wait_log("audit", record="planned")["rescue"]
    second.kill()
    assert held(plane) == ["a"]

    assert run_rescheduler("--release-holds", wait=False).process.wait(60) == 0
    assert held(plane) == []
    assert "nominatedNodeName" not in plane.pods("critical")[0]["status"]
