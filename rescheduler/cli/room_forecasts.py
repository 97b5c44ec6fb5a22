"""The pods that `make-room` is asked about, and its forecast for them. It needs no cluster."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from rescheduler.analysis.changes import Case
from rescheduler.analysis.explain import Diagnosis, diagnose
from rescheduler.analysis.make_room import forecast_room
from rescheduler.analysis.problems import WorkloadName
from rescheduler.analysis.simulator import Simulator, Step
from rescheduler.analysis.what_if import AS_IT_IS
from rescheduler.cli.console import working
from rescheduler.cli.subjects import no_such_pod, pod_key_in, workload_named
from rescheduler.core.eviction.groups import group_key, members_of
from rescheduler.core.eviction.missing_pods import pods_lacking
from rescheduler.core.forecast.apply import apply
from rescheduler.core.forecast.recovery import recover
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, queue_order, why_not_judged
from rescheduler.errors import BadInput
from rescheduler.schema.settings.drain import MoveSettings

if TYPE_CHECKING:
    from rescheduler.drain.journal import DrainResult
    from rescheduler.snapshots.snapshot import Snapshot


class Asked(NamedTuple):
    name: str  # of the pod or workload
    workload: WorkloadName  # the topmost
    pending: list[Pod]  # in the order of the queue
    node: str | None = None  # of a pod that has one
    is_a_workload: bool = False

    def later_pods(self, known: Container[str], cluster: Cluster) -> tuple[list[Pod], bool]:
        """Return the workload's new pending pods, and whether it lacks more. A Job's are left out, being endless."""
        pods = [pod for pod in cluster.pods.values() if not pod.spec.runs_once and self.workload.has(pod, cluster)]
        new = (pod for pod in pods if not (pod.node or pod.terminating or pod.uid in known))
        controllers = filter(None, {controller_of(pod, cluster) for pod in pods})
        return sorted(new, key=queue_order), any(pods_lacking(each, cluster) for each in controllers)


@dataclass
class Room:
    """What `make-room` would do, or has done."""

    asked: Asked
    steps: list[Step] = field(default_factory=list)
    why_not: Diagnosis | None = None  # of the first pod that has no plan
    is_real: bool = False
    placed: list[Pod] = field(default_factory=list)  # or that would be
    results: list["DrainResult"] = field(default_factory=list)
    stopped_because: str | None = None
    was_interrupted: bool = False

    @property
    def succeeded(self) -> bool:
        is_tidy = all(each.is_tidy for each in self.results)
        return len(self.placed) == len(self.asked.pending) and not self.stopped_because and is_tidy


def pods_asked_for(argument: str, namespace: str | None, cluster: Cluster, policy: Policy) -> Asked:
    """Return what the argument names. Raise `BadInput` if that is nothing, or a pod whose place we cannot foresee."""
    if workload := workload_named(argument, namespace, cluster, AS_IT_IS):
        pods = [pod for pod in cluster.pods.values() if workload.has(pod, cluster) and not pod.terminating]
        name, node = str(workload), None
    else:
        name = pod_key_in(argument, namespace, cluster, AS_IT_IS)
        if not (pods := [pod for pod in cluster.pods.values() if pod.key == name]):
            raise no_such_pod(name, [pod.key for pod in {**cluster.pending, **cluster.pods}.values()])
        node = pods[0].node
    unbound = {group_key(pod): pod for pod in pods if pod.node is None}.values()
    with_their_groups = (each for pod in unbound for each in (pod, *members_of(pod, cluster)))
    pending = sorted((pod for pod in with_their_groups if pod.node is None), key=queue_order)
    for pod in pending:
        if why := why_not_judged(pod, policy):
            raise BadInput(f"no room can be made for {pod.key}: {why}, so we cannot say where it would be placed")
    topmost = WorkloadName.of(pods[0], cluster) if pods or not workload else workload
    return Asked(name, topmost, pending, node, is_a_workload=bool(workload))


@dataclass(frozen=True)
class RoomForecaster:
    settings: MoveSettings
    policy: Policy
    refused: set[str] = field(default_factory=set)  # UIDs of the pods whose eviction a dry run has shown to be refused

    def simulator(self, snapshot: "Snapshot") -> Simulator:
        terms = replace(self.settings.terms(), refused=frozenset(self.refused))
        return Simulator(snapshot.cluster, self.policy, snapshot.now).for_make_room(terms, self.policy)

    def forecast(self, asked: Asked, snapshot: "Snapshot") -> Room:
        return self.explained(asked, self.steps(asked.pending, snapshot), snapshot)

    @working("Planning")
    def steps(self, pods: Iterable[Pod], snapshot: "Snapshot", earlier: Sequence[Step] = ()) -> list[Step]:
        return forecast_room(pods, self.simulator(snapshot).after(earlier))

    @working("Looking for remedies")
    def explained(self, asked: Asked, steps: list[Step], snapshot: "Snapshot", earlier: Sequence[Step] = ()) -> Room:
        """Return the forecast that has these steps, with why the first blocked pod is so once the others are placed.

        The `earlier` steps have been carried out already, and the snapshot shows that.
        """
        room = Room(asked, steps, placed=[pod for step in steps if not step.blocked for pod in step.plan.goal.place])
        with self.simulator(snapshot).trial() as simulator:
            for index, step in enumerate(steps):
                if step.blocked:
                    room.why_not = diagnose(Case(step.plan.pod, simulator.after([*earlier, *steps[:index]])), ())
                    break
                apply(step.plan, simulator.world)
                recover(step.plan, simulator.world)
        return room
