"""Simulates a rollout, following the workload's strategy. A placed pod is taken to become Ready."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from rescheduler.analysis.node_loss import node_of_daemon
from rescheduler.analysis.simulator import Simulator, Step, preempted_in
from rescheduler.analysis.workloads import another_replica, next_revision
from rescheduler.core.forecast.recovery import recover
from rescheduler.core.forecast.scheduling import offer_room
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import pods_of
from rescheduler.core.model.nodes import PREFER_NO_SCHEDULE, tolerates
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import Resources
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.plan import Plan


@dataclass(frozen=True, slots=True)
class Rollout:
    """The result of a rollout: a step for each new pod that was tried, and how many new pods were wanted."""

    steps: tuple[Step, ...]
    wanted: int

    @property
    def replaced(self) -> int:
        return sum(not step.blocked for step in self.steps)

    @property
    def blocked(self) -> Plan | None:
        """The first new pod that has no place, even after a rescue."""
        return next((step.plan for step in self.steps if step.blocked), None)

    @property
    def is_judged(self) -> bool:
        return all(step.is_judged for step in self.steps)

    @property
    def harm(self) -> str | None:
        """Why we would not have evicted a pod that the scheduler preempts for the rollout, as a clause."""
        return next((each.harm.detail for each in preempted_in(self.steps) if each.harm), None)


def roll_out(
    workload: Workload, cluster: Cluster, policy: Policy, now: float, requests: Resources | None = None
) -> Rollout:
    """Simulate a rollout of the workload, with a new pod's `requests` if they are to change.

    New pods are modelled on the present ones, so a workload that has none completes at once. The cluster is left as it
    was.
    """
    with Simulator(cluster, policy, now).trial() as simulator:
        return roll_present_pods(simulator, workload, pods_of(workload, cluster), requests)


def roll_present_pods(
    simulator: Simulator, workload: Workload, old: Sequence[Pod], requests: Resources | None
) -> Rollout:
    """Replace the `old` pods by a next revision that is modelled on them, with `requests` if those are given."""
    cluster = simulator.cluster
    if workload.kind == "DaemonSet":
        old = [pod for pod in old if _would_be_made_again(pod, cluster)]
    models = _in_order_of_removal(old)[::-1][: workload.replicas]
    if models and workload.kind not in ("DaemonSet", "StatefulSet"):
        missing = range(len(models), workload.replicas or 0)
        models += [another_replica(workload, models[0], cluster, number + 1) for number in missing]
    return roll(simulator, workload, old, [next_revision(pod, cluster, requests) for pod in reversed(models)])


def _would_be_made_again(agent: Pod, cluster: Cluster) -> bool:
    """True if a rollout would replace this DaemonSet pod.

    A DaemonSet makes no pod under a taint that it does not tolerate, and a node that is down takes none.
    """
    state = cluster.nodes.get(node_of_daemon(agent))
    if state is None or not state.node.ready:
        return False
    return all(
        each.effect == PREFER_NO_SCHEDULE or tolerates(agent.spec.tolerations, each) for each in state.node.taints
    )


def roll(simulator: Simulator, workload: Workload, old: Sequence[Pod], new: Sequence[Pod]) -> Rollout:
    """Replace the `old` pods by the `new`, which are not in the cluster yet, following the workload's strategy."""
    steps: list[Step] = []
    if workload.kind == "DaemonSet":
        # A real rollout would stall at the first few nodes that fail. Going on shows all that would.
        surge = min(1, workload.max_surge)
        for going, coming in _paired(old, new, lambda pod: node_of_daemon(pod) or ""):
            steps += _replace_pods(simulator, going, coming, surge, unavailable=1 - surge)
    elif workload.kind == "StatefulSet":
        for going, coming in reversed(_paired(old, new, lambda pod: pod.original.name)):
            steps += _replace_pods(simulator, going, coming, surge=0, unavailable=1)
            if steps and steps[-1].blocked:
                break
    else:
        unavailable = workload.max_unavailable or int(not workload.max_surge)
        steps = _replace_pods(simulator, _in_order_of_removal(old), list(new), workload.max_surge, unavailable)
    return Rollout(tuple(steps), len(new))


def _paired(old: Sequence[Pod], new: Sequence[Pod], key: Callable[[Pod], str]) -> list[tuple[list[Pod], list[Pod]]]:
    """Pair the old and new pods that have the same key. Shorter keys come first, so ordinals sort as numbers."""
    pairs: dict[str, tuple[list[Pod], list[Pod]]] = {}
    for side, pods in enumerate((old, new)):
        for pod in pods:
            pairs.setdefault(key(pod), ([], []))[side].append(pod)
    return [pairs[name] for name in sorted(pairs, key=lambda name: (len(name), name))]


def _in_order_of_removal(pods: Sequence[Pod]) -> list[Pod]:
    """Sort pods in the order in which a ReplicaSet removes them.

    That is the unplaced, the unready, those that share a node with most siblings, and then the newest.
    """
    siblings = Counter(pod.node for pod in pods)
    return sorted(
        pods, key=lambda pod: (_is_available(pod), bool(pod.node), -siblings[pod.node], -pod.created, pod.name)
    )


def _is_available(pod: Pod) -> bool:
    return pod.node is not None and pod.ready


def _replace_pods(simulator: Simulator, old: list[Pod], unmade: list[Pod], surge: int, unavailable: int) -> list[Step]:
    """Remove old pods and place new ones, as far as `surge` and `unavailable` allow, until done or stalled."""
    replicas = len(unmade)
    placed: list[Step] = []
    stuck: list[Step] = []
    while True:
        freed = []
        while old and (not _is_available(old[0]) or len(old) + len(placed) > replicas - unavailable):
            freed.append(old.pop(0))
            simulator.delete(freed[-1])
        if not surge:  # the new pod is made only once the old one is gone, so others see the room first
            for pod in freed:
                ordinary = (
                    filterfalse(simulator.policy.is_critical, each) for each in simulator.cluster.pending_by_spec
                )
                offer_room(pod.node, ordinary, simulator.world)
        room = max(0, replicas + surge - len(old) - len(placed) - len(stuck))
        made, unmade = unmade[:room], unmade[room:]
        turns = (*(step.plan.pod for step in stuck), *made)
        batch = [simulator.create(pod) or simulator.place(pod) for pod in turns]
        stuck = [step for step in batch if step.blocked]
        if len(stuck) == len(batch) and not freed:
            return placed + stuck
        for step in batch:
            if not step.blocked:
                recover(step.plan, simulator.world)
                placed.append(step)
