"""Anonymizes the objects of DRA.

A selector's text can name anything, and an attribute can be a serial number. So each selector is replaced by one that
reads a new attribute, in which each device has the verdict of the original. Other attributes go, unless a constraint
compares them.
"""

from collections.abc import Callable, Iterator
from typing import Any

from rescheduler.core.model.devices import DeviceSelector, Match, ResourceSlice, verdict_on
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.devices import evaluate
from rescheduler.schema.kubernetes.fields import Json

_DOMAIN = "selectors.rescheduler.io"
_CONSTRAINTS = ("matchAttribute", "distinctAttribute")
_AMOUNTS = ("capacity", "counters", "consumedCapacity")  # maps whose keys are names, and whose values are kept
_AS_IN_ANY_KIND = ("metadata", "nodeSelector", "taints", "tolerations")


class DeviceAnonymizer:
    """Replaces the names in the objects of DRA, in three passes.

    `note` collects the selectors and constraints. A first pass of `rewritten` finds the selectors that we cannot
    evaluate, and only the results of a second are right.
    """

    def __init__(self, rewrite: Callable[[str, Any], Any]) -> None:
        """`rewrite` returns the stand-in for the value of a field with the given name."""
        self._rewrite = rewrite
        self._selectors: dict[str, int] = {}
        self._compared: set[str] = set()
        self._undecided: set[str] = set()

    def note(self, item: Json) -> None:
        for field, value in _fields_in(item):
            if field == "expression":
                self._selectors.setdefault(value, len(self._selectors))
            elif field in _CONSTRAINTS:
                self._compared.add(value)

    def rewritten(self, item: Json) -> Json:
        found: Json = self._value("", item)
        is_slice = item["kind"] == kinds.RESOURCE_SLICE.name
        if is_slice and isinstance(parsed := kinds.RESOURCE_SLICE.parse(item).value, ResourceSlice):
            for device, written in zip(parsed.devices, found["spec"].get("devices", ()), strict=True):
                compared = {name: each for name, each in device.attributes.items() if name in self._compared}
                written["attributes"] = {
                    self._name(name): {"string": self._name(f"{kind} {str(value).encode().hex()}")}
                    for name, (kind, value) in compared.items()
                }
                for expression, number in self._selectors.items():
                    match, _ = verdict_on(device, (DeviceSelector(expression, evaluate),))
                    if match is Match.UNKNOWN:
                        self._undecided.add(expression)
                    elif match is not Match.ERROR:
                        written["attributes"][f"{_DOMAIN}/s{number}"] = {"bool": match is Match.YES}
        return found

    def _value(self, field: str, value: Any) -> Any:
        if field == "expression":
            reading = f"device.attributes['{_DOMAIN}'].s{self._selectors[value]}"
            return "undecided()" if value in self._undecided else reading
        if field == "extendedResourceName":  # as it is renamed in a pod's requests
            return next(iter(self._rewrite("requests", {value: ""})))
        if field == "attributes":
            return {}
        if field == "allocationMode" or (field, value) == ("resource", "pods"):
            return value
        if field in _AS_IN_ANY_KIND or not isinstance(value, dict | list):
            return self._rewrite(field, value)
        if isinstance(value, list):
            return [self._value(field, each) for each in value]
        if field in _AMOUNTS:
            return self._amounts(value)
        return {key: self._value(key, each) for key, each in value.items()}

    def _amounts(self, by_name: Json) -> Json:
        """Return the amounts under new names. A claim has them under `requests`, which may also name a device's."""
        if isinstance(requests := by_name.get("requests"), dict) and "value" not in requests:
            return {"requests": self._amounts(requests)}
        return {self._name(name): amount for name, amount in by_name.items()}

    def _name(self, name: str) -> str:
        return str(self._rewrite("name", name))


def _fields_in(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield every text in the value, with the name of its field."""
    if isinstance(value, list):
        yield from (pair for each in value for pair in _fields_in(each))
    elif isinstance(value, dict):
        for field, each in value.items():
            yield from [(field, each)] if isinstance(each, str) else _fields_in(each)
