"""The chart grants what the program asks for at start, and nothing spare."""

from itertools import product

import pytest

from rescheduler.controller.permissions import permissions_for, permissions_to_release
from rescheduler.kube.permissions import Permission
from rescheduler.schema.kubernetes.kinds import planning_kinds
from tests.deploy.chart import EVERYTHING, SYSTEM, named, of_kind, render

LIST_MACHINES = Permission("list", "virtualmachineinstances", "kubevirt.io")


def granted(objects, account="rescheduler"):
    return {
        Permission(verb, resource, group, binding["metadata"].get("namespace", ""), name)
        for binding in of_kind(objects, "RoleBinding", "ClusterRoleBinding")
        if account in (subject["name"] for subject in binding["subjects"])
        for rule in named(objects, binding["roleRef"]["kind"], binding["roleRef"]["name"])["rules"]
        for verb, resource, group, name in product(
            rule["verbs"], rule["resources"], rule["apiGroups"], rule.get("resourceNames", [""])
        )
    }


def writes(permissions):
    return sorted(str(each) for each in permissions if each.verb not in ("get", "list", "watch"))


@pytest.mark.parametrize(("dry_run", "leader_elect"), [(True, True), (False, True), (False, False)])
def test_the_controller_gets_exactly_what_it_asks_for(dry_run, leader_elect):
    objects = render(namespace="ops", dryRun=dry_run, replicas=1, settings={"leaderElect": leader_elect})
    asked = permissions_for(planning_kinds(surge=False, dra=True), "ops", dry_run=dry_run, leader_elect=leader_elect)
    assert granted(objects) == set(asked)


def test_the_uninstall_job_gets_exactly_what_it_asks_for():
    assert granted(render(dryRun=False), "rescheduler-release-holds") == set(permissions_to_release(dry_run=False))


def test_a_dry_run_grants_nobody_any_write():
    objects = render(**EVERYTHING | {"dryRun": True})
    accounts = [each["metadata"]["name"] for each in of_kind(objects, "ServiceAccount")]
    assert {account: writes(granted(objects, account)) for account in accounts} == {
        "rescheduler": [],
        "rescheduler-nanny-dns": [],
    }


def test_no_role_has_a_delete_a_secret_or_a_wildcard():
    roles = of_kind(render(**EVERYTHING), "Role", "ClusterRole")
    rules = [rule for role in roles for rule in role["rules"]]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch", "create", "patch", "update"}
    words = {word for rule in rules for words in rule.values() for word in words}
    assert [word for word in words if "*" in word or word in ("secrets", "pods/binding", "pods/exec")] == []


def test_surge_adds_only_the_right_to_scale():
    with_surge = granted(render(**EVERYTHING))
    assert with_surge >= set(
        permissions_for(planning_kinds(surge=True, dra=True), SYSTEM, dry_run=False, leader_elect=True)
    )
    assert writes(with_surge - granted(render(dryRun=False))) == [
        "patch deployments.apps/scale",
        "patch herds.example.com/scale",
        "patch horizontalpodautoscalers.autoscaling",
        "patch replicasets.apps/scale",
        "patch replicationcontrollers/scale",
        "patch scaledobjects.keda.sh",
    ]


@pytest.mark.parametrize("dry_run", [True, False])
def test_kubevirt_adds_only_the_right_to_list_machines(dry_run):
    added = granted(render(dryRun=dry_run, kubevirt={"enabled": True})) - granted(render(dryRun=dry_run))
    assert added == {LIST_MACHINES}


def test_values_from_before_kubevirt_enabled_still_grant_the_right_to_list_machines():
    surge = {"enabled": True, "customResources": [{"apiGroup": "kubevirt.io", "resource": "virtualmachineinstances"}]}
    assert LIST_MACHINES in granted(render(kubevirt=None, surge=surge))


def test_each_nanny_writes_its_own_addon_alone_and_the_controller_gains_nothing():
    addons = {"dns": {"cpu": "1"}, "logs": {"namespace": "logging", "memory": "1Gi", "checkRollout": False}}
    objects = render(dryRun=False, nanny={"addons": addons})
    assert granted(objects) == granted(render(dryRun=False))
    assert writes(granted(objects, "rescheduler-nanny-dns")) == [
        "create events in kube-system",
        "patch deployments.apps named dns in kube-system",
    ]
    assert sorted(map(str, granted(objects, "rescheduler-nanny-logs"))) == [
        "create events in logging",
        "get deployments.apps named logs in logging",
        "list deployments.apps named logs in logging",
        "list nodes",
        "patch deployments.apps named logs in logging",
        "watch deployments.apps named logs in logging",
        "watch nodes",
    ]


def test_rbac_can_be_left_to_the_operator():
    objects = render(**EVERYTHING, rbac={"create": False})
    assert [each["kind"] for each in objects if each["apiVersion"].startswith("rbac.")] == []
