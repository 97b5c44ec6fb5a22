"""`drain --scale-up`, beside a stand-in autoscaler."""

import signal

import pytest

from rescheduler.kube.permissions import Permission
from simulations import objects as o
from simulations.autoscaler import AT_ITS_LIMIT, Autoscaler, NodeGroup
from simulations.control_plane import starts
from simulations.drains import kills, scale_ups
from simulations.waiting import wait_for
from tests.cli.asking import ask
from tests.e2e.drain_scene import Drain, assert_clean, cordoned, nodes_of
from tests.e2e.rescue_scene import fill
from tests.e2e.surge_scene import History, grant, opted_in, size

SEEDS = (0, 3, 6)  # between them: a zonal disk, spread, a selector on a host's name, and a full group


def full(plane):
    fill(plane, {"a": [o.deployment("web", "2")], "b": [o.deployment("other", "2")]})


def assert_no_placeholder(plane):
    for kind in "Pod", "Job", "PriorityClass":
        wait_for(lambda kind=kind: not plane.items(kind, labels="rescheduler.io/placeholder"), f"each {kind} to go")
    assert_clean(plane)


def test_generated_drains_get_their_room_first(plane):
    ended = scale_ups.drain_all(plane, [scale_ups.pool(seed) for seed in SEEDS], timeout=60)
    assert [fault for _, faults in ended.values() for fault in faults] == []
    assert {code for code, _ in ended.values()} == {0, 1}


def test_a_new_node_is_kept_until_the_drain_reaches_it(plane):
    plane.create(o.budget("web", minAvailable=2))
    fill(plane, {"a": [opted_in(o.deployment("web", "1", replicas=2))]})
    plane.create(o.namespace("strict", {o.POD_SECURITY: "restricted"}))
    plane.start_pods(starts.slow(5), app="web")
    group, history = NodeGroup("pool", "1"), History(plane)
    with Autoscaler(plane, [group], idle=2):
        assert Drain(plane, "a", "--scale-up", "--surge", "--placeholder-namespace=strict").wait() == 0

    assert (nodes_of(plane, "web"), group.removed) == (["pool-new0", "pool-new1"], [])
    assert (history.replay()[0], size(plane)) == (2, 2)
    assert_no_placeholder(plane)


def test_if_no_node_comes_nobody_is_evicted_and_the_autoscaler_is_quoted(plane):
    full(plane)
    with Autoscaler(plane, [NodeGroup("pool", most=0)]):
        drain = Drain(plane, "a", "--scale-up", "--scale-up-timeout=4s")
        assert (drain.wait(), nodes_of(plane, "web"), cordoned(plane)) == (1, ["a"], [])
    assert f"cluster-autoscaler says: NotTriggerScaleUp: {AT_ITS_LIMIT}" in drain.output
    assert_no_placeholder(plane)


def test_ctrl_c_removes_the_placeholders_and_undo_those_of_a_killed_run(plane):
    full(plane)
    for number, code in (signal.SIGINT, 130), (signal.SIGKILL, -9):
        drain = Drain(plane, "a", "--scale-up")
        (job,) = wait_for(lambda: plane.items("Job"), "a placeholder")
        assert (job["spec"]["activeDeadlineSeconds"], job["spec"]["ttlSecondsAfterFinished"]) == (960, 0)
        drain.process.send_signal(number)
        assert drain.wait() == code
        assert code > 0 or Drain(plane, "a", "--undo").wait() == 0
        assert cordoned(plane) == []
        assert_no_placeholder(plane)


def test_after_a_kill_the_same_command_carries_on(plane):
    last, faults = kills.scale_up(plane, 4)
    assert (last.path.endswith("/jobs"), faults) == (True, [])


def test_a_refused_placeholder_and_a_missing_right_each_get_one_line_before_anything_changes(plane):
    full(plane)
    plane.create(o.namespace("small"), o.limit_range("small", max={"cpu": "1"}))
    plane.create(o.manifest("v1", "ServiceAccount", "rescheduler", "kube-system"))
    reads = (Permission(verb, "*", "*") for verb in ("get", "list", "watch"))
    grant(plane, "drainer", [*reads, Permission("patch", "nodes"), Permission("create", "*", "*")])
    narrow = plane.kubeconfig_for(plane.service_account_token("kube-system", "rescheduler"))

    for kubeconfig, cause in (plane.kubeconfig, "maximum cpu usage"), (narrow, "delete jobs.batch in small"):
        answer = ask("drain", "a", "--scale-up", "--placeholder-namespace=small", "--kubeconfig", kubeconfig)
        [error] = [line for line in answer.err.splitlines() if not line.startswith("settings:")]
        assert (answer.code, cause in error, cordoned(plane)) == (2, True, []), error
    assert_no_placeholder(plane)


@pytest.mark.parametrize("limits", [[], [o.budget("web", minAvailable=1)]], ids=["an only pod", "a pinned one"])
def test_it_asks_for_all_the_room_that_a_spare_needs_where_a_replacement_could_preempt(plane, limits):
    plane.create(o.priority_class("low", -1), *limits)
    fill(
        plane,
        {
            "a": [o.deployment("web", "2")],
            "b": [o.deployment("filler", "100m", priorityClassName="low"), o.deployment("other", "1")],
        },
    )
    plane.start_pods(starts.slow(1), app="web")
    history = History(plane)
    with Autoscaler(plane, [NodeGroup("pool")], idle=30):
        assert Drain(plane, "a", "--scale-up", "--surge-all").wait() == 0
    assert (history.replay()[0], size(plane), nodes_of(plane, "filler")) == (1, 1, ["b"])
