"""Assembles Kubernetes objects, in any order and from any source, into one snapshot."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from pydantic import ValidationError

from rescheduler.core.eviction.assumed_owners import assumed_owners
from rescheduler.core.eviction.missing_pods import pods_lacking
from rescheduler.core.index.cluster import ASSUMED_MINOR_VERSION, NEWEST_MINOR_VERSION, Cluster, Value
from rescheduler.core.model.pods import Owner, Pod, PriorityClass, Rejections
from rescheduler.core.model.resources import Resources
from rescheduler.core.model.workloads import Workload
from rescheduler.core.scheduler.kubelet import REJECTIONS_COUNT_FOR, with_rejection
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.create_failures import FAILED_CREATE, recent_failures
from rescheduler.schema.kubernetes.custom_owners import parse_custom_owner
from rescheduler.schema.kubernetes.fields import DEFAULT_NAMESPACE, Json, stand_in_uid, timestamp
from rescheduler.schema.kubernetes.kinds import Kind, Parsed, Source
from rescheduler.schema.kubernetes.pods import PodJson, pod_of, resized_of
from rescheduler.schema.kubernetes.resizes import BY_TOTALS_FROM, RESIZE_COUNTS_FROM
from rescheduler.schema.kubernetes.validation import describe
from rescheduler.schema.settings.installed import Installed
from rescheduler.schema.stored import snapshot_header
from rescheduler.schema.stored.snapshot_header import Recording
from rescheduler.snapshots.admission import STANDARD_CLASSES
from rescheduler.snapshots.missing_kinds import gaps_in
from rescheduler.snapshots.parsing import limits, memory
from rescheduler.snapshots.parsing.coverage import how_to_add
from rescheduler.snapshots.parsing.limits import BadFile
from rescheduler.snapshots.snapshot import Snapshot
from rescheduler.snapshots.unrecorded_devices import doubt_unrecorded_devices

_MOST_UNREADABLE_NAMED = 10
_HEARTBEAT_PERIOD = 300  # a kubelet writes its node's status at least this often
_MINOR_VERSION = re.compile(r"v?1\.(\d{1,3})\b")
_SPELLINGS = {source.name.lower(): source.name for source in kinds.SOURCES}


def snapshot_of(objects: Iterable[Json], origin: str = "the objects") -> Snapshot:
    """Return the snapshot of these objects. `origin` names their source in messages."""
    assembly = Assembly()
    assembly.add_all(objects, origin)
    return assembly.finish(origin)


class Assembly:
    """A snapshot under construction: call `add_all` for each source, then `finish`.

    It keeps each object's value and not its JSON. If an object is listed twice, the newer version counts.
    """

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._latest: dict[Source, dict[str, Any]] = {source: {} for source in kinds.SOURCES}
        self._versions: dict[Source, dict[str, int]] = defaultdict(dict)
        self._custom: dict[str, Workload] = {}
        self._rejections: list[Rejections] = []
        self._unprioritised: set[str] = set()  # pods that name a class, but were never admitted
        self._by_totals: dict[str, Resources | None] = {}  # `resized`, for the pods that count differently by totals
        self._listed: set[Source] = set()  # kinds that are known to be listed in full
        self._unreadable: dict[str, None] = {}
        self._recording: Recording | None = None
        self._has_security_contexts = True
        self._heartbeat = 0.0
        self._kubelet_minor = 0
        self._count = 0

    @property
    def _minor_version(self) -> int:
        """The control plane's, as far as what has been read so far tells."""
        minor = _MINOR_VERSION.match(self._recording.server_version) if self._recording else None
        return int(minor[1]) if minor else self._kubelet_minor or ASSUMED_MINOR_VERSION

    def add_all(self, objects: Iterable[Json], origin: str) -> None:
        unfinished_lists: dict[str, bool] = {}
        for item in objects:
            self._count += 1
            if self._count > limits.MOST_OBJECTS:
                raise limits.too_many(origin, "objects", limits.MOST_OBJECTS)
            if source := kinds.source_of(_text(item, "apiVersion"), item["kind"]):
                self._add(source, item, origin)
                _check_room(origin, source.resource, len(self._latest[source]), _most_of(source))
            elif "items" in item:
                unfinished_lists[item["kind"]] = bool(_text(item.get("metadata"), "continue"))
                self._add_list(item, origin)
            elif meant := _misspelt_kind(item):
                self._unreadable[f"{origin}: objects of kind {item['kind'][:40]!r} are left out; write {meant}"] = None
            elif "spec" in item and (owner := parse_custom_owner(item)):
                self._custom[owner.uid] = owner
                _check_room(origin, "custom owners", len(self._custom), limits.MOST_OF_A_KIND)
        self.warnings += (
            f"{origin} ends on a page of a longer {kind}; if no other file has the rest, {limits.RECORD_AGAIN}"
            for kind, unfinished in unfinished_lists.items()
            if unfinished
        )

    def _add(self, source: Source, item: Json, origin: str) -> None:
        if source is kinds.EVENT and item.get("reason") != FAILED_CREATE:
            return
        metadata = item.get("metadata")
        namespace = (_text(metadata, "namespace") or DEFAULT_NAMESPACE) if source.namespaced else ""
        key = f"{namespace}/{_text(metadata, 'name') or self._count}"
        if (version := _text(metadata, "resourceVersion")).isdecimal() and len(version) <= 20:
            versions = self._versions[source]
            if int(version) < versions.get(key, 0):
                return
            versions[key] = int(version)
        if key not in self._latest[source]:
            memory.allow_one_more_object()
        if not isinstance(source, Kind):
            self._latest[source][key] = source.slim(item)
            return
        self._latest[source][key], warning = self._read_pod(key, item) if source is kinds.POD else source.parse(item)
        if warning:
            self._unreadable[f"{origin}: {warning}"] = None
        elif source is kinds.NODE:
            self._note_node(item.get("status") or {})
        elif source is kinds.BUDGET and not item.get("status"):
            self._unreadable[f"{origin}: {source.title(item)} has no status, so it allows no eviction"] = None

    def _read_pod(self, key: str, item: Json) -> Parsed:
        """Parse a pod, and note what `finish` needs: a missing priority, a kubelet's rejection, and its resize.

        A resize is counted both by container and by totals, because the version is known only at the end.
        """
        self._by_totals.pop(key, None)
        self._unprioritised.discard(key)
        try:
            checked = cast(PodJson, kinds.POD.checked(item))
            pod = pod_of(checked, RESIZE_COUNTS_FROM)
            if pod and (by_totals := resized_of(checked, pod.spec, BY_TOTALS_FROM)) != pod.resized:
                self._by_totals[key] = by_totals
        except ValueError:
            parsed = kinds.POD.parse(item, RESIZE_COUNTS_FROM)
            return parsed if parsed.warning else kinds.POD.parse(item, BY_TOTALS_FROM)
        if pod is None and (rejection := kinds.rejection_in(item)):
            self._rejections.append(rejection)
        if pod and pod.spec.priority_class and "priority" not in item["spec"]:
            self._unprioritised.add(key)
        return Parsed(pod)

    def _note_node(self, status: Json) -> None:
        """Track the newest kubelet version and heartbeat, which stand in for a missing snapshot header."""
        if minor := _MINOR_VERSION.match(_text(status.get("nodeInfo"), "kubeletVersion")):
            self._kubelet_minor = max(self._kubelet_minor, int(minor[1]))
        for condition in status.get("conditions") or ():
            with suppress(ValueError):
                self._heartbeat = max(self._heartbeat, timestamp(_text(condition, "lastHeartbeatTime")))

    def _add_list(self, fields: Json, origin: str) -> None:
        if source := kinds.source_of(_text(fields, "apiVersion"), fields["kind"].removesuffix("List")):
            self._listed.add(source)
        if snapshot_header.FIELD in fields:
            self.add_recording(_recording_of(fields[snapshot_header.FIELD], origin))

    def add_recording(self, made: Recording) -> None:
        """Take in a snapshot's header, which gives the time, the server's version and the kinds that were listed."""
        sources = (source for source in kinds.SOURCES if made.devices or source not in kinds.OF_DEVICES)
        self._listed.update(source for source in sources if source.resource not in made.unrecorded)
        if self._recording is None or made.time > self._recording.time:
            self._recording = made
        self._has_security_contexts &= bool(made.security_contexts)
        self.warnings += unrecorded_warnings(made)

    def finish(self, origin: str) -> Snapshot:
        """Return the snapshot, with warnings about what it lacks. Raises BadFile if it has no nodes."""
        if not self._latest[kinds.NODE]:
            raise BadFile(origin, "there are no nodes in it", how_to_add(kinds.NODE))
        self._versions.clear()
        cluster = Cluster(minor_version=self._minor_version)
        if cluster.minor_version > NEWEST_MINOR_VERSION:
            self.warnings.append(
                f"Kubernetes 1.{cluster.minor_version} is newer than the 1.{NEWEST_MINOR_VERSION} that is modelled, "
                "so its scheduler may decide otherwise; look for a newer rescheduler"
            )
        for value in self._values(cluster):
            cluster.put(value)
            memory.check()
        now = self._now(cluster)
        self._add_evidence(cluster, now)
        unreadable = list(self._unreadable)
        if rest := unreadable[_MOST_UNREADABLE_NAMED:]:
            unreadable[_MOST_UNREADABLE_NAMED:] = [f"{len(rest)} more objects cannot be read in full"]
        doubts = doubt_unrecorded_devices(cluster, self._listed)
        gaps = gaps_in(cluster, self._listed.union(kinds.OF_DEVICES if doubts else ()))
        warnings = (*self.warnings, *unreadable, *doubts, *gaps)
        runtime_classes = list(self._latest[kinds.RUNTIME_CLASS].values())
        controller = self._recording.controller if self._recording else None
        return Snapshot(cluster, now, tuple(dict.fromkeys(warnings)), runtime_classes, controller)

    def _add_evidence(self, cluster: Cluster, now: float) -> None:
        """Add what only the whole cluster shows: which refusals still hold, and how large the unread owners are."""
        workloads = cluster.all(Workload)
        for uid, message in recent_failures(self._latest[kinds.EVENT].values(), now).items():
            if (workload := workloads.get(uid)) and not workload.create_failure and pods_lacking(workload, cluster):
                cluster.put(replace(workload, create_failure=message))
        for each in self._rejections:
            maker = workloads.get(each.owner_uid)
            if now < each.latest + REJECTIONS_COUNT_FOR or (maker and pods_lacking(maker, cluster)):
                cluster.put(with_rejection(each, cluster))
        for owner in list(assumed_owners(cluster, workloads)):
            cluster.put(owner)

    def _now(self, cluster: Cluster) -> float:
        """Return the time of the recording or, with no header, the latest time seen on a node or a pod."""
        if self._recording:
            return self._recording.time
        stuck = (pod.unschedulable_since or 0.0 for pod in cluster.pending.values())
        began = (
            pod.deletion_deadline - pod.spec.grace_period for pod in cluster.pods.values() if pod.deletion_deadline
        )
        # A pod can be deleted with a longer grace period than its own, so the heartbeats bound what that tells.
        deleted = min(max(began, default=0.0), self._heartbeat + _HEARTBEAT_PERIOD if self._heartbeat else math.inf)
        made = (*(pod.created for pod in cluster.pods.values()), *(each.latest for each in self._rejections))
        return max(self._heartbeat, deleted, *stuck, *made)

    def _values(self, cluster: Cluster) -> Iterator[Value]:
        """Yield every value for the caller to put into `cluster`.

        Pods come after nodes and PriorityClasses, because they are corrected against what `cluster` holds by then.
        """
        workloads: list[Workload] = []
        for kind in kinds.KINDS:
            values = filter(None, self._latest[kind].values())
            if kind.value_type is Workload:
                workloads += values
            elif kind is kinds.NAMESPACE and not self._has_security_contexts:
                yield from (replace(each, pod_security=None) for each in values)
            elif kind is not kinds.POD:
                yield from values
        owners = _Owners(workloads, self._custom.values())
        for key, pod in self._latest[kinds.POD].items():
            if pod is None:
                continue
            if key in self._unprioritised:
                pod = self._prioritised(pod, cluster)
            if pod.resized and cluster.minor_version < RESIZE_COUNTS_FROM:
                pod = replace(pod, resized=None)
            elif key in self._by_totals and cluster.minor_version >= BY_TOTALS_FROM:
                pod = replace(pod, resized=self._by_totals[key])
            if pod.uid in cluster.pods:  # a pod copied by hand must not replace the one whose uid it has
                pod = replace(pod, uid=stand_in_uid("Pod", pod.namespace, pod.name))
            owner = owners.resolve(pod.owner, pod.namespace)
            yield pod if owner is pod.owner else replace(pod, owner=owner)
        yield from owners.workloads()

    def _prioritised(self, pod: Pod, cluster: Cluster) -> Pod:
        name = pod.spec.priority_class
        known = cluster.all(PriorityClass).get(name) or STANDARD_CLASSES.get(name)
        if known is None:
            self.warnings.append(
                f"pods without a priority name the missing PriorityClass {name}, so they count as priority 0; "
                "add the output of `kubectl get priorityclasses -o json`"
            )
            return pod
        may_preempt = known.may_preempt and pod.spec.may_preempt
        return replace(pod, spec=replace(pod.spec, priority=known.value, may_preempt=may_preempt))


class _Owners:
    """Matches owner references to workloads. In a hand-written file, one side often has a uid and the other none.

    Call `resolve` for each pod, then `workloads`. A custom resource is kept only if something refers to it.
    """

    def __init__(self, built_in: list[Workload], custom: Collection[Workload]) -> None:
        self._wanted = list(built_in)
        self._unreferenced = {each.uid: each for each in custom}
        self._by_name = {stand_in_uid(w.kind, w.namespace, w.name): w for w in (*custom, *built_in)}
        self._any_without_uid = any(key == each.uid for key, each in self._by_name.items())

    def resolve(self, owner: Owner | None, namespace: str) -> Owner | None:
        """Return the reference with the uid of its workload. If it has that already, it is the same object."""
        if owner is None:
            return None
        if self._any_without_uid or owner.uid in self._by_name:
            by_name = stand_in_uid(owner.kind, namespace, owner.name)
            if (workload := self._by_name.get(by_name)) and by_name in (owner.uid, workload.uid):
                owner = replace(owner, uid=workload.uid)
        if owner.uid in self._unreferenced:
            self._wanted.append(self._unreferenced.pop(owner.uid))
        return owner

    def workloads(self) -> Iterator[Workload]:
        for workload in self._wanted:  # `resolve` appends to this list as it follows owners upwards
            owner = self.resolve(workload.owner, workload.namespace)
            yield workload if owner is workload.owner else replace(workload, owner=owner)


def unrecorded_warnings(made: Recording) -> Iterator[str]:
    """Yield a warning if kinds that bear on plans are missing. Events only add to an explanation."""
    if resources := ", ".join(each for each in made.unrecorded if each != kinds.EVENT.resource):
        yield f"{resources} could not be listed, so plans may differ from the controller's; ask for `list` on them"


def _misspelt_kind(item: Json) -> str | None:
    """Return the kind that we read if the object's differs from it only in case, spaces or a full stop."""
    meant = _SPELLINGS.get(item["kind"].strip(" .").lower())
    return meant if meant and kinds.source_of(_text(item, "apiVersion"), meant) else None


def _most_of(source: Source) -> int:
    """Return the limit on the number of objects of this kind."""
    if source is kinds.NODE:
        return limits.MOST_NODES
    return limits.MOST_REPLICA_SETS if source is kinds.REPLICA_SET else limits.MOST_OF_A_KIND


def _check_room(origin: str, things: str, count: int, most: int) -> None:
    memory.check()
    if count > most:
        raise limits.too_many(origin, things, most)


def _text(mapping: object, key: str) -> str:
    """Return the field if it is a string, else "". For the few fields that are read before validation."""
    value = mapping.get(key) if type(mapping) is dict else None
    return value if type(value) is str else ""


def _recording_of(field: object, origin: str) -> Recording:
    version = str(field.get("version")) if isinstance(field, dict) else ""
    if version.isdecimal() and version != str(snapshot_header.VERSION):
        cause = f"it is a snapshot of format {version[:20]}, and this release reads format {snapshot_header.VERSION}"
        raise BadFile(origin, cause, "use a newer rescheduler")
    try:
        recording = Recording.model_validate(field)
        Installed.model_validate((recording.controller and recording.controller.settings) or {})
    except ValidationError as error:
        raise BadFile(origin, f"the field `{snapshot_header.FIELD}` is damaged ({describe(error)})") from None
    return recording
