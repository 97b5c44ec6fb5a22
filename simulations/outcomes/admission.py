"""Rules of admission that come after the residents have started, and so meet only their replacements."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from simulations import objects
from simulations.agreement.dice import Dice
from simulations.control_plane import ControlPlane
from simulations.objects import POD_SECURITY, RESTRICTED_CONTEXT, Json
from simulations.outcomes.workloads import Workload
from simulations.waiting import wait_for

_BOUNDS: tuple[Json, ...] = (
    {"max": {"cpu": "750m"}},
    {"min": {"cpu": "500m"}},
    {"default": {"cpu": "1"}},
    {"defaultRequest": {"memory": "256Mi"}},
    {"defaultRequest": {"memory": "6Gi"}},  # a node has room for two such pods
)
_SHOW_A_REFUSAL = ("Deployment", "ReplicaSet", "ReplicationController")  # in a condition; the others only in Events


@dataclass
class Rules:
    objects: list[Json] = field(default_factory=list)  # LimitRanges and quotas
    levels: dict[str, str] = field(default_factory=dict)  # of Pod Security, by namespace
    refused: Workload | None = None  # by a validating policy
    has_been_refused: bool = True  # it has been scaled up since, so the cluster shows that


def rules_for(dice: Dice, residents: Sequence[Workload], namespaces: Sequence[str]) -> Rules:
    """Return rules for these namespaces, and give some of the residents a security context."""
    rules = Rules()
    for namespace in namespaces:
        if dice.chance(0.25):
            rules.objects.append(objects.limit_range(namespace, **dice.choice(_BOUNDS)))
        if dice.chance(0.08):
            quota = objects.quota(namespace, {"requests.memory": "1Ti"})  # which no resident requests
            rules.objects.append(quota | {"metadata": quota["metadata"] | {"name": "memory"}})
        if dice.chance(0.2):
            rules.levels[namespace] = dice.pick("baseline", "restricted")
    for each in (each for each in residents if each.namespace in rules.levels):
        context = dice.pick(RESTRICTED_CONTEXT, RESTRICTED_CONTEXT, {}, {"capabilities": {"add": ["NET_ADMIN"]}})
        for manifest in filter(None, (each.manifest, each.update)):
            spec = manifest["spec"].get("template", manifest)["spec"]
            spec["containers"][0]["securityContext"] = context
    able = [each for each in residents if each.namespace in namespaces and each.kind in _SHOW_A_REFUSAL]
    rules.refused = dice.choice(able) if able and dice.chance(0.25) else None
    return rules


def enforce(plane: ControlPlane, every: Sequence[Rules]) -> None:
    """Put the rules in force, and wait until the policies are."""
    refused = [(rules.refused, rules.has_been_refused) for rules in every if rules.refused]
    plane.create(*(each for rules in every for each in rules.objects))
    refuse_new_pods(plane, *((workload.namespace, workload.name) for workload, _ in refused))
    for namespace, level in (each for rules in every for each in rules.levels.items()):
        plane.patch("Namespace", namespace, {"metadata": {"labels": {POD_SECURITY: level}}})
    shown = [workload for workload, has_been_refused in refused if has_been_refused]
    for workload in shown:
        plane.patch(workload.kind, workload.name, {"spec": {"replicas": len(workload.nodes) + 1}}, workload.namespace)
    wait_for(lambda: all(_shows_a_failure(plane, each) for each in shown), "the owners to be refused")


def refuse_new_pods(plane: ControlPlane, *apps: tuple[str, str]) -> None:
    """Have a validating policy refuse the pods of each namespace and app, and wait until it does."""

    def is_refused(namespace: str, app: str) -> bool:
        probe = objects.pod("probe", "500m", memory="1Mi", namespace=namespace, labels={"app": app})
        return "pin the image" in str(plane.call("POST", f"{plane.path('Pod', namespace)}?dryRun=All", probe)[1])

    plane.create(*(each for app in apps for each in objects.refusing_policy(*app)))
    wait_for(lambda: all(is_refused(*app) for app in apps), "the policies to be in force")


def _shows_a_failure(plane: ControlPlane, workload: Workload) -> bool:
    return objects.has_condition(plane.get(workload.kind, workload.name, workload.namespace), "ReplicaFailure")
