"""What a move needs of surges. The state machine decides when; an implementation knows how to scale."""

from collections.abc import Sequence
from typing import Protocol

from rescheduler.core.plans.move import Move
from rescheduler.errors import Refused


class SpareFailed(Refused):
    """A spare was not made, did not start or did not stay. A replacement would fare no better."""


class Spares(Protocol):
    """What `live.surge.scale_up.Surges` offers, which says what each method does."""

    async def start(self, surge_id: str, victims: Sequence[Move]) -> None: ...

    async def confirm(self, surge_id: str, victim: Move) -> None: ...

    async def undo(self, surge_id: str) -> bool: ...


class NoSpares:
    """Stands in without --surge, when no plan has a spare and we may lack permission to scale."""

    async def start(self, surge_id: str, victims: Sequence[Move]) -> None:
        raise Refused("surges are off")

    async def confirm(self, surge_id: str, victim: Move) -> None:
        raise Refused("surges are off")

    async def undo(self, surge_id: str) -> bool:
        raise Refused(f"rescue {surge_id} left a workload scaled up; run with --surge to scale it back")
