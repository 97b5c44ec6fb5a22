"""Finds the times at which a workload had no Ready pod, in the record of `simulations.readiness`."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from simulations.objects import Json
from simulations.readiness import Change, Record

_NOTICE_SECONDS = 2.0  # a removal that follows a crash this closely may have been sent before anyone could know of it
_ROUNDING_SECONDS = 2.0  # a pod's status has whole seconds, and the watch shows it late

Foretold = Callable[[str, Json], bool]  # of a workload, and the last Ready pod that it lost


class Outage(NamedTuple):
    workload: str
    had: int  # Ready pods when the record began
    last_pod: Json
    seconds: float
    is_over: bool
    by_a_crash: bool
    was_foretold: bool

    def __str__(self) -> str:
        length = f"{self.seconds:.1f} s" + ("" if self.is_over else " up to the end")
        cause = "after a crash" if self.by_a_crash else "as foretold" if self.was_foretold else "not foretold"
        return f"{self.workload}, with {self.had} Ready at first, had none for {length}, {cause}"


def is_a_service(workload: str) -> bool:
    """False for a Job, which serves nobody and so never goes down."""
    return not workload.startswith(("Job ", "CronJob "))


def outages(records: Mapping[str, Record], foretold: Foretold) -> list[Outage]:
    services = filter(is_a_service, sorted(records))
    return [outage for name in services for outage in _outages_of(name, records[name], foretold)]


def said_to_go_down(audit_records: Sequence[Json], began_with: Mapping[str, str] | None = None) -> Foretold:
    """Return what had been foretold, by rescues that went on to evict, when the eviction of a pod was announced.

    `began_with` has, by a preempted pod's UID, that of the victim whose eviction led to the preemption.
    """
    evicting = {each["rescue"] for each in audit_records if each["record"] == "evicting"}
    named: frozenset[str] = frozenset()
    named_before: dict[str, frozenset[str]] = {}  # by the victim's UID
    for each in audit_records:
        if each["record"] == "planned" and each["rescue"] in evicting:
            named = named.union(each.get("goesDown", ()))
        elif each["record"] == "evicting":
            named_before |= {victim["uid"]: named for victim in each["victims"]}

    def foretold(workload: str, last_pod: Json) -> bool:
        uid = last_pod["metadata"]["uid"]
        return workload in named_before.get((began_with or {}).get(uid, uid), ())

    return foretold


def hasty_removals(record: Record, min_ready: int) -> Iterator[Json]:
    """Yield each pod whose removal left its workload with Ready pods, but none that had been so for `min_ready`."""
    ready_since: dict[str, float] = {}
    for change in record.changes:
        if change.is_gain:
            ready_since[change.uid] = change.at
        elif change.ready and not follows_a_crash(change, record):
            longest = change.at - min(ready_since.get(uid, -math.inf) for uid in change.ready)
            if longest < min_ready - _ROUNDING_SECONDS:
                yield change.pod


def follows_a_crash(loss: Change, record: Record) -> bool:
    """True if the pod crashed, or another did just before it was removed."""
    crashes = (each for each in record.changes if each.is_crash and each.uid != loss.uid)
    return loss.is_crash or any(loss.at - _NOTICE_SECONDS < each.at <= loss.at for each in crashes)


def summary(found: Sequence[Outage]) -> str:
    """Return the figures that every run prints. An outage that a crash began is counted apart."""
    caused = [each for each in found if not each.by_a_crash]
    untold, lengths = [each for each in caused if not each.was_foretold], [e.seconds for e in caused if e.is_over]
    ended = f", after {median(lengths):.1f} s in the median and {max(lengths):.1f} s at most" if lengths else ""
    return (
        f"{len(caused)} times a workload was left with no Ready pod; {len(lengths)} ended{ended}."
        f" {len(untold)} were not foretold, {sum(each.had > 1 for each in untold)} of them with several pods at first."
        f" {len(found) - len(caused)} more followed a crash."
    )


def _outages_of(name: str, record: Record, foretold: Foretold) -> Iterator[Outage]:
    for index, change in enumerate(record.changes):
        if not change.ready:
            end = next((each.at for each in record.changes[index + 1 :]), None)
            yield Outage(
                name,
                len(record.at_first),
                change.pod,
                (end or record.until) - change.at,
                is_over=end is not None,
                by_a_crash=follows_a_crash(change, record),
                was_foretold=foretold(name, change.pod),
            )
