"""Follows the replacements of the pods that rescues evict, from the eviction until each has a place or clearly none.

Nothing links a replacement to the pod that it replaces. It is taken to be the first new pod of the same owner after
the eviction, and evictions get their replacements in turn. A StatefulSet's has the same name.
"""

from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.forecast.apply import apply_preemptions, expect_replacement
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import is_owned_by, job_of, siblings_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.world import Promise, World
from rescheduler.core.rescue.machine import Phase, Rescue
from rescheduler.core.rescue.preemptions import Observed

# After the hold has lifted. The scheduler retries a pod at once or, after many failures, within ten seconds.
SETTLE_AS_FORECAST, SETTLE, GIVE_UP = 2.0, 15.0, 60.0
_REMEMBERED = 900.0  # for so long a replacement that stays pending could still preempt because of us
_NOT_EVICTED = (None, EvictionResult.GONE, EvictionResult.REFUSED)


class Fate(StrEnum):
    """The values are stable: the audit log carries them."""

    LANDED = "landed"
    STRANDED = "stranded"
    NOT_MADE = "not_made"  # its owner has made no replacement
    UNKNOWN = "unknown"  # we stopped looking before that was clear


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


@dataclass(slots=True)
class _Loss:
    """A pod that a rescue evicted, or that the scheduler preempted because of one."""

    rescue: str
    lost: Move | Preempted
    known: set[str]  # UIDs of the siblings that are not its replacement
    replacement: Pod | None = None  # as last seen, or as it was when it was bound
    is_gone: bool = False
    since: float = 0.0  # when the pod was last seen to go, or its replacement to appear or be bound
    is_reported: bool = False


class Landings:
    """The losses of all rescues, in the order in which they happened."""

    def __init__(self) -> None:
        self._rescues: dict[str, Rescue] = {}  # by id, as are the next two
        self._first_siblings: dict[str, set[str]] = {}  # of the rescues under way
        self._lifted: dict[str, float] = {}
        self._losses: dict[str, _Loss] = {}  # by the lost pod's UID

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
            loss = self._losses.get(victim.pod.uid)
            if rescue.results.get(victim.pod.uid) in _NOT_EVICTED:
                if loss and loss.rescue == rescue.id:
                    del self._losses[victim.pod.uid]
            elif loss is None or loss.rescue != rescue.id:
                # A spare is made before the eviction, and an adopted rescue's evictions were sent before we looked.
                before = set(self._first_siblings[rescue.id])
                if not (victim.surge or rescue.adopted):
                    before = {pod.uid for pod in siblings_of(victim.pod, cluster)}
                self._add(_Loss(rescue.id, victim, before, since=now))
        if rescue.phase is Phase.DONE:
            self._lifted[rescue.id] = now
            del self._first_siblings[rescue.id]

    def follow_preempted(self, rescue: Rescue, observed: Observed, cluster: Cluster, now: float) -> None:
        """Follow the chain on, to the replacement of a pod that was preempted because of this rescue."""
        if observed.pod.uid not in self._losses:
            forecast = (each for each in rescue.plan.preempted if each.pod.uid == observed.pod.uid)
            lost = next(forecast, Preempted(observed.pod, observed.by, None))
            self._add(_Loss(rescue.id, lost, observed.siblings, since=now, is_reported=True))
            self._look(cluster, now)

    def cause_of(self, uid: str) -> tuple[Rescue, Pod] | None:
        """Return the rescue, and the pod lost in it, that this pod is the replacement of."""
        losses = (each for each in self._losses.values() if each.replacement and each.replacement.uid == uid)
        return next(((self._rescues[each.rescue], each.lost.pod) for each in losses), None)

    def expect_unseen(self, world: World) -> list[Promise]:
        """Add the replacements that the scheduler has yet to try, so that their landings stay reserved.

        It needs a trial. The preemptions that they will cause are applied here only for rescues that have ended.
        """
        cluster, now = world.cluster, world.now
        self._look(cluster, now)
        promises: list[Promise] = []
        for uid, loss in self._losses.items():
            made = loss.replacement
            is_untried = made is None or not (made.node or made.nominated_node or made.unschedulable_since)
            if has_departed(uid, cluster) and is_untried and not self._is_overdue(loss, cluster, now):
                if made:
                    cluster.remove(Pod, made.uid)
                promises += expect_replacement(loss.lost, world)
        for rescue in self._rescues.values():
            if rescue.ending:
                promises += apply_preemptions(rescue.plan, world)
        return promises

    def resolve(self, cluster: Cluster, now: float, *, last_chance: bool = False) -> list[Landing]:
        """Return the landings that have become clear since the last call, for rescues whose hold has lifted."""
        self._look(cluster, now)
        landings = []
        for uid, loss in list(self._losses.items()):
            if loss.rescue not in self._lifted:
                continue
            if not loss.is_reported and isinstance(loss.lost, Move):
                if fate := self._fate(loss, cluster, now) or (Fate.UNKNOWN if last_chance else None):
                    loss.is_reported = True
                    landings.append(Landing(self._rescues[loss.rescue], loss.lost, fate, loss.replacement))
            elif self._is_settled(loss, cluster, now):
                del self._losses[uid]
        for rescue_id in self._lifted.keys() - {loss.rescue for loss in self._losses.values()}:
            del self._rescues[rescue_id], self._lifted[rescue_id]
        return landings

    def _add(self, loss: _Loss) -> None:
        loss.known.update(each.replacement.uid for each in self._losses.values() if each.replacement)
        self._losses[loss.lost.pod.uid] = loss

    def _look(self, cluster: Cluster, now: float) -> None:
        """Bring every loss up to date with the cluster. One that has been given up on claims no new pod.

        Pods that have left claim first, since an eviction that was sent beside theirs may yet be refused.
        """
        for uid, loss in sorted(self._losses.items(), key=lambda each: not has_departed(each[0], cluster)):
            if not loss.is_gone and uid not in cluster.pods:
                loss.is_gone, loss.since = True, now
            if loss.replacement is None and self._is_overdue(loss, cluster, now) and loss.is_reported:
                continue
            if loss.replacement is None or loss.replacement.node is None:
                current = cluster.pods.get(loss.replacement.uid) if loss.replacement else None
                current = current or first_new_sibling(loss.lost, loss.known, cluster)
                if current and (loss.replacement is None or current.node):
                    loss.since = now
                loss.replacement = current
                if current:
                    for each in self._losses.values():
                        each.known.add(current.uid)

    def _waited(self, loss: _Loss, now: float) -> float:
        return now - max(loss.since, self._lifted.get(loss.rescue, now))

    def _is_overdue(self, loss: _Loss, cluster: Cluster, now: float) -> bool:
        """True if the owner should have made the replacement by now."""
        if not loss.is_gone:
            return self._waited(loss, now) >= _REMEMBERED
        if loss.lost.when >= When.LATER:
            return self._waited(loss, now) >= SETTLE_AS_FORECAST
        job = job_of(loss.lost.pod, cluster)
        return self._waited(loss, now) >= GIVE_UP + (job.backoff if job else 0)

    def _fate(self, loss: _Loss, cluster: Cluster, now: float) -> Fate | None:
        replacement, waited = loss.replacement, self._waited(loss, now)
        if replacement is None:
            if not self._is_overdue(loss, cluster, now):
                return None
            return Fate.NOT_MADE if loss.is_gone else Fate.UNKNOWN
        if replacement.node:
            return Fate.LANDED
        is_stuck = replacement.unschedulable_since is not None and not replacement.nominated_node
        if is_stuck and waited >= (SETTLE if loss.lost.lands_on else SETTLE_AS_FORECAST):
            return Fate.STRANDED
        return Fate.UNKNOWN if waited >= (_REMEMBERED if replacement.nominated_node else GIVE_UP) else None

    def _is_settled(self, loss: _Loss, cluster: Cluster, now: float) -> bool:
        """True once nothing that the scheduler preempts could be put down to this loss any more."""
        if loss.replacement is None:
            return self._is_overdue(loss, cluster, now)
        may_yet_preempt = loss.replacement.node is None and loss.replacement.spec.may_preempt
        return self._waited(loss, now) >= (_REMEMBERED if may_yet_preempt else SETTLE)


def first_new_sibling(loss: Move | Preempted, known: Container[str], cluster: Cluster) -> Pod | None:
    """Return the pod's replacement, which is none of the `known` UIDs. Of several, the one that fits the forecast."""
    lost, lands_on = loss.pod, loss.lands_on
    new = [pod for pod in siblings_of(lost, cluster) if pod.uid not in known and not pod.terminating]
    if is_owned_by(lost, "StatefulSet"):
        new = [pod for pod in new if pod.name == lost.name]
    return min(
        (pod for pod in new if Mark.EXPECTED not in pod.marks),
        key=lambda pod: (pod.created, (pod.node is None) != (lands_on is None), pod.node != lands_on, pod.name),
        default=None,
    )
