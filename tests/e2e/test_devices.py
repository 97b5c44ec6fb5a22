"""Devices through DRA on a real control plane. No driver runs: the tests publish the slices."""

import json

import pytest

from rescheduler.controller.permissions import permissions_for
from rescheduler.schema.kubernetes.kinds import planning_kinds
from simulations import objects as o
from simulations.proxy import matching
from tests import devices as d
from tests.cli.asking import ask
from tests.e2e.chain_scene import install_account, wait_policies
from tests.e2e.drain_scene import Drain, MakeRoom, assert_clean, nodes_of
from tests.e2e.rescue_scene import LINGERS, fill, let_go, node_of, wait_evicted, wait_unheld
from tests.e2e.surge_scene import grant
from tests.kube.rights import wait_rules

pytestmark = pytest.mark.plane(extra_controllers=("resourceclaim-controller",))


def start_on_a(plane, cards, *residents, b):
    """Only the scheduler allocates devices, so the residents start one by one before there is another node."""
    plane.create(o.gentle_class(), d.device_class(), o.node("a"), d.resource_slice("a", cards))
    plane.create(d.claim_template("one"), d.claim("common"))
    for each in residents:
        plane.create(each)
        plane.wait_running(each["metadata"]["name"], each["spec"]["replicas"])
    plane.create(o.node("b"), d.resource_slice("b", b))


def small():
    return o.deployment("small", **d.from_template("one"))


def notebooks(**more):
    return o.deployment("notebook", replicas=3, **d.sharing("common"), **more)


def assert_followed_their_claim(plane):
    plane.wait_running("notebook", 3)
    assert nodes_of(plane, "notebook") == ["b"] * 3


def test_a_rescue_frees_the_one_device_that_suits_under_the_charts_roles(plane, run_rescheduler, tmp_path):
    token = install_account(plane)
    start_on_a(plane, [d.SMALL, d.LARGE], small(), notebooks(annotations=LINGERS), b=[d.SMALL])
    plane.create(d.claim_template("large", d.asking(1, d.IS_LARGE), "kube-system"))
    plane.create(o.critical_deployment("model", **d.from_template("large")))
    plane.wait_unschedulable("model")
    for flags in ((), ("--anonymize",)):
        assert ask("snapshot", f"--kubeconfig={plane.kubeconfig}", "-o", tmp_path / "s.json", *flags).code == 0
        [plan] = ask("simulate", tmp_path / "s.json", "-o", "json").json()["plans"]
        assert [bool(each["landsOn"]) for each in plan["victims"]] == [True] * 3
    wait_policies(plane, token)

    controller = run_rescheduler(kubeconfig=plane.kubeconfig_for(token))
    wait_evicted(plane, "notebook", "notebook", "notebook")
    assert [each["effect"] for each in plane.get("Node", "a")["spec"]["taints"]] == ["NoSchedule"]
    let_go(plane)

    assert node_of(plane, "model") == "a"
    assert_followed_their_claim(plane)
    wait_unheld(plane)
    assert (len(plane.removed), len(controller.logs(record="planned"))) == (3, 1)


def test_a_drain_moves_own_and_shared_claims(plane):
    start_on_a(plane, [d.SMALL] * 2, small(), notebooks(), b=[d.SMALL] * 2)

    assert Drain(plane, "a").wait() == 0

    assert nodes_of(plane, "small") == ["b"]
    assert_followed_their_claim(plane)
    assert len(plane.removed) == 4
    assert_clean(plane)


def test_make_room_gathers_scattered_devices(plane):
    start_on_a(plane, [d.LARGE] * 2, small(), notebooks(), b=[d.SMALL] * 2)
    plane.create(d.claim_template("two", d.asking(2, d.IS_LARGE)), o.deployment("model", **d.from_template("two")))
    plane.wait_unschedulable("model")

    assert MakeRoom(plane, "deploy/model").wait() == 0

    assert [nodes_of(plane, app) for app in ("model", "small")] == [["a"], ["b"]]
    assert_followed_their_claim(plane)
    assert len(plane.removed) == 4
    wait_unheld(plane)


@pytest.mark.parametrize("is_served", [False, True], ids=["not served", "forbidden"])
def test_a_cluster_without_dra_needs_no_right_to_it_and_one_with_it_names_the_right(
    plane, proxy, run_rescheduler, tmp_path, is_served
):
    fill(plane, {"a": [o.deployment("web", "2")]})
    plane.create(o.critical_deployment())
    proxy.answer(
        matching("GET", f"/apis/{d.DRA}/" if is_served else f"/apis/{d.DRA}"), 403 if is_served else 404, times=None
    )
    recorded = ask("snapshot", f"--kubeconfig={proxy.kubeconfig}", "-o", tmp_path / "s.json")
    header = json.loads((tmp_path / "s.json").read_text())["rescheduler"]
    assert (recorded.code, header["unrecorded"], header["devices"]) == (0, [], not is_served)
    assert "warning" not in recorded.err + ask("simulate", tmp_path / "s.json").err

    if not is_served:
        run_rescheduler(kubeconfig=proxy.kubeconfig)
        assert node_of(plane, "critical") == "a"
        return
    kinds = planning_kinds(surge=False, dra=False)
    grant(plane, "rescuer", permissions_for(kinds, "kube-system", dry_run=False, leader_elect=True))
    token = plane.service_account_token("kube-system", "rescheduler")
    wait_rules(plane, token, "kube-system", plane.get("ClusterRole", "rescuer")["rules"])

    controller = run_rescheduler(kubeconfig=plane.kubeconfig_for(token), wait=False)

    assert (controller.process.wait(60), "list resourceslices" in controller.output()) == (1, True)
