"""Undoes a surge, using only its scale records in the ledger.

A scale-down ignores budgets, so it waits until the workload can afford to lose whichever pod its owner removes. After
the eviction the owner starts a surplus replacement to keep up the raised size. Until it has, it may not know that the
victim is gone, and would remove the spare. If that never happens, the extra replica stays: it harms less than an
outage.

The write is not the end. Until the surplus pod has left and its budget shows that, the Eviction API would let the last
pod go too. So the scale records stay in the ledger, where they keep every rescue away from the workload.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import structlog

from rescheduler.core.eviction.surge import budgets_caught_up, sheds_unready_first
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.index.owners import pods_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.workloads import Autoscaler, Workload
from rescheduler.kube.client import Client
from rescheduler.kube.errors import KubeError, NotFound
from rescheduler.kube.writes import pod_path
from rescheduler.live.surge import replica_fields
from rescheduler.live.surge.replica_fields import SIZE, FieldState
from rescheduler.live.surge.replicas import polls, replicas_of
from rescheduler.live.view import View

DELETION_COST, CHEAPEST = "controller.kubernetes.io/pod-deletion-cost", str(-(2**31))
_PATIENCE = 3.0  # seconds for each wait; then the hold may lift, and housekeeping tries again
_AUTOSCALER_LAG = 0.5  # seconds for it to finish a round that it began under the raised floor

log = structlog.get_logger()


def warn_of(records: Iterable[ScaleRecord], why: str) -> None:
    """Warn that these fields stay raised, with all that an operator needs to restore each by hand."""
    for record in records:
        log.warning(
            "surge_left_raised", rescue=record.rescue, path=record.path, field=record.field, was=record.before, why=why
        )


@dataclass
class ScaleBack:
    """One attempt to scale one workload back. It may be cancelled at any point, and made again."""

    client: Client
    view: View
    size: ScaleRecord
    floor: ScaleRecord | None
    seniority: Mapping[str, int]  # by pod UID, as far as this process remembers; the lowest go first
    is_last: bool  # the deadline has passed, or no controller will retry: give up only to keep a Ready pod safe
    _pods: list[Pod] = field(default_factory=list)
    _counted: int = 0  # the owner's `status.replicas`, which may include a virtual machine that has no pod

    async def run(self) -> bool:
        """Restore the floor and the size once that is safe. Return False if another attempt is needed."""
        if not (await self._wait(self._is_safe) or (self.is_last and self._has_nothing_to_lose())):
            return False
        if self.floor:
            await self._restore(self.floor)
            if holder := await replica_fields.read(self.client, self.floor.path, self.floor.field):
                if (holder.value or 0) >= self.size.after:
                    return True  # someone else wants this many
                if not (await self._wait(partial(self._autoscaler_follows, holder)) or self.is_last):
                    return False
                await asyncio.sleep(_AUTOSCALER_LAG)
        self._pods.sort(key=lambda pod: (not pod.ready, -self.seniority.get(pod.uid, 0), pod.created, pod.name))
        for pod in filter(sheds_unready_first, self._pods[self.size.before :]):
            await self._mark_to_go(pod)
        await self._restore(self.size)
        return await self._wait(self._has_shrunk) or self.is_last

    async def _wait(self, condition: Callable[[], Awaitable[bool]]) -> bool:
        """Poll `condition` for a few seconds, and return whether it came true."""
        until = time.monotonic() + _PATIENCE
        async for _ in polls():
            if await condition():
                return True
            if time.monotonic() >= until:
                break
        return False

    async def _is_safe(self) -> bool:
        """True if scaling down now would not cost a needed pod, or the size is no longer ours to restore."""
        state = await replica_fields.read(self.client, self.size.path, SIZE)
        if state is None or not state.is_still_ours(self.size):
            self._pods = []
            return True
        pods = self._pods = await replicas_of(self.client, self.view, state.served, self.size.workload_uid)
        self._counted = state.served.get("status", {}).get("replicas", 0)
        complete = len(pods) >= self.size.after
        if not all(map(sheds_unready_first, pods)):
            return complete and all(pod.ready for pod in pods)
        # A quota that still counts the victim lets no surplus replacement start. The owner's own count then shows
        # whether it knows that the victim is gone.
        return complete or self._counted <= len(pods)

    def _has_nothing_to_lose(self) -> bool:
        """True if the owner never grew, or none of its pods is Ready.

        Only the last attempt may rely on this: earlier, the owner may be about to grow.
        """
        never_grew = max(len(self._pods), self._counted) <= (self.size.before or 0)
        return never_grew or not any(pod.ready for pod in self._pods)

    async def _autoscaler_follows(self, holder: FieldState) -> bool:
        """True once the HorizontalPodAutoscaler shows the restored floor.

        One that still has the raised floor would scale up again, and KEDA passes a change on with some delay.
        """
        uid, name, namespace = (holder.item["metadata"][key] for key in ("uid", "name", "namespace"))
        return all(
            each.min_replicas < self.size.after
            for each in (await self.view.when_readable()).all(Autoscaler).values()
            if (each.namespace, each.name) == (namespace, name) or (each.owner and each.owner.uid == uid)
        )

    async def _has_shrunk(self) -> bool:
        """True once the surplus pods are gone, also by the watch and their budgets, or if the size stays raised."""
        state = await replica_fields.read(self.client, self.size.path, SIZE)
        if state is None or (wanted := state.value or 0) >= self.size.after:
            return True
        pods = await replicas_of(self.client, self.view, state.served, self.size.workload_uid)
        cluster = await self.view.when_readable()
        workload = cluster.all(Workload).get(self.size.workload_uid)
        watched = pods_of(workload, cluster) if workload else []
        return max(len(pods), len(watched)) <= wanted and budgets_caught_up(pods, self.size.workload_uid, cluster)

    async def _mark_to_go(self, pod: Pod) -> None:
        """Give the pod the lowest deletion cost, since among Ready pods a ReplicaSet might remove the spare.

        The annotation goes with its pod, so it needs no undo.
        """
        metadata = {"uid": pod.uid, "annotations": {DELETION_COST: CHEAPEST}}
        try:
            await self.client.patch(pod_path(pod.namespace, pod.name), {"metadata": metadata})
        except NotFound:
            pass
        except KubeError as error:
            log.warning("surplus_not_marked", pod=pod.key, error=str(error))

    async def _restore(self, record: ScaleRecord) -> None:
        """Put the old value back, unless someone else has changed the field."""
        about = {"rescue": record.rescue, "path": record.path, "field": record.field}
        if await replica_fields.set_if(self.client, record, record.before, lambda state: state.is_still_ours(record)):
            log.info("surge_undone", **about, to=record.before)
        elif (
            state := await replica_fields.read(self.client, record.path, record.field)
        ) and state.value != record.before:
            log.info("surge_left_alone", **about, at=state.value)
