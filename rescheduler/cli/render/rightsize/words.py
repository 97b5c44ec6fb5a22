"""Wording that the terminal and the page share."""

from collections.abc import Mapping

from rescheduler.core.model.resources import describe_amount, format_amount
from rescheduler.core.model.wording import counted
from rescheduler.rightsize.report import Impact, Report
from rescheduler.schema.stored.base import format_time
from rescheduler.sizing.advice import ContainerAdvice, WorkloadAdvice
from rescheduler.sizing.findings import Code, Finding
from rescheduler.sizing.inventory import GPU
from rescheduler.sizing.usage import Term

_PLAIN_FROM_THE_FIGURES = (Code.OPTIMAL, Code.REQUEST_UNSET, Code.LIMIT_UNSET)


def basis(report: Report) -> str:
    """Say what the advice rests on: the term, its end, the profile, and whether limits follow requests."""
    goal = report.goal
    limits = "" if goal.keep_limits else ", limits set to requests"
    return f"{counted(goal.term.days, 'day')} up to {format_time(report.at)}, {goal.profile} profile{limits}"


def amount(resource: str, value: int | None) -> str:
    return "none" if value is None else format_amount(resource, value)


def estimate(resource: str, value: int | None) -> str:
    return "no advice" if value is None else format_amount(resource, value)


def transition(resource: str, current: int | None, new: int | None, arrow: str = "->") -> str:
    now = amount(resource, current)
    return now if new in (None, current) else f"{now} {arrow} {amount(resource, new)}"


def room(frees: Mapping[str, int]) -> str:
    """Describe a change of requests, as in `frees 2 CPU, takes 1Gi memory`. Empty if there is none."""
    freed = " and ".join(describe_amount(name, each) for name, each in frees.items() if each > 0)
    taken = " and ".join(describe_amount(name, -each) for name, each in frees.items() if each < 0)
    return ", ".join(f"{verb} {what}" for verb, what in (("frees", freed), ("takes", taken)) if what)


def notable(advice: ContainerAdvice) -> list[Finding]:
    """Return the container's findings, less those that its figures already show."""
    return [each for each in advice.findings if each.resource == GPU or each.code not in _PLAIN_FROM_THE_FIGURES]


def growing(advice: WorkloadAdvice) -> list[str]:
    """Return a sentence for each of the workload's containers whose memory is still growing."""
    return [
        f"{advice.workload.id}, container {each.container.name}: {finding.message}."
        for each in advice.containers
        for finding in each.findings
        if finding.code is Code.MEMORY_GROWING
    ]


def notes(report: Report) -> list[str]:
    """Return what no reader should miss. Growing memory often has no change, and so is ranked last."""
    return [*(line for each in report.workloads for line in growing(each)), *filter(None, [_term_hint(report)])]


def _term_hint(report: Report) -> str | None:
    """Suggest a shorter `--term` if it has enough data where the chosen one does not."""
    goal = report.goal
    estimates = [
        advice.estimates
        for workload in report.workloads
        for container in workload.containers
        for advice in container.resources.values()
        if advice.estimates and advice.estimates[goal.term].intervals < goal.term.intervals_needed
    ]
    for term in (Term.MEDIUM, Term.SHORT):
        if any(each[term].amounts[goal.profile] for each in estimates):
            return f"Some containers have too little data for the {goal.term} term, but enough for --term={term}."
    return None


def pending_summary(impact: Impact) -> str:
    if not impact.pending:
        return "No critical pod is pending."
    fitting = sum(each.cured for each in impact.pending)
    return f"{fitting} of {counted(len(impact.pending), 'pending critical pod')} would newly fit with no eviction."


def weak_summary(impact: Impact) -> str:
    if not impact.weak_spots:
        return "The drill finds no weak spot, before or after."
    gone, new = sum(each.cured for each in impact.weak_spots), sum(each.new for each in impact.weak_spots)
    appear = f", and {new} would appear" if new else ""
    return f"{gone} of the drill's {counted(len(impact.weak_spots) - new, 'weak spot')} would go{appear}."
