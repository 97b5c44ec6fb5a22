"""Charges a rescue's evictions to the ledger, before the first is sent."""

from collections.abc import Callable
from dataclasses import dataclass

from rescheduler.core.model.pods import Pod
from rescheduler.core.rescue.brakes import brake_on
from rescheduler.core.rescue.breaker import probation_for
from rescheduler.core.rescue.ledger import Eviction, Ledger, share_of
from rescheduler.core.rescue.machine import Rescue
from rescheduler.core.rescue.vacancies import vacancies_for
from rescheduler.errors import Refused
from rescheduler.live.ledger_store import LedgerStore
from rescheduler.live.view import View


@dataclass(frozen=True)
class Charges:
    store: LedgerStore
    view: View
    clock: Callable[[], float]
    hourly_cap: int

    async def record(self, rescue: Rescue, owner_name: Callable[[Pod], str | None]) -> None:
        """In one write, charge the victims, open their vacancies and begin the probation. A brake raises `Refused`."""
        cluster = await self.view.when_readable()
        pod, served, now = rescue.plan.pod, rescue.plan.served, self.clock()
        evictions = [
            Eviction(now, rescue.id, pod.key, victim.key, victim.uid, owner_name(victim), victim.node or "", lands_on)
            for victim, lands_on in ((move.pod, move.lands_on) for move in rescue.remaining)
        ]
        probation = probation_for(rescue, cluster, now)
        vacancies = vacancies_for(rescue, self.store.ledger or Ledger(), cluster, now)

        def with_intent(ledger: Ledger) -> Ledger:
            count = 0 if ledger.knows(rescue.id) else len(evictions)
            if braked := brake_on(ledger, self.store.paused, served, rescue.workload, count, self.hourly_cap, now):
                raise Refused(braked.reason)
            charged = ledger.with_intent(evictions, share_of(served), now)
            return charged.with_vacancies(vacancies).with_probation(probation, now)

        await self.store.change(with_intent)
