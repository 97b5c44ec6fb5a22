"""Follows the replacements of evicted pods, from the eviction until each has a place or clearly none.

Nothing links a replacement to the pod that it replaces. It is taken to be the first new pod of the same owner after
the eviction, and evictions get their replacements in turn. A StatefulSet's has the same name.
"""

import math
from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum

from rescheduler.core.eviction.departures import has_departed, is_on_a_ready_node
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import is_owned_by, job_of, siblings_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.plans.move import Move, Preempted

# The scheduler retries a pod at once or, after many failures, within ten seconds.
SETTLE_AS_FORECAST, SETTLE, GIVE_UP = 2.0, 15.0, 60.0
GATED = 30.0  # within which whoever has gated a pod lets it through, unless it lacks something
REMEMBERED = 900.0  # for so long a replacement that stays pending could still preempt because of us


class Fate(StrEnum):
    """The values are stable: the audit log carries them."""

    LANDED = "landed"
    STRANDED = "stranded"
    NOT_MADE = "not_made"  # its owner has made no replacement
    NOT_NEEDED = "not_needed"  # its workload is whole without one, as after a scale-down
    UNKNOWN = "unknown"  # we stopped looking before that was clear


@dataclass(slots=True)
class Loss:
    """A pod that we evicted, or that the scheduler preempted because of us."""

    lost: Move | Preempted
    known: set[str]  # UIDs of the siblings that are not its replacement
    since: float  # when the pod was last seen to go, or its replacement to appear or be bound
    counts_from: float = math.inf  # no wait counts before this, as while a hold may keep the replacement out
    replacement: Pod | None = None  # as last seen, or as it was when it was bound
    is_gone: bool = False
    is_reported: bool = False

    def waited(self, now: float) -> float:
        return max(0.0, now - max(self.since, self.counts_from))

    def is_overdue(self, cluster: Cluster, now: float) -> bool:
        """True if the owner should have made the replacement by now."""
        if not self.is_gone:
            return self.waited(now) >= REMEMBERED
        if self.lost.when >= When.LATER:
            return self.waited(now) >= SETTLE_AS_FORECAST
        job = job_of(self.lost.pod, cluster)
        return self.waited(now) >= GIVE_UP + (job.backoff if job else 0)

    def fate(self, cluster: Cluster, now: float) -> Fate | None:
        """Return what became of the replacement, or None while that is not clear."""
        replacement, waited = self.replacement, self.waited(now)
        if replacement is None:
            if not self.is_overdue(cluster, now):
                return None
            return Fate.NOT_MADE if self.is_gone else Fate.UNKNOWN
        if replacement.node:
            return Fate.LANDED
        if is_stuck(replacement) and waited >= (SETTLE if self.lost.lands_on else SETTLE_AS_FORECAST):
            return Fate.STRANDED
        if replacement.spec.gates and waited >= GATED:
            return Fate.STRANDED
        return Fate.UNKNOWN if waited >= (REMEMBERED if replacement.nominated_node else GIVE_UP) else None


class Replacements(dict[str, Loss]):
    """Losses by the lost pod's UID, in the order in which they happened."""

    def add(self, loss: Loss) -> None:
        loss.known.update(each.replacement.uid for each in self.values() if each.replacement)
        self[loss.lost.pod.uid] = loss

    def look(self, cluster: Cluster, now: float) -> None:
        """Bring every loss up to date with the cluster. One that has been given up on claims no new pod."""
        for uid, loss in self.items():
            if not loss.is_gone and has_left_its_node(uid, cluster):
                loss.is_gone, loss.since = True, now
            if loss.replacement is None and loss.is_reported and loss.is_overdue(cluster, now):
                continue
            if _may_be_replaced(loss.lost, cluster) and (loss.replacement is None or loss.replacement.node is None):
                current = cluster.pods.get(loss.replacement.uid) if loss.replacement else None
                current = current or _first_new_sibling(loss.lost, loss.known, cluster)
                if current and (loss.replacement is None or current.node):
                    loss.since = now
                loss.replacement = current
                if current and current.uid not in loss.known:
                    for each in self.values():
                        each.known.add(current.uid)


def is_stuck(pod: Pod) -> bool:
    """True for a pod that the scheduler has found no node for, and is making no room for."""
    return pod.unschedulable_since is not None and not pod.nominated_node


def has_left_its_node(uid: str, cluster: Cluster) -> bool:
    """True if the pod is gone, or is terminating where no kubelet will ever finish that."""
    pod = cluster.pods.get(uid)
    return pod is None or (pod.terminating and not is_on_a_ready_node(pod, cluster))


def _may_be_replaced(lost: Move | Preempted, cluster: Cluster) -> bool:
    """False while its eviction may yet be refused. Only a spare, or the target of a migration, comes before that."""
    comes_first = Mark.MACHINE in lost.pod.marks or (isinstance(lost, Move) and lost.surge is not None)
    return comes_first or has_departed(lost.pod.uid, cluster)


def _first_new_sibling(loss: Move | Preempted, known: Container[str], cluster: Cluster) -> Pod | None:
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
