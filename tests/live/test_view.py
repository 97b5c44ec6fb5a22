"""Our own writes stay in view until the watches show them, in whichever order replies and events come."""

from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY
from rescheduler.core.model.workloads import Workload
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.kinds import BUDGET, DEPLOYMENT, NODE, POD, REPLICA_SET
from simulations.objects import budget, deployment, node, pod, replica_set, taint


def stored(item, version=1, **metadata):
    item["metadata"] |= {"uid": item["metadata"]["name"], "resourceVersion": str(version), **metadata}
    return item


def web(**metadata):
    return stored(pod("web", nodeName="a"), **metadata)


def web_budget(allowed, *disrupted):
    status = {"disruptionsAllowed": allowed, "currentHealthy": allowed + 1, "desiredHealthy": 1}
    disrupted_pods = dict.fromkeys(disrupted, "2026-01-01T00:00:00Z")
    return stored(budget("web", minAvailable=1)) | {"status": status | {"disruptedPods": disrupted_pods}}


def a_view():
    view = View(34, DEFAULT_TAINT_KEY)
    for kind, item in ((NODE, stored(node("a"))), (POD, web()), (BUDGET, web_budget(2))):
        view.sink(kind).put(item)
    return view, view.cluster.pods["web"]


def allowed(view):
    return view.cluster.all(Budget)["default/web"].allowed


def test_an_evicted_pod_stays_terminating_through_older_events():
    view, victim = a_view()
    view.evicted(victim, 123.0)
    view.sink(POD).put(web(labels={"changed": "earlier"}))
    assert view.cluster.pods["web"].deletion_deadline == 123.0
    view.sink(POD).put(web(deletionTimestamp="1970-01-01T00:03:00Z"))
    assert view.cluster.pods["web"].deletion_deadline == 180.0


def test_a_late_reply_does_not_bring_a_pod_back():
    view, victim = a_view()
    view.sink(POD).remove(web())
    view.evicted(victim, 123.0)
    assert view.cluster.pods == {}


def test_a_budget_is_charged_once_until_its_status_has_named_the_victim():
    view, victim = a_view()
    view.expect_eviction(victim, 60)
    seen = [allowed(view)]
    for status in (web_budget(3), web_budget(2, "web"), web_budget(2), web_budget(3)):
        view.sink(BUDGET).put(status)
        seen.append(allowed(view))
    assert seen == [1, 2, 2, 2, 3]


def test_a_charge_ends_with_a_refusal_or_with_time():
    view, victim = a_view()
    view.expect_eviction(victim, 60)
    view.expire()
    assert allowed(view) == 1
    view.eviction_refused(victim)
    assert allowed(view) == 2
    view.expect_eviction(victim, 0)
    view.expire()
    assert allowed(view) == 2


def test_the_newest_of_a_nodes_reply_and_its_events_wins():
    view, _ = a_view()
    holding = stored(node("a", taints=[taint(DEFAULT_TAINT_KEY, "uid")]), 10)
    view.node_replied(holding)
    view.sink(NODE).put(stored(node("a"), 9))
    assert list(view.held) == ["a"]
    view.sink(NODE).put(stored(node("a"), 11))
    view.node_replied(holding)
    assert (view.held, view.cluster.nodes["a"].node.taints) == ({}, ())
    view.sink(NODE).sweep(set())
    view.node_replied(stored(node("a"), 12))
    assert (view.nodes, len(view.cluster.nodes)) == ({}, 0)


def test_changes_wait_out_a_plan_and_only_real_ones_are_heard():
    view, victim = a_view()
    heard = []
    view.listener = lambda *change: heard.append(change)
    with view.paused_for_planning(), view.cluster.trial():
        view.sink(POD).put(web(version=2, annotations={"heartbeat": "1"}))
        view.sink(POD).remove(web())
        assert (list(view.cluster.pods), heard) == (["web"], [])
    assert (view.cluster.pods, heard) == ({}, [(victim, None)])


def test_a_relist_of_one_kind_of_workload_leaves_the_others():
    view, _ = a_view()
    view.sink(DEPLOYMENT).put(stored(deployment("one")))
    view.sink(REPLICA_SET).put(stored(replica_set("two")))
    view.sink(REPLICA_SET).sweep(set())
    assert list(view.cluster.all(Workload)) == ["one"]
