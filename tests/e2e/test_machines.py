"""Rescues beside KubeVirt's virtual machines, without `--surge`. The proxy answers for KubeVirt's webhook."""

import pytest

from rescheduler.controller.permissions import permissions_for
from rescheduler.kube.permissions import Permission
from rescheduler.schema.kubernetes.kinds import planning_kinds
from simulations.objects import deployment, gentle_class, manifest, node, pod
from simulations.proxy import FaultProxy, matching
from simulations.waiting import wait_for
from tests.e2e.fault_scene import ALONE
from tests.e2e.rescue_scene import fill, is_eviction, node_of, wait_unheld
from tests.e2e.stand_ins import EVACUATION, LAUNCHER, MACHINE, MAY_STOP, define, owned_by, set_migratable
from tests.e2e.surge_scene import grant, need_room, wait_told

LIST_MACHINES = Permission("list", "virtualmachineinstances", "kubevirt.io")
NO_REFRESH = "--housekeeping-interval=1h"


def launcher(plane, name, migratable):
    spec = {"evictionStrategy": "LiveMigrateIfPossible"}
    [machine] = plane.create(manifest("kubevirt.io/v1", MACHINE, name, "default", spec=spec))
    set_migratable(plane, machine, migratable)
    return owned_by(machine, pod(name, "2", annotations=LAUNCHER))


def two_machines(plane):
    """The critical pod needs a or b whole, and either machine would fit on c."""
    define(plane, "kubevirt.io/v1", MACHINE)
    plane.create(gentle_class(), node("a", "3"), node("b", "3"), node("c", "2"))
    plane.arrange({"a": [launcher(plane, "stops", "False")], "b": [launcher(plane, "moves", "True")]})


def evicted(proxy):
    return [request.path.split("/")[-2] for request in proxy.requests if is_eviction(request)]


def lists_of_machines(proxy):
    return list(filter(matching("GET", "/virtualmachineinstances$"), proxy.requests))


@pytest.fixture
def least_rights(plane):
    """A proxy for an account that has only the rights which the controller needs to start."""
    needed = permissions_for(planning_kinds(surge=False, dra=True), "kube-system", dry_run=False, leader_elect=False)
    grant(plane, "rescuer", needed)
    with FaultProxy(plane.kubeconfig_for(plane.service_account_token("kube-system", "rescheduler"))) as proxy:
        proxy.answer(matching("POST", "/moves/eviction$"), 429, times=None, message=EVACUATION)
        yield proxy


def test_the_machine_that_can_migrate_is_migrated_and_the_one_that_would_stop_is_left(
    plane, least_rights, run_rescheduler
):
    two_machines(plane)
    grant(plane, "reader", [LIST_MACHINES])
    rescheduler = run_rescheduler(ALONE, NO_REFRESH, kubeconfig=least_rights.kubeconfig)
    assert lists_of_machines(least_rights) == []
    need_room(plane)

    rescheduler.wait_log("audit", record="eviction", outcome="migrating")
    plane.delete("Pod", "moves")  # as KubeVirt does once the machine has moved
    assert node_of(plane, "critical") == "b"
    assert evicted(least_rights) == ["moves"]
    assert rescheduler.logs("audit", record="blocked") == []


def test_without_the_right_to_list_them_no_machine_is_touched_and_the_log_says_so_once(
    plane, least_rights, run_rescheduler
):
    two_machines(plane)
    rescheduler = run_rescheduler(ALONE, "--housekeeping-interval=200ms", kubeconfig=least_rights.kubeconfig)
    need_room(plane)

    rescheduler.wait_log("audit", record="blocked")
    wait_for(lambda: len(lists_of_machines(least_rights)) >= 3, "three refused look-ups")
    [warning] = rescheduler.logs("owners_not_read")
    assert warning["error"] == "the controller lacks permission to list virtualmachineinstances.kubevirt.io"
    assert evicted(least_rights) == []

    grant(plane, "reader", [LIST_MACHINES], "default")
    rescheduler.wait_log("audit", record="eviction", outcome="migrating")
    assert evicted(least_rights) == ["moves"]


def test_a_machine_whose_owner_lets_it_stop_needs_no_right(plane, least_rights, run_rescheduler):
    two_machines(plane)
    plane.patch("Pod", "stops", {"metadata": {"annotations": MAY_STOP}})
    run_rescheduler(ALONE, kubeconfig=least_rights.kubeconfig)
    need_room(plane)

    assert node_of(plane, "critical") == "a"
    assert evicted(least_rights) == ["stops"]


@pytest.mark.parametrize("change", ["cannot migrate", "cannot be listed"])
def test_a_machine_is_read_again_before_its_eviction(plane, proxy, run_rescheduler, change):
    def after_the_plan(_):
        if change == "cannot migrate":
            set_migratable(plane, plane.get(MACHINE, "moves"), "False")
        else:
            proxy.answer(matching("GET", "/virtualmachineinstances$"), 403, times=None)

    two_machines(plane)
    proxy.before(matching("POST", "/eviction$"), after_the_plan)  # the dry run
    rescheduler = run_rescheduler(NO_REFRESH, kubeconfig=proxy.kubeconfig)
    need_room(plane)

    wait_told(rescheduler, "a fresh read does not show that the virtual machine of default/moves would migrate")
    rescheduler.wait_log("audit", record="blocked")
    wait_unheld(plane)
    assert (evicted(proxy), len(rescheduler.logs("audit", record="planned"))) == ([], 1)


def test_nothing_is_looked_up_where_no_pod_runs_a_machine(plane, proxy, run_rescheduler):
    define(plane, "kubevirt.io/v1", MACHINE)
    fill(plane, {"a": [deployment("web", "1")]}, cpu="3")
    run_rescheduler(kubeconfig=proxy.kubeconfig)
    need_room(plane)

    assert node_of(plane, "critical") == "a"
    assert [request.path for request in proxy.requests if "kubevirt" in request.path] == []
