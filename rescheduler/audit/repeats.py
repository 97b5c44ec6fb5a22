"""Finds the dry-run records that say again what another has said.

A dry run elects no leader, so every replica logs every decision, under a rescue id of its own, and so does one that
restarts. A record does not name its replica. But no replica repeats a pod's decision until that has changed.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import takewhile

from rescheduler.audit.history import Entry
from rescheduler.schema.stored.audit import AuditRecord, Record

_LONGEST_LAG_SECONDS = 5.0  # of one replica behind another


def first_tellings(entries: Iterable[Entry]) -> dict[Entry, Entry]:
    """Map each repeat to the entry that it repeats. `entries` must be in order of time."""
    by_subject: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.record.dry_run:
            by_subject[_subject(entry.record)].append(entry)
    return {repeat: first for story in by_subject.values() for repeat, first in _repeats(story)}


def _repeats(story: list[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Yield each repeat among one subject's entries, with its first telling.

    Going back to an earlier decision is news, unless it is a lagging replica, which soon reaches the present one too.
    """
    told: dict[Hashable, Entry] = {}
    present = None
    for index, entry in enumerate(story):
        decision = _decision(entry.record)
        first = told.get(decision)
        if first and (decision == present or present in _decisions_soon_after(first, story, index)):
            yield entry, first
        else:
            told[decision], present = entry, decision


def _decisions_soon_after(first: Entry, story: list[Entry], start: int) -> Iterator[Hashable]:
    """Yield the decisions from `story[start]` on that a lagging replica could have made since `first`."""
    rest = (story[index] for index in range(start, len(story)))
    soon = takewhile(lambda entry: entry.time <= first.time + _LONGEST_LAG_SECONDS, rest)
    return (_decision(entry.record) for entry in soon)


def _subject(record: AuditRecord) -> Hashable:
    """Return what the record is about: the pods that were really preempted, or else the critical pod.

    A wait that comes before any plan is kept apart. It is one replica's own, such as its initial delay.
    """
    if record.record is Record.PREEMPTED:
        return frozenset(pod.uid for pod in record.preempted or ())
    return record.pod, record.pod_uid, record.outcome is None


def _decision(record: AuditRecord) -> Hashable:
    """Return a value that is equal for records of the same decision, however it is worded."""
    victims = frozenset(victim.uid for victim in record.victims)
    return record.record, record.outcome, record.waits_for, record.node, victims, record.no_spare
