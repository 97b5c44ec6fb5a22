"""What is wrong right now: with the controller, and with every workload that is not running in full."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rescheduler.analysis.budgets import with_recovery
from rescheduler.analysis.controller import Controller, Presence
from rescheduler.analysis.harms import harms_in
from rescheduler.analysis.problems import Problem, WorkloadName, problems_of
from rescheduler.analysis.simulator import Simulator, Step
from rescheduler.analysis.stops import NO_LEADER, Advice
from rescheduler.core.eviction.missing_pods import shortfalls
from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, queue_order
from rescheduler.core.model.wording import roughly, some_of
from rescheduler.core.model.workloads import Workload
from rescheduler.core.rescue.brakes import Brake
from rescheduler.core.rescue.ledger import Ledger

_MOST_PLANS = 50  # so that the answer comes in seconds


class Fault(NamedTuple):
    """Something about the controller that needs a person."""

    cause: str  # one word, which JSON carries
    text: str
    advice: Advice


class Surge(NamedTuple):
    workload: str
    record: ScaleRecord


@dataclass(frozen=True, slots=True)
class Status:
    now: float
    controller: Controller
    breakers: tuple[str, ...]  # the workloads whose breaker is open
    surges: tuple[Surge, ...]
    faults: tuple[Fault, ...]
    problems: tuple[Problem, ...]  # worst first

    @property
    def needs_a_person(self) -> bool:
        return bool(self.faults) or any(each.finding.needs_a_person for each in self.problems)


def status(
    cluster: Cluster, policy: Policy, now: float, controller: Controller, namespace: str | None = None
) -> Status:
    """Return the status. With a `namespace`, only its workloads are listed; those of others still compete for room."""

    def is_asked(pod: Pod) -> bool:
        return namespace in (None, pod.namespace)

    simulator = Simulator(cluster, policy, now, controller)
    steps = plans_for_some(simulator.queue(), simulator, is_asked)
    problems = problems_of(simulator, steps, shortfalls(cluster, policy, now), is_asked)
    ledger = controller.ledger if controller.has_brakes and controller.ledger else Ledger()
    breakers = sorted({each.workload for each in ledger.strikes if ledger.tripped(each.workload, now)})
    owners = cluster.all(Workload)
    surges = [
        Surge(owners[each.workload_uid].key if each.workload_uid in owners else each.path, each)
        for each in (controller.ledger or ledger).scale_records
    ]
    faults = (*_presence_faults(simulator), *_brake_faults(controller, breakers), *_leftovers(controller, surges, now))
    faults = tuple(_with_harms(each, steps) for each in faults)
    return Status(now, controller, tuple(breakers), tuple(surges), faults, tuple(problems))


def _with_harms(fault: Fault, steps: Sequence[Step]) -> Fault:
    """Return the fault with the harm of the plans that it holds back, since mending it lets those go ahead."""
    held_back = (step.stop.plan for step in steps if step.stop and step.stop.plan and step.stop.cause == fault.cause)
    return fault._replace(advice=fault.advice._replace(harms=harms_in(*held_back)))


def plans_for_some(queue: Sequence[Pod], simulator: Simulator, is_asked: Callable[[Pod], bool]) -> list[Step]:
    """Plan for the queue or, if it is long, for some pods of each workload. The cluster is left as it was."""
    seen: Counter[object] = Counter()
    turns = {}
    for pod in queue:
        seen[pod.owner] += 1
        turns[pod.uid] = seen[pod.owner], not is_asked(pod)
    chosen = sorted(queue, key=lambda pod: turns[pod.uid])[:_MOST_PLANS]
    with simulator.trial():
        return with_recovery(simulator.place_all(sorted(chosen, key=queue_order)), simulator)


def _presence_faults(simulator: Simulator) -> Iterator[Fault]:
    controller, cluster, policy = simulator.controller, simulator.cluster, simulator.policy
    if controller.presence is Presence.DOWN:
        since = (
            f"; its Lease was last renewed {roughly(simulator.now - controller.renewed)} ago"
            if controller.renewed
            else ""
        )
        yield Fault(NO_LEADER, f"it has no leader, so nothing is rescued{since}", controller.advice_on(NO_LEADER))
    if why := controller.why_it_evicts_nobody:
        gentle = (pod for pod in cluster.pods.values() if not pod.spec.may_preempt and policy.is_critical(pod))
        if dependants := sorted({str(WorkloadName.of(pod, cluster)) for pod in gentle}):
            text = f"{why}, and nothing else makes room for the pods of {some_of(dependants, 2)}, which never preempt"
            yield Fault(controller.presence, text, Advice("run a live controller, or give those a system class"))


def _brake_faults(controller: Controller, breakers: Sequence[str]) -> Iterator[Fault]:
    found = {
        Brake.PAUSED: controller.paused and "it is paused",
        Brake.LEDGER_UNREADABLE: controller.ledger is None and "its ledger cannot be read, so nobody is evicted",
        Brake.BREAKER: breakers and f"the breaker is open for {some_of(breakers)}",
    }
    for brake, text in found.items() if controller.has_brakes else ():
        if isinstance(text, str):
            yield Fault(brake, text, controller.advice_on(brake))


def _leftovers(controller: Controller, surges: Sequence[Surge], now: float) -> Iterator[Fault]:
    if overdue := [each for each in controller.holds if each.hold is None or now > each.hold.deadline]:
        commands = [each.hold.owner or "" if each.hold else "" for each in overdue]
        is_make_rooms = all(each.startswith("make-room") for each in commands)
        advice = Advice("lift it", f"rescheduler {'make-room --undo' if is_make_rooms else 'run --release-holds'}")
        nodes, maker = some_of([each.node for each in overdue]), "command" if all(commands) else "rescue"
        yield Fault("hold_overdue", f"a hold on {nodes} has outlived its {maker}", advice)
    if raised := [each.workload for each in surges if 0 < each.record.deadline < now]:
        advice = Advice("get every pod of it Ready, or set its size yourself")
        yield Fault("surge_overdue", f"{some_of(raised)} is still scaled up for a surge", advice)
