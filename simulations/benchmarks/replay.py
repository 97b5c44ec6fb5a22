"""A stand-in API server that only lists and streams, for loads that a real one cannot produce on a small machine."""

import asyncio
import json
import random
import time
from collections import defaultdict
from collections.abc import Iterable

from aiohttp import web

from rescheduler.schema.kubernetes.kinds import DRA, KINDS
from simulations.objects import Json

_PODS = "/api/v1/pods"
_READY = (b'"type":"Ready","status":"True"', b'"type":"Ready","status":"False"')


class Replay:
    def __init__(self, items: Iterable[Json]) -> None:
        paths = {kind.name: kind.path for kind in KINDS}
        self._items: dict[str, list[bytes]] = defaultdict(list)
        for item in items:
            item["metadata"]["resourceVersion"] = "1"
            self._items[paths[item["kind"]]].append(json.dumps(item, separators=(",", ":")).encode())
        self._events: asyncio.Queue[bytes] = asyncio.Queue()
        self._expired = False
        self.lists_of_pods = 0
        self.application = web.Application()
        self.application.router.add_route("*", "/{path:.*}", self._answer)

    @property
    def mean_pod_bytes(self) -> float:
        return sum(map(len, self._items[_PODS])) / len(self._items[_PODS])

    @property
    def backlog(self) -> int:
        return self._events.qsize()

    def expire_watch(self) -> None:
        self._expired = True

    async def churn(self, per_second: int, seconds: float) -> None:
        """Of ten events, six change nothing that is read, two flip readiness, and two replace a pod by a new one."""
        chance, pods, sent, began = random.Random(1), self._items[_PODS], 0, time.monotonic()
        while (elapsed := time.monotonic() - began) < seconds:
            while sent < elapsed * per_second:
                for _ in range(6):
                    self._send(b"MODIFIED", chance.choice(pods))
                flapping = chance.choice(pods)
                self._send(b"MODIFIED", flapping.replace(*_READY))
                self._send(b"MODIFIED", flapping)
                index = chance.randrange(len(pods))
                self._send(b"DELETED", pods[index])
                uid = json.loads(pods[index])["metadata"]["uid"]
                pods[index] = pods[index].replace(uid.encode(), f"{sent:036}".encode())
                self._send(b"ADDED", pods[index])
                sent += 10
            await asyncio.sleep(0.02)

    def _send(self, kind: bytes, item: bytes) -> None:
        self._events.put_nowait(b'{"type":"%s","object":%s}\n' % (kind, item))

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        if request.path == "/version":
            return web.json_response({"gitVersion": "v1.34.0"})
        if request.path == f"/apis/{DRA}":  # these clusters have no devices
            return web.json_response({"kind": "Status", "code": 404, "reason": "NotFound"}, status=404)
        if request.method == "POST":  # an access review
            return web.json_response({"status": {"allowed": True}})
        return await self._watch(request) if "watch" in request.query else self._list(request)

    def _list(self, request: web.Request) -> web.Response:
        items, first = self._items[request.path], int(request.query.get("continue", 0))
        last = first + int(request.query["limit"])
        metadata = {"resourceVersion": "1", "continue": str(last) if last < len(items) else ""}
        self.lists_of_pods += request.path == _PODS and last >= len(items)
        body = b'{"metadata":%s,"items":[%s]}' % (json.dumps(metadata).encode(), b",".join(items[first:last]))
        return web.Response(body=body, content_type="application/json")

    async def _watch(self, request: web.Request) -> web.StreamResponse:
        is_pods = request.path == _PODS
        if is_pods and self._expired:
            self._expired = False
            return web.json_response({"kind": "Status", "code": 410, "reason": "Expired"}, status=410)
        response = web.StreamResponse()
        await response.prepare(request)
        ends = time.monotonic() + int(request.query["timeoutSeconds"])
        while time.monotonic() < ends:
            if is_pods and self.backlog:
                await response.write(self._events.get_nowait())
            else:
                await asyncio.sleep(0.01 if is_pods else 0.2)
        return response
