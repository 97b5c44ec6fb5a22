"""Where a victim has no place, further pods move so that it has."""

import math
from dataclasses import replace

import pytest

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.policy import Policy, Prefer
from rescheduler.core.planner.room import plan_in_steps
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.steps import to_the_end
from rescheduler.core.plans.world import OtherRescues, World
from tests.core.build import GPU, NOW, TOLERATES_ALL, budget, critical, node, plan, pod, victims

DNS = critical(4000, node_selector={HOSTNAME: "a"})
CHAIN = ["mid-0", "small-1", "small-2"]


def two_moves_away(mid=None, small=None):
    """mid can leave a only for b, and only if both small pods leave b."""
    nodes = [node("a", 4000), node("b", 3000), node("c", 1000), node("d", 1000)]
    smalls = [pod(f"small-{index}", 1000, "b", **(small or {})) for index in (1, 2)]
    return [*nodes, pod("mid-0", 3000, "a", **(mid or {})), *smalls]


def planned(goal, values, **world):
    return to_the_end(plan_in_steps(goal, World(Cluster([*goal.place, *values]), Policy(), NOW, **world)))


def test_the_critical_pods_own_victim_goes_first_and_the_rest_is_left_to_a_link():
    found = plan(DNS, *two_moves_away())

    told = [(each.pod.name, each.makes_room_for and each.makes_room_for.name, each.after) for each in found.moves]
    assert told == [("mid-0", None, ()), ("small-1", "mid-0", ()), ("small-2", "mid-0", ())]
    assert ([each.lands_on for each in found.moves], found.holds, found.rooms) == (["b", "c", "d"], ("a",), ["b"])
    assert victims(found.for_a_rescue()) == ["mid-0"]
    assert found.runner_up.lost_because == "it strands 1 victim, not 0"


@pytest.mark.parametrize(("mid", "policy"), [({"kind": "StatefulSet"}, {}), ({}, {"max_stranded": 0})])
def test_a_victim_that_must_not_be_stranded_sees_its_room_free_first(mid, policy):
    found = plan(DNS, *two_moves_away(mid), **policy)

    assert [each.pod.name for each in found.moves] == ["small-1", "small-2", "mid-0"]
    assert (found.moves[-1].after, found.for_a_rescue()) == (("small-1", "small-2"), found)


@pytest.mark.parametrize(
    ("small", "more", "policy"),
    [
        ({"marks": Mark.DO_NOT_EVICT}, [], {}),
        ({"priority": 5}, [], {}),
        ({"tolerations": TOLERATES_ALL}, [], {}),
        ({}, [budget("small", 1, healthy=2, desired=1, expected=2)], {}),
        ({}, [pod("rest-1", 500, "d", marks=Mark.DO_NOT_EVICT)], {}),
        ({}, [], {"max_victims": 2}),
        ({}, [], {"prefer": Prefer.FEWEST}),
    ],
    ids=["protected", "higher priority", "tolerates the hold", "budget", "would be stranded", "limit", "fewest"],
)
def test_no_chain_goes_past_a_rule(small, more, policy):
    assert victims(plan(DNS, *two_moves_away(small=small), *more, **policy)) == ["mid-0"]


def test_a_chain_keeps_to_its_share_of_the_cap_and_off_the_nodes_of_other_rescues():
    goal = Goal.rescuing(DNS, Policy(), NOW)
    assert victims(planned(replace(goal, chain_limit=3), two_moves_away())) == CHAIN
    assert victims(planned(replace(goal, chain_limit=2), two_moves_away())) == ["mid-0"]
    assert victims(planned(goal, two_moves_away(), others=OtherRescues(held=["b"]))) == ["mid-0"]


def test_no_chain_makes_the_critical_pod_wait_for_a_slower_victim():
    anywhere, quick = critical(4000), [node("e", 4000), pod("quick-1", 4000, "e", grace_period=5)]
    assert victims(plan(anywhere, *two_moves_away({"grace_period": 5}), *quick)) == CHAIN
    slow = plan(
        anywhere,
        *two_moves_away({"grace_period": 25}),
        node("e", 4000),
        pod("quick-1", 2000, "e", grace_period=5, node_selector={HOSTNAME: "e"}),
    )
    assert victims(slow) == ["quick-1"]


def test_a_chain_may_begin_with_other_victims_than_the_plan_that_strands():
    def gpus(name, count, on):
        return pod(name, 1, on, more={GPU: count})

    nodes = [node(name, 100, more={GPU: size}) for name, size in {"a": 8, "b": 8, "c": 4, "d": 4, "e": 2}.items()]
    pods = [gpus("whole-1", 8, "a"), gpus("half-1", 4, "b"), gpus("half-2", 4, "b"), gpus("pair-1", 2, "d")]

    found = plan(critical(1, more={GPU: 8}), *nodes, *pods)

    assert (found.node, victims(found), found.cost.stranded) == ("b", ["half-1", "half-2", "pair-1"], 0)


def test_a_command_moves_the_far_end_first_and_no_pod_of_higher_priority():
    model = pod("model-1", 4000, unschedulable_since=NOW)
    goal = Goal(chain_limit=math.inf, is_commanded=True).placing(model)

    assert [each.pod.name for each in planned(goal, two_moves_away()).moves] == ["small-1", "small-2", "mid-0"]
    assert planned(goal, two_moves_away(small={"priority": 1})).blocker
    assert planned(replace(goal, refused=frozenset({"small-2"})), two_moves_away()).blocker
