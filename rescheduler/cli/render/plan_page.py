"""A simulation or a drill as one HTML page."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from rescheduler.analysis.drill import Drill, DrillFinding, DrillVerdict
from rescheduler.analysis.node_loss import Displaced
from rescheduler.analysis.simulate import Simulation
from rescheduler.analysis.simulator import Step, stranded_in, victims_of
from rescheduler.cli.render import drill_phrases, phrases
from rescheduler.cli.render.packing import colour_of, draw_packing
from rescheduler.cli.render.page import Child, badge, facts, page, stylesheet, table, tag, tiles
from rescheduler.cli.render.phrases import Label
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.move import Move, Preempted

# A drawing is some tens of kilobytes. These keep the page of a 5,000-node cluster one that a browser opens at once.
_MOST_DRAWINGS = 60
_MOST_STEPS_OF_A_SPOT = 3


def simulation_page(simulation: Simulation, title: str = "Simulation", summary: str = "") -> str:
    steps = simulation.steps
    fitting, preempting, evicting, blocked = (phrases.with_label(steps, label) for label in Label)
    placed, preempted = evicting + preempting + fitting, phrases.all_preempted(simulation)
    drawn = {id(step) for step in placed[:_MOST_DRAWINGS]}
    cards = {
        anchor: tag("section", tag("h2", *_title(step)), *_step(step, id(step) in drawn), class_="card", id=anchor)
        for anchor, step in _with_anchors(steps)
        if id(step) in drawn or phrases.label_of(step.plan) is not Label.FITS
    }
    rows = (
        [
            tag("a", step.plan.pod.key, href=f"#{anchor}") if anchor in cards else step.plan.pod.key,
            _outcome(step),
            step.plan.node,
            str(len(step.plan.moves)),
            str(len(step.plan.preempted)),
            str(stranded_in([step])),
        ]
        for anchor, step in sorted(
            _with_anchors(steps), key=lambda pair: -list(Label).index(phrases.label_of(pair[1].plan))
        )
    )
    overview = table(("Pod", "Outcome", "Node", "Victims", "Preempted", "Stranded"), rows)
    return page(
        title,
        summary or phrases.simulation_summary(simulation),
        tiles(
            (len(blocked), "blocked", "bad"),
            (len(evicting), "rescued", "warn"),
            (len(preempting), "placed by preemption", "warn"),
            (len(fitting), "need no eviction", "good"),
            (len(victims_of(steps)), "victims", "warn"),
            (len(preempted), "preempted", "warn"),
            (phrases.all_stranded(simulation), "stranded", "bad"),
            (len(phrases.all_going_down(simulation)), "workloads go down", "bad"),
        ),
        _notes([*simulation.notes, *phrases.replacement_note(steps, preempted), *_drawings_note(len(placed))]),
        tag("section", overview, class_="card overview") if len(steps) > 1 else None,
        *cards.values(),
        _displaced(simulation.displaced),
        style=stylesheet("plans.css"),
    )


def drill_page(drill: Drill) -> str:
    spots = drill.weak_spots()
    verdicts = [finding.verdict for finding in drill.findings]
    exposed = [drill_phrases.exposed_row(each, 10) for each in drill.exposed()]
    drawn_spots = _MOST_DRAWINGS // _MOST_STEPS_OF_A_SPOT
    return page(
        "Drill",
        drill_phrases.drill_summary(drill),
        tiles(
            (len(verdicts), "scenarios tried", "plain"),
            (verdicts.count(DrillVerdict.BLOCKED), "block a critical pod", "bad"),
            (verdicts.count(DrillVerdict.STRANDS), "strand a pod", "warn"),
            (verdicts.count(DrillVerdict.EVICTS), "move pods, and all land", "warn"),
            (verdicts.count(DrillVerdict.FITS), "need no eviction", "good"),
        ),
        _notes([*drill.notes, *phrases.replacement_note(step for spot in spots for step in spot[0].steps)]),
        tag(
            "section",
            table(("Scenario", "Tried", *drill_phrases.VERDICT_TONES), drill_phrases.tally_by_kind(drill)),
            class_="card",
        ),
        tag("section", table(drill_phrases.EXPOSED_COLUMNS, exposed), class_="card") if exposed else None,
        *(_spot(spot, drawn=index < drawn_spots) for index, spot in enumerate(spots)),
        style=stylesheet("plans.css"),
    )


def _with_anchors(steps: Sequence[Step]) -> Iterator[tuple[str, Step]]:
    return ((f"plan-{number}", step) for number, step in enumerate(steps, start=1))


def _spot(spot: Sequence[DrillFinding], drawn: bool) -> Element:
    worst = spot[0]
    first = worst.worst_step
    steps = [first, *(step for step in worst.steps if step is not first)][:_MOST_STEPS_OF_A_SPOT]
    lines = [
        ("At risk", some_of(worst.at_risk, 10)),
        ("Cost", drill_phrases.spot_cost(spot)),
        *drill_phrases.spot_harm(spot, 10),
        *drill_phrases.spot_remedy(spot),
    ]
    if len(spot) > 1:
        lines.append(("Shown", f"what follows if {worst.scenario}"))
    more = len(worst.steps) - len(steps)
    return tag(
        "section",
        tag(
            "h2",
            badge(worst.verdict, drill_phrases.VERDICT_TONES[worst.verdict]),
            f"If {drill_phrases.spot_title(spot, 5)}",
        ),
        facts(lines),
        *(
            tag("details", tag("summary", *_title(s)), *_step(s, drawn), **({"open": ""} if s is first else {}))
            for s in steps
        ),
        tag("p", f"And {counted(more, 'more plan')}; -o json has them all.", class_="muted") if more else None,
        class_="card",
    )


def _outcome(step: Step) -> Element:
    return badge(*phrases.verdict_of(step))


def _title(step: Step) -> tuple[Child, ...]:
    plan = step.plan
    return _outcome(step), plan.pod.key, tag("span", f" → {plan.node}", class_="muted") if plan.node else None


def _step(step: Step, drawn: bool) -> Iterator[Child]:
    plan = step.plan
    yield facts([*phrases.facts(plan), *phrases.caveats(plan), *phrases.ways_on(step)])
    if drawn and step.nodes:
        yield draw_packing(step)
    if plan.moves:
        rows = (
            [
                _with_swatch(victim.pod, index),
                victim.pod.node,
                str(victim.pod.spec.priority),
                victim.budget or "none",
                phrases.why_moved(victim),
                _landing(victim),
            ]
            for index, victim in enumerate(plan.moves)
        )
        yield table(("Victim", "Node", "Priority", "Budget", "Why", "Lands on"), rows)
    if plan.preempted:
        names = [_with_swatch(each.pod, index) for index, each in enumerate(plan.preempted, start=len(plan.moves))]
        yield _preempted(plan.preempted, names)


def _preempted(preempted: Sequence[Preempted], names: Sequence[Child]) -> Element:
    rows = (
        [name, each.pod.node, str(each.pod.spec.priority), each.by.key, _landing(each), _harm(each)]
        for name, each in zip(names, preempted, strict=True)
    )
    return table(("Preempted", "Node", "Priority", "For", "Lands on", "Harm"), rows)


def _with_swatch(pod: Pod, index: int) -> Element:
    return tag("span", tag("span", class_=f"swatch {colour_of(index)}"), pod.key)


def _landing(lost: Move | Preempted) -> Child:
    if lost.lands_on:
        return phrases.landing(lost)
    why = lost.doubt if isinstance(lost, Move) else None
    return tag("span", badge("stranded", "bad"), why and f" {why}")


def _harm(preempted: Preempted) -> Child:
    return tag("span", phrases.harm_to(preempted), class_="harm") if preempted.harm else "none"


def _notes(notes: Sequence[str]) -> Child:
    return tag("ul", *(tag("li", note) for note in notes), class_="notes") if notes else None


def _drawings_note(placed: int) -> list[str]:
    return (
        [f"Only {_MOST_DRAWINGS} plans are drawn, those that evict or preempt first."]
        if placed > _MOST_DRAWINGS
        else []
    )


def _displaced(displaced: Sequence[Displaced]) -> Child:
    if not displaced:
        return None
    rows = ([each.pod.key, each.pod.node, each.lands_on or badge("nowhere", "bad")] for each in displaced)
    heading = tag("h2", "Ordinary pods of the removed nodes")
    preempted = [each for pod in displaced for each in pod.preempted]
    for_them = _preempted(preempted, [each.pod.key for each in preempted]) if preempted else None
    return tag("section", heading, table(("Pod", "Was on", "Lands on"), rows), for_them, class_="card")
