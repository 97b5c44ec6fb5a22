"""Starts and stops a drain, or undoes one. However it ends, every surge is scaled back."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import structlog

from rescheduler.analysis.drain.forecast import NodeForecast
from rescheduler.core.drain.record import has_a_spare, raised_by_drains_of
from rescheduler.core.eviction.starting import should_be_ready_after
from rescheduler.core.eviction.surge import autoscaler_of
from rescheduler.core.execution.replies import ReplyStatus
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import ROLLING_OUT, Workload
from rescheduler.core.plans.move import Move
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.drain.claim import Claim
from rescheduler.drain.journal import Journal, Result
from rescheduler.drain.mover import Means, Mover, Progress, Stopped
from rescheduler.errors import Failure, Refused
from rescheduler.kube.client import Client, connect
from rescheduler.kube.errors import KubeError
from rescheduler.kube.permissions import Permission, missing_permissions, require_permissions
from rescheduler.kube.watch import Watch
from rescheduler.kube.writes import all_of
from rescheduler.live.evictions import Evictor
from rescheduler.live.ledger_store import LedgerStore
from rescheduler.live.surge.custom_owners import CustomOwners
from rescheduler.live.surge.preflight import permissions_to_surge
from rescheduler.live.surge.scale_up import Surges
from rescheduler.live.view import View
from rescheduler.schema.durations import format_duration
from rescheduler.schema.kubernetes.kinds import planning_kinds, source_of
from rescheduler.schema.settings.common import ConnectionSettings
from rescheduler.schema.settings.drain import DrainSettings
from rescheduler.schema.stored.drain import drain_on
from rescheduler.schema.stored.ledger import STATE_NAME

_WATCH_TIMEOUT = 30.0
_SCALE_BACK_SECONDS = 30.0
_STATUS_SECONDS = 10.0  # for a workload's status to follow a scale-back
_NODE_RIGHTS = [Permission("get", "nodes"), Permission("patch", "nodes")]

log = structlog.get_logger()


@dataclass(frozen=True)
class Job:
    """What to drain, and on what terms."""

    connection: ConnectionSettings
    settings: DrainSettings
    policy: Policy
    snapshot: Cluster  # on which the forecast was made
    nodes: Sequence[NodeForecast]
    controller_namespace: str | None

    @property
    def names(self) -> list[str]:
        return [each.node for each in self.nodes]

    @property
    def moves(self) -> list[Move]:
        return [move for each in self.nodes for move in each.moves]


async def refusals(job: Job) -> dict[str, str]:
    """Send each eviction as a dry run, and return by UID what admission refuses. Budgets are for the forecast."""
    async with connect(job.connection, read_only=False) as client:
        await require_permissions(client, _eviction_rights(job))
        evictor = Evictor(client, View(job.snapshot.minor_version, job.policy.taint_key), _WATCH_TIMEOUT, time.time)
        found = {}
        for node in job.nodes:
            pods, seconds = [move.pod for move in node.moves], job.connection.request_timeout
            replies = await all_of(evictor.dry_run(pod, job.settings.grace_period_of(pod), seconds) for pod in pods)
            for pod, reply in zip(pods, replies, strict=True):
                if reply.status is not ReplyStatus.DONE and "disruption budget" not in reply.detail:
                    found[pod.uid] = reply.detail
        return found


async def drain(job: Job, result: Result, progress: Progress) -> None:
    """Drain the nodes, and fill in the result. Being cancelled stops it like a surprise."""
    async with connect(job.connection, read_only=False) as client:
        surged = {move.surge for move in job.moves if move.surge}
        scaling = await all_of(permissions_to_surge(client, each, autoscaler_of(each, job.snapshot)) for each in surged)
        async with _watching(
            client, job, result, [*_eviction_rights(job), *(right for each in scaling for right in each)]
        ) as means:
            order = {move.pod.uid: index for index, move in enumerate(job.moves)}
            mover = Mover(means, job.policy, job.settings, job.names, order)
            try:
                async with asyncio.timeout(job.settings.timeout or None):
                    await _begin(job, means)
                    await _while_claimed(means, mover, progress)
                result.stop(None)
            except TimeoutError:
                result.stop(f"--timeout of {format_duration(job.settings.timeout)} has passed")
            except asyncio.CancelledError:
                pass
            except (Stopped, KubeError) as error:
                result.stop(str(error))
            except Failure as error:
                if not means.claim.has_written:
                    raise
                result.stop(str(error))
            finally:
                result.left = {
                    pod.key: mover.why_left.get(pod.uid, "its turn had not come") for pod in mover.remaining()
                }
                result.unsettled = [flight.pod.key for flight in mover.flights.values() if flight.is_evicted]
                is_settled = not (result.stopped_because and (result.unsettled or means.claim.inherited))
                await _to_its_end(_finish(means, result, is_settled=is_settled))
            means.journal.finished()


async def undo(job: Job, result: Result) -> None:
    """Put back the sizes that a drain of these nodes raised, and the cordons that were its own."""
    async with connect(job.connection, read_only=False) as client, _watching(client, job, result, []) as means:
        await means.claim.take({}, cordon=False)
        result.stop(None)
        await _finish(means, result, is_settled=True)
        result.uncordoned = await means.claim.uncordon()


async def scale_back_leftovers(job: Job, result: Result) -> bool:
    """Undo the surges that a killed drain of these nodes left, and wait for its spares to go. False if it left none."""
    async with connect(job.connection, read_only=False) as client:
        nodes = await all_of(client.get(f"/api/v1/nodes/{name}") for name in job.names)
        if not any(map(drain_on, nodes)):
            return False
        async with _watching(client, job, result, []) as means:
            if not (raised := raised_by_drains_of(job.names, means.view.drains)):
                return False
            await means.claim.take({}, cordon=False)
            await _finish(means, result, is_settled=False)
            with suppress(TimeoutError):
                async with asyncio.timeout(_SCALE_BACK_SECONDS):
                    while not result.still_raised and any(has_a_spare(each, means.view.cluster) for each in raised):
                        await means.view.changed()
    return True


async def rollouts_ended(job: Job, workloads: Collection[Workload], seconds: float) -> bool:
    """Wait until none of the workloads is rolling out, and return whether that came to pass. Writes nothing.

    It waits for long only while another drain or the controller has one scaled up, since a real rollout may be stuck.
    """
    uids = {each.uid for each in workloads}
    async with connect(job.connection, read_only=True) as client, _watching(client, job, Result(), []) as means:
        began = last_raised = time.monotonic()
        while time.monotonic() < min(began + seconds, last_raised + _STATUS_SECONDS):
            current = map(means.view.cluster.all(Workload).get, uids)
            if not any(each and each.surge_obstacle == ROLLING_OUT for each in current):
                return True
            if any(each.workload_uid in uids for each in means.raised_by_others(time.time())):
                last_raised = time.monotonic()
            await asyncio.sleep(0.2)
    return False


def _eviction_rights(job: Job) -> list[Permission]:
    return [
        Permission("create", "pods/eviction", "", each) for each in sorted({move.pod.namespace for move in job.moves})
    ]


@asynccontextmanager
async def _watching(client: Client, job: Job, result: Result, rights: list[Permission]) -> AsyncIterator[Means]:
    """Check the permissions, start the watches and wait for them. Nothing is written yet."""
    kinds = planning_kinds(surge=job.policy.surge)
    reads = [Permission(verb, kind.resource, kind.group) for kind in kinds for verb in ("list", "watch")]
    await require_permissions(client, dict.fromkeys([*_NODE_RIGHTS, *rights, *reads]))
    view = View(job.snapshot.minor_version, job.policy.taint_key)
    watches, ledger = view.watches(client, kinds, _WATCH_TIMEOUT), LedgerStore(client, job.controller_namespace or "")
    if job.controller_namespace:
        to_watch = (Permission(verb, "configmaps", "", ledger.namespace, STATE_NAME) for verb in ("list", "watch"))
        if await missing_permissions(client, to_watch):
            log.warning("ledger_not_read", risk="a spare that the controller has started may be taken for a replica")
        else:
            watches["configmaps"] = ledger.watch(_WATCH_TIMEOUT)
    claim = Claim(client, view, job.names)
    result.drain = claim.id
    owners = CustomOwners(client, view, job.policy, _WATCH_TIMEOUT)
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(watch.run()) for watch in watches.values()]
        await _until_synced(watches, job)
        for owner in (
            each for each in job.snapshot.all(Workload).values() if not source_of(each.api_version, each.kind)
        ):
            view.show_owner(owner.uid, owner)
        yield Means(
            view,
            claim,
            Evictor(client, view, _WATCH_TIMEOUT, time.time),
            Surges(client, view, claim, owners, job.policy, job.settings.surge_timeout, time.time),
            Journal(result, view.cluster),
            job.connection.request_timeout,
            is_current=lambda: not any(watch.stale() for watch in watches.values()),
            controllers_surges=lambda: (ledger.ledger or Ledger()).scale_records,
        )
        for task in running:
            task.cancel()


async def _until_synced(watches: Mapping[str, Watch], job: Job) -> None:
    """Wait for every first list. Raise KubeError after --timeout, or --request-timeout if that is longer."""
    seconds = job.settings.timeout and max(job.settings.timeout, job.connection.request_timeout)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds or None):
            for watch in watches.values():
                await watch.synced.wait()
    if late := ", ".join(name for name, watch in watches.items() if not watch.synced.is_set()):
        raise KubeError(f"could not list {late} within --timeout, so nothing was done; check the API server's health")


async def _begin(job: Job, means: Means) -> None:
    """Let any rescue on these nodes end, since a cordon would make its evictions vain. Then cordon them."""
    while held := [
        name
        for name in job.names
        if (node := means.view.held.get(name)) and node.hold and time.time() < node.hold.deadline
    ]:
        log.info("waiting_for_hold", nodes=held)
        with suppress(TimeoutError):
            async with asyncio.timeout(_WATCH_TIMEOUT):
                while held[0] in means.view.held:
                    await means.view.changed()
    await means.claim.take({each.node: _owners_awaited(each, job.snapshot) for each in job.nodes}, cordon=True)
    await means.claim.catch_up()
    for each in job.nodes:
        means.journal.planned(each.node, each.moves)


def _owners_awaited(node: NodeForecast, snapshot: Cluster) -> set[str]:
    pods = (move.pod for move in node.moves if move.lands_on)
    return {pod.owner.uid for pod in pods if pod.owner and should_be_ready_after(pod, snapshot, time.time())}


async def _while_claimed(means: Means, mover: Mover, progress: Progress) -> None:
    try:
        async with asyncio.TaskGroup() as tasks:
            renewing = tasks.create_task(means.claim.keep())
            await _scale_back(means)  # what a drain that was killed has left
            await mover.run(progress)
            renewing.cancel()
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None


async def _to_its_end(work: Coroutine[None, None, None]) -> None:
    """Run the work, and go on with it if the first signal comes meanwhile."""
    task = asyncio.create_task(work)
    with suppress(asyncio.CancelledError):
        await asyncio.shield(task)
    await task


async def _finish(means: Means, result: Result, *, is_settled: bool) -> None:
    with suppress(Failure, KubeError):
        await _scale_back(means)
        await means.claim.release(is_settled=is_settled)
    result.still_raised = [
        f"{each.field} of {each.path} was {each.before}" for each in means.claim.ledger.scale_records
    ]


async def _scale_back(means: Means) -> None:
    """Undo every surge, trying for a while. Scaling back must wait for a moment at which it costs no Ready pod."""
    until = time.monotonic() + _SCALE_BACK_SECONDS
    while (ids := {each.rescue for each in means.claim.ledger.scale_records}) and time.monotonic() < until:
        try:
            await all_of(map(means.surges.undo, ids))
        except (KubeError, Refused) as error:
            log.warning("scale_back_failed", error=str(error))
            await asyncio.sleep(1)
