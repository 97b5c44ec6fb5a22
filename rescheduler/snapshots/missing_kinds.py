"""Warnings about objects that a snapshot's pods need but that it lacks, each with the command that records them."""

from collections.abc import Collection, Iterator, Set

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.nodes import Namespace
from rescheduler.core.model.storage import AttachLimits, StorageClass, Volume, VolumeClaim
from rescheduler.core.model.wording import counted
from rescheduler.core.model.workloads import Workload
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.kinds import Source
from rescheduler.schema.kubernetes.nodes import NAMESPACE_NAME
from rescheduler.snapshots.parsing.coverage import how_to_add

_NO_TEMPLATE = "a pod whose template names a node, and that would come straight back, may be chosen as a victim"
_WITHOUT_OWNERS = {
    kinds.JOB: "none of those pods may be evicted",
    kinds.STATEFUL_SET: f"each is taken to be OrderedReady, and {_NO_TEMPLATE}",
    kinds.REPLICA_SET: _NO_TEMPLATE,
    kinds.REPLICATION_CONTROLLER: _NO_TEMPLATE,
}
_WITHOUT_DEVICES = {
    kinds.DEVICE_CLASS: "no device can be allocated",
    kinds.RESOURCE_SLICE: "no node has any",
    kinds.DEVICE_CLAIM: "nothing shows which are busy",
    kinds.CLAIM_TEMPLATE: "no replacement gets its claim",
}


def gaps_in(cluster: Cluster, listed: Set[Source]) -> Iterator[str]:
    """Yield a warning for each kind that seems to be missing, and for nodes with no allocatable pods.

    The kinds in `listed` were listed in full, so an absent object of theirs does not exist and needs no warning.
    """
    for source, finding in _findings(cluster):
        if source not in listed:
            yield f"{finding}; {how_to_add(source)}"
    if slotless := [state.name for state in cluster.nodes if state.node.ready and "pods" not in state.node.allocatable]:
        yield f"status.allocatable.pods is missing on {_some(slotless, 'node')}, so no pod fits there"


def _findings(cluster: Cluster) -> Iterator[tuple[Source, str]]:
    pods = cluster.pods.values()
    namespaces = {pod.namespace for pod in pods}
    if not namespaces:
        yield kinds.POD, "there are no pods"
        return
    if len(namespaces) == 1 and len(cluster.all(Namespace)) != 1:
        yield kinds.POD, f"all pods are in the namespace {min(namespaces)}, so nodes may look emptier than they are"
    if absent := {pod.node for pod in pods if pod.node and pod.node not in cluster.nodes}:
        yield kinds.NODE, f"pods run on {_some(absent, 'missing node')}"
    if not cluster.all(Budget):
        yield kinds.BUDGET, "there are no PodDisruptionBudgets, so a plan may name a victim that one protects"
    yield from _storage_findings(cluster)
    yield from _device_findings(cluster)
    yield from _owner_findings(cluster)
    if _selects_namespaces(cluster) and (absent := namespaces - cluster.all(Namespace).keys()):
        yield kinds.NAMESPACE, f"affinity terms select namespaces by label, with {_some(absent, 'missing namespace')}"


def _owner_findings(cluster: Cluster) -> Iterator[tuple[Source, str]]:
    known = cluster.all(Workload)
    owners = {pod.owner for pod in cluster.pods.values() if pod.node and pod.owner and pod.owner.is_built_in}
    for source, consequence in _WITHOUT_OWNERS.items():
        if absent := {owner.name for owner in owners if owner.kind == source.name and owner.uid not in known}:
            yield source, f"pods belong to {_some(absent, f'missing {source.name}')}, so {consequence}"


def _storage_findings(cluster: Cluster) -> Iterator[tuple[Source, str]]:
    users = (pod for pod in cluster.pods.values() if pod.spec.claims or pod.spec.ephemeral_volumes)
    wanted = {f"{pod.namespace}/{name}" for pod in users for name in pod.claim_names}
    known = cluster.all(VolumeClaim)
    claims = [known[key] for key in wanted if key in known]
    if absent := wanted - known.keys():
        yield kinds.CLAIM, f"pods use {_some(absent, 'missing PersistentVolumeClaim')}"
    volumes = {claim.volume for claim in claims if claim.volume}
    if absent := volumes - cluster.all(Volume).keys():
        yield kinds.VOLUME, f"claims are bound to {_some(absent, 'missing PersistentVolume')}"
    elif wanted and not known and not cluster.all(Volume):
        yield kinds.VOLUME, "there are no PersistentVolumes for those claims"
    classes = {claim.storage_class for claim in claims if claim.storage_class and not claim.bound}
    if absent := classes - cluster.all(StorageClass).keys():
        yield kinds.STORAGE_CLASS, f"unbound claims name {_some(absent, 'missing class name')}"
    attached = any(volume.driver for name, volume in cluster.all(Volume).items() if name in volumes)
    if attached and not cluster.all(AttachLimits):
        yield kinds.CSI_NODE, "there are no CSINodes, so limits on attached volumes are not checked"


def _device_findings(cluster: Cluster) -> Iterator[tuple[Source, str]]:
    users = [pod for pod in cluster.pods.values() if pod.spec.device_claims or pod.made_claims]
    for source, consequence in _WITHOUT_DEVICES.items():
        is_needed = source is not kinds.CLAIM_TEMPLATE or any(e.template for p in users for e in p.spec.device_claims)
        if users and is_needed and not cluster.all(source.value_type):
            yield source, f"pods use devices, and there are no {source.name} objects, so {consequence}"


def _selects_namespaces(cluster: Cluster) -> bool:
    terms = [term for index in (cluster.anti_affinity, cluster.preferences) for term, _ in index.holders]
    terms += (term for pod in cluster.pending.values() for term in (*pod.spec.affinity, *pod.spec.anti_affinity))
    selectors = filter(None, (term.namespace_selector for term in terms))
    return any(each.key != NAMESPACE_NAME for selector in selectors for each in selector.requirements)


def _some(names: Collection[str], noun: str) -> str:
    return f"{counted(len(names), noun)} ({min(names)}{', ...' if len(names) > 1 else ''})"
