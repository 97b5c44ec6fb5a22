"""How many moves may begin, by what the moves so far have shown."""

from rescheduler.core.execution.trust import Throttle, Trust
from rescheduler.core.plans.move import Move
from tests.core.build import pod

SPARED = [Move(pod(f"web-{index}", 1, "a"), "", "b") for index in range(9)]
BARE = Move(pod("bare", 1, "a", owner=None), "", None, is_waived=True)


def only_replicas(nodes):
    return [Move(pod(f"only{n}-1", 1, "a"), "", node, goes_down=f"only{n}") for n, node in enumerate(nodes)]


def begun(moves, **trust):
    throttle = Throttle(Trust(**trust), None, [move.pod for move in moves], {move.pod.uid: move for move in moves}, [])
    found = []
    for move in moves:
        if not throttle.is_shut and throttle.admits(move):
            throttle.begin(move)
            found.append(move)
    return found


def test_each_success_makes_room_for_two_more_unless_a_replacement_is_failing():
    assert [len(begun(SPARED, proven=proven)) for proven in (0, 1, 4)] == [1, 3, 9]
    assert begun(SPARED, proven=4, is_shaken=True) == begun(SPARED, proven=0, unexplained=1) == []


def test_an_only_replica_waits_for_the_pods_that_can_be_spared():
    assert begun([SPARED[0], *only_replicas("b")], proven=9) == SPARED[:1]


def test_only_replicas_earn_their_own_trust_and_try_each_node_with_one_pod():
    good = {"proven": 99, "good_nodes": frozenset("b")}
    assert [len(begun(only_replicas("bbbb"), risked=risked, **good)) for risked in (0, 1, 3)] == [1, 2, 4]
    assert [move.lands_on for move in begun(only_replicas("ccbdd"), risked=9, **good)] == ["c", "b", "d"]


def test_a_pod_that_is_gone_for_good_waits_for_the_first_success():
    [only] = only_replicas("b")
    assert [BARE in begun([only, BARE], proven=proven) for proven in (0, 1)] == [False, True]
    assert begun([BARE], proven=0) == [BARE]
