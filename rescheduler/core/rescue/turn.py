"""Whether a rescue's next eviction may go now, as far as the victim's own workload is concerned.

This goes by what other rescues have sent, and not by what they plan. Two that each counted on the other's replacement
would wait for ever.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.eviction.uptime import is_last_ready, is_ordered, must_wait_for_a_peer, relied_on
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.forecast.apply import expect_eviction
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import workload_name, workload_uid_of
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.timing import longest_wait
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.hold import SLACK
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.machine import Phase, Rescue

AWAITS_A_PEER = "a victim's workload cannot spare it until another of its pods is Available"
AWAITS_ITS_ROOM = "a victim must see its room free before it goes"


class NextTurn(NamedTuple):
    must_wait: bool = False
    why_stop: str | None = None
    relies_on: Mapping[str, tuple[Pod, ...]] = EMPTY  # by the victim's UID


def next_turn(rescue: Rescue, others: Iterable[Rescue], landings: Landings, world: World) -> NextTurn:
    """Return what the first of the remaining victims must wait for. No workload goes down unless the plan said so."""
    cluster, now = world.cluster, world.now
    remaining = [each for each in rescue.remaining if not has_departed(each.pod.uid, cluster)]
    if rescue.phase is Phase.SURGING:
        is_late = now >= rescue.plan.goal.waits_until and any(
            each.surge and each.waits_for_a_peer for each in remaining
        )
        return NextTurn(why_stop="the pod can wait no longer for a spare" if is_late else None)
    if not remaining or remaining[0].surge:
        return NextTurn()
    if awaits_its_room(remaining[0], rescue.plan, cluster):
        return NextTurn(must_wait=True)
    with cluster.trial():
        for other in others:
            for uid in (uid for uid, result in other.results.items() if result is not EvictionResult.REFUSED):
                if sent := cluster.pods.get(uid):
                    expect_eviction(sent, world)
        landings.expect_unseen(world)
        move, pod = remaining[0], cluster.pods[remaining[0].pod.uid]
        if must_wait_for_a_peer(pod, cluster, now) and (now < rescue.plan.goal.waits_until or is_ordered(pod, cluster)):
            is_worth_the_hold = rescue.has_evicted or move.waits_for_a_peer or rescue.is_link
            is_worth_the_hold = is_worth_the_hold and not _is_out_of_time(rescue, world)
            return NextTurn(must_wait=True) if is_worth_the_hold else NextTurn(why_stop=AWAITS_A_PEER)
        if is_last_ready(pod, cluster) and workload_name(pod, cluster) not in rescue.plan.goes_down:
            return NextTurn(why_stop="a victim's workload would now go down, which the plan did not show")
        return NextTurn(relies_on=_relied_on([cluster.pods[each.pod.uid] for each in remaining], cluster))


def awaits_its_room(move: Move, plan: Plan, cluster: Cluster) -> bool:
    """True if the chain goes far end first, and a pod that makes room for this victim is still there."""
    return any(
        each.makes_room_for and each.pod.uid in move.after and each.pod.uid in cluster.pods for each in plan.moves
    )


def begins_by_waiting(plan: Plan, cluster: Cluster) -> list[Pod]:
    """Return the victims that wait for a pod which the plan itself does not make. No node need be held meanwhile."""
    firsts = {workload_uid_of(each.pod, cluster): each for each in reversed(plan.moves)}.values()
    return [each.pod for each in firsts if each.waits_for_a_peer and not each.surge]


def _is_out_of_time(rescue: Rescue, world: World) -> bool:
    leaving = longest_wait(replace(rescue.plan, moves=rescue.remaining), world.policy, world.now)
    return world.now + leaving + SLACK / 2 > rescue.hold.deadline


def _relied_on(victims: list[Pod], cluster: Cluster) -> dict[str, tuple[Pod, ...]]:
    """Each relies on the pods that stay or, if there are none, on those that go after it."""
    everyone = {pod.uid for pod in victims}
    return {pod.uid: relied_on(pod, cluster, everyone) or relied_on(pod, cluster) for pod in victims}
