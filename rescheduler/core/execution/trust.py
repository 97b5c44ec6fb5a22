"""How many moves may be under way, and on which nodes. It grows with each replacement that becomes Available.

A forecast cannot tell whether pods start on the other nodes. So the first move is a canary: one pod that can be spared
goes alone. Moves that take a workload down have more to lose, so they are counted apart, and try each new node with one
pod.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.move import Move

_MORE_PER_SUCCESS = 2  # so rounds of 1, 3, 9 and 27


class Trust(NamedTuple):
    """What the moves so far have shown."""

    proven: float = math.inf  # replacements that have become Available
    risked: float = math.inf  # of those, how many were in place of a pod whose workload went down
    good_nodes: frozenset[str | None] = frozenset()  # on which they did
    unexplained: int = 0  # workloads that are short of a pod with no move under way, as after an earlier run
    is_shaken: bool = False  # a replacement is failing
    wave_of: Mapping[str, int] = EMPTY  # by node

    def after(self, move: Move, node: str | None) -> "Trust":
        """Return the trust once the move's replacement has become Available on this node."""
        risked = self.risked + bool(move.goes_down)
        return self._replace(proven=self.proven + 1, risked=risked, good_nodes=self.good_nodes | {node})


class Throttle:
    """Says which moves may begin in one round. Tell it of each that does."""

    def __init__(
        self,
        trust: Trust,
        most_nodes: int | None,
        queue: Sequence[Pod],
        planned: Mapping[str, Move],
        moving: Collection[Move],
    ) -> None:
        """`planned` is the forecast, by the pod's UID and in its order."""
        self._trust, self._most_nodes, self._planned = trust, most_nodes, planned
        self._nodes = {move.frees for move in moving}
        self._room = 1 + _MORE_PER_SUCCESS * trust.proven - trust.unexplained - sum(map(_must_become_available, moving))
        self._room_to_risk, self._being_tried = 1 + trust.risked, set[str | None]()
        for move in moving:
            self._risk(move)
        unfinished = {pod.uid for pod in queue} | {move.pod.uid for move in moving}
        left = [move for uid, move in planned.items() if uid in unfinished and move.is_replaced_elsewhere]
        self._wave = min((self._wave_of(move.pod) for move in left), default=math.inf)
        self._before_any_canary = {move.pod.uid for move in takewhile(lambda move: not _is_a_canary(move), left)}
        self._before_any_landing = {
            move.pod.uid for move in takewhile(lambda move: not _must_become_available(move), left)
        }
        self._has_a_canary_left = any(_is_a_canary(move) and self._wave_of(move.pod) == self._wave for move in left)

    @property
    def is_shut(self) -> bool:
        return self._trust.is_shaken or self._room <= 0

    def admits_its_node(self, pod: Pod) -> bool:
        """True if the pod's wave has begun, and --max-parallel has room for its node."""
        has_room = (
            self._node_freed_by(pod) in self._nodes or self._most_nodes is None or len(self._nodes) < self._most_nodes
        )
        return has_room and self._wave_of(pod) <= self._wave

    def admits(self, move: Move) -> bool:
        """False for a move that was forecast to be risky, until earlier ones have shown that pods start."""
        uid, planned = move.pod.uid, self._planned.get(move.pod.uid)
        if planned is None or not planned.is_risky:
            return True
        if self._has_a_canary_left and uid not in self._before_any_canary:
            return False
        if move.lands_on is None:
            return self._trust.proven > 0 or uid in self._before_any_landing or not move.is_replaced_elsewhere
        return not move.goes_down or (
            self._room_to_risk > 0 and self._being_tried.isdisjoint(self._untried_landings(move))
        )

    def begin(self, move: Move) -> None:
        self._nodes.add(move.frees)
        self._room -= _must_become_available(move)
        self._risk(move)

    def _risk(self, move: Move) -> None:
        if move.goes_down and move.lands_on:
            self._room_to_risk -= 1
            self._being_tried |= self._untried_landings(move)

    def _untried_landings(self, move: Move) -> set[str | None]:
        """Return the nodes where the replacement may land, and none has become Available yet.

        The forecast of the whole drain shows where pods go once the best nodes have filled up.
        """
        landings = {move.lands_on, self._planned.get(move.pod.uid, move).lands_on}
        return {node for node in landings if node and node not in self._trust.good_nodes}

    def _wave_of(self, pod: Pod) -> int:
        """Return the pod's wave. A hand-over is in the last, since its operator may wait for any other pod to move."""
        planned, waves = self._planned.get(pod.uid), self._trust.wave_of
        if planned and planned.hand_over and not planned.is_per_node:
            return max(waves.values(), default=0)
        return waves.get(self._node_freed_by(pod) or "", 0)

    def _node_freed_by(self, pod: Pod) -> str | None:
        return planned.frees if (planned := self._planned.get(pod.uid)) else pod.node


def _must_become_available(move: Move) -> bool:
    return move.lands_on is not None and move.pod.ready


def _is_a_canary(move: Move) -> bool:
    return _must_become_available(move) and not move.is_risky
