"""A drill in a terminal."""

import shlex
from collections.abc import Sequence

from rescheduler.analysis.drill import Drill, DrillFinding, Kind
from rescheduler.analysis.simulator import Step, preempted_in, victims_of
from rescheduler.cli.render import drill_phrases, phrases
from rescheduler.cli.render.plan_text import show_preempted, show_victims
from rescheduler.cli.render.text import Report, strong, toned
from rescheduler.core.model.wording import some_of

_MOST_SPOTS = 15


def print_drill(drill: Drill, *, wide: bool) -> None:
    report = Report()
    spots = drill.weak_spots()
    shown = spots if wide else spots[:_MOST_SPOTS]
    for spot in shown:
        _show_spot(report, spot, wide)
    if hidden := len(spots) - len(shown):
        report.heading(toned(f"and {hidden} more, none of them worse; -o wide lists them", "plain"))
    if exposed := drill.exposed():
        report.gap()
        rows = [
            drill_phrases.exposed_row(each, None if wide else 3) for each in exposed[: None if wide else _MOST_SPOTS]
        ]
        report.table(tuple(map(str.upper, drill_phrases.EXPOSED_COLUMNS)), rows)
        report.more(len(exposed) - len(rows))
    report.gap()
    report.table(
        ("SCENARIO", "TRIED", *map(str.upper, drill_phrases.VERDICT_TONES)), drill_phrases.tally_by_kind(drill)
    )
    listed = (step for spot in shown for step in spot[0].steps) if wide else ()
    report.notes([*drill.notes, *phrases.replacement_note(listed)])
    report.heading(strong(drill_phrases.drill_summary(drill)))
    report.print()


def _show_spot(report: Report, spot: Sequence[DrillFinding], wide: bool) -> None:
    worst, plan = spot[0], spot[0].worst_step.plan
    most = None if wide else 3
    verdict = toned(worst.verdict.upper(), drill_phrases.VERDICT_TONES[worst.verdict])
    report.heading(verdict, "  ", strong(f"if {drill_phrases.spot_title(spot, most)}"))
    if worst.scenario.kind not in (Kind.ROLLOUT, Kind.REPLICA):
        report.field("At risk", some_of(worst.at_risk, most))
    report.field("Cost", drill_phrases.spot_cost(spot))
    report.fields(drill_phrases.spot_harm(spot, most))
    if worst.blocked:
        report.field("Why not", phrases.reason(plan))
        report.fields(drill_phrases.spot_remedy(spot))
        # A deleted node is no longer a domain, so with topology spread that would be another question.
        if worst.scenario.kind is Kind.NODE and plan.pod.owner and plan.blocker and not plan.pod.spec.spread:
            words = "rescheduler", "explain", plan.pod.key, "--remove-node", worst.scenario.subject
            report.command("Look at", shlex.join(words))
    elif not wide:
        for label, lost in ("Victims", victims_of(worst.steps)), ("Preempted", preempted_in(worst.steps)):
            if lost:
                report.field(label, some_of([each.pod.key for each in lost]))
    if surged := sorted({v.surge.key for step in worst.steps for v in step.plan.moves if v.surge}):
        report.field("Surges", some_of(surged, most))
    if not all(step.plan.proven for step in worst.steps):
        report.field("Unproven", "the search ran out of steps, so the outcome may be better than this")
    for step in worst.steps if wide else ():
        _show_losses(report, step)


def _show_losses(report: Report, step: Step) -> None:
    plan = step.plan
    means = ", by preemption" if phrases.label_of(plan) is phrases.Label.PREEMPTS else ""
    report.field("For", f"{plan.pod.key}: {'blocked' if step.blocked else f'node {plan.node}{means}'}")
    if plan.moves:
        show_victims(report, plan, wide=True, indent=4)
    if plan.preempted:
        show_preempted(report, plan.preempted, wide=True, indent=4)
