"""The record of Ready pods that the long runs share, the outages found in it, and their seeded starts."""

import pytest

from simulations import objects as o
from simulations.control_plane import starts
from simulations.outages import hasty_removals, outages, said_to_go_down, summary
from simulations.readiness import Change, Readiness, Record
from simulations.safety import broken_budgets
from simulations.unkind import UnkindStarts
from simulations.waiting import wait_for

WEB = "Deployment default/web"


def counts(record):
    return [len(record.at_first), *(len(change.ready) for change in record.changes)]


def test_a_rollout_is_one_workload_and_the_shortest_gap_shows(plane):
    plane.create(o.node("a"))
    plane.arrange({"a": [o.deployment("web"), o.pod("bare")]})
    [first] = plane.pods("web")
    with Readiness(plane) as readiness:
        plane.kubectl("rollout", "restart", "deployment/web")
        wait_for(lambda: plane.removed, "the old pod to go")
        [second] = plane.wait_running("web")
        plane.delete("Pod", second["metadata"]["name"], grace=0)
        plane.wait_running("web")
        records = readiness.records()

    assert {name: counts(each) for name, each in records.items()} == {WEB: [1, 2, 1, 0, 1], "Pod default/bare": [1]}
    [outage] = outages(records, lambda *_: False)
    assert outage.last_pod["metadata"]["uid"] == second["metadata"]["uid"] != first["metadata"]["uid"]
    assert (outage.is_over, outage.by_a_crash) == (True, False)


def test_a_crash_is_told_from_a_removal_and_breaks_no_budget_at_once(plane):
    plane.create(o.node("a"), o.budget("web", minAvailable=1))
    with Readiness(plane) as readiness:
        plane.start_pods(starts.crash_loop(1.1, ready=True)[:2])
        plane.create(o.pod("crashing", labels={"app": "web"}))
        wait_for(lambda: outages(readiness.records(), lambda *_: False), "the crash")
        plane.start_pods(starts.AT_ONCE)
        plane.create(o.pod("web"))
        plane.wait_running("web")
        plane.wait_budgets()
        plane.delete("Pod", "web")
        found = outages(readiness.records(), lambda *_: False)

    assert [(each.workload, each.by_a_crash, each.is_over) for each in found] == [
        ("Pod default/crashing", True, False),
        ("Pod default/web", False, False),
    ]
    assert broken_budgets(plane, wait_for(lambda: plane.removed)) == []


def change(at, uid, ready, is_crash=False):
    return Change(at, {"metadata": {"uid": uid}}, frozenset(ready), is_crash)


def planned(rescue):
    return {"record": "planned", "rescue": rescue, "goesDown": [WEB]}


def evicting(uid):
    return {"record": "evicting", "rescue": "r", "victims": [{"uid": uid}]}


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ([change(1, "a", "b"), change(2, "b", ""), change(5, "c", "c")], "3.0 s, not foretold"),
        ([change(1, "b", "a"), change(2, "a", "")], "58.0 s up to the end, as foretold"),
        ([change(1, "a", "b"), change(9, "b", "", is_crash=True)], "51.0 s up to the end, after a crash"),
        ([change(1, "a", "b", is_crash=True), change(2, "b", "")], "58.0 s up to the end, after a crash"),
        ([change(1, "a", "b", is_crash=True), change(9, "b", "")], "51.0 s up to the end, not foretold"),
    ],
)
def test_how_long_an_outage_was_and_who_answers_for_it(changes, told):
    log = [evicting("b"), planned("r"), evicting("a")]
    found = outages({WEB: Record(frozenset("ab"), tuple(changes), 60)}, said_to_go_down(log))

    assert list(map(str, found)) == [f"{WEB}, with 2 Ready at first, had none for {told}"]
    assert f" {int('not foretold' in told)} were not foretold" in summary(found)


def test_a_preemption_must_be_foretold_before_the_eviction_that_led_to_it():
    foretold = said_to_go_down([evicting("early"), planned("r"), evicting("late")], {"a": "early", "b": "late"})
    assert [foretold(WEB, {"metadata": {"uid": uid}}) for uid in "ab"] == [False, True]


def test_a_plan_that_evicts_nobody_foretells_nothing():
    assert not said_to_go_down([planned("dropped"), evicting("a")])(WEB, {"metadata": {"uid": "a"}})


@pytest.mark.parametrize("kind", ["Job", "CronJob"])
def test_a_job_never_goes_down(kind):
    assert outages({f"{kind} default/work": Record(frozenset("a"), (change(1, "a", ""),), 60)}, lambda *_: False) == []


@pytest.mark.parametrize(("removed_at", "hasty"), [(3, ["b"]), (12, [])])
def test_a_removal_is_hasty_until_another_pod_is_available(removed_at, hasty):
    record = Record(frozenset("ab"), (change(1, "a", "b"), change(2, "c", "bc"), change(removed_at, "b", "c")), 60)
    assert [pod["metadata"]["uid"] for pod in hasty_removals(record, min_ready=10)] == hasty


def test_a_seed_fixes_each_apps_starts_however_the_apps_interleave():
    def dealt(seed, apps):
        rule = UnkindStarts(seed, 0.5)
        every = [(app, rule(o.pod(app, restartPolicy="Always"))) for app in apps]
        return [start for app, start in every if app == "web"]

    alone = dealt(1, ["web"] * 100)
    assert alone == dealt(1, ["db", "web"] * 100) != dealt(2, ["web"] * 100)
    assert {step.state for start in alone for step in start} == set(starts.State)
