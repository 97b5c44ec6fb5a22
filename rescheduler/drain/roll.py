"""The steps of a rolling run around each wave's drain: the user's command, and the wait until all is well again."""

import asyncio
import hashlib
import math
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import structlog

from rescheduler.core.drain.roll import RollRecord, RollStage, ready_agents, sizes_of, unready_agents
from rescheduler.core.execution.wholeness import Owed, Wholeness
from rescheduler.core.model.wording import some_of
from rescheduler.core.model.workloads import Workload
from rescheduler.core.planner.vacate_rules import pods_on
from rescheduler.drain.connection import WatchedCluster, watching
from rescheduler.drain.order import DrainOrder, Progress
from rescheduler.drain.placeholders import Placeholders
from rescheduler.drain.rights import rights_to_move, rights_to_watch
from rescheduler.drain.roll_records import RollRecords
from rescheduler.errors import Failure
from rescheduler.kube.client import Client, connect
from rescheduler.kube.errors import KubeError, NotFound
from rescheduler.kube.permissions import Permission, require_permissions
from rescheduler.kube.writes import all_of, persistently
from rescheduler.schema.kubernetes.fields import Json, find_condition

_LEASES = "kube-node-lease"
_POLL_SECONDS = 1.0

log = structlog.get_logger()


class Command(NamedTuple):
    text: str
    selector: str | None  # of the nodes, unless they were named

    @property
    def digest(self) -> str:
        """What a run's records are known by."""
        return hashlib.sha256(os.fsencode(f"{self.selector or ''} {self.text}")).hexdigest()[:16]


async def where_it_stands(order: DrainOrder, command: Command) -> tuple[list[str], dict[str, RollRecord]]:
    """Return the run's nodes, and their records.

    A selector may match other nodes than when the run began. One that the run has reached stays in it, whatever its
    labels are now, and one that has joined the cluster since is left out.
    """
    async with connect(order.connection, read_only=True) as client:
        found = await RollRecords(client, order).of_every_node()
    ours = {name: each.record for name, each in found.items() if each.record and each.record.command == command.digest}
    nodes = list(order.nodes)
    if command.selector and ours:
        began = min(each.began for each in ours.values())
        nodes = sorted({*ours, *(name for name in nodes if name in found and found[name].created <= began)})
    return nodes, {name: record for name in nodes if name in found and (record := found[name].record)}


async def check_rights(order: DrainOrder) -> None:
    """Raise an error unless we may do all that the run needs, since a later wave is too late to find out."""
    async with connect(order.connection, read_only=True) as client:
        rights = [*await rights_to_move(client, order), Permission("get", "leases", "coordination.k8s.io", _LEASES)]
        rights += Placeholders(client, order).rights if order.settings.scale_up else ()
        await require_permissions(client, [*rights, *rights_to_watch(order)])


async def begin(order: DrainOrder, command: Command) -> None:
    """Record what the wave's nodes run. An earlier attempt's record knows more, since pods may have left since."""
    async with connect(order.connection, read_only=False) as client:
        records, cluster = RollRecords(client, order), order.cluster
        earlier = await records.read()
        for name in order.nodes:
            pods = list(pods_on([name], cluster))
            sizes, agents = Counter(sizes_of(pods, cluster)), ready_agents(pods, cluster)
            began = time.time()
            if before := earlier.get(name):
                began = before.began if before.command == command.digest else began
                if before.command == command.digest and before.stage is not RollStage.BEGUN:
                    raise Failure(f"another run has reached {name}; let it finish")
                sizes, agents = sizes | Counter(before.sizes), agents.union(before.agents)
            record = RollRecord(command.digest, RollStage.BEGUN, began, sizes, tuple(sorted(agents)))
            await records.write(name, record)


async def restart(order: DrainOrder, command: str, progress: Progress, on_done: Callable[[str, bool], None]) -> None:
    """Run the command for each of the wave's empty nodes, and bring them back. Raises `Failure` if that fails.

    `on_done` gets each node that is done, and whether it stays cordoned.
    """
    async with connect(order.connection, read_only=False) as client, watching(client, order) as watched:
        store = RollRecords(client, order)
        async with watched.claim.claimed(cordon=False):
            records = await store.read()
            back = await _Wave(order, client, watched, store, records, progress).run(command)
        for name in back:  # only now, since no later run looks at a node that is done
            await store.write(name, replace(records[name], stage=RollStage.DONE, sizes={}, agents=()))
            state = watched.view.cluster.nodes.get(name)
            on_done(name, state is not None and state.node.cordoned)


async def finish(order: DrainOrder) -> None:
    async with connect(order.connection, read_only=False) as client:
        await RollRecords(client, order).finish()


@dataclass
class _Wave:
    order: DrainOrder
    client: Client
    watched: WatchedCluster
    store: RollRecords
    records: dict[str, RollRecord]
    progress: Progress

    async def run(self, command: str) -> list[str]:
        """Return the nodes that are back. If a command fails, those before it are still uncordoned."""
        failure = None
        for name in (each for each in self.order.nodes if self._is_at(each, RollStage.BEGUN)):
            if failure := await self._execute(command, name):
                break
        ran = [name for name in self.order.nodes if self._is_at(name, RollStage.RAN)]
        if ran:
            self.progress.waiting(f"{some_of(ran)} to be back")
            await all_of(map(self._uncordon_once_back, ran))
        if failure:
            raise Failure(failure)
        await self._until_whole(ran)
        return ran

    def _is_at(self, name: str, stage: RollStage) -> bool:
        return name in self.records and self.records[name].stage is stage

    async def _execute(self, command: str, name: str) -> str | None:
        """Run the command for one node, and return why it did not succeed.

        A signal lets it finish, since half an upgrade is worse than a whole one.
        """
        node = await persistently(partial(self.client.get, f"/api/v1/nodes/{name}"), self.order.wait_timeout)
        if time.monotonic() > self.order.deadline:
            return self.order.too_late
        if not node["spec"].get("unschedulable"):
            return f"someone has uncordoned {name}"

        async def to_its_end() -> int:
            log.info("command_started", node=name)
            # Its output goes to standard error, since ours may be JSON.
            process = await asyncio.create_subprocess_shell(command, env=os.environ | {"NODE": name}, stdout=2)
            code = await process.wait()
            log.info("command_ended", node=name, exitCode=code)
            if not code:
                self.records[name] = replace(self.records[name], stage=RollStage.RAN, boot=_boot_of(node))
                await self.store.write(name, self.records[name])
            return code

        running = asyncio.create_task(to_its_end())
        try:
            code = await asyncio.shield(running)
        except asyncio.CancelledError:
            self.progress.waiting(f"the command for {name} to end")
            await running
            raise
        return f"the command for {name} exited with {code}, so that node stays cordoned" if code else None

    async def _uncordon_once_back(self, name: str) -> None:
        await self._until_back(name)
        await self.watched.claim.uncordon([name])

    async def _until_back(self, name: str) -> None:
        """Wait until the node is Ready with a new bootID, or has stayed Ready for --restart-wait and renews its Lease.

        A node stays Ready for most of a minute after it goes down, so that alone does not show that it is back.
        """
        ready_since, heartbeat = math.inf, None

        async def awaited() -> str | None:
            nonlocal ready_since, heartbeat
            was_ready_since, ready_since = ready_since, math.inf
            with suppress(KubeError):
                node = await self.client.get(f"/api/v1/nodes/{name}")
                ready = find_condition(node["status"].get("conditions", ()), "Ready")
                if ready and ready["status"] == "True":
                    if _boot_of(node) != self.records[name].boot:
                        return None
                    ready_since, latest = min(was_ready_since, time.monotonic()), await self._heartbeat_of(name)
                    if time.monotonic() < ready_since + self.order.settings.restart_wait or heartbeat is None:
                        heartbeat = latest
                    is_alive = not latest or latest != heartbeat
                    if is_alive and time.monotonic() >= ready_since + self.order.settings.restart_wait:
                        return None
            return f"{name} is not back"

        await self._poll(awaited, self.order.wait_timeout + self.order.settings.restart_wait, "--wait-timeout")

    async def _heartbeat_of(self, name: str) -> str:
        """Return when the node's kubelet last renewed its Lease, or nothing if it has none."""
        with suppress(NotFound):
            lease = await self.client.get(f"/apis/coordination.k8s.io/v1/namespaces/{_LEASES}/leases/{name}")
            return str(lease["spec"].get("renewTime", ""))
        return ""

    async def _until_whole(self, names: list[str]) -> None:
        cluster, owed = self.watched.view.cluster, [Owed(self.records[name].sizes, 0.0) for name in names]
        wholeness = Wholeness((), self.watched.look()[0], math.inf, owed)

        async def awaited() -> str | None:
            world, outside = self.watched.look()
            wholeness.look_at_all(world)
            short = [each.key for uid, each in cluster.all(Workload).items() if uid in wholeness.short]
            short += (pod.key for name in names for pod in unready_agents(name, self.records[name], cluster))
            return f"{some_of(sorted(short))} did not recover" if short else outside.why_gated

        if await awaited():
            self.progress.waiting(f"the workloads of {some_of(names)} to be whole")
        await self._poll(awaited, self.order.settings.start_timeout, "--start-timeout")

    async def _poll(self, awaited: Callable[[], Awaitable[str | None]], seconds: float, flag: str) -> None:
        until = time.monotonic() + seconds
        while lacking := await awaited():
            if time.monotonic() > self.order.deadline:
                raise Failure(f"{lacking}, and {self.order.too_late}")
            if time.monotonic() > until:
                raise Failure(f"{lacking} within {flag}")
            await asyncio.sleep(_POLL_SECONDS)


def _boot_of(node: Json) -> str:
    return f"{node['metadata']['uid']}/{node['status'].get('nodeInfo', {}).get('bootID', '')}"
