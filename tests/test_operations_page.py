"""docs/operations.md and docs/reference.md list all that the controller can say, and nothing that it cannot."""

import ast
import re
from pathlib import Path

import pytest
import yaml
from prometheus_client import CollectorRegistry

from rescheduler.analysis.stops import NO_LEADER, NOT_CREATED
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.rescue.machine import Ending
from rescheduler.core.rescue.waits import WaitsFor
from rescheduler.schema.stored.audit import AuditRecord, Record, RunnerUpRecord, VictimRecord
from rescheduler.telemetry.metrics import BLOCKED_REASONS, Metrics

ROOT = Path(__file__).parents[1]
PAGE = "".join((ROOT / "docs" / name).read_text() for name in ("operations.md", "reference.md"))


def listed(heading):
    """The names in the first column of the table under that heading."""
    section = re.split(r"\n#+ ", PAGE.partition(f"# {heading}\n")[2])[0]
    rows = [line for line in section.splitlines() if line.startswith("|")][2:]
    return {name for row in rows for name in re.findall("`(.+?)`", row.split("|")[1])}


def arguments(callee, position):
    """Every literal in that argument, wherever the controller calls such a function."""
    files = [
        file
        for package in ("controller", "drain", "live", "kube")
        for file in (ROOT / "rescheduler" / package).rglob("*.py")
    ]
    return {
        node.value
        for file in files
        for call in ast.walk(ast.parse(file.read_text()))
        if isinstance(call, ast.Call) and re.fullmatch(callee, ast.unparse(call.func)) and len(call.args) > position
        for node in ast.walk(call.args[position])
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def metrics():
    registry = CollectorRegistry()
    Metrics(registry)
    suffixes = {"counter": "_total", "info": "_info"}
    return {family.name + suffixes.get(family.type, "") for family in registry.collect()}


def fields():
    return {
        field.alias for model in (AuditRecord, VictimRecord, RunnerUpRecord) for field in model.model_fields.values()
    }


SOURCES = {
    "Audit records": lambda: Record,
    "Fields": fields,
    "Why a pod is blocked": lambda: (*BLOCKED_REASONS, NO_LEADER, NOT_CREATED),
    "What a pod waits for": lambda: WaitsFor,
    "Results of an eviction": lambda: EvictionResult,
    "How a rescue ends": lambda: Ending,
    "Other log lines": lambda: arguments(r"log\.(debug|info|warning|error|exception)", 0),
    "Events": lambda: arguments(r".*[._]record", 1),
    "Metrics": metrics,
}


@pytest.mark.parametrize("heading", SOURCES)
def test_the_table_is_complete(heading):
    assert listed(heading) == set(SOURCES[heading]())


def test_every_alert_has_its_paragraph():
    [group] = yaml.safe_load((ROOT / "deploy/chart/files/alerts.yaml").read_text())["groups"]
    assert set(re.findall(r"### (Rescheduler\w+)\n\w", PAGE)) == {rule["alert"] for rule in group["rules"]}


def test_the_sample_timeline_is_real_output():
    sample = PAGE.partition("```text\n")[2].partition("```")[0].splitlines()
    real = (ROOT / "tests/fixtures/audit-v1.txt").read_text().splitlines()
    assert [line for line in sample if line not in real and line.strip() != "..."] == []
