"""Claims, volumes and what limits them."""

from dataclasses import dataclass

from rescheduler.core.model.frozen import EMPTY, FrozenMap, Labels
from rescheduler.core.model.selectors import NodeSelector, Selector

READ_WRITE_ONCE_POD = "ReadWriteOncePod"
SHAREABLE = frozenset({"ReadWriteMany", "ReadOnlyMany"})  # the access modes that serve several nodes at once


@dataclass(frozen=True, slots=True)
class VolumeClaim:
    """A PersistentVolumeClaim."""

    namespace: str
    name: str
    volume: str | None = None  # spec.volumeName
    bound: bool = False  # the binding is complete
    storage_class: str = ""
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    block: bool = False  # volumeMode is Block
    selector: Selector | None = None  # None: any volume
    selected_node: str | None = None
    deleting: bool = False  # it is being deleted, or its phase is Lost

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Volume:
    """A PersistentVolume."""

    name: str
    labels: Labels = EMPTY
    node_affinity: NodeSelector | None = None
    local: bool = False  # a `local` or `hostPath` source
    driver: str | None = None  # the CSI driver, also for an in-tree type that has migrated to it
    handle: str = ""
    storage_class: str = ""
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    block: bool = False
    claim: str | None = None  # claimRef, as namespace/name
    available: bool = False  # phase Available, and not being deleted


@dataclass(frozen=True, slots=True)
class StorageClass:
    name: str
    provisioner: str = ""
    waits_for_consumer: bool = False
    allowed_topologies: NodeSelector | None = None
    is_default: bool = False


@dataclass(frozen=True, slots=True)
class AttachLimits:
    """A CSINode: how many volumes each driver can attach to the node."""

    name: str  # the node's
    by_driver: FrozenMap[int] = EMPTY
    unreadable: bool = False  # any driver may be at its limit
    installed: frozenset[str] = frozenset()  # its drivers, also those with no limit


@dataclass(frozen=True, slots=True)
class Attachment:
    """A VolumeAttachment."""

    name: str
    node: str
    driver: str
    volume: str | None  # the PersistentVolume's name
    deleting: bool = False


@dataclass(frozen=True, slots=True)
class StorageDriver:
    """A CSIDriver."""

    name: str
    reports_capacity: bool = False
    must_be_installed: bool = False  # preventPodSchedulingIfMissing


@dataclass(frozen=True, slots=True)
class StorageCapacity:
    """A CSIStorageCapacity: how large a volume of a class can be provisioned for some nodes."""

    namespace: str
    name: str
    storage_class: str
    nodes: Selector | None
    largest_volume: int  # maximumVolumeSize, else capacity, else 0
