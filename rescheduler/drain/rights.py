"""The permissions that an order needs. They are checked before anything is written."""

from rescheduler.core.eviction.surge import autoscaler_of
from rescheduler.core.model.devices import DeviceClass
from rescheduler.drain.order import Order
from rescheduler.kube.client import Client
from rescheduler.kube.permissions import Permission
from rescheduler.kube.writes import all_of
from rescheduler.live.surge.preflight import permissions_to_surge
from rescheduler.schema.kubernetes.kinds import Kind, planning_kinds

_NODE_RIGHTS = [Permission("get", "nodes"), Permission("patch", "nodes")]


async def rights_to_move(client: Client, order: Order) -> list[Permission]:
    """Return the rights to evict the order's pods, to let pods into their holds, and to scale for their spares."""
    surged = {move.surge for move in order.moves if move.surge}
    scaling = await all_of(permissions_to_surge(client, each, autoscaler_of(each, order.cluster)) for each in surged)
    let_in = [move.pod for move in order.moves if move.is_chained]
    let_in += [order.room.plan.pod] if order.room and order.room.plan else []
    to_tolerate = (Permission("patch", "pods", "", each) for each in sorted({pod.namespace for pod in let_in}))
    return [*rights_to_evict(order), *to_tolerate, *(right for each in scaling for right in each)]


def rights_to_evict(order: Order) -> list[Permission]:
    namespaces = sorted({move.pod.namespace for move in order.evictions})
    return [Permission("create", "pods/eviction", "", each) for each in namespaces]


def kinds_to_watch(order: Order) -> list[Kind]:
    """Return the kinds that a plan reads, without DRA's if there is no DeviceClass.

    No device can then be allocated, so the user needs no right to them.
    """
    return planning_kinds(surge=order.policy.surge, dra=bool(order.cluster.all(DeviceClass)))


def rights_to_watch(order: Order) -> list[Permission]:
    kinds = kinds_to_watch(order)
    return [
        *_NODE_RIGHTS,
        *(Permission(verb, each.resource, each.group) for each in kinds for verb in ("list", "watch")),
    ]
