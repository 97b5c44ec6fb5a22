"""The field by which a snapshot differs from any other Kubernetes List."""

from rescheduler.schema.stored.base import Stored, Time
from rescheduler.schema.stored.controller import ControllerRecord

FIELD = "rescheduler"
VERSION = 1


class Recording(Stored):
    """The header of a snapshot: when and from which server version it was recorded, and what it lacks."""

    version: int = VERSION
    time: Time
    server_version: str
    unrecorded: tuple[str, ...] = ()  # resources that we were not allowed to list, or that the server lacks
    anonymized: bool = False
    security_contexts: bool | None = None  # older snapshots lack them, and so cannot be held to Pod Security levels
    devices: bool | None = None  # it has every object of DRA. An older one has none, and does not name them as lacking
    controller: ControllerRecord | None = None  # None: it was not looked for
