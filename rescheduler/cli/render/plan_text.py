"""Plans, and a whole simulation, in a terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from rescheduler.analysis.harms import harms_in
from rescheduler.analysis.node_loss import Displaced
from rescheduler.analysis.simulate import Simulation
from rescheduler.analysis.simulator import Step, preempted_in, victims_of
from rescheduler.cli.render import phrases
from rescheduler.cli.render.harm_phrases import harm_line
from rescheduler.cli.render.phrases import Label
from rescheduler.cli.render.text import Cell, Report, strong, toned
from rescheduler.core.model.resources import describe_requests, resource_label
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.move import Move, Preempted, going_down
from rescheduler.core.plans.plan import Plan

_BAR_WIDTH = 20
_MOST_IN_FULL = 8
_MOST_PREEMPTED = 15


def print_simulation(simulation: Simulation, *, wide: bool) -> None:
    """Print every plan, then the summary, which comes last so that a long report leaves it on the screen."""
    report = Report()
    _displaced(report, simulation.displaced, wide)
    fitting, preempting, evicting, blocked = (phrases.with_label(simulation.steps, label) for label in Label)
    _fitting(report, fitting, wide)
    for steps, in_brief in (preempting, _preempting_in_brief), (evicting, _evicting_in_brief):
        if wide or len(steps) <= _MOST_IN_FULL:
            for step in steps:
                show_step(report, step, wide=wide)
        else:
            in_brief(report, steps)
    _blocked(report, blocked, wide)
    report.notes([*simulation.notes, *phrases.replacement_note(simulation.steps, phrases.all_preempted(simulation))])
    report.heading(strong(phrases.simulation_summary(simulation)))
    if without_a_plan := [step.plan.pod.key for step in blocked if not (step.stop or step.later)]:
        report.line("For what would unblock one, give the same input to: rescheduler explain ", without_a_plan[0])
    report.print()


def outcome_label(step: Step) -> Text:
    word, tone = phrases.verdict_of(step)
    return toned(word.upper(), tone)


def show_step(report: Report, step: Step, *, wide: bool) -> None:
    plan = step.plan
    report.heading(outcome_label(step), "  ", strong(plan.pod.key), f" -> {plan.node}" if plan.node else "")
    report.fields(phrases.facts(plan))
    if step.nodes:
        report.gap()
        before = f"BEFORE (x {'victims' if plan.moves else 'preempted'})"
        report.table(("NODE", "", before, "", "AFTER (+ arrivals)", ""), _packing(step, wide), indent=2)
    if plan.moves:
        report.gap()
        show_victims(report, plan, wide=wide)
    if plan.preempted:
        report.gap()
        show_preempted(report, plan.preempted, wide=wide)
    if plan.moves:
        report.gap()
    report.fields((*phrases.caveats(plan), *phrases.ways_on(step)))
    if step.stop and step.stop.advice.command:
        report.command("", step.stop.advice.command)


def show_victims(report: Report, plan: Plan, *, wide: bool, indent: int = 2) -> None:
    def row(victim: Move) -> list[Cell]:
        pod = victim.pod
        more = [describe_requests(pod.requests), victim.budget or "<none>"] if wide else []
        return [pod.key, pod.node or "", str(pod.spec.priority), *more, phrases.why_moved(victim), _landing(victim)]

    headers = ("VICTIM", "NODE", "PRIORITY", *(("REQUESTS", "BUDGET") if wide else ()), "WHY", "LANDS ON")
    report.table(headers, map(row, plan.moves), indent)


def show_preempted(report: Report, preempted: Sequence[Preempted], *, wide: bool, indent: int = 2) -> None:
    """List the preemptions in their order. If they are too many, list those that do harm first, and count the rest."""
    shown = preempted
    if not wide and len(preempted) > _MOST_PREEMPTED:
        shown = sorted(preempted, key=lambda each: each.harm is None)[:_MOST_PREEMPTED]
    does_harm = any(each.harm for each in shown)

    def row(each: Preempted) -> list[Cell]:
        pod, harm = each.pod, [toned(phrases.harm_to(each), "bad")] if does_harm else []
        return [pod.key, pod.node or "", str(pod.spec.priority), each.by.key, _landing(each), *harm]

    report.table(("PREEMPTED", "NODE", "PRIORITY", "FOR", "LANDS ON", *["HARM"] * does_harm), map(row, shown), indent)
    report.more(len(preempted) - len(shown), indent)


def _landing(lost: Move | Preempted) -> Text:
    return toned(phrases.landing(lost), "good" if lost.lands_on else "bad")


def _packing(step: Step, wide: bool) -> Iterator[list[Cell]]:
    for change in step.nodes if wide else step.nodes[: len(set(step.plan.targets.values()))]:
        stayers = {pod.uid for pod in change.before} & {pod.uid for pod in change.after}
        for index, name in enumerate(phrases.resources_to_draw(step, change)):
            allocatable = change.node.allocatable[name]
            staying = phrases.requested((pod for pod in change.before if pod.uid in stayers), name)
            row: list[Cell] = ["" if index else change.node.name, resource_label(name)]
            for pods, moving in (change.before, toned("x", "bad")), (change.after, toned("+", "good")):
                used = phrases.requested(pods, name)
                row += [_bar(staying, used, allocatable, moving), phrases.load(name, used, allocatable)]
            yield row


def _bar(staying: int, used: int, allocatable: int, moving: Text) -> Text:
    """Draw a node's load of one resource, with the moving pods marked. However small, they get a cell."""
    allocatable = max(allocatable, used)
    moved = max(int(used > staying), round(_BAR_WIDTH * used / allocatable) - round(_BAR_WIDTH * staying / allocatable))
    kept = min(round(_BAR_WIDTH * staying / allocatable), _BAR_WIDTH - moved)
    return Text.assemble("[", "=" * kept, *[moving] * moved, toned("." * (_BAR_WIDTH - kept - moved), "plain"), "]")


def _fitting(report: Report, steps: Sequence[Step], wide: bool) -> None:
    if not steps:
        return
    shown = steps if wide or len(steps) <= 2 * _MOST_IN_FULL else steps[:_MOST_IN_FULL]
    report.gap()
    for step in shown:
        plan = step.plan
        waits = f", once {some_of([pod.key for pod in plan.awaits])} has gone" if plan.awaits else ""
        report.line(outcome_label(step), "  ", strong(plan.pod.key), f" -> {plan.node}{waits}")
    if hidden := len(steps) - len(shown):
        report.line(toned(f"and {hidden} more that fit; -o wide lists them", "plain"))


def _preempting_in_brief(report: Report, steps: Sequence[Step]) -> None:
    worst = max(steps, key=lambda step: any(each.harm for each in step.plan.preempted))
    pods = counted(len(steps), "pod")
    report.heading(outcome_label(worst), f"  kube-scheduler makes room for {pods}; -o wide shows each in full")
    show_preempted(report, preempted_in(steps), wide=False)


def _evicting_in_brief(report: Report, steps: Sequence[Step]) -> None:
    def rows(plan: Plan) -> Iterator[list[Cell]]:
        first = [plan.pod.key, f"{plan.node}{'' if plan.proven else ' (unproven)'}"]
        for index, victim in enumerate(plan.moves):
            yield [*(["", ""] if index else first), victim.pod.key, phrases.why_moved(victim), _landing(victim)]

    report.heading(outcome_label(steps[0]), f"  {counted(len(steps), 'plan')}; -o wide shows each in full")
    report.table(("POD", "NODE", "VICTIM", "WHY", "LANDS ON"), (r for step in steps for r in rows(step.plan)), indent=2)
    if preempted := preempted_in(steps):
        report.gap()
        show_preempted(report, preempted, wide=False)
    report.fields(phrases.outage(going_down([*victims_of(steps), *preempted])))


def _blocked(report: Report, steps: Sequence[Step], wide: bool) -> None:
    alike: dict[object, list[Step]] = {}
    for step in steps:
        alike.setdefault((bool(step.later), *phrases.facts(step.plan)), []).append(step)
    for first, *others in alike.values():
        show_step(report, first, wide=wide)
        if others:
            report.field("Likewise", some_of([step.plan.pod.key for step in others], None if wide else 5))
        held_back = filter(None, (step.stop.plan if step.stop else step.later for step in others))
        report.fields(harm_line(harms_in(*held_back), None if wide else 3))


def _displaced(report: Report, displaced: Sequence[Displaced], wide: bool) -> None:
    if not displaced:
        return
    unplaced = [each.pod.key for each in displaced if not each.lands_on]
    moved = len(displaced) - len(unplaced)
    report.heading(strong(f"The removed nodes had {counted(len(displaced), 'ordinary pod')}; {moved} can move."))
    if wide:
        report.table(("POD", "LANDS ON"), ([each.pod.key, each.lands_on or "nowhere"] for each in displaced), indent=2)
    elif unplaced:
        report.field("No place", some_of(unplaced, 5))
    if preempted := [each for pod in displaced for each in pod.preempted]:
        report.gap()
        show_preempted(report, preempted, wide=wide)
