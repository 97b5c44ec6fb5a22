"""What `rescheduler audit` prints: a timeline for people, and a document for programs."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from rescheduler.audit.history import Entry, History, Source
from rescheduler.cli.render.page import Tone
from rescheduler.cli.render.text import Report, strong, toned
from rescheduler.core.execution.replacements import Fate
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.rescue.ledger import MOST_EVICTIONS
from rescheduler.core.rescue.preemptions import PreemptedFor
from rescheduler.schema.stored.audit import AuditRecord, Record, VictimRecord
from rescheduler.schema.stored.base import format_time

_Step = tuple[str, str]  # a label and its text
_LABEL_WIDTH = 10
_TONES: dict[str, Tone] = {
    "evicted": "warn",
    "migrating": "warn",
    "unknown": "warn",
    "landed": "good",
    "blocked": "bad",
    "refused": "bad",
    "stranded": "bad",
    "not_made": "bad",
    "preempted": "warn",
    "rejected": "bad",
}
_WITHOUT_DETAILS = (Record.EVICTING, Record.EVICTION, Record.LANDING, Record.FINISHED)


def audit_document(history: History, groups: Sequence[list[Entry]]) -> dict[str, Any]:
    """Return the document for `-o json` and `-o yaml`: the records in time order, each as it was logged."""
    entries = sorted((entry for group in groups for entry in group), key=lambda entry: entry.time)
    return source_document(history) | {
        "records": [
            {"time": _exact(time)} | record.model_dump(mode="json", exclude_unset=True, exclude_none=True)
            for time, record in entries
        ],
    }


def source_document(history: History) -> dict[str, Any]:
    period = history.period
    return {
        "source": history.source,
        "period": {"from": format_time(period.start), "to": format_time(period.end)} if period else None,
    }


def print_timeline(history: History, groups: Sequence[list[Entry]]) -> None:
    """Print the period covered, then a heading and a timeline for each group of related records."""
    report = Report()
    report.prose(coverage(history), "")
    for group in groups:
        report.heading(strong(_title(group)))
        for time, steps in _timeline(group):
            for index, (label, text) in enumerate(steps):
                stamp = format_time(time)
                lead = toned(f"  {' ' * len(stamp) if index else stamp}  ", "plain")
                report.prose(text, lead + toned(f"{label:<{_LABEL_WIDTH}} ", _TONES.get(label, "plain")))
    report.print()


def _exact(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def coverage(history: History) -> str:
    period = history.period
    covers = f"covers {format_time(period.start)} to {format_time(period.end)}" if period else "holds no eviction"
    if history.source is Source.LOG:
        return f"The log {covers}."
    return (
        f"The ledger {covers}. It keeps only the latest {MOST_EVICTIONS} evictions; "
        "for plans and refusals, give the controller's log as FILE or -."
    )


def _title(group: list[Entry]) -> str:
    record = next((entry.record for entry in group if entry.record.pod), group[0].record)
    if record.drain:
        return f"make-room {record.rescue} for {record.pod}" if record.pod else f"Drain {record.rescue}"
    if record.pod is None:
        return f"Node {record.node}" + (f", held by rescue {record.rescue}" if record.rescue else "")
    pod = record.pod + (f" ({record.owner})" if record.owner else "")
    if record.chain_of:
        return f"Link {record.rescue} for {pod}, in the chain of rescue {record.chain_of}"
    title = f"Rescue {record.rescue} of {pod}" if record.rescue else pod
    # The scheduler's preemptions are real, whatever the controller that saw them was doing.
    return f"{title}, in a dry run" if record.dry_run and record.record is not Record.PREEMPTED else title


def _timeline(group: list[Entry]) -> Iterator[tuple[float, list[_Step]]]:
    """Yield each record's time and labelled lines.

    An intent to evict is shown only if its result is missing, a plan's details only once, and the kind of hold
    only when it changes.
    """
    kinds = [entry.record.record for entry in group]
    explained = Record.PLANNED in kinds or Record.ADOPTED in kinds
    hold = None
    for index, (time, record) in enumerate(group):
        if record.record is Record.EVICTING and _is_answered(record, islice(group, index + 1, None)):
            continue
        steps = list(_steps(record))
        if record.hold and record.hold != hold:
            steps.insert(1, ("hold", f"{record.hold}, no longer {hold}" if hold else record.hold))
            hold = record.hold
        if not explained and record.victims:  # the log begins after the plan, or this is the ledger
            steps += _details(record) if record.record in _WITHOUT_DETAILS else ()
            explained = record.record not in (Record.EVICTING, Record.EVICTION)
        yield time, steps


def _is_answered(intent: AuditRecord, later: Iterable[Entry]) -> bool:
    """True if the next record on its pod's eviction is the result. A drain's evictions overlap."""
    uids = [victim.uid for victim in intent.victims]
    about_it = (record for _, record in later if [victim.uid for victim in record.victims] == uids)
    return (
        next((each.record for each in about_it if each.record in (Record.EVICTING, Record.EVICTION)), None)
        is Record.EVICTION
    )


def _steps(record: AuditRecord) -> Iterator[_Step]:
    match record.record:
        case Record.EVICTING:
            for victim in record.victims:
                yield "unknown", f"{victim.pod} was about to be evicted from {victim.node}, and no result was logged"
        case Record.EVICTION:
            for victim in record.victims:
                doubt = "it may have been evicted" if record.outcome == EvictionResult.UNKNOWN else None
                yield record.outcome or "unknown", _joined(f"{victim.pod} on {victim.node}", doubt, record.reason)
        case Record.LANDING:
            for victim in record.victims:
                yield record.outcome or "unknown", _landing(victim, record.outcome)
        case Record.PREEMPTED:
            for pod in record.preempted or ():
                replaces = f", which replaces {pod.by}" if record.outcome == PreemptedFor.REPLACEMENT else ""
                yield record.record, _joined(f"{_described(pod)} on {pod.node}", record.reason) + replaces
        case Record.REJECTED:
            cause = None if record.outcome == "unknown" else f"its kubelet refused it ({record.outcome})"
            yield record.record, _joined(f"{record.pod} on {record.node}", cause, record.reason)
        case Record.FINISHED | Record.BLOCKED:
            yield record.record, _joined(record.outcome, record.reason)
            yield from _details(record) if record.record is Record.BLOCKED else ()
        case Record.WAITING:
            yield record.record, _joined(record.waits_for, record.reason)
            yield from _details(record)
        case _:
            adopted_node = f"on {record.node}" if record.record is Record.ADOPTED else None  # other reasons name it
            yield record.record, _joined(adopted_node, record.reason)
            yield from _details(record)


def _details(record: AuditRecord) -> Iterator[_Step]:
    if record.stuck_because:
        yield "stuck", record.stuck_because
    if record.holds and len(record.holds) > 1:
        yield "holds", ", ".join(record.holds)
    for victim in record.victims:
        yield "spared" if record.record is Record.BLOCKED else "victim", _victim(victim)
    for pod in record.preempted or ():
        whom = pod.by if pod.by == record.pod else f"the replacement of {pod.by}"
        text = f"kube-scheduler preempts {_described(pod)} on {pod.node} for {whom}"
        yield "forecast", "; ".join(filter(None, (text, _forecast(pod))))
    if record.goes_down:
        yield "goes down", ", ".join(record.goes_down)
    if runner_up := record.runner_up:
        yield "runner-up", f"{', '.join(runner_up.victims) or 'nobody'} on {runner_up.node}: {runner_up.lost_because}"
    if record.proven is False:
        yield "note", "the search was not exhaustive, so a better plan may have existed"


def _described(victim: VictimRecord) -> str:
    facts = (
        victim.owner,
        f"priority {victim.priority}" if "priority" in victim.model_fields_set else None,
        victim.budget and f"budget {victim.budget}",
    )
    known = ", ".join(filter(None, facts))
    return victim.pod + (f" ({known})" if known else "")


def _victim(victim: VictimRecord) -> str:
    spare = victim.surge and f"{victim.surge} starts a spare first"
    whom = victim.makes_room_for and f"makes room for {victim.makes_room_for}"
    why = "; ".join(filter(None, (whom, victim.reason, spare, _forecast(victim))))
    return _joined(_described(victim), why)


def _forecast(victim: VictimRecord) -> str | None:
    if victim.lands_on:
        return f"forecast to land on {victim.lands_on}"
    if victim.stranded_because:
        return f"forecast to be stranded: {victim.stranded_because}"
    return "forecast to be stranded" if victim.stranded else None


def _landing(victim: VictimRecord, outcome: str | None) -> str:
    if victim.replacement is None:
        verbs: dict[str | None, str] = {Fate.NOT_MADE: "made", Fate.NOT_NEEDED: "needed"}
        fate = f"no replacement of {victim.pod} was {verbs.get(outcome, 'seen')}"
    else:
        where = f"is on {victim.landed_on}" if victim.landed_on else "has no node"
        fate = f"{victim.replacement}, which replaces {victim.pod}, {where}"
    return f"{fate} ({forecast})" if (forecast := _forecast(victim)) else fate


def _joined(*parts: str | None) -> str:
    return ": ".join(filter(None, parts)) or "-"
