"""Tells the controller's planner which surges cannot be made. A drain needs none of this: it limits its own tries."""

import asyncio

from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.plan import Plan
from rescheduler.errors import Refused
from rescheduler.kube.client import Client
from rescheduler.kube.errors import KubeError
from rescheduler.live.surge.interface import SpareFailed
from rescheduler.live.surge.preflight import check, surges_in
from rescheduler.live.view import View

_AFTER_FAILURE = 600.0  # so that we do not fight whatever made the surge fail


class Vetoes:
    """Keeps plans from surging a workload for a while. A surge that fails its check is tried again after `interval`."""

    def __init__(self, client: Client, view: View, policy: Policy, interval: float) -> None:
        self._client = client
        self._view = view
        self._policy = policy
        self._interval = interval
        self._expiries: dict[str, asyncio.TimerHandle] = {}  # by the workload's UID

    async def learned_more(self, plan: Plan) -> bool:
        """Veto the first of the plan's surges that fails its preflight check. True if one did: plan again.

        A surge that is refused before its rescue begins costs no hold, and leaves the way open to another plan.
        """
        for workload, victims in surges_in(plan.moves).items():
            try:
                if not self._client.read_only:
                    await check(self._client, self._view, workload, victims, self._policy)
            except (Refused, KubeError) as refusal:
                self._veto(workload.uid, str(refusal), self._interval)
                return True
        return False

    def surge_failed(self, workload: Workload, why: Exception) -> None:
        self._veto(workload.uid, f"its last surge failed ({why})", _AFTER_FAILURE, isinstance(why, SpareFailed))

    def _veto(self, uid: str, why: str, seconds: float, spare_failed: bool = False) -> None:
        if earlier := self._expiries.get(uid):
            earlier.cancel()
        self._expiries[uid] = asyncio.get_running_loop().call_later(seconds, self._lift, uid)
        self._view.veto_surge(uid, why, spare_failed=spare_failed)

    def _lift(self, uid: str) -> None:
        del self._expiries[uid]
        self._view.veto_surge(uid, None)
