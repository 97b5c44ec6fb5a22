"""What the terminal and the page both say about a drain's forecast."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rescheduler.analysis.drain.blockers import BlockedPod
from rescheduler.analysis.drain.forecast import DrainForecast, NodeForecast
from rescheduler.analysis.opt_ins import MAY_EVICT
from rescheduler.cli.render.harm_phrases import warnings
from rescheduler.cli.render.page import Tone
from rescheduler.cli.render.phrases import landing, sentence
from rescheduler.core.model.operators import CLUSTER_API_DRAIN
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.move import Move


class Way(NamedTuple):
    """One way past a blocker, as it is shown."""

    text: str
    commands: list[str]
    warnings: list[str]


def verdict_of(node: NodeForecast) -> tuple[str, Tone]:
    if node.blockers:
        return "blocked", "bad"
    return ("slow", "warn") if node.rounds > 1 else ("drains", "good")


def gist(node: NodeForecast) -> str:
    if node.blockers:
        return f"{counted(len({each.pod.uid for each in node.blockers}), 'pod')} cannot be moved"
    rounds = f", in {node.rounds} rounds because of {node.slowed_by}" if node.slowed_by else ""
    further = sum(bool(move.makes_room_for) for move in node.moves)
    others = f", and {further} of other nodes" if further else ""
    return f"{counted(len(node.moves) - further, 'pod')} to move{others}{rounds}"


def fate(move: Move) -> str:
    if move.lands_on is None and move.is_waived:
        return f"nowhere: {move.doubt}" if move.doubt else "not known"
    once = f", once {move.hand_over.operator} lets it go" if move.hand_over else ""
    once += f", from {move.pod.node}, to make room for {move.makes_room_for.key}" if move.makes_room_for else ""
    return landing(move) + once + ", with no Ready pod meanwhile" * bool(move.goes_down and move.lands_on)


def alike_blockers(node: NodeForecast) -> list[list[BlockedPod]]:
    groups: dict[object, list[BlockedPod]] = {}
    for each in node.blockers:
        texts = tuple(advice.text for advice in (*each.remedy, *each.otherwise))
        groups.setdefault((each.obstacle.rule, each.obstacle.reason, texts), []).append(each)
    return list(groups.values())


def ways_past(alike: Sequence[BlockedPod], most: int | None) -> Iterator[Way]:
    """Yield the remedy that these blockers share, and then any other, each with the harm that it does to them all."""
    for lead, remedies in ("", [each.remedy for each in alike]), ("failing that, ", [each.otherwise for each in alike]):
        if remedies[0] or not lead:
            text = ", and ".join(each.text for each in remedies[0]) or "nothing that was tried helps"
            harms = warnings((harm for remedy in remedies for each in remedy for harm in each.harms), most)
            yield Way(sentence(lead + text), [each.command for each in remedies[0] if each.command], harms)


def facts(forecast: DrainForecast, most: int | None) -> Iterator[tuple[str, str]]:
    """Yield the (label, text) lines on the drain as a whole."""
    if down := forecast.goes_down:
        yield (
            "Goes down",
            f"{some_of(down, most)}: no pod is Ready for a while. "
            "--surge spares those that have opted in, and --surge-all each Deployment with a maxSurge",
        )
    if awaited := [move.pod for move in forecast.moves if move.is_awaited]:
        pods_named = some_of([pod.key for pod in awaited], most)
        text = f"{pods_named} to finish, for up to --wait-timeout once the other pods have moved. "
        if all(Mark.LEFT_TO_FINISH in pod.marks for pod in awaited):
            yield "Waits for", f"{text}The label {CLUSTER_API_DRAIN}=wait-completed asks for that"
        else:
            yield "Waits for", f"{text}A Job opts in to losing its work with the annotation {MAY_EVICT} on its pods"
    by_operator: dict[str, list[str]] = {}
    for move in forecast.moves:
        if move.hand_over:
            by_operator.setdefault(move.hand_over.operator, []).append(move.pod.key)
    for operator, pods in by_operator.items():
        yield "Waits for", f"{operator} to let {some_of(pods, most)} go, for up to --wait-timeout"
    if forecast.skipped:
        yield "Stays", f"{some_of([pod.key for pod in forecast.skipped], most)}: labelled {CLUSTER_API_DRAIN}=skip"
    for number, wave in enumerate(forecast.waves[:most], start=1):
        yield f"Wave {number}", some_of(wave, most)
    if hidden := len(forecast.waves[most:]) if most else 0:
        yield "", f"and {counted(hidden, 'more wave')}"
    yield from (("Asks for", each) for each in _nodes_by_zone(forecast.asked_for, most))
    yield from (("Add", each) for each in _nodes_by_zone(forecast.new_nodes, most))
    if forecast.any_order is not None and (len(forecast.nodes) > 1 or not forecast.any_order):
        if forecast.replacing:
            yield "Order", "any node can go first" if forecast.any_order else "it matters: not every node can go first"
        else:
            yield (
                "Order",
                "any will do" if forecast.any_order else "it matters: pods with few places must go first, as here",
            )


def _nodes_by_zone(counts: Counter[tuple[str | None, str]], most: int | None) -> Iterator[str]:
    by_zone: dict[str | None, Counter[str]] = {}
    for (zone, like), count in counts.items():
        by_zone.setdefault(zone, Counter())[like] = count
    for zone, sizes in by_zone.items():
        nodes, where = counted(sizes.total(), "node"), f" in zone {zone}" if zone else ""
        which = some_of([f"{count} like {like}" for like, count in sizes.most_common()], most)
        yield f"{nodes}{where}: {which}" if len(sizes) > 1 else f"{nodes} like {next(iter(sizes))}{where}"


def summary(forecast: DrainForecast) -> str:
    blocked, moves = len(forecast.blocked), forecast.moves
    surges, stranded = sum(bool(each.surge) for each in moves), sum(each.stranded for each in moves)
    nodes = f"{len(forecast.nodes) - blocked} of {counted(len(forecast.nodes), 'node')} would drain"
    preempted = sum(len(each.preempts) for each in moves)
    parts = [f"{counted(len(moves), 'pod')} to move", *[f"{surges} with a spare"] * bool(surges)]
    parts += [*[f"{preempted} preempted"] * bool(preempted), f"{stranded or 'none'} stranded"]
    return f"{nodes}, in {counted(len(forecast.waves), 'wave')}: {', '.join(parts)}." if forecast.waves else f"{nodes}."
