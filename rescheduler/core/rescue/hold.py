"""A hold's record, and which taints are ours to lift."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace

from rescheduler.core.model.nodes import NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, Toleration
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import HoldKind, Policy
from rescheduler.core.planner.timing import longest_wait
from rescheduler.core.plans.plan import Plan

SLACK = 60.0  # past the longest grace period: for the kubelet to finish, volumes to detach and the scheduler to bind
COMMAND_LAPSE = 20.0  # seconds for which a command's hold outlives its last renewal
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class RoomOfChain:
    """What a node is held for, if it is a room of a rescue's chain. With the ledger, it is all that a link needs."""

    rescue: str  # at the head of the chain
    pod_uid: str  # of that rescue's critical pod
    owners: tuple[str, ...]  # UIDs of the controllers of the victims that get this room
    makers: tuple[str, ...]  # UIDs of the pods that may yet be evicted to make it


@dataclass(frozen=True)
class Hold:
    """The record of a rescue that is kept in an annotation on the nodes that it holds.

    Every one of them carries the same record, so any one leads to the others.
    """

    rescue: str
    pod_uid: str  # of a group: its first pending pod's
    taint_key: str
    nodes: tuple[str, ...]  # the pod's node first
    victims: tuple[str, ...]  # UIDs, in the order of eviction
    nominate: bool
    since: float
    deadline: float
    soft: bool = False
    room: RoomOfChain | None = None  # until a replacement has been made, `pod_uid` is then its victim's
    owner: str | None = None  # the command that holds the node, and renews `deadline`. None: the controller

    def has_a_live_owner(self, now: float) -> bool:
        """True if a command has renewed it lately. Clocks differ, but no record keeps a node for long by itself."""
        return self.owner is not None and now < self.deadline <= now + 3 * COMMAND_LAPSE

    @property
    def taint(self) -> Taint:
        return Taint(self.taint_key, self.pod_uid, PREFER_NO_SCHEDULE if self.soft else NO_SCHEDULE)

    @property
    def kind(self) -> HoldKind:
        return HoldKind.SOFT if self.soft else HoldKind.HARD


def hold_for(rescue_id: str, plan: Plan, policy: Policy, now: float, surge_timeout: float) -> Hold:
    """Return the hold for a plan. Its deadline allows for pods to start and to leave, and for `SLACK`."""
    wait = longest_wait(plan, policy, now) + (surge_timeout if any(victim.surge for victim in plan.moves) else 0)
    wait += policy.pod_scheduled_timeout * any(each.waits_for_a_peer and not each.surge for each in plan.moves)
    uids = tuple(victim.pod.uid for victim in plan.moves)
    nominate, deadline = not any(pod.spec.may_preempt for pod in plan.goal.place), now + wait + SLACK
    return Hold(rescue_id, plan.pod.uid, policy.taint_key, plan.holds, uids, nominate, now, deadline, plan.soft)


def holds_on_rooms(hold: Hold, plan: Plan) -> tuple[Hold, ...]:
    """Return a hard hold for each room of the plan's chain. No pod tolerates it, since it names a victim."""
    holds = []
    for node in plan.rooms:
        victims = [move.pod for move in plan.moves if move.is_chained and move.lands_on == node]
        owners = tuple(dict.fromkeys(pod.owner.uid for pod in victims if pod.owner))
        makers = tuple(move.pod.uid for move in plan.later if move.pod.node == node)
        room = RoomOfChain(hold.rescue, hold.pod_uid, owners, makers)
        on_the_room = replace(hold, pod_uid=victims[0].uid, nodes=(node,), victims=makers, room=room)
        holds.append(replace(on_the_room, nominate=False, soft=False))
    return tuple(holds)


def is_ours(taint: Taint, taint_key: str, hold: Hold | None) -> bool:
    """True if the taint is one of our holds, so that we may lift it.

    `hold` is the node's record, if it has one that can be read. It may name a key that we used before. A kubelet can
    write its own node's annotations, so a record vouches only for a taint whose value is a UID.
    """
    if taint.effect not in (NO_SCHEDULE, PREFER_NO_SCHEDULE):
        return False
    return taint.key == taint_key or (hold is not None and taint == hold.taint and bool(_UID.fullmatch(taint.value)))


def may_have_our_nomination(pod: Pod, policy: Policy, nominated: Container[tuple[str, str]]) -> bool:
    """True if the pending pod's `nominatedNodeName` may be ours, and not the scheduler's.

    `nominated` has the pods, as namespace/name, that we are known to have nominated, each with its node. The
    toleration for a hard hold shows as much. No record names all the pods of a group. We never nominate a pod that may
    preempt.
    """
    if pod.node or not pod.nominated_node or pod.spec.may_preempt:
        return False
    own = Toleration(policy.taint_key, pod.uid, NO_SCHEDULE)
    return (pod.key, pod.nominated_node) in nominated or own in pod.spec.tolerations or pod.group is not None
