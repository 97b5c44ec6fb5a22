"""Keeps the ledger's vacancies up to date, and the gauge of stranded victims with them."""

import math
from collections.abc import Sequence

from rescheduler.controller.context import Context
from rescheduler.core.model.pods import Pod
from rescheduler.core.rescue.ledger import Vacancy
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
        """Forget at once the vacancy that this pod may have filled, since it could be gone again by the next look."""
        ledger = self._context.store.ledger
        is_further = after and after.node and not (before and before.node and before.ready >= after.ready)
        owner = after.owner if after and is_further else None
        groups = {each.group for each in ledger.vacancies if each.owner_uid == owner.uid} if ledger and owner else ()
        if ledger and groups and self._context.is_current():
            self._forget_the_filled([each for each in ledger.vacancies if each.group in groups])

    def look(self) -> None:
        """Set the gauge and forget what is filled. With a stale watch or an unreadable ledger, both stay as is."""
        context, ledger = self._context, self._context.store.ledger
        now = self._looked_at = context.clock()
        if ledger is None or not context.is_current():
            return
        self._count = len(stranded(ledger, context.view.cluster, now))
        context.report.metrics.stranded_now.set(self._count)
        self._forget_the_filled(ledger.vacancies)

    def _forget_the_filled(self, vacancies: Sequence[Vacancy]) -> None:
        context = self._context
        under_way = {node.hold.rescue for node in context.view.held.values() if node.hold}
        if change := review_vacancies(vacancies, under_way, context.view.cluster, context.clock()):
            context.store.later(change)
