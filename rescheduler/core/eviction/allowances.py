"""May these pods go together? Each eviction spends from its budget and from its Job's failure limit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from rescheduler.core.eviction.machines import budgets_of_machine
from rescheduler.core.eviction.owner_response import failures_left, may_fail_its_job
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of, job_of
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.resources import size_of
from rescheduler.core.model.workloads import Workload


class Charge(NamedTuple):
    """What evicting one pod spends."""

    budget: Budget | None
    job: Workload | None  # its Job, if that survives only so many failures and must not fail
    may_surge: bool  # a spare could make up for it in the budget


def budgets_over(victim: Pod, cluster: Cluster) -> list[Budget]:
    """Return the budgets that the Eviction API will consult for this pod. None counts a pod that has not started."""
    if not victim.started or Mark.EXPECTED in victim.marks:
        return []
    budgets = cluster.budgets_of(victim)
    if budgets and (owner := controller_of(victim, cluster)) and owner.create_failure:
        budgets = [_recounted(each, owner.replicas or 0) for each in budgets]
    return budgets_of_machine(victim, budgets, cluster) if budgets and Mark.MACHINE in victim.marks else budgets


def _recounted(budget: Budget, replicas: int) -> Budget:
    """Return the budget counted against this many replicas, if it then allows less.

    Only a change to a pod renews a budget's status, so it misses a scale-up whose pods are all refused.
    """
    recounted = budget.counting(budget.healthy, replicas) if replicas > budget.expected else budget
    return recounted if recounted.allowed < budget.allowed else budget


def refusal_by(budgets: list[Budget], victim: Pod, spares: int = 0) -> Protection | None:
    """Return why these budgets would refuse this one eviction, once that many spares are Ready."""
    if len(budgets) > 1:
        names = " and ".join(budget.key for budget in budgets)
        return Protection(Rule.BUDGET, f"the budgets {names} overlap, so the Eviction API refuses it", budgets[0])
    for budget in budgets:
        if budget.charges(victim) and budget.failure:
            detail = f"the budget {budget.key} cannot be computed, and so allows nothing ({budget.failure})"
            return Protection(Rule.BUDGET, detail, budget)
        if budget.charges(victim) and budget.stale:
            return Protection(Rule.BUDGET, f"the status of the budget {budget.key} is out of date", budget)
        if budget.charges(victim) and budget.allowed_with(spares) < 1:
            return Protection(Rule.BUDGET, f"the budget {budget.key} allows no disruption", budget)
    return None


def charge_of(victim: Pod, cluster: Cluster, *, may_surge: bool = False) -> Charge:
    budget = next((each for each in budgets_over(victim, cluster) if each.charges(victim)), None)
    job = job_of(victim, cluster)
    if job is None or job.failures_left is None or may_fail_its_job(victim, cluster):
        return Charge(budget, None, may_surge)
    return Charge(budget, replace(job, failures_left=failures_left(job, cluster)), may_surge)


def check_allowances(victims: Iterable[tuple[Pod, Charge]]) -> list[Pod] | Protection:
    """Return the victims that need a spare so that no budget or Job is overspent, or what would be overspent anyway."""
    by_budget: dict[str, list[tuple[Pod, Charge]]] = {}
    failures = Counter[str]()
    for pod, charge in victims:
        if charge.budget:
            by_budget.setdefault(charge.budget.key, []).append((pod, charge))
        if charge.job:
            failures[charge.job.uid] += 1
            if failures[charge.job.uid] > (charge.job.failures_left or 0):
                return Protection(Rule.JOB, "their Job would fail for good")
    surged: list[Pod] = []
    for sharing in by_budget.values():
        budget = sharing[0][1].budget
        if budget and len(sharing) > budget.allowed:
            able = [pod for pod, charge in sharing if charge.may_surge]
            spares = next((count for count in range(len(able) + 1) if budget.allowed_with(count) >= len(sharing)), None)
            if spares is None:
                return Protection(Rule.BUDGET, f"the budget {budget.key} allows too few disruptions", budget)
            surged += sorted(able, key=lambda pod: (size_of(pod.requests), pod.name))[:spares]
    return surged


def why_not_together(victims: Iterable[Pod], cluster: Cluster) -> Protection | None:
    """Return the budget or Job that losing all of these, with no spare, would overspend.

    A pod under two budgets spends from both. We never evict one, but the scheduler may preempt it.
    """
    charges = []
    for victim in victims:
        charges.append((victim, first := charge_of(victim, cluster)))
        further = (each for each in budgets_over(victim, cluster) if each.charges(victim) and each != first.budget)
        charges += [(victim, Charge(budget, None, may_surge=False)) for budget in further]
    overspent = check_allowances(charges)
    return overspent if isinstance(overspent, Protection) else None
