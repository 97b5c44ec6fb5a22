"""What becomes of the rooms that a rescue's chain holds.

A room is held from before the first eviction. Once a replacement is stuck, a link makes the room and lets that pod in.
A link is a rescue of its own, planned afresh among the pods that the chain named. All this goes by the node's record,
the ledger and the cluster, so a new leader carries a chain on as the old one would have.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.execution.replacements import is_stuck
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import HoldKind
from rescheduler.core.planner.room import plan_in_steps
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.steps import Steps, to_the_end
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.hold import Hold, RoomOfChain
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.ledger import Ledger, share_of
from rescheduler.core.rescue.machine import Rescue
from rescheduler.core.rescue.observe import assume_rescues
from rescheduler.core.rescue.vacancies import unfilled_after

_STEPS = 10_000


class DueLink(NamedTuple):
    """A replacement that is stuck, and the room that is held for it."""

    hold: Hold
    room: RoomOfChain
    pod: Pod
    served: Pod  # the critical pod


class Unneeded(NamedTuple):
    """The decision to lift the hold on a room."""

    why: str


def next_for(hold: Hold, rescues: Collection[Rescue], ledger: Ledger, world: World) -> DueLink | Unneeded | None:
    """Return what is to be done about a room that no link has. None: keep it, since a replacement is still to come."""
    room, cluster = hold.room, world.cluster
    assert room
    served = cluster.pods.get(room.pod_uid)
    unfilled = [each for each in unfilled_after(room.rescue, ledger, cluster) if each.vacancy.owner_uid in room.owners]
    if any(each.id == room.rescue and each.ending is None and each.remaining for each in rescues):
        return None
    if not unfilled:
        return Unneeded("no replacement needs the room any more")
    if not (served and world.policy.is_critical(served) and served.key == unfilled[0].vacancy.pod):
        return Unneeded("the critical pod of its chain is gone")
    if hold.deadline <= world.now or hold.taint_key != world.policy.taint_key:
        return Unneeded("no replacement came for the room in time")
    busy = {each.plan.pod.uid for each in rescues}
    stuck = (pod for _, pod in unfilled if pod and is_stuck(pod) and pod.uid not in busy)
    return next((DueLink(hold, room, pod, served) for pod in stuck), None)


def refund_before(link: DueLink, ledger: Ledger, world: World) -> Callable[[Ledger], Ledger] | None:
    """Return the change that gives back what the room's last link was charged for and never sent, as its leader died.

    None: there is nothing to change.
    """
    last = link.hold.rescue
    charged = {each.victim_uid: each.result for each in ledger.evictions if each.rescue == last}
    in_doubt = (uid for uid, result in charged.items() if result is EvictionResult.UNKNOWN)
    unsent = {uid for uid in in_doubt if not has_departed(uid, world.cluster)}
    if last == link.room.rescue or not unsent:
        return None
    sent = {uid: result for uid, result in charged.items() if uid not in unsent}
    return lambda ledger: ledger.with_results(last, sent, share_of(link.served), world.now)


def plan_link(
    link: DueLink, most_victims: int, rescues: Collection[Rescue], landings: Landings, world: World
) -> Plan | str:
    """Return the plan that gives the replacement its room and strands nobody, or why there is none now."""
    cluster, node = world.cluster, link.hold.nodes[0]
    if (state := cluster.nodes.get(node)) is None:
        return "the node is gone"
    makers = [cluster.pods[uid] for uid in link.room.makers if not has_departed(uid, cluster)]
    ceiling = min(max((pod.spec.priority for pod in makers), default=0), link.served.spec.priority)
    goal = Goal.room_for(link.served).of_a_link(link.pod, ceiling)
    most = min(most_victims, len(makers), world.policy.max_victims)
    policy = replace(world.policy, max_victims=most, max_stranded=0, hold=HoldKind.HARD)
    with cluster.trial():
        cluster.put(replace(state.node, taints=tuple(each for each in state.node.taints if each != link.hold.taint)))
        others = assume_rescues(rescues, landings, cluster, policy, world.now)
        cluster.put(link.pod)  # even if it was supposed to be in its room already
        elsewhere, staying = cluster.all(Node).keys() - {node}, cluster.nodes[node].pods.keys() - link.room.makers
        on_its_own = World(cluster, policy, world.now, others, Steps(_STEPS))
        plan = to_the_end(plan_in_steps(goal, on_its_own, keep_off=elsewhere, exclude=staying))
    if plan.node != node:
        return plan.reason
    is_local = set(plan.holds) <= {node} and all(move.pod.node == node for move in plan.moves)
    if not is_local or plan.needs_nomination or plan.preempted:
        return "the room can no longer be made, or kept, on this node alone"
    return replace(plan, holds=(node,), soft=False)
