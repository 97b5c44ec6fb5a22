"""Finds the times at which a workload had no Ready pod, in the record of `simulations.readiness`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from simulations.objects import Json
from simulations.readiness import Change, Record

_NOTICE_SECONDS = 2.0  # a removal that follows a crash this closely may have been sent before anyone could know of it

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


def outages(records: Mapping[str, Record], foretold: Foretold) -> list[Outage]:
    return [outage for name, record in sorted(records.items()) for outage in _outages_of(name, record, foretold)]


def said_to_be_stranded(audit_records: Iterable[Json]) -> Foretold:
    """Return what rescues foretold. A plan says of no workload that it goes down, only of a pod that it is stranded."""
    plans = (each for each in audit_records if each["record"] == "planned")
    pods = (pod for plan in plans for pod in (*plan["victims"], *plan.get("preempted", ())))
    stranded = {pod["uid"] for pod in pods if pod.get("stranded")}
    return lambda _, last_pod: last_pod["metadata"]["uid"] in stranded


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
                by_a_crash=_follows_a_crash(change, record.changes[: index + 1]),
                was_foretold=foretold(name, change.pod),
            )


def _follows_a_crash(loss: Change, so_far: Sequence[Change]) -> bool:
    """True if the last pod crashed, or another did just before it was removed."""
    others = (each for each in so_far if each.pod["metadata"]["uid"] != loss.pod["metadata"]["uid"])
    return loss.is_crash or any(each.is_crash and each.at > loss.at - _NOTICE_SECONDS for each in others)
