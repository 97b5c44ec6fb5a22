"""Reads and writes a rolling run's records, which are all that tells a later run where it had got to."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from rescheduler.core.drain.roll import ROLL_ANNOTATION, RollRecord, Stage
from rescheduler.drain.connection import DrainOrder
from rescheduler.errors import BadInput
from rescheduler.kube.client import Client
from rescheduler.kube.errors import NotFound
from rescheduler.kube.writes import all_of, persistently
from rescheduler.schema.stored.base import Unreadable
from rescheduler.schema.stored.roll import read_roll, write_roll


class RollRecords:
    def __init__(self, client: Client, order: DrainOrder) -> None:
        self._client, self._order = client, order

    async def read(self) -> dict[str, RollRecord]:
        """Return the records of the order's nodes, by node."""
        found = {}
        for name, text in (await self._texts()).items():
            try:
                found[name] = read_roll(text)
            except Unreadable as error:
                where = f"the annotation {ROLL_ANNOTATION} of {name}"
                raise BadInput(f"{where} cannot be read ({error}); use the release that wrote it, or --undo") from None
        return found

    async def write(self, name: str, record: RollRecord | None) -> None:
        """It waits out a failure of the API server, which may be on the node that is restarting."""
        patch = {"metadata": {"annotations": {ROLL_ANNOTATION: record and write_roll(record)}}}
        with suppress(NotFound):
            attempt = partial(self._client.patch, f"/api/v1/nodes/{name}", patch)
            await persistently(attempt, self._order.settings.wait_timeout)

    async def clear(self) -> None:
        await all_of(self.write(name, None) for name in await self._texts())

    async def finish(self) -> None:
        """Remove the records so that a kill halfway cannot make a node seem to be waiting its turn."""
        records = await self.read()
        if last := max(records, key=lambda name: records[name].stage is Stage.ALL_DONE, default=None):
            await self.write(last, replace(records[last], stage=Stage.ALL_DONE))
            await all_of(self.write(name, None) for name in records if name != last)
            await self.write(last, None)

    async def _texts(self) -> dict[str, str]:
        names, nodes = set(self._order.nodes), self._client.items("/api/v1/nodes")
        said = {each["metadata"]["name"]: each["metadata"].get("annotations", {}) async for each in nodes}
        return {name: each[ROLL_ANNOTATION] for name, each in said.items() if name in names and ROLL_ANNOTATION in each}
