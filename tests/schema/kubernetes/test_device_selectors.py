"""What selectors cost: the library for CEL is loaded only on demand, and asked nothing twice."""

import subprocess
import sys
from collections import Counter

import pytest

from rescheduler.schema.kubernetes import cel
from tests.cli.asking import ask, written
from tests.devices import IS_LARGE, LARGE, SMALL, Farm, asking, device_class

_SIMULATE = """
import sys
from rescheduler.cli.main import invoke
print(invoke(["simulate", sys.argv[1]]), any(name.startswith("cel_expr") for name in sys.modules))
"""


@pytest.mark.parametrize("where", [None, IS_LARGE])
def test_the_library_is_imported_only_if_there_is_a_selector(tmp_path, where):
    farm = Farm(a=[LARGE]).without("DeviceClass").add(device_class(where=None)).run("web", "a:0").need(asking(1, where))
    command = [sys.executable, "-c", _SIMULATE, written(tmp_path / "farm.json", *farm.items)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == f"0 {bool(where)}"


@pytest.mark.parametrize("words", [("simulate",), ("drill",), ("explain", "model"), ("drain", "a", "-f")])
def test_each_selector_is_evaluated_once_for_each_device(tmp_path, monkeypatch, words):
    asked, evaluate = Counter(), cel.evaluate

    def counting(expression, device):
        asked[expression, device.reach.node, device.name] += 1
        return evaluate(expression, device)

    monkeypatch.setattr(cel, "evaluate", counting)
    farm = Farm(a=[LARGE] * 2, b=[LARGE, SMALL]).run("web", "a:0", "a:1", "b:0", where=IS_LARGE)
    ask(*words, written(tmp_path / "farm.json", *farm.need(asking(2, IS_LARGE)).items))
    assert (len(asked), max(asked.values())) == (2 * 4, 1)
