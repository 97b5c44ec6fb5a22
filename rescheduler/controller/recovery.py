"""Adopts or removes the holds, nominations and surges of ours that belong to no rescue under way.

A former leader may have died at any line, and a write of our own may take effect after we gave up on it. So this runs
on election and at every housekeeping, and it assumes nothing about what it finds.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

import structlog

from rescheduler.controller.context import Context
from rescheduler.controller.rescues import Rescues
from rescheduler.core.model.pods import Pod
from rescheduler.core.rescue.adoption import adopt
from rescheduler.core.rescue.hold import SLACK, Hold, may_have_our_nomination
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.core.rescue.machine import Rescue
from rescheduler.errors import Refused
from rescheduler.kube.errors import KubeError
from rescheduler.live.node_holds import NodeTaints
from rescheduler.live.rescue.actions import RescueActions

log = structlog.get_logger()


class Recovery:
    """Finds leftovers, and runs the background writes (chores) that remove them."""

    def __init__(self, context: Context, actions: RescueActions, rescues: Rescues, wake: Callable[[], None]) -> None:
        self.chores: dict[str, asyncio.Task[None]] = {}  # writes under way, by what they are about
        self._context = context
        self._actions = actions
        self._rescues = rescues
        self._wake = wake
        self._lifting: set[str] = set()  # ids of rescues whose holds are being lifted, and so must not be adopted

    def sweep(self, other_surges: Iterable[str], *, adopting: bool) -> None:
        """Start a chore for each leftover hold, nomination and surge. `other_surges` has the ids of those in use.

        With `adopting`, a hold whose rescue can be carried on is adopted instead of lifted.
        """
        context, rescues = self._context, self._rescues
        owned = {name for rescue in rescues for name in rescue.hold.nodes}
        held, now = context.view.held.items(), context.clock()
        strays = [node for name, node in held if name not in owned and not _is_in_other_hands(node.hold, now)]
        self._lifting &= {node.hold.rescue for node in strays if node.hold}
        for node in strays:
            if any(node.name in rescue.hold.nodes for rescue in rescues):
                continue
            if node.hold and node.hold.owner:
                self.start(
                    f"node {node.name}", partial(self.lift_unchanged, node, f"{node.hold.owner} has not renewed it")
                )
            elif adopting and (rescue := self._adoptable(node)):
                rescues.add(rescue)
            else:
                self._lifting.update([node.hold.rescue] if node.hold else [])
                self.start(f"node {node.name}", partial(self._lift, node, self._nominee(node)))
        for pod in self._stray_nominees():
            self.start(f"pod {pod.uid}", partial(self._actions.holds.clear_nomination, pod))
        surged = {record.rescue for record in (context.store.ledger or Ledger()).scale_records}
        for rescue_id in surged - {*other_surges, *(rescue.id for rescue in rescues)}:
            self.start(f"surge {rescue_id}", partial(self._actions.moves.spares.undo, rescue_id))

    def start(self, subject: str, chore: Callable[[], Awaitable[object]]) -> None:
        """Run `chore` in the background, unless one is running for `subject`. The next sweep retries a failure."""
        if subject not in self.chores:
            self.chores[subject] = asyncio.create_task(self._run(subject, chore))

    async def lift_unchanged(self, node: NodeTaints, why: str) -> None:
        """Lift the node's hold, unless its record has changed since."""
        await self._actions.holds.lift_where([node.name], lambda current: current.hold == node.hold)
        if node.name not in self._context.view.held:
            self._context.report.released(node, why)

    async def _run(self, subject: str, chore: Callable[[], Awaitable[object]]) -> None:
        try:
            await chore()
        except (KubeError, Refused) as error:
            log.warning("housekeeping_failed", subject=subject, error=str(error))
        finally:
            del self.chores[subject]
            self._wake()

    def _adoptable(self, node: NodeTaints) -> Rescue | None:
        """Return the rescue to carry on from this node's hold, or None if the hold must be lifted."""
        context, hold, now = self._context, node.hold, self._context.clock()
        if hold is None or hold.rescue in self._lifting or hold.pod_uid in self._rescues or node.name not in hold.nodes:
            return None
        longest = context.policy.pod_scheduled_timeout + context.settings.surge_timeout + 2 * SLACK
        held = context.view.held
        if hold.deadline > now + longest or not all(name in held and held[name].carries(hold) for name in hold.nodes):
            return None
        has_rooms = any(each.hold and each.hold.room and each.hold.room.rescue == hold.rescue for each in held.values())
        ledger = context.store.ledger or Ledger()
        return adopt(hold, context.view.cluster, context.policy, ledger, now, has_rooms=has_rooms)

    def _stray_nominees(self) -> list[Pod]:
        """Return the pods that still have our nomination, with no rescue and no hold for them."""
        view, holds = self._context.view, self._actions.holds
        pending = {pod.key: pod for pod in view.cluster.pending.values()}
        holds.nominated = {(key, node) for key, node in holds.nominated if key in pending}
        known = holds.nominated | {(each.pod, each.node) for each in (self._context.store.ledger or Ledger()).evictions}
        ours = (pod for pod in pending.values() if may_have_our_nomination(pod, self._context.policy, known))
        return [
            pod
            for pod in ours
            if pod.uid not in self._rescues and not any(node.is_held_for(pod.uid) for node in view.held.values())
        ]

    def _nominee(self, node: NodeTaints) -> Pod | None:
        """Return the pod that we nominated to this held node, if any."""
        pods = self._context.view.cluster.nominated.members(node.name)
        return next((pod for pod in pods if node.is_held_for(pod.uid) and not pod.spec.may_preempt), None)

    async def _lift(self, node: NodeTaints, nominee: Pod | None) -> None:
        """Clear the nomination and undo the surge, then lift the hold even if those failed."""
        holds, ledger = self._actions.holds, self._context.store.ledger
        try:
            if nominee:
                holds.nominated.add((nominee.key, node.name))  # so that the next sweep tries again
                await holds.clear_nomination(nominee, [node.name])
            if node.hold and ledger and any(record.rescue == node.hold.rescue for record in ledger.scale_records):
                await self._actions.moves.spares.undo(node.hold.rescue)
        except Exception as error:  # whatever went wrong, the node must not stay held
            log.warning("housekeeping_failed", subject=f"node {node.name}", error=str(error))
        await holds.lift([node.name], None)
        why = "its rescue cannot be carried on" if node.hold else "its record is missing or cannot be read"
        self._context.report.released(node, why)


def _is_in_other_hands(hold: Hold | None, now: float) -> bool:
    """True for a chain's room, which `Links` sees to, and for the hold of a command that still runs."""
    return hold is not None and (hold.room is not None or hold.has_a_live_owner(now))
