"""What a drain has yet to move or to wait for, besides its own moves."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from rescheduler.core.drain.record import DrainRecord
from rescheduler.core.eviction.departures import is_on_a_ready_node, is_overdue
from rescheduler.core.eviction.missing_pods import pods_lacking
from rescheduler.core.eviction.starting import is_starting, why_failing
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.workloads import Workload
from rescheduler.core.planner.vacate_rules import must_move
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.replacements import GIVE_UP, SETTLE


class Awaited(NamedTuple):
    is_waiting: bool = False
    surprise: str | None = None


def _pods_on(nodes: Iterable[str], world: World) -> Iterator[Pod]:
    return (pod for state in filter(None, map(world.cluster.nodes.get, nodes)) for pod in state.pods.values())


def pods_to_move(goal: Goal, world: World) -> Iterator[Pod]:
    return (pod for pod in _pods_on(goal.vacate, world) if must_move(pod, goal))


def leaving_pods(goal: Goal, world: World) -> Awaited:
    """Wait for the terminating pods, whoever deleted them. On a node that is not Ready they would never finish."""
    leaving = (pod for pod in _pods_on(goal.vacate, world) if pod.terminating and goal.pod_selector.matches(pod.labels))
    pods = [pod for pod in leaving if is_on_a_ready_node(pod, world.cluster)]
    stuck = (f"{pod.key} does not finish terminating" for pod in pods if is_overdue(pod, world.now))
    return Awaited(bool(pods), next(stuck, None))


def awaited_from_earlier(records: Collection[DrainRecord], world: World, may_be_stranded: int) -> Awaited:
    """Wait for the replacements of the pods that earlier runs of the drain evicted, as far as those can be told."""
    cluster, now = world.cluster, world.now
    since = min((each.since for each in records), default=now)
    last_seen = max((each.renewed for each in records), default=0.0)
    is_waiting, stranded = False, []
    for uid in {uid for record in records for uid in record.owners}:
        owner = cluster.all(Workload).get(uid)
        is_waiting |= owner is not None and pods_lacking(owner, cluster) > 0 and now < last_seen + GIVE_UP
        pods = (each for each in cluster.by_owner.members(uid) if not each.terminating)
        for pod in (each for each in pods if each.created >= since and not each.spec.gated):
            if not pod.ready and (cause := why_failing(pod)):
                return Awaited(surprise=f"{pod.key}, from an earlier run of this drain, does not start ({cause})")
            is_stuck = pod.unschedulable_since is not None and now > pod.unschedulable_since + SETTLE
            stranded += [pod] if is_stuck and not pod.nominated_node else []
            is_waiting |= is_starting(pod, now) or (pod.node is None and pod not in stranded)
    surprise = f"{min(pod.key for pod in stranded)} finds no node" if len(stranded) > may_be_stranded else None
    return Awaited(is_waiting, surprise)
