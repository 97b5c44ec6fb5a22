"""The shape of a placeholder: a pod that asks an autoscaler for the room that a replacement needs.

It copies no label and no claim, so that no Service, budget or disk takes it for the real thing. What those would have
required of its node is said in other ways.
"""

from typing import NamedTuple

from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import workload_of, workload_uid_of
from rescheduler.core.index.volumes import volumes_of
from rescheduler.core.model.frozen import EMPTY, FrozenMap, Labels
from rescheduler.core.model.nodes import HOSTNAME, ZONE, Toleration, tolerates
from rescheduler.core.model.pods import DEFAULT_SCHEDULER, PLACEHOLDER, AffinityTerm, Pod
from rescheduler.core.model.resources import PODS, Resources, without_device_counts
from rescheduler.core.model.selectors import NodeSelector, NodeTerm, Selector
from rescheduler.core.scheduler.filters.node_unschedulable import CORDON


class Placeholder(NamedTuple):
    requests: Resources = EMPTY
    node_selector: Labels = EMPTY
    node_affinity: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()
    anti_affinity: tuple[AffinityTerm, ...] = ()
    group: str = "true"  # the value of its label, by which those that must not share a node know each other
    scheduler: str = DEFAULT_SCHEDULER
    node: str | None = None  # set for one that takes no room, and only keeps this node from being empty


def keeper_of(node: str) -> Placeholder:
    """Return the placeholder that takes no room, and keeps an autoscaler from removing the node as empty."""
    return Placeholder(tolerations=(Toleration(value=None),), node=node)


def placeholder_for(pod: Pod, cluster: Cluster) -> Placeholder:
    """Return the placeholder for a pod's replacement. It names no host, since Karpenter ignores a pod that does."""
    new = replacement_of(pod, cluster)
    spec, (group, anti_affinity) = new.spec, _kept_apart(new, cluster)
    selector = _domains_of(pod, new, cluster) | spec.node_selector
    return Placeholder(
        FrozenMap({name: amount for name, amount in without_device_counts(spec.requests).items() if name != PODS}),
        FrozenMap({key: value for key, value in selector.items() if key != HOSTNAME}),
        _without_hosts(spec.node_affinity or ()),
        tuple(each for each in spec.tolerations if not tolerates((each,), CORDON)),
        anti_affinity,
        group,
        spec.scheduler,
    )


def _without_hosts(terms: NodeSelector) -> NodeSelector | None:
    left = tuple(NodeTerm(tuple(each for each in term.labels if each.key != HOSTNAME)) for term in terms)
    return left if left and all(term.labels for term in left) else None


def _domains_of(pod: Pod, new: Pod, cluster: Cluster) -> dict[str, str]:
    """Return the labels of the pod's node that its volumes, spread or affinities look at.

    The pod satisfied those where it is, so its replacement does on a node beside it.
    """
    spec, labels = new.spec, cluster.nodes[pod.node or ""].node.labels
    keys = {each.topology_key for each in spec.spread}
    keys |= {each.topology_key for each in (*spec.affinity, *spec.anti_affinity)}
    for volume in volumes_of(pod, cluster):
        named = (each.key for term in volume.node_affinity or () for each in term.labels)
        keys |= {*named, *volume.labels.keys() & {ZONE}}
    return {key: labels[key] for key in keys if key in labels}


def _kept_apart(new: Pod, cluster: Cluster) -> tuple[str, tuple[AffinityTerm, ...]]:
    """Return the placeholder's group, and the anti-affinity that stands for all that keeps the pod off a host.

    A host port is one such thing, and the `restricted` level forbids it.
    """
    spec, workload = new.spec, workload_of(new, cluster)
    terms = [each for each in spec.anti_affinity if each.topology_key == HOSTNAME]
    is_one_a_node = any(each.topology_key == HOSTNAME and each.max_skew == 1 for each in spec.spread)
    if (spec.host_ports or is_one_a_node) and workload and workload.selector:
        terms.append(AffinityTerm(workload.selector, HOSTNAME, (new.namespace,)))
    if not any(each.selector and each.selector.matches(new.labels) for each in terms):
        return Placeholder().group, tuple(terms)
    group = workload_uid_of(new, cluster)
    return group, (*terms, AffinityTerm(Selector.of({PLACEHOLDER: group}), HOSTNAME))
