"""Lists a live cluster a page at a time, without writing to it."""

import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Protocol

from rescheduler.kube.client import Client, connect
from rescheduler.kube.discovery import Resource, namespaced_resource
from rescheduler.kube.errors import Forbidden, NotFound, ServerError
from rescheduler.live.owner_reads import with_its_scale
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.custom_owners import is_machine, slim_custom_owner
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import Source
from rescheduler.schema.kubernetes.pods import FINISHED, is_rejected
from rescheduler.schema.settings.common import ConnectionSettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.schema.stored.snapshot_header import Recording
from rescheduler.snapshots.assembly import Assembly
from rescheduler.snapshots.controller.finder import Sighting, find_controller, sighting_in
from rescheduler.snapshots.parsing.shapes import INDISPENSABLE
from rescheduler.snapshots.snapshot import Snapshot

_MAY_BE_THE_CONTROLLER = {source.path: source.name for source in (kinds.POD, kinds.DEPLOYMENT)}
_OwnerKind = tuple[str, str]
_Slimmer = Callable[[list[Json]], Awaitable[list[Json]]]  # cuts a page down to what is recorded


class Progress(Protocol):
    """A callback that is told how many objects of a resource have been listed, and the total if it is known."""

    def __call__(self, resource: str, done: int, total: int | None) -> None: ...


async def live_snapshot(connection: ConnectionSettings, controller: ControllerSettings, progress: Progress) -> Snapshot:
    assembly = Assembly()
    async with connect(connection, read_only=True) as client:
        origin = f"the cluster at {client.server}"
        made = await list_cluster(client, lambda page: assembly.add_all(page, origin), controller, progress)
        assembly.add_recording(made)
        return assembly.finish(origin)


async def list_cluster(
    client: Client, keep: Callable[[Iterable[Json]], None], controller: ControllerSettings, progress: Progress
) -> Recording:
    """List every kind that we read, and the custom owners that those objects name. Return the snapshot's header.

    Each page goes to `keep`, cut down to the fields that we read. Each kind is one consistent list.
    """
    version, began = await client.version(), time.time()
    unrecorded: list[str] = []
    owner_kinds: set[_OwnerKind] = set()
    sightings: list[Sighting] = []
    has_claims = False  # a cluster whose pods use no devices loses nothing by not showing them
    may_list_devices = True

    async def record(resource: str, path: str, params: Json, slim: _Slimmer) -> None:
        nonlocal has_claims
        done = 0
        progress(resource, done, None)
        async for page in client.pages(path, params):
            kept = await slim(page.items)
            owner_kinds.update(*map(_custom_owner_kinds, kept))
            if kind := _MAY_BE_THE_CONTROLLER.get(path):
                sightings.extend(filter(None, (sighting_in(kind, item) for item in page.items)))
            has_claims |= resource == kinds.POD.resource and any(map(_has_claims, kept))
            keep(kept)
            done += len(page.items)
            progress(resource, done, None if page.remaining is None else done + page.remaining)

    for source in kinds.SOURCES:
        try:
            # Finished pods are dropped here: with a selector, the server would not say how many pods are to come.
            params = {} if source is kinds.POD else dict(source.params)
            await record(source.resource, source.path, params, _slimmer(source))
        except (Forbidden, NotFound) as error:
            if source in INDISPENSABLE:
                raise
            is_hidden = source in kinds.OF_DEVICES and isinstance(error, Forbidden)
            may_list_devices &= not is_hidden
            if source not in kinds.OF_DEVICES or (is_hidden and has_claims):
                unrecorded.append(source.resource)

    tried: set[_OwnerKind] = set()
    while owner_kinds - tried:
        api_version, kind = owner_kind = min(owner_kinds - tried)
        tried.add(owner_kind)
        if resource := await _owner_resource(client, api_version, kind):
            try:
                await record(resource.plural, resource.path(), {}, _custom_slimmer(client, resource, kind))
            except (Forbidden, NotFound, ServerError):
                unrecorded.append(f"{resource.plural}.{resource.group}")
    found = (
        None
        if controller.ignore_controller
        else await find_controller(client, sightings, controller.controller_namespace)
    )
    return Recording(
        time=began,
        server_version=version.text,
        unrecorded=tuple(unrecorded),
        security_contexts=True,
        devices=may_list_devices,
        controller=found,
    )


def _has_claims(pod: Json) -> bool:
    return "resourceClaims" in pod.get("spec", ()) or "extendedResourceClaimStatus" in pod.get("status", ())


def _slimmer(source: Source) -> _Slimmer:
    def is_of_use(item: Json) -> bool:
        return source is not kinds.POD or item.get("status", {}).get("phase") not in FINISHED or is_rejected(item)

    async def slim(page: list[Json]) -> list[Json]:
        named = {"apiVersion": source.api_version, "kind": source.name}
        return [named | item for item in map(source.slim, page) if is_of_use(item)]

    return slim


def _custom_slimmer(client: Client, resource: Resource, kind: str) -> _Slimmer:
    async def slim(page: list[Json]) -> list[Json]:
        owners = [slim_custom_owner(await with_its_scale(client, resource, kind, item)) for item in page]
        return [dict(each) for each in owners if each]

    return slim


def _custom_owner_kinds(item: Json) -> Iterator[_OwnerKind]:
    for owner in item["metadata"].get("ownerReferences", ()):
        api_version = owner.get("apiVersion", "")
        if owner.get("controller") and not kinds.source_of(api_version, owner["kind"]):
            yield api_version, owner["kind"]


async def _owner_resource(client: Client, api_version: str, kind: str) -> Resource | None:
    """Return the resource of an owner's kind if it can be scaled or migrated, else None.

    Listing any other owner would tell the planner no more than the owner reference does.
    """
    try:
        resource = await namespaced_resource(client, api_version, kind)
    except (Forbidden, ServerError):
        return None
    return resource if resource and (resource.scalable or is_machine(api_version, kind)) else None
