"""What runs in a namespace, and what it asks for today."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from rescheduler.core.model.pods import Role
from rescheduler.core.model.resources import CPU, MEMORY, ContainerRequests, Resources, pod_requests

SIZED = (CPU, MEMORY)
GPU = "nvidia.com/gpu"


class Amounts(NamedTuple):
    """A request and a limit, in millicores, bytes or devices. None: not set."""

    request: int | None = None
    limit: int | None = None


class Bounds(NamedTuple):
    """What LimitRanges allow of one resource, in millicores or bytes. None: no bound."""

    least: int | None = None
    most: int | None = None
    ratio: Fraction | None = None  # of the limit to the request, at most

    def least_request(self, limit: int | None) -> int:
        return max(self.least or 0, ceil(limit / self.ratio) if limit and self.ratio else 0)

    def admits(self, amounts: Amounts) -> bool:
        request, limit = amounts.request or 0, amounts.limit or 0
        return request >= self.least_request(limit) and (self.most is None or max(request, limit) <= self.most)


@dataclass(frozen=True, slots=True)
class LimitRanges:
    """The tightest bounds that a namespace sets on each container and on each pod, by resource."""

    container: Mapping[str, Bounds] = field(default_factory=dict)
    pod: Mapping[str, Bounds] = field(default_factory=dict)


class WorkloadId(NamedTuple):
    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    amounts: Mapping[str, Amounts] = field(default_factory=dict)  # by resource
    role: Role = Role.APP

    def of(self, resource: str) -> Amounts:
        return self.amounts.get(resource, Amounts())


@dataclass(frozen=True, slots=True)
class Scaling:
    """One resource that a HorizontalPodAutoscaler watches."""

    autoscaler: str
    resource: str
    container: str | None = None  # None: the whole pod


@dataclass(frozen=True, slots=True)
class RunningWorkload:
    id: WorkloadId
    containers: tuple[Container, ...]  # of its newest pod
    pods: tuple[str, ...] = ()  # that have not finished
    scalings: tuple[Scaling, ...] = ()
    max_replicas: int = 0  # its autoscaler's
    limit_ranges: LimitRanges = field(default_factory=LimitRanges)  # its namespace's

    def autoscaler_of(self, container: str, resource: str) -> str | None:
        """Return the name of an autoscaler that may scale on this container's resource, if any."""
        # A scrape may label an autoscaler with the exporter's own container, so only a sibling's name rules it out.
        siblings = {each.name for each in self.containers} - {container}
        watching = (each for each in self.scalings if each.resource == resource and each.container not in siblings)
        return next((each.autoscaler for each in watching), None)


def is_guaranteed(containers: tuple[Container, ...]) -> bool:
    """True if a pod with these containers has the Guaranteed QoS class."""
    settings = [each.of(name) for each in containers for name in SIZED]
    return bool(settings) and all(limit and request == limit for request, limit in settings)


def occupied_by(containers: tuple[Container, ...], *, limits: bool = False) -> Resources:
    """Return the requests, or the limits, of a pod with these containers.

    Their order is unknown, so sidecars are taken to start before init containers.
    """

    def exact(container: Container) -> dict[str, Fraction]:
        chosen = {name: container.of(name).limit if limits else container.of(name).request for name in SIZED}
        return {name: Fraction(amount or 0, 1000 if name == CPU else 1) for name, amount in chosen.items()}

    return pod_requests(
        [exact(each) for each in containers if each.role is Role.APP],
        [
            ContainerRequests(exact(each), sidecar=role is Role.SIDECAR)
            for role in (Role.SIDECAR, Role.INIT)
            for each in containers
            if each.role is role
        ],
    )
