"""Sets our verdicts beside the scheduler's, and counts what each filter contributed."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.volumes import volumes_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.storage import AttachLimits
from rescheduler.core.scheduler.filters.volume_restrictions import exclusive_claims
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.unmodelled import unmodelled_need
from rescheduler.schema.kubernetes.kinds import kind_of
from simulations.agreement.oracle import Answer
from simulations.objects import Json

NOMINATIONS = "Nominated pods"

# When a filter had something to judge. Passing a pod that has no such constraint would prove nothing.
AT_STAKE: dict[str, Callable[[Pod, NodeState, Cluster], object]] = {
    "NodeUnschedulable": lambda pod, state, cluster: state.node.cordoned,
    "TaintToleration": lambda pod, state, cluster: state.node.taints,
    "NodeAffinity": lambda pod, state, cluster: pod.spec.node_selector or pod.spec.node_affinity,
    "NodePorts": lambda pod, state, cluster: (
        pod.spec.host_ports and any(other.spec.host_ports for other in state.pods.values())
    ),
    "NodeResourcesFit": lambda pod, state, cluster: len(pod.requests) > 1,
    "VolumeRestrictions": lambda pod, state, cluster: exclusive_claims(pod, cluster),
    "NodeVolumeLimits": lambda pod, state, cluster: pod.claim_names and state.name in cluster.all(AttachLimits),
    "VolumeBinding": lambda pod, state, cluster: pod.claim_names,
    "VolumeZone": lambda pod, state, cluster: any(volume.labels for volume in volumes_of(pod, cluster)),
    "PodTopologySpread": lambda pod, state, cluster: pod.spec.spread,
    "InterPodAffinity": lambda pod, state, cluster: pod.spec.affinity,
    "InterPodAntiAffinity": lambda pod, state, cluster: pod.spec.anti_affinity,
    NOMINATIONS: lambda pod, state, cluster: state.name in cluster.nominated,
}


@dataclass
class Tally:
    verdicts: int = 0
    fits: int = 0
    passed: Counter[str] = field(default_factory=Counter)  # it had something to judge, and the pod fitted
    refused: Counter[str] = field(default_factory=Counter)
    refused_alone: Counter[str] = field(default_factory=Counter)  # so the scheduler's refusal confirms this very filter
    disagreements: list[str] = field(default_factory=list)

    def unseen(self) -> list[str]:
        """The filters that were not confirmed both ways."""
        return [name for name in AT_STAKE if not (self.passed[name] and self.refused_alone[name])]

    def add(self, seed: int, answer: Answer, minor_version: int) -> None:
        cluster = cluster_of(answer.stored, minor_version)
        for uid, feasible in answer.feasible.items():
            self.disagreements += [
                f"seed {seed}: {each}" for each in self._compare(cluster.pods[uid], cluster, feasible)
            ]

    def _compare(self, pod: Pod, cluster: Cluster, feasible: set[str]) -> Iterator[str]:
        fit = Fit(pod, cluster)
        unmodelled = unmodelled_need(pod, cluster)
        by_node = {state.name: fit.refusals(state) for state in cluster.nodes}
        without_nominees = _fitting_without_nominees(pod, cluster)
        for name, refusals in by_node.items():
            state, fits = cluster.nodes[name], name in feasible
            self.verdicts += 1
            self.fits += fits
            if unmodelled:
                yield f"{pod.key} on {name}: we have no verdict, because of {unmodelled}"
            elif wrong := disagreement(pod, fit, state, fits):
                yield wrong
            elif fits:
                self.passed.update(each for each, at_stake in AT_STAKE.items() if at_stake(pod, state, cluster))
            else:
                refusers = {NOMINATIONS} if without_nominees & state.bit else {each.filter for each in refusals}
                self.refused.update(refusers)
                self.refused_alone.update(refusers if len(refusers) == 1 else ())


def disagreement(pod: Pod, fit: Fit, state: NodeState, fits: bool) -> str | None:
    """Say how we differ from the scheduler's verdict, `fits`, in our refusals or in our set of nodes."""
    refusals, is_in_set = fit.refusals(state), bool(fit.nodes() & state.bit)
    if fits == (not refusals) == is_in_set:
        return None
    ours = "; ".join(f"{each.filter}: {each.detail}" for each in refusals) or "no refusal"
    return (
        f"{pod.key} on {state.name}: the scheduler says it {'fits' if fits else 'does not fit'}; we have "
        f"{ours}, and the node is {'in' if is_in_set else 'not in'} our set"
    )


def cluster_of(stored: list[Json], minor_version: int) -> Cluster:
    """Read as the controller reads it, except that an object which cannot be parsed is an error."""
    cluster = Cluster(minor_version=minor_version)
    for obj in stored:
        if kind := kind_of(obj["apiVersion"], obj["kind"]):
            value, warning = kind.parse(obj, minor_version)
            if warning:
                raise ValueError(warning)
            if value:
                cluster.put(value)
    return cluster


def _fitting_without_nominees(pod: Pod, cluster: Cluster) -> int:
    with cluster.trial():
        for uid in [uid for nominees in cluster.nominated.values() for uid in nominees]:
            cluster.remove(Pod, uid)
        return Fit(pod, cluster).nodes()
