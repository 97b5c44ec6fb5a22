"""All that blocks a node, each with a remedy that was simulated, and the nodes that would have to be added."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rescheduler.analysis import changes
from rescheduler.analysis.changes import Case, Change
from rescheduler.analysis.drain.play import Player
from rescheduler.analysis.remedies import supposing
from rescheduler.analysis.stops import Advice
from rescheduler.core.eviction.allowances import budgets_over
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.surge import scalable_owner
from rescheduler.core.model.nodes import ZONE
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.vacate import landing_of, move_for
from rescheduler.core.planner.vacate_rules import NOT_SAFE, STRANDED, Obstacle, must_move, rules_against
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move

_ANY_NUMBER = 10**9


class Blocker(NamedTuple):
    pod: Pod
    obstacle: Obstacle
    remedy: tuple[Advice, ...]  # all of it is needed. Empty if nothing that was tried helps


class Unblocker:
    """Drains blocked nodes one after another, as if each remedy were applied. Nodes that it adds stay for the next."""

    def __init__(self, player: Player) -> None:
        self.new_nodes: Counter[tuple[str | None, str]] = Counter()  # by zone, and a node that they are like
        self._player, self._cluster = player, player.simulator.cluster
        self._added = 0  # a NodeSet
        self._like: dict[object, str] = {}

    def blockers_on(self, name: str) -> list[Blocker]:
        return [
            each
            for pod in self._player.pods_on(name)
            if pod.uid in self._cluster.pods
            for each in self._blockers_of(pod)
        ]

    def _blockers_of(self, pod: Pod) -> Iterator[Blocker]:
        player = self._player
        rules = [each for each in rules_against(pod, player.world) if each.rule not in player.terms.overridden]
        yield from (Blocker(pod, each, (Advice(f"give {each.flag}"),) if each.flag else ()) for each in rules)
        terms = (
            replace(player.terms, overridden=player.terms.overridden | {each.rule for each in rules})
            if rules
            else player.terms
        )
        if not must_move(pod, terms):
            return
        supposed: tuple[Change, ...] = ()
        found = self._move(pod, terms, supposed, ~self._added)
        if isinstance(found, Obstacle) and found.rule == Rule.BUDGET:
            budget = found
            for supposed in self._ways_past_the_budget(pod, budget):
                found = self._move(pod, terms, supposed, ~self._added)
                if not (isinstance(found, Obstacle) and found.rule == Rule.BUDGET):
                    break
            else:
                supposed = ()
            yield Blocker(pod, budget, tuple(Advice(each.text, each.command) for each in supposed))
        if isinstance(found, Obstacle) and found.rule in (STRANDED, NOT_SAFE):
            obstacle, (found, remedy) = found, self._with_more_room(pod, terms, supposed)
            yield Blocker(pod, obstacle, remedy)
        if isinstance(found, Move):
            player.carry_out(found)

    def _move(self, pod: Pod, terms: Goal, supposed: tuple[Change, ...], among: int) -> Move | Obstacle:
        world = self._player.world
        if not supposed:
            return move_for(pod, terms, world, self._player.stranded, among)
        with supposing(Case(pod, self._player.simulator), supposed) as case:
            return move_for(pod, terms, replace(world, policy=case.simulator.policy), self._player.stranded, among)

    def _ways_past_the_budget(self, pod: Pod, obstacle: Obstacle) -> Iterator[tuple[Change, ...]]:
        budgets = budgets_over(pod, self._cluster)
        if budgets[1:]:
            yield tuple(map(changes.narrow_budget, budgets[1:]))
            return
        if workload := scalable_owner(pod, self._cluster):
            yield tuple(changes.surge_for(workload, self._player.simulator.policy))
        if obstacle.budget:
            yield (changes.relax_budget(obstacle.budget, 1),)

    def _with_more_room(
        self, pod: Pod, terms: Goal, supposed: tuple[Change, ...]
    ) -> tuple[Move | Obstacle, tuple[Advice, ...]]:
        """Return the move onto a node that was added, adding one if need be. Failing that, let the pod be stranded."""
        cluster, own = self._cluster, self._cluster.nodes[pod.node or ""].node
        like = replace(own, taints=tuple(each for each in own.taints if not each.key.startswith("node.kubernetes.io/")))
        remedy = (Advice("add a node like this one" + (f", in zone {zone}" if (zone := own.labels.get(ZONE)) else "")),)
        if node := landing_of(replacement_of(pod, cluster), self._player.world, self._added):
            found = self._move(pod, terms, supposed, cluster.nodes.named([node]))
            if _lands(found):
                return found, remedy
        with cluster.attempt() as keep:
            name = f"new node {self._added.bit_count() + 1}"
            changes.add_node(like, name).apply(Case(pod, self._player.simulator))
            self._player.simulator.offer_room(name)
            if _lands(found := self._move(pod, terms, supposed, cluster.nodes[name].bit)):
                keep()
                self._added |= cluster.nodes[name].bit
                self.new_nodes[zone, self._like.setdefault((zone, own.allocatable, like.taints), own.name)] += 1
                return found, remedy
        found = self._move(pod, replace(terms, max_stranded=_ANY_NUMBER), supposed, ~self._added)
        if isinstance(found, Obstacle):
            return found, ()
        return found, (Advice(f"give --max-stranded={self._player.stranded + found.stranded}"),)


def _lands(found: Move | Obstacle) -> bool:
    return isinstance(found, Move) and found.lands_on is not None and not found.preempts
