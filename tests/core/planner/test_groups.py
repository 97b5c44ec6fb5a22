"""A group gets room for all its pending pods, or nobody is evicted. A running member costs its whole group."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import HOSTNAME, ZONE
from rescheduler.core.model.operators import KUEUE_POD_SET
from rescheduler.core.model.pods import Group, Mark
from rescheduler.core.model.policy import HoldKind, Policy, Prefer
from rescheduler.core.planner.group import plan_with_its_group
from rescheduler.core.planner.recheck import recheck
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Blocker, Outcome
from rescheduler.core.plans.steps import to_the_end
from rescheduler.core.plans.world import World
from tests.core.build import NOW, budget, critical, near, node, plan, pod, victims, workload

TRAIN = Group("a JobSet", "train")
A, B, SPARE = node("a", 4000), node("b", 4000), node("spare", 2000)
WEB, API = pod("web-1", 1000, "a"), pod("api-1", 1000, "b")


def members(*cpus, group=TRAIN, **more):
    return [critical(cpu, f"train-{index}", group=group, **more) for index, cpu in enumerate(cpus)]


def planned(group, *values, **policy):
    world = World(Cluster([*group, *values]), Policy(**policy), NOW)
    before = dict(world.cluster.pods)
    found = to_the_end(plan_with_its_group(Goal.rescuing(group[0], world.policy, NOW), world))
    assert world.cluster.pods == before
    return found, world


def test_every_member_gets_a_node_that_is_held_and_no_replacement_lands_there():
    found, _ = planned(members(4000, 4000), A, B, SPARE, WEB, API)
    assert (sorted(found.targets.values()), sorted(found.holds)) == (["a", "b"], ["a", "b"])
    assert [each.lands_on for each in found.moves] == ["spare", "spare"]


@pytest.mark.parametrize(
    ("values", "policy", "blocker"),
    [
        ([SPARE, WEB, API, budget("api", 0)], {}, Blocker.BUDGET),
        ([SPARE, WEB, pod("web-2", 1000, "b"), budget("web", 1)], {}, Blocker.BUDGET),
        ([node("spare", 1000), WEB, API], {"max_stranded": 0}, Blocker.LIMIT),
        ([WEB, API], {"max_stranded": 1}, Blocker.LIMIT),
    ],
    ids=["one is blocked", "a shared budget", "a shared landing", "--max-stranded for all"],
)
def test_nobody_is_evicted_for_half_a_group(values, policy, blocker):
    found, _ = planned(members(4000, 4000), A, B, *values, **policy)
    assert (found.blocker, found.moves) == (blocker, ())
    assert "its group needs room for 2 pods" in found.reason


def test_nobody_is_evicted_until_every_member_exists_and_is_let_through():
    one, other = members(4000, 4000)
    job = replace(workload("train", "Job", replicas=3), namespace="kube-system")
    for group, more in (
        (members(4000, 4000, group=replace(TRAIN, size=3)), []),
        ([one, other], [job]),
        ([one, replace(other, spec=replace(other.spec, gates=("kueue",)))], []),
    ):
        assert planned(group, A, B, SPARE, WEB, API, *more)[0].blocker is Blocker.GROUP


def test_a_member_that_fits_is_left_to_the_scheduler_whatever_becomes_of_the_rest():
    found, _ = planned(members(2000, 9000), A, WEB)
    assert (found.outcome, found.node, found.holds) == (Outcome.FITS, "a", ())


def test_the_smaller_place_is_freed_first_and_members_may_share_a_node():
    large, small = node("a", 8000), node("b", 2000)
    pods = pod("web-1", 5000, "a"), pod("api-1", 1000, "b")
    found, _ = planned(members(4000, 2000, 4000), large, small, *pods)
    assert found.group_targets == {"kube-system/train-1": "b", "kube-system/train-0": "a", "kube-system/train-2": "a"}
    assert [each.pod.name for each in found.moves] == ["api-1", "web-1"]


@pytest.mark.parametrize("cpus", [(4000, 4000), (4000, 3500)])
def test_a_member_with_a_choice_leaves_the_node_to_one_without(cpus):
    flexible, _ = members(*cpus)
    _, picky = members(*cpus, node_selector={HOSTNAME: "a"})
    found, _ = planned([flexible, picky], A, B, SPARE, WEB, replace(API, ready=False), pod("more-1", 1000, "b"))
    assert found.targets == {picky.uid: "a", flexible.uid: "b"}


def test_a_member_that_wants_another_beside_it_is_let_in_after_that_one():
    launcher, worker = (
        critical(1000, "launcher-1", group=TRAIN),
        critical(3000, "worker-1", group=TRAIN, affinity=near("launcher")),
    )
    found, _ = planned([worker, launcher], A, pod("web-1", 4000, "a"))
    assert (found.let_in, victims(found)) == (((launcher,), (worker,)), ["web-1"])


def test_the_zone_is_chosen_for_the_whole_group():
    nodes = [node(name, 4000, zone=name[0]) for name in ("a1", "a2", "b1", "b2", "c1", "c2")]
    cheap, dear = [pod("cheap-1", 1000, "a1"), pod("bare", 1000, "a2", owner=None)], []
    dear += (pod(f"b{n}{i}-1", 1000, f"b{n}") for n in (1, 2) for i in range(2))
    dear += (pod(f"c{n}{i}-1", 1000, f"c{n}") for n in (1, 2) for i in range(1 if n == 1 else 4))
    found, _ = planned(members(4000, 4000, affinity=near("train", ZONE)), *nodes, *cheap, *dear)
    assert sorted(found.targets.values()) == ["b1", "b2"]


def test_members_that_swap_places_leave_the_rescue_valid_and_one_that_goes_elsewhere_does_not():
    found, world = planned(group := members(4000, 4000), A, B, SPARE, WEB, API)
    first, second = found.parts
    world.cluster.remove(type(WEB), first.moves[0].pod.uid)
    world.cluster.put(replace(second.pod, node=first.node))
    assert recheck(found, world, is_evicting=True).why_stop is None

    world.cluster.put(node("new", 4000))
    world.cluster.put(replace(next(each for each in group if each.uid == first.pod.uid), node="new"))
    assert "fewer evictions" in recheck(found, world, is_evicting=True).why_stop


def test_a_running_member_that_has_opted_in_costs_its_whole_group():
    group = [pod(f"train-{n}", 2000, on, group=TRAIN, marks=Mark.MAY_EVICT) for n, on in enumerate("abc")]
    nodes, web = [node(name, 2000) for name in "abcd"], [pod(f"web{n}-1", 1000, "d") for n in range(2)]
    assert victims(plan(critical(2000), *nodes, *group, *web, prefer=Prefer.FEWEST)) == ["web0-1", "web1-1"]

    [move] = plan(critical(2000), *nodes[:3], *group).moves
    assert sorted(each.name for each in (move.pod, *move.restarts)) == ["train-0", "train-1", "train-2"]
    assert move.goes_down == "ReplicaSet default/train"
    assert plan(critical(2000), *nodes[:3], *group, max_victims=2).blocker is Blocker.LIMIT


def test_no_hard_hold_goes_where_kueue_has_put_a_workload_that_does_not_run_there():
    admitted = {"labels": FrozenMap({KUEUE_POD_SET: "main"}), "node_selector": {HOSTNAME: "a"}, "kind": "Job"}
    waiting, running = pod("job-1", 9000, **admitted), pod("job-0", 0, "a", marks=Mark.DO_NOT_EVICT, **admitted)
    values = critical(4000), A, SPARE, WEB, waiting

    assert plan(*values).soft
    assert "Kueue" in plan(*values, hold=HoldKind.HARD).reason
    assert victims(plan(*values, running, hold=HoldKind.HARD)) == ["web-1"]


@given(
    st.lists(st.lists(st.integers(1, 3), max_size=3), min_size=2, max_size=5),
    st.lists(st.integers(3, 6), min_size=2, max_size=3),
)
def test_a_plan_overfills_no_node_and_passes_its_own_recheck(layout, sizes):
    nodes = [node(f"n{index}", 1000 * max(6, sum(cpus))) for index, cpus in enumerate(layout)]
    pods = [pod(f"p{n}x{i}-1", 1000 * cpu, f"n{n}") for n, cpus in enumerate(layout) for i, cpu in enumerate(cpus)]
    found, world = planned(group := members(*(1000 * each for each in sizes)), *nodes, *pods)
    if found.moves:
        homes = {each.uid: each.node for each in pods} | {e.pod.uid: e.lands_on for e in found.moves} | found.targets
        for each in nodes:
            assert (
                sum(p.requests["cpu"] for p in (*pods, *group) if homes[p.uid] == each.name) <= each.allocatable["cpu"]
            )
        assert set(found.targets.values()) <= set(found.holds)
        assert not {each.lands_on for each in found.moves} & set(found.holds)
        assert recheck(found, world, is_evicting=True).why_stop is None
