"""The cluster at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass

from rescheduler.core.index.cluster import Cluster
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.stored.controller import ControllerRecord


@dataclass(frozen=True)
class Snapshot:
    cluster: Cluster
    now: float  # from the data, never from the clock, so that a file always gives the same plans
    warnings: tuple[str, ...]
    runtime_classes: Sequence[Json]  # which `--add` applies
    controller: ControllerRecord | None = None  # None: not recorded
