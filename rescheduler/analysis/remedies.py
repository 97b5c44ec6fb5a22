"""The smallest changes that would unblock a pod.

The nearest misses suggest what to try, and the planner judges: a set of changes is kept only if it yields a plan, and
only after every change that the plan can do without has been dropped. One that does harm is also tried with further
changes that could prevent it.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from rescheduler.analysis import changes
from rescheduler.analysis.changes import Case, Change, Changes, Lever, supposing
from rescheduler.analysis.harms import Harms, harms_in, severity, worst_first
from rescheduler.analysis.mending import mendings
from rescheduler.analysis.obstacles import (
    Miss,
    NodeGroup,
    NodeObstacles,
    examine,
    group_nodes,
    judge_for,
    nearest_misses,
    survey,
)
from rescheduler.analysis.routes import routes_past_protection
from rescheduler.analysis.stops import Advice
from rescheduler.core.eviction.protection import why_protected
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import CPU, PODS, format_amount
from rescheduler.core.plans.plan import Outcome, Plan

_NEAREST, _MOST_GROUPS = 3, 6
_HORIZON = 25  # of each group of nodes, how many are searched for victims under a change
_ANYWHERE = (Lever.LIMIT, Lever.TRUST, Lever.MAKE_CRITICAL)  # with only these levers, every node is searched
_STEPS_PER_TRY = 5_000  # a try needs only some plan, and dozens are made
_NO_LIMIT = 250  # more pods than a node holds
_DEEPEST_CUT = 10  # a request is never cut to less than a tenth


@dataclass(frozen=True, slots=True)
class Remedy:
    """Changes that together would unblock the pod."""

    changes: Changes
    plan: Plan  # what `simulate` gives the pod once they are made

    @property
    def harms(self) -> Harms:
        return worst_first((*(harm for change in self.changes for harm in change.harms), *harms_in(self.plan)))

    @property
    def opts_in(self) -> bool:
        return any(change.lever is Lever.OPT_IN for change in self.changes)


def find_remedies(case: Case, nodes: list[NodeObstacles], nearest: list[Miss]) -> list[Changes]:
    """Return sets of changes that each unblock the pod, one for each combination of levers.

    The harmless ones come first, and of those that do like harm the smallest.
    """
    search = _Search(case, nodes, nearest)
    working = [each for each in dict.fromkeys(search.candidates()) if each and search.plan(each)]
    found = {search.pared(each, at_any_harm=True) for each in working}
    working += [each for remedy in found for each in search.softened(remedy) if search.plan(each)]
    found |= {search.pared(each) for each in working}
    by_sort: dict[frozenset[Lever], Changes] = {}
    for remedy in sorted(found, key=search.size):
        by_sort.setdefault(frozenset(change.lever for change in remedy), remedy)

    def is_needless(levers: frozenset[Lever], remedy: Changes) -> bool:
        """True if another remedy needs only some of the same levers, and is no more drastic or harmful."""
        smaller = (other for some, other in by_sort.items() if some < levers)
        return any(
            _is_drastic(each) <= _is_drastic(remedy) and search.harm(each) <= search.harm(remedy) for each in smaller
        )

    return [remedy for levers, remedy in by_sort.items() if not is_needless(levers, remedy)]


def shortlist(remedies: Iterable[Remedy], most: int) -> list[Remedy]:
    """Return the first few, and the first opt-in even if it comes later: nothing else tells that there is one."""
    rest = iter(remedies)
    first = list(islice(rest, most))
    opt_ins = () if any(each.opts_in for each in first) else (each for each in rest if each.opts_in)
    return [*first, *islice(opt_ins, 1)]


def own_remedy(case: Case) -> Advice | None:
    """Return the least harmful, and then the smallest, change to one of the pod's constraints that would unblock it."""
    found = []
    for change in sorted(changes.relaxations(case.pod), key=lambda each: each.extent):
        with supposing(case, [change]) as (pod, simulator):
            plan = simulator.plan(pod)
        if plan.outcome is not Outcome.BLOCKED:
            found.append(change.advice._replace(harms=Remedy((change,), plan).harms))
            if not found[-1].harms:
                break
    return min(found, key=lambda each: severity(each.harms), default=None)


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

    def harm(self, remedy: Changes) -> list[int]:
        """Return the severity of a remedy that works."""
        plan = self.plan(remedy)
        return severity(Remedy(remedy, plan).harms if plan else ())

    def pared(self, remedy: Changes, *, at_any_harm: bool = False) -> Changes:
        """Return the remedy without the changes that it does not need, gentlest change first.

        The harshest change is the first that it tries to drop. Unless `at_any_harm`, one that prevents harm is needed.
        """
        kept = tuple(sorted(dict.fromkeys(remedy), key=_harshness))
        for change in kept[::-1]:
            rest = tuple(each for each in kept if each != change)
            if rest and self.plan(rest) and (at_any_harm or self.harm(rest) <= self.harm(kept)):
                kept = rest
        return kept

    def softened(self, remedy: Changes) -> Iterator[Changes]:
        """Yield the remedy with what could save the victims that it harms: their peers mended, and room to land."""
        plan, simulator = self.plan(remedy), self._case.simulator
        moves, nodes = plan.moves if plan else (), simulator.cluster.nodes
        harmed = [each.pod for each in moves if each.goes_down or not each.lands_on]
        if mended := tuple(change for pod in harmed for change in mendings(pod, simulator.world)):
            yield (remedy := tuple(dict.fromkeys((*remedy, *mended))))
        if home := next((nodes.get(each.pod.node) for each in moves if not each.lands_on), None):
            cordoned = sorted(state.name for state in nodes if state.node.cordoned and state.node.ready)
            yield from ((*remedy, changes.uncordon(nodes[name].node)) for name in cordoned[:_NEAREST])
            if all(change.lever is not Lever.ADD_NODE for change in remedy):
                yield *remedy, changes.add_node(home.node)

    def size(self, remedy: Changes) -> tuple[object, ...]:
        """Return a sort key that puts first the remedy that does least harm, and then the one that asks least.

        Of two that ask as much, the one whose plan costs less comes first.
        """
        plan = self.plan(remedy)
        cost = plan.cost.rank(self._case.simulator.policy.prefer) if plan and plan.cost else ()
        extent = sum(change.extent for change in remedy)
        promotes = any(change.lever is Lever.MAKE_CRITICAL for change in remedy)  # few pods should be critical
        texts = [change.text for change in remedy]
        return self.harm(remedy), promotes, _harshness(remedy[-1]), len(remedy), extent, cost, texts

    def candidates(self) -> Iterator[Changes]:
        """Yield sets of changes that are worth trying. Some are empty, and some will not work."""
        pod, simulator = self._case
        relaxations = tuple(changes.relaxations(pod))
        yield from ((each,) for each in relaxations)
        yield relaxations
        yield self._within_limits(())
        yield self._budgets_of_a_chain() if simulator.terms else ()
        for miss in self._misses:
            node = simulator.cluster.nodes[miss.node].node
            way_in = (*relaxations, *changes.openings(pod, node, simulator.policy))
            way_in = way_in if miss.obstacles.barriers else ()
            yield way_in
            yield self._shrunk(miss, way_in)
            yield from (self._within_limits((*way_in, *route)) for route in routes_past_protection(self._case, miss))
        if like := next((miss.node for miss in self._misses if miss.obstacles.curable), None):
            yield (changes.add_node(simulator.cluster.nodes[like].node),)
        for promotion in () if simulator.terms else changes.promotions(pod, simulator.policy):
            yield from self._promoted(promotion)

    def _budgets_of_a_chain(self) -> Changes:
        """Return the changes to the budgets that alone forbid a chain. No near miss has the pods of its links."""
        simulator = self._case.simulator
        budgets = {key: each for key, each in simulator.cluster.all(Budget).items() if changes.may_be_changed(each)}
        lifted = tuple(changes.relax_budget(each, simulator.policy.max_victims) for each in budgets.values())
        if not (lifted and (plan := self.plan(lifted)) and any(move.makes_room_for for move in plan.moves)):
            return ()
        spent = Counter(move.budget for move in plan.moves)
        short = ((each, spent[key] - each.allowed) for key, each in budgets.items())
        return tuple(changes.relax_budget(each, more) for each, more in short if more > 0)

    def _promoted(self, promotion: Changes) -> Iterator[Changes]:
        """Yield the promotion with whatever else it needs: higher limits, or a way past protections."""
        if enough := self._within_limits(promotion):
            yield enough
            return
        with supposing(self._case, promotion) as case:
            misses = nearest_misses(case.pod, survey(*case), case.simulator)[:1]
            routes = [route for miss in misses for route in routes_past_protection(case, miss)]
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
            values = range(lowest, max(lowest, self._case.simulator.stranded + len(plan.lost)) + 1)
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
    judge = judge_for(*case)
    return misses + [examine(case.pod, node, case.simulator, judge) for node in others if node.node not in tried]


def _unit(resource: str) -> int:
    """Return the step by which a request is cut: a mebibyte for bytes, else 1."""
    return 2**20 if resource != CPU and format_amount(resource, 2**20) == "1Mi" else 1


def _harshness(change: Change) -> tuple[bool, int]:
    return change.drastic, list(Lever).index(change.lever)
