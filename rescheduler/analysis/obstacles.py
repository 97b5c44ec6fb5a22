"""What stands between a pending pod and each node."""

from collections.abc import Sequence
from dataclasses import dataclass

from rescheduler.analysis.simulator import Simulator
from rescheduler.analysis.stranding import why_stranded
from rescheduler.core.eviction.allowances import budgets_over, refusal_by, why_not_together
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.eviction.surge import has_opted_in, surge_obstacle
from rescheduler.core.eviction.usable_nodes import targets_for, usable_nodes, why_no_target
from rescheduler.core.forecast.judge import Judge
from rescheduler.core.index.owners import scalable_owner
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.wording import counted
from rescheduler.core.planner.victim_rules import why_no_victim
from rescheduler.core.plans.goal import Goal
from rescheduler.core.scheduler.filters.interface import Refusal
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.kubelet import refusing_nodes
from rescheduler.core.scheduler.ties import nodes_in_question

_MOST_NODES_EXAMINED = 300


@dataclass(frozen=True, slots=True)
class NodeObstacles:
    """Why one node refuses the pod, and how far it is from taking it."""

    node: str
    refusals: tuple[Refusal, ...]
    distance: float  # a shortage counts as its share of the request, and any other refusal as one or more

    @property
    def barriers(self) -> tuple[Refusal, ...]:
        """The refusals that have nothing to do with how full the node is."""
        return tuple(each for each in self.refusals if each.demand is None and each.resource is None)

    @property
    def curable(self) -> bool:
        """True if evictions could cure every refusal."""
        return all(each.demand for each in self.refusals)


@dataclass(frozen=True, slots=True)
class NodeGroup:
    """Nodes that refuse the pod for the same causes, nearest to fitting first. With no causes, the pod fits them."""

    causes: tuple[str, ...]
    members: tuple[NodeObstacles, ...]

    @property
    def detail(self) -> str:
        nearest = self.members[0]
        return "; ".join(each.detail for each in nearest.barriers or nearest.refusals)


@dataclass(frozen=True, slots=True)
class Kept:
    """A pod that is in the way, and may not be evicted."""

    pod: Pod
    protection: Protection


@dataclass(frozen=True, slots=True)
class Miss:
    """A near miss: a node's obstacles, with the pods in the way split into those that may go and those that stay."""

    obstacles: NodeObstacles
    evictable: tuple[Pod, ...]  # in the way, and free to go all at once
    kept: tuple[Kept, ...]  # ordered by how much their eviction would help

    @property
    def node(self) -> str:
        return self.obstacles.node

    def unmet(self, also_gone: frozenset[str] = frozenset()) -> list[tuple[Refusal, int]]:
        """Return the curable refusals that remain once the evictable pods are gone, each with the amount still short.

        `also_gone` holds the UIDs of more pods to count as gone.
        """
        gone = also_gone | {pod.uid for pod in self.evictable}
        left = [
            (each, each.demand.amount - sum(amount for pod, amount in each.demand.freed_by if pod.uid in gone))
            for each in self.obstacles.refusals
            if each.demand
        ]
        return [(refusal, amount) for refusal, amount in left if amount > 0]


def survey(pod: Pod, simulator: Simulator) -> list[NodeObstacles]:
    """Return the obstacles of every node in question, nearest to fitting first."""
    cluster = simulator.cluster
    fit = Fit(pod, cluster, simulator.policy.taint_key)
    counted_on = usable_nodes(cluster) & ~refusing_nodes(pod, cluster) | targets_for(pod, fit.curable(), cluster)
    found = []
    for state in list(cluster.nodes.states(nodes_in_question(pod, cluster))):
        refusals = fit.refusals(state)
        if not counted_on & state.bit:
            cause = why_no_target(pod, state.name, cluster)
            refusals = [Refusal("", cause, cause), *(r for r in refusals if not _restates(r, cause))]
        found.append(NodeObstacles(state.name, tuple(refusals), sum(_distance(each, pod) for each in refusals)))
    return sorted(found, key=lambda each: (each.distance, each.node))


def _restates(refusal: Refusal, cause: str) -> bool:
    """True if the refusal only repeats why the node is unusable."""
    return refusal.summary == cause or refusal.summary.startswith("untolerated taint node.kubernetes.io/")


def _distance(refusal: Refusal, pod: Pod, amount: int | None = None) -> float:
    if refusal.demand is None:
        return 10
    amount = refusal.demand.amount if amount is None else amount
    return amount / pod.requests[refusal.resource] if refusal.resource else amount


def group_nodes(nodes: list[NodeObstacles]) -> tuple[NodeGroup, ...]:
    """Group nodes by what stops the pod there, with the nearest group first.

    How full a node is does not matter where something else rules it out.
    """
    groups: dict[tuple[str, ...], list[NodeObstacles]] = {}
    for node in nodes:
        causes = tuple(dict.fromkeys(each.summary for each in node.barriers or node.refusals))
        groups.setdefault(causes, []).append(node)
    return tuple(NodeGroup(causes, tuple(members)) for causes, members in groups.items())


def nearest_misses(pod: Pod, nodes: list[NodeObstacles], simulator: Simulator) -> list[Miss]:
    """Return the nodes where evictions could help, ordered by how close the allowed evictions would bring them."""
    curable = [node for node in nodes if node.refusals and node.curable][:_MOST_NODES_EXAMINED]
    judge = judge_for(pod, simulator)
    misses = (examine(pod, node, simulator, judge) for node in curable)
    return sorted(misses, key=lambda miss: sum(_distance(refusal, pod, left) for refusal, left in miss.unmet()))


def judge_for(pod: Pod, simulator: Simulator) -> Judge:
    return Judge((simulator.terms or Goal(max_stranded=None)).placing(pod), simulator.world)


def examine(pod: Pod, node: NodeObstacles, simulator: Simulator, judge: Judge) -> Miss:
    """Sort the pods in the way into those that may go together and those that must stay.

    A budget or Job that allows only some of them is spent on those that help most.
    """
    if not simulator.goal_for(pod):
        return Miss(node, (), ())
    evictable, kept = list[Pod](), list[Kept]()
    for other in _in_the_way(pod, node, simulator):
        if barred := why_kept(other, evictable, judge):
            kept.append(Kept(other, with_surge_obstacle(other, barred, simulator)))
        else:
            evictable.append(other)
    return Miss(node, tuple(evictable), tuple(kept))


def why_kept(pod: Pod, going: Sequence[Pod], judge: Judge) -> Protection | None:
    """Return why the pod may not be evicted for the judge's goal, together with those that are `going`."""
    world = judge.world
    if barred := why_no_victim(judge.goal, world, pod) or refusal_by(budgets_over(pod, world.cluster), pod):
        return barred
    overspent = why_not_together([*going, pod], world.cluster)
    return _used_up(overspent) if overspent else why_stranded(pod, judge, going)


def _in_the_way(pod: Pod, node: NodeObstacles, simulator: Simulator) -> list[Pod]:
    """Return the pods whose eviction would help on the node, most helpful first."""
    helps: dict[str, float] = {}
    for refusal in node.refusals:
        for other, amount in refusal.demand.freed_by if refusal.demand else ():
            helps[other.uid] = helps.get(other.uid, 0) + _distance(refusal, pod, amount)
    pods = filter(None, map(simulator.cluster.pods.get, helps))
    return sorted(pods, key=lambda other: (-helps[other.uid], other.key))


def _used_up(overspent: Protection) -> Protection:
    """Reword a shared limit for the one pod that is too many."""
    if budget := overspent.budget:
        return overspent._replace(detail=f"the budget {budget.key} allows only {counted(budget.allowed, 'disruption')}")
    return overspent._replace(detail="its Job would fail for good if it went too")


def with_surge_obstacle(pod: Pod, barred: Protection, simulator: Simulator) -> Protection:
    """Return the protection, adding why no spare is started if it is a budget's and the workload allows surges.

    Whoever has opted a workload in will want to know.
    """
    workload = scalable_owner(pod, simulator.cluster)
    opted_in = barred.rule is Rule.BUDGET and workload is not None and has_opted_in(workload, simulator.policy)
    if opted_in and (obstacle := surge_obstacle(pod, simulator.cluster, simulator.policy)):
        return Protection(Rule.BUDGET, f"{barred.detail}; no surge, since {obstacle}", barred.budget)
    return barred
