"""The smallest changes that would unblock a pod.

The nearest misses suggest what to try, and the planner judges: a set of changes is kept only if it yields a plan, and
only after every change that the plan can do without has been dropped.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product

from rescheduler.analysis import changes
from rescheduler.analysis.changes import Case, Change, Lever
from rescheduler.analysis.obstacles import (
    Kept,
    Miss,
    NodeGroup,
    NodeObstacles,
    examine,
    group_nodes,
    nearest_misses,
    survey,
)
from rescheduler.core.eviction.allowances import budgets_over
from rescheduler.core.eviction.protection import why_protected
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.index.owners import scalable_owner
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.resources import CPU, PODS, format_amount
from rescheduler.core.plans.plan import Outcome, Plan

Changes = tuple[Change, ...]
_NEAREST, _MOST_GROUPS = 3, 6
_HORIZON = 25  # of each group of nodes, how many are searched for victims under a change
_ANYWHERE = (Lever.LIMIT, Lever.TRUST, Lever.MAKE_CRITICAL)  # with only these levers, every node is searched
_STEPS_PER_TRY = 5_000  # a try needs only some plan, and dozens are made
_NO_LIMIT = 250  # more pods than a node holds
_DEEPEST_CUT = 10  # a request is never cut to less than a tenth
_WAYS_PAST_PROTECTION = (
    {Lever.SURGE},
    {Lever.BUDGET},
    {Lever.UNPROTECT},
    {Lever.BUDGET, Lever.UNPROTECT},
    {Lever.BUDGET, Lever.UNPROTECT, Lever.DELETE},
)


@contextmanager
def supposing(case: Case, supposed: Iterable[Change]) -> Iterator[Case]:
    """Yield the case with these changes made, and undo them on exit."""
    with case.simulator.trial():
        for change in supposed:
            case = change.apply(case)
        case.simulator.cluster.put(case.pod)
        yield case


def find_remedies(case: Case, nodes: list[NodeObstacles], nearest: list[Miss]) -> list[Changes]:
    """Return sets of changes that each unblock the pod: smallest first, and one for each combination of levers."""
    search = _Search(case, nodes, nearest)
    found = {search.pared(each) for each in search.candidates() if each and search.plan(each)}
    by_sort: dict[frozenset[Lever], Changes] = {}
    for remedy in sorted(found, key=search.size):
        by_sort.setdefault(frozenset(change.lever for change in remedy), remedy)
    return [remedy for levers, remedy in by_sort.items() if not _is_needless(levers, remedy, by_sort)]


def own_remedy(case: Case) -> Change | None:
    """Return the least change to one of the pod's own constraints that would unblock it."""
    for change in sorted(changes.relaxations(case.pod), key=lambda each: each.extent):
        with supposing(case, [change]) as (pod, simulator):
            if simulator.plan(pod).outcome is not Outcome.BLOCKED:
                return change
    return None


def _is_needless(levers: frozenset[Lever], remedy: Changes, others: dict[frozenset[Lever], Changes]) -> bool:
    """True if another remedy needs only some of the same levers, and is no more drastic."""
    return any(some < levers and _is_drastic(other) <= _is_drastic(remedy) for some, other in others.items())


def _is_drastic(remedy: Changes) -> bool:
    return any(change.drastic for change in remedy)


class _Search:
    """Proposes sets of changes for one pod and plans under them, remembering each answer."""

    def __init__(self, case: Case, nodes: list[NodeObstacles], nearest: list[Miss]) -> None:
        self._case = case
        groups = group_nodes(nodes)
        self._misses = _worth_trying(case, nearest, groups)
        tried = {miss.node for miss in self._misses}
        # Proving that no plan exists is the planner's slowest work, and most attempts end that way.
        self._far = {each.node for group in groups for each in group.members[_HORIZON:]} - tried
        self._plans: dict[frozenset[Change], Plan | None] = {}

    def plan(self, supposed: Changes) -> Plan | None:
        """Return the pod's plan with these changes made, or None if it is still blocked."""
        key = frozenset(supposed)
        if key not in self._plans:
            with supposing(self._case, supposed) as (pod, simulator):
                local = any(change.lever not in _ANYWHERE for change in supposed)
                plan = simulator.plan(pod, self._far if local else (), _STEPS_PER_TRY)
            self._plans[key] = None if plan.outcome is Outcome.BLOCKED else plan
        return self._plans[key]

    def pared(self, remedy: Changes) -> Changes:
        """Return the remedy without the changes that it does not need, gentlest change first.

        The harshest change is the first that it tries to drop.
        """
        kept = sorted(dict.fromkeys(remedy), key=_harshness)
        for change in kept[::-1]:
            if (rest := [each for each in kept if each != change]) and self.plan(tuple(rest)):
                kept = rest
        return tuple(kept)

    def size(self, remedy: Changes) -> tuple[object, ...]:
        """Return a sort key that puts first the remedy that asks least of the operator.

        Of two that ask as much, the one whose plan does less harm comes first.
        """
        plan = self.plan(remedy)
        harm = plan.cost.rank(self._case.simulator.policy.prefer) if plan and plan.cost else ()
        extent = sum(change.extent for change in remedy)
        promotes = any(change.lever is Lever.MAKE_CRITICAL for change in remedy)  # few pods should be critical
        return promotes, _harshness(remedy[-1]), len(remedy), extent, harm, [change.text for change in remedy]

    def candidates(self) -> Iterator[Changes]:
        """Yield sets of changes that are worth trying. Some are empty, and some will not work."""
        pod, simulator = self._case
        relaxations = tuple(changes.relaxations(pod))
        yield from ((each,) for each in relaxations)
        yield relaxations
        yield self._within_limits(())
        for miss in self._misses:
            node = simulator.cluster.nodes[miss.node].node
            way_in = (*relaxations, *changes.openings(pod, node, simulator.policy))
            way_in = way_in if miss.obstacles.barriers else ()
            yield way_in
            yield self._shrunk(miss, way_in)
            yield from (self._within_limits((*way_in, *route)) for route in _routes_past_protection(self._case, miss))
        if like := next((miss.node for miss in self._misses if miss.obstacles.curable), None):
            yield (changes.add_node(simulator.cluster.nodes[like].node),)
        for promotion in changes.promotions(pod, simulator.policy):
            yield from self._promoted(promotion)

    def _promoted(self, promotion: Changes) -> Iterator[Changes]:
        """Yield the promotion with whatever else it needs: higher limits, or a way past protections."""
        if enough := self._within_limits(promotion):
            yield enough
            return
        with supposing(self._case, promotion) as case:
            misses = nearest_misses(case.pod, survey(*case), case.simulator)[:1]
            routes = [route for miss in misses for route in _routes_past_protection(case, miss)]
        yield from (self._within_limits((*promotion, *route)) for route in routes)

    def _within_limits(self, supposed: Changes) -> Changes:
        """Return the changes, with the limits raised just as far as they then need. Empty if that is no help."""
        if supposed and self.plan(supposed):
            return supposed
        policy = self._case.simulator.policy
        limits = {"max_victims": policy.max_victims, "max_stranded": policy.max_stranded}
        lifted = {name: changes.raise_limit(name, _NO_LIMIT) for name, limit in limits.items() if limit is not None}
        if not (plan := self.plan((*supposed, *lifted.values()))):
            return ()
        for name in list(lifted):
            others = tuple(change for other, change in lifted.items() if other != name)
            lowest = (limits[name] or 0) + 1
            values = range(lowest, max(lowest, len(plan.moves)) + 1)
            options = [changes.raise_limit(name, value) for value in values]
            lifted[name] = self._first_that_works(options, (*supposed, *others)) or lifted[name]
        return *supposed, *lifted.values()

    def _first_that_works(self, options: Sequence[Change], beside: Changes) -> Change | None:
        """Return the first option that yields a plan along with `beside`. Each must go further than the last."""
        index = bisect_left(options, True, key=lambda option: bool(self.plan((*beside, option))))
        return options[index] if index < len(options) else None

    def _shrunk(self, miss: Miss, way_in: Changes) -> Changes:
        """Return changes that cut the requests to what the node has once its evictable pods are gone.

        The cut is deeper if not all of those pods can go. Empty if no cut works.
        """
        pod, simulator = self._case
        state = simulator.cluster.nodes[miss.node]
        short = [each.resource for each in miss.obstacles.refusals if each.resource and each.resource != PODS]
        movable = miss.evictable if miss.obstacles.curable else self._movable_if_small(miss)
        room = {
            name: state.free.get(name, 0)
            + sum(each.requests.get(name, 0) for each in movable if each.node == state.name)
            for name in short
        }
        room = {name: min(amount - amount % _unit(name), pod.requests[name]) for name, amount in room.items()}
        if not room or any(amount * _DEEPEST_CUT < pod.requests[name] for name, amount in room.items()):
            return ()
        cuts = {name: changes.lower_request(pod, name, to) for name, to in room.items() if to < pod.requests[name]}
        if cuts and self.plan((*way_in, *cuts.values())):
            return *way_in, *cuts.values()
        return self._shrunk_further(short[0], room[short[0]], (*way_in, *(cuts[n] for n in short[1:] if n in cuts)))

    def _movable_if_small(self, miss: Miss) -> list[Pod]:
        """Return the node's unprotected pods, which could make way if the pod were small enough for the node."""
        pod, simulator = self._case
        residents = simulator.cluster.nodes[miss.node].pods.values() if simulator.policy.is_critical(pod) else ()
        return [
            each
            for each in residents
            if not why_protected(each, simulator.cluster, simulator.policy, simulator.now, pod.spec.priority)
        ]

    def _shrunk_further(self, resource: str, below: int, beside: Changes) -> Changes:
        """Return `beside` with the least cut to under `below` that yields a plan. Empty if there is none."""
        pod, unit = self._case.pod, _unit(resource)
        cut = partial(changes.lower_request, pod, resource)
        amounts = range((below - 1) // unit * unit, max(0, pod.requests[resource] // _DEEPEST_CUT - 1), -unit)
        if not amounts or not self.plan((*beside, cut(amounts[-1]))):
            return ()
        index = bisect_left(amounts, True, key=lambda amount: bool(self.plan((*beside, cut(amount)))))
        return *beside, cut(amounts[index])


def _worth_trying(case: Case, nearest: list[Miss], groups: Sequence[NodeGroup]) -> list[Miss]:
    """Return the nearest misses, and the nearest node of each other group."""
    misses = nearest[:_NEAREST]
    others = (group.members[0] for group in groups[:_MOST_GROUPS])
    tried = {miss.node for miss in misses}
    return misses + [examine(case.pod, node, case.simulator) for node in others if node.node not in tried]


def _unit(resource: str) -> int:
    """Return the step by which a request is cut: a mebibyte for bytes, else 1."""
    return 2**20 if resource != CPU and format_amount(resource, 2**20) == "1Mi" else 1


def _harshness(change: Change) -> tuple[bool, int]:
    return change.drastic, list(Lever).index(change.lever)


def _routes_past_protection(case: Case, miss: Miss) -> Iterator[Changes]:
    """Yield sets of changes that would let enough of the node's kept pods be evicted.

    Each of `_WAYS_PAST_PROTECTION` is tried from the pod that helps most, and again without the first few.
    """
    for levers, passed_over in product(_WAYS_PAST_PROTECTION, range(_NEAREST)) if miss.unmet() else ():
        route: list[Change] = []
        overdrawn: Counter[Budget] = Counter()
        gone: frozenset[str] = frozenset()
        for kept in miss.kept[passed_over:]:
            if miss.unmet(gone) == miss.unmet(gone | {kept.pod.uid}):
                continue
            if (freeing := _freeing(kept, levers, case)) is not None:
                route += freeing[0]
                overdrawn.update(freeing[1])
                gone |= {kept.pod.uid}
        if not miss.unmet(gone):
            yield *route, *(changes.relax_budget(budget, more) for budget, more in overdrawn.items())


def _freeing(kept: Kept, levers: set[Lever], case: Case) -> tuple[Changes, list[Budget]] | None:
    """Return the changes that would let one kept pod go, and any budget that must allow one more for it.

    Return None if these levers cannot free it.
    """
    victim, simulator = kept.pod, case.simulator
    if victim.owner is None:
        deletable = Lever.DELETE in levers and kept.protection.rule is Rule.NO_CONTROLLER
        return ((changes.delete_pod(victim),), []) if deletable and Mark.DO_NOT_EVICT not in victim.marks else None
    lifted = tuple(changes.unprotections(victim, simulator.policy)) if Lever.UNPROTECT in levers else ()
    barred = kept.protection if not lifted else None
    if lifted:
        with supposing(case, lifted) as (pod, changed):
            barred = why_protected(
                changed.cluster.pods[victim.uid], changed.cluster, changed.policy, changed.now, pod.spec.priority
            )
    if barred is None:
        return lifted, []
    if barred.rule is not Rule.BUDGET or barred.budget is None:
        return None
    if Lever.SURGE in levers:
        workload = scalable_owner(victim, simulator.cluster)
        return (tuple(changes.surge_for(workload, simulator.policy)), []) if workload else None
    stretchable = not barred.budget.stale and len(budgets_over(victim, simulator.cluster)) == 1
    return (lifted, [barred.budget]) if Lever.BUDGET in levers and stretchable else None
