"""The other pending pods, as far as a plan must reckon with them."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from rescheduler.core.eviction.missing_pods import held_up_by_quotas
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.nodes import tolerates
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, queue_order
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.preemption import can_preempt, could_preempt_at_all
from rescheduler.core.scheduler.profile import conflict_keys, may_conflict, shape_of


def waiting_pods(cluster: Cluster, policy: Policy) -> Iterator[Pod]:
    """Yield the pending pods that kube-scheduler is trying to place. Its profiles share one queue."""
    for pod in cluster.pending.values():
        if _is_tried(pod, policy) and not pod.terminating:
            yield pod


def _is_tried(pod: Pod, policy: Policy) -> bool:
    return policy.is_for_kube_scheduler(pod) and not pod.spec.gates


def could_take_the_room(other: Pod, pod: Pod, cluster: Cluster, policy: Policy) -> bool:
    """True if `other` tolerates a hard hold, ignores a soft one, or could block the pod without taking its room."""
    return (
        tolerates(other.spec.tolerations, policy.hold_taint(pod))
        or (other.spec.priority > pod.spec.priority and policy.may_hold_softly(pod))
        or bool(conflict_keys(pod, other, cluster))
    )


class WaitingPods:
    """Sorts them for one plan. Each property must first be read outside any trial of a move.

    Thousands may be waiting after a zone is lost, so they are ruled out by spec if possible, and else by shape.
    """

    def __init__(self, goal: Goal, world: World, usable: NodeSet) -> None:
        self._placing, self._cluster, self._policy, self._usable = goal.place, world.cluster, world.policy, usable
        self._shapes: dict[int, list[list[Pod]]] = {}  # by the id of the spec
        self._above: dict[int, list[Pod]] = {}

    @cached_property
    def wanting_room(self) -> list[Pod]:
        """Those that some node would take if it had the room."""
        return self._taken_by(self._by_spec, lambda _: self._usable)

    @cached_property
    def with_room(self) -> list[Pod]:
        """Those that some node has the room for."""

        def nodes_for(pod: Pod) -> NodeSet:
            return self._usable & self._cluster.nodes.with_room(pod.spec.requests)

        return self._taken_by((pods for pods in self._by_spec if nodes_for(pods[0])), nodes_for)

    @cached_property
    def competitors(self) -> list[Pod]:
        """Those that could take the room that the plan frees for its pod."""
        (placing,) = self._placing

        def nodes_for(pod: Pod) -> NodeSet:
            return self._cluster.nodes.everyone * could_take_the_room(pod, placing, self._cluster, self._policy)

        suspects = (pods for pods in self._by_spec if may_conflict(placing.spec, pods[0].spec) or nodes_for(pods[0]))
        return self._taken_by(suspects, nodes_for)

    @cached_property
    def nominees(self) -> list[Pod]:
        """Those for which the scheduler is making room."""
        pods = (pod for pods in self._cluster.nominated.values() for pod in pods.values() if pod.spec.may_preempt)
        return sorted((pod for pod in pods if _is_tried(pod, self._policy) and self._is_waiting(pod)), key=queue_order)

    def above(self, priority: int) -> list[Pod]:
        """Return one of each shape of those with a higher priority, in the order of the scheduler's queue."""
        if priority not in self._above:
            shapes = self._by_shape(pods for pods in self._by_spec if pods[0].spec.priority > priority)
            self._above[priority] = [alike[0] for alike in shapes]
        return self._above[priority]

    def let_in_by(self, victims: Sequence[Pod]) -> list[Pod]:
        """Return the pods that do not exist yet, and may get the quota that these victims free."""
        namespaces, owners = {each.namespace for each in victims}, {each.owner for each in victims}
        return [pod for pod in self._held_up if pod.namespace in namespaces and pod.owner not in owners]

    @cached_property
    def _held_up(self) -> list[Pod]:
        return list(held_up_by_quotas(self._cluster))

    def held_back_by(self, victims: Sequence[Pod], target: NodeState) -> list[list[Pod]]:
        """Return, by shape, those that cannot preempt on the target now, but might once these victims are gone.

        A victim of lower priority on that node holds nobody back, since the pod could have preempted it too.
        """
        top = max((each.spec.priority if each.node == target.name else math.inf for each in victims), default=-math.inf)
        shapes = self._by_shape(pods for pods in self._preemptors if pods[0].spec.priority <= top)
        return [alike for alike in shapes if not (alike[0].nominated_node or self.can_preempt_on(alike[0], target))]

    def can_preempt_on(self, pod: Pod, state: NodeState) -> bool:
        """True if the pod does not fit on the node now, and the scheduler could preempt there for it."""
        fit = Fit(pod, self._cluster, self._policy.taint_key, state.bit)
        return not fit.nodes() and can_preempt(pod, fit, state)

    @cached_property
    def _by_spec(self) -> list[Sequence[Pod]]:
        """These still have the pods to place, and those that are terminating."""
        return [pods for pods in self._cluster.pending_by_spec if _is_tried(pods[0], self._policy)]

    def _is_waiting(self, pod: Pod) -> bool:
        return not pod.terminating and all(pod.uid != each.uid for each in self._placing)

    @cached_property
    def _preemptors(self) -> list[Sequence[Pod]]:
        return [pods for pods in self._by_spec if could_preempt_at_all(pods[0], self._cluster)]

    def _by_shape(self, by_spec: Iterable[Sequence[Pod]]) -> list[list[Pod]]:
        """Split the groups by shape, and put each nominee in one of its own. All is in the order of the queue."""
        shapes: list[list[Pod]] = []
        for pods in by_spec:
            if (key := id(pods[0].spec)) not in self._shapes:
                by_shape: dict[Hashable, list[Pod]] = {}
                for pod in filter(self._is_waiting, pods):
                    by_shape.setdefault((shape_of(pod), pod.nominated_node and pod.uid), []).append(pod)
                self._shapes[key] = list(by_shape.values())
            shapes += self._shapes[key]
        return sorted(shapes, key=lambda alike: queue_order(alike[0]))

    def _taken_by(self, by_spec: Iterable[Sequence[Pod]], nodes_for: Callable[[Pod], NodeSet]) -> list[Pod]:
        """Return those that one of their `nodes_for` might take, in the order of the scheduler's queue."""
        found: list[Pod] = []
        for alike in self._by_shape(by_spec):
            if (nodes := nodes_for(alike[0])) and Fit(alike[0], self._cluster, self._policy.taint_key, nodes).curable():
                found += alike
        return sorted(found, key=queue_order)
