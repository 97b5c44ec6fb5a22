"""The record of a surge, and the pods that must be left alone while one is under way."""

from collections.abc import Iterable
from dataclasses import dataclass

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import lineage


@dataclass(frozen=True, slots=True)
class ScaleRecord:
    """A field that a surge raises, recorded beforehand so that any leader can set it back."""

    rescue: str
    workload_uid: str
    path: str  # of the object or subresource in the API
    field: str
    before: int | None  # None: it was unset
    after: int
    # The server records who set the field, so someone else's change to the same number can be told from ours.
    has_field_manager: bool = False
    deadline: float = 0.0  # from then on it is overdue


def tied_to_a_surge(rescue_id: str | None, records: Iterable[ScaleRecord], cluster: Cluster) -> set[str]:
    """Return the UIDs of the pods whose workload is scaled up for another, or that share a budget with them.

    A budget that counts a spare seems to allow more than it will once that spare is scaled away.
    """
    surged = {record.workload_uid for record in records if record.rescue != rescue_id}
    if not surged:
        return set()
    replicas = [
        pod
        for siblings in cluster.by_owner.values()
        if any(owner.uid in surged for owner in lineage(next(iter(siblings.values())), cluster))
        for pod in siblings.values()
    ]
    budgets = {budget.key for pod in replicas for budget in cluster.budgets_of(pod)}
    namespaces = {pod.namespace for pod in replicas}
    neighbours = (pod for pod in cluster.pods.values() if pod.namespace in namespaces)
    sharing = (pod for pod in neighbours if any(budget.key in budgets for budget in cluster.budgets_of(pod)))
    return {pod.uid for pod in (*replicas, *sharing)}
