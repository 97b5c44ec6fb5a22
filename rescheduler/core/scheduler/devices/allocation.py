"""Allocates devices on one node as the scheduler does: depth first, in their order, and the first solution wins."""

from collections import Counter
from collections.abc import Callable, Collection
from fractions import Fraction

from rescheduler.core.index.devices import Offered
from rescheduler.core.model.devices import MOST_IN_A_CLAIM, Allocated, Attribute, DeviceClaim, Option, Wanted
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.scheduler.devices.survey import Choice, Survey, share_of

_MOST_TRIES = 5_000  # of a device, on one node. The scheduler gives up after ten seconds

ClaimsOn = Callable[[str], Collection[DeviceClaim]]
"""Returns the claims that have a device, by its key."""


class TooHard(Exception):
    """The search ran out of tries."""


def allocate(survey: Survey, claims_on: ClaimsOn, *, may_repeat: bool) -> list[list[Allocated]] | None:
    """Return the devices of each claim, or None if they cannot all be had. Raises `TooHard`.

    With `may_repeat`, one request may take several shares of the same device.
    """
    if len(survey.claims) == 1 and survey.is_plain:
        return _first_free(survey.choices[0], claims_on)
    search = _Search(survey, claims_on, may_repeat)
    return [[each for _, _, each in taken] for taken in search.taken] if search.request(0, 0) else None


def _first_free(choice: Choice, claims_on: ClaimsOn) -> list[list[Allocated]] | None:
    """Allocate a single request for whole devices, which is the commonest and needs no search."""
    option, needed, devices = choice
    free = [e.key for e in devices if option.tolerates(e.device) and (option.is_admin or not claims_on(e.key))]
    return (
        [[Allocated(key, option.name, option.is_admin) for key in free[:needed]]] if 0 < needed <= len(free) else None
    )


class _Search:
    def __init__(self, survey: Survey, claims_on: ClaimsOn, may_repeat: bool) -> None:
        self.taken: list[list[tuple[Option, Offered, Allocated]]] = [[] for _ in survey.claims]
        self._claims, self._may_repeat, self._tries = survey.claims, may_repeat, 0
        self._busy: set[str] = set()  # the keys of the devices that other claims have whole
        self._ours = Counter[str]()  # and of those that these have
        self._shares = Counter[str]()  # how many each device has
        self._used: dict[tuple[str, str], Fraction] = {}  # by a device's key and a capacity's name
        self._counters = {key: dict(each) for key, each in survey.pools.counters.items()}  # what is left
        for offered in (*survey.pools.devices, *survey.pools.beyond):
            for claim in claims_on(offered.key):
                for each in (e for e in claim.allocated or () if e.device == offered.key and not e.is_admin):
                    self._count(offered, each, 1, self._is_taken(offered.key))
                    self._busy |= {offered.key} if each.share is None else set()
        self._used_by_others = dict(self._used)

    def request(self, claim: int, index: int) -> bool:
        """Allocate this request of this claim, and all that follow it."""
        if claim == len(self._claims):
            return True
        requests = self._claims[claim][1]
        if index == len(requests):
            return self.request(claim + 1, 0)
        choices = (each if each.option.count else self._with_room(each) for each in requests[index])
        fitting = (each for each in choices if 0 < each.needed <= MOST_IN_A_CLAIM - len(self.taken[claim]))
        return any(self._devices(claim, index, each, self._open_to(each, claim), each.needed) for each in fitting)

    def _with_room(self, choice: Choice) -> Choice:
        """Return a request for all devices without the shareable ones whose capacity other pods have spent."""

        def has_room(offered: Offered) -> bool:
            share, used = share_of(choice.option, offered) or EMPTY, self._used_by_others
            capacities = offered.device.capacity.items()
            return all(used.get((offered.key, name), 0) + share[name] <= each.value for name, each in capacities)

        devices = [each for each in choice.devices if not each.device.is_shareable or has_room(each)]
        return Choice(choice.option, len(devices), devices)

    def _open_to(self, choice: Choice, claim: int) -> list[Offered]:
        option = choice.option
        if option.is_admin:
            own = {offered.key for _, offered, each in self.taken[claim] if each.share is None}
            devices = (each for each in choice.devices if each.key not in own)
        else:
            devices = (each for each in choice.devices if each.key not in self._busy and not self._ours[each.key])
        return [each for each in devices if option.tolerates(each.device)]

    def _devices(self, claim: int, index: int, choice: Choice, devices: list[Offered], left: int) -> bool:
        """Take so many more of these devices for the request, and go on."""
        if not left:
            return self.request(claim, index + 1)
        option, taken = choice.option, self.taken[claim]
        repeats = self._may_repeat and option.count is not None and any(each.device.is_shareable for each in devices)
        for position, offered in enumerate(devices if repeats else devices[: max(0, len(devices) - left + 1)]):
            self._tries += 1
            if self._tries > _MOST_TRIES:
                raise TooHard
            share = share_of(option, offered) if offered.device.is_shareable else None
            if not _meets(self._claims[claim][0], option, offered, taken):
                continue
            each, was_taken = Allocated(offered.key, option.name, option.is_admin, share), self._is_taken(offered.key)
            was_taken &= share is not None
            self._count(offered, each, 1, was_taken)
            self._ours[offered.key] += share is None
            taken.append((option, offered, each))
            rest = devices[position + (not (repeats and share is not None)) :]
            if self._is_within_limits(offered) and self._devices(claim, index, choice, rest, left - 1):
                return True
            taken.pop()
            self._ours[offered.key] -= share is None
            self._count(offered, each, -1, was_taken)
        return False

    def _is_taken(self, key: str) -> bool:
        return key in self._busy or self._shares[key] > 0

    def _count(self, offered: Offered, allocated: Allocated, sign: int, was_taken: bool) -> None:
        """Add or take back one allocation. A device draws on its counters once, however many shares it has."""
        if allocated.share is not None:
            self._shares[offered.key] += sign
            for name, amount in allocated.share.items():
                self._used[offered.key, name] = self._used.get((offered.key, name), 0) + sign * amount
        for name, amount in () if was_taken else offered.device.counters.items():
            if name in (left := self._counters.get(offered.counters_in, {})):
                left[name] -= sign * amount

    def _is_within_limits(self, offered: Offered) -> bool:
        device = offered.device
        if device.counters and any(left < 0 for left in self._counters.get(offered.counters_in, {}).values()):
            return False
        capacities = device.capacity.items() if device.is_shareable else ()
        return all(self._used.get((offered.key, name), 0) <= each.value for name, each in capacities)


def _meets(wanted: Wanted, option: Option, offered: Offered, taken: list[tuple[Option, Offered, Allocated]]) -> bool:
    """True if the device meets the claim's constraints, beside the devices that the claim has so far."""
    for constraint in (each for each in wanted.constraints if each.applies_to(option)):
        value: Attribute | None = offered.device.attributes.get(constraint.attribute)
        others = {e.device.attributes[constraint.attribute] for o, e, _ in taken if constraint.applies_to(o)}
        if value is None or (value in others if constraint.is_distinct else others - {value}):
            return False
    return True
