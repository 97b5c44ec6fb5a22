"""A CSI driver attaches only so many distinct volumes to a node."""

from collections.abc import Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import union
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.volumes import claims_of, volume_of, volumes_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.storage import AttachLimits, Attachment, StorageClass, Volume
from rescheduler.core.model.wording import counted
from rescheduler.core.scheduler.filters.interface import Demand, Filter, FilterInput, FilterResult, Refusal, by_claims

NAME = "NodeVolumeLimits"
ATTACHMENTS_COUNT_SINCE = 32
_Slot = tuple[str, str]  # a driver, and something unique to one of its volumes


def slots_of(pod: Pod, cluster: Cluster) -> set[_Slot]:
    """Return the CSI volumes that the pod needs attached, including those still to be provisioned."""
    slots: set[_Slot] = set()
    for claim in filter(None, claims_of(pod, cluster).values()):
        if volume := volume_of(claim, cluster):
            if volume.driver:
                slots.add((volume.driver, volume.handle))
        elif storage_class := cluster.all(StorageClass).get(claim.storage_class):
            slots.add((storage_class.provisioner, f"claim {claim.key}"))
    return slots


def _attached(state: NodeState, cluster: Cluster) -> set[_Slot]:
    """Return the volumes that VolumeAttachments show on the node, in releases that count them."""
    if cluster.minor_version < ATTACHMENTS_COUNT_SINCE:
        return set()
    volumes = cluster.all(Volume)
    attached = ((each.driver, volumes.get(each.volume or "")) for each in cluster.attachments.members(state.name))
    return {(driver, volume.handle) for driver, volume in attached if volume and volume.driver}


def check(given: FilterInput) -> FilterResult | None:
    pod, cluster = given.pod, given.cluster
    all_limits = cluster.all(AttachLimits)
    wanted = slots_of(pod, cluster) if all_limits and (pod.spec.claims or pod.spec.ephemeral_volumes) else None
    if not wanted:
        return None
    drivers = sorted({driver for driver, _ in wanted})

    def refusals(state: NodeState) -> Iterator[Refusal]:
        users = [(user, slots_of(user, cluster)) for user in state.pods.values() if user.claim_names]
        used = set[_Slot]().union(*(slots for _, slots in users))
        new = wanted - used
        if new and all_limits[state.name].unreadable:
            yield Refusal(NAME, "unknown attach limits", "its CSINode cannot be read", None)
        for driver in drivers:
            limit = all_limits[state.name].by_driver.get(driver)
            needed = sum(each == driver for each, _ in new)
            taken = sum(each == driver for each, _ in used | _attached(state, cluster))
            if limit is not None and needed and taken + needed > limit:
                freed = [(user, sum(each == driver for each, _ in slots - wanted)) for user, slots in users]
                freed_by = [(user, count) for user, count in freed if count]
                short = taken + needed - limit
                demand = Demand(short, freed_by) if sum(count for _, count in freed_by) >= short else None
                detail = f"short of {counted(short, 'volume attachment')}: {driver} allows {limit}"
                yield Refusal(NAME, "too many volumes attached", detail, demand)

    def may_be_full(state: NodeState) -> bool:
        if state.name not in all_limits:
            return False
        at_most = state.claims + len(cluster.attachments.get(state.name, ())) + len(wanted)
        limits = all_limits[state.name]
        return limits.unreadable or any(limits.by_driver.get(driver, at_most) < at_most for driver in drivers)

    states = cluster.nodes.states(given.among)
    full = union(state.bit for state in states if may_be_full(state) and any(refusals(state)))
    return FilterResult(~full, refusals, given.among)


def idle_attachments(node: str, cluster: Cluster) -> list[Attachment]:
    """Return the node's VolumeAttachments that none of its pods uses."""
    if node not in cluster.attachments:
        return []
    used = {volume.name for pod in cluster.nodes[node].pods.values() for volume in volumes_of(pod, cluster)}
    return [each for each in cluster.attachments.members(node) if each.volume not in used]


def _release(pod: Pod, cluster: Cluster) -> None:
    """Remove the VolumeAttachments that only this pod needed."""
    if pod.node is not None and pod.node in cluster.attachments and pod.node in cluster.nodes:
        own = {volume.name for volume in volumes_of(pod, cluster)}
        for attachment in idle_attachments(pod.node, cluster):
            if attachment.volume in own:
                cluster.remove(Attachment, attachment.name)


FILTER = Filter("too many volumes attached", check, alike_by=by_claims, costly=True, release=_release)
