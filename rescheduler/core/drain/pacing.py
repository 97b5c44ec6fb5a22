"""Which pods may be moved now, beside the moves that are under way.

We do not choose where a replacement lands, or which reaches the scheduler first. So pods go side by side only if all
of them land whatever it chooses. Where room is tight they go one at a time, in the order of the forecast.
"""

from bisect import bisect_right
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice

from rescheduler.core.drain.flights import Flight
from rescheduler.core.drain.moves import Move, is_last_running, move_for, open_nodes
from rescheduler.core.drain.terms import Obstacle, Scene
from rescheduler.core.eviction.allowances import budgets_over, refusal_by
from rescheduler.core.eviction.departures import charge, is_overdue
from rescheduler.core.eviction.missing_pods import pods_lacking
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.starting import is_starting
from rescheduler.core.eviction.surge import scalable_owner, surplus_replacements
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.owners import controller_of, is_owned_by, siblings_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.scheduler.placement import places_for, waiting_pods
from rescheduler.core.scheduler.profile import conflict_keys, costs_one_node_at_most, shape_of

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


def next_turn(queue: Sequence[Pod], scene: Scene, others: Others) -> Turn:
    """Return the moves to begin now, of the pods in the queue. The cluster is left as it was."""
    cluster, turn, stranded = scene.cluster, Turn(), others.stranded
    moving = [flight.move for flight in others.flights]
    unbound = list(filter(None, (flight.wants_room(cluster) for flight in others.flights)))
    unbound += (pod for flight in others.flights if flight.is_acting for pod in _surplus_of(flight.move, cluster))
    theirs = {flight.replacement.uid for flight in others.flights if flight.replacement}
    for pod in queue[:1]:
        untried = (each for each in waiting_pods(cluster, scene.policy, pod) if each.unschedulable_since is None)
        unbound += islice(
            (each for each in untried if each.uid not in theirs and not is_owned_by(each, "DaemonSet")),
            MOST_UNBOUND // 2,
        )
    passed: dict[object, Pod] = {}  # one of each shape of the pods ahead that must wait
    if any(each.preempted and not _is_bound(each, others.flights) for each in moving):
        return Turn(is_waiting=True)
    with cluster.trial():
        for flight in (each for each in others.flights if not each.move.victim.surge):
            _suppose_evicted(flight.pod, scene)
        room = _Room(scene)
        for pod in queue:
            if len(unbound) >= MOST_UNBOUND:
                break
            found = None if _must_wait(pod, scene, moving, others) else move_for(pod, scene, stranded)
            new = replacement_of(pod, cluster)
            if isinstance(found, Move) and _may_begin(found, new, unbound, passed.values(), room):
                turn.moves.append(found)
                moving.append(found)
                stranded += found.stranded
                unbound += [new] if found.victim.replaced < When.LATER else []
                unbound += _surplus_of(found, cluster)
                if found.preempted:
                    break
                if not found.victim.surge:
                    _suppose_evicted(pod, scene)
            elif isinstance(found, Obstacle):
                turn.obstacles[pod.uid] = found
            else:
                turn.is_waiting |= found is None
                passed.setdefault(shape_of(new), new)
    return turn


def awaiting_a_sibling(queue: Sequence[Pod], scene: Scene, before: Mapping[str, float]) -> dict[str, float]:
    """Return, by UID, until when each last running pod waits for its controller to make a pod that it lacks.

    Just after someone else's eviction, no replacement shows that one is coming. `before` is the previous answer.
    """
    cluster, found = scene.cluster, {}
    for pod in (each for each in queue if is_last_running(each, cluster)):
        owner = controller_of(pod, cluster)
        if owner and not owner.create_failure and pods_lacking(owner, cluster):
            is_leaving = any(each.terminating and not is_overdue(each, scene.now) for each in siblings_of(pod, cluster))
            afresh = scene.now + _CREATION_SECONDS
            found[pod.uid] = afresh if is_leaving else before.get(pod.uid, afresh)
    return found


def _surplus_of(move: Move, cluster: Cluster) -> list[Pod]:
    return surplus_replacements([move.victim.pod], cluster) if move.victim.surge else []


def _is_bound(move: Move, flights: Collection[Flight]) -> bool:
    return any(each.move is move and each.replacement and each.replacement.node for each in flights)


def _suppose_evicted(pod: Pod, scene: Scene) -> None:
    if (current := scene.cluster.pods.get(pod.uid)) and not current.terminating:
        charge(current, scene.cluster)
        scene.cluster.put(replace(current, deletion_deadline=scene.now))


def _must_wait(pod: Pod, scene: Scene, moving: list[Move], others: Others) -> bool:
    """True if the pod's workload or budget will be in a better state once what is on its way has arrived."""
    cluster, budgets = scene.cluster, budgets_over(pod, scene.cluster)
    keys, top = {each.key for each in budgets}, scalable_owner(pod, cluster)
    related = [
        each for each in moving if each.victim.budget in keys or (pod.owner and each.victim.pod.owner == pod.owner)
    ]
    has_a_spare = any(each.victim.surge for each in related) or any(
        top and each.victim.surge and each.victim.surge.uid == top.uid for each in moving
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
        is_starting(each, scene.now) or not (each.node or each.unschedulable_since or each.spec.gated)
        for each in siblings
    )
    is_recovering = any(each.stale or each.disrupted or each.healthy < each.expected for each in budgets)
    return bool(related) or coming or (lagging and is_recovering and bool(refusal_by(budgets, pod)))


def _may_begin(move: Move, new: Pod, unbound: list[Pod], passed: Collection[Pod], room: "_Room") -> bool:
    """True if it goes alone and in its turn, or else takes no landing from a pod that is on its way or ahead of it."""
    if not (unbound or passed) or (move.victim.replaced >= When.LATER and move.is_waived):
        return True
    if move.preempted or move.victim.lands_on is None:
        return False
    together = [*unbound, new, *_surplus_of(move, room.cluster)]
    at_stake = {shape_of(each): each for each in (*together, *passed)}.values()
    return all(
        room.surely_lands(each, [other for other in together if other is not each])
        for each in at_stake
        if each is new or room.places_for(each)
    )


class _Room:
    """Where pending pods fit at one moment."""

    def __init__(self, scene: Scene) -> None:
        self.cluster, self._key, self._open = scene.cluster, scene.policy.taint_key, open_nodes(scene)
        self._places: dict[object, tuple[Pod, NodeSet]] = {}  # the pod keeps its shape alive

    def places_for(self, pod: Pod) -> NodeSet:
        if (shape := shape_of(pod)) not in self._places:
            self._places[shape] = pod, places_for(pod, self._open, self.cluster, self._key)
        return self._places[shape][1]

    def surely_lands(self, pod: Pod, others: Sequence[Pod]) -> bool:
        """True if the others are too few to fill every node where it fits, wherever the scheduler puts them."""
        cluster = self.cluster
        if not all(costs_one_node_at_most(pod, other, cluster) for other in others):
            return False
        clashes = pod.spec.host_ports or pod.claim_names or any(conflict_keys(pod, other, cluster) for other in others)
        # For each resource, what the largest one, two and more of the others take together.
        taken = {
            name: [*accumulate(sorted((each.requests.get(name, 0) for each in others), reverse=True))]
            for name in pod.requests
        }
        needed = 0  # of the others, to fill the nodes so far
        for state in cluster.nodes.states(self.places_for(pod)):
            slack = {name: state.free.get(name, 0) - amount for name, amount in pod.requests.items()}
            needed += 1 if clashes else 1 + min(bisect_right(taken[name], slack[name]) for name in slack)
            if needed > len(others):
                return True
        return False
