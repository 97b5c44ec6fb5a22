from pathlib import Path

from rescheduler.core.model.policy import Policy
from rescheduler.schema.stored.controller import ControllerRecord
from rescheduler.schema.stored.ledger import read_ledger
from rescheduler.snapshots.anonymize.anonymizer import Anonymizer
from rescheduler.snapshots.anonymize.controller import renamed_controller

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_a_vacancy_loses_its_names_and_keeps_all_else():
    text = (FIXTURES / "vacancy-ledger-v1.json").read_text()  # it leaves no field at its default
    record, names = ControllerRecord(ledger=text), Anonymizer(Policy())
    renamed_controller(record, names)  # the first pass only collects the names
    names.anonymized(list)
    renamed = renamed_controller(record, names).ledger
    (before,), (after,) = read_ledger(text).vacancies, read_ledger(renamed).vacancies
    changed = {name for name in before.__slots__ if getattr(before, name) != getattr(after, name)}
    assert changed == {"rescue", "pod", "victim", "victim_uid", "node", "owner_uid", "workload_uid"}
