"""The order and the waves of a drain's forecast, and the pods that it does not simply evict."""

from dataclasses import replace

import pytest

from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.pods import Mark, Owner, Trouble
from rescheduler.core.model.selectors import NodeTerm, Operator, Requirement
from rescheduler.core.model.storage import Volume, VolumeClaim
from tests.analysis.test_drain_forecast import forecast, landings
from tests.core.build import NOW, budget, near, node, pod, workload

A, B, ROOM = node("a", 8000), node("b", 8000), node("z", 8000)
DISK = Volume("disk"), VolumeClaim("default", "data", "disk", bound=True, access_modes=frozenset({"ReadWriteOnce"}))
MANAGER = pod("manager", 100, "a", owner=Owner("longhorn.io/v1beta2", "InstanceManager", "a", "a"), host_data=True)


def order(result):
    return [move.pod.name for move in result.moves]


def rules(result):
    return [each.obstacle.rule for blocked in result.blocked for each in blocked.blockers]


def test_it_begins_with_a_stateless_pod_that_can_be_spared_and_ends_with_only_replicas():
    db = [pod(f"db-{index}", 900, on, kind="StatefulSet") for index, on in enumerate("az")]
    pods = pod("only-1", 2000, "a"), *db, pod("web-1", 100, "a"), pod("web-2", 100, "z")
    assert order(forecast("a", A, ROOM, *pods)) == ["web-1", "db-0", "only-1"]


def test_unless_the_landings_need_another_order():
    pods = pod("only-1", 2000, "a"), pod("web-1", 1000, "a"), pod("web-2", 0, "z")
    result = forecast("a", A, node("y", 2000), node("z", 1000), *pods)
    assert (order(result), landings(result)) == (["only-1", "web-1"], {"only-1": "y", "web-1": "z"})


def test_the_moves_follow_the_waves_and_the_first_wave_has_a_canary():
    pods = pod("only-1", 2000, "a"), pod("web-1", 100, "b"), pod("web-2", 100, "z")
    assert forecast("ab", A, B, ROOM, *pods).waves == (("a", "b"),)
    capped = forecast("ab", A, B, ROOM, *pods, max_parallel=1)
    assert (capped.waves, order(capped)) == ((("b",), ("a",)), ["web-1", "only-1"])


def test_waves_whose_moves_must_mix_are_printed_as_one():
    followers = [
        pod(f"{app}-1", 100, on, affinity=near(other)) for app, on, other in (("p", "a", "y"), ("q", "b", "x"))
    ]
    result = forecast("ab", A, B, ROOM, *followers, pod("x-1", 100, "a"), pod("y-1", 100, "b"), max_parallel=1)
    assert (result.blocked, result.waves) == ([], (("a", "b"),))


def test_a_protected_job_is_a_move_with_no_landing():
    values = A, pod("report-1", 4000, "a", kind="Job", empty_dir=True), workload("report", "Job")
    [move] = forecast("a", *values).moves
    assert (move.is_awaited, move.lands_on, move.stranded) == (True, None, 0)
    assert move.doubt.endswith("--override=job --delete-emptydir-data evicts it")
    assert rules(forecast("a", *values, overridden=frozenset({"job", "empty_dir"}))) == ["stranded"]
    assert "job" in rules(forecast("a", replace(A, ready=False), ROOM, *values[1:]))


def test_a_per_node_pod_goes_last_whatever_its_budget_says_now():
    values = A, ROOM, MANAGER, budget("manager", 0), pod("only-1", 10, "a"), pod("agent-1", 10, "a", kind="DaemonSet")
    result = forecast("a", *values, overridden=frozenset({"daemon_set"}))
    assert [(move.pod.name, move.is_per_node) for move in result.moves] == [("only-1", False), ("manager", True)]


@pytest.mark.parametrize(("traits", "rule"), [({"host_data": True}, "host_path"), ({"marks": Mark.MACHINE}, "machine")])
def test_data_on_the_node_and_a_machine_need_their_override(traits, rule):
    values = A, ROOM, pod("kv-1", 100, "a", **traits)
    assert rules(forecast("a", *values)) == [rule]
    assert landings(forecast("a", *values, overridden=frozenset({rule}))) == {"kv-1": "z"}


@pytest.mark.parametrize(
    ("operator", "expected"), [(Operator.IN, ["group"]), (Operator.NOT_IN, ["group", "host_path"])]
)
def test_a_field_selector_lifts_no_protection_of_work(operator, expected):
    term = NodeTerm(names=(Requirement("metadata.name", operator, ("a" if operator is Operator.IN else "b",)),))
    head = {"owner": Owner("ray.io/v1", "RayCluster", "r", "r"), "labels": FrozenMap({"ray.io/node-type": "head"})}
    found = rules(forecast("a", A, ROOM, pod("head", 100, "a", node_affinity=(term,), host_data=True, **head)))
    assert found[: len(expected)] == expected


def test_an_hour_later_the_last_ready_pod_is_still_kept():
    never_ready = pod("web-2", 100, "z", ready=False, created=NOW - 3600, trouble=Trouble(NOW - 3600))
    [blocked] = forecast("a", A, ROOM, pod("web-1", 100, "a"), never_ready).blocked
    assert blocked.blockers[0].obstacle.reason.endswith("its twin on z does not start (it is not Ready)")


def test_an_ordered_stateful_set_with_a_failing_pod_loses_no_other():
    pods = [pod(f"db-{index}", 100, on, kind="StatefulSet", ready=index < 2) for index, on in enumerate("azz")]
    assert rules(forecast("a", A, ROOM, *pods, workload("db", "StatefulSet", replicas=3, ordered=True))) == ["ordered"]


class TestASharedDisk:
    APP = pod("app-1", 1000, "a", claims=("data",))

    def test_its_pods_go_together_if_an_affinity_keeps_them_on_one_node(self):
        sync = pod("sync-1", 100, "a", claims=("data",), affinity=near("app"))
        result = forecast("a", A, B, ROOM, *DISK, self.APP, sync)
        assert (len(set(landings(result).values())), [len(move.together) for move in result.moves]) == (1, [1, 0])

    def test_they_stay_if_the_scheduler_could_part_them(self):
        values = A, ROOM, *DISK, self.APP, pod("sync-1", 100, "a", claims=("data",))
        assert landings(forecast("a", *values)) == {"app-1": "z", "sync-1": "z"}
        assert set(rules(forecast("a", B, *values))) == {"stranded"}

    def test_they_stay_if_one_must(self):
        sync = pod("sync-1", 100, "a", claims=("data",), node_selector={HOSTNAME: "a"})
        assert forecast("a", A, ROOM, *DISK, self.APP, sync).blocked

    def test_two_replicas_on_it_are_said_to_go_down(self):
        result = forecast("a", A, ROOM, *DISK, self.APP, replace(self.APP, uid="app-2", name="app-2"))
        assert result.goes_down == ["ReplicaSet default/app"]

    @pytest.mark.parametrize("is_ordered", [False, True])
    def test_a_workload_whose_pods_all_go_with_it_is_said_to_go_down_unless_it_is_ordered(self, is_ordered):
        disks = [(Volume(name), replace(DISK[1], name=name, volume=name)) for name in ("x", "y")]
        db = [pod(f"db-{n}", 100, "a", kind="StatefulSet", claims=(name,)) for n, name in enumerate("xy")]
        values = *disks[0], *disks[1], *db, pod("backup-1", 900, "a", claims=("x", "y"))
        result = forecast("a", A, ROOM, *values, workload("db", "StatefulSet", replicas=2, ordered=is_ordered))
        assert bool(result.blocked) is is_ordered
        assert ("StatefulSet default/db" in result.goes_down) is not is_ordered
