"""The audit record: one log line for each decision.

The logger adds `time`, `level` and `"event": "audit"`. Each line stands alone, because logs are cut short and leaders
change. Fields that do not apply are left out, and later releases may add more under the same version.
"""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from rescheduler.schema.stored.base import Stored

AUDIT_EVENT = "audit"


class Record(StrEnum):
    """The kind of an audit record."""

    BLOCKED = "blocked"  # no plan, or a brake: `outcome` says which
    WAITING = "waiting"  # nothing to evict for now: `waits_for` says why
    PLANNED = "planned"  # a rescue begins; in a dry run, it would
    ADOPTED = "adopted"  # a new leader carries a rescue on
    EVICTING = "evicting"  # the intent, for one victim, logged before the request is sent
    EVICTION = "eviction"  # what came of that request
    FINISHED = "finished"  # the holds are lifted: `outcome` says how the rescue ended
    LANDING = "landing"  # where one victim's replacement went
    PREEMPTED = "preempted"  # kube-scheduler preempted a pod, for a critical pod or for a replacement
    REJECTED = "rejected"  # a rescued pod was bound, and its kubelet refused it
    RELEASED = "released"  # a hold that no rescue owned was lifted


class VictimRecord(Stored):
    pod: str  # namespace/name
    uid: str
    node: str | None = None
    owner: str | None = None  # Kind/name of its workload, in the victim's namespace
    priority: int = 0
    budget: str | None = None  # namespace/name
    reason: str | None = None
    lands_on: str | None = None  # the forecast
    stranded: bool | None = None  # the forecast; absent when an adopted rescue has none
    stranded_because: str | None = None  # the forecast, where that is more than lack of room
    by: str | None = None  # of a preempted pod: the critical pod, or the victim whose replacement, takes its room
    makes_room_for: str | None = Field(None, alias="for")  # in a chain: the victim or replacement that gets its room
    surge: str | None = None  # Kind/name of the workload that is scaled up first
    restarts: tuple[str, ...] | None = None  # the rest of its group, which may go down with it
    result: str | None = None  # an EvictionResult, once its eviction was sent
    replacement: str | None = None  # in a landing record, namespace/name
    landed_on: str | None = None  # in a landing record


class MemberRecord(Stored):
    pod: str  # namespace/name
    node: str


class RunnerUpRecord(Stored):
    """The next best node, with its victims and why it lost."""

    node: str
    victims: tuple[str, ...]
    lost_because: str


class AuditRecord(Stored):
    version: Literal[1]
    record: Record
    rescue: str | None = None
    dry_run: bool = False
    drain: bool | None = None  # `rescue` is the id of a drain or, if there is a `pod`, of a run of `make-room`
    chain_of: str | None = None  # `rescue` is the id of a link in the chain of this rescue, and `pod` is a replacement
    pod: str | None = None  # the critical pod, as namespace/name; a released hold may have lost it
    pod_uid: str | None = None
    owner: str | None = None  # Kind/name of the critical pod's workload
    node: str | None = None
    group: tuple[MemberRecord, ...] | None = None  # of a group's plan: each pod to place
    outcome: str | None = None
    """Depends on `record`. For planned and waiting it is the plan's Outcome; for blocked, a Blocker or a Brake; for
    eviction, an EvictionResult; for finished, an Ending; for landing, a Fate; for preempted, a PreemptedFor; and for
    rejected, the kubelet's reason."""
    reason: str | None = None
    no_spare: str | None = None  # of a blocked pod: why no spare gets a victim past its budget
    waits_for: str | None = None  # a WaitsFor
    stuck_because: str | None = None
    hold: str | None = None  # a HoldKind
    holds: tuple[str, ...] | None = None
    victims: tuple[VictimRecord, ...] = ()
    preempted: tuple[VictimRecord, ...] | None = None  # in a plan the forecast, and in a `preempted` record the fact
    goes_down: tuple[str, ...] | None = None  # of a plan: workloads, as `Kind namespace/name`
    runner_up: RunnerUpRecord | None = None
    proven: bool | None = None
