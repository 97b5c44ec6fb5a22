"""Totals of a period's audit records, by namespace and by workload."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rescheduler.audit.history import Entry
from rescheduler.core.execution.replacements import Fate
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.rescue.machine import Ending
from rescheduler.core.rescue.preemptions import PreemptedFor
from rescheduler.schema.stored.audit import AuditRecord, Record

_HARMED_NOBODY = (EvictionResult.GONE, EvictionResult.REFUSED)


@dataclass
class Totals:
    """What was done for some pods, and what was done to them. Ids and UIDs are kept, so that nothing counts twice."""

    rescues: set[str] = field(default_factory=set)
    times_to_place: dict[str, float] = field(default_factory=dict)  # by pod
    evicted_for: set[str] = field(default_factory=set)
    evicted: set[str] = field(default_factory=set)
    preempted: set[str] = field(default_factory=set)  # for the replacements of our victims
    stranded: set[str] = field(default_factory=set)

    @property
    def weight(self) -> int:
        return len(self.rescues) + len(self.evicted) + len(self.preempted) + len(self.stranded)


@dataclass
class Summary:
    total: Totals = field(default_factory=Totals)
    by_namespace: dict[str, Totals] = field(default_factory=dict)
    by_workload: dict[str, Totals] = field(default_factory=dict)  # as `Kind namespace/name`

    def _of(self, pod: str, owner: str | None) -> tuple[Totals, ...]:
        namespace, _, name = pod.partition("/")
        kind, _, name = (owner or f"Pod/{name}").partition("/")
        workload = self.by_workload.setdefault(f"{kind} {namespace}/{name}", Totals())
        return self.total, self.by_namespace.setdefault(namespace, Totals()), workload

    def add(self, record: AuditRecord, owner: str | None, waited: float) -> None:
        """Count one record of a rescue. `waited` is how long its pod had been known to be stuck by then."""
        evicted = _evicted_in(record)
        is_harmless = record.record is Record.EVICTION and record.outcome in _HARMED_NOBODY
        spared = {victim.uid for victim in record.victims} if is_harmless else set()
        is_placed = record.record is Record.FINISHED and record.outcome in (Ending.PLACED, Ending.PLACED_ELSEWHERE)
        if record.pod and record.rescue and record.record not in (Record.LANDING, Record.PREEMPTED, Record.RELEASED):
            for totals in self._of(record.pod, owner):
                totals.rescues |= set() if record.chain_of else {record.rescue}
                totals.evicted_for |= evicted
                totals.evicted_for -= spared
                if is_placed and not record.chain_of:
                    totals.times_to_place[record.pod_uid or record.pod] = waited
        is_lost = record.record is Record.LANDING and record.outcome in (Fate.STRANDED, Fate.NOT_MADE)
        for victim in (each for each in record.victims if is_lost or each.uid in evicted):
            for totals in self._of(victim.pod, victim.owner):
                totals.evicted |= {victim.uid} & evicted
                totals.evicted -= spared
                totals.stranded |= {victim.uid} if is_lost or (record.dry_run and victim.stranded) else set()
        is_ours = record.outcome == PreemptedFor.REPLACEMENT or (record.dry_run and record.record is Record.PLANNED)
        for preempted in (record.preempted or ()) if is_ours else ():
            for totals in self._of(preempted.pod, preempted.owner):
                totals.preempted.add(preempted.uid)


def _evicted_in(record: AuditRecord) -> set[str]:
    """An eviction counts from its intent, since its result may never be logged. So does a dry run's forecast."""
    is_sent = record.record in (Record.EVICTING, Record.EVICTION)
    is_forecast = record.dry_run and record.record is Record.PLANNED
    return {victim.uid for victim in record.victims} if is_sent or is_forecast else set()


def summarize(groups: Iterable[Sequence[Entry]], everything: Iterable[Entry], since: float, until: float) -> Summary:
    """Total the groups' records that lie in the period. `everything` tells when each pod was first seen stuck."""
    first_seen: dict[str | None, float] = {}
    for time, record in everything:
        first_seen.setdefault(record.pod_uid, time)
    summary = Summary()
    for group in groups:
        owner = next((record.owner for _, record in group if record.owner), None)
        for time, record in group:
            if since <= time < until:
                summary.add(record, owner, time - first_seen.get(record.pod_uid, time))
    return summary
