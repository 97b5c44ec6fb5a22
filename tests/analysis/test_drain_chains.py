"""`drain --rearrange`, and the hint to give it."""

from rescheduler.analysis.drain.forecast import forecast_drain
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.world import World
from rescheduler.schema.settings.drain import DrainSettings
from tests.core.build import NOW, node, pod


def cramped(**small):
    """big fits only on b, once small has gone from there to c."""
    return [
        node("a", 4000),
        node("b", 3000),
        node("c", 1000),
        pod("big-1", 3000, "a"),
        pod("small-1", 1000, "b", **small),
    ]


def forecast(values, nodes=("a",), **flags):
    settings = DrainSettings(**flags)
    return forecast_drain(settings.goal(nodes), World(Cluster(values), settings.policy(Policy()), NOW))


def advice(found):
    return [each.text for node in found.blocked for blocker in node.blockers for each in blocker.remedy]


def test_the_far_end_moves_first_and_counts_for_the_drained_node():
    found = forecast(cramped(), rearrange=True)

    told = [(each.pod.name, each.lands_on, each.after) for each in found.nodes[0].moves]
    assert told == [("small-1", "c", ()), ("big-1", "b", ("small-1",))]
    assert (found.waves, found.moves[0].makes_room_for.name, found.any_order) == ((("a",),), "big-1", False)


def test_without_the_flag_no_other_node_is_touched_and_the_flag_is_named_where_it_helps():
    found = forecast(cramped())

    assert (found.moves, advice(found)) == ([], ["give --rearrange, which first moves 1 pod between other nodes"])
    assert "--scale-up" in found.blocked[0].blockers[0].otherwise[0].text
    assert "--rearrange" not in " ".join(advice(forecast(cramped(marks=Mark.DO_NOT_EVICT))))


def test_the_hint_is_not_given_twice_for_one_room():
    found = forecast([*cramped(), node("a2", 4000), pod("other-1", 3000, "a2")], ("a", "a2"))
    assert ["--rearrange" in each for each in advice(found)] == [True, False]


def test_an_override_holds_only_on_the_drained_nodes_and_no_pod_of_higher_priority_makes_room():
    assert forecast(cramped(marks=Mark.DO_NOT_EVICT), rearrange=True, override=("opted_out",)).blocked
    assert forecast(cramped(owner=None), rearrange=True, force=True).blocked
    assert forecast(cramped(priority=1), rearrange=True).blocked
    assert forecast(cramped(), rearrange=True, max_victims=1).blocked


def test_a_chain_is_preferred_to_stranding_and_follows_the_moves_before_it():
    values = [*cramped(), pod("first-1", 500, "a"), pod("first-2", 500, "a"), node("d", 500), node("e", 500)]

    found = forecast(values, rearrange=True, max_stranded=5)

    names = [each.pod.name for each in found.moves]
    maker = found.moves[names.index("small-1")]
    assert all(each.lands_on for each in found.moves)
    assert list(maker.after) == names[: names.index("small-1")]
