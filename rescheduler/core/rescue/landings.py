"""What becomes of the replacements of rescues' victims, and the landings that stay reserved until that is seen."""

import math
from collections.abc import Container
from typing import NamedTuple

from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.execution.replacements import REMEMBERED, SETTLE, Fate, Loss, Replacements
from rescheduler.core.forecast.apply import (
    apply,
    apply_loss,
    apply_preemptions,
    expect_replacement,
    with_a_free_landing,
)
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import siblings_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import Promise, World
from rescheduler.core.rescue.ledger import NOT_EVICTED
from rescheduler.core.rescue.machine import Phase, Rescue
from rescheduler.core.rescue.preemptions import Observed


class Landing(NamedTuple):
    """What became of one victim's replacement."""

    rescue: Rescue
    victim: Move
    fate: Fate
    replacement: Pod | None

    @property
    def as_forecast(self) -> bool | None:
        """Whether the plan was right that it lands, wherever that is. None if there was no claim, or is no answer."""
        if self.fate is Fate.UNKNOWN or self.rescue.adopted:
            return None
        return (self.fate is Fate.LANDED) == (self.victim.lands_on is not None)


class Landings:
    """The losses of all rescues, in the order in which they happened."""

    def __init__(self) -> None:
        self._rescues: dict[str, Rescue] = {}  # by id, as are the next two
        self._first_siblings: dict[str, set[str]] = {}  # of the rescues under way
        self._lifted: dict[str, float] = {}
        self._losses = Replacements()
        self._causes: dict[str, str] = {}  # the id of each loss's rescue, by the lost pod's UID

    def __bool__(self) -> bool:
        return bool(self._rescues)

    def __contains__(self, rescue_id: str) -> bool:
        return rescue_id in self._rescues

    def follow(self, rescue: Rescue, cluster: Cluster, now: float) -> None:
        """Take note of the rescue's state. Call it when the rescue begins, and after each step before its action."""
        if rescue.id not in self._rescues:
            siblings = (pod for victim in rescue.plan.moves for pod in siblings_of(victim.pod, cluster))
            older = {pod.uid for pod in siblings if not rescue.adopted or pod.created < rescue.hold.since}
            self._first_siblings[rescue.id] = older | set(rescue.hold.victims)
        self._rescues[rescue.id] = rescue
        for victim in rescue.plan.moves:
            is_followed = self._causes.get(victim.pod.uid) == rescue.id
            if rescue.results.get(victim.pod.uid) in NOT_EVICTED:
                if is_followed:
                    self._drop(victim.pod.uid)
            elif not is_followed:
                # A spare is made before the eviction, and an adopted rescue's evictions were sent before we looked.
                before = set(self._first_siblings[rescue.id])
                if not (victim.surge or rescue.adopted):
                    before = {pod.uid for pod in siblings_of(victim.pod, cluster)}
                self._add(rescue, Loss(victim, before, since=now))
        if rescue.phase is Phase.DONE:
            self._lifted[rescue.id] = now
            del self._first_siblings[rescue.id]
            for uid in (uid for uid, cause in self._causes.items() if cause == rescue.id):
                self._losses[uid].counts_from = now

    def follow_preempted(self, rescue: Rescue, observed: Observed, cluster: Cluster, now: float) -> None:
        """Follow the cascade on, to the replacement of a pod that was preempted because of this rescue."""
        if observed.pod.uid not in self._losses:
            forecast = (each for each in rescue.plan.preempted if each.pod.uid == observed.pod.uid)
            lost = next(forecast, Preempted(observed.pod, observed.by, None))
            self._add(rescue, Loss(lost, observed.siblings, since=now, is_reported=True))
            self._losses.look(cluster, now)

    def cause_of(self, uid: str) -> tuple[Rescue, Pod] | None:
        """Return the rescue, and the pod lost in it, that this pod is the replacement of."""
        losses = (each for each in self._losses.values() if each.replacement and each.replacement.uid == uid)
        return next(((self._rescues[self._causes[each.lost.pod.uid]], each.lost.pod) for each in losses), None)

    def expect_unseen(self, world: World) -> list[Promise]:
        """Add the replacements that the scheduler has yet to try, so that their landings stay reserved.

        It needs a trial. The preemptions that they will cause are applied here only for rescues that have ended.
        """
        cluster, now = world.cluster, world.now
        self._losses.look(cluster, now)
        promises: list[Promise] = []
        for uid, loss in self._losses.items():
            made = loss.replacement
            is_untried = made is None or not (made.node or made.nominated_node or made.unschedulable_since)
            if has_departed(uid, cluster) and is_untried and not loss.is_overdue(cluster, now):
                if made:
                    cluster.remove(Pod, made.uid)
                promises += expect_replacement(with_a_free_landing(loss.lost, world), world)
        for rescue in self._rescues.values():
            if rescue.ending:
                promises += apply_preemptions(rescue.plan, world)
        return promises

    def expect_links(self, world: World) -> list[Promise]:
        """Apply the moves that chains have left for later, and put each stuck replacement into its room.

        It needs a trial. A link that has begun is a rescue, and is applied as one.
        """
        cluster, promises = world.cluster, list[Promise]()
        for rescue in self._rescues.values():
            is_placing = rescue.ending is None and not rescue.results
            rooms = {each.nodes[0] for each in rescue.rooms if is_placing or cluster.nodes.by_taint.get(each.taint)}
            for move in (each for each in rescue.plan.later if each.pod.node in rooms):
                promises += apply_loss(move, world)
            for move in (each for each in rescue.plan.moves if each.is_chained and each.lands_on in rooms):
                made = loss.replacement if (loss := self._losses.get(move.pod.uid)) else None
                if made and made.uid in cluster.pending and move.lands_on:
                    apply(Plan.binding(made, move.lands_on), world)
        return promises

    def resolve(
        self, cluster: Cluster, now: float, held: Container[str] = (), *, last_chance: bool = False
    ) -> list[Landing]:
        """Return the landings that have become clear since the last call, for rescues whose hold has lifted.

        A replacement is not stranded while the room that its chain makes is among the `held` nodes.
        """
        self._losses.look(cluster, now)
        landings = []
        for uid, loss in list(self._losses.items()):
            if self._causes[uid] not in self._lifted:
                continue
            if not loss.is_reported and isinstance(loss.lost, Move):
                if loss.lost.is_chained and loss.lost.lands_on in held:
                    loss.counts_from = now
                if fate := loss.fate(cluster, now) or (Fate.UNKNOWN if last_chance else None):
                    loss.is_reported = True
                    landings.append(Landing(self._rescues[self._causes[uid]], loss.lost, fate, loss.replacement))
            elif _is_settled(loss, cluster, now):
                self._drop(uid)
        for rescue_id in self._lifted.keys() - set(self._causes.values()):
            del self._rescues[rescue_id], self._lifted[rescue_id]
        return landings

    def _add(self, rescue: Rescue, loss: Loss) -> None:
        loss.counts_from = self._lifted.get(rescue.id, math.inf)
        self._losses.add(loss)
        self._causes[loss.lost.pod.uid] = rescue.id

    def _drop(self, uid: str) -> None:
        del self._losses[uid], self._causes[uid]


def _is_settled(loss: Loss, cluster: Cluster, now: float) -> bool:
    """True once nothing that the scheduler preempts could be put down to this loss any more."""
    if loss.replacement is None:
        return loss.is_overdue(cluster, now)
    may_yet_preempt = loss.replacement.node is None and loss.replacement.spec.may_preempt
    return loss.waited(now) >= (REMEMBERED if may_yet_preempt else SETTLE)
