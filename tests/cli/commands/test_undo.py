"""The exit code of `--undo`. What it does to a cluster is tested on a control plane."""

import pytest

from rescheduler.cli.making_room import MakingRoom
from rescheduler.cli.moving import Mover
from rescheduler.drain.journal import DrainResult
from rescheduler.snapshots.assembly import snapshot_of
from simulations import objects as o
from tests.cli.asking import ask


@pytest.mark.parametrize("words", [("drain", "a"), ("make-room",)])
@pytest.mark.parametrize(("left", "code"), [({}, 0), ({"still_raised": ["replicas"]}, 1), ({"still_held": ["a"]}, 1)])
def test_it_fails_if_a_surge_or_a_hold_is_left(monkeypatch, words, left, code):
    result, command = DrainResult(**left), f"rescheduler.cli.commands.{words[0].replace('-', '_')}"
    monkeypatch.setattr(f"{command}.load_snapshot", lambda *_: snapshot_of([o.node("a", "2")]))
    monkeypatch.setattr(Mover, "undo", lambda *_: result)
    monkeypatch.setattr(MakingRoom, "undo", lambda _: (["a"], result))

    answer = ask(*words, "--undo")

    assert (answer.code, "--undo tries again" in answer.out) == (code, bool(left))
