"""What a pod occupies during an in-place resize, as the scheduler counts it.

There are three figures: what the spec asks for, what the kubelet has allocated, and what it has put into effect. The
largest counts, but not the spec's if the resize is Infeasible.
"""

from collections.abc import Mapping
from functools import partial

from typing_extensions import TypedDict

from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.resources import Exact, Resources, largest, pod_requests
from rescheduler.schema.kubernetes.containers import (
    ContainerJson,
    Containers,
    ContainerStatus,
    Requests,
    all_containers,
    pod_level_requests,
    requests_of,
    total_requests,
)
from rescheduler.schema.kubernetes.fields import NOTHING, Quantities, amounts_of

RESIZE_COUNTS_FROM = 33  # the minor version from which the scheduler counts a resize
BY_TOTALS_FROM = 37  # it compares the pod's three totals, no longer each container's three figures
_Reported = Mapping[str, ContainerStatus]  # by the container's name


class ResizeStatus(TypedDict, total=False):
    """The fields of a pod's status in which the kubelet reports resources."""

    containerStatuses: list[ContainerStatus]
    initContainerStatuses: list[ContainerStatus]
    resources: Requests
    allocatedResources: Quantities


def resized_requests(
    spec: Containers, declared: Resources, status: ResizeStatus, minor_version: int, *, infeasible: bool
) -> Resources:
    """Return what the pod occupies. `declared` is what its spec asks for in all."""
    if minor_version < RESIZE_COUNTS_FROM:
        return declared
    by_totals, own = minor_version >= BY_TOTALS_FROM, pod_level_requests(spec)
    asked = [] if infeasible else [declared]
    totals = _reported_totals(spec, status) if own or by_totals else []
    if by_totals and len(totals) == 2:
        return _largest(*asked, *totals)
    statuses = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
    reported = {each["name"]: each for each in statuses if "resources" in each}
    if all(_agrees(each, reported) for each in all_containers(spec)):
        requests = declared
    elif by_totals:
        figures = (partial(_figure, reported, is_allocation) for is_allocation in (True, False))
        requests = _largest(*asked, *(total_requests(spec, figure) for figure in figures))
    else:
        requests = total_requests(spec, partial(_largest_figure, reported, infeasible))
    if not totals:
        return requests
    of_the_pod = _largest(*asked, *totals)
    return shared(FrozenMap(requests | {name: amount for name, amount in of_the_pod.items() if name in own}))


def _reported_totals(spec: Containers, status: ResizeStatus) -> list[Resources]:
    """Return the kubelet's figures for the pod as a whole, which it reports from 1.36, each plus the overhead."""
    if "resources" not in status:
        return []
    figures = status["resources"].get("requests"), status.get("allocatedResources")
    overhead = amounts_of(spec.get("overhead"))
    return [pod_requests([amounts_of(each)], overhead=overhead) for each in figures if each is not None]


def _figure(reported: _Reported, is_allocation: bool, container: ContainerJson) -> Exact:
    """Return what is allocated to the container, or else what is in effect. The nearest figure stands in for one."""
    status: ContainerStatus = reported.get(container.get("name", ""), NOTHING)
    allocated = status.get("allocatedResources", requests_of(container))
    return amounts_of(allocated if is_allocation else status.get("resources", NOTHING).get("requests", allocated))


def _largest_figure(reported: _Reported, infeasible: bool, container: ContainerJson) -> Exact:
    declared, status = amounts_of(requests_of(container)), reported.get(container.get("name", ""))
    if status is None:
        return declared
    actual = amounts_of(status["resources"].get("requests")), amounts_of(status.get("allocatedResources"))
    return largest(*actual) if infeasible else largest(declared, *actual)


def _largest(*totals: Resources) -> Resources:
    names = sorted({name for each in totals for name in each})
    return shared(FrozenMap({name: max(each.get(name, 0) for each in totals) for name in names}))


def _agrees(container: ContainerJson, reported: _Reported) -> bool:
    """True if the kubelet reports no resources for the container, or the ones that it declares.

    Quantities are compared as text, so that nearly every pod skips the arithmetic.
    """
    status = reported.get(container.get("name", ""))
    if status is None:
        return True
    declared = requests_of(container)
    return declared == status["resources"].get("requests", {}) == status.get("allocatedResources", declared)
