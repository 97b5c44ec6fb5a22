"""What a drain would ask of an autoscaler: for which pods, and about how many nodes that takes."""

from collections import Counter
from dataclasses import replace

from rescheduler.analysis.drain.forecast import DrainForecast, afresh, forecast_drain
from rescheduler.analysis.drain.nodes import add_copy, cordon
from rescheduler.core.eviction.owner_response import When, response_to
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.forecast.places import places_for
from rescheduler.core.index.node_sets import union
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.vacate_rules import pods_to_move
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World

MOST_ROUNDS = 3  # of asking. New nodes change where the other pods land, so the first answer can fall short


def forecast_with_new_nodes(goal: Goal, world: World, *, replacing: bool = False) -> DrainForecast:
    """Return the forecast for the time when the nodes that it asks for have come, as copies of the drained ones."""
    cluster, asked = world.cluster, Counter[tuple[str | None, str]]()
    with cluster.trial():
        for _ in range(MOST_ROUNDS):
            forecast = _stranding_nobody(goal, world, replacing)
            if not forecast.new_nodes:
                break
            for _, like in forecast.new_nodes.elements():
                add_copy(cluster.nodes[like].node, cluster)
            asked += forecast.new_nodes
        if forecast.blocked:
            forecast = forecast_drain(goal, afresh(world), replacing=replacing)
    return replace(forecast, asked_for=asked)


def pods_to_ask_for(goal: Goal, world: World) -> list[Pod]:
    """Return the pods that lack room, and those that would take the room where they fit now.

    Without the second, a placeholder would be bound in that room and ask for nothing.
    """
    cluster, blocked = world.cluster, _stranding_nobody(goal, world, False).blocked
    lacking = [each.pod for node in blocked for each in node.blockers if each.lacks_room]
    with cluster.trial():
        cordon(goal.vacate, cluster)
        usable = usable_nodes(cluster)
        contested = union(places_for(replacement_of(pod, cluster), usable, world) for pod in lacking)
        others = (
            pod for pod in pods_to_move(goal, cluster) if contested and response_to(pod, cluster).when < When.LATER
        )
        rivals = [pod for pod in others if places_for(replacement_of(pod, cluster), contested, world)]
    return list({pod.uid: pod for pod in (*lacking, *rivals)}.values())


def _stranding_nobody(goal: Goal, world: World, replacing: bool) -> DrainForecast:
    """Return the forecast in which no pod may be stranded or go without its spare, since a new node would mend both."""
    return forecast_drain(replace(goal, max_stranded=0, needs_its_spares=True), afresh(world), replacing=replacing)
