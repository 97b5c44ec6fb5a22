"""A bound claim's volume must reach the node; an unbound one needs a free volume there, or one provisioned."""

from collections.abc import Iterator
from dataclasses import replace

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.index.volumes import claims_of, volume_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.storage import StorageCapacity, StorageClass, StorageDriver, Volume, VolumeClaim
from rescheduler.core.scheduler.filters.interface import (
    WHOLE_CLUSTER,
    Filter,
    FilterInput,
    FilterResult,
    Refusal,
    by_claims,
    everywhere,
    unless_in_all,
)

NAME = "VolumeBinding"
_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")


def reach_of(volume: Volume, cluster: Cluster) -> NodeSet:
    """Return the nodes that can use the volume. Its affinity is matched against their labels alone, not names."""
    if volume.node_affinity is None:
        return cluster.nodes.everyone
    return union(cluster.nodes.meeting(term.labels) for term in volume.node_affinity if term.labels or term.names)


def check(given: FilterInput) -> FilterResult | None:
    pod, cluster = given.pod, given.cluster
    if not pod.spec.claims and not pod.spec.ephemeral_volumes:
        return None
    limits: list[tuple[NodeSet, Refusal]] = []
    unbound: list[tuple[VolumeClaim, StorageClass]] = []
    for name, claim in claims_of(pod, cluster).items():
        if claim is None or claim.deleting:
            state = "does not exist" if claim is None else "is being deleted or is lost"
            return everywhere(Refusal(NAME, "claim missing", f"the claim {name} {state}"))
        storage_class = cluster.all(StorageClass).get(claim.storage_class)
        not_yet_made = Mark.EXPECTED in pod.marks and claim.key not in cluster.all(VolumeClaim)
        if claim.bound:
            volume = volume_of(claim, cluster)
            if volume is None:
                return everywhere(Refusal(NAME, "volume missing", f"the volume of the claim {name} does not exist"))
            detail = f"the volume of the claim {name} cannot reach the node"
            limits.append((reach_of(volume, cluster), Refusal(NAME, "volume node affinity", detail)))
        elif storage_class and not claim.volume and (storage_class.waits_for_consumer or not_yet_made):
            unbound.append((claim, storage_class))
        else:
            return everywhere(Refusal(NAME, "claim not bound", f"the claim {name} is not bound, and must be first"))
    return unless_in_all([*limits, *_bindable(unbound, cluster)], given.among)


def _bindable(claims: list[tuple[VolumeClaim, StorageClass]], cluster: Cluster) -> Iterator[tuple[NodeSet, Refusal]]:
    """Yield, for each unbound claim, the nodes where it can get a volume and the refusal for the others.

    On each node the smallest claim picks first, takes the smallest volume that will do, and keeps it.
    """
    taken: dict[str, NodeSet] = {}  # by volume: the nodes on which an earlier claim took it
    for claim, storage_class in sorted(claims, key=lambda pair: pair[0].size):
        nodes = _provisionable(claim, storage_class, cluster)
        if claim.selected_node:
            nodes &= cluster.nodes.named([claim.selected_node])
        else:
            served = 0
            for volume in _offers(claim, cluster):
                picked = reach_of(volume, cluster) & ~served & ~taken.get(volume.name, 0)
                taken[volume.name] = taken.get(volume.name, 0) | picked
                served |= picked
            nodes |= served
        yield nodes, Refusal(NAME, "no volume to bind", f"no volume can be found or made for the claim {claim.name}")


def _offers(claim: VolumeClaim, cluster: Cluster) -> list[Volume]:
    """Return the available volumes that could serve the claim, smallest first: only those reserved for it, if any."""
    large_enough = [
        volume
        for volume in cluster.unclaimed.members(claim.storage_class)
        if volume.size >= claim.size and volume.block == claim.block
    ]
    reserved = [volume for volume in large_enough if volume.claim == claim.key]
    free = [
        volume
        for volume in large_enough
        if volume.claim is None
        and claim.access_modes <= volume.access_modes
        and (claim.selector is None or claim.selector.matches(volume.labels))
    ]
    return sorted(reserved or free, key=lambda volume: (volume.size, volume.name))


def _provisionable(claim: VolumeClaim, storage_class: StorageClass, cluster: Cluster) -> NodeSet:
    """Return the nodes for which a new volume can be provisioned for the claim."""
    if storage_class.provisioner in _NO_PROVISIONER:
        return 0
    nodes = cluster.nodes.selected_by(storage_class.allowed_topologies or None)
    driver = cluster.all(StorageDriver).get(storage_class.provisioner)
    if driver and driver.reports_capacity and claim.size:
        nodes &= union(
            cluster.nodes.meeting(each.nodes.requirements)
            for each in cluster.all(StorageCapacity).values()
            if each.storage_class == storage_class.name and each.nodes is not None and each.largest_volume >= claim.size
        )
    return nodes


def _reserve(pod: Pod, node: str, cluster: Cluster) -> None:
    """Do for the pod's unbound claims what the scheduler does as it binds: take a free volume, or choose the node."""
    state = cluster.nodes.get(node)
    for claim in sorted(_unbound_claims(pod, cluster), key=lambda claim: claim.size) if state else ():
        offers = () if claim.selected_node else _offers(claim, cluster)
        if volume := next((each for each in offers if state and reach_of(each, cluster) & state.bit), None):
            cluster.put(replace(volume, claim=claim.key, available=False))
            cluster.put(replace(claim, volume=volume.name, bound=True))
        elif claim.key in cluster.all(VolumeClaim):
            cluster.put(replace(claim, selected_node=node))


def _unbound_claims(pod: Pod, cluster: Cluster) -> list[VolumeClaim]:
    claims = claims_of(pod, cluster).values() if pod.spec.claims or pod.spec.ephemeral_volumes else ()
    return [claim for claim in claims if claim and not claim.volume]


def _conflict_keys(pod: Pod, other: Pod, cluster: Cluster) -> Iterator[str]:
    """Yield `WHOLE_CLUSTER` if the two pods want the same free volume or share an unbound claim.

    The other pod may then take the volume, or settle where the shared claim is bound.
    """

    def wanted_by(each: Pod) -> set[VolumeClaim | Volume]:
        claims = _unbound_claims(each, cluster)
        return {*claims, *(volume for claim in claims for volume in _offers(claim, cluster))}

    if (wanted := wanted_by(pod)) and not wanted.isdisjoint(wanted_by(other)):
        yield WHOLE_CLUSTER


FILTER = Filter("volume cannot be bound", check, alike_by=by_claims, conflict_keys=_conflict_keys, reserve=_reserve)
