"""Admission on a real API server: our model of it, the dry runs of a drain, and what the controller sees."""

import random
from copy import deepcopy

import pytest

from rescheduler.core.admission.limit_ranges import with_defaults
from rescheduler.core.eviction.refusals import why_never_admitted
from rescheduler.core.index.cluster import Cluster
from rescheduler.schema.kubernetes.kinds import POD, kind_of
from simulations import objects as o
from simulations.outcomes.admission import refuse_new_pods
from simulations.waiting import wait_for
from tests.cli.asking import ask
from tests.e2e.drain_scene import Drain, assert_clean, cordoned, nodes_of
from tests.e2e.rescue_scene import fill
from tests.kube.rights import wait_rules

SIZES = ["0", "100m", "500m", "1", "2"]
IN_A_CONTAINER = [
    {"runAsNonRoot": False},
    {"runAsNonRoot": None},
    {"runAsUser": 0},
    {"allowPrivilegeEscalation": None},
    {"capabilities": {}},
    {"capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}},
    {"capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}},
    {"capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]}},
    {"seccompProfile": None},
    {"seccompProfile": {"type": "Unconfined"}},
    {"appArmorProfile": {"type": "Unconfined"}},
    {"seLinuxOptions": {"type": "container_engine_t"}},
    {"seLinuxOptions": {"user": "system_u"}},
]
IN_A_POD = [
    {"hostNetwork": True},
    {"hostIPC": True},
    {"volumes": [{"name": "v", "hostPath": {"path": "/var/log"}}]},
    {"volumes": [{"name": "v", "nfs": {"server": "nfs", "path": "/"}}]},
    {"volumes": [{"name": "v", "csi": {"driver": "keys"}}]},
    {"securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}},
    {"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_rmem", "value": "1"}]}},
    {"securityContext": {"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}},
]


def random_rules(dice, namespace):
    version = {f"{o.POD_SECURITY}-version": dice.choice(["latest", "v1.18", "v1.22", "v1.30"])}
    yield o.namespace(namespace, {o.POD_SECURITY: dice.choice(["privileged", "baseline", "restricted"])} | version)
    least, request, limit, most = ({"cpu": SIZES[each]} for each in sorted(dice.choices(range(1, 5), k=4)))
    kind = dice.choice(["Container", "Container", "Pod", None])
    bounds = {"min": least, "max": most} | ({"defaultRequest": request, "default": limit} if kind != "Pod" else {})
    some = {key: value for key, value in bounds.items() if dice.random() < 0.4}
    if kind:
        yield o.limit_range(namespace, kind, **(some or {"maxLimitRequestRatio": {"cpu": "2"}}))
    if dice.random() < 0.4:
        yield o.quota(namespace, {dice.choice(["requests.cpu", "limits.cpu"]): "1000"})


def random_pod(dice, namespace):
    def container(name, **more):
        sizes = (SIZES[each] for each in sorted(dice.choices(range(5), k=2)))
        resources = {
            key: {"cpu": size} for key, size in zip(("requests", "limits"), sizes, strict=True) if dice.random() < 0.7
        }
        context = o.RESTRICTED_CONTEXT | (dice.choice(IN_A_CONTAINER) if dice.random() < 0.3 else {})
        return {"name": name, "image": "pause", "resources": resources, "securityContext": context, **more}

    pod = o.pod("probe", namespace=namespace, **(dice.choice(IN_A_POD) if dice.random() < 0.4 else {}))
    pod["spec"]["containers"] = [container(f"c{index}") for index in range(dice.choice([1, 1, 2]))]
    pod["spec"]["initContainers"] = dice.choice([[], [], [container("i")], [container("s", restartPolicy="Always")]])
    return pod


@pytest.mark.plane(extra_controllers=("resourcequota",))
def test_the_model_refuses_and_resizes_the_same_pods_as_the_api_server(plane):
    dice, namespaces = random.Random(0), [f"n{index}" for index in range(40)]
    plane.create(*(each for namespace in namespaces for each in random_rules(dice, namespace)))
    wait_for(lambda: all(each["status"].get("used") for each in plane.items("ResourceQuota")), "the quotas' status")
    kinds = (kind_of("v1", name) for name in ("Namespace", "LimitRange", "ResourceQuota"))
    cluster = Cluster(kind.parse(item).value for kind in kinds for item in plane.items(kind.name))

    verdicts = []
    for pod in (random_pod(dice, namespace) for namespace in namespaces for _ in range(20)):
        ours = POD.parse(deepcopy(pod)).value
        spec = with_defaults(ours.spec, ours.namespace, cluster)
        refusal = why_never_admitted(ours, spec, cluster)
        status, reply = plane.call("POST", f"{plane.path('Pod', ours.namespace)}?dryRun=All", pod)
        assert (refusal is None) == (status == 201), (refusal, reply.get("message"), pod)
        if refusal is None:
            admitted = POD.parse(reply).value.spec
            assert (spec.requests, spec.limits, spec.unset_cpu) == (
                admitted.requests,
                admitted.limits,
                admitted.unset_cpu,
            )
        verdicts.append(refusal is None)
    assert 0.25 < sum(verdicts) / len(verdicts) < 0.75


@pytest.mark.parametrize("workload", [o.deployment("web"), o.stateful_set("web")], ids=lambda each: each["kind"])
def test_a_policy_that_came_after_the_pod_blocks_the_drain_before_anything_changes(plane, workload):
    fill(plane, {"a": [workload], "b": []})
    refuse_new_pods(plane, ("default", "web"))

    for flags in [], ["--dry-run"]:
        assert ((drain := Drain(plane, "a", *flags)).wait(), plane.removed, cordoned(plane)) == (1, [], [])
        assert "pin the image by digest" in drain.output
    assert Drain(plane, "a", "--dry-run", "--no-ask-admission").wait() == 0


def test_it_plans_with_the_pod_that_comes_back_and_asks_once_for_each_template(plane, proxy):
    runtime = o.manifest("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="runc")
    plane.create(runtime)
    fill(plane, {"a": [o.deployment("web", "1", replicas=2, runtimeClassName="sandbox")], "b": []})
    plane.create(o.node("c", "2", labels={"sandbox": "true"}))
    plane.patch("RuntimeClass", "sandbox", {"scheduling": {"nodeSelector": {"sandbox": "true"}}})

    answer = ask("drain", "a", "--dry-run", "-o", "json", f"--kubeconfig={proxy.kubeconfig}")

    assert [each["landsOn"] for each in answer.json()["nodes"][0]["moves"]] == ["c", "c"]
    writes = [each for each in proxy.requests if each.is_write]
    assert [(each.path, each.query.get("dryRun")) for each in writes] == [("/api/v1/namespaces/default/pods", "All")]


@pytest.mark.plane(extra_controllers=("resourcequota",))
def test_a_full_quota_still_counts_the_old_pod_and_is_no_refusal(plane):
    fill(plane, {"a": [o.deployment("web")], "b": []})
    plane.create(o.quota("default", {"pods": "1"}))
    wait_for(lambda: plane.get("ResourceQuota", "quota")["status"].get("used"), "the quota's status")

    assert (Drain(plane, "a").wait(), nodes_of(plane, "web")) == (0, ["b"])


@pytest.mark.plane(extra_controllers=("resourcequota",))
def test_a_full_quota_does_not_hide_that_admission_makes_the_pod_larger(plane):
    plane.create(o.manifest("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="runc"))
    fill(plane, {"a": [o.deployment("web", "1", runtimeClassName="sandbox")], "b": []})
    plane.patch("RuntimeClass", "sandbox", {"overhead": {"podFixed": {"cpu": "500m"}}})
    plane.create(o.quota("default", {"requests.cpu": "1200m"}))
    wait_for(lambda: plane.get("ResourceQuota", "quota")["status"].get("used"), "the quota's status")

    drain = Drain(plane, "a")

    assert (drain.wait(), plane.removed) == (1, [])
    assert ("too little CPU left" in drain.output, "a full quota hides that" in drain.output) == (True, True)


def test_without_the_right_it_says_that_it_did_not_ask_and_drains(plane):
    fill(plane, {"a": [o.deployment("web")], "b": []})
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
    ]
    rbac, token = "rbac.authorization.k8s.io", plane.service_account_token("default", "drainer")
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "drainer"},
        "subjects": [{"kind": "ServiceAccount", "name": "drainer", "namespace": "default"}],
    }
    plane.create(
        o.manifest(f"{rbac}/v1", "ClusterRole", "drainer", rules=rules),
        o.manifest(f"{rbac}/v1", "ClusterRoleBinding", "drainer", **binding),
    )
    wait_rules(plane, token, "default", rules)

    drain = Drain(plane, "a", kubeconfig=plane.kubeconfig_for(token))

    assert (drain.wait(), nodes_of(plane, "web")) == (0, ["b"])
    assert "did not ask the API server about the replacements in default, for lack of the right" in drain.output
    assert_clean(plane)


def victims_of_a_rescue(plane, run_rescheduler):
    """The pod of `small` is the cheapest victim, and that of `large` the next."""
    run_rescheduler()
    plane.create(o.gentle_class(), o.critical_deployment(cpu="2500m"))
    plane.wait_running("critical", 1)
    return plane.removed_apps()


def crowd(plane):
    plane.create(o.node("a", "4"), o.node("b", "2"))
    plane.arrange({"a": [o.deployment("small", "1"), o.deployment("large", "1500m", namespace="kube-public")]})


def add_a_limit_range(plane):
    plane.create(o.limit_range("default", max={"cpu": "500m"}))


def add_a_level(plane):
    plane.patch("Namespace", "default", {"metadata": {"labels": {o.POD_SECURITY: "restricted"}}})


def make_it_a_webhook(plane):
    plane.create(*o.webhook("small", objectSelector={"matchLabels": {"app": "small"}}))


@pytest.mark.parametrize(
    ("change", "victim"),
    [(lambda _: None, "small"), *((each, "large") for each in (add_a_limit_range, add_a_level, make_it_a_webhook))],
    ids=["nothing", "a LimitRange", "Pod Security", "a webhook"],
)
def test_the_controller_takes_the_victim_whose_replacement_is_admitted(plane, run_rescheduler, change, victim):
    crowd(plane)
    change(plane)

    assert victims_of_a_rescue(plane, run_rescheduler) == [victim]
    plane.wait_running(victim, 1)


def test_the_controller_believes_a_kubelet_that_rejects_pod_after_pod(plane, run_rescheduler):
    plane.create(o.node("a", "4"), o.node("b", "2"))
    plane.arrange({"a": [o.replica_set("small", "1"), o.deployment("large", "1500m")]})
    [small] = plane.pods("small")
    rejected = {"metadata": {"annotations": {o.REFUSED_FOR: "TopologyAffinityError"}}}
    plane.patch("ReplicaSet", "small", {"spec": {"replicas": 2, "template": rejected}})
    wait_for(lambda: len(plane.items("Pod", fields="status.phase=Failed,spec.nodeName=b")) > 1, "b to reject two")
    plane.patch("ReplicaSet", "small", {"spec": {"replicas": 1}})
    wait_for(lambda: len(plane.items("Pod", fields="status.phase!=Failed")) == 2, "the rejections to end")

    # The ReplicaSet may still make a pod too many and delete it, so other pods of `small` do not count.
    assert [app for app in victims_of_a_rescue(plane, run_rescheduler) if app != "small"] == ["large"]
    assert small["metadata"]["uid"] not in {each["metadata"]["uid"] for each in plane.removed}
