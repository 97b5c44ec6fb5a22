"""A workload whose budget allows no disruption moves with a Ready pod at every instant, or stays as it was."""

import json

import pytest

from rescheduler.cli.main import invoke
from simulations.objects import NEVER, SHUTDOWN_SECONDS, has_condition, manifest, replica_set
from simulations.outcomes.admission import refuse_new_pods
from simulations.proxy import matching
from simulations.waiting import wait_for
from tests.e2e.rescue_scene import is_eviction, let_go, wait_event
from tests.e2e.surge_scene import (
    PLANE,
    SURGE,
    UNREADY,
    History,
    assert_moved,
    assert_unmoved,
    autoscaler,
    floor,
    make_ready,
    need_room,
    resize,
    size,
    undos,
    wait_cleaned_up,
    wait_spare,
    wait_told,
    web_on_a,
)

pytestmark = PLANE
SCALING, MARKING = matching("PATCH", "/scale$"), matching("PATCH", "/default/pods/")


def test_the_history_shows_the_shortest_gap(plane):
    web_on_a(plane)
    history = History(plane)
    plane.delete("Pod", plane.pods("web")[0]["metadata"]["name"])
    plane.wait_running("web")
    assert history.replay()[0] == 0


def test_the_spare_stays_even_when_the_third_pod_is_ready_too(plane, proxy, run_rescheduler, capsys):
    web_on_a(plane)
    history = History(plane)
    need_room(plane)
    plane.wait_unschedulable("critical")
    source = f"--kubeconfig={plane.kubeconfig}"
    assert invoke(["explain", source, "kube-system/" + plane.pods("critical")[0]["metadata"]["name"]]) == 1
    assert "--surge" in capsys.readouterr().out
    assert invoke(["simulate", source, "--surge", "-o", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["plans"][0]["victims"][0]["surge"] == "Deployment default/web"

    seen = {}
    proxy.before(SCALING, lambda _: seen.update(undos=undos(plane)))
    proxy.before(matching("PATCH", "/nodes/"), lambda _: seen.update(size=size(plane)), times=None)
    proxy.after(is_eviction, lambda _: plane.wait_running("web", 2))
    rescheduler = run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)

    left, (_, spare, third) = assert_moved(plane, history)
    assert left == spare
    assert [(undo.before, undo.after) for undo in seen["undos"]] == [(1, 2)]
    assert {each.path.rpartition("/")[2] for each in filter(MARKING, proxy.requests)} == {third}
    assert "annotations" not in plane.pods("web")[0]["metadata"]
    assert seen["size"] == 1, "the hold lifts only after scaling back"
    [victim] = rescheduler.wait_log("audit", record="finished", outcome="placed")["victims"]
    assert (victim["surge"], victim["result"]) == ("Deployment/web", "evicted")
    landing = rescheduler.wait_log("audit", record="landing")
    assert landing["victims"][0]["replacement"] == f"default/{spare}"


def test_the_eviction_waits_for_min_ready_seconds(plane, proxy, run_rescheduler):
    web_on_a(plane, room="1", workload=replica_set, spec={"minReadySeconds": 2})
    history, statuses = History(plane), []
    proxy.before(is_eviction, lambda _: statuses.append(plane.get("ReplicaSet", "web")["status"]))
    run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
    need_room(plane)

    left, names = assert_moved(plane, history, "ReplicaSet")
    assert (left, statuses[0]["availableReplicas"]) == (names[1], 2)


def test_a_quota_with_room_for_the_spare_alone_is_enough(plane, run_rescheduler):
    web_on_a(plane, annotations={SHUTDOWN_SECONDS: NEVER})
    plane.create(manifest("v1", "ResourceQuota", "small", "default", spec={"hard": {"requests.cpu": "2"}}))
    wait_for(lambda: plane.get("ResourceQuota", "small")["status"].get("used"), "the quota's status")
    history = History(plane)
    rescheduler = run_rescheduler(*SURGE)
    need_room(plane)

    rescheduler.wait_log("surge_undone")
    wait_for(lambda: plane.items("ReplicaSet", "default")[0]["spec"]["replicas"] == 1, "the old size")
    let_go(plane)
    left, names = assert_moved(plane, history)
    assert left == names[1]


def test_under_an_autoscaler_that_gets_there_first(plane, proxy, run_rescheduler):
    web_on_a(plane)
    plane.create(autoscaler())
    history = History(plane)
    proxy.after(matching("PATCH", "/horizontalpodautoscalers/"), lambda _: wait_for(lambda: size(plane) == 2))
    run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
    need_room(plane)

    left, names = assert_moved(plane, history)
    assert (left, floor(plane)) == (names[1], 1)
    assert {each.body[-1]["value"] for each in proxy.requests if SCALING(each)} == {1}

    def has_seen_one():
        return plane.get("HorizontalPodAutoscaler", "web")["status"].get("currentReplicas") == 1

    wait_for(has_seen_one, "the autoscaler to see the old size")
    assert size(plane) == 1


def test_a_spare_that_never_gets_ready(plane, run_rescheduler):
    web_on_a(plane, annotations=UNREADY)
    history = History(plane)
    rescheduler = run_rescheduler(*SURGE, "--surge-timeout=3s")
    need_room(plane)

    finished = rescheduler.wait_log("audit", record="finished", outcome="refused")
    assert finished["reason"] == "the surge of Deployment default/web was called off: no spare was Available within 3s"
    assert wait_told(rescheduler, "its last surge failed")["record"] == "blocked"
    wait_cleaned_up(plane)
    assert_unmoved(plane, history)
    assert size(plane) == 1


def test_why_a_spare_could_not_be_created_is_kept_out_of_another_namespaces_events(plane, run_rescheduler):
    web_on_a(plane)
    refuse_new_pods(plane, ("default", "web"))
    rescheduler = run_rescheduler(*SURGE)
    need_room(plane)

    assert "web-" in rescheduler.wait_log("spare_not_created")["error"]
    for reason in ("RescueFailed", "RescueBlocked"):
        message = wait_event(plane, reason)[0]["message"]
        assert "its spare could not be created" in message
        assert "web-" not in message
    wait_cleaned_up(plane)
    assert size(plane) == 1


def test_a_ledger_that_is_reset_during_a_surge_does_not_lose_its_undo(plane, run_rescheduler):
    web_on_a(plane, annotations=UNREADY)
    history = History(plane)
    run_rescheduler(*SURGE)
    need_room(plane)
    spare = wait_spare(plane)
    plane.patch("ConfigMap", "rescheduler", {"data": {"ledger": None}}, "kube-system")
    make_ready(plane, spare)
    assert_moved(plane, history)


def test_a_spare_that_fails_at_the_last_moment(plane, proxy, run_rescheduler):
    web_on_a(plane)
    history = History(plane)
    proxy.after(lambda request: request.is_dry_run, lambda _: make_ready(plane, wait_spare(plane), "False"))
    rescheduler = run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
    need_room(plane)

    wait_told(rescheduler, "the spare is no longer Ready")
    wait_cleaned_up(plane)
    assert_unmoved(plane, history)
    assert not any(map(is_eviction, proxy.requests))


@pytest.mark.parametrize("moment", ["before we scale", "while we wait", "as we scale back"])
def test_a_size_that_someone_else_sets_stands(plane, proxy, run_rescheduler, moment):
    web_on_a(plane, annotations=UNREADY)
    [original] = plane.pods("web")
    scalings = {"before we scale": SCALING, "as we scale back": lambda each: SCALING(each) and size(plane) == 2}
    if moment in scalings:
        proxy.before(scalings[moment], lambda _: resize(plane, 3))
    rescheduler = run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
    need_room(plane)
    if moment == "while we wait":
        wait_spare(plane)
        resize(plane, 3)
    elif moment == "as we scale back":
        make_ready(plane, wait_spare(plane))

    finished = rescheduler.wait_log("audit", record="finished")
    wait_cleaned_up(plane)
    assert size(plane) == 3
    if moment != "as we scale back":
        assert "someone else changed" in finished["reason"]
        assert has_condition(plane.get("Pod", original["metadata"]["name"]), "Ready")
        assert plane.removed == []


def test_the_workload_is_left_alone_until_its_budget_has_lost_the_spare(plane, proxy, run_rescheduler):
    web_on_a(plane)
    history, silences = History(plane), []
    proxy.answer(lambda request: request.is_dry_run, 403, message="denied the request")
    proxy.before(lambda request: request.is_dry_run, lambda _: silences.append(proxy.silence_watches("budgets$")))
    rescheduler = run_rescheduler(*SURGE, "--watch-timeout=5m", kubeconfig=proxy.kubeconfig)
    need_room(plane)

    rescheduler.wait_log("surge_undone")
    rescheduler.wait_log("audit", record="finished", outcome="refused")
    assert_unmoved(plane, history)
    assert undos(plane), "the watched budget still allows a disruption"
    plane.delete("Deployment", "critical", "kube-system")
    silences[0].remove()
    wait_cleaned_up(plane)


def test_a_stop_scales_back_and_keeps_the_old_pod(plane, run_rescheduler):
    web_on_a(plane, annotations=UNREADY)
    plane.create(autoscaler())
    history = History(plane)
    rescheduler = run_rescheduler(*SURGE)
    need_room(plane)
    wait_spare(plane)
    rescheduler.wait_log("surge_scaled", field="minReplicas")

    assert rescheduler.stop() == 0
    assert (size(plane), floor(plane)) == (1, 1)
    assert_unmoved(plane, history)
