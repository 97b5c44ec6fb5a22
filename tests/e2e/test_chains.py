"""Rescues that move further pods so that a victim has a place, under the chart's roles and admission policies."""

import itertools
import time

import pytest

from rescheduler.core.model.nodes import HOLD_ANNOTATION
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY
from rescheduler.core.rescue.hold import COMMAND_LAPSE, Hold
from rescheduler.schema.stored.hold import write_hold
from simulations import objects as o
from simulations.proxy import FaultProxy
from simulations.readiness import Readiness
from simulations.safety import held, key_of, listed_at
from simulations.waiting import wait_for
from tests.e2e.chain_scene import (
    THE_CHAIN,
    database,
    install_account,
    need,
    scattered_room,
    wait_policies,
)
from tests.e2e.drain_scene import fewest_ready, nodes_of
from tests.e2e.fault_scene import ALONE, assert_safe, wait_exit
from tests.e2e.rescue_scene import LINGERS, is_eviction, let_go, node_of, wait_evicted

SMALL = "Deployment default/small"
NO_SPARE_EVICTION = f"--max-evictions-per-hour={len(THE_CHAIN)}"
SCHEDULERS_BACKOFF = 2.0  # seconds, after a pod's second try
OPTED_OUT = {"rescheduler.io/evict": "false"}


@pytest.fixture
def token(plane):
    return install_account(plane)


@pytest.fixture
def proxy(plane, token):
    with FaultProxy(plane.kubeconfig_for(token)) as running:
        yield running


@pytest.fixture
def run(plane, token, proxy, run_rescheduler):
    def start(*flags):
        wait_policies(plane, token)
        return run_rescheduler(ALONE, *flags, kubeconfig=proxy.kubeconfig)

    return start


def evicts_a_maker(request):
    return is_eviction(request) and "/small-" in request.path


def protect(plane, pods):
    for pod in pods:
        plane.patch("Pod", pod["metadata"]["name"], {"metadata": {"annotations": OPTED_OUT}})


def assert_all_landed(plane, *controllers):
    plane.wait_running("small", 2)
    assert (node_of(plane, "critical"), node_of(plane, "mid"), nodes_of(plane, "small")) == ("a", "b", ["c", "d"])
    assert_safe(plane, *controllers, removed=THE_CHAIN)


def test_a_chain_strands_nobody_and_says_for_whom_each_pod_moved(plane, run):
    scattered_room(plane)
    rescheduler = run()

    with Readiness(plane) as readiness:
        need(plane)
        wait_evicted(plane, *THE_CHAIN)
        assert_all_landed(plane, rescheduler)
        assert fewest_ready(readiness.records()[SMALL]) == 1

    mid, *makers = map(key_of, plane.removed)
    [replacement] = map(key_of, plane.pods("mid"))
    head, link = rescheduler.logs("audit", record="planned")
    assert {each["pod"]: each.get("for") for each in head["victims"]} == {mid: None} | dict.fromkeys(makers, mid)
    assert {each["pod"]: each["for"] for each in link["victims"]} == dict.fromkeys(makers, replacement)
    assert link["chainOf"] == head["rescue"]
    wait_for(lambda: len(rescheduler.logs("audit", record="landing")) == 3, "every landing to be reported")
    landed = rescheduler.logs("audit", record="landing", outcome="landed")
    assert {each["victims"][0]["pod"] for each in landed} == {mid, *makers}


def test_the_critical_pod_runs_while_the_makers_linger_and_a_rival_does_not_get_their_room(plane, run):
    scattered_room(plane, annotations=LINGERS)
    rescheduler = run()
    need(plane)
    wait_evicted(plane, *THE_CHAIN)
    assert (node_of(plane, "critical"), nodes_of(plane, "mid"), "b" in held(plane)) == ("a", [""], True)

    plane.create(o.priority_class("high", 1000, preempts=False), o.deployment("rival", "3", priorityClassName="high"))
    plane.wait_unschedulable("rival")
    let_go(plane)

    assert_all_landed(plane, rescheduler)
    assert nodes_of(plane, "rival") == [""]


def test_a_victim_with_state_goes_only_once_its_room_is_free(plane, run):
    scattered_room(plane, database(plane), annotations=LINGERS)
    rescheduler = run()
    need(plane)

    rescheduler.wait_log("audit", record="waiting", reason="a victim must see its room free before it goes")
    assert (plane.removed_apps(), held(plane)) == (["small", "small"], ["a", "b"])
    let_go(plane)

    wait_evicted(plane, *THE_CHAIN)
    assert_all_landed(plane, rescheduler)
    assert "b" not in [pod["spec"]["nodeName"] for pod in listed_at(plane, "Pod", plane.removed[-1])]


def test_a_victim_with_state_stays_if_a_makers_eviction_is_refused(plane, proxy, run):
    scattered_room(plane, database(plane))
    rescheduler = run()
    proxy.answer(lambda request: evicts_a_maker(request) and bool(plane.removed), 403, times=None)
    need(plane)

    rescheduler.wait_log("audit", record="finished", outcome="refused")
    assert rescheduler.stop() == 0
    assert_safe(plane, rescheduler, removed=["small"])
    assert (node_of(plane, "mid"), nodes_of(plane, "critical")) == ("a", [""])


@pytest.mark.parametrize(("has_state", "nth"), [(False, 1), (False, 2), (True, 1)])
def test_the_next_leader_finishes_a_chain_whose_leader_was_killed_after_an_eviction(plane, proxy, run, has_state, nth):
    scattered_room(plane, *([database(plane)] if has_state else []))
    doomed, count = run(NO_SPARE_EVICTION), itertools.count(1)
    proxy.after(is_eviction, lambda _: next(count) == nth and doomed.kill(), times=nth)

    with Readiness(plane) as readiness:
        need(plane)
        assert (wait_exit(doomed), "b" in held(plane)) == (-9, True)
        successor = run(NO_SPARE_EVICTION)
        wait_evicted(plane, *THE_CHAIN)
        assert_all_landed(plane, doomed, successor)
        assert fewest_ready(readiness.records()[SMALL]) == 1


def test_a_stop_in_the_middle_of_a_chain_leaves_no_hold(plane, run):
    scattered_room(plane, annotations=LINGERS)
    rescheduler = run()
    need(plane)
    wait_evicted(plane, *THE_CHAIN)

    assert (rescheduler.stop(), held(plane)) == (0, [])
    let_go(plane)
    assert_all_landed(plane, rescheduler)


@pytest.mark.parametrize("arrives_midway", [False, True])
def test_a_chain_leaves_a_waiting_critical_pod_its_evictions(plane, proxy, run, arrives_midway):
    def second_arrives(*_):
        need(plane, "e", "second", "500m")
        plane.wait_unschedulable("second")

    plane.create(o.node("e", "500m"))
    plane.arrange({"e": [o.deployment("tiny", "500m", nodeSelector={o.HOST: "e"})]})
    scattered_room(plane, o.deployment("mid", "3", annotations=LINGERS))
    need(plane)
    plane.wait_unschedulable("critical")
    if arrives_midway:
        proxy.before(is_eviction, second_arrives)
    else:
        second_arrives()
    rescheduler = run(NO_SPARE_EVICTION, "--max-concurrent-rescues=1")

    plane.wait_unschedulable("mid")
    assert ("b" in held(plane)) == arrives_midway
    let_go(plane)
    assert (node_of(plane, "critical"), node_of(plane, "second"), rescheduler.stop()) == ("a", "e", 0)
    assert_safe(plane, rescheduler, removed=["mid", "tiny"])


def test_a_replacement_that_may_preempt_spares_a_protected_pod_in_its_room_however_the_chain_ends(plane, run):
    plane.create(o.priority_class("high", 1000), *o.bound_claim("data"))
    scattered_room(
        plane,
        o.stateful_set("mid", "3", priorityClassName="high", volumes=[o.mount("data")]),
        beside=[o.deployment("bystander", "1", annotations=OPTED_OUT)],
        annotations=LINGERS,
        priorityClassName="high",
    )
    rescheduler = run()
    need(plane)
    wait_evicted(plane, "small", "small")

    plane.delete("Pod", plane.removed[-1]["metadata"]["name"], grace=0)  # now the bystander's room would be enough
    rescheduler.stop()
    time.sleep(SCHEDULERS_BACKOFF)
    assert (plane.removed_apps(), node_of(plane, "mid")) == (["small", "small"], "a")


def test_a_chain_is_given_up_if_the_makers_become_protected_before_its_link(plane, proxy, run):
    scattered_room(plane)
    rescheduler = run()
    proxy.before(is_eviction, lambda _: protect(plane, plane.pods("small")))
    need(plane)

    assert "given up" in rescheduler.wait_log("audit", record="released", node="b")["reason"]
    assert node_of(plane, "critical") == "a"
    assert_safe(plane, rescheduler, removed=["mid"])


def test_a_chain_is_given_up_if_its_second_maker_becomes_protected(plane, proxy, run):
    def protect_the_other(request):
        protect(plane, [pod for pod in plane.pods("small") if pod["metadata"]["name"] not in request.path])

    scattered_room(plane)
    rescheduler = run()
    proxy.before(evicts_a_maker, protect_the_other)
    need(plane)

    assert rescheduler.wait_log("audit", record="finished", outcome="invalidated")["chainOf"]
    assert node_of(plane, "critical") == "a"
    assert_safe(plane, rescheduler, removed=["mid", "small"])


def test_a_link_that_fails_is_tried_again(plane, proxy, run):
    scattered_room(plane)
    rescheduler = run()
    proxy.answer(evicts_a_maker, 403)
    need(plane)

    wait_evicted(plane, *THE_CHAIN)
    assert_all_landed(plane, rescheduler)
    assert rescheduler.wait_log("audit", record="finished", outcome="refused")["chainOf"]


def test_a_chain_whose_links_keep_failing_is_given_up(plane, proxy, run):
    scattered_room(plane)
    rescheduler = run()
    proxy.answer(evicts_a_maker, 403, times=None)
    need(plane)

    assert "3 links have failed" in rescheduler.wait_log("audit", record="released", node="b")["reason"]
    assert_safe(plane, rescheduler, removed=["mid"])


def test_a_chain_goes_on_after_a_pause(plane, proxy, run):
    def pause(value):
        plane.patch("ConfigMap", "rescheduler", {"data": {"paused": value}}, namespace="kube-system")

    scattered_room(plane)
    rescheduler = run()
    proxy.before(evicts_a_maker, lambda _: pause("true"))
    need(plane)

    wait_for(lambda: any(each.get("chainOf") for each in rescheduler.logs("audit", record="finished")), "its link")
    assert ("b" in held(plane), plane.removed_apps()) == (True, ["mid", "small"])
    pause(None)

    wait_evicted(plane, *THE_CHAIN)
    assert_all_landed(plane, rescheduler)


def test_two_victims_share_one_room(plane, run):
    scattered_room(plane, o.deployment("left", "1500m"), o.deployment("right", "1500m"))
    rescheduler = run()

    with Readiness(plane) as readiness:
        need(plane)
        wait_evicted(plane, "left", "right", "small", "small")
        assert [node_of(plane, app) for app in ("critical", "left", "right")] == ["a", "b", "b"]
        plane.wait_running("small", 2)
        assert fewest_ready(readiness.records()[SMALL]) == 1
    assert_safe(plane, rescheduler, removed=["left", "right", "small", "small"])


def test_a_commands_hold_is_left_alone_for_as_long_as_it_is_renewed(plane, run):
    def hold(node, pod_uid, seconds):
        now = time.time()
        record = Hold(node, pod_uid, DEFAULT_TAINT_KEY, (node,), (), False, now, now + seconds, owner="make-room")
        annotations, taints = {HOLD_ANNOTATION: write_hold(record)}, [o.taint(DEFAULT_TAINT_KEY, pod_uid)]
        plane.patch("Node", node, {"metadata": {"annotations": annotations}, "spec": {"taints": taints}})

    scattered_room(plane)
    need(plane)
    uid = plane.wait_unschedulable("critical")[0]["metadata"]["uid"]
    hold("a", uid, 2.5 * COMMAND_LAPSE)
    hold("c", "another", -1)
    rescheduler = run("--housekeeping-interval=1s")

    assert "has not renewed it" in rescheduler.wait_log("audit", record="released", node="c")["reason"]
    rescheduler.wait_log("audit", record="waiting", reason="a command is making room for it")
    assert (held(plane), plane.removed) == (["a"], [])

    hold("a", uid, -1)
    wait_evicted(plane, *THE_CHAIN)
    assert_all_landed(plane, rescheduler)
