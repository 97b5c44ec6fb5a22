"""A drain's forecast, and how it ended, in a terminal."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rescheduler.analysis.drain.forecast import DrainForecast, NodeForecast
from rescheduler.cli.render import drain_phrases as words
from rescheduler.cli.render.phrases import note_on_names
from rescheduler.cli.render.plan_text import show_preempted
from rescheduler.cli.render.text import Report, strong, toned
from rescheduler.core.model.wording import counted, some_of

if TYPE_CHECKING:
    from rescheduler.cli.draining import Emptied
    from rescheduler.cli.rolling import Rolled
    from rescheduler.drain.journal import DrainResult

_MOST_MOVES, _MOST_NODES, _MOST_NAMED = 40, 12, 5


def print_forecast(forecast: DrainForecast, *, wide: bool) -> None:
    report, blocked = Report(), forecast.blocked
    draining = sorted((each for each in forecast.nodes if not each.blockers), key=lambda each: each.node)
    lists_moves = wide or len(forecast.moves) <= _MOST_MOVES
    for nodes in draining, blocked:
        for node in nodes if wide else nodes[:_MOST_NODES]:
            _show_node(report, node, lists_moves, wide)
        report.more(0 if wide else len(nodes) - _MOST_NODES)
    if preempted := [each for move in forecast.moves for each in move.preempts]:
        report.gap()
        show_preempted(report, preempted, wide=wide)
    report.gap()
    report.fields(words.facts(forecast, None if wide else _MOST_NAMED))
    report.notes(note_on_names([*(move.pod for move in forecast.moves), *(each.by for each in preempted)]))
    report.heading(strong(words.summary(forecast)), "" if lists_moves else " -o wide lists each move.")
    report.print()


def _show_node(report: Report, node: NodeForecast, lists_moves: bool, wide: bool) -> None:
    word, tone = words.verdict_of(node)
    is_paragraph = node.blockers or lists_moves
    (report.heading if is_paragraph else report.line)(
        toned(word.upper(), tone), "  ", strong(node.node), f": {words.gist(node)}"
    )
    if node.moves and lists_moves:
        report.table(("POD", "LANDS ON"), ([move.pod.key, words.fate(move)] for move in node.moves), indent=2)
    groups = words.alike_blockers(node)
    for group in groups if wide else groups[:_MOST_NAMED]:
        report.prose(f"{some_of([each.pod.key for each in group], None if wide else 3)}: {group[0].obstacle.reason}.")
        for way in words.ways_past(group, None if wide else 3):
            report.prose(way.text, " " * 4)
            for command in way.commands:
                report.line(" " * 6, toned(command, "good"))
            for text in way.warnings:
                report.prose(text, " " * 4)
    report.more(0 if wide else len(groups) - _MOST_NAMED, indent=2)


def print_emptied(outcome: "Emptied", *, wide: bool, is_a_wave: bool = False) -> None:
    """Print how a drain ended. If it did not begin, its forecast has yet to be shown."""
    if outcome.result is None and not outcome.was_interrupted:
        print_forecast(outcome.forecast, wide=wide)
    if asked := outcome.scale_up:
        report = Report()
        if asked.stopped_because:
            report.stopped(asked.stopped_because, "STOPPED" if asked.was_interrupted else "NO ROOM")
        if asked.new_nodes:
            report.field("New nodes", some_of(asked.new_nodes, None if wide else _MOST_NAMED))
        report.print()
    if outcome.result:
        nodes = [each.node for each in outcome.forecast.nodes if not each.blockers]
        _print_result(outcome.result, nodes, wide=wide, says_what_next=not is_a_wave)


def print_rolled(rolled: "Rolled", *, wide: bool) -> None:
    if rolled.waves and not rolled.waves[-1].succeeded:
        print_emptied(rolled.waves[-1], wide=wide, is_a_wave=True)
    report, most = Report(), None if wide else _MOST_NAMED
    tally = f"{len(rolled.done)} of {counted(len(rolled.nodes), 'node')}"
    if rolled.stopped_because is None:
        report.line()
        report.line(toned("DONE", "good"), "  ", strong(tally), ": each is back, and its workloads are whole.")
    else:
        report.stopped(rolled.stopped_because)
        report.field("Done", tally + f": {some_of(rolled.done, most)}" * bool(rolled.done))
        report.field("Left", some_of(rolled.left, most) or "none")
    if rolled.stopped_because and rolled.can_carry_on:
        report.field("Next", "the same command carries on. To uncordon, and forget which nodes are done:")
        _show_undo(report, rolled.nodes)
    report.print()


def _print_result(result: "DrainResult", nodes: Sequence[str], *, wide: bool, says_what_next: bool) -> None:
    report, most = Report(), None if wide else _MOST_NAMED
    fates = ", ".join(f"{count} {fate.replace('_', ' ')}" for fate, count in result.fates.most_common())
    done = f"{counted(result.evicted, 'pod')} evicted{f', {result.surges} after a spare' * bool(result.surges)}"
    done += f"; replacements: {fates}" if fates else ""
    if result.stopped_because is None:
        report.line()
        report.line(toned("DRAINED", "good"), "  ", strong(some_of(nodes, most)), f": {done}.")
    else:
        report.stopped(result.stopped_because)
        report.field("So far", done)
        show_unfinished(report, result, most)
    if result.stopped_because and says_what_next:
        first = "once those pods are Ready, " if result.unsettled or result.short else ""
        report.field("Next", f"{first}the same command carries on. To uncordon instead:")
        _show_undo(report, nodes)
    show_leftovers(report, result)
    report.print()


def show_unfinished(report: Report, result: "DrainResult", most: int | None) -> None:
    """Add the pods that had not been moved, or were not Ready again, when the command stopped."""
    for pod, why in list(result.left.items())[:most]:
        report.field("Left", f"{pod}: {why}")
    if most and len(result.left) > most:
        report.field("", f"and {len(result.left) - most} more")
    if result.unsettled:
        report.field("Not Ready", f"the replacements of {some_of(result.unsettled, most)}")
    if result.short:
        report.field("Not whole", some_of(result.short, most))
    if result.in_doubt:
        report.field("In doubt", f"{some_of(result.in_doubt, most)}: the eviction got no answer, and may have happened")


def print_undone(result: "DrainResult") -> None:
    report = Report()
    report.line(
        f"Uncordoned {some_of(result.uncordoned, None)}." if result.uncordoned else "No cordon was a drain's of ours."
    )
    if not (result.still_raised or result.deleted_with_a_surge):
        report.line("No workload is left scaled up.")
    show_leftovers(report, result)
    report.print()


def show_leftovers(report: Report, result: "DrainResult") -> None:
    """Add the surges and holds that are still in the cluster."""
    for each in result.still_raised:
        report.field("Scaled up", f"{each}; --undo tries again")
    if result.still_held:
        report.field("Held", f"{some_of(result.still_held, None)}: the hold could not be lifted; --undo tries again")
    if nodes := result.deleted_with_a_surge:
        report.field(
            "Scaled up", f"a drain of {some_of(nodes, None)}, since deleted, left a workload so. To undo that:"
        )
        _show_undo(report, nodes)


def _show_undo(report: Report, nodes: Sequence[str]) -> None:
    report.command("", shlex.join(("rescheduler", "drain", "--undo", *nodes)))
