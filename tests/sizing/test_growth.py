from math import exp, sin, tau
from random import Random

import pytest

from rescheduler.sizing.growth import growth_of
from rescheduler.sizing.rules import MEBIBYTE
from rescheduler.sizing.usage import INVALID, MISSING, Term

DAY = 96
END = 15 * DAY


def recorded(shape, noise=0.0, seed=0, shift=0):
    random = Random(seed)
    return [shape(at + shift) * MEBIBYTE * (1 + random.uniform(-noise, noise)) for at in range(END)]


def daily(at):
    return 1000 + 400 * sin(tau * at / DAY)


def last(intervals, pace, before):
    return lambda at: 200 + pace * (at - END + intervals) if at >= END - intervals else before


GROWING = {
    "steadily": lambda at: 100 + at,
    "by a tenth in 15 days": lambda at: 1000 + at / 14,
    "ever faster": lambda at: 100 * exp(at / 400),
    "under a daily cycle": lambda at: daily(at) + at / 3,
    "by a step each night": lambda at: 500 + 50 * ((at + 80) // DAY),
    "since two hours ago": last(8, 50, 200),
    "since it started an hour ago": last(4, 50, MISSING),
    "since it started half an hour ago": last(2, 50, MISSING),
    "below an old revision": last(5 * DAY, 1, 2000),
    "below a lone spike": lambda at: 5000 if at == 700 else 100 + at,
    "past its earlier restarts": lambda at: 200 + (at % 200 if at < 1000 else at - 1000),
    "through gaps and bad samples": lambda at: MISSING if at % 50 > 40 else INVALID if at % 7 == 0 else 100 + at,
}
SETTLED = {
    "flat": lambda at: 500,
    "shrinking": lambda at: 2000 - at,
    "one step up": lambda at: 500 if at < END - 150 else 900,
    "one step up just now": lambda at: 500 if at < END - 1 else 900,
    "full since yesterday": lambda at: 100 + min(at, END - DAY - 4),
    "warmed up": lambda at: 1000 - 900 * exp(-at / 200),
    "a few mebibytes": lambda at: 10 + at / 500,
    "unknown": lambda at: MISSING,
}
CYCLES = {
    "daily": (DAY, daily),
    "weekly": (7 * DAY, lambda at: daily(at) * (0.5 if at // DAY % 7 > 4 else 1 + at // DAY % 7 / 10)),
    "restarts every 5 hours": (20, lambda at: 200 + 30 * (at % 20)),
    "restarts every 30 hours": (120, lambda at: 200 + 5 * (at % 120)),
    "restarts every 4 days": (4 * DAY, lambda at: 200 + at % (4 * DAY)),
    "a nightly job": (DAY, lambda at: 200 + 100 * (at % DAY) if at % DAY < 8 else MISSING),
}


@pytest.mark.parametrize("name", GROWING)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_growth_is_seen(name, noise):
    assert all(growth_of(recorded(GROWING[name], noise), term) for term in Term)


@pytest.mark.parametrize("name", SETTLED)
def test_what_has_settled_is_not_growth(name):
    assert growth_of(recorded(SETTLED[name]), Term.LONG) is None


@pytest.mark.parametrize("name", CYCLES)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_cycle_is_not_growth_wherever_it_ends(name, noise):
    length, shape = CYCLES[name]
    shifts = range(0, length, 1 + length // DAY)
    assert [each for each in shifts if growth_of(recorded(shape, noise, each, each), Term.LONG)] == []


def test_a_cycle_is_excused_only_by_a_term_that_holds_its_top():
    assert [shift for shift in range(DAY) if growth_of(recorded(daily, shift=shift), Term.SHORT)] == []
    halfway = recorded(CYCLES["restarts every 4 days"][1], shift=-DAY)
    assert [bool(growth_of(halfway, term)) for term in Term] == [True, False, False]


def test_noise_is_rarely_taken_for_growth():
    flagged = [seed for seed in range(200) if growth_of(recorded(lambda at: 500, 0.1, seed), Term.LONG)]
    assert len(flagged) <= 2


def test_the_pace_gives_the_time_to_a_limit():
    growth = growth_of(recorded(lambda at: 101 + at), Term.LONG)
    assert [growth.intervals_until(each * MEBIBYTE) for each in (1640, 1540, 1000)] == [100, 0, 0]
