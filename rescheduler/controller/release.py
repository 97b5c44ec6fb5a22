"""`--release-holds`: removes our holds, nominations and surges, for when no controller is left to do it."""

from contextlib import suppress

import structlog

from rescheduler.controller.permissions import permissions_to_release
from rescheduler.controller.reporting import audit_records
from rescheduler.core.model.policy import Policy
from rescheduler.core.rescue.hold import may_have_our_nomination
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.kube.client import Client
from rescheduler.kube.errors import KubeError
from rescheduler.kube.permissions import require_permissions
from rescheduler.kube.writes import all_of
from rescheduler.live import audit_log
from rescheduler.live.ledger_store import LedgerStore
from rescheduler.live.node_holds import NodeTaints
from rescheduler.live.rescue.holds import Holds
from rescheduler.live.surge.interface import Spares
from rescheduler.live.surge.scale_back import warn_of
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.kinds import NODE, POD

log = structlog.get_logger()


async def release_holds(client: Client, view: View, store: LedgerStore, spares: Spares, policy: Policy) -> None:
    """Clear our nominations, undo surges if `--surge` was given, and lift every hold.

    This takes no Lease. A leader that is still running finds its holds gone, and evicts nobody more for them.
    """
    await require_permissions(client, permissions_to_release(dry_run=client.read_only))
    for kind, params in ((NODE, None), (POD, {"fieldSelector": "spec.nodeName="})):
        sink = view.sink(kind)
        async for item in client.items(kind.path, params):
            sink.put(item)
    held, holds = list(view.held.values()), Holds(client, view, policy.taint_key)
    if client.read_only:
        log.info("would_release_holds", nodes=[node.name for node in held])
        return

    async def lift(node: NodeTaints) -> None:
        await holds.lift([node.name], None)
        audit_log.write(audit_records.released(node, "--release-holds was given"))

    try:
        pending = list(view.cluster.pending.values())
        named = {(pod.key, node.name) for pod in pending for node in held if node.is_held_for(pod.uid)}
        await all_of(
            holds.clear_nomination(pod, [node for key, node in named if key == pod.key])
            for pod in pending
            if may_have_our_nomination(pod, policy, named)
        )
        if policy.surge:
            await store.refresh()
            await all_of(map(spares.undo, {record.rescue for record in (store.ledger or Ledger()).scale_records}))
    finally:
        await all_of(map(lift, held))
    if not policy.surge:
        with suppress(KubeError):  # lifting holds needs no permission to read the ledger
            await store.refresh()
        warn_of((store.ledger or Ledger()).scale_records, "--surge was not given; run this again with it")
    log.info("holds_released", nodes=[node.name for node in held])
