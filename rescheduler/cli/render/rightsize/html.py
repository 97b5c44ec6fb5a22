"""A right-sizing report as one page."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from rescheduler.cli.render.page import Child, Tone, badge, page, stylesheet, table, tag, tiles
from rescheduler.cli.render.rightsize import words
from rescheduler.cli.render.rightsize.plot import plot
from rescheduler.core.model.resources import CPU, resource_label
from rescheduler.core.model.wording import counted
from rescheduler.rightsize.report import Impact, Report
from rescheduler.sizing.advice import ContainerAdvice, ResourceAdvice, SizingGoal, WorkloadAdvice
from rescheduler.sizing.findings import Code, Finding
from rescheduler.sizing.inventory import SIZED, Amounts
from rescheduler.sizing.rules import Profile
from rescheduler.sizing.usage import Term

_MOST_ROWS = 15
_ARROW = "\N{RIGHTWARDS ARROW}"
_CODE_TONES: dict[Code, Tone] = {
    **dict.fromkeys((Code.OOM_KILLED, Code.FITS_NO_NODE, Code.NO_ROOM_NOW, Code.PARTIAL_REPLY), "bad"),
    **dict.fromkeys((Code.THROTTLED, Code.LIMIT_BELOW_PEAK, Code.GAPS, Code.INVALID_SAMPLES), "warn"),
    **dict.fromkeys((Code.MEMORY_GROWING, Code.LOSES_GUARANTEED, Code.LIMIT_RANGE, Code.OVER_QUOTA), "warn"),
    **dict.fromkeys((Code.MIG_FITS, Code.OPTIMAL), "good"),
}
_OUTCOME_TONES: dict[str, Tone] = {"fits": "good", "running": "good", "blocked": "bad"}


def render(report: Report) -> str:
    notes = [*(each.message for each in report.findings), *words.notes(report)]
    return page(
        "Requests against use",
        words.basis(report),
        _headline(report),
        tag("ul", *(tag("li", note) for note in notes), class_="notes") if notes else None,
        _impact(report.impact) if report.impact else None,
        _ranking(report),
        _quotas(report),
        _legend(report.goal) if report.workloads else None,
        *(_workload(place, each, report.goal) for place, each in enumerate(report.workloads)),
        style=stylesheet("rightsize/style.css"),
    )


def _headline(report: Report) -> Element:
    changing = sum(each.has_changes for each in report.workloads)
    figures: list[tuple[int | str, str, Tone]] = [
        (f"{changing} of {len(report.workloads)}", "workloads to change", "plain")
    ]
    for name, freed in report.frees.items():
        amount = f"{abs(freed) / 1000:,.1f}" if name == CPU else words.amount(name, abs(freed))
        label = f"{'CPU cores' if name == CPU else name} {'freed' if freed >= 0 else 'more needed'}"
        figures.append((amount, label, "good" if freed >= 0 else "warn"))
    if impact := report.impact:
        for things, label in ((impact.pending, "pending critical pods fit"), (impact.weak_spots, "weak spots go")):
            cured = sum(each.cured for each in things)
            figures.append((f"{cured} of {len(things)}", label, "good" if cured else "plain"))
    return tiles(*figures)


def _folded(headers: Sequence[str], rows: Sequence[Sequence[Child]]) -> Child:
    """Build a table of the first rows, with the rest folded away under it."""
    rest = rows[_MOST_ROWS:]
    more = tag("details", tag("summary", f"{len(rest):,} more"), table(headers, rest)) if rest else None
    return tag("div", table(headers, rows[:_MOST_ROWS]), more) if rows else None


def _impact(impact: Impact) -> Element:
    def outcomes(subject: str, rows: list[tuple[str, str, str]]) -> Child:
        cells = [(name, _outcome(before), _outcome(after)) for name, before, after in rows]
        return _folded((subject, "Today", "With the changes"), cells)

    return tag(
        "section",
        tag("h2", "What the room would buy"),
        tag("p", words.pending_summary(impact)),
        outcomes("Critical pod", [(each.key, each.before or "running", each.after) for each in impact.pending]),
        tag("p", words.weak_summary(impact)),
        outcomes("If", [(str(each.scenario), each.before, each.after) for each in impact.weak_spots]),
        class_="card",
        id="impact",
    )


def _outcome(outcome: str) -> Element:
    return badge(outcome, _OUTCOME_TONES.get(outcome, "warn"))


def _ranking(report: Report) -> Child:
    rows: list[tuple[Child, ...]] = [
        (
            tag("a", str(each.workload.id), href=f"#workload-{place}"),
            str(len(each.workload.pods)),
            *(words.amount(name, freed) for name, freed in each.frees.items()),
        )
        for place, each in enumerate(report.workloads)
        if each.has_changes
    ]
    if not rows:
        return None
    return tag(
        "section",
        tag("h2", "Changes, by the room that they free"),
        _folded(("Workload", "Pods", "CPU freed", "Memory freed"), rows),
        class_="card",
        id="ranking",
    )


def _quotas(report: Report) -> Child:
    rows: list[tuple[Child, ...]] = [
        (
            quota.namespace,
            *(cell for name in SIZED for cell in _transitions(name, quota.current[name], quota.recommended[name])),
            tag("span", ", ".join(dict.fromkeys(_spoken(each.code) for each in quota.findings)), class_="muted"),
        )
        for quota in report.quotas
    ]
    headers = "Namespace", "CPU requests", "CPU limits", "Memory requests", "Memory limits", "Findings"
    return tag("section", tag("h2", "Quotas"), _folded(headers, rows), class_="card", id="quotas") if rows else None


def _transitions(resource: str, current: Amounts, new: Amounts | None) -> list[str]:
    return [words.transition(resource, *pair, _ARROW) for pair in zip(current, new or Amounts(), strict=True)]


def _legend(goal: SizingGoal) -> Element:
    period = "6 hours" if goal.term is Term.SHORT else "a day"
    return tag(
        "p",
        tag("span", f"{period} of 15-minute peaks: range, quartiles and median", class_="key use"),
        tag("span", "request today", class_="key request"),
        tag("span", "advised request", class_="key advised"),
        class_="legend muted",
    )


def _workload(place: int, advice: WorkloadAdvice, goal: SizingGoal) -> Element:
    summary = ", ".join(filter(None, (counted(len(advice.workload.pods), "pod"), words.room(advice.frees))))
    return tag(
        "section",
        tag("h2", str(advice.workload.id)),
        tag("p", summary, class_="muted"),
        _findings(list(advice.findings)),
        *(_container(each, goal) for each in advice.containers),
        class_="card workload",
        id=f"workload-{place}",
    )


def _container(advice: ContainerAdvice, goal: SizingGoal) -> Element:
    rows = [
        (resource_label(name), term, *(words.estimate(name, found.amounts[profile]) for profile in Profile))
        for name, resource in advice.resources.items()
        for term, found in resource.estimates.items()
    ]
    estimates = tag("details", tag("summary", "All terms", class_="muted"), table(("", "Term", *Profile), rows))
    return tag(
        "div",
        tag("h3", advice.container.name),
        tag("div", *(_figure(name, each, goal) for name, each in advice.resources.items()), class_="plots"),
        _findings(words.notable(advice)),
        estimates if rows else None,
        class_="container",
    )


def _figure(resource: str, advice: ResourceAdvice, goal: SizingGoal) -> Element:
    request, limit = _transitions(resource, advice.current, advice.change)
    caption = tag("figcaption", f"{resource_label(resource)} request ", tag("b", request), ", limit ", tag("b", limit))
    return tag("figure", caption, plot(resource, advice, goal.term), data_resource=resource)


def _findings(findings: list[Finding]) -> Child:
    items = (
        tag("li", badge(_spoken(each.code), _CODE_TONES.get(each.code, "plain")), " ", each.message)
        for each in findings
    )
    return tag("ul", *items, class_="findings") if findings else None


def _spoken(code: Code) -> str:
    return code.replace("_", " ")
