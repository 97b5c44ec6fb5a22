"""`rescheduler snapshot` against a real control plane."""

import gzip
import json
import os
import pty
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from rescheduler.cli.main import invoke
from rescheduler.core.index.cluster import Value
from rescheduler.core.model.workloads import Workload
from rescheduler.schema.kubernetes.kinds import KINDS, POD, SOURCES
from rescheduler.snapshots.manifests.reader import read_additions
from rescheduler.snapshots.reader import read_snapshot
from simulations import objects
from simulations.objects import manifest
from simulations.proxy import FaultProxy, matching
from simulations.waiting import wait_for

RBAC = "rbac.authorization.k8s.io"
EVERYTHING = ",".join(f"{source.resource}.{source.group}".rstrip(".") for source in SOURCES)


def record(kubeconfig, path, *flags):
    return invoke(["snapshot", f"--kubeconfig={kubeconfig}", "-o", str(path), *flags])


def fill(plane):
    """A budget protects rack-b. On rack-a three pods tie, and only their names decide which two go."""
    ssd = {"disk": "ssd"}
    plane.create(objects.gentle_class(), objects.namespace("acme"), objects.budget("ledger", minAvailable=1))
    plane.create(objects.node("rack-a", "3", labels=ssd), objects.node("rack-b", "2", labels=ssd))
    plane.create(objects.node("rack-c", "2"))
    web = objects.deployment("storefront", "1", namespace="acme", replicas=3, annotations={"token": "hunter2"})
    web["spec"]["template"]["spec"]["containers"][0] |= {
        "env": [{"name": "A", "value": "hunter2"}],
        "args": ["hunter2"],
    }
    plane.arrange({"rack-a": [web], "rack-b": [objects.stateful_set("ledger", "2")]})
    plane.create(objects.critical_deployment("resolver", "2", nodeSelector=ssd))
    plane.wait_unschedulable("resolver")


def test_snapshots_and_dumps_name_the_victims_that_run_evicts(plane, run_rescheduler, tmp_path, capsys, monkeypatch):
    def victims(*arguments):
        capsys.readouterr()
        assert invoke(["simulate", *map(str, arguments), "-o", "json"]) == 0
        printed = capsys.readouterr()
        (plan,) = json.loads(printed.out)["plans"]
        return [victim["pod"] for victim in plan["victims"]], printed.err

    def pod_keys(text):
        pods = (item["metadata"] for item in json.loads(text)["items"] if item["kind"] == "Pod")
        return [f"{pod['namespace']}/{pod['name']}" for pod in pods]

    fill(plane)
    monkeypatch.setenv("RESCHEDULER_CHUNK_SIZE", "2")
    plain, twin, dump = tmp_path / "plain.json", tmp_path / "twin.json.gz", tmp_path / "dump.yaml"
    with FaultProxy(plane.kubeconfig) as proxy:
        assert (record(proxy.kubeconfig, plain), record(proxy.kubeconfig, twin, "--anonymize")) == (0, 0)
        live = victims(f"--kubeconfig={proxy.kubeconfig}")
        assert {request.method for request in proxy.requests} == {"GET"}
        assert any("continue" in request.query for request in proxy.requests)
    dump.write_text(plane.kubectl("get", EVERYTHING, "-A", "-o", "yaml"))
    plane.kubectl("cluster-info", "dump", "--all-namespaces", f"--output-directory={tmp_path / 'info'}")
    (tmp_path / "rest.json").write_text(plane.kubectl("get", "pdb,statefulsets", "-A", "-o", "json"))

    expected, warnings = victims(plain)
    assert (len(expected), warnings) == (2, "settings: the defaults, since no controller was found\n")
    assert live == (expected, warnings)
    assert victims(dump) == victims(tmp_path / "info", tmp_path / "rest.json") == (expected, "")
    anonymous = gzip.decompress(twin.read_bytes()).decode()
    true_name = dict(zip(pod_keys(anonymous), pod_keys(plain.read_text()), strict=True))
    assert [true_name[key] for key in victims(twin)[0]] == expected

    ours, kubectls = read_snapshot([str(plain)]).cluster, read_snapshot([str(dump)]).cluster
    assert all(ours.all(kind) == kubectls.all(kind) for kind in Value.__args__)
    assert "hunter2" in dump.read_text()
    assert "hunter2" not in plain.read_text()
    assert [word for word in ("acme", "storefront", "ledger", "resolver", "rack", "ssd") if word in anonymous] == []

    run_rescheduler()
    plane.wait_running("resolver")
    evicted = [f"{pod['metadata']['namespace']}/{pod['metadata']['name']}" for pod in plane.removed]
    assert sorted(evicted) == sorted(expected)


def test_added_pods_are_those_that_the_cluster_makes(plane, tmp_path):
    def shapes(pods):
        specs = (replace(pod.spec, tolerations=frozenset(pod.spec.tolerations)) for pod in pods)
        return Counter(specs)

    rule = {"type": "Container", "max": {"memory": "1Gi"}, "defaultRequest": {"cpu": "200m"}}
    plane.create(objects.node("a"), objects.node("b"), objects.node("c", taints=[objects.taint("gpu")]))
    plane.create(objects.namespace("added"), objects.priority_class("high", 1000, preempts=False))
    plane.create(manifest("v1", "LimitRange", "usual", "added", spec={"limits": [rule]}))
    bare = {"name": "main", "image": "pause", "ports": [{"containerPort": 53}]}
    limited = bare | {"resources": {"limits": {"cpu": "500m"}}}
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": objects.claim("data")["spec"]}]}
    manifests = [
        objects.deployment("web", namespace="added", replicas=2, containers=[limited], priorityClassName="high"),
        objects.daemon_set("agent", namespace="added", containers=[bare], hostNetwork=True),
        objects.stateful_set("db", namespace="added", spec=claims),
        objects.job("report", namespace="added"),
    ]
    (tmp_path / "app.json").write_text(json.dumps(manifests))
    assert record(plane.kubeconfig, tmp_path / "before.json") == 0
    added = read_additions([str(tmp_path / "app.json")], read_snapshot([str(tmp_path / "before.json")]))

    plane.create(*manifests)
    wait_for(lambda: len(plane.pods()) == 6, "the controllers to make their pods")
    assert shapes(added.pods) == shapes(POD.parse(pod).value for pod in plane.pods())


def reader_of(plane, name, *resources):
    rules = [{"apiGroups": ["*"], "resources": list(resources), "verbs": ["list"]}]
    token = plane.service_account_token("default", name)
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
    }
    plane.create(
        manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules),
        manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, **binding),
    )
    attributes = {
        "user": f"system:serviceaccount:default:{name}",
        "resourceAttributes": {"verb": "list", "resource": "nodes"},
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    wait_for(lambda: plane.call("POST", path, {"spec": attributes})[1]["status"]["allowed"], "the role to take effect")
    return plane.kubeconfig_for(token=token)


def test_only_nodes_pods_and_budgets_must_be_readable(plane, tmp_path, capsys):
    plane.create(objects.node("a"))
    allowed = [source.resource for source in SOURCES if source.resource != "csinodes"]
    assert record(reader_of(plane, "most", *allowed), tmp_path / "most.json") == 0
    assert "warning: csinodes could not be listed" in capsys.readouterr().err
    assert "csinodes could not be listed" in read_snapshot([str(tmp_path / "most.json")]).warnings[0]

    assert record(reader_of(plane, "few", "nodes", "pods"), tmp_path / "few.json") == 1
    assert "poddisruptionbudgets" in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["most.json"]


def test_a_run_that_fails_half_way_leaves_the_old_file(plane, tmp_path):
    (tmp_path / "cluster.json").write_text("old")
    with FaultProxy(plane.kubeconfig) as proxy:
        proxy.answer(matching("GET", KINDS[-1].path), 410)
        assert record(proxy.kubeconfig, tmp_path / "cluster.json") == 1
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"cluster.json": "old"}


def test_a_terminal_shows_progress_and_a_stopped_run_leaves_nothing(plane, tmp_path):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows_progress():
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 2**16))
        return b"Listing pods" in shown

    with FaultProxy(plane.kubeconfig) as proxy:
        proxy.hang(matching("GET", "/pods$"))
        flags = [f"--kubeconfig={proxy.kubeconfig}", "--request-timeout=2m", "-o", str(tmp_path / "cluster.json")]
        command = [sys.executable, "-m", "rescheduler", "snapshot", *flags]
        with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
            try:
                wait_for(shows_progress, "the progress bar")
            finally:
                process.terminate()
            wait_for(lambda: shows_progress() and process.poll() is not None, "it to stop")
    os.close(screen)
    os.close(terminal)
    assert (process.returncode, b"Traceback" in shown, list(tmp_path.iterdir())) == (130, False, [])


def test_a_scalable_custom_owner_is_recorded(plane, tmp_path, capsysbinary):
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"scale": scale}}
    spec = {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"}}
    definition = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "pools.example.com")
    plane.create(objects.node("a"), definition | {"spec": spec | {"versions": [version]}})
    wait_for(lambda: plane.call("GET", "/apis/example.com/v1")[0] == 200, "the custom resource to be served")
    (pool,) = plane.create(manifest("example.com/v1", "Pool", "p", "default", spec={"replicas": 3, "key": "hunter2"}))
    pod = objects.pod("member")
    reference = {"apiVersion": "example.com/v1", "kind": "Pool", "name": "p", "uid": pool["metadata"]["uid"]}
    pod["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    plane.create(pod)

    assert record(plane.kubeconfig, "-") == 0
    printed = capsysbinary.readouterr().out
    (tmp_path / "printed").write_bytes(printed)
    (workload,) = read_snapshot([str(tmp_path / "printed")]).cluster.all(Workload).values()
    assert (workload.key, workload.replicas, b"hunter2" in printed) == ("Pool default/p", 3, False)
