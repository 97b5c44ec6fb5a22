"""Branch and bound over the victims for one node.

The filters turn a node's refusals into demands, each a sum that the victims must reach. Candidates are tried in one
fixed order, a branch ends when its lower bound cannot make the shortlist, and a set that meets every demand goes to the
evaluator. Pods that differ only by name are tried once.
"""

from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from rescheduler.core.eviction.allowances import check_allowances
from rescheduler.core.eviction.candidates import Candidate, Candidates
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import worth
from rescheduler.core.planner.evaluate import Evaluator, VictimSet
from rescheduler.core.planner.reservation import Rejection
from rescheduler.core.planner.search.bound_cache import shortfall
from rescheduler.core.planner.search.fewest import UNLIMITED, fewest, least_harm
from rescheduler.core.planner.search.knock_on import KnockOnEstimates
from rescheduler.core.planner.search.landing_room import LandingRoom
from rescheduler.core.planner.search.problem import NodeProblem, arranged
from rescheduler.core.planner.search.shortlist import Found, Guess, Order, Shortlist
from rescheduler.core.planner.victim_rules import why_no_victim
from rescheduler.core.plans.cost import Cost, Rank, stranding_weight
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.plans.steps import Steps
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.interface import Refusal
from rescheduler.core.scheduler.preemption import could_preempt_at_all

_MOST_WASTED = 20_000  # steps on one node's unsafe sets. The next there would be much the same


@dataclass(slots=True)
class SearchState:
    """What the searches of all nodes share."""

    pod: Pod
    cluster: Cluster
    policy: Policy
    candidates: Candidates
    room: LandingRoom
    evaluator: Evaluator
    steps: Steps
    has_met_preemption: bool = False  # or an unsafe set, which is mostly the same
    has_spared_state: bool = False  # a pod with state was left alone, since it would have been stranded
    knock_on: KnockOnEstimates | None = None  # set while the search is not exact

    @staticmethod
    def of(goal: Goal, world: World, leaving: Sequence[Pod], exclude: Collection[str], hurry: float) -> "SearchState":
        """`leaving` are the terminating pods whose room has been freed. A victim must leave within `hurry` seconds."""
        (pod,), cluster, policy = goal.place, world.cluster, world.policy
        hurried = replace(world, policy=replace(policy, pod_scheduled_timeout=min(policy.pod_scheduled_timeout, hurry)))
        candidates = Candidates(
            partial(why_no_victim, goal, hurried), cluster, policy, [*exclude, *goal.refused], world.others.moved
        )
        evaluator = Evaluator(goal, world, leaving)
        room = LandingRoom(cluster, policy, evaluator.held)
        return SearchState(pod, cluster, policy, candidates, room, evaluator, world.steps)

    @property
    def is_bounded(self) -> bool:
        """False if a rule is overridden. The bounds leave out the pods that are protected for certain."""
        return self.evaluator.goal.overridden <= {Rule.EMPTY_DIR}


class _Branch(NamedTuple):
    """The victims chosen so far, with their sums."""

    victims: tuple[Candidate, ...] = ()
    stranded: int = 0  # at least
    surges: int = 0
    work_lost: int = 0
    size: int = 0
    ready: int = 0
    just_moved: int = 0
    hopeful: tuple[Pod, ...] = ()  # the victims that could land, each if it were the only one
    crowded_out: int = 0  # of those, at least; they count in `stranded`
    stranded_weight: int = 0  # at least, as is the next
    goes_down: int = 0


class NodeSearch:
    """The search of one node, one priority at a time from the lowest."""

    def __init__(self, shared: SearchState, shortlist: Shortlist, target: NodeState, refusals: list[Refusal]) -> None:
        self._shared, self._shortlist, self.target, self.refusals = shared, shortlist, target, refusals
        self._need = sum(amount * worth(name) for name, amount in shortfall(shared.pod, target).items())
        self._lacks_only_room = all(each.resource and each.demand for each in refusals)
        self.in_the_way = _in_the_way(refusals)
        self._levels = sorted({pod.spec.priority for pod in self.in_the_way}, reverse=True)
        self._level = 0
        self._problem: NodeProblem | None = None
        self._evaluated: set[frozenset[str]] = set()
        self._stop_at = self._wasted = 0
        self.cut_short = False
        self.rejection: Rejection | None = None  # the last that spoilt a set of victims
        self.overspent: Protection | None = None  # and the last budget or Job that did
        self.over_limit = False
        self.passed_over_state = False  # a pod with state that could not land was passed over

    def next_bound(self) -> Rank | None:
        """Move on to the next priority at which a plan may exist, and return its lower bound. None at the end."""
        while self._levels and self._levels[-1] <= self._shared.pod.spec.priority:
            self._level = self._levels.pop()
            self._problem = self._arrange(self.refusals, self.in_the_way)
            if self._problem and (bound := self._bound(self._problem, _Branch(), 0, self._problem.amounts)):
                return bound
        return None

    def run(self, allowance: int) -> Iterator[None]:
        """Search the present priority for about so many steps at most."""
        self._stop_at = self._shared.steps.left - allowance
        if self._problem:
            yield from self._branch(self._problem, _Branch(), 0, self._problem.amounts)

    def _arrange(self, refusals: list[Refusal], pods: list[Pod]) -> NodeProblem | None:
        shared, elsewhere = self._shared, ~self.target.bit
        assessed = [shared.candidates.of(pod) for pod in pods if pod.spec.priority <= self._level]
        shared.steps.spend(4 + len(assessed))
        pool = [each for each in assessed if isinstance(each, Candidate)]
        if not pool:
            return None
        cannot_land = {each.pod.uid for each in pool if not each.is_replaced}
        room = None
        if all(pod.node == self.target.name for pod in (*pods, *self.in_the_way)):
            room = shared.room
            cannot_land |= {each.pod.uid for each in pool if not room.nodes_for(each) & elsewhere}
        kept = {each.pod.uid for each in pool if each.pod.uid in cannot_land and self._must_stay(each)}
        self.passed_over_state |= bool(kept)
        shared.has_spared_state |= bool(kept)
        pool = [each for each in pool if each.pod.uid not in kept]
        return arranged(refusals, pool, cannot_land, room, shared.policy) if pool else None

    def _must_stay(self, victim: Candidate) -> bool:
        """True if a pod with no room may not be stranded, and the scheduler could not make its replacement any."""
        cluster = self._shared.cluster
        must_land = not self._shared.evaluator.goal.may_strand(victim.pod)
        return must_land and not could_preempt_at_all(replacement_of(victim.pod, cluster), cluster)

    def _bound(self, problem: NodeProblem, branch: _Branch, start: int, missing: Sequence[int]) -> Rank | None:
        policy, victims, stranded = self._shared.policy, len(branch.victims), branch.stranded
        if self._shared.knock_on:
            knock_on = self._shared.knock_on.of(branch.victims)
            victims, stranded = victims + knock_on.preempted, stranded + knock_on.stranded
            if victims > policy.max_victims:
                return None
        least = least_harm(problem.contributions, missing, policy, start, victims, stranded)
        if least is None:
            self.over_limit = self.over_limit or fewest(problem.contributions, missing, UNLIMITED, start) < UNLIMITED
            return None
        more, work, size, down = least.victims, branch.work_lost, branch.size, branch.goes_down
        if more:
            least_work, all_go_down, least_sizes = problem.cheapest_from(start)
            down += more * all_go_down
            work += more * least_work
            lacking = sum(short * value for short, value in zip(missing, problem.worths, strict=True) if short > 0)
            size += max(lacking, least_sizes[more - 1])
        ties = size - self._need, branch.ready + max(0, more - problem.unready), branch.just_moved
        weight = branch.stranded_weight + stranded - branch.stranded + least.weight
        cost = Cost(self._level, stranded + least.stranded, branch.surges, victims + more, work, *ties, weight, down)
        return cost.rank(policy.prefer)

    def _branch(self, problem: NodeProblem, branch: _Branch, start: int, missing: tuple[int, ...]) -> Iterator[None]:
        steps, shortlist = self._shared.steps, self._shortlist
        for index in range(start, len(problem.pool)):
            helps = any(short > 0 and freed[index] for short, freed in zip(missing, problem.freed, strict=True))
            if not helps or (index > start and problem.follows_equivalent[index]):
                continue
            if steps.left <= self._stop_at or self._wasted > _MOST_WASTED:
                self.cut_short = True
                return
            steps.spend(2 + len(problem.pool) // 16)
            if steps.pause_is_due():
                yield
            if (grown := self._grow(branch, problem, index)) is None:
                continue
            left = tuple(short - freed[index] for short, freed in zip(missing, problem.freed, strict=True))
            bound = self._bound(problem, grown, index + 1, left)
            if bound and shortlist.admits(bound, self.target.name):
                yield from self._branch(problem, grown, index + 1, left) if max(left) > 0 else self._finish(grown)
            without = self._bound(problem, branch, index + 1, missing)
            if without is None or not shortlist.admits(without, self.target.name):
                return

    def _grow(self, branch: _Branch, problem: NodeProblem, index: int) -> _Branch | None:
        victim, cannot_land = problem.pool[index], problem.cannot_land[index]
        victims, surges = (*branch.victims, victim), branch.surges
        if victim.charge.budget or victim.charge.job:
            surged = check_allowances((each.pod, each.charge) for each in victims)
            if isinstance(surged, Protection):
                self.overspent = surged
                return None
            surges = len(surged)
        work = branch.work_lost + victim.work_lost
        ties = branch.size + victim.size, branch.ready + victim.pod.ready, branch.just_moved + victim.just_moved
        hopeful, crowded_out = branch.hopeful, branch.crowded_out
        if problem.room and not cannot_land:
            hopeful += (victim.pod,)
            crowded_out = max(crowded_out, problem.room.too_many(hopeful))
        stranded = branch.stranded + cannot_land + crowded_out - branch.crowded_out
        weight = branch.stranded_weight + cannot_land * stranding_weight(victim.pod) + crowded_out - branch.crowded_out
        down = branch.goes_down + victim.goes_down
        return _Branch(victims, stranded, surges, work, *ties, hopeful, crowded_out, weight, down)

    def _finish(self, branch: _Branch) -> Iterator[None]:
        """Try victims that meet the demands on the real filters, and offer them to the shortlist if they are safe."""
        shared, victims = self._shared, [each.pod for each in branch.victims]
        if (key := frozenset(pod.uid for pod in victims)) in self._evaluated or self._frees_too_much(victims):
            return
        if self._shortlist.takes_guesses and self._lacks_only_room:
            self._evaluated.add(key)
            cost = self._least_cost(branch)
            self._shortlist.offer(Guess(self._order(cost, victims), partial(self._judge_guess, branch)))
            return
        if refusals := shared.evaluator.refusals_without(victims, self.target):
            if all(each.demand for each in refusals):
                pods = _in_the_way(refusals)
                higher = (pod.spec.priority for pod in pods if pod.spec.priority > self._level)
                self._levels = sorted({*self._levels, *higher}, reverse=True)
                if problem := self._arrange(refusals, pods):
                    yield from self._branch(problem, branch, 0, problem.amounts)
            return
        self._evaluated.add(key)
        yield from self._evaluate(branch, self._shortlist)

    def _judge_guess(self, branch: _Branch, shortlist: Shortlist) -> Iterator[None]:
        if not self._shared.evaluator.refusals_without([each.pod for each in branch.victims], self.target):
            yield from self._evaluate(branch, shortlist)

    def _evaluate(self, branch: _Branch, shortlist: Shortlist) -> Iterator[None]:
        """Offer the victims to the shortlist if they are safe."""
        shared = self._shared
        surged = check_allowances((each.pod, each.charge) for each in branch.victims)
        if isinstance(surged, Protection):
            return
        victims = [each.pod for each in branch.victims]
        for spares in shared.evaluator.choices_of_spares(victims, surged):
            if found := (yield from self._worst_of(VictimSet(self.target, victims, spares), branch, shortlist)):
                shortlist.offer(found)
                return

    def _worst_of(
        self, victim_set: VictimSet, branch: _Branch, shortlist: Shortlist
    ) -> Generator[None, None, Found | None]:
        """Return the plan in its worst future. Futures are followed only while it could make the shortlist."""
        shared, policy = self._shared, self._shared.policy
        found, steps_before = None, shared.steps.left
        for valid in shared.evaluator.verdicts(victim_set):
            shared.has_met_preemption |= isinstance(valid, Rejection) or bool(valid.aftermath.preempted)
            if isinstance(valid, Rejection):
                self.rejection = valid
                shared.has_spared_state |= valid.blocker is Blocker.STATE
                self._wasted += steps_before - shared.steps.left
                return None
            cost = valid.cost_of(victim_set, self._least_cost(branch), shared.cluster)
            if cost.victims > policy.max_victims or shared.evaluator.goal.strands_too_many(cost.stranded):
                self.over_limit = True
                return None
            order = self._order(cost, victim_set.victims)
            if not shortlist.admits(order.rank, order.node):
                return None
            if (
                found is None
                and not self._lacks_only_room
                and shared.evaluator.has_needless_victim(victim_set.victims, self.target)
            ):
                return None
            found = Found(order, cost, victim_set, valid)
            if shared.steps.pause_is_due():
                yield
        return found

    def _order(self, cost: Cost, victims: Sequence[Pod]) -> Order:
        names = sorted((pod.namespace, pod.name) for pod in victims)
        return Order(cost.rank(self._shared.policy.prefer), self.target.name, names)

    def _least_cost(self, branch: _Branch) -> Cost:
        top, victims = max(each.pod.spec.priority for each in branch.victims), len(branch.victims)
        ties, harm = (
            (branch.size - self._need, branch.ready, branch.just_moved),
            (branch.stranded_weight, branch.goes_down),
        )
        return Cost(top, branch.stranded, branch.surges, victims, branch.work_lost, *ties, *harm)

    def _frees_too_much(self, victims: list[Pod]) -> bool:
        """True if room is all that is lacking, and one victim is needless. Sums alone show that."""
        surplus = {
            each.resource: sum(pod.requests.get(each.resource, 0) for pod in victims) - each.demand.amount
            for each in self.refusals
            if each.resource and each.demand
        }
        return self._lacks_only_room and any(
            all(pod.requests.get(name, 0) <= extra for name, extra in surplus.items()) for pod in victims
        )


def _in_the_way(refusals: list[Refusal]) -> list[Pod]:
    return list({pod.uid: pod for each in refusals if each.demand for pod, _ in each.demand.freed_by}.values())
