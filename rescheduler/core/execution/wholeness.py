"""Whether the workloads that lose pods to us have recovered, and whether it is any use waiting for that.

A workload is whole if it has as many pods as before, or as it wants if that is fewer now. It is counted across its
ReplicaSets, so a rollout or a change of size meanwhile makes no difference. A new pod counts once it is Available. One
that was there before our first move always does, since its troubles are not our doing.
"""

import math
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rescheduler.core.eviction.departures import is_leaving
from rescheduler.core.eviction.starting import is_available, should_be_ready_after, why_failing
from rescheduler.core.execution.replacements import GATED, GIVE_UP, SETTLE, is_stuck
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import family_of, pods_of, workload_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.wording import roughly
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World

_MOST_LOST = 5  # times in a row that new pods vanish before they are Ready, as when a kubelet refuses each
_CLOCK_SKEW = 5.0
_PROBATION = 30.0  # for which a replacement that was Available, and then was not, must be Ready again
_WATCH_EVERY = 1.0  # the workloads that had recovered


class Owed(NamedTuple):
    """What a run must leave behind, in the form in which a later run can take that over."""

    sizes: Mapping[str, int]  # the pods that each workload must have, by its UID
    since: float  # the pods made before then are not replacements


class Setback(NamedTuple):
    """Why a workload will not be whole by itself."""

    workload_uid: str
    reason: str
    finds_no_node: bool = False


class Homeless(NamedTuple):
    """The replacements that have no node, and until when their owners may yet make more."""

    pods: Sequence[Pod] = ()
    more_until: float = -math.inf


def newest_creation(cluster: Cluster, now: float) -> float:
    """Return a time, by the API server's clock and not by ours, before which no pod can be made any more.

    Such times are whole seconds. Once the newest pod's has surely passed, that pod too was made before.
    """
    newest = max((pod.created for pod in cluster.pods.values()), default=0.0)
    return newest + (now > newest + _CLOCK_SKEW)


def is_owed_a_pod(move: Move, cluster: Cluster, now: float) -> bool:
    """True if the move leaves its workload short until a replacement is Ready."""
    return move.lands_on is not None and should_be_ready_after(move.pod, cluster, now)


@dataclass(slots=True)
class _Recovery:
    """What has been seen of one workload while it was short."""

    stalled_since: float
    has: int = 0
    coming: frozenset[str] = frozenset()  # UIDs of its new pods that are not Available
    lost: int = 0
    stuck_since: dict[str, float] = field(default_factory=dict)  # by the pod's UID


class Wholeness:
    """Looks only at the workloads that have lost a pod, until asked about all."""

    def __init__(self, moves: Iterable[Move], world: World, start_timeout: float, earlier: Iterable[Owed] = ()) -> None:
        """Count the workloads of these moves. `earlier` is what runs that did not finish still owe."""
        self._start_timeout = start_timeout
        self._sizes: dict[str, int] = {}  # the pods that each must get back to, by the workload's UID
        self._short: dict[str, _Recovery] = {}
        self._most: dict[str, int] = {}  # the most pods that each had before a move
        self._old: set[str] = set()  # UIDs of pods, as are the keys of the next four
        self._failing_since: dict[str, float] = {}
        self._coming_since: dict[str, float] = {}
        self._was_available: set[str] = set()
        self._relapsed: set[str] = set()
        self._recovered: set[str] = set()  # UIDs of workloads
        self._watched_at = world.now
        for owed in earlier:
            self._inherit(owed, world)
        for move in {move.pod.owner: move for move in moves}.values():
            self.include(move, world)

    @property
    def short(self) -> Collection[str]:
        """The UIDs of the workloads that were not whole at the last look."""
        return self._short.keys()

    @property
    def has_a_failing_replacement(self) -> bool:
        return any(uid in self._failing_since for each in self._short.values() for uid in each.coming)

    def counts(self, pod: Pod, world: World) -> bool:
        """True if the pod makes up for one of those that its workload had."""
        is_on_probation = pod.uid in self._relapsed and world.now < pod.ready_since + _PROBATION
        is_up = pod.node is not None and is_available(pod, world.cluster, world.now) and not is_on_probation
        return is_up or pod.uid in self._old

    def include(self, move: Move, world: World) -> None:
        """Count the workload of a move that has yet to begin. If it was counted before, it may have grown since."""
        workload = workload_of(move.pod, world.cluster)
        if workload is None or workload.wanted is None or not move.is_replaced_elsewhere:
            return
        pods = pods_of(workload, world.cluster)
        if workload.uid not in self._sizes:
            self._old.update(pod.uid for pod in pods)
        uid, has = workload.uid, sum(self.counts(pod, world) for pod in pods)
        if uid in self._most:
            growth = max(0, min(has, workload.wanted) - self._most[uid])  # a rollout's extra pods are not owed
            self._sizes[uid] += growth
            self._most[uid] += growth
        else:
            self._sizes[uid] = self._most[uid] = max(self._sizes.get(uid, 0), has)

    def sizes_after(self, moves: Iterable[Move], world: World) -> dict[str, int]:
        """Return how many pods each workload must have once these moves are made, by its UID."""
        sizes = dict(self._sizes)
        for move in (each for each in moves if not is_owed_a_pod(each, world.cluster, world.now)):
            if (workload := workload_of(move.pod, world.cluster)) and workload.uid in sizes:
                sizes[workload.uid] -= 1
        return sizes

    def lose(self, move: Move, workload_uid: str, cluster: Cluster, now: float) -> None:
        """Take note that the move's pod is leaving."""
        if workload_uid in self._sizes:
            self._sizes[workload_uid] -= not is_owed_a_pod(move, cluster, now)
            self._short.setdefault(workload_uid, _Recovery(now))

    def excuse(self, workload_uid: str) -> None:
        """Ask one pod fewer of the workload."""
        self._sizes[workload_uid] -= 1

    def expect(self, workload_uid: str, now: float) -> None:
        """Ask one pod more of the workload."""
        if workload_uid in self._sizes:
            self._sizes[workload_uid] += 1
            self._short.setdefault(workload_uid, _Recovery(now))

    def knows(self, workload_uid: str) -> bool:
        """False for an owner that does not say how many pods it wants."""
        return workload_uid in self._sizes

    def homeless(self, world: World) -> Homeless:
        """Return the replacements that have no node, and until when more may yet be made."""
        cluster, workloads = world.cluster, filter(None, map(world.cluster.all(Workload).get, self._short))
        pending, until = list[Pod](), -math.inf
        for workload in workloads:
            pods = pods_of(workload, cluster, terminating=True)
            pending += (pod for pod in pods if not (pod.node or pod.terminating or pod.uid in self._old))
            deadlines = (pod.deletion_deadline or 0 for pod in pods if is_leaving(pod, cluster, world.now))
            if sum(not pod.terminating for pod in pods) < min(self._sizes[workload.uid], _wanted_by(workload, cluster)):
                until = max(until, self._short[workload.uid].stalled_since + SETTLE, *(at + SETTLE for at in deadlines))
        return Homeless(sorted(pending, key=lambda pod: pod.key), until)

    def look_at_all(self, world: World) -> None:
        """Look at every workload, since one that had recovered may have lost a pod again."""
        self._short = {uid: self._short.get(uid) or _Recovery(world.now) for uid in self._sizes}
        self.look(world)

    def look(self, world: World, kept_out: Container[str] = ()) -> list[Setback]:
        """Forget the workloads that are whole, and return why any of the others will not be.

        `kept_out` has the UIDs of the pods that find no node only because of our hold.
        """
        cluster, now, setbacks = world.cluster, world.now, []
        if now >= self._watched_at + _WATCH_EVERY:  # a replacement that was Available may have crashed since
            self._short, self._watched_at = {uid: _Recovery(now) for uid in self._recovered} | self._short, now
        for uid, recovery in list(self._short.items()):
            workload = cluster.all(Workload).get(uid)
            pods = pods_of(workload, cluster) if workload else []
            # A Job's pod ceases to be Ready once any of its containers has finished.
            self._old.update(pod.uid for pod in pods if pod.spec.runs_once and pod.ready)
            up = {pod.uid for pod in pods if self.counts(pod, world)}
            self._relapsed.update(pod.uid for pod in pods if pod.uid in self._was_available and pod.uid not in up)
            self._was_available |= up
            has = len(up)
            missing = min(self._sizes[uid], _wanted_by(workload, cluster)) - has if workload else 0
            if workload is None or missing <= 0:
                del self._short[uid]
                self._recovered.add(uid)
                continue
            coming = [pod for pod in pods if pod.uid not in up]
            recovery.lost = 0 if has > recovery.has else recovery.lost + bool(recovery.coming - {p.uid for p in pods})
            recovery.has, recovery.coming = has, frozenset(pod.uid for pod in coming)
            recovery.stuck_since = {key: since for key, since in recovery.stuck_since.items() if key not in kept_out}
            if setback := self._setback(workload, recovery, coming, missing, cluster, now):
                setbacks.append(setback)
        return setbacks

    def _inherit(self, owed: Owed, world: World) -> None:
        """Take over what an earlier run owes. The timeouts of its replacements do not start again."""
        for uid, size in owed.sizes.items():
            self._sizes[uid], self._short[uid] = max(size, self._sizes.get(uid, 0)), _Recovery(world.now)
            workload = world.cluster.all(Workload).get(uid)
            pods = pods_of(workload, world.cluster) if workload else []
            self._old.update(pod.uid for pod in pods if pod.created < owed.since)
            self._failing_since |= {pod.uid: -math.inf for pod in pods if why_failing(pod)}
            self._coming_since |= {pod.uid: min(pod.created, world.now) for pod in pods}

    def _setback(
        self, workload: Workload, recovery: _Recovery, coming: list[Pod], missing: int, cluster: Cluster, now: float
    ) -> Setback | None:
        """Return a setback if too few pods are left that may yet be Ready. One that is only slow has the timeout."""
        if recovery.lost >= _MOST_LOST:
            return Setback(workload.uid, f"the new pods of {workload.key} keep being refused or deleted")
        is_leaving_too = any(is_leaving(pod, cluster, now) for pod in pods_of(workload, cluster, terminating=True))
        if is_leaving_too:  # an old pod may be in its replacement's way, or be what its owner waits for
            recovery.stuck_since.clear()
        hopeless = list(self._hopeless(workload, recovery, coming, now))
        hopeful = len(coming) - len(hopeless)
        unmade = max(0, _wanted_by(workload, cluster) - recovery.has - len(coming))
        if hopeless and hopeful + unmade < missing:
            return hopeless[0]
        if hopeful or is_leaving_too:
            recovery.stalled_since = now
        if now <= recovery.stalled_since + GIVE_UP + workload.backoff:
            return None
        refusals = (each.create_failure for each in family_of(workload, cluster) if each.create_failure)
        why = "".join(f" ({each})" for each in refusals)
        return hopeless[0] if hopeless else Setback(workload.uid, f"nothing has replaced a pod of {workload.key}{why}")

    def _hopeless(self, workload: Workload, recovery: _Recovery, coming: list[Pod], now: float) -> Iterator[Setback]:
        """Yield a setback for each new pod that has been failing, gated, unschedulable or unready for too long.

        A container that keeps crashing runs for part of each round, so the time counts from its first failure.
        """
        for pod in sorted(coming, key=lambda each: each.name):
            where = f" on {pod.node}" if pod.node else ""
            if (cause := why_failing(pod)) and now > self._failing_since.setdefault(pod.uid, now) + GIVE_UP:
                yield Setback(workload.uid, f"the replacement {pod.key} does not start ({cause}){where}")
            elif pod.spec.gates and now > self._coming_since.setdefault(pod.uid, now) + GATED:
                gated = f"is held by the scheduling gate {', '.join(pod.spec.gates)}"
                yield Setback(workload.uid, f"the replacement {pod.key} {gated}", finds_no_node=True)
            elif is_stuck(pod) and now > recovery.stuck_since.setdefault(pod.uid, now) + SETTLE:
                yield Setback(workload.uid, f"the replacement {pod.key} finds no node", finds_no_node=True)
            elif now > self._coming_since.setdefault(pod.uid, now) + self._start_timeout + workload.min_ready:
                late = f"is not Ready{where} within the --start-timeout of {roughly(self._start_timeout)}"
                yield Setback(workload.uid, f"the replacement {pod.key} {late}{f' ({cause})' * bool(cause)}")


def _wanted_by(workload: Workload, cluster: Cluster) -> int:
    """Return how many pods the workload wants now, or its ReplicaSets if they want more, as during a rollout.

    No watch shows a custom resource, so there only its children count.
    """
    if workload.deleting or workload.ended:
        return 0
    sizes = [each.wanted for each in cluster.children.members(workload.uid) if each.wanted is not None]
    is_watched = workload.api_version.startswith("apps/") or not sizes
    return max(sum(sizes), (workload.wanted or 0) if is_watched else 0)
