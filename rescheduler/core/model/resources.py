"""Amounts of resources as integers, and what a pod occupies."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import NamedTuple, TypeVar

from rescheduler.core.model.frozen import EMPTY, FrozenMap, shared
from rescheduler.core.model.quantity import format_bytes, format_millicores

CPU, MEMORY, DISK, PODS = "cpu", "memory", "ephemeral-storage", "pods"

Resources = FrozenMap[int]
"""CPU in millicores, the rest in units. A pod's requests always include one of `pods`, and never a zero."""

Exact = Mapping[str, Fraction]
N = TypeVar("N", int, Fraction)
ONE_POD: Resources = FrozenMap({PODS: 1})
_DEVICES = "devices of/"


class ContainerRequests(NamedTuple):
    """An init container's requests, and whether it keeps running as a sidecar."""

    requests: Exact
    sidecar: bool = False


def rounded_up(amounts: Exact) -> Resources:
    """Return exact amounts as `Resources`, rounded up as the scheduler does. Zeros are left out."""
    return as_declared({name: amount for name, amount in amounts.items() if amount > 0})


def as_declared(amounts: Exact) -> Resources:
    """Like `rounded_up`, but with the zeros: to admission, an explicit zero is a value."""
    return shared(FrozenMap({name: ceil(amount * 1000 if name == CPU else amount) for name, amount in amounts.items()}))


def pod_requests(
    containers: Iterable[Exact],
    init_containers: Sequence[ContainerRequests] = (),
    pod_level: Exact = EMPTY,
    overhead: Exact = EMPTY,
) -> Resources:
    """Return what a pod occupies: the most that it needs while running or at any step of start-up, plus overhead.

    Pod-level requests for CPU and memory replace the containers'. Amounts are summed exactly and rounded once.
    """
    total = peak_of(containers, init_containers)
    total |= {name: amount for name, amount in pod_level.items() if name == CPU or _is_memory(name)}
    return rounded_up(_sum(total, overhead) | {PODS: Fraction(1)})


def peak_of(
    containers: Iterable[Mapping[str, N]], init_containers: Iterable[tuple[Mapping[str, N], bool]]
) -> dict[str, N]:
    """Return the most that the containers need at one time. Each init container comes with whether it is a sidecar."""
    sidecars: Mapping[str, N] = {}
    start_up: list[Mapping[str, N]] = []
    for amounts, is_sidecar in init_containers:
        if is_sidecar:
            sidecars = _sum(sidecars, amounts)
        else:
            start_up.append(_sum(sidecars, amounts))
    return largest(_sum(sidecars, *containers), *start_up)


def largest(*amounts: Mapping[str, N]) -> dict[str, N]:
    """Return the largest amount of each resource."""
    return {name: max(each[name] for each in amounts if name in each) for some in amounts for name in some}


def _sum(*amounts: Mapping[str, N]) -> dict[str, N]:
    total: dict[str, N] = {}
    for each in amounts:
        for name, amount in each.items():
            total[name] = total[name] + amount if name in total else amount
    return total


def devices_of(device_class: str) -> str:
    """Return the resource under which a class's devices are counted. It has a space, as no real one does."""
    return f"{_DEVICES}{device_class}"


def is_a_device_count(name: str) -> bool:
    return name.startswith(_DEVICES)


def without_device_counts(requests: Resources) -> Resources:
    if not any(map(is_a_device_count, requests)):
        return requests
    return shared(FrozenMap({name: amount for name, amount in requests.items() if not is_a_device_count(name)}))


def is_extended(name: str) -> bool:
    """True for a resource that a device plug-in or a DRA driver provides, such as `nvidia.com/gpu`."""
    return "/" in name


def _is_memory(name: str) -> bool:
    return name == MEMORY or name.startswith("hugepages-")


@lru_cache(maxsize=256)
def worth(name: str) -> int:
    """Return the weight of one unit of a resource, on one scale for all resources.

    A core is worth 4 GiB of memory or 64 GiB of disk, and a device is worth 16 cores.
    """
    millicore = 64 * 2**30 // 1000
    if name == CPU:
        return millicore
    if _is_memory(name):
        return 16
    return {DISK: 1, PODS: 0}.get(name, 16_000 * millicore)


@lru_cache(maxsize=16_384)
def size_of(requests: Resources) -> int:
    """Return the requests as one number, which is what "largest" and "least room" compare."""
    return sum(amount * worth(name) for name, amount in requests.items())


def format_amount(name: str, amount: int) -> str:
    if name == CPU:
        return format_millicores(amount)
    return format_bytes(amount) if name == DISK or _is_memory(name) else str(amount)


def resource_label(name: str) -> str:
    """Return a resource's name as messages show it."""
    if is_a_device_count(name):
        return f"{name.removeprefix(_DEVICES)} devices"
    return {CPU: "CPU", PODS: "pod slots"}.get(name, name)


def describe_amount(name: str, amount: int) -> str:
    """Return an amount with its resource: `350m CPU`, `2Gi memory`, `1 pod slot`."""
    is_one_thing = amount == 1 and (name == PODS or is_a_device_count(name))
    return f"{format_amount(name, amount)} {resource_label(name).removesuffix('s' * is_one_thing)}"


def describe_requests(requests: Resources) -> str:
    """Return requests as `350m CPU, 2Gi memory`. The pod slot is named only if there is nothing else."""
    return ", ".join(describe_amount(*each) for each in sorted(requests.items()) if each[0] != PODS) or "1 pod slot"
