"""A drain starts slowly, and waits for what it must not evict."""

from simulations import objects as o
from simulations.control_plane import starts
from simulations.readiness import Readiness
from simulations.waiting import wait_for
from tests.e2e.drain_scene import Drain, assert_clean, cordoned, fewest_ready, nodes_of
from tests.e2e.rescue_scene import fill, wait_evicted

SINGLES = [o.deployment(f"single{index}") for index in range(3)]


def test_one_pod_that_can_be_spared_finds_out_that_nothing_starts_and_a_rerun_takes_no_other(plane):
    web = o.deployment("web", replicas=4)
    fill(plane, {"a": [*SINGLES, web], "b": [web], "new": []})
    plane.start_pods(starts.NEVER_READY, node="new")

    with Readiness(plane) as readiness:
        runs = [(drain := Drain(plane, "a", "b", "--start-timeout=3s")).wait() for _ in range(2)]
        assert all(map(fewest_ready, readiness.records().values()))

    assert (runs, plane.removed_apps()) == ([1, 1], ["web"])
    assert "is not Ready on new within the --start-timeout of 3s" in drain.output


def test_it_widens_as_replacements_become_available_and_keeps_to_its_nodes(plane):
    web = o.deployment("web", replicas=16)
    fill(plane, {"a": [web], "b": [web], "new": []})
    plane.start_pods(starts.slow(1), node="new")

    with Readiness(plane) as readiness:
        assert Drain(plane, "a", "b", "--max-parallel=1").wait() == 0
        changes = readiness.records()["Deployment default/web"].changes

    away = [16 - len(each.ready) for each in changes]
    assert away[:2] == [1, 0]
    assert 3 < max(away) <= 8
    left = [(each.pod["spec"]["nodeName"], count) for each, count in zip(changes, away, strict=True)]
    assert [node for node, _ in left if node != "new"] == ["a"] * 8 + ["b"] * 8
    assert next(count for node, count in left if node == "b") == 1


def test_a_job_is_left_to_finish_for_a_time_and_then_the_override_is_named(plane):
    fill(plane, {"a": [o.job("report"), o.deployment("web")], "b": []})

    late = Drain(plane, "a", "--wait-timeout=2s")
    assert (late.wait(), plane.removed_apps(), cordoned(plane)) == (1, ["web"], ["a"])
    assert "--override=job evicts it" in late.output.partition("STOPPED")[2]

    drain, [pod] = Drain(plane, "a"), plane.pods("report")
    wait_for(lambda: f"waiting: for default/{pod['metadata']['name']}" in drain.output, "the drain to say so")
    path = f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}/status"
    plane.call("PATCH", path, {"status": {"phase": "Succeeded"}})
    assert (drain.wait(), plane.removed_apps()) == (0, ["web"])
    assert_clean(plane)


def test_a_storage_manager_is_evicted_last_and_only_once_its_budget_allows(plane):
    manager = o.pod("manager")
    owner = {
        "apiVersion": "longhorn.io/v1beta2",
        "kind": "InstanceManager",
        "name": "a",
        "uid": "a",
        "controller": True,
    }
    manager["metadata"]["ownerReferences"] = [owner]
    plane.create(o.budget("manager", minAvailable=1))
    fill(plane, {"a": [manager, o.deployment("web")], "b": []})

    guarded = Drain(plane, "a", "--ignore-daemonsets", "--wait-timeout=2s")
    assert (guarded.wait(), plane.removed_apps()) == (1, ["web"])
    assert "Longhorn has yet to relax the budget default/manager" in guarded.output

    plane.kubectl("delete", "pdb", "manager")
    assert (Drain(plane, "a").wait(), plane.removed_apps()) == (0, ["manager", "web"])


def test_pods_that_share_a_disk_are_evicted_together_and_land_together(plane):
    disk = {"volumes": [o.mount("data")]}
    plane.create(*o.bound_claim("data"))
    fill(plane, {"a": [o.deployment("app", **disk), o.deployment("sync", affinity=o.beside("app", o.HOST), **disk)]})
    plane.create(o.node("b", "2"), o.node("c", "2"))
    plane.start_pods(starts.NEVER_READY, app="app")  # as while the other keeps the disk attached

    drain = Drain(plane, "a", "--start-timeout=3s")
    wait_evicted(plane, "app", "sync")
    plane.wait_running("sync")

    assert nodes_of(plane, "app") == nodes_of(plane, "sync") != ["a"]
    assert drain.wait() == 1
