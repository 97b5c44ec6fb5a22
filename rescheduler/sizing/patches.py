"""A workload's changes as a strategic merge patch, which touches nothing but the resources that it names."""

import re
from typing import Any

from rescheduler.core.model.pods import Role
from rescheduler.core.model.quantity import format_millicores
from rescheduler.core.model.resources import CPU
from rescheduler.sizing.advice import ContainerAdvice, WorkloadAdvice
from rescheduler.sizing.inventory import WorkloadId
from rescheduler.sizing.rules import MEBIBYTE

_TEMPLATE = ("spec", "template", "spec")
# Only kinds whose controller replaces its pods when the template changes.
_POD_SPEC_PATHS = {
    "Deployment": _TEMPLATE,
    "StatefulSet": _TEMPLATE,
    "DaemonSet": _TEMPLATE,
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
}
_OBJECT_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?")


def why_no_patch(workload: WorkloadId) -> str | None:
    if workload.kind not in _POD_SPEC_PATHS:
        return f"no patch is written for the kind {workload.kind}; make the change where it is defined"
    if not (_OBJECT_NAME.fullmatch(workload.name) and _OBJECT_NAME.fullmatch(workload.namespace)):
        return "no patch is written, because no Kubernetes object can have this name"
    return None


def patch_for(advice: WorkloadAdvice) -> dict[str, Any] | None:
    if not advice.has_changes or why_no_patch(advice.workload.id):
        return None
    patch: dict[str, Any] = {}
    for each in advice.containers:
        if each.changes:
            key = "initContainers" if each.container.role is Role.SIDECAR else "containers"
            patch.setdefault(key, []).append({"name": each.container.name, "resources": _resources(each)})
    for key in reversed(_POD_SPEC_PATHS[advice.workload.id.kind]):
        patch = {key: patch}
    return patch


def quantity(resource: str, amount: int) -> str:
    """Format millicores or bytes as an exact Kubernetes quantity, unlike the rounded forms in reports."""
    if resource == CPU:
        return format_millicores(amount)
    return str(amount) if amount % MEBIBYTE else f"{amount // MEBIBYTE}Mi"


def _resources(advice: ContainerAdvice) -> dict[str, dict[str, str]]:
    """Return the requests, and only those limits that change.

    A pod's limit may be a LimitRange's default, or older than the template's. Repeating it would add or lower one.
    """
    resources: dict[str, dict[str, str]] = {}
    for name, change in advice.changes.items():
        limit = None if change.limit == advice.container.of(name).limit else change.limit
        for key, amount in (("requests", change.request), ("limits", limit)):
            if amount is not None:
                resources.setdefault(key, {})[name] = quantity(name, amount)
    return resources
