"""Which pods may be moved now, beside the moves that are under way.

We do not choose where a replacement lands, or which reaches the scheduler first. So pods go side by side only if all
of them land whatever it chooses. Where room is tight they go one at a time, in the order of the forecast.
"""

from collections.abc import Collection, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from rescheduler.core.eviction.allowances import budgets_over, refusal_by
from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.eviction.owner_response import When, is_per_node
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.starting import is_available, min_ready_of
from rescheduler.core.eviction.state import sharing_a_disk
from rescheduler.core.eviction.surge import surge_obstacle, surplus_replacements
from rescheduler.core.eviction.uptime import (
    is_ordered,
    needs_every_peer,
    peer_on_its_way,
    ready_peers,
    relied_on,
    serves,
)
from rescheduler.core.eviction.usable_nodes import open_nodes
from rescheduler.core.execution.move import Action
from rescheduler.core.execution.trust import Throttle, Trust
from rescheduler.core.execution.under_way import UnderWay
from rescheduler.core.forecast.apply import expect_eviction, expect_spare
from rescheduler.core.forecast.judge import Judge
from rescheduler.core.forecast.places import Places
from rescheduler.core.forecast.waiting import waiting_pods
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.owners import is_owned_by, peers_of, workload_of, workload_uid_of
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.operators import Relents, operator_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.workloads import Workload
from rescheduler.core.planner.vacate_pod import move_for
from rescheduler.core.planner.vacate_rules import NOT_SAFE, STRANDED, leaving_pods
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Obstacle
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.profile import shape_of

MOST_UNBOUND = 24  # replacements at one time; more would only queue in kube-controller-manager


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What a pod's move must reckon with, besides the cluster."""

    under_way: Sequence[UnderWay] = ()
    stranded: int = 0  # pods that the moves so far leave without a node
    planned: Mapping[str, Move] = EMPTY  # the forecast, by the pod's UID
    may_go_down: Container[str] = ()  # UIDs of the workloads of which the forecast said so
    short: Container[str] = ()  # UIDs of the workloads that have not recovered from our moves
    just_moved: Collection[Pod] = ()  # their budgets may not show their replacements yet
    postponed: Mapping[str, str] = EMPTY  # by the pod's UID, why it is left alone for the moment
    senior_drains: NodeSet = 0  # the nodes of other drains, which go first where both need the same workload
    victims_of_rescues: Collection[str] = ()  # UIDs of the pods that the controller is about to evict
    trust: Trust = field(default_factory=Trust)


class Round(NamedTuple):
    """What became of the pods in the queue. Reasons are by the pod's UID."""

    moves: list[Move]
    waiting: dict[str, str]  # for something that is on its way
    held_up: dict[str, str]  # by something that may never pass


def next_round(queue: Sequence[Pod], goal: Goal, world: World, given: Circumstances) -> Round:
    """Return the moves to begin now, of the pods in the queue. The cluster is left as it was."""
    cluster, found, stranded = world.cluster, Round([], {}, {}), given.stranded
    if any(each.move.preempts and each.wants_room for each in given.under_way):
        return Round([], dict.fromkeys((pod.uid for pod in queue), "the scheduler is preempting for another pod"), {})
    unbound, queued = _on_their_way(given.under_way, world), {pod.uid for pod in queue}
    throttle = Throttle(given.trust, goal.max_parallel, queue, given.planned, [each.move for each in given.under_way])
    passed: dict[Hashable, Pod] = {}  # one replacement of each shape, of the pods ahead that must wait
    busy_nodes = _nodes_with_other_pods(queue, goal, world, given)
    with cluster.trial():
        for each in given.under_way:  # a request may be on its way, or the watch behind
            if not each.move.surge or each.execution.in_flight is Action.SURGE:
                _expect(each.move, world)
        for victim in filter(None, map(cluster.pods.get, given.victims_of_rescues)):
            expect_eviction(victim, world)
        judge = Judge(goal, world)
        places = Places(open_nodes(cluster, world.policy), world, judge.broken)
        moving = [_Moving(each.move, each.workload_uid, each.execution.in_flight) for each in given.under_way]
        for pod in queue:
            is_its_turn = not throttle.is_shut and throttle.admits_its_node(pod)
            if has_departed(pod.uid, cluster) or not (is_its_turn or _keeps_a_disk_from_another(pod, cluster)):
                continue
            if len(unbound) >= MOST_UNBOUND:
                break
            new = replacement_of(pod, cluster)
            if reason := _why_wait(_Candidate.of(pod, moving, cluster), world, given):
                found.waiting[pod.uid] = reason
            elif reason := _why_after_another(pod, queued, moving, given):
                found.held_up[pod.uid] = reason
            elif isinstance(
                move := _as_announced(_move_now(pod, judge, stranded, queued, given), world, given), Obstacle
            ):
                (found.waiting if _may_relent(move) else found.held_up)[pod.uid] = move.reason
                continue
            elif move.is_per_node and pod.node in busy_nodes:
                continue
            elif reason := _why_not_evicted_yet(move, moving, world, given):
                found.waiting[pod.uid] = reason
                continue
            elif is_its_turn and not throttle.admits(move):
                pass
            elif _takes_no_landing(move, unbound, passed.values(), places, cluster):
                for begun in (move, *move.together):
                    found.moves.append(begun)
                    throttle.begin(begun)
                    moving.append(_Moving(begun, workload_uid_of(begun.pod, cluster), Action.EVICT))
                    _expect(begun, world)
                if move.preempts or move.together:
                    break
                stranded += move.stranded
                unbound += [new] * (move.when < When.LATER) + _surplus_of(move, cluster)
                continue
            else:
                found.held_up[pod.uid] = "room is short, so it waits for the pods ahead of it"
            if _why_after_another(pod, queued, moving, given) and not places.of(new):
                break  # until its partner has landed, nobody knows which room to leave for it
            passed.setdefault(shape_of(new), new)
        moves = (each if each.surge else replace(each, relies_on=relied_on(each.pod, cluster)) for each in found.moves)
        return found._replace(moves=list(moves))


def _nodes_with_other_pods(queue: Sequence[Pod], goal: Goal, world: World, given: Circumstances) -> set[str | None]:
    """Return the nodes whose per-node pods are still needed, by a pod that has yet to leave or to be replaced."""
    pods = (*queue, *leaving_pods(goal, world), *(each.move.pod for each in given.under_way))
    return {pod.node for pod in pods if not is_per_node(pod, world.cluster)}


def _may_relent(obstacle: Obstacle) -> bool:
    """True under a budget that its operator steers by. In the midst of a hand-over, that can lack a pod for long."""
    operator = operator_of(obstacle.budget.owner) if obstacle.budget else None
    return operator is not None and operator.relents is not Relents.NEVER


def _keeps_a_disk_from_another(pod: Pod, cluster: Cluster) -> bool:
    """True if a pod on another node cannot start until this one has gone, as after a drain that was killed."""
    return bool(pod.spec.claims) and any(each.node != pod.node for each in sharing_a_disk(pod, cluster))


def _why_not_evicted_yet(move: Move, moving: Sequence["_Moving"], world: World, given: Circumstances) -> str | None:
    """Return what a move waits for that the forecast let it: its Job, its operator, or a pod that goes with it."""
    cluster = world.cluster
    if move.is_awaited:
        return move.doubt
    if move.hand_over and not move.hand_over.asks:
        return f"{move.hand_over.operator} has yet to relax the budget {move.budget}"
    waits = (_why_wait(_Candidate.of(each.pod, moving, cluster), world, given) for each in move.together)
    return next(filter(None, waits), None)


def _expect(move: Move, world: World) -> None:
    """Show the move's first step in the cluster. Where its spare lands is left open."""
    if move.surge:
        expect_spare(replace(move, lands_on=None), world)
    else:
        expect_eviction(move.pod, world)


class _Moving(NamedTuple):
    move: Move
    workload_uid: str
    in_flight: Action | None


class _Candidate(NamedTuple):
    """A pod in the queue, with what the rules for waiting ask about it."""

    pod: Pod
    workload: Workload | None
    budgets: list[Budget]
    related: list[_Moving]  # the moves under way that share its workload or its budget

    @staticmethod
    def of(pod: Pod, moving: Sequence[_Moving], cluster: Cluster) -> "_Candidate":
        workload, budgets = workload_of(pod, cluster), budgets_over(pod, cluster)
        keys = {each.key for each in budgets}

        def is_related(other: _Moving) -> bool:
            is_sibling = pod.owner is not None and other.move.pod.owner == pod.owner
            return is_sibling or other.move.budget in keys or bool(workload and workload.uid == other.workload_uid)

        return _Candidate(pod, workload, budgets, list(filter(is_related, moving)))


def _why_wait(candidate: _Candidate, world: World, given: Circumstances) -> str | None:
    """Return why the pod's workload or budget will be in a better state once what is on its way has arrived."""
    return (
        given.postponed.get(candidate.pod.uid)
        or _a_spare_is_up(candidate)
        or _its_budget_is_being_written(candidate)
        or _another_drain_goes_first(candidate.pod, world.cluster, given)
        or _its_budget_lags(candidate, world.cluster, given)
        or (_a_peer_is_away(candidate, world, given) if _must_go_alone(candidate, world) else None)
    )


def _a_spare_is_up(candidate: _Candidate) -> str | None:
    """Wait for a surge of its workload or budget, which then seems to allow more than it will."""
    return "its workload or budget counts a spare" if any(each.move.surge for each in candidate.related) else None


def _its_budget_is_being_written(candidate: _Candidate) -> str | None:
    """Wait for another eviction under its budget. Each writes the budget's status, so two at once only conflict."""
    keys = {each.key for each in candidate.budgets}
    is_busy = any(each.in_flight is Action.EVICT and each.move.budget in keys for each in candidate.related)
    return "another eviction under its budget has yet to be answered" if is_busy else None


def _another_drain_goes_first(pod: Pod, cluster: Cluster, given: Circumstances) -> str | None:
    if not given.senior_drains:
        return None
    others = cluster.nodes.named(each.node for each in ready_peers(pod, cluster))
    if serves(pod) and others and not others & ~given.senior_drains:
        return "its workload's other Ready pods are on the nodes of another drain"
    if is_ordered(pod, cluster) and cluster.nodes.named(p.node for p in peers_of(pod, cluster)) & given.senior_drains:
        return "another drain is moving a pod of its StatefulSet"
    return None


def _its_budget_lags(candidate: _Candidate, cluster: Cluster, given: Circumstances) -> str | None:
    behind = {each.key for each in candidate.budgets if each.stale or each.disrupted or each.healthy < each.expected}
    if not behind or not refusal_by(candidate.budgets, candidate.pod):
        return None
    is_ours = any(budget.key in behind for pod in given.just_moved for budget in cluster.budgets_of(pod))
    return "its budget has yet to count a replacement" if is_ours else None


def _must_go_alone(candidate: _Candidate, world: World) -> bool:
    """True if its workload needs every other pod, or its budget has nothing left but pods that are not Available."""
    pod, cluster, now = candidate.pod, world.cluster, world.now
    if needs_every_peer(pod, cluster, now) or refusal_by(candidate.budgets, pod):
        return True
    peers = ready_peers(pod, cluster) if candidate.budgets and min_ready_of(pod, cluster) else ()
    unproven = sum(not is_available(each, cluster, now) for each in peers)
    return any(0 < budget.allowed <= unproven for budget in candidate.budgets)


def _a_peer_is_away(candidate: _Candidate, world: World, given: Circumstances) -> str | None:
    if candidate.related or (candidate.workload and candidate.workload.uid in given.short):
        return "the replacement of another pod must be Ready first"
    peer = peer_on_its_way(candidate.pod, world.cluster, world.now)
    return f"{peer.key}{', or its replacement,' * peer.terminating} must be Available first" if peer else None


def _why_after_another(pod: Pod, queued: Container[str], moving: Sequence[_Moving], given: Circumstances) -> str | None:
    after = planned.after if (planned := given.planned.get(pod.uid)) else ()
    is_early = any(uid in queued for uid in after) or any(each.move.pod.uid in after for each in moving)
    whom = "the pods before it in its chain" if planned and planned.is_chained else "another pod"
    return f"it must follow {whom}" if is_early else None


def _move_now(pod: Pod, judge: Judge, stranded: int, queued: Container[str], given: Circumstances) -> Move | Obstacle:
    """Judge the pod's move on the cluster as it is, with the part in a chain that the forecast gave it."""
    planned = given.planned.get(pod.uid)
    found = move_for(pod, judge, stranded, room=planned.lands_on if planned and planned.is_chained else None)
    if isinstance(found, Obstacle) or planned is None or (pod.node in judge.goal.vacate and not planned.is_chained):
        return found
    if found.is_awaited or any(each.pod.uid not in queued for each in found.together):
        return Obstacle(pod, NOT_SAFE, found.doubt or "it shares a disk with a pod that is not to move")
    if found.stranded > planned.stranded:
        return Obstacle(pod, STRANDED, found.doubt or "its replacement would no longer land")
    return replace(found, reason=planned.reason, makes_room_for=planned.makes_room_for, is_chained=planned.is_chained)


def _as_announced(found: Move | Obstacle, world: World, given: Circumstances) -> Move | Obstacle:
    """Return the move, or an obstacle if it takes down a workload of which the forecast did not say so."""
    if isinstance(found, Obstacle):
        return found
    for lost in (*found.losses, *found.together):
        if lost.goes_down and workload_uid_of(lost.pod, world.cluster) not in given.may_go_down:
            no_spare = surge_obstacle(found.pod, world.cluster, world.policy) if world.policy.surge else None
            reason = f"{lost.goes_down} would now go down, which the forecast did not show"
            return Obstacle(found.pod, NOT_SAFE, f"{reason}, and no spare: {no_spare}" if no_spare else reason)
    return found


def _on_their_way(under_way: Sequence[UnderWay], world: World) -> list[Pod]:
    """Return the pods that may reach the scheduler before another replacement: ours, and some untried ones."""
    cluster = world.cluster
    pods = [replacement_of(each.move.pod, cluster) for each in under_way if each.wants_room]
    pods += (pod for each in under_way if each.is_acting for pod in _surplus_of(each.move, cluster))
    ours = {each.loss.replacement.uid for each in under_way if each.loss.replacement}
    untried = (pod for pod in waiting_pods(cluster, world.policy) if _is_untried(pod) and pod.uid not in ours)
    return [*pods, *islice((pod for pod in untried if not is_owned_by(pod, "DaemonSet")), MOST_UNBOUND // 2)]


def _is_untried(pod: Pod) -> bool:
    return pod.node is None and pod.unschedulable_since is None and not pod.spec.gates


def _surplus_of(move: Move, cluster: Cluster) -> list[Pod]:
    return surplus_replacements([move.pod], cluster) if move.surge else []


def _takes_no_landing(
    move: Move, unbound: list[Pod], passed: Collection[Pod], places: Places, cluster: Cluster
) -> bool:
    """True if it goes alone and in its turn, or else takes no landing from a pod that is on its way or ahead of it."""
    if not (unbound or passed) or (move.when >= When.LATER and move.is_waived):
        return True
    if move.preempts or move.lands_on is None:
        return False
    new = replacement_of(move.pod, cluster)
    together = [*unbound, new, *_surplus_of(move, cluster)]
    at_stake = {shape_of(each): each for each in (*together, *passed)}.values()
    return all(
        places.surely_lands(each, [other for other in together if other is not each])
        for each in at_stake
        if each is new or places.of(each)
    )
