"""A drain's claim to its nodes: their cordons, and the record on each.

One node's record is renewed every few seconds, which tells a drain that runs from one that was killed. That node also
has the scale records, so that each is in the cluster before its surge begins. Another node has a copy of them, so that
they outlive any one node. A cordon needs no record: it is written under our field manager, and `managedFields` shows
for how long it stays ours.
"""

import asyncio
import math
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

import structlog

from rescheduler.core.drain.record import LAPSE, DrainRecord, left_on, raised_by
from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.execution.move import LONGEST_DOUBT
from rescheduler.core.execution.wholeness import newest_creation
from rescheduler.core.model.nodes import DRAIN_ANNOTATION
from rescheduler.core.rescue.breaker import Change
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.errors import Failure
from rescheduler.kube.client import Client
from rescheduler.kube.errors import KubeError, NotFound
from rescheduler.kube.writes import all_of, persistently, retry_on_conflict
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.stored.base import Unreadable
from rescheduler.schema.stored.drain import COPY_PREFIX, drain_on, read_drain, write_drain

_MANAGER = "rescheduler-drain"
_RENEW_EVERY = LAPSE / 4

log = structlog.get_logger()


class TakenOver(Failure):
    """Another drain has one of our nodes."""


class ClaimedNodes:
    """One run's claim to its nodes. It is also the `RecordStore` of that run's surges."""

    paused = False

    def __init__(self, client: Client, view: View, names: Sequence[str], owner: str | None = None) -> None:
        """`owner` is given by `make-room`, which claims nodes in the same way and cordons none."""
        self.id = secrets.token_hex(5)
        self.ledger = Ledger()
        self.has_written = False
        self.why_not_renewed: str | None = None
        self._client, self._view, self._names, self._owner = client, view, sorted(names), owner
        self._records: dict[str, DrainRecord] = {}  # ours, by node; the first is the one that is renewed
        self._copy_node: str | None = None
        self._evicting: dict[str, float] = {}
        self._renewed_at = -math.inf
        self._writing = asyncio.Lock()

    def time_left(self) -> float:
        """Return the seconds for which no other drain can take our nodes."""
        return max(0.0, self._renewed_at + LAPSE - 1 - time.monotonic())  # a record's time is rounded down

    def earlier_drains(self) -> set[str]:
        """Return the ids of the other drains that have left something for these nodes, even for one that is gone."""
        return left_on(self._names, self._view.drains, self._view.drain_records) - {self.id}

    def earlier_records(self) -> dict[str, DrainRecord]:
        """Return the records of those drains, by node. Some may be on nodes that are not ours."""
        earlier = self.earlier_drains()
        return {name: record for name, record in self._view.drains.items() if record.drain in earlier}

    def is_anything_owed(self) -> bool:
        """True if an earlier drain of these nodes has yet to see its workloads whole."""
        return any(each.sizes for each in self.earlier_records().values())

    async def take(self, sizes: Mapping[str, Mapping[str, int]], since: float, *, cordon: bool) -> None:
        """Put our record on every node, and take over all that dead drains left. `sizes` is by node."""
        view, earlier = self._view, self.earlier_drains()
        await self._wait_until_dead(earlier)
        await self._wait_out_their_evictions()
        await self._wait_until_dead(earlier)  # one that was only suspended may have woken meanwhile
        await all_of(self._patch(name, _check_readable) for name in self._names)  # before anything is written
        theirs = self.earlier_records()
        self.ledger = Ledger(scale_records=raised_by(earlier, view.drain_records))
        owed = {name: Counter(sizes.get(name, {})) for name in self._names}
        for name, record in theirs.items():
            owed[name if name in owed else self._names[0]] |= Counter(record.sizes)  # the larger of each
        since = min([since, *(each.since for each in theirs.values())])
        self._records = {
            name: DrainRecord(self.id, since, sizes=dict(owed[name]), owner=self._owner) for name in self._names
        }
        await self._store(earlier, cordon=cordon)
        await all_of(self._put(name, earlier, cordon=cordon) for name in list(self._records)[1:])
        await all_of(
            self._patch(name, partial(_without_record_of, earlier)) for name in theirs.keys() - self._records.keys()
        )
        copies = [
            (name, each.drain) for name, some in view.drain_copies.items() for each in some if each.drain in earlier
        ]
        await all_of(self._annotate(name, drain, None) for name, drain in copies)

    async def catch_up(self) -> None:
        """Wait for the watch to show our records. Of two drains that start together, one then sees the other."""
        until = time.monotonic() + LAPSE / 2
        while any(map(self._view.watch_trails_reply, self._names)) and time.monotonic() < until:
            await self._view.changed(0.02)

    @asynccontextmanager
    async def claimed(self, *, cordon: bool) -> AsyncIterator[asyncio.Task[None]]:
        """Claim the nodes for a block that moves no pod. Yield the renewals, which end if another drain takes over.

        Whatever an earlier drain still owed stays on record.
        """
        is_settled = not self.is_anything_owed()
        await self.take({}, newest_creation(self._view.cluster, time.time()), cordon=cordon)
        renewing = asyncio.create_task(self.keep())
        try:
            yield renewing
        finally:
            renewing.cancel()
            with suppress(Failure):
                await self.release(is_settled=is_settled)

    async def keep(self) -> None:
        """Renew the claim until cancelled. Raises `TakenOver`."""
        while True:
            await asyncio.sleep(_RENEW_EVERY)
            try:
                await self.change()
                self.why_not_renewed = None
            except KubeError as error:
                self.why_not_renewed = f"the claim to the nodes cannot be renewed: {error}"

    def later(self, change: Change) -> None:
        self.ledger = change(self.ledger)

    async def change(self, change: Change = lambda ledger: ledger) -> None:
        """Apply the change to the scale records, and store them. Raises `TakenOver`."""
        async with self._writing:
            try:
                if not self.time_left():
                    await all_of(self._patch(name, partial(_check_claimed_by, {self.id})) for name in self._records)
                self.later(change)
                await self._store(set(), cordon=False)
            except TakenOver:
                self.ledger, self._renewed_at = Ledger(), -math.inf  # with any of our nodes, it took the records
                raise

    async def announce_eviction(self, uid: str) -> None:
        """Store that a pod is about to be evicted, so that its spare outlasts the request even if we do not."""
        now = time.time()
        self._evicting = {other: until for other, until in self._evicting.items() if now < until}
        self._evicting[uid] = now + LAPSE + LONGEST_DOUBT  # no request is sent once the claim has lapsed
        await self.change()

    async def uncordon(self, names: Iterable[str]) -> list[str]:
        """Uncordon those of these nodes whose cordon is a drain's of ours and nobody else's. Return their names."""
        lifted = []

        def uncordoned(node: Json) -> Json | None:
            if node["spec"].get("unschedulable") and _cordoned_by(node) == {_MANAGER}:
                lifted.append(node["metadata"]["name"])
                return {"spec": {"unschedulable": None}}
            return None

        await all_of(self._patch(name, uncordoned) for name in names)
        return sorted(set(lifted))

    async def release(self, *, is_settled: bool) -> None:
        """Remove our records, unless a workload is still scaled up or a replacement is not Ready yet.

        They are then left for the next drain or `--undo`.
        """
        async with self._writing:
            if is_settled and not self.ledger.scale_records:
                await self._keep_a_copy()
                await all_of(self._patch(name, partial(_without_record_of, {self.id})) for name in self._records)
            elif self.has_written and self._records:
                await self._keep_a_copy()
                await self._put(next(iter(self._records)), set(), cordon=False, is_alive=False)

    async def _store(self, may_replace: set[str], *, cordon: bool) -> None:
        """Renew the first record, and bring its copy up to date. If either's node is deleted, another takes over."""
        began = time.monotonic()
        if not self.ledger.scale_records:
            await self._keep_a_copy()  # first, so that no copy outlives its original
        while self._records and not await self._put(next(iter(self._records)), may_replace, cordon=cordon):
            del self._records[next(iter(self._records))]
        await self._keep_a_copy()
        self._renewed_at = began

    async def _keep_a_copy(self) -> None:
        """Keep a copy of the scale records while there are any, if possible on a node that is not being drained."""
        original = next(iter(self._records), self._names[0])
        copy = DrainRecord(self.id, 0.0, scale_records=self.ledger.scale_records, copy_of=original)
        if not copy.scale_records:
            if self._copy_node:
                await self._annotate(self._copy_node, self.id, None)
            self._copy_node = None
            return
        for name in self._nodes_for_a_copy(original):
            if copy in self._view.drain_copies.get(name, ()):
                return
            if self._copy_node == original:  # it has taken over from a node that was deleted
                await self._annotate(original, self.id, None)
            self._copy_node = name  # before the write, whose reply may be lost
            if await self._annotate(name, self.id, copy):
                return

    def _nodes_for_a_copy(self, original: str) -> list[str]:
        """Return all nodes but the `original`, best first: the one that has the copy, then those likely to stay."""
        cluster = self._view.cluster
        staying = usable_nodes(cluster) & ~cluster.nodes.named(self._names)
        others = (state for state in cluster.nodes if state.name != original)
        ranked = sorted(others, key=lambda each: (each.name != self._copy_node, not each.bit & staying, each.name))
        return [each.name for each in ranked]

    async def _annotate(self, name: str, drain: str, copy: DrainRecord | None) -> bool:
        """Write or remove a drain's copy on a node. Return False if the node is gone."""
        annotations = {f"{COPY_PREFIX}{drain}": copy and write_drain(copy)}
        return await self._patch(name, lambda _: {"metadata": {"annotations": annotations}})

    async def _wait_until_dead(self, drains: set[str]) -> None:
        """Return once the drains' claims have lapsed. Raise `TakenOver` if one is renewed meanwhile."""

        def renewals() -> dict[str, float]:
            return {
                name: each.renewed for name, each in self._view.drains.items() if each.drain in drains and each.renewed
            }

        before = renewals()
        until = time.monotonic() + min(LAPSE, max(before.values(), default=0) + LAPSE - time.time())
        while time.monotonic() < until and (now := renewals()):
            if renewed := [name for name in now if now[name] != before.get(name)]:
                other = _named(self._view.drains[renewed[0]])
                raise TakenOver(f"{other} is running on {renewed[0]}; wait for it, or stop it with Ctrl-C")
            await asyncio.sleep(0.2)

    async def _wait_out_their_evictions(self) -> None:
        """Return once no eviction that a dead drain announced can take effect any more."""
        announced = [each for record in self.earlier_records().values() for each in record.evicting.items()]
        latest = time.time() + LONGEST_DOUBT  # whatever its clock said
        for uid, until in announced:
            if (pod := self._view.cluster.pods.get(uid)) and not pod.terminating:
                log.info("waiting_for_eviction", pod=pod.key)
            while time.time() < min(until, latest) and not has_departed(uid, self._view.cluster):
                await self._view.changed(0.2)

    async def _put(self, name: str, may_replace: set[str], *, cordon: bool, is_alive: bool = True) -> bool:
        """Write our record on one node. Return False if the node is gone."""
        record = self._records[name]
        if name == next(iter(self._records)):
            raised = self.ledger.scale_records
            evicting = self._evicting if raised and is_alive else {}
            record = replace(record, renewed=time.time() * is_alive, scale_records=raised, evicting=evicting)

        def with_record(node: Json) -> Json:
            _check_readable(node)
            _check_claimed_by({self.id, *may_replace}, node)
            cordons = {"spec": {"unschedulable": True}} if cordon and not node["spec"].get("unschedulable") else {}
            return {"metadata": {"annotations": {DRAIN_ANNOTATION: write_drain(record)}}, **cordons}

        exists = await self._patch(name, with_record)
        self.has_written |= exists
        return exists

    async def _patch(self, name: str, patch_for: Callable[[Json], Json | None]) -> bool:
        """Read the node, and patch it on condition that it has not changed. Return False if it is gone."""
        path = f"/api/v1/nodes/{name}"

        async def attempt() -> None:
            node = await self._client.get(path)
            if patch := patch_for(node):
                patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": node["metadata"]["resourceVersion"]}
                self._view.node_replied(await self._client.patch(path, patch, params={"fieldManager": _MANAGER}))

        try:
            await persistently(partial(retry_on_conflict, attempt))
        except NotFound:
            return False
        return True


def _without_record_of(drains: set[str], node: Json) -> Json | None:
    record = drain_on(node)
    return {"metadata": {"annotations": {DRAIN_ANNOTATION: None}}} if record and record.drain in drains else None


def _check_claimed_by(drains: set[str], node: Json) -> None:
    if (present := drain_on(node)) and present.drain not in drains:
        raise TakenOver(f"{_named(present)} has taken {node['metadata']['name']}; let it finish")


def _named(other: DrainRecord) -> str:
    return "another make-room" if other.owner else "another drain"


def _check_readable(node: Json) -> None:
    """Raise `Failure` if the node has a record that we cannot read.

    It may be all that tells of a workload that is scaled up, so it must not be overwritten.
    """
    try:
        if text := node["metadata"].get("annotations", {}).get(DRAIN_ANNOTATION):
            read_drain(text)
    except Unreadable as error:
        where = f"the annotation {DRAIN_ANNOTATION} of {node['metadata']['name']}"
        raise Failure(f"{where} cannot be read ({error}); use the release that wrote it, or remove it") from None


def _cordoned_by(node: Json) -> set[str]:
    entries = node["metadata"].get("managedFields", ())
    return {each["manager"] for each in entries if "f:unschedulable" in each.get("fieldsV1", {}).get("f:spec", {})}
