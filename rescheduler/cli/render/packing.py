"""One plan as a drawing: its nodes before on the left and after on the right, with a line for each pod that moves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from rescheduler.analysis.simulator import NodeChange, Step
from rescheduler.cli.render.page import tag
from rescheduler.cli.render.phrases import landing, load, requested, resources_to_draw
from rescheduler.core.eviction.replacement import replacement_uid
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import describe_requests, resource_label
from rescheduler.core.plans.move import Move, Preempted

_WIDTH, _PANEL, _PADDING = 1060, 470, 12
_RIGHT = _WIDTH - _PANEL
_LABEL, _BAR, _BAR_HEIGHT, _ROW = 62, 274, 20, 24
_HEADER, _TITLE, _GAP, _CHIP_ROW = 24, 30, 10, 24
_LETTER = 6.4  # the width of an average letter at 11px
_MOVER_COLOURS, _THINNEST_MOVER = 6, 3


class _Arrow(NamedTuple):
    pod: Pod
    source: str | None  # None: pending
    target: str | None  # None: stranded
    colour: str
    text: str


def colour_of(index: int) -> str:
    """Return the CSS class that colours a pod of `Plan.lost`, in the drawing and in the table."""
    return f"mover-{index % _MOVER_COLOURS}"


def draw_packing(step: Step) -> Element:
    plan = step.plan
    moves = [_Arrow(plan.pod, None, plan.node, "critical", f"{plan.pod.key} takes {plan.node}")]
    losses: list[Move | Preempted] = [*plan.moves, *plan.preempted]
    for index, lost in enumerate(losses):
        text = f"{lost.pod.key}{', preempted' * isinstance(lost, Preempted)}: {lost.pod.node} → {landing(lost)}"
        moves.append(_Arrow(lost.pod, lost.pod.node, lost.lands_on, colour_of(index), text))
    colours = {uid: move.colour for move in moves for uid in (move.pod.uid, replacement_uid(move.pod))}

    parts = [tag("text", "BEFORE", x=2, y=12, class_="side"), tag("text", "AFTER", x=_RIGHT + 2, y=12, class_="side")]
    top, height = _HEADER, _TITLE + _CHIP_ROW + _PADDING / 2
    parts.append(_outside("Pending", moves[:1], 0, top, height))
    left: dict[str | None, tuple[float, float]] = {None: (top, height)}
    right: dict[str | None, tuple[float, float]] = {}
    y = top + height + _GAP
    for change in step.nodes:
        resources = resources_to_draw(step, change)
        height = _TITLE + _ROW * len(resources) + _PADDING / 2
        parts += (_node(change, side, resources, colours, y, height) for side in ("before", "after"))
        left[change.node.name] = right[change.node.name] = y, height
        y += height + _GAP
    if stranded := [move for move in moves if move.target is None]:
        height = _TITLE + _CHIP_ROW * len(stranded) + _PADDING / 2
        parts.append(_outside("Stranded: left without a node", stranded, _RIGHT, y, height))
        right[None] = y, height
        y += height + _GAP
    parts += _lines(moves, left, right)
    description = "; ".join(move.text for move in moves)
    return tag(
        "div", tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {y:g}", role="img", aria_label=description), class_="packing"
    )


def _outside(title: str, moves: Sequence[_Arrow], x: float, y: float, height: float) -> Element:
    """Draw a panel for pods that are on no node: the pending one, or the stranded ones."""
    parts = [tag("rect", x=0.5, width=_PANEL - 1, height=height, rx=8, class_="panel nowhere"), _title(title)]
    for index, move in enumerate(moves):
        row = _TITLE + _CHIP_ROW * index
        label = _shortened(f"{move.pod.key} · {describe_requests(move.pod.requests)}", _PANEL - 4 * _PADDING)
        parts.append(tag("rect", x=_PADDING, y=row + 2, width=12, height=12, rx=3, class_=move.colour))
        parts.append(tag("text", label, tag("title", move.pod.key), x=_PADDING + 20, y=row + 12))
    return tag("g", *parts, transform=f"translate({x:g} {y:g})")


def _node(
    change: NodeChange, side: str, resources: Sequence[str], colours: Mapping[str, str], y: float, height: float
) -> Element:
    pods, others = (change.before, change.after) if side == "before" else (change.after, change.before)
    stayers = {pod.uid for pod in others}
    ordered = sorted(pods, key=lambda pod: (pod.uid not in stayers, pod.key))
    paint = {pod.uid: "stays" if pod.uid in stayers else colours.get(pod.uid, "passing") for pod in pods}
    parts = [tag("rect", x=0.5, width=_PANEL - 1, height=height, rx=8, class_="panel"), _title(change.node.name)]
    for index, resource in enumerate(resources):
        bar = _bar(ordered, paint, resource, change.node.allocatable[resource])
        parts.append(tag("g", *bar, transform=f"translate({_PADDING} {_TITLE + _ROW * index})", data_resource=resource))
    x = 0 if side == "before" else _RIGHT
    return tag("g", *parts, transform=f"translate({x} {y:g})", data_node=change.node.name, data_side=side)


def _bar(pods: Sequence[Pod], paint: Mapping[str, str], resource: str, allocatable: int) -> Iterator[Element]:
    used = requested(pods, resource)
    yield tag("text", _shortened(resource_label(resource).rpartition("/")[2], _LABEL), y=14, class_="quiet")
    yield tag("rect", x=_LABEL, width=_BAR, height=_BAR_HEIGHT, rx=3, class_="track")
    x: float = _LABEL
    for pod in pods:
        if width := _BAR * pod.requests.get(resource, 0) / max(allocatable, used):
            hint = tag("title", f"{pod.key}: {describe_requests(pod.requests)}")
            drawn = max(width - 1, width / 2 if paint[pod.uid] == "stays" else _THINNEST_MOVER)
            yield tag("rect", hint, x=x, width=drawn, height=_BAR_HEIGHT, rx=2, class_=paint[pod.uid], data_pod=pod.key)
            if width > 7 * _LETTER:
                tone = "name" if paint[pod.uid] in ("stays", "passing") else "name bright"
                yield tag("text", _shortened(pod.name, width - 8), x=x + 4, y=14, class_=tone)
            x += width
    amounts = load(resource, used, allocatable)
    yield tag("text", amounts, x=_PANEL - 2 * _PADDING, y=14, text_anchor="end", class_="quiet")


def _title(text: str) -> Element:
    return tag("text", _shortened(text, 0.8 * _PANEL), x=_PADDING, y=20, class_="title")


def _shortened(text: str, room: float) -> str:
    letters = int(room / _LETTER)
    return text if len(text) <= letters else f"{text[: letters - 1]}…"


def _lines(
    moves: Sequence[_Arrow],
    left: Mapping[str | None, tuple[float, float]],
    right: Mapping[str | None, tuple[float, float]],
) -> Iterator[Element]:
    """Draw an arrow for each move.

    The arrows that meet one panel are spread down its edge, in the order of their other ends, so that few cross.
    """

    def end(move: _Arrow, sharing: list[_Arrow], top: float, height: float) -> float:
        return top + height * (sharing.index(move) + 1) / (len(sharing) + 1)

    ordered = sorted(moves, key=lambda move: (left[move.source], right[move.target]))
    middle, tip = _WIDTH / 2, _RIGHT - 1
    for move in ordered:
        start = end(move, [each for each in ordered if each.source == move.source], *left[move.source])
        stop = end(move, [each for each in ordered if each.target == move.target], *right[move.target])
        yield tag(
            "g",
            tag("title", move.text),
            tag("path", d=f"M{_PANEL} {start:.1f}C{middle} {start:.1f} {middle} {stop:.1f} {tip - 8} {stop:.1f}"),
            tag("polygon", points=f"{tip - 9},{stop - 4.5:.1f} {tip},{stop:.1f} {tip - 9},{stop + 4.5:.1f}"),
            class_=f"move {move.colour}{'' if move.target else ' stranded'}",
            data_move=move.pod.key,
        )
