"""The record in a held node's annotation: all that another leader needs to adopt the rescue, or to undo it."""

from typing import Literal

from pydantic import Field

from rescheduler.core.rescue.hold import Hold, RoomOfChain
from rescheduler.schema.stored.base import Stored, Time, read_stored


class _Room(Stored):
    rescue: str
    pod_uid: str
    owners: tuple[str, ...]
    makers: tuple[str, ...]


class _HoldRecord(Stored):
    version: Literal[1]
    rescue: str
    pod_uid: str
    taint_key: str
    nodes: tuple[str, ...] = Field(min_length=1)
    victims: tuple[str, ...]
    nominate: bool
    since: Time
    deadline: Time
    soft: bool = False
    room: _Room | None = None
    owner: str | None = None


def write_hold(hold: Hold) -> str:
    """Return the hold as the text of a node's annotation."""
    return _HoldRecord.model_validate({"version": 1, **vars(hold)}).model_dump_json(exclude_defaults=True)


def read_hold(text: str) -> Hold:
    """Return the hold that a node's annotation records. Raises `Unreadable`."""
    record = read_stored(_HoldRecord, text)
    fields = {name: value for name, value in record if name not in ("version", "room")}
    return Hold(**fields, room=RoomOfChain(**dict(record.room)) if record.room else None)
