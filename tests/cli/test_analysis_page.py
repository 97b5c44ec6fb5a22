"""Keeps the output in the README and the docs true. Run as a module, it writes that output again."""

import io
import os
import re
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from rescheduler.cli.main import invoke

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "simulations/examples"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?<=```console\n).*?(?=```)", re.S)


def output_of(line):
    """Of `$ rescheduler ...`, warnings included, and through `| grep WORD` or `| grep -e WORD -e WORD`."""
    command, _, words = line.partition(" | grep ")
    printed = io.StringIO()
    with chdir(EXAMPLES), patch.dict(os.environ, COLUMNS="112"), redirect_stdout(printed), redirect_stderr(printed):
        invoke(shlex.split(command)[2:])
    wanted = [word for word in words.split() if word != "-e"] or [""]
    return "".join(each for each in printed.getvalue().splitlines(True) if any(word in each for word in wanted))


def rerun(block):
    return "".join(f"{line}\n{output_of(line)}" for line in block[0].splitlines() if line.startswith("$ "))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_page_shows_what_the_commands_print(path):
    page = path.read_text()
    assert page == BLOCK.sub(rerun, page), "run: .venv/bin/python -m tests.cli.test_analysis_page"


def test_every_example_is_run_on_a_page():
    commands = "".join(block for page in PAGES for block in BLOCK.findall(page.read_text()))
    assert [path.name for path in EXAMPLES.rglob("*.yaml") if path.name not in commands] == []


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(BLOCK.sub(rerun, each.read_text()))
