"""`kill -9` once the API server has taken a write of a drain. `simulations.executor` kills it at every other step."""

import signal

import pytest

from simulations import objects as o
from simulations.proxy import matching
from simulations.waiting import wait_for
from tests.e2e.drain_scene import Drain, assert_clean, claimed, copies, cordoned, nodes_of
from tests.e2e.rescue_scene import fill, is_eviction
from tests.e2e.surge_scene import (
    PLANE,
    UNREADY,
    History,
    autoscaler,
    floor,
    is_taken,
    make_ready,
    opted_in,
    size,
    turning,
    wait_spare,
    web_on_a,
)

pytestmark = PLANE


def record(request):
    """The text of the record that a request writes, "removed" if it removes it, and otherwise nothing."""
    annotations = request.body["metadata"].get("annotations", {}) if matching("PATCH", "/nodes/")(request) else {}
    return "".join(text or "removed" for text in annotations.values())


WRITES = {
    "cordon": lambda request: bool(record(request)),
    "floor up": turning("/horizontalpodautoscalers/", 2),
    # A read counts too: the autoscaler may follow its raised floor first, and leave the drain nothing to write.
    "scale up": lambda request: request.path.endswith("/scale"),
    "eviction": is_eviction,
    "floor down": turning("/horizontalpodautoscalers/", 1),
    "scale down": turning("/scale$", 1),
    "release": lambda request: record(request) == "removed",
}


@pytest.fixture
def killed_after(plane, proxy):
    def crash(write):
        web_on_a(plane)
        plane.create(autoscaler())
        history, doomed = History(plane), Drain(plane, "a", "--surge", kubeconfig=proxy.kubeconfig)
        proxy.after(WRITES[write], lambda _: is_taken(plane, write) and doomed.process.kill(), times=None)
        assert doomed.wait() == -9
        return history

    return crash


def assert_whole(plane, history):
    wait_for(lambda: len(plane.pods("web")) == 1, "one pod of web")
    assert (history.replay()[0], size(plane), floor(plane)) == (1, 1, 1)
    assert_clean(plane)


@pytest.mark.parametrize("write", ["floor up", "eviction", "floor down", "release"])
def test_the_same_command_carries_on(plane, killed_after, write):
    history = killed_after(write)
    assert Drain(plane, "a", "--surge").wait() == 0
    assert_whole(plane, history)
    assert (nodes_of(plane, "web"), cordoned(plane)) == (["b"], ["a"])


@pytest.mark.parametrize("write", ["cordon", "scale down"])
def test_undo_puts_back_sizes_and_cordons(plane, killed_after, write):
    history = killed_after(write)
    assert Drain(plane, "a", "--undo").wait() == 0
    assert_whole(plane, history)
    assert cordoned(plane) == []


@pytest.mark.parametrize("deleted", ["a", "the one with the copy"])
def test_a_surge_is_undone_whichever_node_is_deleted(plane, killed_after, deleted):
    killed_after("scale up")
    [with_copy] = copies(plane)
    plane.kubectl("delete", "node", "a" if deleted == "a" else with_copy)

    assert Drain(plane, "a", "--undo").wait() == 0
    assert (size(plane), floor(plane), claimed(plane), copies(plane)) == (1, 1, [], [])


def test_any_undo_names_a_deleted_node_whose_surge_is_left(plane, killed_after):
    killed_after("scale up")
    plane.kubectl("delete", "node", "a")

    undo = Drain(plane, "b", "--undo")

    assert (undo.wait(), undo.output.endswith("rescheduler drain --undo a"), size(plane)) == (0, True, 2)
    assert "No workload is left" not in undo.output


def test_undo_refuses_a_node_that_never_was(plane):
    plane.create(o.node("a", "1"))
    drain = Drain(plane, "typo", "--undo")
    assert (drain.wait(), "there is no node typo" in drain.output) == (2, True)


def test_a_dead_drains_spare_does_not_block_the_next_by_taking_the_only_room(plane, proxy):
    plane.create(o.budget("web", minAvailable=1))
    fill(plane, {"a": [opted_in(o.deployment("web", "2"))], "b": []})
    history, doomed = History(plane), Drain(plane, "a", "--surge", kubeconfig=proxy.kubeconfig)
    proxy.after(WRITES["scale up"], lambda _: is_taken(plane, "scale up") and doomed.process.kill(), times=None)
    assert doomed.wait() == -9
    plane.wait_running("web", 2)

    assert Drain(plane, "a", "--surge").wait() == 0
    assert (history.replay()[0], nodes_of(plane, "web"), size(plane)) == (1, ["b"], 1)


def test_a_dead_drains_spare_stays_until_its_eviction_has_arrived(plane, proxy):
    fill(plane, {"a": [opted_in(o.deployment("web", annotations={o.READY_SECONDS: "2"}))], "b": []})
    [old] = plane.wait_running("web", 1)
    history, sent = History(plane), proxy.hang(is_eviction)
    doomed = Drain(plane, "a", "--surge", kubeconfig=proxy.kubeconfig)
    wait_for(lambda: sent.hits, "the eviction")
    doomed.process.kill()
    undo = Drain(plane, "a", "--undo")
    wait_for(lambda: "waiting_for_eviction" in undo.audit_log.read_text() if undo.audit_log.exists() else False, "it")

    plane.kubectl("delete", "pod", old["metadata"]["name"], "--wait=false")

    assert undo.wait() == 0
    assert (history.replay()[0], nodes_of(plane, "web"), size(plane)) == (1, ["b"], 1)


def test_a_drain_that_wakes_up_leaves_its_successors_spare_alone(plane):
    web_on_a(plane, annotations=UNREADY)
    asleep = Drain(plane, "a", "--surge")
    first = wait_spare(plane)["metadata"]["name"]
    asleep.process.send_signal(signal.SIGSTOP)
    successor = Drain(plane, "a", "--surge")
    wait_for(lambda: first not in (each["metadata"]["name"] for each in plane.pods("web")), "the first spare to go")
    spare = wait_spare(plane)

    asleep.process.send_signal(signal.SIGCONT)

    assert (asleep.wait(), "Scaled up" in asleep.output, size(plane)) == (1, False, 2)
    make_ready(plane, spare)
    assert (successor.wait(), nodes_of(plane, "web"), size(plane)) == (0, ["b"], 1)
    assert_clean(plane)
