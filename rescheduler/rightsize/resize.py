"""Makes the advised changes in a snapshot, and says which of them it has no room for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from rescheduler.analysis.workloads import next_revision
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.forecast.scheduling import likeliest_node
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.pods import Pod, PodSpec
from rescheduler.core.model.resources import ONE_POD, Resources, size_of
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.fit import Fit
from rescheduler.sizing.advice import WorkloadAdvice
from rescheduler.sizing.inventory import SIZED, WorkloadId, occupied_by


def match_pods(workloads: Iterable[WorkloadAdvice], cluster: Cluster) -> dict[WorkloadId, list[Pod]]:
    """Return each workload's pods in the snapshot.

    They are matched by name where Prometheus knows the pod, and by owner where the snapshot is older or newer.
    """
    by_name = {(each.workload.id.namespace, pod): each.workload.id for each in workloads for pod in each.workload.pods}
    known = set(by_name.values())
    matched: dict[WorkloadId, list[Pod]] = {}
    for pod in cluster.pods.values():
        owner = cluster.top_owner(pod)
        workload = by_name.get((pod.namespace, pod.name)) or (
            owner and WorkloadId(pod.namespace, owner.kind, owner.name)
        )
        if workload and workload in known and not pod.terminating:
            matched.setdefault(workload, []).append(pod)
    return matched


class Resize:
    """One workload's change, as it applies to a whole pod's requests."""

    def __init__(self, advice: WorkloadAdvice, pods: Sequence[Pod]) -> None:
        self.id, self.pods = advice.workload.id, pods
        before, after = occupied_by(advice.workload.containers), occupied_by(advice.resized)
        changed = {name for container in advice.containers for name in container.changes}
        self._totals = {name: (before.get(name, 0), after.get(name, 0)) for name in changed}

    def requests(self, old: Resources) -> Resources:
        """Return a pod's requests after the change.

        A pod that asks for more than its containers do (overhead, pod-level requests) keeps the difference.
        """
        new = {name: after + max(old.get(name, 0) - before, 0) for name, (before, after) in self._totals.items()}
        return FrozenMap({name: amount for name, amount in {**old, **new}.items() if amount})

    def spec(self, old: PodSpec) -> PodSpec:
        return replace(old, requests=self.requests(old.requests))

    def grows(self, pod: Pod) -> list[str]:
        """Return the resources of which the pod would request more."""
        new = self.requests(pod.spec.requests)
        return [name for name in SIZED if new.get(name, 0) > pod.requests.get(name, 0)]


def too_large(resize: Resize, cluster: Cluster) -> Resources | None:
    """Return the new requests if no node that the pod may use could hold them, even beside DaemonSets' pods alone."""
    # Pods that share a spec share the answer. One that runs and does not grow has shown that it fits.
    for pod in {pod.spec: pod for pod in resize.pods if pod.node is None or resize.grows(pod)}.values():
        requests = resize.requests(pod.spec.requests)
        smallest = next_revision(pod, cluster, ONE_POD)
        allowed = Fit(smallest, cluster).curable()
        if allowed and not any(_could_hold(state, pod, requests) for state in cluster.nodes.states(allowed)):
            return requests
    return None


def _could_hold(state: NodeState, pod: Pod, requests: Resources) -> bool:
    agents = [each for each in state.pods.values() if each.owner and each.owner.kind == "DaemonSet"]
    others = [each for each in agents if each.owner != pod.owner]
    return all(
        requests.get(name, 0) + sum(each.requests.get(name, 0) for each in others)
        <= state.node.allocatable.get(name, 0)
        for name in SIZED
    )


def carry_out(resizes: Sequence[Resize], world: World) -> Mapping[WorkloadId, int]:
    """Make the changes in the cluster, and return how many of each workload's pods then have no place.

    Pods keep their nodes unless they outgrow them.
    """
    cluster = world.cluster
    for resize in resizes:
        for owner in {each.uid: each for pod in resize.pods for each in cluster.owners_of(pod)}.values():
            cluster.put(_with_resized_template(owner, resize))
        for pod in resize.pods:
            cluster.put(replace(pod, spec=resize.spec(pod.spec), resized=None))
    unplaced: dict[WorkloadId, int] = {}
    for workload, pod in sorted(
        _outgrown(resizes, cluster), key=lambda pair: (-size_of(pair[1].requests), pair[1].key)
    ):
        if nodes := Fit(pod, cluster).nodes() & usable_nodes(cluster):
            cluster.put(replace(pod, node=likeliest_node(pod, nodes, world), unschedulable_since=None))
        else:
            cluster.put(pod)
            unplaced[workload] = unplaced.get(workload, 0) + 1
    return unplaced


def _with_resized_template(owner: Workload, resize: Resize) -> Workload:
    template = owner.template
    return replace(owner, template=template and replace(template, spec=resize.spec(template.spec)))


def _outgrown(resizes: Sequence[Resize], cluster: Cluster) -> Iterator[tuple[WorkloadId, Pod]]:
    """Take grown pods off overfull nodes, a DaemonSet's last, and yield their pending successors."""
    for resize in sorted(resizes, key=lambda each: (each.id.kind == "DaemonSet", each.id)):
        for pod in sorted(resize.pods, key=lambda each: each.name):
            state = cluster.nodes.get(pod.node)
            if state and any(state.free.get(name, 0) < 0 for name in resize.grows(pod)):
                successor = next_revision(cluster.pods[pod.uid], cluster)
                cluster.remove(Pod, pod.uid)
                # With its old marks: by the time of any rescue it will be a real pod, which may be evicted.
                yield resize.id, replace(successor, name=pod.name, marks=pod.marks, unschedulable_since=pod.created)
