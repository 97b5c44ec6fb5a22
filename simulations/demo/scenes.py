"""The demo's two clusters, what is done to them, and what the API server shows of the outcome."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from simulations import objects
from simulations.control_plane import ControlPlane
from simulations.control_plane.starts import slow
from simulations.control_plane.workloads import Layout
from simulations.demo.picture import app_of, picture
from simulations.objects import has_condition
from simulations.product import Rescheduler
from simulations.readiness import Readiness, Record
from simulations.waiting import wait_for

START_SECONDS = 3
PREEMPTING_CLASS = "system-cluster-critical"
DRAINED, SURGE = "node-1", "--surge-all"

Action = Callable[[ControlPlane], None]


class Outcome(NamedTuple):
    before: str
    after: str
    evicted: list[str]  # the app of each pod
    stranded: list[str]
    dark: dict[str, float]  # the seconds for which an app that had a Ready pod had none


def full_cluster() -> Layout:
    """The fewest victims is one large pod, which fits nowhere else. Two small ones do."""
    return {
        "node-1": [objects.deployment("search", "3")],
        "node-2": [objects.deployment("orders", "3")],
        "node-3": [objects.deployment("web", "1", replicas=4)],
    }


def lopsided_cluster() -> Layout:
    """One node has every pod of two workloads, and the others have room for them all."""
    return {
        DRAINED: [objects.deployment("web", "1", replicas=2), objects.deployment("cart", "1")],
        "node-2": [objects.deployment("search", "2")],
        "node-3": [],
    }


def preempt(plane: ControlPlane) -> None:
    _add_coredns(plane, PREEMPTING_CLASS)


def rescue(plane: ControlPlane) -> None:
    with Rescheduler(plane) as controller:
        _add_coredns(plane, objects.GENTLE_CLASS)
        controller.wait_log("audit", record="finished", outcome="placed")


def kubectl_drain(plane: ControlPlane) -> None:
    plane.kubectl("drain", DRAINED, "--timeout=60s")


def rescheduler_drain(plane: ControlPlane) -> None:
    arguments = "drain", DRAINED, SURGE, "--timeout=60s", f"--kubeconfig={plane.kubeconfig}"
    if plane.spawn("drain", sys.executable, "-m", "rescheduler", *arguments).wait():
        raise RuntimeError(f"the drain failed:\n{plane.processes.log('drain').read_text()}")


def play(plane: ControlPlane, layout: Layout, action: Action) -> Outcome:
    """Build the cluster afresh, act on it, and return how it stands once it has settled."""
    plane.reset()
    plane.create(objects.gentle_class(), *(objects.node(name, "4") for name in layout))
    plane.arrange(layout)
    plane.start_pods(slow(START_SECONDS))
    before, residents = picture(plane), {pod["metadata"]["uid"] for pod in plane.pods()}
    with Readiness(plane) as readiness:
        action(plane)
        wait_for(lambda: _has_settled(plane), "every pod to be Ready or unschedulable")
        records = readiness.records()
    # A surge's scale-back deletes the surplus pod that the eviction brought about, which is no eviction.
    evicted = sorted(app_of(pod) for pod in plane.removed if pod["metadata"]["uid"] in residents)
    stranded = sorted(app_of(pod) for pod in plane.pods() if "nodeName" not in pod["spec"])
    dark = {name.rpartition("/")[2]: _seconds_dark(record) for name, record in sorted(records.items())}
    return Outcome(before, picture(plane), evicted, stranded, {app: s for app, s in dark.items() if s})


def _add_coredns(plane: ControlPlane, priority_class: str) -> None:
    plane.create(objects.critical_deployment("coredns", "2", priorityClassName=priority_class))
    plane.wait_running("coredns")


def _has_settled(plane: ControlPlane) -> bool:
    pods, wanted = plane.items("Pod"), sum(each["spec"]["replicas"] for each in plane.items("Deployment"))
    return len(pods) == wanted and all(
        "deletionTimestamp" not in pod["metadata"]
        and (has_condition(pod, "Ready") or has_condition(pod, "PodScheduled", "False"))
        for pod in pods
    )


def _seconds_dark(record: Record) -> float:
    ends = [*(change.at for change in record.changes), record.until][1:]
    return sum(end - change.at for change, end in zip(record.changes, ends, strict=True) if not change.ready)
