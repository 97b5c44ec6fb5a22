"""Works out, from fresh reads and with no write, what a surge would change or why it must not begin."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from rescheduler.core.eviction.surge import autoscaler_of, links_below, obstacle_of
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Autoscaler, Workload
from rescheduler.core.plans.move import Move
from rescheduler.errors import Refused
from rescheduler.kube.client import Client
from rescheduler.kube.discovery import Resource, namespaced_resource
from rescheduler.kube.permissions import Permission, missing_permissions
from rescheduler.live.owner_reads import find, read_workload
from rescheduler.live.surge import replica_fields
from rescheduler.live.surge.replica_fields import SCALE, SIZE, FieldState
from rescheduler.live.surge.replicas import selector_of
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.fields import is_true

_HORIZONTAL = Resource("autoscaling/v2", "horizontalpodautoscalers", scalable=False)
_KEDA_PAUSED = "autoscaling.keda.sh/paused"


class ReplicaField(NamedTuple):
    """A field that a surge would raise: its path in the API, and its state before the surge."""

    path: str
    state: FieldState


@dataclass(frozen=True)
class CheckedSurge:
    """A surge that may begin. `floor` is its autoscaler's minimum, if it has an autoscaler."""

    workload: Workload
    victims: list[Pod]  # each gets a spare
    size: ReplicaField
    floor: ReplicaField | None

    @property
    def target(self) -> int:
        return (self.size.state.value or 0) + len(self.victims)


def surges_in(victims: Iterable[Move]) -> dict[Workload, list[Pod]]:
    """Return the victims that need a spare, by the workload that would start it."""
    surges = defaultdict(list)
    for victim in victims:
        if victim.surge:
            surges[victim.surge].append(victim.pod)
    return dict(surges)


async def check(client: Client, view: View, workload: Workload, victims: list[Pod], policy: Policy) -> CheckedSurge:
    """Return what the surge would change, or raise `Refused` with a clause that says why it must not begin."""
    cluster = await view.when_readable()
    scaler = autoscaler_of(workload, cluster)
    links = [link for victim in victims for link in links_below(workload, victim, cluster)]
    resource = await _resource_of(client, workload)
    await _require(client, _permissions_for(resource, workload, scaler))
    path = f"{resource.path(workload.namespace)}/{workload.name}{SCALE}"
    size = await replica_fields.read(client, path, SIZE)
    if size is None or size.item["metadata"]["uid"] != workload.uid:
        raise Refused("it is gone")
    if obstacle := obstacle_of(await read_workload(client, resource, workload.kind, size.item), policy):
        raise Refused(obstacle)
    if size.value != workload.replicas:
        raise Refused("someone else changed its size")
    if links and not selector_of(size.served):
        raise Refused("its /scale reports no selector, so a spare could not be found")
    for link in links:
        await _check_link(client, link)
    floor = await _floor_of(client, scaler) if scaler else None
    return CheckedSurge(workload, victims, ReplicaField(path, size), floor)


async def permissions_to_surge(client: Client, workload: Workload, scaler: Autoscaler | None) -> list[Permission]:
    return _permissions_for(await _resource_of(client, workload), workload, scaler)


async def _resource_of(client: Client, workload: Workload) -> Resource:
    resource = await namespaced_resource(client, workload.api_version, workload.kind)
    if resource is None:
        raise Refused(f"{workload.kind} is no longer served")
    return resource


async def _check_link(client: Client, link: Workload) -> None:
    """Raise `Refused` if an owner between the workload and its pod now stands in the way of a surge.

    For example, a virtual machine may have become able to migrate since it was looked up.
    """
    resource = await _resource_of(client, link)
    item = await find(client, f"{resource.path(link.namespace)}/{link.name}")
    if item and (obstacle := (await read_workload(client, resource, link.kind, item)).surge_obstacle):
        raise Refused(obstacle)


def _permissions_for(resource: Resource, workload: Workload, scaler: Autoscaler | None) -> list[Permission]:
    namespace = workload.namespace
    written = [(resource.plural + SCALE, resource.group, workload.name)]
    if scaler:
        holder, name, _ = _floor_holder(scaler)
        written.append((holder.plural, holder.group, name))
    changes = [
        Permission(verb, plural, group, namespace, name) for plural, group, name in written for verb in ("get", "patch")
    ]
    return [Permission("list", resource.plural, resource.group, namespace), *changes]


async def _require(client: Client, permissions: list[Permission]) -> None:
    if missing := await missing_permissions(client, permissions):
        raise Refused(f"the controller lacks permission to {', '.join(map(str, missing))}")


def _floor_holder(scaler: Autoscaler) -> tuple[Resource, str, str]:
    """Return the resource, name and field that hold the autoscaler's floor.

    Under KEDA that is the ScaledObject, since KEDA would overwrite a change to the autoscaler that it owns.
    """
    owner = scaler.owner
    if owner and owner.kind == "ScaledObject" and owner.api_version.startswith("keda.sh/"):
        return Resource("keda.sh/v1alpha1", "scaledobjects", scalable=False), owner.name, "minReplicaCount"
    return _HORIZONTAL, scaler.name, "minReplicas"


async def _floor_of(client: Client, scaler: Autoscaler) -> ReplicaField:
    resource, name, field = _floor_holder(scaler)
    path = f"{resource.path(scaler.namespace)}/{quote(name, safe='')}"
    state = await replica_fields.read(client, path, field)
    if state is None:
        raise Refused(f"the autoscaler {scaler.namespace}/{name} is gone")
    annotations = state.item["metadata"].get("annotations") or {}
    if is_true(annotations.get(_KEDA_PAUSED)) or f"{_KEDA_PAUSED}-replicas" in annotations:
        raise Refused(f"the autoscaler {scaler.namespace}/{name} is paused")
    return ReplicaField(path, state)
