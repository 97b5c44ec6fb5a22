"""Devices by node, the claims that have them, and which answers about a node a change has outdated."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

from rescheduler.core.index.labels import Groups
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeIndex, NodeState
from rescheduler.core.model.devices import Device, DeviceClaim, Reach, ResourceSlice
from rescheduler.core.model.pods import Pod

_MOST_ANSWERS = 256  # kinds of request


class Offered(NamedTuple):
    """A device as one node sees it."""

    key: str  # `driver/pool/name`
    pool: str
    device: Device
    counters_in: str  # its slice if that has counters, as in 1.34, and otherwise its pool


class Pools(NamedTuple):
    """The newest generation of every pool that reaches one node."""

    devices: list[Offered]  # in the order in which the scheduler tries those of one slice
    beyond: list[Offered]  # out of its reach, but they may draw on the same counters
    counters: dict[str, dict[str, Fraction]]  # by `Offered.counters_in` and `set/counter`
    incomplete: set[str]  # by the slices that reach the node
    spread: set[str]  # of those, the ones that are complete with their slices for other nodes
    invalid: set[str]  # a device's name is there twice


@dataclass(slots=True)
class Answers:
    """What has been worked out for one kind of request, node by node."""

    surveyed: NodeSet = 0  # whose slices have been looked at since they last changed
    solved: NodeSet = 0  # whose claims have been, too
    suitable: NodeSet = 0  # it would fit if every device were free
    failing: NodeSet = 0  # the scheduler would fail on it there, or we cannot tell
    passing: NodeSet = 0
    surveys: dict[str, Any] = field(default_factory=dict)  # by node


class DeviceIndex:
    """Only `Cluster` changes it."""

    def __init__(self, nodes: NodeIndex, pods: Mapping[str, Pod]) -> None:
        self.local: Groups[str, ResourceSlice] = Groups()  # by node
        self.roaming: dict[str, ResourceSlice] = {}  # whose devices may reach several nodes
        self.by_holder: Groups[str, DeviceClaim] = Groups()  # by a pod's UID
        self.users: Groups[str, Pod] = Groups()  # by the key of each claim and template that they name
        self._by_device: Groups[str, DeviceClaim] = Groups()
        self._home: Groups[str, ResourceSlice] = Groups()  # by pool
        self._nodes, self._pods = nodes, pods
        self._pools: dict[str, Pools] = {}  # by node; a cache, as is the next
        self._answers: OrderedDict[Hashable, Answers] = OrderedDict()

    def answers_for(self, key: Hashable) -> Answers:
        if (answers := self._answers.get(key)) is None:
            answers = self._answers[key] = Answers()
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.popitem(last=False)
        return answers

    def pools_on(self, state: NodeState) -> Pools:
        if (pools := self._pools.get(state.name)) is None:
            slices = [*self.local.members(state.name), *self.roaming.values()]
            pools = self._pools[state.name] = self._gathered(sorted(slices, key=lambda each: each.name), state)
        return pools

    def claims_on(self, device: str) -> list[DeviceClaim]:
        """Return the claims that have the device, or a share of it, and are in use."""
        claims = self._by_device.get(device)
        return [claim for claim in claims.values() if self.is_in_use(claim)] if claims else []

    def holders_of(self, claim: DeviceClaim) -> list[Pod]:
        pods = filter(None, map(self._pods.get, claim.holders))
        return [pod for pod in pods if pod.node or not claim.is_expected]

    def is_in_use(self, claim: DeviceClaim) -> bool:
        """True if it is allocated, and stays so. A claim is released once the last of its pods is gone."""
        return claim.allocated is not None and (claim.is_pinned or bool(self.holders_of(claim)))

    def index_slice(self, each: ResourceSlice, present: bool) -> None:
        self._home.set_member(each.pool, each.name, each, present)
        if each.node:
            self.local.set_member(each.node, each.name, each, present)
        elif present:
            self.roaming[each.name] = each
        else:
            del self.roaming[each.name]
        homes = {each.node, *(other.node for other in self._home.members(each.pool))}
        if None in homes:
            self.outdate_all()
        for name in filter(None, homes):
            self.outdate_node(name)

    def index_claim(self, claim: DeviceClaim, present: bool) -> None:
        for uid in claim.holders:
            self.by_holder.set_member(uid, claim.key, claim, present)
        for device in {each.device for each in claim.allocated or () if not each.is_admin}:
            self._by_device.set_member(device, claim.key, claim, present)
        self._outdate_the_use_of(claim)

    def index_pod(self, pod: Pod, present: bool) -> None:
        for name in names_used_by(pod):
            self.users.set_member(f"{pod.namespace}/{name}", pod.uid, pod, present)
        for claim in self.by_holder.members(pod.uid):
            self._outdate_the_use_of(claim)

    def outdate_node(self, name: str) -> None:
        """Forget what the node offers. Call it while the node is in the index."""
        self._pools.pop(name, None)
        others = ~self._nodes.named([name])
        for answers in self._answers.values():
            answers.surveyed &= others
            answers.solved &= others
            answers.surveys.pop(name, None)

    def outdate_all(self) -> None:
        self._pools.clear()
        self._answers.clear()

    def _outdate_the_use_of(self, claim: DeviceClaim) -> None:
        if not (self._answers and claim.allocated):
            return
        pools = {each.device.rpartition("/")[0] for each in claim.allocated}
        homes = {each.node for pool in pools for each in self._home.members(pool)}
        others = 0 if None in homes else ~self._nodes.named(homes)
        for answers in self._answers.values():
            answers.solved &= others

    def _gathered(self, slices: Iterable[ResourceSlice], state: NodeState) -> Pools:
        by_pool: dict[str, list[ResourceSlice]] = {}
        for each in slices:
            if not each.devices or any(self._reaches(device.reach, state) for device in each.devices):
                by_pool.setdefault(each.pool, []).append(each)
        pools = Pools([], [], {}, set(), set(), set())
        for pool, members in sorted(by_pool.items()):
            newest = max(each.generation for each in members)
            members = [each for each in members if each.generation == newest]
            everywhere = [each for each in self._home.members(pool) if each.generation >= newest]
            devices = [device for each in members for device in each.devices]
            if devices and len(members) != members[0].slices_in_pool:
                pools.incomplete.add(pool)
                if len(everywhere) == members[0].slices_in_pool and all(e.generation == newest for e in everywhere):
                    pools.spread.add(pool)
            if len({device.name for device in devices}) < len(devices):
                pools.invalid.add(pool)
            for each in sorted((e for e in everywhere if e.generation == newest), key=lambda e: e.name):
                self._offer(each, state, pools)
        return pools

    def _offer(self, each: ResourceSlice, state: NodeState, pools: Pools) -> None:
        counters_in = each.name if each.counters and each.devices else each.pool
        if each.counters:
            pools.counters.setdefault(counters_in, {}).update(each.counters)
        for device in each.devices:
            if (is_reached := self._reaches(device.reach, state)) or device.counters:
                offered = Offered(f"{each.pool}/{device.name}", each.pool, device, counters_in)
                (pools.devices if is_reached else pools.beyond).append(offered)

    def _reaches(self, reach: Reach, state: NodeState) -> bool:
        return reach.node == state.name if reach.node else bool(self._nodes.selected_by(reach.selector) & state.bit)


def names_used_by(pod: Pod) -> set[str]:
    """Return the names of the pod's claims and templates."""
    named = (name for entry in pod.spec.device_claims for name in (entry.claim, entry.template))
    return {*filter(None, named), *pod.made_claims.values()}
