"""Builds the controller's audit records."""

from collections.abc import Iterable, Mapping

from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Owner, Pod
from rescheduler.core.model.policy import HoldKind
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.plan import Plan
from rescheduler.core.rescue.machine import Rescue
from rescheduler.core.rescue.preemptions import Observed, PreemptedFor
from rescheduler.core.rescue.waits import WaitsFor
from rescheduler.live.audit_log import forecast_record, group_records, name_of, preempted_record, victim_record
from rescheduler.live.node_holds import NodeTaints
from rescheduler.schema.stored.audit import AuditRecord, Record, RunnerUpRecord, VictimRecord


class PlanRecords:
    """Builds the audit records of one plan.

    The pods' workloads are looked up once, at the start: later they may be gone, or the view paused for planning.
    """

    def __init__(self, plan: Plan, cluster: Cluster, rescue_id: str | None, *, dry_run: bool, forecasts: bool) -> None:
        self.plan = plan
        self.hold = HoldKind.SOFT if plan.soft else HoldKind.HARD
        self.chain_of: str | None = None
        self._rescue_id = rescue_id
        self._dry_run = dry_run
        self._forecasts = forecasts
        pods = (plan.pod, *plan.lost)
        self.owners: dict[str, Owner | None] = {pod.uid: cluster.top_owner(pod) for pod in pods}

    def owner_name(self, pod: Pod) -> str | None:
        """Return the pod's workload as `Kind/name`, or None if it has none."""
        return name_of(self.owners[pod.uid])

    def record(
        self, record: Record, outcome: str | None, reason: str | None, victims: Iterable[VictimRecord] | None = None
    ) -> AuditRecord:
        """Build a record of this plan. Without `victims`, it lists all of the plan's victims, with no results."""
        plan, runner_up = self.plan, self.plan.runner_up
        explained = record in (Record.PLANNED, Record.BLOCKED, Record.WAITING)
        if victims is None:
            victims = map(self.victim, (*plan.moves, *plan.later))
        return AuditRecord(
            version=1,
            record=record,
            rescue=self._rescue_id,
            chain_of=self.chain_of,
            dry_run=self._dry_run,
            pod=plan.pod.key,
            pod_uid=plan.pod.uid,
            owner=self.owner_name(plan.pod),
            node=plan.node,
            group=group_records(plan) if explained else None,
            outcome=outcome,
            reason=reason or None,
            no_spare=plan.no_spare,
            goes_down=tuple(plan.goes_down) if explained and plan.lost else None,
            stuck_because=plan.stuck_because or None,
            hold=self.hold if self._rescue_id else None,
            holds=(*plan.holds, *plan.rooms) if self._rescue_id else None,
            victims=tuple(victims),
            preempted=tuple(map(self._preempted, plan.preempted)) if explained and plan.preempted else None,
            runner_up=RunnerUpRecord(
                node=runner_up.node,
                victims=tuple(pod.key for pod in runner_up.victims),
                lost_because=runner_up.lost_because,
            )
            if runner_up and explained
            else None,
            proven=plan.proven if explained else None,
        )

    def victims(self, results: Mapping[str, EvictionResult]) -> list[VictimRecord]:
        """Describe the rescue's own victims, each with its eviction's result where `results` has one for its UID."""
        return [self.victim(victim, results.get(victim.pod.uid)) for victim in self.plan.moves]

    def victim(
        self, victim: Move, result: EvictionResult | None = None, replacement: Pod | None = None
    ) -> VictimRecord:
        described = victim_record(victim, self.owners[victim.pod.uid], result, replacement)
        if self.chain_of:
            return described.model_copy(update={"makes_room_for": self.plan.pod.key})
        return described if self._forecasts else described.model_copy(update={"stranded": None})

    def _preempted(self, preempted: Preempted) -> VictimRecord:
        return forecast_record(preempted, self.owners[preempted.pod.uid])


def waiting(pod: Pod, owner: Owner | None, waits_for: WaitsFor, reason: str, *, dry_run: bool) -> AuditRecord:
    """Build the record of a pod that waits before it is even planned for."""
    return AuditRecord(
        version=1,
        record=Record.WAITING,
        dry_run=dry_run,
        pod=pod.key,
        pod_uid=pod.uid,
        owner=name_of(owner),
        reason=reason,
        waits_for=waits_for,
    )


def preemption(
    observed: Observed, cause: Pod, rescue: Rescue | None, owner: Owner | None, *, dry_run: bool
) -> AuditRecord:
    """Build the record of a real preemption for `cause`: a critical pod, or the pod whose replacement it was for.

    `owner` is the critical pod's workload.
    """
    pod = rescue.plan.pod if rescue else observed.by
    return AuditRecord(
        version=1,
        record=Record.PREEMPTED,
        rescue=rescue.id if rescue else None,
        dry_run=dry_run,
        pod=pod.key,
        pod_uid=pod.uid,
        owner=name_of(owner),
        node=observed.pod.node,
        outcome=PreemptedFor.REPLACEMENT if rescue else PreemptedFor.CRITICAL_POD,
        reason=f"kube-scheduler preempted it for {observed.by.key}",
        preempted=(preempted_record(observed.pod, observed.owner, cause),),
    )


def rejection(rescue: Rescue, pod: Pod, owner: Owner | None, reason: str, message: str) -> AuditRecord:
    """Build the record of a rescued pod that its kubelet refused."""
    return AuditRecord(
        version=1,
        record=Record.REJECTED,
        rescue=rescue.id,
        pod=pod.key,
        pod_uid=pod.uid,
        owner=name_of(owner),
        node=pod.node,
        outcome=reason,
        reason=message or None,
    )


def released(node: NodeTaints, why: str) -> AuditRecord:
    """Build the record of lifting a hold that belonged to no rescue under way."""
    rescue, pod_uid = (node.hold.rescue, node.hold.pod_uid) if node.hold else (None, None)
    return AuditRecord(version=1, record=Record.RELEASED, rescue=rescue, pod_uid=pod_uid, node=node.name, reason=why)
