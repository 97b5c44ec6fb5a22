"""What the API server's default admission plug-ins do to a new pod or claim."""

from collections.abc import Sequence
from dataclasses import replace

from rescheduler.core.eviction.replacement import class_for
from rescheduler.core.index.cluster import Cluster, Value
from rescheduler.core.model.nodes import NO_EXECUTE
from rescheduler.core.model.pods import PriorityClass
from rescheduler.core.model.policy import CRITICAL_CLASS, CRITICAL_PRIORITY
from rescheduler.core.model.storage import StorageClass, Volume, VolumeClaim
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.pod_specs import SYSTEM_CLASSES

STANDARD_CLASSES = {
    CRITICAL_CLASS: PriorityClass(CRITICAL_CLASS, CRITICAL_PRIORITY, may_preempt=False),
    **{name: PriorityClass(name, value) for name, value in SYSTEM_CLASSES.items()},
}
_NO_CLASS = PriorityClass("", 0)
_TOLERATED_AT_FIRST = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Admission:
    """Admits new pods and claims to a snapshot's cluster. Raises ValueError where the API server would refuse."""

    def __init__(self, cluster: Cluster, runtime_classes: Sequence[Json]) -> None:
        self._cluster = cluster
        self.runtime_classes = list(runtime_classes)  # the first of a name counts
        self.warnings: list[str] = []

    def admit(self, spec: Json) -> None:
        """Fill in the spec's priority, default tolerations and RuntimeClass fields, in place."""
        chosen = self._priority_class(spec.get("priorityClassName"))
        spec |= {"priorityClassName": chosen.name, "priority": chosen.value}
        if not chosen.may_preempt:
            spec["preemptionPolicy"] = "Never"
        tolerations = spec.setdefault("tolerations", [])
        tolerations += ({"key": key, "operator": "Exists", "effect": NO_EXECUTE} for key in _TOLERATED_AT_FIRST)
        if name := spec.get("runtimeClassName"):
            self._apply_runtime_class(spec, name)

    def _priority_class(self, name: str | None) -> PriorityClass:
        known = self._cluster.all(PriorityClass)
        if not name:
            return class_for("", self._cluster) or _NO_CLASS
        if name in known:
            return known[name]
        if name == CRITICAL_CLASS:
            self.warnings.append(f"the snapshot has no PriorityClass {name}, so the one that we install is assumed")
        if name in STANDARD_CLASSES:
            return STANDARD_CLASSES[name]
        for pod in self._cluster.pods.values() if not known else ():
            if pod.spec.priority_class == name:
                return PriorityClass(name, pod.spec.priority, pod.spec.may_preempt)
        raise ValueError(f"neither the snapshot nor the manifest has the PriorityClass {name}")

    def _apply_runtime_class(self, spec: Json, name: str) -> None:
        runtime = next((each for each in self.runtime_classes if each["metadata"]["name"] == name), None)
        if runtime is None:
            self.warnings.append(
                f"the RuntimeClass {name} is missing, so its overhead and node selector are not counted; "
                "add the output of `kubectl get runtimeclasses -o json`"
            )
            return
        scheduling = runtime.get("scheduling", {})
        spec["overhead"] = runtime.get("overhead", {}).get("podFixed", {})
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | scheduling.get("nodeSelector", {})
        spec["tolerations"] += scheduling.get("tolerations", ())

    def provision(self, claim: VolumeClaim, names_a_class: bool) -> list[Value]:
        """Return a new claim as the scheduler would find it, and any volume bound to it. Return [] if it exists.

        It gets the default class unless it names one, and is bound at once unless its class waits for a pod.
        """
        classes = self._cluster.all(StorageClass)
        if claim.key in self._cluster.all(VolumeClaim):
            return []
        if not names_a_class:
            default = min((each.name for each in classes.values() if each.is_default), default="")
            claim = replace(claim, storage_class=claim.storage_class or default)
        storage_class = classes.get(claim.storage_class)
        if claim.bound or (storage_class and storage_class.waits_for_consumer):
            return [claim]
        volume = self._free_volume(claim)
        if volume is None and storage_class and storage_class.provisioner != "kubernetes.io/no-provisioner":
            name, reach = f"new-{claim.namespace}-{claim.name}", storage_class.allowed_topologies
            volume = Volume(name, node_affinity=reach, driver=storage_class.provisioner, handle=name, size=claim.size)
        if volume is None:
            return [claim]
        return [replace(claim, volume=volume.name, bound=True), replace(volume, claim=claim.key, available=False)]

    def _free_volume(self, claim: VolumeClaim) -> Volume | None:
        suitable = (
            volume
            for volume in self._cluster.unclaimed.members(claim.storage_class)
            if volume.claim in (None, claim.key)
            and (volume.size >= claim.size and volume.block == claim.block)
            and claim.access_modes <= volume.access_modes
            and (claim.selector is None or claim.selector.matches(volume.labels))
        )
        return min(suitable, key=lambda volume: (volume.claim is None, volume.size, volume.name), default=None)
