"""Follows one move, from the moment that it begins until its replacement is Ready."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from rescheduler.core.eviction.departures import is_on_a_ready_node, is_overdue
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.starting import should_be_ready_after, why_failing
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import job_of, siblings_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.move import Move
from rescheduler.core.rescue.replacements import GIVE_UP, SETTLE, Fate, first_new_sibling

_MOST_LOST = 5  # replacements in a row, as when a kubelet refuses each


class Arrived(NamedTuple):
    """How a move ended. A `surprise` stops the drain."""

    fate: Fate
    surprise: str | None = None


@dataclass(slots=True)
class Flight:
    """A move under way."""

    move: Move
    known: set[str]  # UIDs of the siblings that are not its replacement
    awaits_ready: bool  # False: the old pod was failing, so no more is asked of the new
    replacement: Pod | None = None  # as last seen
    lost: int = 0  # replacements that came and went
    is_evicted: bool = False
    is_migrating: bool = False
    is_acting: bool = True  # its requests are not all answered, or its surge not yet undone
    since: float = 0.0  # when it last came a step further
    _stage: object = None

    @staticmethod
    def of(move: Move, cluster: Cluster, now: float) -> "Flight":
        pod = move.pod
        return Flight(move, {each.uid for each in siblings_of(pod, cluster)}, should_be_ready_after(pod, cluster, now))

    @property
    def pod(self) -> Pod:
        return self.move.pod

    def wants_room(self, cluster: Cluster) -> Pod | None:
        """Return the replacement if it may be made, and has yet to be bound."""
        if self.move.when >= When.LATER or (self.replacement and self.replacement.node):
            return None
        return replacement_of(self.pod, cluster)

    def look(self, others: Collection["Flight"], cluster: Cluster, now: float) -> None:
        """Bring the replacement up to date, and keep the others from taking it for theirs."""
        seen = self.replacement
        current = cluster.pods.get(seen.uid) if seen else None
        is_finished = seen is not None and seen.node is not None and seen.spec.runs_once
        old = cluster.pods.get(self.pod.uid)
        is_due = old is None or old.terminating or self.move.surge is not None
        if (current is None or current.terminating) and is_due and not is_finished:
            self.lost += seen is not None
            current = first_new_sibling(self.move, self.known, cluster)
            for flight in (self, *others):
                flight.known.update([current.uid] if current else ())
        self.replacement = current or (seen if is_finished else None)
        stage = old is None, self.is_acting, current and (current.uid, current.node, bool(why_failing(current)))
        if stage != self._stage:
            self._stage, self.since = stage, now

    def arrival(self, cluster: Cluster, now: float) -> Arrived | None:
        """Return how the move ended, or None while it goes on. A replacement that is slow to be Ready is waited for."""
        old, new, victim, waited = cluster.pods.get(self.pod.uid), self.replacement, self.move, now - self.since
        if self.is_acting:
            return None
        if self.lost >= _MOST_LOST:
            return Arrived(Fate.UNKNOWN, f"the replacements of {self.pod.key} keep being refused or deleted")
        if new and not new.node and not new.nominated_node and new.unschedulable_since is not None:
            # The old pod may be in its way until it has gone.
            if victim.lands_on and old is None and waited > SETTLE:
                return Arrived(Fate.STRANDED, f"the replacement of {self.pod.key} finds no node")
        elif new and self.awaits_ready and (cause := why_failing(new)) and waited > GIVE_UP:
            return Arrived(Fate.LANDED, f"the replacement of {self.pod.key} does not start ({cause})")
        if old and is_on_a_ready_node(old, cluster):
            return Arrived(Fate.UNKNOWN, f"{old.key} does not finish terminating") if is_overdue(old, now) else None
        if new and new.node:
            is_up = new.ready or not self.awaits_ready or new.uid not in cluster.pods or victim.lands_on is None
            return Arrived(Fate.LANDED) if is_up else None
        if new:
            is_as_forecast = victim.lands_on is None and new.unschedulable_since is not None and not new.nominated_node
            return Arrived(Fate.STRANDED) if is_as_forecast or (victim.lands_on is None and waited > SETTLE) else None
        if self.is_migrating:
            return Arrived(Fate.UNKNOWN)
        job = job_of(self.pod, cluster)
        waited -= job.backoff if job else 0
        if victim.lands_on is None:
            return Arrived(Fate.NOT_MADE) if victim.when >= When.LATER or waited > SETTLE else None
        is_late = waited > GIVE_UP
        return Arrived(Fate.NOT_MADE, f"nothing has replaced {self.pod.key}") if is_late else None
