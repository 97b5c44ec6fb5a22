"""An explanation in a terminal: the verdict, the causes, and last, where the eye ends up, what to do."""

from collections.abc import Iterator, Sequence

from rescheduler.analysis.explain import Diagnosis, Exposure
from rescheduler.analysis.obstacles import Kept, Miss, NodeGroup
from rescheduler.analysis.remedies import Remedy, shortlist
from rescheduler.cli.render import phrases
from rescheduler.cli.render.harm_phrases import warnings
from rescheduler.cli.render.plan_text import outcome_label, show_step
from rescheduler.cli.render.status_phrases import our_doing
from rescheduler.cli.render.text import Cell, Report, strong, toned
from rescheduler.core.eviction.replacement import replacement_uid
from rescheduler.core.eviction.state import must_land
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.resources import describe_amount, describe_requests
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.plan import Blocker, Outcome, Plan

_MOST_GROUPS, _MOST_MISSES, _MOST_KEPT, _MOST_REMEDIES, _MOST_PREEMPTIONS = 6, 2, 4, 3, 5
# For these the plan's own reason counts nodes by cause, which the tables that follow do better.
_IN_SHORT: dict[Blocker | None, str] = {
    Blocker.PROTECTED: "The pods in its way may not be evicted.",
    Blocker.BUDGET: "A disruption budget forbids the evictions that would make room.",
}


def print_diagnosis(diagnosis: Diagnosis, *, wide: bool) -> None:
    report = Report()
    show_diagnosis(report, diagnosis, wide=wide)
    report.print()


def show_diagnosis(report: Report, diagnosis: Diagnosis, *, wide: bool) -> None:
    step, plan = diagnosis.step, diagnosis.step.plan
    if step.blocked and not (step.stop or step.later):
        report.heading(outcome_label(step), "  ", strong(plan.pod.key))
        report.field("Needs", describe_requests(plan.pod.requests))
        report.field("Why not", _IN_SHORT.get(plan.blocker) or phrases.reason(plan))
        report.fields(phrases.caveats(plan))
    else:
        show_step(report, step, wide=wide)
    for text in our_doing(diagnosis.stranded):
        report.field("Stranded", text)
    if diagnosis.groups and (wide or not (step.stop or phrases.label_of(plan) is phrases.Label.FITS)):
        _groups(report, diagnosis.groups, wide)
    if step.critical or plan.goal.is_commanded:
        for miss in [each for each in diagnosis.misses if each.unmet()][: None if wide else _MOST_MISSES]:
            _miss(report, miss, wide)
    report.notes([*diagnosis.notes, *phrases.replacement_note([step])])
    if step.stop or not step.is_judged:
        return
    if step.blocked:
        _remedies(report, diagnosis.remedies, wide)
    elif plan.outcome is Outcome.EVICT:
        report.heading(strong("It has a safe plan, which a live controller with these settings carries out."))
        report.line("If that does not happen, `rescheduler status` and the pod's Events say what holds it back.")
    elif plan.preempted:
        harm = f" That {done}." if (done := phrases.harm_done(plan.preempted)) else ""
        report.heading(strong(f"kube-scheduler would preempt for it, so rescheduler would not act.{harm}"))
    else:
        report.heading(strong("It needs no eviction."))


def _groups(report: Report, groups: Sequence[NodeGroup], wide: bool) -> None:
    def row(group: NodeGroup) -> list[Cell]:
        nearest = group.members[0].node
        causes = ", ".join(group.causes) or toned("nothing", "good")
        return [str(len(group.members)), causes, f"{nearest}: {group.detail}" if group.causes else nearest]

    shown = groups if wide else groups[:_MOST_GROUPS]
    report.gap()
    report.table(("NODES", "STOPPED BY", "NEAREST"), map(row, shown), indent=2)
    if rest := sum(len(group.members) for group in groups[len(shown) :]):
        report.line(toned(f"  and {rest} more that are further off; -o wide lists them", "plain"))
    if wide:
        report.gap()
        nodes = (member for group in groups for member in group.members)
        rows = ([each.node, "; ".join(refusal.detail for refusal in each.refusals) or "fits"] for each in nodes)
        report.table(("NODE", "DETAIL"), rows, indent=2)


def _miss(report: Report, miss: Miss, wide: bool) -> None:
    unmet = [describe_amount(each.resource, left) for each, left in miss.unmet() if each.resource]
    others = [each.summary for each, _ in miss.unmet() if not each.resource]
    still = ", ".join([f"short of {' and '.join(unmet)}"] * bool(unmet) + others)
    evictions = f"evicting {counted(len(miss.evictable), 'pod')}"
    verdict = f"still {still} after {evictions}" if miss.evictable else f"{still}, and no pod in the way may go"
    report.heading(strong(f"Near miss on {miss.node}"), f": {verdict}")
    shown = miss.kept[: None if wide else _MOST_KEPT]
    if shown:
        report.table(("POD", "TAKES", "STAYS BECAUSE"), (_kept(each, miss) for each in shown), indent=2)
    report.more(len(miss.kept) - len(shown), indent=2)


def _kept(kept: Kept, miss: Miss) -> list[Cell]:
    pod = kept.pod
    short = {each.resource for each in miss.obstacles.refusals}
    taken = FrozenMap({name: amount for name, amount in pod.requests.items() if name in short})
    takes = describe_requests(taken) if taken and pod.node == miss.node else f"a place on {pod.node}"
    return [pod.key, takes, kept.protection.detail]


def _remedies(report: Report, remedies: Sequence[Remedy], wide: bool) -> None:
    if not remedies:
        report.heading(strong("No change that was tried unblocks it."), " The causes above must be dealt with first.")
        return
    shown = remedies if wide else shortlist(remedies, _MOST_REMEDIES)
    report.heading(strong("Any one of these unblocks it" if shown[1:] else "This unblocks it"), ", as simulated:")
    for number, remedy in enumerate(shown, start=1):
        report.prose(phrases.sentence(", and ".join(change.text for change in remedy.changes)), strong(f"  {number}. "))
        for command in filter(None, (change.command for change in remedy.changes)):
            report.line(" " * 7, toned(command, "good"))
        report.prose(f"Then {_consequence(remedy.plan)}.", " " * 5)
        for text in warnings(remedy.harms, None if wide else 3):
            report.prose(text, " " * 5)
    report.more(len(remedies) - len(shown), indent=2)


def _consequence(plan: Plan) -> str:
    if not plan.lost:
        return f"it fits on {plan.node}, with no eviction"
    harm = f", which {done}" if (done := phrases.harm_done(plan.preempted)) else ""
    preempts = f"kube-scheduler preempts {some_of([each.pod.key for each in plan.preempted], 2)}{harm}"
    if not plan.moves:
        return f"it runs on {plan.node}, once {preempts}"
    fates = [
        f"{each.pod.key} ({'spare' if each.surge else 'lands'} on {each.lands_on})"
        if each.lands_on
        else f"{each.pod.key} (stranded)"
        for each in plan.moves
    ]
    stranded = sum(each.lands_on is None for each in plan.moves)
    summary = f"{counted(len(fates), 'pod')} ({stranded or 'none'} stranded)"
    cascade = f", and {preempts}" if plan.preempted else ""
    return f"it runs on {plan.node}, evicting {some_of(fates) if len(fates) <= 2 else summary}{cascade}"


def print_exposure(exposure: Exposure, *, wide: bool) -> None:
    report = Report()
    if exposure.is_protected:
        label = toned("PROTECTED", "good")
    else:
        label = toned("NOT SAFE TO EVICT", "good") if exposure.is_unsafe_to_evict else toned("EVICTABLE", "warn")
    report.heading(label, "  ", strong(exposure.pod.key), f" on node {exposure.pod.node}")
    report.fields(_exposure_facts(exposure, wide))
    report.print()


def _exposure_facts(exposure: Exposure, wide: bool) -> Iterator[tuple[str, str]]:
    yield from (("Stranded", text) for text in our_doing(exposure.stranded))
    if exposure.protection and not exposure.by_surge:
        yield "Because", exposure.protection.detail
    elif exposure.is_unsafe_to_evict:
        yield "Because", "kube-scheduler could do harm to place its replacement, so no plan would evict it"
        yield from _preemptions(exposure, wide)
    else:
        yield "For", f"a critical pod whose priority is {exposure.pod.spec.priority} or more"
        for budget in exposure.budgets:
            surge = ", so a spare would be started first" if exposure.by_surge else ""
            yield "Budget", f"{budget.key} allows {counted(budget.allowed, 'disruption')}{surge}"
        stranded = f"it is stranded: {exposure.stranded_because or 'no node has room'}"
        yield "If evicted", f"it lands on {exposure.lands_on}" if exposure.lands_on else stranded
        yield from _preemptions(exposure, wide)
        yield from phrases.outage(exposure.goes_down)
    if plan := exposure.victim_of:
        yield "Right now", f"it is a victim in the plan for {plan.pod.key}"
    elif plan := exposure.preempted_in:
        whom = "for" if phrases.label_of(plan) is phrases.Label.PREEMPTS else "in the course of the plan for"
        yield "Right now", f"kube-scheduler would preempt it {whom} {plan.pod.key}"
    elif exposure.could_be_victim:
        yield "Right now", "no plan evicts it"


def _preemptions(exposure: Exposure, wide: bool) -> Iterator[tuple[str, str]]:
    """Yield a line for each pod that would be preempted. A forecast that ends in harm has no landings."""
    has_landings = not any(each.harm for each in exposure.preempts)
    shown = sorted(exposure.preempts, key=lambda each: each.harm is None)[: None if wide else _MOST_PREEMPTIONS]
    for each in shown:
        is_for_its_own = each.by.uid == replacement_uid(exposure.pod)
        whom = "its replacement" if is_for_its_own else f"the replacement of {each.by.original.key}"
        text = f"{each.pod.key} on {each.pod.node}, for {whom}"
        if each.harm:
            text += f"; that {phrases.harm_to(each)}"
        elif has_landings:
            text += f"; it lands on {each.lands_on}" if each.lands_on else "; it is stranded"
            text += ", and has state" * (not each.lands_on and must_land(each.pod))
        yield "Preempts", text
    if hidden := len(exposure.preempts) - len(shown):
        yield "", f"and {hidden} more; -o wide lists them"
