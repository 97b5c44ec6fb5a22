"""Which of a node's devices could serve each request, whether they are free or not."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.devices import Offered, Pools
from rescheduler.core.model.devices import (
    MOST_IN_A_CLAIM,
    Capacity,
    Constraint,
    DeviceClass,
    Match,
    Option,
    Wanted,
    verdict_on,
)
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.scheduler.devices.needs import Flaw

SKIPS_UNSOUND_POOLS_SINCE = 35
ALL_AS_A_FALLBACK_SINCE = 36  # before, the scheduler takes one device and goes on with the first alternative
UNDECIDED = "undecided"  # the cause of a flaw that is ours: the scheduler may well place the pod


class Choice(NamedTuple):
    """One option of a request, with the devices that match it."""

    option: Option
    needed: int
    devices: list[Offered]


class Survey(NamedTuple):
    claims: list[tuple[Wanted, list[list[Choice]]]]  # each with the choices of each of its requests
    pools: Pools
    flaw: Flaw | None = None  # on which the scheduler fails the pod, if it looks at this node

    @property
    def choices(self) -> list[Choice]:
        return [choice for _, requests in self.claims for choices in requests for choice in choices]

    @property
    def is_intricate(self) -> bool:
        """True if a device that matches is a partition, or can be shared."""
        return any(
            each.device.counters or each.device.is_shareable for choice in self.choices for each in choice.devices
        )

    @property
    def is_plain(self) -> bool:
        """True if there is one way to one request, and it is met by counting whole devices."""
        return len(self.choices) == 1 and not (any(each.constraints for each, _ in self.claims) or self.is_intricate)


class _Flawed(Exception):
    def __init__(self, cause: str, summary: str, detail: str) -> None:
        self.flaw = Flaw(cause, summary, detail)


def survey(claims: Sequence[Wanted], pools: Pools, cluster: Cluster) -> Survey:
    """Return the devices that match each request, or the flaw on which the scheduler would fail the pod.

    A selector is tried on busy devices too, since an eviction would make the scheduler try it there.
    """
    try:
        found = [
            (each, [[_choice(o, pools, cluster) for o in options] for options in each.requests]) for each in claims
        ]
        for wanted, requests in found:
            _check_requests_for_all(wanted, requests, cluster.minor_version)
            if sum(min(choice.needed for choice in choices) for choices in requests) > MOST_IN_A_CLAIM:
                raise _Flawed("invalid_claim", "claim too large", f"a claim asks for over {MOST_IN_A_CLAIM} devices")
        if pools.counters and _may_lose_counters(found):
            raise _Flawed(UNDECIDED, "partitions that the scheduler may miscount", "it may pass over one that is free")
    except _Flawed as error:
        return Survey([], pools, error.flaw)
    return Survey(found, pools)


def _check_requests_for_all(wanted: Wanted, requests: list[list[Choice]], minor_version: int) -> None:
    """Raise `_Flawed` if a request for all devices can break a constraint, or is a fallback that is mishandled.

    The scheduler does not backtrack from such a request. It fails the pod.
    """
    for index, choices in enumerate(requests):
        for choice in (each for each in choices if each.option.count is None and each.devices):
            if choice is not choices[0] and minor_version < ALL_AS_A_FALLBACK_SINCE:
                raise _Flawed(UNDECIDED, "a fallback to all devices", "this release of the scheduler mishandles that")
            earlier = [each for before in requests[:index] for each in before]
            for each in wanted.constraints:
                if each.applies_to(choice.option) and _may_break(each, choice, earlier):
                    detail = f"a request for all devices can break its constraint on {each.attribute}"
                    raise _Flawed("invalid_claim", "devices that break a constraint", detail)


def _may_break(constraint: Constraint, choice: Choice, earlier: list[Choice]) -> bool:
    """True if these devices do not meet the constraint together, or beside one that an earlier request may take."""
    own = [each.device.attributes.get(constraint.attribute) for each in choice.devices]
    devices = (e.device for each in earlier if constraint.applies_to(each.option) for e in each.devices)
    others = {each.attributes.get(constraint.attribute) for each in devices} - {None}
    return None in own or len({*own, *others}) != (len(own) + len(others) if constraint.is_distinct else 1)


def _may_lose_counters(claims: list[tuple[Wanted, list[list[Choice]]]]) -> bool:
    """True if the scheduler may pass over a partition, for a taint or a constraint, that overlaps one it could take.

    It then keeps the first one's counters spent for the rest of its search, whose order is partly random.
    """
    passed_over, usable = set[tuple[str, str]](), set[tuple[str, str]]()
    for wanted, requests in claims:
        pairs = [(choice.option, each) for choices in requests for choice in choices for each in choice.devices]
        selective = [each for each in wanted.constraints if each.is_distinct or not _all_match(each, pairs)]
        for option, offered in pairs:
            counters = {(offered.counters_in, name) for name in offered.device.counters}
            (usable if option.tolerates(offered.device) else passed_over).update(counters)
            if any(each.applies_to(option) for each in selective):
                passed_over |= counters
    return bool(passed_over & usable)


def _all_match(constraint: Constraint, pairs: list[tuple[Option, Offered]]) -> bool:
    values = {e.device.attributes.get(constraint.attribute) for option, e in pairs if constraint.applies_to(option)}
    return len(values) == 1 and None not in values


def _choice(option: Option, pools: Pools, cluster: Cluster) -> Choice:
    is_recent = cluster.minor_version >= SKIPS_UNSOUND_POOLS_SINCE
    is_lenient = is_recent and option.count is not None
    incomplete = pools.incomplete - pools.spread if is_recent else pools.incomplete
    if unsound := set() if is_lenient else pools.invalid | (incomplete if option.count is None else set()):
        state = "has a device's name twice" if pools.invalid else "lacks some of its slices"
        raise _Flawed("invalid_pool", "unsound pool of devices", f"the pool {min(pools.invalid or unsound)} {state}")
    skipped = pools.invalid | incomplete if is_lenient else ()
    selectors, devices = (*cluster.all(DeviceClass)[option.device_class].selectors, *option.selectors), []
    for each in (each for each in pools.devices if each.pool not in skipped):
        match, error = verdict_on(each.device, selectors)
        if match is Match.ERROR:
            raise _Flawed("selector_error", "a device selector fails", f"a selector fails on {each.key} ({error})")
        if match is Match.UNKNOWN:
            raise _Flawed(UNDECIDED, "a device selector that we cannot evaluate", error)
        if match is Match.YES and _is_large_enough(option, each):
            devices.append(each)
    return Choice(option, len(devices) if option.count is None else option.count, devices)


def _is_large_enough(option: Option, offered: Offered) -> bool:
    return not (option.capacity or offered.device.is_shareable) or share_of(option, offered) is not None


def share_of(option: Option, offered: Offered) -> FrozenMap[Fraction] | None:
    """Return what the request takes of each of the device's capacities, or None if the device can never give that."""
    capacities = offered.device.capacity
    if not option.capacity.keys() <= capacities.keys():
        return None
    taken = FrozenMap({name: _rounded_up(option.capacity.get(name), each) for name, each in capacities.items()})
    return taken if all(_is_valid(taken[name], each) for name, each in capacities.items()) else None


def _rounded_up(asked: Fraction | None, capacity: Capacity) -> Fraction:
    if asked is None:
        return capacity.value if capacity.default is None else capacity.default
    if capacity.least is None:
        return next((each for each in capacity.valid if asked <= each), asked)
    if asked < capacity.least or not capacity.step:
        return max(asked, capacity.least)
    return capacity.least + capacity.step * ceil((asked - capacity.least) / capacity.step)


def _is_valid(taken: Fraction, capacity: Capacity) -> bool:
    is_within = (capacity.most is None or taken <= capacity.most) and (not capacity.valid or taken in capacity.valid)
    return taken <= capacity.value and (is_within or taken == capacity.default)
