"""Custom resources shaped like KubeVirt's, OpenShift's and KEDA's, with just enough of a controller for each."""

import itertools
import threading
from contextlib import contextmanager, suppress

from simulations.control_plane import ApiError
from simulations.objects import has_condition, manifest, pod
from simulations.objects.workloads import template
from simulations.waiting import wait_for
from tests.e2e.surge_scene import autoscaler

MACHINE, MACHINES = "VirtualMachineInstance", "VirtualMachineInstanceReplicaSet"
LAUNCHER = {"descheduler.alpha.kubernetes.io/request-evict-only": ""}
MAY_STOP = {"rescheduler.io/evict": "true"}
EVACUATION = 'denied the request: Eviction triggered evacuation of VMI "default/web"'
_serial = itertools.count(1)


def define(plane, api_version, kind, size_path=None, selector_path=None):
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    scale = {"specReplicasPath": size_path, "statusReplicasPath": ".status.replicas"}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"status": {}, "scale": size_path and scale | {"labelSelectorPath": selector_path}},
    }
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [served]}
    name = f"{plural}.{group}"
    plane.create(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec))

    def is_served():
        definition = plane.get("CustomResourceDefinition", name)
        established = definition["status"]["conditions"] and has_condition(definition, "Established")
        with suppress(LookupError):
            listed = [each["name"] for each in plane.call("GET", f"/apis/{api_version}")[1].get("resources", ())]
            return established and plural in listed and plane.call("GET", plane.path(kind, None))[0] == 200

    wait_for(is_served, f"{kind} to be served")


def owned_by(owner, child):
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    child["metadata"]["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
    return child


@contextmanager
def running(plane, reconcile):
    stopped = threading.Event()

    def loop():
        while not stopped.wait(0.1):
            with suppress(ApiError):  # a conflict, or an object that has just gone
                reconcile(plane)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _report(plane, obj, **status):
    if any(obj.get("status", {}).get(key) != value for key, value in status.items()):
        plane.patch(obj["kind"], obj["metadata"]["name"], {"status": status}, subresource="status")


def set_migratable(plane, machine, status):
    _report(plane, machine, conditions=[{"type": "LiveMigratable", "status": status}])


def reconcile_machines(plane):
    """Scales down by removing the oldest machine, which is the worst that an arbitrary choice could do."""
    group = plane.get(MACHINES, "web")
    pods = {each["metadata"]["name"]: each for each in plane.pods("web")}
    machines = sorted(each["metadata"]["name"] for each in plane.items(MACHINE))
    active = [name for name in machines if name in pods]
    kept = active[-group["spec"]["replicas"] :]
    for name in set(machines) - set(kept):
        if name in pods:
            plane.delete("Pod", name)
        plane.delete(MACHINE, name)
    if len(kept) < group["spec"]["replicas"]:
        name, wanted = f"web-{next(_serial):04}", group["spec"]["template"]
        machine = manifest("kubevirt.io/v1", MACHINE, name, "default", spec=wanted["spec"])
        [machine] = plane.create(owned_by(group, machine))
        set_migratable(plane, machine, wanted["migratable"])
        annotations = LAUNCHER | wanted["annotations"]
        launcher = pod(name, "1", labels={"app": "web"}, annotations=annotations, terminationGracePeriodSeconds=1)
        plane.create(owned_by(machine, launcher))
    ready = sum(has_condition(pods[name], "Ready") for name in kept)
    _report(plane, group, replicas=len(kept), readyReplicas=ready, labelSelector="app=web")


def keep_children(kind, child_kind, size_field):
    """For an owner that leaves its pods to one built-in child, `web-1`."""

    def reconcile(plane):
        owner, child = plane.get(kind, "web"), plane.find(child_kind, "web-1")
        replicas = owner["spec"][size_field]
        if child is None:
            version, selector = ("v1", {"app": "web"})
            if child_kind == "ReplicaSet":
                version, selector = "apps/v1", {"matchLabels": selector}
            spec = {"replicas": replicas, "selector": selector, "template": template("web", "1")}
            child = manifest(version, child_kind, "web-1", "default", spec=spec)
            child["metadata"]["annotations"] = {"openshift.io/deployment.phase": "Complete"}
            plane.create(owned_by(owner, child))
            return
        if child["spec"]["replicas"] != replicas:
            plane.patch(child_kind, "web-1", {"spec": {"replicas": replicas}})
        count, available = (child["status"].get(key, 0) for key in ("replicas", "availableReplicas"))
        counts = {"replicas": count, "updatedReplicas": count, "availableReplicas": available}
        _report(plane, owner, observedGeneration=owner["metadata"]["generation"], **counts)

    return reconcile


def aggregated_scale(plane, shape):
    """A DeploymentConfig's `/scale`: of the older shape, blind to the version, and silent on who wrote."""

    def handle(request):
        config = plane.get("DeploymentConfig", "web")
        replicas = config["spec"]["replicas"]
        for step in request.body or ():
            if step["path"] == "/spec/replicas" and step["op"] == "test" and step["value"] != replicas:
                return 422, {"message": "testing value /spec/replicas failed"}
            if step["path"] == "/spec/replicas" and step["op"] == "add":
                config = plane.patch("DeploymentConfig", "web", {"spec": {"replicas": step["value"]}})
        return 200, {
            "apiVersion": shape,
            "kind": "Scale",
            "metadata": {key: config["metadata"][key] for key in ("name", "namespace", "uid", "resourceVersion")},
            "spec": {"replicas": config["spec"]["replicas"]},
            "status": {"replicas": config["status"]["replicas"], "selector": {"app": "web"}},
        }

    return handle


def reconcile_keda(plane):
    scaled, scaler = plane.get("ScaledObject", "web"), plane.find("HorizontalPodAutoscaler", "keda-hpa-web")
    wanted = scaled["spec"].get("minReplicaCount") or 1
    if scaler is None:
        plane.create(owned_by(scaled, autoscaler("keda-hpa-web")))
    elif scaler["spec"]["minReplicas"] != wanted:
        plane.patch("HorizontalPodAutoscaler", "keda-hpa-web", {"spec": {"minReplicas": wanted}})
