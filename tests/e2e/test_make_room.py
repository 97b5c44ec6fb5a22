"""`make-room` and `drain --rearrange` hold each room until its pod has taken it."""

import signal
from functools import partial

import pytest

from rescheduler.kube.permissions import Permission
from simulations import objects as o
from simulations.control_plane import starts
from simulations.proxy import matching
from simulations.readiness import Readiness
from simulations.safety import held
from simulations.waiting import wait_for
from tests.e2e.drain_scene import Drain, MakeRoom, assert_clean, fewest_ready, nodes_of
from tests.e2e.rescue_scene import LINGERS, is_eviction, let_go, wait_evicted
from tests.e2e.surge_scene import grant


def two_moves_away(plane, mid=None, **small):
    """mid can leave a only for b, and only if both small pods leave b. model needs all of a."""
    plane.create(*(o.node(name, cpu) for name, cpu in {"a": "4", "b": "3", "c": "1", "d": "1"}.items()))
    plane.arrange({"a": [mid or o.deployment("mid", "3")], "b": [o.deployment("small", "1", replicas=2, **small)]})


def scattered(plane, **web):
    plane.create(o.node("a", "3"), o.node("b", "3"))
    plane.arrange({"a": [o.deployment("web", "1", **web)], "b": [o.pod("bare", "1")]})


def stuck(plane, app="model", cpu="3", **more):
    plane.create(o.deployment(app, cpu, **more))
    wait_for(lambda: [p for p in plane.pods(app) if o.has_condition(p, "PodScheduled", "False")], f"{app} to be stuck")


def assert_tidy(plane):
    assert_clean(plane)
    assert not held(plane)


def test_the_far_end_moves_first_and_no_rival_gets_a_room(plane):
    two_moves_away(plane, o.stateful_set("mid", "3", annotations=LINGERS))
    stuck(plane, cpu="4")
    plane.start_pods(starts.slow(1))

    with Readiness(plane) as readiness:
        run = MakeRoom(plane, "deploy/model")
        wait_evicted(plane, "mid", "small", "small")
        stuck(plane, "rival", "1")
        let_go(plane)
        assert run.wait() == 0
        assert fewest_ready(readiness.records()["Deployment default/small"]) == 1

    assert [pod["metadata"]["labels"]["app"] for pod in plane.removed] == ["small", "small", "mid"]
    assert [nodes_of(plane, app) for app in ("model", "mid", "rival")] == [["a"], ["b"], [""]]
    assert all(o.has_condition(pod, "Ready") for app in ("model", "mid", "small") for pod in plane.pods(app))
    assert [each["victims"][0].get("for") for each in run.records("eviction")] == ["default/mid-0"] * 2 + [None]
    assert "1 of 1 pending pod placed: 3 pods evicted." in run.output
    assert_tidy(plane)


def test_it_stops_before_the_near_end_if_the_far_end_does_not_start(plane):
    two_moves_away(plane)
    stuck(plane, cpu="4")
    plane.start_pods(starts.NEVER_READY, app="small")

    assert MakeRoom(plane, "deploy/model", "--start-timeout=2s").wait() == 1

    assert plane.removed_apps() == ["small"]
    assert_tidy(plane)


def test_it_moves_nobody_more_once_the_pod_has_found_a_node(plane):
    two_moves_away(plane, annotations=LINGERS)
    stuck(plane, cpu="4")

    run = MakeRoom(plane, "deploy/model")
    wait_evicted(plane, "small")
    plane.create(o.node("new", "4"))
    plane.wait_running("model")
    let_go(plane)

    assert (run.wait(), plane.removed_apps()) == (0, ["small"])
    assert_tidy(plane)


def test_a_pod_that_could_preempt_is_let_in_only_once_its_room_is_free(plane):
    plane.create(o.priority_class("high", 10), o.node("a", "4"), o.node("b", "2"))
    plane.arrange({"a": [o.deployment("web", "2", priorityClassName="high", annotations=LINGERS), o.pod("bare", "1")]})
    stuck(plane, priorityClassName="high")

    run = MakeRoom(plane, "deploy/model")
    wait_evicted(plane, "web")
    plane.wait_running("web")
    assert all("rescheduler" not in each.get("key", "") for each in plane.pods("model")[0]["spec"]["tolerations"])
    let_go(plane)

    assert (run.wait(), plane.removed_apps()) == (0, ["web"])


def test_a_victim_that_admission_will_not_let_go_is_planned_around_before_anything_changes(plane, proxy):
    two_moves_away(plane)
    stuck(plane, cpu="4")
    proxy.answer(matching("POST", "/mid-.*/eviction"), 403, times=None)

    run = MakeRoom(plane, "deploy/model", kubeconfig=proxy.kubeconfig)

    assert (run.wait(), plane.removed_apps()) == (1, [])
    assert "is left alone, since its eviction would be refused" in run.output
    assert_tidy(plane)


def test_if_the_toleration_is_refused_the_hold_turns_soft(plane, proxy):
    scattered(plane)
    stuck(plane)
    proxy.answer(matching("PATCH", "/pods/model"), 403, times=None)

    assert MakeRoom(plane, "deploy/model", kubeconfig=proxy.kubeconfig).wait() == 0

    assert (nodes_of(plane, "model"), plane.removed_apps()) == (["a"], ["web"])
    assert_tidy(plane)


def test_with_a_spare_the_only_pod_of_a_workload_stays_up(plane):
    plane.create(o.node("a", "3"), o.node("b", "2500m"))
    plane.arrange({"a": [o.deployment("web", "1")]})
    stuck(plane)

    with Readiness(plane) as readiness:
        assert MakeRoom(plane, "deploy/model", "--surge-all").wait() == 0
        assert fewest_ready(readiness.records()["Deployment default/web"]) == 1

    wait_for(lambda: nodes_of(plane, "web") == ["b"], "one pod of web")
    assert_tidy(plane)


def test_a_second_run_is_refused_and_ctrl_c_lifts_the_hold(plane):
    scattered(plane, annotations=LINGERS)
    stuck(plane)
    first = MakeRoom(plane, "deploy/model")
    wait_evicted(plane, "web")

    second = MakeRoom(plane, "deploy/model")
    assert (second.wait(), held(plane)) == (2, ["a"])
    assert "another make-room is running on a" in second.output

    first.process.send_signal(signal.SIGINT)
    assert first.wait() == 130
    assert_tidy(plane)


def killed_after_an_eviction(plane, proxy, run_class, *words):
    doomed = run_class(plane, *words, kubeconfig=proxy.kubeconfig)
    proxy.after(is_eviction, lambda _: doomed.process.kill())
    assert doomed.wait() == -9
    assert held(plane)


def test_after_kill_9_the_same_command_carries_on_and_the_room_stays_held_meanwhile(plane, proxy):
    scattered(plane)
    stuck(plane)
    killed_after_an_eviction(plane, proxy, MakeRoom, "deploy/model")
    plane.create(o.priority_class("high", 10, preempts=False))
    stuck(plane, "rival", "2", priorityClassName="high")

    assert MakeRoom(plane, "deploy/model").wait() == 0

    assert (plane.removed_apps(), nodes_of(plane, "model"), nodes_of(plane, "rival")) == (["web"], ["a"], [""])
    assert_tidy(plane)


@pytest.mark.parametrize("cut", ["kill", "interrupt", "kill a drain"])
def test_however_it_is_cut_short_an_evicted_pod_gets_its_room(plane, cut):
    two_moves_away(plane, o.stateful_set("mid", "3", annotations=LINGERS))
    stuck(plane, cpu="4")
    start = partial(Drain, plane, "a", "--rearrange") if "drain" in cut else partial(MakeRoom, plane, "deploy/model")
    run = start()
    wait_evicted(plane, "mid", "small", "small")
    stuck(plane, "rival")

    run.process.send_signal(signal.SIGINT if cut == "interrupt" else signal.SIGKILL)
    if "kill" in cut:
        run.wait()
        run = start()
    wait_for(lambda: run.audit_log.exists() and run.records("waiting"), "it to wait for mid", 30)
    let_go(plane)

    assert run.wait() == (130 if cut == "interrupt" else 0)
    assert nodes_of(plane, "mid") == ["b"]
    assert_tidy(plane)


def test_a_victim_whose_landing_is_taken_gets_its_own_node_back(plane):
    plane.create(o.node("a", "4"), o.node("b", "3"))
    plane.arrange({"a": [o.stateful_set("db", "3", annotations=LINGERS)]})
    stuck(plane, cpu="4")

    run = MakeRoom(plane, "deploy/model")
    wait_evicted(plane, "db")
    plane.create(o.deployment("rival", "2"))
    plane.wait_running("rival")
    let_go(plane)

    assert (run.wait(), nodes_of(plane, "db"), nodes_of(plane, "model")) == (1, ["a"], [""])
    assert "0 of 1 pending pod placed" in run.output
    assert_tidy(plane)


def test_a_rerun_that_stops_leaves_no_hold(plane, proxy):
    scattered(plane)
    stuck(plane)
    plane.start_pods(starts.NEVER_READY, app="web")
    killed_after_an_eviction(plane, proxy, MakeRoom, "deploy/model")

    assert MakeRoom(plane, "deploy/model", "--start-timeout=1s").wait() == 1
    assert_tidy(plane)


def three_half_empty_nodes(plane):
    plane.create(*(o.node(name, "3") for name in "ab"), o.node("c", "2"))
    plane.arrange({name: [o.deployment(f"web-{name}", "1")] for name in "ab"})


def test_it_follows_an_ordered_stateful_set_to_its_last_pod(plane):
    three_half_empty_nodes(plane)
    plane.create(o.stateful_set("model", "3", replicas=2))
    wait_for(lambda: plane.pods("model"), "the first pod")

    run = MakeRoom(plane, "sts/model")

    assert (run.wait(), nodes_of(plane, "model")) == (0, ["a", "b"])
    assert "2 of 2 pending pods placed" in run.output


def test_nobody_is_moved_for_the_other_pods_if_the_first_does_not_start(plane):
    three_half_empty_nodes(plane)
    plane.start_pods(starts.NEVER_READY, app="model")
    stuck(plane, replicas=2)

    run = MakeRoom(plane, "deploy/model", "--start-timeout=2s")

    assert (run.wait(), len(plane.removed)) == (1, 1)
    assert "1 of 2 pending pods placed" in run.output


def test_undo_lifts_what_a_killed_run_left(plane, proxy):
    two_moves_away(plane)
    stuck(plane, cpu="4")
    killed_after_an_eviction(plane, proxy, MakeRoom, "deploy/model")

    undo = MakeRoom(plane, "--undo")

    assert (undo.wait(), "Released a, b." in undo.output, plane.removed_apps()) == (0, True, ["small"])
    assert_tidy(plane)


def test_a_missing_right_gets_one_line_before_anything_changes(plane):
    scattered(plane)
    stuck(plane)
    plane.create(o.manifest("v1", "ServiceAccount", "rescheduler", "kube-system"))
    grant(
        plane,
        "sre",
        [*(Permission(verb, "*", "*") for verb in ("get", "list", "watch", "create")), Permission("patch", "nodes")],
    )

    run = MakeRoom(
        plane,
        "deploy/model",
        kubeconfig=plane.kubeconfig_for(plane.service_account_token("kube-system", "rescheduler")),
    )

    assert (run.wait(), plane.removed_apps(), run.output.count("error:")) == (2, [], 1)
    assert "patch pods" in run.output
    assert_tidy(plane)


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_drain_rearranges_only_if_it_is_asked_to(plane, proxy, is_killed):
    two_moves_away(plane)
    blocked = Drain(plane, "a")
    assert (blocked.wait(), plane.removed_apps(), "--rearrange" in blocked.output) == (1, [], True)

    with Readiness(plane) as readiness:
        if is_killed:
            killed_after_an_eviction(plane, proxy, Drain, "a", "--rearrange")
        assert Drain(plane, "a", "--rearrange").wait() == 0
        assert fewest_ready(readiness.records()["Deployment default/small"]) == 1

    assert [pod["metadata"]["labels"]["app"] for pod in plane.removed] == ["small", "small", "mid"]
    assert (nodes_of(plane, "mid"), nodes_of(plane, "small")) == (["b"], ["c", "d"])
    assert_tidy(plane)
