"""Events for `kubectl describe`. They are best effort: if the server is slow or refuses, they are dropped."""

import asyncio
import socket
import time
from datetime import UTC, datetime
from typing import NamedTuple, Self

import structlog

from rescheduler.kube.client import Client
from rescheduler.kube.errors import KubeError
from rescheduler.schema.kubernetes.fields import Json

_MOST_WAITING = 5000
_LONGEST_MESSAGE = 1024
_SEND_SECONDS = 5.0
_FLUSH_SECONDS, _SENDERS_AT_EXIT = 2.0, 16  # a burst leaves hundreds waiting
_PAUSE_SECONDS, _LONGEST_DELAY = 0.5, 60.0

log = structlog.get_logger()


class Subject(NamedTuple):
    """The object that an Event is about."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


class Recorder:
    """Sends Events from a background task. Use it with `async with`, which waits briefly for the queue on exit."""

    def __init__(self, client: Client, component: str = "rescheduler") -> None:
        self._client = client
        self._component = component
        self._waiting: asyncio.Queue[Json] = asyncio.Queue(_MOST_WAITING)
        self._losing = False
        self._not_before = self._paused_since = 0.0

    async def __aenter__(self) -> Self:
        self._sender = asyncio.create_task(self._send_all())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._not_before = 0.0
        helpers = [asyncio.create_task(self._send_all()) for _ in range(_SENDERS_AT_EXIT)]
        try:
            async with asyncio.timeout(_FLUSH_SECONDS):
                await self._waiting.join()
        except TimeoutError:
            self._note_loss("there was no time left to send them")
        finally:
            for sender in self._sender, *helpers:
                sender.cancel()

    def give_way(self) -> None:
        """Send nothing for a moment, since more urgent requests are about to go. Timestamps are not affected."""
        now = time.monotonic()
        self._paused_since = self._paused_since if now < self._not_before else now
        self._not_before = now + _PAUSE_SECONDS

    def record(self, subject: Subject, reason: str, message: str, *, warning: bool = False) -> None:
        """Queue an Event and return at once. With a read-only client, do nothing."""
        if self._client.read_only:
            return
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "generateName": f"{subject.name[:200].rstrip('.-')}-",
                "namespace": subject.namespace or "default",
            },
            "involvedObject": {
                "apiVersion": subject.api_version,
                "kind": subject.kind,
                "namespace": subject.namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message if len(message) <= _LONGEST_MESSAGE else message[: _LONGEST_MESSAGE - 3] + "...",
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "reportingInstance": socket.gethostname(),
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            self._waiting.put_nowait(event)
        except asyncio.QueueFull:
            self._note_loss("too many are waiting to be sent")

    async def _send_all(self) -> None:
        while True:
            event = await self._waiting.get()
            while (left := min(self._not_before, self._paused_since + _LONGEST_DELAY) - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(left)
            try:
                path = f"/api/v1/namespaces/{event['metadata']['namespace']}/events"
                await self._client.post(path, event, timeout=_SEND_SECONDS)
                self._losing = self._losing and not self._waiting.empty()
            except KubeError as error:
                self._note_loss(str(error))
            finally:
                self._waiting.task_done()

    def _note_loss(self, cause: str) -> None:
        """Log that an Event was dropped, but only once until sending has caught up again."""
        if not self._losing:
            log.warning("events_dropped", error=cause)
        self._losing = True
