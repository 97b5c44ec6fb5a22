"""What a rolling run keeps in an annotation on its nodes, and when a node that has come back is in order again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from rescheduler.core.eviction.owner_response import is_per_node
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import is_owned_by, pods_of, workload_of
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Mark, Pod

ROLL_ANNOTATION = "rescheduler.io/roll"


class RollStage(StrEnum):
    """How far a node has come. The values are stored."""

    BEGUN = "begun"
    RAN = "ran"  # the command has succeeded
    DONE = "done"
    ALL_DONE = "allDone"  # on one node, while the records are being removed from the others


@dataclass(frozen=True)
class RollRecord:
    command: str  # a digest, since the text may hold a secret
    stage: RollStage
    began: float
    sizes: Mapping[str, int] = EMPTY  # the Ready pods that each of the node's workloads had, by its UID
    agents: tuple[str, ...] = ()  # the `agent_key` of each of its own pods that was Ready
    boot: str = ""  # the node's UID and bootID when the command began


def agent_key(pod: Pod, cluster: Cluster) -> str | None:
    """Return what a pod that serves its node has in common with the one that takes its place. None for other pods."""
    if Mark.MIRROR in pod.marks:
        return pod.key
    return pod.owner.uid if pod.owner and (is_owned_by(pod, "DaemonSet") or is_per_node(pod, cluster)) else None


def ready_agents(pods: Iterable[Pod], cluster: Cluster) -> set[str]:
    return set(filter(None, (agent_key(pod, cluster) for pod in pods if pod.ready)))


def sizes_of(pods: Iterable[Pod], cluster: Cluster) -> dict[str, int]:
    """Return how many Ready pods the workloads of these pods have, by their UIDs. A Job owes none."""
    serving = (pod for pod in pods if not (pod.spec.runs_once or agent_key(pod, cluster)))
    workloads = filter(None, {workload_of(pod, cluster) for pod in serving})
    return {each.uid: sum(pod.ready for pod in pods_of(each, cluster)) for each in workloads}


def unready_agents(node: str, record: RollRecord, cluster: Cluster) -> list[Pod]:
    """Return the node's own pods that were Ready, and are not. One that the command has removed is not missed."""
    pods = list(state.pods.values()) if (state := cluster.nodes.get(node)) else []
    awaited = set(record.agents) - ready_agents(pods, cluster)
    return [pod for pod in pods if agent_key(pod, cluster) in awaited]
