import os
import subprocess
import sys
from pathlib import Path

import pytest

from rescheduler import __version__
from rescheduler.cli import main
from rescheduler.errors import BadInput, Failure

PROGRAMS = Path(sys.executable).parent


def run(*command, **variables):
    return subprocess.run(command, env=os.environ | variables, input="", capture_output=True, text=True, check=False)


def test_every_way_in(tmp_path):
    (tmp_path / "pod_nanny").symlink_to(PROGRAMS / "rescheduler")
    assert run(sys.executable, "-m", "rescheduler", "--version").stdout == f"rescheduler {__version__}\n"
    assert run(PROGRAMS / "kubectl-rescheduler").stdout.startswith("Usage: kubectl rescheduler ")
    assert "--deployment is required" in run(tmp_path / "pod_nanny", "--cpu=1").stderr
    assert (
        "no kubeconfig at"
        in run(PROGRAMS / "rescheduler", "--running-in-cluster=false", "--listen-address=127.0.0.1:0").stderr
    )


def test_no_help_loads_the_kubernetes_client():
    script = f"""
import sys
from rescheduler.cli.main import invoke
assert invoke([]) == 0 and "pydantic" not in sys.modules
for name in {list(main.COMMANDS)}:
    assert invoke([name, "--help"]) == 0
    assert not {{"kubernetes_asyncio", "aiohttp"}} & sys.modules.keys(), name
"""
    done = run(sys.executable, "-c", script)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("s", "status snapshot simulate"), ("simulate --max-v", "--max-victims"), ("nanny --prefer f", "fewest")],
)
def test_completion(typed, offered):
    words = {"COMP_WORDS": f"rescheduler {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert (
        run(PROGRAMS / "rescheduler", _RESCHEDULER_COMPLETE="complete_bash", **words).stdout.split() == offered.split()
    )


@pytest.mark.parametrize(
    ("line", "unattended_in_pod", "implied"),
    [
        ("/rescheduler", True, "run"),
        ("/rescheduler --v=2", True, "run"),
        ("rescheduler --kubeconfig=file --initial-delay 0s", False, "run"),
        ("/rescheduler", False, None),
        ("/usr/local/bin/rescheduler", True, None),
        ("/rescheduler --version", True, None),
        ("/rescheduler simulate --grace-period=1s", True, None),
        ("rescheduler --kubeconfig=file", False, None),
        ("/pod_nanny --cpu=1", True, "nanny"),
    ],
)
def test_run_is_never_implied_by_accident(line, unattended_in_pod, implied):
    program, *arguments = line.split()
    assert main.implied_command(program, arguments, unattended_in_pod=unattended_in_pod) == implied


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("simulat", "Did you mean 'simulate'?"),
        ("--context=a simulate", "--context needs a command before it"),
        ("simulate -o xml", "'--output': 'xml' is not one of 'table'"),
    ],
)
def test_a_usage_error_is_one_line(line, words, capsys):
    assert main.invoke(line.split()) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert words in error


@pytest.mark.parametrize(
    ("name", "error", "code", "printed"),
    [
        ("run", Failure("two\nlines \x1b[2J"), 1, "error: two lines \\x1b[2J\n"),
        ("simulate", Failure("down"), 2, "error: down\n"),
        ("run", ExceptionGroup("tasks", [ExceptionGroup("more", [BadInput("bad")])]), 2, "error: bad\n"),
        ("snapshot", OSError(28, "No space left on device", "out"), 1, "error: out: No space left on device\n"),
        ("run", KeyboardInterrupt(), 130, ""),
    ],
)
def test_failures(name, error, code, printed, monkeypatch, capsys):
    def fail():
        raise error

    monkeypatch.setattr(main, "load_command", lambda _: fail)
    assert (main.invoke([name]), capsys.readouterr().err) == (code, printed)


def test_a_bug_is_not_mistaken_for_a_verdict(monkeypatch, capsys):
    monkeypatch.setattr(main, "load_command", lambda _: lambda: 1 // 0)
    assert main.invoke(["drill"]) == 70
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("printing", ["print('x')", "console.stdout().print('x')"])
def test_a_closed_pipe_is_quiet(printing):
    script = f"from rescheduler.cli import console, main; main.load_command = lambda _: lambda: {printing}; main.main()"
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-c", script, "drill"], stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
