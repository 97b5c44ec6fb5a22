"""LimitRanges and RuntimeClasses, which change a pod as it is created.

Only `--add` needs a RuntimeClass: a replacement gets from it what the old pod got.
"""

from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.model.admission import Bounds, LimitRange
from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.resources import as_declared
from rescheduler.schema.kubernetes.fields import NOTHING, Metadata, Quantities, amounts_of, namespace_of
from rescheduler.schema.kubernetes.placement import TolerationJson


class Limit(TypedDict, total=False):
    type: Required[str]
    max: Quantities
    min: Quantities
    default: Quantities
    defaultRequest: Quantities
    maxLimitRequestRatio: Quantities


class Limits(TypedDict, total=False):
    limits: list[Limit]


class LimitRangeJson(TypedDict, total=False):
    metadata: Required[Metadata]
    spec: Limits


def limit_range_of(limit_range: LimitRangeJson) -> LimitRange:
    metadata, entries = limit_range["metadata"], limit_range.get("spec", NOTHING).get("limits", ())
    bounds = tuple(_bounds_of(each) for each in entries if each["type"] in ("Container", "Pod"))
    return LimitRange(namespace_of(metadata), metadata["name"], shared(bounds))


def _bounds_of(entry: Limit) -> Bounds:
    """Return one entry, with the defaults that the API server fills in, which a hand-written file lacks."""
    least, most, is_per_pod = entry.get("min", {}), entry.get("max", {}), entry["type"] == "Pod"
    limits = {} if is_per_pod else most | entry.get("default", {})
    requests = {} if is_per_pod else least | limits | entry.get("defaultRequest", {})
    return Bounds(
        is_per_pod,
        min=as_declared(amounts_of(least)),
        max=as_declared(amounts_of(most)),
        max_ratio=FrozenMap(amounts_of(entry.get("maxLimitRequestRatio"))),
        default_requests=as_declared(amounts_of(requests)),
        default_limits=as_declared(amounts_of(limits)),
    )


def unreadable_limit_range(remains: LimitRangeJson) -> LimitRange:
    return LimitRange(namespace_of(remains["metadata"]), remains["metadata"]["name"], unreadable=True)


class Overhead(TypedDict, total=False):
    podFixed: Quantities


class Scheduling(TypedDict, total=False):
    nodeSelector: dict[str, str]
    tolerations: list[TolerationJson]


class RuntimeClassJson(TypedDict, total=False):
    metadata: Required[Metadata]
    overhead: Overhead
    scheduling: Scheduling
