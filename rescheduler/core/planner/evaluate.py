"""Whether a set of victims makes a safe plan: the pod fits, its room can be kept, and the aftermath harms nobody."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from rescheduler.core.eviction.candidates import work_lost
from rescheduler.core.eviction.departures import is_on_a_ready_node, vacate
from rescheduler.core.eviction.groups import lost_with
from rescheduler.core.eviction.kueue import UPSETS_KUEUE, assigned_by_kueue, upsets_kueue
from rescheduler.core.eviction.owner_response import When, response_to
from rescheduler.core.eviction.protection import protection_of_webhook
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.surge import surge_obstacle
from rescheduler.core.forecast.aftermath import Aftermath, Chance
from rescheduler.core.forecast.judge import Forecast, Judge, Proposal
from rescheduler.core.forecast.order import largest_first
from rescheduler.core.forecast.turns import Turn, turns_of
from rescheduler.core.forecast.waiting import could_take_the_room
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.nodes import tolerates
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.reservation import (
    TOLERATED,
    Rejection,
    Reservation,
    invites_preemption,
    may_hold_softly,
    reserve_room,
)
from rescheduler.core.plans.chain import NO_CHAIN, Chain
from rescheduler.core.plans.cost import Cost, stranding_weight
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import going_down
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.plans.steps import STEPS_PER_FIT
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.dynamic_resources import is_given_devices
from rescheduler.core.scheduler.filters.interface import Refusal
from rescheduler.core.scheduler.fit import Fit

STRANDS_STATE = Rejection("a pod with state would be stranded", Blocker.STATE)
_NO_WEBHOOK_LEFT = Rejection(
    "it would leave no pod of a webhook that fails closed, and has to admit their replacements"
)
_OUT_OF_TURN = Rejection("an ordered StatefulSet would have two pods away at once", Blocker.STATE)


class VictimSet(NamedTuple):
    """Pods to evict for a place on one node."""

    target: NodeState
    victims: Sequence[Pod]
    surged: Sequence[Pod] = ()  # those of the victims whose spare starts first
    is_under_way: bool = False  # its spares run already, and later rescues have made way for its replacements
    chain: Chain = NO_CHAIN  # its links' victims are among `victims`, unless they have gone


class SafeSet(NamedTuple):
    """A set of victims that is safe, with what it must hold and what it costs."""

    reservation: Reservation
    forecast: Forecast
    aftermath: Aftermath
    victims: Sequence[Pod]  # in the order of eviction
    turns: Mapping[str, Turn]  # by their UIDs

    @property
    def goes_down(self) -> int:
        """How many workloads are left with no Ready pod."""
        return len(
            {each.goes_down for each in self.turns.values()}.union(going_down(self.aftermath.preempted)) - {None}
        )

    @property
    def stranded_weight(self) -> int:
        """The weight of what is stranded. A replacement that must preempt has no room either, so it weighs at least."""
        aftermath, weights = self.aftermath, {pod.uid: stranding_weight(pod) for pod in self.victims}
        lost = (each.pod.original for each in aftermath.preempted if each.lands_on is None)
        stranded = {uid: weights[uid] for uid in aftermath.stranded} | {pod.uid: stranding_weight(pod) for pod in lost}
        without_room = sum(weights[uid] for uid in aftermath.without_room.union(aftermath.stranded))
        return max(sum(stranded.values()), without_room, aftermath.stranded_count)

    def cost_of(self, victim_set: VictimSet, least: Cost, cluster: Cluster) -> Cost:
        """Add the aftermath to what the victims cost by themselves."""
        others = [each.pod for each in self.aftermath.preempted]
        others += lost_with([*victim_set.victims, *others], cluster)
        return replace(
            least,
            stranded=self.aftermath.stranded_count,
            stranded_weight=self.stranded_weight,
            goes_down=self.goes_down,
            surges=len(victim_set.surged),
            victims=least.victims + len(others),
            work_lost=least.work_lost + sum(work_lost(pod, cluster) for pod in others),
        )

    def with_nodes(self) -> Aftermath:
        """Return the aftermath with the node where each replacement should land."""
        return self.forecast.play(Chance()) if self.aftermath.nodes is None else self.aftermath


class Evaluator:
    """Tries sets of victims for one pod on the real filters. The room that is coming must be freed already."""

    def __init__(self, goal: Goal, world: World, leaving: Sequence[Pod] = ()) -> None:
        """`leaving` are the terminating pods whose room has been freed."""
        (self._pod,), self.goal, self.world = goal.place, goal, world
        self._cluster, self._policy, self._steps = world.cluster, world.policy, world.steps
        self._judge = Judge(goal, world, leaving)
        self.held = self._judge.held.every  # by other rescues

    def refusals_without(self, victims: Sequence[Pod], target: NodeState) -> list[Refusal]:
        """Return what would still keep the pod off the node once the victims are gone."""
        self._steps.spend(STEPS_PER_FIT + 2 * len(victims))
        with self._cluster.trial():
            for victim in victims:
                vacate(victim, self._cluster)
            return Fit(self._pod, self._cluster, self._policy.taint_key, target.bit).refusals(target)

    def has_needless_victim(self, victims: Sequence[Pod], target: NodeState) -> bool:
        """True if the pod would fit even with one of the victims left in place."""
        others = ([each for each in victims if each is not left_out] for left_out in victims)
        return any(not self.refusals_without(rest, target) for rest in others)

    def choices_of_spares(
        self, victims: Sequence[Pod], needed: Sequence[Pod], chain: Chain = NO_CHAIN
    ) -> list[Sequence[Pod]]:
        """Return the ways to surge, best first: also for each last Ready pod that may, or only as budgets need."""
        if not self._policy.surge or self.world.now >= self.goal.waits_until:
            return [needed]
        turns = turns_of(victims, (), needed, self.goal, self.world)
        last = (pod for pod in victims if turns[pod.uid].goes_down)
        able = [pod for pod in last if not surge_obstacle(pod, self._cluster, self._policy)]
        more = [pod for pod in able if not self._judge.worst(Proposal([pod], [pod])).no_spare]
        choices = [[*needed, *more], needed] if more else [needed]
        # Only a command starts a spare as late as a chained victim's room is free.
        late = [pod for pod in able if pod.uid in chain.rooms and pod not in more and self.goal.is_commanded]
        return [[*choices[0], *late], *choices] if late else choices

    def reserve(self, victim_set: VictimSet) -> Reservation | Rejection:
        """Return what must be held so that the freed room goes to the pod, or why nothing would keep it."""
        found = self._against_competitors(victim_set)
        if isinstance(found, Reservation) and found.needs_nomination and self.goal.is_commanded:
            return TOLERATED
        if isinstance(found, Rejection):
            return found
        if found.soft and not invites_preemption(self._pod, victim_set.target, victim_set.victims, self._policy):
            return found
        is_upsetting = upsets_kueue(found.held, self._kueues_pods, victim_set.victims, self._cluster)
        return Rejection(UPSETS_KUEUE) if is_upsetting else found._replace(soft=False)

    @cached_property
    def _kueues_pods(self) -> list[Pod]:
        return assigned_by_kueue([self._pod, *self._cluster.pending.values()])

    def _against_webhooks(self, victims: Sequence[Pod]) -> Rejection | None:
        gone = {pod.uid for pod in victims}
        is_lost = len(gone) > 1 and any(protection_of_webhook(pod, self._cluster, gone) for pod in victims)
        return _NO_WEBHOOK_LEFT if is_lost else None

    def _against_competitors(self, victim_set: VictimSet) -> Reservation | Rejection:
        cluster = self._cluster
        if any(
            each.node != victim_set.target.name and not is_on_a_ready_node(each, cluster) for each in victim_set.victims
        ):
            return Rejection("a pod in the way is on a node that is not Ready, so it might never leave")
        replaced = (victim for victim in victim_set.victims if response_to(victim, cluster).when is not When.NEVER)
        competitors = [replacement_of(victim, cluster) for victim in replaced] + self._judge.waiting.competitors
        competitors = [each for each in competitors if could_take_the_room(each, self._pod, cluster, self._policy)]
        if self._could_keep_a_claim(competitors, victim_set):
            return TOLERATED
        if not competitors:
            return Reservation(victim_set.target.bit, soft=may_hold_softly(self._pod, victim_set.target, self.world))
        self._steps.spend(STEPS_PER_FIT * (1 + len(competitors)))
        with cluster.trial():
            for victim in victim_set.victims:
                vacate(victim, cluster)
            return reserve_room(self._pod, victim_set.target, competitors, self.world)

    def _could_keep_a_claim(self, competitors: Sequence[Pod], victim_set: VictimSet) -> bool:
        """True if a pod that the hold lets in could reserve a victim's claim again, which then is never released."""

        def claims_of(pods: Iterable[Pod]) -> set[tuple[str, str]]:
            return {(pod.namespace, each.claim) for pod in pods for each in pod.spec.device_claims if each.claim}

        hold = self._policy.hold_taint(self._pod)
        let_in = (each for each in competitors if tolerates(each.spec.tolerations, hold))
        is_shared = claims_of(let_in) & claims_of(victim_set.victims)
        return bool(is_shared) and is_given_devices(self._pod, victim_set.target, self._cluster)

    def aftermath_of(self, victim_set: VictimSet, *, at_worst: bool) -> Aftermath | None:
        """Return the worst aftermath or the likeliest, safe or not. None if the room could not even be kept."""
        if isinstance(reservation := self.reserve(victim_set), Rejection):
            return None
        aftermaths = Forecast(self._judge, _proposal(victim_set, reservation)).worsening(with_nodes=True)
        return [*aftermaths][-1] if at_worst else next(aftermaths)

    def verdicts(self, victim_set: VictimSet) -> Iterator[SafeSet | Rejection]:
        """Judge a set that makes the pod fit, in one future after another.

        Each verdict is at least as bad as the one before, so a caller may stop early. The last one stands.
        """
        reservation = self._against_webhooks(victim_set.victims) or self.reserve(victim_set)
        if isinstance(reservation, Rejection):
            yield reservation
            return
        forecast, chain = Forecast(self._judge, _proposal(victim_set, reservation)), victim_set.chain
        by_uid = {pod.uid: pod for pod in victim_set.victims}
        victims = [*(by_uid[each.origin] for each in forecast.replacements), *largest_first(victim_set.surged)]
        victims.sort(key=lambda pod: chain.stage_of(pod.uid))
        back_too_late = () if chain.far_end_first else chain.rooms  # for another victim to wait for them
        for aftermath in forecast.worsening():
            if aftermath.no_spare:
                yield Rejection(aftermath.no_spare)
                return
            if aftermath.harm:
                yield Rejection(f"the scheduler could then preempt a pod that we would not evict ({aftermath.harm})")
                return
            if aftermath.breaks_a_promise and not victim_set.is_under_way:
                yield Rejection(
                    "it could take the landing of another rescue's replacement, which has not been made yet"
                )
                return
            turns = turns_of(victims, {*aftermath.stranded, *back_too_late}, victim_set.surged, self.goal, self.world)
            if not victim_set.is_under_way and (rejection := _against_state(self.goal, forecast, aftermath, turns)):
                yield rejection
                return
            yield SafeSet(reservation, forecast, aftermath, victims, turns)


def _proposal(victim_set: VictimSet, reservation: Reservation) -> Proposal:
    target, victims, surged, is_under_way, chain = victim_set
    return Proposal(victims, surged, target, reservation.held, reservation.soft, is_under_way, chain=chain)


def _against_state(goal: Goal, forecast: Forecast, aftermath: Aftermath, turns: Mapping[str, Turn]) -> Rejection | None:
    for each in forecast.replacements:
        if each.origin in aftermath.stranded and not goal.may_strand(each.pod):
            doubt = aftermath.stranded[each.origin]
            return STRANDS_STATE._replace(reason=f"{STRANDS_STATE.reason} ({doubt})") if doubt else STRANDS_STATE
    if aftermath.strands_state:
        return Rejection("the scheduler could then preempt a pod with state, which would be stranded", Blocker.STATE)
    return _OUT_OF_TURN if any(each.is_out_of_turn for each in turns.values()) else None
