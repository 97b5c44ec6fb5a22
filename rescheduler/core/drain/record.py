"""What a drain keeps in an annotation on its nodes: all that is needed to carry it on, or to undo it."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.execution.wholeness import Owed
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import EMPTY

LAPSE = 6.0  # seconds without a renewal, after which a drain is taken to be dead


@dataclass(frozen=True)
class DrainRecord:
    """A drain's record on one node. Only one of its records is renewed, and only that one has the scale records.

    While it has any, another node keeps a copy, since a drained node may be deleted at any moment.
    """

    drain: str
    since: float  # the pods made before then are not replacements
    renewed: float = 0.0
    sizes: Mapping[str, int] = EMPTY  # the pods that this node's workloads must have in the end, by their UIDs
    scale_records: tuple[ScaleRecord, ...] = ()
    copy_of: str | None = None  # in a copy: the node that has the original
    evicting: Mapping[str, float] = EMPTY  # until when a pod that has a spare may yet be evicted, by its UID
    owner: str | None = None  # of a record of `make-room`: as in its holds

    @property
    def owed(self) -> Owed:
        return Owed(self.sizes, self.since)


def running_drains(records: Mapping[str, DrainRecord], now: float) -> dict[str, DrainRecord]:
    """Return those of the records, by node, whose drain still runs. Clocks differ, so this errs towards running."""
    alive = {each.drain for each in records.values() if each.renewed + 2 * LAPSE > now}
    return {node: each for node, each in records.items() if each.drain in alive}


def left_on(nodes: Container[str], by_node: Mapping[str, DrainRecord], records: Iterable[DrainRecord]) -> set[str]:
    """Return the ids of the drains that have, or had, a record on any of these nodes. `records` has the copies too."""
    drains = {each.drain for name, each in by_node.items() if name in nodes}
    return drains | {each.drain for each in records if each.copy_of and each.copy_of in nodes}


def deleted_with_a_surge(records: Iterable[DrainRecord], cluster: Cluster) -> list[str]:
    """Return the nodes that are gone, and of whose drain only a copy tells that a workload is scaled up."""
    return sorted({each.copy_of for each in records if each.copy_of and each.copy_of not in cluster.nodes})


def raised_by(drains: Container[str], records: Iterable[DrainRecord]) -> tuple[ScaleRecord, ...]:
    """Return the fields that these drains have raised, each once."""
    return tuple(dict.fromkeys(raised for each in records if each.drain in drains for raised in each.scale_records))


def has_a_spare(raised: ScaleRecord, cluster: Cluster) -> bool:
    """True while the workload has as many pods as it was scaled up to."""
    owners = (cluster.top_owner(pod) for pod in cluster.pods.values() if not pod.terminating)
    is_size = raised.field == "replicas"
    return is_size and sum(bool(owner and owner.uid == raised.workload_uid) for owner in owners) >= raised.after
