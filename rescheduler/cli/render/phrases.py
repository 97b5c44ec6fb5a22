"""What the terminal and the page both say about plans, so that the two cannot disagree."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

from rescheduler.analysis.budgets import budgets_awaited
from rescheduler.analysis.simulate import Simulation
from rescheduler.analysis.simulator import NodeChange, Step, count_stranded, preempted_in, victims_of
from rescheduler.analysis.stops import NOT_CREATED
from rescheduler.cli.render.harm_phrases import harm_line
from rescheduler.cli.render.page import Tone
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.index.device_counts import UNCOUNTABLE
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import CPU, MEMORY, PODS, describe_requests, format_amount
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.move import Move, Preempted, going_down
from rescheduler.core.plans.plan import Outcome, Plan


class Label(StrEnum):
    """A plan's outcome as people see it, best first. It tells the scheduler's own preemption from a pod that fits."""

    FITS = "fits"
    PREEMPTS = "preempts"
    EVICT = "evict"
    BLOCKED = "blocked"


_LABEL_TONES: dict[Label, Tone] = {
    Label.FITS: "good",
    Label.PREEMPTS: "warn",
    Label.EVICT: "warn",
    Label.BLOCKED: "bad",
}
_LABEL_WORDS = {
    Label.FITS: "placed without evictions",
    Label.PREEMPTS: "placed by preemption",
    Label.EVICT: "rescued",
    Label.BLOCKED: "blocked",
}


def label_of(plan: Plan) -> Label:
    return Label.PREEMPTS if plan.outcome is Outcome.FITS and plan.preempted else Label(plan.outcome)


def tone_of(plan: Plan) -> Tone:
    return "bad" if any(each.harm for each in plan.preempted) else _LABEL_TONES[label_of(plan)]


def verdict_of(step: Step) -> tuple[str, Tone]:
    """Return the word for a step and its tone. It tells a pod that only waits, or is never made, from others."""
    if step.later:
        return "waits", "warn"
    if not step.is_judged:
        return "not judged", "warn"
    return "refused" if step.blocker == NOT_CREATED else label_of(step.plan), tone_of(step.plan)


def ways_on(step: Step) -> Iterator[tuple[str, str]]:
    """Yield the (label, text) lines on what would come of a blocked pod once a stop is lifted or a budget recovers."""
    if step.later:
        yield "Waits for", f"{budgets_awaited(step.later)} to recover, as pods that are starting become Ready"
        yield "Then", reason(step.later)
        yield from outage(step.later.goes_down)
    if step.stop and step.stop.plan:
        yield "Otherwise", reason(step.stop.plan)
    if step.stop:
        yield from harm_line(step.stop.remedy.harms)
        yield "To do", sentence(step.stop.advice.text)


def facts(plan: Plan) -> Iterator[tuple[str, str]]:
    """Yield the (label, text) lines that come before a plan's victims."""
    yield "Needs", describe_requests(plan.pod.requests)
    if plan.stuck_because:
        yield "Stuck on", plan.stuck_because
    yield "Why not" if plan.outcome is Outcome.BLOCKED else "Plan", reason(plan)
    if plan.awaits:
        yield "Waits for", f"{some_of([pod.key for pod in plan.awaits])} to finish terminating"
    if plan.parts:
        yield "Group", some_of([f"{pod} -> {node}" for pod, node in plan.group_targets.items()], None)
    if others := [name for name in plan.holds if name not in plan.targets.values()]:
        yield "Also holds", f"{some_of(others)}, so that no replacement blocks it again"
    if plan.rooms:
        yield "Chain", f"{some_of(plan.rooms)}: held until the victims that get room there have landed"


def caveats(plan: Plan) -> Iterator[tuple[str, str]]:
    """Yield the (label, text) lines that come after a plan's victims."""
    if waiting := [each.pod.key for each in plan.moves if each.waits_for_a_peer and not each.surge]:
        yield "In turn", f"{some_of(waiting)}: only once another pod of the workload, or its replacement, is Available"
    if restarting := sorted({pod.key for each in plan.moves for pod in each.restarts}):
        yield "Restarts", f"{some_of(restarting)}: in a victim's group"
    yield from outage(plan.goes_down)
    if other := plan.runner_up:
        victims = some_of([pod.key for pod in other.victims])
        yield "Runner-up", f"evicting {victims} for a place on {other.node}: {other.lost_because}"
    elif plan.outcome is Outcome.EVICT and not plan.parts:
        yield "Runner-up", "no other plan was found"
    if not (plan.proven or plan.rooms or plan.parts):
        better = "a plan" if plan.outcome is Outcome.BLOCKED else "a plan that does less harm"
        yield "Unproven", f"the search ran out of steps, so {better} may exist"


def outage(workloads: Sequence[str], most: int | None = 10) -> list[tuple[str, str]]:
    """Return a (label, text) line on the workloads that go down, if any do."""
    return [("Goes down", f"{some_of(workloads, most)}: left with no Ready pod")] if workloads else []


def sentence(text: str) -> str:
    return (text if text.startswith("kube-") else text[:1].upper() + text[1:]) + "."


def reason(plan: Plan) -> str:
    return sentence(plan.reason.removeprefix("no plan: "))


def why_moved(move: Move) -> str:
    return f"for {move.makes_room_for.key}: {move.reason}" if move.makes_room_for else move.reason


def landing(lost: Move | Preempted) -> str:
    """Say where the pod's replacement lands: a node, or `stranded` with any reason other than lack of room."""
    if isinstance(lost, Move) and lost.surge:
        return f"{lost.lands_on} (surge: {lost.surge.key} starts a spare first)"
    if isinstance(lost, Move) and lost.doubt:
        return f"stranded: {lost.doubt}"
    return lost.lands_on or "stranded"


def harm_to(preempted: Preempted) -> str:
    """Name the budget that this preemption breaks and the protection that it overrides. Empty if there is neither."""
    parts = [f"breaks the budget {preempted.broken_budget}"] if preempted.broken_budget else []
    if protection := _overridden(preempted):
        parts.append(f"overrides the rule {protection.rule} ({protection.detail})")
    return " and ".join(parts)


def harm_done(preempted: Sequence[Preempted], most: int | None = 3) -> str:
    """Name the budgets that these preemptions break and the protected pods that they take. Empty if there are none."""
    budgets = sorted({each.broken_budget for each in preempted if each.broken_budget})
    pods = sorted({each.pod.key for each in preempted if _overridden(each)})
    parts = [f"breaks the budget{'s' * (len(budgets) > 1)} {some_of(budgets, most)}"] if budgets else []
    if pods:
        parts.append(f"overrides the protection of {some_of(pods, most)}")
    return ", and ".join(parts)


def _overridden(preempted: Preempted) -> Protection | None:
    """Return the rule that the preemption overrides, unless that is the budget which it is said to break."""
    harm = preempted.harm
    return None if harm and harm.rule is Rule.BUDGET and preempted.broken_budget else harm


def losses(victims: int, preempted: int, stranded: int) -> str:
    parts = [counted(victims, "victim")] * bool(victims) + [f"{counted(preempted, 'pod')} preempted"] * bool(preempted)
    return ", ".join([*parts, f"{stranded or 'none'} stranded"])


def resources_to_draw(step: Step, change: NodeChange) -> list[str]:
    """Return CPU, memory, what else the pod requests, the devices in use, and pod slots if they have run out."""
    allocatable = change.node.allocatable
    in_use = {name for pod in (*change.before, *change.after) for name in pod.requests if name in change.node.by_dra}
    wanted = [name for name in (CPU, MEMORY, *sorted({*step.plan.pod.requests, *in_use})) if name != PODS]
    wanted = [name for name in wanted if not (name in change.node.by_dra and allocatable[name] == UNCOUNTABLE)]
    slots = [PODS] if len(change.before) >= allocatable.get(PODS, 0) else []
    return [name for name in dict.fromkeys(wanted + slots) if allocatable.get(name)]


def requested(pods: Iterable[Pod], resource: str) -> int:
    return sum(pod.requests.get(resource, 0) for pod in pods)


def load(resource: str, used: int, allocatable: int) -> str:
    """Format `used/allocatable`. CPU is in cores on both sides, which are quicker to compare than 3250m and 4."""
    return "/".join(
        f"{each / 1000:g}" if resource == CPU else format_amount(resource, each) for each in (used, allocatable)
    )


def with_label(steps: Sequence[Step], label: Label) -> list[Step]:
    return [step for step in steps if label_of(step.plan) is label]


def all_preempted(simulation: Simulation) -> list[Preempted]:
    """Return the pods that are preempted for the ordinary pods of removed nodes, and then in the plans."""
    return [each for displaced in simulation.displaced for each in displaced.preempted] + preempted_in(simulation.steps)


def all_stranded(simulation: Simulation) -> int:
    return count_stranded([*victims_of(simulation.steps), *all_preempted(simulation)])


def all_going_down(simulation: Simulation) -> list[str]:
    return going_down([*victims_of(simulation.steps), *all_preempted(simulation)])


def simulation_summary(simulation: Simulation) -> str:
    steps, victims, preempted = simulation.steps, victims_of(simulation.steps), all_preempted(simulation)
    tally = {words: len(with_label(steps, label)) for label, words in _LABEL_WORDS.items()}
    waiting, refused = sum(bool(step.later) for step in steps), sum(step.blocker == NOT_CREATED for step in steps)
    tally["blocked"] -= waiting + refused
    tally |= {"waiting for a budget to recover": waiting, "refused by the API server": refused}
    stuck = sum(each.is_stuck for each in simulation.not_judged)
    tally |= {"stuck and not judged": stuck, "not judged": len(simulation.not_judged) - stuck}
    outcomes = ", ".join(f"{number} {words}" for words, number in tally.items() if number)
    parts = [
        f"{counted(sum(tally.values()), 'pod')}: {outcomes}" if outcomes else "no critical pod is waiting for room"
    ]
    if victims or preempted:
        parts.append(losses(len(victims), len(preempted), all_stranded(simulation)))
    if down := all_going_down(simulation):
        parts.append(f"{some_of(down)} would go down")
    if done := harm_done(preempted):
        parts.append(f"preemption {done}")
    return " ".join(map(sentence, parts)) + blame(simulation.worse)


def blame(worse: Sequence[str] | None) -> str:
    """Return the sentence that `--fail-on=change` adds to a summary, with a space before it."""
    if worse is None:
        return ""
    return f" The change makes this worse: {some_of(worse)}." if worse else " The change blocks nothing more."


def replacement_note(steps: Iterable[Step], preempted: Iterable[Preempted] = ()) -> list[str]:
    """Return a note that explains names ending in `+`, if these steps or these further preemptions show any."""
    steps = list(steps)
    pods = [pod for step in steps for pod in (step.plan.pod, *(victim.pod for victim in step.plan.moves))]
    pods += (pod for each in (*preempted_in(steps), *preempted) for pod in (each.pod, each.by))
    return note_on_names(pods)


def note_on_names(pods: Iterable[Pod]) -> list[str]:
    shown = any(pod.name.endswith("+") for pod in pods)
    return ["A name that ends in + stands for the pod that will replace that one."] if shown else []
