"""Jobs, and what an eviction does to one. A process chooses its own exit code, so any code is taken to be possible."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.model.workloads import Workload
from rescheduler.schema.kubernetes.fields import NOTHING, Condition, timestamp
from rescheduler.schema.kubernetes.label_selectors import LabelSelectorJson, selector_of
from rescheduler.schema.kubernetes.workloads import TemplateJson, WorkloadMetadata, bare_workload, template_of

ENDING_CONDITIONS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
_EVICTED_CONDITIONS = {("DisruptionTarget", "True"), ("Ready", "False"), ("ContainersReady", "False")}
_DEFAULT_BACKOFF_LIMIT = 6
_NO_BACKOFF_LIMIT = 2**31 - 1
_FAILURE_CODES = frozenset(range(1, 256))
_FIRST_BACKOFF, _LONGEST_BACKOFF = 10, 600


class ExitCodes(TypedDict, total=False):
    operator: Required[str]
    values: Required[list[int]]
    containerName: str


class ConditionPattern(TypedDict, total=False):
    type: Required[str]
    status: str


class FailureRule(TypedDict, total=False):
    action: Required[str]
    onExitCodes: ExitCodes
    onPodConditions: list[ConditionPattern]


class FailurePolicy(TypedDict, total=False):
    rules: list[FailureRule]


class JobSpec(TypedDict, total=False):
    selector: LabelSelectorJson
    template: TemplateJson
    parallelism: int
    completions: int
    suspend: bool
    activeDeadlineSeconds: int
    backoffLimit: int
    backoffLimitPerIndex: int
    podFailurePolicy: FailurePolicy
    podReplacementPolicy: str


class Uncounted(TypedDict, total=False):
    failed: list[str]
    succeeded: list[str]


class JobStatus(TypedDict, total=False):
    active: int
    failed: int
    succeeded: int
    terminating: int
    startTime: str
    uncountedTerminatedPods: Uncounted
    conditions: list[Condition]


class JobJson(TypedDict, total=False):
    metadata: Required[WorkloadMetadata]
    spec: JobSpec
    status: JobStatus


def job_of(job: JobJson) -> Workload:
    spec: JobSpec = job.get("spec", NOTHING)
    status: JobStatus = job.get("status", NOTHING)
    bare = replace(bare_workload("batch/v1", "Job", job["metadata"]), surge_obstacle="a Job has no spares")
    for each in status.get("conditions", ()):
        if each["type"] in ENDING_CONDITIONS and each["status"] == "True":
            return replace(bare, replicas=0, ended="failed" if each["type"].startswith("Fail") else "completed")
    rules = spec.get("podFailurePolicy", NOTHING).get("rules", ())
    actions = set(_possible_actions(rules))
    parallelism = spec.get("parallelism", 1)
    return replace(
        bare,
        template=template_of(spec.get("template"), bare.namespace),
        selector=selector_of(spec.get("selector")),
        replicas=0 if spec.get("suspend") else min(parallelism, spec.get("completions", parallelism)),
        wanted_now=_wanted_now(spec, status),
        failures_left=_failures_left(spec, status, actions),
        active=status.get("active", 0),
        failures_per_index=_failures_per_index(spec, actions),
        job_risk=_risk(spec, status),
        expects_disruption=_ignores_disruptions(rules),
        waits_for_exit=_waits_for_exit(spec),
        backoff=min(_FIRST_BACKOFF * 2 ** min(max(status.get("failed", 0), 0), 10), _LONGEST_BACKOFF),
        too_late_to_restart=_half_time(spec, status),
    )


def _wanted_now(spec: JobSpec, status: JobStatus) -> int:
    parallelism, succeeded = spec.get("parallelism", 1), status.get("succeeded", 0)
    left = spec["completions"] - succeeded if "completions" in spec else 0 if succeeded else parallelism
    return 0 if spec.get("suspend") else max(0, min(parallelism, left))


def _half_time(spec: JobSpec, status: JobStatus) -> float:
    if "activeDeadlineSeconds" not in spec or "startTime" not in status:
        return math.inf
    return timestamp(status["startTime"]) + min(spec["activeDeadlineSeconds"], 2**63) / 2


def _possible_actions(rules: Iterable[FailureRule]) -> Iterator[str]:
    """Yield every action that the failure policy could take for an evicted pod. The first rule that matches decides."""
    unmatched = _FAILURE_CODES
    for rule in rules:
        if codes := rule.get("onExitCodes"):
            listed = frozenset(codes["values"])
            matched = unmatched & listed if codes["operator"] == "In" else unmatched - listed
            if matched:
                yield rule["action"]
            if "containerName" not in codes:  # otherwise another container may exit with the same code
                unmatched -= matched
        elif any(
            (each["type"], each.get("status", "True")) in _EVICTED_CONDITIONS
            for each in rule.get("onPodConditions", ())
        ):
            yield rule["action"]
            return
        if not unmatched:
            return
    yield "Count"


def _ignores_disruptions(rules: Iterable[FailureRule]) -> bool:
    patterns = (each for rule in rules if rule["action"] == "Ignore" for each in rule.get("onPodConditions", ()))
    return any((each["type"], each.get("status", "True")) == ("DisruptionTarget", "True") for each in patterns)


def _waits_for_exit(spec: JobSpec) -> bool:
    """True if the Job judges a terminating pod only once it has stopped. Others count it as failed if they see it."""
    return "podFailurePolicy" in spec or spec.get("podReplacementPolicy") == "Failed"


def _risk(spec: JobSpec, status: JobStatus) -> str | None:
    succeeded = status.get("succeeded") or status.get("uncountedTerminatedPods", NOTHING).get("succeeded")
    if "completions" not in spec and succeeded:
        return "its Job makes no more pods, since one has succeeded"
    return None


def _failures_left(spec: JobSpec, status: JobStatus, actions: set[str]) -> int | None:
    """Return how many more evictions the Job survives, or None if there is no limit.

    Of the `actions` that its failure policy may take, the worst counts.
    """
    if actions == {"Ignore"}:
        return None
    if not actions <= {"Ignore", "Count", "FailIndex"}:
        return 0
    limit = spec.get("backoffLimit", _NO_BACKOFF_LIMIT if "backoffLimitPerIndex" in spec else _DEFAULT_BACKOFF_LIMIT)
    if limit >= _NO_BACKOFF_LIMIT:
        return None
    failed: int = status.get("failed", 0) + len(status.get("uncountedTerminatedPods", NOTHING).get("failed", ()))
    if _waits_for_exit(spec):
        failed += status.get("terminating", 0)
    return max(0, limit - failed)


def _failures_per_index(spec: JobSpec, actions: set[str]) -> int | None:
    """Return how many failures each index of the Job survives, or None if there is no such limit."""
    if actions == {"Ignore"}:
        return None
    return 0 if "FailIndex" in actions else spec.get("backoffLimitPerIndex")
