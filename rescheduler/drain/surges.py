"""A drain's spares. Another drain may take over its nodes, and with them the spares."""

import time

from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.move import Move
from rescheduler.drain.nodes import ClaimedNodes, TakenOver
from rescheduler.kube.client import Client
from rescheduler.live.surge.scale_up import Surges
from rescheduler.live.view import View


class ClaimedSurges(Surges):
    """Surges whose records are kept in the claim to the nodes."""

    def __init__(self, client: Client, view: View, claim: ClaimedNodes, policy: Policy, timeout: float) -> None:
        super().__init__(client, view, claim, policy, timeout, time.time)
        self._claim = claim

    async def confirm(self, surge_id: str, victim: Move) -> None:
        await self._claim.announce_eviction(victim.pod.uid)
        await super().confirm(surge_id, victim)

    async def undo(self, surge_id: str) -> bool:
        """Leave the size alone if the claim is lost: the spare that runs now may be the other drain's."""
        if not self._claim.time_left():
            try:
                await self._claim.change()
            except TakenOver:
                return True
        return await super().undo(surge_id)
