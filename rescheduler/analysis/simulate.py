"""A plan for every pending critical pod in turn, each seeing the earlier ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rescheduler.analysis.budgets import with_recovery
from rescheduler.analysis.controller import UNKNOWN, Controller
from rescheduler.analysis.node_loss import Displaced, lost_with, place_displaced
from rescheduler.analysis.not_judged import NotJudged, not_judged_among, notes_on
from rescheduler.analysis.simulator import Simulator, Step, preempted_in, victims_of
from rescheduler.analysis.what_if import AS_IT_IS, WhatIf, set_stage
from rescheduler.core.eviction.missing_pods import shortfalls
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import workload_name
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy, queue_order, why_not_judged, why_not_rescuable
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.rescue.ledger import Share, share_of
from rescheduler.core.scheduler.fit import LOST, out_of_service


@dataclass(frozen=True, slots=True)
class Simulation:
    """The result of `simulate`: a step for each pod that was planned for, and notes for the reader."""

    steps: tuple[Step, ...]
    displaced: tuple[Displaced, ...]  # the ordinary pods of removed nodes
    notes: tuple[str, ...]
    unplaced: Counter[str]  # by workload: the pods left with no node, or that a stalled rollout never makes
    not_judged: tuple[NotJudged, ...]  # they are in none of the above
    worse: Sequence[str] | None = None  # the workloads that the change is to blame for, if that was asked

    @property
    def blocked(self) -> bool:
        """True if a pod is blocked, or a critical pod that is not judged is stuck."""
        return any(step.blocked for step in self.steps) or any(each.is_stuck for each in self.not_judged)


def simulate(
    cluster: Cluster, policy: Policy, now: float, what_if: WhatIf = AS_IT_IS, controller: Controller = UNKNOWN
) -> Simulation:
    """Make the what-if's changes, then plan for each pod in the queue. The cluster is left as it was."""
    with Simulator(cluster, policy, now, controller).trial() as simulator:
        passed_over = list(_passed_over(cluster, policy))
        stage = set_stage(simulator, what_if)
        waiting = list(filter(policy.is_critical, cluster.pending.values()))
        steps = (*stage.steps, *with_recovery(simulator.place_all(stage.queue), simulator))
        displaced = place_displaced(stage.displaced, simulator, again=True)
        pods = [*waiting, *(step.plan.pod for step in steps if not step.is_judged), *(each.pod for each in displaced)]
        not_judged = not_judged_among(pods, policy, now)
        steps = tuple(step for step in steps if step.is_judged)
        displaced = [each for each in displaced if not why_not_judged(each.pod, policy)]
        homeless = _without_a_place(steps, displaced, cluster)
        unplaced = Counter(workload_name(pod, cluster) for pod in homeless) + Counter(stage.unmade)
    notes = (*stage.notes, *controller_notes(steps, controller), *preemption_note(steps), *passed_over)
    return Simulation(steps, tuple(displaced), (*notes_on(not_judged, policy), *notes), unplaced, not_judged)


def _without_a_place(steps: Sequence[Step], displaced: Sequence[Displaced], cluster: Cluster) -> Iterator[Pod]:
    """Yield the pods that are blocked for good or stranded, but for those of a node that is lost and cannot run any."""
    lost: list[Move | Preempted | Displaced] = [
        *victims_of(steps),
        *preempted_in(steps),
        *(pod for each in displaced for pod in each.preempted),
        *displaced,
    ]
    pods = {each.pod.original.uid: each.pod for each in lost if each.lands_on is None}
    for step in steps:
        if step.blocked and not step.later:
            pods[step.plan.pod.original.uid] = step.plan.pod
        elif step.plan.pod.replaces:
            pods.pop(step.plan.pod.original.uid, None)
    lost_nodes = [state.name for state in cluster.nodes.states(out_of_service(cluster)[LOST])]
    return (pod for pod in pods.values() if not lost_with(pod, lost_nodes))


def made_worse(after: Simulation, before: Simulation, cluster: Cluster, policy: Policy, now: float) -> list[str]:
    """Return the workloads that have more pods without a place after a change than before it.

    Before it, that includes the ordinary pods that are stuck, and the pods that have not been made.
    """
    stuck = (pod for pod in cluster.pending.values() if pod.unschedulable_since is not None)
    already = before.unplaced + Counter(workload_name(pod, cluster) for pod in stuck if not policy.is_critical(pod))
    for each in shortfalls(cluster, policy, now):
        already[workload_name(each.pod, cluster)] += each.missing
    return sorted(after.unplaced - already)


def controller_notes(steps: Sequence[Step], controller: Controller) -> Iterator[str]:
    """Yield notes on the rescues under way, and on why these plans may not be carried out."""
    for step in steps:
        if hold := controller.hold_for(step.plan.pod):
            holder = "A command" if hold.owner else f"The rescue {hold.rescue}"
            yield f"{holder} holds {some_of(hold.nodes)} for {step.plan.pod.key}."
    if victims_of(steps) and (why := controller.why_it_evicts_nobody):
        yield f"Nobody is really evicted, since {why}."
    if controller.hourly_cap is not None:
        yield from _over_cap(steps, controller.hourly_cap)


def preemption_note(steps: Sequence[Step]) -> Iterator[str]:
    """Yield a note if kube-scheduler may preempt for some of these pods, in which case our plan may not happen."""
    pods = [step.plan.pod.key for step in steps if step.critical and step.scheduler_could_preempt]
    if pods:
        yield (
            f"kube-scheduler may preempt for {some_of(sorted(set(pods)))} before rescheduler acts, with victims of its "
            "own choice and even against a budget. The PriorityClass rescheduler-critical prevents that, but suits "
            "only add-ons that can wait while rescheduler is down. The network plug-in, kube-proxy and a floor of DNS "
            "replicas must keep a system class."
        )


def _over_cap(steps: Sequence[Step], cap: int) -> Iterator[str]:
    """Yield a note on the rescues that the hourly cap would hold back, if any.

    With no ledger to go by, nothing is taken to be spent yet.
    It counts as the controller does: all of a plan or none of it, and system-priority pods apart from the rest.
    """
    spent = dict.fromkeys(Share, 0)
    held_back = []
    for plan in (step.plan for step in steps):
        share = share_of(plan.pod)
        if spent[share] + len(plan.moves) > cap:
            held_back.append(plan.pod.key)
        else:
            spent[share] += len(plan.moves)
    if held_back:
        rescues = counted(len(held_back), "rescue")
        yield f"The hourly cap (--max-evictions-per-hour={cap}) would hold back {rescues}: {some_of(held_back)}."


def _passed_over(cluster: Cluster, policy: Policy) -> Iterator[str]:
    """Yield notes on the pending pods that the reader might expect `run` to act on, saying why it would not."""
    by_reason: dict[str, list[str]] = {}
    for pod in sorted(filter(policy.asks_to_be_critical, cluster.pending.values()), key=queue_order):
        if not policy.is_critical(pod):
            reason = f"Not planned for, since the namespace is not trusted (--critical-namespaces={pod.namespace})"
        elif why_not_judged(pod, policy):
            continue
        elif obstacle := why_not_rescuable(pod, policy):
            reason = f"Not planned for, since {obstacle}"
        elif pod.unschedulable_since is None:
            reason = "Planned for, though a rescue waits until the scheduler has marked it unschedulable"
        else:
            continue
        by_reason.setdefault(reason, []).append(pod.key)
    stuck = (pod for pod in cluster.pending.values() if pod.unschedulable_since is not None)
    if ordinary := sorted(pod.key for pod in stuck if not policy.asks_to_be_critical(pod)):
        by_reason["Stuck but not critical (`rescheduler status` says why)"] = ordinary
    return (f"{reason}: {some_of(pods)}." for reason, pods in by_reason.items())
