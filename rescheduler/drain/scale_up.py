"""Gets the room that a drain lacks from an autoscaler, before anybody is evicted.

Once the room is there, the placeholders leave it. Each node that they were on gets a keeper instead, which takes no
room, so that the autoscaler does not remove that node before the drain has filled it.
"""

import asyncio
import time
from collections.abc import Callable, Container
from dataclasses import dataclass, field

from rescheduler.analysis.drain.scale_up import MOST_ROUNDS, pods_to_ask_for
from rescheduler.core.drain.placeholders import Placeholder, keeper_of, placeholder_for
from rescheduler.core.execution.replacements import GIVE_UP
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.wording import counted, roughly
from rescheduler.core.planner.vacate_rules import pods_on, pods_to_move
from rescheduler.drain.connection import WatchedCluster, watching
from rescheduler.drain.journal import INTERRUPTED
from rescheduler.drain.order import DrainOrder, Progress
from rescheduler.drain.placeholders import Placeholders
from rescheduler.drain.rights import rights_to_move
from rescheduler.errors import Failure
from rescheduler.kube.client import connect

_QUIET_SECONDS = 5.0  # with no pod arriving on a new node. Its DaemonSets come late, and take room
_SWAP_SECONDS = 30.0


@dataclass
class ScaleUp:
    """How the asking ended."""

    has_begun: bool = False  # so there may be placeholders, and they are ours to remove
    placeholders: int = 0
    new_nodes: list[str] = field(default_factory=list)
    stopped_because: str | None = None
    was_interrupted: bool = False


async def ask_for_room(order: DrainOrder, result: ScaleUp, progress: Progress) -> None:
    """Cordon the nodes and wait for room, if any is lacking. If it does not come, uncordon them again."""
    async with connect(order.connection, read_only=False) as client:
        placeholders = Placeholders(client, order)
        async with watching(client, order, [*await rights_to_move(client, order), *placeholders.rights]) as watched:
            await _Asking(order, watched, placeholders, result).run(progress)


async def remove_placeholders(order: DrainOrder) -> None:
    async with connect(order.connection, read_only=False) as client:
        await Placeholders(client, order).remove_all()


class _Asking:
    def __init__(self, order: DrainOrder, watched: WatchedCluster, placeholders: Placeholders, result: ScaleUp) -> None:
        self._order, self._watched, self._placeholders, self._result = order, watched, placeholders, result
        self._view, self._cluster, self._goal = watched.view, watched.view.cluster, order.goal
        self._until = min(order.deadline, time.monotonic() + order.settings.scale_up_timeout)

    async def run(self, progress: Progress) -> None:
        """Ask for the room that is lacking, and swap the placeholders for keepers.

        The first forecast only decides whether to claim the nodes. That can take long, so `_ask` forecasts afresh. If
        no room comes, a cordon from an earlier run is lifted too, provided that the run had moved no pod and the node
        still has some to move.
        """
        order, cluster, claim = self._order, self._cluster, self._watched.claim
        shapes = self._lacking()
        if not (shapes or await self._placeholders.has_leftovers()):
            return
        await self._placeholders.check([*shapes, keeper_of(order.nodes[0])])
        await self._watched.until_unheld(order.nodes)
        before = {each.name: each.node.cordoned for each in cluster.nodes}
        has_moved_none = not claim.is_anything_owed()
        occupied = {pod.node for pod in pods_to_move(self._goal, cluster) if has_moved_none}
        async with claim.claimed(cordon=True) as renewing:
            self._result.has_begun = True
            try:
                await self._make_way()  # for what a killed run left
                self._result.stopped_because = await self._ask(renewing, progress)
                await self._make_way()
            except asyncio.CancelledError:
                self._result.stopped_because, self._result.was_interrupted = INTERRUPTED, True
            except Failure as error:
                self._result.stopped_because = str(error)
            self._result.new_nodes = sorted(each.name for each in cluster.nodes if each.name not in before)
            if self._result.stopped_because and not renewing.done():
                await claim.uncordon(name for name in order.nodes if name in occupied or not before.get(name))

    async def _ask(self, renewing: asyncio.Task[None], progress: Progress) -> str | None:
        """Return None once every pod has room, and otherwise why not."""
        rounds, is_late = 0, False
        while shapes := self._lacking():
            if is_late:
                return await self._why_none_came()
            if not self._unbound():
                if (rounds := rounds + 1) > MOST_ROUNDS:
                    return "every placeholder has a node, and pods still lack a place; their constraints need a person"
                await self._placeholders.make(shapes)
                self._result.placeholders += len(shapes)
                progress.waiting(f"an autoscaler to make room for {counted(len(shapes), 'pod')}")
            is_late = not await self._until_more_are_bound(renewing)
        return None

    def _lacking(self) -> list[Placeholder]:
        """Return the placeholders that the drain needs, as if there were none yet."""
        with self._cluster.trial():
            for pod in [each for each in self._cluster.pods.values() if Mark.PLACEHOLDER in each.marks]:
                self._cluster.remove(Pod, pod.uid)
            return [placeholder_for(pod, self._cluster) for pod in pods_to_ask_for(self._goal, self._watched.look()[0])]

    def _pods_of(self, jobs: Container[str]) -> list[Pod]:
        pods = (pod for pod in self._cluster.pods.values() if Mark.PLACEHOLDER in pod.marks and not pod.terminating)
        return [pod for pod in pods if pod.owner and pod.owner.name in jobs]

    def _unbound(self) -> int:
        wanted = self._placeholders.wanted
        return max(0, sum(wanted.values()) - sum(bool(pod.node) for pod in self._pods_of(wanted)))

    async def _until_more_are_bound(self, renewing: asyncio.Task[None]) -> bool:
        """Wait for that, and for their nodes to be quiet. Return False if time is up, or no placeholder is made."""
        last_made = last_change = time.monotonic()
        unbound, residents, wanted = self._unbound(), set[str](), self._placeholders.wanted
        while (now := time.monotonic()) < self._until:
            if renewing.done():
                renewing.result()
            pods = self._pods_of(wanted)
            present = {each.uid for each in pods_on(filter(None, {pod.node for pod in pods}), self._cluster)}
            if not present <= residents:
                residents, last_change = residents | present, now
            if self._unbound() < max(1, unbound) and now > last_change + _QUIET_SECONDS:
                return True
            if not (self._unbound() and all(pod.node for pod in pods)):
                last_made = now
            elif now > last_made + GIVE_UP:
                return False
            await asyncio.sleep(0.25)
        return False

    async def _why_none_came(self) -> str:
        settings, wanted = self._order.settings, self._placeholders.wanted
        pending = [pod.name for pod in self._pods_of(wanted) if not pod.node]
        if time.monotonic() < self._until:
            cause = "the placeholders were not made"
        elif self._until == self._order.deadline:
            cause = f"no node came, and {self._order.too_late}"
        else:
            cause = f"no node came within the --scale-up-timeout of {roughly(settings.scale_up_timeout)}"
        said = await self._placeholders.latest_event(pending or wanted)
        return f"{cause}; {said}" if said else cause

    async def _make_way(self) -> None:
        """Put a keeper on each node that has a placeholder, and remove all that was there before."""
        jobs = await self._placeholders.jobs()
        names = {each["metadata"]["name"] for each in jobs}
        nodes = sorted(filter(None, {pod.node for pod in self._pods_of(names)}))
        keepers = await self._placeholders.make(map(keeper_of, nodes))
        await self._briefly_until(lambda: len(self._pods_of(keepers)) >= len(keepers))
        await self._placeholders.remove(jobs)
        await self._briefly_until(lambda: not self._pods_of(names))

    async def _briefly_until(self, condition: Callable[[], bool]) -> None:
        until = time.monotonic() + _SWAP_SECONDS
        while not condition() and time.monotonic() < until:
            await self._view.changed(0.5)
