"""A stand-in for every node's kubelet. It runs nothing, and reports what a real one would.

A bound pod is refused or starts. A deleted pod reaches Succeeded or Failed, and then goes.
"""

import heapq
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache, partial

from simulations.control_plane import starts
from simulations.control_plane.admission import NodeState, refusal
from simulations.control_plane.api import STRATEGIC_MERGE, Api
from simulations.control_plane.starts import Start, State, Step
from simulations.objects import EXIT_CODE, NEVER, READY_SECONDS, SHUTDOWN_SECONDS, Json, has_condition

_WORKERS = 4
_RETRY_SECONDS = 0.2
_TRY_AGAIN = (0, 429, 500, 503, 504)
_ANY_VERSION = "0"
_ENDED_BY_SIGTERM = 143
_Chore = Callable[[], int]  # returns the HTTP status of its write


class Kubelet:
    """Starts and stops pods. On a node that is not Ready all work waits until it is again.

    A pod starts as its annotation says, or else as the last of `start_rules` that has a start for it, or else at once.
    """

    def __init__(self, api: Api) -> None:
        self.on_removal: Callable[[Json], object] | None = None
        self.start_rules: list[Callable[[Json], Start | None]] = []
        self.failing: list[Json] = []  # the pods whose start does not end in Ready
        self.removed: list[Json] = []
        self.dead_nodes: set[str] = set()
        self.nodes: dict[str, NodeState] = {}
        self._api = api
        self._started: set[str] = set()
        self._stopping: set[str] = set()
        self._forgotten_until = 0
        self._chores: list[tuple[float, int, str, _Chore]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._stopped = threading.Event()

    def start(self) -> None:
        loops: list[Callable[[], None]] = [
            partial(self._follow, "/api/v1/nodes", "", self._see_node),
            partial(self._follow, "/api/v1/pods", "spec.nodeName!=", self._see_pod),
        ]
        for loop in [*loops, *[self._work] * _WORKERS]:
            threading.Thread(target=loop, name="kubelet", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        with self._changed:
            self._changed.notify_all()

    def forget(self, revision: int) -> None:
        """Drops all that happened up to this resourceVersion, also the events that are still on their way."""
        with self._changed:
            self._forgotten_until = revision
            self.removed = []
            self.start_rules, self.failing = [], []
            for memory in (self.dead_nodes, self.nodes, self._started, self._stopping, self._chores):
                memory.clear()

    def _follow(self, path: str, fields: str, see: Callable[[Json, bool], None]) -> None:
        version = _ANY_VERSION
        while not self._stopped.is_set():
            for event in self._api.watch(path, fieldSelector=fields, resourceVersion=version):
                if event["type"] == "ERROR":
                    version = _ANY_VERSION
                    break
                version = event["object"]["metadata"]["resourceVersion"]
                with self._changed:
                    if int(version) > self._forgotten_until:
                        see(event["object"], event["type"] == "DELETED")
            self._stopped.wait(_RETRY_SECONDS)

    def _see_node(self, node: Json, gone: bool) -> None:
        name = node["metadata"]["name"]
        if gone:
            self.nodes.pop(name, None)
        else:
            self.nodes[name] = NodeState.of(node)
        if gone or has_condition(node, "Ready"):
            self.dead_nodes.discard(name)
        else:
            self.dead_nodes.add(name)

    def _see_pod(self, pod: Json, gone: bool) -> None:
        uid = pod["metadata"]["uid"]
        if uid in self._stopping:
            return
        if gone or "deletionTimestamp" in pod["metadata"]:
            self._stopping.add(uid)
            self.removed.append(pod)
            if self.on_removal:
                self.on_removal(pod)
            if not gone and (delay := _seconds(pod, SHUTDOWN_SECONDS, 0.1)) is not None:
                self._plan(delay, pod["spec"]["nodeName"], partial(self._finish, pod))
        elif pod["status"]["phase"] == "Pending" and uid not in self._started:
            self._started.add(uid)
            self._plan(0, pod["spec"]["nodeName"], partial(self._admit, pod))

    def _admit(self, pod: Json) -> int:
        name = pod["spec"]["nodeName"]
        if not (node := self.nodes.get(name)):  # the watch of nodes may be behind that of pods
            status, found = self._api.call("GET", f"/api/v1/nodes/{name}")
            node = NodeState.of(found if status == 200 else {})
        if refused := refusal(pod, node):
            return self._report(pod, refused)
        start = self._start_of(pod)
        if start[-1].state is not State.READY:
            self.failing.append(pod)
        self._plan_step(pod, start, starts.statuses(pod, start))
        return 200

    def _start_of(self, pod: Json) -> Start:
        if (seconds := _seconds(pod, READY_SECONDS, 0)) is None:
            return starts.NEVER_READY
        if seconds:
            return Step(0, State.RUNNING), Step(seconds, State.READY)
        return next(filter(None, (rule(pod) for rule in reversed(self.start_rules))), starts.AT_ONCE)

    def _plan_step(self, pod: Json, steps: Start, statuses: Iterator[Json]) -> None:
        """Plan the first of these steps, which plans the next once the API server has its status."""
        status = cache(lambda: next(statuses, None))  # the same one if the write has to be tried again

        def take() -> int:
            if pod["metadata"]["uid"] in self._stopping or not (due := status()):  # nothing follows a final phase
                return 200
            if (answer := self._report(pod, due)) == 200 and steps[1:]:
                self._plan_step(pod, steps[1:], statuses)
            return answer

        self._plan(steps[0].after, pod["spec"]["nodeName"], take)

    def _finish(self, pod: Json) -> int:
        if pod["status"]["phase"] not in ("Succeeded", "Failed"):
            status = self._report(pod, _final_status(pod))
            if status in _TRY_AGAIN:
                return status
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        return self._api.call("DELETE", _path(pod), options)[0]

    def _report(self, pod: Json, status: Json) -> int:
        patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        return self._api.call("PATCH", f"{_path(pod)}/status", patch, STRATEGIC_MERGE)[0]

    def _plan(self, delay: float, node: str, chore: _Chore) -> None:
        with self._changed:
            heapq.heappush(self._chores, (time.monotonic() + delay, next(self._order), node, chore))
            self._changed.notify()

    def _work(self) -> None:
        while due := self._next_due():
            node, chore = due
            if node in self.dead_nodes or chore() in _TRY_AGAIN:
                self._plan(_RETRY_SECONDS, node, chore)

    def _next_due(self) -> tuple[str, _Chore] | None:
        with self._changed:
            while not self._stopped.is_set():
                remaining = self._chores[0][0] - time.monotonic() if self._chores else None
                if remaining is not None and remaining <= 0:
                    return heapq.heappop(self._chores)[2:]
                self._changed.wait(remaining)
        return None


def _final_status(pod: Json) -> Json:
    """Return the status of a pod whose containers have all exited, with the code in its annotation."""
    code = int(pod["metadata"].get("annotations", {}).get(EXIT_CODE, _ENDED_BY_SIGTERM))
    ended = {"exitCode": code, "reason": "Error" if code else "Completed", "finishedAt": starts.now()}
    containers = starts.containers(pod, {"state": {"terminated": ended}})
    phase = "Failed" if code else "Succeeded"
    return {"phase": phase, "conditions": starts.conditions(starts.now(), ready=False), "containerStatuses": containers}


def _seconds(pod: Json, annotation: str, default: float) -> float | None:
    value = pod["metadata"].get("annotations", {}).get(annotation, default)
    return None if value == NEVER else float(value)


def _path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
