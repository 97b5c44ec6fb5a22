"""What must be true after any run of the controller, judged by the API server's word and not by the product's code."""

from collections.abc import Iterable

from rescheduler.core.model.nodes import HOLD_ANNOTATION
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY
from simulations.control_plane import ControlPlane
from simulations.objects import Json, has_condition


def key_of(obj: Json) -> str:
    return f"{obj['metadata']['namespace']}/{obj['metadata']['name']}"


def is_held(node: Json) -> bool:
    """True if the node has any part of a hold."""
    return HOLD_ANNOTATION in node["metadata"].get("annotations", {}) or any(
        taint["key"] == DEFAULT_TAINT_KEY for taint in node["spec"].get("taints", [])
    )


def held(plane: ControlPlane) -> list[str]:
    return sorted(node["metadata"]["name"] for node in plane.items("Node") if is_held(node))


def leftovers(plane: ControlPlane) -> list[str]:
    """Holds, and nominations of pods that may not preempt, which are never the scheduler's."""
    return [f"a hold is left on {name}" for name in held(plane)] + [
        f"a nomination is left on {key_of(pod)}"
        for pod in plane.items("Pod", fields="spec.nodeName=")
        if pod["status"].get("nominatedNodeName") and pod["spec"]["preemptionPolicy"] == "Never"
    ]


def broken_budgets(plane: ControlPlane, removed: Iterable[Json]) -> list[str]:
    """Counts the Ready pods at the very revision at which each of these began to terminate.

    One that has only just crashed counts too, since the budget's status cannot show that yet.
    etcd keeps a revision for five minutes, so a long run must ask as it goes. Only `matchLabels` are read.
    """
    problems = []
    for pod in removed:
        for budget in listed_at(plane, "PodDisruptionBudget", pod):
            selector = budget["spec"]["selector"].get("matchLabels", {}).items()
            if selector <= pod["metadata"]["labels"].items() and has_condition(pod, "Ready"):
                ready = sum(
                    selector <= other["metadata"]["labels"].items()
                    and (has_condition(other, "Ready") or _has_just_crashed(other))
                    and "deletionTimestamp" not in other["metadata"]
                    for other in listed_at(plane, "Pod", pod)
                )
                if ready < budget["status"]["desiredHealthy"]:
                    problems.append(f"the budget {key_of(budget)} was broken: {key_of(pod)} left only {ready} Ready")
    return problems


def _has_just_crashed(pod: Json) -> bool:
    """True for the second in which a pod that was Ready shows the crash that ended that."""
    status = pod["status"]
    ends = {each["state"].get("terminated", {}).get("finishedAt") for each in status.get("containerStatuses", [])}
    changed = (each["lastTransitionTime"] for each in status.get("conditions", []) if each["type"] == "Ready")
    return status["phase"] == "Running" and any(at in ends for at in changed if at)


def beyond_the_plan(removed: Iterable[Json], records: Iterable[Json]) -> list[str]:
    """Pods that were evicted or preempted, and that no one rescue both planned and announced as its victim."""
    told = {(each["record"], each.get("rescue"), victim["uid"]) for each in records for victim in each["victims"]}
    accounted = {uid for record, rescue, uid in told if record == "evicting" and ("planned", rescue, uid) in told}
    return [
        f"{key_of(pod)} was evicted beyond any plan"
        for pod in removed
        if has_condition(pod, "DisruptionTarget") and pod["metadata"]["uid"] not in accounted
    ]


def listed_at(plane: ControlPlane, kind: str, pod: Json, *, everywhere: bool = False) -> list[Json]:
    """Return the objects of the pod's namespace, or of all, as they were at the pod's revision."""
    metadata = pod["metadata"]
    query = f"resourceVersion={metadata['resourceVersion']}&resourceVersionMatch=Exact"
    return list(
        plane.request("GET", f"{plane.path(kind, None if everywhere else metadata['namespace'])}?{query}")["items"]
    )
