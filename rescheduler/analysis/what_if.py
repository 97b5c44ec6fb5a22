"""Changes to suppose before planning: nodes removed, and manifests applied."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from rescheduler.analysis.budgets import recounted
from rescheduler.analysis.controller import Presence
from rescheduler.analysis.node_loss import Displaced, goes_with_its_node, lose_nodes, lost_with
from rescheduler.analysis.rollout import roll
from rescheduler.analysis.simulator import Simulator, Step
from rescheduler.core.eviction.missing_pods import Shortfall, shortfalls, why_class_is_barred
from rescheduler.core.eviction.refusals import NotCreated, why_never_admitted, why_not_admitted
from rescheduler.core.index.cluster import Cluster, Value
from rescheduler.core.index.owners import pods_of, workload_name
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import shared
from rescheduler.core.model.pods import DEFAULT_SCHEDULER, GKE_PACKING_SCHEDULER, Pod
from rescheduler.core.model.policy import queue_order, why_not_judged
from rescheduler.core.model.wording import counted
from rescheduler.core.model.workloads import Workload


@dataclass(frozen=True, slots=True)
class WhatIf:
    """The nodes to remove and the objects to add."""

    removed_nodes: tuple[str, ...] = ()
    added_pods: tuple[Pod, ...] = ()
    added_values: tuple[Value, ...] = ()  # their workloads, claims and the like


AS_IT_IS = WhatIf()
_INJECTED_SCHEDULERS = ("fargate-scheduler", GKE_PACKING_SCHEDULER)


@dataclass(frozen=True, slots=True)
class Stage:
    """How things stand once the changes are made."""

    steps: tuple[Step, ...]  # what is decided already: rollouts, and critical pods lost for good
    queue: tuple[Pod, ...]  # the pods to plan for, in their turn
    displaced: tuple[Displaced, ...]
    notes: tuple[str, ...]
    unmade: Mapping[str, int]  # by workload: the pods that a stalled rollout never gets to


def set_stage(simulator: Simulator, what_if: WhatIf) -> Stage:
    """Make the what-if's changes to the cluster, and return what is decided and what is left to plan.

    An added workload that exists already is rolled out, as it would be after `kubectl apply`.
    """
    cluster = simulator.cluster
    workloads = [value for value in what_if.added_values if isinstance(value, Workload)]
    existing = {each.key: each for each in cluster.all(Workload).values()} if workloads else {}
    for value in what_if.added_values:
        cluster.put(value)
    admitted = _with_injected_scheduler(what_if.added_pods, cluster)
    recount_added_budgets(what_if, cluster)
    loss = lose_nodes(simulator, what_if.removed_nodes, deleted=True)
    added = {pod.uid: pod for pod in admitted if not lost_with(pod, what_if.removed_nodes)}

    steps, notes, unmade = [*loss.gone, *_never_admitted(added, simulator)], [], {}
    refused = {step.plan.pod.owner.uid for step in steps if step.stop and step.plan.pod.owner}
    for workload in (each for each in workloads if each.key in existing and each.uid not in refused):
        new = [added.pop(pod.uid) for pod in list(added.values()) if pod.owner and pod.owner.uid == workload.uid]
        if new and why_not_judged(new[0], simulator.policy):
            steps += map(simulator.place, new)
            continue
        rollout = roll(simulator, workload, pods_of(existing[workload.key], cluster), new)
        steps += rollout.steps
        unmade[workload.key] = rollout.wanted - len(rollout.steps)
        progress = f"{rollout.replaced} of {counted(rollout.wanted, 'new pod')} placed"
        notes.append(f"{workload.key} exists, so its manifest is rolled out over the present pods: {progress}.")
    if what_if.removed_nodes:
        nodes = " ".join(what_if.removed_nodes)
        notes.append(
            f"A node that is removed waits for no budget. For a drain, ask `rescheduler drain {nodes} --dry-run`."
        )
    _delete_namesakes(added.values(), simulator)
    steps += filter(None, map(simulator.create, added.values()))

    decided = {step.plan.pod.uid for step in steps if step.blocked}
    waiting = {pod.uid: pod for pod in (*simulator.queue(), *added.values()) if pod.uid not in decided}
    return Stage(tuple(steps), tuple(sorted(waiting.values(), key=queue_order)), loss.ordinary, tuple(notes), unmade)


def still_short(simulator: Simulator, what_if: WhatIf) -> list[Shortfall]:
    """Return today's shortfalls, but for those that the what-if mends or applies anew. Call it before `set_stage`."""
    cluster = simulator.cluster
    applied = {value.key for value in what_if.added_values if isinstance(value, Workload)}
    today = shortfalls(cluster, simulator.policy, simulator.now)
    lacking = [each for each in today if workload_name(each.pod, cluster) not in applied]
    mendable = [each for each in lacking if each.refusal == why_not_admitted(each.pod, cluster)]
    with cluster.trial():
        for value in what_if.added_values if mendable else ():
            cluster.put(value)
        mended = {each.workload.uid for each in mendable if not why_not_admitted(each.pod, cluster)}
    return [each for each in lacking if each.workload.uid not in mended]


def recount_added_budgets(what_if: WhatIf, cluster: Cluster) -> None:
    for budget in (value for value in what_if.added_values if isinstance(value, Budget)):
        cluster.put(recounted(budget, cluster))


def _with_injected_scheduler(pods: Collection[Pod], cluster: Cluster) -> list[Pod]:
    """Give new pods the scheduler that a cloud's admission gave their workload's pods, or else their namespace's."""
    seen: dict[str, set[str]] = defaultdict(set)  # by workload, and by namespace
    namespaces = {pod.namespace for pod in pods}
    for pod in cluster.pods.values() if pods else ():
        if pod.namespace in namespaces:
            seen[workload_name(pod, cluster)].add(pod.spec.scheduler)
            seen[pod.namespace].update(() if goes_with_its_node(pod) else [pod.spec.scheduler])

    def admitted(pod: Pod) -> Pod:
        name, *others = seen.get(workload_name(pod, cluster)) or seen.get(pod.namespace) or [DEFAULT_SCHEDULER]
        is_injected = pod.spec.scheduler == DEFAULT_SCHEDULER and name in _INJECTED_SCHEDULERS and not others
        return replace(pod, spec=shared(replace(pod.spec, scheduler=name))) if is_injected else pod

    return list(map(admitted, pods))


def _never_admitted(added: dict[str, Pod], simulator: Simulator) -> list[Step]:
    """Take out of `added` the pods that a rule refuses whatever happens, and return their steps."""
    refusals: dict[object, NotCreated | None] = {}
    steps, has_the_chart = [], simulator.controller.presence is not Presence.ABSENT
    for pod in list(added.values()):
        if (alike := pod.owner or pod.uid) not in refusals:
            barred = why_class_is_barred(pod, simulator.cluster, simulator.policy) if has_the_chart else None
            refusals[alike] = why_never_admitted(pod, pod.spec, simulator.cluster) or barred
        if refusal := refusals[alike]:
            steps.append(simulator.refused(added.pop(pod.uid), refusal))
    return steps


def _delete_namesakes(pods: Collection[Pod], simulator: Simulator) -> None:
    keys = {pod.key for pod in pods}
    for namesake in [pod for pod in simulator.cluster.pods.values() if pod.key in keys] if keys else ():
        simulator.delete(namesake)
