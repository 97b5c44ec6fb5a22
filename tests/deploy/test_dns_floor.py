"""The DNS recipe of docs/install.md, run from the page itself."""

from simulations.objects import deployment, node
from simulations.waiting import wait_for
from tests.deploy.chart import SYSTEM, container
from tests.deploy.pages import follow
from tests.e2e.rescue_scene import fill

SERVED = "k8s-app=kube-dns"  # the selector of the Service, and of kubeadm's Deployment


def serving(plane):
    pods = plane.items("Pod", SYSTEM, labels=SERVED, fields="status.phase=Running")
    return sorted(pod["spec"]["priorityClassName"] for pod in pods if "deletionTimestamp" not in pod["metadata"])


def test_the_floor_needs_no_rescheduler_and_the_rest_is_rescued(plane, run_rescheduler):
    floor, extra = ["system-cluster-critical"] * 2, ["rescheduler-critical"] * 3
    labels = dict([SERVED.split("=")])
    selector = {"selector": {"matchLabels": labels}}
    coredns = deployment(
        "coredns", "1", replicas=2, namespace=SYSTEM, labels=labels, spec=selector, priorityClassName=floor[0]
    )
    web = deployment("web", "1", replicas=6)
    fill(plane, {"a": [coredns], "b": [web], "c": [web], "d": [web]})

    follow(plane, "install.md", "coredns-extra")
    plane.wait_unschedulable("coredns", 3)
    assert (serving(plane), plane.removed) == (floor, [])

    # The floor's node is lost on a full cluster, with no rescheduler running.
    plane.delete("Node", "a")
    for pod in plane.items("Pod", fields="spec.nodeName=a"):
        plane.delete("Pod", pod["metadata"]["name"], SYSTEM, grace=0)
    wait_for(lambda: serving(plane)[-2:] == floor, "the scheduler to preempt for the floor")

    run_rescheduler()
    wait_for(lambda: serving(plane) == extra + floor, "the other replicas to be rescued")

    plane.create(node("new", "4"))
    plane.kubectl("-n", SYSTEM, "set", "image", "deployment/coredns", "main=newer")
    follow(plane, "install.md", "coredns-extra")
    assert container(plane.get("Deployment", "coredns-extra", SYSTEM))["image"] == "newer"
    for name in ("coredns", "coredns-extra"):
        plane.kubectl("-n", SYSTEM, "rollout", "status", f"deployment/{name}", "--timeout=60s")
    assert serving(plane) == extra + floor
