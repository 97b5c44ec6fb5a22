"""Whether a namespace's LimitRanges and quotas would still admit a workload's pods once they are resized.

The API server takes a patch without asking either. It refuses the new pods later, when the old ones may be gone.
"""

from collections.abc import Iterator, Mapping, Sequence

from rescheduler.core.model.resources import describe_amount, resource_label
from rescheduler.sizing.advice import WorkloadAdvice
from rescheduler.sizing.findings import Code, Finding
from rescheduler.sizing.inventory import SIZED, Amounts, occupied_by


def within_limit_ranges(advice: WorkloadAdvice) -> WorkloadAdvice:
    """Return the advice, with its changes withdrawn if a LimitRange would refuse the pod."""
    why = next(_refusals(advice), None)
    if why is None:
        return advice
    return advice.withheld(Finding(Code.LIMIT_RANGE, f"a LimitRange would refuse {why}, so no change is advised"))


def _refusals(advice: WorkloadAdvice) -> Iterator[str]:
    ranges = advice.workload.limit_ranges
    for each in advice.containers:
        for name, change in each.changes.items():
            if name in ranges.container and not ranges.container[name].admits(change):
                yield f"the new {resource_label(name)} of container {each.container.name}"
    for name, bounds in ranges.pod.items():
        if any(name in each.changes for each in advice.containers):
            sums = (occupied_by(advice.resized, limits=limits).get(name) for limits in (False, True))
            if not bounds.admits(Amounts(*sums)):
                yield f"the pod's new {resource_label(name)}"


def noting_full_quota(workloads: Sequence[WorkloadAdvice], quota: Mapping[str, Amounts]) -> list[WorkloadAdvice]:
    """Add a finding to each workload that grows, where today's quota is too small for all the changes together."""
    noted = list(workloads)
    for name in SIZED:
        for limits, hard in zip((False, True), quota.get(name, Amounts()), strict=True):
            if hard is None:
                continue
            sizes = [occupied_by(each.resized, limits=limits).get(name, 0) for each in workloads]
            if sum(size * len(each.workload.pods) for size, each in zip(sizes, workloads, strict=True)) <= hard:
                continue
            kind = "limits" if limits else "requests"
            message = f"the quota of {describe_amount(name, hard)} on {kind} would refuse its pods, so raise that first"
            for place, each in enumerate(noted):
                if sizes[place] > occupied_by(each.workload.containers, limits=limits).get(name, 0):
                    noted[place] = each.noting(Finding(Code.OVER_QUOTA, message, name))
    return noted
