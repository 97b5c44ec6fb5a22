"""Whatever the history of changes, the index answers as one built afresh would."""

import random
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from rescheduler.core.index.cluster import Cluster, identity
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.room import plan_for
from tests.core.build import NOW, amounts, node, pod, times_the_profile
from tests.core.planner.test_best_plan import small_cluster


@times_the_profile(4)
@given(st.integers(0, 2**32))
def test_plans_do_not_depend_on_history(seed):
    chance = random.Random(seed)
    _, earlier, _ = small_cluster(chance)
    pending, values, policy = small_cluster(chance)
    cluster = Cluster(earlier)
    plan_for(pending, cluster, policy, NOW)
    kept = {(type(value), identity(value)) for value in values}
    for value in chance.sample(values, len(values)):
        cluster.put(value)
        plan_for(pending, cluster, policy, NOW)
    for value in earlier:
        if (type(value), identity(value)) not in kept:
            cluster.remove(type(value), identity(value))
    assert plan_for(pending, cluster, policy, NOW) == plan_for(pending, Cluster(values), policy, NOW)


def test_room_follows_many_changes():
    chance = random.Random(1)
    cluster = Cluster(node(f"n{index}", 4000) for index in range(200))
    for step in range(2000):
        name = f"n{chance.randrange(220)}"
        match chance.randrange(10):
            case 0:
                cluster.remove(Node, name)
            case 1:
                cluster.put(node(name, chance.randrange(1000, 8000)))
            case _:
                cluster.put(pod(f"web-{chance.randrange(300)}", chance.randrange(1, 3000), name))
        if step % chance.choice([1, 97]) == 0 and step % 400 < 300:
            wanted = chance.randrange(1, 5000)
            used = {state.name: 0 for state in cluster.nodes}
            for each in cluster.pods.values():
                used[each.node] = used.get(each.node, 0) + each.requests["cpu"]
            expected = {
                each.name for each in cluster.all(Node).values() if each.allocatable["cpu"] - used[each.name] >= wanted
            }
            assert {state.name for state in cluster.nodes.states(cluster.nodes.with_room(amounts(wanted)))} == expected


def test_a_trial_leaves_no_trace():
    web = pod("web", 1000, "a")
    cluster = Cluster([web, node("a", 4000)])
    with cluster.trial():
        cluster.put(pod("db", 500, "a"))
        with cluster.trial():
            cluster.remove(Node, "a")
            cluster.remove(Pod, web.uid)
        assert cluster.nodes["a"].free["cpu"] == 2500
    assert (dict(cluster.pods), cluster.nodes["a"].free["cpu"]) == ({"web": web}, 3000)


def test_an_event_that_changes_nothing_says_so():
    web = pod("web", 1000, "a")
    cluster = Cluster([web])
    assert not cluster.put(replace(web))
    assert not cluster.remove(Pod, "other")
    assert cluster.put(replace(web, ready=False))
