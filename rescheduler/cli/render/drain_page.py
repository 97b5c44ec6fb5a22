"""A drain's forecast as one HTML page."""

from xml.etree.ElementTree import Element

from rescheduler.analysis.drain.blockers import BlockedPod
from rescheduler.analysis.drain.forecast import DrainForecast, NodeForecast
from rescheduler.cli.render import drain_phrases as words
from rescheduler.cli.render.page import Child, badge, facts, page, stylesheet, table, tag, tiles
from rescheduler.cli.render.phrases import sentence
from rescheduler.core.model.wording import some_of

_MOST_OPEN = 12


def drain_page(forecast: DrainForecast) -> str:
    nodes, moves = sorted(forecast.nodes, key=lambda each: (not each.blockers, each.node)), forecast.moves
    lines = list(words.facts(forecast, 50))
    return page(
        "Rolling upgrade" if forecast.replacing else "Drain",
        words.summary(forecast),
        tiles(
            (len(forecast.blocked), "nodes blocked", "bad"),
            (len(nodes) - len(forecast.blocked), "nodes drain", "good"),
            (len(moves), "pods move", "plain"),
            (sum(bool(each.surge) for each in moves), "spares", "plain"),
            (len(forecast.goes_down), "workloads go down", "bad"),
            (forecast.new_nodes.total(), "nodes to add", "warn"),
        ),
        tag("section", facts(lines), class_="card") if lines else None,
        tag("section", *(_node(each, is_open=index < _MOST_OPEN) for index, each in enumerate(nodes)), class_="card"),
        style=stylesheet("plans.css"),
    )


def _node(node: NodeForecast, *, is_open: bool) -> Element:
    moves = ([move.pod.key, words.fate(move), some_of([each.pod.key for each in move.preempts])] for move in node.moves)
    return tag(
        "details",
        tag("summary", badge(*words.verdict_of(node)), f" {node.node} ", tag("span", words.gist(node), class_="muted")),
        table(("Pod", "Lands on", "Preempts"), moves) if node.moves else None,
        table(("Pods", "Why not", "Remedy"), map(_blockers, words.alike_blockers(node))) if node.blockers else None,
        **({"open": ""} if is_open else {}),
    )


def _blockers(alike: list[BlockedPod]) -> list[Child]:
    return [
        some_of([each.pod.key for each in alike], 10),
        sentence(alike[0].obstacle.reason),
        tag("div", *map(_way, words.ways_past(alike, 10))),
    ]


def _way(way: words.Way) -> Element:
    commands = (tag("div", tag("code", each)) for each in way.commands)
    return tag("div", way.text, *commands, *(tag("div", each, class_="harm") for each in way.warnings))
