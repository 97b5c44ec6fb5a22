"""The watched cluster, with our own writes laid over it until the watches show them.

The planner makes its trial changes in the cluster itself and yields between them. For that time the view is paused: the
watches go on reading and parsing, so they never fall behind, and their changes wait in order in a backlog.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import structlog

from rescheduler.core.drain.record import DrainRecord
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.index.cluster import Cluster, Value, identity
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Pod, Rejections
from rescheduler.core.model.workloads import Workload
from rescheduler.core.scheduler.kubelet import REJECTIONS_COUNT_FOR, with_rejection
from rescheduler.kube.client import Client
from rescheduler.kube.watch import Sink, Watch
from rescheduler.live.node_holds import NodeTaints, node_taints
from rescheduler.live.write_versions import WriteVersions, version_of
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import NODE, POD, Kind, rejection_in
from rescheduler.schema.stored.drain import copies_on, drain_on

Listener = Callable[[Value | None, Value | None], None]

log = structlog.get_logger()


class View:
    def __init__(self, minor_version: int, taint_key: str) -> None:
        self.cluster = Cluster(minor_version=minor_version)
        self.listener: Listener | None = None  # called on each real change, with the value before and after
        # These four are outside the cluster, so they are current and may be read during planning.
        self.nodes: dict[str, NodeTaints] = {}
        self.held: dict[str, NodeTaints] = {}
        self.drains: dict[str, DrainRecord] = {}  # by node
        self.drain_copies: dict[str, list[DrainRecord]] = {}
        self._taint_key = taint_key
        self.on_unreadable: Callable[[], None] = lambda: None
        self._unreadable: set[tuple[type, str]] = set()
        self._backlog: deque[Callable[[], None]] = deque()
        self._readable = asyncio.Event()
        self._readable.set()
        self._changed = asyncio.Event()
        self._node_versions = WriteVersions()
        self._evicted: dict[str, float] = {}  # pods' deletion deadlines, by UID
        self._charges: dict[str, _Charges] = {}  # by budget
        self._vetoes: dict[str, tuple[str | None, bool]] = {}  # as given to `veto_surge`, by the workload's UID

    def sink(self, kind: Kind) -> Sink:
        """Return the sink through which this kind's watch updates the view."""
        return {NODE: _NodeSink, POD: _PodSink}.get(kind, _KindSink)(self, kind)

    def watches(self, client: Client, kinds: Iterable[Kind], timeout: float) -> dict[str, Watch]:
        """Return a watch for each kind, by its resource's name. They update the view once they are run."""
        return {
            kind.resource: Watch(
                client, kind.path, self.sink(kind), timeout=timeout, params=kind.params, key=kind.identity
            )
            for kind in kinds
        }

    @property
    def drain_records(self) -> list[DrainRecord]:
        """The records of all drains, and their copies."""
        return [*self.drains.values(), *(each for copies in self.drain_copies.values() for each in copies)]

    @property
    def drain_surges(self) -> list[ScaleRecord]:
        """The fields that drains have raised."""
        return [record for drain in self.drains.values() for record in drain.scale_records]

    @contextmanager
    def paused_for_planning(self) -> Iterator[None]:
        """Hold back every change to the cluster during the block, and apply them in order after it."""
        self._readable.clear()
        try:
            yield
        finally:
            self._readable.set()
            while self._backlog:
                self._backlog.popleft()()

    async def when_readable(self) -> Cluster:
        """Return the cluster once no plan is being made in it.

        For tasks other than the loop. The caller may read it only until its next await.
        """
        while not self._readable.is_set():
            await self._readable.wait()
        return self.cluster

    async def changed(self, within: float | None = None) -> None:
        """Wait for the next change to the cluster, or for so many seconds."""
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(within):
                await self._changed.wait()

    def node_replied(self, node: Json) -> None:
        """Take in a node from the reply to our own request, if it is newer than the one we have."""
        name = node["metadata"]["name"]
        known = self.nodes.get(name)
        if known and self._node_versions.accept(name, version_of(node), known.version):
            self._put_node(node)

    def watch_trails_reply(self, node: str) -> bool:
        """True until the watch shows our last write to the node, and so every earlier write to any node."""
        return self._node_versions.is_ahead(node)

    def expect_eviction(self, pod: Pod, seconds: float) -> None:
        """Charge the pod's budgets for its eviction, for `seconds` at most.

        Call this before the request, because the watch can show the eviction before the reply does.
        """
        self._in_turn(partial(self._charge, pod, time.monotonic() + seconds))

    def eviction_refused(self, pod: Pod) -> None:
        """Take back the charge that `expect_eviction` made."""
        self._in_turn(partial(self._drop_charges, lambda uid, _: uid == pod.uid))

    def evicted(self, pod: Pod, deletion_deadline: float) -> None:
        """Show the pod as terminating until the watch does."""
        self._in_turn(partial(self._mark_evicted, pod.uid, deletion_deadline))

    def show_owner(self, uid: str, owner: Workload | None) -> None:
        """Put a custom resource, which no watch shows, into the cluster. None removes it."""
        self._in_turn(partial(self._show, Workload, uid, owner))

    def veto_surge(self, uid: str, why: str | None, *, spare_failed: bool = False) -> None:
        """Tell the planner why this workload must not be surged. None lifts the veto."""
        self._in_turn(partial(self._veto, uid, why, spare_failed))

    def expire(self) -> None:
        """Drop the budget charges and the kubelets' rejections whose time is up.

        Charges need a time limit because a relist can skip the one version of a budget that names our victim.
        """
        now = time.monotonic()
        self._in_turn(partial(self._drop_charges, lambda _, until: until <= now))
        self.forget_rejections(before=time.time() - REJECTIONS_COUNT_FOR)

    def forget_rejections(self, before: float = math.inf) -> None:
        self._in_turn(partial(self._forget_rejections, before))

    def _in_turn(self, change: Callable[[], None]) -> None:
        """Apply the change now, or after the plan that is being made."""
        if self._readable.is_set():
            change()
        else:
            self._backlog.append(change)

    def _put(self, kind: Kind, item: Json) -> None:
        value, warning = kind.parse(item, self.cluster.minor_version)
        key = kind.identity(item) if value is None else identity(value)
        if warning:
            self.on_unreadable()
            if (kind.value_type, key) not in self._unreadable:
                log.warning("object_unreadable", problem=warning)
        self._in_turn(partial(self._show, kind.value_type, key, value, bool(warning)))

    def _put_node(self, node: Json) -> None:
        taints = self.nodes[node["metadata"]["name"]] = node_taints(node, self._taint_key)
        if taints.held:
            self.held[taints.name] = taints
        else:
            self.held.pop(taints.name, None)
        if drain := drain_on(node):
            self.drains[taints.name] = drain
        else:
            self.drains.pop(taints.name, None)
        if copies := copies_on(node):
            self.drain_copies[taints.name] = copies
        else:
            self.drain_copies.pop(taints.name, None)
        self._put(NODE, node)

    def _forget_node(self, name: str) -> None:
        self.nodes.pop(name, None)
        self.held.pop(name, None)
        self.drains.pop(name, None)
        self.drain_copies.pop(name, None)
        self._node_versions.forget(name)

    def _sweep(self, kind: Kind, seen: Set[str]) -> None:
        values = self.cluster.all(kind.value_type)
        for key in [key for key in values if key not in seen]:
            value = values[key]
            if not isinstance(value, Workload) or (value.api_version, value.kind) == (kind.api_version, kind.name):
                self._show(kind.value_type, key, None)

    def _show(self, kind: type[Value], key: str, value: Value | None, unreadable: bool = False) -> None:
        """Store what a watch shows, with those of our evictions, charges and vetoes that it does not show."""
        if unreadable:
            self._unreadable.add((kind, key))
        elif self._unreadable:
            self._unreadable.discard((kind, key))
        if kind is Pod and key in self._evicted:
            if isinstance(value, Pod) and not value.terminating:
                value = replace(value, deletion_deadline=self._evicted[key])
            else:
                del self._evicted[key]
        elif kind is Budget and key in self._charges:
            value = self._charges[key].laid_over(value) if isinstance(value, Budget) else None
            if value is None or not self._charges[key].pods:
                del self._charges[key]
        elif isinstance(value, Workload) and (value.surge_veto or key in self._vetoes):
            why, spare_failed = self._vetoes.get(key, (None, False))
            value = replace(value, surge_veto=why, spare_failed=spare_failed)
        self._set(kind, key, value)

    def _set(self, kind: type[Value], key: str, value: Value | None) -> None:
        before = self.cluster.all(kind).get(key)
        if self.cluster.remove(kind, key) if value is None else self.cluster.put(value):
            self._changed.set()
            if self.listener:
                self.listener(before, self.cluster.all(kind).get(key))

    def _remember(self, rejected: Rejections) -> None:
        """Store a recent rejection apart from its pod, since some owners delete that at once."""
        if time.time() < rejected.latest + REJECTIONS_COUNT_FOR:
            self._set(Rejections, rejected.name, with_rejection(rejected, self.cluster))

    def _forget_rejections(self, before: float) -> None:
        for each in list(self.cluster.all(Rejections).values()):
            if each.latest <= before:
                self._set(Rejections, each.name, None)

    def _veto(self, uid: str, why: str | None, spare_failed: bool) -> None:
        if why:
            self._vetoes[uid] = why, spare_failed
        else:
            self._vetoes.pop(uid, None)
        self._show(Workload, uid, self.cluster.all(Workload).get(uid))

    def _mark_evicted(self, uid: str, deletion_deadline: float) -> None:
        pod = self.cluster.pods.get(uid)
        if pod and not pod.terminating:
            self._evicted[uid] = deletion_deadline
            self._show(Pod, uid, pod)

    def _charge(self, victim: Pod, until: float) -> None:
        if (pod := self.cluster.pods.get(victim.uid)) is None:
            return
        for budget in self.cluster.budgets_of(pod):
            charges = self._charges.setdefault(budget.key, _Charges(budget))
            charges.pods[pod.uid] = pod, until
            self._show(Budget, budget.key, charges.shown)

    def _drop_charges(self, which: Callable[[str, float], bool]) -> None:
        for key, charges in list(self._charges.items()):
            charges.pods = {uid: each for uid, each in charges.pods.items() if not which(uid, each[1])}
            self._show(Budget, key, charges.shown)


class _Charges:
    """Our evictions that one budget's status does not show yet."""

    def __init__(self, shown: Budget) -> None:
        self.shown = shown
        self.pods: dict[str, tuple[Pod, float]] = {}

    def laid_over(self, budget: Budget) -> Budget:
        """Return `budget` with our evictions charged to it, and forget those that it already counts."""
        self.shown = budget
        self.pods = {uid: each for uid, each in self.pods.items() if budget.after_evicting(each[0]) is not budget}
        for pod, _ in self.pods.values():
            budget = budget.after_evicting(pod)
        return budget


class _KindSink:
    def __init__(self, view: View, kind: Kind) -> None:
        self._view = view
        self._kind = kind

    def put(self, item: Json) -> None:
        self._view._put(self._kind, item)

    def remove(self, item: Json) -> None:
        self._view._in_turn(partial(self._view._show, self._kind.value_type, self._kind.identity(item), None))

    def sweep(self, seen: Set[str]) -> None:
        self._view._in_turn(partial(self._view._sweep, self._kind, seen))


class _PodSink(_KindSink):
    def put(self, item: Json) -> None:
        super().put(item)
        if rejected := rejection_in(item):
            self._view._in_turn(partial(self._view._remember, rejected))


class _NodeSink(_KindSink):
    def put(self, item: Json) -> None:
        if not self._view._node_versions.is_stale_event(item["metadata"]["name"], version_of(item)):
            self._view._put_node(item)

    def remove(self, item: Json) -> None:
        self._view._forget_node(item["metadata"]["name"])
        super().remove(item)

    def sweep(self, seen: Set[str]) -> None:
        for name in self._view.nodes.keys() - seen:
            self._view._forget_node(name)
        super().sweep(seen)
