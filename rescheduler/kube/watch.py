"""Keeps a sink in step with one kind of object, and knows how far behind it may be.

Silence proves nothing: a quiet resource and a dead connection look the same. So the server is asked to end each
watch after a third of the timeout, and a watch that ends on time shows that nothing was missed until then.
"""

import asyncio
import json
import math
import time
from collections.abc import Callable, Set
from contextlib import aclosing
from typing import Protocol

import structlog

from rescheduler.kube.backoff import Backoff
from rescheduler.kube.client import Client, Params
from rescheduler.kube.errors import ApiError, Forbidden, Gone, KubeError, NotFound, Unauthorized, error_from_reply
from rescheduler.schema.kubernetes.fields import Json

_LONGEST_BACKOFF_SECONDS = 10.0
_TURN_SECONDS = 0.005
_CATCH_UP_SECONDS = 1

log = structlog.get_logger()


class Sink(Protocol):
    """The receiver of a watch's objects."""

    def put(self, item: Json) -> None:
        """Store an object that was added, changed or listed."""

    def remove(self, item: Json) -> None: ...

    def sweep(self, seen: Set[str]) -> None:
        """Drop every object whose key is not in `seen`. Called when a list is complete."""


def object_key(item: Json) -> str:
    """Return `namespace/name`, or the name alone for a cluster-scoped object."""
    metadata = item["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if metadata.get("namespace") else str(metadata["name"])


class Watch:
    """Lists and then watches one resource for a sink. `synced` is set once the first list is complete."""

    def __init__(
        self,
        client: Client,
        path: str,
        sink: Sink,
        *,
        timeout: float,
        params: Params = None,
        key: Callable[[Json], str] = object_key,
    ) -> None:
        self.path = path
        self.synced = asyncio.Event()
        self._client = client
        self._sink = sink
        self._key = key
        self._timeout = timeout
        self._params = dict(params or {})
        self._version: str | None = None
        self._current_at = self._failed_at = -math.inf
        self._turn_ends = 0.0

    def staleness(self) -> float:
        """Return the seconds since the sink was last known to be current."""
        return time.monotonic() - self._current_at

    def stale(self) -> bool:
        return self.staleness() > self._timeout

    def has_gap(self) -> bool:
        """True from a failure until the watch has caught up with what it may have missed."""
        return self._current_at < self._failed_at

    async def run(self) -> None:
        """Keep the sink current until cancelled. Raises only if the first list is refused: waiting cannot cure that."""
        backoff = Backoff(min(_LONGEST_BACKOFF_SECONDS, self._timeout / 3))
        while True:
            try:
                if self._version is None:
                    self._version = await self._list()
                if await self._follow(self._version):
                    backoff.reset()
                else:
                    await backoff.wait()
            except KubeError as error:
                if isinstance(error, Unauthorized | Forbidden | NotFound) and not self.synced.is_set():
                    raise
                self._failed_at = time.monotonic()
                if _needs_new_list(error):
                    self._version = None
                    log.info("watch_expired", path=self.path)
                else:
                    log.warning("watch_failed", path=self.path, error=str(error))
                await backoff.wait(error)

    async def _list(self) -> str:
        """List every object into the sink, and return the list's resourceVersion.

        The sink's objects are overwritten one by one, so that a relist needs no second copy of them.
        """
        began = time.monotonic()
        seen: set[str] = set()
        version = ""
        async for page in self._client.pages(self.path, self._params):
            version = page.resource_version
            for item in page.items:
                seen.add(self._key(item))
                await self._deliver(self._sink.put, item)
        self._sink.sweep(seen)
        self._current_at = began
        self.synced.set()
        return version

    async def _follow(self, version: str) -> bool:
        """Read one watch to its end. Return True if it lasted as long as we asked."""
        # After a gap, events may be a backlog. Only a watch's end is trusted then, so a short one is asked for.
        catching_up = self.has_gap() or self.staleness() > self._timeout / 2
        seconds = _CATCH_UP_SECONDS if catching_up else max(1, int(self._timeout / 3))
        params = self._params | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(seconds),
        }
        due = time.monotonic() + seconds
        deadline = asyncio.get_running_loop().time() + seconds + self._timeout / 3
        async with aclosing(self._client.stream(self.path, params, deadline=deadline)) as events:
            async for event in events:
                await self._handle(event)
                # Events that a suspended process finds on resuming are old, and must not make the sink look current.
                if not catching_up and self.staleness() <= self._timeout / 2:
                    self._current_at = min(time.monotonic(), due)
        if time.monotonic() < due - 0.1:
            return False
        self._current_at = min(time.monotonic(), due)
        return True

    async def _handle(self, event: Json) -> None:
        try:
            kind, item = event["type"], event["object"]
            if kind == "ERROR":
                raise error_from_reply(f"the watch of {self.path}", item["code"], json.dumps(item).encode())
            version = item["metadata"]["resourceVersion"]
        except (KeyError, TypeError) as error:
            raise KubeError(f"the watch of {self.path} sent something that is no event; check any proxy") from error
        if kind != "BOOKMARK":
            await self._deliver(self._sink.remove if kind == "DELETED" else self._sink.put, item)
        self._version = version

    async def _deliver(self, receive: Callable[[Json], None], item: Json) -> None:
        try:
            receive(item)
        except Exception:
            log.exception("object_not_understood", path=self.path, object=object_key(item))
        if time.monotonic() >= self._turn_ends:
            # Buffered objects come with no wait, which would starve the lease and the probes.
            await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + _TURN_SECONDS


def _needs_new_list(error: KubeError) -> bool:
    """True if our resourceVersion is too old for the server or, after etcd was restored from a backup, too new."""
    causes = error.causes if isinstance(error, ApiError) else ()
    return isinstance(error, Gone) or any(cause.reason == "ResourceVersionTooLarge" for cause in causes)
