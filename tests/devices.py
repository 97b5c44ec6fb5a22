"""The objects of DRA for one driver's cards, and a cluster in which pods have their devices already."""

from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.room import plan_for
from rescheduler.snapshots.assembly import snapshot_of
from simulations import objects as o
from simulations.objects import devices as dra

DRA, DRIVER, CLASS = "resource.k8s.io/v1", "gpu.acme.example", "accelerator"
ATTRIBUTES = f"device.attributes['{DRIVER}']"
IS_LARGE = f"device.capacity['{DRIVER}'].memory.isGreaterThan(quantity('32Gi'))"
MISSPELT = f"{ATTRIBUTES}.modle == 'falcon'"
_THEN = "2026-01-01T00:00:00Z"
_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": _THEN}


def device(memory, **attributes):
    return dra.device("", attributes, {"memory": memory})


SMALL, LARGE = device("16Gi", model="sparrow"), device("80Gi", model="falcon")


def device_class(name=CLASS, where=f"device.driver == '{DRIVER}'", **spec):
    return dra.device_class(name, *filter(None, [where]), **spec)


def resource_slice(node, devices, **spec):
    """The devices are called card-0, card-1 and so on."""
    named = [each | {"name": f"card-{index}"} for index, each in enumerate(devices)]
    return dra.resource_slice(f"{node}-cards", named, driver=DRIVER, pool=node, **{"nodeName": node} | spec)


def asking(count=1, where=None, *, of=CLASS, same=None, **more):
    """Return a claim's spec. `where` is a selector, and `same` an attribute that all its devices must have equal."""
    constraints = [{"matchAttribute": f"{DRIVER}/{same}"}] if same else []
    return dra.wanted(dra.option(of, count, *filter(None, [where]), **more), constraints=constraints)


def claim(name, spec=None, namespace="default"):
    return dra.resource_claim(name, spec or asking(), namespace)


def claim_template(name, spec=None, namespace="default"):
    return dra.claim_template(name, spec or asking(), namespace)


def from_template(name):
    """Return the field of a pod's spec that gives it a claim of its own."""
    return {"resourceClaims": [{"name": "cards", "resourceClaimTemplateName": name}]}


def sharing(name):
    """Return the field of a pod's spec that names a claim."""
    return {"resourceClaims": [{"name": "cards", "resourceClaimName": name}]}


class Farm:
    """The objects of a cluster with one DeviceClass. Each keyword is a node of 8 CPUs, with its devices."""

    def __init__(self, **nodes):
        self.items = [device_class(), o.gentle_class(), o.namespace("default"), o.namespace("kube-system")]
        for name, devices in nodes.items():
            self.add(o.node(name, "8"), *([resource_slice(name, devices)] if devices else []))

    def add(self, *items):
        self.items += items
        return self

    def without(self, *kinds):
        self.items = [each for each in self.items if each["kind"] not in kinds]
        return self

    def the(self, kind, name):
        return next(each for each in self.items if (each["kind"], each["metadata"]["name"]) == (kind, name))

    def run(self, app, *places, where=None, cpu="1", **more):
        """Start a ReplicaSet with a pod at each place: `a` is a node, and `a:0,1` adds a claim on two of its cards."""
        cards = places[0].partition(":")[2]
        spec = asking(len(cards.split(",")), where)
        self.add(*([claim_template(app, spec)] if cards else []))
        pods = self._start(app, places, cpu, **(from_template(app) if cards else {}), **more)
        for pod, place in zip(pods, places, strict=True) if cards else ():
            name = f"{pod['metadata']['name']}-cards"
            pod["status"]["resourceClaimStatuses"] = [{"name": "cards", "resourceClaimName": name}]
            self.add(_allocated(claim(name, spec), place, [pod]))
        return self

    def share(self, app, count, place, cpu="1", **more):
        """Start a ReplicaSet whose pods all have the one claim that is named after it."""
        pods = self._start(app, [place] * count, cpu, **sharing(app), **more)
        return self.add(_allocated(claim(app), place, pods))

    def need(self, spec=None, *, name="model", cpu="1", is_tried=True, **more):
        """Add a critical pod that is pending. With a `spec`, it has a claim from a template of its own name."""
        own = from_template(name) if spec else {}
        pod = o.pod(name, cpu, namespace="kube-system", priorityClassName=o.GENTLE_CLASS, **own, **more)
        pod["metadata"]["creationTimestamp"] = _THEN
        pod["status"] = {"phase": "Pending", "conditions": [_UNSCHEDULABLE] if is_tried else []}
        if spec:
            pod["status"]["resourceClaimStatuses"] = [{"name": "cards", "resourceClaimName": f"{name}-cards"}]
            self.add(claim_template(name, spec, "kube-system"), claim(f"{name}-cards", spec, "kube-system"))
        return self.add(pod)

    def plan(self, **policy):
        """Return the plan for the one pending pod."""
        snapshot = snapshot_of(self.items)
        [pod] = snapshot.cluster.pending.values()
        return plan_for(pod, snapshot.cluster, Policy(**policy), snapshot.now)

    def _start(self, app, places, cpu, **more):
        owner = o.replica_set(app, cpu, replicas=len(places), **more)
        owner["metadata"]["uid"] = f"uid-{app}"
        reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": f"uid-{app}"}
        pods = [o.pod(app, cpu, nodeName=place.partition(":")[0], **more) for place in places]
        for index, pod in enumerate(pods):
            identity = {"name": f"{app}-{index}", "uid": f"uid-{app}-{index}"}
            pod["metadata"] |= {**identity, "ownerReferences": [reference | {"controller": True}]}
            pod["status"] = {"phase": "Running"}
        self.add(owner, *pods)
        return pods


def _allocated(claim, place, pods):
    node, _, cards = place.partition(":")
    return dra.allocated(claim, resource_slice(node, []), [f"card-{each}" for each in cards.split(",")], pods)
