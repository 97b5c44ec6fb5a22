"""The ledger and the pause switch, as they are kept in the controller's ConfigMap."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.rescue.ledger import Eviction, Ledger, Probation, Share, Spent, Strike, Vacancy
from rescheduler.schema.stored.base import Stored, Time, read_stored

STATE_NAME = "rescheduler"  # of the ConfigMap, and of the Lease
LEDGER_KEY, PAUSE_KEY, RESET_KEY = "ledger", "paused", "resetBreaker"


class _Spent(Stored):
    minute: Time
    share: Share
    count: NonNegativeInt


class _Eviction(Stored):
    time: Time
    rescue: str
    pod: str
    victim: str
    victim_uid: str
    owner: str | None
    node: str
    lands_on: str | None
    result: EvictionResult


class _Vacancy(Stored):
    time: Time
    rescue: str
    pod: str
    victim: str
    victim_uid: str
    node: str
    owner_uid: str
    workload_uid: str
    newest: Time
    size: NonNegativeInt
    preempted: bool = False
    was_ready: bool = False


class _Probation(Stored):
    pod_uid: str
    workload: str
    until: Time
    since: Time = 0.0
    node: str = ""
    owner_uid: str = ""
    generation: int = 0


class _Strike(Stored):
    time: Time
    cause: str
    workload: str
    pod_uid: str = ""


class StoredScaleRecord(Stored):
    rescue: str
    workload_uid: str
    path: str
    field: str
    before: int | None
    after: int
    has_field_manager: bool = Field(False, alias="signed")
    deadline: Time = 0.0


class _Entries(Stored):
    spent: tuple[_Spent, ...]
    evictions: tuple[_Eviction, ...]
    probations: tuple[_Probation, ...]
    strikes: tuple[_Strike, ...]
    scale_records: tuple[StoredScaleRecord, ...] = Field(alias="undos")
    vacancies: tuple[_Vacancy, ...] = ()


class _Versioned(Stored):
    version: Literal[1]


class _LedgerRecord(_Entries, _Versioned):
    """The stored ledger. `version` is validated first, so a newer format is not reported as a missing field."""


def write_ledger(ledger: Ledger) -> str:
    """Return the ledger as the text of its ConfigMap key."""
    entries = {name: getattr(ledger, name) for name in _Entries.model_fields}
    return _LedgerRecord.model_validate({"version": 1, **entries}).model_dump_json(exclude_defaults=True)


def read_ledger(text: str | None) -> Ledger:
    """Return the ledger that the text records, or an empty one for None. Raises `Unreadable`."""
    if text is None:
        return Ledger()
    record = read_stored(_LedgerRecord, text)
    return Ledger(
        spent=tuple(Spent(**vars(each)) for each in record.spent),
        evictions=tuple(Eviction(**vars(each)) for each in record.evictions),
        probations=tuple(Probation(**vars(each)) for each in record.probations),
        strikes=tuple(Strike(**vars(each)) for each in record.strikes),
        scale_records=tuple(ScaleRecord(**vars(each)) for each in record.scale_records),
        vacancies=tuple(Vacancy(**vars(each)) for each in record.vacancies),
    )


def is_paused(switch: str | None) -> bool:
    """True unless the pause switch is unset or clearly off. Whoever writes something else probably meant to pause."""
    return (switch or "").strip().lower() not in ("", "false", "no", "off", "0")
