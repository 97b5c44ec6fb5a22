"""How fast one run of the drain may go: a canary first, then ever more at once, and wave by wave."""

from collections.abc import Iterator

from rescheduler.core.execution.executor import Schedule
from rescheduler.core.model.pods import Pod
from simulations.executor.cluster import ModelCluster

_MOST_PER_SUCCESS = 3  # evictions that one Available replacement allows: in its own place, and two more


class Pace:
    """Make it as the run begins."""

    def __init__(self, schedule: Schedule, max_parallel: int, cluster: ModelCluster) -> None:
        self._wave_of = {node: number for number, wave in enumerate(schedule.waves) for node in wave}
        self._frees = {move.pod.uid: move.frees for move in schedule.moves}
        self._max_parallel, self._cluster = max_parallel, cluster
        self._available_at_first = self._ever_available()
        self._evicted: list[Pod] = []

    def faults_of_evicting(self, pod: Pod) -> Iterator[str]:
        """Take note of the eviction, and yield what it came too early for."""
        apps, wave = self._cluster.apps.values(), self._wave_of.get(self._node_freed_by(pod), 0)
        self._evicted.append(pod)
        existing = self._cluster.nodes.keys()
        leaving = (each for each in self._evicted if self._cluster.current(each) and each.node in existing)
        nodes = existing & set(map(self._node_freed_by, leaving))
        unfinished = nodes | existing & {each.node for running in apps for each in running.live}
        if any(self._wave_of.get(name, wave) < wave for name in unfinished):
            yield f"{pod.name} was evicted before its wave"
        if 0 < self._max_parallel < len(nodes):
            yield f"{len(nodes)} nodes are losing pods at once, which is past --max-parallel"
        if any(running.disturbed_at for running in apps):  # a workload that shrinks needs no replacement
            return
        proven = self._ever_available() - self._available_at_first
        if (count := sum(each.ready for each in self._evicted)) > 1 + _MOST_PER_SUCCESS * proven:
            yield f"{count} pods were evicted when only {proven} replacements had become Available"

    def _node_freed_by(self, pod: Pod) -> str:
        return self._frees.get(pod.uid, pod.node) or ""

    def _ever_available(self) -> int:
        return sum(len(each.proven) for each in self._cluster.apps.values())
