"""The stuck critical pods, and when each is next worth planning for.

A pod that got no rescue sleeps until a change that could help it. Waking is a look-up, so churn that helps nobody costs
nothing. Trying such a pod again is a retry. Retries come after every other plan, take turns among themselves, and
together get a tenth of our time.
"""

import math
from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile

from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.plan import Plan
from rescheduler.core.rescue.brakes import Brake
from rescheduler.core.rescue.machine import THWARTED, Ending, Rescue
from rescheduler.core.rescue.waits import WaitsFor, autoscalers_turn_ends
from rescheduler.core.rescue.wakeups import ChangeKind, Wakeup
from rescheduler.core.scheduler.profile import shape_of

_SHORTEST_SLEEP, _LONGEST_REST, _REST_PER_SECOND = 1.0, 60.0, 9
_LONGEST_BACKOFF = 60.0
# After a misprediction, more victims on that node would not help. After a pod that hung there, they may.
_AVOID_SECONDS = {Ending.MISPREDICTED: 600.0, Ending.TIMED_OUT: 120.0}
_MISPREDICTION_BACKOFF = 30.0


@dataclass(slots=True)
class Stuck:
    """A stuck critical pod, with when to plan for it next and what its earlier rescues ran into."""

    pod: Pod
    due: float = 0.0  # when to plan for it next
    not_before: float = 0.0  # it is never planned for before this, whatever changes
    floor: float = 0.0  # no change makes it due before this, except a hold that lifts
    failures: int = 0
    is_retry: bool = False  # its last plan began no rescue, or that of a pod like it
    planned_at: float = 0.0
    dropped_at: float | None = None  # set if its last plan was dropped half way. The next is not
    wakeups: frozenset[Wakeup] = frozenset()
    blocked: str | None = None  # a Blocker or a Brake
    waits_for: WaitsFor | None = None
    expected: Plan | None = None  # a plan that needs no rescue, and that pods behind this one must reckon with
    waiting_since: float | None = None  # for a hold to lift, or a surge to end
    awaits_peers_since: float | None = None  # when it first waited so that a victim's workload would stay up
    refused_victims: set[str] = field(default_factory=set)  # UIDs of pods whose eviction was refused
    avoided: dict[str, float] = field(default_factory=dict)  # nodes where a rescue ran out of time, and until when

    @property
    def likeness(self) -> Hashable:
        """Equal for pods that are blocked for the same reason if one of them is."""
        pod = self.pod
        is_unique = pod.owner is None or pod.group or self.failures or pod.nominated_node
        return pod.uid if is_unique else (pod.owner, pod.labels, pod.marks, shape_of(pod))

    def avoided_at(self, now: float) -> list[str]:
        """Return the nodes that a plan made at this time must leave out."""
        return [node for node, until in self.avoided.items() if until > now]

    def note_wait_for_peers(self, plan: Plan, now: float, *, is_under_way: bool) -> None:
        """Start the clock when a plan first waits for a victim's peer. Time spent blocked does not count."""
        if not is_under_way:
            self.awaits_peers_since = None
        elif any(each.waits_for_a_peer for each in plan.moves):
            self.awaits_peers_since = self.awaits_peers_since or now

    def back_off(self, now: float, at_least: float = 0.0) -> None:
        """Count a failure and put off the next plan, by a delay that doubles with each failure up to a limit."""
        self.failures += 1
        self.not_before = now + max(at_least, min(2.0 ** min(self.failures - 1, 8), _LONGEST_BACKOFF))


class Queue:
    """The stuck critical pods in the order of rescue, indexed by the changes that would wake them."""

    def __init__(self, pending_for: float) -> None:
        self._pending_for = pending_for
        self._stuck: dict[str, Stuck] = {}  # by UID, in the order of rescue
        self._sleepers: dict[ChangeKind, dict[str | None, set[str]]] = {kind: {} for kind in ChangeKind}
        self._resting_until = 0.0  # from retries
        self._retried_at: dict[int, float] = {}  # by priority

    def __iter__(self) -> Iterator[Stuck]:
        return iter(self._stuck.values())

    def get(self, uid: str) -> Stuck | None:
        return self._stuck.get(uid)

    def update(self, pods: Iterable[Pod]) -> list[Pod]:
        """Replace the queue's pods by these, which must be in order. Return those that are new."""
        known, self._stuck, new = self._stuck, {}, []
        for pod in pods:
            stuck = known.pop(pod.uid, None)
            if stuck is None:
                stuck = Stuck(pod, not_before=autoscalers_turn_ends(pod, self._pending_for))
                new.append(pod)
            elif stuck.pod != pod:
                stuck.pod, stuck.due = pod, min(stuck.due, stuck.floor)
            self._stuck[pod.uid] = stuck
        blocked = {stuck.likeness for stuck in self if stuck.blocked} if new else ()
        for stuck in (self._stuck[pod.uid] for pod in new):
            stuck.is_retry = stuck.likeness in blocked
        for stuck in known.values():
            self._unsubscribe(stuck)
        if any(stuck.expected for stuck in known.values()):
            self.forecast_withdrawn()
        return new

    def forecast_withdrawn(self) -> None:
        """Wake the pods that wait for room or a budget, because a plan that claimed some no longer counts.

        The claim was only in our forecast, so no watch will report that they are free again.
        """
        self.wake(ChangeKind.ROOM, None)
        self.wake(ChangeKind.BUDGET, None)

    def next_due(self, ready: Iterable[Stuck], now: float) -> tuple[Stuck | None, float]:
        """Return the one of these pods to plan for and `now`, or else None and the time when one will be due.

        Retries go by priority in rotation, so that many pods of one cannot keep the few of another waiting.
        """
        soonest, retries = math.inf, []
        for stuck in ready:
            when = max(stuck.due, self._resting_until) if stuck.is_retry else stuck.due
            if when > now:
                soonest = min(soonest, when)
            elif stuck.is_retry:
                retries.append(stuck)
            else:
                return stuck, now
        if not retries:
            return None, soonest
        return min(retries, key=lambda each: (self._retried_at.get(each.pod.spec.priority, 0), each.planned_at)), now

    def others_waiting(self, served: Container[str]) -> int:
        """Count the pods that have yet to get their first plan, apart from those with these UIDs."""
        unserved = (each for each in self if each.pod.uid not in served and not each.is_retry)
        return sum(each.waits_for in (None, WaitsFor.CONCURRENCY) for each in unserved)

    def rest_after(self, retried: Stuck, seconds: float, now: float) -> None:
        """Put off all retries, after one that took so long and began no rescue."""
        self._resting_until = now + min(_REST_PER_SECOND * seconds, _LONGEST_REST)
        self._retried_at[retried.pod.spec.priority] = now

    def alike_behind(self, first: Stuck, now: float) -> list[Stuck]:
        """Return the pods behind this one that share its answer if it is blocked. They can count on no more room."""
        likeness, behind = first.likeness, list(dropwhile(lambda each: each is not first, self))[1:]
        return [each for each in behind if each.not_before <= now and not each.expected and each.likeness == likeness]

    def expected_ahead_of(self, last: Stuck) -> Iterator[Plan]:
        """Yield the `expected` plans of the pods ahead of this one, whose room it must not count on."""
        for stuck in self:
            if stuck is last:
                return
            if stuck.expected:
                yield stuck.expected

    def sleep(self, stuck: Stuck, wakeups: Iterable[Wakeup], longest: float, now: float) -> None:
        """Put the pod to sleep until one of these changes, or for `longest` seconds."""
        self._unsubscribe(stuck)
        stuck.is_retry, stuck.planned_at, stuck.floor = True, now, now + _SHORTEST_SLEEP
        stuck.due, stuck.wakeups = max(now + longest, stuck.floor), frozenset(wakeups)
        for kind, node in stuck.wakeups:
            self._sleepers[kind].setdefault(node, set()).add(stuck.pod.uid)

    def wake(self, kind: ChangeKind, node: str | None) -> bool:
        """Wake the pods that wait for this change on this node (None: on any). Return True if there were any."""
        sleepers = self._sleepers[kind]
        if not sleepers:
            return False
        woken = {uid for place in (sleepers if node is None else (None, node)) for uid in sleepers.get(place, ())}
        for uid in woken:
            stuck = self._stuck[uid]
            stuck.due = 0.0 if kind is ChangeKind.HOLD else min(stuck.due, stuck.floor)
            stuck.is_retry &= not (kind is ChangeKind.HOLD and stuck.waits_for is WaitsFor.HOLD)
            self._unsubscribe(stuck, keep=None if kind is ChangeKind.HOLD else ChangeKind.HOLD)
        return bool(woken)

    def learn_from(self, rescue: Rescue, now: float) -> None:
        """Note how a rescue ended, so that the pod's next one does not fail in the same way at once."""
        stuck = self.get(rescue.plan.pod.uid)
        if stuck is None:
            return
        stuck.due, stuck.is_retry = 0.0, False
        stuck.refused_victims.update(rescue.refused)
        if rescue.ending in _AVOID_SECONDS:
            stuck.avoided[rescue.hold.nodes[0]] = now + _AVOID_SECONDS[rescue.ending]
            stuck.back_off(now, _MISPREDICTION_BACKOFF if rescue.ending is Ending.MISPREDICTED else 0.0)
        elif rescue.ending in THWARTED:
            stuck.blocked = Brake.REFUSED if rescue.ending is Ending.REFUSED else None
            stuck.back_off(now)

    def _unsubscribe(self, stuck: Stuck, keep: ChangeKind | None = None) -> None:
        kept = frozenset(wakeup for wakeup in stuck.wakeups if wakeup[0] is keep)
        for kind, node in stuck.wakeups - kept:
            uids = self._sleepers[kind][node]
            uids.discard(stuck.pod.uid)
            if not uids:
                del self._sleepers[kind][node]
        stuck.wakeups = kept
