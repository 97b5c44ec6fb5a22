"""What `-o json` and `-o yaml` print of a drain."""

from collections import Counter
from typing import TYPE_CHECKING

from rescheduler.analysis.drain.blockers import SCALE_UP, BlockedPod
from rescheduler.analysis.drain.forecast import DrainForecast, NodeForecast
from rescheduler.cli.render.json_output import VERSION, Document, advice_document, preempted_fields
from rescheduler.core.planner.vacate_rules import flag_for
from rescheduler.core.plans.move import Move

if TYPE_CHECKING:
    from rescheduler.cli.draining import Emptied
    from rescheduler.cli.rolling import Rolled
    from rescheduler.drain.journal import DrainResult


def drain_document(forecast: DrainForecast) -> Document:
    return {
        "version": VERSION,
        "nodes": [_node(each) for each in sorted(forecast.nodes, key=lambda each: each.node)],
        "waves": forecast.waves,
        "goesDown": forecast.goes_down,
        "skipped": [pod.key for pod in forecast.skipped],
        "anyOrder": forecast.any_order,
        "newNodes": _nodes_like(forecast.new_nodes),
        "asksFor": _nodes_like(forecast.asked_for),
    }


def _nodes_like(counts: Counter[tuple[str | None, str]]) -> list[Document]:
    return [{"zone": zone, "like": like, "count": count} for (zone, like), count in counts.most_common()]


def emptied_document(outcome: "Emptied") -> Document:
    document = drain_document(outcome.forecast)
    if asked := outcome.scale_up:
        why = asked.stopped_because
        document["scaleUp"] = {"placeholders": asked.placeholders, "nodes": asked.new_nodes, "stoppedBecause": why}
    return document | ({"result": result_document(outcome.result)} if outcome.result else {})


def rolled_document(rolled: "Rolled") -> Document:
    roll = {"done": rolled.done, "left": rolled.left, "stoppedBecause": rolled.stopped_because}
    forecast = drain_document(rolled.forecast) if rolled.forecast else {"version": VERSION}
    return forecast | {"roll": roll | {"drains": list(map(emptied_document, rolled.waves))}}


def result_document(result: "DrainResult") -> Document:
    return {
        "drain": result.drain,
        "stoppedBecause": result.stopped_because,
        "evicted": result.evicted,
        "surges": result.surges,
        "replacements": dict(result.fates),
        "left": [{"pod": pod, "reason": why} for pod, why in result.left.items()],
        "notReady": result.unsettled,
        "notWhole": result.short,
        "inDoubt": result.in_doubt,
        "stillScaledUp": result.still_raised,
        "stillHeld": result.still_held,
        "deletedWithASurge": result.deleted_with_a_surge,
        "uncordoned": result.uncordoned,
    }


def _node(node: NodeForecast) -> Document:
    return {
        "node": node.node,
        "verdict": "blocked" if node.blockers else "drains",
        "moves": list(map(_move, node.moves)),
        "blockers": list(map(_blocker, node.blockers)),
        "rounds": node.rounds,
        "slowedBy": node.slowed_by,
        "goesDown": node.goes_down,
    }


def _move(move: Move) -> Document:
    return {
        "pod": move.pod.key,
        "node": move.pod.node,
        "for": move.makes_room_for and move.makes_room_for.key,
        "landsOn": move.lands_on,
        "surge": move.surge and move.surge.key,
        "budget": move.budget,
        "strandedBecause": move.doubt if move.is_replaced_elsewhere else None,
        "waitsFor": _waits_for(move),
        "operator": move.hand_over and move.hand_over.operator,
        **preempted_fields(move.preempts),
    }


def _waits_for(move: Move) -> str | None:
    causes = {"completion": move.is_awaited, "other_pods": move.is_per_node, "operator": move.hand_over}
    return next(filter(causes.get, causes), None)


def _blocker(blocker: BlockedPod) -> Document:
    return {
        "pod": blocker.pod.key,
        "rule": blocker.obstacle.rule,
        "reason": blocker.obstacle.reason,
        "flag": SCALE_UP if blocker.lacks_room else flag_for(blocker.obstacle.rule),
        "remedy": list(map(advice_document, blocker.remedy)),
        "otherwise": list(map(advice_document, blocker.otherwise)),
    }
