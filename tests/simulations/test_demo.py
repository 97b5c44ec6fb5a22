"""`make demo`, as a newcomer meets it: to the end, or cut short."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from simulations.demo import scenes, story
from simulations.waiting import wait_for

ROOT = Path(__file__).parents[2]


@pytest.fixture
def start_demo(tmp_path):
    """Every process of the demo has its scratch folder, and so `tmp_path`, on its command line."""
    started = []

    def start(**variables):
        demo = subprocess.Popen(
            [sys.executable, "-m", "simulations.demo"],
            cwd=ROOT,
            env=os.environ | {"TMPDIR": str(tmp_path), "COLUMNS": "100"} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
            # A suite that runs as a background job would hand down an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        started.append(demo)
        return demo

    yield start
    for demo in started:
        demo.kill()
        demo.communicate()


def processes_in(folder):
    commands = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            commands.append(path.read_bytes())
    return [command for command in commands if bytes(folder) in command]


@pytest.mark.control_plane
def test_it_shows_a_rescue_and_a_drain_beside_kubernetes_alone_and_leaves_nothing(start_demo, tmp_path):
    demo = start_demo(RESCHEDULER_DRY_RUN="true")

    told, errors = demo.communicate(timeout=300)

    assert demo.returncode == 0, errors
    assert re.search(r"Stranded +(search|orders) +Stranded +none", told)
    assert re.search(r"No Ready pod +cart [\d.]+ s, web [\d.]+ s +No Ready pod +none", told)
    assert processes_in(tmp_path) == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.control_plane
@pytest.mark.parametrize(
    ("ending", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_cut_short_it_leaves_no_process_and_no_file(start_demo, tmp_path, ending, status):
    demo = start_demo()
    wait_for(lambda: any(b"kube-apiserver" in command for command in processes_in(tmp_path)), seconds=300)

    os.killpg(demo.pid, ending)  # the whole group, as a terminal does on Ctrl-C

    _, errors = demo.communicate(timeout=60)
    assert demo.returncode == status
    assert "Traceback" not in errors
    wait_for(lambda: not processes_in(tmp_path) and not list(tmp_path.iterdir()), "the clean-up")


def test_a_wrong_kube_bin_gets_one_line(start_demo, tmp_path):
    demo = start_demo(KUBE_BIN=str(tmp_path / "nowhere"))

    _, errors = demo.communicate(timeout=60)

    assert demo.returncode == 1
    [line] = errors.splitlines()
    assert line.startswith("error: etcd is not in KUBE_BIN")


HARMLESS = scenes.Outcome("", "", [], [], {})
STRANDS, DARKENS = HARMLESS._replace(stranded=["web"]), HARMLESS._replace(dark={"web": 1.0})


@pytest.mark.parametrize(
    "outcomes",
    [
        [STRANDS, STRANDS],
        [HARMLESS, HARMLESS],
        [STRANDS, HARMLESS, DARKENS, DARKENS],
        [STRANDS, HARMLESS, HARMLESS, HARMLESS],
    ],
)
def test_an_outcome_that_belies_the_story_is_an_error(monkeypatch, outcomes):
    plane = MagicMock()
    plane.return_value.__enter__.return_value.items.return_value = []
    monkeypatch.setattr(story, "ControlPlane", plane)
    monkeypatch.setattr(scenes, "play", play := MagicMock(side_effect=outcomes))

    with pytest.raises(RuntimeError, match="not what the demo is meant to show"):
        story.tell()
    assert play.call_count == len(outcomes)
