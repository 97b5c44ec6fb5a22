"""Drains among stand-ins for operators, which steer by their budgets or move a pod themselves."""

from simulations import objects as o
from simulations.control_plane import starts
from simulations.proxy import matching
from simulations.waiting import wait_for
from tests.e2e.drain_scene import Drain, assert_clean, cordoned, nodes_of
from tests.e2e.stand_ins import define, owned_by, running

ROLLED = 'admission webhook "strimzi-drain-cleaner.strimzi.io" denied the request: The pod will be rolled'


def operated(plane, api_version, kind, nodes, size_path=None, **spec):
    """Return a custom resource whose pods run on these nodes, and what makes each again once it has gone."""
    define(plane, api_version, kind, size_path)
    plane.create(*(o.node(name) for name in dict.fromkeys([*nodes, "new"])))
    [owner] = plane.create(o.manifest(api_version, kind, "db", "default", spec=spec))

    def member(index, **more):
        return owned_by(owner, o.pod(f"db-{index}", labels={"app": "db", "member": str(index)}, **more))

    def reconcile(plane):
        plane.create(*(member(index) for index in range(len(nodes)) if not plane.find("Pod", f"db-{index}")))

    plane.create(*(member(index, nodeName=name) for index, name in enumerate(nodes)))
    plane.wait_running("db", len(nodes))
    return owner, reconcile


def shut_budget(plane, owner, **labels):
    budget = owned_by(owner, o.budget("db", minAvailable=1))
    budget["spec"]["selector"] = {"matchLabels": labels}
    plane.create(budget)
    plane.wait_budgets()


def all_ready(plane):
    return all(o.has_condition(pod, "Ready") for pod in plane.pods("db"))


def test_a_primary_waits_for_its_switchover_which_waits_for_the_standby_of_a_later_wave(plane):
    owner, remake = operated(plane, "postgresql.cnpg.io/v1", "Cluster", "ab", instances=2)
    shut_budget(plane, owner, member="0")
    plane.start_pods(starts.slow(1))

    def reconcile(plane):
        remake(plane)
        standby = plane.find("Pod", "db-1")
        if standby and standby["spec"].get("nodeName") == "new" and o.has_condition(standby, "Ready"):
            plane.patch("PodDisruptionBudget", "db", {"spec": {"selector": {"matchLabels": {"member": "1"}}}})

    with running(plane, reconcile):
        assert Drain(plane, "a", "b", "--max-parallel=1").wait() == 0

    assert [pod["metadata"]["name"] for pod in plane.removed] == ["db-1", "db-0"]
    assert (nodes_of(plane, "db"), all_ready(plane)) == (["new", "new"], True)
    assert_clean(plane)


def test_an_operator_that_never_relents_is_named_when_the_time_is_up(plane):
    owner, _ = operated(plane, "postgresql.cnpg.io/v1", "Cluster", "ab", instances=2)
    shut_budget(plane, owner, member="0")

    assert ((drain := Drain(plane, "a", "--wait-timeout=2s")).wait(), plane.removed, cordoned(plane)) == (1, [], ["a"])
    assert "CloudNativePG has yet to relax the budget default/db" in drain.output.partition("STOPPED")[2]
    assert "patch pdb" not in drain.output


def test_a_broker_that_its_operator_restarts_is_waited_for_until_it_is_ready_again(plane, proxy):
    _, remake = operated(plane, "core.strimzi.io/v1beta2", "StrimziPodSet", "ab")
    proxy.answer(matching("POST", "/eviction"), 500, message=ROLLED, times=None)
    plane.start_pods(starts.slow(2))
    assert Drain(plane, "a", "--dry-run=server", kubeconfig=proxy.kubeconfig).wait() == 0

    late = Drain(plane, "a", "--wait-timeout=2s", kubeconfig=proxy.kubeconfig)
    assert (late.wait(), "waiting for Strimzi to move default/db-0" in late.output) == (1, True)

    with running(plane, remake):
        drain = Drain(plane, "a", kubeconfig=proxy.kubeconfig)
        wait_for(lambda: "waiting: for Strimzi to move default/db-0" in drain.output, "the drain to say so")
        plane.delete("Pod", "db-0")
        assert (drain.wait(), all_ready(plane), "a" in nodes_of(plane, "db")) == (0, True, False)
    assert_clean(plane)


def test_an_unknown_owner_is_believed_by_the_annotation(plane):
    _, remake = operated(plane, "example.com/v1", "Widget", "a", size=1)
    assert Drain(plane, "a").wait() == 1
    plane.patch("Pod", "db-0", {"metadata": {"annotations": {"rescheduler.io/replaced": "true"}}})
    plane.start_pods(starts.slow(2))
    with running(plane, remake):
        assert (Drain(plane, "a").wait(), nodes_of(plane, "db"), all_ready(plane)) == (0, ["new"], True)


def test_a_size_is_read_from_scale_by_a_drain_and_by_the_controller(plane, run_rescheduler):
    _, remake = operated(plane, "example.com/v1", "Gadget", "aa", ".spec.size", size=2)
    assert Drain(plane, "a", "--dry-run").wait() == 0

    run_rescheduler("--max-stranded=0")
    with running(plane, remake):
        plane.create(o.gentle_class(), o.critical_deployment(cpu="3900m", nodeSelector={o.HOST: "a"}))
        plane.wait_running("critical", 1)
        wait_for(lambda: nodes_of(plane, "db") == ["a", "new"], "the replacement to land")


def test_a_drain_need_not_wait_for_a_pod_that_does_not_finish_terminating(plane):
    plane.create(o.node("a"), o.node("b"))
    plane.arrange(
        {"a": [o.deployment("web", annotations={o.SHUTDOWN_SECONDS: o.NEVER}, terminationGracePeriodSeconds=1)]}
    )

    assert Drain(plane, "a", "--skip-wait-for-delete-timeout=1").wait() == 0
    assert sorted(pod["spec"]["nodeName"] for pod in plane.items("Pod")) == ["a", "b"]
