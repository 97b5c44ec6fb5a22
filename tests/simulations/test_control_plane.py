"""The harness itself: the rest of the suite is only as good as these promises."""

import os
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from simulations import objects as o
from simulations.control_plane import ApiError, StartFailed, starts
from simulations.control_plane.api import Api
from simulations.real_nodes import RealCluster
from simulations.waiting import wait_for

pytestmark = pytest.mark.plane(audit=True)


def homes(plane, app):
    return sorted(pod["spec"].get("nodeName") for pod in plane.pods(app))


def test_a_deployment_is_scheduled_and_a_deleted_pod_replaced(plane):
    plane.create(o.node("a"), o.deployment("web"))
    [first] = plane.wait_running("web")

    plane.delete("Pod", first["metadata"]["name"])

    wait_for(lambda: plane.find("Pod", first["metadata"]["name"]) is None)
    assert plane.wait_running("web")[0]["metadata"]["uid"] != first["metadata"]["uid"]
    assert plane.removed_apps() == ["web"]


def test_arrange_starts_every_kind_where_it_is_listed(plane):
    plane.create(o.node("a"), o.node("b"), o.budget("web", minAvailable=1))
    web, agent = o.deployment("web", replicas=3), o.daemon_set("agent")
    database = o.stateful_set("db", replicas=2, tolerations=o.TOLERATE_ALL)

    plane.arrange({"a": [web, agent, database, o.job("report")], "b": [web, agent, o.pod("bare")]})

    assert {app: homes(plane, app) for app in ("web", "agent", "db", "report", "bare")} == {
        "web": ["a", "a", "b"],
        "agent": ["a", "b"],
        "db": ["a", "a"],
        "report": ["a"],
        "bare": ["b"],
    }
    assert plane.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"] == 2


def test_reset_removes_everything_and_the_same_names_work_again(plane):
    for _ in range(3):
        stubborn = o.pod("stubborn", namespace="shop", nodeName="a", annotations={o.SHUTDOWN_SECONDS: o.NEVER})
        stubborn["metadata"]["finalizers"] = ["example.com/forever"]
        plane.create(o.node("a"), o.namespace("shop"), o.gentle_class(), *o.bound_claim("data"), stubborn)
        plane.create(o.critical_deployment(replicas=2), o.job("report"))
        plane.patch("Namespace", "default", {"metadata": {"labels": {"team": "x"}}})
        plane.wait_running("critical", 2)
        plane.stop_scheduler()

        plane.reset()

        for kind in ("Node", "Pod", "Deployment", "ReplicaSet", "Job", "PersistentVolume"):
            assert plane.items(kind) == []
        assert plane.removed == []
        assert "team" not in plane.get("Namespace", "default")["metadata"]["labels"]


def test_a_watch_can_resume_anywhere_in_a_reset(plane):
    plane.create(*(o.node(f"node-{number}") for number in range(5)))
    version = plane.request("GET", "/api/v1/nodes")["metadata"]["resourceVersion"]
    plane.reset()

    deleted = []
    for _ in range(5):
        node = next(plane.watch("/api/v1/nodes", resourceVersion=version, timeoutSeconds="30"))["object"]
        deleted.append(node["metadata"]["name"])
        version = node["metadata"]["resourceVersion"]

    assert sorted(deleted) == [f"node-{number}" for number in range(5)]


def test_pods_set_their_own_pace(plane):
    plane.create(
        o.node("a"),
        o.pod("never-ready", annotations={o.READY_SECONDS: o.NEVER}),
        o.pod("never-stops", annotations={o.SHUTDOWN_SECONDS: o.NEVER}),
    )
    plane.wait_running("never-stops")
    wait_for(lambda: plane.get("Pod", "never-ready")["status"]["phase"] == "Running")
    plane.delete("Pod", "never-stops")
    plane.create(o.pod("late", annotations={o.READY_SECONDS: "0.5"}))

    plane.wait_running("late")

    assert o.has_condition(plane.get("Pod", "never-ready"), "Ready", "False")
    assert "deletionTimestamp" in plane.get("Pod", "never-stops")["metadata"]


def states(plane, name, version):
    """Yields what `kubectl get pod` would show at each report of the kubelet, and the restarts."""
    query = {"resourceVersion": version, "fieldSelector": f"metadata.name={name}", "timeoutSeconds": "60"}
    for event in plane.watch("/api/v1/pods", **query):
        pod = event["object"]
        for container in pod["status"].get("containerStatuses", []):
            [(state, detail)] = container["state"].items()
            shown = "Ready" if o.has_condition(pod, "Ready") else detail.get("reason", state)
            yield f"{pod['status']['phase']} {shown} {container['restartCount']}"


def test_pods_start_as_their_node_or_their_app_is_told_to(plane):
    version = plane.create(o.node("a"), o.node("b"))[-1]["metadata"]["resourceVersion"]
    plane.start_pods(starts.NO_IMAGE, node="b")
    plane.start_pods(starts.slow(0.2), app="slow")
    plane.start_pods(starts.crash_loop(0.1, ready=True), node="a", app="crashing")
    plane.start_pods(starts.crash_loop(0.1), app="once")

    plane.create(o.pod("plain", nodeName="a"), o.pod("on-b", nodeName="b"), o.pod("slow", nodeName="b"))
    plane.create(o.pod("crashing", nodeName="a"), o.pod("once", nodeName="a", restartPolicy="Never"))

    for name, expected in {
        "plain": ["Running Ready 0"],
        "on-b": ["Pending ContainerCreating 0", "Pending ErrImagePull 0", "Pending ImagePullBackOff 0"],
        "slow": ["Pending ContainerCreating 0", "Running running 0", "Running Ready 0"],
        "once": ["Running running 0", "Failed Error 0"],
        "crashing": [
            *("Running Ready 0", "Running Error 0"),
            *("Running Ready 1", "Running Error 1", "Running CrashLoopBackOff 1"),
        ],
    }.items():
        assert list(islice(states(plane, name, version), len(expected))) == expected
    assert plane.get("Pod", "once")["status"]["phase"] == "Failed"


@pytest.mark.parametrize(
    ("annotations", "phase", "code"), [({}, "Failed", 143), ({o.EXIT_CODE: "0"}, "Succeeded", 0)], ids=["default", "0"]
)
def test_a_deleted_pod_reaches_a_final_phase_before_it_goes(plane, annotations, phase, code):
    plane.create(o.node("a"), o.pod("victim", annotations=annotations))
    version = plane.wait_running("victim")[0]["metadata"]["resourceVersion"]

    plane.delete("Pod", "victim")

    events = plane.watch("/api/v1/pods", resourceVersion=version, timeoutSeconds="30")
    final = next(event for event in events if event["object"]["status"]["phase"] != "Running")
    status = final["object"]["status"]
    assert (final["type"], status["phase"]) == ("MODIFIED", phase)
    assert status["containerStatuses"][0]["state"]["terminated"]["exitCode"] == code
    assert any(event["type"] == "DELETED" for event in events)


def test_a_pod_is_refused_for_its_os_for_pressure_or_on_request(plane):
    plane.create(o.gentle_class(), o.node("linux"), o.node("windows", labels={"kubernetes.io/os": "windows"}))
    for name, kind in {"disk": "DiskPressure", "pids": "PIDPressure"}.items():
        plane.create(o.node(name))
        plane.put_under_pressure(name, kind)

    plane.create(
        o.pod("wrong-os", nodeName="linux", os={"name": "windows"}),
        o.pod("right-os", nodeName="windows", os={"name": "windows"}),
        o.pod("gentle", nodeName="disk", priorityClassName=o.GENTLE_CLASS, tolerations=o.TOLERATE_ALL),
        o.pod("plain", nodeName="pids"),
        o.pod("system", nodeName="disk", priorityClassName="system-cluster-critical"),
        o.pod("asking", nodeName="linux", annotations={o.REFUSED_FOR: "OutOfcpu"}),
        o.pod("too-big", "100", nodeName="linux"),
    )

    wait_for(lambda: not plane.items("Pod", fields="status.phase=Pending"))
    assert {pod["metadata"]["name"]: (pod["status"]["phase"], pod["status"].get("reason")) for pod in plane.pods()} == {
        "wrong-os": ("Failed", "PodOSNotSupported"),
        "right-os": ("Running", None),
        "gentle": ("Failed", "Evicted"),
        "plain": ("Failed", "Evicted"),
        "system": ("Running", None),
        "asking": ("Failed", "OutOfcpu"),
        "too-big": ("Running", None),
    }


def test_a_dead_node_does_nothing_until_it_is_back(plane):
    plane.create(o.node("a"), o.node("b"), o.pod("old", nodeName="a"))
    plane.wait_running("old")
    plane.set_node_ready("a", False)
    plane.delete("Pod", "old")
    plane.create(o.pod("new", nodeName="a"), o.pod("elsewhere", nodeName="b", annotations={o.READY_SECONDS: "0.4"}))
    plane.wait_running("elsewhere")
    assert plane.find("Pod", "old")
    assert plane.get("Pod", "new")["status"]["phase"] == "Pending"

    plane.set_node_ready("a", True)

    plane.wait_running("new")
    wait_for(lambda: plane.find("Pod", "old") is None)


def test_another_identity_meets_rbac_and_shows_in_the_audit_log(plane):
    token = plane.service_account_token("default", "nobody")

    with pytest.raises(ApiError) as refusal:
        Api(plane.port, token, plane.tls_context()).request("GET", "/api/v1/nodes")

    assert refusal.value.status == 403
    user = "system:serviceaccount:default:nobody"
    [event] = wait_for(lambda: [event for event in plane.audit_events() if event["user"]["username"] == user])
    assert (event["verb"], event["objectRef"]["resource"]) == ("list", "nodes")
    assert user in plane.kubectl(f"--kubeconfig={plane.kubeconfig_for(token)}", "auth", "whoami")


def test_the_cluster_survives_a_restart_of_its_api_server(plane):
    plane.create(o.node("a"))
    plane.stop_api_server()
    assert plane.call("GET", "/readyz")[0] == 0

    plane.start_api_server()

    plane.create(o.deployment("web"))
    assert plane.wait_running("web")[0]["spec"]["nodeName"] == "a"


def test_no_default_leads_to_a_real_cluster():
    assert not Path(os.environ["KUBECONFIG"]).exists()
    assert not (Path.home() / ".kube/config").exists()
    assert "KUBERNETES_SERVICE_HOST" not in os.environ


def test_real_nodes_are_refused_outside_their_sandbox():
    with pytest.raises(StartFailed, match="make test-nodes"):
        RealCluster()


def test_processes_are_never_given_the_same_port():
    # Both draw the same candidates, so only the reservations can keep them apart.
    script = (
        "from simulations.control_plane import ports; ports._untried.sort();"
        "print(*(ports.free_port() for _ in range(20)), flush=True); input()"
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(2)]

    ports = [port for child in children for port in child.stdout.readline().split()]

    for child in children:
        child.communicate("\n")
    assert len(set(ports)) == 40
