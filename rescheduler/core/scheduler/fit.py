"""kube-scheduler's verdict on one pod: all its filters, and its rule for nominated pods."""

from collections.abc import Iterable
from dataclasses import replace

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.nodes import UNREACHABLE
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.resources import Resources, is_a_device_count, resource_label, without_device_counts
from rescheduler.core.model.wording import counted
from rescheduler.core.scheduler.filters import (
    dynamic_resources,
    node_resources_fit,
)
from rescheduler.core.scheduler.filters.interface import Filter, FilterInput, Refusal
from rescheduler.core.scheduler.profile import FILTERS
from rescheduler.core.scheduler.ties import nodes_in_question, own_node

NODE_STATES = LOST, NOT_READY, CORDONED = "lost", "not Ready", "cordoned"
NO_SUCH_NODE = "it is tied to a node that does not exist"
_FOR_DEVICES = dynamic_resources.FILTER.summary


def passing(filters: Iterable[Filter], given: FilterInput) -> NodeSet:
    """Return the nodes of `given.among` that pass all these filters."""
    nodes = given.among
    for each in filters:
        if result := each.check(given):
            nodes &= result.passing
    return nodes


class _Results:
    """The answers of all the filters for one pod."""

    def __init__(self, given: FilterInput) -> None:
        self.by_filter = [(each, result) for each in FILTERS if (result := each.check(given))]
        self._results = [result for _, result in self.by_filter]
        self.passing = self.curable = given.among
        for result in self._results:
            self.passing &= result.passing
            self.curable &= result.passing if result.curable is None else result.curable

    def refusals(self, state: NodeState) -> list[Refusal]:
        slot = state.slot
        return [each for result in self._results if not result.passing >> slot & 1 for each in result.refusals(state)]


class Fit:
    """Where a pending pod fits, and why not elsewhere. It is valid only until the cluster next changes."""

    def __init__(
        self, pod: Pod, cluster: Cluster, ignored_taint_key: str | None = None, among: NodeSet | None = None
    ) -> None:
        everyone = cluster.nodes.everyone
        self._given = FilterInput(pod, cluster, everyone if among is None else among & everyone, ignored_taint_key)
        self._alone = _Results(self._given)
        self._nominees = {
            name: nominees
            for name, pods in cluster.nominated.items()
            if (nominees := [each for each in pods.values() if _outranks(each, pod)])
        }

    def nodes(self) -> NodeSet:
        """Return the nodes where the pod fits now, allowing for the pods that are nominated for them."""
        nodes, index = self._alone.passing, self._given.cluster.nodes
        for state in index.states(nodes & index.named(self._nominees)) if self._nominees else ():
            if self._refusals_beside_nominees(state):
                nodes &= ~state.bit
        return nodes

    def anew(self, among: NodeSet) -> "Fit":
        """Return the same pod's fit on these nodes, on the cluster as it is now."""
        return Fit(self._given.pod, self._given.cluster, self._given.ignored_taint_key, among)

    def curable(self) -> NodeSet:
        """Return every node where the pod fits or evictions could make it fit, and perhaps some more."""
        return self._alone.curable

    def lacking_only_room(self) -> NodeSet:
        """Return the nodes that have no nominee, and that no filter but the one for resources refuses."""
        nodes = self._given.among & ~self._given.cluster.nodes.named(self._nominees)
        for each, result in self._alone.by_filter:
            if each is not node_resources_fit.FILTER:
                nodes &= result.passing
        return nodes

    def refusals(self, state: NodeState) -> list[Refusal]:
        """Return the reasons why the pod does not fit the node: none if it fits.

        As in the scheduler, a node must pass both without and with the pods that are nominated for it.
        """
        alone = self._alone.refusals(state)
        if state.name not in self._nominees:
            return alone
        beside = self._refusals_beside_nominees(state)
        known = {(each.filter, each.summary) for each in beside}
        return beside + [each for each in alone if (each.filter, each.summary) not in known]

    def summary(self) -> str:
        """Return one line like the scheduler's own: how many nodes fit, and how many fail for each cause."""
        pod, cluster, among, *_ = self._given
        among &= nodes_in_question(pod, cluster)
        causes, fitting = self.causes(among), self.nodes() & among & ~cluster.nodes.unreadable
        if not among and cluster.nodes:
            return NO_SUCH_NODE
        if node := own_node(pod, cluster):
            down = [
                state for state, nodes in out_of_service(cluster).items() if nodes & among & cluster.nodes.not_ready
            ]
            return f"it is tied to {node}" + (
                f": {', '.join(causes or down)}" if causes or down else ", and fits there"
            )
        counts = ", ".join(f"{nodes.bit_count()} {cause}" for cause, nodes in causes.items())
        return f"it fits {fitting.bit_count()} of {counted(among.bit_count(), 'node')}" + (counts and f": {counts}")

    def causes(self, among: NodeSet) -> dict[str, NodeSet]:
        """Return which of these nodes fail for each cause, commonest first, without asking each for its refusals."""
        pod, cluster, *_ = self._given
        down = self._out_of_service(among)
        among &= ~union(down.values())
        failing = {result.summary or each.summary: among & ~result.passing for each, result in self._alone.by_filter}
        del failing[node_resources_fit.FILTER.summary]
        for name, amount in pod.requests.items():
            short = among & ~cluster.nodes.with_room(Resources({name: amount}))
            failing[f"not enough {resource_label(name)}"] = short
            if (is_a_device_count(name) or name in cluster.served_by_dra) and _FOR_DEVICES in failing:
                failing[_FOR_DEVICES] &= ~short
        for each, result in self._alone.by_filter:
            if each is dynamic_resources.FILTER and each.if_incurable and result.curable is not None:
                failing[each.if_incurable] = failing[_FOR_DEVICES] & ~result.curable
                failing[_FOR_DEVICES] &= result.curable
        fitting = self.nodes() & among
        failing["promised to a nominated pod"] = self._alone.passing & among & ~fitting
        failing["has a pod that could not be read"] = fitting & cluster.nodes.unreadable
        ranked = sorted((failing | down).items(), key=lambda pair: (-pair[1].bit_count(), pair[0]))
        return {cause: nodes for cause, nodes in ranked if nodes}

    def incurable_causes(self) -> dict[str, int]:
        """Count the nodes in question that no eviction can cure, each under the first cause that rules it out."""
        pod, cluster, left, *_ = self._given
        left &= nodes_in_question(pod, cluster)
        causes = self._out_of_service(left)
        left &= ~union(causes.values())
        for each, result in self._alone.by_filter:
            if ruled_out := left & ~(result.passing if result.curable is None else result.curable):
                causes[result.summary or each.if_incurable or each.summary] = ruled_out
                left &= ~ruled_out
        return {cause: nodes.bit_count() for cause, nodes in causes.items() if nodes}

    def _out_of_service(self, among: NodeSet) -> dict[str, NodeSet]:
        """Return the nodes that are ruled out, by their state. The taint that says so is no cause of its own."""
        return {state: nodes & among & ~self.curable() for state, nodes in out_of_service(self._given.cluster).items()}

    def _refusals_beside_nominees(self, state: NodeState) -> list[Refusal]:
        cluster = self._given.cluster
        with cluster.trial():
            for nominee in self._nominees[state.name]:
                cluster.put(placed(_without_devices(nominee, state), state.name))
            nominees = frozenset(each.uid for each in self._nominees[state.name])
            return _Results(self._given._replace(among=state.bit, nominees=nominees)).refusals(state)


def out_of_service(cluster: Cluster) -> dict[str, NodeSet]:
    """Return the nodes that are lost, not Ready or cordoned, each under the first of those words that applies."""
    nodes, lost = cluster.nodes, cluster.nodes.tainted(UNREACHABLE)
    return {LOST: lost, NOT_READY: nodes.not_ready & ~lost, CORDONED: nodes.cordoned & ~nodes.not_ready & ~lost}


def _outranks(nominee: Pod, pod: Pod) -> bool:
    """True if the scheduler keeps the nominee's room from this pod: its priority is the same or higher."""
    return nominee.uid != pod.uid and nominee.spec.priority >= pod.spec.priority


def _without_devices(nominee: Pod, state: NodeState) -> Pod:
    """Return the nominee without its devices, since a nomination keeps none."""
    if not (nominee.spec.device_claims or state.node.by_dra):
        return nominee
    requests = {name: n for name, n in without_device_counts(nominee.requests).items() if name not in state.node.by_dra}
    return replace(nominee, spec=replace(nominee.spec, requests=Resources(requests), device_claims=()), resized=None)


def placed(pod: Pod, node: str) -> Pod:
    """Return the pod as it will be once it is bound to the node."""
    return replace(pod, node=node, nominated_node=None, unschedulable_since=None, marks=pod.marks | Mark.EXPECTED)
