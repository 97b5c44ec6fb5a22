"""Selects the audit records that match `rescheduler audit`'s filters.

A rescue's records are shown together or not at all, because its plan explains its evictions.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rescheduler.audit.history import Entry, group_by_rescue
from rescheduler.audit.repeats import first_tellings
from rescheduler.core.model.workloads import is_spelling_of
from rescheduler.schema.stored.audit import AuditRecord, MemberRecord, VictimRecord


class _NamedPod(NamedTuple):
    """A pod that a record names."""

    pod: str  # namespace/name
    owner: str | None  # Kind/name


@dataclass(frozen=True)
class Query:
    """The filters. All that are set must match, and `pod`, `workload` and `namespace` must match the same pod."""

    pod: str | None = None
    workload: str | None = None
    namespace: str | None = None
    node: str | None = None
    rescue: str | None = None
    since: float = -math.inf
    until: float = math.inf

    def select(self, entries: Sequence[Entry]) -> list[list[Entry]]:
        """Return the matching entries, grouped by rescue. What a dry run said several times is given once."""
        firsts = first_tellings(entries)
        selected: dict[Entry, list[Entry]] = {}
        # A dry run's rescue is one record, so each of its groups is one entry.
        for group in filter(self._is_about, group_by_rescue(entries)):
            selected.setdefault(firsts.get(group[0], group[0]), group)
        return list(selected.values())

    def _is_about(self, group: list[Entry]) -> bool:
        ids = filter(None, (group[0].record.rescue, group[0].record.chain_of))
        if self.rescue is not None and not any(each.startswith(self.rescue) for each in ids):
            return False
        if group[-1].time < self.since or group[0].time >= self.until:
            return False
        if self.node is not None and not any(self.node in _nodes_in(entry.record) for entry in group):
            return False
        if self.pod is None and self.workload is None and self.namespace is None:
            return True
        return any(self._matches(named) for entry in group for named in _pods_in(entry.record))

    def _matches(self, named: _NamedPod) -> bool:
        namespace, _, name = named.pod.partition("/")
        kind, _, workload = (named.owner or "").partition("/")
        return (
            self.namespace in (None, namespace)
            and (self.pod is None or _names(self.pod, namespace, "Pod", name))
            and (self.workload is None or _names(self.workload, namespace, kind, workload))
        )


def _pods_in(record: AuditRecord) -> Iterator[_NamedPod]:
    if record.pod:
        yield _NamedPod(record.pod, record.owner)
    for member in record.group or ():
        yield _NamedPod(member.pod, None)
    for victim in record.victims:
        yield from (_NamedPod(pod, victim.owner) for pod in (victim.pod, victim.replacement) if pod)
    for preempted in record.preempted or ():
        yield _NamedPod(preempted.pod, preempted.owner)
        if preempted.by:
            yield _NamedPod(preempted.by, None)


def _nodes_in(record: AuditRecord) -> list[str | None]:
    """Return the record's own node, those that it holds, those that its group gets, and those that its pods leave."""
    pods: tuple[MemberRecord | VictimRecord, ...] = (*(record.group or ()), *record.victims, *(record.preempted or ()))
    return [record.node, *(record.holds or ()), *(pod.node for pod in pods)]


def _names(asked: str, namespace: str, kind: str, name: str) -> bool:
    """True if `asked`, written [NAMESPACE/][KIND/]NAME, names this object. Any of kubectl's spellings of KIND works."""
    *qualifiers, asked_name = asked.split("/")
    return asked_name == name and all(each == namespace or is_spelling_of(each, kind) for each in qualifiers)
