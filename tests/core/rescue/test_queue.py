"""When a stuck pod is planned for, and which changes wake it."""

from dataclasses import replace

import pytest

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME, Taint
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY, Policy
from rescheduler.core.planner.room import plan_for
from rescheduler.core.rescue.machine import Ending
from rescheduler.core.rescue.queue import Queue
from rescheduler.core.rescue.waits import WaitsFor
from rescheduler.core.rescue.wakeups import ChangeKind, wakeup_for, wakeups_awaited
from tests.core.build import NOW, budget, critical, near, node, pod
from tests.core.rescue.rescues import POD, a_rescue

AGENT = critical(1000, "agent", kind="DaemonSet", node_selector={HOSTNAME: "n0"})
NODES = [node(f"n{index}", 2000) for index in range(10)]
KEPT = [pod(f"kept-{index}", 2000, f"n{index}", marks=Mark.DO_NOT_EVICT) for index in range(10)]


def queue_of(*pods, pending_for=0):
    queue = Queue(pending_for)
    queue.update(pods)
    return queue


def due_at(queue, now=NOW):
    return max(queue.next_due(queue, now)[1], *(stuck.not_before for stuck in queue))


def retrying(queue, *pods):
    """Put these pods to sleep, and wake them again."""
    for each in pods:
        queue.sleep(queue.get(each.uid), [(ChangeKind.ROOM, None)], 300, NOW - 10)
    queue.wake(ChangeKind.ROOM, "a")


def test_pods_come_in_order():
    queue = queue_of(POD, AGENT)
    assert queue.next_due(queue, NOW)[0].pod == POD
    assert queue.update([AGENT, critical(1, "new")]) == [critical(1, "new")]


def test_an_autoscaler_gets_its_turn_unless_a_new_node_could_not_help():
    assert due_at(queue_of(POD, pending_for=45)) == NOW + 46
    assert due_at(queue_of(AGENT, pending_for=45)) == NOW


HELD = replace(NODES[0], taints=(Taint(DEFAULT_TAINT_KEY, "uid"),), hold_record="{}")
CHANGES = {
    # name: before, after, whether it wakes a pod that may run anywhere, and one that is tied to n0
    "a pod left n0": (KEPT[0], None, True, True),
    "a pod left n1": (KEPT[1], None, True, False),
    "a pod on n0 lost its protection": (KEPT[0], replace(KEPT[0], marks=Mark.NONE), True, True),
    "a pod with anti-affinity left n1": (pod("shy", 1, "n1", anti_affinity=near("agent")), None, True, True),
    "a pod was created": (None, pod("new", 1), False, False),
    "a pod was bound": (pod("new", 1), pod("new", 1, "n0"), False, False),
    "a node came": (None, node("new", 1), True, True),
    "a node was held": (NODES[0], HELD, False, False),
    "a budget loosened": (budget("web", 0), budget("web", 1), True, True),
    "a budget was deleted": (budget("web", 0), None, True, True),
    "a budget tightened": (budget("web", 1), budget("web", 0), False, False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_blocked_pod_sleeps_until_something_could_help(change):
    before, after, *expected = CHANGES[change]
    woken = []
    for pending in (POD, AGENT):
        cluster, queue = Cluster([*NODES, *KEPT, pending]), queue_of(pending)
        plan = plan_for(pending, cluster, Policy(), NOW)
        queue.sleep(queue.get(pending.uid), wakeups_awaited(plan, cluster, Policy()), 300, NOW)
        if wakeup := wakeup_for(before, after, Policy()):
            queue.wake(*wakeup)
        woken.append(due_at(queue))
    assert woken == [NOW + (1 if wakes else 300) for wakes in expected]


def test_a_pod_never_planned_for_goes_before_a_retry_of_any_priority():
    humble = critical(1, "humble", priority=0)
    queue = queue_of(POD, humble)
    retrying(queue, POD)
    assert queue.next_due(queue, NOW)[0].pod == humble


def test_retries_together_take_a_tenth_of_the_time_and_each_priority_gets_its_turn():
    many, few = [critical(size, f"big-{size}") for size in range(1, 151)], critical(1, "few", priority=0)
    queue, now, turns = queue_of(*many, few), NOW, []
    retrying(queue, *many, few)
    while len(turns) < 10:
        stuck, now = queue.next_due(queue, now)
        if stuck:
            now += 0.5
            queue.sleep(stuck, [(ChangeKind.ROOM, None)], 300, now)
            queue.rest_after(stuck, 0.5, now)
            queue.wake(ChangeKind.ROOM, "a")
            turns.append(stuck.pod.name)
    assert turns[:6] == ["big-1", "few", "big-2", "few", "big-3", "few"]
    assert now - NOW == 9 * 5 + 0.5


@pytest.mark.parametrize(("waits_for", "due"), [(WaitsFor.HOLD, NOW), (None, NOW + 18)])
def test_a_lifted_hold_is_no_retry_for_the_pod_that_waited_for_it(waits_for, due):
    queue = queue_of(POD)
    stuck = queue.get(POD.uid)
    stuck.waits_for = waits_for
    queue.sleep(stuck, [(ChangeKind.HOLD, "a")], 300, NOW)
    queue.rest_after(stuck, 2, NOW)
    assert not queue.wake(ChangeKind.HOLD, "b")
    assert queue.wake(ChangeKind.HOLD, "a")
    assert due_at(queue) == due


def test_pods_are_alike_if_only_their_names_differ():
    first, twin = critical(1000, "dns-1"), critical(1000, "dns-2")
    queue = queue_of(first, critical(999, "dns-3"), critical(1000, "logs-1"), twin)
    assert [each.pod for each in queue.alike_behind(queue.get(first.uid), NOW)] == [twin]
    assert queue.alike_behind(queue.get(twin.uid), NOW) == []


def test_a_new_pod_like_a_blocked_one_is_only_a_retry():
    queue = queue_of(critical(1000, "dns-1"))
    queue.get("dns-1").blocked = "budget"
    queue.update([critical(1000, "dns-1"), critical(1000, "dns-2"), critical(1000, "logs-1")])
    assert [queue.get(uid).is_retry for uid in ("dns-2", "logs-1")] == [True, False]


def test_a_pod_that_is_no_longer_stuck_is_forgotten():
    queue = queue_of(POD)
    queue.sleep(queue.get(POD.uid), [(ChangeKind.ROOM, None)], 300, NOW)
    queue.update([])
    assert not queue.wake(ChangeKind.ROOM, "a")


def test_a_pod_behind_one_that_was_expected_to_take_the_room_wakes_when_that_one_goes():
    queue = queue_of(POD, AGENT)
    queue.get(POD.uid).expected = a_rescue().plan
    queue.sleep(queue.get(AGENT.uid), [(ChangeKind.ROOM, "a")], 300, NOW)
    assert list(queue.expected_ahead_of(queue.get(AGENT.uid))) == [a_rescue().plan]
    assert list(queue.expected_ahead_of(queue.get(POD.uid))) == []
    queue.update([AGENT])
    assert due_at(queue) == NOW + 1


def test_failures_back_off_and_a_mispredicted_node_is_avoided():
    queue, waits = queue_of(POD), []
    for _ in range(8):
        queue.learn_from(replace(a_rescue(), ending=Ending.REFUSED, refused=("web-1",)), NOW)
        waits.append(due_at(queue) - NOW)
    assert (waits, queue.get(POD.uid).refused_victims) == ([1, 2, 4, 8, 16, 32, 60, 60], {"web-1"})

    queue = queue_of(POD)
    queue.learn_from(replace(a_rescue(), ending=Ending.MISPREDICTED), NOW)
    assert (due_at(queue), queue.get(POD.uid).avoided) == (NOW + 30, {"a": NOW + 600})
