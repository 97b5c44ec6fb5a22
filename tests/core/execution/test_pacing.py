"""Which pods go side by side."""

from dataclasses import replace

from rescheduler.core.execution.backlog import awaiting_a_sibling
from rescheduler.core.execution.move import Execution, send
from rescheduler.core.execution.pacing import Circumstances, next_round
from rescheduler.core.execution.replacements import Loss
from rescheduler.core.execution.under_way import UnderWay
from rescheduler.core.forecast.judge import Judge
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.pods import Owner
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Quota
from rescheduler.core.planner.pinned import spares_to_start
from rescheduler.core.planner.vacate_pod import move_for
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.steps import Steps
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.node_unschedulable import CORDON
from tests.core.build import NOW, budget, near, node, pod, workload

DRAINED = node("a", 9000, cordoned=True, taints=(CORDON,))
WEB = [pod(f"web-{index}", 100, "a") for index in range(3)]


def world(*values):
    return World(Cluster([DRAINED, *values]), Policy(surge=True), NOW)


def round_of(queue, *values, **given):
    may_go_down = {each.owner.uid for each in queue}
    return next_round(queue, Goal(), world(*queue, *values), Circumstances(**{"may_go_down": may_go_down} | given))


def going(queue, *values, **given):
    return [move.pod.name for move in round_of(queue, *values, **given).moves]


def evicting(victim, **fields):
    """A move whose eviction is sent, and which the watch does not show yet."""
    move = Move(victim, "", "b", **fields)
    return UnderWay(move, "", send(Execution("id", (move,)), NOW), Loss(move, set(), NOW))


def test_pods_go_together_only_if_all_land_wherever_the_scheduler_puts_them():
    queue = [pod("large-1", 2000, "a"), pod("small-1", 1000, "a")]
    assert going(queue, node("b", 3000)) == ["large-1", "small-1"]
    assert going(queue, node("b", 2000), node("c", 1000)) == ["large-1"]


def test_a_budget_or_the_last_running_pod_sets_the_pace():
    assert going(WEB, node("b", 3000), budget("web", 1, healthy=3, desired=2, expected=3)) == ["web-0"]
    assert going(WEB, node("b", 3000)) == ["web-0", "web-1"]


def test_a_pod_whose_eviction_is_on_its_way_is_no_cover():
    found = round_of(WEB[1:2], WEB[0], node("b", 3000), under_way=[evicting(WEB[0])])
    assert (found.moves, found.waiting) == ([], {"web-1": "the replacement of another pod must be Ready first"})


def test_evictions_under_one_budget_are_sent_in_turn():
    values = WEB[0], node("b", 3000), budget("web", 3, healthy=3, expected=3)
    assert going(WEB[1:], *values, under_way=[evicting(WEB[0], budget="default/web")]) == []


def test_no_workload_goes_down_unless_the_forecast_said_so():
    found = round_of(WEB[:1], node("b", 3000), may_go_down=())
    assert (found.moves, "would now go down" in found.held_up["web-0"]) == ([], True)


def test_a_pod_of_another_replica_set_is_cover_and_one_on_a_dead_node_is_not():
    top = Owner("apps/v1", "Deployment", "top", "top")
    family = (
        workload("top", "Deployment", replicas=2),
        *(workload(each, owner=top, replicas=1) for each in ("web", "new")),
    )
    assert going(WEB[:1], *family, node("b", 3000), pod("new-1", 100, "b"), may_go_down=()) == ["web-0"]
    dead = node("c", 3000, ready=False), pod("new-1", 100, "c")
    assert going(WEB[:1], *family, node("b", 3000), *dead, may_go_down=()) == []


def test_a_pod_waits_until_its_partner_has_moved():
    follower = pod("app-1", 100, "a")
    planned = {follower.uid: Move(follower, "", "b", after=(WEB[0].uid,))}
    assert going([WEB[0], follower], node("b", 3000), planned=planned) == ["web-0"]
    assert going([follower], WEB[0], node("b", 3000), planned=planned, under_way=[evicting(WEB[0])]) == []
    assert going([follower], node("b", 3000), planned=planned) == ["app-1"]


def test_the_pods_of_a_senior_drain_are_no_cover():
    values = node("b", 3000), node("c", 3000), pod("web-9", 100, "c")
    assert going(WEB[:1], *values) == ["web-0"]
    assert going(WEB[:1], *values, senior_drains=world(*values).cluster.nodes.named(["c"])) == []


def test_the_last_running_pod_waits_a_while_for_a_sibling_that_is_yet_to_be_made():
    def until(*values, before=None):
        return awaiting_a_sibling(WEB[:1], world(WEB[0], *values), {WEB[0].uid: before} if before else {}).get(
            WEB[0].uid
        )

    short = workload("web", replicas=2)
    assert (until(short), until(short, before=NOW - 1)) == (NOW + 30, NOW - 1)
    assert until(short, replace(WEB[1], deletion_deadline=NOW + 60), before=NOW - 1) == NOW + 30
    assert until(short, replace(WEB[1], deletion_deadline=NOW - 3600), before=NOW - 1) == NOW - 1
    assert until(workload("web", replicas=1)) is None
    assert until(workload("web", replicas=3), WEB[1]) is None
    assert until(replace(short, create_failure="exceeded quota")) is None


def test_a_cordon_earns_a_spare_only_for_a_pinned_pod_whose_spare_lands():
    def spares(*values):
        within = world(WEB[0], *values)
        return [each.lands_on for each in spares_to_start(within.cluster.nodes.cordoned, within, (), ())]

    owner, pins = workload("web", replicas=1, allows_surge=True), budget("web", 0, healthy=1, desired=1, expected=1)
    assert spares(node("b", 100), owner, pins) == ["b"]
    assert spares(node("b", 99), owner, pins) == []
    assert spares(node("b", 100), owner) == []
    assert spares(node("b", 100), replace(owner, allows_surge=False), pins) == []


def test_a_preemption_that_was_not_played_out_is_not_risked():
    high = pod("high-1", 100, "a", priority=10)
    within = world(high, node("b", 100), node("c", 50), pod("low-1", 50, "b"))
    assert [each.pod.name for each in move_for(high, Judge(Goal(), within)).preempts] == ["low-1"]
    assert move_for(high, Judge(Goal(), replace(within, steps=Steps(0)))).rule == "not_safe"


def test_a_spare_needs_a_second_place_if_the_surplus_replacement_could_preempt():
    web = pod("web-1", 1000, "a", priority=10), workload("web", replicas=1, allows_surge=True)
    beside = budget("web", 0, healthy=1, desired=1, expected=1), node("c", 1000), pod("low-1", 1000, "c")
    assert move_for(web[0], Judge(Goal(), world(*web, *beside, node("b", 1000)))).rule == "stranded"
    assert move_for(web[0], Judge(Goal(), world(*web, *beside, node("b", 2000)))).surge


def test_no_pod_overtakes_one_whose_partner_has_yet_to_land():
    db, app, other = pod("db-1", 3000, "a"), pod("app-1", 3000, "a", affinity=near("db")), pod("other-1", 1000, "a")
    planned = {app.uid: Move(app, "", "b", after=(db.uid,))}
    assert going([db, app, other], node("b", 6000), node("c", 2000), planned=planned) == ["db-1"]


def test_spares_that_start_together_share_their_quota():
    queue = [pod("one-1", 100, "a"), pod("two-1", 100, "a")]
    owners = [workload(app, replicas=1, allows_surge=True) for app in ("one", "two")]
    values = node("b", 1000), Quota("default", "cpu", FrozenMap({"cpu": 100})), *owners
    assert going(queue, *values, may_go_down=()) == ["one-1"]
    assert going(queue[1:], queue[0], *values, may_go_down=(), under_way=[evicting(queue[0], surge=owners[0])]) == []


DB = workload("db", "StatefulSet", replicas=3, ordered=True)
DB_PODS = [pod(f"db-{n}", 100, name, kind="StatefulSet") for n, name in enumerate("abc")]


def test_two_drains_take_turns_at_an_ordered_statefulset():
    here = world(DB, *DB_PODS, node("b", 1000), node("c", 1000))
    for senior, moves in (([], 1), (["b"], 0)):
        given = Circumstances(senior_drains=here.cluster.nodes.named(senior))
        assert len(next_round(DB_PODS[:1], Goal(), here, given).moves) == moves


def test_an_ordered_statefulsets_own_rollout_goes_first():
    def waits_until(seconds, sibling, before):
        here = replace(world(DB, *DB_PODS[:2], sibling, node("b", 1000), node("c", 1000)), now=NOW + seconds)
        return awaiting_a_sibling(DB_PODS[:1], here, before)

    leaving = waits_until(0, replace(DB_PODS[2], deletion_deadline=NOW), {})
    starting = waits_until(5, replace(DB_PODS[2], ready=False, created=NOW), leaving)
    just_ready = waits_until(6, DB_PODS[2], starting)
    assert [leaving, starting, just_ready] == [{"db-0": NOW + seconds} for seconds in (30, 7, 7)]
    assert waits_until(7, DB_PODS[2], just_ready) == {}
