"""Which pods may be moved now, beside the moves that are under way.

We do not choose where a replacement lands, or which reaches the scheduler first. So pods go side by side only if all
of them land whatever it chooses. Where room is tight they go one at a time, in the order of the forecast.
"""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from rescheduler.core.drain.flights import Flight
from rescheduler.core.eviction.allowances import budgets_over, refusal_by
from rescheduler.core.eviction.departures import is_overdue
from rescheduler.core.eviction.missing_pods import pods_lacking
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.starting import is_last_running, is_starting
from rescheduler.core.eviction.surge import scalable_owner, surplus_replacements
from rescheduler.core.eviction.usable_nodes import open_nodes
from rescheduler.core.forecast.apply import expect_eviction
from rescheduler.core.forecast.judge import Judge
from rescheduler.core.forecast.places import Places
from rescheduler.core.forecast.waiting import waiting_pods
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.owners import controller_of, is_owned_by, siblings_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.vacate_pod import move_for
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Obstacle
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.profile import shape_of

MOST_UNBOUND = 24  # replacements at one time; more would only queue in kube-controller-manager
_CREATION_SECONDS = 30.0  # for a controller to make a pod that is due


@dataclass(frozen=True, slots=True)
class Others:
    """What else a drain must reckon with."""

    flights: Collection[Flight] = ()
    just_arrived: Collection[Pod] = ()  # moved pods whose budget and owner may not show their replacement yet
    to_leave_alone: Container[str] = ()  # UIDs of pods, such as those whose budget counts someone's spare
    senior_drains: NodeSet = 0  # the nodes of other drains, which go first where both need the same workload
    stranded: int = 0


@dataclass(slots=True)
class Turn:
    moves: list[Move] = field(default_factory=list)
    obstacles: dict[str, Obstacle] = field(default_factory=dict)  # by the pod's UID
    is_waiting: bool = False  # for something that is on its way, so that an obstacle may yet pass


def next_turn(queue: Sequence[Pod], goal: Goal, world: World, others: Others) -> Turn:
    """Return the moves to begin now, of the pods in the queue. The cluster is left as it was."""
    cluster, turn, stranded = world.cluster, Turn(), others.stranded
    moving = [flight.move for flight in others.flights]
    unbound = list(filter(None, (flight.wants_room(cluster) for flight in others.flights)))
    unbound += (pod for flight in others.flights if flight.is_acting for pod in _surplus_of(flight.move, cluster))
    theirs = {flight.replacement.uid for flight in others.flights if flight.replacement}
    if queue:
        untried = (each for each in waiting_pods(cluster, world.policy) if each.unschedulable_since is None)
        unbound += islice(
            (each for each in untried if each.uid not in theirs and not is_owned_by(each, "DaemonSet")),
            MOST_UNBOUND // 2,
        )
    passed: dict[object, Pod] = {}  # one of each shape of the pods ahead that must wait
    if any(each.preempts and not _is_bound(each, others.flights) for each in moving):
        return Turn(is_waiting=True)
    with cluster.trial():
        for flight in (each for each in others.flights if not each.move.surge):
            expect_eviction(flight.pod, world)
        judge = Judge(goal, world)
        room = Places(open_nodes(cluster, world.policy), world)
        for pod in queue:
            if len(unbound) >= MOST_UNBOUND:
                break
            found = None if _must_wait(pod, world, moving, others) else move_for(pod, judge, stranded)
            new = replacement_of(pod, cluster)
            if isinstance(found, Move) and _may_begin(found, new, unbound, passed.values(), room, cluster):
                turn.moves.append(found)
                moving.append(found)
                stranded += found.stranded
                unbound += [new] if found.when < When.LATER else []
                unbound += _surplus_of(found, cluster)
                if found.preempts:
                    break
                if not found.surge:
                    expect_eviction(pod, world)
            elif isinstance(found, Obstacle):
                turn.obstacles[pod.uid] = found
            else:
                turn.is_waiting |= found is None
                passed.setdefault(shape_of(new), new)
    return turn


def awaiting_a_sibling(queue: Sequence[Pod], world: World, before: Mapping[str, float]) -> dict[str, float]:
    """Return, by UID, until when each last running pod waits for its controller to make a pod that it lacks.

    Just after someone else's eviction, no replacement shows that one is coming. `before` is the previous answer.
    """
    cluster, found = world.cluster, {}
    for pod in (each for each in queue if is_last_running(each, cluster)):
        owner = controller_of(pod, cluster)
        if owner and not owner.create_failure and pods_lacking(owner, cluster):
            is_leaving = any(each.terminating and not is_overdue(each, world.now) for each in siblings_of(pod, cluster))
            afresh = world.now + _CREATION_SECONDS
            found[pod.uid] = afresh if is_leaving else before.get(pod.uid, afresh)
    return found


def _surplus_of(move: Move, cluster: Cluster) -> list[Pod]:
    return surplus_replacements([move.pod], cluster) if move.surge else []


def _is_bound(move: Move, flights: Collection[Flight]) -> bool:
    return any(each.move is move and each.replacement and each.replacement.node for each in flights)


def _must_wait(pod: Pod, world: World, moving: list[Move], others: Others) -> bool:
    """True if the pod's workload or budget will be in a better state once what is on its way has arrived."""
    cluster, budgets = world.cluster, budgets_over(pod, world.cluster)
    keys, top = {each.key for each in budgets}, scalable_owner(pod, cluster)
    related = [each for each in moving if each.budget in keys or (pod.owner and each.pod.owner == pod.owner)]
    has_a_spare = any(each.surge for each in related) or any(
        top and each.surge and each.surge.uid == top.uid for each in moving
    )
    if has_a_spare or pod.uid in others.to_leave_alone:
        return True
    if is_last_running(pod, cluster, others.senior_drains) and not is_last_running(pod, cluster):
        return True
    is_stateful = is_owned_by(pod, "StatefulSet") and top is not None and top.ordered
    if not (refusal_by(budgets, pod) or is_last_running(pod, cluster) or is_stateful):
        return False
    lagging = any(
        each.owner == pod.owner or keys & {b.key for b in cluster.budgets_of(each)} for each in others.just_arrived
    )
    siblings = (each for each in siblings_of(pod, cluster) if each.uid != pod.uid and not each.terminating)
    coming = any(
        is_starting(each, world.now) or not (each.node or each.unschedulable_since or each.spec.gated)
        for each in siblings
    )
    is_recovering = any(each.stale or each.disrupted or each.healthy < each.expected for each in budgets)
    return bool(related) or coming or (lagging and is_recovering and bool(refusal_by(budgets, pod)))


def _may_begin(
    move: Move, new: Pod, unbound: list[Pod], passed: Collection[Pod], room: Places, cluster: Cluster
) -> bool:
    """True if it goes alone and in its turn, or else takes no landing from a pod that is on its way or ahead of it."""
    if not (unbound or passed) or (move.when >= When.LATER and move.is_waived):
        return True
    if move.preempts or move.lands_on is None:
        return False
    together = [*unbound, new, *_surplus_of(move, cluster)]
    at_stake = {shape_of(each): each for each in (*together, *passed)}.values()
    return all(
        room.surely_lands(each, [other for other in together if other is not each])
        for each in at_stake
        if each is new or room.of(each)
    )
