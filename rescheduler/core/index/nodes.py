"""The nodes, each with its pods and its free room."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from rescheduler.core.index.node_sets import NodeGroups, NodesByAmount, NodesByLabel, NodeSet, slots_in, union
from rescheduler.core.index.tallies import Tallies, Tally
from rescheduler.core.model.nodes import Node, Taint
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.resources import Resources
from rescheduler.core.model.selectors import NodeSelector, NodeTerm, Operator, Requirement

_FEW = 100


class NodeState:
    """A node with its pods and its free room. `slot` is the position of its bit in a `NodeSet`."""

    __slots__ = ("claims", "derived", "free", "name", "node", "pods", "slot", "unset_cpu", "unset_memory")

    def __init__(self, node: Node, slot: int) -> None:
        self.node = node
        self.name = node.name
        self.slot = slot
        self.pods: dict[str, Pod] = {}  # by uid, terminating ones too
        self.free: dict[str, int] = dict(node.allocatable)  # negative on an overfull node
        self.claims = 0  # how many claims its pods name, counting repeats
        self.unset_cpu = self.unset_memory = 0
        self.derived: object = None  # the planner's cache for this node; cleared when its pods change

    @property
    def bit(self) -> NodeSet:
        """The set that holds only this node."""
        return 1 << self.slot


class NodeIndex:
    """Every node's `NodeState` by name, and sets of nodes by label, taint and free room.

    Iterating over it yields the states. Only `Cluster` changes it.
    """

    def __init__(self) -> None:
        self._by_name: dict[str, NodeState] = {}
        self._by_slot: dict[int, NodeState] = {}
        self._by_free: dict[str, NodesByAmount] = {}
        self._reloaded: set[int] = set()  # slots whose free room has changed since `_by_free` was updated
        self._with_room: dict[Resources, NodeSet] = {}  # a cache, emptied by any change
        self._in_order: list[NodeState] = []  # by name; a cache, emptied when a node comes or goes
        self.everyone: NodeSet = 0
        self.cordoned: NodeSet = 0
        self.not_ready: NodeSet = 0
        self.deleting: NodeSet = 0
        self.under_pressure: NodeSet = 0
        self.unreadable: NodeSet = 0  # holding a pod that could not be parsed
        self.by_label = NodesByLabel()
        self.by_feature: NodeGroups[str] = NodeGroups()
        self.by_taint: NodeGroups[Taint] = NodeGroups()
        self.tallies = Tallies()

    def __getitem__(self, name: str) -> NodeState:
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __len__(self) -> int:
        return len(self._by_name)

    def __iter__(self) -> Iterator[NodeState]:
        return iter(self._by_name.values())

    def get(self, name: str | None) -> NodeState | None:
        return None if name is None else self._by_name.get(name)

    def states(self, nodes: NodeSet) -> Iterator[NodeState]:
        """Return the states of the nodes in a set, in no meaningful order."""
        return map(self._by_slot.__getitem__, slots_in(nodes))

    def any_of(self, nodes: NodeSet) -> NodeState:
        return self._by_slot[nodes.bit_length() - 1]

    def by_name(self, nodes: NodeSet, start: int = 0) -> Iterator[NodeState]:
        """Yield the states of the nodes in a set by name, going round all nodes once from the one at `start`."""
        if nodes.bit_count() <= _FEW and not start:
            return iter(sorted(self.states(nodes), key=attrgetter("name")))
        self._in_order = self._in_order or sorted(self, key=attrgetter("name"))
        start %= len(self._in_order)
        return (state for state in self._in_order[start:] + self._in_order[:start] if nodes >> state.slot & 1)

    def named(self, names: Iterable[str | None]) -> NodeSet:
        """Return the set of nodes with these names. Unknown names and None are ignored."""
        return union(1 << state.slot for state in map(self.get, names) if state)

    def tally_of(self, pods: Iterable[Pod]) -> Tally:
        return Tally(state.slot for pod in pods if (state := self.get(pod.node)))

    def tainted(self, *keys: str) -> NodeSet:
        """Return the nodes that have a taint with any of these keys."""
        return union(nodes for taint, nodes in self.by_taint.items() if taint.key in keys)

    def meeting(self, requirements: Iterable[Requirement]) -> NodeSet:
        """Return the nodes whose labels meet all the requirements."""
        nodes = self.everyone
        for requirement in requirements:
            nodes &= self.by_label.accepted_by(requirement, self.everyone)
        return nodes

    def matching_term(self, term: NodeTerm) -> NodeSet:
        nodes = self.meeting(term.labels) if term.labels or term.names else 0
        for requirement in term.names:
            named = self.named(requirement.values)
            nodes &= named if requirement.operator is Operator.IN else ~named
        return nodes

    def selected_by(self, selector: NodeSelector | None) -> NodeSet:
        """Return the nodes that match any term of a node selector, or all nodes if there is no selector."""
        return self.everyone if selector is None else union(map(self.matching_term, selector))

    def domain_of(self, state: NodeState, key: str) -> NodeSet:
        """Return the nodes that share this node's value of a label, or none if it lacks the label."""
        value = state.node.labels.get(key)
        return 0 if value is None else self.by_label.domains(key)[value]

    def with_room(self, requests: Resources) -> NodeSet:
        """Return the nodes that have enough free of every requested resource."""
        if (nodes := self._with_room.get(requests)) is None:
            nodes = self.everyone
            for name, amount in requests.items():
                nodes &= self._by_amount(name).at_least(amount)
            self._with_room[requests] = nodes
        return nodes

    def most_free(self, resource: str, nodes: NodeSet) -> int:
        """Return the largest free amount of a resource on any one of these nodes."""
        return self._by_amount(resource).most(nodes)

    def _by_amount(self, resource: str) -> NodesByAmount:
        if self._reloaded:
            for slot in self._reloaded:
                state = self._by_slot.get(slot)
                for name, index in self._by_free.items():
                    index.update(slot, state.free.get(name, 0) if state else 0)
            self._reloaded.clear()
        if resource not in self._by_free:
            self._by_free[resource] = NodesByAmount({state.slot: state.free.get(resource, 0) for state in self})
        return self._by_free[resource]

    def add(self, node: Node, pods: Iterable[Pod]) -> None:
        lowest_unused = (~self.everyone & (self.everyone + 1)).bit_length() - 1
        state = self._by_name[node.name] = self._by_slot[lowest_unused] = NodeState(node, lowest_unused)
        self._toggle(state)
        for pod in pods:
            self.load(state, pod, 1)

    def remove(self, name: str) -> NodeState:
        state = self._by_name.pop(name)
        del self._by_slot[state.slot]
        self._toggle(state)
        self.unreadable &= ~state.bit
        for pod in state.pods.values() if self.tallies.kept else ():
            self.tallies.count(pod, state.slot, -1)
        return state

    def _toggle(self, state: NodeState) -> None:
        node, bit = state.node, state.bit
        self.everyone ^= bit
        self._in_order = []
        self.cordoned ^= bit * node.cordoned
        self.not_ready ^= bit * (not node.ready)
        self.deleting ^= bit * node.deleting
        self.under_pressure ^= bit * node.under_pressure
        self.by_label.toggle(node.labels, bit)
        for taint in set(node.taints):
            self.by_taint.toggle(taint, bit)
        for feature in node.declared_features:
            self.by_feature.toggle(feature, bit)
        self._touch(state)

    def load(self, state: NodeState, pod: Pod, sign: int) -> None:
        """Add the pod to the node if `sign` is 1, or take it off if it is -1."""
        if sign > 0:
            state.pods[pod.uid] = pod
        else:
            del state.pods[pod.uid]
        free, spec = state.free, pod.spec
        for name, amount in (pod.resized or spec.requests).items():
            free[name] = free.get(name, 0) - sign * amount
        state.claims += sign * (len(spec.claims) + len(spec.ephemeral_volumes))
        state.unset_cpu += sign * spec.unset_cpu
        state.unset_memory += sign * spec.unset_memory
        if self.tallies.kept:
            self.tallies.count(pod, state.slot, sign)
        if pod.marks is not Mark.NONE and Mark.UNREADABLE in pod.marks:
            remains = any(Mark.UNREADABLE in other.marks for other in state.pods.values())
            self.unreadable = self.unreadable | state.bit if remains else self.unreadable & ~state.bit
        self._touch(state)

    def _touch(self, state: NodeState) -> None:
        state.derived = None
        self._reloaded.add(state.slot)
        self._with_room.clear()
