"""`--surge-on-cordon`: starts spares so that other people's drains can finish. It evicts nobody."""

import asyncio
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import structlog

from rescheduler.controller.context import Context
from rescheduler.core.drain.record import running_drains
from rescheduler.core.execution.surges import tied_to_a_surge
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.planner.pinned import spares_to_start
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.machine import Rescue
from rescheduler.core.rescue.observe import assume_rescues
from rescheduler.errors import Refused
from rescheduler.kube.errors import KubeError
from rescheduler.live.surge.interface import Spares

LOOK_EVERY = 1.0
_MOST_STARTING = 20

log = structlog.get_logger()


@dataclass
class _Spare:
    victim: Move
    task: asyncio.Task[None]
    is_up: bool = False


class CordonSurges:
    """Runs a task for each spare. Housekeeping scales back one that is cancelled, or whose leader dies."""

    def __init__(self, context: Context, spares: Spares) -> None:
        self.under_way: dict[str, _Spare] = {}  # by the surge's id
        self._context, self._spares = context, spares
        self._rests: dict[str, tuple[int, float]] = {}  # by the pod's UID: tries so far, and when the next may be

    def look(self, rescues: Collection[Rescue], landings: Landings) -> None:
        """Start a spare for each pod that has come to need one. Our own drains start their own."""
        context, view, now = self._context, self._context.view, self._context.clock()
        cluster = view.cluster
        self._rests = {uid: rest for uid, rest in self._rests.items() if self._is_pinned(uid)}
        nodes = self._for_others() & ~cluster.nodes.not_ready
        if not nodes or context.store.paused or context.store.ledger is None or not context.is_current():
            return
        starting = [each.victim for each in self.under_way.values() if not each.is_up]
        passed_over = tied_to_a_surge(None, context.scale_records, cluster)
        passed_over |= {uid for uid, (_, until) in self._rests.items() if now < until}
        passed_over |= {each.victim.pod.uid for each in self.under_way.values()}
        with cluster.trial():
            assume_rescues(rescues, landings, cluster, context.policy, now)
            chosen = spares_to_start(nodes, World(cluster, context.policy, now), starting, passed_over)
        for victim in chosen[: max(0, _MOST_STARTING - len(starting))]:
            surge_id = secrets.token_hex(5)
            self.under_way[surge_id] = _Spare(victim, asyncio.create_task(self._surge(surge_id, victim)))

    def cancel(self) -> None:
        for each in self.under_way.values():
            each.task.cancel()
        self.under_way.clear()

    def _is_pinned(self, uid: str) -> bool:
        cluster = self._context.view.cluster
        pod = cluster.pods.get(uid)
        return pod is not None and not pod.terminating and bool(cluster.nodes.named([pod.node]) & self._for_others())

    def _for_others(self) -> NodeSet:
        """Return the cordoned nodes that no drain of ours has. Such a drain waits while any spare of ours is up."""
        view = self._context.view
        nodes = view.cluster.nodes
        return nodes.cordoned & ~nodes.named(running_drains(view.drains, self._context.clock()))

    async def _surge(self, surge_id: str, victim: Move) -> None:
        """Keep a spare up until the pod has gone, its node is uncordoned or time runs out.

        A node may stay cordoned for weeks, so each further try for the same pod waits twice as long.
        """
        context, pod = self._context, victim.pod
        about, timeout = {"rescue": surge_id, "pod": pod.key, "node": pod.node}, context.settings.surge_timeout
        log.info("cordon_surge_started", **about, landsOn=victim.lands_on)
        why = "the pod has gone, or its node is uncordoned or taken by `rescheduler drain`"
        try:
            async with asyncio.TaskGroup() as tasks:
                holding = tasks.create_task(self._keep_up(surge_id, victim))
                await self._until_unpinned(pod.uid)
                holding.cancel()
        except* (Refused, KubeError) as group:
            why = str(group.exceptions[0])
            tries = self._rests.get(pod.uid, (0, 0.0))[0]
            self._rests[pod.uid] = tries + 1, context.clock() + timeout * 2**tries
        log.info("cordon_surge_ended", **about, reason=why)
        with suppress(Refused, KubeError):
            await self._spares.undo(surge_id)
        del self.under_way[surge_id]

    async def _keep_up(self, surge_id: str, victim: Move) -> None:
        await self._spares.start(surge_id, [victim])
        self.under_way[surge_id].is_up = True
        await asyncio.sleep(self._context.settings.surge_timeout)
        raise Refused("nobody evicted the pod within --surge-timeout")

    async def _until_unpinned(self, uid: str) -> None:
        """Wait until the pod no longer stalls a drain, or the controller is paused."""
        view = self._context.view
        while await view.when_readable() and self._is_pinned(uid) and not self._context.store.paused:
            await view.changed(LOOK_EVERY)
