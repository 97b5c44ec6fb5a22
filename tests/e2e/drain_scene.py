"""Runs `rescheduler drain` or `make-room` as a process of its own, and looks at what it leaves."""

import itertools
import json
import sys

from rescheduler.core.model.nodes import DRAIN_ANNOTATION
from rescheduler.schema.stored.drain import COPY_PREFIX
from simulations.safety import broken_budgets

_serial = itertools.count(1)


class Drain:
    command = "drain"

    def __init__(self, plane, *words, kubeconfig=None, python=("-m", "rescheduler")):
        self._log = plane.processes.log(name := f"drain-{next(_serial)}")
        self.audit_log = self._log.with_suffix(".audit")
        flags = f"--kubeconfig={kubeconfig or plane.kubeconfig}", f"--audit-log={self.audit_log}"
        self.process = plane.spawn(name, sys.executable, *python, self.command, *words, *flags)

    def wait(self):
        """Return its exit status."""
        code = self.process.wait(timeout=120)
        print(self.output)
        assert "Traceback" not in self.output
        return code

    @property
    def output(self):
        return " ".join(self._log.read_text().split())

    def records(self, record):
        lines = map(json.loads, self.audit_log.read_text().splitlines())
        return [each for each in lines if each.get("record") == record]


class MakeRoom(Drain):
    command = "make-room"


def cordoned(plane):
    return sorted(each["metadata"]["name"] for each in plane.items("Node") if each["spec"].get("unschedulable"))


def claimed(plane):
    nodes = plane.items("Node")
    return sorted(
        each["metadata"]["name"] for each in nodes if DRAIN_ANNOTATION in each["metadata"].get("annotations", {})
    )


def copies(plane):
    """The nodes that keep a copy of a drain's scale records."""
    metadata = (each["metadata"] for each in plane.items("Node"))
    return [
        each["name"] for each in metadata if any(key.startswith(COPY_PREFIX) for key in each.get("annotations", {}))
    ]


def fewest_ready(record):
    """The fewest Ready pods that a workload had at any moment of the record."""
    return min(map(len, (record.at_first, *(each.ready for each in record.changes))))


def nodes_of(plane, app):
    return sorted(pod["spec"].get("nodeName", "") for pod in plane.pods(app))


def assert_clean(plane):
    assert (claimed(plane), copies(plane), broken_budgets(plane, plane.removed)) == ([], [], [])
