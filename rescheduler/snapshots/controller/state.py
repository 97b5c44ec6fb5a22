"""Turns a snapshot's record of the controller into the value that the analysis takes."""

from collections.abc import Iterator
from contextlib import suppress

from rescheduler.analysis.controller import Controller, HeldNode, Presence
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.workloads import Workload
from rescheduler.core.rescue.hold import is_ours
from rescheduler.schema.settings.installed import Installed
from rescheduler.schema.stored.base import Unreadable
from rescheduler.schema.stored.controller import ControllerRecord
from rescheduler.schema.stored.hold import read_hold
from rescheduler.schema.stored.ledger import STATE_NAME, read_ledger


def controller_in(record: ControllerRecord | None, settings: Installed, cluster: Cluster) -> Controller:
    """Return the controller. With no record, as in a kubectl dump, all that shows is its holds and its Deployment."""
    holds, cap = tuple(_held_nodes(cluster, settings.taint_key)), settings.max_evictions_per_hour
    if record is None:
        deployments = (each for each in cluster.all(Workload).values() if each.kind == "Deployment")
        home = min((each.namespace for each in deployments if each.name == STATE_NAME), default=None)
        return Controller(Presence.UNKNOWN, home, holds=holds, hourly_cap=cap)
    ledger, lease = None, record.lease
    with suppress(Unreadable):
        ledger = read_ledger(record.ledger)
    presence = _presence(record, settings)
    return Controller(
        presence,
        record.namespace,
        pods=record.pods,
        leader=lease.holder if lease else None,
        renewed=lease.renewed if lease else None,
        has_brakes=record.is_state_known and presence not in (Presence.ABSENT, Presence.DRY_RUN),
        paused=record.paused,
        ledger=ledger,
        hourly_cap=cap,
        pending_for=settings.pending_for,
        holds=holds,
    )


def _presence(record: ControllerRecord, settings: Installed) -> Presence:
    """Return whether a controller acts. An uninstall leaves the Lease released, and a dead leader its name in it."""
    if settings.dry_run:
        return Presence.DRY_RUN
    if record.pods == 0 and not (record.lease and record.lease.is_current):
        return Presence.DOWN
    if not record.is_state_known:
        return Presence.UNKNOWN
    if not settings.leader_elect:
        return Presence.LEADING if record.pods else Presence.UNKNOWN
    if record.lease and record.lease.is_current:
        return Presence.LEADING
    return Presence.DOWN if record.pods or (record.lease and record.lease.holder) else Presence.ABSENT


def _held_nodes(cluster: Cluster, taint_key: str) -> Iterator[HeldNode]:
    for node in sorted((state.node for state in cluster.nodes), key=lambda node: node.name):
        hold = None
        with suppress(Unreadable):
            hold = None if node.hold_record is None else read_hold(node.hold_record)
        if node.hold_record is not None or any(is_ours(taint, taint_key, hold) for taint in node.taints):
            yield HeldNode(node.name, hold)
