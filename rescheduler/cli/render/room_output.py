"""What `make-room` prints: its plans, and how it ended."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rescheduler.analysis.simulate import Simulation
from rescheduler.analysis.simulator import Step, preempted_in, stranded_in, victims_of
from rescheduler.cli.render import phrases
from rescheduler.cli.render.drain_json import result_document
from rescheduler.cli.render.drain_text import show_leftovers, show_unfinished
from rescheduler.cli.render.explain_text import show_diagnosis
from rescheduler.cli.render.json_output import VERSION, Document, diagnosis_document, plan_document
from rescheduler.cli.render.plan_page import simulation_page
from rescheduler.cli.render.plan_text import show_step
from rescheduler.cli.render.text import Report, strong
from rescheduler.cli.room_forecasts import Room
from rescheduler.core.execution.replacements import Fate
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.move import going_down

if TYPE_CHECKING:
    from rescheduler.drain.journal import DrainResult

_MOST_NAMED = 5


def room_document(room: Room) -> Document:
    document = {
        "version": VERSION,
        "pending": [pod.key for pod in room.asked.pending],
        "placed": [pod.key for pod in room.placed],
        "plans": [plan_document(step.plan) for step in room.steps],
        "goesDown": going_down([*victims_of(room.steps), *preempted_in(room.steps)]),
        "whyNot": room.why_not and diagnosis_document(room.why_not),
    }
    ending = {"stoppedBecause": room.stopped_because, "results": list(map(result_document, room.results))}
    return document | (ending if room.is_real else {})


def room_page(room: Room) -> str:
    return simulation_page(Simulation(tuple(room.steps), (), (), Counter(), ()), "Making room", _summary(room))


def print_step(step: Step, *, wide: bool) -> None:
    report = Report()
    show_step(report, step, wide=wide)
    report.print()


def print_room(room: Room, *, wide: bool) -> None:
    """Print the forecast or, of a real run, what has not been printed on the way."""
    report = Report()
    for step in () if room.is_real else (each for each in room.steps if not each.blocked):
        show_step(report, step, wide=wide)
    if room.why_not:
        show_diagnosis(report, room.why_not, wide=wide)
    if not room.is_real:
        report.notes(phrases.replacement_note(room.steps))
    if room.stopped_because:
        report.stopped(room.stopped_because)
        for result in room.results[-1:]:
            show_unfinished(report, result, None if wide else _MOST_NAMED)
    for result in room.results:
        show_leftovers(report, result)
    report.heading(strong(_summary(room)))
    report.print()


def _summary(room: Room) -> str:
    asked, moves = room.asked, victims_of(room.steps)
    if not asked.pending:
        return f"{asked.name} has a node already: {asked.node}." if asked.node else f"{asked.name} has no pending pod."
    tally = f"{len(room.placed)} of {counted(len(asked.pending), 'pending pod')}"
    if not (room.is_real or room.placed):
        return f"{tally} would be placed."
    if not room.is_real:
        stranding = f"{stranded_in(room.steps) or 'none'} stranded"
        return f"{tally} would be placed: {counted(len(moves), 'pod')} to move, {stranding}."
    evicted, stranded = sum(e.evicted for e in room.results), sum(e.fates[Fate.STRANDED] for e in room.results)
    done = f"{counted(evicted, 'pod')} evicted" + f", {stranded} stranded" * bool(stranded)
    return f"{tally} placed: {done}." if evicted or room.placed else f"{tally} placed: nobody was evicted."


def print_undone(nodes: Sequence[str], result: "DrainResult") -> None:
    report = Report()
    report.line(f"Released {some_of(nodes, None)}." if nodes else "No dead run of make-room has left anything.")
    show_leftovers(report, result)
    report.print()
