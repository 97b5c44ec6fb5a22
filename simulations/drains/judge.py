"""Judges a real drain by the API server's account of it, and by what its forecast said."""

from collections import Counter
from collections.abc import Iterator

from simulations.control_plane import ControlPlane
from simulations.drains.cases import Case
from simulations.drains.order import out_of_wave, without_a_canary
from simulations.objects import Json
from simulations.outages import Outage, hasty_removals, outages
from simulations.outcomes.disruptions import EVICTED, PREEMPTED, disruption_reason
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
        self._waves = forecast["waves"]
        self._awaited = {move["pod"] for node in nodes for move in node["moves"] if move["waitsFor"] == "completion"}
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
        if exit_code and not (exit_code == 1 and (failing or was_cut_short or self._only_jobs_are_left())):
            faults.append(f"it exits {exit_code}")
        faults += (str(each) for each in self.outages() if not (each.was_foretold or each.by_a_crash))
        evicted = [pod for pod in self._own(self._plane.removed) if disruption_reason(pod) == EVICTED]
        records = self._readiness.records(self._prefix)
        return [
            *faults,
            *self._hasty(evicted, records),
            *self._jobs_cut_short(evicted),
            *out_of_wave(evicted, self._waves),
            *without_a_canary(evicted, records),
            *self.harm(),
        ]

    def unfinished(self) -> list[str]:
        """Return the workloads that are not whole, and the pods that are still on the nodes."""
        records = self._readiness.records(self._prefix).items()
        lacking = {name: _lacks(record) - self._not_to_land[name] for name, record in records}
        return [
            *(f"{name} lacks {count} Ready" for name, count in lacking.items() if count > 0),
            *(f"{pod['metadata']['name']} is left" for pod in self._left()),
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

    def _left(self) -> list[Json]:
        on_the_nodes = (pod for pod in self._pods() if pod["spec"].get("nodeName") in self._case.nodes)
        return [pod for pod in on_the_nodes if workload_name(pod["metadata"]["name"]) != "agent"]

    def _only_jobs_are_left(self) -> bool:
        """True if the drain has moved all but the Jobs that it said it would wait for."""
        return bool(self._awaited) and set(map(key_of, self._left())) == self._awaited

    def _hasty(self, evicted: list[Json], records: dict[str, Record]) -> Iterator[str]:
        uids = {pod["metadata"]["uid"] for pod in evicted}
        for name in sorted(records.keys() - self._said_to_go_down):
            min_ready = self._case.scenario.workload_of(name.rpartition("/")[2]).min_ready
            hasty = (pod for pod in hasty_removals(records[name], min_ready) if pod["metadata"]["uid"] in uids)
            yield from (f"{key_of(pod)} went while no other pod was Available" for pod in hasty)

    def _jobs_cut_short(self, evicted: list[Json]) -> Iterator[str]:
        for pod in evicted if self._case.spares_jobs else ():
            workload = self._case.scenario.workload_of(pod["metadata"]["name"])
            if workload.kind == "Job" and not workload.has_opted_in:
                yield f"{key_of(pod)} went, although its Job has not opted in"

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
