"""Sets the scene for the futures of one move: who leaves, who arrives, and who else could be drawn in."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from rescheduler.core.eviction.departures import evict
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.surge import surplus_replacements
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.owners import is_owned_by
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, queue_order
from rescheduler.core.planner.aftermath import Aftermath, Chance, worsening
from rescheduler.core.planner.arrival import Arrival, replacement_for
from rescheduler.core.planner.future import Future, Setting
from rescheduler.core.planner.reservation import Reservation
from rescheduler.core.planner.waiting import WaitingPods
from rescheduler.core.plans.steps import STEPS_PER_FIT, Steps
from rescheduler.core.scheduler.placement import land, largest_first, place, stranded_without_scoring
from rescheduler.core.scheduler.preemption import KnownWays, could_preempt_at_all


class VictimSet(NamedTuple):
    """A set of victims to evict for a place on one node."""

    target: NodeState
    victims: Sequence[Pod]
    surged: Sequence[Pod] = ()  # those of the victims whose spare starts first
    is_under_way: bool = False  # its spares run already, and later rescues have made way for its replacements


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What the forecasts of all the moves for one pod share. The room that is coming is freed in `cluster` already."""

    pod: Pod
    cluster: Cluster
    policy: Policy
    now: float
    steps: Steps
    usable: NodeSet
    waiting: WaitingPods
    leaving: Sequence[Pod]  # the terminating pods whose room that is
    held: NodeSet  # by other rescues
    soft: NodeSet  # those of them whose hold is not known to be hard
    lasting: NodeSet  # those of the hard ones that will not lift in the next moments
    promised: Sequence[Arrival]  # their replacements that have not been seen yet, each on the node where it should land
    known_ways: KnownWays = field(default_factory=KnownWays)


class Forecast:
    """The aftermath of one move, under the holds that it needs."""

    def __init__(self, around: Surroundings, move: VictimSet, reservation: Reservation) -> None:
        self._around, self._cluster, self._move = around, around.cluster, move
        cluster, waiting, held = around.cluster, around.waiting, reservation.held
        self._soft = around.soft | (held if reservation.soft else 0)
        self._own_hold, self._held = held, held | around.held
        self._open = around.usable & ~self._held
        plain = [victim for victim in move.victims if victim not in move.surged]
        arrivals = {(each := replacement_for(victim, cluster, plain)).pod.uid: each for victim in plain}
        self.replacements = [arrivals[pod.uid] for pod in largest_first(each.pod for each in arrivals.values())]
        """One for each victim that has no spare, in the order of eviction: hardest to place first."""
        elsewhere = any(victim.node != move.target.name for victim in move.victims)
        self._ahead = waiting.wanting_room if elsewhere else waiting.with_room
        self._held_back = waiting.held_back_by(move.victims, move.target)
        self._nominees = waiting.nominees
        self._may_preempt = any(could_preempt_at_all(each.pod, cluster) for each in self._made)
        # Another rescue's replacement that comes at once is there before ours, unless our hold keeps it out.
        self._promised = [
            each._replace(pod=replace(each.pod, node=None)) if is_kept_out else each
            for each in around.promised
            if (is_kept_out := cluster.nodes.named([each.pod.node]) & held)
            or self._may_preempt
            or each.when > When.AT_ONCE
        ]
        self._may_preempt |= any(could_preempt_at_all(each.pod, cluster) for each in self._promised)
        self._let_in = waiting.let_in_by(move.victims) if self._may_preempt else []
        self._budgets = {each.key: each for victim in move.victims for each in cluster.budgets_of(victim)}

    def why_no_spares(self) -> str | None:
        """Return why the move's spares, or the pods that follow them, would have no place."""
        if not self._move.surged or self._move.is_under_way:
            return None
        with self._carried_out() as (spares, ahead):
            if None in spares.values():
                return "a spare would have no place"
            if surplus := surplus_replacements(self._move.surged, self._cluster):
                self._land([*ahead, *(each.pod for each in self._made)])
                if None in self._land(surplus).values():
                    return "the replacement that is made before the scale-back would have no place beside the spare"
        return None

    def worsening(self) -> Iterator[Aftermath]:
        """Yield the worst aftermath so far, after each of the futures that are worth playing."""
        in_order = not self._may_preempt and all(each.when is When.AT_ONCE for each in self._made)
        if certain := self._without_scoring(in_order=in_order):
            return iter([certain])
        return worsening(
            self.play,
            self._around.steps,
            safety_is_at_stake=self._may_preempt or bool(self._held_back or self._nominees),
        )

    def lands_in_any_order(self) -> bool:
        """True if every replacement is sure to land, whichever comes first."""
        certain = self._without_scoring(in_order=False)
        return certain is not None and not certain.stranded

    def play(self, chance: Chance) -> Aftermath:
        """Return the aftermath in one future."""
        around, cluster = self._around, self._cluster
        with self._carried_out() as (spares, ahead):
            self._land(ahead)
            for pod in self._let_in:
                cluster.put(pod)
            if self._let_in:
                self._land(chance.pick([[], self._let_in]))
            promised, replacements = chance.pick(self._races)
            for each in promised:
                cluster.remove(Pod, each.pod.uid)
            opportunists = self._opportunists()
            may_preempt = self._may_preempt or bool(opportunists)
            setting = Setting(
                cluster,
                around.policy,
                around.now,
                around.steps,
                self._held,
                self._budgets,
                may_preempt,
                pending_above=self._pending_above,
                own=self._own_hold,
                soft=self._soft,
                lasting=around.lasting,
                known_ways=around.known_ways,
            )
            future = Future(setting, chance)
            future.play([*promised, *replacements, *opportunists], self._terminating if may_preempt else ())
            origins = [each.origin for each in self.replacements]
            aftermath = future.aftermath(origins, (each.origin for each in around.promised))
        landed = {uid.removesuffix("+"): node for uid, node in spares.items() if node}
        return replace(aftermath, nodes={**(aftermath.nodes or {}), **landed})

    def _pending_above(self, priority: int) -> list[Pod]:
        waiting, let_in = self._around.waiting.above(priority), [p for p in self._let_in if p.spec.priority > priority]
        return sorted([*waiting, *let_in], key=queue_order) if let_in else waiting

    @cached_property
    def _races(self) -> list[tuple[list[Arrival], list[Arrival]]]:
        """The ways for other rescues' replacements and ours to meet. Where none of theirs is listed, those have landed.

        The scheduler knows of no promise, so theirs may find their room taken. And a victim can stop at once, so a
        replacement that waits for that may overtake the others, and leave one of them to preempt.
        """
        ours = self.replacements
        races = [([], ours), (self._promised, ours)] if self._promised else [([], ours)]
        slow = [each for each in ours if each.when is When.ONCE_GONE and len(ours) > 1]
        theirs = [each._replace(when=When.AT_ONCE) for each in self._promised if each.pod.node is None]  # kept out
        if self._may_preempt and (theirs or slow):
            hurried = [each._replace(when=When.AT_ONCE) for each in slow]
            races.append((theirs, hurried + [each for each in ours if each not in slow]))
        return races

    def _without_scoring(self, *, in_order: bool) -> Aftermath | None:
        """Return the aftermath if it is the same in every future. That needs no scores, and so names no nodes."""
        around, cluster, made = self._around, self._cluster, self._made
        ordered = Counter(each.pod.owner for each in made if is_owned_by(each.pod, "StatefulSet"))
        if self._promised or self._let_in or max(ordered.values(), default=0) > 1:
            return None
        if self._may_preempt and any(each.pod.spec.uses_dra for each in made):
            return None
        around.steps.spend(STEPS_PER_FIT * len(made))
        with self._carried_out() as (_, ahead):
            if self._opportunists():
                return None
            for pod in self._terminating if self._may_preempt else ():
                cluster.put(replace(pod, deletion_deadline=around.now))
            pods, key = [each.pod for each in made], around.policy.taint_key
            no_room = stranded_without_scoring(ahead, pods, self._open, cluster, key, in_order=in_order)
        if no_room is None or (no_room and self._may_preempt):
            return None
        stranded = {each.origin: each.doubt for each in self.replacements if each.doubt or each.pod in no_room}
        return Aftermath(stranded, stranded_count=len(stranded))

    @property
    def _made(self) -> list[Arrival]:
        return [each for each in self.replacements if each.when is not When.NEVER]

    @property
    def _terminating(self) -> list[Pod]:
        return [*self._move.victims, *self._around.leaving]

    def _opportunists(self) -> list[Arrival]:
        """Return the waiting pods that will preempt because of the move. Ask once it is carried out.

        It lets some preempt on the target. Others had preempted already, and it takes their room or holds their node.
        """
        target, waiting, cluster = self._move.target, self._around.waiting, self._cluster
        displaced = [
            Arrival(pod, When.AT_ONCE, pod.uid)
            for pod in self._nominees
            if pod.uid in cluster.pending and cluster.nodes.named([pod.nominated_node]) & self._own_hold
        ]
        freed = (alike for alike in self._held_back if waiting.can_preempt_on(alike[0], target))
        pods = (pod for alike in freed for pod in alike[: len(target.pods)] if pod.uid in self._cluster.pending)
        return displaced + [Arrival(pod, When.AT_ONCE, pod.uid, among=target.bit) for pod in pods]

    @contextmanager
    def _carried_out(self) -> Iterator[tuple[dict[str, str | None], list[Pod]]]:
        """Enter a trial in which the spares are placed, the victims are gone and the pod is bound.

        Yields where the spares went, and the pending pods that are still to be placed before any replacement.
        """
        cluster, move, ahead = self._cluster, self._move, self._ahead
        with cluster.trial():
            spares: dict[str, str | None] = {}
            if move.surged and not move.is_under_way:
                self._land(ahead)
                spares = self._land(largest_first(replacement_of(each, cluster) for each in move.surged))
                ahead = [pod for pod in ahead if pod.uid in cluster.pending]
            for victim in move.victims:
                evict(victim, cluster)
            place(self._around.pod, move.target.name, cluster)
            yield spares, ahead

    def _land(self, pods: Sequence[Pod]) -> dict[str, str | None]:
        rooms = sum((self._cluster.nodes.with_room(pod.requests) & self._open).bit_count() for pod in pods)
        self._around.steps.spend_on_placing(len(pods), rooms)
        return land(pods, self._open, self._cluster, self._around.policy)
