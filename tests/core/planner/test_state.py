"""A rescue strands no pod that has state."""

from dataclasses import replace

import pytest

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.storage import Volume, VolumeClaim
from rescheduler.core.planner.evaluate import STRANDS_STATE
from rescheduler.core.planner.recheck import recheck
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.wakeups import ChangeKind, wakeups_awaited
from tests.core.build import NOW, budget, critical, node, plan, pod, victims, workload

AGENT, A = critical(1000, node_selector={HOSTNAME: "a"}), node("a", 1000)


def disk(*modes):
    return Volume("disk"), VolumeClaim("default", "data", "disk", bound=True, access_modes=frozenset(modes))


@pytest.mark.parametrize("state", [{"kind": "StatefulSet"}, {"claims": ("data",)}])
def test_it_goes_only_if_it_lands_or_its_owner_allows_it(state):
    db, storage = pod("db-0", 1000, "a", **state), disk("ReadWriteOnce")
    blocked = plan(AGENT, A, db, *storage)
    assert (blocked.blocker, "a pod with state would be stranded" in blocked.reason) == (Blocker.STATE, True)
    assert victims(plan(AGENT, A, db, *storage, node("b", 1000))) == ["db-0"]
    assert victims(plan(AGENT, A, replace(db, marks=Mark.MAY_EVICT), *storage)) == ["db-0"]


def test_a_stateless_pod_of_higher_priority_is_stranded_instead():
    pods = pod("db-0", 1000, "a", kind="StatefulSet"), pod("web-1", 1000, "a", priority=5, may_preempt=False)
    assert victims(plan(AGENT, node("a", 2000), *pods)) == ["web-1"]


def test_a_fellow_victim_must_not_take_its_landing():
    pods = pod("db-0", 500, "a", kind="StatefulSet"), pod("web-1", 500, "a")
    assert plan(AGENT, A, node("b", 500), *pods).blocker is Blocker.STATE


def test_nor_is_the_scheduler_made_to_strand_one():
    pods = pod("api-1", 1000, "a", priority=10), pod("db-0", 1000, "b", kind="StatefulSet")
    assert plan(AGENT, A, node("b", 1000), *pods).blocker is Blocker.STATE


def test_a_rescue_that_is_half_done_still_stops_for_it():
    pods = pod("web-1", 600, "a"), pod("db-0", 400, "a", kind="StatefulSet")
    found = plan(AGENT, A, node("b", 2000), *pods)
    cluster = Cluster([AGENT, A, node("b", 0), pods[1]])
    assert recheck(found, World(cluster, Policy(), NOW), is_evicting=True).why_stop == STRANDS_STATE.reason


@pytest.mark.parametrize(("modes", "blocker"), [(["ReadWriteOnce"], Blocker.STATE), (["ReadWriteMany"], None)])
def test_pods_that_share_a_disk_are_not_split(modes, blocker):
    pods = pod("app-1", 1000, "a", claims=("data",)), pod("sync-1", 0, "a", claims=("data",))
    assert plan(AGENT, A, node("b", 1000), *pods, *disk(*modes)).blocker is blocker


def test_a_disk_that_is_seen_to_serve_two_nodes_ties_nobody():
    pods = pod("app-1", 1000, "a", claims=("data",)), pod("app-2", 0, "c", claims=("data",))
    assert victims(plan(AGENT, A, node("b", 1000), node("c", 0), *pods, *disk("ReadWriteOnce"))) == ["app-1"]


class TestOrdered:
    SET, ROOM = workload("db", "StatefulSet", replicas=2, ordered=True), node("b", 3000)

    def test_two_pods_go_one_after_the_other(self):
        pods = [pod(f"db-{index}", 500, "a", kind="StatefulSet") for index in range(2)]
        assert [each.waits_for_a_peer for each in plan(AGENT, A, self.ROOM, self.SET, *pods).moves] == [False, True]

    @pytest.mark.parametrize(("age", "blocker"), [(5, None), (3600, Blocker.STATE)])
    def test_a_pod_that_is_away_is_waited_for_only_if_it_is_coming(self, age, blocker):
        away = pod("db-1", 500, "b", kind="StatefulSet", ready=False, created=NOW - age)
        found = plan(AGENT, A, self.ROOM, self.SET, pod("db-0", 1000, "a", kind="StatefulSet"), away)
        assert (found.blocker, all(each.waits_for_a_peer for each in found.moves)) == (blocker, True)

    def test_a_pod_that_a_scale_down_has_condemned_is_no_cover(self):
        pods = [pod(f"db-{n}", 1000, on, kind="StatefulSet", ready=n != 1) for n, on in enumerate("abb")]
        assert plan(AGENT, A, self.ROOM, self.SET, *pods).blocker is Blocker.STATE

    def test_a_scale_up_is_waited_for(self):
        pods = (
            pod("db-0", 1000, "a", kind="StatefulSet"),
            pod("db-1", 0, "b", kind="StatefulSet", ready=False, created=NOW),
        )
        [move] = plan(AGENT, A, self.ROOM, replace(self.SET, replicas=3), *pods).moves
        assert move.waits_for_a_peer

    @pytest.mark.parametrize(("is_ready", "blocker"), [(True, None), (False, Blocker.UNSAFE)])
    def test_the_scheduler_is_not_made_to_take_a_second(self, is_ready, blocker):
        api = pod("api-1", 1000, "a", priority=10, node_selector={"pool": "api"})
        pods = pod("db-0", 1000, "b", kind="StatefulSet"), pod("db-1", 0, "c", kind="StatefulSet", ready=is_ready)
        nodes = A, node("b", 1000, labels={"pool": "api"}), node("c", 1000)
        assert plan(AGENT, *nodes, self.SET, api, *pods).blocker is blocker


def test_a_pod_that_a_budget_is_said_to_block_wakes_when_state_could_land():
    values = [AGENT, node("a", 2000), pod("db-0", 1000, "a", kind="StatefulSet"), pod("web-1", 1000, "a")]
    blocked = replace(plan(*values, budget("web", 0)), blocker=Blocker.BUDGET)
    assert (ChangeKind.ROOM, None) in wakeups_awaited(blocked, Cluster(values), Policy())
