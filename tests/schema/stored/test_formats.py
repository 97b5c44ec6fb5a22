"""What one release stores, every later one must read."""

import json
from pathlib import Path

import pytest

from rescheduler.core.rescue.ledger import Ledger, Share
from rescheduler.schema.stored.base import Unreadable
from rescheduler.schema.stored.drain import read_drain, write_drain
from rescheduler.schema.stored.hold import read_hold, write_hold
from rescheduler.schema.stored.ledger import is_paused, read_ledger, write_ledger

FIXTURES = Path(__file__).parents[2] / "fixtures"
HOLD, LEDGER = (json.loads((FIXTURES / name).read_text()) for name in ("hold-v1.json", "ledger-v1.json"))
NEW_YEAR = 1_767_225_600


def test_a_hold_of_version_1():
    hold = read_hold(json.dumps(HOLD | {"addedLater": 1}))
    assert (hold.nodes, hold.since, hold.deadline) == (("a", "b"), NEW_YEAR, NEW_YEAR + 90)
    assert json.loads(write_hold(hold)) == HOLD
    assert hold.taint.effect == "NoSchedule"


def test_the_optional_fields_of_version_1():
    soft, breaker = ((FIXTURES / name).read_text() for name in ("soft-hold-v1.json", "breaker-ledger-v1.json"))
    hold, ledger = read_hold(soft), read_ledger(breaker)
    assert (hold.taint.effect, ledger.probations[0].generation) == ("PreferNoSchedule", 3)
    assert json.loads(write_hold(hold)) == json.loads(soft)
    assert json.loads(write_ledger(ledger)) == json.loads(breaker)


def test_the_records_of_chains_and_of_make_room():
    room, held, claim = (
        (FIXTURES / f"{name}-v1.json").read_text() for name in ("room-hold", "command-hold", "make-room")
    )
    assert read_hold(room).room.makers == read_hold(room).victims
    assert read_hold(held).owner == read_drain(claim).owner == "make-room for Deployment shop/model"
    written = write_hold(read_hold(room)), write_hold(read_hold(held)), write_drain(read_drain(claim))
    assert list(map(json.loads, written)) == list(map(json.loads, (room, held, claim)))


def test_a_ledger_of_version_1():
    ledger = read_ledger(json.dumps(LEDGER | {"addedLater": 1}))
    assert (ledger.left(Share.OTHER, 100, NEW_YEAR), ledger.evictions[0].victim) == (99, "shop/web-1")
    assert json.loads(write_ledger(ledger)) == LEDGER
    assert read_ledger(None) == Ledger()


def test_a_ledger_of_version_1_with_a_vacancy():
    text = (FIXTURES / "vacancy-ledger-v1.json").read_text()
    (vacancy,) = (ledger := read_ledger(text)).vacancies
    assert (vacancy.time, vacancy.victim, vacancy.size, vacancy.preempted) == (NEW_YEAR, "shop/web-1", 2, True)
    assert json.loads(write_ledger(ledger)) == json.loads(text)


def test_a_drain_record_of_version_1():
    text = (FIXTURES / "drain-v1.json").read_text()
    record = read_drain(text)
    assert (record.since, record.renewed, list(record.sizes)) == (NEW_YEAR, NEW_YEAR + 30, ["5f0c"])
    assert record.sizes["5f0c"] > 150_000  # of no known size, so it must have all the pods that it wants
    assert record.scale_records == read_ledger(json.dumps(LEDGER)).scale_records[:1]
    assert read_drain(write_drain(record)) == record


def test_a_drain_record_of_version_1_with_sizes_and_as_a_copy():
    text = (FIXTURES / "drain-copy-v1.json").read_text()
    record = read_drain(text)
    assert (record.sizes, record.copy_of, len(record.scale_records)) == ({"9c8d": 3}, "node-a", 1)
    assert write_drain(record) == text.strip()


def test_a_drain_record_of_version_1_that_announces_an_eviction():
    text = (FIXTURES / "drain-evicting-v1.json").read_text()
    record = read_drain(text)
    assert (record.evicting, write_drain(record)) == ({"7b1e": record.renewed + 41}, text.strip())


@pytest.mark.parametrize("read", [read_hold, read_ledger, read_drain])
@pytest.mark.parametrize("text", ["", "{", "[]", "null", "{}", '{"version": 1}', "\x00", "[" * 10_000])
def test_what_is_corrupt_is_unreadable(read, text):
    with pytest.raises(Unreadable):
        read(text)


@pytest.mark.parametrize(
    ("read", "record", "problem"),
    [
        (read_hold, {"version": 2}, "version"),
        (read_ledger, {"version": 2}, "version"),
        (read_hold, HOLD | {"nodes": []}, "nodes"),
        (read_hold, HOLD | {"deadline": "2026-01-01T00:00:00"}, "deadline"),
        (read_hold, HOLD | {"deadline": 1e300}, "deadline"),
        (read_ledger, LEDGER | {"spent": [LEDGER["spent"][0] | {"count": -5}]}, "spent.0.count"),
    ],
)
def test_the_problem_is_named(read, record, problem):
    with pytest.raises(Unreadable, match=f"^{problem}: "):
        read(json.dumps(record))


def test_the_switch_errs_towards_pausing():
    assert all(map(is_paused, ["true", "True", "yes", "1", "ture"]))
    assert not any(map(is_paused, [None, "", "false", " False\n", "no", "off", "0"]))
