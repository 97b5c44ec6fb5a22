"""The ConfigMap that holds the ledger and the pause switch, and the leader's settings for the commands to read.

They share one object so that the conditional write of an intent also proves that nobody has paused us, and that no
other leader has spent the cap, whatever the watch has shown.
"""

import asyncio
from collections.abc import Callable, Set
from functools import reduce

from rescheduler.core.rescue.breaker import Change
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.errors import Refused
from rescheduler.kube.client import Client
from rescheduler.kube.errors import Conflict, NotFound
from rescheduler.kube.watch import Watch
from rescheduler.kube.writes import retry_on_conflict
from rescheduler.live.write_versions import WriteVersions, version_of
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.stored.base import Unreadable
from rescheduler.schema.stored.controller import SETTINGS_KEY, Published
from rescheduler.schema.stored.ledger import (
    LEDGER_KEY,
    PAUSE_KEY,
    RESET_KEY,
    STATE_NAME,
    is_paused,
    read_ledger,
    write_ledger,
)


class LedgerStore:
    """Reads and writes that ConfigMap. It is also the sink of the ConfigMap's watch: `put`, `remove` and `sweep`."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.namespace = namespace
        self._collection = f"/api/v1/namespaces/{namespace}/configmaps"
        self.ledger: Ledger | None = Ledger()  # with the deferred changes applied. None: it cannot be read
        self.problem = ""  # why it cannot be read
        self.paused = False
        self.uid = ""
        self.listener: Callable[[], None] = lambda: None
        self._client = client
        self._path = f"{self._collection}/{STATE_NAME}"
        self._version: str | None = None  # None: there is no ConfigMap
        self._stored: Ledger | None = Ledger()
        self._text: str | None = None
        self.resets_breaker = False  # an operator has asked for that, and our next write takes the request away
        self._settings: str | None = None  # ours, if we are to publish them
        self._is_published = False
        self._deferred: list[Change] = []
        self._versions = WriteVersions()
        self._writing = asyncio.Lock()

    @property
    def unsaved(self) -> bool:
        """True if a write is due: for deferred changes, for our own keys, or to create the ConfigMap."""
        return self._stored is not None and (self._version is None or bool(self._deferred or self._other_keys()))

    def publish(self, settings: Published) -> None:
        """Store the settings with the next write, and again whenever they are removed."""
        self._settings, self._is_published = settings.model_dump_json(), False

    def _other_keys(self) -> dict[str, str | None]:
        unpublished = {SETTINGS_KEY: self._settings} if self._settings and not self._is_published else {}
        return {**unpublished, **({RESET_KEY: None} if self.resets_breaker else {})}

    def watch(self, timeout: float) -> Watch:
        only_ours = {"fieldSelector": f"metadata.name={STATE_NAME}"}
        return Watch(self._client, self._collection, self, timeout=timeout, params=only_ours)

    def later(self, change: Change) -> None:
        """Apply the change in memory now, and store it with the next write. For callers that cannot wait."""
        if self.ledger is not None and change(self.ledger) != self.ledger:
            self._deferred.append(change)
            self._derive()

    async def change(self, change: Change = lambda ledger: ledger) -> None:
        """Apply the change and store it. It is applied afresh after a conflict, and may raise `Refused`."""

        async def attempt() -> None:
            try:
                await self._write(change)
            except (Conflict, NotFound) as error:  # NotFound: someone deleted the ConfigMap
                await self.refresh()
                raise Conflict(error.status, error.message, request=f"the write of {self._path}") from error

        async with self._writing:
            await retry_on_conflict(attempt)

    async def refresh(self) -> None:
        """Read the ConfigMap from the API server, without waiting for the watch."""
        try:
            self._replied(await self._client.get(self._path))
        except NotFound:
            self.remove({})

    def put(self, item: Json) -> None:
        if not self._versions.is_stale_event(STATE_NAME, version_of(item)):
            self._take(item)

    def remove(self, item: Json) -> None:
        self._versions.forget(STATE_NAME)
        self._take(None)

    def sweep(self, seen: Set[str]) -> None:
        if not seen:
            self.remove({})

    async def _write(self, change: Change) -> None:
        if self.ledger is None:
            raise Refused("the ledger cannot be read")
        saved, ledger = len(self._deferred), change(self.ledger)
        data = {LEDGER_KEY: write_ledger(ledger), **self._other_keys()}
        if self._version is None:
            new = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": STATE_NAME}, "data": data}
            reply = await self._client.create_named(self._path, new)
        else:
            reply = await self._client.patch(self._path, {"metadata": {"resourceVersion": self._version}, "data": data})
        del self._deferred[:saved]
        self._is_published |= SETTINGS_KEY in data
        self._replied(reply)
        self._derive()

    def _replied(self, item: Json) -> None:
        if self._versions.accept(STATE_NAME, version_of(item), self._version):
            self._take(item)

    def _take(self, item: Json | None) -> None:
        data = (item or {}).get("data") or {}
        self._version, self.uid = (version_of(item), item["metadata"]["uid"]) if item else (None, "")
        self.paused, self.resets_breaker = is_paused(data.get(PAUSE_KEY)), RESET_KEY in data
        self._is_published &= SETTINGS_KEY in data
        if (text := data.get(LEDGER_KEY)) != self._text:
            self._text = text
            try:
                self._stored, self.problem = read_ledger(text), ""
            except Unreadable as error:
                self._stored, self.problem = None, str(error)
                self._deferred.clear()
        self._derive()

    def _derive(self) -> None:
        """Recompute `ledger` as the stored ledger plus the deferred changes, and tell the listener."""
        self.ledger = self._stored and reduce(lambda ledger, change: change(ledger), self._deferred, self._stored)
        if self.ledger and self.resets_breaker:
            self.ledger = self.ledger.without_strikes()
        self.listener()
