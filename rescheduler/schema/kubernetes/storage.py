"""PersistentVolumeClaims, PersistentVolumes, StorageClasses, and the CSI objects that limit where a volume can go."""

from math import ceil
from sys import intern
from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.quantity import parse_quantity
from rescheduler.core.model.storage import (
    AttachLimits,
    Attachment,
    StorageCapacity,
    StorageClass,
    StorageDriver,
    Volume,
    VolumeClaim,
)
from rescheduler.schema.kubernetes.fields import (
    DEFAULT_NAMESPACE,
    NOTHING,
    Metadata,
    Present,
    Quantities,
    Quantity,
    amounts_of,
    is_true,
    labels_of,
    namespace_of,
)
from rescheduler.schema.kubernetes.label_selectors import (
    LabelSelectorJson,
    NodeSelectorJson,
    NodeTermJson,
    node_selector_of,
    selector_of,
)
from rescheduler.schema.kubernetes.pod_volumes import ClaimSpec, claim_size

# The in-tree disks that count against a CSI driver's attach limit: source, provisioner and that driver.
_MIGRATED = (
    ("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
)
MIGRATED_PROVISIONERS = {provisioner: driver for _, provisioner, driver in _MIGRATED}

StorageAnnotations = TypedDict(
    "StorageAnnotations",
    {
        "pv.kubernetes.io/bind-completed": str,
        "volume.kubernetes.io/selected-node": str,
        "volume.beta.kubernetes.io/storage-class": str,
        "storageclass.kubernetes.io/is-default-class": str,
        "storageclass.beta.kubernetes.io/is-default-class": str,
    },
    total=False,
)


class StorageMetadata(Metadata, total=False):
    annotations: StorageAnnotations


class Phase(TypedDict, total=False):
    phase: str


class ClaimJson(TypedDict, total=False):
    metadata: Required[StorageMetadata]
    spec: Required[ClaimSpec]
    status: Phase


def claim_of(claim: ClaimJson) -> VolumeClaim:
    metadata, spec = claim["metadata"], claim["spec"]
    annotations, phase = metadata.get("annotations", NOTHING), claim.get("status", NOTHING).get("phase")
    volume = spec.get("volumeName") or None
    return VolumeClaim(
        namespace_of(metadata),
        metadata["name"],
        volume=volume,
        bound=volume is not None and ("pv.kubernetes.io/bind-completed" in annotations or phase in (None, "Bound")),
        storage_class=_class_name(metadata, spec.get("storageClassName", "")),
        size=claim_size(spec),
        access_modes=shared(frozenset(spec.get("accessModes", ()))),
        block=spec.get("volumeMode") == "Block",
        selector=selector_of(spec.get("selector")),
        selected_node=annotations.get("volume.kubernetes.io/selected-node"),
        deleting="deletionTimestamp" in metadata or phase == "Lost",
    )


def _class_name(metadata: StorageMetadata, in_spec: str) -> str:
    return intern(metadata.get("annotations", NOTHING).get("volume.beta.kubernetes.io/storage-class", in_spec))


class VolumeMetadata(StorageMetadata, total=False):
    labels: dict[str, str]


class CsiSource(TypedDict, total=False):
    driver: Required[str]
    volumeHandle: str


class ClaimReference(TypedDict, total=False):
    namespace: str
    name: Required[str]
    uid: str


class VolumeAffinity(TypedDict, total=False):
    required: NodeSelectorJson


class VolumeSpec(TypedDict, total=False):
    accessModes: list[str]
    capacity: Quantities
    claimRef: ClaimReference
    nodeAffinity: VolumeAffinity
    storageClassName: str
    volumeMode: str
    csi: CsiSource
    local: Present
    hostPath: Present
    awsElasticBlockStore: Present
    azureDisk: Present
    cinder: Present
    gcePersistentDisk: Present
    portworxVolume: Present


class VolumeJson(TypedDict, total=False):
    metadata: Required[VolumeMetadata]
    spec: Required[VolumeSpec]
    status: Phase


def volume_of(volume: VolumeJson) -> Volume:
    metadata, spec = volume["metadata"], volume["spec"]
    csi, claim = spec.get("csi", NOTHING), spec.get("claimRef")
    driver = csi.get("driver") or next((driver for source, _, driver in _MIGRATED if source in spec), None)
    phase = volume.get("status", NOTHING).get("phase", "Bound" if claim else "Available")
    reserved = claim is not None and not claim.get("uid")  # offered to that claim whatever its phase
    return Volume(
        metadata["name"],
        labels=labels_of(metadata.get("labels")),
        node_affinity=node_selector_of(spec.get("nodeAffinity", NOTHING).get("required")),
        local="local" in spec or "hostPath" in spec,
        driver=driver and intern(driver),
        handle=csi.get("volumeHandle") or metadata["name"],
        storage_class=_class_name(metadata, spec.get("storageClassName", "")),
        size=ceil(amounts_of(spec.get("capacity")).get("storage", 0)),
        access_modes=shared(frozenset(spec.get("accessModes", ()))),
        block=spec.get("volumeMode") == "Block",
        claim=f"{claim.get('namespace', DEFAULT_NAMESPACE)}/{claim['name']}" if claim else None,
        available=(phase == "Available" or reserved) and "deletionTimestamp" not in metadata,
    )


def unreadable_volume(remains: VolumeJson) -> Volume:
    """Return a stand-in that counts as local and suits no node, so a pod that uses it cannot move."""
    return Volume(remains["metadata"]["name"], node_affinity=(), local=True)


class TopologyRequirement(TypedDict, total=False):
    key: Required[str]
    values: list[str]


class Topology(TypedDict, total=False):
    matchLabelExpressions: list[TopologyRequirement]


class StorageClassJson(TypedDict, total=False):
    metadata: Required[StorageMetadata]
    provisioner: str
    volumeBindingMode: str
    allowedTopologies: list[Topology]


def storage_class_of(storage_class: StorageClassJson) -> StorageClass:
    metadata, provisioner = storage_class["metadata"], storage_class.get("provisioner", "")
    annotations = metadata.get("annotations", NOTHING)
    terms = list(map(_node_term, storage_class.get("allowedTopologies", ())))
    return StorageClass(
        metadata["name"],
        provisioner=MIGRATED_PROVISIONERS.get(provisioner, provisioner),
        waits_for_consumer=storage_class.get("volumeBindingMode") == "WaitForFirstConsumer",
        allowed_topologies=node_selector_of({"nodeSelectorTerms": terms}) if terms else None,
        is_default=any(is_true(str(value)) for key, value in annotations.items() if key.endswith("/is-default-class")),
    )


def _node_term(topology: Topology) -> NodeTermJson:
    return {
        "matchExpressions": [
            {"key": each["key"], "operator": "In", "values": each.get("values", [])}
            for each in topology.get("matchLabelExpressions", ())
        ]
    }


class Allocatable(TypedDict, total=False):
    count: int


class NodeDriver(TypedDict, total=False):
    name: Required[str]
    allocatable: Allocatable


class NodeDrivers(TypedDict, total=False):
    drivers: list[NodeDriver]


class CsiNodeJson(TypedDict, total=False):
    metadata: Required[Metadata]
    spec: NodeDrivers


def attach_limits_of(node: CsiNodeJson) -> AttachLimits:
    """Return how many volumes each CSI driver can attach to the node."""
    drivers = node.get("spec", NOTHING).get("drivers", ())
    counts = {each["name"]: each["allocatable"]["count"] for each in drivers if "count" in each.get("allocatable", ())}
    installed = shared(frozenset(each["name"] for each in drivers))
    return AttachLimits(intern(node["metadata"]["name"]), shared(FrozenMap(counts)), installed=installed)


def unreadable_attach_limits(remains: CsiNodeJson) -> AttachLimits:
    """Return a stand-in under which no plan attaches a volume to the node."""
    return AttachLimits(remains["metadata"]["name"], unreadable=True)


class AttachmentSource(TypedDict, total=False):
    persistentVolumeName: str


class AttachmentSpec(TypedDict):
    attacher: str
    nodeName: str
    source: AttachmentSource


class AttachmentJson(TypedDict):
    metadata: Metadata
    spec: AttachmentSpec


def attachment_of(attachment: AttachmentJson) -> Attachment:
    metadata, spec = attachment["metadata"], attachment["spec"]
    node, driver = intern(spec["nodeName"]), intern(spec["attacher"])
    volume = spec["source"].get("persistentVolumeName")
    return Attachment(metadata["name"], node, driver, volume, deleting="deletionTimestamp" in metadata)


class DriverSpec(TypedDict, total=False):
    storageCapacity: bool
    preventPodSchedulingIfMissing: bool


class DriverJson(TypedDict, total=False):
    metadata: Required[Metadata]
    spec: DriverSpec


def driver_of(driver: DriverJson) -> StorageDriver:
    spec: DriverSpec = driver.get("spec", NOTHING)
    return StorageDriver(
        driver["metadata"]["name"], spec.get("storageCapacity", False), spec.get("preventPodSchedulingIfMissing", False)
    )


def unreadable_driver(remains: DriverJson) -> StorageDriver:
    """Return a stand-in whose new volumes need a node that has it and reports capacity."""
    return StorageDriver(remains["metadata"]["name"], reports_capacity=True, must_be_installed=True)


class CapacityJson(TypedDict, total=False):
    metadata: Required[Metadata]
    storageClassName: Required[str]
    nodeTopology: LabelSelectorJson
    capacity: Quantity
    maximumVolumeSize: Quantity


def capacity_of(capacity: CapacityJson) -> StorageCapacity:
    metadata, largest = capacity["metadata"], capacity.get("maximumVolumeSize", capacity.get("capacity", "0"))
    return StorageCapacity(
        namespace_of(metadata),
        metadata["name"],
        intern(capacity["storageClassName"]),
        selector_of(capacity.get("nodeTopology")),
        ceil(parse_quantity(largest)),
    )
