"""From a pod to its claims and volumes."""

from collections.abc import Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.storage import StorageClass, Volume, VolumeClaim


def claims_of(pod: Pod, cluster: Cluster) -> dict[str, VolumeClaim | None]:
    """Return the pod's claims by name, with None for one that does not exist.

    A pod that exists only in a forecast is given the ephemeral claims that it will have.
    """
    claims = {name: cluster.all(VolumeClaim).get(f"{pod.namespace}/{name}") for name in pod.claim_names}
    if Mark.EXPECTED in pod.marks:
        for volume in pod.spec.ephemeral_volumes:
            name = f"{pod.name}-{volume.name}"
            storage_class = _default_class(cluster) if volume.storage_class is None else volume.storage_class
            claims[name] = claims[name] or VolumeClaim(
                pod.namespace, name, storage_class=storage_class, size=volume.size, access_modes=volume.access_modes
            )
    return claims


def _default_class(cluster: Cluster) -> str:
    return min((each.name for each in cluster.all(StorageClass).values() if each.is_default), default="")


def volume_of(claim: VolumeClaim, cluster: Cluster) -> Volume | None:
    return cluster.all(Volume).get(claim.volume) if claim.volume else None


def volumes_of(pod: Pod, cluster: Cluster) -> Iterator[Volume]:
    for claim in claims_of(pod, cluster).values():
        if claim and (volume := volume_of(claim, cluster)):
            yield volume
