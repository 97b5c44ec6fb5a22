"""A plan: the moves that reach a goal, or why there are none."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.chain import chain_of
from rescheduler.core.plans.cost import Cost
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move, Preempted, going_down


class Outcome(StrEnum):
    FITS = "fits"
    EVICT = "evict"
    BLOCKED = "blocked"


class Blocker(StrEnum):
    """Why there is no plan. The values are stable: metrics and JSON carry them."""

    NOT_RESCUABLE = "not_rescuable"  # gated, terminating, another scheduler's or part of a gang
    GROUP = "group_incomplete"  # some pods of its group are gated, or have not been made
    UNMODELLED = "unmodelled"
    NO_NODE = "no_node"  # no eviction could help on any node
    PROTECTED = "protected"  # the pods in the way may not be evicted
    BUDGET = "budget"
    STATE = "state"  # a pod with state would be stranded, or its ordered StatefulSet has a pod away
    LIMIT = "limit"  # --max-victims or --max-stranded
    UNSAFE = "not_whole"  # the room could be taken back, or the scheduler would do harm for a replacement
    SEARCH_EXHAUSTED = "search_exhausted"


class Obstacle(NamedTuple):
    """Why a pod cannot be moved off a node that is to be vacated."""

    pod: Pod
    rule: str  # a Rule, or one of a drain's own; JSON carries it
    reason: str
    budget: Budget | None = None
    by_chance: bool = False  # it arises only if the scheduler breaks a tie for an earlier pod one way


@dataclass(frozen=True, slots=True)
class RunnerUp:
    """The next best plan, which may be on the same node."""

    node: str
    victims: tuple[Pod, ...]
    cost: Cost
    lost_because: str  # "it strands 2 victims, not 0"


@dataclass(frozen=True, slots=True)
class Plan:
    goal: Goal
    outcome: Outcome
    reason: str  # one sentence for people. It names no pod, so an Event may carry it
    targets: Mapping[str, str] = EMPTY  # the node of each pod to place, by its UID. Empty when blocked
    moves: tuple[Move, ...] = ()  # in the order of eviction: hardest to place first
    holds: tuple[str, ...] = ()  # the nodes to hold, `node` first. Empty: it fits now, and needs nothing from us
    later: tuple[Move, ...] = ()  # only in a rescue: the moves that it leaves to its chain's links
    awaits: tuple[Pod, ...] = ()  # terminating pods whose room the plan counts on
    soft: bool = False  # a soft hold will do
    needs_nomination: bool = False  # a competitor tolerates a hard hold, so only the nomination keeps the room
    blocker: Blocker | None = None  # why the pod to place gets no node
    no_spare: str | None = None  # with that: why no spare gets a victim past its budget
    obstacles: tuple[Obstacle, ...] = ()  # one for each node that cannot be vacated. Such a node has no moves
    stuck_because: str = ""  # "3 nodes: 2 not enough CPU, 1 untolerated taint"
    cost: Cost | None = None
    runner_up: RunnerUp | None = None
    preempted: tuple[Preempted, ...] = ()  # for the pod to place or any replacement, in the order in which it happens
    proven: bool = True  # False: the search ran out of steps, so a better plan may exist
    parts: tuple["Plan", ...] = ()  # of a group's plan: one for each member, each made after those before it
    turns: tuple[tuple[Pod, ...], ...] = ()  # likewise: the order in which a hard hold lets them in

    @staticmethod
    def binding(pod: Pod, node: str, reason: str = "", preempted: tuple[Preempted, ...] = ()) -> "Plan":
        """Return the plan in which the scheduler binds the pod to the node, with no eviction of ours."""
        return Plan(Goal.room_for(pod), Outcome.FITS, reason, {pod.uid: node}, preempted=preempted)

    @property
    def pod(self) -> Pod:
        """The pod to place, or the first of a group."""
        return self.goal.place[0]

    @property
    def by_pod(self) -> tuple["Plan", ...]:
        """A plan for each pod to place."""
        return self.parts or (self,)

    @property
    def let_in(self) -> tuple[tuple[Pod, ...], ...]:
        """The pods to place, in the turns in which a hard hold lets them in."""
        return self.turns or (self.goal.place,)

    @property
    def group_targets(self) -> dict[str, str]:
        """The node of each member of a group, by its namespace/name."""
        return {part.pod.key: part.node or "" for part in self.parts}

    @property
    def node(self) -> str | None:
        """The target of `pod`, or None if it is blocked."""
        return self.targets.get(self.pod.uid)

    @property
    def served(self) -> Pod:
        """The pod for whose sake it all happens: the one to place, or for a link the one at the head of its chain."""
        return self.goal.chained_to or self.pod

    @property
    def rooms(self) -> list[str]:
        """The nodes that are held for the replacements of a chain, besides `holds`."""
        return list(dict.fromkeys(each.lands_on for each in self.moves if each.is_chained and each.lands_on))

    @property
    def goes_down(self) -> list[str]:
        """The workloads that are left with no Ready pod, at least for a while."""
        return going_down((*self.moves, *self.later, *self.preempted))

    @property
    def lost(self) -> list[Pod]:
        """Every pod that leaves its node: the victims, then those that the scheduler preempts."""
        losses: tuple[Move | Preempted, ...] = (*self.moves, *self.later, *self.preempted)
        return [each.pod for each in losses]

    def for_a_rescue(self) -> "Plan":
        """Return the plan with only those moves in `moves` that must be made before its pod can be bound."""
        if chain_of(self.moves).far_end_first:
            return self
        own = tuple(move for move in self.moves if not move.makes_room_for)
        return replace(self, moves=own, later=tuple(move for move in self.moves if move.makes_room_for))
