"""A ResourceQuota for a namespace: what it uses as a whole, but never less than its pods will ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

from rescheduler.core.model.resources import describe_amount
from rescheduler.sizing.advice import SizingGoal, WorkloadAdvice, why_no_estimate
from rescheduler.sizing.findings import Code, Finding
from rescheduler.sizing.inventory import SIZED, Amounts, occupied_by
from rescheduler.sizing.rules import Estimate
from rescheduler.sizing.usage import Term

_DEFAULT_SURGE = 0.25


@dataclass(frozen=True, slots=True)
class QuotaAdvice:
    """A namespace's quota today, and the one to set. The mappings are by resource."""

    namespace: str
    current: Mapping[str, Amounts]
    estimates: Mapping[str, Mapping[Term, Estimate]]  # from use alone
    recommended: Mapping[str, Amounts]
    findings: tuple[Finding, ...]


def advise_on_quota(
    namespace: str,
    current: Mapping[str, Amounts],
    estimates: Mapping[str, Mapping[Term, Estimate]],
    workloads: Sequence[WorkloadAdvice],
    goal: SizingGoal,
) -> QuotaAdvice:
    recommended = dict.fromkeys(SIZED, Amounts())
    findings = []
    for name in SIZED:
        found = estimates[name][goal.term]
        if (used := found.amounts[goal.profile]) is None:
            findings.append(why_no_estimate(name, found, goal))
            continue
        requests = max(used, _asked_for(name, workloads, limits=False))
        # A quota on limits refuses every pod that lacks one.
        all_limited = all(each.of(name).limit for advice in workloads for each in advice.resized)
        limits = max(requests, _asked_for(name, workloads, limits=True)) if all_limited else None
        if goal.keep_limits:
            today = current.get(name, Amounts()).limit
            limits = None if today is None else max(today, limits or 0)
        recommended[name] = Amounts(requests, limits)
        if requests > used:
            message = f"its use calls for {describe_amount(name, used)}, but its pods' requests need more"
            findings.append(Finding(Code.QUOTA_COVERS_REQUESTS, message, name))
    return QuotaAdvice(
        namespace, {name: current.get(name, Amounts()) for name in SIZED}, estimates, recommended, tuple(findings)
    )


def _asked_for(resource: str, workloads: Sequence[WorkloadAdvice], *, limits: bool) -> int:
    """Return the most that the workloads would request, or be limited to, once the changes are made.

    That is with every autoscaler at its maximum, every CronJob running, and one rollout under way.
    """
    total = rollout = 0
    for advice in workloads:
        workload = advice.workload
        each = occupied_by(advice.resized, limits=limits).get(resource, 0)
        replicas = max(len(workload.pods), workload.max_replicas, 1)
        total += each * replicas
        if workload.id.kind == "Deployment":
            rollout = max(rollout, each * ceil(replicas * _DEFAULT_SURGE))
    return total + rollout
