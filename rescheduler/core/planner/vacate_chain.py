"""A chain for a pod that a drain cannot place: pods of another node move first, so that it has room there."""

from dataclasses import replace

from rescheduler.core.eviction.departures import evict
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.forecast.judge import Judge
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Prefer
from rescheduler.core.planner.links import find_link, nodes_for_links
from rescheduler.core.planner.vacate_pod import move_for, play_out
from rescheduler.core.planner.vacate_rules import NOT_SAFE, STRANDED
from rescheduler.core.plans.chain import Link
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Obstacle
from rescheduler.core.plans.steps import to_the_end
from rescheduler.core.plans.world import World


def lacks_room(found: Move | Obstacle) -> bool:
    """True if the pod cannot move for want of room, or only by being stranded or by having others preempted."""
    if isinstance(found, Obstacle):
        return found.rule in (STRANDED, NOT_SAFE)
    return bool(found.preempts or (found.stranded and not found.doubt))


def link_for(pod: Pod, goal: Goal, world: World) -> Link | None:
    """Return the cheapest way to make room for the pod's replacement. The cluster is left as it was."""
    cluster, most = world.cluster, world.policy.max_victims - 1
    if most < 1 or world.steps.left <= 0:
        return None
    replacement, policy = replacement_of(pod, cluster), replace(world.policy, max_victims=most, prefer=Prefer.LANDING)
    with cluster.trial():
        evict(pod, cluster)
        of_the_link = _for_other_nodes(goal).of_a_link(replacement, pod.spec.priority)
        return to_the_end(find_link(pod, of_the_link, replace(world, policy=policy), nodes_for_links(world)))


def moves_of(link: Link, goal: Goal, world: World, after: tuple[str, ...]) -> list[Move] | None:
    """Return the link's moves and then its pod's, each judged in turn as the drain will. None unless all land.

    `after` has the UIDs of the pods that move before it. The cluster is left as it was.
    """
    cluster, moves = world.cluster, list[Move]()
    holding = replace(world, others=replace(world.others, held=[*world.others.held, link.node]))
    with cluster.trial():
        for uid in (each.uid for each in link.victims):
            pod = cluster.pods.get(uid)
            move = _if_it_lands(move_for(pod, Judge(_for_other_nodes(goal), holding))) if pod else None
            if move is None or move.hand_over:
                return None
            moves.append(replace(move, reason=link.reasons[uid], makes_room_for=link.pod, after=after))
            play_out(move, world)
        last = _if_it_lands(move_for(link.pod, Judge(goal, holding), room=link.node))
    if last is None or last.hand_over or last.lands_on != link.node:
        return None
    return [*moves, replace(last, is_chained=True, after=(*after, *(each.pod.uid for each in moves)))]


def _for_other_nodes(goal: Goal) -> Goal:
    """Return the goal with no override but --delete-emptydir-data. The others are meant for the drained nodes."""
    return replace(goal, overridden=goal.overridden & {Rule.EMPTY_DIR})


def _if_it_lands(found: Move | Obstacle) -> Move | None:
    return found if isinstance(found, Move) and found.lands_on and not (found.preempts or found.together) else None
