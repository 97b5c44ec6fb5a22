"""What to make of pods that use devices through DRA, in a snapshot that lacks the objects behind those."""

from collections.abc import Set
from dataclasses import replace

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.device_counts import BY_CLASS_NAME_SINCE
from rescheduler.core.model.devices import EXTENDED, DeviceClaim, DeviceClass
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import is_a_device_count, is_extended
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.kinds import Source
from rescheduler.snapshots.parsing.coverage import how_to_add


def doubt_unrecorded_devices(cluster: Cluster, listed: Set[Source]) -> list[str]:
    """Make the devices unknown wherever the gaps would give a wrong plan, and return the warnings.

    A busy device looks free without its claim, and the request for an extended resource hopeless without its class.
    """
    unseen = sorted(key for pod in cluster.pods.values() for key in _unseen_claims(pod, cluster, listed))
    for kind in kinds.OF_DEVICES if unseen else ():
        for key in list(cluster.all(kind.value_type)):
            cluster.remove(kind.value_type, key)
    if not cluster.all(DeviceClass) and (unseen or kinds.DEVICE_CLASS not in listed):
        _doubt_extended_resources(cluster)
    if not unseen:
        return []
    advice = how_to_add(*kinds.OF_DEVICES)
    return [f"nothing shows which devices the ResourceClaim {unseen[0]} has, so no plan counts on any device; {advice}"]


def _unseen_claims(pod: Pod, cluster: Cluster, listed: Set[Source]) -> list[str]:
    """Return the keys of a bound pod's ResourceClaims that are missing from the snapshot, or cannot be read.

    If claims were listed in full, one that is absent was deleted with its pod in the meantime.
    """

    def is_unseen(claim: DeviceClaim | None) -> bool:
        return claim.wanted.is_unknown and claim.allocated is None if claim else kinds.DEVICE_CLAIM not in listed

    if not (pod.spec.device_claims or pod.made_claims) or pod.node is None or pod.terminating:
        return []
    names = filter(None, (*pod.made_claims.values(), *(each.claim for each in pod.spec.device_claims)))
    return [key for name in names if is_unseen(cluster.all(DeviceClaim).get(key := f"{pod.namespace}/{name}"))]


def _doubt_extended_resources(cluster: Cluster) -> None:
    """Mark as unmodelled each pending pod that requests an extended resource which DRA may serve.

    DRA does serve one that a pod has on a node that does not advertise it, and may serve one that no node advertises.
    """
    requested = {name for pod in cluster.pending.values() for name in pod.requests}
    wanted = [name for name in requested if is_extended(name) and not is_a_device_count(name)]
    users = [pod for pod in cluster.pods.values() if EXTENDED in pod.made_claims] if wanted else []

    def may_be_served(name: str) -> bool:
        offering = {state.name for state in cluster.nodes if name in state.node.allocatable}
        is_seen = any(name in pod.requests and pod.node not in offering for pod in users)
        return is_seen or (cluster.minor_version >= BY_CLASS_NAME_SINCE and not offering)

    doubted = set(filter(may_be_served, wanted))
    for pod in list(cluster.pending.values()):
        if names := doubted & pod.requests.keys():
            need = f"a request for {min(names)} that DRA may serve through objects that were not recorded"
            cluster.put(replace(pod, spec=replace(pod.spec, unmodelled=pod.spec.unmodelled or need)))
