"""Lets time pass in a forecast: pods that have a node become Ready, and their budgets recover."""

from dataclasses import replace

from rescheduler.core.eviction.replacement import replacement_uid
from rescheduler.core.eviction.starting import should_be_ready_after
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import World


def running(pod: Pod) -> Pod:
    """Return a forecast pod as it will be once it has started and is Ready."""
    marks = pod.marks & ~Mark.EXPECTED
    return replace(
        pod, unschedulable_since=None, nominated_node=None, marks=marks, started=True, ready=True, ready_since=0.0
    )


def recover(plan: Plan, world: World) -> None:
    """Start the pods that an applied plan has placed. A pod that was failing is replaced by one that fails too."""
    cluster = world.cluster
    for pod in filter(None, map(cluster.pods.get, plan.targets)):
        cluster.put(running(pod))
    losses: list[Move | Preempted] = [*plan.moves, *plan.preempted]
    for old in (each.pod for each in losses if each.lands_on):
        new = cluster.pods.get(replacement_uid(old))
        if new is None or Mark.EXPECTED not in new.marks:
            count_healthy(old, +1, cluster)
        elif old.ready:
            cluster.put(running(new))
            count_healthy(old, +1, cluster)
        elif should_be_ready_after(old, cluster, world.now):
            become_ready(new, cluster)
        else:
            cluster.put(replace(running(new), ready=False))


def become_ready(pod: Pod, cluster: Cluster) -> None:
    """Make a bound pod Ready, and count it in its budgets if they lack a pod."""
    cluster.put(ready := running(pod))
    if any(budget.healthy < budget.expected for budget in cluster.budgets_of(pod)):
        count_healthy(ready, +1, cluster)


def count_healthy(pod: Pod, change: int, cluster: Cluster) -> None:
    """Update the pod's budgets: it has gone for good (-1), or its replacement is Ready (+1)."""
    if pod.ready and pod.started and not pod.terminating and Mark.EXPECTED not in pod.marks:
        for budget in cluster.budgets_of(pod):
            healthy = budget.healthy + change
            counts = change < 0 or healthy > budget.desired or not budget.desired
            allowed = max(0, budget.allowed + change) if counts else budget.allowed
            cluster.put(replace(budget, healthy=healthy, allowed=allowed, disrupted=budget.disrupted - {pod.name}))
