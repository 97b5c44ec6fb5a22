"""Budgets as time passes: the status of one that is new, and the pods that wait only for one to recover."""

from collections.abc import Sequence
from dataclasses import replace

from rescheduler.analysis.simulator import Simulator, Step
from rescheduler.core.eviction.starting import is_starting
from rescheduler.core.forecast.recovery import become_ready, recover
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.wording import some_of
from rescheduler.core.plans.plan import Blocker, Plan


def recounted(budget: Budget, cluster: Cluster) -> Budget:
    """Return the budget with the status that the disruption controller would give it."""
    selector = budget.selector
    neighbours = (pod for pod in cluster.pods.values() if pod.namespace == budget.namespace and not pod.terminating)
    pods = [pod for pod in neighbours if selector and selector.matches(pod.labels)]
    scales = {owner.uid: owner.replicas or 0 for pod in pods if (owner := controller_of(pod, cluster))}
    return budget.counting(sum(bool(pod.node and pod.ready) for pod in pods), max(len(pods), sum(scales.values())))


def with_recovery(steps: Sequence[Step], simulator: Simulator) -> list[Step]:
    """Return the steps, marking each blocked pod that gets a plan once the pods that are starting are Ready.

    Call it after the steps have been carried out. Those pods include the replacements that the steps have placed.
    """
    waiting = [step for step in steps if step.blocker in (Blocker.BUDGET, Blocker.UNSAFE) and step.critical]
    if not waiting:
        return list(steps)
    later, whole = dict[str, Step](), list[Plan]()  # the plans of whole groups
    with simulator.trial():
        before = dict(simulator.cluster.all(Budget))
        for pod in [
            each
            for each in simulator.cluster.pods.values()
            if Mark.EXPECTED not in each.marks and is_starting(each, simulator.now)
        ]:
            become_ready(pod, simulator.cluster)
        for step in steps:
            recover(step.plan, simulator.world)
        for step in waiting if before != simulator.cluster.all(Budget) else ():
            if (member := next((each for each in whole if step.plan.pod.uid in each.targets), None)) is not None:
                later[step.plan.pod.uid] = replace(step, later=member)
                continue
            retried = simulator.place(step.plan.pod)
            recover(retried.plan, simulator.world)
            if any(victim.budget for victim in retried.plan.moves):
                later[step.plan.pod.uid] = replace(step, later=retried.plan)
                whole += [retried.plan] * bool(retried.plan.parts)
    return [later.get(step.plan.pod.uid, step) for step in steps]


def budgets_awaited(later: Plan) -> str:
    """Name the budgets that must recover before this plan can be made."""
    names = sorted({victim.budget for victim in later.moves if victim.budget})
    return f"the budget{'s' * (len(names) > 1)} {some_of(names)}"
