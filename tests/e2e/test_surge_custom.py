"""Owners that no watch shows, found by their references and by discovery."""

import json
from contextlib import contextmanager

from rescheduler.cli.main import invoke
from rescheduler.controller.permissions import permissions_for
from rescheduler.kube.permissions import Permission
from rescheduler.schema.kubernetes.kinds import planning_kinds
from simulations.objects import budget, gentle_class, manifest, node, pod
from simulations.proxy import matching
from simulations.waiting import wait_for
from tests.e2e import stand_ins
from tests.e2e.rescue_scene import is_eviction
from tests.e2e.stand_ins import EVACUATION, MACHINE, MACHINES, MAY_STOP, define, owned_by, running
from tests.e2e.surge_scene import (
    PLANE,
    SURGE,
    UNREADY,
    History,
    assert_moved,
    assert_unmoved,
    floor,
    grant,
    make_ready,
    need_room,
    opted_in,
    resize,
    settle,
    size,
    undos,
    wait_cleaned_up,
    wait_spare,
    wait_started,
    wait_told,
    web_on_a,
)

pytestmark = PLANE


def create_owner(plane, api_version, kind, **spec):
    plane.create(gentle_class(), node("a", "3"), budget("web", minAvailable=1))
    plane.create(opted_in(manifest(api_version, kind, "web", "default", spec=spec)))


def create_machines(plane, migratable, annotations):
    define(plane, "kubevirt.io/v1", MACHINE)
    define(plane, "kubevirt.io/v1", MACHINES, ".spec.replicas", ".status.labelSelector")
    machine = {"spec": {"evictionStrategy": "LiveMigrateIfPossible"}, "migratable": migratable}
    create_owner(plane, "kubevirt.io/v1", MACHINES, replicas=1, template=machine | {"annotations": annotations})


def test_machines_that_cannot_migrate_scale_back_only_when_any_of_them_can_go(plane, run_rescheduler, capsys):
    create_machines(plane, "False", UNREADY | MAY_STOP)
    with running(plane, stand_ins.reconcile_machines):
        settle(plane)
        wait_for(lambda: plane.get(MACHINES, "web").get("status", {}).get("readyReplicas"), "the machine")
        history = History(plane)
        need_room(plane)
        plane.wait_unschedulable("critical")
        assert invoke(["simulate", f"--kubeconfig={plane.kubeconfig}", "--surge", "-o", "json"]) == 0
        assert json.loads(capsys.readouterr().out)["plans"][0]["victims"][0]["surge"] == f"{MACHINES} default/web"

        rescheduler = run_rescheduler(*SURGE)
        spare = wait_spare(plane)
        make_ready(plane, spare)
        rescheduler.wait_log("audit", record="finished", outcome="placed")
        assert size(plane, MACHINES) == 2, "the third machine is not Ready, and the owner would remove the spare"

        make_ready(plane, max(wait_started(plane, 2), key=lambda each: each["metadata"]["name"]))
        assert_moved(plane, history, MACHINES)


def test_the_extra_machine_stays_for_as_long_as_the_only_ready_one_could_go_instead(plane, run_rescheduler):
    create_machines(plane, "False", UNREADY | MAY_STOP)
    with running(plane, stand_ins.reconcile_machines):
        settle(plane)
        wait_for(lambda: plane.get(MACHINES, "web").get("status", {}).get("readyReplicas"), "the machine")
        history = History(plane)
        rescheduler = run_rescheduler(*SURGE, "--surge-timeout=3s")
        need_room(plane)

        rescheduler.wait_log("surge_left_raised", was=1)
        assert (size(plane, MACHINES), rescheduler.metric("rescheduler_surges_overdue")) == (2, 1)

        make_ready(plane, wait_spare(plane))
        assert_moved(plane, history, MACHINES)
        assert rescheduler.metric("rescheduler_surges_overdue") == 0


def test_machines_that_never_grew_get_their_old_size_back(plane, run_rescheduler):
    create_machines(plane, "False", MAY_STOP)
    with running(plane, stand_ins.reconcile_machines):
        settle(plane)
        wait_for(lambda: plane.get(MACHINES, "web").get("status", {}).get("readyReplicas"), "the machine")
    history = History(plane)
    rescheduler = run_rescheduler(*SURGE, "--surge-timeout=3s")
    need_room(plane)

    rescheduler.wait_log("surge_undone")
    wait_cleaned_up(plane)
    assert size(plane, MACHINES) == 1
    assert_unmoved(plane, history)


def test_a_machine_that_would_stop_is_not_surged_without_its_owners_word(plane, run_rescheduler):
    create_machines(plane, "False", {})
    with running(plane, stand_ins.reconcile_machines):
        settle(plane)
        wait_for(lambda: plane.get(MACHINES, "web").get("status", {}).get("readyReplicas"), "the machine")
        history = History(plane)
        rescheduler = run_rescheduler(*SURGE)
        need_room(plane)

        rescheduler.wait_log("audit", record="blocked")
        assert (size(plane, MACHINES), rescheduler.logs("surge_scaled")) == (1, [])
        assert_unmoved(plane, history)


def test_a_machine_that_can_migrate_is_migrated(plane, proxy, run_rescheduler):
    create_machines(plane, "True", {})
    with running(plane, stand_ins.reconcile_machines):
        settle(plane)
        proxy.answer(matching("POST", "/eviction$"), 429, times=None, message=EVACUATION)
        rescheduler = run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
        need_room(plane)

        [victim] = rescheduler.wait_log("audit", record="eviction", outcome="migrating")["victims"]
        assert "surge" not in victim
        assert not any(map(matching("PATCH", "/scale$"), proxy.requests))
        assert len(list(filter(is_eviction, proxy.requests))) == 1


@contextmanager
def deployment_config(plane, proxy, shape="extensions/v1beta1", **spec):
    define(plane, "apps.openshift.io/v1", "DeploymentConfig", ".spec.replicas")
    create_owner(plane, "apps.openshift.io/v1", "DeploymentConfig", replicas=1, **spec)
    proxy.serve(lambda request: request.path.endswith("/scale"), stand_ins.aggregated_scale(plane, shape))
    with running(plane, stand_ins.keep_children("DeploymentConfig", "ReplicationController", "replicas")):
        settle(plane)
        yield


def test_a_server_that_ignores_the_version_still_overrides_nobody(plane, proxy, run_rescheduler):
    with deployment_config(plane, proxy):
        proxy.before(matching("PATCH", "/scale$"), lambda _: resize(plane, 2, "DeploymentConfig"))
        rescheduler = run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
        need_room(plane)
        wait_told(rescheduler, "was called off: someone else changed it")
        wait_for(lambda: not undos(plane), "the undo to be dropped")
        assert (size(plane, "DeploymentConfig"), rescheduler.logs("surge_undone")) == (2, [])


def test_a_server_that_does_not_record_who_scales(plane, proxy, run_rescheduler):
    with deployment_config(plane, proxy, "autoscaling/v1"):
        history = History(plane)
        run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
        need_room(plane)
        assert_moved(plane, history, "DeploymentConfig")


def test_a_deployment_config_with_the_older_scale(plane, proxy, run_rescheduler):
    with deployment_config(plane, proxy, paused=True):
        history = History(plane)
        rescheduler = run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
        need_room(plane)
        wait_told(rescheduler, "no spare: it is paused")

        plane.patch("DeploymentConfig", "web", {"spec": {"paused": False}})
        left, names = assert_moved(plane, history, "DeploymentConfig")
        assert left == names[1]


def test_an_unheard_of_kind_with_its_size_in_another_field_and_the_least_rights(plane, run_rescheduler):
    define(plane, "example.com/v1", "Herd", ".spec.head")
    create_owner(plane, "example.com/v1", "Herd", head=1)
    scaling = [Permission(verb, "herds/scale", "example.com") for verb in ("get", "patch")]
    grant(
        plane,
        "rescuer",
        permissions_for(planning_kinds(surge=True, dra=True), "kube-system", dry_run=False, leader_elect=False)
        + scaling,
    )
    kubeconfig = plane.kubeconfig_for(plane.service_account_token("kube-system", "rescheduler"))
    with running(plane, stand_ins.keep_children("Herd", "ReplicaSet", "head")):
        settle(plane)
        history = History(plane)
        rescheduler = run_rescheduler(*SURGE, kubeconfig=kubeconfig)
        need_room(plane)
        wait_told(rescheduler, "no spare: the controller lacks permission to list herds.example.com in default")

        grant(plane, "reader", [Permission("list", "herds", "example.com")], "default")
        left, names = assert_moved(plane, history, "Herd")
        assert left == names[1]


def test_the_last_ready_pod_of_a_custom_owner_gets_a_spare_without_a_budget(plane, run_rescheduler):
    define(plane, "example.com/v1", "Herd", ".spec.head")
    plane.create(gentle_class(), node("a", "3"))
    plane.create(opted_in(manifest("example.com/v1", "Herd", "web", "default", spec={"head": 1})))
    with running(plane, stand_ins.keep_children("Herd", "ReplicaSet", "head")):
        settle(plane)
        wait_for(lambda: plane.get("Herd", "web").get("status", {}).get("availableReplicas"), "web to be Available")
        history = History(plane)
        run_rescheduler(*SURGE)
        need_room(plane)
        left, names = assert_moved(plane, history, "Herd")
        assert left == names[1]


def test_an_owner_that_may_not_be_listed_is_not_taken_to_make_its_pod_again(plane, proxy, run_rescheduler):
    define(plane, "example.com/v1", "Run")
    [run] = plane.create(manifest("example.com/v1", "Run", "step", "default", spec={}))
    step = owned_by(run, pod("step", "1", restartPolicy="Never"))
    plane.create(gentle_class(), node("a", "3"), node("b", "2"), budget("step", minAvailable=0))
    plane.arrange({"a": [step]})
    proxy.answer(matching("GET", "/runs$"), 403, times=None)
    rescheduler = run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
    need_room(plane)

    rescheduler.wait_log("audit", record="blocked")
    rescheduler.wait_log("owners_not_read", error="the controller lacks permission to list runs.example.com")
    assert not any(map(is_eviction, proxy.requests))


def test_keda_has_its_own_floor_raised_and_unset_again(plane, proxy, run_rescheduler):
    define(plane, "keda.sh/v1alpha1", "ScaledObject")
    web_on_a(plane)
    scaled = manifest("keda.sh/v1alpha1", "ScaledObject", "web", "default", spec={"maxReplicaCount": 3})
    scaled["metadata"]["annotations"] = {"autoscaling.keda.sh/paused": "true"}
    plane.create(scaled)
    with running(plane, stand_ins.reconcile_keda):
        wait_for(lambda: plane.items("HorizontalPodAutoscaler"), "KEDA's autoscaler")
        history = History(plane)
        proxy.before(is_eviction, lambda _: wait_for(lambda: floor(plane, "keda-hpa-web") == 2))
        rescheduler = run_rescheduler(*SURGE, kubeconfig=proxy.kubeconfig)
        need_room(plane)
        wait_told(rescheduler, "the autoscaler default/web is paused")

        plane.patch("ScaledObject", "web", {"metadata": {"annotations": None}})
        assert_moved(plane, history)
    assert (plane.get("ScaledObject", "web")["spec"], floor(plane, "keda-hpa-web")) == (scaled["spec"], 1)
    assert not any(map(matching("PATCH", "/horizontalpodautoscalers/"), proxy.requests))
