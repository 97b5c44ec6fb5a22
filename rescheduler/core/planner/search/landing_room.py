"""An upper limit on what could land. It tells the search that a victim must be stranded without placing it."""

from collections.abc import Hashable, Sequence

from rescheduler.core.eviction.candidates import Candidate
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import Resources, size_of
from rescheduler.core.planner.search.fewest import Contribution
from rescheduler.core.plans.cost import weight_of
from rescheduler.core.scheduler.filters.interface import FilterInput
from rescheduler.core.scheduler.fit import Fit, passing
from rescheduler.core.scheduler.profile import NODE_LOCAL, shape_by

_BOUNDING = [each for each in NODE_LOCAL if not each.costly]
_shape_of = shape_by(_BOUNDING)


class LandingRoom:
    """The most that could land, however it were packed. Valid only while all victims are on the node that is held."""

    def __init__(self, cluster: Cluster, policy: Policy, held: NodeSet = 0) -> None:
        """No landing is promised on a node that is `held` for another pod."""
        self._cluster, self._policy = cluster, policy
        self._usable = usable_nodes(cluster) & ~held
        self._places: dict[tuple[str, int], int] = {}
        self._nodes: dict[Hashable, tuple[object, NodeSet]] = {}
        self._curable: dict[Hashable, tuple[object, NodeSet]] = {}
        self._by_likeness: dict[int, NodeSet] = {}
        self._by_requests: dict[Resources, tuple[NodeSet, dict[str, Contribution]]] = {}
        self._copies: dict[Resources, int] = {}  # how many pods with these requests there is room for
        self._largest: dict[str, int] = {}

    def largest(self, resource: str) -> int:
        """Return the most that any node has free. No pod that requests more can land."""
        if resource not in self._largest:
            self._largest[resource] = self._cluster.nodes.most_free(resource, self._usable)
        return self._largest[resource]

    def places(self, resource: str, amount: int) -> int:
        """Return how many pods that request at least this much there is room for. Exact only below --max-victims."""
        if (resource, amount) not in self._places:
            nodes = self._cluster.nodes.with_room(Resources({resource: amount})) & self._usable
            count = nodes.bit_count()
            if count < self._policy.max_victims:
                count = sum(state.free[resource] // amount for state in self._cluster.nodes.states(nodes))
            self._places[resource, amount] = count
        return self._places[resource, amount]

    def for_requests(self, requests: Resources) -> tuple[NodeSet, dict[str, Contribution]]:
        """Return the nodes that have room for these requests, and what a pod with them gives of each resource."""
        if (known := self._by_requests.get(requests)) is None:
            weight = weight_of(size_of(requests))
            parts = {name: Contribution(each, 0, self.places(name, each), weight) for name, each in requests.items()}
            nodes = self._cluster.nodes.with_room(requests) & self._usable
            known = self._by_requests[requests] = nodes, parts
        return known

    def too_many(self, pods: Sequence[Pod]) -> int:
        """Return how many cannot land of the pods that are as large as the last one in every resource."""
        requests = pods[-1].spec.requests
        nodes, _ = self.for_requests(requests)
        if nodes.bit_count() >= len(pods):
            return 0
        if requests not in self._copies:
            states = self._cluster.nodes.states(nodes)
            self._copies[requests] = sum(min(s.free[name] // each for name, each in requests.items()) for s in states)
        as_large = sum(all(pod.spec.requests.get(name, 0) >= each for name, each in requests.items()) for pod in pods)
        return max(0, as_large - self._copies[requests])

    def nodes_for(self, victim: Candidate) -> NodeSet:
        """Return every node where its replacement could go, by the filters that the plan itself cannot change."""
        if victim.likeness not in self._by_likeness:
            self._by_likeness[victim.likeness] = self._nodes_taking(replacement_of(victim.pod, self._cluster))
        return self._by_likeness[victim.likeness]

    def could_take(self, victim: Candidate) -> NodeSet:
        """Return every node where its replacement could go once other pods have left."""
        replacement = replacement_of(victim.pod, self._cluster)
        if (key := _shape_of(replacement)) not in self._curable:
            fit = Fit(replacement, self._cluster, self._policy.taint_key, self._usable)
            self._curable[key] = replacement, fit.curable()
        return self._curable[key][1]

    def _nodes_taking(self, replacement: Pod) -> NodeSet:
        key = _shape_of(replacement)
        if key not in self._nodes:
            given = FilterInput(replacement, self._cluster, self._usable, self._policy.taint_key)
            self._nodes[key] = replacement, passing(_BOUNDING, given)  # the pod is kept, as its shape requires
        return self._nodes[key][1]
