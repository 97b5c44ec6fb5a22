"""One index of everything the planner reads, kept current one object at a time.

A snapshot and a live cache are the same thing: `put` and `remove` are all that a file reader or a watch needs.
What-ifs use `trial`, which undoes its changes, so nothing is ever copied or rebuilt for a plan.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from rescheduler.core.index.device_counts import counted_node, counted_pod, extended_resources
from rescheduler.core.index.devices import DeviceIndex
from rescheduler.core.index.labels import Groups, PodsByLabel, SelectorIndex, TermIndex
from rescheduler.core.index.nodes import NodeIndex
from rescheduler.core.index.pending import PendingBySpec
from rescheduler.core.model.admission import Answer, LimitRange, MutatingWebhooks, Service, ValidatingWebhooks
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.devices import ClaimTemplate, DeviceClaim, DeviceClass, ResourceSlice
from rescheduler.core.model.frozen import FrozenMap, Labels
from rescheduler.core.model.nodes import Namespace, Node
from rescheduler.core.model.pods import Mark, Owner, Pod, PriorityClass, Rejections
from rescheduler.core.model.resources import ONE_POD
from rescheduler.core.model.storage import (
    AttachLimits,
    Attachment,
    StorageCapacity,
    StorageClass,
    StorageDriver,
    Volume,
    VolumeClaim,
)
from rescheduler.core.model.workloads import Autoscaler, Quota, Workload

Value = (
    Pod | Node | Budget | Namespace | PriorityClass | Workload | Autoscaler | Quota
    | VolumeClaim | Volume | StorageClass | AttachLimits | Attachment | StorageDriver | StorageCapacity
    | LimitRange | ValidatingWebhooks | MutatingWebhooks | Service | Answer | Rejections
    | ResourceSlice | DeviceClass | DeviceClaim | ClaimTemplate
)  # fmt: skip
V = TypeVar("V", bound=Value)
_Change = tuple[type[Value], str, Value | None]  # with the value that was there before
NEWEST_MINOR_VERSION = 37  # that is modelled
ASSUMED_MINOR_VERSION = 34  # where nothing tells: the newest that the model is run against
_MOST_OWNERS = 8  # ownerReferences can form a loop


def identity(value: Value) -> str:
    """Return the key under which the cluster stores a value.

    That is the uid for a pod or workload, since their names are reused. For the rest it is `namespace/name`, or the
    name alone if there is no namespace.
    """
    if isinstance(value, Pod | Workload):
        return value.uid
    namespace = getattr(value, "namespace", None)
    return value.name if namespace is None else f"{namespace}/{value.name}"


class Cluster:
    """Every object that the planner reads, and the indexes over them. Change it only by `put` and `remove`."""

    def __init__(self, values: Iterable[Value] = (), minor_version: int = ASSUMED_MINOR_VERSION) -> None:
        self.minor_version = minor_version  # of the control plane: a few filters differ by release
        self._values: dict[type, dict[str, Any]] = {kind: {} for kind in Value.__args__}
        self._undo: list[_Change] | None = None
        self.on_unknown_node: Groups[str, Pod] = Groups()  # bound to a node that we have not seen
        self._budgets: dict[str, SelectorIndex[str]] = {}  # by namespace
        self.pods: Mapping[str, Pod] = self._values[Pod]
        self.nodes = NodeIndex()
        self.pending: dict[str, Pod] = {}  # without a node
        self.pending_by_spec = PendingBySpec()
        self.terminating: dict[str, Pod] = {}  # only those that have a node
        self.devices = DeviceIndex(self.nodes, self.pods)
        self.served_by_dra: Mapping[str, DeviceClass] = {}  # by the name of an extended resource
        self.troubled: dict[str, Pod] = {}  # those whose kubelet reports a container that is not running
        self.troubled_by_owner: Groups[str, Pod] = Groups()
        self.rejections: Groups[str, Rejections] = Groups()  # by the owner's uid
        self.nominated: Groups[str, Pod] = Groups()  # by node
        self.by_owner: Groups[str, Pod] = Groups()  # by the owner's uid, pending ones too
        self.by_group: Groups[str, Pod] = Groups()  # by the group's key, likewise
        self.children: Groups[str, Workload] = Groups()  # by the owner's uid, as a Deployment's ReplicaSets
        self.priorities: Counter[int] = Counter()  # of bound pods, but for placeholders that take no room
        self.by_label = PodsByLabel()
        self.by_claim: Groups[str, Pod] = Groups()
        self.by_port: Groups[int, Pod] = Groups()
        self.anti_affinity = TermIndex()
        self.preferences = TermIndex()
        self.attachments: Groups[str, Attachment] = Groups()  # by node
        self.detaching: dict[str, Attachment] = {}
        self.unclaimed: Groups[str, Volume] = Groups()  # by storage class
        self.quotas: Groups[str, Quota] = Groups()  # by namespace, as is the next
        self.limit_ranges: Groups[str, LimitRange] = Groups()
        self.with_driver: Groups[str, AttachLimits] = Groups()  # by the name of a CSI driver
        for value in values:
            self.put(value)

    def all(self, kind: type[V]) -> Mapping[str, V]:
        """Return every value of a kind, keyed by `identity`."""
        return self._values[kind]

    def put(self, value: Value) -> bool:
        """Add or replace a value. Return False if that changed nothing that we read.

        A pod or a node is stored with its devices counted.
        """
        if type(value) is Pod:
            return self._set(Pod, value.uid, self.counted(value) if value.spec.device_claims else value)
        if type(value) is Node and (value.by_dra or self.devices.roaming or value.name in self.devices.local):
            return self._put_with_devices(value)
        return self._change(type(value), identity(value), value)

    def counted(self, pod: Pod) -> Pod:
        """Return the pod with the devices of its claims in its requests."""
        state, values = self.nodes.get(pod.node), self._values
        pools = self.devices.pools_on(state) if state and pod.made_claims else None
        return counted_pod(pod, values[DeviceClaim], values[ClaimTemplate], values[DeviceClass], pools)

    def remove(self, kind: type[Value], key: str) -> bool:
        """Remove the value with this `identity`. Return False if there was none."""
        return self._set(Pod, key, None) if kind is Pod else self._change(kind, key, None)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, on exit, whatever was put or removed inside.

        Trials nest. Watch events must wait until the outermost has ended, or they would be undone too.
        """
        outer = self._undo
        changes: list[_Change] = []
        self._undo = changes
        try:
            yield
        finally:
            self._undo = None
            for kind, key, before in reversed(changes):
                self._set(kind, key, before)
            self._undo = outer

    @contextmanager
    def attempt(self) -> Iterator[Callable[[], None]]:
        """Open a trial inside another. Calling what it yields keeps the changes so far, until the outer one ends."""
        outer = self._undo
        assert outer is not None
        with self.trial():
            changes = self._undo
            assert changes is not None

            def keep() -> None:
                outer.extend(changes)
                changes.clear()

            yield keep

    def budgets_of(self, pod: Pod) -> list[Budget]:
        index = self._budgets.get(pod.namespace)
        keys = () if index is None else index.selecting(pod.labels)
        return [self._values[Budget][key] for key in sorted(keys)] if keys else []

    def namespace_labels(self, name: str) -> Labels:
        """Return a namespace's labels. One that we have not seen gets the name label that every namespace has."""
        known = self.all(Namespace).get(name)
        return known.labels if known else FrozenMap({"kubernetes.io/metadata.name": name})

    def owners_of(self, pod: Pod) -> list[Workload]:
        """Return the pod's chain of owners as far as we know it, nearest first: a ReplicaSet, then its Deployment."""
        chain: list[Workload] = []
        owner = pod.owner
        while owner and len(chain) < _MOST_OWNERS and (workload := self._values[Workload].get(owner.uid)):
            chain.append(workload)
            owner = workload.owner
        return chain

    def top_owner(self, pod: Pod) -> Owner | None:
        """Return the reference to the pod's topmost owner, such as a Deployment, even if we lack that object."""
        owner = pod.owner
        for workload in self.owners_of(pod):
            owner = workload.owner or owner
        return owner

    def _put_with_devices(self, node: Node) -> bool:
        """Store a node with its devices counted. Its labels go first, since they can decide which devices reach it."""
        before = self._values[Node].get(node.name)
        if before is None or before.labels != node.labels:
            self._set(Node, node.name, node)
        pools, classes = self.devices.pools_on(self.nodes[node.name]), self._values[DeviceClass].values()
        self._set(Node, node.name, counted := counted_node(node, pools, classes, self.served_by_dra))
        if before is None or before.labels != node.labels:
            self._count_again(self.nodes[node.name].pods.values())
        return counted != before

    def _change(self, kind: type[Value], key: str, value: Value | None) -> bool:
        """Store a value, and count again the devices of the nodes and pods that depend on it."""
        before = self._values[kind].get(key)
        if not self._set(kind, key, value):
            return False
        if kind in (DeviceClaim, ClaimTemplate):
            self._count_again(self.devices.users.members(key))
        elif kind in (ResourceSlice, DeviceClass):
            homes = {getattr(each, "node", None) for each in (before, value) if each}
            for state in list(self.nodes) if None in homes else filter(None, map(self.nodes.get, homes)):
                self.put(state.node)
                self._count_again(self.nodes[state.name].pods.values())
        return True

    def _count_again(self, pods: Iterable[Pod]) -> None:
        for pod in [each for each in pods if each.spec.device_claims]:
            self.put(pod)

    def _set(self, kind: type[Value], key: str, value: Value | None) -> bool:
        values = self._values[kind]
        before = values.get(key)
        if before is value or (before is not None and before == value):
            return False
        if self._undo is not None:
            self._undo.append((kind, key, before))
        if before is not None:
            self._index(key, before, present=False)
        if value is None:
            del values[key]
        else:
            values[key] = value
            self._index(key, value, present=True)
        return True

    def _index(self, key: str, value: Value, present: bool) -> None:
        if type(value) is Pod:
            self._index_pod(value, present)
        elif isinstance(value, Node):
            if present:
                self.nodes.add(value, self.on_unknown_node.pop(key, {}).values())
            self.devices.outdate_node(key)
            if not present and (pods := self.nodes.remove(key).pods):
                self.on_unknown_node[key] = pods
        elif isinstance(value, Budget):
            index = self._budgets.setdefault(value.namespace, SelectorIndex())
            (index.add if present else index.discard)(key, value.selector)
            if not index:
                del self._budgets[value.namespace]
        elif isinstance(value, Attachment):
            self.attachments.set_member(value.node, key, value, present)
            if value.deleting:
                _set_entry(self.detaching, key, value, present)
        elif isinstance(value, Workload) and value.owner:
            self.children.set_member(value.owner.uid, key, value, present)
        elif isinstance(value, Quota):
            self.quotas.set_member(value.namespace, key, value, present)
        elif isinstance(value, LimitRange):
            self.limit_ranges.set_member(value.namespace, key, value, present)
        elif isinstance(value, Rejections):
            self.rejections.set_member(value.owner_uid, key, value, present)
        elif isinstance(value, AttachLimits):
            for driver in value.installed:
                self.with_driver.set_member(driver, key, value, present)
        elif isinstance(value, Volume):
            self.unclaimed.set_member(value.storage_class, key, value, present and value.available)
        elif isinstance(value, DeviceClaim):
            self.devices.index_claim(value, present)
        elif isinstance(value, ResourceSlice):
            self.devices.index_slice(value, present)
        elif isinstance(value, DeviceClass):
            classes = (each for each in self._values[DeviceClass].values() if present or each is not value)
            self.served_by_dra = extended_resources(classes, self.minor_version)
            self.devices.outdate_all()

    def _index_pod(self, pod: Pod, present: bool) -> None:
        uid, spec = pod.uid, pod.spec
        if pod.owner:
            self.by_owner.set_member(pod.owner.uid, uid, pod, present)
        if pod.group:
            self.by_group.set_member(pod.group.key, uid, pod, present)
        if spec.device_claims or uid in self.devices.by_holder or pod.made_claims:
            self.devices.index_pod(pod, present)
        if pod.node is None:
            _set_entry(self.pending, uid, pod, present)
            self.pending_by_spec.set_member(pod, present)
            if pod.nominated_node:
                self.nominated.set_member(pod.nominated_node, uid, pod, present)
            return
        if state := self.nodes.get(pod.node):
            self.nodes.load(state, pod, 1 if present else -1)
        else:
            self.on_unknown_node.set_member(pod.node, uid, pod, present)
        if spec.requests != ONE_POD or Mark.PLACEHOLDER not in pod.marks:
            self.priorities[spec.priority] += 1 if present else -1
        (self.by_label.add if present else self.by_label.discard)(pod)
        if pod.deletion_deadline is not None:
            _set_entry(self.terminating, uid, pod, present)
        if pod.trouble and pod.trouble.waiting:
            _set_entry(self.troubled, uid, pod, present)
            self.troubled_by_owner.set_member(pod.owner.uid if pod.owner else uid, uid, pod, present)
        if spec.claims or spec.ephemeral_volumes:
            for name in pod.claim_names:
                self.by_claim.set_member(f"{pod.namespace}/{name}", uid, pod, present)
        for port in spec.host_ports:
            self.by_port.set_member(port.port, uid, pod, present)
        if spec.anti_affinity:
            self.anti_affinity.set_member(pod, ((term, 0) for term in spec.anti_affinity), present)
        if spec.affinity or spec.preferred_pods:
            self.preferences.set_member(pod, (*((term, 1) for term in spec.affinity), *spec.preferred_pods), present)


def _set_entry(values: dict[str, V], key: str, value: V, present: bool) -> None:
    if present:
        values[key] = value
    else:
        del values[key]
