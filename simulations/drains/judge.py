"""Judges a real drain by the API server's account of it, and by what its forecast said."""

from collections import Counter

from simulations.control_plane import ControlPlane
from simulations.drains.cases import Case
from simulations.objects import Json
from simulations.outages import Outage, outages
from simulations.outcomes.disruptions import PREEMPTED, disruption_reason
from simulations.outcomes.workloads import workload_name
from simulations.readiness import Readiness, Record
from simulations.safety import broken_budgets, key_of

_EXIT_SECONDS = 5.0  # between a drain's last look at the pods and the end of its process


class Judge:
    """One case's judge. Make it before the drain begins, while the pods that the forecast names are still there."""

    def __init__(self, plane: ControlPlane, readiness: Readiness, case: Case, forecast: Json) -> None:
        self._plane, self._readiness, self._case, self._prefix = plane, readiness, case, case.scenario.prefix
        nodes = forecast["nodes"]
        self.blockers = tuple(sorted({each["rule"] for node in nodes for each in node["blockers"]}))
        self._said_to_go_down = {name for node in nodes for name in node["goesDown"]}
        pods = self._pods()
        if self.blockers:
            lost = {key_of(pod) for pod in pods if "ownerReferences" not in pod["metadata"]}
        else:
            lost = {move["pod"] for node in nodes for move in node["moves"] if not move["landsOn"]}
        self._not_to_land = Counter(readiness.workload_of(pod) for pod in pods if key_of(pod) in lost)

    def faults_of_ours(self, exit_code: int, *, was_cut_short: bool) -> list[str]:
        """Return what `rescheduler drain` did wrong. Call it as soon as that has exited."""
        failing = {pod["metadata"]["uid"] for pod in self._own(self._plane.kubelet.failing)}
        faults = self.unfinished() if exit_code == 0 else []
        if exit_code == 0 and failing - self._ever_ready():
            faults.append("it exits 0, although a replacement failed")
        if exit_code and not (exit_code == 1 and (failing or was_cut_short)):
            faults.append(f"it exits {exit_code}")
        services = (each for each in self.outages() if not each.workload.startswith("Job "))
        untold = (each for each in services if each.had > 1 and not (each.was_foretold or each.by_a_crash))
        return [*faults, *map(str, untold), *self.harm()]

    def unfinished(self) -> list[str]:
        """Return the workloads that are not whole, and the pods that are still on the nodes."""
        records = self._readiness.records(self._prefix).items()
        lacking = {name: _lacks(record) - self._not_to_land[name] for name, record in records}
        left = (pod["metadata"]["name"] for pod in self._pods() if pod["spec"].get("nodeName") in self._case.nodes)
        return [
            *(f"{name} lacks {count} Ready" for name, count in lacking.items() if count > 0),
            *(f"{name} is left" for name in left if workload_name(name) != "agent"),
        ]

    def harm(self) -> list[str]:
        """Return the budgets that were broken, and the protected pods that were preempted."""
        removed = self._own(self._plane.removed)
        preempted = (pod["metadata"]["name"] for pod in removed if disruption_reason(pod) == PREEMPTED)
        return broken_budgets(self._plane, removed) + [
            f"{name} was preempted, although {why}"
            for name in preempted
            if (why := self._case.scenario.workload_of(name).protected)
        ]

    def outages(self) -> list[Outage]:
        return outages(self._readiness.records(self._prefix), lambda name, _: name in self._said_to_go_down)

    def _ever_ready(self) -> set[str]:
        records = self._readiness.records(self._prefix).values()
        return {uid for record in records for change in record.changes for uid in change.ready}

    def _own(self, pods: list[Json]) -> list[Json]:
        return [pod for pod in pods if pod["metadata"]["namespace"].startswith(self._prefix)]

    def _pods(self) -> list[Json]:
        """Return the case's pods that have not finished. One that is terminating is still on its node."""
        pods = (pod for namespace in self._case.scenario.namespaces for pod in self._plane.items("Pod", namespace))
        return [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]


def _lacks(record: Record) -> int:
    """Return how many fewer Ready pods there are than at first. One that crashed too late to be seen is no lack."""
    late = (each for each in record.changes if each.is_crash and each.at > record.until - _EXIT_SECONDS)
    return len(record.at_first) - len(record.at_last | {each.pod["metadata"]["uid"] for each in late})
