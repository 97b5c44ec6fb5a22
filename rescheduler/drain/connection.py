"""What a drain acts through: its permissions, its watches, and the writers that share them."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import structlog

from rescheduler.core.drain.record import running_drains
from rescheduler.core.eviction.hand_over import asked_by_evicting
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.surge import autoscaler_of
from rescheduler.core.execution.backlog import Outside
from rescheduler.core.execution.replies import ReplyStatus
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.admission import Answer
from rescheduler.core.model.devices import DeviceClass
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.hold import Hold
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.drain.holds import KeptHolds
from rescheduler.drain.nodes import ClaimedNodes
from rescheduler.drain.surges import ClaimedSurges
from rescheduler.kube.client import Client, connect
from rescheduler.kube.errors import KubeError
from rescheduler.kube.permissions import Permission, missing_permissions, require_permissions
from rescheduler.kube.watch import Watch
from rescheduler.kube.writes import all_of
from rescheduler.live.dry_runs import ask_about_replacements
from rescheduler.live.execution.evictions import Evictor
from rescheduler.live.ledger_store import LedgerStore
from rescheduler.live.machines import MachineCheckedActions
from rescheduler.live.node_holds import NodeTaints
from rescheduler.live.surge.preflight import permissions_to_surge
from rescheduler.live.view import View
from rescheduler.schema.durations import format_duration
from rescheduler.schema.kubernetes.kinds import Kind, planning_kinds, source_of
from rescheduler.schema.settings.common import ConnectionSettings
from rescheduler.schema.settings.drain import DrainSettings
from rescheduler.schema.stored.ledger import STATE_NAME

WATCH_TIMEOUT = 30.0
_NODE_RIGHTS = [Permission("get", "nodes"), Permission("patch", "nodes")]

log = structlog.get_logger()


class RoomOrder(NamedTuple):
    """What `make-room` adds to an order."""

    owner: str  # as its holds and records name it
    pods: Collection[str] = ()  # UIDs. What an earlier run has held for these stays held
    plan: Plan | None = None  # None: it only takes over what an earlier run left


@dataclass(frozen=True)
class DrainOrder:
    """What to drain or to make room for, and on what terms."""

    connection: ConnectionSettings
    settings: DrainSettings
    policy: Policy
    snapshot: Cluster  # on which the forecast was made
    nodes: Sequence[str]
    moves: Sequence[Move]  # as forecast, in their order
    waves: Sequence[Sequence[str]]
    controller_namespace: str | None
    deadline: float = math.inf  # of --timeout, by the monotonic clock
    room: RoomOrder | None = None  # of `make-room`, which only claims the nodes

    @property
    def goal(self) -> Goal:
        return self.settings.goal(() if self.room else self.nodes)

    @property
    def evictions(self) -> list[Move]:
        return [move for move in self.moves if not move.is_awaited]

    @property
    def too_late(self) -> str:
        return f"--timeout of {format_duration(self.settings.timeout)} has passed"


class Progress(NamedTuple):
    """Tells the user how a drain is getting on."""

    moved: Callable[[int, int], None] = lambda *_: None  # the pods that have moved, and all of them
    waiting: Callable[[str], None] = lambda _: None  # for what


class WatchedCluster:
    """The watched state, with the claim, the holds and the actions that write through it."""

    def __init__(
        self, client: Client, order: DrainOrder, view: View, ledger: LedgerStore, watches: Mapping[str, Watch]
    ):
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


async def rights_to_move(client: Client, order: DrainOrder) -> list[Permission]:
    """Return the rights to evict the order's pods, to let pods into their holds, and to scale for their spares."""
    surged = {move.surge for move in order.moves if move.surge}
    scaling = await all_of(permissions_to_surge(client, each, autoscaler_of(each, order.snapshot)) for each in surged)
    let_in = [move.pod for move in order.moves if move.is_chained]
    let_in += [order.room.plan.pod] if order.room and order.room.plan else []
    to_tolerate = (Permission("patch", "pods", "", each) for each in sorted({pod.namespace for pod in let_in}))
    return [*_eviction_rights(order), *to_tolerate, *(right for each in scaling for right in each)]


def _eviction_rights(order: DrainOrder) -> list[Permission]:
    namespaces = sorted({move.pod.namespace for move in order.evictions})
    return [Permission("create", "pods/eviction", "", each) for each in namespaces]


def _kinds_to_watch(order: DrainOrder) -> list[Kind]:
    """Return the kinds that a plan reads, without DRA's if there is no DeviceClass.

    No device can then be allocated, so the user needs no right to them.
    """
    return planning_kinds(surge=order.policy.surge, dra=bool(order.snapshot.all(DeviceClass)))


def rights_to_watch(order: DrainOrder) -> list[Permission]:
    kinds = _kinds_to_watch(order)
    return [
        *_NODE_RIGHTS,
        *(Permission(verb, each.resource, each.group) for each in kinds for verb in ("list", "watch")),
    ]


@asynccontextmanager
async def watching(
    client: Client, order: DrainOrder, rights: Sequence[Permission] = ()
) -> AsyncIterator[WatchedCluster]:
    """Check the permissions, start the watches and wait for them. Nothing is written yet."""
    kinds = _kinds_to_watch(order)
    await require_permissions(client, dict.fromkeys([*rights, *rights_to_watch(order)]))
    view = View(order.snapshot.minor_version, order.policy.taint_key)
    watches, ledger = view.watches(client, kinds, WATCH_TIMEOUT), LedgerStore(client, order.controller_namespace or "")
    if order.controller_namespace:
        to_watch = (Permission(verb, "configmaps", "", ledger.namespace, STATE_NAME) for verb in ("list", "watch"))
        if await missing_permissions(client, to_watch):
            log.warning("ledger_not_read", risk="a spare that the controller has started may be taken for a replica")
        else:
            watches["configmaps"] = ledger.watch(WATCH_TIMEOUT)
    async with _running(watches.values()):
        await _until_synced(watches, order)
        for owner in order.snapshot.all(Workload).values():
            if not source_of(owner.api_version, owner.kind):  # a custom resource, which no watch shows
                view.show_owner(owner.uid, owner)
        for answer in order.snapshot.all(Answer).values():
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


async def ask_admission(
    connection: ConnectionSettings, pods: Iterable[Pod], cluster: Cluster, progress: Callable[[int, int], None]
) -> list[str]:
    """Put into the cluster what the API server says of the replacements. Return what it was not asked about."""
    async with connect(connection, read_only=False) as client:
        asked = await ask_about_replacements(client, pods, cluster, progress)
    for answer in asked.answers:
        cluster.put(answer)
    return asked.not_asked


async def refusals(order: DrainOrder) -> dict[str, str]:
    """Send each eviction as a dry run, and return by UID what admission refuses.

    Budgets are for the forecast, and an operator that moves a pod itself is meant to refuse.
    """
    async with connect(order.connection, read_only=False) as client:
        await require_permissions(client, _eviction_rights(order))
        view = View(order.snapshot.minor_version, order.policy.taint_key)
        evictor, seconds, found = Evictor(client, view, WATCH_TIMEOUT, time.time), order.connection.request_timeout, {}
        for node in order.nodes:
            moves = (move for move in order.evictions if move.frees == node)
            pods = [move.pod for move in moves if not asked_by_evicting(move.pod, move.hand_over)]
            replies = await all_of(evictor.dry_run(pod, order.settings.grace_period_of(pod), seconds) for pod in pods)
            for pod, reply in zip(pods, replies, strict=True):
                if reply.status is not ReplyStatus.DONE and "disruption budget" not in reply.detail:
                    found[pod.uid] = reply.detail
        return found


async def _until_synced(watches: Mapping[str, Watch], order: DrainOrder) -> None:
    """Wait for every first list. Raise KubeError after --timeout, or --request-timeout if that is longer."""
    seconds = order.settings.timeout and max(order.settings.timeout, order.connection.request_timeout)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds or None):
            for watch in watches.values():
                await watch.synced.wait()
    if late := ", ".join(name for name, watch in watches.items() if not watch.synced.is_set()):
        raise KubeError(f"could not list {late} within --timeout, so nothing was done; check the API server's health")
