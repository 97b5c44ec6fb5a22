"""A ResourceClaim that is allocated already ties its pods to the nodes that reach its devices."""

from collections.abc import Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Pod, PodSpec
from rescheduler.core.scheduler.devices.needs import needs_of
from rescheduler.core.scheduler.filters.interface import (
    WHOLE_CLUSTER,
    Filter,
    FilterInput,
    FilterResult,
    Refusal,
    by_device_claims,
    unless_in,
)

_SUMMARY = "claim allocated elsewhere"


def check(given: FilterInput) -> FilterResult | None:
    pod, cluster = given.pod, given.cluster
    claims = needs_of(pod, cluster).allocated if pod.spec.device_claims else ()
    if not claims:
        return None
    nodes = cluster.nodes.everyone
    for claim in claims:
        nodes &= cluster.nodes.selected_by(claim.nodes)
    return unless_in(nodes, Refusal("DynamicResources", _SUMMARY, "a claim has its devices on another node"))


def _named_by(spec: PodSpec) -> set[str]:
    return {entry.claim for entry in spec.device_claims if entry.claim}


def _shares_a_claim(pod: Pod, other: Pod, _: Cluster) -> bool:
    """True if both pods name the same ResourceClaim.

    The first of them to be placed decides where the other can go, and may give it devices that it lacked.
    """
    return bool(
        pod.spec.device_claims and pod.namespace == other.namespace and _named_by(pod.spec) & _named_by(other.spec)
    )


def _conflict_keys(pod: Pod, other: Pod, cluster: Cluster) -> Iterator[str]:
    if _shares_a_claim(pod, other, cluster):
        yield WHOLE_CLUSTER


FILTER = Filter(
    _SUMMARY,
    check,
    alike_by=by_device_claims,
    across_nodes=lambda spec: spec.device_claims and _named_by(spec),
    conflict_keys=_conflict_keys,
    helped_by=_shares_a_claim,
)
