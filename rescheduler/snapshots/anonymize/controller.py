"""Replaces the names in a snapshot's record of the controller by the same stand-ins as in its objects."""

import re
from dataclasses import replace

from rescheduler.core.model.selectors import Selector
from rescheduler.core.rescue.ledger import Eviction, Ledger, Vacancy
from rescheduler.schema.settings.common import profiles_in
from rescheduler.schema.settings.installed import Installed
from rescheduler.schema.settings.selectors import parse_selector
from rescheduler.schema.stored.base import Unreadable
from rescheduler.schema.stored.controller import ControllerRecord
from rescheduler.schema.stored.ledger import read_ledger, write_ledger
from rescheduler.snapshots.anonymize.anonymizer import Anonymizer

_TITLE = re.compile(r"(\S+) ([^\s/]+/\S+)(?: on (\S+))?")  # Kind namespace/name, and perhaps a node


def renamed_controller(record: ControllerRecord, names: Anonymizer) -> ControllerRecord:
    """Return the record with every name replaced. It is built field by field, so that a new field cannot leak."""
    settings = record.settings and _settings(Installed.model_validate(record.settings), names)
    return ControllerRecord(
        namespace=record.namespace and names.text("namespace", record.namespace),
        pods=record.pods,
        settings=settings.model_dump(mode="json") if settings else None,
        settings_from=record.settings_from and _title(record.settings_from, names),
        lease=record.lease and record.lease.model_copy(update={"holder": record.lease.holder and "anonymous"}),
        paused=record.paused,
        ledger=record.ledger and _ledger(record.ledger, names),
        unread=("some of it could not be read",) * bool(record.unread),
        is_state_known=record.is_state_known,
    )


def _settings(settings: Installed, names: Anonymizer) -> Installed:
    selector = parse_selector(settings.critical_selector).requirements if settings.critical_selector else ()
    requirements = tuple(
        replace(
            each, key=names.text("key", each.key), values=tuple(names.label_value(each.key, v) for v in each.values)
        )
        for each in selector
    )
    renamed = {
        "system_namespace": names.text("namespace", settings.system_namespace),
        "critical_namespaces": tuple(names.text("namespace", each) for each in settings.critical_namespaces),
        "protected_namespaces": tuple(names.text("namespace", each) for each in settings.protected_namespaces),
        "critical_priority_classes": tuple(
            names.text("priorityClassName", each) for each in settings.critical_priority_classes
        ),
        "critical_selector": str(Selector(requirements)) if requirements else "",
        "scheduler_profiles": tuple(
            f"{names.text('schedulerName', name)}={strategy}"
            for name, strategy in profiles_in(settings.scheduler_profiles).items()
        ),
        "taint_key": names.text("key", settings.taint_key),
    }
    return settings.model_copy(update=renamed)


def _ledger(text: str, names: Anonymizer) -> str:
    try:
        ledger = read_ledger(text)
    except Unreadable:
        return "unreadable"
    return write_ledger(
        Ledger(
            spent=ledger.spent,
            evictions=tuple(_eviction(each, names) for each in ledger.evictions),
            vacancies=tuple(_vacancy(each, names) for each in ledger.vacancies),
            strikes=tuple(
                replace(each, cause="", workload=_title(each.workload, names), pod_uid="") for each in ledger.strikes
            ),
            scale_records=tuple(
                replace(
                    each,
                    rescue=names.text("name", each.rescue),
                    workload_uid=names.text("uid", each.workload_uid),
                    path="",
                )
                for each in ledger.scale_records
            ),
        )
    )


def _eviction(eviction: Eviction, names: Anonymizer) -> Eviction:
    kind, _, owner = (eviction.owner or "").partition("/")
    return Eviction(
        eviction.time,
        names.text("name", eviction.rescue),
        _key(eviction.pod, names),
        _key(eviction.victim, names),
        names.text("uid", eviction.victim_uid),
        eviction.owner and f"{names.text('kind', kind)}/{names.text('name', owner)}",
        names.text("name", eviction.node),
        eviction.lands_on and names.text("name", eviction.lands_on),
        eviction.result,
    )


def _vacancy(vacancy: Vacancy, names: Anonymizer) -> Vacancy:
    return Vacancy(
        vacancy.time,
        names.text("name", vacancy.rescue),
        _key(vacancy.pod, names),
        _key(vacancy.victim, names),
        names.text("uid", vacancy.victim_uid),
        names.text("name", vacancy.node),
        names.text("uid", vacancy.owner_uid),
        names.text("uid", vacancy.workload_uid),
        vacancy.newest,
        vacancy.size,
        vacancy.preempted,
        vacancy.was_ready,
    )


def _key(key: str, names: Anonymizer) -> str:
    namespace, _, name = key.partition("/")
    return f"{names.text('namespace', namespace)}/{names.text('name', name)}"


def _title(title: str, names: Anonymizer) -> str:
    if not (parts := _TITLE.fullmatch(title)):
        return names.text("name", title)
    node = f" on {names.text('name', parts[3])}" if parts[3] else ""
    return f"{names.text('kind', parts[1])} {_key(parts[2], names)}{node}"
