"""A drain's audit records, and the tally that it reports at the end."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.execution.executor import Ended, Executor
from rescheduler.core.execution.replacements import Fate, has_left_its_node
from rescheduler.core.execution.replies import EvictionResult, Reply
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Owner
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.move import Move, going_down
from rescheduler.core.plans.plan import Plan
from rescheduler.live import audit_log
from rescheduler.schema.stored.audit import AuditRecord, Record, VictimRecord

NOT_YET = "its turn had not come"
INTERRUPTED = "it was interrupted"


@dataclass
class DrainResult:
    """How a drain ended, and what it left."""

    drain: str = ""
    stopped_because: str | None = INTERRUPTED  # None: it finished
    was_interrupted: bool = True
    fates: Counter[str] = field(default_factory=Counter)  # of the pods that it moved
    evicted: int = 0
    surges: int = 0
    left: dict[str, str] = field(default_factory=dict)  # pods that are still on the nodes, each with why
    unsettled: list[str] = field(default_factory=list)  # pods that were evicted, and whose replacement is not Ready
    short: list[str] = field(default_factory=list)  # other workloads that are not whole, as after an earlier run
    in_doubt: list[str] = field(default_factory=list)  # pods whose eviction got no answer, and may have happened
    still_raised: list[str] = field(default_factory=list)  # each a field that could not be put back
    deleted_with_a_surge: list[str] = field(default_factory=list)  # nodes, whose own drain has yet to be undone
    still_held: list[str] = field(default_factory=list)  # nodes whose hold could not be lifted
    uncordoned: list[str] = field(default_factory=list)
    placed: list[str] = field(default_factory=list)  # UIDs of the pods to place that were seen on a node

    @property
    def is_tidy(self) -> bool:
        """True if it has left no workload scaled up and no node held."""
        return not (self.still_raised or self.still_held)

    def stop(self, because: str | None) -> None:
        self.stopped_because, self.was_interrupted = because, False


class Journal:
    def __init__(self, result: DrainResult, cluster: Cluster, target: Plan | None = None) -> None:
        """`target` is the plan that `make-room` carries out."""
        self._result, self._cluster, self._target = result, cluster, target
        pod = self._pod = target.pod if target else None
        owner = audit_log.name_of(cluster.top_owner(pod)) if pod else None
        self._about = {"pod": pod.key, "pod_uid": pod.uid, "owner": owner} if pod else {}
        self._owners: dict[str, Owner | None] = {}  # by the pod's UID, since an owner may be gone by the end

    def planned(self, node: str, moves: Iterable[Move]) -> None:
        listed = list(moves)
        preempted = [
            audit_log.forecast_record(each, self._cluster.top_owner(each.pod))
            for move in listed
            for each in move.preempts
        ]
        victims = tuple(map(self._victim, listed))
        self._write(
            Record.PLANNED,
            node,
            "evict",
            f"{node} is held, to make room" if self._pod else f"{node} is cordoned, to be drained",
            victims,
            preempted=tuple(preempted) or None,
            goes_down=tuple(going_down(each for move in listed for each in move.losses)),
        )

    def waiting(self, awaited: str) -> None:
        self._write(Record.WAITING, None, None, f"for {awaited}", ())

    def evicting(self, move: Move) -> None:
        self._write(Record.EVICTING, move.pod.node, None, None, (self._victim(move),))

    def evicted(self, move: Move, reply: Reply) -> None:
        self._result.evicted += reply.result in (EvictionResult.EVICTED, EvictionResult.MIGRATING)
        victim = self._victim(move).model_copy(update={"result": reply.result})
        self._write(Record.EVICTION, move.pod.node, reply.result, reply.detail or None, (victim,))

    def ended(self, ended: Ended) -> None:
        self._result.fates[ended.fate] += 1
        self._result.surges += bool(ended.move.surge)
        self._landing(ended, None)

    def stopped(self, executor: Executor) -> None:
        """Take note of what the executor has left undone."""
        result, why = self._result, executor.stopped_because
        result.stopped_because, result.was_interrupted = why, why == INTERRUPTED
        to_place = map(self._cluster.pods.get, self._target.targets if self._target else ())
        result.placed = [pod.uid for pod in to_place if pod and pod.node]
        staying = [each.move.pod for each in executor.under_way.values() if not each.execution.has_evicted]
        pods = (pod for pod in (*staying, *executor.queue(self._cluster)) if not has_departed(pod.uid, self._cluster))
        result.left = {pod.key: executor.why_left.get(pod.uid, NOT_YET) for pod in pods}
        short = set(executor.short)
        for each in executor.unsettled:
            if each.execution.remaining:
                result.in_doubt.append(each.move.pod.key)
                continue
            if not has_left_its_node(each.move.pod.uid, self._cluster):
                mover, evicted = each.awaited_operator, "it is evicted, and has yet to finish terminating"
                result.left[each.move.pod.key] = f"{mover} has yet to move it" if mover else evicted
            new = self._cluster.pods.get(each.loss.replacement.uid) if each.loss.replacement else None
            if not (new and new.ready):
                result.unsettled.append(each.move.pod.key)
                short.discard(each.workload_uid)
            fate = each.loss.fate(self._cluster, time.time()) or Fate.UNKNOWN
            self._landing(Ended(each.move, fate, each.loss.replacement), why)
        result.short = sorted(each.key for uid, each in self._cluster.all(Workload).items() if uid in short)

    def finished(self) -> None:
        why = self._result.stopped_because
        well = ("placed" if self._result.placed else "pod_gone") if self._pod else "drained"
        self._write(Record.FINISHED, None, "stopped" if why else well, why, ())

    def _landing(self, ended: Ended, reason: str | None) -> None:
        pod = ended.move.pod
        victim = audit_log.victim_record(ended.move, self._owners.get(pod.uid), None, ended.replacement)
        self._write(Record.LANDING, pod.node, ended.fate, reason, (victim,))

    def _victim(self, move: Move) -> VictimRecord:
        pod = move.pod
        return audit_log.victim_record(move, self._owners.setdefault(pod.uid, self._cluster.top_owner(pod)))

    def _write(
        self,
        record: Record,
        node: str | None,
        outcome: str | None,
        reason: str | None,
        victims: tuple[VictimRecord, ...],
        preempted: tuple[VictimRecord, ...] | None = None,
        goes_down: tuple[str, ...] | None = None,
    ) -> None:
        about = {"rescue": self._result.drain, "drain": True, "node": node, "outcome": outcome, "reason": reason}
        group = audit_log.group_records(self._target) if self._target and record is Record.PLANNED else None
        audit_log.write(
            AuditRecord.model_validate(
                {
                    "version": 1,
                    "record": record,
                    **about,
                    **self._about,
                    "victims": victims,
                    "preempted": preempted,
                    "goes_down": goes_down,
                    "group": group,
                }
            )
        )
