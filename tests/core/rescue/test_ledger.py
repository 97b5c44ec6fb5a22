from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.pods import SYSTEM_PRIORITY
from rescheduler.core.rescue.brakes import Brake, brake_on
from rescheduler.core.rescue.breaker import outcome_of
from rescheduler.core.rescue.ledger import HOUR, Eviction, Ledger, Probation, Share, Strike, Vacancy, share_of
from rescheduler.core.rescue.machine import Ending
from rescheduler.schema.stored.ledger import write_ledger
from tests.core.build import NOW, critical, node
from tests.core.rescue.rescues import POD, a_rescue, with_moves

DNS = critical(100, "dns", priority=SYSTEM_PRIORITY)
WORKLOAD = a_rescue().workload


def intent(ledger, rescue="r1", uids=("web-1", "job-1"), pod=POD, now=NOW):
    evictions = [Eviction(now, rescue, pod.key, f"default/{uid}", uid, None, "a", None) for uid in uids]
    return ledger.with_intent(evictions, share_of(pod), now)


def record_outcome(ledger, rescue, now):
    return outcome_of(rescue, Cluster([node("a", 1)]), now)(ledger)


def brake(ledger, evictions=1, *, pod=POD, cap=3, now=NOW, paused=False, promised=0):
    braked = brake_on(ledger, paused, pod, WORKLOAD, evictions, cap, now, promised)
    return braked and braked.brake


def end(ending, rescue_id="r1", **results):
    by_uid = FrozenMap({f"{app}-1": result for app, result in results.items()})
    return with_moves(replace(a_rescue(rescue_id=rescue_id), ending=ending), results=by_uid)


def test_the_cap_takes_a_whole_plan_or_none_of_it():
    ledger = intent(Ledger())
    assert (brake(ledger, 1), brake(ledger, 2), brake(ledger, 1, promised=1)) == (None, Brake.CAP, Brake.CAP)
    assert brake(ledger, 0, cap=0) is None


def test_system_priority_has_a_cap_of_its_own():
    assert brake(intent(Ledger()), 3, pod=DNS) is None
    assert brake(intent(Ledger(), pod=DNS), 3) is None
    assert brake(intent(Ledger(), pod=DNS), 2, pod=DNS) is Brake.CAP


def test_evictions_count_for_an_hour_and_at_most_a_minute_more():
    ledger = intent(Ledger())
    assert (brake(ledger, 3, now=NOW + HOUR), brake(ledger, 3, now=NOW + HOUR + 60)) == (Brake.CAP, None)


@given(st.lists(st.tuples(st.floats(0, 1500), st.integers(1, 4)), max_size=40))
def test_no_hour_ever_exceeds_the_cap(requests):
    ledger, now, made = Ledger(), NOW, []
    for index, (pause, count) in enumerate(requests):
        now += pause
        if not brake(ledger, count, cap=5, now=now):
            ledger = intent(ledger, f"r{index}", map(str, range(count)), now=now)
            made += [now] * count
        assert sum(time >= now - HOUR for time in made) <= 5


def test_a_pause_stops_even_a_hold_and_an_unreadable_ledger_every_eviction():
    assert brake(Ledger(), 0, paused=True) is Brake.PAUSED
    assert (brake(None, 1), brake(None, 0)) == (Brake.LEDGER_UNREADABLE, None)


def test_every_change_may_be_applied_twice():
    charged = intent(Ledger())
    assert intent(charged) == charged
    failure = end(Ending.TIMED_OUT, web=EvictionResult.EVICTED)
    once = record_outcome(charged, failure, NOW)
    assert record_outcome(once, failure, NOW) == once


@pytest.mark.parametrize(
    ("second", "left"),
    [
        (None, 2),
        (EvictionResult.REFUSED, 2),
        (EvictionResult.GONE, 2),
        (EvictionResult.UNKNOWN, 1),
        (EvictionResult.MIGRATING, 1),
        (EvictionResult.EVICTED, 1),
    ],
)
def test_only_what_surely_harmed_nobody_is_given_back(second, left):
    rescue = end(Ending.PLACED, web=EvictionResult.EVICTED, **({"job": second} if second else {}))
    ledger = record_outcome(intent(Ledger()), rescue, NOW + 200)
    assert (ledger.left(Share.OTHER, 3, NOW + 200), len(ledger.evictions)) == (left, 3 - left)


@pytest.mark.parametrize(("cap", "until"), [(3, "for another 60m"), (1, "until the cap is raised")])
def test_the_cap_says_for_how_long_a_daemon_set_lacks_its_pod(cap, until):
    braked = brake_on(intent(Ledger()), False, critical(1, "agent", kind="DaemonSet"), WORKLOAD, 2, cap, NOW)
    assert braked.reason.endswith(f"; its node lacks this DaemonSet's new pod, and a rollout cannot finish, {until}")


def test_it_fits_a_config_map_whatever_the_cap_and_however_long_the_names():
    ledger, name = Ledger(), "n" * 253
    for index in range(1000):
        now, pod = NOW + index * 4, replace(DNS if index % 2 else POD, uid=f"{index:036}", name=name)
        ledger, key = intent(ledger, f"r{index}", [name] * 1000, pod, now), f"DaemonSet {name} on {name}"
        ledger = ledger.with_probation(Probation(pod.uid, key, now + HOUR, now, name, pod.uid, 1), now)
        ledger = ledger.with_strike(Strike(now, f"r{index}", key, pod.uid), now)
        names = f"r{index}", pod.key, pod.key, pod.uid, name, pod.uid, pod.uid
        ledger = ledger.with_vacancies([Vacancy(now, *names, now, 5000, preempted=True)])
    assert ledger.left(Share.OTHER, 1_000_000, now) < 600_000
    assert len(write_ledger(ledger)) < 2**20 * 0.8


def test_a_workload_counts_as_just_moved_for_an_hour():
    ledger = Ledger(
        evictions=(Eviction(NOW, "r1", "kube-system/dns", "shop/web-1", "uid", "Deployment/web", "a", "b"),)
    )
    assert ledger.moved_lately(NOW + 3599) == {"Deployment shop/web"}
    assert ledger.moved_lately(NOW + 3600) == set()
