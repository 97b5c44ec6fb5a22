"""The fields that all Kubernetes objects have in common, and helpers to read them.

The models in this package are TypedDicts, and validation drops every field that a model does not name. So one model
checks an object, lists the fields that we read, and decides what a snapshot records.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache
from sys import intern
from typing import Annotated, Any, Required

from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from rescheduler.core.model.frozen import EMPTY, FrozenMap, Labels, shared
from rescheduler.core.model.pods import Owner
from rescheduler.core.model.quantity import parse_quantity

Json = dict[str, Any]
DEFAULT_NAMESPACE = "default"
NOTHING: Any = EMPTY  # the default for an absent field that holds a mapping, whatever its model


def _whole_number(value: object) -> object:
    """Convert text such as `5.0` or `1e+09` to an int. Tools that pass numbers through floats write them so."""
    if not isinstance(value, str):
        return value
    number = float(value)
    if not number.is_integer():
        raise ValueError("it should be a whole number")
    return int(number)


def _count_or_percentage(value: object) -> object:
    if isinstance(value, str) and value.endswith("%"):
        return f"{int(value.removesuffix('%'))}%"
    return _whole_number(value)


WholeNumber = Annotated[int, BeforeValidator(_whole_number)]
Quantity = Annotated[str, Field(coerce_numbers_to_str=True)]
Quantities = dict[str, Quantity]
CountOrPercentage = Annotated[int | str, BeforeValidator(_count_or_percentage)]
Name = Annotated[str, Field(min_length=1)]


class Present(TypedDict):
    """A field of which we read only whether it is set."""


class OwnerReference(TypedDict, total=False):
    apiVersion: str
    kind: Required[str]
    name: Required[str]
    uid: str
    controller: bool


class Metadata(TypedDict, total=False):
    name: Required[Name]
    namespace: str
    deletionTimestamp: str


class OwnedMetadata(Metadata, total=False):
    uid: str
    ownerReferences: list[OwnerReference]


class Condition(TypedDict, total=False):
    type: Required[str]
    status: Required[str]
    reason: str
    lastTransitionTime: str


def namespace_of(metadata: Metadata) -> str:
    return intern(metadata.get("namespace") or DEFAULT_NAMESPACE)


def stand_in_uid(kind: str, namespace: str, name: str) -> str:
    """Return a uid for an object that has none, as in a hand-written file.

    An owner reference with no uid gets the same one, so it still finds its owner.
    """
    return f"{kind}/{namespace}/{name}"


def owner_of(metadata: OwnedMetadata, namespace: str) -> Owner | None:
    """Return the owner that is the object's controller, or None if it has none."""
    for reference in metadata.get("ownerReferences", ()):
        if reference.get("controller"):
            return owner_in(reference, namespace)
    return None


def owner_in(reference: OwnerReference, namespace: str) -> Owner:
    kind, name = reference["kind"], reference["name"]
    uid = reference.get("uid") or stand_in_uid(kind, namespace, name)
    return _owner(reference.get("apiVersion", ""), kind, name, uid)


@lru_cache(maxsize=32_768)
def _owner(api_version: str, kind: str, name: str, uid: str) -> Owner:
    return Owner(intern(api_version), intern(kind), name, uid)


def labels_of(labels: Mapping[str, str] | None) -> Labels:
    if not labels:
        return EMPTY
    return shared(FrozenMap({intern(key): intern(value) for key, value in labels.items()}))


def amounts_of(quantities: Mapping[str, str] | None) -> dict[str, Fraction]:
    """Return each quantity as an exact number. Raises ValueError for one that is malformed or negative."""
    amounts = {intern(name): parse_quantity(text) for name, text in sorted((quantities or EMPTY).items())}
    for name, amount in amounts.items():
        if amount < 0:
            raise ValueError(f"the amount of {name} is negative")
    return amounts


def find_condition(conditions: Sequence[Condition], wanted: str) -> Condition | None:
    return next((condition for condition in conditions if condition["type"] == wanted), None)


def is_true(text: str | None) -> bool:
    return text is not None and text.lower() == "true"


def is_false(text: str | None) -> bool:
    return text is not None and text.lower() == "false"


def is_behind(observed_generation: int | None, generation: int | None) -> bool:
    """True if the controller has yet to observe the object's generation. False if either number is absent."""
    return observed_generation is not None and generation is not None and observed_generation < generation


@lru_cache(maxsize=1024)
def timestamp(text: str) -> float:
    """Return an object's timestamp in seconds since the epoch. A time with no zone is UTC, never local time."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as 2026-01-31T12:00:00Z") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
