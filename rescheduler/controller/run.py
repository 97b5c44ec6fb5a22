"""Starts and stops the controller. `_run` shows the order, and a task that fails ends the process."""

import asyncio
import gc
import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import structlog

from rescheduler import __version__
from rescheduler.controller import gauges
from rescheduler.controller.context import Context
from rescheduler.controller.loop import Loop
from rescheduler.controller.permissions import permissions_for
from rescheduler.controller.release import release_holds
from rescheduler.controller.reporting.events import Events
from rescheduler.controller.reporting.reporter import Reporter
from rescheduler.kube.client import Client, connect
from rescheduler.kube.discovery import is_served
from rescheduler.kube.events import Recorder
from rescheduler.kube.lease import Election
from rescheduler.kube.permissions import require_permissions
from rescheduler.kube.watch import Watch
from rescheduler.live.custom_owners import CustomOwners
from rescheduler.live.execution.evictions import Evictor
from rescheduler.live.ledger_store import LedgerStore
from rescheduler.live.machines import MachineCheckedActions
from rescheduler.live.rescue.actions import RescueActions
from rescheduler.live.rescue.charges import Charges
from rescheduler.live.rescue.holds import Holds
from rescheduler.live.surge.interface import NoSpares
from rescheduler.live.surge.scale_up import Surges
from rescheduler.live.surge.vetoes import Vetoes
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.kinds import DRA, Kind, planning_kinds
from rescheduler.schema.settings.common import ConnectionSettings, LeaseSettings, PolicySettings, WatchSettings
from rescheduler.schema.settings.installed import Installed
from rescheduler.schema.settings.run import RunSettings
from rescheduler.schema.stored.controller import Published
from rescheduler.schema.stored.ledger import STATE_NAME
from rescheduler.telemetry import server
from rescheduler.telemetry.metrics import Metrics

log = structlog.get_logger()


@dataclass(frozen=True)
class Configuration:
    run: RunSettings
    policy: PolicySettings
    connection: ConnectionSettings
    watching: WatchSettings
    lease: LeaseSettings

    def installed(self) -> Installed:
        return Installed.model_validate(dict(self.policy) | dict(self.run) | dict(self.lease))


async def run(config: Configuration, clock: Callable[[], float] = time.time) -> None:
    """Run the controller until cancelled, or with `--release-holds` clean up and return.

    In a dry run the client is read-only, so no code above it can write.
    """
    policy, settings = config.policy.policy(), config.run
    async with connect(config.connection, read_only=settings.dry_run) as client:
        version = await client.version()
        view = View(version.minor, policy.taint_key)
        store = LedgerStore(client, client.namespace if client.in_cluster else config.policy.system_namespace)
        if settings.release_holds:
            surges = Surges(client, view, store, policy, settings.surge_timeout, clock, last_chance=True)
            await release_holds(client, view, store, surges if policy.surge else NoSpares(), policy)
            return
        elects = config.lease.leader_elect
        kinds = planning_kinds(surge=policy.surge, dra=await is_served(client, DRA))
        needed = permissions_for(kinds, store.namespace, dry_run=settings.dry_run, leader_elect=elects)
        await require_permissions(client, needed)
        if version.untested:
            log.warning("server_untested", version=version.text, risk="its scheduler may have filters that we lack")
        await _run(config, client, view, store, kinds, clock)


async def _run(
    config: Configuration, client: Client, view: View, store: LedgerStore, kinds: list[Kind], clock: Callable[[], float]
) -> None:
    """Start the probes, the watches, the election and the loop, in that order.

    They stop in reverse, so the watches are still current while the holds are lifted.
    """
    settings, policy = config.run, config.policy.policy()
    registry, recorder, watches = server.new_registry(), Recorder(client), _watches(config, client, view, store, kinds)
    metrics = Metrics(registry)
    view.on_unreadable = metrics.unreadable.inc
    context = Context(
        settings,
        policy,
        view,
        store,
        Reporter(view, Events(recorder), metrics, clock, dry_run=settings.dry_run),
        clock,
        is_current=lambda: not any(watch.stale() for watch in watches.values()),
        owners=CustomOwners(client, view, policy, settings.housekeeping_interval, on_cordon=settings.surge_on_cordon),
        vetoes=Vetoes(client, view, policy, settings.housekeeping_interval),
    )
    gauges.expose(context, watches)
    elects = config.lease.leader_elect and not settings.dry_run
    election = Election(client, store.namespace, STATE_NAME, config.lease) if elects else None
    lease_left = election.remaining if election else lambda: math.inf
    actions = _actions(config, client, context, lease_left)
    loop = Loop(context, client, actions, clock() + settings.initial_delay, leads=lambda: lease_left() > 0)

    def is_synced() -> bool:
        return all(watch.synced.is_set() for watch in watches.values())

    async with server.serve(settings.listen_address, registry, ready=is_synced), asyncio.TaskGroup() as tasks:
        log.info("starting", version=__version__, server=client.server, context=client.context, dryRun=settings.dry_run)
        if settings.initial_delay:
            log.info("initial_delay", seconds=settings.initial_delay, advice="--initial-delay=0s rescues at once")
        for watch in watches.values():
            tasks.create_task(watch.run())
        for watch in watches.values():
            await watch.synced.wait()
        gc.freeze()  # a collection pauses every rescue, so let none look at what was there at start
        tasks.create_task(context.owners.run())
        log.info("synced", nodes=len(view.cluster.nodes), pods=len(view.cluster.pods))
        async with recorder, election.leading() if election else nullcontext():
            metrics.leader.set_function(lambda: not settings.dry_run and lease_left() > 0)
            store.publish(
                Published(
                    leader=election.identity if election else None, settings=config.installed().model_dump(mode="json")
                )
            )
            await loop.run()


def _actions(config: Configuration, client: Client, context: Context, lease_left: Callable[[], float]) -> RescueActions:
    """Return what a rescue writes through.

    An eviction needs the Lease, current watches and the pause switch off. No request may outlast the Lease.
    """
    view, store, clock, policy = context.view, context.store, context.clock, context.policy

    def why_gated() -> str | None:
        is_open = lease_left() > 0 and context.is_current() and not store.paused
        return None if is_open else "the lease lapsed, a watch went stale or the controller was paused"

    surges = Surges(
        client, view, store, policy, config.run.surge_timeout, clock, on_failure=context.vetoes.surge_failed
    )
    moves = MachineCheckedActions(
        Evictor(client, view, config.watching.watch_timeout, clock),
        surges if policy.surge else NoSpares(),
        why_gated,
        policy.grace_period_of,
        patience=lambda: min(lease_left(), config.connection.request_timeout),
        client=client,
        view=view,
    )
    charges = Charges(store, view, clock, config.run.max_evictions_per_hour)
    return RescueActions(Holds(client, view, policy.taint_key), charges, moves)


def _watches(
    config: Configuration, client: Client, view: View, store: LedgerStore, kinds: list[Kind]
) -> dict[str, Watch]:
    timeout = config.watching.watch_timeout
    watches = view.watches(client, kinds, timeout)
    if not config.run.dry_run:
        watches["configmaps"] = store.watch(timeout)
    return watches
