"""What LimitRanges fill into a new pod, and which pods they refuse."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.admission import Bounds, LimitRange
from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.pods import Container, PodSpec, Role
from rescheduler.core.model.resources import (
    CPU,
    MEMORY,
    Resources,
    describe_amount,
    peak_of,
    resource_label,
)


def with_defaults(spec: PodSpec, namespace: str, cluster: Cluster) -> PodSpec:
    """Return the spec with the requests and limits that the namespace gives to containers which set none."""
    return _with_defaults(spec, _ranges_of(namespace, cluster)) if namespace in cluster.limit_ranges else spec


def limit_range_refusal(spec: PodSpec, namespace: str, cluster: Cluster) -> str | None:
    """Return, as a clause, the LimitRange that refuses a pod of this spec. It must have its defaults."""
    return _refusal(spec, _ranges_of(namespace, cluster)) if namespace in cluster.limit_ranges else None


def _ranges_of(namespace: str, cluster: Cluster) -> tuple[LimitRange, ...]:
    """Return the namespace's LimitRanges by name.

    Where two give a default the API server takes either, and we take the first.
    """
    return tuple(sorted(cluster.limit_ranges.members(namespace), key=lambda each: each.name))


@lru_cache(maxsize=4096)
def _with_defaults(spec: PodSpec, ranges: tuple[LimitRange, ...]) -> PodSpec:
    requests, limits = dict[str, int](), dict[str, int]()
    for bounds in (bounds for each in ranges for bounds in each.bounds):
        requests, limits = bounds.default_requests | requests, bounds.default_limits | limits
    containers = tuple(
        replace(each, requests=FrozenMap(requests | each.requests), limits=FrozenMap(limits | each.limits))
        for each in spec.containers
    )
    return spec if containers == spec.containers else with_containers(spec, containers)


def with_containers(spec: PodSpec, containers: tuple[Container, ...]) -> PodSpec:
    """Return the spec with these containers. Its totals grow by whatever they need beyond its own."""

    def grown(total: Resources, declared: Callable[[Container], Resources]) -> Resources:
        before, after = _peak(spec.containers, declared), _peak(containers, declared)
        growth = {name: amount - before.get(name, 0) for name, amount in after.items()}
        is_fixed = (CPU, MEMORY) if spec.is_sized_whole else ()
        more = {name: total.get(name, 0) + each for name, each in growth.items() if each > 0}
        return shared(FrozenMap(total | more | {name: total[name] for name in is_fixed if name in total}))

    def without(name: str, before: int) -> int:
        return min(before, sum(name not in each.requests for each in containers if each.role is not Role.INIT))

    return shared(
        replace(
            spec,
            containers=containers,
            requests=grown(spec.requests, _requests),
            limits=grown(spec.limits, _limits),
            unset_cpu=without(CPU, spec.unset_cpu),
            unset_memory=without(MEMORY, spec.unset_memory),
        )
    )


@lru_cache(maxsize=4096)
def _refusal(spec: PodSpec, ranges: tuple[LimitRange, ...]) -> str | None:
    for limit_range in ranges:
        key = f"{limit_range.namespace}/{limit_range.name}"
        if limit_range.unreadable:
            return f"the LimitRange {key} cannot be read"
        for bounds in limit_range.bounds:
            for subject, requests, limits in _subjects(spec, bounds):
                for breach in _breaches(bounds, subject, requests, limits):
                    return f"the LimitRange {key} {breach}"
    return None


def _subjects(spec: PodSpec, bounds: Bounds) -> Iterator[tuple[str, Mapping[str, int], Mapping[str, int]]]:
    if not bounds.is_per_pod:
        yield from (("a container", each.requests, each.limits) for each in spec.containers)
    elif spec.is_sized_whole:
        yield "the pod", spec.requests, spec.limits
    else:
        yield "the pod", _peak(spec.containers, _requests), _peak(spec.containers, _limits)


def _breaches(bounds: Bounds, subject: str, requests: Mapping[str, int], limits: Mapping[str, int]) -> Iterator[str]:
    for name, limit in bounds.default_limits.items():
        if limits.get(name) == limit < requests.get(name, 0):
            yield f"gives {subject} a default limit of {describe_amount(name, limit)}, which is below its request"
    for name, least in bounds.min.items():
        if name not in requests or min(requests[name], limits.get(name, least)) < least:
            yield f"requires {subject} to request at least {describe_amount(name, least)}"
    for name, most in bounds.max.items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > most:
            yield f"requires {subject} to have a limit of at most {describe_amount(name, most)}"
    for name, ratio in bounds.max_ratio.items():
        if not 0 < limits.get(name, 0) <= ratio * requests.get(name, 0):
            bound = f"at most {float(ratio):g} times its request"
            yield f"requires {subject} to have a {resource_label(name)} limit of {bound}"


def _peak(containers: Sequence[Container], declared: Callable[[Container], Resources]) -> dict[str, int]:
    apps = (declared(each) for each in containers if each.role is Role.APP)
    return peak_of(
        apps, ((declared(each), each.role is Role.SIDECAR) for each in containers if each.role is not Role.APP)
    )


def _requests(container: Container) -> Resources:
    return container.requests


def _limits(container: Container) -> Resources:
    return container.limits
