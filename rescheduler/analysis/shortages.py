"""The ordinary workloads that the loss of nodes leaves with fewer pods, once the scheduler has done what it can."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rescheduler.analysis.node_loss import Displaced, goes_with_its_node
from rescheduler.analysis.simulator import Step, preempted_in, victims_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import workload_name
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, why_not_judged


class Shortage(NamedTuple):
    workload: str
    had: int  # pods with a node
    left: int

    @property
    def is_down(self) -> bool:
        return not self.left

    @property
    def severity(self) -> tuple[float, int]:
        """A sort key that puts the worst first."""
        return self.left / self.had, self.left - self.had


class Census:
    """Counts each workload's pods before any loss. Jobs and DaemonSets are left out: no loss leaves them short."""

    def __init__(self, cluster: Cluster, policy: Policy, namespace: str | None) -> None:
        def counts(pod: Pod) -> bool:
            serves = not (pod.terminating or pod.spec.runs_once or goes_with_its_node(pod))
            is_ours = not (policy.is_critical(pod) or why_not_judged(pod, policy))
            return serves and is_ours and namespace in (None, pod.namespace)

        pods = [pod for pod in cluster.pods.values() if pod.node and counts(pod)]
        self.nodes = {pod.node for pod in pods}
        self._workloads = {pod.original.uid: workload_name(pod, cluster) for pod in pods}
        self._sizes = Counter(self._workloads.values())

    def shortages(self, displaced: Iterable[Displaced], steps: Iterable[Step]) -> tuple[Shortage, ...]:
        """Return the workloads that lack pods, worst first. The steps' victims and preempted pods count too."""
        taken = list(steps)
        lost = [each.pod for each in displaced if each.lands_on is None]
        lost += (each.pod for each in victims_of(taken) if each.lands_on is None)
        lost += (each.pod for each in preempted_in(taken) if each.lands_on is None)
        lacking = Counter(filter(None, map(self._workloads.get, {pod.original.uid for pod in lost})))
        found = (Shortage(name, self._sizes[name], self._sizes[name] - count) for name, count in lacking.items())
        return tuple(sorted(found, key=lambda each: (each.severity, each.workload)))
