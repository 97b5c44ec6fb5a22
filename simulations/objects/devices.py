"""Dynamic Resource Allocation: slices of devices, their classes, and claims."""

from collections.abc import Iterable, Mapping
from typing import Any

from simulations.objects.base import Json, manifest

GPU_DRIVER, GPU_CLASS = "gpu.example.com", "gpu"
_VERSION = "resource.k8s.io/v1"


def device(name: str, attributes: Json | None = None, capacity: Json | None = None, **fields: Any) -> Json:
    """An attribute or a capacity is either a plain value, or the API's own form."""
    kinds = {int: "int", bool: "bool", str: "string"}
    typed = {key: e if isinstance(e, dict) else {kinds[type(e)]: e} for key, e in (attributes or {}).items()}
    return {"name": name, "attributes": typed, "capacity": amounts(capacity or {}), **fields}


def amounts(values: Mapping[str, object]) -> Json:
    """Capacities or counters."""
    return {name: each if isinstance(each, dict) else {"value": str(each)} for name, each in values.items()}


def resource_slice(
    name: str,
    devices: list[Json],
    *,
    driver: str = GPU_DRIVER,
    pool: str | None = None,
    generation: int = 1,
    slices: int = 1,
    **spec: Any,
) -> Json:
    """`spec` must give its reach, such as `nodeName`. The pool has the slice's name unless it is given one."""
    member = {"name": pool or name, "generation": generation, "resourceSliceCount": slices}
    return manifest(_VERSION, "ResourceSlice", name, spec={"driver": driver, "pool": member, "devices": devices} | spec)


def device_class(name: str = GPU_CLASS, *expressions: str, **spec: Any) -> Json:
    return manifest(_VERSION, "DeviceClass", name, spec={"selectors": _selectors(expressions), **spec})


def option(of_class: str = GPU_CLASS, count: int | None = 1, *expressions: str, **fields: Any) -> Json:
    """One way to meet a request. A count of None asks for all that match."""
    amount = {"allocationMode": "All"} if count is None else {"count": count}
    return {"deviceClassName": of_class, **amount, "selectors": _selectors(expressions), **fields}


def wanted(*requests: Json | list[Json], constraints: Iterable[Json] = ()) -> Json:
    """A claim's spec. Each request is an option or a list of alternatives. They are named r0, r1 and r1/a0."""
    forms = (
        {"exactly": each}
        if isinstance(each, dict)
        else {"firstAvailable": [{"name": f"a{number}", **one} for number, one in enumerate(each)]}
        for each in requests
    )
    named = [{"name": f"r{number}", **form} for number, form in enumerate(forms)]
    return {"devices": {"requests": named, "constraints": list(constraints)}}


def resource_claim(name: str, spec: Json, namespace: str = "default") -> Json:
    return manifest(_VERSION, "ResourceClaim", name, namespace, spec=spec)


def claim_template(name: str, spec: Json, namespace: str = "default") -> Json:
    return manifest(_VERSION, "ResourceClaimTemplate", name, namespace, spec={"spec": spec})


def name_claim(pod: Json, claim: Json) -> None:
    """Give the pod an entry for a claim that exists without it."""
    name = claim["metadata"]["name"]
    pod["spec"].setdefault("resourceClaims", []).append({"name": name, "resourceClaimName": name})


def claim_from(template: Json, pod: Json) -> Json:
    """Give the pod an entry for the template, and return the claim that the claim controller would make of it."""
    entry = template["metadata"]["name"]
    claim = owned_claim(f"{pod['metadata']['name']}-{entry}", template["spec"]["spec"], pod)
    pod["spec"].setdefault("resourceClaims", []).append({"name": entry, "resourceClaimTemplateName": entry})
    made = {"name": entry, "resourceClaimName": claim["metadata"]["name"]}
    pod.setdefault("status", {}).setdefault("resourceClaimStatuses", []).append(made)
    return claim


def owned_claim(name: str, spec: Json, pod: Json) -> Json:
    claim = resource_claim(name, spec, pod["metadata"]["namespace"])
    claim["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "controller": True, **_identity(pod)}]
    return claim


def allocated(claim: Json, source: Json, names: Iterable[str], pods: Iterable[Json], **result: Any) -> Json:
    """Return the claim as the scheduler leaves it: its first request has these devices of the slice `source`."""
    spec, names = source["spec"], list(names)
    pool = {"request": "r0", "driver": spec["driver"], "pool": spec["pool"]["name"]}
    allocation: Json = {"devices": {"results": [{**pool, "device": name, **result} for name in names]}}
    reach = next(e for e in spec["devices"] if e["name"] == names[0]) if "perDeviceNodeSelection" in spec else spec
    if "nodeName" in reach:
        by_name = {"key": "metadata.name", "operator": "In", "values": [reach["nodeName"]]}
        allocation["nodeSelector"] = {"nodeSelectorTerms": [{"matchFields": [by_name]}]}
    elif "nodeSelector" in reach:
        allocation["nodeSelector"] = reach["nodeSelector"]
    holders = [{"resource": "pods", **_identity(pod)} for pod in pods]
    return claim | {"status": {"allocation": allocation, "reservedFor": holders}}


def _selectors(expressions: Iterable[str]) -> list[Json]:
    return [{"cel": {"expression": each}} for each in expressions]


def _identity(pod: Json) -> Json:
    return {key: pod["metadata"][key] for key in ("name", "uid") if key in pod["metadata"]}
