"""The record in the annotation of a node that is being drained."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from rescheduler.core.drain.record import DrainRecord
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import DRAIN_ANNOTATION
from rescheduler.schema.stored.base import Stored, Time, Unreadable, read_stored
from rescheduler.schema.stored.ledger import StoredScaleRecord

_ALL_PODS = 2**31
COPY_PREFIX = f"{DRAIN_ANNOTATION}-undo-"  # with the drain's id, the annotation that has a copy of its scale records


class _DrainRecord(Stored):
    version: Literal[1]
    drain: str
    since: Time
    renewed: Time = 0.0
    sizes: dict[str, int] = Field(default_factory=dict)
    owners: tuple[str, ...] = ()  # only read: workloads of no known size, which must have all the pods that they want
    scale_records: tuple[StoredScaleRecord, ...] = Field((), alias="undos")
    copy_of: str | None = None
    evicting: dict[str, Time] = Field(default_factory=dict)
    owner: str | None = None


def write_drain(record: DrainRecord) -> str:
    return _DrainRecord.model_validate({"version": 1, **vars(record)}).model_dump_json(exclude_defaults=True)


def read_drain(text: str) -> DrainRecord:
    """Return the record that a node's annotation holds. Raises `Unreadable`."""
    record = read_stored(_DrainRecord, text)
    scale_records = tuple(ScaleRecord(**vars(each)) for each in record.scale_records)
    sizes = FrozenMap(dict.fromkeys(record.owners, _ALL_PODS) | record.sizes)
    return DrainRecord(
        record.drain,
        record.since,
        record.renewed,
        sizes,
        scale_records,
        record.copy_of,
        FrozenMap(record.evicting),
        record.owner,
    )


def drain_on(node: Mapping[str, Any]) -> DrainRecord | None:
    """Return the node's record, or None if it has none that can be read."""
    text = (node["metadata"].get("annotations") or {}).get(DRAIN_ANNOTATION)
    with suppress(Unreadable):
        return read_drain(text) if text else None
    return None


def copies_on(node: Mapping[str, Any]) -> list[DrainRecord]:
    """Return the copies that the node keeps for drains of other nodes, as far as they can be read."""
    found = []
    for key, text in (node["metadata"].get("annotations") or {}).items():
        with suppress(Unreadable):
            found += [read_drain(text)] if key.startswith(COPY_PREFIX) else []
    return found
