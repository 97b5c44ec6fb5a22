"""Whether a set of victims makes a safe plan: the pod fits, its room can be kept, and the aftermath harms nobody."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rescheduler.core.eviction.departures import is_on_a_ready_node, vacate
from rescheduler.core.eviction.owner_response import When, response_to, unready_predecessor
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.surge import limit_on_spares
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import union
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.nodes import NO_SCHEDULE
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.aftermath import Aftermath, Chance
from rescheduler.core.planner.arrival import Arrival
from rescheduler.core.planner.forecast import Forecast, Surroundings, VictimSet
from rescheduler.core.planner.reservation import (
    Rejection,
    Reservation,
    could_take_the_room,
    invites_preemption,
    reserve_room,
)
from rescheduler.core.planner.waiting import WaitingPods
from rescheduler.core.plans.steps import STEPS_PER_FIT, Steps
from rescheduler.core.plans.world import NO_OTHERS, OtherRescues
from rescheduler.core.scheduler.filters.interface import Refusal
from rescheduler.core.scheduler.fit import Fit


class ValidMove(NamedTuple):
    """A move that is safe, with what it must hold and what it costs."""

    reservation: Reservation
    forecast: Forecast
    aftermath: Aftermath

    def with_nodes(self) -> Aftermath:
        """Return the aftermath with the node where each replacement should land."""
        return self.forecast.play(Chance()) if self.aftermath.nodes is None else self.aftermath


class Evaluator:
    """Tries moves for one pod on the real filters. The room that is coming must be freed in `cluster` already."""

    def __init__(
        self,
        pod: Pod,
        cluster: Cluster,
        policy: Policy,
        now: float,
        steps: Steps,
        leaving: Sequence[Pod] = (),
        others: OtherRescues = NO_OTHERS,
    ) -> None:
        """`leaving` are the terminating pods whose room has been freed."""
        self._pod, self._cluster, self._policy, self._steps = pod, cluster, policy, steps
        self._hold_key = policy.taint_key
        usable, by_taint = usable_nodes(cluster), cluster.nodes.by_taint
        holds = [taint for taint in by_taint if taint.key == policy.taint_key and taint.value != pod.uid]
        held = union(by_taint[taint] for taint in holds) | cluster.nodes.named(others.held)
        soft = held & ~union(by_taint[taint] for taint in holds if taint.effect == NO_SCHEDULE)
        promised = [
            Arrival(cluster.pods[uid], when, uid)
            for uid, when in others.promises
            if self._still_fits(cluster.pods.get(uid))
        ]
        waiting = WaitingPods(pod, cluster, policy, usable)
        lasting = cluster.nodes.named(others.lasting) & ~soft
        self._around = Surroundings(
            pod, cluster, policy, now, steps, usable, waiting, leaving, held, soft, lasting, promised
        )

    def refusals_without(self, victims: Sequence[Pod], target: NodeState) -> list[Refusal]:
        """Return what would still keep the pod off the node once the victims are gone."""
        self._steps.spend(STEPS_PER_FIT + 2 * len(victims))
        with self._cluster.trial():
            for victim in victims:
                vacate(victim, self._cluster)
            return Fit(self._pod, self._cluster, self._hold_key, target.bit).refusals(target)

    def has_needless_victim(self, victims: Sequence[Pod], target: NodeState) -> bool:
        """True if the pod would fit even with one of the victims left in place."""
        others = ([each for each in victims if each is not left_out] for left_out in victims)
        return any(not self.refusals_without(rest, target) for rest in others)

    def reserve(self, move: VictimSet) -> Reservation | Rejection:
        """Return what must be held so that the freed room goes to the pod, or why nothing would keep it."""
        found = self._against_competitors(move)
        if isinstance(found, Rejection) or not found.soft:
            return found
        return found._replace(soft=not invites_preemption(self._pod, move.target, move.victims, self._policy))

    def _against_competitors(self, move: VictimSet) -> Reservation | Rejection:
        cluster = self._cluster
        if any(each.node != move.target.name and not is_on_a_ready_node(each, cluster) for each in move.victims):
            return Rejection("a pod in the way is on a node that is not Ready, so it might never leave")
        replaced = (victim for victim in move.victims if response_to(victim, cluster).when is not When.NEVER)
        competitors = [replacement_of(victim, cluster) for victim in replaced] + self._around.waiting.competitors
        competitors = [each for each in competitors if could_take_the_room(each, self._pod, cluster, self._policy)]
        if not competitors:
            return Reservation(move.target.bit, soft=self._policy.may_hold_softly(self._pod))
        self._steps.spend(STEPS_PER_FIT * (1 + len(competitors)))
        with cluster.trial():
            for victim in move.victims:
                vacate(victim, cluster)
            return reserve_room(self._pod, move.target, competitors, cluster, self._policy)

    def verdicts(self, move: VictimSet) -> Iterator[ValidMove | Rejection]:
        """Judge a move that makes the pod fit, in one future after another.

        Each verdict is at least as bad as the one before, so a caller may stop early. The last one stands.
        """
        limit = limit_on_spares(move.surged, self._cluster) if move.surged and not move.is_under_way else None
        reservation = Rejection(limit) if limit else self.reserve(move)
        if isinstance(reservation, Rejection):
            yield reservation
            return
        forecast = Forecast(self._around, move, reservation)
        if no_spares := forecast.why_no_spares():
            yield Rejection(no_spares)
            return
        for aftermath in forecast.worsening():
            if aftermath.harm:
                yield Rejection(f"the scheduler could then preempt a pod that we would not evict ({aftermath.harm})")
                return
            if aftermath.breaks_a_promise and not move.is_under_way:
                yield Rejection(
                    "it could take the landing of another rescue's replacement, which has not been made yet"
                )
                return
            yield ValidMove(reservation, forecast, aftermath)

    def _still_fits(self, promised: Pod | None) -> bool:
        """False for a promise that is lost whatever we do, which must not stand in the way of every plan."""
        if promised is None or not (node := self._cluster.nodes.named([promised.node])):
            return False
        if unready_predecessor(promised, self._cluster):
            return False
        with self._cluster.trial():
            self._cluster.remove(Pod, promised.uid)
            return bool(Fit(replace(promised, node=None), self._cluster, self._hold_key, node).nodes())
