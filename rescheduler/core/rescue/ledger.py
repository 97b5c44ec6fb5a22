"""What survives a restart: the hourly caps, the breaker, the latest evictions, their vacancies, and surges to undo.

The ledger lives in one ConfigMap and is rewritten before every plan's first eviction, so its size must not depend on
the cap or on the cluster. Evictions are therefore counted by the minute, and every list has a limit.

A write that gets no reply may have happened, so every change here is safe to apply twice.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.model.pods import SYSTEM_PRIORITY, Pod

HOUR, MINUTE = 3600, 60
PROBATION = 600  # a rescued pod that is gone sooner than this was not worth its victims
STRIKES_TO_TRIP = 3
MOST_EVICTIONS, MOST_PROBATIONS, MOST_STRIKES, MOST_VACANCIES = 100, 250, 250, 200
NOT_EVICTED = (None, EvictionResult.GONE, EvictionResult.REFUSED)  # None: it was never sent


class Share(StrEnum):
    """Which hourly cap a critical pod's evictions count against.

    Pods of system priority have their own, so that a log agent's rollout cannot spend what DNS will need.
    """

    SYSTEM = "system"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class Spent:
    """How many evictions were charged to one share in one minute."""

    minute: float  # the time at which the minute began
    share: Share
    count: int


@dataclass(frozen=True, slots=True)
class Eviction:
    """The record of one eviction, written before it is sent."""

    time: float
    rescue: str
    pod: str  # the critical pod, as namespace/name
    victim: str
    victim_uid: str
    owner: str | None  # the victim's workload, as Kind/name
    node: str
    lands_on: str | None
    result: EvictionResult = EvictionResult.UNKNOWN


@dataclass(frozen=True, slots=True)
class Vacancy:
    """The place that a victim leaves in its workload. It is kept until it is filled: `vacancies.py` has the rule."""

    time: float
    rescue: str
    pod: str  # the critical pod, as namespace/name
    victim: str
    victim_uid: str
    node: str
    owner_uid: str  # of the victim's own controller
    workload_uid: str  # of its topmost owner that says how many pods it wants. Empty: we watch none
    newest: float  # when the last pod was made that is not its replacement, by the API server's clock
    size: int  # how many pods the workload would have running, but for us
    preempted: bool = False  # by the scheduler, for a victim's replacement
    was_ready: bool = False  # so its replacement must be too

    @property
    def group(self) -> str:
        """Equal for the vacancies of one workload."""
        return self.workload_uid or self.owner_uid


@dataclass(frozen=True, slots=True)
class Probation:
    """The time for which a rescued pod must last. The other fields tell whether one that is gone was meant to go."""

    pod_uid: str
    workload: str
    until: float
    since: float = 0.0  # when its rescue began
    node: str = ""
    owner_uid: str = ""  # of the pod's own controller, if we knew that object
    generation: int = 0  # that controller's


@dataclass(frozen=True, slots=True)
class Strike:
    """One failure that the breaker counts against a workload."""

    time: float
    cause: str  # the id of the rescue that failed, or the UID of the pod that did not last
    workload: str
    pod_uid: str = ""  # of a failed rescue's pod. The strike is withdrawn if that pod is bound after all


def share_of(pod: Pod) -> Share:
    return Share.SYSTEM if pod.spec.priority >= SYSTEM_PRIORITY else Share.OTHER


@dataclass(frozen=True, slots=True)
class Ledger:
    """What the controller remembers across restarts. It is immutable: each change returns a new ledger."""

    spent: tuple[Spent, ...] = ()
    evictions: tuple[Eviction, ...] = ()  # the latest, oldest first
    probations: tuple[Probation, ...] = ()
    strikes: tuple[Strike, ...] = ()
    scale_records: tuple[ScaleRecord, ...] = ()
    vacancies: tuple[Vacancy, ...] = ()  # oldest first

    def left(self, share: Share, cap: int, now: float) -> int:
        """Return how many more evictions the hourly cap allows this share.

        A minute counts until all of it is an hour old, so no span of an hour ever exceeds the cap.
        """
        return max(0, cap - sum(each.count for each in self._spent_lately(now) if each.share is share))

    def time_until_left(self, share: Share, cap: int, count: int, now: float) -> float | None:
        """Return the seconds until the cap allows this share so many evictions, or None if it never will."""
        times = sorted(each.minute + MINUTE + HOUR for each in self._spent_lately(now))
        return next((time - now for time in times if self.left(share, cap, time) >= count), None)

    def tripped(self, workload: str, now: float) -> bool:
        """True if the workload has had enough strikes in the last hour for the breaker to stop its rescues."""
        return sum(each.workload == workload for each in self._recent_strikes(now)) >= STRIKES_TO_TRIP

    def moved_lately(self, now: float) -> set[str]:
        """Return the workloads that lost a pod to us within the hour, each as `Kind namespace/name`."""
        lately = (each for each in self.evictions if each.time + HOUR > now)
        return {each.owner.replace("/", f" {each.victim.partition('/')[0]}/", 1) for each in lately if each.owner}

    def evicted_for(self, pod: Pod) -> set[str]:
        """Return the UIDs of the latest victims of rescues of a pod with this name."""
        return {each.victim_uid for each in self.evictions if each.pod == pod.key}

    def knows(self, rescue: str) -> bool:
        """True if the rescue with this id is among the recorded evictions, and so has been charged."""
        return any(each.rescue == rescue for each in self.evictions)

    def with_intent(self, evictions: Sequence[Eviction], share: Share, now: float) -> "Ledger":
        """Charge all of a plan's evictions before the first is sent. The caller has checked `left`."""
        if self.knows(evictions[0].rescue):
            return self
        charged = self._charged(share, len(evictions), now, now)
        return replace(charged, evictions=(*self.evictions, *evictions)[-MOST_EVICTIONS:])

    def with_results(self, rescue: str, results: Mapping[str, EvictionResult], share: Share, now: float) -> "Ledger":
        """Record what came of a rescue's evictions. `results` is by victim UID.

        An eviction that was never sent, or surely harmed nobody, is dropped with its vacancy, and refunded.
        """
        settled, evictions = self, []
        for each in self.evictions:
            result = results.get(each.victim_uid) if each.rescue == rescue else each.result
            if result is None or result in NOT_EVICTED:
                settled = settled._charged(share, -1, each.time, now)
            else:
                evictions.append(replace(each, result=result) if each.rescue == rescue else each)
        vacancies = (
            each
            for each in self.vacancies
            if each.rescue != rescue or each.preempted or results.get(each.victim_uid) not in NOT_EVICTED
        )
        return replace(settled, evictions=tuple(evictions), vacancies=tuple(vacancies))

    def with_vacancies(self, vacancies: Sequence[Vacancy]) -> "Ledger":
        """Add vacancies. At the limit the oldest stay, since most new ones are filled within seconds."""
        by_victim = {each.victim_uid: each for each in (*self.vacancies, *vacancies)}
        return replace(self, vacancies=tuple(by_victim.values())[:MOST_VACANCIES])

    def with_probation(self, probation: Probation | None, now: float) -> "Ledger":
        if probation is None:
            return self
        others = (each for each in self.probations if each.until > now and each.pod_uid != probation.pod_uid)
        return replace(self, probations=(*others, probation)[-MOST_PROBATIONS:])

    def without_probation(self, pod_uid: str) -> "Ledger":
        return replace(self, probations=tuple(each for each in self.probations if each.pod_uid != pod_uid))

    def with_strike(self, strike: Strike, began: float) -> "Ledger":
        """Add a strike for a rescue that began at that time, unless its workload has had one since.

        A loop is one failure after another. Rescues that were under way together and fail have one cause.
        """
        recent = self._recent_strikes(strike.time)
        earlier = (each for each in recent if each.workload == strike.workload)
        if any(each.cause == strike.cause or int(each.time) > int(began) for each in earlier):  # as they are stored
            return self
        return replace(self, strikes=(*recent, strike)[-MOST_STRIKES:])

    def without_strikes(self, which: Callable[[Strike], bool] = lambda _: True) -> "Ledger":
        return replace(self, strikes=tuple(each for each in self.strikes if not which(each)))

    def with_scale_record(self, record: ScaleRecord) -> "Ledger":
        return self if record in self.scale_records else replace(self, scale_records=(*self.scale_records, record))

    def without_scale_record(self, record: ScaleRecord) -> "Ledger":
        return replace(self, scale_records=tuple(each for each in self.scale_records if each != record))

    def _spent_lately(self, now: float) -> list[Spent]:
        return [each for each in self.spent if each.minute + MINUTE + HOUR > now]

    def _recent_strikes(self, now: float) -> list[Strike]:
        return [each for each in self.strikes if each.time + HOUR > now]

    def _charged(self, share: Share, count: int, when: float, now: float) -> "Ledger":
        """Add `count` evictions to the minute of `when`. A negative count gives them back."""
        counts = {(each.minute, each.share): each.count for each in self._spent_lately(now)}
        slot = (when // MINUTE * MINUTE, share)
        counts[slot] = counts.get(slot, 0) + count
        return replace(self, spent=tuple(Spent(*key, total) for key, total in sorted(counts.items()) if total > 0))
