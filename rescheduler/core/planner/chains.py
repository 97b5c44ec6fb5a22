"""Makes room for a pod by a chain: where a victim has no place, further pods move so that it has.

It runs only where the first search strands somebody, or gives up a plan for fear of that. It takes the sets of victims
that look best by their prices, gives each victim that lacks room a link, and has the whole judged as one plan.
"""

from collections.abc import Collection, Container, Generator, Sequence
from dataclasses import replace

from rescheduler.core.eviction.allowances import check_allowances
from rescheduler.core.eviction.candidates import Candidate
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.rules import Protection
from rescheduler.core.forecast.aftermath import Aftermath
from rescheduler.core.forecast.apply import apply
from rescheduler.core.forecast.order import largest_first
from rescheduler.core.forecast.places import places_for
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import worth
from rescheduler.core.planner.evaluate import Evaluator, SafeSet, VictimSet
from rescheduler.core.planner.links import find_link, nodes_for_links
from rescheduler.core.planner.reservation import Rejection
from rescheduler.core.planner.search.bound_cache import shortfall
from rescheduler.core.planner.search.node import SearchState
from rescheduler.core.planner.search.priced import ToBeat, priced_sets
from rescheduler.core.planner.search.prices import Prices
from rescheduler.core.planner.search.shortlist import Found, Order
from rescheduler.core.planner.timing import time_to_evict
from rescheduler.core.plans.chain import Chain, Link
from rescheduler.core.plans.cost import Cost
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Outcome, Plan
from rescheduler.core.plans.steps import Steps
from rescheduler.core.scheduler.fit import Fit

_MOST_STEPS = 60_000  # for the whole search for a chain
_TRIES_AFTER_A_PLAN = 1


def could_gain(search: SearchState, best: Found | None) -> bool:
    """True if a chain might do better than the plan that the first search found, or than none."""
    goal = search.evaluator.goal
    may_have_passed_one_over = search.has_spared_state or goal.max_stranded is not None
    return goal.chain_limit > 1 and (may_have_passed_one_over or bool(best and best.cost.stranded))


class ChainSearch:
    def __init__(
        self, first: SearchState, best: Found | None, leaving: Sequence[Pod], exclude: Collection[str], steps: int
    ) -> None:
        """`first` is the search that found `best`. The room of the `leaving` pods has been freed."""
        self._goal, self._plain, self._leaving, self._exclude = first.evaluator.goal, best, leaving, exclude
        self._world = replace(first.evaluator.world, steps=Steps(min(steps, _MOST_STEPS)))
        evaluator = Evaluator(self._goal, self._world, leaving)
        self._search = replace(first, evaluator=evaluator, steps=self._world.steps)
        self._cluster, self._policy, self._allowed = first.cluster, first.policy, nodes_for_links(self._world)
        self._most_moves = int(min(first.policy.max_victims, self._goal.chain_limit))

    def run(self, fit: Fit, targets: NodeSet) -> Generator[None, None, Found | None]:
        """Return a plan with a chain that is better than the first search's, at the lowest priority that has one."""
        plain, goal = self._plain, self._goal
        top = plain.cost.top_priority if plain else self._search.pod.spec.priority
        levels = sorted(level for level, pods in self._cluster.priorities.items() if pods and level <= top)
        if plain and goal.max_stranded is None and not self._search.has_spared_state:
            levels = [top]
        for level in levels:
            to_beat = ToBeat(plain.cost.stranded, plain.cost.stranded_weight) if plain and level == top else ToBeat()
            is_worth_a_try = to_beat.weight and self._world.steps.left > 0
            if is_worth_a_try and (found := (yield from self._at(level, to_beat, fit, targets))):
                return found
        return None

    def _at(self, level: int, to_beat: ToBeat, fit: Fit, targets: NodeSet) -> Generator[None, None, Found | None]:
        prices, best, tries = Prices(self._search, level, self._allowed), None, _TRIES_AFTER_A_PLAN
        sets = yield from priced_sets(self._search, prices, fit, targets, self._most_moves, to_beat)
        for each in sets:
            if best and best.cost.stranded_weight <= each.weight and (tries := tries - 1) < 0:
                break
            victims = [self._cluster.pods[uid] for *_, uid in each.victims]
            chained = yield from self._with_links(self._cluster.nodes[each.node], victims, prices)
            found = chained and self._judged(chained)
            if found and to_beat.by(found.cost.stranded, found.cost.stranded_weight):
                best = found if best is None or found.order < best.order else best
            if self._world.steps.left <= 0:
                break
        return best

    def _with_links(self, target: NodeState, own: list[Pod], prices: Prices) -> Generator[None, None, VictimSet | None]:
        """Give the victims that lack room a link each, the largest first, for as long as moves are left."""
        evaluator, links, tried, stranded = self._search.evaluator, list[Link](), set[str](), 0
        at_worst = False  # the likeliest future shows most of what lacks room, and far sooner
        if evaluator.refusals_without(own, target):
            return None
        while victim_set := self._set_of(target, own, links, stranded):
            if not (aftermath := evaluator.aftermath_of(victim_set, at_worst=at_worst)):
                return None
            stranded = stranded or aftermath.stranded_count
            lacking = {uid for uid, doubt in aftermath.stranded.items() if doubt is None}
            if self._goal.is_commanded:  # otherwise the scheduler would preempt before the room is made
                lacking |= aftermath.without_room
            if aftermath.no_spare and self._goal.is_commanded:
                lacking |= {pod.uid for pod in victim_set.surged}
            for victim in largest_first(pod for pod in own if pod.uid in lacking - tried):
                tried.add(victim.uid)
                link = yield from self._link_for(victim, victim_set, aftermath, lacking, prices)
                unplaced = {pod.uid for pod in own} - victim_set.chain.rooms.keys()
                if link is None and unplaced - lacking:  # the others may have a choice of landings
                    link = yield from self._link_for(victim, victim_set, aftermath, unplaced, prices)
                if link:
                    links.append(link)
                    break
            else:
                if at_worst or (links and len(victim_set.victims) >= self._most_moves):
                    return victim_set if links else None
                at_worst = True
        return None

    def _set_of(self, target: NodeState, own: list[Pod], links: list[Link], stranded: int) -> VictimSet | None:
        """Return the victims with their links. None if a budget or a Job does not let them all go.

        A chain may have to be given up. So it goes far end first unless the pods `stranded` without it may be.
        """
        goal, candidates = self._goal, self._search.candidates
        victims = [*own, *(pod for link in links for pod in link.victims)]
        assessed = [each for each in map(candidates.of, victims) if isinstance(each, Candidate)]
        needed = check_allowances((each.pod, each.charge) for each in assessed)
        if isinstance(needed, Protection) or len(assessed) < len(victims):
            return None
        wanted = [*needed, *(pod for link in links for pod in link.surged)]
        is_at_stake = any(not goal.may_strand(link.pod) for link in links) or goal.strands_too_many(stranded)
        is_at_stake = is_at_stake or any(map(self._could_harm_its_room, links))
        chain = Chain(tuple(links), far_end_first=goal.is_commanded or is_at_stake)
        return VictimSet(target, victims, [pod for pod in victims if pod in wanted], chain=chain)

    def _could_harm_its_room(self, link: Link) -> bool:
        """True if the replacement could preempt a protected pod there, were the hold lifted with the room half made."""
        spec, pods = replacement_of(link.pod, self._cluster).spec, self._cluster.nodes[link.node].pods.values()
        lesser = (pod for pod in pods if spec.may_preempt and pod.spec.priority < spec.priority)
        return any(isinstance(self._search.candidates.of(pod), Protection) for pod in lesser)

    def _link_for(
        self, victim: Pod, so_far: VictimSet, aftermath: Aftermath, lacking: Container[str], prices: Prices
    ) -> Generator[None, None, Link | None]:
        """Look for the victim's room in the cluster as the plan so far leaves it."""
        cluster, goal, chain, target = self._cluster, self._goal, so_far.chain, so_far.target
        left = self._most_moves - len(so_far.victims)
        replacement, rooms = replacement_of(victim, cluster), cluster.nodes.named(chain.rooms.values())
        among = Fit(replacement, cluster, self._policy.taint_key, self._allowed & ~target.bit).curable()
        among = prices.rooms_for(replacement, among & ~rooms) | rooms
        others = replace(self._world.others, held=[*self._world.others.held, target.name, *chain.rooms.values()])
        world = replace(self._world, policy=replace(self._policy, max_victims=left), others=others)
        moves = (Move(pod, "", None if pod.uid in lacking else aftermath.lands_on(pod.uid)) for pod in so_far.victims)
        with cluster.trial():
            apply(Plan(goal, Outcome.EVICT, "", {self._search.pod.uid: target.name}, tuple(moves)), world)
            if shared := places_for(replacement, rooms, world):
                return Link(victim, min(state.name for state in cluster.nodes.states(shared)))
            if left < 1:
                return None
            of_the_link = goal.of_a_link(replacement, prices.ceiling)
            return (yield from find_link(victim, of_the_link, world, among, self._leaving, self._exclude))

    def _judged(self, victim_set: VictimSet) -> Found | None:
        """Return the plan if it is safe and within the limits, with as many spares as can keep workloads up."""
        goal, chain, evaluator = self._goal, victim_set.chain, self._search.evaluator
        if not goal.is_commanded and any(pod.uid in chain.rooms for pod in victim_set.surged):
            return None  # a rescue starts its spares before any pod has left
        for spares in evaluator.choices_of_spares(victim_set.victims, victim_set.surged, chain):
            *_, valid = evaluator.verdicts(trying := victim_set._replace(surged=spares))
            if isinstance(valid, Rejection) or any(link.pod.uid in valid.aftermath.stranded for link in chain.links):
                continue
            if any(pod.uid in valid.aftermath.stranded for pod in chain.victims) or self._delays_the_pod(trying, valid):
                continue
            cost = valid.cost_of(trying, self._least_cost(trying), self._cluster)
            if cost.victims <= self._policy.max_victims and not goal.strands_too_many(cost.stranded):
                names = sorted((pod.namespace, pod.name) for pod in trying.victims)
                return Found(Order(cost.rank(self._policy.prefer), trying.target.name, names), cost, trying, valid)
        return None

    def _least_cost(self, victim_set: VictimSet) -> Cost:
        victims = [each for each in map(self._search.candidates.of, victim_set.victims) if isinstance(each, Candidate)]
        own = (each for each in victims if each.pod.node == victim_set.target.name)
        short = shortfall(self._search.pod, victim_set.target)
        excess = sum(each.size for each in own) - sum(amount * worth(name) for name, amount in short.items())
        top, work = max(each.pod.spec.priority for each in victims), sum(each.work_lost for each in victims)
        ties = sum(each.pod.ready for each in victims), sum(each.just_moved for each in victims)
        return Cost(top, 0, 0, len(victims), work, excess, *ties)

    def _delays_the_pod(self, victim_set: VictimSet, valid: SafeSet) -> bool:
        """True if a critical pod would be bound later than by the plan without a chain.

        A victim with state must see its room free first. That may take as long as the pod would wait for a peer.
        """
        if self._goal.is_commanded or self._plain is None:
            return False
        chain, plain = (
            victim_set.chain,
            self._seconds_for(self._plain.victim_set, self._plain.valid, self._plain.valid.victims),
        )
        own = self._seconds_for(victim_set, valid, [pod for pod in valid.victims if pod not in chain.victims])
        if not chain.far_end_first:
            return own > plain
        is_for_state = any(not self._goal.may_strand(link.pod) for link in chain.links)
        delay = own + self._seconds_for(victim_set, valid, chain.victims) - plain
        return delay > (self._goal.waits_until - self._world.now if is_for_state else 0)

    def _seconds_for(self, victim_set: VictimSet, valid: SafeSet, victims: Sequence[Pod]) -> float:
        """Return how long these of the victims may take to leave."""
        is_slow = any(pod in victim_set.surged or valid.turns[pod.uid].waits_for_a_peer for pod in victims)
        return time_to_evict(victims, self._policy) + is_slow * self._policy.pod_scheduled_timeout
