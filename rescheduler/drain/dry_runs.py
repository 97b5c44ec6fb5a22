"""Asks the API server, by dry runs, whether it would admit the replacements and allow the evictions."""

import time
from collections.abc import Callable, Iterable

from rescheduler.core.eviction.hand_over import asked_by_evicting
from rescheduler.core.execution.replies import ReplyStatus
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Pod
from rescheduler.drain.connection import WATCH_TIMEOUT
from rescheduler.drain.order import Order
from rescheduler.drain.rights import rights_to_evict
from rescheduler.kube.client import connect
from rescheduler.kube.permissions import require_permissions
from rescheduler.kube.writes import all_of
from rescheduler.live.dry_runs import ask_about_replacements
from rescheduler.live.execution.evictions import Evictor
from rescheduler.live.view import View
from rescheduler.schema.settings.common import ConnectionSettings


async def ask_admission(
    connection: ConnectionSettings, pods: Iterable[Pod], cluster: Cluster, progress: Callable[[int, int], None]
) -> list[str]:
    """Put into the cluster what the API server says of the replacements. Return what it was not asked about."""
    async with connect(connection, read_only=False) as client:
        asked = await ask_about_replacements(client, pods, cluster, progress)
    for answer in asked.answers:
        cluster.put(answer)
    return asked.not_asked


async def refusals(order: Order) -> dict[str, str]:
    """Send each eviction as a dry run, and return by UID what admission refuses.

    Budgets are for the forecast, and an operator that moves a pod itself is meant to refuse.
    """
    async with connect(order.connection, read_only=False) as client:
        await require_permissions(client, rights_to_evict(order))
        view = View(order.cluster.minor_version, order.policy.taint_key)
        evictor, seconds, found = Evictor(client, view, WATCH_TIMEOUT, time.time), order.connection.request_timeout, {}
        for node in order.nodes:
            moves = (move for move in order.evictions if move.frees == node)
            pods = [move.pod for move in moves if not asked_by_evicting(move.pod, move.hand_over)]
            replies = await all_of(evictor.dry_run(pod, order.settings.grace_period_of(pod), seconds) for pod in pods)
            for pod, reply in zip(pods, replies, strict=True):
                if reply.status is not ReplyStatus.DONE and "disruption budget" not in reply.detail:
                    found[pod.uid] = reply.detail
        return found
