"""Dynamic Resource Allocation (DRA): devices, the classes that select them, and the claims that ask for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple

from rescheduler.core.model.frozen import EMPTY, FrozenMap
from rescheduler.core.model.nodes import Taint, Toleration, tolerates
from rescheduler.core.model.selectors import NodeSelector

BY_CLASS_NAME = "deviceclass.resource.kubernetes.io/"  # every DeviceClass serves an extended resource with this prefix
MOST_IN_A_CLAIM = 32
EXTENDED = ""  # in place of an entry's name: the claim that the scheduler makes for a pod's extended resources

Attribute = tuple[str, int | bool | str]
"""Its type, which is `int`, `bool`, `string` or `version`, and its value."""


@dataclass(frozen=True, slots=True)
class Capacity:
    """How much a device has of one thing, and the policy by which a request for a share of it is rounded up."""

    value: Fraction
    default: Fraction | None = None
    least: Fraction | None = None  # of a valid range, as are the next two
    most: Fraction | None = None
    step: Fraction | None = None
    valid: tuple[Fraction, ...] = ()


@dataclass(frozen=True, slots=True)
class Reach:
    """The nodes from which a device can be used: one by name, those of a selector, or else all."""

    node: str | None = None
    selector: NodeSelector | None = None


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    driver: str
    reach: Reach
    attributes: FrozenMap[Attribute] = EMPTY  # by `domain/id`
    capacity: FrozenMap[Capacity] = EMPTY  # by its name as written
    is_shareable: bool = False  # allowMultipleAllocations
    counters: FrozenMap[Fraction] = EMPTY  # that it consumes, by `set/counter`
    taints: tuple[Taint, ...] = ()
    verdicts: dict[str, "Verdict"] = field(default_factory=dict, compare=False, repr=False)  # by a selector's text


class Match(Enum):
    YES = auto()
    NO = auto()
    ERROR = auto()  # the scheduler then fails the pod, whatever other devices there are
    UNKNOWN = auto()  # we cannot evaluate the expression


class Verdict(NamedTuple):
    match: Match
    error: str = ""


_YES = Verdict(Match.YES)


@dataclass(frozen=True, slots=True)
class DeviceSelector:
    """A CEL expression. The core knows no CEL, so it comes with the function that evaluates it."""

    expression: str
    evaluate: Callable[[str, Device], Verdict] = field(compare=False, repr=False)


def verdict_on(device: Device, selectors: tuple[DeviceSelector, ...]) -> Verdict:
    """Return the first verdict that is not YES. Each selector is evaluated only once for a device."""
    for each in selectors:
        if (verdict := device.verdicts.get(each.expression)) is None:
            verdict = device.verdicts[each.expression] = each.evaluate(each.expression, device)
        if verdict.match is not Match.YES:
            return verdict
    return _YES


@dataclass(frozen=True, slots=True)
class ResourceSlice:
    name: str
    pool: str  # as `driver/pool`
    devices: tuple[Device, ...]
    node: str | None = None  # None: its devices may reach several nodes
    generation: int = 0
    slices_in_pool: int = 1
    counters: FrozenMap[Fraction] = EMPTY  # that its pool's devices share, by `set/counter`


@dataclass(frozen=True, slots=True)
class DeviceClass:
    name: str
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource: str | None = None  # that it serves, on nodes which do not advertise that


@dataclass(frozen=True, slots=True)
class Option:
    """One way to meet a request: `exactly`, or an entry of `firstAvailable`."""

    name: str  # `request`, or `request/subrequest`
    device_class: str
    count: int | None = 1  # None: all that match
    selectors: tuple[DeviceSelector, ...] = ()
    is_admin: bool = False  # it takes busy devices too, and makes none busy
    tolerations: tuple[Toleration, ...] = ()
    capacity: FrozenMap[Fraction] = EMPTY

    def tolerates(self, device: Device) -> bool:
        return not device.taints or all(tolerates(self.tolerations, each) for each in device.taints)


@dataclass(frozen=True, slots=True)
class Constraint:
    """A `matchAttribute`, or with `is_distinct` a `distinctAttribute`."""

    attribute: str
    requests: tuple[str, ...] = ()  # empty: all
    is_distinct: bool = False

    def applies_to(self, option: Option) -> bool:
        return not self.requests or option.name in self.requests or option.name.partition("/")[0] in self.requests


@dataclass(frozen=True, slots=True)
class Wanted:
    """What one claim asks for."""

    requests: tuple[tuple[Option, ...], ...] = ()  # each with its options, in the order of preference
    constraints: tuple[Constraint, ...] = ()
    is_unknown: bool = False  # it has a request or a constraint of a form that we do not know


@dataclass(frozen=True, slots=True)
class Allocated:
    """One device that a claim has."""

    device: str  # as `driver/pool/name`
    request: str
    is_admin: bool = False
    share: FrozenMap[Fraction] | None = None  # None: it has the whole device


@dataclass(frozen=True, slots=True)
class DeviceClaim:
    """A ResourceClaim."""

    namespace: str
    name: str
    wanted: Wanted
    allocated: tuple[Allocated, ...] | None = None
    nodes: NodeSelector | None = None  # from which those can be used. None: any
    holders: tuple[str, ...] = ()  # UIDs of the pods for which it is reserved
    is_pinned: bool = False  # it is allocated, and reserved for no pod or for something else. No eviction frees it
    is_expected: bool = False  # it is allocated only in a forecast
    deleting: bool = False

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class ClaimTemplate:
    """A ResourceClaimTemplate."""

    namespace: str
    name: str
    wanted: Wanted


@dataclass(frozen=True, slots=True)
class ClaimEntry:
    """An entry of a pod's `resourceClaims`. It names a claim, or a template from which one is made for each pod."""

    name: str
    claim: str | None = None
    template: str | None = None
