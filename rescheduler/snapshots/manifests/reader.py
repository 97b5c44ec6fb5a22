"""Reads the manifests given to `--add`, and returns the pending pods that applying them would create."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from rescheduler.core.admission.limit_ranges import with_defaults
from rescheduler.core.index.cluster import Value
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.devices import DeviceClaim
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.storage import VolumeClaim
from rescheduler.core.model.workloads import Autoscaler, Quota, Workload
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.fields import DEFAULT_NAMESPACE, Json, stand_in_uid
from rescheduler.schema.kubernetes.kinds import Kind, Source
from rescheduler.schema.kubernetes.storage import ClaimJson
from rescheduler.schema.kubernetes.validation import describe, validated
from rescheduler.snapshots.admission import Admission
from rescheduler.snapshots.manifests.new_pods import new_pods, tie_to_node
from rescheduler.snapshots.manifests.other_kinds import (
    as_made_by_a_cron_job,
    is_cron_job,
    is_made_anew,
    job_of,
    may_make_pods,
    name_of,
)
from rescheduler.snapshots.manifests.quotas_and_budgets import doubts_about_autoscaler, doubts_about_budget, with_usage
from rescheduler.snapshots.manifests.size import MOST_MANIFESTS, MOST_REPLICAS, check_new_pods
from rescheduler.snapshots.parsing import memory
from rescheduler.snapshots.parsing.files import objects_from
from rescheduler.snapshots.parsing.folders import Folder
from rescheduler.snapshots.parsing.limits import BadFile, too_many
from rescheduler.snapshots.snapshot import Snapshot

_SURROUNDINGS = (
    kinds.NAMESPACE,
    kinds.NODE,
    kinds.PRIORITY_CLASS,
    kinds.STORAGE_CLASS,
    kinds.VOLUME,
    kinds.LIMIT_RANGE,
    kinds.DEVICE_CLASS,
    kinds.RESOURCE_SLICE,
    kinds.CLAIM_TEMPLATE,
)


@dataclass
class Additions:
    """What applying the manifests would add to the cluster."""

    pods: list[Pod] = field(default_factory=list)  # pending and admitted
    values: list[Value] = field(default_factory=list)  # their workloads, claims and classes
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Manifest:
    origin: str
    source: Source
    item: Json

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn a ValueError in the body into a BadFile that names this manifest."""
        try:
            yield
        except ValueError as error:
            raise BadFile(
                f"{self.origin}: {self.source.title(self.item)}", describe(error), "mend the manifest"
            ) from None


def read_additions(paths: Sequence[str], snapshot: Snapshot, namespace: str = DEFAULT_NAMESPACE) -> Additions:
    """Return what applying the manifests at `paths` would add. The snapshot is left as it was.

    An object that cannot be read is an error here, not a warning as in a snapshot: it is what the user asks about.
    """
    with memory.limited(", ".join(paths)):
        return _additions(paths, snapshot, namespace)


def _additions(paths: Sequence[str], snapshot: Snapshot, namespace: str) -> Additions:
    added = Additions()
    manifests = list(_manifests(paths, namespace, added.warnings).values())
    makers = [each for each in manifests if isinstance(each.source, Kind) and each.source.value_type in (Pod, Workload)]
    has_other_use = any(each.source in (*_SURROUNDINGS, kinds.BUDGET, kinds.QUOTA) for each in manifests)
    if paths and not (makers or has_other_use):
        advice = "--add takes those, with their PriorityClasses, claims, budgets and quotas"
        cause = "there is no Deployment, DaemonSet, StatefulSet, CronJob, Job or Pod in it"
        raise BadFile(", ".join(paths), cause, added.warnings[-1].partition(": ")[2] if added.warnings else advice)
    check_new_pods(", ".join(paths), ((each.source, each.item) for each in makers), len(snapshot.cluster.nodes))

    def of(*sources: Source) -> list[_Manifest]:
        return [each for source in sources for each in manifests if each.source is source]

    # Pods are admitted against all that comes before them. Budgets and autoscalers are judged by the pods.
    surroundings = [each for each in manifests if each.source in _SURROUNDINGS]
    before = [*surroundings, *of(kinds.QUOTA, kinds.CLAIM, kinds.DEVICE_CLAIM)]
    applier = _Applier(snapshot, added)
    with snapshot.cluster.trial():
        for manifest in (*of(kinds.RUNTIME_CLASS), *before, *makers, *of(kinds.BUDGET, kinds.AUTOSCALER)):
            with manifest.reporting():
                applier.apply(manifest)
    added.warnings += dict.fromkeys(applier.admission.warnings)
    return added


def _manifests(paths: Sequence[str], namespace: str, warnings: list[str]) -> dict[str, _Manifest]:
    """Return the manifests by kind and name. As with `kubectl apply`, the last one of a name wins."""
    found, count = {}, 0
    for origin, objects in objects_from(paths, warnings.append, Folder.manifests):
        for written in objects:
            if (count := count + 1) > MOST_MANIFESTS:
                raise too_many(origin, "manifests", MOST_MANIFESTS)
            item = job_of(written) if is_cron_job(written) else written
            if source := kinds.source_of(str(item.get("apiVersion") or ""), item["kind"]):
                item = _as_new(item, source, namespace)
                item = as_made_by_a_cron_job(item) if is_cron_job(written) else item
                found[source.title(item)] = _Manifest(origin, source, item)
            elif may_make_pods(item):
                advice = "to try its pods, add them as a Deployment or a Job"
                warnings.append(f"{origin}: the {item['kind']} {name_of(item)} is passed over; {advice}")
    return found


def _as_new(item: Json, source: Source, namespace: str) -> Json:
    """Return the object as if newly created, without the uid, owners, timestamps and status of an exported one.

    A Node keeps its status, which holds its capacity.
    """
    written = item.get("metadata")
    if not isinstance(written, dict):
        return item
    name = written.get("name") or (written.get("generateName") and f"{written['generateName']}new")
    namespace = written.get("namespace") or namespace
    metadata = {key: written.get(key) for key in ("labels", "annotations")} | {"name": name, "namespace": namespace}
    metadata["uid"] = "added:" + stand_in_uid(source.name, namespace, str(name))
    return item | {"metadata": metadata} | ({} if source is kinds.NODE else {"status": None})


class _StatefulSpec(TypedDict, total=False):
    volumeClaimTemplates: list[ClaimJson]


class _Applier:
    """Puts manifests into the snapshot's cluster, and collects what they add."""

    def __init__(self, snapshot: Snapshot, added: Additions) -> None:
        self._snapshot, self._added = snapshot, added
        self.admission = Admission(snapshot.cluster, snapshot.runtime_classes)

    def apply(self, manifest: _Manifest) -> None:
        kind, checked = manifest.source, manifest.source.checked(manifest.item)
        if not isinstance(kind, Kind):
            self.admission.runtime_classes.insert(0, checked)
        elif kind is kinds.CLAIM:
            self._claim(checked)
        elif kind is kinds.DEVICE_CLAIM:  # its spec cannot be changed, and it keeps its devices
            if kind.identity(checked) not in self._snapshot.cluster.all(DeviceClaim):
                self._put(kind.convert(checked))
        elif kind is kinds.POD:
            self._pod(checked)
        elif kind.value_type is Workload:
            self._workload(manifest, kind, checked)
        else:
            self._other(manifest, kind.convert(checked))

    def _put(self, value: Value | None) -> None:
        if value:
            self._snapshot.cluster.put(value)
            self._added.values.append(value)
            memory.check()

    def _other(self, manifest: _Manifest, value: Value | None) -> None:
        cluster, doubts = self._snapshot.cluster, list[str]()
        if isinstance(value, Autoscaler):
            doubts += doubts_about_autoscaler(value, cluster)
        else:
            self._put(with_usage(value, cluster) if isinstance(value, Quota) else value)
        if isinstance(value, Budget):
            doubts += doubts_about_budget(value, self._added.pods, cluster)
        self._added.warnings += (f"{manifest.origin}: {doubt}" for doubt in doubts)

    def _with_present_replicas(self, checked: Json, kind: str) -> Json:
        """Return the manifest with the cluster's `replicas` if it has none, since `kubectl apply` would keep those."""
        key = f"{kind} {checked['metadata']['namespace']}/{checked['metadata']['name']}"
        counts = (each.replicas for each in self._snapshot.cluster.all(Workload).values() if each.key == key)
        present = next(counts, None)
        if present is None or kind == "Job" or "spec" not in checked:
            return checked
        return checked | {"spec": {"replicas": present} | checked["spec"]}

    def _workload(self, manifest: _Manifest, kind: Kind, checked: Json) -> None:
        workload = kind.convert(self._with_present_replicas(checked, kind.name))
        assert isinstance(workload, Workload)
        if "template" not in checked.get("spec", ()):
            raise ValueError("spec.template is missing")
        if not 0 <= (workload.replicas or 0) <= MOST_REPLICAS:
            raise ValueError(f"the number of replicas must be between 0 and the limit of {MOST_REPLICAS:,}")
        if workload.first_ordinal < 0:
            raise ValueError("spec.ordinals.start is negative")
        present = (each.key for each in self._snapshot.cluster.all(Workload).values())
        if workload.kind == "Job" and not is_made_anew(manifest.item) and workload.key in present:
            self._added.warnings.append(f"{manifest.origin}: {workload.key} exists, so applying it makes no pod")
            return
        self._put(workload)
        stateful = validated(TypeAdapter(_StatefulSpec), manifest.item["spec"])
        claim_templates = [dict(each) for each in stateful.get("volumeClaimTemplates", ())]
        before = len(self._added.pods)
        for pod, claims in new_pods(workload, claim_templates, checked["spec"]["template"], self._snapshot.cluster):
            for claim in claims:
                self._claim(claim)
            self._pod(pod)
        if len(self._added.pods) == before:
            cause = "it has no replicas" if workload.replicas == 0 else "no node suits it"
            self._added.warnings.append(f"{manifest.origin}: {workload.key} makes no pod: {cause}")

    def _claim(self, checked: Json) -> None:
        claim = kinds.CLAIM.convert(checked)
        assert isinstance(claim, VolumeClaim)
        for value in self.admission.provision(claim, names_a_class="storageClassName" in checked["spec"]):
            self._put(value)

    def _pod(self, checked: Json) -> None:
        metadata, spec = checked["metadata"], checked["spec"]
        if not spec["containers"]:
            raise ValueError("it has no containers")
        if node := spec.pop("nodeName", None):  # it would bypass the scheduler, but must fit there all the same
            tie_to_node(spec, node)
        self.admission.admit(spec)
        metadata["uid"] = "added:" + stand_in_uid("Pod", metadata["namespace"], metadata["name"])
        pod = kinds.POD.convert(checked, self._snapshot.cluster.minor_version)
        assert isinstance(pod, Pod)
        now, admitted = self._snapshot.now, with_defaults(pod.spec, pod.namespace, self._snapshot.cluster)
        pod = replace(pod, spec=admitted, marks=pod.marks | Mark.EXPECTED, created=now, unschedulable_since=now)
        self._added.pods.append(self._snapshot.cluster.counted(pod))
        memory.check()
