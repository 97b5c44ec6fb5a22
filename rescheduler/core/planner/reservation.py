"""Whether freed room can be kept for the critical pod, and what must be held to keep it.

A competitor is a replacement or a pending pod that could take the room, or block the pod again from another node.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rescheduler.core.forecast.apply import apply
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.owners import is_owned_by
from rescheduler.core.model.nodes import tolerates
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.plan import Blocker, Plan
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.dynamic_resources import is_given_devices
from rescheduler.core.scheduler.filters.interface import WHOLE_CLUSTER
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.preemption import can_preempt, could_preempt_at_all
from rescheduler.core.scheduler.profile import conflict_keys

MOST_EXTRA_HOLDS = 10  # other nodes, from which a competitor could block the pod again
_Arrival = tuple[Pod, NodeSet]  # a competitor, and the nodes of one domain that would take it


class Reservation(NamedTuple):
    """The nodes to hold, and how."""

    held: NodeSet  # the target too
    needs_nomination: bool = False  # a hard hold alone would not keep the room
    soft: bool = False  # a soft hold would


class Rejection(NamedTuple):
    """Why a set of victims that makes room is still no plan."""

    reason: str
    blocker: Blocker = Blocker.UNSAFE


TOLERATED = Rejection("a pod that tolerates the hold could take the room")


def may_hold_softly(pod: Pod, target: NodeState, world: World) -> bool:
    """True if the policy allows a soft hold, and the pod needs no device: a nomination keeps none."""
    return world.policy.may_hold_softly(pod) and not is_given_devices(pod, target, world.cluster)


def invites_preemption(pod: Pod, target: NodeState, victims: Sequence[Pod], policy: Policy) -> bool:
    """True if a DaemonSet that rolled under a soft hold could preempt a bystander, and under a hard one could not.

    Until the victims have stopped the scheduler counts both them and the nominee, so the node seems overfull.
    """
    staying = [each for each in target.pods.values() if each not in victims]
    lowest = min((each.spec.priority for each in staying), default=pod.spec.priority)
    return any(
        each.spec.may_preempt
        and lowest < each.spec.priority <= pod.spec.priority
        and is_owned_by(each, "DaemonSet")
        and not tolerates(each.spec.tolerations, policy.hold_taint(pod))
        for each in staying
    )


def reserve_room(pod: Pod, target: NodeState, competitors: Sequence[Pod], world: World) -> Reservation | Rejection:
    """Return the least that keeps the room on `target` from the competitors.

    The cluster has the victims gone and the pod not yet placed. A competitor that is itself critical is allowed to win,
    since the evictions then still placed a critical pod.
    """
    cluster, policy = world.cluster, world.policy
    hold, needs_devices = policy.hold_taint(pod), is_given_devices(pod, target, cluster)
    tolerant = {competitor.uid for competitor in competitors if tolerates(competitor.spec.tolerations, hold)}

    def shut_out_by(arrivals: list[_Arrival]) -> bool:
        if not arrivals:
            return False
        with cluster.trial():
            for index, (competitor, nodes) in enumerate(arrivals):
                node = min(state.name for state in cluster.nodes.states(nodes))
                apply(Plan.binding(replace(competitor, uid=f"{competitor.uid}/{index}"), node), world)
            return not Fit(pod, cluster, hold.key, target.bit).nodes()

    def nodes_it_could_take(competitor: Pod, nodes: NodeSet) -> NodeSet:
        """Return those of the nodes where it fits, or where it could preempt if the holds may leave it no other."""
        if not nodes:
            return 0
        fit = Fit(competitor, cluster, hold.key)
        fitting = fit.nodes()
        if fitting & ~nodes & ~target.bit or not could_preempt_at_all(competitor, cluster):
            return fitting & nodes
        curable = cluster.nodes.states(fit.curable() & nodes)
        return union(state.bit for state in curable if can_preempt(competitor, fit, state))

    def is_soft_enough() -> bool:
        """True if the pods that the nomination lets onto the target leave the pod its place."""
        if not may_hold_softly(pod, target, world):
            return False
        with cluster.trial():
            cluster.put(replace(pod, nominated_node=target.name))
            ordinary = (each for each in competitors if not policy.is_critical(each))
            let_in = [(each, target.bit) for each in ordinary if nodes_it_could_take(each, target.bit)]
        return not shut_out_by(let_in + far)

    near = [
        (each, target.bit) for each in competitors if each.uid in tolerant and nodes_it_could_take(each, target.bit)
    ]
    far = [
        (competitor, nodes)
        for competitor in competitors
        if not policy.is_critical(competitor)
        for key in sorted(conflict_keys(pod, competitor, cluster))
        if (nodes := nodes_it_could_take(competitor, _domain(key, target, cluster) & ~target.bit))
    ]
    if not shut_out_by(near + far):
        return Reservation(target.bit, soft=is_soft_enough())

    nominate = bool(near) and not pod.spec.may_preempt and not needs_devices
    unstoppable = [
        (competitor, nodes)
        for competitor, nodes in near
        if not policy.is_critical(competitor) and (not nominate or competitor.spec.priority > pod.spec.priority)
    ]
    if shut_out_by(unstoppable):
        return TOLERATED
    if not shut_out_by(unstoppable + far):
        return Reservation(target.bit, nominate, is_soft_enough())
    if shut_out_by(unstoppable + [(competitor, nodes) for competitor, nodes in far if competitor.uid in tolerant]):
        return Rejection("a pod that tolerates the hold could block it again from another node")
    extra = union(nodes for competitor, nodes in far if competitor.uid not in tolerant)
    if extra.bit_count() > MOST_EXTRA_HOLDS:
        return Rejection(
            f"a pod could block it again from more than the {MOST_EXTRA_HOLDS} other nodes that we may hold"
        )
    return Reservation(target.bit | extra, nominate)


def _domain(key: str, target: NodeState, cluster: Cluster) -> NodeSet:
    return cluster.nodes.everyone if key == WHOLE_CLUSTER else cluster.nodes.domain_of(target, key)
