"""Forecasts each case, and then drains it: with `rescheduler drain` if it should drain, and otherwise with kubectl."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from simulations.control_plane import ControlPlane
from simulations.drains.cases import Case
from simulations.drains.judge import Judge
from simulations.objects import Json
from simulations.outages import Outage
from simulations.outcomes.set_up import set_up
from simulations.readiness import Readiness
from simulations.tools import program
from simulations.unkind import UnkindStarts

_LONGEST_SECONDS = 600
_POLL_SECONDS = 1


class Pace(NamedTuple):
    """In seconds."""

    slowest: float  # that a pod takes to start
    patience: int  # of kubectl, and of our drain with a replacement that does not start
    wait_timeout: int  # of our drain, with a Job that does not finish
    timeout: int  # of our drain, where pods may fail


class Comparison(NamedTuple):
    seed: int
    blockers: tuple[str, ...]  # the rules that the forecast names
    exit_code: int  # of the real drain, as are the rest
    faults: tuple[str, ...]
    outages: list[Outage]
    log: str

    @property
    def matches(self) -> bool:
        return bool(self.blockers) == bool(self.faults)


def compare(plane: ControlPlane, cases: Sequence[Case], pace: Pace) -> list[Comparison]:
    """Return each case's comparison. The control plane must be empty, and run `set_up.CONTROLLERS`."""
    set_up(plane, [each.scenario for each in cases])
    plane.create(*(node for each in cases for node in each.new_nodes))
    plane.start_scheduler()
    with_agents = (each for each in cases if any(other.name == "agent" for other in each.scenario.residents))
    plane.wait_running("agent", sum(len(each.scenario.nodes) + len(each.new_nodes) for each in with_agents))
    with ThreadPoolExecutor(2) as pool:
        forecasts = [json.loads(each.stdout) for each in pool.map(lambda c: _drain(plane, c, "--dry-run"), cases)]

    def compare_one(case: Case, forecast: Json) -> Comparison:
        judge = Judge(plane, readiness, case, forecast)
        return (_with_kubectl if judge.blockers else _with_ours)(plane, case, judge, pace)

    with Readiness(plane) as readiness, ThreadPoolExecutor(len(cases)) as pool:
        return list(pool.map(compare_one, cases, forecasts))


def _with_ours(plane: ControlPlane, case: Case, judge: Judge, pace: Pace) -> Comparison:
    built, began = case.scenario, time.monotonic()
    plane.kubelet.start_rules.append(UnkindStarts(built.seed, case.failure_rate, built.prefix, pace.slowest))
    timeouts = (
        f"--start-timeout={pace.patience}s",
        f"--surge-timeout={pace.patience}s",
        f"--wait-timeout={pace.wait_timeout}s",
        f"--timeout={pace.timeout if case.failure_rate else _LONGEST_SECONDS}s",
    )
    done = _drain(plane, case, *timeouts)
    was_cut_short = bool(case.failure_rate) and time.monotonic() > began + pace.timeout
    faults = judge.faults_of_ours(done.returncode, was_cut_short=was_cut_short)
    faults += ["it printed a traceback"] if "Traceback" in done.stderr else []
    return _comparison(case, judge, done, faults)


def _with_kubectl(plane: ControlPlane, case: Case, judge: Judge, pace: Pace) -> Comparison:
    """No pod fails here, or kubectl would seem to do harm whatever the forecast is worth."""
    plane.kubelet.start_rules.append(UnkindStarts(case.scenario.seed, 0, case.scenario.prefix, pace.slowest))
    flags = "--ignore-daemonsets", "--force", f"--timeout={pace.patience}s", f"--cache-dir={plane.kubeconfig.parent}"
    deadline = time.monotonic() + pace.patience
    done = _run(str(program("kubectl")), "drain", *case.nodes, *flags, f"--kubeconfig={plane.kubeconfig}")
    if done.returncode:
        return _comparison(case, judge, done, [f"it exits {done.returncode}"])
    while judge.unfinished() and time.monotonic() < deadline:  # kubectl waits for no replacement
        time.sleep(_POLL_SECONDS)
    return _comparison(case, judge, done, judge.unfinished() + judge.harm())


def _comparison(case: Case, judge: Judge, done: subprocess.CompletedProcess[str], faults: list[str]) -> Comparison:
    log = done.stdout + done.stderr
    return Comparison(case.scenario.seed, judge.blockers, done.returncode, tuple(faults), judge.outages(), log)


def _drain(plane: ControlPlane, case: Case, *flags: str) -> subprocess.CompletedProcess[str]:
    scope = (
        f"--critical-namespaces={case.scenario.trusted_namespace}",
        f"--protected-namespaces={case.scenario.protected_namespace}",
    )
    command = sys.executable, "-m", "rescheduler", "drain", *case.nodes, *case.flags, *scope
    return _run(*command, *flags, "--output=json", f"--kubeconfig={plane.kubeconfig}")


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)
