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
        if record.record not in (Record.LANDING, Record.PREEMPTED, Record.RELEASED):
            self._add_rescue(record, owner, waited)
        self._add_victims(record)
        if record.outcome == PreemptedFor.REPLACEMENT or _is_forecast(record):
            for preempted in record.preempted or ():
                for totals in self._of(preempted.pod, preempted.owner):
                    totals.preempted.add(preempted.uid)

    def _add_rescue(self, record: AuditRecord, owner: str | None, waited: float) -> None:
        """Count what was done for the record's pod. A link of a chain is no rescue of its own."""
        if not (record.pod and record.rescue):
            return
        for totals in self._of(record.pod, owner):
            for victim in record.victims:
                _count_eviction(totals.evicted_for, record, victim.uid)
            if not record.chain_of:
                totals.rescues.add(record.rescue)
                if record.record is Record.FINISHED and record.outcome in (Ending.PLACED, Ending.PLACED_ELSEWHERE):
                    totals.times_to_place[record.pod_uid or record.pod] = waited

    def _add_victims(self, record: AuditRecord) -> None:
        is_lost = record.record is Record.LANDING and record.outcome in (Fate.STRANDED, Fate.NOT_MADE)
        if not (is_lost or _tells_of_eviction(record)):
            return
        for victim in record.victims:
            for totals in self._of(victim.pod, victim.owner):
                _count_eviction(totals.evicted, record, victim.uid)
                if is_lost or (record.dry_run and victim.stranded):
                    totals.stranded.add(victim.uid)


def _is_forecast(record: AuditRecord) -> bool:
    return record.dry_run and record.record is Record.PLANNED


def _tells_of_eviction(record: AuditRecord) -> bool:
    return record.record in (Record.EVICTING, Record.EVICTION) or _is_forecast(record)


def _count_eviction(evicted: set[str], record: AuditRecord, uid: str) -> None:
    """Count a victim from the intent to evict it, since the result may never be logged, until a result spares it."""
    if record.record is Record.EVICTION and record.outcome in _HARMED_NOBODY:
        evicted.discard(uid)
    elif _tells_of_eviction(record):
        evicted.add(uid)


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
