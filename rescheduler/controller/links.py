"""Carries chains on: begins a link for each replacement that is stuck, and lifts the holds that none needs."""

import math
from collections import Counter
from functools import partial

from rescheduler.controller.context import Context
from rescheduler.controller.decisions import Decisions
from rescheduler.controller.recovery import Recovery
from rescheduler.controller.rescues import Rescues
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.hold import Hold
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.core.rescue.rooms import DueLink, Unneeded, next_for, refund_before

_LOOK_AGAIN, _CHECK_EVERY = 1.0, 0.5
_PATIENCE = 10.0  # for a link that has no plan: a budget may lag, or another rescue hold a landing
_MOST_TRIES = 3  # links for one replacement


class Links:
    def __init__(self, context: Context, rescues: Rescues, decisions: Decisions, recovery: Recovery) -> None:
        self._context, self._rescues, self._decisions, self._recovery = context, rescues, decisions, recovery
        self._not_before: dict[Hold, float] = {}
        self._checked_at: dict[Hold, float] = {}
        self._failing_since: dict[Hold, float] = {}
        self._tries = Counter[str]()  # by the replacement's UID

    def __bool__(self) -> bool:
        """True while a room is held that no link has."""
        return bool(self._rooms())

    def next_timer(self, now: float) -> float:
        return now + _LOOK_AGAIN if self else math.inf

    def look(self, *, within: float) -> bool:
        """Lift the holds that are not needed, and plan for one link whose hold ends `within` so many seconds.

        Return whether it planned. During a pause the rooms stay held until their deadline, and no link begins.
        """
        context, now, rooms = self._context, self._context.clock(), self._rooms()
        if context.store.paused:
            within, self._failing_since = -math.inf, {}
        self._tries = Counter({uid: n for uid, n in self._tries.items() if uid in context.view.cluster.pending})
        self._not_before = {hold: time for hold, time in self._not_before.items() if now < time}
        self._failing_since = {hold: time for hold, time in self._failing_since.items() if hold in rooms.values()}
        self._checked_at = {hold: time for hold, time in self._checked_at.items() if hold in rooms.values()}
        world, ledger = World(context.view.cluster, context.policy, now), context.store.ledger or Ledger()
        for name, hold in (each for each in rooms.items() if each[1] not in self._not_before):
            if self._rescues.stopping_since is not None:
                self._lift(name, hold, "the controller is stopping")
            elif hold.nodes != (name,):
                self._lift(name, hold, "its record is another node's")
            elif context.is_current() and (hold.deadline < now + within or self._is_due_to_be_checked(hold, now)):
                match next_for(hold, list(self._rescues), ledger, world):
                    case Unneeded(why):
                        self._lift(name, hold, why)
                    case DueLink() as link if hold.deadline < now + within:
                        if refund := refund_before(link, ledger, world):
                            context.store.later(refund)
                        self._begin(link, now)
                        return True
        return False

    def _is_due_to_be_checked(self, hold: Hold, now: float) -> bool:
        """In a burst the loop goes round far more often than a room needs."""
        is_due = now >= self._checked_at.get(hold, -math.inf) + _CHECK_EVERY
        self._checked_at |= {hold: now} if is_due else {}
        return is_due

    def _rooms(self) -> dict[str, Hold]:
        if self._context.settings.dry_run:
            return {}
        busy = {node for rescue in self._rescues for node in rescue.hold.nodes}
        held = self._context.view.held.items()
        return {name: node.hold for name, node in held if node.hold and node.hold.room and name not in busy}

    def _begin(self, link: DueLink, now: float) -> None:
        if self._tries[link.pod.uid] >= _MOST_TRIES:
            self._lift(link.hold.nodes[0], link.hold, f"its chain is given up: {_MOST_TRIES} links have failed")
        elif not isinstance(begun := self._decisions.begin_link(link, list(self._rescues)), str):
            self._tries[link.pod.uid] += 1
            self._rescues.add(begun)
        elif now > self._failing_since.setdefault(link.hold, now) + _PATIENCE:
            self._lift(link.hold.nodes[0], link.hold, f"its chain is given up: {begun}")
        else:
            self._not_before[link.hold] = now + _LOOK_AGAIN

    def _lift(self, name: str, hold: Hold, why: str) -> None:
        self._not_before[hold] = self._context.clock() + _LOOK_AGAIN
        self._recovery.start(f"node {name}", partial(self._recovery.lift_unchanged, self._context.view.held[name], why))
