"""From `helm install` to `helm uninstall`, on the real control plane."""

import pytest

from rescheduler.cli.main import invoke
from simulations.objects import GENTLE_CLASS, critical_deployment, deployment, manifest, namespace, node, priority_class
from simulations.safety import held
from simulations.waiting import wait_for
from tests.cli.asking import ask
from tests.deploy.chart import CHART, EVERYTHING, ROOT, SYSTEM, Refused, container, of_kind, pod_spec, render, run
from tests.deploy.pages import follow
from tests.deploy.release import system_node
from tests.e2e import surge_scene as surge
from tests.e2e.rescue_scene import LINGERS, node_of, wait_evicted

OURS = "app.kubernetes.io/name=rescheduler"


@pytest.fixture
def full(plane):
    """Makes a cluster where a critical pod of 2 CPUs needs `web` out of its way."""

    def arrange(**web):
        plane.create(system_node("system-1"), system_node("system-2"), node("a", "2"), node("b", "1"))
        plane.arrange({"a": [deployment("web", "1", **web)]})

    return arrange


def controller_nodes(plane):
    pods = plane.items("Pod", SYSTEM, labels=OURS, fields="status.phase=Running")
    return sorted(each["spec"]["nodeName"] for each in pods)


def leftovers(plane):
    kinds = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Deployment", "Job")
    return [each["metadata"]["name"] for kind in kinds for each in plane.items(kind, labels=OURS)]


def assert_the_class_makes_pods(plane):
    assert plane.find("PriorityClass", GENTLE_CLASS), "admission's cache could hide its deletion for a moment"
    plane.create(critical_deployment("later", "10m"))
    wait_for(lambda: plane.pods("later"), "a new pod of our class")


def begin_rescue(plane, release):
    controller = release.start()
    plane.create(critical_deployment(cpu="2"))
    wait_evicted(plane, "web")
    assert held(plane) == ["a"]
    return controller


def test_a_dry_run_and_then_a_rescue_under_the_charts_own_account(plane, release, full, tmp_path, capsys):
    full()
    assert "--reuse-values --set dryRun=false" in release.install()
    wait_for(lambda: controller_nodes(plane) == ["system-1", "system-2"], "a replica on each node")
    plane.create(critical_deployment(cpu="2"))
    with release.start() as dry_run:
        plan = dry_run.wait_log("audit", record="planned", dryRun=True)
    assert (plan["node"], plane.removed, held(plane)) == ("a", [], [])
    (tmp_path / "log").write_text(dry_run.output())
    assert invoke(["audit", str(tmp_path / "log")]) == 0
    assert "default/web" in capsys.readouterr().out

    assert "is LIVE" in release.upgrade("--set=dryRun=false")
    live = release.start()
    live.wait_log("audit", record="finished", outcome="placed")
    assert (node_of(plane, "critical"), node_of(plane, "web"), held(plane)) == ("a", "b", [])
    assert plane.get("Lease", "rescheduler", SYSTEM)["spec"]["holderIdentity"]
    wait_for(lambda: plane.items("Event", fields="reason=Rescued"), "the Event")
    assert live.stop() == 0
    assert live.logs(level="warning") + live.logs(level="error") == []


def test_helm_uninstall_lifts_the_hold_of_a_controller_that_could_not(plane, release, full):
    full(annotations=LINGERS)
    release.install(dryRun=False)
    release.wait_policies()
    begin_rescue(plane, release).kill()
    assert plane.pods("critical")[0]["status"]["nominatedNodeName"] == "a"

    release.uninstall()
    assert held(plane) == leftovers(plane) == []
    assert "nominatedNodeName" not in plane.pods("critical")[0]["status"]
    assert_the_class_makes_pods(plane)


def test_the_chart_lets_kubectl_drain_finish(plane, release):
    surge.web_on_a(plane)
    release.install(dryRun=False, surge={"enabled": True, "onCordon": True}, priorityClass={"create": False})
    release.wait_policies()
    release.start()

    plane.kubectl("drain", "a", "--timeout=60s")

    wait_for(lambda: surge.size(plane) == 1, "the scale-back")
    assert node_of(plane, "web") == "b"


def test_the_charts_rights_suffice_to_surge_and_to_undo_one_at_uninstall(plane, release):
    surge.web_on_a(plane, annotations=surge.UNREADY)
    plane.create(system_node("system-1"), surge.autoscaler())
    release.install(dryRun=False, surge={"enabled": True}, priorityClass={"create": False})
    release.wait_policies()
    controller = release.start()
    surge.need_room(plane)
    surge.make_ready(plane, surge.wait_spare(plane))
    controller.wait_log("audit", record="finished", outcome="placed")
    assert (node_of(plane, "web"), surge.size(plane), surge.floor(plane)) == ("b", 1, 1)
    assert controller.logs(level="warning") + controller.logs(level="error") == []

    plane.create(node("c", "1"))
    plane.wait_budgets()
    plane.create(critical_deployment("second", "2"))
    wait_for(lambda: surge.size(plane) == surge.floor(plane) == 2, "a second surge")
    controller.kill()
    release.uninstall()
    assert (held(plane), surge.size(plane), surge.floor(plane)) == ([], 1, 1)


def test_the_documented_way_without_helm_leaves_the_class_and_no_hold(plane, release, full):
    full(annotations=LINGERS)
    plane.kubectl("apply", "-k", str(ROOT / "deploy/manifests/live"))
    controller = begin_rescue(plane, release)
    wait_for(lambda: controller_nodes(plane), "a pod to stand for that process")

    plane.kubelet.on_removal = lambda _pod: controller.process.poll() is None and controller.stop()
    follow(plane, "install.md", "kubectl delete -k")
    assert held(plane) == leftovers(plane) == []
    assert_the_class_makes_pods(plane)


@pytest.mark.parametrize(("name", "where"), [("rescheduler", SYSTEM), ("other", SYSTEM), ("rescheduler", "default")])
def test_a_release_leaves_the_class_to_the_next_one(plane, release, name, where):
    release.install()
    uid = plane.get("PriorityClass", GENTLE_CLASS)["metadata"]["uid"]
    release.helm("uninstall", "rescheduler", "--no-hooks")
    assert_the_class_makes_pods(plane)

    place = f"--kubeconfig={plane.kubeconfig}", f"--namespace={where}"
    for step in (("install", name, CHART), ("upgrade", name, CHART), ("uninstall", name)):
        run("helm", *step, *place)
    assert plane.get("PriorityClass", GENTLE_CLASS)["metadata"]["uid"] == uid


def test_a_class_that_no_release_left_is_not_taken_for_ours(plane, release):
    plane.create(priority_class(GENTLE_CLASS, 1_000_000_000))
    with pytest.raises(Refused, match=f'PriorityClass "{GENTLE_CLASS}"'):
        release.install()


def test_every_pod_of_the_chart_is_admitted_at_the_restricted_level(plane):
    plane.create(namespace("strict", {"pod-security.kubernetes.io/enforce": "restricted"}))

    def admission(spec):
        return plane.call("POST", f"{plane.path('Pod', 'strict')}?dryRun=All", manifest("v1", "Pod", "p", spec=spec))

    workloads = of_kind(render(**EVERYTHING), "Deployment", "Job")
    assert [admission(pod_spec(each))[0] for each in workloads] == [201] * 3
    assert all(container(each)["securityContext"]["readOnlyRootFilesystem"] for each in workloads)
    del container(workloads[0])["securityContext"]
    assert "violates PodSecurity" in admission(pod_spec(workloads[0]))[1]["message"]


def test_the_commands_plan_by_a_dry_runs_settings_though_it_writes_nothing(plane, release):
    plane.create(system_node("s1"), system_node("s2"), namespace("ingress"))
    release.install(settings={"criticalNamespaces": ["ingress"]})
    plane.create(deployment("proxy", "9", namespace="ingress", priorityClassName=GENTLE_CLASS))
    plane.wait_unschedulable("proxy")

    answer = ask("status", "--kubeconfig", plane.kubeconfig, "-o", "json")

    assert "settings: the controller's, from the ConfigMap kube-system/rescheduler-settings" in answer.err
    assert (answer.json()["controller"]["mode"], answer.json()["problems"][0]["critical"]) == ("dry_run", True)
