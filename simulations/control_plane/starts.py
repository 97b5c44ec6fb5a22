"""How a pod starts: the states that its containers go through, and the status that a real kubelet reports in each."""

import time
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from simulations.objects import Json


class State(Enum):
    CREATING = auto()
    PULL_FAILED = auto()
    PULL_BACK_OFF = auto()
    RUNNING = auto()
    READY = auto()
    CRASHED = auto()
    CRASH_BACK_OFF = auto()


class Step(NamedTuple):
    after: float  # seconds since the step before, or since the pod was bound
    state: State


Start = tuple[Step, ...]

AT_ONCE: Start = (Step(0, State.READY),)
NEVER_READY: Start = (Step(0, State.RUNNING),)
NO_IMAGE: Start = (Step(0, State.CREATING), Step(0.5, State.PULL_FAILED), Step(1, State.PULL_BACK_OFF))

_BACK_OFF_SECONDS = (10, 20, 40, 80, 160, 300)
_WAITING_FOR = {
    State.CREATING: "ContainerCreating",
    State.PULL_FAILED: "ErrImagePull",
    State.PULL_BACK_OFF: "ImagePullBackOff",
    State.CRASH_BACK_OFF: "CrashLoopBackOff",
}
_NOT_YET_RUN = (State.CREATING, State.PULL_FAILED, State.PULL_BACK_OFF)


def slow(seconds: float) -> Start:
    """Return a start that is Ready after this long, of which the container runs for the second half."""
    return Step(0, State.CREATING), Step(seconds / 2, State.RUNNING), Step(seconds / 2, State.READY)


def crash_loop(up: float, *, ready: bool = False) -> Start:
    """Return a start that exits with 1 after `up` seconds of each run. `ready` says if it is Ready while it runs.

    Like a real kubelet, this restarts it at once the first time, and then after 10, 20, 40 s and so on.
    """
    runs, crash = State.READY if ready else State.RUNNING, Step(up, State.CRASHED)
    steps = [Step(0, runs), crash, Step(1, runs)]
    for seconds in _BACK_OFF_SECONDS:
        steps += [crash, Step(1, State.CRASH_BACK_OFF), Step(seconds - 1, runs)]
    return (*steps, crash, Step(1, State.CRASH_BACK_OFF))


def statuses(pod: Json, start: Start) -> Iterator[Json]:
    """Yield the pod's status for each step, dated when it is asked for. One that may not restart ends at its crash."""
    began = was_ready = run_began = None
    runs, last_crash = 0, Json()
    for _, state in start:
        at, is_ready, is_up = now(), state is State.READY, state in (State.RUNNING, State.READY)
        began = began or at
        if is_up and not run_began:
            runs, run_began = runs + 1, at
        container: Json = {
            "ready": is_ready,
            "started": is_up,
            "restartCount": max(0, runs - 1),
            "lastState": last_crash,
        }
        if state is State.CRASHED:
            last_crash = {"terminated": {"exitCode": 1, "reason": "Error", "startedAt": run_began, "finishedAt": at}}
            container["state"], run_began = last_crash, None
        elif is_up:
            container["state"] = {"running": {"startedAt": run_began}}
        else:
            container["state"] = {"waiting": {"reason": _WAITING_FOR[state]}}
        status = {"phase": _phase(pod, state), "startTime": began, "containerStatuses": containers(pod, container)}
        yield status if is_ready == was_ready else status | {"conditions": conditions(at, ready=is_ready)}
        was_ready = is_ready
        if status["phase"] == "Failed":
            return


def containers(pod: Json, status: Json) -> list[Json]:
    return [{"name": each["name"], "image": each["image"], **status} for each in pod["spec"]["containers"]]


def conditions(at: str, *, ready: bool) -> list[Json]:
    truths = {"Initialized": True, "ContainersReady": ready, "Ready": ready}
    return [{"type": kind, "status": str(truth), "lastTransitionTime": at} for kind, truth in truths.items()]


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _phase(pod: Json, state: State) -> str:
    if state is State.CRASHED and pod["spec"]["restartPolicy"] == "Never":
        return "Failed"
    return "Pending" if state in _NOT_YET_RUN else "Running"
