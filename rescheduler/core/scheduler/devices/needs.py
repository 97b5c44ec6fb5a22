"""Which claims a pending pod has, and which of them are still to be allocated."""

from typing import NamedTuple

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.devices import EXTENDED, ClaimEntry, ClaimTemplate, DeviceClaim, DeviceClass, Option, Wanted
from rescheduler.core.model.pods import Pod

INIT_CONTAINERS_REUSE_SINCE = 35
PLUG_IN_SUFFICES_SINCE = 35  # before, a pod with claims got devices through DRA besides a device plug-in's


class Flaw(NamedTuple):
    """Why no node can give a pod its devices, however many are free."""

    cause: str  # one word, which JSON carries
    summary: str
    detail: str


class Needs(NamedTuple):
    allocated: list[DeviceClaim]  # and in use, so that the pod must go where their devices are
    unallocated: list[DeviceClaim]
    extended: tuple[tuple[str, Option], ...]  # by resource. Each counts only on a node that does not advertise that
    despite_a_plug_in: bool  # then each counts on every node
    flaw: Flaw | None = None

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for pods that would be allocated the same devices."""
        return *(each.wanted for each in self.unallocated), self.extended, self.despite_a_plug_in

    def claims_on(self, state: NodeState, pod: Pod) -> list[DeviceClaim]:
        """Return the claims that the scheduler would allocate on this node."""
        served = dict(self.extended) if self.despite_a_plug_in else state.node.by_dra
        requests = tuple((option,) for name, option in self.extended if name in served)
        own = [DeviceClaim(pod.namespace, _name_in_a_forecast(pod, EXTENDED), Wanted(requests))] if requests else []
        return [*self.unallocated, *own]


def uses_devices(pod: Pod, cluster: Cluster) -> bool:
    """True if the pod has claims, or requests an extended resource that a class serves."""
    served = cluster.served_by_dra
    return bool(pod.spec.device_claims or (served and not served.keys().isdisjoint(pod.spec.requests)))


def has_unknown_devices(pod: Pod, cluster: Cluster) -> bool:
    """True if the pod has claims that we cannot look into, as in a snapshot without them or before Kubernetes 1.34."""
    if not pod.spec.device_claims:
        return False
    sources = [_source_of(entry, pod, cluster) for entry in pod.spec.device_claims]
    is_blind = not (cluster.all(DeviceClass) or any(sources))
    return is_blind or any(each and each.wanted.is_unknown for each in sources)


def needs_of(pod: Pod, cluster: Cluster) -> Needs:
    """Return what the pod needs. A claim that has yet to be made is taken from its template."""
    despite_a_plug_in = bool(pod.spec.device_claims) and cluster.minor_version < PLUG_IN_SUFFICES_SINCE
    needs, claims = Needs([], [], _extended_requests(pod, cluster), despite_a_plug_in), dict[str, DeviceClaim]()
    for entry in pod.spec.device_claims:
        if (source := _source_of(entry, pod, cluster)) is None:
            kind, name = ("claim", entry.claim) if entry.claim else ("template", entry.template)
            what = "ResourceClaim" if entry.claim else "ResourceClaimTemplate"
            return needs._replace(flaw=Flaw(f"missing_{kind}", f"missing {what}", f"its {what} {name} does not exist"))
        if isinstance(source, ClaimTemplate):
            source = DeviceClaim(pod.namespace, _name_in_a_forecast(pod, entry.name), source.wanted)
        claims[source.key] = source
    for claim in claims.values():
        if claim.deleting:
            detail = f"its ResourceClaim {claim.name} is being deleted"
            return needs._replace(flaw=Flaw("missing_claim", "missing ResourceClaim", detail))
        (needs.allocated if cluster.devices.is_in_use(claim) else needs.unallocated).append(claim)
    options = (option for claim in needs.unallocated for request in claim.wanted.requests for option in request)
    if absent := [each.device_class for each in options if each.device_class not in cluster.all(DeviceClass)]:
        detail = f"the DeviceClass {absent[0]} does not exist"
        return needs._replace(flaw=Flaw("missing_class", "missing DeviceClass", detail))
    return needs


def sharing_a_claim(pod: Pod, cluster: Cluster) -> list[Pod]:
    """Return the other bound pods that have one of the pod's claims. Its devices move only once they are all gone."""
    keys = (f"{pod.namespace}/{entry.claim}" for entry in pod.spec.device_claims if entry.claim)
    claims = filter(None, map(cluster.all(DeviceClaim).get, keys))
    holders = (each for claim in claims if claim.nodes is not None for each in cluster.devices.holders_of(claim))
    others = {each.uid: each for each in holders if each.node and each.uid != pod.uid and not each.terminating}
    return sorted(others.values(), key=lambda each: each.name)


def _source_of(entry: ClaimEntry, pod: Pod, cluster: Cluster) -> DeviceClaim | ClaimTemplate | None:
    claim = cluster.all(DeviceClaim).get(f"{pod.namespace}/{entry.claim or pod.made_claims.get(entry.name)}")
    return claim or cluster.all(ClaimTemplate).get(f"{pod.namespace}/{entry.template}")


def _name_in_a_forecast(pod: Pod, entry: str) -> str:
    return f"{pod.uid}/{entry}"


def _extended_requests(pod: Pod, cluster: Cluster) -> tuple[tuple[str, Option], ...]:
    """Return a request for each of the pod's extended resources that a DeviceClass serves.

    Before Kubernetes 1.35 each container, also an init container, gets devices of its own.
    """
    served, found = cluster.served_by_dra, []
    for name in sorted(served.keys() & pod.spec.requests.keys()) if served else ():
        count = pod.spec.requests[name]
        if cluster.minor_version < INIT_CONTAINERS_REUSE_SINCE:
            count = max(count, sum(each.requests.get(name, 0) for each in pod.spec.containers))
        found.append((name, Option(name, served[name].name, count)))
    return tuple(found)
