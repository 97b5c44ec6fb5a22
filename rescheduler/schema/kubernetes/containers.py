"""What a pod's containers occupy and need: resources, host ports and features of the node."""

from collections.abc import Callable, Iterator, Sequence
from sys import intern
from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.pods import Container, HostPort, Role
from rescheduler.core.model.resources import CPU, MEMORY, ContainerRequests, Exact, Resources, as_declared, pod_requests
from rescheduler.schema.kubernetes.fields import NOTHING, Quantities, amounts_of
from rescheduler.schema.kubernetes.security_contexts import ContainerSecurity

NODE_FEATURES = _RESTART_ALL, _USERS_ON_HOST_NETWORK, _BIND_OPTIONS = (
    "RestartAllContainersOnContainerExits",
    "UserNamespacesHostNetworkSupport",
    "VolumeBindMountOptions",
)


class Requests(TypedDict, total=False):
    requests: Quantities


class Requirements(Requests, total=False):
    limits: Quantities


class Port(TypedDict, total=False):
    containerPort: int
    hostPort: int
    hostIP: str
    protocol: str


class Mount(TypedDict, total=False):
    name: Required[str]
    readOnly: bool
    bindMountOptions: list[str]


class RestartRule(TypedDict, total=False):
    action: str


class ContainerJson(TypedDict, total=False):
    name: str
    securityContext: ContainerSecurity
    resources: Requirements
    ports: list[Port]
    restartPolicy: str
    restartPolicyRules: list[RestartRule]
    volumeMounts: list[Mount]
    volumeDevices: list[Mount]


class Waiting(TypedDict, total=False):
    reason: str


class Terminated(TypedDict, total=False):
    reason: str
    exitCode: int


class ContainerState(TypedDict, total=False):
    waiting: Waiting
    terminated: Terminated


class ContainerStatus(TypedDict, total=False):
    name: Required[str]
    state: ContainerState
    resources: Requests
    allocatedResources: Quantities


class Containers(TypedDict, total=False):
    """The fields of a pod's spec that decide its resources, its host ports and the features that it needs."""

    containers: Required[list[ContainerJson]]
    initContainers: list[ContainerJson]
    resources: Requirements
    overhead: Quantities
    hostNetwork: bool
    hostUsers: bool


def is_sidecar(init_container: ContainerJson) -> bool:
    return init_container.get("restartPolicy") == "Always"


def all_containers(spec: Containers) -> tuple[ContainerJson, ...]:
    return (*spec["containers"], *spec.get("initContainers", ()))


def sidecars(spec: Containers) -> list[ContainerJson]:
    return list(filter(is_sidecar, spec.get("initContainers", ())))


def requests_of(container: ContainerJson) -> dict[str, str]:
    """Return a container's requests, with its limit standing in for a missing request.

    The API server fills in that default on pods, but not on templates.
    """
    resources: Requirements = container.get("resources", NOTHING)
    return {**resources.get("limits", {}), **resources.get("requests", {})}


def pod_level_requests(spec: Containers) -> dict[str, str]:
    """Return the requests in the pod's own `spec.resources`, with limits standing in for missing ones.

    A CPU or memory limit stands in only if no container requests that resource. Huge pages are always requested in
    full.
    """
    resources = spec.get("resources")
    if not resources:
        return {}
    asked = {name for each in all_containers(spec) for name in requests_of(each)}
    limits = resources.get("limits", {})
    defaults = {name: limit for name, limit in limits.items() if name not in asked or name not in (CPU, MEMORY)}
    return defaults | resources.get("requests", {})


def total_requests(spec: Containers, running: Callable[[ContainerJson], Exact]) -> Resources:
    """Return the pod's requests, given what `running` says that each container and sidecar occupies."""
    init_containers = [
        ContainerRequests(running(each) if is_sidecar(each) else amounts_of(requests_of(each)), is_sidecar(each))
        for each in spec.get("initContainers", ())
    ]
    pod_level, overhead = amounts_of(pod_level_requests(spec)), amounts_of(spec.get("overhead"))
    return pod_requests(map(running, spec["containers"]), init_containers, pod_level, overhead)


def declared_requests(spec: Containers) -> Resources:
    """Return the pod's total requests according to its spec, ignoring any resize in progress."""
    return total_requests(spec, lambda container: amounts_of(requests_of(container)))


def declared_limits(spec: Containers) -> Resources:
    """Return the pod's total limits, summed as requests are. Overhead adds only to resources that have a limit."""

    def limits(holder: ContainerJson | Containers) -> Exact:
        return amounts_of(holder.get("resources", NOTHING).get("limits"))

    init_containers = [ContainerRequests(limits(each), is_sidecar(each)) for each in spec.get("initContainers", ())]
    limited = set(limits(spec)).union(*map(limits, all_containers(spec)))
    total = pod_requests(
        map(limits, spec["containers"]), init_containers, limits(spec), amounts_of(spec.get("overhead"))
    )
    return shared(FrozenMap({name: amount for name, amount in total.items() if name in limited}))


def containers_of(spec: Containers) -> tuple[Container, ...]:
    """Return what each container declares. In a hand-written file, one with no name is known by its place."""
    roles = [(each, Role.SIDECAR if is_sidecar(each) else Role.INIT) for each in spec.get("initContainers", ())]
    roles += ((each, Role.APP) for each in spec["containers"])
    return tuple(
        shared(
            Container(
                intern(each.get("name", str(place))),
                as_declared(amounts_of(requests_of(each))),
                as_declared(amounts_of(each.get("resources", NOTHING).get("limits"))),
                role,
            )
        )
        for place, (each, role) in enumerate(roles)
    )


def containers_without(spec: Containers, resource: str) -> int:
    """Return how many containers and sidecars do not request `resource`, or 0 if the pod requests it as a whole."""
    if resource in pod_level_requests(spec):
        return 0
    return sum(resource not in requests_of(container) for container in (*spec["containers"], *sidecars(spec)))


def node_features(spec: Containers) -> frozenset[str]:
    """Return the features that a node must declare for this pod, as the scheduler infers them."""
    everyone = all_containers(spec)
    actions = {rule.get("action") for each in everyone for rule in each.get("restartPolicyRules", ())}
    is_needed = {
        _RESTART_ALL: "RestartAllContainers" in actions,
        _USERS_ON_HOST_NETWORK: spec.get("hostNetwork") and spec.get("hostUsers") is False,
        _BIND_OPTIONS: any(m.get("bindMountOptions") for c in everyone for m in c.get("volumeMounts", ())),
    }
    return shared(frozenset(filter(is_needed.get, is_needed)))


def host_ports(spec: Containers) -> tuple[HostPort, ...]:
    return shared((*_ports(spec, spec["containers"], sidecar=False), *_ports(spec, sidecars(spec), sidecar=True)))


def _ports(spec: Containers, containers: Sequence[ContainerJson], sidecar: bool) -> Iterator[HostPort]:
    for container in containers:
        for port in container.get("ports", ()):
            number = port.get("hostPort") or (port.get("containerPort", 0) if spec.get("hostNetwork") else 0)
            if number > 0:
                yield HostPort(number, intern(port.get("protocol") or "TCP"), port.get("hostIP") or "0.0.0.0", sidecar)
