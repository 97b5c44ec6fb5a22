"""A status as one HTML page."""

from rescheduler.analysis.problems import Problem
from rescheduler.analysis.status import Status
from rescheduler.analysis.stops import Advice
from rescheduler.cli.render import status_phrases as words
from rescheduler.cli.render.harm_phrases import warnings
from rescheduler.cli.render.page import Child, badge, facts, page, stylesheet, table, tag, tiles
from rescheduler.cli.render.phrases import sentence
from rescheduler.schema.stored.base import format_time

_MOST_ROWS = 1000


def status_page(status: Status) -> str:
    urgent = [each for each in status.problems if each.finding.needs_a_person]
    faults = ([badge("controller", "bad"), sentence(each.text), _advice(each.advice)] for each in status.faults)
    rows = (_row(each, status.now) for each in status.problems[:_MOST_ROWS])
    hidden = len(status.problems) - _MOST_ROWS
    return page(
        "Status",
        f"{words.headline(status)} As of {format_time(status.now)}.",
        tiles(
            (len(status.faults), "faults of the controller", "bad"),
            (sum(each.count for each in urgent if each.critical), "critical pods need a person", "bad"),
            (sum(each.count for each in urgent if not each.critical), "other pods need a person", "warn"),
            (sum(each.count for each in status.problems) - sum(each.count for each in urgent), "on their way", "plain"),
        ),
        tag(
            "section",
            facts(words.controller_facts(status, None)),
            table(("", "Fault", "Next"), faults) if status.faults else None,
            class_="card",
        ),
        tag("section", table(("State", "Workload", "Pods", "For", "Why", "Next"), rows), class_="card")
        if status.problems
        else None,
        tag("p", f"And {hidden:,} more, none worse; -o json has them all.", class_="muted") if hidden > 0 else None,
        style=stylesheet("plans.css"),
    )


def _row(problem: Problem, now: float) -> list[Child]:
    more = *words.outage([problem], 10), *words.our_doing(problem.stranded)
    return [
        badge(words.label_of(problem), words.tone_of(problem)),
        tag("span", str(problem.workload), " ", badge("critical", "plain") if problem.critical else None),
        words.extent(problem).replace(" ", "\N{NO-BREAK SPACE}"),
        words.age([problem], now),
        tag("div", sentence(problem.finding.reason), *(tag("div", each) for each in more)),
        _advice(problem.finding.next),
    ]


def _advice(advice: Advice) -> Child:
    command = tag("div", tag("code", advice.command)) if advice.command else None
    harms = (tag("div", each, class_="harm") for each in warnings(advice.harms, 10))
    return tag("div", sentence(advice.text), command, *harms)
