"""What a stuck pod waits for, when it is neither blocked nor being rescued."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from rescheduler.core.eviction.state import must_land
from rescheduler.core.model.pods import Owner, Pod
from rescheduler.core.model.wording import counted, roughly
from rescheduler.core.rescue.machine import Phase, Rescue
from rescheduler.core.scheduler.filters.node_affinity import names_its_nodes

_STALE_RETRY = 1.0
_LONG_PLAN, _RIGHT_OF_WAY = 1.0, 3.0  # seconds


class WaitsFor(StrEnum):
    """The values are stable: metrics and the audit log carry them."""

    SCHEDULER = "scheduler"  # to bind it, or to finish its own preemption
    HOLD = "hold"
    SURGE = "surge"
    REPLACEMENT = "replacement"  # or any other pod that must be Available before a victim's workload can spare it
    PREEMPTION = "preemption"  # another rescue's replacements, where either plan has the scheduler preempt
    CONCURRENCY = "concurrency"  # other rescues: for --max-concurrent-rescues, or before a long plan
    AUTOSCALER = "autoscaler"  # --pending-for
    INITIAL_DELAY = "initial_delay"
    BACKOFF = "backoff"  # after a rescue that failed
    WATCH = "watch"  # a stale one to catch up


class NotYet(NamedTuple):
    """Why a pod is not even planned for, and when to ask again."""

    waits_for: WaitsFor
    reason: str
    until: float


@dataclass(frozen=True, slots=True)
class Pace:
    """What keeps pods from being planned for at one moment."""

    now: float
    first_rescue_at: float
    is_current: bool
    rescues: Collection[Rescue]
    most_rescues: int
    _ahead: dict[tuple[int, Owner | None], int] = field(default_factory=dict, init=False)  # a cache, for bursts

    def why_not_yet(
        self, pod: Pod, not_before: float, *, has_failed: bool, dropped_at: float | None = None
    ) -> NotYet | None:
        """Return what the pod must wait for before it is planned for, or None if nothing.

        `dropped_at` is when a long plan was dropped, for this pod or for one that it must not overtake.
        """
        if self.now < self.first_rescue_at:
            reason = f"--initial-delay has {roughly(self.first_rescue_at - self.now)} to run"
            return NotYet(WaitsFor.INITIAL_DELAY, reason, self.first_rescue_at)
        if self.now < not_before:
            left = roughly(not_before - self.now)
            if has_failed:
                return NotYet(WaitsFor.BACKOFF, f"its last rescue failed, and the next may begin in {left}", not_before)
            return NotYet(
                WaitsFor.AUTOSCALER, f"--pending-for leaves it to an autoscaler for another {left}", not_before
            )
        if len(self.rescues) >= self.most_rescues and self._ahead_of(pod) >= self.most_rescues:
            reason = f"--max-concurrent-rescues allows only {counted(self.most_rescues, 'rescue')} at once"
            return NotYet(WaitsFor.CONCURRENCY, reason, math.inf)
        if dropped_at and self.now < dropped_at + _RIGHT_OF_WAY and not all(map(_only_waits, self.rescues)):
            reason = "a long plan is next, so the rescues under way send their requests first"
            return NotYet(WaitsFor.CONCURRENCY, reason, dropped_at + _RIGHT_OF_WAY)
        if not self.is_current:
            return NotYet(WaitsFor.WATCH, "our view of the cluster is out of date", self.now + _STALE_RETRY)
        return None

    def _ahead_of(self, pod: Pod) -> int:
        """Count the rescues that use up the pod's turns. Of those that only wait, its own workload's do."""
        priority, owner = key = pod.spec.priority, pod.owner
        if key not in self._ahead:
            self._ahead[key] = sum(
                not _only_waits(rescue) or rescue.plan.pod.spec.priority > priority or rescue.plan.pod.owner == owner
                for rescue in self.rescues
            )
        return self._ahead[key]


def autoscalers_turn_ends(pod: Pod, pending_for: float) -> float:
    """Return when `--pending-for`, the time left to a cluster autoscaler to add a node, ends for this pod."""
    if not pending_for or names_its_nodes(pod.spec):
        return 0.0
    return (pod.unschedulable_since or pod.created) + pending_for + 1  # the API rounds times down


def drop_plan_at(rescues: Iterable[Rescue], now: float) -> float:
    """Return when a plan that begins now must be dropped. No rescue is stepped meanwhile, and some cannot wait."""
    return math.inf if all(each.is_link or _only_waits(each) for each in rescues) else now + _LONG_PLAN


def yields_to(rescue: Rescue, pod: Pod) -> bool:
    """True if the rescue only waits, and its pod is less important than this one. No link strands a pod with state."""
    own = rescue.plan.pod
    return _only_waits(rescue) and (not must_land(own) if rescue.is_link else own.spec.priority < pod.spec.priority)


def _only_waits(rescue: Rescue) -> bool:
    return rescue.phase in (Phase.SURGING, Phase.WAITING) or rescue.awaits_a_peer
