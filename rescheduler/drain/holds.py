"""Places, renews and lifts a command's holds, so that they are as its executor wants them."""

import asyncio
import time
from collections.abc import Container
from contextlib import suppress

from rescheduler.core.execution.rooms import Rooms, WantedHold
from rescheduler.core.rescue.hold import COMMAND_LAPSE, Hold
from rescheduler.drain.nodes import ClaimedNodes
from rescheduler.errors import Refused
from rescheduler.kube.client import Client
from rescheduler.kube.errors import KubeError, NotFound, is_transient
from rescheduler.kube.writes import all_of, persistently
from rescheduler.live.node_holds import NodeTaints
from rescheduler.live.rescue.holds import Holds
from rescheduler.live.view import View

_RENEW_EVERY, _LOOK_EVERY, _RETRY_AFTER = COMMAND_LAPSE / 4, 0.02, 0.5


class KeptHolds:
    def __init__(self, client: Client, view: View, claim: ClaimedNodes, taint_key: str, owner: str) -> None:
        self._holds, self._view, self._claim = Holds(client, view, taint_key), view, claim
        self._taint_key, self._owner, self._since = taint_key, owner, time.time()
        self._written: set[str] = set()  # nodes, from before the write, whose reply may be lost
        self._let_in: set[str] = set()  # UIDs of pods
        self._round: asyncio.Task[None] | None = None

    async def keep(self, rooms: Rooms) -> None:
        """Work until cancelled. Raises KubeError if a hold is refused for good."""
        while True:
            try:
                await asyncio.shield(self._begin_round(rooms))
            except (Refused, KubeError) as error:  # a rescue has the node, for now
                if isinstance(error, KubeError) and not (is_transient(error) or isinstance(error, NotFound)):
                    raise
                await asyncio.sleep(_RETRY_AFTER)
            await asyncio.sleep(_LOOK_EVERY)

    def _begin_round(self, rooms: Rooms) -> asyncio.Task[None]:
        """Start a task that writes the wanted holds and lifts the others.

        It is never cancelled: a write that is cut short could take effect after `lift_all`.
        """

        async def one_round() -> None:
            if self._claim.time_left():  # or else another run may have taken over
                await all_of(self._hold(name, wanted, rooms) for name, wanted in rooms.wanted.items())
            await self._lift(self._written - rooms.wanted.keys())

        self._round = asyncio.create_task(one_round())
        return self._round

    @property
    def left(self) -> list[str]:
        """The nodes that may still have a hold of this run."""
        return sorted(self._written)

    async def lift_all(self, but_for: Container[str] = ()) -> None:
        """Lift this run's holds, except those for some pods' UIDs, which its next plan takes over."""
        if self._round:
            await asyncio.gather(self._round, return_exceptions=True)
        held = self._view.held.items()
        self._written -= {name for name, node in held if node.hold and node.hold.pod_uid in but_for}
        await persistently(lambda: self._lift(set(self._written)))

    async def take_over(self, runs: Container[str], pods: Container[str]) -> dict[str, WantedHold]:
        """Make the holds of these dead runs, and for these pods' UIDs, this run's own. Lift any other dead run's."""

        def is_dead(node: NodeTaints) -> bool:
            if node.hold is None or node.hold.owner is None:
                return False
            has_a_record = any(each.drain == node.hold.rescue for each in self._view.drains.values())
            return node.hold.rescue in runs or not (has_a_record and node.hold.has_a_live_owner(time.time()))

        dead = {name: node.hold for name, node in self._view.held.items() if node.hold and is_dead(node)}
        ours = {
            name: WantedHold(e.pod_uid, e.soft) for name, e in dead.items() if e.rescue in runs or e.pod_uid in pods
        }
        await persistently(lambda: self._holds.lift_where(dead.keys() - ours.keys(), is_dead))
        with suppress(Refused, NotFound):
            await persistently(lambda: all_of(self._write(name, wanted) for name, wanted in ours.items()))
        return ours

    async def _hold(self, name: str, wanted: WantedHold, rooms: Rooms) -> None:
        if wanted.lets_in and wanted.pod_uid not in self._let_in:
            try:
                await self._holds.tolerate(wanted.lets_in, wanted.taint(self._taint_key))
            except Refused:
                rooms.toleration_refused(wanted.pod_uid)
                return
            self._let_in.add(wanted.pod_uid)
        await self._write(name, wanted)

    async def _write(self, name: str, wanted: WantedHold) -> None:
        now, node = time.time(), self._view.nodes.get(name)
        hold = Hold(
            self._claim.id,
            wanted.pod_uid,
            self._taint_key,
            (name,),
            (),
            False,
            self._since,
            now + COMMAND_LAPSE,
            wanted.soft,
            owner=self._owner,
        )
        if not (node and node.hold and node.carries(hold) and hold.deadline < node.hold.deadline + _RENEW_EVERY):
            self._written.add(name)
            await self._holds.place(hold)

    async def _lift(self, names: set[str]) -> None:
        await self._holds.lift_where(names, lambda node: node.hold is not None and node.hold.rescue == self._claim.id)
        self._written -= names
