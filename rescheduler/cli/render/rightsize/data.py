"""The forms that programs read: JSON, CSV and patches. Their fields are a public interface."""

import csv
import json
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import TextIO

from rescheduler.cli.console import printable
from rescheduler.cli.render.rightsize.words import growing, room
from rescheduler.core.model.resources import CPU, MEMORY
from rescheduler.rightsize.report import Impact, Report
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.stored.base import format_time
from rescheduler.sizing.advice import ContainerAdvice, WorkloadAdvice
from rescheduler.sizing.findings import Finding
from rescheduler.sizing.gpu import GpuAdvice
from rescheduler.sizing.inventory import GPU, SIZED, Amounts
from rescheduler.sizing.patches import patch_for
from rescheduler.sizing.quota import QuotaAdvice
from rescheduler.sizing.rules import Estimate
from rescheduler.sizing.usage import Term

_VERSION = 1
_UNITS = {CPU: "millicores", MEMORY: "bytes", GPU: "devices"}
_COLUMNS = (
    *("namespace", "kind", "name", "container", "pods", "resource", "unit", "request", "limit"),
    *("recommended", "new_request", "new_limit", "findings"),
)
_STARTS_A_FORMULA = ("=", "+", "-", "@")


def document(report: Report) -> Json:
    return {
        "version": _VERSION,
        "at": format_time(report.at),
        "term": report.goal.term,
        "profile": report.goal.profile,
        "keepLimits": report.goal.keep_limits,
        "frees": report.frees,
        "workloads": [_workload(each) for each in report.workloads],
        "quotas": [_quota(each) for each in report.quotas],
        "simulation": report.impact and _simulation(report.impact),
        "findings": _findings(report.findings),
    }


def _workload(advice: WorkloadAdvice) -> Json:
    return {
        **advice.workload.id._asdict(),
        "pods": len(advice.workload.pods),
        "frees": advice.frees,
        "containers": [_container(each) for each in advice.containers],
        "patch": patch_for(advice),
        "findings": _findings(advice.findings),
    }


def _container(advice: ContainerAdvice) -> Json:
    return {
        "name": advice.container.name,
        **{name: _resource(each.current, each.change, each.estimates) for name, each in advice.resources.items()},
        "gpu": advice.gpu and _gpu(advice.gpu),
        "findings": _findings(advice.findings),
    }


def _resource(current: Amounts, new: Amounts | None, estimates: Mapping[Term, Estimate]) -> Json:
    return {
        "current": current._asdict(),
        "new": new._asdict() if new and new.request else None,
        "terms": {term: {"intervals": each.intervals, **each.amounts} for term, each in estimates.items()},
    }


def _gpu(advice: GpuAdvice) -> Json:
    return {
        "count": advice.count,
        "models": advice.models,
        "busyPercent": advice.busy_percent,
        "peakMebibytes": advice.peak_mebibytes,
        "migResource": advice.mig_resource,
    }


def _quota(advice: QuotaAdvice) -> Json:
    return {
        "namespace": advice.namespace,
        **{name: _resource(advice.current[name], advice.recommended[name], advice.estimates[name]) for name in SIZED},
        "findings": _findings(advice.findings),
    }


def _simulation(impact: Impact) -> Json:
    return {
        "pending": [{"pod": each.key, "before": each.before, "after": each.after} for each in impact.pending],
        "weakSpots": [
            {"kind": each.scenario.kind, "subject": each.scenario.subject, "before": each.before, "after": each.after}
            for each in impact.weak_spots
        ],
    }


def _findings(findings: Iterable[Finding]) -> list[Json]:
    return [{"code": each.code, "resource": each.resource, "message": each.message} for each in findings]


def write_csv(report: Report, stream: TextIO) -> None:
    """Write one row for each resource of each container, then of each quota. What is unknown is empty, never 0."""
    # Quoting all text keeps a semicolon from starting a new cell where that is the spreadsheet's separator.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    csv.writer(stream).writerow(_COLUMNS)
    writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in _rows(report))


def _rows(report: Report) -> Iterator[tuple[str | int | None, ...]]:
    for workload in report.workloads:
        for advice in workload.containers:
            who = (*workload.workload.id, advice.container.name, len(workload.workload.pods))
            findings = (*workload.findings, *advice.findings)
            for name, each in advice.resources.items():
                figures = (*each.current, each.recommended(report.goal), *(each.change or Amounts()))
                yield *who, name, _UNITS[name], *figures, _codes(findings, name)
            if advice.gpu:
                figures = (*advice.container.of(GPU), None, None, None)
                yield *who, GPU, _UNITS[GPU], *figures, _codes(findings, GPU)
    for quota in report.quotas:
        for name, new in quota.recommended.items():
            figures = (*quota.current[name], new.request, *new)
            yield (
                quota.namespace,
                "ResourceQuota",
                "",
                "",
                None,
                name,
                _UNITS[name],
                *figures,
                _codes(quota.findings, name),
            )


def _codes(findings: Iterable[Finding], resource: str) -> str:
    return " ".join(each.code for each in findings if each.resource in (None, resource))


def _as_text(cell: str) -> str:
    """Escape a cell so that a spreadsheet cannot run it as a formula.

    Each part after a semicolon is escaped too, since some spreadsheets split there in spite of quotes.
    """
    parts = _one_line(cell).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_STARTS_A_FORMULA) else part for part in parts)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def patch_commands(report: Report) -> Iterator[str]:
    """Yield the lines of a shell script of `kubectl patch` commands. Those that free room come first."""
    for advice in report.workloads:
        yield from (_one_line(f"# {line}") + "\n" for line in growing(advice))
        if not advice.has_changes:
            continue
        workload = advice.workload.id
        notes = [room(advice.frees) or "frees no room", *(each.message for each in advice.findings)]
        yield _one_line(f"# {workload}: {'; '.join(notes)}") + "\n"
        if patch := patch_for(advice):
            words = "kubectl", "patch", workload.kind.lower(), workload.name, "-n", workload.namespace
            yield shlex.join([*words, "--type=strategic", "-p", json.dumps(patch, separators=(",", ":"))]) + "\n"
