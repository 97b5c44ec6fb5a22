"""All that blocks a node, each with a remedy that was simulated, and the nodes that would have to be added."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rescheduler.analysis import changes
from rescheduler.analysis.changes import Case, Change, supposing
from rescheduler.analysis.drain.nodes import add_copy, as_new, bring_back
from rescheduler.analysis.harms import harms_of, harms_of_waiving, worst_first
from rescheduler.analysis.mending import mendings
from rescheduler.analysis.simulator import Simulator
from rescheduler.analysis.stops import Advice, kubectl
from rescheduler.core.eviction.allowances import budgets_over
from rescheduler.core.eviction.departures import is_on_a_ready_node
from rescheduler.core.eviction.hand_over import hand_over_of, name_of_operator
from rescheduler.core.eviction.owner_response import response_to, unknown_owner
from rescheduler.core.eviction.refusals import why_replacement_is_refused
from rescheduler.core.eviction.replacement import answer_for, replacement_of, replacement_spec
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.forecast.judge import Judge
from rescheduler.core.forecast.places import places_for
from rescheduler.core.forecast.scheduling import offer_room
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import union
from rescheduler.core.index.owners import scalable_owner
from rescheduler.core.model.nodes import ZONE, Node
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.wording import counted
from rescheduler.core.planner.vacate import in_order_of_eviction, outdates_the_judge
from rescheduler.core.planner.vacate_pod import move_for, play_out
from rescheduler.core.planner.vacate_rules import (
    NOT_SAFE,
    STRANDED,
    flag_for,
    is_left_to_finish,
    leaving_pods,
    must_move,
    pods_to_move,
    rules_against,
    why_it_never_leaves,
)
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Obstacle
from rescheduler.core.plans.world import World

SCALE_UP = "--scale-up"
_FOR_A_SPARE = (Rule.BUDGET, Rule.WEBHOOK)  # the rules that a spare can satisfy


class BlockedPod(NamedTuple):
    obstacle: Obstacle
    remedy: tuple[Advice, ...] = ()  # all of it is needed. Empty if nothing that was tried helps
    otherwise: tuple[Advice, ...] = ()  # a remedy that does more harm, for when that one cannot be had
    lacks_room: bool = False  # a new node would mend it

    @property
    def pod(self) -> Pod:
        return self.obstacle.pod


class Unblocker:
    """Drains blocked nodes one after another, as if each remedy were applied. Nodes that it adds stay for the next."""

    def __init__(self, goal: Goal, world: World, stranded: int, rearranged: Mapping[str, Sequence[Move]]) -> None:
        """`stranded` counts the pods that are stranded by draining the nodes that are not blocked.

        `rearranged` has the moves of each node that --rearrange would drain.
        """
        self._rearranged = rearranged
        self.new_nodes: Counter[tuple[str | None, str]] = Counter()  # by zone, and a node that they are like
        self._goal, self._world, self._cluster, self._stranded = goal, world, world.cluster, stranded
        self._simulator = Simulator(world.cluster, world.policy, world.now)
        self._added = 0  # a NodeSet
        self._moves: list[Move] = []  # that have been played out
        self._like: dict[object, str] = {}  # by zone, size and taints: the first such node, which names them all
        self._left_on_one_like: dict[str, Mapping[str, int]] = {}  # by the node copied: what pending pods leave free
        self._judges: dict[tuple[Goal, Policy], Judge] = {}

    def blockers_on(self, name: str, first: Obstacle) -> list[BlockedPod]:
        """Return all that blocks a cordoned node. `first` is the obstacle that the plan met there."""
        goal, world = replace(self._goal, vacate=(name,)), self._world
        stuck = filter(None, (why_it_never_leaves(pod, goal, world) for pod in leaving_pods(goal, world)))
        found = [BlockedPod(each, (self._advice_on_terminating(each.pod),)) for each in stuck]
        for pod in in_order_of_eviction(pods_to_move(goal, self._cluster), ~self._added, world):
            if pod.uid in self._cluster.pods:
                found += self._blockers_of(pod, first if first.by_chance and first.pod.uid == pod.uid else None)
        found = found or [BlockedPod(first, (Advice("unblock the nodes before it"),))]
        if moves := self._rearranged.get(name):
            further = counted(sum(bool(move.makes_room_for) for move in moves), "pod")
            text = f"give --rearrange, which first moves {further} between other nodes"
            advice = Advice(text, harms=harms_of(each for move in moves for each in move.losses))
            return [each._replace(remedy=(advice,), otherwise=each.remedy) for each in found]
        return found

    def bring_back(self, node: Node) -> None:
        self._stranded -= bring_back(node, self._moves, self._world)
        self._judges.clear()

    def _advice_on_terminating(self, pod: Pod) -> Advice:
        if is_on_a_ready_node(pod, self._cluster):
            return Advice("see to its finalizers, or to the kubelet of its node")
        taint = kubectl("taint", "node", pod.node or "", "node.kubernetes.io/out-of-service=:NoExecute")
        return Advice("bring the node back or, once you are sure that it is powered off, mark it out of service", taint)

    def _blockers_of(self, pod: Pod, by_chance: Obstacle | None) -> list[BlockedPod]:
        """Return the pod's blockers, and play out the move that their remedies allow. Each says what harm it does."""
        goal = self._goal
        rules = [each for each in rules_against(pod, self._world) if each.rule not in goal.overridden]
        if rules and is_left_to_finish(pod, rules, self._cluster):
            return []
        blockers = [BlockedPod(each, _override(each) or _untried_advice(each, self._cluster)) for each in rules]
        goal = replace(goal, overridden=goal.overridden | {each.rule for each in rules})
        if not must_move(pod, goal):
            return blockers
        supposed: tuple[Change, ...] = ()
        found = by_chance or self._move(pod, goal, supposed, ~self._added)
        if isinstance(found, Obstacle) and found.rule in _FOR_A_SPARE:
            refusal = found
            for supposed in self._ways_past(refusal):
                found = self._move(pod, goal, supposed, ~self._added)
                if not (isinstance(found, Obstacle) and found.rule in _FOR_A_SPARE):
                    break
            else:
                supposed = ()
            remedy = tuple(each.advice for each in supposed) or _untried_advice(refusal, self._cluster)
            blockers.append(BlockedPod(refusal, remedy))
        if isinstance(found, Obstacle) and found.rule in (STRANDED, NOT_SAFE):
            obstacle, (found, remedy) = found, self._with_more_room(pod, goal, supposed)
            blockers.append(BlockedPod(obstacle, remedy, lacks_room=_lands(found)))
        blockers = [
            self._mended_first(each._replace(remedy=_with_harms(each.remedy, found)), goal) for each in blockers
        ]
        if isinstance(found, Move):
            self._stranded += found.stranded
            self._moves.append(found)
            for move in (found, *found.together):
                play_out(move, self._world)
            if outdates_the_judge(found):
                self._judges.clear()
        return blockers

    def _mended_first(self, blocker: BlockedPod, goal: Goal) -> BlockedPod:
        """Put the mending of the pod's peers ahead of a remedy that does harm, if that gets past the obstacle too."""
        pod, rule = blocker.pod, blocker.obstacle.rule
        if rule == STRANDED and not blocker.lacks_room and (advice := _advice_on_its_cause(pod, self._cluster)):
            return blocker._replace(remedy=(advice,), otherwise=blocker.remedy)
        is_harmless = blocker.remedy and not any(each.harms for each in blocker.remedy)
        if (
            is_harmless
            or rule not in (Rule.ORDERED, Rule.BUDGET, STRANDED)
            or not (mended := mendings(pod, self._world))
        ):
            return blocker
        goal = replace(goal, overridden=goal.overridden - {rule})
        with supposing(Case(pod, self._simulator), mended):  # a judge of its own, since pending pods may have changed
            found = move_for(pod, Judge(goal, self._world), self._stranded, among=~self._added)
        if isinstance(found, Obstacle) and found.rule in (rule, Rule.ORDERED):
            return blocker
        return blocker._replace(
            remedy=_with_harms(tuple(each.advice for each in mended), found), otherwise=blocker.remedy
        )

    def _move(self, pod: Pod, goal: Goal, supposed: tuple[Change, ...], among: int) -> Move | Obstacle:
        with supposing(Case(pod, self._simulator), supposed) as case:
            if (key := (goal, case.simulator.policy)) not in self._judges:
                self._judges[key] = Judge(goal, replace(self._world, policy=case.simulator.policy))
            return move_for(pod, self._judges[key], self._stranded, among=among)

    def _ways_past(self, obstacle: Obstacle) -> Iterator[tuple[Change, ...]]:
        """Yield changes that could get the pod past its budget. Of budgets that overlap, an operator's is kept."""
        budgets = sorted(budgets_over(obstacle.pod, self._cluster), key=lambda each: not each.is_operated)
        if budgets[1:]:
            if not budgets[1].is_operated:
                yield tuple(map(changes.narrow_budget, budgets[1:]))
            return
        if obstacle.budget and not changes.may_be_changed(obstacle.budget):
            return
        if workload := scalable_owner(obstacle.pod, self._cluster):
            yield tuple(changes.surge_for(workload, self._world.policy))
        if obstacle.budget:
            yield (changes.relax_budget(obstacle.budget, 1),)

    def _with_more_room(
        self, pod: Pod, goal: Goal, supposed: tuple[Change, ...]
    ) -> tuple[Move | Obstacle, tuple[Advice, ...]]:
        """Return the move onto a node that was added, adding one if need be. Failing that, let the pod be stranded."""
        cluster, own = self._cluster, self._cluster.nodes[pod.node or ""].node
        add = "add a node like this one" + (f", in zone {zone}" if (zone := own.labels.get(ZONE)) else "")
        remedy = (Advice(add if goal.asks_for_nodes else f"give {SCALE_UP} to ask an autoscaler for room, or {add}"),)
        if places_for(replacement_of(pod, cluster), self._added, self._world):
            found = self._move(pod, goal, supposed, self._added)
            if _lands(found):
                return found, remedy
        left, requests = self._left_on_one_like.get(own.name), replacement_of(pod, cluster).requests
        is_hopeless = left is not None and any(amount > left.get(name, 0) for name, amount in requests.items())
        # The pod that is made before a scale-back can need a node of its own.
        for count in (1, 2) if self._world.policy.surge else () if is_hopeless else (1,):
            with cluster.attempt() as keep:
                added = union(self._add_node(own) for _ in range(count))
                self._left_on_one_like = {own.name: dict(cluster.nodes.any_of(added).free)}
                if _lands(found := self._move(pod, goal, supposed, added)):
                    keep()
                    self._added, self._left_on_one_like = self._added | added, {}
                    like = self._like.setdefault((zone, own.allocatable, as_new(own).taints), own.name)
                    self.new_nodes[zone, like] += count
                    return found, remedy
        found = self._move(pod, replace(goal, max_stranded=None), supposed, ~self._added)
        if isinstance(found, Obstacle):
            return found, ()
        return found, (Advice(f"give --max-stranded={self._stranded + max(1, found.stranded)}"),)

    def _add_node(self, like: Node) -> int:
        """Add a copy of the node, let pending pods take its room, and return it as a NodeSet."""
        name = add_copy(like, self._cluster, self._added.bit_count() + 1)
        offer_room(name, self._cluster.pending_by_spec, self._world)
        return self._cluster.nodes[name].bit


def _override(obstacle: Obstacle) -> tuple[Advice, ...]:
    flag = flag_for(obstacle.rule)
    return (Advice(f"give {flag}", harms=harms_of_waiving([obstacle.rule], obstacle.pod)),) if flag else ()


def _untried_advice(obstacle: Obstacle, cluster: Cluster) -> tuple[Advice, ...]:
    """Return what only the pod's or the budget's owner can do, and we therefore cannot simulate."""
    budget = obstacle.budget
    if obstacle.rule == Rule.NOT_MIGRATABLE:
        return (Advice("see why its machine is not LiveMigratable, and mend that or stop the machine"),)
    if obstacle.rule == Rule.WEBHOOK:
        return (Advice("run a second replica on another node, or leave its namespace out of the webhook"),)
    if budget and budget.failure and not budget.is_operated:
        return (Advice("give that budget a whole number as minAvailable, which needs no owner that can be scaled"),)
    if budget is None or not budget.is_operated:
        return ()
    operator = name_of_operator(budget.owner)
    text = f"{operator} writes that budget and would undo a change, so see what it needs to let the pod go"
    may_relent = hand_over_of(obstacle.pod, cluster, of_any_operator=True)
    return (Advice(f"{text}. If a cordon or an eviction is enough, give --wait-for-operators" if may_relent else text),)


def _advice_on_its_cause(pod: Pod, cluster: Cluster) -> Advice | None:
    """Return what to do about a replacement that is refused, or that nothing is known to make."""
    if why_replacement_is_refused(pod, replacement_spec(pod, cluster), cluster):
        answer, mend = answer_for(pod, cluster), "change its template, or mend what refuses it"
        return Advice(
            f"{mend}. If that objects only to your user, give --no-ask-admission" if answer and answer.refusal else mend
        )
    if pod.owner and response_to(pod, cluster).doubt == unknown_owner(pod.owner):
        command = kubectl("-n", pod.namespace, "annotate", "pod", pod.name, "rescheduler.io/replaced=true")
        return Advice(f"if you know that its {pod.owner.kind} makes it again, say so", command)
    return None


def _with_harms(remedy: tuple[Advice, ...], allowed: Move | Obstacle) -> tuple[Advice, ...]:
    """Return the remedy with the harm of the move that it allows added to its last part."""
    if not remedy or isinstance(allowed, Obstacle):
        return remedy
    harms = harms_of(lost for move in (allowed, *allowed.together) for lost in move.losses)
    return *remedy[:-1], remedy[-1]._replace(harms=worst_first((*remedy[-1].harms, *harms)))


def _lands(found: Move | Obstacle) -> bool:
    return isinstance(found, Move) and found.lands_on is not None and not found.preempts
