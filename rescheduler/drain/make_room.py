"""What `make-room` asks of the cluster besides its moves: what an earlier run left, and whether its pods start."""

import asyncio
import math
import time
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from rescheduler.core.drain.record import running_drains
from rescheduler.core.eviction.starting import why_failing
from rescheduler.core.execution.replacements import GIVE_UP
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.wording import roughly
from rescheduler.drain.connection import hold_of_a_rescue
from rescheduler.drain.order import Order
from rescheduler.drain.rights import rights_to_move, rights_to_watch
from rescheduler.errors import Failure
from rescheduler.kube.client import Client, connect
from rescheduler.kube.permissions import require_permissions
from rescheduler.kube.writes import all_of, persistently
from rescheduler.live.live_pod import read_pod
from rescheduler.live.node_holds import node_taints
from rescheduler.schema.kubernetes.kinds import NODE, POD
from rescheduler.schema.stored.drain import drain_on

COMMAND = "make-room"
_LOOK_EVERY = 0.5


class Leftover(NamedTuple):
    """A node that has a hold or a record of a run of `make-room`."""

    node: str
    owner: str
    is_running: bool  # or was until a moment ago


async def leftovers(order: Order, pods: Collection[Pod] = ()) -> list[Leftover]:
    """Return what runs of `make-room` have on nodes. Raise `Failure` if the controller is rescuing one of the pods."""
    async with connect(order.connection, read_only=True) as client:
        nodes = [each async for each in client.items(NODE.path)]
    records = {each["metadata"]["name"]: record for each in nodes if (record := drain_on(each))}
    running, found = {each.drain for each in running_drains(records, time.time()).values()}, []
    keys = {pod.uid: pod.key for pod in pods}
    for node in (node_taints(each, order.policy.taint_key) for each in nodes):
        hold, record = node.hold, records.get(node.name)
        if (rescue := hold_of_a_rescue(node)) and rescue.pod_uid in keys:
            raise Failure(f"the controller is making room for {keys[rescue.pod_uid]} on {node.name}; wait for it")
        if record and record.owner:
            found.append(Leftover(node.name, record.owner, record.drain in running))
        elif hold and hold.owner and hold.owner.startswith(COMMAND):
            found.append(Leftover(node.name, hold.owner, hold.rescue in running))
    return found


async def check_rights(orders: Collection[Order]) -> None:
    """Raise unless the user may do all that these orders need."""
    async with connect(next(iter(orders)).connection, read_only=False) as client:
        rights = [right for each in orders for right in (*await rights_to_move(client, each), *rights_to_watch(each))]
        await require_permissions(client, dict.fromkeys(rights))


async def why_not_ready(order: Order, pods: Collection[Pod]) -> str | None:
    """Wait until the pods are Ready or have finished. Return why one is not, once waiting is no more use."""
    async with connect(order.connection, read_only=True) as client:
        reasons = await all_of(_why_not_ready(pod, client, order) for pod in pods)
    return next(filter(None, reasons), None)


async def _why_not_ready(pod: Pod, client: Client, order: Order) -> str | None:
    began, failing_since, seconds = time.monotonic(), math.inf, order.settings.start_timeout
    while True:
        found = await persistently(partial(read_pod, client, pod))
        phase, now = found and found["status"].get("phase"), time.monotonic()
        if phase == "Succeeded":
            return None
        current = POD.parse(found, order.cluster.minor_version)[0] if found else None
        if not isinstance(current, Pod) or current.terminating:
            return f"{pod.key} {'failed' if phase == 'Failed' else 'was deleted'} before it was Ready"
        if current.node and current.ready:
            return None
        cause = why_failing(current)
        failing_since = min(failing_since, now) if cause else failing_since
        if cause and now > failing_since + GIVE_UP:
            return f"{pod.key} has its node, and does not start ({cause})"
        if now > began + seconds:
            return f"{pod.key} has its node, and is not Ready within the --start-timeout of {roughly(seconds)}"
        if now > order.deadline:
            return f"{pod.key} has its node, and is not Ready yet: {order.too_late}"
        await asyncio.sleep(_LOOK_EVERY)
