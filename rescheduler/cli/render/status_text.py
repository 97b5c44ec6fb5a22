"""A status, or one workload's share of it, in a terminal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text

from rescheduler.analysis.explain_workload import Account
from rescheduler.analysis.problems import Problem
from rescheduler.analysis.status import Status
from rescheduler.analysis.stops import Advice
from rescheduler.cli.render import status_phrases as words
from rescheduler.cli.render.explain_text import show_diagnosis
from rescheduler.cli.render.harm_phrases import warnings
from rescheduler.cli.render.phrases import outage, reason, sentence
from rescheduler.cli.render.text import Report, strong, toned
from rescheduler.core.model.wording import counted, some_of

_LEAD = 13
_INDENT = " " * _LEAD
_MOST_IN_FULL, _MOST_NAMED, _MOST_CAUSES, _MOST_STRANDED = 12, 6, 3, 2
_FOOTER_LINES = 2


def print_status(status: Status, *, wide: bool) -> None:
    """Print as much as fits on the screen, worst first, and count the rest."""
    report = Report()
    report.line(toned(words.headline(status), "bad" if status.needs_a_person else "good"))
    report.gap()
    for label, text in words.controller_facts(status, None if wide else 3):
        report.prose(text, toned(f"{label:<{_LEAD}}", "plain"))
    for fault in status.faults:
        report.prose(sentence(fault.text), toned(f"{'CONTROLLER':<{_LEAD}}", "bad"))
        _show_advice(report, fault.advice, wide)
    entries = [[each] for each in status.problems] if wide else _with_one_cause(status.problems)
    if entries:
        report.gap()
    start = len(report)
    for in_full in range(len(entries) if wide else min(len(entries), _MOST_IN_FULL), 0, -1):
        report.truncate(start)
        if _show_entries(report, entries, in_full, status, wide):
            break
    report.print()


def _show_entries(report: Report, entries: Sequence[list[Problem]], in_full: int, status: Status, wide: bool) -> bool:
    """Show the first entries in full, and the others in brief as far as the screen goes. True if none is left out."""
    for entry in entries[:in_full]:
        is_said = any(entry[0].finding.next.text == fault.advice.text for fault in status.faults)
        _show_entry(report, entry, status.now, wide, with_advice=not is_said)
    shown = in_full
    for entry in entries[in_full:]:
        length = len(report)
        _show_in_brief(report, entry)
        if len(report) > report.screen - _FOOTER_LINES:
            report.truncate(length)
            break
        shown += 1
    if rest := [each for entry in entries[shown:] for each in entry]:
        _show_rest(report, rest)
    elif entries[in_full:]:
        report.prose("For what to do about one: rescheduler explain NAMESPACE/NAME, or -o wide for all.", "")
    return wide or (not rest and len(report) <= report.screen)


def print_account(account: Account, now: float, *, wide: bool) -> None:
    report = Report()
    wanted = (
        counted(account.ready, "pod")
        if account.wanted is None
        else f"{account.ready} of {counted(account.wanted, 'pod')}"
    )
    is_whole = account.ready >= (account.wanted or 0)
    rest = "" if account.problems else ", and none is missing" if is_whole else ", and nothing is in the others' way"
    report.line(
        strong(str(account.workload)), f": it has {account.ended}" if account.ended else f": {wanted} Ready{rest}"
    )
    if account.problems:
        report.gap()
    for problem in account.problems:
        is_diagnosed = account.diagnosis is not None and account.diagnosis.step.plan.pod in problem.pods
        _show_entry(report, [problem], now, wide, with_advice=not is_diagnosed)
    if plan := account.once_made:
        report.gap()
        report.prose(
            sentence(plan.stuck_because) if plan.node is None else reason(plan),
            toned(f"{'Once made':<{_LEAD}}", "plain"),
        )
        for label, text in outage(plan.goes_down):
            report.prose(text, toned(f"{label:<{_LEAD}}", "plain"))
    if account.diagnosis:
        show_diagnosis(report, replace(account.diagnosis, stranded=()), wide=wide)  # its problem has said that
    report.print()


def _with_one_cause(problems: Sequence[Problem]) -> list[list[Problem]]:
    entries: dict[object, list[Problem]] = {}
    for each in problems:
        finding = each.finding
        cause = each.critical, finding.state, finding.reason, finding.needs_a_person, bool(each.stranded)
        entries.setdefault(cause, []).append(each)
    return list(entries.values())


def _show_entry(report: Report, entry: Sequence[Problem], now: float, wide: bool, *, with_advice: bool = True) -> None:
    first, pods = entry[0], sum(each.count for each in entry)
    critical, age = ", critical" * first.critical, words.age(entry, now)
    if entry[1:]:
        title = f"{pods:,} pods of {len(entry):,} workloads{critical}{age and f', for up to {age}'}: {_named(entry)}"
    else:
        plural = "s" * (words.extent(first) not in ("1", "1 of 1"))
        title = f"{first.workload}{critical}: {words.extent(first)} pod{plural}{age and f', for {age}'}"
    report.prose(title, _label(first))
    report.prose(" ".join([sentence(first.finding.reason), *words.outage(entry, None if wide else 3)]), _INDENT)
    for text in words.our_doing([lost for each in entry for lost in each.stranded], None if wide else _MOST_STRANDED):
        report.prose(text, _INDENT)
    if wide and first.pods:
        report.prose(", ".join(pod.name for pod in first.pods), _INDENT)
    if with_advice:
        harms = tuple(harm for each in entry for harm in each.finding.next.harms)
        _show_advice(report, first.finding.next._replace(harms=harms), wide)


def _show_in_brief(report: Report, entry: Sequence[Problem]) -> None:
    first = entry[0]
    ours = f" rescheduler stranded {count:,}." if (count := sum(len(each.stranded) for each in entry)) else ""
    text = f"{_named(entry)}{', critical' * first.critical}: {first.finding.reason}.{ours}"
    report.prose(" ".join([text, *words.outage(entry)]), _label(first))


def _named(entry: Sequence[Problem]) -> str:
    return some_of(
        [f"{each.workload.namespace}/{each.workload.name} ({words.extent(each)})" for each in entry], _MOST_NAMED
    )


def _label(problem: Problem) -> Text:
    return toned(f"{words.label_of(problem).upper():<{_LEAD}}", words.tone_of(problem))


def _show_advice(report: Report, advice: Advice, wide: bool) -> None:
    """Add the advice and its harms. Its command is never wrapped, so that it can be pasted."""
    text = sentence(advice.text)
    if advice.command is None:
        report.prose(text, _INDENT)
    elif _LEAD + len(text) + len(advice.command) < report.width:
        report.line(_INDENT, f"{text[:-1]}: ", toned(advice.command, "good"))
    else:
        report.prose(f"{text[:-1]}:", _INDENT)
        report.line(_INDENT, toned(advice.command, "good"))
    for warning in warnings(advice.harms, None if wide else 3):
        report.prose(warning, _INDENT)


def _show_rest(report: Report, rest: Sequence[Problem]) -> None:
    by_state: Counter[str] = Counter()
    for each in rest:
        by_state[words.label_of(each)] += each.count
    states = some_of([f"{count:,} {label}" for label, count in by_state.most_common()], _MOST_CAUSES)
    critical = sum(each.count for each in rest if each.critical)
    workloads = counted(len({each.workload for each in rest}), "more workload")
    of_them = f"; {critical:,} of those pods are critical" if critical else ""
    report.prose(f"And {workloads}, none worse: {states}{of_them}. -o wide lists them, and -n narrows them.", "")
