"""The zone and region labels of a bound volume must match those of a node that has any."""

from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.index.volumes import claims_of, volume_of
from rescheduler.core.scheduler.filters.interface import (
    Filter,
    FilterInput,
    FilterResult,
    Refusal,
    by_claims,
    unless_in_all,
)

NAME = "VolumeZone"
_CURRENT_KEY = {
    f"{prefix}/{name}": f"topology.kubernetes.io/{name}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for name in ("zone", "region")
}


def check(given: FilterInput) -> FilterResult | None:
    pod, cluster = given.pod, given.cluster
    if not pod.spec.claims:
        return None
    by_label = cluster.nodes.by_label
    limits: list[tuple[NodeSet, Refusal]] = []
    claims = claims_of(pod, cluster)
    named = filter(None, map(claims.get, pod.spec.claims))  # the scheduler overlooks ephemeral volumes here
    for volume in filter(None, (volume_of(claim, cluster) for claim in named)):
        for key, current in _CURRENT_KEY.items():
            values = [value.strip() for value in volume.labels.get(key, "").split("__")]
            if all(values):
                own, fallback = (union(by_label.domains(each).get(v, 0) for v in values) for each in (key, current))
                nodes = own | (fallback & ~by_label.having(key))
                detail = f"a volume is in {key}={' or '.join(values)}"
                limits.append((nodes, Refusal(NAME, "volume in another zone", detail)))
    if not limits:
        return None
    unlabelled = ~union(map(by_label.having, _CURRENT_KEY))
    return unless_in_all([(nodes | unlabelled, refusal) for nodes, refusal in limits], given.among)


FILTER = Filter("volume in another zone", check, alike_by=by_claims)
