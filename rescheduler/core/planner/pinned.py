"""The pods that stall other people's drains: on a cordoned node, and under a budget that only a spare would satisfy."""

from collections.abc import Collection, Container

from rescheduler.core.eviction.allowances import budgets_over, refusal_by
from rescheduler.core.eviction.surge import surge_obstacle
from rescheduler.core.forecast.apply import expect_spare
from rescheduler.core.forecast.judge import Judge, Proposal
from rescheduler.core.forecast.order import largest_first
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.owners import scalable_owner
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World


def spares_to_start(
    nodes: NodeSet, world: World, starting: Collection[Move], passed_over: Container[str]
) -> list[Move]:
    """Return the pinned pods of these nodes whose spare would land, one of each workload and budget.

    `starting` are those whose spare may not have a node yet. Call it inside a trial.
    """
    cluster, chosen = world.cluster, list[Move]()
    for victim in starting:
        expect_spare(victim, world)
    judge = Judge(Goal(), world)
    pods = (pod for state in cluster.nodes.states(nodes) for pod in state.pods.values())
    for pod in largest_first(pod for pod in pods if not pod.terminating and pod.uid not in passed_over):
        refusal = refusal_by(budgets_over(pod, cluster), pod)
        budget, owner = refusal and refusal.budget, scalable_owner(pod, cluster)
        # A budget that lacks a pod is recovering from an eviction, which is no reason for a spare.
        if not budget or budget.stale or budget.healthy < budget.expected or surge_obstacle(pod, cluster, world.policy):
            continue
        is_taken = any(each.budget == budget.key or each.surge == owner for each in (*starting, *chosen))
        if not is_taken and (node := judge.worst(Proposal([pod], [pod])).lands_on(pod.uid)):
            chosen.append(Move(pod, "its node is cordoned", node, budget.key, owner))
            expect_spare(chosen[-1], world)
    return chosen
