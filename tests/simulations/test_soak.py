"""The soak passes on a real run, and each of its checks fails when it is given cause."""

import pytest

from rescheduler.core.model.policy import DEFAULT_TAINT_KEY
from simulations.objects import budget, critical_deployment, deployment, gentle_class, node, taint
from simulations.safety import beyond_the_plan, broken_budgets, leftovers
from simulations.soak.reconciliation import reconcile
from simulations.soak.replicas import USER
from simulations.soak.run import Soak
from simulations.soak.vain import too_many_in_vain
from simulations.waiting import wait_for

pytestmark = pytest.mark.plane(audit=True)


def evict(api, pod):
    name = pod["metadata"]["name"]
    return api.call("POST", api.path("Pod", "default", name, "eviction"), {"metadata": {"name": name}})[0]


def test_a_short_soak_is_clean_and_either_log_is_missed_when_it_lies(plane):
    def has_seen_enough():
        return soak.replicas.blows and soak.bystander.saw_a_soft_hold and '"outcome": "evicted"' in soak.log()

    with Soak(plane, seed=1) as soak:
        try:
            wait_for(lambda: soak.step() or has_seen_enough(), "a blow, an eviction and a soft hold", seconds=180)
            verdict = soak.finish()
        finally:
            print(soak.log())
    assert verdict.problems == too_many_in_vain(verdict.evictions)  # a handful of evictions gives no rate

    records, events = verdict.records, plane.audit_events()
    result = next(each for each in records if each["record"] == "eviction" and each["outcome"] == "evicted")
    victim = result["victims"][0]["pod"]

    def changed(kind, **fields):
        return [
            each | fields if each["record"] == kind and each["victims"][0]["pod"] == victim else each
            for each in records
        ]

    unlogged = [event for event in events if event.get("objectRef", {}).get("name") != victim.partition("/")[2]]
    for ours, theirs, complaint in [
        (changed("evicting", record="lost"), events, "is in the API server's log, and not in ours"),
        (changed("evicting", time="2999-01-01T00:00:00Z"), events, "was sent before its intent was logged"),
        (changed("eviction", outcome="refused"), events, "was accepted, and our log says that it was not"),
        (records, unlogged, "is in our log, and not in the API server's"),
    ]:
        assert reconcile(ours, theirs, USER).problems == [f"an eviction of {victim} {complaint}"]


def test_what_is_done_in_the_controllers_name_without_a_record_is_found(plane):
    admin = plane.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})["status"]["userInfo"]
    plane.create(node("a"), budget("web", minAvailable=1))
    plane.arrange({"a": [deployment("web", "1", replicas=2)]})
    plane.stop_scheduler()
    first, second = plane.pods("web")
    names = [f"default/{pod['metadata']['name']}" for pod in (first, second)]

    assert evict(plane, first) == 201
    plane.delete("Pod", second["metadata"]["name"])
    wait_for(lambda: len(plane.removed) == 2, "both to leave")
    assert broken_budgets(plane, plane.removed) == [f"the budget default/web was broken: {names[1]} left only 0 Ready"]
    assert beyond_the_plan(plane.removed, []) == [f"{names[0]} was evicted beyond any plan"]
    found = {
        f"an eviction of {names[0]} is in the API server's log, and not in ours",
        f"the controller deleted {names[1]}",
    }
    wait_for(lambda: found <= set(reconcile([], plane.audit_events(), admin["username"]).problems), "the server's log")


def test_a_hold_and_a_nomination_that_are_left_are_found(plane):
    plane.create(gentle_class(), node("a", "1", taints=[taint(DEFAULT_TAINT_KEY)]), critical_deployment(cpu="2"))
    name = plane.wait_unschedulable("critical")[0]["metadata"]["name"]
    plane.stop_scheduler()
    plane.patch("Pod", name, {"status": {"nominatedNodeName": "a"}}, "kube-system", "status")
    assert leftovers(plane) == ["a hold is left on a", f"a nomination is left on kube-system/{name}"]
