"""The order in which a drain would rather move pods: first those that can be spared, as canaries."""

from collections.abc import Sequence

from rescheduler.core.eviction.state import must_land
from rescheduler.core.eviction.surge import surge_obstacle
from rescheduler.core.eviction.uptime import is_last_ready, serves
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.world import World


def can_be_spared(pod: Pod, world: World) -> bool:
    """True for a Ready pod whose workload stays up if its replacement never starts."""
    cluster = world.cluster
    return serves(pod) and not (is_last_ready(pod, cluster) and surge_obstacle(pod, cluster, world.policy))


def least_risky_first(pods: Sequence[Pod], waves: Sequence[Sequence[str]], world: World) -> list[Pod]:
    """Return the pods wave by wave. Each wave ends with the Ready pods that cannot be spared."""
    wave_of = {node: index for index, wave in enumerate(waves) for node in wave}
    ranks = {pod.uid: (wave_of.get(pod.node or "", 0), _risk_of(pod, world)) for pod in pods}
    ordered = sorted(pods, key=lambda pod: ranks[pod.uid])
    first = [pod for pod in ordered if ranks[pod.uid][0] == ranks[ordered[0].uid][0]]
    return with_a_canary_first(first, world) + ordered[len(first) :]


def _risk_of(pod: Pod, world: World) -> int:
    """Return 2 for a pod that would be gone for good, 1 for another that cannot be spared, and else 0."""
    return 2 if pod.owner is None else int(pod.ready and not can_be_spared(pod, world))


def with_a_canary_first(pods: Sequence[Pod], world: World) -> list[Pod]:
    """Bring forward one pod that can be spared, if possible one with no state."""
    canary = min((pod for pod in pods if can_be_spared(pod, world)), key=must_land, default=None)
    return sorted(pods, key=lambda pod: pod is not canary)
