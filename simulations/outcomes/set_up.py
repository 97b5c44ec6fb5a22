"""Brings many scenarios to their starting state at once, each pod on the node that its scenario names."""

from collections import Counter
from collections.abc import Sequence

from simulations import objects
from simulations.control_plane import ControlPlane
from simulations.control_plane.api import STRATEGIC_MERGE
from simulations.control_plane.workloads import daemon_node
from simulations.objects import Json, has_condition
from simulations.outcomes.admission import enforce
from simulations.outcomes.scenario import PRIORITY_CLASSES, Scenario
from simulations.outcomes.workloads import Workload, workload_name
from simulations.waiting import wait_for

CONTROLLERS = ("replicationcontroller", "resourcequota")  # that the control plane must run besides its usual ones


def set_up(plane: ControlPlane, scenarios: Sequence[Scenario]) -> None:
    """Create all but the arrivals, and leave the scheduler stopped."""
    plane.stop_scheduler()
    plane.create(*PRIORITY_CLASSES)
    for each in scenarios:
        plane.create(*map(objects.namespace, each.namespaces), *each.nodes)
    residents = [workload for each in scenarios for workload in each.residents]
    for workload in residents:
        plane.create(_owned_by_cron_job(plane, workload) if workload.from_cron_job else workload.manifest)
    _start(plane, residents, updated=False)

    for workload in residents:
        if workload.update:
            plane.patch(workload.kind, workload.name, workload.update, workload.namespace)
    _start(plane, residents, updated=True)
    for workload in residents:
        if workload.min_ready:
            _make_available(plane, workload)

    unready: Json = {
        "status": {"conditions": [{"type": kind, "status": "False"} for kind in ("Ready", "ContainersReady")]}
    }
    unready["status"]["containerStatuses"] = [{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]
    for workload in residents:
        if workload.first_is_unready:
            path = plane.path("Pod", workload.namespace, f"{workload.name}-0", "status")
            plane.request("PATCH", path, unready, STRATEGIC_MERGE)
    plane.create(*(limit for each in scenarios for limit in each.limits))
    enforce(plane, [each.rules for each in scenarios])
    plane.wait_budgets()
    wait_for(lambda: all(quota["status"].get("used") for quota in plane.items("ResourceQuota")), "the quotas' status")


def millicores(quantity: str) -> int:
    return int(quantity.removesuffix("m")) if quantity.endswith("m") else int(quantity) * 1000


def size_of(pod: Json) -> int:
    """Return the millicores that a generated pod requests."""
    return millicores(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def _owned_by_cron_job(plane: ControlPlane, job: Workload) -> Json:
    """Create a CronJob, and return the Job as its controller would make it."""
    spec = {"schedule": "@yearly", "jobTemplate": {"spec": job.manifest["spec"]}}
    [owner] = plane.create(objects.manifest("batch/v1", "CronJob", job.name, job.namespace, spec=spec))
    reference = {"apiVersion": "batch/v1", "kind": "CronJob", "name": job.name, "uid": owner["metadata"]["uid"]}
    return job.manifest | {
        "metadata": job.manifest["metadata"] | {"ownerReferences": [reference | {"controller": True}]}
    }


def _make_available(plane: ControlPlane, workload: Workload) -> None:
    """Give it its minReadySeconds, and date its pods back so that nobody has to wait for those to pass."""
    long_ready = {"status": {"conditions": [{"type": "Ready", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}
    for pod in plane.items("Pod", workload.namespace):
        if workload_name(name := pod["metadata"]["name"]) == workload.name and has_condition(pod, "Ready"):
            plane.request("PATCH", plane.path("Pod", workload.namespace, name, "status"), long_ready, STRATEGIC_MERGE)
    plane.patch(workload.kind, workload.name, {"spec": {"minReadySeconds": workload.min_ready}}, workload.namespace)


def _start(plane: ControlPlane, residents: Sequence[Workload], *, updated: bool) -> None:
    """Bind pods as they appear, until all are Ready and, if `updated`, have the sizes of their last revision."""
    by_name = {(each.namespace, each.name): each for each in residents}
    bound: Counter[tuple[str, str]] = Counter()

    def key(pod: Json) -> tuple[str, str]:
        return pod["metadata"]["namespace"], workload_name(pod["metadata"]["name"])

    def all_run() -> bool:
        unbound = plane.items("Pod", fields="spec.nodeName=")
        for pod in unbound:
            workload = by_name[key(pod)]
            if workload.kind == "DaemonSet":
                plane.bind(pod, daemon_node(pod))
            elif workload.kind == "StatefulSet":
                plane.bind(pod, workload.nodes[int(pod["metadata"]["name"].rpartition("-")[2])])
            else:
                plane.bind(pod, workload.nodes[bound[key(pod)]])
                bound[key(pod)] += 1
        if unbound:
            return False
        ready = [pod for pod in plane.pods() if has_condition(pod, "Ready")]
        sizes = [size for each in residents for size in each.millicores]
        return len(ready) == len(sizes) and (not updated or sum(map(size_of, ready)) == sum(sizes))

    wait_for(all_run, "the residents to start", seconds=120)
