"""The sets of victims that look best once each costs the moves that would land it.

The first search cannot find them: its bounds take a pod with no room to be stranded. Nor is it enough to mend the plan
that it found, whose victim may be as hard to place as the pod itself.
"""

import math
from collections.abc import Generator, Hashable, Mapping, Sequence
from operator import le, neg, sub
from typing import NamedTuple

from rescheduler.core.eviction.allowances import check_allowances
from rescheduler.core.eviction.candidates import Candidate
from rescheduler.core.eviction.rules import Protection
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import Resources
from rescheduler.core.planner.search.bound_cache import shortfall
from rescheduler.core.planner.search.node import SearchState
from rescheduler.core.planner.search.prices import Prices
from rescheduler.core.plans.cost import stranding_weight
from rescheduler.core.plans.goal import Goal
from rescheduler.core.scheduler.filters.interface import Refusal
from rescheduler.core.scheduler.fit import Fit

_MOST_SETS = 12  # the cheapest sets of victims, for which a chain is tried
_BRANCHES_PER_NODE = 300
_NONE = (math.inf, 0.0)


class ToBeat(NamedTuple):
    """What the plan without a chain strands."""

    pods: float = math.inf
    weight: float = math.inf

    def by(self, pods: float, weight: float) -> bool:
        """True if stranding this much is gain enough for a chain. Trading a pod for slightly smaller ones is not."""
        return weight < self.weight and (pods < self.pods or 2 * weight <= self.weight)


class PricedSet(NamedTuple):
    """Victims that meet a node's demands, with what their plan is guessed to cost."""

    weight: int  # of the stranded
    goes_down: int
    moves: int
    size: int
    node: str
    victims: list[tuple[str, str, str]]  # each one's namespace, name and UID


class _Way(NamedTuple):
    """One way to take a pod: to land it, or to strand it."""

    pod: Pod
    frees: Sequence[int]  # for each demand
    moves: int
    weight: int
    victim: Candidate | None = None


def priced_sets(
    search: SearchState, prices: Prices, fit: Fit, targets: NodeSet, most_moves: int, to_beat: ToBeat
) -> Generator[None, None, list[PricedSet]]:
    """Return the best few sets on the targets, of those that could be worth their chain."""
    queue, found, stop_at = [], list[PricedSet](), search.steps.left // 2  # the rest is for trying them
    for count, state in enumerate(search.cluster.nodes.states(targets), start=1):
        short = shortfall(search.pod, state)
        ways = [way for pod in prices.movable_on(state) for way in _by_requests(pod, state, short, prices, search)]
        queue.append((_least(ways, list(short.values()), most_moves), state.name))
        if count % 100 == 0:
            yield
    for (weight, moves), name in sorted(queue):
        is_beaten = len(found) == _MOST_SETS and (weight, moves) >= (found[-1].weight, found[-1].moves)
        if (
            not to_beat.by(min(weight, 1), weight)
            or is_beaten
            or (found and search.steps.left <= stop_at)
            or search.steps.left <= 0
        ):
            break
        state = search.cluster.nodes[name]
        own = _NodeSets(search, prices, state, fit.refusals(state), most_moves, to_beat)
        found = sorted([*found, *own.best(max(2, _MOST_SETS // len(queue)))])[:_MOST_SETS]
        if search.steps.pause_is_due():
            yield
    return found


def _by_requests(
    pod: Pod, state: NodeState, short: Mapping[str, int], prices: Prices, search: SearchState
) -> list[_Way]:
    frees = [pod.requests.get(name, 0) for name in short]
    if not any(frees):
        return []
    return _ways(_Way(pod, frees, 1, 0), 0 if prices.has_room(pod, state) else prices.of(pod), search.evaluator.goal)


def _ways(plain: _Way, price: int | None, goal: Goal) -> list[_Way]:
    ways = [] if price is None else [plain._replace(moves=1 + price) if price else plain]
    if price != 0 and goal.max_stranded != 0 and goal.may_strand(plain.pod):
        ways.append(plain._replace(weight=stranding_weight(plain.pod)))
    return ways


def _least(ways: Sequence[_Way], missing: Sequence[int], most_moves: int) -> tuple[float, float]:
    """Return the least weight and moves that meet each demand alone, if a part of a pod could be taken."""
    weight, moves = 0.0, 0.0
    for index, short in enumerate(missing):
        landing = [(way.frees[index] / way.moves, way.moves) for way in ways if not way.weight and way.frees[index]]
        left, spent = float(short), 0.0
        for per_move, count in sorted(landing, reverse=True):
            if (taken := min(count, most_moves - spent, left / per_move)) <= 0:
                break
            left, spent = left - taken * per_move, spent + taken
        if left > short * 1e-9 and short > 0:
            if not (per_weight := max((way.frees[index] / way.weight for way in ways if way.weight), default=0)):
                return _NONE
            weight, spent = max(weight, math.ceil(left / per_weight - 1e-9)), 1
        moves = max(moves, math.ceil(spent - 1e-9))
    return weight, moves


class _NodeSets:
    """Branch and bound over one node's candidates."""

    def __init__(
        self, search: SearchState, prices: Prices, state: NodeState, refusals: list[Refusal], most: int, to_beat: ToBeat
    ) -> None:
        self._search, self._prices, self._state, self._most, self._to_beat = search, prices, state, most, to_beat
        self._demands = [each.demand for each in refusals if each.demand]
        self._is_curable = len(self._demands) == len(refusals)
        self._found: list[PricedSet] = []
        self._branches_left = _BRANCHES_PER_NODE

    def best(self, count: int) -> list[PricedSet]:
        if self._is_curable:
            self._branch((), self._ways(), [each.amount for each in self._demands], count)
        return self._found

    def _ways(self) -> list[_Way]:
        """Return the ways that strand first, since they make others needless. Then those that free most for a move."""
        search, state, ways = self._search, self._state, list[_Way]()
        freed = [{pod.uid: amount for pod, amount in each.freed_by} for each in self._demands]
        in_the_way = {pod.uid: pod for each in self._demands for pod, _ in each.freed_by}
        hopeful: dict[Resources, list[Pod]] = {}
        for pod in sorted(in_the_way.values(), key=lambda pod: pod.key):
            if pod.spec.priority > self._prices.ceiling or isinstance(victim := search.candidates.of(pod), Protection):
                continue
            (alike := hopeful.setdefault(pod.spec.requests, [])).append(pod)
            if not victim.is_replaced:
                price = None
            elif search.room.nodes_for(victim) & ~state.bit and not search.room.too_many(alike):
                price = 0
            else:
                price = self._prices.of(pod, search.room.could_take(victim))
            plain = _Way(pod, [each.get(pod.uid, 0) for each in freed], 1, 0, victim)
            ways += _ways(plain, price, search.evaluator.goal)
        search.steps.spend(4 * len(in_the_way))

        def share(way: _Way) -> float:
            return sum(min(1, frees / each.amount) for frees, each in zip(way.frees, self._demands, strict=True))

        return sorted(ways, key=lambda way: (way.weight == 0, way.weight, -share(way) / way.moves))

    def _branch(self, taken: tuple[_Way, ...], rest: list[_Way], missing: list[int], count: int) -> None:
        weight, moves = sum(way.weight for way in taken), sum(way.moves for way in taken)
        if max(missing, default=0) <= 0:
            if taken and not any(all(map(le, way.frees, map(neg, missing))) for way in taken):  # each is needed
                self._found = sorted([*self._found, self._set_of(taken, weight, moves)])[:count]
            return
        tried: set[Hashable] = set()
        for index, way in enumerate(rest):
            helps = any(short > 0 and frees for short, frees in zip(missing, way.frees, strict=True))
            likeness = way.victim and way.victim.likeness, way.moves, way.weight
            if not helps or likeness in tried or moves + way.moves > self._most or not self._may_add(way, taken):
                continue
            tried.add(likeness)
            self._branches_left -= 1
            self._search.steps.spend(4)
            if self._branches_left < 0:
                return
            left, later = list(map(sub, missing, way.frees)), [e for e in rest[index + 1 :] if e.pod is not way.pod]
            more_weight, more_moves = _least(later, left, self._most - moves - way.moves)
            least = weight + way.weight + more_weight, moves + way.moves + more_moves
            worst = self._found[-1] if len(self._found) == count else None
            stranded = sum(bool(each.weight) for each in (way, *taken)) + bool(more_weight)
            if self._to_beat.by(stranded, least[0]) and not (worst and least >= (worst.weight, worst.moves)):
                self._branch((*taken, way), later, left, count)

    def _may_add(self, way: _Way, taken: Sequence[_Way]) -> bool:
        if self._search.evaluator.goal.strands_too_many(sum(bool(each.weight) for each in (way, *taken))):
            return False
        victims = filter(None, (each.victim for each in (way, *taken)))
        return not isinstance(check_allowances((each.pod, each.charge) for each in victims), Protection)

    def _set_of(self, taken: Sequence[_Way], weight: int, moves: int) -> PricedSet:
        victims = [each.victim for each in taken if each.victim]
        names = sorted((each.pod.namespace, each.pod.name, each.pod.uid) for each in victims)
        down, size = sum(each.goes_down for each in victims), sum(each.size for each in victims)
        return PricedSet(weight, down, moves, size, self._state.name, names)
