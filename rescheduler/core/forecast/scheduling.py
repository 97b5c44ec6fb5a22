"""What kube-scheduler is likeliest to do by itself, for pods that no eviction of ours sends it."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import takewhile

from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.replacement import replacement_uid
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.forecast.aftermath import Chance
from rescheduler.core.forecast.arrival import Arrival
from rescheduler.core.forecast.future import Depth, Future
from rescheduler.core.forecast.placement import land
from rescheduler.core.forecast.recovery import running
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import queue_order, why_not_rescuable
from rescheduler.core.model.wording import counted
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Preempted
from rescheduler.core.plans.plan import Blocker, Outcome, Plan
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.preemption import KnownWays, could_preempt_at_all
from rescheduler.core.scheduler.scoring import best_nodes


def likeliest_node(pod: Pod, nodes: NodeSet, world: World) -> str:
    """Return the node that the scheduler would choose, of these on which the pod fits."""
    return best_nodes(pod, world.cluster, nodes, world.policy)[0].name


def schedule(pod: Pod, world: World, among: NodeSet = -1) -> str | None:
    """Bind a pod where there is room, and return its node. It then runs. Return None if it stays pending."""
    cluster = world.cluster
    cluster.put(pod)
    if why_not_rescuable(pod, world.policy):
        return None
    if node := land([pod], usable_nodes(cluster) & among, world)[pod.uid]:
        cluster.put(running(cluster.pods[pod.uid]))
    return node


def offer_room(node: str | None, pending: Iterable[Iterable[Pod]], world: World) -> list[Pod]:
    """Let pending pods take what has just been freed on a node. Return those that are bound.

    Each part of `pending` has pods of one spec, in the order of the queue.
    """
    state, bound = world.cluster.nodes.get(node), list[Pod]()

    def has_room(pod: Pod) -> bool:
        return bool(state and all(state.free.get(name, 0) >= amount for name, amount in pod.requests.items()))

    for pod in heapq.merge(*(takewhile(has_room, alike) for alike in pending), key=queue_order):
        if has_room(pod) and schedule(pod, world):
            bound.append(pod)
    return bound


def preemptions_for(pods: Sequence[Pod], world: World, known: KnownWays | None = None) -> list[Plan]:
    """Return a plan for each of these new pods that the scheduler binds, or none at all if it preempts for none.

    They arrive together, as a DaemonSet's pods do, so all of them go before the replacements of what they preempt.
    """
    cluster = world.cluster
    if not any(could_preempt_at_all(pod, cluster) for pod in pods):
        return []
    future = Future(world, Chance(), Depth.LIKELIEST, known_ways=known or KnownWays())
    with cluster.trial():
        future.play(Arrival(pod, When.AT_ONCE, pod.uid) for pod in pods)
        aftermath = future.aftermath({pod.uid for pod in pods})
    cascades: dict[str, list[Preempted]] = {pod.uid: [] for pod in pods}
    for each in aftermath.preempted:
        cascade = cascades[replacement_uid(each.pod)] = cascades[each.by.uid]
        cascade.append(each)
    plans = []
    for pod in pods if aftermath.preempted else ():
        preempted = tuple(cascades[pod.uid])
        if node := (aftermath.nodes or {}).get(pod.uid):
            plans.append(Plan.binding(pod, node, why_placed(node, preempted), preempted))
        elif preempted:
            reason = "no plan: the scheduler preempts for it on a node whose kubelet then refuses it"
            plans.append(
                Plan(Goal.room_for(pod), Outcome.BLOCKED, reason, blocker=Blocker.NO_NODE, preempted=preempted)
            )
    return plans


def why_placed(node: str, preempted: Sequence[Preempted]) -> str:
    """Sum up how the scheduler places a pod by itself, naming every budget that it breaks."""
    if not preempted:
        return f"it fits on {node} with no eviction"
    budgets = sorted({each.broken_budget for each in preempted if each.broken_budget})
    breaks = f", which breaks the budget{'s' * (len(budgets) > 1)} {', '.join(budgets)}" if budgets else ""
    return f"kube-scheduler makes room on {node} by itself, preempting {counted(len(preempted), 'pod')}{breaks}"
