"""The search across nodes: cheapest lower bound first, until no node can beat the shortlist.

Playing an aftermath is the costly part, and most sets of victims are soon beaten by another. So the search first
takes each set at its lower bound, and plays only the best two. Nothing can beat them if they cost what was guessed.
Otherwise it searches again, and plays every set that it meets.
"""

import heapq
from collections import Counter
from collections.abc import Generator
from typing import NamedTuple

from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.planner.search.blocked import EXHAUSTED, NOT_EXAMINED, NodeCause, obstacle_on
from rescheduler.core.planner.search.knock_on import KnockOnEstimates
from rescheduler.core.planner.search.lower_bounds import no_bound, node_bounds
from rescheduler.core.planner.search.node import NodeSearch, SearchState
from rescheduler.core.planner.search.sharper_bounds import Sharpener
from rescheduler.core.planner.search.shortlist import Found, Guess, Shortlist
from rescheduler.core.plans.cost import Rank
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.scheduler.filters.interface import FilterInput
from rescheduler.core.scheduler.fit import Fit, passing
from rescheduler.core.scheduler.profile import ACROSS_NODES

_FIRST_DIVE = 500  # steps that every node is allowed, which is enough to try the greedy choice
_OVERTIME = 2  # budgets more, while there is no plan at all
_SECOND_TRY = 3  # it gets this fraction of the budget: a third
_SAMPLE = 200  # nodes whose cause is named, if there is no plan


_Counting = Generator[None, None, Counter[NodeCause]]


class SearchResult(NamedTuple):
    best: list[Found]  # two at most
    proven: bool
    obstacles: _Counting  # if there is no plan, it counts what stops each target


def search_cluster(shared: SearchState, fit: Fit, targets: NodeSet) -> Generator[None, None, SearchResult]:
    """Search the target nodes for the best plan and its runner-up, yielding every few milliseconds."""
    size = 1 + shared.evaluator.goal.wants_a_runner_up
    budget, guessed, judged = shared.steps.left, Shortlist(size, takes_guesses=True), Shortlist(size)
    proven, obstacles = yield from _search(shared, guessed, fit, targets)
    for each in guessed:
        if isinstance(each, Guess):
            yield from each.judge(judged)
        else:
            judged.offer(each)
    if [each.order for each in judged] != [each.order for each in guessed]:
        shared.steps.restart(budget)
        judged.clear()
        proven, obstacles = yield from _search(shared, judged, fit, targets)
    if not proven and shared.has_met_preemption:
        shared.steps.restart(budget // _SECOND_TRY)
        shared.knock_on = KnockOnEstimates(shared.evaluator.world)
        yield from _search(shared, judged, fit, targets)
    return SearchResult([each for each in judged if isinstance(each, Found)], proven, obstacles)


def _search(
    shared: SearchState, shortlist: Shortlist, fit: Fit, targets: NodeSet
) -> Generator[None, None, tuple[bool, _Counting]]:
    """Fill the shortlist. Return whether its first is proven best and, if it stays empty, what stops each node."""
    pod, cluster, policy, room, steps = shared.pod, shared.cluster, shared.policy, shared.room, shared.steps
    give_up_at = -_OVERTIME * steps.left
    self_contained = passing(ACROSS_NODES, FilterInput(pod, cluster, targets, policy.taint_key))
    self_contained &= ~cluster.nodes.named(cluster.nominated)
    queue: list[tuple[Rank, str]] = []
    if not shared.is_bounded:
        queue = [(no_bound(policy), state.name) for state in cluster.nodes.states(targets)]
        self_contained = 0
    for nodes, their_room in () if queue else ((targets & self_contained, room), (targets & ~self_contained, None)):
        for count, (bound, name) in enumerate(
            node_bounds(pod, cluster.nodes.states(nodes), policy, their_room), start=1
        ):
            if bound:
                queue.append((bound, name))
            if count % 200 == 0:
                yield
    heapq.heapify(queue)

    searches: dict[str, NodeSearch] = {}
    unexplored: list[tuple[Rank, str]] = []
    sharpener, taken = Sharpener(pod, policy, room, shared.candidates), 0
    while queue and shortlist.admits(*queue[0]) and steps.left > (0 if shortlist else give_up_at):
        taken += 1
        if taken % 50 == 0 or steps.pause_is_due():
            yield
        bound, name = heapq.heappop(queue)
        search = searches.get(name)
        if search is None:
            state = cluster.nodes[name]
            # This takes no steps: how much of it is remembered must not bear on the plan.
            if state.bit & self_contained and (sharper := sharpener.raised(bound, state)) != bound:
                if sharper:
                    heapq.heappush(queue, (sharper, name))
                continue
            search = searches[name] = NodeSearch(shared, shortlist, state, fit.refusals(state))
            sharper = search.next_bound() if all(each.demand for each in search.refusals) else None
            if sharper is None or not shortlist.admits(sharper, name):
                continue
            if sharper.moves_more_than(bound):
                heapq.heappush(queue, (sharper, name))
                continue
        yield from search.run(max(steps.left // 2, _FIRST_DIVE))
        if search.cut_short:
            unexplored.append((bound, name))
        # A higher priority on this node is looked at only if it could still make the shortlist.
        if (len(shortlist) < shortlist.size or shortlist[-1].order.rank.top_priority > bound.top_priority) and (
            higher := search.next_bound()
        ):
            heapq.heappush(queue, (higher, name))

    unexplored += queue
    proven = all(each > shortlist[0].order[:2] for each in unexplored) if shortlist else not unexplored
    return proven, _obstacles(shared, fit, targets, searches, {name for _, name in unexplored})


def _obstacles(
    shared: SearchState, fit: Fit, targets: NodeSet, searches: dict[str, NodeSearch], unfinished: set[str]
) -> _Counting:
    """Count what stops each node.

    Naming the cause costs far more than ruling a node out by its bound. No such node comes closer to a plan than one
    that a budget stops, so on a large cluster a sample that has one of those is enough.
    """
    obstacles, examined, has_met_a_budget = Counter[NodeCause](), 0, False
    for state in shared.cluster.nodes.by_name(targets):
        search = searches.get(state.name)
        if state.name in unfinished:
            obstacle = EXHAUSTED
        elif search is None and examined >= _SAMPLE and has_met_a_budget:
            obstacle = NOT_EXAMINED
        else:
            if search is None:
                search = NodeSearch(shared, Shortlist(), state, fit.refusals(state))
                search.next_bound()
            obstacle = obstacle_on(search, shared.pod, shared.candidates, shared.policy)
            has_met_a_budget |= obstacle.blocker is Blocker.BUDGET
            examined += 1
            if examined % 20 == 0:
                yield
        obstacles[obstacle] += 1
    return obstacles
