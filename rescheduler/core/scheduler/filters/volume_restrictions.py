"""A ReadWriteOncePod claim has one user in the whole cluster."""

from collections.abc import Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.volumes import claims_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.storage import READ_WRITE_ONCE_POD, VolumeClaim
from rescheduler.core.scheduler.filters.interface import (
    WHOLE_CLUSTER,
    Demand,
    Filter,
    FilterInput,
    FilterResult,
    Refusal,
    by_claims,
)

NAME = "VolumeRestrictions"


def exclusive_claims(pod: Pod, cluster: Cluster) -> list[VolumeClaim]:
    """Return the pod's ReadWriteOncePod claims."""
    claims = claims_of(pod, cluster).values() if pod.spec.claims else ()
    return [claim for claim in claims if claim and READ_WRITE_ONCE_POD in claim.access_modes]


def check(given: FilterInput) -> FilterResult | None:
    def users_of(claim: VolumeClaim) -> list[Pod]:
        # The scheduler skips this filter unless a bound pod has the claim, so a nominee never reserves one.
        return [user for user in given.cluster.by_claim.members(claim.key) if user.uid not in given.nominees]

    refusals = [
        Refusal(NAME, "claim in use", f"the ReadWriteOncePod claim {claim.name} is in use", Demand.all_of(users))
        for claim in exclusive_claims(given.pod, given.cluster)
        if (users := users_of(claim))
    ]
    return FilterResult(0, lambda _: refusals, given.among) if refusals else None


def _conflict_keys(pod: Pod, other: Pod, cluster: Cluster) -> Iterator[str]:
    shares_claims = other.spec.claims and pod.namespace == other.namespace
    if shares_claims and any(claim.name in other.spec.claims for claim in exclusive_claims(pod, cluster)):
        yield WHOLE_CLUSTER


FILTER = Filter(
    "claim in use", check, alike_by=by_claims, across_nodes=lambda spec: spec.claims, conflict_keys=_conflict_keys
)
