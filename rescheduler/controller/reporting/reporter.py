"""Reports each decision in three ways: an audit record, Events and metrics. An unchanged one is not repeated."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field

import structlog

from rescheduler.controller.reporting import audit_records
from rescheduler.controller.reporting.audit_records import PlanRecords
from rescheduler.controller.reporting.events import Events
from rescheduler.core.eviction.missing_pods import Shortfall
from rescheduler.core.eviction.refusals import Lack
from rescheduler.core.execution.replacements import Fate
from rescheduler.core.execution.replies import EvictionResult, Reply
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Outcome, Plan
from rescheduler.core.rescue.landings import Landing
from rescheduler.core.rescue.machine import Ending, Phase, Rescue
from rescheduler.core.rescue.preemptions import Observed, PreemptedFor
from rescheduler.core.rescue.waits import WaitsFor
from rescheduler.live import audit_log
from rescheduler.live.ledger_store import LedgerStore
from rescheduler.live.node_holds import NodeTaints
from rescheduler.live.view import View
from rescheduler.schema.stored.audit import AuditRecord, Record
from rescheduler.schema.stored.ledger import LEDGER_KEY, STATE_NAME
from rescheduler.telemetry.metrics import Metrics

_EVENT_LIFETIME = 3000.0  # the API server drops an Event after an hour, and the pod may be stuck for longer
_MOST_REFUSALS = 100

log = structlog.get_logger()


@dataclass(slots=True)
class _LastReported:
    """What was last said about one stuck pod."""

    decision: Hashable = None
    when: float = 0.0
    refusals: dict[Hashable, str] = field(default_factory=dict)  # why a plan was refused before it harmed anyone


@dataclass(slots=True)
class _RescueReport:
    """How far one rescue has been reported."""

    records: PlanRecords
    withheld: AuditRecord | None = None  # the plan's record, while it may only repeat a plan that was refused
    announced: bool = False  # its opening Events have been sent


def _plan_key(plan: Plan) -> Hashable:
    """Return a value that is equal for plans with the same outcome, node and victims."""
    return plan.outcome, plan.node, tuple(victim.pod.uid for victim in plan.moves)


class Reporter:
    def __init__(
        self, view: View, events: Events, metrics: Metrics, clock: Callable[[], float], *, dry_run: bool
    ) -> None:
        self.events = events
        self.metrics = metrics
        self._view = view
        self._clock = clock
        self._dry_run = dry_run
        self._last_reported: dict[str, _LastReported] = {}  # by the pod's UID
        self._reports: dict[str, _RescueReport] = {}  # by the rescue's id
        self._ledger_problem = ""
        self._told_of_refusal = False
        self._lacking_pods: set[str] = set()  # workloads' UIDs
        self._kept_out: set[tuple[str, str]] = set()  # DaemonSets' UIDs, and nodes

    def keep_only(self, is_stuck: Callable[[str], bool], is_followed: Callable[[str], bool]) -> None:
        """Forget pods (by UID) that are no longer stuck, and rescues (by id) that are no longer followed."""
        self._last_reported = {uid: last for uid, last in self._last_reported.items() if is_stuck(uid)}
        self._reports = {key: report for key, report in self._reports.items() if is_followed(key)}

    def owner_name(self, rescue: Rescue, pod: Pod) -> str | None:
        return self._reports[rescue.id].records.owner_name(pod)

    def blocked(self, plan: Plan, cause: str, reason: str) -> None:
        """Report that nobody is evicted for this pod. The Event is repeated before it would expire."""
        last, now = self._last_reported.setdefault(plan.pod.uid, _LastReported()), self._clock()
        is_new = self._decided(plan, (cause, plan.no_spare), Record.BLOCKED, cause, reason)
        if is_new or now > last.when + _EVENT_LIFETIME:
            last.when = now
            self.events.blocked(plan.pod, reason)

    def waiting(self, plan: Plan, waits_for: WaitsFor, reason: str) -> None:
        """Report what the pod's plan waits for."""
        if self._decided(plan, (waits_for, plan.outcome), Record.WAITING, plan.outcome, reason, waits_for=waits_for):
            self.events.waiting(plan.pod, reason)

    def awaits_a_peer(self, rescue: Rescue, reason: str) -> None:
        """Report that a rescue under way waits before its next eviction."""
        record = self._reports[rescue.id].records.record(Record.WAITING, rescue.plan.outcome, reason, ())
        audit_log.write(record.model_copy(update={"waits_for": WaitsFor.REPLACEMENT}))
        self.events.waiting(rescue.plan.pod, reason)

    def not_planned_for(self, pod: Pod, waits_for: WaitsFor, reason: str) -> None:
        """Report what the pod must wait for before it is planned for."""
        self._last_reported.setdefault(pod.uid, _LastReported()).decision = waits_for
        owner = self._view.cluster.top_owner(pod)
        audit_log.write(audit_records.waiting(pod, owner, waits_for, reason, dry_run=self._dry_run))
        self.events.waiting(pod, reason)

    def would_rescue(self, plan: Plan, rescue_id: str) -> None:
        """Report the plan that a dry run would carry out."""
        self._decided(plan, _plan_key(plan), Record.PLANNED, plan.outcome, plan.reason, rescue_id)

    def began(self, rescue: Rescue) -> None:
        """Report a rescue's plan, or its adoption.

        A plan that was refused before is withheld until it gets further, so that retries do not fill the log.
        """
        plan = rescue.plan
        self.events.give_way()
        records = PlanRecords(plan, self._view.cluster, rescue.id, dry_run=False, forecasts=not rescue.adopted)
        report = self._reports[rescue.id] = _RescueReport(records, announced=rescue.adopted)
        records.hold, records.chain_of = rescue.hold.kind, rescue.hold.room.rescue if rescue.hold.room else None
        if rescue.adopted:
            audit_log.write(records.record(Record.ADOPTED, plan.outcome, plan.reason, records.victims(rescue.results)))
            return
        report.withheld = records.record(Record.PLANNED, plan.outcome, plan.reason)
        if _plan_key(plan) not in self._last_reported.setdefault(plan.pod.uid, _LastReported()).refusals:
            self._report_the_plan(report)

    def progressed(self, rescue: Rescue) -> None:
        """Send the rescue's opening Events once it surges or waits.

        Otherwise they follow the first eviction, so that they do not compete with the writes that lead to it.
        """
        if rescue.phase in (Phase.SURGING, Phase.WAITING):
            self._announce(rescue, self._reports[rescue.id])

    def hardened(self, rescue: Rescue, *, was_refused: bool) -> None:
        """Report that a soft hold is being made hard. A refusal will recur, so only the first is a warning."""
        self._reports[rescue.id].records.hold = rescue.hold.kind
        self.metrics.hardened.inc()
        log.info("hold_hardened", rescue=rescue.id, node=rescue.plan.node, reason=rescue.hardened)
        if was_refused and not self._told_of_refusal:
            self._told_of_refusal = True
            advice = "holds are hard until the admission policies admit a PreferNoSchedule taint and a nomination"
            log.warning("soft_hold_refused", error=rescue.hardened, advice=advice)

    def kept_out(self, pairs: Iterable[tuple[Workload, str]]) -> None:
        """Report the DaemonSets that holds now keep off these nodes."""
        current = {(daemon_set.uid, node): daemon_set for daemon_set, node in pairs}
        for (_, node), daemon_set in (each for each in current.items() if each[0] not in self._kept_out):
            log.warning("daemon_pod_kept_out", workload=daemon_set.key, node=node)
            self.events.kept_out(daemon_set, node)
        self._kept_out = set(current)
        self.metrics.daemons_missing.labels("hold").set(len(current))

    def not_created(self, shortfalls: Collection[Shortfall]) -> None:
        """Report the critical workloads that now lack pods. Only a known cause is logged, and only once."""
        for lack in Lack:
            missing = sum(each.missing for each in shortfalls if each.refusal.lack is lack)
            self.metrics.cannot_create.labels(lack).set(missing)
        explained = {each.workload.uid: each for each in shortfalls if each.refusal.lack is not Lack.UNKNOWN}
        for each in (explained[uid] for uid in explained.keys() - self._lacking_pods):
            log.warning("critical_pods_not_created", workload=each.workload.key, reason=each.refusal.reason)
        self._lacking_pods = set(explained)

    def evicting(self, rescue: Rescue, victim: Move) -> None:
        """Record the intent to evict, before the request is sent."""
        self.events.give_way()
        report = self._reports[rescue.id]
        self._report_the_plan(report)
        audit_log.write(
            report.records.record(Record.EVICTING, None, rescue.plan.reason, [report.records.victim(victim)])
        )

    def evicted(self, rescue: Rescue, victim: Move, reply: Reply) -> None:
        """Report the result of an eviction request, whatever it was."""
        report = self._reports[rescue.id]
        records = report.records
        audit_log.write(
            records.record(Record.EVICTION, reply.result, reply.detail, [records.victim(victim, reply.result)])
        )
        self.metrics.evictions.labels(reply.result).inc()
        if reply.result in (EvictionResult.EVICTED, EvictionResult.MIGRATING):
            self.metrics.original.deleted += 1
            self._announce(rescue, report)
            self.events.evicted(rescue, victim, records.owners[victim.pod.uid])

    def finished(self, rescue: Rescue) -> None:
        """Report how a rescue ended. One that only repeats an earlier refusal is counted, and no more."""
        report, pod = self._reports[rescue.id], rescue.plan.pod
        (self.metrics.links if rescue.is_link else self.metrics.rescues).labels(rescue.ending).inc()
        if rescue.ending is Ending.PLACED and not rescue.is_link:
            self.metrics.time_to_place.observe(max(0.0, self._clock() - (pod.unschedulable_since or pod.created)))
        refusals = self._last_reported.setdefault(pod.uid, _LastReported()).refusals
        if report.withheld and refusals.get(_plan_key(rescue.plan)) == rescue.why:
            return
        self._report_the_plan(report)
        if rescue.ending is Ending.REFUSED and not rescue.has_evicted:
            if len(refusals) >= _MOST_REFUSALS:
                refusals.clear()
            refusals[_plan_key(rescue.plan)] = rescue.why
        records = report.records
        audit_log.write(records.record(Record.FINISHED, rescue.ending, rescue.why, records.victims(rescue.results)))
        own = self._nodes(rescue.hold.nodes) if report.announced else []
        lifted = [node for node in own if not node.is_held_for(pod.uid)]
        self.events.finished(rescue, lifted)

    def landed(self, landing: Landing) -> None:
        """Report what became of a victim's replacement, and whether the forecast was right."""
        rescue, victim = landing.rescue, landing.victim
        records = self._reports[rescue.id].records
        described = records.victim(victim, rescue.results[victim.pod.uid], landing.replacement)
        why = victim.doubt if landing.fate is Fate.NOT_MADE else None
        audit_log.write(records.record(Record.LANDING, landing.fate, why, [described]))
        if landing.as_forecast is not None:
            self.metrics.predictions.labels("right" if landing.as_forecast else "wrong").inc()
        if landing.fate in (Fate.STRANDED, Fate.NOT_MADE):
            self.metrics.stranded.inc()
            if owner := records.owners[victim.pod.uid]:
                tell = self.events.stranded if landing.fate is Fate.STRANDED else self.events.not_made
                tell(rescue, victim, owner)

    def preempted_for_replacement(self, observed: Observed, rescue: Rescue, replaced: Pod) -> None:
        owner = self._view.cluster.top_owner(rescue.plan.pod)
        audit_log.write(audit_records.preemption(observed, replaced, rescue, owner, dry_run=self._dry_run))
        self.metrics.preempted.labels(PreemptedFor.REPLACEMENT).inc()

    def preempted_for_critical_pod(self, observed: Observed) -> None:
        owner = self._view.cluster.top_owner(observed.by)
        audit_log.write(audit_records.preemption(observed, observed.by, None, owner, dry_run=self._dry_run))
        self.metrics.preempted.labels(PreemptedFor.CRITICAL_POD).inc()

    def rejected(self, rescue: Rescue, pod: Pod, reason: str, message: str) -> None:
        """Report that a kubelet refused a rescued pod. The kubelet sends the Event itself."""
        audit_log.write(audit_records.rejection(rescue, pod, self._view.cluster.top_owner(pod), reason, message))
        self.metrics.rejected.inc()

    def released(self, node: NodeTaints, why: str) -> None:
        """Report that a hold was lifted which belonged to no rescue under way."""
        audit_log.write(audit_records.released(node, why))
        self.events.released(node, why)

    def ledger_state(self, store: LedgerStore) -> None:
        """Report an unreadable ledger, once for each distinct problem."""
        if store.problem and store.problem != self._ledger_problem:
            patch = f'{{"data":{{"{LEDGER_KEY}":null}}}}'
            message = (
                f"The ledger cannot be read ({store.problem}), so nobody is evicted. To start a new one, which resets "
                f"the caps and the breaker: kubectl -n {store.namespace} patch configmap {STATE_NAME} -p '{patch}'"
            )
            log.error("ledger_unreadable", problem=message)
            self.events.ledger_unreadable(store.namespace, store.uid, message)
        self._ledger_problem = store.problem

    def _decided(
        self,
        plan: Plan,
        decision: Hashable,
        record: Record,
        outcome: str,
        reason: str,
        rescue_id: str | None = None,
        waits_for: WaitsFor | None = None,
    ) -> bool:
        """Record and count a decision unless it repeats the pod's last. True if it was new."""
        last = self._last_reported.setdefault(plan.pod.uid, _LastReported())
        if last.decision == decision:
            return False
        last.decision = decision
        self.metrics.plans.labels(Outcome.BLOCKED if record is Record.BLOCKED else plan.outcome).inc()
        records = PlanRecords(plan, self._view.cluster, rescue_id, dry_run=self._dry_run, forecasts=True)
        audit_log.write(records.record(record, outcome, reason).model_copy(update={"waits_for": waits_for}))
        return True

    def _report_the_plan(self, report: _RescueReport) -> None:
        """Write the plan's audit record, if it is still withheld."""
        if report.withheld:
            plan = report.records.plan
            audit_log.write(report.withheld)
            self.metrics.plans.labels(plan.outcome).inc(not report.records.chain_of)
            self._last_reported.setdefault(plan.pod.uid, _LastReported()).decision = report.withheld = None

    def _announce(self, rescue: Rescue, report: _RescueReport) -> None:
        if not report.announced:
            report.announced = True
            self._report_the_plan(report)
            self.events.started(rescue, [] if rescue.is_link else self._nodes(rescue.nodes))

    def _nodes(self, names: Iterable[str]) -> list[NodeTaints]:
        return [self._view.nodes[name] for name in names if name in self._view.nodes]
