"""Nodes, taints and tolerations."""

from collections.abc import Iterable
from dataclasses import dataclass

from rescheduler.core.model.frozen import EMPTY, Labels
from rescheduler.core.model.resources import Resources

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
OS = "kubernetes.io/os"
NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE = "NoSchedule", "PreferNoSchedule", "NoExecute"
UNREACHABLE = "node.kubernetes.io/unreachable"
HOLD_ANNOTATION, DRAIN_ANNOTATION = "rescheduler.io/hold", "rescheduler.io/drain"


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    value: str = ""
    effect: str = NO_SCHEDULE

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str = ""  # empty: any
    value: str | None = ""  # None: operator Exists
    effect: str = ""  # empty: any


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        each.key in ("", taint.key) and each.effect in ("", taint.effect) and each.value in (None, taint.value)
        for each in tolerations
    )


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    allocatable: Resources
    labels: Labels = EMPTY
    taints: tuple[Taint, ...] = ()
    uid: str = ""
    ready: bool = True
    cordoned: bool = False
    deleting: bool = False
    under_pressure: bool = False  # DiskPressure or PIDPressure
    declared_features: frozenset[str] = frozenset()
    hold_record: str | None = None  # the text of HOLD_ANNOTATION, which may be in a format we cannot read
    by_dra: frozenset[str] = frozenset()  # the resources in `allocatable` that the cluster has counted from its devices


@dataclass(frozen=True, slots=True)
class Namespace:
    name: str
    labels: Labels = EMPTY
    deleting: bool = False
    pod_security: str | None = None  # the level that it enforces, unless that is `privileged`
    pod_security_version: int | None = None  # a minor version. None: the server's
