"""An API server that restarts, throttles, fails or says nothing, and watches that expire or go silent."""

import pytest

from simulations.objects import deployment, gentle_class, node
from simulations.proxy import matching
from simulations.safety import held
from simulations.waiting import wait_for
from tests.e2e.fault_scene import ALONE, HARD, THE_PLAN, WRITES, assert_safe, need_room, tight_cluster, wait_ledger
from tests.e2e.rescue_scene import LINGERS, let_go, node_of, wait_evicted


def assert_rescued(plane, rescheduler):
    assert node_of(plane, "critical") == "a"
    rescheduler.wait_log("audit", record="finished", outcome="placed")
    assert_safe(plane, rescheduler, removed=THE_PLAN)
    assert rescheduler.metric("rescheduler_eviction_cap_remaining", share="other") == 98


def test_half_a_plan_outlasts_a_restart_of_the_api_server(plane, proxy, run_rescheduler):
    tight_cluster(plane)
    long_lease = "--leader-elect-lease-duration=5m", "--leader-elect-renew-deadline=4m"
    rescheduler = run_rescheduler(*long_lease, "--watch-timeout=9s", kubeconfig=proxy.kubeconfig)
    proxy.after(WRITES["eviction"], lambda _: plane.stop_api_server())
    need_room(plane)

    rescheduler.wait_log("audit", record="eviction", outcome="evicted")
    sent = len(proxy.requests)
    wait_for(lambda: sum("/namespaces/default/pods" in each.path for each in proxy.requests[sent:]) > 1, "a retry")
    plane.start_api_server()
    assert_rescued(plane, rescheduler)


@pytest.mark.parametrize("status", [429, 500])
def test_every_write_fails_once(plane, proxy, run_rescheduler, status):
    tight_cluster(plane)
    faults = [proxy.answer(write, status) for write in WRITES.values()]
    proxy.answer(matching("GET", "/nodes$"), status, retry_after=1)
    rescheduler = run_rescheduler(HARD, kubeconfig=proxy.kubeconfig)
    wait_ledger(plane)
    need_room(plane)

    assert_rescued(plane, rescheduler)
    wait_for(lambda: all(fault.hits for fault in faults), "every fault to have been met")


@pytest.mark.parametrize(
    ("writes", "takes_effect"), [(("toleration", "hold", "intent", "eviction"), True), (("eviction", "lift"), False)]
)
def test_writes_get_no_reply(plane, proxy, run_rescheduler, writes, takes_effect):
    tight_cluster(plane)
    rescheduler = run_rescheduler(ALONE, HARD, "--request-timeout=3s", kubeconfig=proxy.kubeconfig)
    wait_ledger(plane)
    faults = [proxy.hang(WRITES[write], forward=takes_effect) for write in writes]
    need_room(plane)

    assert_rescued(plane, rescheduler)
    assert all(fault.hits for fault in faults)
    assert rescheduler.logs("audit", record="eviction", outcome="unknown")


def test_no_eviction_is_sent_while_its_intent_cannot_be_recorded(plane, proxy, run_rescheduler):
    tight_cluster(plane)
    rescheduler = run_rescheduler(kubeconfig=proxy.kubeconfig)
    wait_ledger(plane)
    fault = proxy.answer(WRITES["intent"], 403, times=None, message="no more ConfigMaps")
    need_room(plane)

    assert "no more ConfigMaps" in rescheduler.wait_log("audit", record="finished")["reason"]
    assert not any(map(WRITES["eviction"], proxy.requests))
    fault.remove()
    assert_rescued(plane, rescheduler)


def test_what_happened_while_a_watch_expired_is_learnt_from_a_new_list(plane, proxy, run_rescheduler):
    tight_cluster(plane, annotations=LINGERS)
    rescheduler = run_rescheduler("--watch-timeout=10m", kubeconfig=proxy.kubeconfig)
    need_room(plane)
    wait_evicted(plane, *THE_PLAN)

    proxy.silence_watches("/pods$")
    let_go(plane)
    plane.wait_running("critical")
    assert held(plane) == ["a"]
    proxy.expire_watches("/pods$")
    assert_rescued(plane, rescheduler)
    rescheduler.wait_log("watch_expired", path="/api/v1/pods")


def test_nobody_is_evicted_on_the_word_of_a_silent_watch(plane, proxy, run_rescheduler):
    tight_cluster(plane)
    rescheduler = run_rescheduler(ALONE, "--watch-timeout=4s", kubeconfig=proxy.kubeconfig)

    def staleness():
        return rescheduler.metric("rescheduler_watch_staleness_seconds", resource="poddisruptionbudgets")

    silence = proxy.silence_watches("/poddisruptionbudgets$")
    plane.patch("PodDisruptionBudget", "web", {"spec": {"minAvailable": 3}})
    wait_for(lambda: staleness() > 4, "the watch to go stale")
    need_room(plane)
    assert rescheduler.wait_log("audit").get("waitsFor") == "watch"

    silence.remove()
    assert node_of(plane, "critical") == "b"
    assert_safe(plane, rescheduler, removed=["dear"])
    assert {record["node"] for record in rescheduler.logs("audit", record="planned")} == {"b"}  # the stale plan is a


def test_kubevirts_429_is_a_migration_to_wait_for(plane, proxy, run_rescheduler):
    tight_cluster(plane)
    evacuation = (
        'admission webhook "virt-launcher-eviction-interceptor.kubevirt.io" denied the request: '
        'Eviction triggered evacuation of VMI "default/web"'
    )
    proxy.answer(matching("POST", "/eviction$"), 429, times=None, message=evacuation)
    rescheduler = run_rescheduler(kubeconfig=proxy.kubeconfig)
    need_room(plane)

    wait_for(lambda: rescheduler.metric("rescheduler_evictions_total", result="migrating") == 2, "two migrations")
    assert (held(plane), plane.removed) == (["a"], [])
    for victim in rescheduler.wait_log("audit", record="planned")["victims"]:
        plane.delete("Pod", victim["pod"].removeprefix("default/"))  # as KubeVirt does once the machine has moved
    assert_rescued(plane, rescheduler)
    assert len(list(filter(WRITES["eviction"], proxy.requests))) == 2


def test_an_eviction_that_hangs_holds_up_no_other_that_may_go_beside_it(plane, proxy, run_rescheduler):
    plane.create(gentle_class(), node("a", "2"), node("b", "1500m"), node("c", "1500m"))
    plane.arrange({"a": [deployment("web", "1500m"), deployment("api", "500m")]})
    rescheduler = run_rescheduler(ALONE, "--request-timeout=3s", kubeconfig=proxy.kubeconfig)
    wait_ledger(plane)
    proxy.hang(lambda request: WRITES["eviction"](request) and "/web-" in request.path)
    need_room(plane)

    assert node_of(plane, "critical") == "a"
    rescheduler.wait_log("audit", record="finished", outcome="placed")
    assert [pod["metadata"]["labels"]["app"] for pod in plane.removed] == ["api", "web"]
    assert {node_of(plane, "web"), node_of(plane, "api")} <= {"b", "c"}
    assert_safe(plane, rescheduler, removed=["api", "web"])
