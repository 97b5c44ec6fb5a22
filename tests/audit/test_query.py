import json
from pathlib import Path

import pytest

from rescheduler.audit.history import Entry
from rescheduler.audit.query import Query
from rescheduler.schema.stored.audit import AuditRecord

GROUP_PLAN = json.loads(Path(__file__).with_name("group-v1.jsonl").read_text())


@pytest.mark.parametrize(
    ("query", "is_found"),
    [
        (Query(pod="ml/train-1"), True),
        (Query(node="b"), True),
        (Query(pod="ml/train-2"), False),
        (Query(node="c"), False),
    ],
)
def test_the_plan_of_a_group_is_found_by_any_member_and_its_node(query, is_found):
    entries = [Entry(0.0, AuditRecord.model_validate(GROUP_PLAN | {"holds": ["a"], "victims": []}))]
    assert query.select(entries) == ([entries] if is_found else [])
