"""A surge that must not begin writes nothing, names its cause, and begins once the cause is gone."""

from rescheduler.controller.permissions import permissions_for
from rescheduler.kube.permissions import Permission
from rescheduler.schema.kubernetes.kinds import planning_kinds
from simulations.objects import manifest
from simulations.waiting import wait_for
from tests.e2e.rescue_scene import wait_event
from tests.e2e.surge_scene import (
    PLANE,
    SURGE,
    UNREADY,
    History,
    assert_moved,
    autoscaler,
    grant,
    need_room,
    wait_told,
    web_on_a,
)

pytestmark = PLANE


def assert_refused(plane, rescheduler, cause):
    wait_told(rescheduler, cause)
    wait_for(lambda: any(cause in each["message"] for each in wait_event(plane, "RescueBlocked")), "the Event")
    assert (rescheduler.logs("surge_scaled"), plane.removed) == ([], [])


def test_a_rollout_under_way(plane, run_rescheduler):
    web_on_a(plane)
    plane.patch("Deployment", "web", {"spec": {"template": {"metadata": {"annotations": UNREADY}}}})
    wait_for(lambda: plane.get("Deployment", "web")["status"]["replicas"] == 2, "the rollout to begin")
    need_room(plane)
    assert_refused(plane, run_rescheduler(*SURGE), "no spare: a rollout is under way")


def test_a_full_quota(plane, run_rescheduler):
    web_on_a(plane)
    plane.create(manifest("v1", "ResourceQuota", "small", "default", spec={"hard": {"requests.cpu": "1500m"}}))
    wait_for(lambda: plane.get("ResourceQuota", "small")["status"].get("used"), "the quota's status")
    need_room(plane)
    assert_refused(plane, run_rescheduler(*SURGE), "the quota default/small has too little CPU left for a spare")


def test_an_autoscaler_at_its_maximum(plane, run_rescheduler):
    web_on_a(plane)
    plane.create(autoscaler(most=1))
    history = History(plane)
    need_room(plane)
    assert_refused(plane, run_rescheduler(*SURGE), "the autoscaler default/web is at its maximum of 1")

    plane.patch("HorizontalPodAutoscaler", "web", {"spec": {"maxReplicas": 2}})
    assert_moved(plane, history)


def test_a_missing_permission(plane, run_rescheduler):
    web_on_a(plane)
    grant(
        plane,
        "rescuer",
        permissions_for(planning_kinds(surge=True, dra=True), "kube-system", dry_run=False, leader_elect=False),
    )
    kubeconfig = plane.kubeconfig_for(plane.service_account_token("kube-system", "rescheduler"))
    history = History(plane)
    need_room(plane)
    rescheduler = run_rescheduler(*SURGE, kubeconfig=kubeconfig)
    assert_refused(plane, rescheduler, "lacks permission to get deployments.apps/scale named web in default, patch")

    grant(plane, "scaler", [Permission(verb, "deployments/scale", "apps") for verb in ("get", "patch")], "default")
    assert_moved(plane, history)
