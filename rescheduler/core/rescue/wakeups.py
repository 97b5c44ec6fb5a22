"""Which changes in the cluster could alter the plan for a waiting pod.

When in doubt the pod is woken, since that costs only one more plan.
"""

from dataclasses import replace
from enum import Enum, auto

from rescheduler.core.eviction.state import has_state
from rescheduler.core.index.cluster import Cluster, Value
from rescheduler.core.model.admission import LimitRange, MutatingWebhooks, Service, ValidatingWebhooks
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.devices import DeviceClaim
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Pod, Rejections
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Autoscaler, Quota, Workload
from rescheduler.core.plans.plan import Blocker, Plan
from rescheduler.core.scheduler.filters.node_affinity import wanted_nodes
from rescheduler.core.scheduler.profile import looks_across_nodes

_FEW_NODES = 8


class ChangeKind(Enum):
    """The kinds of change that a sleeping pod can wait for."""

    ROOM = auto()  # a pod left, began to, or changed in a way that bears on its eviction
    ARRIVAL = auto()  # a pod was bound, or a pending pod of a group has changed
    BUDGET = auto()
    WORKLOAD = auto()
    LAYOUT = auto()  # nodes, storage, namespaces, classes
    HOLD = auto()  # one was lifted
    BRAKE = auto()  # the ledger or the pause switch changed


Wakeup = tuple[ChangeKind, str | None]
"""With the node on which it happened or is awaited. None: it bears on every node."""


def wakeup_for(before: Value | None, after: Value | None, policy: Policy) -> Wakeup | None:
    """Return the wakeup that an object's change amounts to, or None if it can help no waiting pod."""
    either = after or before
    if isinstance(either, Pod):
        assert before is None or isinstance(before, Pod)
        return _of_pod(before, either)
    if isinstance(either, Budget):
        tightened = isinstance(before, Budget) and isinstance(after, Budget) and _only_tightened(before, after)
        return None if tightened else (ChangeKind.BUDGET, None)
    if isinstance(either, DeviceClaim):  # its pods' own changes tell of the rest
        is_routine = isinstance(before, DeviceClaim) and not before.is_pinned and not either.is_pinned
        return None if is_routine else (ChangeKind.LAYOUT, None)
    if isinstance(after, Rejections):
        return None
    if isinstance(either, Workload | Autoscaler | Quota | LimitRange | Service | ValidatingWebhooks | MutatingWebhooks):
        return ChangeKind.WORKLOAD, None
    if isinstance(before, Node) and isinstance(after, Node) and _unheld(before, policy) == _unheld(after, policy):
        return (ChangeKind.HOLD, after.name) if after.hold_record is None else None
    return ChangeKind.LAYOUT, None


def _of_pod(before: Pod | None, after: Pod) -> Wakeup | None:
    if before is not None and (node := before.node or before.nominated_node):
        return ChangeKind.ROOM, None if looks_across_nodes(before.spec) else node
    is_news = after.node or after.nominated_node or after.group
    return (ChangeKind.ARRIVAL, after.node) if is_news else None


def _only_tightened(before: Budget, after: Budget) -> bool:
    same = replace(before, allowed=after.allowed, healthy=after.healthy, disrupted=after.disrupted) == after
    return same and after.allowed <= before.allowed and after.healthy <= before.healthy


def _unheld(node: Node, policy: Policy) -> Node:
    """Return the node without our hold's taint and record."""
    taints = tuple(taint for taint in node.taints if taint.key != policy.taint_key)
    return replace(node, taints=taints, hold_record=None)


def wakeups_awaited(plan: Plan, cluster: Cluster, policy: Policy) -> set[Wakeup]:
    """Return the changes that could unblock the pod of a blocked plan."""
    spec = plan.pod.spec
    if plan.blocker is Blocker.NOT_RESCUABLE or spec.unmodelled:
        return set()
    wakeups: set[Wakeup] = {(ChangeKind.LAYOUT, None)}
    if plan.blocker is not Blocker.NO_NODE:
        wakeups |= {(ChangeKind.BUDGET, None), (ChangeKind.WORKLOAD, None)}
    if plan.pod.group:  # its other members may need anything
        return {(kind, None) for kind in ChangeKind}
    nodes = wanted_nodes(spec, cluster)
    is_tied = nodes.bit_count() <= _FEW_NODES
    # A budget or a protected pod may be named as the blocker, although one with state would do if it could go.
    residents = (pod for state in cluster.nodes.states(nodes if is_tied else 0) for pod in state.pods.values())
    is_state_in_the_way = plan.blocker is not Blocker.NO_NODE and any(map(has_state, residents))
    # A replacement may be kept from its landing only by another hold.
    if plan.blocker in (Blocker.UNSAFE, Blocker.STATE) or is_state_in_the_way:
        wakeups.add((ChangeKind.HOLD, None))
    depends_on_landings = plan.blocker not in (Blocker.NO_NODE, Blocker.PROTECTED, Blocker.BUDGET) or policy.surge
    if looks_across_nodes(spec) or depends_on_landings or is_state_in_the_way:
        return wakeups | {(ChangeKind.ROOM, None), (ChangeKind.ARRIVAL, None)}
    if not is_tied:
        return wakeups | {(ChangeKind.ROOM, None)}
    # A DaemonSet's pod gains nothing from churn on other nodes.
    return wakeups | {(ChangeKind.ROOM, state.name) for state in cluster.nodes.states(nodes)}
