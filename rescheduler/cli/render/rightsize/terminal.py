"""A right-sizing report as tables."""

from collections.abc import Iterator

from rescheduler.cli.render import text
from rescheduler.cli.render.rightsize import words
from rescheduler.core.model.resources import describe_amount
from rescheduler.core.model.wording import counted
from rescheduler.rightsize.report import Impact, Report
from rescheduler.sizing.advice import ContainerAdvice, ResourceAdvice, WorkloadAdvice
from rescheduler.sizing.inventory import SIZED, Amounts
from rescheduler.sizing.quota import QuotaAdvice

_AMOUNTS = ("CPU REQUEST", "CPU LIMIT", "MEMORY REQUEST", "MEMORY LIMIT")
_MOST_WEAK_SPOTS = 10


def show(report: Report, *, wide: bool) -> None:
    """Print the report. `wide` adds every term's estimates, and each finding in words."""
    out = text.Report()
    changing = sum(each.has_changes for each in report.workloads)
    out.line(
        text.strong(f"{changing} of {counted(len(report.workloads), 'workload')} to change"),
        f" ({words.basis(report)})",
    )
    if room := words.room(report.frees):
        out.line(f"In all, that {room}.")
    if report.workloads:
        out.gap()
        headers = ("NAMESPACE", "WORKLOAD", "CONTAINER", "PODS", *_AMOUNTS, "FREES", "FINDINGS")
        out.table(headers, (row for each in report.workloads for row in _rows(each)))
    if wide:
        _details(out, report)
    else:
        _gpus(out, report)
    if report.quotas:
        out.heading(text.strong("Quotas"))
        out.table(("NAMESPACE", *_AMOUNTS, "FINDINGS"), map(_quota_row, report.quotas))
    if report.impact:
        _impact(out, report.impact, wide=wide)
    out.notes(words.notes(report))
    out.print()


def _rows(advice: WorkloadAdvice) -> Iterator[list[text.Cell]]:
    namespace, kind, name = advice.workload.id
    freed = ", ".join(describe_amount(*each) for each in advice.frees.items() if each[1])
    for index, container in enumerate(advice.containers):
        amounts = [cell for key, each in container.resources.items() for cell in _cells(key, each.current, each.change)]
        codes = dict.fromkeys(each.code for each in (*advice.findings, *words.notable(container)))
        who = namespace, f"{kind.lower()}/{name}", container.container.name, str(len(advice.workload.pods))
        yield [*who, *amounts, "" if index else freed, ",".join(codes)]


def _cells(resource: str, current: Amounts, new: Amounts | None) -> Iterator[text.Cell]:
    for now, then in zip(current, new or Amounts(), strict=True):
        cell = words.transition(resource, now, then)
        yield cell if then in (None, now) else text.toned(cell, "good" if then < (now or 0) else "warn")


def _quota_row(quota: QuotaAdvice) -> list[text.Cell]:
    amounts = [cell for name in SIZED for cell in _cells(name, quota.current[name], quota.recommended[name])]
    return [quota.namespace, *amounts, ",".join(dict.fromkeys(each.code for each in quota.findings))]


def _gpus(out: text.Report, report: Report) -> None:
    rows = [
        (str(workload.workload.id), each.container.name, each.gpu.finding.message)
        for workload in report.workloads
        for each in workload.containers
        if each.gpu
    ]
    if rows:
        out.heading(text.strong("GPUs"))
        out.table((), rows)


def _details(out: text.Report, report: Report) -> None:
    for workload in report.workloads:
        for advice in workload.containers:
            out.heading(text.strong(f"{workload.workload.id}, container {advice.container.name}"))
            _estimates(out, advice)
            for finding in (*workload.findings, *advice.findings):
                out.prose(finding.message, text.toned(f"  {finding.code}: ", "plain"))


def _estimates(out: text.Report, advice: ContainerAdvice) -> None:
    def rows(name: str, resource: ResourceAdvice) -> Iterator[list[str]]:
        for term, found in resource.estimates.items():
            yield [name, term, *(words.estimate(name, each) for each in found.amounts.values())]

    found = [row for name, resource in advice.resources.items() for row in rows(name, resource)]
    if found:
        out.table(("RESOURCE", "TERM", "COST", "PERFORMANCE"), found, indent=2)


def _impact(out: text.Report, impact: Impact, *, wide: bool) -> None:
    out.heading(text.strong("With these changes"))
    out.line(words.pending_summary(impact))
    out.table((), ((each.key, f"{each.before or 'running'} -> {each.after}") for each in impact.pending), indent=2)
    out.line(words.weak_summary(impact))
    moved = [each for each in impact.weak_spots if each.before is not each.after]
    shown = impact.weak_spots if wide else sorted(moved, key=lambda each: not each.new)[:_MOST_WEAK_SPOTS]
    out.table((), ((str(each.scenario), f"{each.before} -> {each.after}") for each in shown), indent=2)
    out.more(len(moved) - len(shown), indent=2)
