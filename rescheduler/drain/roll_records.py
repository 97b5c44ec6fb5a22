"""Reads and writes a rolling run's records, which are all that tells a later run where it had got to."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rescheduler.core.drain.roll import ROLL_ANNOTATION, RollRecord, RollStage
from rescheduler.drain.order import DrainOrder
from rescheduler.errors import BadInput
from rescheduler.kube.client import Client
from rescheduler.kube.errors import NotFound
from rescheduler.kube.writes import all_of, persistently
from rescheduler.schema.kubernetes.fields import Json, timestamp
from rescheduler.schema.stored.base import Unreadable
from rescheduler.schema.stored.roll import read_roll, write_roll


class Found(NamedTuple):
    created: float  # the node
    record: RollRecord | None


class RollRecords:
    def __init__(self, client: Client, order: DrainOrder) -> None:
        self._client, self._order = client, order

    async def of_every_node(self) -> dict[str, Found]:
        return {name: Found(timestamp(each["creationTimestamp"]), _record_in(each)) async for name, each in self._all()}

    async def read(self) -> dict[str, RollRecord]:
        """Return the records of the order's nodes, by node."""
        names = set(self._order.nodes)
        return {name: record async for name, each in self._all() if name in names and (record := _record_in(each))}

    async def write(self, name: str, record: RollRecord | None) -> None:
        """Write or remove the node's record.

        It waits out a failure of the API server, which may be on the node that is restarting.
        """
        patch = {"metadata": {"annotations": {ROLL_ANNOTATION: record and write_roll(record)}}}
        with suppress(NotFound):
            attempt = partial(self._client.patch, f"/api/v1/nodes/{name}", patch)
            await persistently(attempt, self._order.wait_timeout)

    async def clear(self) -> None:
        marked = {name async for name, each in self._all() if ROLL_ANNOTATION in each.get("annotations", {})}
        await all_of(self.write(name, None) for name in marked.intersection(self._order.nodes))

    async def finish(self) -> None:
        """Remove the records so that a kill halfway cannot make a node seem to be waiting its turn."""
        records = await self.read()
        if last := max(records, key=lambda name: records[name].stage is RollStage.ALL_DONE, default=None):
            await self.write(last, replace(records[last], stage=RollStage.ALL_DONE))
            await all_of(self.write(name, None) for name in records if name != last)
            await self.write(last, None)

    async def _all(self) -> AsyncIterator[tuple[str, Json]]:
        """Yield each node's name and metadata."""
        async for node in self._client.items("/api/v1/nodes"):
            yield node["metadata"]["name"], node["metadata"]


def _record_in(metadata: Json) -> RollRecord | None:
    try:
        text = metadata.get("annotations", {}).get(ROLL_ANNOTATION)
        return read_roll(text) if text else None
    except Unreadable as error:
        where = f"the annotation {ROLL_ANNOTATION} of {metadata['name']}"
        raise BadInput(f"{where} cannot be read ({error}); use the release that wrote it, or --undo") from None
