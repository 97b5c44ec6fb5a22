"""What the terminal and the page both say about a status."""

from collections.abc import Iterator, Sequence

from rescheduler.analysis.controller import Presence
from rescheduler.analysis.problems import Problem, State
from rescheduler.analysis.status import Status
from rescheduler.cli.render.page import Tone
from rescheduler.core.model.wording import counted, roughly, some_of
from rescheduler.core.rescue.hold import Hold
from rescheduler.core.rescue.ledger import Share
from rescheduler.core.rescue.vacancies import Unfilled
from rescheduler.schema.stored.base import format_time


def headline(status: Status) -> str:
    urgent = [each for each in status.problems if each.finding.needs_a_person]
    critical = len({each.workload for each in urgent if each.critical})
    others = len({each.workload for each in urgent if not each.critical})
    parts = ["the controller"] * bool(status.faults) + [counted(critical, "critical workload")] * bool(critical)
    parts += [counted(others, "other workload" if critical else "workload")] * bool(others)
    if parts:
        return f"Needs a person: {', '.join(parts)}."
    return "Nothing needs a person" + (
        ": what is not running is on its way." if status.problems else ", and all is running."
    )


def controller_facts(status: Status, most: int | None = 3) -> Iterator[tuple[str, str]]:
    """Yield the (label, text) lines on the controller."""
    controller, now = status.controller, status.now
    yield "Controller", _presence(status)
    if controller.has_brakes and controller.ledger and (cap := controller.hourly_cap) is not None:
        other, system = (controller.ledger.left(share, cap, now) for share in (Share.OTHER, Share.SYSTEM))
        breakers = "" if status.breakers else "; no breaker is open"
        yield "Cap left", f"{other} of {cap} evictions this hour, and {system} for pods of system priority{breakers}"
    if holds := [f"{node} ({_about_a_hold(hold, now)})" if hold else node for node, hold in controller.holds]:
        yield "Holds", some_of(holds, most)
    if surges := [f"{each.workload} (to {each.record.after})" for each in status.surges]:
        yield "Surges", some_of(surges, most)


def _presence(status: Status) -> str:
    controller = status.controller
    pods = "" if controller.pods is None else f", with {counted(controller.pods, 'pod')} Ready"
    where = f"in {controller.namespace}{pods}"
    match controller.presence:
        case Presence.LEADING:
            leader = f"the leader is {controller.leader}" if controller.leader else "it takes no Lease"
            return f"{'paused' if controller.paused else 'live'} {where}; {leader}"
        case Presence.DRY_RUN:
            return f"a dry run {where}; it has no leader, and evicts nobody"
        case Presence.DOWN:
            return f"down {where}"
        case Presence.ABSENT:
            return "none is installed"
    if controller.namespace is None:
        return "not known from this input; a live cluster and `rescheduler snapshot` tell"
    unknown = "whether it runs" if controller.has_brakes else "its leader, its pause and its cap"
    return f"installed {where}; this input does not tell {unknown}"


def our_doing(stranded: Sequence[Unfilled], most: int | None = None) -> Iterator[str]:
    """Yield a sentence for each of our stranded victims, up to `most`, and then one that counts the rest."""
    for vacancy, replacement in stranded[:most]:
        loss = f"{vacancy.victim} from {vacancy.node} at {format_time(vacancy.time)}"
        trouble = f"does not start on {replacement.node}" if replacement and replacement.node else "has no node"
        fate = f"its replacement {replacement.name} {trouble}" if replacement else "no replacement has been made"
        if vacancy.preempted:
            yield f"kube-scheduler preempted {loss}, because rescheduler evicted pods for {vacancy.pod}; {fate}."
        else:
            yield f"rescheduler evicted {loss} to make room for {vacancy.pod}; {fate}."
    if most is not None and (rest := len(stranded[most:])):
        yield f"It stranded {rest:,} more; -o wide lists them."


def outage(problems: Sequence[Problem], most: int | None = 3) -> list[str]:
    """Return a sentence on the workloads that the plans for these pods take down, if any."""
    down = sorted({name for each in problems for name in each.goes_down})
    return [f"That plan takes down {some_of(down, most)}."] if down else []


def label_of(problem: Problem) -> str:
    return problem.finding.state.replace("_", " ")


def tone_of(problem: Problem) -> Tone:
    if not problem.finding.needs_a_person:
        return "plain"
    return "bad" if problem.critical or problem.finding.state is State.NOT_CREATED else "warn"


def extent(problem: Problem) -> str:
    """Say how many of the workload's pods it is: `2 of 6`, `all 2`, or `2` if the whole is not known."""
    if problem.wanted == problem.count > 1:
        return f"all {problem.count}"
    is_share = problem.wanted and problem.wanted >= problem.count
    return f"{problem.count} of {problem.wanted}" if is_share else str(problem.count)


def age(problems: Sequence[Problem], now: float) -> str:
    since = min((each.since for each in problems if each.since), default=None)
    return "" if since is None else roughly(max(0, now - since))


def _about_a_hold(hold: Hold, now: float) -> str:
    return f"{hold.kind}, for {roughly(max(0, now - hold.since))}" + f", by {hold.owner}" * bool(hold.owner)
