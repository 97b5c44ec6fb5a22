"""Which nodes would drain, in which waves, and what would unblock the others."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescheduler.analysis.drain.forecast import forecast_drain, rollouts_in_the_way, skipping_the_blocked
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import HOSTNAME, ZONE, Namespace
from rescheduler.core.model.pods import Mark, PriorityClass, SpreadConstraint
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import PAUSED, ROLLING_OUT, Quota, Template
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World
from tests.core.build import NOW, TOLERATES_ALL, budget, near, node, of_app, pod, workload

TWO = node("a", 2000), node("b", 2000)
PINS_WEB = budget("web", 0, healthy=1, desired=1, expected=1)
ASK_OR_ADD = "give --scale-up to ask an autoscaler for room, or add a node like this one"
OPTED_IN = workload("web", replicas=1, allows_surge=True)
FOLLOWS_DB = {"affinity": near("db")}


def forecast(names, *values, surge=False, replacing=False, **terms):
    return forecast_drain(
        Goal(vacate=tuple(names), **terms), World(Cluster(values), Policy(surge=surge), NOW), replacing=replacing
    )


def blockers(result):
    found = (each for blocked in result.blocked for each in blocked.blockers)
    return [(each.obstacle.rule, " + ".join(advice.text for advice in each.remedy)) for each in found]


def landings(result):
    return {move.pod.name: move.lands_on for move in result.moves}


@pytest.mark.parametrize(
    ("more", "rule", "flag"),
    [
        ({"kind": "DaemonSet"}, "daemon_set", "--ignore-daemonsets"),
        ({"owner": None}, "no_controller", "--force"),
        ({"empty_dir": True}, "empty_dir", "--delete-emptydir-data"),
        ({"marks": Mark.DO_NOT_EVICT}, "opted_out", "--override=opted_out"),
        ({"tolerations": TOLERATES_ALL}, "comes_back", "--override=comes_back"),
    ],
)
def test_each_rule_names_the_flag_that_overrides_it(more, rule, flag):
    values = *TWO, pod("web-1", 100, "a", **more)
    assert blockers(forecast("a", *values)) == [(rule, f"give {flag}")]
    assert forecast("a", *values, overridden=frozenset({rule})).blocked == []


@pytest.mark.parametrize("ssd", "bc")
def test_the_pod_with_the_fewest_places_goes_first_whichever_node_it_is_on(ssd):
    targets = [node(name, 2000, labels={"disk": "ssd" if name == ssd else "hdd"}) for name in "bc"]
    pods = pod("big-1", 2000, "a"), pod("db-1", 1500, "z", node_selector={"disk": "ssd"})
    result = forecast("az", node("a", 2000), node("z", 2000), *targets, *pods)
    assert ([move.pod.name for move in result.moves], landings(result)["db-1"]) == (["db-1", "big-1"], ssd)


@pytest.mark.parametrize("names", ["bcde", "edcb", "dbec"])
def test_a_landing_that_depends_on_a_tie_blocks_whatever_the_nodes_are_called(names):
    wants = {"one-1": names[0] + names[2], "two-1": names[1] + names[3], "wide-1": names[:2]}
    pods = [pod(name, 1000, "a", node_selector={name: "yes"}) for name in wants]
    nodes = [node(each, 1000, labels={name: "yes" for name in wants if each in wants[name]}) for each in names]
    [blocked] = forecast("a", node("a", 3000), *nodes, *pods).blocked
    assert [(each.pod.name, each.obstacle.rule) for each in blocked.blockers] == [("wide-1", "stranded")]


def test_a_pod_with_an_affinity_goes_after_its_partner_and_says_so():
    pods = pod("app-1", 1000, "a", affinity=near("cache")), pod("cache-1", 100, "z", affinity=near("db", ZONE))
    nodes = node("a", 2000, zone="x"), node("z", 2000, zone="x"), node("b", 2000, zone="y")
    result = forecast("az", *nodes, *pods, pod("db-1", 50, "z"))
    assert [(move.pod.name, move.lands_on, move.after) for move in result.moves] == [
        ("db-1", "b", ()),
        ("cache-1", "b", ("db-1",)),
        ("app-1", "b", ("cache-1",)),
    ]


@pytest.mark.parametrize(("seconds", "drains"), [(60, True), (86_400, False)])
def test_room_counts_only_if_it_comes_soon(seconds, drains):
    leaving = pod("old-1", 2000, "b", deletion_deadline=NOW + seconds)
    assert (forecast("a", *TWO, leaving, pod("web-1", 2000, "a")).blocked == []) is drains


@pytest.mark.parametrize(("left", "blocked"), [(1000, True), (2000, False)])
def test_replacements_that_grow_share_their_quota(left, blocked):
    grown = Template(pod("any", 2000).spec)
    values = [value for app in ("one", "two") for value in (pod(f"{app}-1", 1000, "a"), workload(app, template=grown))]
    quota = Quota("default", "cpu", FrozenMap({"cpu": left}))
    assert bool(forecast("a", node("a", 2000), node("b", 9000), quota, *values).blocked) is blocked


@pytest.mark.parametrize(
    ("web", "more"),
    [
        (pod("web-1", 100, "a", priority_class="gone"), PriorityClass("system-node-critical", 2_000_001_000)),
        (pod("web-1", 100, "a"), Namespace("default", deleting=True)),
        (pod("web-1", 100, "a"), Quota("default", "limits", FrozenMap(), FrozenMap({"memory": 1}))),
        (pod("web-1", 100, "a"), replace(OPTED_IN, template=Template(pod("any", 100, gates=("quota",)).spec))),
    ],
)
def test_a_spare_meets_all_that_a_replacement_would(web, more):
    result = forecast("a", *TWO, web, OPTED_IN, PINS_WEB, more, surge=True)
    assert (len(result.blocked), result.moves) == (1, [])


def test_spread_counts_the_cordoned_node_and_not_the_pod_that_leaves_it():
    spread = (SpreadConstraint(of_app("web"), HOSTNAME),)
    pods = [pod(f"web-{name}", 100, name, spread=spread) for name in "abc"]
    assert [rule for rule, _ in blockers(forecast("a", *TWO, node("c", 2000), *pods))] == ["stranded"]


@pytest.mark.parametrize(
    ("kind", "is_node_ready", "ago", "rules"),
    [
        ("StatefulSet", False, 10, ["terminating"]),
        ("ReplicaSet", False, 3600, []),
        ("ReplicaSet", True, 3600, ["terminating"]),
        ("StatefulSet", True, 10, []),
    ],
)
def test_a_pod_that_never_leaves_blocks_if_that_matters(kind, is_node_ready, ago, rules):
    values = node("a", 2000, ready=is_node_ready), node("b", 2000), workload("kv", kind, replicas=1)
    leaving = pod("kv-0", 100, "a", kind=kind, deletion_deadline=NOW - ago)
    assert [rule for rule, _ in blockers(forecast("a", *values, leaving))] == rules


@pytest.mark.parametrize("limits", [[], [budget("web", 1, healthy=3, desired=2, expected=3)]])
def test_a_pod_that_waits_for_its_own_node_does_not_block_the_later_ones(limits):
    pods = [pod(f"web-{name}", 100, name, anti_affinity=near("web")) for name in "abc"]
    values = *TWO, node("c", 2000), *pods, *limits
    assert forecast("abc", *values, replacing=True, max_stranded=1).waves == (("a",), ("b",), ("c",))
    assert forecast("abc", *values, replacing=True).waves == ()


def test_a_static_pod_stays():
    assert forecast("a", *TWO, pod("etcd", 100, "a", marks=Mark.MIRROR)).nodes[0].moves == ()


def test_a_budget_that_recovers_is_slow_and_one_at_zero_blocks():
    pods = [pod(f"web-{index}", 100, "a") for index in range(3)]
    [slow] = forecast("a", *TWO, *pods, budget("web", 1, healthy=3, desired=2, expected=3)).nodes
    assert (slow.blockers, slow.rounds, slow.slowed_by) == ((), 3, "the budget default/web")
    assert [rule for rule, _ in blockers(forecast("a", *TWO, pods[0], PINS_WEB))] == ["budget"]


def test_a_spare_gets_past_a_budget_and_keeps_the_last_pod_up():
    values = *TWO, pod("web-1", 100, "a"), OPTED_IN
    assert "--surge" in blockers(forecast("a", *values, PINS_WEB))[0][1]
    assert forecast("a", *values, PINS_WEB, surge=True).moves[0].surge == OPTED_IN
    assert forecast("a", *values).nodes[0].goes_down == ["ReplicaSet default/web"]
    assert forecast("a", *values, surge=True).nodes[0].goes_down == []


@pytest.mark.parametrize(
    ("obstacle", "opted_in", "surge", "may_pass"),
    [
        (ROLLING_OUT, True, True, True),
        (PAUSED, True, True, False),
        (ROLLING_OUT, False, True, False),
        (ROLLING_OUT, True, False, False),
    ],
)
def test_a_rollout_is_in_the_way_only_if_a_spare_could_follow_it(obstacle, opted_in, surge, may_pass):
    web = workload("web", replicas=1, allows_surge=opted_in, surge_obstacle=obstacle)
    values = *TWO, pod("web-1", 100, "a"), web, PINS_WEB
    result = forecast("a", *values, surge=surge)
    assert len(result.blocked) == 1
    assert rollouts_in_the_way(result, Cluster(values), Policy(surge=surge)) == ({web} if may_pass else set())


def test_no_pod_is_stranded_unless_that_is_allowed():
    values = node("a", 2000, zone="z"), node("b", 1000), pod("web-1", 1000, "a"), pod("api-1", 1000, "a")
    result = forecast("a", *values)
    assert (blockers(result), result.new_nodes) == (
        [("stranded", f"{ASK_OR_ADD}, in zone z")],
        {("z", "a"): 1},
    )
    assert sorted(landings(forecast("a", *values, max_stranded=1)).values(), key=str) == [None, "b"]


def test_a_pod_does_not_land_on_another_node_of_the_drain():
    assert landings(forecast("ab", *TWO, node("c", 100), pod("web-1", 100, "a"))) == {"web-1": "c"}


def test_what_the_scheduler_would_preempt_is_shown_and_a_budget_is_never_broken_by_it():
    values = *TWO, node("c", 1000), pod("high-1", 2000, "a", priority=10), pod("web-1", 1000, "b")
    [preempted] = forecast("a", *values).moves[0].preempts
    assert (preempted.pod.name, preempted.lands_on) == ("web-1", "c")
    assert [rule for rule, _ in blockers(forecast("a", *values, PINS_WEB))] == ["not_safe"]


def test_nodes_that_share_a_budget_are_in_different_waves():
    values = *TWO, node("c", 2000), node("d", 9000), pod("web-1", 1, "a"), pod("web-2", 1, "b"), pod("api-1", 1, "c")
    result = forecast("abc", *values, budget("web", 1, healthy=2, desired=1, expected=2))
    assert result.waves == (("a", "c"), ("b",))


@pytest.mark.parametrize(("room", "any_order"), [(1000, False), (3000, True)])
def test_whether_any_order_would_do(room, any_order):
    values = node("a", 3000), node("b", 2000), node("c", room), pod("small-1", 1000, "a"), pod("large-1", 2000, "a")
    assert forecast("a", *values).any_order is any_order


def test_nodes_that_come_back_empty_make_room_for_the_next():
    pods = [pod(f"web-{name}", 2000, name, anti_affinity=near("web", HOSTNAME)) for name in "ab"]
    values = *TWO, node("c", 2000), *pods
    assert len(forecast("ab", *values).blocked) == 1
    assert (forecast("ab", *values, replacing=True).waves, forecast("ab", *TWO, *pods, replacing=True).waves) == (
        (("a",), ("b",)),
        (),
    )


@given(st.lists(st.tuples(st.integers(1, 10), st.sampled_from("abc")), max_size=8), st.integers(0, 30), st.booleans())
def test_landings_fit_and_the_cluster_is_left_as_it_was(placed, room, replacing):
    pods = [pod(f"p{index}", cpu, on) for index, (cpu, on) in enumerate(placed)]
    cluster = Cluster(
        [node("a", 80), node("b", 80), node("c", room + sum(cpu for cpu, on in placed if on == "c")), *pods]
    )
    result = forecast_drain(Goal(vacate=("a", "b")), World(cluster, Policy(), NOW), replacing=replacing)
    assert (sorted(cluster.pods.values(), key=lambda each: each.uid), cluster.nodes.cordoned) == (pods, 0)
    if not replacing:
        assert sum(move.pod.requests["cpu"] for move in result.moves) <= room
        assert bool(result.blocked) == (sum(cpu for cpu, on in placed if on != "c") > room)


def test_a_node_may_be_blocked_only_because_another_is():
    values = *TWO, pod("web-1", 2000, "a"), pod("api-1", 2000, "b")
    remedies = [remedy for _, remedy in blockers(forecast("ab", *values, replacing=True))]
    assert remedies == [ASK_OR_ADD, "unblock the nodes before it"]


def test_the_replacement_of_a_dead_nodes_pod_restores_its_budget():
    pods = pod("web-1", 200, "a", ready=False), pod("web-2", 100, "b")
    nodes = node("a", 2000, ready=False), node("b", 2000), node("c", 2000)
    assert forecast("ab", *nodes, *pods, budget("web", 0, healthy=1, desired=1, expected=2)).blocked == []


def test_a_node_that_is_skipped_takes_pods_like_any_other():
    values = *TWO, node("c", 500), pod("web-1", 100, "a"), pod("db-1", 100, "b"), budget("db", 0)
    first = forecast("ab", *values)
    again = skipping_the_blocked(first, forecast("a", *values))
    assert (landings(first), landings(again), again.blocked) == ({"web-1": "c"}, {"web-1": "b"}, first.blocked)


def test_the_largest_go_first_where_a_choosy_small_pod_would_take_their_room():
    ssd = {"disk": "ssd"}
    nodes = node("a", 13000), node("b", 4000, labels=ssd), node("c", 1000, labels=ssd), node("d", 4000), node("e", 4000)
    pods = pod("db-1", 1000, "a", node_selector=ssd), *(pod(f"big-{n}", 4000, "a") for n in range(3))
    assert landings(forecast("a", *nodes, *pods)) == {"big-0": "b", "big-1": "d", "big-2": "e", "db-1": "c"}


def test_a_pods_places_are_counted_without_the_pod_itself():
    nodes = node("a", 3000, zone="x"), node("b", 1500, zone="x"), node("c", 4000, zone="y")
    spread = (SpreadConstraint(of_app("web"), ZONE),)
    pods = pod("web-1", 1000, "a", spread=spread), pod("web-2", 1000, "c", spread=spread), pod("big-1", 1500, "a")
    assert list(landings(forecast("a", *nodes, *pods)).items()) == [("web-1", "b"), ("big-1", "c")]


def test_a_pod_that_must_follow_another_does_not_bring_it_before_a_larger_one():
    pods = [pod(f"{app}-{n}", 1000, "a", **more) for n in (1, 2) for app, more in [("db", {}), ("app", FOLLOWS_DB)]]
    assert (
        forecast("a", node("a", 8000), node("b", 4000), node("c", 4000), pod("big-1", 3000, "a"), *pods).blocked == []
    )


@pytest.mark.parametrize("odd", "bcdefgh")
@pytest.mark.parametrize("key", [HOSTNAME, ZONE])
def test_a_partner_may_land_on_the_one_node_of_many_where_nobody_can_follow_it(odd, key):
    nodes = [node(n, 2000, zone="y") if n == odd else node(n, 2000, zone="x", labels={"ssd": ""}) for n in "bcdefgh"]
    pods = pod("db-1", 1000, "a"), pod("app-1", 1000, "a", affinity=near("db", key), node_selector={"ssd": ""})
    [blocked] = forecast("a", node("a", 2000), *nodes, *pods).blocked
    assert [each.pod.name for each in blocked.blockers] == ["app-1"]
    assert "--max-stranded=0" not in blocked.blockers[0].remedy[0].text


@pytest.mark.parametrize(
    ("in_the_way", "drains"),
    [
        ({"deletion_deadline": NOW + 30}, True),
        ({"deletion_deadline": NOW + 86400}, False),
        ({"deletion_deadline": NOW - 3600}, False),
        ({"grace_period": 30}, True),
        ({"grace_period": 86400}, False),
    ],
)
def test_room_that_a_preemption_makes_counts_only_if_it_comes_soon(in_the_way, drains):
    pods = pod("high-1", 2000, "a", priority=10), pod("low-1", 1000, "b", **in_the_way)
    assert (not forecast("a", *TWO, node("c", 1000), *pods).blocked) is drains


def test_a_stranded_pod_takes_the_place_that_the_next_move_opens():
    nodes = node("a", 4000, zone="x"), node("b", 4000, zone="x"), node("c", 500, zone="y")
    pods = [pod(f"web-{n}", 1000, "a", spread=(SpreadConstraint(of_app("web"), ZONE),)) for n in (1, 2)]
    assert [rule for rule, _ in blockers(forecast("a", *nodes, *pods, max_stranded=1))] == ["stranded"]
    assert landings(forecast("a", *nodes, *pods, max_stranded=2)) == {"web-1": None, "web-2": None}
