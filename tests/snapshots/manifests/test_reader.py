import json

import pytest
import yaml

from rescheduler.cli.main import invoke
from rescheduler.core.index.cluster import Value
from rescheduler.core.model.storage import VolumeClaim
from rescheduler.core.scheduler.fit import Fit
from rescheduler.errors import BadInput
from rescheduler.snapshots.assembly import snapshot_of
from rescheduler.snapshots.manifests.reader import read_additions
from simulations import objects
from simulations.objects import manifest

DEFAULT_CLASS = {"storageclass.kubernetes.io/is-default-class": "true"}


@pytest.fixture
def add(items, tmp_path):
    """Returns what the manifests add, and the cluster once it has that."""

    def read(*manifests, known=()):
        snapshot = snapshot_of([*items, *known])
        before = [dict(snapshot.cluster.all(kind)) for kind in Value.__args__]
        (tmp_path / "app.yaml").write_text(yaml.safe_dump_all(manifests))
        added = read_additions([str(tmp_path / "app.yaml")], snapshot, "shop")
        assert [dict(snapshot.cluster.all(kind)) for kind in Value.__args__] == before
        for value in added.values:
            snapshot.cluster.put(value)
        return added, snapshot.cluster

    return read


def homes(pod, cluster):
    return sorted(state.name for state in cluster.nodes.states(Fit(pod, cluster).nodes()))


def test_a_deployment_among_other_documents(add):
    deployment = objects.deployment("api", replicas=2, priorityClassName="high", namespace="")
    deployment["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 0.5}}
    service = manifest("v1", "Service", "api")
    added, cluster = add(service, deployment, objects.priority_class("high", 1000, preempts=False))
    assert [pod.key for pod in added.pods] == ["shop/api-new-1", "shop/api-new-2"]
    pod = added.pods[0]
    assert (pod.requests["cpu"], pod.spec.priority, pod.spec.may_preempt, pod.node) == (500, 1000, False, None)
    assert [owner.key for owner in cluster.owners_of(pod)] == ["Deployment shop/api"]


def test_the_class_that_a_pod_gets(add):
    def priority(known=(), **more):
        added, _ = add(objects.pod("p", **more), known=known)
        return added.pods[0].spec.priority, len(added.warnings)

    assert priority() == (0, 0)
    assert priority([objects.priority_class("usual", 5) | {"globalDefault": True}]) == (5, 0)
    assert priority(priorityClassName="system-node-critical") == (2_000_001_000, 0)
    assert priority(priorityClassName="rescheduler-critical") == (10**9, 1)
    assert priority([objects.pod("old", priorityClassName="high", priority=9)], priorityClassName="high") == (9, 0)


def test_a_daemon_set_makes_a_pod_for_each_node_that_suits_it(add):
    cordoned = objects.node("d", labels={"disk": "ssd"}, taints=[objects.taint("node.kubernetes.io/unschedulable")])
    cordoned["spec"]["unschedulable"] = True
    tainted = objects.node("e", labels={"disk": "ssd"}, taints=[objects.taint("gpu")])
    added, cluster = add(objects.daemon_set("agent", nodeSelector={"disk": "ssd"}), known=[cordoned, tainted])
    assert {pod.name: homes(pod, cluster) for pod in added.pods} == {"agent-a": [], "agent-b": [], "agent-d": ["d"]}


@pytest.mark.parametrize("waits", [True, False])
def test_a_stateful_set_keeps_the_claims_that_exist_and_gets_the_others(waits, add):
    storage_class = objects.storage_class("fast", waits=waits)
    storage_class["metadata"]["annotations"] = DEFAULT_CLASS
    spec = {"volumeClaimTemplates": [objects.claim("data")], "ordinals": {"start": 1}}
    known = [storage_class, objects.node("d"), *objects.bound_claim("data-db-1", where={objects.HOST: "d"})]
    added, cluster = add(objects.stateful_set("db", replicas=2, spec=spec), known=known)
    assert [(pod.claim_names, homes(pod, cluster)) for pod in added.pods] == [
        (("data-db-1",), ["d"]),
        (("data-db-2",), ["c", "d"]),
    ]
    assert cluster.all(VolumeClaim)["default/data-db-2"].storage_class == "fast"


def test_new_claims_take_one_free_volume_each(add):
    known = [objects.volume("disk", where={objects.HOST: "c"})]
    spec = {"volumeClaimTemplates": [objects.claim("data")]}
    added, cluster = add(objects.stateful_set("db", replicas=2, spec=spec), known=known)
    assert [homes(pod, cluster) for pod in added.pods] == [["c"], []]


@pytest.mark.parametrize(
    ("spec", "count"), [({"parallelism": 3, "completions": 2}, 2), ({"completions": 9}, 1), ({"suspend": True}, 0)]
)
def test_a_job_starts_as_many_pods_as_run_at_once(spec, count, add):
    job = objects.job("report", spec=spec)
    job["metadata"] = {"generateName": "report-"}
    added, _ = add(job)
    assert (len(added.pods), len(added.warnings)) == (count, int(not count))


def test_a_limit_range_and_a_runtime_class_apply(add):
    rule = {"type": "Container", "default": {"cpu": "1", "memory": "1Ki"}, "defaultRequest": {"cpu": "200m"}}
    runtime = {"overhead": {"podFixed": {"cpu": "50m"}}, "scheduling": {"nodeSelector": {"disk": "ssd"}}}
    pod = objects.pod("p", runtimeClassName="vm", containers=[{}, {"resources": {"limits": {"cpu": "2"}}}])
    limit_range = manifest("v1", "LimitRange", "usual", "default", spec={"limits": [rule]})
    added, _ = add(pod, manifest("node.k8s.io/v1", "RuntimeClass", "vm", **runtime), known=[limit_range])
    assert added.pods[0].requests == {"cpu": 2250, "memory": 2048, "pods": 1}
    assert added.pods[0].spec.node_selector == {"disk": "ssd"}


def test_an_exported_pod_starts_anew(add, resident):
    added, cluster = add(resident("web-1", "1", "c"), known=[objects.node("d")])
    (pod,) = added.pods
    assert (pod.node, pod.started, pod.uid in cluster.pods, homes(pod, cluster)) == (None, False, False, ["c"])


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (objects.deployment("api", "lots"), "app.yaml: Deployment default/api: 'lots' is not a quantity"),
        (objects.pod("p", priorityClassName="absent"), "has the PriorityClass absent"),
        (objects.deployment("api", replicas=10**9), "the limit of 10,000"),
        (objects.deployment("api", containers=[]), "it has no containers"),
        (manifest("apps/v1", "Deployment", "api"), "spec.template is missing"),
        (
            objects.stateful_set("db", spec={"volumeClaimTemplates": [{}]}),
            "volumeClaimTemplates[0].metadata is missing",
        ),
        (objects.stateful_set("db", spec={"ordinals": {"start": -1}}), "ordinals.start is negative"),
        (objects.pod("p") | {"metadata": {}}, "metadata.name is missing"),
        (manifest("v1", "Service", "api"), "there is no Deployment"),
    ],
)
def test_a_bad_manifest_is_an_error(item, message, add):
    with pytest.raises(BadInput) as raised:
        add(item)
    assert message in str(raised.value)


def test_simulate_plans_for_an_added_workload(items, tmp_path, capsys):
    (tmp_path / "dump").write_text(json.dumps(items[:6] + items[7:]))
    (tmp_path / "app").write_text(yaml.safe_dump(objects.critical_deployment("dns", "2", nodeSelector={"disk": "ssd"})))
    assert invoke(["simulate", str(tmp_path / "dump"), "--add", str(tmp_path / "app"), "-o", "json"]) == 0
    (plan,) = json.loads(capsys.readouterr().out)["plans"]
    assert (plan["pod"], plan["node"], len(plan["victims"])) == ("kube-system/dns-new-1", "a", 2)
