"""Which of a plan's victims must wait for another pod of their workload, and which workloads go down all the same."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from rescheduler.core.eviction.allowances import why_not_together
from rescheduler.core.eviction.starting import should_be_ready_after
from rescheduler.core.eviction.state import tied_to
from rescheduler.core.eviction.uptime import is_last_ready, is_ordered, needs_every_peer, peer_on_its_way
from rescheduler.core.index.owners import workload_name, workload_uid_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World


class Turn(NamedTuple):
    """What one victim's eviction means for its workload."""

    waits_for_a_peer: bool = False  # or for a spare that no budget needs
    goes_down: str | None = None  # the workload's name
    is_out_of_turn: bool = False  # its ordered StatefulSet would have two pods away


def turns_of(
    victims: Sequence[Pod], stranded: Container[str], surged: Sequence[Pod], goal: Goal, world: World
) -> dict[str, Turn]:
    """Return each victim's turn by its UID. `victims` are in the order of eviction, and `stranded` has UIDs too."""
    cluster, now, may_wait = world.cluster, world.now, world.now < goal.waits_until
    with_a_spare = {workload_uid_of(pod, cluster) for pod in surged}  # those are Available before anyone goes
    turns: dict[str, Turn] = {}  # of the victims so far, which have gone by the next one's turn
    earlier: dict[str, list[Pod]] = {}  # by workload
    for pod in victims:
        before = earlier.setdefault(workload := workload_uid_of(pod, cluster), [])
        if workload in with_a_spare:
            turns[pod.uid] = Turn(waits_for_a_peer=pod in surged and not why_not_together(victims, cluster))
        elif not needs_every_peer(pod, cluster, now, turns):
            turns[pod.uid] = Turn()
        else:
            tied, in_order = tied_to(pod, cluster), is_ordered(pod, cluster)
            returning = [each for each in before if _returns(each, stranded, world) and each not in tied]
            waits = (may_wait or in_order) and bool(returning or peer_on_its_way(pod, cluster, now, turns))
            is_down = not waits and is_last_ready(pod, cluster, turns)
            is_out_of_turn = in_order and len(returning) < len(before)
            turns[pod.uid] = Turn(waits, workload_name(pod, cluster) if is_down else None, is_out_of_turn)
        before.append(pod)
    return turns


def _returns(victim: Pod, stranded: Container[str], world: World) -> bool:
    return victim.uid not in stranded and should_be_ready_after(victim, world.cluster, world.now)
