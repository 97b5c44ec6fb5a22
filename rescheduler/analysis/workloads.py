"""Pods by workload, and the pods that a workload would make next."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from rescheduler.analysis.node_loss import node_of_daemon
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.pods import REVISION_LABELS, AffinityTerm, EphemeralVolume, Pod, SpreadConstraint
from rescheduler.core.model.resources import Resources
from rescheduler.core.model.selectors import NodeTerm, Operator, Requirement, Selector
from rescheduler.core.model.storage import VolumeClaim
from rescheduler.core.model.workloads import Workload

_NEXT_REVISION = "next"
_Constraint = TypeVar("_Constraint", AffinityTerm, SpreadConstraint)


def workloads_of(pods: Iterable[Pod], cluster: Cluster) -> list[tuple[Workload, list[Pod]]]:
    """Return the top owners of these pods, each with the pods and their siblings.

    An owner that the snapshot lacks is given its kind's default rollout strategy.
    """
    by_owner: dict[str, list[Pod]] = {}
    for pod in chain.from_iterable(map(cluster.by_owner.members, {pod.owner.uid for pod in pods if pod.owner})):
        if (owner := cluster.top_owner(pod)) and not pod.terminating:
            by_owner.setdefault(owner.uid, []).append(pod)
    found = [(cluster.all(Workload).get(uid) or _assumed(owned, cluster), owned) for uid, owned in by_owner.items()]
    return sorted(found, key=lambda pair: pair[0].key)


def _assumed(pods: list[Pod], cluster: Cluster) -> Workload:
    """Return a stand-in for the pods' top owner, with its kind's default rollout strategy."""
    owner = cluster.top_owner(pods[0])
    assert owner
    workload = Workload(owner.api_version, owner.kind, pods[0].namespace, owner.name, owner.uid)
    if owner.kind in ("DaemonSet", "StatefulSet"):
        return workload
    return replace(workload, max_surge=-(-len(pods) // 4), max_unavailable=len(pods) // 4)


def next_revision(pod: Pod, cluster: Cluster, requests: Resources | None = None) -> Pod:
    """Return the pod that a rollout puts in this one's place.

    Its affinity terms and spread constraints that select by revision no longer match the old pods.
    """
    new = replacement_of(pod, cluster)
    spec = replace(
        new.spec,
        requests=requests or new.spec.requests,
        affinity=_revised(new.spec.affinity),
        anti_affinity=_revised(new.spec.anti_affinity),
        spread=_revised(new.spec.spread),
    )
    if pod.owner and pod.owner.kind == "DaemonSet" and (node := node_of_daemon(pod)):
        spec = replace(spec, node_affinity=(NodeTerm(names=(Requirement("metadata.name", Operator.IN, (node,)),)),))
    labels = FrozenMap({key: _NEXT_REVISION if key in REVISION_LABELS else value for key, value in new.labels.items()})
    return replace(new, spec=spec, labels=labels)


def _revised(constraints: tuple[_Constraint, ...]) -> tuple[_Constraint, ...]:
    """Return the terms or constraints, selecting the next revision wherever they select by revision."""

    def revised(selector: Selector) -> Selector:
        return Selector(
            tuple(
                replace(each, values=(_NEXT_REVISION,)) if each.key in REVISION_LABELS and each.values else each
                for each in selector.requirements
            )
        )

    return tuple(replace(each, selector=each.selector and revised(each.selector)) for each in constraints)


def another_replica(workload: Workload, sibling: Pod, cluster: Cluster, number: int) -> Pod:
    """Return one more pod like `sibling`. A StatefulSet's gets volumes of its own, as from its claim templates."""
    new = replacement_of(sibling, cluster)
    suffix = f"-{sibling.name}"
    own = [name for name in new.spec.claims if workload.kind == "StatefulSet" and name.endswith(suffix)]
    claims = filter(None, (cluster.all(VolumeClaim).get(f"{sibling.namespace}/{name}") for name in own))
    fresh = (EphemeralVolume(c.name.removesuffix(suffix), c.storage_class, c.size, c.access_modes) for c in claims)
    spec = replace(
        new.spec,
        claims=tuple(name for name in new.spec.claims if name not in own),
        ephemeral_volumes=(*new.spec.ephemeral_volumes, *fresh),
    )
    return replace(new, uid=f"{new.uid}+{number}", name=f"{workload.name}-new-{number}", spec=spec, replaces=None)
