"""The filters of the default profile, in the scheduler's order, and what follows from the traits that they declare."""

from collections.abc import Callable, Hashable, Iterable

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Pod, PodSpec
from rescheduler.core.scheduler.filters import (
    allocated_claims,
    dynamic_resources,
    node_affinity,
    node_declared_features,
    node_ports,
    node_resources_fit,
    node_unschedulable,
    node_volume_limits,
    pod_affinity,
    pod_anti_affinity,
    pod_topology_spread,
    taint_toleration,
    volume_binding,
    volume_drivers,
    volume_restrictions,
    volume_zone,
)
from rescheduler.core.scheduler.filters.interface import WHOLE_CLUSTER, Filter

FILTERS = (
    node_unschedulable.FILTER,
    taint_toleration.FILTER,
    node_affinity.FILTER,
    node_ports.FILTER,
    node_resources_fit.FILTER,
    volume_restrictions.FILTER,
    volume_drivers.FILTER,
    node_volume_limits.FILTER,
    volume_binding.FILTER,
    volume_zone.FILTER,
    pod_topology_spread.FILTER,
    pod_affinity.FILTER,
    pod_anti_affinity.FILTER,
    allocated_claims.FILTER,
    dynamic_resources.FILTER,
    node_declared_features.FILTER,
)
ACROSS_NODES = tuple(each for each in FILTERS if each.across_nodes)
NODE_LOCAL = tuple(each for each in FILTERS if not each.across_nodes)

_CONFLICT_KEYS = tuple(each.conflict_keys for each in FILTERS if each.conflict_keys)
_HELPED_BY = tuple(each.helped_by for each in FILTERS if each.helped_by)
RESERVE = tuple(each.reserve for each in FILTERS if each.reserve)
RELEASE = tuple(each.release for each in FILTERS if each.release)


def shape_by(filters: Iterable[Filter]) -> Callable[[Pod], Hashable]:
    """Return a function whose value is equal for pods that these filters cannot tell apart.

    Equal specs are one shared object, so its id stands for its contents for as long as the pod is kept.
    """
    readers = tuple(dict.fromkeys(each.alike_by for each in filters if each.alike_by))
    return lambda pod: (id(pod.spec), *[read(pod) for read in readers])


shape_of = shape_by(FILTERS)


def looks_across_nodes(spec: PodSpec) -> bool:
    """True if a pod with this spec can bear on, or depend on, the pods of other nodes."""
    return any(each.across_nodes and each.across_nodes(spec) for each in ACROSS_NODES)


def conflict_keys(pod: Pod, other: Pod, cluster: Cluster) -> set[str]:
    """Return the topology keys in whose domain placing `other` counts against `pod`."""
    return {key for keys in _CONFLICT_KEYS for key in keys(pod, other, cluster)}


def may_conflict(spec: PodSpec, other: PodSpec) -> bool:
    """False if there are no `conflict_keys` between pods of these specs, whatever their labels and names."""
    has_claims = bool(spec.claims or spec.ephemeral_volumes or spec.device_claims)
    return has_claims or looks_across_nodes(spec) or looks_across_nodes(other)


def is_helped_by(pod: Pod, other: Pod, cluster: Cluster) -> bool:
    """True if placing `other` can open a node to `pod`."""
    return any(helps(pod, other, cluster) for helps in _HELPED_BY)


def costs_one_node_at_most(pod: Pod, other: Pod, cluster: Cluster) -> bool:
    """True if placing `other` changes nothing for `pod` except on the node that `other` takes."""
    by_label = cluster.nodes.by_label
    return not is_helped_by(pod, other, cluster) and all(
        key != WHOLE_CLUSTER and len(by_label.domains(key)) == by_label.having(key).bit_count()
        for key in conflict_keys(pod, other, cluster)
    )
