"""Pods. Everything that siblings have in common is in `PodSpec`, so that they can share one."""

import math
from dataclasses import dataclass, field
from enum import Enum, Flag, auto

from rescheduler.core.model.devices import ClaimEntry
from rescheduler.core.model.frozen import EMPTY, FrozenMap, Labels
from rescheduler.core.model.nodes import Toleration
from rescheduler.core.model.resources import ONE_POD, Resources
from rescheduler.core.model.selectors import NodeSelector, NodeTerm, Selector

DEFAULT_SCHEDULER, GKE_PACKING_SCHEDULER = "default-scheduler", "gke.io/optimize-utilization-scheduler"
SYSTEM_PRIORITY = 2_000_000_000
REVISION_LABELS = ("pod-template-hash", "controller-revision-hash")
POD_INDEX = "apps.kubernetes.io/pod-index"
PLACEHOLDER = "rescheduler.io/placeholder"  # the label of all that a drain makes to ask for nodes


@dataclass(frozen=True, slots=True)
class HostPort:
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"  # an empty hostIP is stored as this
    sidecar: bool = False


@dataclass(frozen=True, slots=True)
class AffinityTerm:
    """A pod affinity or anti-affinity term that can be matched without the pod that has it.

    The pod's own namespace is filled in where the term implies it, and `matchLabelKeys` are merged into the selector.
    """

    selector: Selector | None
    topology_key: str
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None


@dataclass(frozen=True, slots=True)
class SpreadConstraint:
    """One of a pod's `topologySpreadConstraints`."""

    selector: Selector | None  # with `matchLabelKeys` merged
    topology_key: str
    max_skew: int = 1
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


@dataclass(frozen=True, slots=True)
class EphemeralVolume:
    """A generic ephemeral volume. Its claim is named `<pod>-<name>` and lives as long as the pod."""

    name: str
    storage_class: str | None = None  # None: the default class
    size: int = 0
    access_modes: frozenset[str] = frozenset()


class Role(Enum):
    APP = auto()
    INIT = auto()
    SIDECAR = auto()  # an init container that keeps running


@dataclass(frozen=True, slots=True)
class Container:
    """What one container declares. Quotas and LimitRanges look at each."""

    name: str
    requests: Resources = EMPTY  # with explicit zeros, as are the limits
    limits: Resources = EMPTY
    role: Role = Role.APP


@dataclass(frozen=True, slots=True, order=True)
class Violation:
    """One way in which a spec falls short of a Pod Security level."""

    level: str  # the laxest that forbids it
    what: str  # a noun phrase: "a privileged container"
    is_omission: bool = False  # a mutating webhook, or OpenShift, may fill the field in
    since: int = 0  # the minor versions of the level that forbid it, with `until` the first that no longer does
    until: float = math.inf


@dataclass(frozen=True, slots=True)
class PodSpec:
    """The parts of a pod's spec that bear on admission, scheduling and eviction."""

    requests: Resources = ONE_POD  # as the spec declares them; see `Pod.requests`
    limits: Resources = EMPTY  # only a quota on limits reads them
    unset_cpu: int = 0  # containers that request no CPU; scoring counts a default for each
    unset_memory: int = 0
    priority: int = 0
    priority_class: str = ""
    may_preempt: bool = True  # False: preemptionPolicy Never
    scheduler: str = DEFAULT_SCHEDULER
    gates: tuple[str, ...] = ()  # the names of its schedulingGates
    grace_period: int = 30
    runs_once: bool = False  # its restartPolicy is not Always
    has_deadline: bool = False  # activeDeadlineSeconds, by which a quota can select it
    os: str = ""
    tolerations: tuple[Toleration, ...] = ()
    node_selector: Labels = EMPTY
    node_affinity: NodeSelector | None = None
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[AffinityTerm, ...] = ()
    anti_affinity: tuple[AffinityTerm, ...] = ()
    spread: tuple[SpreadConstraint, ...] = ()
    preferred_nodes: tuple[tuple[NodeTerm, int], ...] = ()  # with weights
    preferred_pods: tuple[tuple[AffinityTerm, int], ...] = ()  # anti-affinity has a negative weight
    preferred_spread: tuple[SpreadConstraint, ...] = ()
    claims: tuple[str, ...] = ()
    ephemeral_volumes: tuple[EphemeralVolume, ...] = ()
    empty_dir: bool = False  # of any medium, as `kubectl drain` counts them
    scratch: bool = False  # a disk-backed emptyDir or ephemeral volume that is not only a sidecar's
    host_data: bool = False  # it can write to a hostPath outside the system's own folders
    node_features: frozenset[str] = frozenset()  # which a node must declare to run it
    device_claims: tuple[ClaimEntry, ...] = ()
    unmodelled: str | None = None  # any other constraint that we cannot simulate, as a noun phrase
    containers: tuple[Container, ...] = ()
    is_sized_whole: bool = False  # it has pod-level resources
    violations: frozenset[Violation] = frozenset()
    inline_drivers: tuple[str, ...] = ()  # of the CSI volumes that it names without a claim


@dataclass(frozen=True, slots=True)
class Owner:
    """An ownerReference with `controller: true`."""

    api_version: str
    kind: str
    name: str
    uid: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def is_built_in(self) -> bool:
        """False for a custom resource, even one that shares a built-in kind's name, as Volcano's Job does."""
        return self.group in ("", "apps", "batch")


@dataclass(frozen=True, slots=True)
class Group:
    """Pods that start only together, and may all restart if one is lost."""

    kind: str  # a noun phrase: "a JobSet"
    key: str  # which no other group has
    size: int = 0  # as declared. 0: unknown
    is_coscheduled: bool = False  # by a plug-in of the scheduler that we do not model


class Mark(Flag):
    """Yes-or-no facts about a pod, as flags."""

    NONE = 0
    ASKS_CRITICAL = auto()  # by either critical-pod annotation; it counts only in a trusted namespace
    DO_NOT_EVICT = auto()
    MAY_EVICT = auto()  # its owner accepts that an eviction ends its work for good
    SAFE_TO_EVICT = auto()  # by cluster-autoscaler's annotation, which vouches only for interrupting a Job
    MIRROR = auto()
    GANG = auto()
    MACHINE = auto()  # it runs a virtual machine, which an eviction stops unless `Workload.migrates`
    UNREADABLE = auto()  # it could not be parsed, so nobody knows how full its node is
    PREEMPTED = auto()  # the scheduler has chosen it as a victim
    REPLACED = auto()  # whoever runs it says that its owner, a custom resource, makes it again
    LEFT_BY_DRAINS = auto()  # by Cluster API's label, as is the next
    LEFT_TO_FINISH = auto()
    PLACEHOLDER = auto()
    EXPECTED = auto()  # it exists, or is on its node, only in a forecast


@dataclass(frozen=True, slots=True)
class Trouble:
    """What the kubelet reports of a bound pod that is not Ready, or whose resize it has not granted."""

    since: float
    waiting: str | None = None  # why a container is not running, such as ImagePullBackOff
    resize: str | None = None  # Deferred or Infeasible


@dataclass(frozen=True, slots=True)
class Pod:
    """A pod that has not finished. Times are seconds since the epoch."""

    uid: str
    namespace: str
    name: str
    spec: PodSpec
    labels: Labels = EMPTY
    node: str | None = None
    owner: Owner | None = None
    marks: Mark = Mark.NONE
    created: float = 0.0
    started: bool = True  # False: phase Pending
    ready: bool = True
    ready_since: float = 0.0
    start_time: float | None = None  # the scheduler preempts the youngest first
    protected_until: float = 0.0  # the end of an opt-out that lasts only so long
    unschedulable_since: float | None = None  # set while the scheduler marks it unschedulable
    nominated_node: str | None = None
    deletion_deadline: float | None = None  # metadata.deletionTimestamp
    resized: Resources | None = None  # what it occupies, where a resize under way makes that differ from the spec
    index_failures: int = 0  # of its index in an Indexed Job
    trouble: Trouble | None = None
    made_claims: FrozenMap[str] = EMPTY  # the ResourceClaims that have been made for it, by the name of their entry
    group: Group | None = None
    replaces: "Pod | None" = field(default=None, compare=False, repr=False)  # in a forecast: whose place it takes

    @property
    def original(self) -> "Pod":
        """The pod that it stands for, through any number of replacements. That is itself unless it is one."""
        return self.replaces.original if self.replaces else self

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def requests(self) -> Resources:
        """What the pod occupies on its node, allowing for a resize under way."""
        return self.resized or self.spec.requests

    @property
    def terminating(self) -> bool:
        return self.deletion_deadline is not None

    @property
    def is_in_an_unmodelled_gang(self) -> bool:
        return self.group.is_coscheduled if self.group else Mark.GANG in self.marks

    @property
    def ordinal(self) -> int | None:
        """Its place in a StatefulSet. None if neither its label nor its name tells, as in some anonymized snapshots."""
        text = self.labels.get(POD_INDEX) or self.original.name.rpartition("-")[2]
        return int(text) if text.isascii() and text.isdecimal() and len(text) <= 10 else None

    @property
    def claim_names(self) -> tuple[str, ...]:
        """The names of all its PersistentVolumeClaims, including those of its ephemeral volumes."""
        return self.spec.claims + tuple(f"{self.name}-{volume.name}" for volume in self.spec.ephemeral_volumes)


@dataclass(frozen=True, slots=True)
class Rejections:
    """The latest pods of one owner that one node's kubelet has rejected."""

    owner_uid: str
    node: str
    reason: str  # the last one's, such as TopologyAffinityError
    pods: tuple[tuple[float, str], ...]  # when each was made, and its UID; the newest last

    @property
    def name(self) -> str:
        return f"{self.owner_uid}/{self.node}"

    @property
    def latest(self) -> float:
        return self.pods[-1][0]


@dataclass(frozen=True, slots=True)
class PriorityClass:
    name: str
    value: int
    may_preempt: bool = True
    is_default: bool = False
