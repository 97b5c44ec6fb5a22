"""A stand-in for cluster-autoscaler and Karpenter, with the habits of both that can defeat a request for nodes."""

import json
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from simulations import objects
from simulations.control_plane import ControlPlane
from simulations.objects import HOST, Json
from simulations.outcomes.set_up import millicores

HAS_AGENTS = "example.com/agents"  # a node gets this label late, and with it the DaemonSets that select it
AT_ITS_LIMIT = "pod didn't trigger scale-up: 1 max node group size reached"
_STARTUP_TAINT = "startup-taint.cluster-autoscaler.kubernetes.io/network"
_CUTOFF = -10


@dataclass
class NodeGroup:
    name: str
    cpu: str = "2"
    labels: Json = field(default_factory=dict)
    most: int = 10  # new nodes
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    busy_until: float = 0.0


class Autoscaler:
    """Runs for the length of a `with` block. It adds one node at a time to a group, and removes one that is empty.

    It ignores a pod below the priority cutoff, a nominated one, and one that selects nodes by name. A new node has a
    taint for one `step`, and gets its DaemonSets a step later.
    """

    def __init__(self, plane: ControlPlane, groups: Sequence[NodeGroup], step: float = 0.5, idle: float = 4) -> None:
        self.waited: set[str] = set()  # the app of each pod that was seen unschedulable
        self._plane, self._groups, self._step, self._idle = plane, groups, step, idle
        self._born: dict[str, float] = {}
        self._needed: dict[str, float] = {}
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopped.wait(0.2):
            pods = [pod for pod in self._plane.items("Pod") if not _is_a_daemon(pod)]
            self._tend({pod["spec"].get("nodeName") for pod in pods})
            stuck = [pod for pod in pods if objects.has_condition(pod, "PodScheduled", "False")]
            self.waited |= {f"{pod['metadata']['namespace']}/{app}" for pod in stuck if (app := _app_of(pod))}
            for pod in filter(_is_heard, stuck):
                self._serve(pod)

    def _serve(self, pod: Json) -> None:
        suitable = [each for each in self._groups if _suits(each, pod)]
        if any(time.monotonic() < each.busy_until for each in suitable):
            return
        if group := next((each for each in suitable if len(each.added) < each.most), None):
            group.added.append(name := f"{group.name}-new{len(group.added)}")
            self._plane.create(
                objects.node(name, group.cpu, labels=group.labels, taints=[objects.taint(_STARTUP_TAINT)])
            )
            self._born[name] = self._needed[name] = time.monotonic()
            group.busy_until = time.monotonic() + 2 * self._step + 2
            return
        about = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace")}}
        said = {"reason": "NotTriggerScaleUp", "message": AT_ITS_LIMIT, "source": {"component": "cluster-autoscaler"}}
        event = objects.manifest("v1", "Event", about["name"], about["namespace"], involvedObject=about, **said)
        self._plane.call("POST", self._plane.path("Event", about["namespace"]), event)

    def _tend(self, in_use: set[str]) -> None:
        now = time.monotonic()
        for name, born in list(self._born.items()):
            if now > born + self._step:
                is_up = now > born + 2 * self._step
                labels = {HAS_AGENTS: "true"} if is_up else {}
                self._plane.patch("Node", name, {"spec": {"taints": None}, "metadata": {"labels": labels}})
                if is_up:
                    del self._born[name]
        for name, needed in list(self._needed.items()):
            if name in in_use or name in self._born:
                self._needed[name] = now
            elif now > needed + self._idle:
                self._plane.delete("Node", name)
                del self._needed[name]
                next(each for each in self._groups if name in each.added).removed.append(name)


def _app_of(pod: Json) -> str | None:
    app: str | None = pod["metadata"].get("labels", {}).get("app")
    return app


def _is_a_daemon(pod: Json) -> bool:
    return any(each["kind"] == "DaemonSet" for each in pod["metadata"].get("ownerReferences", ()))


def _is_heard(pod: Json) -> bool:
    spec = pod["spec"]
    placement = json.dumps([spec.get("nodeSelector"), spec.get("affinity", {}).get("nodeAffinity")])
    names_a_node = HOST in placement or "matchFields" in placement
    return spec.get("priority", 0) >= _CUTOFF and not (names_a_node or pod["status"].get("nominatedNodeName"))


def _suits(group: NodeGroup, pod: Json) -> bool:
    """It reads the node selector, and no affinity."""
    cpu = sum(millicores(each["resources"].get("requests", {}).get("cpu", "0")) for each in pod["spec"]["containers"])
    return pod["spec"].get("nodeSelector", {}).items() <= group.labels.items() and cpu <= millicores(group.cpu)
