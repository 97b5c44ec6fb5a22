"""Empties nodes: the order of the moves, and which nodes are blocked. `core.forecast` judges each move.

The moves are played one at a time, and each replacement is Ready before the next pod goes, so budgets recover. Where
nodes tie for a replacement the scheduler picks at random, so the whole sequence is played again with other picks.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rescheduler.core.eviction.replacement import replacement_of, replacement_uid
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.usable_nodes import open_nodes
from rescheduler.core.forecast.aftermath import Chance, futures
from rescheduler.core.forecast.judge import Judge
from rescheduler.core.forecast.order import EvictionOrder
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.owners import is_owned_by
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.vacate_chain import lacks_room, link_for, moves_of
from rescheduler.core.planner.vacate_order import least_risky_first, with_a_canary_first
from rescheduler.core.planner.vacate_pod import move_for, play_out, within_the_limit
from rescheduler.core.planner.vacate_rules import NOT_SAFE, STRANDED, leaving_pods, pods_to_move, why_it_never_leaves
from rescheduler.core.plans.chain import Link, chain_of
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Obstacle, Outcome, Plan
from rescheduler.core.plans.steps import STEP_BUDGET
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.profile import looks_across_nodes

_MOST_REPLAYED = 200  # pods. A longer sequence is played once, with every tie going the way that looks worst
_STEPS_PER_REPLAYED_MOVE = 50
_BY_CHANCE = "if the scheduler puts an earlier pod on another of the nodes that tie for it"

_Outcomes = dict[str, Move | Obstacle]
"""By the pod's UID, in the order of eviction."""


def plan_to_vacate(goal: Goal, world: World, stranded: int = 0, waves: Sequence[Sequence[str]] = ()) -> Plan:
    """Return the moves that empty as many of the goal's nodes as can be, and an obstacle for each other node.

    They go wave by wave and with the least risky first, unless another order does better for the landings. The nodes
    must be cordoned already. `stranded` is how many pods earlier plans have left without a node. The cluster is left as
    it was.
    """
    cluster, steps = world.cluster, world.steps.left
    stuck = filter(None, (why_it_never_leaves(pod, goal, world) for pod in leaving_pods(goal, world)))
    blocked = {each.pod.node: each for each in stuck}
    sequence = _Sequence([pod for pod in pods_to_move(goal, cluster) if pod.node not in blocked], goal, world)

    def plan_in(order: Sequence[Pod]) -> Plan:
        world.steps.left = steps
        return sequence.plan(order, stranded, dict(blocked))

    careful = least_risky_first(sequence.pods, waves, world)
    plan = plan_in(careful)
    if careful == sequence.pods or not any(_harm_of(plan)):
        return plan
    by_room = plan_in(sequence.pods)
    if _does_as_well(plan, by_room):
        return plan
    with_a_canary = with_a_canary_first(sequence.pods, world)
    if with_a_canary != sequence.pods and _does_as_well(plan := plan_in(with_a_canary), by_room):
        return plan
    return by_room


def _does_as_well(plan: Plan, other: Plan) -> bool:
    """True if the plan does less harm, or the very same. Caution is no reason to strand one pod in another's place."""
    own, others = ({move.pod.uid for move in each.moves if move.lands_on is None} for each in (plan, other))
    return _harm_of(plan) < _harm_of(other) or (_harm_of(plan) == _harm_of(other) and own == others)


def _harm_of(plan: Plan) -> tuple[int, int, int, int]:
    """Return what another order could lessen: nodes that lack room, and pods stranded, preempted or rearranged."""
    cramped = sum(each.rule in (STRANDED, NOT_SAFE) for each in plan.obstacles)
    further = sum(bool(move.makes_room_for) for move in plan.moves)
    return cramped, sum(move.stranded for move in plan.moves), len(plan.preempted), further


def can_move_in_turn(pods: Sequence[Pod], goal: Goal, world: World) -> bool:
    """True if nothing stops the pods from moving in about this order, as someone else's drain might take them."""
    with world.cluster.trial():
        outcomes = _Sequence(pods, goal, world).play(pods, 0, Chance())
    return all(isinstance(each, Move) for each in outcomes.values())


def in_order_of_eviction(pods: Iterable[Pod], among: NodeSet, world: World) -> list[Pod]:
    """Return the order that suits the room on these nodes."""
    replacements = [replacement_of(pod, world.cluster) for pod in pods]
    return _replaced_by(EvictionOrder(replacements, among & open_nodes(world.cluster, world.policy), world).pods)


def outdates_the_judge(move: Move) -> bool:
    """True if it leaves a pod waiting that a later move may let in, of which a `Judge` made earlier does not know."""
    return bool(move.stranded) and looks_across_nodes(move.pod.spec)


class _Sequence:
    """Plays some pods' moves one after another."""

    def __init__(self, pods: Sequence[Pod], goal: Goal, world: World) -> None:
        self._goal, self._world, cluster = goal, world, world.cluster
        replacements = [replacement_of(pod, cluster) for pod in pods]
        self._order = EvictionOrder(replacements, open_nodes(cluster, world.policy), world)
        self.pods = _replaced_by(self._order.pods)
        """In the order of eviction."""
        self._links: dict[str, Link] | None = None  # by the pod's UID. None: they are still to be searched for

    def plan(self, pods: Sequence[Pod], stranded: int, blocked: dict[str | None, Obstacle]) -> Plan:
        """Return the plan that takes the pods in about this order. `blocked` has the nodes that are ruled out."""
        moves, nodes = self._without_blocked_nodes(pods, stranded, blocked), self._goal.vacate
        # Pods of nodes that turned out blocked took room on the way, so some of those nodes may drain after all.
        cramped = [name for name in nodes if name in blocked and blocked[name].rule in (STRANDED, NOT_SAFE)]
        if nodes[1:] and (more := self._pods_that_can_follow(moves, cramped, stranded)):
            blocked = {name: each for name, each in blocked.items() if name not in {pod.node for pod in more}}
            moves = self._without_blocked_nodes([*_own_pods(moves), *more], stranded, blocked)
        moves.sort(key=lambda move: (move.is_per_node, move.is_awaited))
        preempted = tuple(each for move in moves for each in move.preempts)
        outcome = Outcome.BLOCKED if blocked and not moves else Outcome.EVICT
        return Plan(self._goal, outcome, "", moves=tuple(moves), obstacles=tuple(blocked.values()), preempted=preempted)

    def _without_blocked_nodes(
        self, pods: Sequence[Pod], stranded: int, blocked: dict[str | None, Obstacle]
    ) -> list[Move]:
        """Return the moves of the nodes on which every pod has one. Add the other nodes to `blocked`."""
        while True:
            outcomes = self._at_worst(pods, stranded).values()
            if not (obstacles := [each for each in outcomes if isinstance(each, Obstacle)]):
                return [each for each in outcomes if isinstance(each, Move)]
            blocked.update((each.pod.node, each) for each in reversed(obstacles))
            pods = [pod for pod in pods if pod.node not in blocked]

    def _pods_that_can_follow(self, moves: Sequence[Move], nodes: Sequence[str], stranded: int) -> list[Pod]:
        """Return the pods of those nodes that can be emptied after the moves, one node after another."""
        cluster, found = self._world.cluster, list[Move]()
        by_node: dict[str | None, list[Pod]] = {}
        for pod in self.pods:
            by_node.setdefault(pod.node, []).append(pod)
        with cluster.trial():
            for move in moves if nodes else ():
                play_out(move, self._world)
            stranded += sum(move.stranded for move in moves)
            for name in nodes:
                with cluster.attempt() as keep:
                    outcomes = self.play(by_node[name], stranded, Chance()).values()
                    if len(theirs := [each for each in outcomes if isinstance(each, Move)]) == len(outcomes):
                        keep()
                        found += theirs
                        stranded += sum(move.stranded for move in theirs)
        return _own_pods(found)

    def play(
        self, pods: Sequence[Pod], stranded: int, chance: Chance, at_risk: Mapping[str, Move | Obstacle] = EMPTY
    ) -> _Outcomes:
        """Move the pods in one future, on the cluster itself. A pod that a later move could help gets a second turn.

        `at_risk` has, by UID, what becomes of a pod in another future where that is worse.
        """
        world, judge, break_tie = self._world, Judge(self._goal, self._world), self._order.ties.broken_by(chance)
        queue, put_off, blocked, outcomes = deque(pods), set[str](), set[str | None](), _Outcomes()
        while queue:
            if (pod := queue.popleft()).node in blocked or pod.uid in outcomes:
                continue
            steps_before = world.steps.left
            found = move_for(pod, judge, stranded, break_tie=break_tie if queue else None)
            if queue and pod.uid not in put_off and _could_be_helped(found):
                put_off.add(pod.uid)
                queue.append(pod)
                continue
            if lacks_room(found) and pod.uid not in at_risk and (chain := self._chain_for(pod, outcomes)):
                world.steps.left = steps_before
                for each in chain:
                    outcomes[each.pod.uid] = each
                    play_out(each, world)
                judge = Judge(self._goal, world)
                continue
            if isinstance(found, Move) and pod.uid in at_risk:
                found = self._as_risked(found, at_risk[pod.uid], stranded)
            if isinstance(found, Obstacle):
                outcomes[pod.uid] = found
                blocked.add(pod.node)
                continue
            world.steps.left = steps_before  # only what leads nowhere is rationed
            outcomes[pod.uid] = replace(found, after=self._partners_of(pod, outcomes))
            stranded += found.stranded
            outcomes |= {each.pod.uid: each for each in found.together}
            for each in (found, *found.together):
                play_out(each, world)
            if outdates_the_judge(found):
                judge = Judge(self._goal, world)
        return outcomes

    def _chain_for(self, pod: Pod, earlier: _Outcomes) -> list[Move] | None:
        """Return the moves of a chain that gives the pod room, or None.

        A chain begins once all earlier moves have ended, since their replacements may need its room.
        """
        if not self._goal.chain_limit:
            return None
        link = link_for(pod, self._goal, self._world) if self._links is None else self._links.get(pod.uid)
        moves = (each for each in earlier.values() if isinstance(each, Move))
        after = tuple(each.pod.uid for each in moves if each.is_replaced_elsewhere and not each.hand_over)
        return moves_of(link, self._goal, self._world, after) if link else None

    def _at_worst(self, pods: Sequence[Pod], stranded: int) -> _Outcomes:
        """Return what becomes of each pod. It lands only if it does in every future that is played.

        The drain will make the chains of the first future, and no others.
        """
        steps = self._world.steps

        def play(chance: Chance, at_risk: Mapping[str, Move | Obstacle] = EMPTY) -> _Outcomes:
            with self._world.cluster.trial():
                return self.play(pods, stranded, chance, at_risk)

        played, at_risk = futures(play, steps, safety_is_at_stake=False), _Outcomes()
        first = next(played)
        self._links = {
            link.pod.uid: link for link in chain_of([e for e in first.values() if isinstance(e, Move)]).links
        }
        # Half of the steps are kept for playing preemptions.
        while len(pods) <= _MOST_REPLAYED and steps.left > STEP_BUDGET // 2 and (other := next(played, None)):
            steps.spend(_STEPS_PER_REPLAYED_MOVE * len(pods))
            at_risk |= {uid: each for uid, each in other.items() if _is_worse(each, first.get(uid))}
        worst, self._links = play(Chance(), at_risk) if at_risk else first, None
        return worst

    def _as_risked(self, move: Move, risk: Move | Obstacle, stranded: int) -> Move | Obstacle:
        if isinstance(risk, Obstacle):
            return risk._replace(reason=f"{risk.reason}, {_BY_CHANCE}", by_chance=True)
        doubted = replace(
            move, lands_on=None, may_run_on=move.lands_on, surge=None, doubt=f"it may have no place, {_BY_CHANCE}"
        )
        found = within_the_limit(doubted, self._goal, stranded)
        return found._replace(by_chance=True) if isinstance(found, Obstacle) else found

    def _partners_of(self, pod: Pod, earlier: _Outcomes) -> tuple[str, ...]:
        partners = _replaced_by(self._order.partners.get(replacement_uid(pod), ()))
        return tuple(each.uid for each in partners if each.uid in earlier)


def _own_pods(moves: Iterable[Move]) -> list[Pod]:
    return [move.pod for move in moves if not move.makes_room_for]


def _replaced_by(replacements: Iterable[Pod]) -> list[Pod]:
    return [each.replaces for each in replacements if each.replaces]


def _could_be_helped(found: Move | Obstacle) -> bool:
    """True if another pod's move might restore its budget, or open a node to its replacement.

    An operator, too, may first want the pod's peers moved.
    """
    if isinstance(found, Move) and found.hand_over:
        return True
    if isinstance(found, Obstacle) and found.rule == Rule.BUDGET:
        return found.budget is not None and (found.budget.is_operated or found.budget.healthy < found.budget.expected)
    is_stranded = found.rule == STRANDED if isinstance(found, Obstacle) else found.stranded > 0
    return is_stranded and (looks_across_nodes(found.pod.spec) or is_owned_by(found.pod, "StatefulSet"))


def _is_worse(other: Move | Obstacle, first: Move | Obstacle | None) -> bool:
    return isinstance(first, Move) and (isinstance(other, Obstacle) or other.stranded > first.stranded)
