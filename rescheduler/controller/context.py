"""What every part of the controller is given."""

from collections.abc import Callable
from dataclasses import dataclass

from rescheduler.controller.reporting.reporter import Reporter
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.model.policy import Policy
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.live.custom_owners import CustomOwners
from rescheduler.live.ledger_store import LedgerStore
from rescheduler.live.surge.vetoes import Vetoes
from rescheduler.live.view import View
from rescheduler.schema.settings.run import RunSettings


@dataclass(frozen=True)
class Context:
    settings: RunSettings
    policy: Policy
    view: View
    store: LedgerStore
    report: Reporter
    clock: Callable[[], float]  # seconds since the epoch
    is_current: Callable[[], bool]  # true while no watch is stale
    owners: CustomOwners
    vetoes: Vetoes

    @property
    def scale_records(self) -> list[ScaleRecord]:
        """The fields that are raised for a surge, whether ours or a drain's."""
        return [*(self.store.ledger or Ledger()).scale_records, *self.view.drain_surges]
