"""A pod under its operator's own budget. That budget is how the operator steers a drain, so the drain waits for it."""

from typing import NamedTuple

from rescheduler.core.eviction.allowances import budgets_over
from rescheduler.core.eviction.owner_response import is_per_node
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of, peers_of
from rescheduler.core.model.operators import Relents, operator_of
from rescheduler.core.model.pods import Owner, Pod


class HandOver(NamedTuple):
    operator: str  # its name, or else the kind and name of its resource
    asks: bool = False  # the eviction is sent although it will be refused. Otherwise it waits for the budget


def hand_over_of(pod: Pod, cluster: Cluster, *, of_any_operator: bool = False) -> HandOver | None:
    """Return who will let go of a pod that its budget refuses, or None if nothing shows that anyone will.

    A budget that only lacks a healthy pod is not steering, and waiting would not mend that pod.
    """
    budgets = budgets_over(pod, cluster)
    if len(budgets) != 1 or (budget := budgets[0]).failure:
        return None
    if pod.owner and is_per_node(pod, cluster):
        known = operator_of(pod.owner)
        if budget.is_operated or known is None or known.relents is not Relents.NEVER:
            return HandOver(name_of_operator(pod.owner))
    operator = operator_of(budget.owner)
    relents = operator.relents if operator else Relents.NEVER
    if not budget.is_operated or (budget.healthy < budget.expected and relents is not Relents.IN_TIME):
        return None
    if relents is Relents.ON_CORDON and pod.owner == budget.owner and not _peers_can_take_over(pod, cluster):
        return None
    if relents is Relents.NEVER and not of_any_operator:
        return None
    return HandOver(name_of_operator(budget.owner), asks=relents in (Relents.ON_REQUEST, Relents.NEVER))


def _peers_can_take_over(pod: Pod, cluster: Cluster) -> bool:
    owner = controller_of(pod, cluster)
    homes = [cluster.nodes.get(each.node) for each in peers_of(pod, cluster) if each.ready]
    staying = sum(bool(home and home.node.ready and not home.node.cordoned) for home in homes)
    return staying >= max(1, ((owner and owner.replicas) or 0) - 1)


def asked_by_evicting(pod: Pod, hand_over: HandOver | None) -> str | None:
    """Return the operator that may refuse the pod's eviction, and then move the pod itself.

    Its webhook can do that whatever the budget allows.
    """
    if hand_over and hand_over.asks:
        return hand_over.operator
    operator = operator_of(pod.owner)
    return operator.name if operator and operator.relents is Relents.ON_REQUEST else None


def name_of_operator(owner: Owner | None) -> str:
    if owner is None:
        return "an operator"
    return operator.name if (operator := operator_of(owner)) else f"the operator of {owner.kind} {owner.name}"
