"""Asks the real kube-scheduler where each pending pod fits, without letting it bind any.

The scheduler shows an extender the nodes that passed all its filters. Ours notes them and rejects them all, so the
cluster stays as it is and every pod is judged on the same state, with its own constraints untouched.
"""

import copy
import json
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from simulations import objects
from simulations.control_plane import ControlPlane
from simulations.control_plane.components import with_packing_profile
from simulations.objects import Json, has_condition
from simulations.waiting import wait_for

_GATES = [{"name": "example.com/until-the-cluster-is-whole"}]


class Answer(NamedTuple):
    stored: list[Json]  # the scenario as the API server holds it, defaulted and without the fields it does not know
    feasible: dict[str, set[str]]  # node names, by the uid of each pod that was asked about


class _Extender(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _RejectAll)
        self.offered: dict[str, set[str]] = defaultdict(set)


class _RejectAll(BaseHTTPRequestHandler):
    server: _Extender

    def do_POST(self) -> None:
        question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.offered[question["Pod"]["metadata"]["uid"]].update(question["NodeNames"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"NodeNames": []}')

    def handle(self) -> None:
        with suppress(ConnectionError, ValueError):  # the scheduler is killed in the middle of its retries
            super().handle()

    def log_message(self, *_: object) -> None:
        pass


class Oracle:
    def __init__(self, plane: ControlPlane, extender: _Extender) -> None:
        self._plane, self._extender = plane, extender
        self.release: str = plane.request("GET", "/version")["gitVersion"].lstrip("v")
        self.minor_version = int(self.release.split(".")[1])

    def ask(self, scenario: list[Json]) -> Answer:
        """A new scheduler each time, started on the finished cluster, so that no verdict rests on a stale cache."""
        plane = self._plane
        plane.reset()
        gated = [pod for obj in scenario if (pod := self._install(obj))["spec"].get("schedulingGates")]
        plane.create(objects.pod("first", priorityClassName="low"))
        plane.start_scheduler()
        plane.wait_unschedulable("first")
        for pod in gated:
            plane.patch("Pod", pod["metadata"]["name"], {"spec": {"schedulingGates": None}}, _namespace(pod))
        wait_for(lambda: all(map(_was_tried, plane.items("Pod", fields="spec.nodeName="))), "the scheduler's verdicts")
        plane.stop_scheduler()

        stored = [item for kind in dict.fromkeys(obj["kind"] for obj in scenario) for item in plane.items(kind)]
        # A nominee cannot wait behind a gate, and so may be tried before the scheduler's volume cache has filled.
        nominees = [obj for obj in stored if "nominatedNodeName" in obj.get("status", {})]
        asked = gated + [pod for pod in nominees if "volumes" not in pod["spec"]]
        return Answer(stored, {pod["metadata"]["uid"]: self._extender.offered[pod["metadata"]["uid"]] for pod in asked})

    def _install(self, wanted: Json) -> Json:
        plane, obj = self._plane, copy.deepcopy(wanted)
        kind, name, namespace = obj["kind"], obj["metadata"]["name"], _namespace(obj)
        deleting = obj["metadata"].pop("deletionTimestamp", None)
        status = None if kind == "Node" else obj.pop("status", None)
        if kind == "Pod" and "nodeName" not in obj["spec"] and "nominatedNodeName" not in (status or {}):
            obj["spec"]["schedulingGates"] = _GATES
        for owner in obj["metadata"].get("ownerReferences", []):
            owner["uid"] = plane.get(owner["kind"], owner["name"], namespace)["metadata"]["uid"]
        for holder in (status or {}).get("reservedFor", []):
            holder["uid"] = plane.get("Pod", holder["name"], namespace)["metadata"]["uid"]
        [created] = plane.create(obj)
        if status:
            plane.patch(kind, name, {"status": status}, namespace, "status")
        if deleting:
            plane.delete(kind, name, namespace)
        return {"spec": {}, **created}


@contextmanager
def oracle(version: str, gates: Sequence[str] = ()) -> Iterator[Oracle]:
    with _Extender() as extender:
        threading.Thread(target=extender.serve_forever, daemon=True).start()
        hook = {
            "urlPrefix": f"http://127.0.0.1:{extender.server_port}",
            "filterVerb": "filter",
            "nodeCacheCapable": True,
            "httpTimeout": "60s",
        }
        config = {"percentageOfNodesToScore": 100, "extenders": [hook], **with_packing_profile()}
        try:
            with ControlPlane(
                version=version,
                scheduler=False,
                controllers=False,
                kubelet=False,
                feature_gates=gates,
                scheduler_config=config,
            ) as plane:
                yield Oracle(plane, extender)
        finally:
            extender.shutdown()


def _namespace(obj: Json) -> str:
    return str(obj["metadata"].get("namespace", "default"))


def _was_tried(pod: Json) -> bool:
    reasons = {condition.get("reason") for condition in pod["status"].get("conditions", [])}
    return has_condition(pod, "PodScheduled", "False") and "SchedulingGated" not in reasons
