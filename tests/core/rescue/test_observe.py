"""The check before each eviction."""

from dataclasses import replace

import pytest

from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import HOSTNAME, Node
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.selectors import EVERYTHING
from rescheduler.core.planner.room import plan_for
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.core.rescue.machine import Phase
from rescheduler.core.rescue.observe import assume_rescues, recheck_rescue, touches_a_surge
from tests.core.build import NOW, budget, critical, node, pod, workload
from tests.core.rescue.rescues import ONE, POD, TWO, a_rescue, with_moves

EVICTING = replace(a_rescue(), phase=Phase.EVICTING)


def why_stop(*arguments):
    return recheck_rescue(*arguments).why_stop


def a_cluster(*more):
    stranded = pod("job-1", 1000, "a", node_selector={HOSTNAME: "a"})
    return Cluster([node("a", 2000), node("b", 1000), POD, ONE.pod, stranded, *more])


def test_an_unanswered_eviction_does_not_block_its_own_retry():
    charged = a_cluster(budget("web", 1).after_evicting(ONE.pod))
    unanswered = with_moves(EVICTING, in_doubt=FrozenMap({ONE.pod.uid: NOW}))
    assert why_stop(unanswered, [], Landings(), charged, Policy(), NOW) is None
    assert "budget" in why_stop(EVICTING, [], Landings(), charged, Policy(), NOW)
    assert "budget" in why_stop(unanswered, [], Landings(), a_cluster(budget("web", 0)), Policy(), NOW)


def test_another_rescues_victims_count_against_a_shared_budget():
    sibling, second = Move(pod("web-2", 1000, "b"), "", None), critical(1000, "second")
    other = a_rescue(victims=(sibling,), rescue_id="r2", pending=second)
    other = replace(other, plan=replace(other.plan, targets={second.uid: "b"}))
    cluster = a_cluster(budget("web", 1), sibling.pod, second, node("c", 1000), node("d", 1000))
    assert why_stop(EVICTING, [], Landings(), cluster, Policy(), NOW) is None
    assert "budget" in why_stop(EVICTING, [other], Landings(), cluster, Policy(), NOW)


def test_a_migrating_victim_is_no_longer_judged_as_one_to_evict():
    migrating = with_moves(EVICTING, results=FrozenMap({ONE.pod.uid: EvictionResult.MIGRATING}))
    assert why_stop(migrating, [], Landings(), a_cluster(budget("web", 0)), Policy(), NOW) is None


def test_a_lost_landing_stops_a_rescue_only_before_its_first_eviction():
    cluster = a_cluster()
    cluster.remove(Node, "b")
    assert why_stop(EVICTING, [], Landings(), cluster, Policy(), NOW) == "a victim's replacement would no longer land"
    cluster.put(replace(TWO.pod, deletion_deadline=NOW))
    assert why_stop(EVICTING, [], Landings(), cluster, Policy(), NOW) is None
    strict = replace(EVICTING, plan=replace(EVICTING.plan, goal=Goal.room_for(POD, max_stranded=1)))
    assert why_stop(strict, [], Landings(), cluster, Policy(), NOW)


def test_harm_stops_a_rescue_even_half_way():
    urgent = pod("web-1", 1000, "a", priority=5)
    cluster = a_cluster(urgent, replace(TWO.pod, deletion_deadline=NOW))
    assert why_stop(EVICTING, [], Landings(), cluster, Policy(), NOW) is None
    cluster.put(pod("bare", 1000, "b", owner=None))
    assert "it has no controller" in why_stop(EVICTING, [], Landings(), cluster, Policy(), NOW)


def test_a_landing_stays_reserved_from_the_eviction_until_the_replacement_is_seen():
    cluster, landings = a_cluster(), Landings()
    rescue = with_moves(EVICTING, results=FrozenMap({ONE.pod.uid: EvictionResult.EVICTED}))
    landings.follow(rescue, cluster, NOW)

    def room_on_b(*rescues):
        with cluster.trial():
            assume_rescues(rescues, landings, cluster, Policy(), NOW)
            return cluster.nodes["b"].free["cpu"]

    assert room_on_b(rescue) == 0
    cluster.put(replace(ONE.pod, deletion_deadline=NOW))
    assert room_on_b(rescue) == 0
    cluster.remove(Pod, ONE.pod.uid)
    landings.follow(replace(rescue, phase=Phase.DONE), cluster, NOW)
    assert room_on_b() == 0
    cluster.put(pod("web-2", 1000, "elsewhere"))
    assert room_on_b() == 1000


def test_only_the_rescue_that_surged_a_workload_may_evict_from_it():
    cluster, ledger = (
        a_cluster(workload("web")),
        Ledger(scale_records=(ScaleRecord("r1", "web", "/scale", "replicas", 1, 2),)),
    )
    assert [touches_a_surge(EVICTING.plan, each, ledger.scale_records, cluster) for each in ("r1", "r2", None)] == [
        False,
        True,
        True,
    ]


def test_nor_may_another_spend_a_budget_that_counts_the_spare():
    ledger = Ledger(scale_records=(ScaleRecord("r2", "api", "/scale", "replicas", 1, 2),))
    surged = workload("api"), pod("api-1", 1000, "b")
    shared = replace(budget("api", 1), selector=EVERYTHING)
    assert touches_a_surge(EVICTING.plan, "r1", ledger.scale_records, a_cluster(*surged, shared))
    assert not touches_a_surge(
        EVICTING.plan, "r1", ledger.scale_records, a_cluster(*surged, budget("api", 1), budget("web", 1))
    )


@pytest.mark.parametrize(
    ("more", "may"),
    [
        ([node("b", 1500), node("c", 1500)], True),
        ([node("b", 1500), node("c", 1500), budget("web", 1)], True),
        ([node("b", 1500), node("c", 1500), replace(budget("web", 2), selector=EVERYTHING)], False),
        ([node("b", 1500), node("c", 500)], False),  # the smaller could take the only place of the larger
        ([node("b", 1500), replace(node("c", 1500), cordoned=True), node("d", 500)], False),
        ([node("b", 500), node("c", 500)], False),  # one is stranded
    ],
)
def test_evictions_go_side_by_side_if_they_share_nothing_and_land_in_any_order(more, may):
    cluster = Cluster([node("a", 2000), POD, pod("web-1", 1500, "a"), pod("api-1", 500, "a"), *more])
    plan = plan_for(POD, cluster, Policy(), NOW)
    rescue = with_moves(replace(EVICTING, plan=plan), remaining=plan.moves)
    assert (len(plan.moves), recheck_rescue(rescue, [], Landings(), cluster, Policy(), NOW)) == (2, (None, may))


def test_the_rest_go_side_by_side_once_the_stranded_victim_has_gone():
    pods = pod("web-1", 1000, "a"), pod("api-1", 500, "a"), pod("job-1", 500, "a")
    cluster = Cluster([node("a", 2000), POD, *pods, node("b", 500), node("c", 500)])
    plan = plan_for(POD, cluster, Policy(), NOW)
    rescue = with_moves(replace(EVICTING, plan=plan), remaining=plan.moves)
    assert not recheck_rescue(rescue, [], Landings(), cluster, Policy(), NOW).side_by_side
    cluster.remove(Pod, "web-1")
    assert recheck_rescue(rescue, [], Landings(), cluster, Policy(), NOW) == (None, True)
