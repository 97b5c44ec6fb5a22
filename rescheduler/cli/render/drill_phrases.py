"""What the terminal and the page both say about a drill."""

from collections.abc import Iterable, Iterator, Sequence

from rescheduler.analysis.drill import Drill, DrillFinding, DrillVerdict, Exposed, Kind
from rescheduler.analysis.not_judged import NotJudged
from rescheduler.analysis.simulator import preempted_in
from rescheduler.cli.render.harm_phrases import warnings
from rescheduler.cli.render.page import Tone
from rescheduler.cli.render.phrases import blame, harm_done, losses, outage, sentence
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.move import Preempted

EXPOSED_COLUMNS = ("Workload", "Is left", "With", "By the loss of")
VERDICT_TONES: dict[DrillVerdict, Tone] = {
    DrillVerdict.FITS: "good",
    DrillVerdict.EVICTS: "warn",
    DrillVerdict.STRANDS: "warn",
    DrillVerdict.BLOCKED: "bad",
}
_KIND_NAMES = {
    Kind.NOW: "as it stands",
    Kind.ROLLOUT: "a workload rolls",
    Kind.REPLICA: "a workload gains a replica",
    Kind.NODE: "a node is lost",
    Kind.ZONE: "a zone is lost",
}


def drill_summary(drill: Drill) -> str:
    tried = counted(len(drill.findings), "scenario")
    preempted = _preempted_in_any(drill.findings)
    means = "evictions or preemption" if preempted else "evictions"
    harm = f" Across them, preemption {done}." if (done := harm_done(preempted)) else ""
    harm += blame(None if drill.worse is None else [f"if {finding.scenario}" for finding in drill.worse])
    every = "Every other critical pod" if drill.not_judged else "Every critical pod"
    if blocked := sum(finding.verdict is DrillVerdict.BLOCKED for finding in drill.findings):
        verdict = f"A critical pod is left without a place in {blocked} of {tried}."
    elif drill.weak:
        verdict = f"{every} gets a place in all {tried}; in {len(drill.weak)} that takes {means}."
    else:
        verdict = f"{every} gets a place in all {tried}, with no eviction."
    return _left_out(drill.not_judged) + verdict + _of_other_workloads(drill) + harm


def _of_other_workloads(drill: Drill) -> str:
    if not (exposed := drill.exposed()):
        return " No lost node or zone leaves another workload short." * drill.of_all_workloads
    down = sum(each.shortage.is_down for each in exposed)
    return f" A lost node or zone leaves {counted(down, 'other workload')} down, and {len(exposed) - down} short."


def exposed_row(exposed: Exposed, most: int | None) -> list[str]:
    shortage = exposed.shortage
    lost = some_of([f"{each.kind} {each.subject}" for each in exposed.worst], most)
    milder = f"; less so in {counted(exposed.milder, 'more scenario')}" * bool(exposed.milder)
    pods = f"{shortage.left} of {counted(shortage.had, 'pod')}"
    return [shortage.workload, "down" if shortage.is_down else "short", pods, lost + milder]


def _left_out(not_judged: Sequence[NotJudged]) -> str:
    stuck = sum(each.is_stuck for each in not_judged)
    now = f", of which {stuck} stuck now" if stuck else ""
    return f"Not judged: {counted(len(not_judged), 'critical pod')}{now}. " if not_judged else ""


def spot_title(spot: Sequence[DrillFinding], most: int | None = 3) -> str:
    """Name the scenario of a weak spot, or up to `most` of the scenarios that share it.

    Only losses of a node or zone can share one: the other scenarios each have their own workload at risk.
    """
    scenario = spot[0].scenario
    if len(spot) == 1:
        return str(scenario)
    subjects = some_of([finding.scenario.subject for finding in spot], most)
    return f"any of {len(spot)} {scenario.kind}s is lost: {subjects}"


def spot_cost(spot: Sequence[DrillFinding]) -> str:
    """Describe the blocked pods, the victims and the preempted pods of a weak spot's worst scenario."""
    worst = spot[0]
    parts = [f"{counted(worst.blocked, 'critical pod')} blocked"] if worst.blocked else []
    if worst.victims or worst.preempted:
        parts.append(losses(worst.victims, worst.preempted, worst.stranded))
    varies = len({(each.blocked, each.victims, each.preempted, each.stranded) for each in spot}) > 1
    return "; ".join(parts) + (f" (at worst, if {worst.scenario})" if varies else "")


def spot_harm(spot: Sequence[DrillFinding], most: int | None = 3) -> list[tuple[str, str]]:
    """Return a (label, text) line each on whom the plans take down, and what preemption breaks, in any scenario."""
    done = harm_done(_preempted_in_any(spot), most)
    down = outage(sorted({name for each in spot for step in each.steps for name in step.plan.goes_down}), most)
    return down + [("Harm", f"preemption {done}{' (across these scenarios)' * (len(spot) > 1)}")] * bool(done)


def spot_remedy(spot: Sequence[DrillFinding]) -> list[tuple[str, str]]:
    worst = spot[0]
    stop = worst.worst_step.stop
    advice = worst.remedy or (stop.remedy if stop else None)
    return [("Remedy", " ".join([sentence(advice.text), *warnings(advice.harms)]))] if advice else []


def _preempted_in_any(findings: Iterable[DrillFinding]) -> list[Preempted]:
    return preempted_in(step for finding in findings for step in finding.steps)


def tally_by_kind(drill: Drill) -> Iterator[list[str]]:
    """Yield a row for each kind of scenario: its name, how many were tried, and how many had each verdict."""
    for kind, name in _KIND_NAMES.items():
        if verdicts := [finding.verdict for finding in drill.findings if finding.scenario.kind is kind]:
            yield [name, str(len(verdicts)), *(str(verdicts.count(verdict)) for verdict in VERDICT_TONES)]
