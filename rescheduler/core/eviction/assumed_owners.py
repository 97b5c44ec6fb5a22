"""Stand-ins for the custom resources that are known to make their pods again, and whose size we could not read.

Without a size nothing would wait for such a workload to be whole.
"""

from collections.abc import Container, Iterator

from rescheduler.core.eviction.owner_response import is_known_to_be_replaced
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.workloads import Workload


def assumed_owners(cluster: Cluster, known: Container[str]) -> Iterator[Workload]:
    """Yield a workload that wants the pods that it has, for each such owner whose UID is not `known`."""
    for uid, pods in cluster.by_owner.items():
        first = next(iter(pods.values()))
        if uid in known or first.owner is None or first.owner.is_built_in or first.owner.kind == "StatefulSet":
            continue
        if any(map(is_known_to_be_replaced, pods.values())):
            owner, size = first.owner, max(1, sum(not pod.terminating for pod in pods.values()))
            yield Workload(
                owner.api_version,
                owner.kind,
                first.namespace,
                owner.name,
                uid,
                replicas=size,
                surge_obstacle="its size is not known",
            )
