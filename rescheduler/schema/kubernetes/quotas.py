"""ResourceQuotas."""

from collections.abc import Mapping
from fractions import Fraction
from math import floor
from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.resources import CPU, DISK, MEMORY, PODS
from rescheduler.core.model.workloads import Quota
from rescheduler.schema.kubernetes.fields import (
    NOTHING,
    Metadata,
    Quantities,
    amounts_of,
    namespace_of,
)
from rescheduler.schema.kubernetes.label_selectors import requirement_of, selector_with

_KNOWN_SCOPES = ("PriorityClass", "Terminating", "NotTerminating", "BestEffort", "NotBestEffort")


class Scope(TypedDict, total=False):
    scopeName: Required[str]
    operator: Required[str]
    values: list[str]


class ScopeSelector(TypedDict, total=False):
    matchExpressions: list[Scope]


class QuotaSpec(TypedDict, total=False):
    hard: Quantities
    scopes: list[str]
    scopeSelector: ScopeSelector


class QuotaStatus(TypedDict, total=False):
    hard: Quantities
    used: Quantities


class QuotaJson(TypedDict, total=False):
    metadata: Required[Metadata]
    spec: QuotaSpec
    status: QuotaStatus


def quota_of(quota: QuotaJson) -> Quota:
    """Return what the quota has left. A scope that we do not know is taken to cover every pod."""
    spec: QuotaSpec = quota.get("spec", NOTHING)
    status: QuotaStatus = quota.get("status", NOTHING)
    scopes: list[Scope] = [{"scopeName": name, "operator": "Exists"} for name in spec.get("scopes", ())]
    scopes += spec.get("scopeSelector", NOTHING).get("matchExpressions", ())
    required = {
        requirement_of({"key": scope["scopeName"], "operator": scope["operator"], "values": scope.get("values", [])})
        for scope in scopes
        if scope["scopeName"] in _KNOWN_SCOPES
    }
    used = amounts_of(status.get("used"))
    left = {name: hard - used.get(name, 0) for name, hard in amounts_of(status.get("hard") or spec.get("hard")).items()}
    return Quota(
        namespace_of(quota["metadata"]),
        quota["metadata"]["name"],
        left=_least(left, {name: requested_resource(name) for name in left}),
        limits_left=_least(left, {name: name.removeprefix("limits.") for name in left if name.startswith("limits.")}),
        scope=selector_with(required) if required else None,
    )


def requested_resource(entry: str) -> str | None:
    """Return the pod resource whose requests this quota entry limits, or None if it limits something else."""
    if entry in (PODS, "count/pods"):
        return PODS
    if entry in (CPU, MEMORY, DISK) or entry.startswith("hugepages-"):
        return entry
    return entry.removeprefix("requests.") if entry.startswith("requests.") and entry != "requests.storage" else None


def _least(left: Mapping[str, Fraction], resources: Mapping[str, str | None]) -> FrozenMap[int]:
    """Return the least that is left of each resource. Two entries, such as `cpu` and `requests.cpu`, can limit one."""
    least: dict[str, int] = {}
    for entry, resource in resources.items():
        if resource is not None:
            amount = floor(left[entry] * (1000 if resource == CPU else 1))
            least[resource] = min(amount, least.get(resource, amount))
    return FrozenMap(least)


def unreadable_quota(remains: QuotaJson) -> Quota:
    """Return a stand-in that admits no pod, not even a replacement."""
    return Quota(namespace_of(remains["metadata"]), remains["metadata"]["name"], FrozenMap({PODS: -1}))
