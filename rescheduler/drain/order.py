"""What a command hands to this package: the order to carry out, and where to tell of its progress."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Plan
from rescheduler.schema.durations import format_duration
from rescheduler.schema.settings.common import ConnectionSettings
from rescheduler.schema.settings.drain import WAIT_TIMEOUT, DrainSettings, MoveSettings


class RoomOrder(NamedTuple):
    """What `make-room` adds to an order."""

    owner: str  # as its holds and records name it
    pods: Collection[str] = ()  # UIDs. What an earlier run has held for these stays held
    plan: Plan | None = None  # None: it only takes over what an earlier run left


@dataclass(frozen=True)
class Order:
    """What to drain or to make room for, and on what terms."""

    connection: ConnectionSettings
    settings: MoveSettings
    policy: Policy
    cluster: Cluster  # on which the forecast was made
    nodes: Sequence[str]
    moves: Sequence[Move]  # as forecast, in their order
    waves: Sequence[Sequence[str]]
    controller_namespace: str | None
    deadline: float = math.inf  # of --timeout, by the monotonic clock
    room: RoomOrder | None = None  # of `make-room`, which only claims the nodes

    @property
    def goal(self) -> Goal:
        """The terms on which each move is judged again. `make-room` begins no chain that its plan lacks."""
        return replace(self.settings.terms(), chain_limit=0)

    @property
    def wait_timeout(self) -> float:
        return WAIT_TIMEOUT

    @property
    def evictions(self) -> list[Move]:
        return [move for move in self.moves if not move.is_awaited]

    @property
    def too_late(self) -> str:
        return f"--timeout of {format_duration(self.settings.timeout)} has passed"


@dataclass(frozen=True)
class DrainOrder(Order):
    """An order of `drain`, which has flags of its own."""

    settings: DrainSettings

    @property
    def goal(self) -> Goal:
        return self.settings.goal(self.nodes)

    @property
    def wait_timeout(self) -> float:
        return self.settings.wait_timeout


class Progress(NamedTuple):
    """Tells the user how a drain is getting on."""

    moved: Callable[[int, int], None] = lambda *_: None  # the pods that have moved, and all of them
    waiting: Callable[[str], None] = lambda _: None  # for what
