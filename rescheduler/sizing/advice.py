"""From use and today's settings to a change, or to the reason why there is none."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import ceil, isinf

from rescheduler.core.model.pods import Role
from rescheduler.core.model.resources import CPU, MEMORY, describe_amount, format_amount, resource_label, worth
from rescheduler.sizing.findings import Code, Finding, span
from rescheduler.sizing.gpu import GpuAdvice, advise_on_gpus
from rescheduler.sizing.growth import Growth, growth_of
from rescheduler.sizing.inventory import (
    GPU,
    SIZED,
    Amounts,
    Bounds,
    Container,
    RunningWorkload,
    is_guaranteed,
    occupied_by,
)
from rescheduler.sizing.rules import MEBIBYTE, Estimate, Profile, demand, estimate
from rescheduler.sizing.usage import Box, Term, Usage, boxes, gaps, known

# A change restarts pods, so a setting this near to the estimate stays. Too little is the worse error.
_OPTIMAL_FROM, _OPTIMAL_TO = 0.98, 1.10
_NOTABLE_SHARE = 0.05  # of a term's intervals, for gaps and for throttling
_NOTABLE_THROTTLING = 0.1  # of an interval's use
_RUNS_TO_COMPLETION = ("Job", "CronJob")
_OF_THE_CHANGE = (Code.LOSES_GUARANTEED, Code.OVER_QUOTA)  # untrue once it is withdrawn


@dataclass(frozen=True, slots=True)
class SizingGoal:
    """What the user asked the advice to be based on, and what it must leave alone."""

    term: Term = Term.LONG
    profile: Profile = Profile.PERFORMANCE
    injected: frozenset[str] = frozenset()  # names of containers that a webhook adds
    keep_limits: bool = True  # add no limit and lower none


@dataclass(frozen=True, slots=True)
class ResourceAdvice:
    """The estimates for one container's CPU or memory, and the change to make, if any."""

    current: Amounts
    estimates: Mapping[Term, Estimate]  # empty where an autoscaler scales on the resource
    boxes: tuple[Box | None, ...]  # of demand over the goal's term, in millicores or bytes
    change: Amounts | None = None

    def recommended(self, goal: SizingGoal) -> int | None:
        return self.estimates[goal.term].amounts[goal.profile] if self.estimates else None


@dataclass(frozen=True, slots=True)
class ContainerAdvice:
    container: Container
    resources: Mapping[str, ResourceAdvice]
    findings: tuple[Finding, ...]
    gpu: GpuAdvice | None = None

    @property
    def changes(self) -> dict[str, Amounts]:
        return {name: advice.change for name, advice in self.resources.items() if advice.change}


@dataclass(frozen=True, slots=True)
class WorkloadAdvice:
    workload: RunningWorkload
    containers: tuple[ContainerAdvice, ...]
    findings: tuple[Finding, ...] = ()

    @property
    def has_changes(self) -> bool:
        return any(each.changes for each in self.containers)

    @property
    def resized(self) -> tuple[Container, ...]:
        """All of its pod's containers, once the changes are made."""
        changes = {each.container.name: each.changes for each in self.containers}
        return tuple(
            replace(each, amounts={**each.amounts, **changes.get(each.name, {})}) for each in self.workload.containers
        )

    @property
    def frees(self) -> dict[str, int]:
        """Requests given up by all of its pods together; negative where they grow."""
        before, after = occupied_by(self.workload.containers), occupied_by(self.resized)
        return {name: (before.get(name, 0) - after.get(name, 0)) * len(self.workload.pods) for name in SIZED}

    def noting(self, finding: Finding) -> "WorkloadAdvice":
        """Return a copy with one more finding."""
        return replace(self, findings=(*self.findings, finding))

    def withheld(self, why: Finding) -> "WorkloadAdvice":
        """Return a copy with the same estimates and no changes, and with `why` as a finding."""
        containers = tuple(
            replace(each, resources={name: replace(advice, change=None) for name, advice in each.resources.items()})
            for each in self.containers
        )
        findings = tuple(each for each in self.findings if each.code not in _OF_THE_CHANGE)
        return replace(self, containers=containers, findings=findings).noting(why)


def rank(advice: WorkloadAdvice) -> tuple[bool, int, tuple[str, ...]]:
    """Return a sort key: workloads with changes first, by the room that they free as the planner weighs it."""
    room = sum(amount * worth(name) for name, amount in advice.frees.items())
    return not advice.has_changes, -room, advice.workload.id


def advise(workload: RunningWorkload, usages: Mapping[str, Usage], goal: SizingGoal) -> WorkloadAdvice:
    """Advise on each of the workload's containers, but not on short-lived init containers. `usages` is by name."""
    sized = (each for each in workload.containers if each.role is not Role.INIT)
    advice = WorkloadAdvice(
        workload, tuple(_advise_container(workload, each, usages.get(each.name, Usage()), goal) for each in sized)
    )
    if is_guaranteed(workload.containers) and not is_guaranteed(advice.resized):
        message = "its pods go from Guaranteed to Burstable, and lose any exclusive cores"
        return advice.noting(Finding(Code.LOSES_GUARANTEED, message))
    return advice


def why_no_estimate(resource: str, found: Estimate, goal: SizingGoal) -> Finding:
    """Return the finding that explains a missing estimate: no data, too little data, or no use."""
    label, needed = resource_label(resource), goal.term.intervals_needed
    if not found.intervals:
        return Finding(Code.NO_DATA, f"no usable record of its {label} use in the {goal.term} term", resource)
    if found.intervals < needed:
        have = f"{span(found.intervals)} of {label} use"
        message = f"not enough data: {have}, and the {goal.term} term takes {span(needed)}"
        return Finding(Code.NOT_ENOUGH_DATA, message, resource)
    use = "1m of CPU or less" if resource == CPU else "no memory"
    return Finding(Code.IDLE, f"it uses {use}, which says nothing of what it needs at work", resource)


def _advise_container(
    workload: RunningWorkload, container: Container, usage: Usage, goal: SizingGoal
) -> ContainerAdvice:
    resources: dict[str, ResourceAdvice] = {}
    findings: list[Finding] = []
    injected = container.name in goal.injected
    if injected:
        findings.append(Finding(Code.INJECTED, "a webhook adds it, so set its resources where that is configured"))
    growth = growth_of(usage.memory, goal.term)
    for name in SIZED:
        current, wanted = container.of(name), demand(name, usage, goal.term)
        plot = boxes([cores * 1000 for cores in wanted] if name == CPU else wanted, goal.term)
        findings += _flaws_in_record(name, usage, goal.term, steady=workload.id.kind not in _RUNS_TO_COMPLETION)
        findings += _signs_of_starving(name, usage, goal.term)
        findings += _unset(name, current)
        if autoscaler := workload.autoscaler_of(container.name, name):
            message = f"the autoscaler {autoscaler} may scale on {resource_label(name)}, so that is left alone"
            findings.append(Finding(Code.AUTOSCALED, message, name))
            resources[name] = ResourceAdvice(current, {}, plot)
            continue
        resources[name] = advice = ResourceAdvice(current, {term: estimate(name, usage, term) for term in Term}, plot)
        amount = advice.recommended(goal)
        if amount is None:
            findings.append(why_no_estimate(name, advice.estimates[goal.term], goal))
            continue
        growing = name == MEMORY and growth is not None
        if growing and goal.keep_limits and amount < (current.request or 0):
            continue
        least = _least_request(name, current, workload.limit_ranges.container.get(name, Bounds()), goal)
        if least > amount:
            message = f"a LimitRange allows it no request below {describe_amount(name, least)}"
            findings.append(Finding(Code.LIMIT_RANGE, message, name))
        if (change := _change(name, current, max(amount, least), goal)) is None:
            if not growing and least <= amount:
                findings.append(Finding(Code.OPTIMAL, f"its {resource_label(name)} is about right", name))
        elif not injected and not _repeats_a_kill(name, current, amount, usage, goal.term):
            resources[name] = replace(advice, change=change)
            if name == CPU and change.limit:
                findings += _would_throttle(change.limit, known(wanted))
    if growth:
        findings.append(_still_growing(growth, resources[MEMORY]))
    gpu = None
    if count := container.of(GPU).request:
        gpu = advise_on_gpus(count, usage, goal.term, goal.profile)
        findings.append(gpu.finding)
    return ContainerAdvice(container, resources, tuple(findings), gpu)


def _least_request(resource: str, current: Amounts, bounds: Bounds, goal: SizingGoal) -> int:
    """Return the smallest request that LimitRanges admit. Under a limit that stays, their ratio bounds it too."""
    least = bounds.least_request(current.limit if goal.keep_limits else None)
    return least if resource == CPU else ceil(least / MEBIBYTE) * MEBIBYTE


def _change(resource: str, current: Amounts, amount: int, goal: SizingGoal) -> Amounts | None:
    """Return the new request and limit, or None if today's are near enough to `amount`.

    A kept limit rises only as far as the request, which may not exceed it. Otherwise the limit is set to the request,
    but a container with no CPU limit still gets none: that is a choice.
    """
    sets_limit = not goal.keep_limits and (resource == MEMORY or current.limit is not None)
    settings = current if sets_limit else (current.request,)
    if all(each is not None and _OPTIMAL_FROM * amount <= each <= _OPTIMAL_TO * amount for each in settings):
        return None
    return Amounts(amount, amount if sets_limit else current.limit and max(current.limit, amount))


def _repeats_a_kill(resource: str, current: Amounts, amount: int, usage: Usage, term: Term) -> bool:
    """True if `amount` is below today's memory limit and an OOM kill has no limit on record.

    That kill may have been at today's limit, which must then not be lowered.
    """
    return resource == MEMORY and amount < (current.limit or 0) and 0 in term.of(usage.killed_at)


def _unset(resource: str, current: Amounts) -> Iterator[Finding]:
    if current.request is None:
        yield Finding(Code.REQUEST_UNSET, f"it has no {resource_label(resource)} request", resource)
    if current.limit is None:
        yield Finding(Code.LIMIT_UNSET, f"it has no {resource_label(resource)} limit", resource)


def _flaws_in_record(resource: str, usage: Usage, term: Term, *, steady: bool) -> Iterator[Finding]:
    wanted, label = demand(resource, usage, term), resource_label(resource)
    if invalid := sum(map(isinf, wanted)):
        message = f"{span(invalid)} of its {label} use is NaN, infinite or negative, and was left out"
        yield Finding(Code.INVALID_SAMPLES, message, resource)
    if steady and (missing := gaps(wanted)) > _NOTABLE_SHARE * term.intervals:
        yield Finding(Code.GAPS, f"{span(missing)} of its {label} use is missing, and may hide a peak", resource)


def _signs_of_starving(resource: str, usage: Usage, term: Term) -> Iterator[Finding]:
    if resource == CPU:
        pairs = zip(term.of(usage.cpu), term.of(usage.throttled), strict=True)
        throttled = sum(_NOTABLE_THROTTLING * used < withheld and not isinf(withheld) for used, withheld in pairs)
        if throttled and (share := throttled / len(known(term.of(usage.cpu)))) > _NOTABLE_SHARE:
            yield Finding(Code.THROTTLED, f"it was throttled in {share:.0%} of intervals, which counts as use", CPU)
    elif kills := known(term.of(usage.killed_at)):
        limit = f"at a limit of {format_amount(MEMORY, int(kills[-1]))}" if kills[-1] else "with no limit on record"
        yield Finding(Code.OOM_KILLED, f"it was killed for lack of memory, {limit}", MEMORY)


def _still_growing(growth: Growth, memory: ResourceAdvice) -> Finding:
    start, latest = (format_amount(MEMORY, round(each / MEBIBYTE) * MEBIBYTE) for each in (growth.start, growth.latest))
    message = f"its memory is still growing, from {start} to {latest} in {span(growth.intervals)}"
    limits = {"today's": memory.current.limit}
    if memory.change and memory.change.limit != memory.current.limit:
        limits["the advised"] = memory.change.limit
    for which, limit in limits.items():
        if limit:
            when = f"in about {span(left)}" if (left := growth.intervals_until(limit)) else f"within {span(1)}"
            message += f"; at that pace it reaches {which} limit of {format_amount(MEMORY, limit)} {when}"
    return Finding(Code.MEMORY_GROWING, message, MEMORY)


def _would_throttle(millicores: int, wanted: list[float]) -> Iterator[Finding]:
    share = sum(round(cores * 1000) > millicores for cores in wanted) / len(wanted)
    if share > _NOTABLE_SHARE:
        message = f"a CPU limit of {format_amount(CPU, millicores)} would have throttled it in {share:.0%} of intervals"
        yield Finding(Code.LIMIT_BELOW_PEAK, message, CPU)
