"""Why a controller could not create a pod. A ReplicaSet has a condition for it, and other kinds only an Event."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Required

from pydantic import BeforeValidator
from typing_extensions import TypedDict

from rescheduler.schema.kubernetes.fields import Json, Metadata, timestamp

FAILED_CREATE = "FailedCreate"
_EVENT_LIFE = 1500  # a controller tries again within 1,000 s, and a repeated Event is let through every 300 s
_PREAMBLE = re.compile(r'^(Error creating: |create Pod .* failed error: )?([Pp]ods? "[^"]*" is (forbidden|invalid): )?')
_LONGEST_MESSAGE = 400


class FailureCondition(TypedDict):
    reason: str
    message: str


def only_with_reason(*reasons: str) -> BeforeValidator:
    """Return a validator that keeps those of an object's conditions that are in force with one of these reasons."""

    def only(conditions: object) -> list[object]:
        every = conditions if isinstance(conditions, list) else []
        failures = (each for each in every if isinstance(each, dict) and each.get("reason") in reasons)
        holding = (each for each in failures if (each.get("type"), each.get("status")) != ("ReplicaFailure", "False"))
        return [
            each if isinstance(each.get("message"), str) else each | {"message": each["reason"]} for each in holding
        ]

    return BeforeValidator(only)


Failures = Annotated[list[FailureCondition], only_with_reason(FAILED_CREATE, "ReplicaSetCreateError")]
"""Those of a workload's conditions that say that it cannot create its pods or its ReplicaSet."""


class Involved(TypedDict, total=False):
    uid: str


class EventJson(TypedDict, total=False):
    metadata: Required[Metadata]
    involvedObject: Required[Involved]
    reason: Required[str]
    message: Required[str]
    lastTimestamp: str


def failure_in(conditions: Iterable[FailureCondition]) -> str | None:
    return next((shortened(each["message"]) for each in conditions), None)


def recent_failures(events: Iterable[Json], now: float) -> dict[str, str]:
    """Return the message of each workload's latest Event, by the workload's uid, unless that is too old to hold."""
    recent = (each for each in events if "message" in each and now < _time_of(each) + _EVENT_LIFE)
    return {each["involvedObject"].get("uid", ""): shortened(each["message"]) for each in sorted(recent, key=_time_of)}


def _time_of(event: Json) -> float:
    with suppress(ValueError):
        return timestamp(event.get("lastTimestamp", ""))
    return math.inf


def shortened(message: str) -> str:
    """Return the API server's refusal without the name of the pod, which may be random."""
    return _PREAMBLE.sub("", message)[:_LONGEST_MESSAGE]
