"""Where the model's scheduler may bind a pod. It never preempts."""

from collections import Counter
from collections.abc import Iterable, Mapping

from rescheduler.core.model.nodes import NO_SCHEDULE, Node, tolerates
from rescheduler.core.model.pods import Pod


def best_nodes(pod: Pod, nodes: Mapping[str, Node], pods: Iterable[Pod], *, is_scored: bool) -> list[str]:
    """Return the nodes that take the pod, and one with a soft taint only if no other does.

    If it `is_scored`, only the least allocated of them.
    """
    used = Counter[str | None]()
    for each in pods:
        used[each.node] += each.requests["cpu"]
    costs = {}
    for name, node in nodes.items():
        effects = {taint.effect for taint in node.taints if not tolerates(pod.spec.tolerations, taint)}
        share = (used[name] + pod.requests["cpu"]) / node.allocatable["cpu"]
        if share <= 1 and NO_SCHEDULE not in effects:
            costs[name] = len(effects), share * is_scored
    return [name for name, cost in costs.items() if cost == min(costs.values())]
