"""Asks the API server what we may do, so that a missing permission is reported at start and not halfway through."""

from collections.abc import Iterable
from typing import NamedTuple

from rescheduler.kube.client import ACCESS_REVIEWS, Client
from rescheduler.kube.errors import KubeError
from rescheduler.kube.writes import all_of

_REVIEWS_AT_ONCE = 8  # each needs a connection of its own, and a TLS handshake costs more than a review


class Permission(NamedTuple):
    verb: str
    resource: str
    """With its subresource, if any: `pods/eviction`."""
    group: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        resource, slash, subresource = self.resource.partition("/")
        text = f"{self.verb} {resource}{'.' if self.group else ''}{self.group}{slash}{subresource}"
        return text + (f" named {self.name}" if self.name else "") + (f" in {self.namespace}" if self.namespace else "")


async def missing_permissions(client: Client, wanted: Iterable[Permission]) -> list[Permission]:
    permissions, answers = list(wanted), list[bool]()
    for start in range(0, len(permissions), _REVIEWS_AT_ONCE):
        answers += await all_of(_allowed(client, each) for each in permissions[start : start + _REVIEWS_AT_ONCE])
    return [permission for permission, allowed in zip(permissions, answers, strict=True) if not allowed]


async def require_permissions(client: Client, wanted: Iterable[Permission]) -> None:
    """Raise KubeError, naming all of them, if any of the permissions is missing."""
    if missing := await missing_permissions(client, wanted):
        raise KubeError(
            f"the credential of context {client.context!r} lacks permission to {', '.join(map(str, missing))}; "
            "grant that in its Role or ClusterRole"
        )


async def _allowed(client: Client, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": permission._asdict() | {"resource": resource, "subresource": subresource}},
    }
    return bool((await client.post(ACCESS_REVIEWS, review))["status"]["allowed"])
