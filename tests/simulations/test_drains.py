"""A quick slice of `python -m simulations.drains`, and proof that each of its checks can fail."""

import pytest

from simulations import objects as o
from simulations.control_plane import starts
from simulations.drains.cases import Case, case
from simulations.drains.comparison import compare
from simulations.drains.judge import Judge
from simulations.outcomes.scenario import Scenario
from simulations.outcomes.set_up import CONTROLLERS, set_up
from simulations.outcomes.workloads import Workload
from simulations.readiness import Readiness
from simulations.waiting import wait_for

pytestmark = pytest.mark.plane(extra_controllers=CONTROLLERS)
SHOP = "c0-shop"
SEEDS = (3, 4, 11, 12)  # between them they reach each ending: drained, stopped by a failing pod, and blocked


def test_forecasts_match_real_drains(plane):
    compared = compare(plane, [case(seed) for seed in SEEDS], patience=10)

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
    forecast = {"nodes": [{"blockers": [], "moves": [], "goesDown": [f"Deployment {SHOP}/foretold"]}]}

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

        outage = f"Deployment {SHOP}/dark, with 2 Ready at first, had none"
        assert faults(1) == [outage]
        assert faults(2) == ["it exits 2", outage]
        assert faults(0) == [
            f"Deployment {SHOP}/broken lacks 1 Ready",
            f"{stays['metadata']['name']} is left",
            "it exits 0, although a replacement failed",
            outage,
        ]
