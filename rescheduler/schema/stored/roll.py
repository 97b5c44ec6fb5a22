"""The record in the annotation of a node that a rolling run has reached."""

from typing import Literal

from pydantic import Field

from rescheduler.core.drain.roll import RollRecord, RollStage
from rescheduler.schema.stored.base import Stored, Time, read_stored


class _RollRecord(Stored):
    version: Literal[1]
    command: str
    stage: RollStage
    began: Time
    sizes: dict[str, int] = Field(default_factory=dict)
    agents: tuple[str, ...] = ()
    boot: str = ""


def write_roll(record: RollRecord) -> str:
    return _RollRecord.model_validate({"version": 1, **vars(record)}).model_dump_json(exclude_defaults=True)


def read_roll(text: str) -> RollRecord:
    """Return the record that a node's annotation holds. Raises `Unreadable`."""
    record = read_stored(_RollRecord, text)
    return RollRecord(record.command, record.stage, record.began, record.sizes, record.agents, record.boot)
