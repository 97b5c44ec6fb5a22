"""What a filter is given, and what it answers: the pod fits, evicting these pods could cure it, or nothing can."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.pods import Pod, PodSpec


class Demand(NamedTuple):
    """What evictions must free to cure a refusal: `amount` in all, and how much of it each pod would free.

    Freeing that much is always necessary, and `freed_by` leaves out no pod that could help. It may not be enough (two
    pods can share a volume), so the planner asks the filters again before it believes a plan.
    """

    amount: int
    freed_by: list[tuple[Pod, int]]

    @staticmethod
    def all_of(pods: Iterable[Pod]) -> "Demand":
        """Return the demand that every one of these pods goes."""
        freed_by = [(pod, 1) for pod in {pod.uid: pod for pod in pods}.values()]
        return Demand(len(freed_by), freed_by)


class Refusal(NamedTuple):
    """One reason why a filter refuses a node. Neither text names a pod, so both may be shown in any namespace."""

    filter: str
    summary: str  # the same on every node that is refused for this cause
    detail: str
    demand: Demand | None = None  # None: no eviction can cure it
    resource: str | None = None
    is_for_devices: bool = False  # through DRA, for which the scheduler never preempts


class FilterInput(NamedTuple):
    """The pod to place, and the nodes to answer for."""

    pod: Pod
    cluster: Cluster
    among: NodeSet  # a filter need not be right about other nodes
    ignored_taint_key: str | None
    nominees: frozenset[str] = frozenset()  # uids of the pods that are on a node only because they are nominated for it


class FilterResult(NamedTuple):
    """One filter's answer for all nodes at once."""

    passing: NodeSet
    refusals: Callable[[NodeState], Iterable[Refusal]]  # asked only about a node that does not pass
    curable: NodeSet | None = None  # where evictions might make it pass. None: only where it passes already
    summary: str | None = None  # in place of the filter's own


WHOLE_CLUSTER = ""
"""In place of a topology key: every node."""


@dataclass(frozen=True, slots=True)
class Filter:
    """One of kube-scheduler's filters, with the traits that the planner's short cuts rely on.

    The defaults describe a filter that reads only a pod's spec and the node in question. A trait that is wrongly left
    out would make the search skip good plans, so tests/core/scheduler/filters/test_traits.py checks each declaration.
    """

    summary: str  # what a node that it refuses is counted under: "3 untolerated taint"
    check: Callable[[FilterInput], FilterResult | None]  # None: no objection to any node

    if_incurable: str | None = None  # in place of `summary`, for a node that no eviction could open

    alike_by: Callable[[Pod], Hashable] | None = None
    """What it reads of a pod besides the spec. Pods with the same spec and the same value get the same result."""

    across_nodes: Callable[[PodSpec], object] | None = None
    """Set if taking a pod off one node can change the result on another. True for the specs that cause this."""

    conflict_keys: Callable[[Pod, Pod, Cluster], Iterable[str]] | None = None
    """Given a pod and another: the topology keys in whose domain placing the other counts against the pod."""

    helped_by: Callable[[Pod, Pod, Cluster], bool] | None = None
    """Given a pod and another: whether placing the other can open a node to the pod."""

    reserve: Callable[[Pod, str, Cluster], None] | None = None
    """Takes what a pod gets as it is bound to a node in a forecast, so that no later pod counts on the same."""

    release: Callable[[Pod, Cluster], None] | None = None
    """Gives back what a pod that has been taken off its node had, where that does not follow from its absence."""

    costly: bool = False  # too slow to run when working out a lower bound


def by_labels(pod: Pod) -> Hashable:
    """`alike_by` for a filter that matches selectors against the pod."""
    return pod.namespace, pod.labels


def by_claims(pod: Pod) -> Hashable:
    """`alike_by` for a filter that looks up the pod's claims. An ephemeral volume's claim is named after its pod."""
    return (pod.namespace, pod.claim_names) if pod.spec.claims or pod.spec.ephemeral_volumes else None


def by_device_claims(pod: Pod) -> Hashable:
    """`alike_by` for a filter that looks up the pod's ResourceClaims."""
    return (pod.namespace, pod.made_claims) if pod.spec.device_claims or pod.made_claims else None


def everywhere(refusal: Refusal) -> FilterResult:
    """Return a result that refuses every node, incurably."""
    return unless_in(0, refusal)


def unless_in(passing: NodeSet, refusal: Refusal) -> FilterResult:
    """Return a result that refuses every node outside `passing`, incurably."""
    return FilterResult(passing, lambda _: (refusal,))


def unless_in_all(limits: Sequence[tuple[NodeSet, Refusal]], among: NodeSet) -> FilterResult:
    """Return a result that refuses a node, incurably, once for each of these sets that it is not in."""
    for nodes, _ in limits:
        among &= nodes
    return FilterResult(among, lambda state: (refusal for nodes, refusal in limits if not nodes & state.bit))
