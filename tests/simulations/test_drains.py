"""A quick slice of `python -m simulations.drains`, and proof that each of its checks can fail."""

import pytest

from simulations import objects as o
from simulations.control_plane import starts
from simulations.drains.cases import Case, case
from simulations.drains.comparison import Pace, compare
from simulations.drains.judge import Judge
from simulations.drains.order import out_of_wave, without_a_canary
from simulations.outcomes.scenario import Scenario
from simulations.outcomes.set_up import CONTROLLERS, set_up
from simulations.outcomes.workloads import Workload
from simulations.readiness import Change, Readiness, Record
from simulations.safety import key_of
from simulations.waiting import wait_for

pytestmark = pytest.mark.plane(extra_controllers=CONTROLLERS)
SHOP = "c0-shop"
SEEDS = (3, 8, 9)  # between them they reach each ending: drained, stopped by a failing pod, and blocked


def test_forecasts_match_real_drains(plane):
    compared = compare(plane, [case(seed) for seed in SEEDS], Pace(slowest=1, patience=10, wait_timeout=2, timeout=10))

    ours, kubectls = [each for each in compared if not each.blockers], [each for each in compared if each.blockers]
    assert [each for each in ours if each.faults] == []
    assert {each.exit_code for each in ours} == {0, 1}
    assert any(each.faults for each in kubectls)  # it may get through any one of them by luck


def test_each_fault_of_a_careless_drain_is_found(plane):
    built = Scenario(0, nodes=[o.node("c0-old"), o.node("c0-new")])
    for app, replicas in {"dark": 2, "foretold": 2, "single": 1, "broken": 1, "stays": 1}.items():
        manifest = o.deployment(app, replicas=replicas, namespace=SHOP)
        built.residents.append(Workload(manifest, [100] * replicas, ["c0-old"] * replicas))
    set_up(plane, [built])
    plane.patch("Node", "c0-old", {"spec": {"unschedulable": True}})
    plane.start_pods(starts.NO_IMAGE, app="broken")
    forecast = {"nodes": [{"blockers": [], "moves": [], "goesDown": [f"Deployment {SHOP}/foretold"]}], "waves": []}

    untold = {"broken": 1, "dark": 2, "single": 1}

    def faults(exit_code, was_cut_short=False):
        return [each.partition(" for ")[0] for each in judge.faults_of_ours(exit_code, was_cut_short=was_cut_short)]

    with Readiness(plane) as readiness:
        judge = Judge(plane, readiness, Case(built, ["c0-old"], [], (), 0), forecast)
        assert (faults(1), faults(1, was_cut_short=True)) == (["it exits 1"], [])

        [stays] = plane.pods("stays")
        for pod in plane.pods():
            if pod != stays:
                plane.delete("Pod", pod["metadata"]["name"], SHOP, grace=0)
        plane.start_scheduler()
        for app, replicas in {"dark": 2, "foretold": 2, "single": 1}.items():
            plane.wait_running(app, replicas)
        wait_for(lambda: plane.kubelet.failing, "the pod that fails")

        outages = [f"Deployment {SHOP}/{app}, with {had} Ready at first, had none" for app, had in untold.items()]
        assert faults(1) == outages
        assert faults(2) == ["it exits 2", *outages]
        assert faults(0) == [
            f"Deployment {SHOP}/broken lacks 1 Ready",
            f"{stays['metadata']['name']} is left",
            "it exits 0, although a replacement failed",
            *outages,
        ]


def test_a_job_must_be_waited_for_and_a_replacement_be_available(plane):
    built = Scenario(0, nodes=[o.node("c0-old"), o.node("c0-new")])
    built.residents += [
        Workload(o.deployment("web", replicas=2, namespace=SHOP), [100] * 2, ["c0-old"] * 2, min_ready=300),
        Workload(o.job("work", namespace=SHOP), [100], ["c0-old"]),
    ]
    set_up(plane, [built])
    plane.patch("Node", "c0-old", {"spec": {"unschedulable": True}})
    plane.start_scheduler()
    (first, second), [work] = plane.pods("web"), plane.pods("work")
    moves = [{"pod": key_of(work), "landsOn": None, "waitsFor": "completion"}]
    forecast = {"nodes": [{"blockers": [], "moves": moves, "goesDown": []}], "waves": [["c0-old"]]}

    def evict(pod):
        name = pod["metadata"]["name"]
        plane.request("POST", plane.path("Pod", SHOP, name, "eviction"), {"metadata": {"name": name}})
        wait_for(lambda: not plane.find("Pod", name, SHOP), "the pod to go")
        plane.wait_running("web", 2)
        return judge.faults_of_ours(1, was_cut_short=False)

    with Readiness(plane) as readiness:
        judge = Judge(plane, readiness, Case(built, ["c0-old"], [], (), 0, spares_jobs=True), forecast)
        hasty = f"{key_of(second)} went while no other pod was Available"
        assert evict(first) == ["it exits 1"]
        assert evict(second) == [hasty]
        assert evict(work) == ["it exits 1", hasty, f"{key_of(work)} went, although its Job has not opted in"]


def pod_on(node, name):
    return {"metadata": {"namespace": SHOP, "name": name, "uid": name}, "spec": {"nodeName": node}}


def test_a_pod_that_goes_before_its_wave_is_found():
    evicted = [pod_on(node, node) for node in "bacb"]
    assert list(out_of_wave(evicted, [["a", "b"], ["c"]])) == [f"{SHOP}/c went before its wave"]


@pytest.mark.parametrize(
    ("kind", "ready", "faults"),
    [
        ("Deployment", [("a", "bc"), ("d", "bcd"), ("b", "cd")], []),
        ("Deployment", [("a", "bc"), ("b", "c")], [f"{SHOP}/b went before the first replacement was Ready"]),
        ("Deployment", [("a", "")], [f"it began with {SHOP}/a, which could not be spared"]),
        ("Job", [("a", "b")], [f"it began with {SHOP}/a, which could not be spared"]),
    ],
)
def test_the_first_move_must_be_a_canary(kind, ready, faults):
    changes = tuple(Change(at, pod_on("old", uid), frozenset(left), False) for at, (uid, left) in enumerate(ready))
    records = {f"{kind} {SHOP}/web": Record(frozenset("abc"), changes, 60)}
    assert list(without_a_canary([pod_on("old", uid) for uid in "ab"], records)) == faults
