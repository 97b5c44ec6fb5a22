"""Kills a drain with `--scale-up`, and a rolling run, after each of its writes, and then runs it again."""

import itertools
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from simulations import objects as o
from simulations.autoscaler import Autoscaler, NodeGroup
from simulations.control_plane import ControlPlane
from simulations.exiting import run_and_exit
from simulations.proxy import FaultProxy, Request
from simulations.readiness import Readiness
from simulations.waiting import wait_for

_ROLL, _DRAIN = "rescheduler.io/roll", "rescheduler.io/drain"


def scale_up(plane: ControlPlane, write: int) -> tuple[Request | None, list[str]]:
    """Return the write after which the command was killed, or None if it made fewer, and what went wrong."""
    plane.create(o.node("a", "1"), o.node("b", "1"))
    web = o.deployment("web", "1", replicas=2)
    plane.arrange({"a": [web], "b": [web]})
    with Autoscaler(plane, [NodeGroup("pool", "1")], idle=10) as autoscaler, Readiness(plane) as readiness:
        last, faults = _twice(plane, write, "a", "--scale-up", "--scale-up-timeout=60s")
        faults += _harm(plane, readiness, ["a"])
    faults += [f"{each} waited for a node" for each in autoscaler.waited]
    return last, faults + ["a is not empty"] * bool(plane.items("Pod", fields="spec.nodeName=a"))


def rolling(plane: ControlPlane, write: int) -> tuple[Request | None, list[str]]:
    plane.create(o.node("a", "2"), o.node("b", "2"))
    web = o.deployment("web", "1", replicas=2)
    plane.arrange({"a": [web], "b": [web]})
    with tempfile.NamedTemporaryFile("r") as log, Readiness(plane) as readiness:
        last, faults = _twice(
            plane, write, "a", "b", "--replace", f"--exec=echo $NODE >> {log.name}", "--restart-wait=0s"
        )
        runs = Counter(log.read().split())
        faults += _harm(plane, readiness, [])
    return last, faults + [f"the command ran for {dict(runs)}"] * (runs != {"a": 1, "b": 1})


def _twice(plane: ControlPlane, write: int, *words: str) -> tuple[Request | None, list[str]]:
    command, writes = [sys.executable, "-m", "rescheduler", "drain", *words], list[Request]()
    holders = dict[str, str | None]()

    def counts(request: Request) -> bool:
        """A renewal of the claim changes nothing that a later run meets."""
        if not request.is_write or request.is_dry_run:
            return False
        annotations = request.body["metadata"].get("annotations", {}) if request.method == "PATCH" else {}
        if _DRAIN not in annotations:
            return True
        holder = annotations[_DRAIN] and json.loads(annotations[_DRAIN])["drain"]
        is_new, holders[request.path] = holders.get(request.path) != holder, holder
        return bool(is_new)

    def see(request: Request) -> None:
        writes.append(request)
        if len(writes) == write:
            first.kill()

    with FaultProxy(plane.kubeconfig) as proxy:
        proxy.after(counts, see, times=None)
        first = plane.spawn("killed", *command, f"--kubeconfig={proxy.kubeconfig}")
        code = first.wait(timeout=180)
    if len(writes) < write:
        return None, [f"it exits {code}"] * bool(code)
    if _ROLL in str(writes[-1].body) and _ROLL not in str(plane.items("Node")):
        return writes[-1], []  # that was a rolling run's last write, so the same command would begin another
    again = subprocess.run([*command, f"--kubeconfig={plane.kubeconfig}"], capture_output=True, text=True, check=False)
    return writes[write - 1], [f"the second run exits {again.returncode}: {again.stdout}"] * bool(again.returncode)


def _harm(plane: ControlPlane, readiness: Readiness, cordoned: list[str]) -> Iterator[str]:
    with suppress(TimeoutError):
        wait_for(lambda: len(plane.items("Pod")) == 2, seconds=10)
    (web,) = (record for name, record in readiness.records().items() if name.endswith("/web"))
    if len(web.at_last) != 2 or not all(each.ready for each in web.changes):
        yield "web went down, or is short"
    for node in plane.items("Node"):
        name, annotations = node["metadata"]["name"], node["metadata"].get("annotations", {})
        if bool(node["spec"].get("unschedulable")) != (name in cordoned) or any(
            "rescheduler" in each for each in annotations
        ):
            yield f"{name} is left with {node['spec']} and {annotations}"
    for kind in "Pod", "Job", "PriorityClass":
        yield from (f"a placeholder's {kind} is left" for _ in plane.items(kind, labels="rescheduler.io/placeholder"))


def main() -> int:
    wrong = 0
    with ControlPlane() as plane:
        for story in scale_up, rolling:
            for write in itertools.count(1):
                plane.reset()
                last, faults = story(plane, write)
                where = f"killed after {last.method} {last.path}" if last else "not killed"
                print(f"{story.__name__} {write}, {where}: {'; '.join(faults) or 'right'}", flush=True)
                wrong += bool(faults)
                if last is None:
                    break
    return int(bool(wrong))


if __name__ == "__main__":
    run_and_exit(main)
