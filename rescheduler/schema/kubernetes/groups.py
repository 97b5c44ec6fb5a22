"""How a pod shows which group it belongs to."""

from collections.abc import Mapping
from typing import NamedTuple

from typing_extensions import TypedDict

from rescheduler.core.model.frozen import Labels, shared
from rescheduler.core.model.pods import Group

_LWS_GROUP, _KUEUE_GROUP = "leaderworkerset.sigs.k8s.io/group-key", "kueue.x-k8s.io/pod-group-name"
COSCHEDULING_KEYS = frozenset({
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "scheduling.k8s.io/group-name",  # Volcano's, as is the next
    "scheduling.volcano.sh/group-name",
})  # fmt: skip
GANG_KEYS = COSCHEDULING_KEYS | {_KUEUE_GROUP, _LWS_GROUP, "leaderworkerset.sigs.k8s.io/name"}


class _Kind(NamedTuple):
    name: str
    size_annotation: str = ""


# By the label or annotation that the members share. Kueue may also give the others its own, so it comes last.
GROUP_KEYS = {
    "jobset.sigs.k8s.io/jobset-name": _Kind("a JobSet"),
    _LWS_GROUP: _Kind("a LeaderWorkerSet's group", "leaderworkerset.sigs.k8s.io/size"),
    "ray.io/worker-group-replica-name": _Kind("a Ray replica of several hosts"),
    _KUEUE_GROUP: _Kind("a pod group of Kueue", "kueue.x-k8s.io/pod-group-total-count"),
}
SIZE_ANNOTATIONS = {each.size_annotation for each in GROUP_KEYS.values() if each.size_annotation}


class NativeGroup(TypedDict, total=False):
    """A pod's `schedulingGroup`, or the `workloadRef` that came before it."""

    podGroupName: str
    name: str
    podGroup: str
    podGroupReplicaKey: str


def group_of(
    namespace: str, labels: Labels, annotations: Mapping[str, object], native: NativeGroup | None
) -> Group | None:
    if not (native or annotations) and GROUP_KEYS.keys().isdisjoint(labels):
        return None
    said = {**annotations, **labels}
    is_coscheduled = any(said.get(key) for key in COSCHEDULING_KEYS)
    for key, kind in GROUP_KEYS.items():
        if said.get(key):
            size = str(said.get(kind.size_annotation, ""))
            declared = int(size) if size.isascii() and size.isdecimal() and len(size) < 10 else 0
            return shared(Group(kind.name, f"{namespace}/{key}={said[key]}", declared, is_coscheduled))
    return Group("a PodGroup", f"{namespace}/{sorted(native.items())}", 0, is_coscheduled) if native else None
