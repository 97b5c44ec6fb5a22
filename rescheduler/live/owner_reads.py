"""Reads owners of any kind from the API server, always within one namespace and with `list` rather than `get`."""

from collections.abc import AsyncIterator

from rescheduler.core.model.workloads import Workload
from rescheduler.kube.client import Client
from rescheduler.kube.discovery import Resource
from rescheduler.kube.errors import Forbidden, NotFound, ServerError
from rescheduler.schema.kubernetes.custom_owners import parse_custom_owner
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
            yield await workload_of(client, resource, kind, item)


async def workload_of(client: Client, resource: Resource, kind: str, item: Json) -> Workload:
    """Parse an owner of any kind as a workload.

    One that serves no `/scale` gets no size, whatever its spec says: it only links the chain of owners.
    """
    if (built_in := kind_of(resource.api_version, kind)) and isinstance(value := built_in.parse(item).value, Workload):
        return value
    spec = item["spec"] if isinstance(item.get("spec"), dict) else {}
    if resource.scalable and "replicas" not in spec:
        spec = spec | await _size_kept_elsewhere(client, resource, item)
    workload = parse_custom_owner(item | {"apiVersion": resource.api_version, "kind": kind, "spec": spec})
    if workload is None or (workload.replicas is not None and not resource.scalable):
        return bare_workload(resource.api_version, kind, item["metadata"])
    return workload


async def _size_kept_elsewhere(client: Client, resource: Resource, item: Json) -> Json:
    """Return `{"replicas": n}` from `/scale`, or `{}` if that cannot be read.

    A custom resource may map `/scale` to any field. The server answers 500 while that field is unset.
    """
    path = f"{resource.path(item['metadata']['namespace'])}/{item['metadata']['name']}/scale"
    try:
        return {"replicas": (await client.get(path)).get("spec", {}).get("replicas", 0)}
    except (Forbidden, NotFound, ServerError):
        return {}
