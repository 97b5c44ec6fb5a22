"""Reads owners of any kind from the API server, always within one namespace and with `list` rather than `get`."""

from collections.abc import AsyncIterator
from contextlib import suppress

from rescheduler.core.model.workloads import Workload
from rescheduler.kube.client import Client
from rescheduler.kube.discovery import Resource
from rescheduler.kube.errors import Forbidden, NotFound, ServerError
from rescheduler.schema.kubernetes.custom_owners import parse_custom_owner, with_its_size
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import kind_of
from rescheduler.schema.kubernetes.workloads import bare_workload


async def find(client: Client, path: str) -> Json | None:
    """Return the object at `path`, or None. It lists by name, so it needs no permission to `get`."""
    collection, _, name = path.rpartition("/")
    try:
        found = [item async for item in client.items(collection, {"fieldSelector": f"metadata.name={name}"})]
    except NotFound:
        return None
    return found[0] if found else None


async def owners_in(
    client: Client, resource: Resource, kind: str, namespace: str, uids: set[str]
) -> AsyncIterator[Workload]:
    """Yield the namespace's objects of this kind whose UIDs are in `uids`."""
    async for item in client.items(resource.path(namespace)):
        if item["metadata"]["uid"] in uids:
            yield await read_workload(client, resource, kind, item)


async def read_workload(client: Client, resource: Resource, kind: str, item: Json) -> Workload:
    """Parse an owner of any kind as a workload.

    One that serves no `/scale` gets no size, whatever its spec says: it only links the chain of owners.
    """
    if (built_in := kind_of(resource.api_version, kind)) and isinstance(value := built_in.parse(item).value, Workload):
        return value
    workload = parse_custom_owner(await with_its_scale(client, resource, kind, item))
    if workload is None or (workload.replicas is not None and not resource.scalable):
        return bare_workload(resource.api_version, kind, item["metadata"])
    return workload


async def with_its_scale(client: Client, resource: Resource, kind: str, item: Json) -> Json:
    """Return a custom resource with its kind and, if `/scale` must be asked and can be, with `spec.replicas`.

    It may map `/scale` to any field. The server answers 500 while that field is unset.
    """
    spec = item["spec"] if isinstance(item.get("spec"), dict) else {}
    item = with_its_size(item | {"apiVersion": resource.api_version, "kind": kind, "spec": spec})
    if resource.scalable and "replicas" not in item["spec"]:
        with suppress(Forbidden, NotFound, ServerError):
            scale = await client.get(f"{resource.path(item['metadata']['namespace'])}/{item['metadata']['name']}/scale")
            return item | {"spec": spec | {"replicas": scale.get("spec", {}).get("replicas", 0)}}
    return item
