"""A command shows on a terminal what it is doing, and nowhere else."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.cli.test_analysis_page import EXAMPLES


@pytest.mark.parametrize(("words", "doing"), [(["simulate"], "Planning"), (["drain", "node-a", "-f"], "Forecasting")])
def test_only_a_terminal_is_told_what_takes_the_time(words, doing):
    command, (ours, theirs) = [sys.executable, "-m", "rescheduler", *words, "full-cluster.yaml"], pty.openpty()
    given = {
        "cwd": EXAMPLES,
        "env": os.environ | {"TERM": "xterm", "FORCE_COLOR": "1"},
        "stdout": subprocess.PIPE,
        "check": False,
    }

    on_a_terminal, shown = subprocess.run(command, stderr=theirs, **given), b""
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # which is how a terminal ends
        while more := terminal.read(4096):
            shown += more
    piped = subprocess.run(command, stderr=subprocess.PIPE, **given)

    assert (b"Reading" in shown, doing.encode() in shown, doing.encode() in piped.stderr) == (True, True, False)
    assert on_a_terminal.stdout == piped.stdout
