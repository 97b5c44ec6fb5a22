"""Random workloads of every built-in kind, each with what the generator knows of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from simulations import objects
from simulations.agreement.dice import Dice
from simulations.objects import HOST, SHUTDOWN_SECONDS, ZONE, Json

_OPT_OUTS = (
    {"rescheduler.io/evict": "false"},
    {"karpenter.sh/do-not-disrupt": "true"},
    {"karpenter.sh/do-not-disrupt": "24h"},
    {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
    {"cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion"},
)
_MAY_EVICT = {"rescheduler.io/evict": "true"}
_SAFE_TO_EVICT = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
_MIN_READY_SECONDS = 5  # longer than a pod that crashes is Ready
_DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget"}]}
_IGNORE_DISRUPTION = {"action": "Ignore", **_DISRUPTED}
_FAIL_ON_EXIT_1 = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}}
# Fields of a Job's spec, and whether losing one pod may fail the Job or one of its indexes.
_JOB_POLICIES: tuple[tuple[Json, bool], ...] = (
    ({}, False),
    ({"backoffLimit": 1}, False),
    ({"backoffLimit": 1, "podReplacementPolicy": "Failed"}, False),
    ({"backoffLimit": 0, "podFailurePolicy": {"rules": [_IGNORE_DISRUPTION]}}, False),
    ({"podFailurePolicy": {"rules": [_IGNORE_DISRUPTION, _FAIL_ON_EXIT_1]}}, False),
    ({"completionMode": "Indexed", "backoffLimitPerIndex": 1}, False),
    ({"backoffLimit": 0}, True),
    ({"podFailurePolicy": {"rules": [{"action": "FailJob", **_DISRUPTED}]}}, True),
    ({"podFailurePolicy": {"rules": [_FAIL_ON_EXIT_1, _IGNORE_DISRUPTION]}}, True),
    ({"completionMode": "Indexed", "backoffLimitPerIndex": 0}, True),
)


@dataclass
class Workload:
    """An owner or a bare pod. Its name has no dash, so a pod's name shows whose it is."""

    manifest: Json
    millicores: list[int]  # of each pod, by ordinal
    nodes: list[str] = field(default_factory=list)  # where those pods start; none if that is up to the scheduler
    protected: str | None = None  # why none of its pods may be harmed
    critical: bool = False
    update: Json | None = None  # a patch that starts a rollout once it runs
    first_is_unready: bool = False
    from_cron_job: bool = False
    min_ready: int = 0  # its minReadySeconds, set once it runs
    has_opted_in: bool = False  # a Job to being interrupted, or a StatefulSet to being stranded
    may_fail: bool = False  # a Job, all of whose pods accept that their work ends for good

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"]["namespace"])

    @property
    def is_ordered(self) -> bool:
        return self.kind == "StatefulSet" and self.manifest["spec"].get("podManagementPolicy") != "Parallel"


def workload_name(pod_name: str) -> str:
    return pod_name.partition("-")[0]


def resident(dice: Dice, number: int, millicores: int, nodes: list[str], **pod: Any) -> Workload:
    """Return a workload that starts on these nodes, or on the first few. `pod` holds fields of its pods."""
    build = dice.choices(list(_KINDS), list(_KINDS.values()))[0]
    name = f"{build.__name__.replace('_', '')}{number}"
    opt_out = dice.choice(_OPT_OUTS) if dice.chance(0.08) else {}
    pod["annotations"] = opt_out | shutdown(dice) | pod.get("annotations", {})
    if len(nodes) > 1 and dice.chance(0.3):
        if len(set(nodes)) == len(nodes) and dice.chance(0.6):
            pod["affinity"] = objects.apart_from(name, HOST)
        else:
            pod["topologySpreadConstraints"] = objects.spread_over(name, dice.pick(HOST, ZONE))
    built = build(dice, name, millicores, nodes, pod)
    if opt_out:
        built.protected = "it has opted out"
    return built


def add_owners_wishes(dice: Dice, workload: Workload) -> None:
    """Let some Jobs and StatefulSets opt in, protect the other Jobs, and give some services a minReadySeconds."""
    if workload.kind in ("Pod", "DaemonSet"):
        return
    spec = workload.manifest["spec"]
    annotations = spec["template"]["metadata"]["annotations"]
    if workload.kind == "Job":
        workload.has_opted_in = _IGNORE_DISRUPTION in spec.get("podFailurePolicy", {}).get("rules", ())
    else:
        workload.min_ready = dice.pick(0, 0, _MIN_READY_SECONDS)
    if workload.protected:
        return
    if workload.kind == "StatefulSet" and dice.chance(0.25):
        annotations |= _MAY_EVICT
        workload.has_opted_in = True
    elif workload.kind == "Job" and not workload.has_opted_in:
        annotations |= (word := dice.pick({}, {}, _MAY_EVICT, _SAFE_TO_EVICT))
        workload.has_opted_in, workload.protected = bool(word), None if word else "its Job has not opted in"
        workload.may_fail = word == _MAY_EVICT


def shutdown(dice: Dice) -> Json:
    """Return the annotations of a pod that stops at once or, less often, takes seconds."""
    return {SHUTDOWN_SECONDS: dice.pick("1", "3")} if dice.chance(0.25) else {}


def _replicated(
    build: Callable[..., Json], name: str, millicores: int, nodes: list[str], pod: Json, **spec: Any
) -> Workload:
    manifest = build(name, f"{millicores}m", replicas=len(nodes), spec=spec, **pod)
    return Workload(manifest, [millicores] * len(nodes), nodes)


def _deployment(_: Dice, name: str, millicores: int, nodes: list[str], pod: Json) -> Workload:
    return _replicated(objects.deployment, name, millicores, nodes, pod)


def _replica_set(_: Dice, name: str, millicores: int, nodes: list[str], pod: Json) -> Workload:
    return _replicated(objects.replica_set, name, millicores, nodes, pod)


def _replication_controller(_: Dice, name: str, millicores: int, nodes: list[str], pod: Json) -> Workload:
    return _replicated(objects.replication_controller, name, millicores, nodes, pod)


def _stateful_set(dice: Dice, name: str, millicores: int, nodes: list[str], pod: Json) -> Workload:
    policy = dice.pick("OrderedReady", "OrderedReady", "Parallel")
    built = _replicated(objects.stateful_set, name, millicores, nodes, pod, podManagementPolicy=policy)
    built.first_is_unready = len(nodes) > 1 and dice.chance(0.35)
    if dice.chance(0.35):
        # The new revision asks for less, so a forecast from the wrong revision finds room where there is none.
        partition, smaller = dice.randint(max(1, len(nodes) - 1), len(nodes)), millicores // 2
        containers = objects.template(name, f"{smaller}m")["spec"]["containers"]
        strategy = {"rollingUpdate": {"partition": partition}}
        built.update = {"spec": {"updateStrategy": strategy, "template": {"spec": {"containers": containers}}}}
        built.millicores[partition:] = [smaller] * (len(nodes) - partition)
    return built


def _job(dice: Dice, name: str, millicores: int, nodes: list[str], pod: Json) -> Workload:
    """At most two pods, since a Job's delay before it replaces a pod doubles with each that it loses."""
    policy, may_fail = dice.choice(_JOB_POLICIES)
    built = _replicated(objects.job, name, millicores, nodes[: dice.pick(1, 1, 2)], pod, **policy)
    built.protected = "losing it may fail its Job" if may_fail else None
    built.from_cron_job = dice.chance(0.25)
    return built


def _bare_pod(_: Dice, name: str, millicores: int, nodes: list[str], pod: Json) -> Workload:
    return Workload(objects.pod(name, f"{millicores}m", **pod), [millicores], nodes[:1], "it has no controller")


_KINDS = {_deployment: 7, _replica_set: 1.5, _replication_controller: 1.5, _stateful_set: 5, _job: 4, _bare_pod: 1}
