"""Keeps the ledger's vacancies up to date, and the gauge of stranded victims with them."""

import math

from rescheduler.controller.context import Context
from rescheduler.core.model.pods import Pod
from rescheduler.core.rescue.vacancies import review_vacancies, stranded

_INTERVAL = 1.0


class StrandedVictims:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._looked_at = -math.inf
        self._count = 0

    @property
    def due(self) -> float:
        """When to look again. Never, while there is no vacancy."""
        ledger = self._context.store.ledger
        return self._looked_at + _INTERVAL if ledger and (ledger.vacancies or self._count) else math.inf

    def see(self, before: Pod | None, after: Pod | None) -> None:
        """Look at once if this may be a replacement that has landed, since it could be gone again by the next look."""
        ledger = self._context.store.ledger
        is_further = after and after.node and not (before and before.node and before.ready >= after.ready)
        owner = after.owner if after and is_further else None
        if ledger and owner and any(each.owner_uid == owner.uid for each in ledger.vacancies):
            self.look()

    def look(self) -> None:
        """Set the gauge and forget what is filled. With a stale watch or an unreadable ledger, both stay as is."""
        context, ledger = self._context, self._context.store.ledger
        now = self._looked_at = context.clock()
        if ledger is None or not context.is_current():
            return
        self._count = len(stranded(ledger, context.view.cluster, now))
        context.report.metrics.stranded_now.set(self._count)
        under_way = {node.hold.rescue for node in context.view.held.values() if node.hold}
        if change := review_vacancies(ledger, under_way, context.view.cluster, now):
            context.store.later(change)
