"""Which pods a drain moves, and the rules that keep it from moving one."""

import math
from collections.abc import Iterable, Iterator

from rescheduler.core.eviction.departures import is_on_a_ready_node, is_overdue
from rescheduler.core.eviction.owner_response import is_per_node, is_replaced_once_gone
from rescheduler.core.eviction.protection import every_protection
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import is_owned_by
from rescheduler.core.model.nodes import tolerates
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Obstacle
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.node_unschedulable import CORDON

STRANDED, NOT_SAFE, REFUSED, TERMINATING = "stranded", "not_safe", "refused", "terminating"
KUBECTLS_FLAGS: dict[str, str] = {
    Rule.DAEMON_SET: "--ignore-daemonsets",
    Rule.NO_CONTROLLER: "--force",
    Rule.EMPTY_DIR: "--delete-emptydir-data",
}
_NOT_FOR_PER_NODE_PODS = (
    Rule.DAEMON_SET, Rule.PINNED, Rule.HOST_PATH, Rule.OTHER_SCHEDULER, Rule.UNMODELLED, Rule.COMES_BACK,
)  # fmt: skip
_HARMLESS_TO_THE_LANDING = (
    Rule.OPTED_OUT,
    Rule.PROTECTED_NAMESPACE,
    Rule.EMPTY_DIR,
    Rule.JOB,
    Rule.GROUP,
    Rule.HOST_PATH,
    Rule.ORDERED,
)
_MAY_END_ITS_WORK = (Rule.JOB, Rule.GROUP)
OVERRIDABLE = (
    Rule.OPTED_OUT, Rule.PROTECTED_NAMESPACE, Rule.JOB, Rule.ONE_SHOT, Rule.PINNED, Rule.GANG, Rule.OTHER_SCHEDULER,
    Rule.UNMODELLED, Rule.COMES_BACK, Rule.GROUP, Rule.MACHINE, Rule.HOST_PATH, Rule.ORDERED,
)  # fmt: skip


def flag_for(rule: str) -> str | None:
    """Return the flag that overrides a rule, if any does."""
    return KUBECTLS_FLAGS.get(rule) or (f"--override={rule}" if rule in OVERRIDABLE else None)


def must_move(pod: Pod, goal: Goal) -> bool:
    """False for a pod that stays, as under `kubectl drain` or by Cluster API's label, or that is leaving already."""
    is_mirror = Mark.MIRROR in pod.marks or is_owned_by(pod, "Node")
    stays = is_mirror or (is_owned_by(pod, "DaemonSet") and Rule.DAEMON_SET in goal.overridden)
    return not (stays or pod.terminating) and _is_selected(pod, goal)


def _is_selected(pod: Pod, goal: Goal) -> bool:
    return not pod.marks & (Mark.LEFT_BY_DRAINS | Mark.PLACEHOLDER) and goal.pod_selector.matches(pod.labels)


def pods_on(nodes: Iterable[str], cluster: Cluster) -> Iterator[Pod]:
    return (pod for state in filter(None, map(cluster.nodes.get, nodes)) for pod in state.pods.values())


def pods_to_move(goal: Goal, cluster: Cluster) -> list[Pod]:
    return [pod for pod in pods_on(goal.vacate, cluster) if must_move(pod, goal)]


def leaving_pods(goal: Goal, world: World) -> list[Pod]:
    """Return the terminating pods that a drain waits for, whoever deleted them.

    On a node that is not Ready they never finish, which matters only if their replacement waits for that.
    """
    cluster = world.cluster
    pods = (pod for pod in pods_on(goal.vacate, cluster) if pod.terminating and _is_selected(pod, goal))
    awaited = (pod for pod in pods if not goal.has_given_up_on(pod, world.now))
    return [pod for pod in awaited if is_on_a_ready_node(pod, cluster) or is_replaced_once_gone(pod, cluster)]


def why_it_never_leaves(pod: Pod, goal: Goal, world: World) -> Obstacle | None:
    """Return the obstacle that one of the `leaving_pods` is, if waiting for it is no use and will not end."""
    if goal.skips_waiting_after < math.inf:
        return None
    if not is_on_a_ready_node(pod, world.cluster):
        reason = "it cannot finish terminating on a node that is not Ready, and is not replaced until it has"
        return Obstacle(pod, TERMINATING, reason)
    return Obstacle(pod, TERMINATING, "it does not finish terminating") if is_overdue(pod, world.now) else None


def rules_against(pod: Pod, world: World) -> list[Obstacle]:
    """Return every rule that applies to the pod, overridden or not, but for budgets. A critical pod moves like any."""
    found = {each.rule: each.detail for each in reversed(every_protection(pod, world.cluster, world.policy, world.now))}
    rules: dict[str, str] = dict(reversed(found.items()))
    if is_owned_by(pod, "DaemonSet"):
        return [Obstacle(pod, Rule.DAEMON_SET, rules[Rule.DAEMON_SET])]
    if pod.owner is None:  # also if it has opted in, as under kubectl
        rules[Rule.NO_CONTROLLER] = "it has no controller to replace it"
    elif pod.spec.tolerations and tolerates(pod.spec.tolerations, CORDON):
        rules[Rule.COMES_BACK] = "it tolerates a cordon, so the scheduler could put its replacement straight back"
    if pod.spec.empty_dir:
        rules[Rule.EMPTY_DIR] = "it has an emptyDir, whose data would be lost"
    if is_per_node(pod, world.cluster):  # it is not meant to land elsewhere
        rules = {rule: reason for rule, reason in rules.items() if rule not in _NOT_FOR_PER_NODE_PODS}
    return [Obstacle(pod, rule, reason) for rule, reason in rules.items() if rule != Rule.IN_FLUX]


def is_left_to_finish(pod: Pod, standing: list[Obstacle], cluster: Cluster) -> bool:
    """True for a protected pod that will leave by itself, so that a drain waits: a Job's, or one labelled so."""
    is_protected = any(each.rule not in (Rule.EMPTY_DIR, Rule.COMES_BACK) for each in standing)
    will_finish = is_owned_by(pod, "Job") or (Mark.LEFT_TO_FINISH in pod.marks and not is_owned_by(pod, "DaemonSet"))
    return is_protected and will_finish and is_on_a_ready_node(pod, cluster)


def flags_to_evict(standing: Iterable[Obstacle]) -> str:
    return " ".join(filter(None, (flag_for(each.rule) for each in standing)))


def waives_the_landing(overridden: list[Obstacle], doubt: str | None) -> bool:
    """True if whoever overrides these rules accepts that the pod may not run again. Lack of room is another matter."""
    rules = {each.rule for each in overridden}
    return bool(rules.difference(_HARMLESS_TO_THE_LANDING) or (doubt and rules.intersection(_MAY_END_ITS_WORK)))


def why_nodes_cannot_be_emptied(goal: Goal, world: World) -> str | None:
    """Return what has happened to the nodes that no move can mend."""
    cluster = world.cluster
    for name in goal.vacate:
        if (state := cluster.nodes.get(name)) and not state.node.cordoned:
            return f"someone has uncordoned {name}"
        if left := [pod.key for pod in cluster.on_unknown_node.members(name) if must_move(pod, goal)]:
            return f"{name} was deleted with {counted(len(left), 'pod')} still on it: {some_of(sorted(left))}"
    stuck = (pod for pod in leaving_pods(goal, world) if is_on_a_ready_node(pod, cluster))
    return next(
        (f"{pod.key} does not finish terminating" for pod in stuck if why_it_never_leaves(pod, goal, world)), None
    )
