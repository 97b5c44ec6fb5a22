"""What a drain acts through: its watches, and the writers that share them."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import structlog

from rescheduler.core.drain.record import running_drains
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.execution.backlog import Outside
from rescheduler.core.model.admission import Answer
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.hold import Hold
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.drain.holds import KeptHolds
from rescheduler.drain.nodes import ClaimedNodes
from rescheduler.drain.order import Order
from rescheduler.drain.rights import kinds_to_watch, rights_to_watch
from rescheduler.drain.surges import ClaimedSurges
from rescheduler.kube.client import Client
from rescheduler.kube.errors import KubeError
from rescheduler.kube.permissions import Permission, missing_permissions, require_permissions
from rescheduler.kube.watch import Watch
from rescheduler.live.execution.evictions import Evictor
from rescheduler.live.ledger_store import LedgerStore
from rescheduler.live.machines import MachineCheckedActions
from rescheduler.live.node_holds import NodeTaints
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.kinds import source_of
from rescheduler.schema.stored.ledger import STATE_NAME

WATCH_TIMEOUT = 30.0

log = structlog.get_logger()


class WatchedCluster:
    """The watched state, with the claim, the holds and the actions that write through it."""

    def __init__(self, client: Client, order: Order, view: View, ledger: LedgerStore, watches: Mapping[str, Watch]):
        """`ledger` is the controller's."""
        settings, self._policy = order.settings, order.policy
        self.view, self._ledger, self._watches = view, ledger, watches
        owner = order.room.owner if order.room else None
        self.claim = ClaimedNodes(client, view, order.nodes, owner)
        self.holds = KeptHolds(client, view, self.claim, order.policy.taint_key, owner or "drain")
        self.actions = MachineCheckedActions(
            Evictor(client, view, WATCH_TIMEOUT, time.time),
            ClaimedSurges(client, view, self.claim, order.policy, settings.surge_timeout),
            self.why_gated,
            settings.grace_period_of,
            patience=lambda: order.connection.request_timeout,
            client=client,
            view=view,
            may_stop_any=Rule.MACHINE in settings.override,
        )

    def why_gated(self) -> str | None:
        """Return why no eviction may be sent: that needs current watches, and a claim that has not lapsed."""
        if self.claim.time_left() <= 0:
            return self.claim.why_not_renewed or "the claim to the nodes has not been renewed"
        behind = (name for name, watch in self._watches.items() if watch.stale() or watch.has_gap())
        return next((f"the watch of {name} is behind" for name in behind), None)

    def look(self) -> tuple[World, Outside]:
        """Return the cluster as it is now, with what the other drains and the controller are doing."""
        now = time.time()
        others = {
            name: each for name, each in running_drains(self.view.drains, now).items() if each.drain != self.claim.id
        }
        by_drains = (record for each in others.values() for record in each.scale_records)
        by_controller = (each for each in (self._ledger.ledger or Ledger()).scale_records if now < each.deadline)
        holds = (node.hold for node in self.view.held.values() if node.hold and now < node.hold.deadline)
        drains, victims = {name: each.drain for name, each in others.items()}, [u for h in holds for u in h.victims]
        outside = Outside(self.why_gated(), drains, [*by_drains, *by_controller], victims)
        return World(self.view.cluster, self._policy, now), outside

    async def until_unheld(self, nodes: Sequence[str]) -> None:
        """Let any rescue on these nodes end, since a cordon would make its evictions vain."""
        while held := [name for name in nodes if hold_of_a_rescue(self.view.held.get(name))]:
            log.info("waiting_for_hold", nodes=held)
            with suppress(TimeoutError):
                async with asyncio.timeout(WATCH_TIMEOUT):
                    while held[0] in self.view.held:
                        await self.view.changed()


def hold_of_a_rescue(node: NodeTaints | None) -> Hold | None:
    """Return the node's hold if it is the controller's, and has not expired.

    A command that holds a node has claimed it too, and the claim tells whether that command still runs.
    """
    hold = node.hold if node else None
    return hold if hold and not hold.owner and time.time() < hold.deadline else None


@asynccontextmanager
async def watching(client: Client, order: Order, rights: Sequence[Permission] = ()) -> AsyncIterator[WatchedCluster]:
    """Check the permissions, start the watches and wait for them. Nothing is written yet."""
    kinds = kinds_to_watch(order)
    await require_permissions(client, dict.fromkeys([*rights, *rights_to_watch(order)]))
    view = View(order.cluster.minor_version, order.policy.taint_key)
    watches, ledger = view.watches(client, kinds, WATCH_TIMEOUT), LedgerStore(client, order.controller_namespace or "")
    if order.controller_namespace:
        to_watch = (Permission(verb, "configmaps", "", ledger.namespace, STATE_NAME) for verb in ("list", "watch"))
        if await missing_permissions(client, to_watch):
            log.warning("ledger_not_read", risk="a spare that the controller has started may be taken for a replica")
        else:
            watches["configmaps"] = ledger.watch(WATCH_TIMEOUT)
    async with _running(watches.values()):
        await _until_synced(watches, order)
        for owner in order.cluster.all(Workload).values():
            if not source_of(owner.api_version, owner.kind):  # a custom resource, which no watch shows
                view.show_owner(owner.uid, owner)
        for answer in order.cluster.all(Answer).values():
            view.cluster.put(answer)
        yield WatchedCluster(client, order, view, ledger, watches)


@asynccontextmanager
async def _running(watches: Iterable[Watch]) -> AsyncIterator[None]:
    """Run the watches during the block. An error, theirs or the block's, is raised as itself and not in a group."""
    try:
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(watch.run()) for watch in watches]
            yield
            for task in running:
                task.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


async def _until_synced(watches: Mapping[str, Watch], order: Order) -> None:
    """Wait for every first list. Raise KubeError after --timeout, or --request-timeout if that is longer."""
    seconds = order.settings.timeout and max(order.settings.timeout, order.connection.request_timeout)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds or None):
            for watch in watches.values():
                await watch.synced.wait()
    if late := ", ".join(name for name, watch in watches.items() if not watch.synced.is_set()):
        raise KubeError(f"could not list {late} within --timeout, so nothing was done; check the API server's health")
