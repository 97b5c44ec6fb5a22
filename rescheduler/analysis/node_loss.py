"""What becomes of the pods on nodes that are removed or fail."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from rescheduler.analysis.simulator import Simulator, Step
from rescheduler.core.admission.webhooks import why_its_webhook_refuses
from rescheduler.core.eviction.owner_response import When, unready_predecessor
from rescheduler.core.forecast.arrival import Arrival, replacement_for
from rescheduler.core.forecast.recovery import count_healthy, recover
from rescheduler.core.forecast.scheduling import schedule
from rescheduler.core.index.owners import job_of
from rescheduler.core.model.nodes import NO_EXECUTE, NO_SCHEDULE, UNREACHABLE, Node, Taint
from rescheduler.core.model.operators import PER_NODE_KINDS
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import queue_order
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Preempted
from rescheduler.core.plans.plan import Blocker, Outcome, Plan
from rescheduler.core.scheduler.preemption import KnownWays
from rescheduler.core.scheduler.profile import looks_across_nodes

_UNREACHABLE = tuple(Taint(UNREACHABLE, "", effect) for effect in (NO_SCHEDULE, NO_EXECUTE))


@dataclass(frozen=True, slots=True)
class Displaced:
    """An ordinary pod of a lost node, and the node where its replacement lands, if any."""

    pod: Pod
    lands_on: str | None
    preemption: Step | None = None  # by the scheduler, for its replacement
    waiting: Arrival | None = None  # its replacement, if that has no place yet

    @property
    def preempted(self) -> tuple[Preempted, ...]:
        return self.preemption.plan.preempted if self.preemption else ()


@dataclass(frozen=True, slots=True)
class NodeLoss:
    """What became of the pods of the lost nodes."""

    ordinary: tuple[Displaced, ...]
    waiting: tuple[Pod, ...]  # the replacements of critical pods, still pending
    gone: tuple[Step, ...]  # critical pods that nothing will replace


def goes_with_its_node(pod: Pod) -> bool:
    """True for a DaemonSet's pod or a static pod, which is not replaced elsewhere when its node is lost."""
    return Mark.MIRROR in pod.marks or (pod.owner is not None and pod.owner.kind in (*PER_NODE_KINDS, "Node"))


def lost_with(pod: Pod, nodes: Collection[str]) -> bool:
    """True if the pod is a DaemonSet's or static pod that belongs to one of these nodes."""
    return goes_with_its_node(pod) and node_of_daemon(pod) in nodes


def lose_nodes(simulator: Simulator, names: Collection[str], *, deleted: bool) -> NodeLoss:
    """Take the nodes out of service, schedule their ordinary pods' replacements, and leave critical ones pending.

    Replacements reach the scheduler in no fixed order, so this takes the worst: the ordinary ones come first. A node
    that is not `deleted` is dead but still listed, and so still a domain that topology spread tries to fill.
    """
    cluster = simulator.cluster
    residents = sorted((pod for name in names for pod in cluster.nodes[name].pods.values()), key=queue_order)
    moving = [pod for pod in residents if not pod.terminating and not goes_with_its_node(pod)]
    by_job: dict[str, list[Pod]] = {}
    for pod in moving:
        if job := job_of(pod, cluster):
            by_job.setdefault(job.uid, []).append(pod)
    arrivals = {
        pod.uid: replacement_for(pod, cluster, by_job.get(pod.owner.uid, ()) if pod.owner else ()) for pod in moving
    }
    lost = {pod.uid for pod in residents}
    for pod in moving:
        if refusal := why_its_webhook_refuses(pod, cluster, lost):
            arrivals[pod.uid] = arrivals[pod.uid]._replace(when=When.LATER, doubt=refusal)
    agents = [pod for pod in cluster.pending.values() if lost_with(pod, names)]
    for pod in residents + agents:
        cluster.remove(Pod, pod.uid)
    for name in names:
        if deleted:
            cluster.remove(Node, name)
        else:
            cluster.put(_dead(cluster.nodes[name].node))

    ordinary, waiting, gone = [], [], []
    for pod in moving:
        arrival = arrivals[pod.uid]
        is_made = arrival.when < When.LATER
        if not simulator.policy.is_critical(pod):
            ordinary.append(Displaced(pod, None, waiting=arrival if is_made else None))
        elif is_made:
            waiting.append(arrival.pod)
        else:
            reason = f"{arrival.doubt if pod.owner else 'it has no controller'}, so nothing would replace it"
            gone.append(
                Step(Plan(Goal.room_for(pod), Outcome.BLOCKED, reason, blocker=Blocker.NOT_RESCUABLE), critical=True)
            )
    for each in ordinary:
        count_healthy(each.pod, -1, cluster)
    ordinary = place_displaced(ordinary, simulator)
    waiting += simulator.critical_among(each for displaced in ordinary for each in displaced.preempted)
    for pod in waiting:
        cluster.put(pod)
    return NodeLoss(tuple(ordinary), tuple(waiting), tuple(gone))


def place_displaced(displaced: Iterable[Displaced], simulator: Simulator, *, again: bool = False) -> list[Displaced]:
    """Send the replacements that wait to the scheduler, and again for as long as one that is placed may help another.

    With `again`, they have all been tried before. None is Ready, and counts in its budget, until all have had a turn.
    """
    before = latest = list(displaced)
    known = KnownWays()
    while True:
        tried, latest = latest, [_try(each, simulator, known, again=again) for each in latest]
        if all(old is new for old, new in zip(tried, latest, strict=True)):
            break
        again = True
    for new in (new for old, new in zip(before, latest, strict=True) if old is not new):
        if new.preemption:
            recover(new.preemption.plan, simulator.world)
        if new.lands_on:
            count_healthy(new.pod, +1, simulator.cluster)
    return latest


def _try(displaced: Displaced, simulator: Simulator, known: KnownWays, *, again: bool) -> Displaced:
    """Give a replacement one turn, in which the scheduler may preempt. Return `displaced` itself if nothing changes."""
    arrival, cluster = displaced.waiting, simulator.cluster
    if arrival is None or unready_predecessor(arrival.pod, cluster):
        return displaced
    if again and arrival.pod.uid in cluster.pending and not looks_across_nodes(arrival.pod.spec):
        return displaced
    node, step = schedule(arrival.pod, simulator.world), None
    for plan in () if node else simulator.preemptions_for([arrival.pod], known):
        node, step = plan.node, simulator.carry_out(plan)
    return Displaced(displaced.pod, None if arrival.doubt else node, step) if node or step else displaced


def node_of_daemon(pod: Pod) -> str | None:
    """Return the node that a DaemonSet's pod is on, or was made for."""
    return pod.node or next(
        (name for term in pod.spec.node_affinity or () for each in term.names for name in each.values), None
    )


def _dead(node: Node) -> Node:
    return replace(node, ready=False, taints=(*node.taints, *_UNREACHABLE))
