"""Waits until nothing more will happen in any scenario."""

import time
from collections.abc import Callable, Iterator, Sequence

from simulations.control_plane import ControlPlane
from simulations.objects import Json, has_condition
from simulations.outcomes.disruptions import PREEMPTED, disruption_reason, preemptors
from simulations.outcomes.scenario import Scenario
from simulations.outcomes.state import State, read_states
from simulations.safety import is_held, key_of

_KINDS = ("Node", "Pod", "Job", "ResourceQuota", "Event")
_POLL_SECONDS, _QUIET_SECONDS = 0.5, 2.0
_LONGEST_SECONDS = 240  # a Job that loses a pod three times waits 10, 20 and 40 s, and a rescue waits for slow starts


def settle(plane: ControlPlane, scenarios: Sequence[Scenario], records: Callable[[], list[Json]]) -> list[State]:
    """Return the state in which each scenario came to rest or, if one never does, the last that was seen."""
    deadline = time.monotonic() + _LONGEST_SECONDS

    def once_quiet_for(seconds: float) -> list[State]:
        last_seen, since = None, time.monotonic()
        while True:
            states, now = read_states(plane, scenarios, _KINDS, records()), time.monotonic()
            seen = [_progress(state) for state in states]
            if seen != last_seen or any(any(under_way(state)) for state in states):
                last_seen, since = seen, now
            elif now - since >= seconds:
                return states
            if now > deadline:
                return states
            time.sleep(_POLL_SECONDS)

    once_quiet_for(0)
    # The scheduler tries every pending pod again within five minutes, and may then preempt. A new one does so at once.
    plane.stop_scheduler()
    plane.start_scheduler()
    return once_quiet_for(_QUIET_SECONDS)


def under_way(state: State) -> Iterator[str]:
    """Yield each thing that has yet to end."""
    yield from (f"{node['metadata']['name']} is held" for node in state.of_kind("Node") if is_held(node))
    for pod in state.of_kind("Pod"):
        if doing := _doing(pod, state):
            yield f"{key_of(pod)} {doing}"
    for workload in state.scenario.workloads:
        if len(state.pods_of(workload)) < len(workload.millicores) and not state.why_no_new_pod(workload):
            yield f"{workload.kind} {workload.name} has yet to make a pod"
    announced = preemptors(state)
    for pod in state.removed:
        if disruption_reason(pod) == PREEMPTED and pod["metadata"]["uid"] not in announced:
            yield f"{key_of(pod)} was preempted, and has no Event yet"


def _doing(pod: Json, state: State) -> str | None:
    name = pod["metadata"]["name"]
    workload = state.scenario.workload_of(name)
    if "deletionTimestamp" in pod["metadata"]:
        # A Job that is refused its next pod never takes its finalizer off the last.
        is_kept = pod["status"]["phase"] in ("Failed", "Succeeded") and state.why_no_new_pod(workload)
        return None if is_kept else "is terminating"
    if pod["spec"].get("nodeName"):
        stays_unready = workload.first_is_unready and name.endswith("-0") and pod["status"]["phase"] == "Running"
        fails = pod["metadata"]["uid"] in state.failing
        return None if stays_unready or fails or has_condition(pod, "Ready") else "is starting"
    if not has_condition(pod, "PodScheduled", "False") or pod["status"].get("nominatedNodeName"):
        return "is being scheduled"
    is_blocked = state.last_record(pod).get("record") == "blocked" or state.awaits_a_failing_pod(pod)
    if workload.critical and not is_blocked:
        return "is neither placed nor blocked"
    return None


def _progress(state: State) -> object:
    """Return a value that changes whenever a pod is made, bound or removed, or the controller logs a record."""
    homes = {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in state.of_kind("Pod")}
    return len(state.records), len(state.removed), homes
