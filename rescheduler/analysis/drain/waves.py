"""Which nodes can be emptied at once, with none waiting on another's budget."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rescheduler.core.eviction.allowances import budgets_over
from rescheduler.core.eviction.state import tied_to
from rescheduler.core.eviction.uptime import is_ordered, serves
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import is_owned_by, peers_of, siblings_of, workload_name
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.move import Move

_QUORUM_ROLES = {f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd")}


@dataclass(slots=True)
class Load:
    """What some moves take of each budget and workload that lets only so many pods go at a time."""

    pods: Counter[str] = field(default_factory=Counter)  # by the limit's name
    at_a_time: dict[str, int] = field(default_factory=dict)

    def goes_with(self, other: "Load") -> bool:
        shared = (name for name in other.pods if name in self.pods)
        return all(self.pods[name] + other.pods[name] <= self.at_a_time[name] for name in shared)

    def add(self, other: "Load") -> None:
        self.pods.update(other.pods)
        self.at_a_time |= other.at_a_time

    @property
    def slowest(self) -> tuple[int, str | None]:
        """How many rounds of evictions it takes, and the limit that makes it more than one."""
        rounds, name = max(
            ((-(-count // self.at_a_time[name]), name) for name, count in self.pods.items()), default=(1, "")
        )
        return rounds, name if rounds > 1 else None


def load_of(pods: Iterable[Pod], cluster: Cluster, sizes: dict[str, int]) -> Load:
    """Return what moving these pods takes of their budgets and workloads.

    With no budget, as many of a workload's pods may go as are Ready, and of an ordered StatefulSet one.
    `sizes` keeps how many may go of each workload, for the next call on the same cluster.
    """
    load = Load()
    for pod in pods:
        limits = {f"the budget {each.key}": each.allowed for each in budgets_over(pod, cluster) if each.charges(pod)}
        if pod.owner and serves(pod) and not _goes_with_a_sibling(pod, cluster):
            if (name := workload_name(pod, cluster)) not in sizes:
                sizes[name] = 1 if is_ordered(pod, cluster) else sum(each.ready for each in peers_of(pod, cluster))
            limits[name] = sizes[name]
        load.pods.update(limits.keys())
        load.at_a_time |= {name: max(1, most) for name, most in limits.items()}
    return load


def _goes_with_a_sibling(pod: Pod, cluster: Cluster) -> bool:
    """True for all but the first of the pods of one owner that a disk or a claim makes leave their node at once."""
    tied = tied_to(pod, cluster) if pod.spec.claims or pod.spec.device_claims else ()
    is_later = any((each.owner, each.node) == (pod.owner, pod.node) and each.name < pod.name for each in tied)
    return is_later and not is_ordered(pod, cluster)


def in_waves(loads: Mapping[str, Load], most: int | None) -> list[list[str]]:
    """Put each node into the first wave that it does not hold up, and that has fewer than `most`."""
    waves: list[tuple[list[str], Load]] = []
    for node, load in loads.items():
        if (wave := next((each for each in waves if len(each[0]) != most and each[1].goes_with(load)), None)) is None:
            waves.append(wave := ([], Load()))
        wave[0].append(node)
        wave[1].add(load)
    return [sorted(nodes) for nodes, _ in waves]


def as_followed(waves: Sequence[Sequence[str]], moves: Sequence[Move]) -> list[list[str]]:
    """Return the waves in the order of the moves. Where the landings make the moves of several mix, they become one."""
    wave_of = {node: index for index, wave in enumerate(waves) for node in wave}
    visits = [wave_of[move.frees or ""] for move in moves if move.is_replaced_elsewhere and not move.hand_over]
    last_visit = {wave: index for index, wave in enumerate(visits)}
    groups: list[set[int]] = []
    until = -1
    for index, wave in enumerate(visits):
        if index > until:
            groups.append(set())
        groups[-1].add(wave)
        until = max(until, last_visit[wave])
    groups += ({index} for index, wave in enumerate(waves) if wave and index not in last_visit)
    return [sorted(node for index in group for node in waves[index]) for group in groups]


def may_restart_together(names: Sequence[str], cluster: Cluster) -> bool:
    """False if these nodes have what no eviction moves, and must not lose at once.

    That is two members of the control plane's quorum, or all the Ready pods of a DaemonSet.
    """
    states = [cluster.nodes[name] for name in names]
    if sum(not _QUORUM_ROLES.isdisjoint(each.node.labels) for each in states) > 1:
        return False
    daemons = [pod for each in states for pod in each.pods.values() if pod.ready and is_owned_by(pod, "DaemonSet")]
    here = Counter(pod.owner for pod in daemons)
    one_of_each = {pod.owner: pod for pod in daemons}.values()
    return not any(1 < here[pod.owner] == sum(each.ready for each in siblings_of(pod, cluster)) for pod in one_of_each)
