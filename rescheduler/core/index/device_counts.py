"""Counts devices as a resource, so that whatever reasons about amounts sees them as it sees `nvidia.com/gpu`.

A node has as many of a class as match it, and a pod requests what its own claims ask for by count. A pod that exceeds
what is left cannot fit, but one within it may still not: the filter for devices has the last word.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

from rescheduler.core.index.devices import Offered, Pools
from rescheduler.core.model.devices import BY_CLASS_NAME, ClaimTemplate, DeviceClaim, DeviceClass, Match, verdict_on
from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Pod, PodSpec
from rescheduler.core.model.resources import Resources, devices_of, without_device_counts

UNCOUNTABLE = 10_000  # stands for devices that pods share, or that other nodes can use too
BY_CLASS_NAME_SINCE = 36  # by default
_WITH_THE_GATE_SINCE = 35


def extended_resources(classes: Iterable[DeviceClass], minor_version: int) -> dict[str, DeviceClass]:
    """Return the class that serves each extended resource. A class that names one shows that the feature is on."""
    classes = sorted(classes, key=lambda each: each.name, reverse=True)
    named = {each.extended_resource: each for each in classes if each.extended_resource}
    by_class_name = minor_version >= (_WITH_THE_GATE_SINCE if named else BY_CLASS_NAME_SINCE)
    return {f"{BY_CLASS_NAME}{each.name}": each for each in classes} | named if by_class_name else named


def counted_node(node: Node, pools: Pools, classes: Iterable[DeviceClass], served: Mapping[str, DeviceClass]) -> Node:
    """Return the node with its devices in `allocatable`, by class and under each extended resource that it lacks."""
    own = {name: amount for name, amount in node.allocatable.items() if name not in node.by_dra}
    by_class = {each.name: count for each in classes if (count := _count_of(each, pools.devices))}
    counts = {devices_of(name): count for name, count in by_class.items()}
    counts |= {name: by_class[each.name] for name, each in served.items() if each.name in by_class and name not in own}
    return replace(node, allocatable=shared(FrozenMap(own | counts)), by_dra=shared(frozenset(counts)))


def _count_of(device_class: DeviceClass, devices: Iterable[Offered]) -> int:
    matching = [each.device for each in devices if _may_be_of(device_class, each)]
    return UNCOUNTABLE if any(each.is_shareable or not each.reach.node for each in matching) else len(matching)


def _may_be_of(device_class: DeviceClass | None, offered: Offered) -> bool:
    return device_class is not None and verdict_on(offered.device, device_class.selectors).match is not Match.NO


def counted_pod(
    pod: Pod,
    claims: Mapping[str, DeviceClaim],
    templates: Mapping[str, ClaimTemplate],
    classes: Mapping[str, DeviceClass],
    pools: Pools | None,
) -> Pod:
    """Return the pod with the devices of its own claims in its requests. `pools` are those of its node, if it has one.

    A device that it has, and that its node no longer counts, is not counted for the pod either.
    """
    counts, present = Counter[str](), {each.key: each for each in pools.devices} if pools else {}
    for entry in (each for each in pod.spec.device_claims if each.template):
        claim = claims.get(f"{pod.namespace}/{pod.made_claims.get(entry.name)}")
        if (source := claim or templates.get(f"{pod.namespace}/{entry.template}")) is None:
            continue
        for option in (options[0] for options in source.wanted.requests if len(options) == 1):
            count, of = 0 if option.is_admin else option.count or 0, classes.get(option.device_class)
            if pools and claim and claim.allocated is not None:
                devices = (present.get(each.device) for each in claim.allocated if each.request == option.name)
                count = min(count, sum(each is not None and _may_be_of(of, each) for each in devices))
            counts[devices_of(option.device_class)] += count
    added = FrozenMap(+counts)
    spec, resized = _with_counts(pod.spec, added), pod.resized and _plus(pod.resized, added)
    return pod if spec is pod.spec and resized == pod.resized else replace(pod, spec=spec, resized=resized)


def _with_counts(spec: PodSpec, counts: Resources) -> PodSpec:
    requests = _plus(spec.requests, counts)
    return spec if requests == spec.requests else _with_requests(spec, requests)


@lru_cache(maxsize=4096)
def _with_requests(spec: PodSpec, requests: Resources) -> PodSpec:
    return shared(replace(spec, requests=requests))


@lru_cache(maxsize=4096)
def _plus(requests: Resources, counts: Resources) -> Resources:
    return shared(FrozenMap(without_device_counts(requests) | counts))
