"""Whether the objects of DRA can be watched."""

import structlog

from rescheduler.kube.client import Client
from rescheduler.kube.discovery import is_served
from rescheduler.kube.permissions import Permission, missing_permissions
from rescheduler.schema.kubernetes.kinds import DRA, OF_DEVICES

log = structlog.get_logger()


async def may_watch_devices(client: Client) -> bool:
    """False if DRA is not served, or under a role that was written without it. Pods with claims then get no plan."""
    if not await is_served(client, DRA):
        return False
    reads = (Permission(verb, kind.resource, kind.group) for kind in OF_DEVICES for verb in ("list", "watch"))
    if missing := await missing_permissions(client, reads):
        log.warning("devices_forbidden", missing=", ".join(map(str, missing)))
    return not missing
