"""The same plans for GPUs that pods claim through DRA, and for GPUs that a device plug-in counts."""

import gc
import random
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from rescheduler.core.forecast.apply import apply
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.room import plan_for, stuck_critical_pods
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import World
from rescheduler.snapshots.assembly import snapshot_of
from simulations import objects
from simulations.benchmarks.measure import show, show_against
from simulations.objects import Json
from simulations.objects.devices import (
    GPU_CLASS,
    GPU_DRIVER,
    allocated,
    claim_from,
    claim_template,
    device,
    device_class,
    option,
    resource_slice,
    wanted,
)

_NODES, _GPUS, _CRITICAL, _APPS = 500, 8, 20, 100
_NAMESPACE = "kube-system"
_RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
_STUCK = {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


class _Run(NamedTuple):
    planning: float  # CPU seconds to make each plan and apply it, as `simulate` does
    loading: float
    plans: list[Plan]


def claiming() -> None:
    """Each figure is from the fastest of three runs, every one on a cluster that has just been loaded."""
    counted, claimed = (min((_run(each) for _ in range(3)), key=lambda run: run.planning) for each in (False, True))
    if sum(bool(plan.moves) for plan in counted.plans) < _CRITICAL:
        raise RuntimeError("the case does not measure what it says: a plan evicts nobody")
    detail = f"{claimed.planning:.2f} s against {counted.planning:.2f} s"
    show_against("plans by claims, against counted GPUs", claimed.planning / counted.planning, 3, "x", detail)
    same = sum(_outline(one) == _outline(other) for one, other in zip(claimed.plans, counted.plans, strict=True))
    victims = " against ".join(str(sum(len(plan.moves) for plan in run.plans)) for run in (claimed, counted))
    show("  with the same node, victims and landings", f"{same} of {_CRITICAL}; {victims} victims")
    show("  loading", f"{claimed.loading:.2f} s against {counted.loading:.2f} s")


def _outline(plan: Plan) -> object:
    return plan.node, plan.proven, [(move.pod.name, move.lands_on) for move in plan.moves]


def _run(by_claims: bool) -> _Run:
    items, began = list(_fleet(by_claims)), time.process_time()
    snapshot, policy, plans = snapshot_of(items), Policy(), []
    gc.freeze()  # as the commands do
    loaded = time.process_time()
    for pod in stuck_critical_pods(snapshot.cluster, policy):
        plans.append(plan_for(pod, snapshot.cluster, policy, snapshot.now))
        apply(plans[-1], World(snapshot.cluster, policy, snapshot.now))
    planning = time.process_time() - loaded
    gc.unfreeze()
    return _Run(planning, loaded - began, plans)


def _fleet(by_claims: bool) -> Iterator[Json]:
    """No node has more than two GPUs free, and a critical pod needs four or eight."""
    chance = random.Random(1)
    templates = {
        count: claim_template(f"gpus-{count}", wanted(option(count=count)), _NAMESPACE) for count in (1, 2, 4, 8)
    }
    gpus = [device(f"gpu-{number}", {"model": "H100", "index": number}, {"memory": "80Gi"}) for number in range(_GPUS)]

    def pod(app: str, name: str, count: int, status: Json, **spec: Any) -> tuple[Json, Json | None]:
        built = objects.pod(name, "4", requests=None if by_claims else {"example.com/gpu": str(count)}, **spec)
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
        built["metadata"] |= {"uid": name, "labels": {"app": app}, "ownerReferences": [owner]}
        built["status"] = dict(status)
        return built, claim_from(templates[count], built) if by_claims else None

    if by_claims:
        yield from (device_class(GPU_CLASS, f"device.driver == '{GPU_DRIVER}'"), *templates.values())
    for node in (f"node-{number}" for number in range(_NODES)):
        source = resource_slice(node, gpus, nodeName=node)
        yield objects.node(node, "64", resources=None if by_claims else {"example.com/gpu": str(_GPUS)})
        yield from [source] if by_claims else ()
        busy = [each["name"] for each in chance.sample(gpus, _GPUS - chance.choice((0, 0, 1, 1, 2)))]
        while busy:
            count = chance.choice([each for each in (1, 1, 2, 2, 4) if each <= len(busy)])
            app, own, busy = f"model-{count}-{chance.randrange(_APPS)}", busy[:count], busy[count:]
            resident, claim = pod(app, f"{app}-{node}-{own[0]}", count, _RUNNING, namespace=_NAMESPACE, nodeName=node)
            yield resident
            yield from [allocated(claim, source, own, [resident])] if claim else ()
    for name in (f"critical-{number:02}" for number in range(_CRITICAL)):
        urgent = {"priorityClassName": objects.GENTLE_CLASS, "priority": 1_000_000_000, "preemptionPolicy": "Never"}
        yield from filter(None, pod(name, name, chance.choice((4, 4, 8)), _STUCK, namespace=_NAMESPACE, **urgent))
