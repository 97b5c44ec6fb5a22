"""How long a plan takes, and whether the room that it waits for is worth the wait."""

from collections.abc import Container, Iterable

from rescheduler.core.eviction.departures import time_to_leave
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.plan import Plan


def longest_wait(plan: Plan, policy: Policy, now: float) -> float:
    """Return how many seconds the pods in the plan's way may take to leave."""
    return min(max(_time_to_evict(plan, policy), _time_awaited(plan, now)), policy.pod_scheduled_timeout)


def long_wait(plan: Plan, cluster: Cluster, policy: Policy, now: float, evicted_for_it: Container[str]) -> float | None:
    """Return the seconds for which the plan waits for terminating pods, if that is worth looking for a quicker one."""
    seconds = _time_awaited(plan, now)
    is_long = seconds > _time_to_evict(plan, policy) + policy.patience
    return seconds if is_long and not awaits_its_own_room(plan, cluster, policy, evicted_for_it) else None


def awaits_its_own_room(plan: Plan, cluster: Cluster, policy: Policy, evicted_for_it: Container[str]) -> bool:
    """True if it waits for a pod that was evicted or preempted for it. Going elsewhere would make that vain."""

    def is_for_it(leaving: Pod) -> bool:
        taints = state.node.taints if (state := cluster.nodes.get(leaving.node)) else ()
        return (
            leaving.uid in evicted_for_it
            or any((taint.key, taint.value) == (policy.taint_key, plan.pod.uid) for taint in taints)
            or (Mark.PREEMPTED in leaving.marks and leaving.node == plan.pod.nominated_node)
        )

    return any(map(is_for_it, plan.awaits))


def _time_awaited(plan: Plan, now: float) -> float:
    return max((time_to_leave(pod, now) for pod in plan.awaits), default=0.0)


def _time_to_evict(plan: Plan, policy: Policy) -> float:
    """Return how long the victims may take to leave, with those of a chain that the others must wait for."""
    own = time_to_evict((each.pod for each in plan.moves if not each.makes_room_for), policy)
    first = {uid for each in plan.moves for uid in each.after}
    return own + time_to_evict(
        (each.pod for each in plan.moves if each.makes_room_for and each.pod.uid in first), policy
    )


def time_to_evict(victims: Iterable[Pod], policy: Policy) -> float:
    """Return how long the slowest may take to leave. A migration takes as long as the memory takes to copy."""
    limit = policy.pod_scheduled_timeout
    return max((limit if Mark.MACHINE in pod.marks else policy.grace_period_of(pod) for pod in victims), default=0.0)
