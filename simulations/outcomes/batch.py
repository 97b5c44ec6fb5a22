"""Runs several scenarios at once, in one control plane and under one real controller."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from simulations.control_plane import ControlPlane
from simulations.objects import Json
from simulations.outcomes.scenario import PRIORITY_CLASSES, Scenario
from simulations.outcomes.set_up import set_up
from simulations.outcomes.settling import settle
from simulations.outcomes.state import State, read_states
from simulations.outcomes.uptime import Uptime
from simulations.product import Rescheduler
from simulations.readiness import Readiness
from simulations.unkind import UnkindStarts
from simulations.waiting import wait_for

_OWNERS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob")
_SNAPSHOT = ("Namespace", "Node", "Pod", *_OWNERS, "ControllerRevision", "PodDisruptionBudget", "ResourceQuota")
_FAILURE_RATE = 0.15


class ControllerFailed(Exception):
    """The controller exited, or logged a traceback."""


@dataclass(frozen=True)
class Outcome:
    before: State  # the critical pods have not arrived yet
    after: State
    uptime: Uptime

    def keep(self, parent: Path) -> Path:
        """Write what it takes to debug this outcome to a new folder, and return its path."""
        scenario = self.after.scenario
        folder = Path(tempfile.mkdtemp(prefix=f"seed-{scenario.seed}-", dir=parent))
        _write_list(folder / "before.json", [*PRIORITY_CLASSES, *self.before.objects])
        _write_list(folder / "arrivals.json", (each.manifest for each in scenario.arrivals))
        _write_list(folder / "after.json", self.after.objects)
        (folder / "audit.log").write_text("".join(f"{json.dumps(record)}\n" for record in self.after.records))
        return folder


def run_batch(plane: ControlPlane, scenarios: Sequence[Scenario], slowest: float) -> list[Outcome]:
    """Return each scenario's outcome. The control plane must be empty, and run `set_up.CONTROLLERS`.

    `slowest` is the most seconds that a pod takes to start.
    """
    set_up(plane, scenarios)
    plane.kubelet.start_rules += (UnkindStarts(each.seed, _FAILURE_RATE, each.prefix, slowest) for each in scenarios)
    flags = (
        f"--critical-namespaces={','.join(each.trusted_namespace for each in scenarios)}",
        f"--protected-namespaces={','.join(each.protected_namespace for each in scenarios)}",
        "--max-evictions-per-hour=1000000",
        "--max-concurrent-rescues=1000",
        "--pod-scheduled-timeout=30s",  # ends the wait for a pod that is never Ready. Less would protect every pod
        "--no-leader-elect",  # on a busy machine it could lose its Lease
    )
    with Rescheduler(plane, *flags, wait=False) as controller, Readiness(plane) as readiness:
        before = read_states(plane, scenarios, _SNAPSHOT, records=[])
        # They all exist before the scheduler starts, so none is a newcomer that a plan could not have known of.
        arrivals = [workload for each in scenarios for workload in each.arrivals]
        plane.create(*(each.manifest for each in arrivals))
        expected = sum(len(each.millicores) for each in arrivals)
        wait_for(lambda: len(plane.items("Pod", fields="spec.nodeName=")) == expected, "the arrivals' pods")
        controller.wait_ready()
        plane.start_scheduler()

        def records() -> list[Json]:
            if controller.process.poll() is not None or "Traceback" in controller.output():
                lines = (line for line in controller.output().splitlines() if '"event": "audit"' not in line)
                seeds = f"{scenarios[0].seed} to {scenarios[-1].seed}"
                raise ControllerFailed(f"the controller failed on seeds {seeds}:\n" + "\n".join(lines)[-6000:])
            return controller.logs("audit")

        after = settle(plane, scenarios, records)
        uptimes = (Uptime(each, readiness.records(each.scenario.prefix)) for each in after)
        return list(map(Outcome, before, after, uptimes))


def _write_list(path: Path, items: Iterable[Json]) -> None:
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(items)}))
