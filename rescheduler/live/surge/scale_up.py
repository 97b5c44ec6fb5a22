"""Starts spares. Each field's old value is in the ledger before the field is raised."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Protocol
from weakref import WeakValueDictionary

import structlog

from rescheduler.core.eviction.starting import why_failing
from rescheduler.core.eviction.surge import limit_on_spares
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.move import Move
from rescheduler.core.rescue.breaker import Change
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.errors import Refused
from rescheduler.kube.client import Client
from rescheduler.kube.errors import ApiError, KubeError, ServerError, is_transient
from rescheduler.kube.writes import all_of
from rescheduler.live.surge import replica_fields
from rescheduler.live.surge.interface import SpareFailed
from rescheduler.live.surge.preflight import CheckedSurge, ReplicaField, check, surges_in
from rescheduler.live.surge.replica_fields import SIZE, FieldState
from rescheduler.live.surge.replicas import polls, replicas_of
from rescheduler.live.surge.scale_back import ScaleBack, warn_of
from rescheduler.live.view import View
from rescheduler.schema.durations import format_duration
from rescheduler.schema.kubernetes.fields import Json

_LONGEST_REQUEST = 60.0  # the API server gives up on a write by then

log = structlog.get_logger()


@dataclass
class _Surge:
    """One workload's surge, as far as this process remembers it."""

    checked: CheckedSurge
    size: ScaleRecord
    floor: ScaleRecord | None
    originals: set[str]  # UIDs of the pods from before the surge
    spares: set[str] = field(default_factory=set)  # UIDs of the Ready pods that are new since
    trouble: str | None = None  # the kubelet's word for why a spare has failed to start
    needs_undo: bool = False  # its scale records were stored, and no undo has begun

    @property
    def scale_records(self) -> list[ScaleRecord]:
        return [record for record in (self.floor, self.size) if record]


class RecordStore(Protocol):
    """Where scale records are kept: in the controller's ledger, or on a drain's nodes."""

    paused: bool

    @property
    def ledger(self) -> Ledger | None: ...

    async def change(self, change: Change) -> None:
        """Apply the change and store it."""

    def later(self, change: Change) -> None:
        """Apply the change in memory now, and store it with the next write."""


class Surges:
    """Starts and removes spares. Each surge has an id, such as its rescue's, under which its records are kept."""

    def __init__(
        self,
        client: Client,
        view: View,
        store: RecordStore,
        policy: Policy,
        timeout: float,
        clock: Callable[[], float],
        *,
        last_chance: bool = False,
        on_failure: Callable[[Workload, Exception], None] | None = None,
    ) -> None:
        """With `last_chance`, nobody will try an undo again. `on_failure` hears of a surge not to repeat soon."""
        self._client = client
        self._view = view
        self._store = store
        self._policy = policy
        self._timeout = timeout
        self._clock = clock
        self._last_chance = last_chance
        self._on_failure = on_failure
        self._unanswered: dict[ScaleRecord, float] = {}  # writes that may yet take effect, and until when
        self._surges: dict[str, list[_Surge]] = {}  # by id
        self._undoing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # by id

    async def start(self, surge_id: str, victims: Sequence[Move]) -> None:
        """Record the old sizes, scale up, and return once every spare is Available and the victims' budgets show that.

        Raises `Refused` to call it off, at the timeout at the latest. It may be cancelled at any await.
        """
        surges = self._surges[surge_id] = []
        planned = surges_in(victims)
        workload = next(iter(planned))  # the one to name if something fails
        try:
            async with asyncio.timeout(self._timeout):
                for workload, pods in planned.items():
                    surges.append(await self._prepare(surge_id, workload, pods))
                await self._store.change(partial(self._with_records, surges))
                for surge in surges:
                    workload, surge.needs_undo = surge.checked.workload, True
                    await self._scale_up(surge)
                for surge in surges:
                    workload = surge.checked.workload
                    await self._wait_until_available(surge)
                await self._wait_for_budgets(victims)
        except asyncio.CancelledError:
            for surge in (each for each in surges if each.trouble):  # the next plan must know what this one saw
                self._failed(surge.checked.workload, SpareFailed(f"its spare did not start ({surge.trouble})"))
            raise
        except TimeoutError as error:
            why = "".join(f" ({each.trouble})" for each in surges if each.trouble and each.checked.workload == workload)
            late = SpareFailed(f"no spare was Available within {format_duration(self._timeout)}{why}")
            raise self._failed(workload, late) from error
        except (Refused, KubeError) as error:
            if isinstance(error, KubeError) and is_transient(error):
                raise
            raise self._failed(workload, error, veto=bool(self._scale_records(surge_id))) from error

    async def confirm(self, surge_id: str, victim: Move) -> None:
        """Raise `Refused` unless the spare is still Ready and the size still ours. Call just before evicting."""
        for surge in self._surges[surge_id]:
            if victim.pod in surge.checked.victims:
                try:
                    _, pods = await self._read_unchanged(surge)
                    if not surge.spares <= {pod.uid for pod in pods if pod.ready}:
                        raise SpareFailed("the spare is no longer Ready")
                except Refused as error:
                    raise self._failed(surge.checked.workload, error) from error

    async def undo(self, surge_id: str) -> bool:
        """Try to scale back, using only the stored records, and drop those that are undone. Safe to repeat.

        Return whether none is left.
        """
        async with self._undoing.setdefault(surge_id, asyncio.Lock()):
            seniority: dict[str, int] = {}
            for surge in self._surges.get(surge_id, ()):
                seniority |= dict.fromkeys(surge.spares, 1) | dict.fromkeys(surge.originals, 2)
                if surge.needs_undo:  # someone may have reset the ledger meanwhile
                    surge.needs_undo = False
                    self._store.later(partial(reduce, Ledger.with_scale_record, surge.scale_records))
            by_workload = defaultdict(list)
            for record in self._scale_records(surge_id):
                by_workload[record.workload_uid].append(record)
            await all_of(self._undo_workload(records, seniority) for records in by_workload.values())
            if self._scale_records(surge_id):
                return False
            self._surges.pop(surge_id, None)
            return True

    async def _undo_workload(self, records: list[ScaleRecord], seniority: dict[str, int]) -> None:
        """Try once to scale a workload back. Drop its records if that is done and no raise is in doubt."""
        may_yet_apply = any([await self._may_yet_apply(record) for record in records])
        *floors, size = sorted(records, key=lambda record: record.field == SIZE)
        floor = floors[0] if floors else None
        is_last = self._last_chance or self._clock() >= size.deadline
        if await ScaleBack(self._client, self._view, size, floor, seniority, is_last).run():
            if not may_yet_apply:
                await self._store.change(lambda ledger: reduce(Ledger.without_scale_record, records, ledger))
        elif is_last:
            warn_of(records, "scaling back could remove a Ready pod; get every pod of the workload Ready")
        else:
            log.info("surge_undo_postponed", rescue=size.rescue, path=size.path)

    async def _may_yet_apply(self, record: ScaleRecord) -> bool:
        """True if a raise that got no reply could still take effect."""
        if record in self._unanswered:
            state = await replica_fields.read(self._client, record.path, record.field)
            if state is None or state.value != record.before or time.monotonic() >= self._unanswered[record]:
                del self._unanswered[record]
        return record in self._unanswered

    def _scale_records(self, surge_id: str) -> list[ScaleRecord]:
        return [record for record in (self._store.ledger or Ledger()).scale_records if record.rescue == surge_id]

    async def _prepare(self, surge_id: str, workload: Workload, victims: list[Pod]) -> _Surge:
        """Check that the workload can be surged, and work out its scale records. Writes nothing."""
        checked = await check(self._client, self._view, workload, victims, self._policy)
        if limit := limit_on_spares(victims, await self._view.when_readable()):
            raise Refused(limit)
        # Time for the spare to start, the victim to stop, and its surplus replacement to start.
        deadline = int(self._clock() + 2 * self._timeout + max(map(self._policy.grace_period_of, victims)))

        def record_of(replica_field: ReplicaField, has_field_manager: bool) -> ScaleRecord:
            state = replica_field.state
            change = replica_field.path, state.field, state.value, checked.target
            return ScaleRecord(surge_id, workload.uid, *change, has_field_manager and state.records_managers, deadline)

        # An autoscaler may follow its raised floor before we write the size, and then be that field's manager.
        size = record_of(checked.size, has_field_manager=checked.floor is None)
        floor = checked.floor and record_of(checked.floor, has_field_manager=True)
        if floor and (floor.before or 0) >= floor.after:
            raise Refused("someone else raised its autoscaler's floor")
        pods = await replicas_of(self._client, self._view, checked.size.state.served, workload.uid)
        return _Surge(checked, size, floor, {pod.uid for pod in pods})

    def _with_records(self, surges: list[_Surge], ledger: Ledger) -> Ledger:
        """Return the ledger with these scale records. Raise `Refused` if paused, or a workload is taken."""
        records = [record for surge in surges for record in surge.scale_records]
        if self._store.paused:
            raise Refused("the controller is paused")
        taken = {record.workload_uid for record in ledger.scale_records if record not in records}
        if any(record.workload_uid in taken for record in records):
            raise Refused("it is scaled up for another rescue")
        return reduce(Ledger.with_scale_record, records, ledger)

    async def _scale_up(self, surge: _Surge) -> None:
        """Raise the autoscaler's floor, then the size. In the other order it could remove the spare again."""
        floor, size, generation = surge.floor, surge.size, _generation(surge.checked.size.state)
        if floor and not await self._raise(floor, lambda now: now.value == floor.before):
            raise Refused("someone else changed its autoscaler's floor")
        written = await self._raise(size, lambda now: now.value == size.before and _generation(now) == generation)
        if not (written or floor):
            # Whoever changed the size may have chosen the same number, which we must not scale back.
            surge.needs_undo = False
            self._store.later(lambda ledger: ledger.without_scale_record(size))
            raise Refused("someone else changed it")
        state = await replica_fields.read(self._client, size.path, SIZE) if size.has_field_manager else None
        if state and state.value == size.after and not state.is_still_ours(size):
            # An aggregated server that does not record who scales. The value is all that we can go by.
            surge.size = by_value = replace(size, has_field_manager=False)
            await self._store.change(lambda ledger: ledger.without_scale_record(size).with_scale_record(by_value))

    async def _raise(self, record: ScaleRecord, provided: Callable[[FieldState], bool]) -> bool:
        """Raise the field if `provided` accepts its state, and return whether it was written.

        A write that is cancelled or unanswered may take effect after the scale-back, so it is noted in `_unanswered`,
        which keeps its record in the ledger for a while.
        """

        def about_to_write(state: FieldState) -> bool:
            if writes := provided(state):
                self._unanswered[record] = time.monotonic() + _LONGEST_REQUEST
            return writes

        try:
            written = await replica_fields.set_if(self._client, record, record.after, about_to_write)
        except ApiError as error:
            if not isinstance(error, ServerError):
                self._unanswered.pop(record, None)
            raise
        self._unanswered.pop(record, None)
        if written:
            log.info("surge_scaled", rescue=record.rescue, path=record.path, field=record.field, to=record.after)
        return written

    async def _wait_until_available(self, surge: _Surge) -> None:
        async for _ in polls():
            try:
                state, pods = await self._read_unchanged(surge)
            except KubeError as error:
                if is_transient(error):
                    continue
                raise
            ready = {pod.uid for pod in pods if pod.ready}
            surge.spares = ready - surge.originals
            failing = filter(None, (why_failing(pod) for pod in pods if pod.uid not in surge.originals))
            surge.trouble = next(failing, surge.trouble)
            if len(surge.spares) >= len(surge.checked.victims) and _available(state.item, len(ready)) >= len(ready):
                return
            for condition in (state.item.get("status") or {}).get("conditions") or ():
                if (condition.get("type"), condition.get("status")) == ("ReplicaFailure", "True"):
                    # The server's words name the pod, and a refusal goes into another namespace's Events.
                    log.warning("spare_not_created", rescue=surge.size.rescue, error=condition.get("message"))
                    raise SpareFailed("its spare could not be created; the log says why")

    async def _wait_for_budgets(self, victims: Sequence[Move]) -> None:
        """Wait until the victims' budgets allow their evictions, which means that they count the spares."""
        async for _ in polls():
            cluster = await self._view.when_readable()
            budgets, needed = cluster.all(Budget), Counter[str]()
            for victim in victims:
                pod, budget = cluster.pods.get(victim.pod.uid), budgets.get(victim.budget or "")
                if pod and budget and budget.charges(pod):
                    needed[budget.key] += 1
            if all(budgets[key].allowed >= count and not budgets[key].stale for key, count in needed.items()):
                return

    async def _read_unchanged(self, surge: _Surge) -> tuple[FieldState, list[Pod]]:
        """Read the workload's size and pods. Raise `Refused` if anyone else has changed it or its floor."""
        size, floor = surge.size, surge.floor
        state = await replica_fields.read(self._client, size.path, SIZE)
        if state is None or not state.is_still_ours(size):
            raise Refused("someone else changed its size" if state else "it is gone")
        if _generation(state) > _generation(surge.checked.size.state) + 1:
            raise Refused("someone else changed it, perhaps to begin a rollout")
        if floor and not (
            (raised := await replica_fields.read(self._client, floor.path, floor.field)) and raised.is_still_ours(floor)
        ):
            raise Refused("someone else changed its autoscaler's floor")
        return state, await replicas_of(self._client, self._view, state.served, size.workload_uid)

    def _failed(self, workload: Workload, why: Exception, *, veto: bool = True) -> Refused:
        """Return the refusal to raise. With `veto`, also tell `on_failure`."""
        if veto and self._on_failure:
            self._on_failure(workload, why)
        return (SpareFailed if isinstance(why, SpareFailed) else Refused)(
            f"the surge of {workload.key} was called off: {why}"
        )


def _generation(state: FieldState) -> int:
    return int(state.item["metadata"].get("generation", 0))


def _available(owner: Json, ready: int) -> int:
    """Return how many replicas are Available, by the owner's status, which alone allows for minReadySeconds.

    For an owner that keeps no such count and sets no minReadySeconds, the Ready ones count.
    """
    status = owner.get("status") or {}
    uncounted = 0 if (owner.get("spec") or {}).get("minReadySeconds") else status.get("readyReplicas", ready)
    return int(status.get("availableReplicas", uncounted))
