"""Sets our verdicts on pods that use devices beside the scheduler's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.devices import DeviceClaim
from rescheduler.core.model.pods import Pod
from rescheduler.core.scheduler.devices.needs import needs_of
from rescheduler.core.scheduler.filters.dynamic_resources import flaw_in_devices
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.unmodelled import unmodelled_need
from simulations.agreement.comparison import cluster_of, disagreement
from simulations.agreement.device_scenario import RISKY
from simulations.agreement.oracle import Answer

FEATURES = (
    "a template", "an allocated claim", "several claims", "a selector", "All", "firstAvailable", "a constraint",
    "admin access", "a device for several nodes",
)  # fmt: skip
GATED_FEATURES = ("a partition", "a share", "a toleration", "an extended resource")
_BY_CLASS = {"link": "a device for several nodes", "part": "a partition", "nic": "a share"}


@dataclass
class DeviceTally:
    gates: bool
    verdicts: int = 0
    fits: int = 0
    accepted: Counter[str] = field(default_factory=Counter)  # verdicts, by what the pod asks for
    refused: Counter[str] = field(default_factory=Counter)  # on a node that only devices can rule out
    flawed: Counter[str] = field(default_factory=Counter)  # pods, by cause
    unmodelled: Counter[str] = field(default_factory=Counter)  # pods on which we give no verdict, by our reason
    cautious: int = 0  # risky pods that we call flawed, though the scheduler did not get to the fault
    disagreements: list[str] = field(default_factory=list)

    @property
    def features(self) -> tuple[str, ...]:
        return FEATURES + GATED_FEATURES * self.gates

    def unseen(self) -> list[str]:
        """The features that were not confirmed both ways."""
        return [name for name in self.features if not (self.accepted[name] and self.refused[name])]

    def add(self, seed: int, answer: Answer, minor_version: int) -> None:
        """Every second pod is judged by its templates, as a replacement is before its claims are made."""
        cluster = cluster_of(answer.stored, minor_version)
        for pod in [cluster.pods[uid] for uid in answer.feasible][::2]:
            for name in pod.made_claims.values():
                cluster.remove(DeviceClaim, f"{pod.namespace}/{name}")
        for uid, feasible in answer.feasible.items():
            self.disagreements += [f"seed {seed}: {e}" for e in self._compare(cluster.pods[uid], cluster, feasible)]

    def _compare(self, pod: Pod, cluster: Cluster, feasible: set[str]) -> Iterator[str]:
        if need := unmodelled_need(pod, cluster):
            self.unmodelled[need] += 1
            return
        if flaw := flaw_in_devices(pod, cluster):
            if feasible and RISKY in pod.labels and flaw.cause in ("selector_error", "invalid_claim"):
                self.cautious += 1
                return
            self.flawed[flaw.cause] += 1
        fit, features = Fit(pod, cluster), set(_features_of(pod, cluster))
        for state in list(cluster.nodes):
            fits = state.name in feasible
            self.verdicts += 1
            self.fits += fits
            if wrong := disagreement(pod, fit, state, fits):
                yield wrong
            elif fits:
                self.accepted.update(features)
            elif not (flaw or state.node.taints or pod.spec.node_selector):
                self.refused.update(features)


def _features_of(pod: Pod, cluster: Cluster) -> Iterator[str]:
    needs = needs_of(pod, cluster)
    requests = [request for claim in needs.unallocated for request in claim.wanted.requests]
    options = [option for request in requests for option in request]
    present = {
        "a template": any(entry.template for entry in pod.spec.device_claims),
        "an allocated claim": needs.allocated,
        "several claims": len(needs.unallocated) > 1,
        "a selector": any(each.selectors for each in options),
        "All": any(each.count is None for each in options),
        "firstAvailable": any(len(each) > 1 for each in requests),
        "a constraint": any(claim.wanted.constraints for claim in needs.unallocated),
        "admin access": any(each.is_admin for each in options),
        "a toleration": any(each.tolerations for each in options),
        "an extended resource": needs.extended,
    }
    yield from (name for name, is_present in present.items() if is_present)
    yield from (_BY_CLASS[each.device_class] for each in options if each.device_class in _BY_CLASS)
