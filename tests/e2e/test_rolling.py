"""`drain --replace --exec`: a rolling reboot, where the test plays the machines."""

import signal
import time

import pytest

from simulations import objects as o
from simulations.control_plane import starts
from simulations.drains import kills
from simulations.waiting import wait_for
from tests.e2e.drain_scene import Drain, assert_clean, cordoned, nodes_of
from tests.e2e.rescue_scene import fill
from tests.e2e.surge_scene import History


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "restarted").touch()
    return path


def roll(plane, command, *flags):
    return Drain(plane, "a", "b", "--replace", f"--exec={command}", "--restart-wait=0s", *flags)


def pair(plane):
    web = o.deployment("web", "1", replicas=2)
    fill(plane, {"a": [web], "b": [web]})


def annotated(plane):
    return [each["metadata"]["name"] for each in plane.items("Node") if each["metadata"].get("annotations")]


def boot(plane, name):
    plane.patch("Node", name, {"status": {"nodeInfo": {"bootID": "next"}}}, subresource="status")


def test_a_node_is_uncordoned_only_once_it_has_gone_down_and_come_back(plane, log):
    pair(plane)
    plane.start_pods(starts.slow(1))
    history, run = History(plane), roll(plane, f"echo $NODE >> {log}", "--restart-wait=1m")
    for turn, name in enumerate("ab", start=1):
        wait_for(lambda turn=turn: len(log.read_text().split()) == turn, "the command")
        wait_for(lambda name=name: f"for {name} to be back" in run.output, "the wait")
        assert (cordoned(plane), name in nodes_of(plane, "web")) == ([name], False)
        plane.set_node_ready(name, False)
        boot(plane, name)
        time.sleep(1.5)  # longer than it takes to look again
        assert cordoned(plane) == [name]
        plane.set_node_ready(name, True)

    assert (run.wait(), history.replay()[0], cordoned(plane), annotated(plane)) == (0, 1, [], [])
    assert ("1 of 2 nodes done" in run.output, "DONE 2 of 2 nodes" in run.output) == (True, True)


def test_a_node_whose_kubelet_renews_no_lease_is_not_back_although_it_is_ready(plane, log):
    pair(plane)
    spec = {"holderIdentity": "a", "renewTime": "2026-01-01T00:00:00.000000Z"}
    plane.create(o.manifest("coordination.k8s.io/v1", "Lease", "a", "kube-node-lease", spec=spec))

    run = roll(plane, f"echo $NODE >> {log}", "--wait-timeout=3s")

    assert (run.wait(), log.read_text(), cordoned(plane)) == (1, "a\n", ["a"])
    assert "a is not back within --wait-timeout" in run.output
    boot(plane, "a")
    assert (roll(plane, f"echo $NODE >> {log}").wait(), log.read_text()) == (0, "a\nb\n")


def test_a_failed_command_leaves_its_node_cordoned_and_the_next_run_repeats_no_other(plane, log, tmp_path):
    pair(plane)
    command = f"echo $NODE >> {log}; test $NODE = a -o -e {tmp_path}/mended"
    failed = roll(plane, command)
    assert (failed.wait(), cordoned(plane), nodes_of(plane, "web")) == (1, ["b"], ["a", "a"])
    assert "the command for b exited with 1" in failed.output

    (tmp_path / "mended").touch()
    assert (roll(plane, command).wait(), log.read_text().split()) == (0, ["a", "b", "b"])
    assert (cordoned(plane), annotated(plane)) == ([], [])


def test_a_pod_that_can_run_only_on_its_node_is_back_before_the_next_node_goes(plane, log):
    fill(plane, {name: [o.deployment(f"on-{name}", nodeSelector={o.HOST: name})] for name in "ab"})
    blocked = roll(plane, "true")
    assert (blocked.wait(), "--max-stranded=1" in blocked.output, "=2" in blocked.output) == (1, True, False)

    plane.start_pods(starts.NO_IMAGE, app="on-a")
    run = roll(plane, f"echo $NODE >> {log}", "--max-stranded=1", "--start-timeout=3s")
    assert (run.wait(), plane.removed_apps(), log.read_text()) == (1, ["on-a"], "a\n")
    assert "Deployment default/on-a did not recover" in run.output
    assert (Drain(plane, "a", "b", "--undo").wait(), annotated(plane)) == (0, [])


def test_a_signal_lets_the_command_finish_and_a_second_run_meanwhile_is_refused(plane, log, tmp_path):
    pair(plane)
    command = f"echo $NODE >> {log}; until test -e {tmp_path}/go; do sleep 0.1; done"
    run = roll(plane, command)
    wait_for(log.read_text, "the command")
    second = roll(plane, command)
    assert (second.wait() != 0, "another drain is running on a" in second.output) == (True, True)

    run.process.send_signal(signal.SIGTERM)
    wait_for(lambda: "for the command for a to end" in run.output, "it to say so")
    (tmp_path / "go").touch()
    assert run.wait() == 130
    assert (roll(plane, command).wait(), log.read_text()) == (0, "a\nb\n")
    assert_clean(plane)


def test_a_kill_while_the_records_are_removed_repeats_no_node(plane):
    last, faults = kills.rolling(plane, 21)
    assert (last.body["metadata"]["annotations"], faults) == ({"rescheduler.io/roll": None}, [])


def test_with_a_selector_a_relabelled_node_stays_in_the_run_and_a_new_one_is_left_out(plane, log):
    plane.create(*(o.node(name, labels={"version": "old"}) for name in "abc"))
    plane.set_node_ready("c", False)
    words = "-l", "version=old", "--replace", f"--exec=echo $NODE >> {log}", "--restart-wait=0s", "--wait-timeout=2s"
    assert (Drain(plane, *words).wait(), cordoned(plane)) == (1, ["c"])  # b was in its wave

    plane.patch("Node", "c", {"metadata": {"labels": {"version": "new"}}})
    plane.create(o.node("d", labels={"version": "old"}))
    assert (Drain(plane, *words).wait(), cordoned(plane)) == (1, ["c"])
    plane.set_node_ready("c", True)
    assert (Drain(plane, *words).wait(), log.read_text().split(), annotated(plane)) == (0, ["a", "b", "c"], [])


def test_a_run_that_skips_a_blocked_node_is_over_so_that_the_next_begins_afresh(plane, log):
    fill(plane, {"a": [o.pod("bare")], "b": []})
    assert [roll(plane, f"echo $NODE >> {log}", "--skip-blocked").wait() for _ in range(2)] == [1, 1]
    assert (log.read_text().split(), annotated(plane), plane.removed) == (["b", "b"], [], [])
