"""Where a pod's claims can be allocated, in the corners that the comparison with the real scheduler showed."""

import pytest

from rescheduler.core.model.devices import BY_CLASS_NAME, DeviceClaim
from rescheduler.core.scheduler.filters.dynamic_resources import flaw_in_devices
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.unmodelled import unmodelled_need
from simulations import objects
from simulations.agreement.comparison import cluster_of
from simulations.objects.devices import (
    allocated,
    amounts,
    device,
    device_class,
    name_claim,
    option,
    resource_claim,
    resource_slice,
    wanted,
)

GPU, ROOT = "example.com/gpu", "example.com/root"
SAME_ROOT = [{"matchAttribute": ROOT}]
HOT = [{"key": "hot", "effect": "NoSchedule"}]
NO_VERDICT = "no verdict"


def asking(spec, *others, version=34, requests=None):
    """Return a pod with this claim, and a cluster of the nodes a and b, the class gpu, and what `others` add."""
    pod, claims = objects.pod("asker", requests=requests), [resource_claim("own", spec)] if spec else []
    pod["metadata"]["uid"] = "asker"
    for claim in claims:
        name_claim(pod, claim)
    cluster = cluster_of([objects.node("a"), objects.node("b"), device_class(), *others, *claims, pod], version)
    return cluster.pods["asker"], cluster


def verdict(*arguments, **keywords):
    """Return the nodes where it fits, or the cause of its flaw."""
    pod, cluster = asking(*arguments, **keywords)
    if unmodelled_need(pod, cluster):
        return NO_VERDICT
    if flaw := flaw_in_devices(pod, cluster):
        return flaw.cause
    return [each.name for each in cluster.nodes.by_name(Fit(pod, cluster).nodes())]


def on(node, *devices, name=None, **spec):
    return resource_slice(name or node, list(devices), nodeName=node, **spec)


def busy(source, name, **result):
    return allocated(resource_claim(f"has-{name}", wanted(option())), source, [name], [], **result)


def gpus(*roots):
    return [device(f"gpu-{number}", {ROOT: root} if root else {}) for number, root in enumerate(roots)]


def board(*cores):
    return [{"name": "board", "counters": amounts(dict.fromkeys(cores, 1))}]


def part(name, *cores, root="x", **fields):
    consumes = [{"counterSet": "board", "counters": amounts(dict.fromkeys(cores, 1))}]
    return device(name, {ROOT: root}, consumesCounters=consumes, **fields)


@pytest.mark.parametrize(
    ("roots", "expected"), [(("x", "x"), ["a", "b"]), (("x", "y"), "invalid_claim"), ((None,), "invalid_claim")]
)
def test_all_devices_that_break_a_constraint_on_one_node_fail_the_pod_on_every_node(roots, expected):
    spec = wanted(option(count=None), constraints=SAME_ROOT)
    assert verdict(spec, on("a", *gpus("x")), on("b", *gpus(*roots))) == expected


def test_so_do_all_devices_that_may_differ_from_an_earlier_requests_but_not_from_a_later_ones():
    devices = on("a", *(device(f"gpu-{n}", {ROOT: root, "index": n}) for n, root in enumerate("yxx")))
    one, last = option(), option("gpu", None, "device.attributes['gpu.example.com'].index == 2")
    assert verdict(wanted(one, last, constraints=SAME_ROOT), devices) == "invalid_claim"
    assert verdict(wanted(last, one, constraints=SAME_ROOT), devices) == ["a"]


@pytest.mark.parametrize(("version", "expected"), [(35, NO_VERDICT), (36, ["a"])])
def test_all_devices_as_a_fallback_work_only_from_1_36(version, expected):
    spec = wanted([option(count=3), option(count=None)])
    assert verdict(spec, on("a", *gpus("x", "x")), version=version) == expected


def test_all_devices_are_those_with_enough_of_a_share_left():
    source = on("a", *(device(name, capacity={"rate": 10}, allowMultipleAllocations=True) for name in "xy"))
    x, y = (busy(source, name, shareID=name, consumedCapacity={"rate": "8"}) for name in "xy")
    spec = wanted(option(count=None, capacity={"requests": {"rate": "3"}}))
    assert verdict(spec, source, x) == ["a"]
    assert verdict(spec, source, x, y) == []


def test_a_partition_that_only_another_node_reaches_spends_the_counters_too():
    parts = [part("for-a", "core", nodeName="a"), part("for-b", "core", nodeName="b")]
    source = resource_slice("rack", parts, perDeviceNodeSelection=True, sharedCounters=board("core"))
    pod, cluster = asking(wanted(option()), source, busy(source, "for-b"))
    assert not Fit(pod, cluster).nodes()
    cluster.remove(DeviceClaim, "default/has-for-b")
    assert Fit(pod, cluster).nodes() == cluster.nodes.everyone


def test_two_slices_of_a_pool_each_have_their_own_counters_of_the_same_name():
    x, y = (on("a", part(e, "core"), name=e, pool="a", slices=2, sharedCounters=board("core")) for e in "xy")
    assert verdict(wanted(option()), x, y, busy(x, "x")) == ["a"]


def test_counters_in_a_slice_of_their_own_serve_the_whole_pool():
    counters = on("a", name="counters", pool="a", slices=2, sharedCounters=board("core"))
    source = on("a", part("x", "core"), part("y", "core"), slices=2)
    assert verdict(wanted(option()), counters, source, version=35) == ["a"]
    assert verdict(wanted(option()), counters, source, busy(source, "x"), version=35) == []


@pytest.mark.parametrize(("version", "expected"), [(34, "invalid_pool"), (35, ["a", "b"])])
def test_from_1_35_a_pool_is_complete_with_its_slices_for_other_nodes(version, expected):
    slices = (on(node, device(node), pool="rack", slices=2) for node in "ab")
    assert verdict(wanted(option(count=None)), *slices, version=version) == expected


@pytest.mark.parametrize(
    ("first", "spec", "expected"),
    [
        (part("first", "left", taints=HOT), wanted(option()), NO_VERDICT),
        (part("first", "right", taints=HOT), wanted(option()), ["a"]),
        (part("first", "left", taints=HOT), wanted(option(tolerations=[{"operator": "Exists"}])), ["a"]),
        (part("first", "right", root="y"), wanted(option(count=2), constraints=SAME_ROOT), NO_VERDICT),
        (part("first", "right"), wanted(option(count=2), constraints=SAME_ROOT), ["a"]),
    ],
)
def test_there_is_no_verdict_where_a_partition_that_is_passed_over_may_keep_its_counters(first, spec, expected):
    assert verdict(spec, on("a", first, part("second", "left"), sharedCounters=board("left", "right"))) == expected


@pytest.mark.parametrize(("version", "expected"), [(34, NO_VERDICT), (35, ["a"])])
def test_a_class_serves_the_resource_of_its_own_name_from_1_35(version, expected):
    others = device_class(extendedResourceName=GPU), on("a", *gpus("x"))
    assert verdict(None, *others, version=version, requests={f"{BY_CLASS_NAME}gpu": "1"}) == expected


@pytest.mark.parametrize(("version", "expected"), [(34, ["b"]), (35, ["a", "b"])])
def test_in_1_34_a_pod_with_a_claim_needs_devices_for_its_extended_resource_even_beside_a_plug_in(version, expected):
    others = device_class(extendedResourceName=GPU), objects.node("a", resources={GPU: "1"})
    slices = on("a", *gpus("x")), on("b", *gpus("x", "x"))
    assert verdict(wanted(option()), *others, *slices, version=version, requests={GPU: "1"}) == expected


def test_a_selector_can_add_a_whole_number_to_a_quantity():
    selector = "device.capacity['gpu.example.com'].memory.add(2).sub(1) == quantity('1025')"
    slices = on("a", device("x", capacity={"memory": "1Ki"})), on("b", device("x", capacity={"memory": "1k"}))
    assert verdict(wanted(option("gpu", 1, selector)), *slices) == ["a"]


def test_a_selector_that_fails_only_on_a_busy_device_is_a_flaw_since_an_eviction_would_show_it():
    source, spec = on("b", *gpus(None)), wanted(option("gpu", 1, "device.attributes['example.com'].root == 'x'"))
    assert verdict(spec, on("a", *gpus("x")), source, busy(source, "gpu-0")) == "selector_error"
