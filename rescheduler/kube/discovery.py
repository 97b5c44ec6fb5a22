"""Finds the API resource that serves the kind in an owner reference."""

import re
from typing import NamedTuple

from rescheduler.kube.client import Client
from rescheduler.kube.errors import NotFound

_API_VERSION = re.compile(r"([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?v[a-z0-9]+")  # an owner reference is untrusted


class Resource(NamedTuple):
    """A namespaced API resource. It is `scalable` if it has the scale subresource."""

    api_version: str
    plural: str
    scalable: bool

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str | None = None) -> str:
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{_root(self.api_version)}{scope}/{self.plural}"


async def namespaced_resource(client: Client, api_version: str, kind: str) -> Resource | None:
    """Return the resource that serves this kind, or None if the kind is not served or is cluster-scoped."""
    if not _API_VERSION.fullmatch(api_version):
        return None
    try:
        served = (await client.get(_root(api_version))).get("resources") or ()
    except NotFound:
        return None
    names = {each["name"] for each in served}
    for each in served:
        if each["kind"] == kind and each["namespaced"] and "/" not in each["name"]:
            return Resource(api_version, each["name"], f"{each['name']}/scale" in names)
    return None


async def is_served(client: Client, api_version: str) -> bool:
    try:
        await client.get(_root(api_version))
    except NotFound:
        return False
    return True


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
