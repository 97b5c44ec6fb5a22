"""A pod's volumes: its claims, its scratch storage, and the disks that we cannot simulate."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from math import ceil
from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.model.frozen import shared
from rescheduler.core.model.pods import EphemeralVolume
from rescheduler.schema.kubernetes.containers import ContainerJson, Containers, Requests, all_containers, sidecars
from rescheduler.schema.kubernetes.fields import NOTHING, Present, amounts_of
from rescheduler.schema.kubernetes.label_selectors import LabelSelectorJson

# Webhooks inject these as plain containers, each with an emptyDir that holds nothing of worth.
INJECTED_SIDECARS = frozenset({
    "istio-proxy", "linkerd-proxy", "consul-dataplane", "envoy-sidecar", "kuma-sidecar", "daprd", "vault-agent",
})  # fmt: skip
_SYSTEM_FOLDERS = ("/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sys", "/usr", "/var/log", "/var/run")
# Disks, the folders that they are mounted in, and software that keeps its data beside it.
_DATA_AMONG_THEM = re.compile(
    r"/dev/(sd|vd|xvd|nvme|disk/|mapper/)|/run/media/|/usr/local/(?!(s?bin|lib|lib64|etc|include|nvidia|cuda)(/|$))"
)


class ClaimSpec(TypedDict, total=False):
    accessModes: list[str]
    resources: Requests
    selector: LabelSelectorJson
    storageClassName: str
    volumeMode: str
    volumeName: str


class VolumeClaimTemplate(TypedDict):
    spec: ClaimSpec


class Ephemeral(TypedDict):
    volumeClaimTemplate: VolumeClaimTemplate


class ClaimSource(TypedDict):
    claimName: str


class EmptyDir(TypedDict, total=False):
    medium: str


class HostPath(TypedDict, total=False):
    path: Required[str]
    type: str


class InlineDisks(TypedDict, total=False):
    """In-tree disks that a pod names without a claim.

    The scheduler counts these against attach limits, or keeps two pods that use the same disk apart.
    """

    awsElasticBlockStore: Present
    azureDisk: Present
    cinder: Present
    gcePersistentDisk: Present
    iscsi: Present
    portworxVolume: Present
    rbd: Present
    vsphereVolume: Present


class OtherSources(TypedDict, total=False):
    """The other sources that the Pod Security level `restricted` forbids."""

    azureFile: Present
    cephfs: Present
    fc: Present
    flexVolume: Present
    flocker: Present
    gitRepo: Present
    glusterfs: Present
    nfs: Present
    photonPersistentDisk: Present
    quobyte: Present
    scaleIO: Present
    storageos: Present


FORBIDDEN_SOURCES = InlineDisks.__optional_keys__ | OtherSources.__optional_keys__


class InlineCsi(TypedDict):
    driver: str


class PodVolume(InlineDisks, OtherSources, total=False):
    name: Required[str]
    csi: InlineCsi
    persistentVolumeClaim: ClaimSource
    ephemeral: Ephemeral
    emptyDir: EmptyDir
    hostPath: HostPath


def drop_idle_volumes(spec: Containers, volumes: Sequence[PodVolume]) -> list[PodVolume]:
    """Return the volumes that have a source that we read, and remove the others' plain mounts from `spec`.

    A service account token's volume has a random name, which would make every pod's spec unique.
    """
    kept = [volume for volume in volumes if len(volume) > 1]
    names = {volume["name"] for volume in kept}
    for container in all_containers(spec):
        written = container.pop("volumeMounts", ())
        if mounts := [mount for mount in written if mount["name"] in names or "bindMountOptions" in mount]:
            container["volumeMounts"] = mounts
    return kept


def claim_size(spec: ClaimSpec) -> int:
    return ceil(amounts_of(spec.get("resources", NOTHING).get("requests")).get("storage", 0))


def claim_names(volumes: Iterable[PodVolume]) -> tuple[str, ...]:
    names = (volume["persistentVolumeClaim"]["claimName"] for volume in volumes if "persistentVolumeClaim" in volume)
    return tuple(dict.fromkeys(names))


def ephemeral_volumes(volumes: Iterable[PodVolume]) -> tuple[EphemeralVolume, ...]:
    specs = {each["name"]: each["ephemeral"]["volumeClaimTemplate"]["spec"] for each in volumes if "ephemeral" in each}
    return shared(
        tuple(
            EphemeralVolume(
                name, spec.get("storageClassName"), claim_size(spec), frozenset(spec.get("accessModes", ()))
            )
            for name, spec in specs.items()
        )
    )


def has_inline_disk(volumes: Iterable[PodVolume]) -> bool:
    return any(not InlineDisks.__optional_keys__.isdisjoint(volume) for volume in volumes)


def has_scratch(spec: Containers, volumes: Iterable[PodVolume]) -> bool:
    """True if the pod has an ephemeral volume or an emptyDir on disk, other than one that only sidecars mount."""
    on_disk = {
        volume["name"]
        for volume in volumes
        if "ephemeral" in volume or ("emptyDir" in volume and not volume["emptyDir"].get("medium"))
    }
    injected = [container for container in spec["containers"] if container.get("name") in INJECTED_SIDECARS]
    own = [container for container in spec["containers"] if container.get("name") not in INJECTED_SIDECARS]
    return bool(on_disk - (_mounted(injected + sidecars(spec)) - _mounted(own)))


def has_host_data(spec: Containers, volumes: Iterable[PodVolume]) -> bool:
    """True if the pod may keep data in a hostPath: one outside the system's folders that is not only read."""
    names = {
        volume["name"]
        for volume in volumes
        if (source := volume.get("hostPath"))
        and source.get("type") != "Socket"
        and not system_folder_of(source["path"])
    }
    containers = all_containers(spec) if names else ()
    mounts = [mount for each in containers for mount in each.get("volumeMounts", ())]
    writable = {mount["name"] for mount in mounts if not mount.get("readOnly")}
    return bool(names - ({mount["name"] for mount in mounts} - writable))


def system_folder_of(path: str) -> str | None:
    """Return the node's own folder that the path is in, if it is in one."""
    path = posixpath.normpath(path)
    folders = () if _DATA_AMONG_THEM.match(path) else _SYSTEM_FOLDERS
    return next((folder for folder in folders if f"{path}/".startswith(f"{folder}/")), None)


def _mounted(containers: Iterable[ContainerJson]) -> set[str]:
    return {
        mount["name"] for each in containers for mount in each.get("volumeMounts", []) + each.get("volumeDevices", [])
    }
