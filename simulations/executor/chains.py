"""What one run must keep to while it makes room: whom it may evict, when, and which nodes stay held."""

from collections.abc import Iterator

from rescheduler.core.execution.executor import Schedule
from rescheduler.core.model.nodes import NO_SCHEDULE
from rescheduler.core.model.pods import Pod
from simulations.executor.cluster import ModelCluster


class Chains:
    """Make it as the run begins."""

    def __init__(self, schedule: Schedule, cluster: ModelCluster) -> None:
        self._cluster, self._planned = cluster, {move.pod.uid: move for move in schedule.moves}
        self._target = schedule.target.pod if schedule.target else None
        self._owed: dict[tuple[str, str], tuple[Pod, int]] = {}  # by node and UID: the pod, and its app's bindings

    def served_by(self, pod: Pod) -> Pod | None:
        """Return the pod for whose room the forecast has this one leave, if any."""
        move = self._planned.get(pod.uid)
        return (move.makes_room_for or self._target) if move else None

    def faults_of_evicting(self, pod: Pod, known_until: float) -> Iterator[str]:
        """Take note of the eviction, and yield what is wrong with it. What came after `known_until` is excused."""
        cluster, move = self._cluster, self._planned.get(pod.uid)
        if served := self.served_by(pod):
            in_need = [served, self._target or served]
            for each in in_need:
                if cluster.left_at.get((each.uid, each.node), known_until) < known_until:
                    yield f"{pod.name} was evicted when {each.name} needed no room any more"
            if pod.node in cluster.nodes and all(map(self._is_waiting, in_need)):
                if not any(taint.effect == NO_SCHEDULE for taint in cluster.nodes[pod.node].taints):
                    yield f"{pod.name} was evicted while {pod.node} was not held"
                self._owed[pod.node, served.uid] = served, cluster.app_of(served).bound
        if move and move.is_chained:
            makers = (each.pod for each in self._planned.values() if each.makes_room_for == move.pod)
            for maker in (each for each in makers if cluster.current(each) and each.node in cluster.nodes):
                yield f"{pod.name} was evicted before {maker.name} had left its room"

    def faults_while_running(self) -> Iterator[str]:
        """A node on which room has been made stays held until the pod, or its replacement, has a node."""
        if self._target and not self._is_waiting(self._target):
            return
        for (name, _), (pod, bound) in self._owed.items():
            running = self._cluster.app_of(pod)
            is_owed = running.bound == bound and not running.disturbed_at and name in self._cluster.nodes
            if is_owed and not self._cluster.nodes[name].taints:
                yield f"{name} was let go before {pod.name} had its room"

    def faults_of_success(self) -> Iterator[str]:
        if self._target and self._is_waiting(self._target):
            yield f"exit 0, with {self._target.name} not bound"

    def _is_waiting(self, pod: Pod) -> bool:
        """True until a pending pod is bound or deleted, or a running one is leaving."""
        return self._cluster.current(pod) is not None and (pod.uid, pod.node) not in self._cluster.left_at
