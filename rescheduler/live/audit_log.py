"""Writes audit records, and describes the pods in them."""

import structlog

from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.model.pods import Owner, Pod
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.plan import Plan
from rescheduler.schema.stored.audit import AUDIT_EVENT, AuditRecord, MemberRecord, VictimRecord

# A logger of its own, so that no --log-level can silence the record of an eviction.
_log = structlog.wrap_logger(None, wrapper_class=structlog.make_filtering_bound_logger("info"))


def write(record: AuditRecord) -> None:
    _log.info(AUDIT_EVENT, **record.model_dump(mode="json", exclude_none=True))


def name_of(owner: Owner | None) -> str | None:
    return f"{owner.kind}/{owner.name}" if owner else None


def victim_record(
    victim: Move, owner: Owner | None, result: EvictionResult | None = None, replacement: Pod | None = None
) -> VictimRecord:
    pod = victim.pod
    return VictimRecord(
        pod=pod.key,
        uid=pod.uid,
        node=pod.node,
        owner=name_of(owner),
        priority=pod.spec.priority,
        budget=victim.budget,
        reason=victim.reason,
        lands_on=victim.lands_on,
        stranded=victim.lands_on is None,
        stranded_because=victim.doubt,
        makes_room_for=victim.makes_room_for.key if victim.makes_room_for else None,
        surge=f"{victim.surge.kind}/{victim.surge.name}" if victim.surge else None,
        restarts=tuple(each.key for each in victim.restarts) or None,
        result=result,
        replacement=replacement.key if replacement else None,
        landed_on=replacement.node if replacement else None,
    )


def group_records(plan: Plan) -> tuple[MemberRecord, ...] | None:
    return tuple(MemberRecord(pod=pod, node=node) for pod, node in plan.group_targets.items()) or None


def preempted_record(pod: Pod, owner: Owner | None, by: Pod) -> VictimRecord:
    return VictimRecord(
        pod=pod.key, uid=pod.uid, node=pod.node, owner=name_of(owner), priority=pod.spec.priority, by=by.original.key
    )


def forecast_record(preempted: Preempted, owner: Owner | None) -> VictimRecord:
    described = preempted_record(preempted.pod, owner, preempted.by)
    return described.model_copy(update={"lands_on": preempted.lands_on, "stranded": preempted.lands_on is None})
