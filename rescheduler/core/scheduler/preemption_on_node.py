"""Whom kube-scheduler would preempt on one node.

It takes away every pod of lower priority, and puts back as many as still fit: first those whose budget is spent, then
the rest, each by priority and then by age.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import product
from operator import sub
from typing import NamedTuple

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.owners import is_owned_by
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.resources import Resources, size_of
from rescheduler.core.model.selectors import EVERYTHING
from rescheduler.core.scheduler.filters.interface import Refusal

_PRIORITY_OFFSET = 2**31  # makes every priority count as positive in a sum


class Score(NamedTuple):
    """What the scheduler compares between nodes. The lowest wins."""

    violations: int  # victims whose budget the scheduler knows to be spent
    top_priority: int
    sum_of_priorities: int
    victims: int
    age: float  # minus the earliest start among the victims of the top priority


class Preemption(NamedTuple):
    """One way to preempt: the victims on one node."""

    node: str
    victims: tuple[Pod, ...]
    score: Score


class Headroom(NamedTuple):
    """What the preemptor has left over on a node, for each of its demands, once all the outranked pods are gone."""

    slack: tuple[int, ...]
    taken: tuple[tuple[int, ...], ...]  # by each of those pods

    @staticmethod
    def without(pods: Sequence[Pod], refusals: Sequence[Refusal]) -> "Headroom | None":
        """Return None if taking these pods away is not enough."""
        slack, columns = [], []
        for refusal in refusals:
            if refusal.demand is None or refusal.is_for_devices:
                return None
            freed = {pod.uid: amount for pod, amount in refusal.demand.freed_by}
            columns.append([freed.get(pod.uid, 0) for pod in pods])
            slack.append(sum(columns[-1]) - refusal.demand.amount)
        return Headroom(tuple(slack), tuple(zip(*columns, strict=True))) if min(slack, default=0) >= 0 else None

    def left_out(self, order: Sequence[int]) -> Iterator[int]:
        """Put the pods back in this order, and yield those that no longer fit."""
        slack = self.slack
        for index in order:
            left = tuple(map(sub, slack, self.taken[index]))
            if min(left) >= 0:
                slack = left
            else:
                yield index


class _Allowance(NamedTuple):
    """What the scheduler reads of one budget, on one node."""

    allowed: int
    counted: tuple[int, ...]  # the pods that it covers, but for those that it shows as disrupted


class _Tied(NamedTuple):
    """The pods that the scheduler cannot tell from another by priority or age."""

    harmful: frozenset[int]  # to lose, whatever else happens
    it_depends: list[int]  # on what its Job has lost, or on the volume that its claim gets


class Outranked:
    """The pods of a node that one priority outranks, and the ways to preempt them that have been worked out so far.

    It serves for as long as the node has the same pods: each way is kept under whatever else it depends on. Within this
    class a pod is its index in `pods`.
    """

    def __init__(self, state: NodeState, priority: int, cluster: Cluster) -> None:
        self._node, self._budgets = state.name, cluster.all(Budget)
        self.all_pods = dict(state.pods)
        self.pods = outranked_on(state, priority)
        self.rooms: dict[Resources, Headroom | None] = {}  # for preemptors that lack only these
        self._importance = [(-pod.spec.priority, _start_of(pod)) for pod in self.pods]
        self._covered: dict[str, tuple[int, ...]] = {}  # by the key of the budget
        for index, pod in enumerate(self.pods):
            for budget in cluster.budgets_of(pod) if pod.labels else ():
                if budget.selector != EVERYTHING:  # unlike the Eviction API, the scheduler sees neither case
                    self._covered[budget.key] = (*self._covered.get(budget.key, ()), index)
        self._tied: _Tied | None = None
        self._orders: dict[frozenset[int], list[list[int]]] = {}  # by the harmful ones among the tied pods
        self._ways: dict[Hashable, list[Preemption]] = {}

    def one_way(self, room: Headroom) -> Preemption:
        """Return the way that the scheduler takes if its budgets are current and ties go by name."""
        order = sorted(range(len(self.pods)), key=lambda index: (self._importance[index], self.pods[index].name))
        return self._way(room, order, self._allowances(EMPTY))

    def ways(
        self, room: Headroom, earlier: Mapping[str, Budget], is_harmful: Callable[[Pod], bool]
    ) -> list[Preemption]:
        """Return every way that the scheduler might take, whether it sees the budgets as they are or as `earlier`."""
        views = [self._allowances(EMPTY)]
        if not self._covered.keys().isdisjoint(earlier):
            views.append(self._allowances(earlier))
        harmful = self._harmful_among_tied(is_harmful)
        key: Hashable = room, harmful, tuple(views)
        if (ways := self._ways.get(key)) is None:
            if harmful not in self._orders:
                self._orders[harmful] = list(self._by_importance(harmful))
            found = (self._way(room, order, view) for order in self._orders[harmful] for view in views)
            distinct = {(frozenset(pod.uid for pod in way.victims), way.score.violations): way for way in found}
            ways = self._ways[key] = list(distinct.values())
        return ways

    def _allowances(self, overrides: Mapping[str, Budget]) -> tuple[_Allowance, ...]:
        """Return the budgets that these pods could overspend. No other bears on the order."""
        allowances = []
        for key, covered in self._covered.items():
            budget = overrides.get(key) or self._budgets[key]
            if budget.allowed < len(covered):
                counted = (index for index in covered if self.pods[index].name not in budget.disrupted)
                allowances.append(_Allowance(budget.allowed, tuple(counted) if budget.disrupted else covered))
        return tuple(allowances)

    def _harmful_among_tied(self, is_harmful: Callable[[Pod], bool]) -> frozenset[int]:
        if self._tied is None:
            counts = Counter(self._importance)
            tied = {index: pod for index, pod in enumerate(self.pods) if counts[self._importance[index]] > 1}
            it_depends = [index for index, pod in tied.items() if is_owned_by(pod, "Job") or pod.spec.claims]
            harmful = frozenset(index for index, pod in tied.items() if index not in it_depends and is_harmful(pod))
            self._tied = _Tied(harmful, it_depends)
        harmful, it_depends = self._tied
        return harmful.union(index for index in it_depends if is_harmful(self.pods[index])) if it_depends else harmful

    def _by_importance(self, harmful: frozenset[int]) -> Iterator[list[int]]:
        """Yield the pods by priority, then by age. Start times are whole seconds, so ties go several ways."""
        pods = list(enumerate(zip(self._importance, self.pods, strict=True)))
        directions = (-1, 1) if len(set(self._importance)) < len(pods) else (-1,)
        for last, direction in product([harmful, frozenset()] if harmful else [harmful], directions):
            keys = [(rank, index in last, direction * size_of(pod.requests), pod.key) for index, (rank, pod) in pods]
            yield sorted(range(len(pods)), key=keys.__getitem__)

    def _way(self, room: Headroom, by_importance: list[int], allowances: Sequence[_Allowance]) -> Preemption:
        violating: set[int] = set()
        for allowed, counted in allowances:
            violating.update(sorted(counted, key=by_importance.index)[allowed:])
        order = sorted(by_importance, key=violating.__contains__, reverse=True)
        lost = list(room.left_out(order))
        victims = tuple(self.pods[index] for index in lost)
        minus_top, earliest = min(self._importance[index] for index in lost)
        total = sum(pod.spec.priority + _PRIORITY_OFFSET for pod in victims)
        score = Score(len(violating.intersection(lost)), -minus_top, total, len(victims), -earliest)
        return Preemption(self._node, victims, score)


def outranked_on(state: NodeState, priority: int) -> list[Pod]:
    return [pod for pod in state.pods.values() if pod.spec.priority < priority]


def _start_of(pod: Pod) -> float:
    """Return when the pod started, or infinity if it has not. Older snapshots lack that, so creation stands in."""
    if pod.start_time is not None:
        return pod.start_time
    return pod.created if pod.started and Mark.EXPECTED not in pod.marks else math.inf
