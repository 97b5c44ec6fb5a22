"""The controller under roles that the operator keeps, on the real control plane."""

import pytest

from rescheduler.controller.permissions import permissions_for
from rescheduler.schema.kubernetes.kinds import planning_kinds
from tests.deploy.chart import SYSTEM
from tests.e2e.surge_scene import grant
from tests.kube.rights import wait_rules


@pytest.mark.parametrize(
    "lacking", ["watch resourcequotas", "update leases.coordination.k8s.io named rescheduler in kube-system"]
)
def test_it_stops_at_start_and_names_the_right_that_it_lacks(plane, run_rescheduler, lacking):
    needed = permissions_for(planning_kinds(surge=False, dra=True), SYSTEM, dry_run=False, leader_elect=True)
    grant(plane, "rescuer", [each for each in needed if str(each) != lacking])
    token = plane.service_account_token(SYSTEM, "rescheduler")
    wait_rules(plane, token, SYSTEM, plane.get("ClusterRole", "rescuer")["rules"])

    controller = run_rescheduler(kubeconfig=plane.kubeconfig_for(token), wait=False)

    assert controller.process.wait(timeout=60) == 1
    [line] = controller.output().splitlines()
    assert line.startswith("error: ")
    assert f"lacks permission to {lacking}; grant that" in line
    assert plane.find("Lease", "rescheduler", SYSTEM) is None
