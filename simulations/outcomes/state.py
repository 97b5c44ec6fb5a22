"""One scenario at one moment, as the API server and the controller's audit log show it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from simulations.control_plane import ControlPlane
from simulations.objects import Json, has_condition
from simulations.outcomes.scenario import Scenario
from simulations.outcomes.set_up import millicores
from simulations.outcomes.workloads import Workload, workload_name

_FOR_GOOD = ("must specify", "usage per", "must be less than or equal", "violates PodSecurity", "denied request")


@dataclass(frozen=True)
class State:
    scenario: Scenario
    objects: list[Json]
    removed: list[Json]  # pods as they were when they began to terminate, in that order
    records: list[Json]
    failing: frozenset[str]  # the UIDs of the pods that the kubelet will never start for good

    def of_kind(self, kind: str) -> list[Json]:
        return [each for each in self.objects if each["kind"] == kind]

    def pods_of(self, workload: Workload) -> list[Json]:
        """Return its pods that are neither terminating nor finished."""
        return [
            pod
            for pod in self.of_kind("Pod")
            if workload_name(pod["metadata"]["name"]) == workload.name
            and "deletionTimestamp" not in pod["metadata"]
            and pod["status"]["phase"] in ("Pending", "Running")
        ]

    def last_record(self, critical: Json) -> Json:
        """Return the controller's latest decision about this pod, which is empty if it has made none."""
        about = (each for each in reversed(self.records) if each.get("podUid") == critical["metadata"]["uid"])
        return next((each for each in about if each["record"] not in ("landing", "preempted", "rejected")), {})

    def waits_for_a_failing_pod(self, workload: Workload, pod_name: str) -> bool:
        """True if it is an ordered StatefulSet that cannot make this pod, since one of a lower ordinal fails."""
        failing = (pod for pod in self.pods_of(workload) if pod["metadata"]["uid"] in self.failing)
        return workload.is_ordered and any(_ordinal(pod["metadata"]["name"]) < _ordinal(pod_name) for pod in failing)

    def awaits_a_failing_pod(self, critical: Json) -> bool:
        """True if its rescue waits for a victim's peer while an ordered StatefulSet has a pod that fails to start.

        No timeout of ours ends that wait. It lasts until the pod no longer passes for starting, after five minutes.
        """
        ordered = (pod for each in self.scenario.residents if each.is_ordered for pod in self.pods_of(each))
        is_failing = any(pod["metadata"]["uid"] in self.failing for pod in ordered)
        return is_failing and self.last_record(critical).get("waitsFor") == "replacement"

    def has_failed(self, workload: Workload) -> bool:
        """True if it is a Job that has failed for good, or has an index that did."""
        return any(
            has_condition(job, "Failed") or has_condition(job, "FailureTarget") or job["status"].get("failedIndexes")
            for job in self._job(workload)
        )

    def why_no_new_pod(self, workload: Workload) -> str | None:
        """Return what keeps a workload that lacks a pod from making it, or None if that is only a matter of time."""
        pods = self.pods_of(workload)
        if workload.kind == "Pod":
            return "it has no controller"
        if self.has_failed(workload):
            return "its Job has failed"
        if any(
            len(pods) + job["status"].get("succeeded", 0) >= len(workload.millicores) for job in self._job(workload)
        ):
            return "its Job took the pod for completed"
        size = workload.millicores[0]
        if workload.kind == "StatefulSet":
            by_ordinal = {_ordinal(pod["metadata"]["name"]): pod for pod in pods}
            ordinal = min(set(range(len(pods) + 1)) - set(by_ordinal))
            size = workload.millicores[ordinal]
            if workload.is_ordered and not all(has_condition(by_ordinal[lower], "Ready") for lower in range(ordinal)):
                return "its StatefulSet waits for a lower ordinal"
        for event in (each for each in self.of_kind("Event") if each["reason"] == "FailedCreate"):
            is_its_own = workload_name(event["involvedObject"]["name"]) == workload.name
            if is_its_own and any(words in event["message"] for words in _FOR_GOOD):
                return f"admission refuses the pod: {event['message']}"
        needs = {"pods": millicores("1"), "requests.cpu": size}
        for quota in self.of_kind("ResourceQuota"):
            if quota["metadata"]["namespace"] == workload.namespace:
                for resource, hard in quota["status"]["hard"].items():
                    used = quota["status"]["used"][resource]
                    if resource in needs and millicores(used) + needs[resource] > millicores(hard):
                        return "its quota refuses the pod"
        return None

    def _job(self, workload: Workload) -> list[Json]:
        return [job for job in self.of_kind("Job") if job["metadata"]["name"] == workload.name]


def _ordinal(pod_name: str) -> int:
    return int(pod_name.rpartition("-")[2])


def read_states(
    plane: ControlPlane, scenarios: Sequence[Scenario], kinds: Iterable[str], records: Sequence[Json]
) -> list[State]:
    """List these kinds, and of Events only preemptions and refusals, and deal everything out to its scenario."""
    wanted: dict[str, list[str | None]] = {"Event": ["reason=Preempted", "reason=FailedCreate"]}
    listed = [each for kind in kinds for only in wanted.get(kind, [None]) for each in plane.items(kind, fields=only)]
    removed = plane.removed
    failing = frozenset(pod["metadata"]["uid"] for pod in plane.kubelet.failing)

    def within(scenario: Scenario, among: list[Json]) -> list[Json]:
        prefix = scenario.prefix
        return [
            each for each in among if each["metadata"].get("namespace", each["metadata"]["name"]).startswith(prefix)
        ]

    return [
        State(
            each,
            within(each, listed),
            within(each, removed),
            [record for record in records if record.get("pod", "").startswith(each.prefix)],
            failing,
        )
        for each in scenarios
    ]
