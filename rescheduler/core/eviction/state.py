"""Pods with state: which they are, and which of them a disk or a claim on devices ties together."""

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.volumes import volume_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.storage import SHAREABLE, VolumeClaim
from rescheduler.core.model.wording import some_of
from rescheduler.core.scheduler.devices.needs import sharing_a_claim


def has_state(pod: Pod) -> bool:
    return bool(pod.spec.claims) or (pod.owner is not None and pod.owner.kind == "StatefulSet")


def must_land(pod: Pod) -> bool:
    """True for a pod that no rescue may strand: one with state, unless its owner allows that."""
    return has_state(pod) and Mark.MAY_EVICT not in pod.marks


def sharing_a_disk(pod: Pod, cluster: Cluster) -> list[Pod]:
    """Return the other bound pods that use one of the pod's ReadWriteOnce disks, and are not terminating.

    Such a disk attaches to one node at a time. The scheduler does not know that, so it will bind one of the pods to
    another node, where that pod never starts.
    """
    found: dict[str, Pod] = {}
    for key in (f"{pod.namespace}/{name}" for name in pod.spec.claims):
        others = [each for each in cluster.by_claim.members(key) if each.uid != pod.uid and not each.terminating]
        if others and _attaches_once(key, pod.original.node, others, cluster):
            found |= {each.uid: each for each in others}
    return sorted(found.values(), key=lambda each: each.name)


def tied_to(pod: Pod, cluster: Cluster) -> list[Pod]:
    """Return the other pods that must have left too before the pod can start on another node."""
    return list({each.uid: each for each in (*sharing_a_disk(pod, cluster), *sharing_a_claim(pod, cluster))}.values())


def why_its_claim_stays(pod: Pod, cluster: Cluster) -> str | None:
    """Return, as a clause, why the pod's replacement can go to no other node if the pod leaves alone."""
    others = [each.key for each in sharing_a_claim(pod, cluster) if ties_down(each, pod, cluster)]
    return f"it shares a claim on devices with {some_of(others)}, and can move only with them" if others else None


def ties_down(pod: Pod, other: Pod, cluster: Cluster) -> bool:
    """True if the pod keeps on its node a disk or a claim that the other, or the other's replacement, needs."""
    if pod.namespace != other.namespace or not (pod.spec.claims or pod.spec.device_claims):
        return False
    disks = (f"{pod.namespace}/{name}" for name in pod.spec.claims if name in other.spec.claims)
    names, home = {each.claim for each in other.spec.device_claims}, cluster.nodes.named([pod.node])
    claims = (each for each in cluster.devices.by_holder.members(pod.uid) if each.name in names)
    return any(cluster.nodes.selected_by(each.nodes) == home for each in claims) or any(
        _attaches_once(key, pod.node, [other], cluster) for key in disks
    )


def _attaches_once(key: str, home: str | None, others: list[Pod], cluster: Cluster) -> bool:
    """True if the claim's disk attaches to only one node at a time.

    A pod that is Ready on another node shows that it does not, whatever its access modes say.
    """
    if (claim := cluster.all(VolumeClaim).get(key)) is None:
        return False
    volume = volume_of(claim, cluster)
    modes = claim.access_modes | (volume.access_modes if volume else frozenset())
    is_attached_elsewhere = any(each.ready and each.replaces is None and each.node != home for each in others)
    return "ReadWriteOnce" in modes and not modes & SHAREABLE and not is_attached_elsewhere
