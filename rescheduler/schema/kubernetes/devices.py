"""ResourceSlices, DeviceClasses, ResourceClaims and their templates, of `resource.k8s.io/v1`."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from sys import intern
from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.model.devices import (
    Allocated,
    Attribute,
    Capacity,
    ClaimTemplate,
    Constraint,
    Device,
    DeviceClaim,
    DeviceClass,
    DeviceSelector,
    Option,
    Reach,
    ResourceSlice,
    Verdict,
    Wanted,
)
from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.nodes import NO_EXECUTE, NO_SCHEDULE
from rescheduler.core.model.quantity import parse_quantity
from rescheduler.schema.kubernetes.containers import Requests
from rescheduler.schema.kubernetes.fields import (
    NOTHING,
    Metadata,
    Quantities,
    Quantity,
    WholeNumber,
    amounts_of,
    namespace_of,
    stand_in_uid,
)
from rescheduler.schema.kubernetes.label_selectors import NodeSelectorJson, node_selector_of
from rescheduler.schema.kubernetes.nodes import TaintJson, taint_of
from rescheduler.schema.kubernetes.placement import TolerationJson, tolerations_of


class AttributeJson(TypedDict, total=False):
    int: WholeNumber
    bool: bool
    string: str
    version: str


class _Range(TypedDict, total=False):
    min: Quantity
    max: Quantity
    step: Quantity


class _RequestPolicy(TypedDict, total=False):
    default: Quantity
    validValues: list[Quantity]
    validRange: _Range


class _Amount(TypedDict, total=False):
    value: Required[Quantity]
    requestPolicy: _RequestPolicy


class _Counters(TypedDict, total=False):
    name: str  # in a slice
    counterSet: str  # in a device
    counters: dict[str, _Amount]


class _Reach(TypedDict, total=False):
    nodeName: str
    nodeSelector: NodeSelectorJson


class DeviceJson(_Reach, TypedDict, total=False):
    name: Required[str]
    attributes: dict[str, AttributeJson]
    capacity: dict[str, _Amount]
    allowMultipleAllocations: bool
    consumesCounters: list[_Counters]
    taints: list[TaintJson]


class _Pool(TypedDict, total=False):
    name: Required[str]
    generation: WholeNumber
    resourceSliceCount: WholeNumber


class _SliceSpec(_Reach, TypedDict, total=False):
    driver: Required[str]
    pool: Required[_Pool]
    perDeviceNodeSelection: bool
    devices: list[DeviceJson]
    sharedCounters: list[_Counters]


class SliceJson(TypedDict):
    metadata: Metadata
    spec: _SliceSpec


class _Expression(TypedDict):
    expression: str


class SelectorJson(TypedDict):
    cel: _Expression


class _ClassSpec(TypedDict, total=False):
    selectors: list[SelectorJson]
    extendedResourceName: str


class ClassJson(TypedDict, total=False):
    metadata: Required[Metadata]
    spec: _ClassSpec


class _OptionJson(TypedDict, total=False):
    name: str
    deviceClassName: Required[str]
    selectors: list[SelectorJson]
    allocationMode: str
    count: WholeNumber
    adminAccess: bool
    tolerations: list[TolerationJson]
    capacity: Requests


class _Request(TypedDict, total=False):
    name: Required[str]
    exactly: _OptionJson
    firstAvailable: list[_OptionJson]


class _Constraint(TypedDict, total=False):
    requests: list[str]
    matchAttribute: str
    distinctAttribute: str


class _Devices(TypedDict, total=False):
    requests: list[_Request]
    constraints: list[_Constraint]


class _ClaimSpec(TypedDict, total=False):
    devices: _Devices


class _Result(TypedDict, total=False):
    request: Required[str]
    driver: Required[str]
    pool: Required[str]
    device: Required[str]
    adminAccess: bool
    shareID: str
    consumedCapacity: Quantities


class _Results(TypedDict, total=False):
    results: list[_Result]


class _Allocation(TypedDict, total=False):
    devices: _Results
    nodeSelector: NodeSelectorJson


class _Consumer(TypedDict, total=False):
    resource: Required[str]
    name: Required[str]
    uid: str


class _ClaimStatus(TypedDict, total=False):
    allocation: _Allocation
    reservedFor: list[_Consumer]


class DeviceClaimJson(TypedDict, total=False):
    metadata: Required[Metadata]
    spec: _ClaimSpec
    status: _ClaimStatus


class _TemplateSpec(TypedDict, total=False):
    spec: _ClaimSpec


class ClaimTemplateJson(TypedDict, total=False):
    metadata: Required[Metadata]
    spec: _TemplateSpec


def evaluate(expression: str, device: Device) -> Verdict:
    """Return whether the device matches the CEL expression. The library is loaded only when first needed."""
    from rescheduler.schema.kubernetes import cel

    return cel.evaluate(expression, device)


def slice_of(item: SliceJson) -> ResourceSlice:
    spec = item["spec"]
    driver, pool, is_by_device = intern(spec["driver"]), spec["pool"], spec.get("perDeviceNodeSelection")
    devices = tuple(_device(each, driver, _reach(each if is_by_device else spec)) for each in spec.get("devices", ()))
    return ResourceSlice(
        item["metadata"]["name"],
        f"{driver}/{pool['name']}",
        devices,
        spec.get("nodeName") or None,
        pool.get("generation", 0),
        pool.get("resourceSliceCount", 1),
        _counters(spec.get("sharedCounters", ())),
    )


def _reach(fields: _Reach) -> Reach:
    return shared(Reach(fields.get("nodeName") or None, node_selector_of(fields.get("nodeSelector"))))


def _device(item: DeviceJson, driver: str, reach: Reach) -> Device:
    attributes = {_qualified(name, driver): _attribute(each) for name, each in item.get("attributes", NOTHING).items()}
    capacity = {name: _capacity(each) for name, each in item.get("capacity", NOTHING).items()}
    taints = (each for each in item.get("taints", ()) if each["effect"] in (NO_SCHEDULE, NO_EXECUTE))
    return Device(
        intern(item["name"]),
        driver,
        reach,
        FrozenMap(attributes),
        shared(FrozenMap(capacity)),
        item.get("allowMultipleAllocations", False),
        _counters(item.get("consumesCounters", ())),
        tuple(map(taint_of, taints)),
    )


def _qualified(name: str, driver: str) -> str:
    """Return an attribute's name with its domain, which is the driver's unless it has one."""
    return intern(name if "/" in name else f"{driver}/{name}")


def _attribute(item: Mapping[str, object]) -> Attribute:
    for kind, value in item.items():
        assert isinstance(value, int | str)
        return shared((kind, value))
    raise ValueError("an attribute has no value of a type that we know")


def _capacity(item: _Amount) -> Capacity:
    policy: _RequestPolicy = item.get("requestPolicy", NOTHING)
    span: _Range = policy.get("validRange", NOTHING)
    texts = policy.get("default"), span.get("min"), span.get("max"), span.get("step")
    default, least, most, step = (None if text is None else parse_quantity(text) for text in texts)
    valid = tuple(map(parse_quantity, policy.get("validValues", ())))
    return Capacity(parse_quantity(item["value"]), default, least, most, step, valid)


def _counters(sets: Iterable[_Counters]) -> FrozenMap[Fraction]:
    found: dict[str, Fraction] = {}
    for each in sets:
        for name, amount in each.get("counters", NOTHING).items():
            key = f"{each.get('counterSet') or each.get('name')}/{name}"
            found[key] = found.get(key, 0) + parse_quantity(amount["value"])
    return shared(FrozenMap(found))


def class_of(item: ClassJson) -> DeviceClass:
    spec: _ClassSpec = item.get("spec", NOTHING)
    return DeviceClass(
        item["metadata"]["name"], _selectors(spec.get("selectors", ())), spec.get("extendedResourceName")
    )


def _selectors(selectors: Iterable[SelectorJson]) -> tuple[DeviceSelector, ...]:
    return tuple(DeviceSelector(intern(each["cel"]["expression"]), evaluate) for each in selectors)


def device_claim_of(item: DeviceClaimJson) -> DeviceClaim:
    metadata, namespace = item["metadata"], namespace_of(item["metadata"])
    status: _ClaimStatus = item.get("status", NOTHING)
    allocation, consumers = status.get("allocation"), status.get("reservedFor", ())
    pods = [each for each in consumers if each["resource"] == "pods"]
    results = None if allocation is None else allocation.get("devices", NOTHING).get("results", ())
    return DeviceClaim(
        namespace,
        metadata["name"],
        _wanted(item.get("spec", NOTHING)),
        None if results is None else tuple(map(_allocated, results)),
        node_selector_of(allocation.get("nodeSelector")) if allocation else None,
        tuple(each.get("uid") or stand_in_uid("Pod", namespace, each["name"]) for each in pods),
        is_pinned=allocation is not None and (not pods or len(pods) < len(consumers)),
        deleting="deletionTimestamp" in metadata,
    )


def unreadable_claim(item: DeviceClaimJson) -> DeviceClaim:
    return DeviceClaim(namespace_of(item["metadata"]), item["metadata"]["name"], Wanted(is_unknown=True))


def _allocated(result: _Result) -> Allocated:
    share = FrozenMap(amounts_of(result.get("consumedCapacity"))) if "shareID" in result else None
    device = f"{result['driver']}/{result['pool']}/{result['device']}"
    return Allocated(device, intern(result["request"]), result.get("adminAccess", False), share)


def claim_template_of(item: ClaimTemplateJson) -> ClaimTemplate:
    metadata = item["metadata"]
    return ClaimTemplate(
        namespace_of(metadata), metadata["name"], _wanted(item.get("spec", NOTHING).get("spec", NOTHING))
    )


def unreadable_template(item: ClaimTemplateJson) -> ClaimTemplate:
    return ClaimTemplate(namespace_of(item["metadata"]), item["metadata"]["name"], Wanted(is_unknown=True))


def _wanted(spec: _ClaimSpec) -> Wanted:
    devices: _Devices = spec.get("devices", NOTHING)
    requests, constraints = [], []
    for request in devices.get("requests", ()):
        alternatives = (_option(f"{request['name']}/{e.get('name')}", e) for e in request.get("firstAvailable", ()))
        requests.append(
            (_option(request["name"], request["exactly"]),) if "exactly" in request else tuple(alternatives)
        )
    for each in devices.get("constraints", ()):
        attribute = each.get("matchAttribute") or each.get("distinctAttribute") or ""
        constraints.append(Constraint(attribute, tuple(each.get("requests", ())), "distinctAttribute" in each))
    if not (all(requests) and all(each.attribute for each in constraints)):
        return Wanted(is_unknown=True)
    return shared(Wanted(tuple(requests), tuple(constraints)))


def _option(name: str, item: _OptionJson) -> Option:
    if (mode := item.get("allocationMode") or "ExactCount") not in ("ExactCount", "All"):
        raise ValueError(f"the allocationMode {mode!r} is neither ExactCount nor All")
    return Option(
        name,
        item["deviceClassName"],
        None if mode == "All" else max(1, item.get("count", 1)),
        _selectors(item.get("selectors", ())),
        item.get("adminAccess", False),
        tolerations_of(item.get("tolerations", ())),
        FrozenMap(amounts_of(item.get("capacity", NOTHING).get("requests"))),
    )
