"""The changes that an operator could make for a stuck pod, each with its description and a way to try it out."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from rescheduler.analysis.harms import Harm, HarmKind, Harms, harms_of_waiving
from rescheduler.analysis.node_loss import goes_with_its_node
from rescheduler.analysis.simulator import Simulator
from rescheduler.analysis.stops import Advice, kubectl
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.surge import has_opted_in
from rescheduler.core.forecast.recovery import running
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.devices import Reach
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import HOSTNAME, PREFER_NO_SCHEDULE, Node, Toleration, tolerates
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import CRITICAL_CLASS, CRITICAL_PRIORITY, Policy
from rescheduler.core.model.resources import CPU, MEMORY, describe_requests, format_amount, resource_label
from rescheduler.core.model.wording import counted
from rescheduler.core.model.workloads import SURGE_ANNOTATION, Workload
from rescheduler.core.scheduler.filters.node_unschedulable import CORDON

_NEW_NODE = "the new node"


class Lever(StrEnum):
    """The kinds of change, gentlest first. The values are stable: JSON carries them."""

    MAKE_ROOM = "make_room"
    UNGATE = "ungate"
    UNCORDON = "uncordon"
    MEND = "mend_pod"
    TRUST = "trust_namespace"
    MAKE_CRITICAL = "make_critical"
    LIMIT = "raise_limit"
    SURGE = "surge"
    REQUEST = "lower_request"
    BUDGET = "relax_budget"
    UNPROTECT = "unprotect"
    TOLERATE = "tolerate"
    PLACEMENT = "relax_placement"
    ADD_NODE = "add_node"
    OPT_IN = "opt_in"
    DELETE = "delete_pod"


class Case(NamedTuple):
    """A stuck pod with the cluster and policy around it: everything that a `Change` can alter."""

    pod: Pod
    simulator: Simulator


@dataclass(frozen=True, slots=True)
class Change:
    """One thing that an operator could do, with the kubectl command for it if there is one."""

    lever: Lever
    text: str
    apply: Callable[[Case], Case] = field(compare=False)  # it may change the cluster, so only within a trial
    command: str | None = None
    drastic: bool = False  # offered only after every other way
    extent: float = 0  # how far it goes, among changes of its lever
    harms: Harms = ()  # that it does whatever the plan

    @property
    def advice(self) -> Advice:
        return Advice(self.text, self.command, self.harms)


Changes = tuple[Change, ...]


@contextmanager
def supposing(case: Case, supposed: Iterable[Change]) -> Iterator[Case]:
    """Yield the case with these changes made, and undo them on exit."""
    with case.simulator.trial():
        for change in supposed:
            case = change.apply(case)
        case.simulator.cluster.put(case.pod)
        yield case


def _to_spec(**fields: Any) -> Callable[[Case], Case]:
    return lambda case: case._replace(pod=replace(case.pod, spec=replace(case.pod.spec, **fields)))


def _to_policy(fields: Callable[[Policy], dict[str, Any]]) -> Callable[[Case], Case]:
    def apply(case: Case) -> Case:
        policy = case.simulator.policy
        return case._replace(simulator=replace(case.simulator, policy=replace(policy, **fields(policy))))

    return apply


def _to_cluster(edit: Callable[[Cluster], object]) -> Callable[[Case], Case]:
    def apply(case: Case) -> Case:
        edit(case.simulator.cluster)
        return case

    return apply


def lower_request(pod: Pod, resource: str, amount: int) -> Change:
    def apply(case: Case) -> Case:
        requests = FrozenMap(case.pod.spec.requests | {resource: amount})
        return _to_spec(requests=requests)(case)

    now = pod.requests[resource]
    cut = f"by {format_amount(resource, now - amount)}, from {format_amount(resource, now)}"
    text = f"lower its {resource_label(resource)} request {cut} to {format_amount(resource, amount)}"
    return Change(Lever.REQUEST, text, apply, drastic=2 * amount < now, extent=1 - amount / now)


def raise_limit(setting: str, value: int) -> Change:
    """Return the change that sets a limit of `Policy`, such as `max_victims`, to this value."""
    flag = f"--{setting.replace('_', '-')}={value}"
    return Change(Lever.LIMIT, f"run rescheduler with {flag}", _to_policy(lambda _: {setting: value}), extent=value)


def promotions(pod: Pod, policy: Policy) -> Iterator[Changes]:
    """Yield the ways to make the pod critical: first one that needs no new pod, then one that raises its priority."""
    trust = Change(
        Lever.TRUST,
        f"trust its namespace, with --critical-namespaces={pod.namespace}",
        _to_policy(lambda policy: {"trusted_namespaces": policy.trusted_namespaces | {pod.namespace}}),
    )
    annotation = "annotate", "--overwrite", "pod", pod.name, "rescheduler.io/critical=true"
    annotate = Change(
        Lever.MAKE_CRITICAL,
        "annotate it as critical",
        lambda case: case._replace(pod=replace(case.pod, marks=case.pod.marks | Mark.ASKS_CRITICAL)),
        None if Mark.EXPECTED in pod.marks else kubectl("-n", pod.namespace, *annotation),
    )
    trusted = () if pod.namespace in policy.trusted_namespaces else (trust,)
    if not policy.is_critical(pod):
        yield trusted if policy.asks_to_be_critical(pod) else (annotate, *trusted)
    if pod.spec.priority < CRITICAL_PRIORITY:
        promote = _to_spec(priority=CRITICAL_PRIORITY, priority_class=CRITICAL_CLASS, may_preempt=False)
        advice = f"give it the PriorityClass {CRITICAL_CLASS}, if it can wait while rescheduler is down"
        yield Change(Lever.MAKE_CRITICAL, advice, promote, extent=1), *trusted


def relaxations(pod: Pod) -> Iterator[Change]:
    """Yield a change for each of the pod's own scheduling constraints that could be given up."""
    spec = pod.spec
    if spec.gates:
        yield Change(Lever.UNGATE, "have its scheduling gates removed", _to_spec(gates=()))
    if not goes_with_its_node(pod):
        for key, value in sorted(spec.node_selector.items()):
            yield Change(Lever.PLACEMENT, f"drop {key}={value} from its node selector", _without_selector(key))
        if spec.node_affinity is not None:
            yield Change(Lever.PLACEMENT, "drop its required node affinity", _to_spec(node_affinity=None))
    if spec.affinity:
        yield Change(Lever.PLACEMENT, "make its pod affinity preferred, not required", _to_spec(affinity=()))
    if spec.anti_affinity:
        yield Change(Lever.PLACEMENT, "make its pod anti-affinity preferred, not required", _to_spec(anti_affinity=()))
    if spec.spread:
        yield Change(Lever.PLACEMENT, "set its topology spread to ScheduleAnyway", _to_spec(spread=()), extent=1)
    if not all(each.honor_taints for each in spec.spread):
        text = "set nodeTaintsPolicy: Honor in its topology spread, so that nodes which cannot take it do not count"
        yield Change(Lever.PLACEMENT, text, _honoring_taints)


def _honoring_taints(case: Case) -> Case:
    return _to_spec(spread=tuple(replace(each, honor_taints=True) for each in case.pod.spec.spread))(case)


def _without_selector(key: str) -> Callable[[Case], Case]:
    def apply(case: Case) -> Case:
        rest = FrozenMap({other: value for other, value in case.pod.spec.node_selector.items() if other != key})
        return _to_spec(node_selector=rest)(case)

    return apply


def openings(pod: Pod, node: Node, policy: Policy) -> Iterator[Change]:
    """Yield the changes that would let the pod onto the node: uncordoning it, and tolerating its taints.

    Kubernetes' own taints are left out: they report a fault, which tolerating does not mend. Any other is there to keep
    the node for something else.
    """
    if node.cordoned:
        yield uncordon(node)
    for taint in node.taints:
        harmless = taint.effect == PREFER_NO_SCHEDULE or taint.key == policy.taint_key
        if not (harmless or taint.key.startswith("node.kubernetes.io/") or tolerates(pod.spec.tolerations, taint)):
            tolerate = _with_toleration(Toleration(taint.key, taint.value, taint.effect))
            control_plane = taint.key.startswith("node-role.kubernetes.io/")
            text, harm = f"let it tolerate the taint {taint}", Harm(HarmKind.RESERVED_NODE, str(taint))
            yield Change(Lever.TOLERATE, text, tolerate, drastic=control_plane, harms=(harm,))


def uncordoned(node: Node) -> Node:
    return replace(node, cordoned=False, taints=tuple(each for each in node.taints if each.key != CORDON.key))


def uncordon(node: Node) -> Change:
    apply = _to_cluster(lambda cluster: cluster.put(uncordoned(node)))
    return Change(Lever.UNCORDON, f"uncordon node {node.name}", apply, kubectl("uncordon", node.name))


def _with_toleration(toleration: Toleration) -> Callable[[Case], Case]:
    return lambda case: _to_spec(tolerations=(*case.pod.spec.tolerations, toleration))(case)


def add_node(like: Node) -> Change:
    """Return the change that adds a copy of a node. If the stuck pod is a DaemonSet's, the copy runs one too."""

    def add(case: Case) -> Case:
        put_copy(like, _NEW_NODE, case.simulator.cluster, case.pod if goes_with_its_node(case.pod) else None)
        return case

    size = describe_requests(FrozenMap({each: like.allocatable.get(each, 0) for each in (CPU, MEMORY)}))
    return Change(Lever.ADD_NODE, f"add a node like {like.name} ({size})", add)


def put_copy(like: Node, name: str, cluster: Cluster, daemon: Pod | None = None) -> None:
    """Add a copy of a node, empty but for its DaemonSet and static pods. A pending `daemon` replaces its sibling."""
    labels = FrozenMap(like.labels | {HOSTNAME: name})
    cluster.put(Node(name, like.allocatable, labels, like.taints, by_dra=like.by_dra))
    for each in list(cluster.devices.local.members(like.name)):
        devices = tuple(replace(device, reach=Reach(name)) for device in each.devices)
        cluster.put(
            replace(each, name=f"{each.name} on {name}", pool=f"{each.pool} on {name}", node=name, devices=devices)
        )
    agents = list(filter(goes_with_its_node, cluster.nodes[like.name].pods.values()))
    if daemon and daemon.node is None:
        agents = [*(each for each in agents if each.owner != daemon.owner), running(daemon)]
    for agent in agents:
        cluster.put(replace(agent, uid=f"{agent.uid} on {name}", node=name))


def may_be_changed(budget: Budget) -> bool:
    """False for a budget whose status cannot be computed, or that an operator writes: no edit or surge gets past it."""
    return not (budget.is_operated or budget.failure)


def relax_budget(budget: Budget, more: int) -> Change:
    """Return the change that lets a budget allow `more` further disruptions."""
    text = f"let the budget {budget.key} allow {counted(more, 'more disruption')}"
    desired, harms = budget.healthy - budget.allowed - more, _harms_of_loosening(budget)
    if desired < 0:  # its status lacks the counts from which a new rule would follow
        eased = replace(budget, allowed=budget.allowed + more)
        return Change(Lever.BUDGET, text, _to_cluster(lambda cluster: cluster.put(eased)), extent=more, harms=harms)
    by_floor = budget.max_unavailable is None
    key, value = (
        ("minAvailable", desired) if by_floor else ("maxUnavailable", max(budget.expected, budget.healthy) - desired)
    )

    def relax(cluster: Cluster) -> None:
        present = cluster.all(Budget)[budget.key]
        eased = replace(present, allowed=max(0, present.healthy - desired), desired=desired)
        cluster.put(replace(eased, min_available=value) if by_floor else replace(eased, max_unavailable=value))

    patch = json.dumps({"spec": {key: value}}, separators=(",", ":"))
    command = kubectl("-n", budget.namespace, "patch", "pdb", budget.name, "-p", patch)
    return Change(Lever.BUDGET, text, _to_cluster(relax), command, extent=more, harms=harms)


def _harms_of_loosening(budget: Budget) -> Harms:
    """Return a harm if the budget lacks healthy pods, since it may then be guarding a quorum."""
    wanted = max(budget.expected, budget.desired)
    harm = Harm(HarmKind.SHORT_BUDGET, budget.key, f"{budget.healthy} of {wanted} healthy")
    return (harm,) if budget.healthy < wanted else ()


def narrow_budget(budget: Budget) -> Change:
    text = f"delete the budget {budget.key}, or narrow its selector, so that only one covers the pod"
    remove = _to_cluster(lambda cluster: cluster.remove(Budget, budget.key))
    return Change(Lever.BUDGET, text, remove, harms=_harms_of_loosening(budget))


def surge_for(workload: Workload, policy: Policy) -> Iterator[Change]:
    """Yield what a surge of this workload still lacks: its annotation, the `--surge` flag, or both."""
    if not has_opted_in(workload, policy):
        words = "annotate", "--overwrite", workload.kind.lower(), workload.name, f"{SURGE_ANNOTATION}=true"
        allow = _to_cluster(lambda cluster: cluster.put(replace(workload, allows_surge=True)))
        text = f"let {workload.key} start a spare before an eviction"
        yield Change(Lever.SURGE, text, allow, kubectl("-n", workload.namespace, *words))
    if not policy.surge:
        yield Change(Lever.SURGE, "run rescheduler with --surge", _to_policy(lambda _: {"surge": True}))


def unprotections(victim: Pod, policy: Policy) -> Iterator[Change]:
    """Yield the changes that would lift those of a pod's protections that someone chose.

    The others are left alone, since they prevent lasting harm.
    """
    if Mark.DO_NOT_EVICT in victim.marks or victim.protected_until:
        unmarked = replace(victim, marks=victim.marks & ~Mark.DO_NOT_EVICT, protected_until=0.0)
        unmark = _to_cluster(lambda cluster: victim.uid in cluster.pods and cluster.put(unmarked))
        yield Change(Lever.UNPROTECT, f"remove the do-not-evict annotation from {victim.key}", unmark)
    if victim.namespace in policy.protected_namespaces:
        expose = _to_policy(lambda policy: {"protected_namespaces": policy.protected_namespaces - {victim.namespace}})
        yield Change(Lever.UNPROTECT, f"take {victim.namespace} out of --protected-namespaces", expose)
    if (grace := policy.grace_period_of(victim)) > policy.pod_scheduled_timeout:
        wait = _to_policy(lambda policy: {"pod_scheduled_timeout": max(grace, policy.pod_scheduled_timeout)})
        yield Change(Lever.LIMIT, f"run rescheduler with --pod-scheduled-timeout={grace}s", wait)


def delete_pod(victim: Pod) -> Change:
    text = f"delete {victim.key} yourself, which nothing will replace"
    delete = _to_cluster(lambda cluster: cluster.remove(Pod, victim.uid))
    command = kubectl("-n", victim.namespace, "delete", "pod", victim.name)
    return Change(Lever.DELETE, text, delete, command, True, harms=harms_of_waiving([Rule.NO_CONTROLLER], victim))
