"""Room for all the pods of a group, under the chart's roles and admission policies."""

import time

import pytest

from simulations import objects as o
from simulations.proxy import FaultProxy
from simulations.safety import held
from simulations.waiting import wait_for
from tests.e2e.chain_scene import install_account, wait_policies
from tests.e2e.drain_scene import MakeRoom, assert_clean, nodes_of
from tests.e2e.fault_scene import ALONE, HARD, assert_safe, wait_exit
from tests.e2e.rescue_scene import LINGERS, is_eviction, let_go, wait_evicted

JOB_SET = {"jobset.sigs.k8s.io/jobset-name": "train"}
CRITICAL = {"namespace": "kube-system", "priorityClassName": "rescheduler-critical"}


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


def two_nodes_nearly_free(plane, **more):
    """Each replacement would fit on the other's node, and would rather go there than to c."""
    plane.create(o.gentle_class(), o.node("a", "4"), o.node("b", "4"), o.node("c", "2"))
    plane.arrange({"a": [o.deployment("small", "1", **more)], "b": [o.deployment("web", "1", **more)]})


def assert_all_run(plane):
    plane.wait_running("train", 2)
    wait_for(lambda: nodes_of(plane, "small") + nodes_of(plane, "web") == ["c", "c"], "the replacements")
    assert nodes_of(plane, "train") == ["a", "b"]


@pytest.mark.parametrize("flags", [(), (HARD,)])
def test_every_node_is_held_before_the_first_eviction(plane, proxy, run, flags):
    two_nodes_nearly_free(plane)
    rescheduler, holds = run(*flags), []
    proxy.before(is_eviction, lambda _: holds.append(held(plane)))

    plane.create(o.job("train", "4", replicas=2, labels=JOB_SET, **CRITICAL))

    assert_all_run(plane)
    assert rescheduler.wait_log("audit", record="finished")["outcome"] == "placed"
    assert holds == [["a", "b"]]
    assert sorted(each["node"] for each in rescheduler.wait_log("audit", record="planned")["group"]) == ["a", "b"]
    assert_safe(plane, rescheduler, removed=["small", "web"])


def test_nobody_is_evicted_until_the_last_member_is_there(plane, run):
    def member(name):
        declared = {"leaderworkerset.sigs.k8s.io/size": "2"}
        labels = {"leaderworkerset.sigs.k8s.io/group-key": "x", "app": "train"}
        return o.pod(name, "4", labels=labels, annotations=declared, **CRITICAL)

    two_nodes_nearly_free(plane)
    rescheduler = run()
    plane.create(member("leader"))
    assert rescheduler.wait_log("audit", record="blocked")["outcome"] == "group_incomplete"
    assert plane.removed_apps() == []

    plane.create(member("worker"))

    assert_all_run(plane)
    assert_safe(plane, rescheduler, removed=["small", "web"])


@pytest.mark.parametrize("flags", [(), (HARD,)])
def test_the_next_leader_finishes_the_rescue_of_a_group(plane, proxy, run, flags):
    two_nodes_nearly_free(plane, annotations=LINGERS)
    doomed = run(*flags)
    proxy.after(is_eviction, lambda _: doomed.kill())
    plane.create(o.job("train", "4", replicas=2, labels=JOB_SET, **CRITICAL))
    assert (wait_exit(doomed), held(plane)) == (-9, ["a", "b"])

    successor = run(*flags)
    wait_evicted(plane, "small", "web")
    let_go(plane)

    assert_all_run(plane)
    assert_safe(plane, doomed, successor, removed=["small", "web"])


def test_make_room_for_one_member_places_the_whole_group_the_largest_first(plane):
    plane.create(o.node("a", "6"), o.node("b", "4"), o.node("c", "5"))
    plane.arrange({"a": [o.deployment("small", "3")], "b": [o.deployment("web", "1")], "c": [o.pod("bare", "1500m")]})
    plane.create(
        o.node("d", "1"), *(o.job(name, cpu, labels=JOB_SET) for name, cpu in {"big": "6", "mid": "4"}.items())
    )
    wait_for(lambda: plane.pods("big") and plane.pods("mid"), "the members")

    command = MakeRoom(plane, "job/mid")

    assert (command.wait(), nodes_of(plane, "big"), nodes_of(plane, "mid")) == (0, ["a"], ["b"])
    assert "2 of 2 pending pods placed: 2 pods evicted." in command.output
    assert not held(plane)
    assert_clean(plane)


def test_a_small_member_is_kept_out_of_a_larger_ones_place_where_no_nomination_does_that(plane, run):
    plane.create(o.priority_class("high", 10), o.node("a", "4"), o.node("b", "2"), o.node("c", "1"))
    peers = {"priorityClassName": "high"}  # the members may preempt, and so get no nomination
    on_a = [o.deployment("small", "2", **peers), o.deployment("slow", "2", annotations=LINGERS, **peers)]
    plane.arrange({"a": on_a, "b": [o.deployment("web", "2", annotations=LINGERS, **peers)]})
    critical = {"namespace": "kube-system", "annotations": {"rescheduler.io/critical": "true"}, **peers}
    plane.create(*(o.job(name, cpu, labels=JOB_SET, **critical) for name, cpu in {"big": "4", "mid": "2"}.items()))
    wait_for(lambda: plane.pods("big") and plane.pods("mid"), "the members")

    rescheduler = run()
    wait_evicted(plane, "slow", "small", "web")
    wait_for(lambda: len(plane.pods("small")) == 1, "the quick victim to be gone")
    time.sleep(2)  # the scheduler's backoff
    let_go(plane)

    assert rescheduler.wait_log("audit", record="finished")["outcome"] == "placed"
    assert (nodes_of(plane, "big"), nodes_of(plane, "mid")) == (["a"], ["b"])


def test_make_room_stops_and_lifts_its_holds_if_a_member_is_deleted(plane):
    two_nodes_nearly_free(plane, annotations=LINGERS)
    plane.create(*(o.pod(name, "4", labels=JOB_SET) for name in ("one", "two")))

    command = MakeRoom(plane, "one")
    wait_for(lambda: plane.removed, "the first eviction")
    plane.delete("Pod", "two", grace=0)

    assert (command.wait(), held(plane)) == (1, [])
    assert "default/two was deleted" in command.output
