"""Records every workload's Ready pods over time, from the API server's watch of pods."""

import threading
import time
from collections import defaultdict
from typing import NamedTuple, Self

from simulations.control_plane.api import Api
from simulations.objects import Json, has_condition
from simulations.waiting import wait_for

_RETRY_SECONDS = 0.2


class Change(NamedTuple):
    """A pod became Ready, or ceased to be. One that is terminating does not count as Ready."""

    at: float  # by `time.monotonic`
    pod: Json
    ready: frozenset[str]  # the UIDs of the workload's Ready pods from then on
    is_crash: bool  # it ceased to be Ready, and nobody had removed it

    @property
    def uid(self) -> str:
        return str(self.pod["metadata"]["uid"])

    @property
    def is_gain(self) -> bool:
        return self.uid in self.ready


class Record(NamedTuple):
    """One workload's Ready pods, up to the moment `until`."""

    at_first: frozenset[str]
    changes: tuple[Change, ...]
    until: float

    @property
    def at_last(self) -> frozenset[str]:
        return self.changes[-1].ready if self.changes else self.at_first


class Readiness:
    """Records for the length of a `with` block.

    A pod counts towards its topmost owner, named as in "Deployment shop/web", so a rollout stays one workload.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._owners: dict[str, str] = {}  # the topmost, by the UID of anything below it
        self._at_first: dict[str, frozenset[str]] = {}
        self._ready: dict[str, frozenset[str]] = defaultdict(frozenset)
        self._changes: dict[str, list[Change]] = defaultdict(list)
        self._version = 0
        self._lock, self._stopped = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        listed = self._api.request("GET", "/api/v1/pods")
        for pod in filter(_is_ready, listed["items"]):
            self._ready[self.workload_of(pod)] |= {pod["metadata"]["uid"]}
        self._at_first, self._version = dict(self._ready), _version(listed)
        threading.Thread(target=self._follow, name="readiness", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def records(self, namespace_prefix: str = "") -> dict[str, Record]:
        """Return the record of each workload in these namespaces, with all that has happened before this call."""
        self._catch_up()
        with self._lock:
            now = time.monotonic()
            return {
                name: Record(self._at_first.get(name, frozenset()), tuple(self._changes[name]), now)
                for name in self._ready
                if name.partition(" ")[2].startswith(namespace_prefix)
            }

    def workload_of(self, pod: Json) -> str:
        return self._topmost("Pod", pod["metadata"])

    def _topmost(self, kind: str, metadata: Json) -> str:
        uid, namespace = metadata["uid"], metadata["namespace"]
        if uid not in self._owners:
            owner = next((each for each in metadata.get("ownerReferences", []) if each.get("controller")), None)
            if not owner:
                self._owners[uid] = f"{kind} {namespace}/{metadata['name']}"
            elif owner["uid"] in self._owners:
                self._owners[uid] = self._owners[owner["uid"]]
            else:
                found = self._api.find(owner["kind"], owner["name"], namespace)
                above = found["metadata"] if found else owner | {"namespace": namespace}
                self._owners[uid] = self._topmost(owner["kind"], above)
        return self._owners[uid]

    def _catch_up(self) -> None:
        """Wait until the watch has shown the newest pod of a list, and the end of each Ready pod that it lacks."""
        counted, pods = self._all_ready(), self._api.items("Pod")
        gone, newest = counted - {pod["metadata"]["uid"] for pod in pods}, max(map(_version, pods), default=0)
        wait_for(lambda: self._version >= newest and not gone & self._all_ready(), "the record of Ready pods")

    def _all_ready(self) -> set[str]:
        with self._lock:
            return {uid for ready in self._ready.values() for uid in ready}

    def _follow(self) -> None:
        while not self._stopped.is_set():
            for event in self._api.watch("/api/v1/pods", resourceVersion=str(self._version)):
                if self._stopped.is_set():
                    return
                if event["type"] == "ERROR":
                    raise RuntimeError(f"the record of Ready pods has a gap: {event['object']['message']}")
                self._see(event["object"], gone=event["type"] == "DELETED")
            self._stopped.wait(_RETRY_SECONDS)

    def _see(self, pod: Json, *, gone: bool) -> None:
        at, name, uid = time.monotonic(), self.workload_of(pod), pod["metadata"]["uid"]
        is_ready, is_removed = _is_ready(pod) and not gone, gone or "deletionTimestamp" in pod["metadata"]
        with self._lock:
            if is_ready != (uid in self._ready[name]):
                self._ready[name] ^= {uid}
                self._changes[name].append(Change(at, pod, self._ready[name], not (is_ready or is_removed)))
            self._version = _version(pod)


def _is_ready(pod: Json) -> bool:
    return has_condition(pod, "Ready") and "deletionTimestamp" not in pod["metadata"]


def _version(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])
