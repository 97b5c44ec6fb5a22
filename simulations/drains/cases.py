"""A generated cluster, with nodes to drain and perhaps new ones to take their pods."""

from dataclasses import dataclass

from simulations import objects
from simulations.agreement.dice import Dice
from simulations.objects import Json
from simulations.outcomes.admission import Rules
from simulations.outcomes.scenario import Scenario, scenario
from simulations.outcomes.workloads import Workload

# Our own rules are set aside, so that whatever blocks a node is something that `kubectl drain` would meet too.
# A Job that has not opted in blocks nothing, since a drain waits for it, so some cases keep that rule.
_FLAGS = ("--ignore-daemonsets", "--force")
_OVERRIDE = "--override=opted_out,protected_namespace,ordered"


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    nodes: list[str]
    new_nodes: list[Json]
    flags: tuple[str, ...]
    failure_rate: float  # of the pods that start during the drain
    spares_jobs: bool = False  # it is to wait for a Job that has not opted in, and here none ever finishes


def case(seed: int) -> Case:
    built, dice = scenario(seed), Dice(seed)
    built.arrivals.clear()
    old = dice.sample(built.nodes, dice.pick(1, 2, 2))
    new, is_easy = [], dice.chance(0.75)
    if is_easy:
        _remove_obstacles(built)
    for number, like in enumerate(old * (2 if is_easy else dice.pick(0, 1, 1, 1, 2))):
        labels = {key: value for key, value in like["metadata"]["labels"].items() if key != objects.HOST}
        new.append(
            objects.node(f"{built.prefix}new{number}", "4" if is_easy else dice.pick("2", "4", "4"), labels=labels)
        )
    for each in built.residents:
        if each.kind in ("Deployment", "ReplicaSet") and dice.chance(0.8):
            each.manifest["metadata"]["annotations"] = {"rescheduler.io/surge": "true"}
    surge = ("--surge",) if dice.chance(0.6) else ()
    names = [each["metadata"]["name"] for each in old]
    built.residents += (_pair(built, f"pair{number}", dice.choices(names, k=2)) for number in range(dice.pick(1, 2, 4)))
    failure_rate, spares_jobs = dice.pick(0, 0.3), dice.chance(0.5)
    flags = *_FLAGS, *surge, _OVERRIDE if spares_jobs else f"{_OVERRIDE},job"
    one_by_one = ("--max-parallel=1",) if dice.chance(0.5) else ()
    built.rules.has_been_refused = False  # so only asking the API server shows the policy
    if is_easy and dice.chance(0.4):
        built.rules = Rules()
    return Case(built, names, new, (*flags, *one_by_one), failure_rate, spares_jobs)


def _remove_obstacles(built: Scenario) -> None:
    """Keep only the budgets that let a pod go, and mend the StatefulSets. Most clusters would be blocked otherwise."""
    built.limits = [each for each in built.limits if each["spec"].get("maxUnavailable")]
    for each in built.residents:
        each.first_is_unready = False


def _pair(built: Scenario, name: str, nodes: list[str]) -> Workload:
    """Return two pods that must both move, and that no budget keeps from going together. They fit anywhere."""
    where: Json = {"namespace": built.trusted_namespace, "nodeSelector": built.selector}
    return Workload(objects.deployment(name, "0", replicas=2, **where), [0, 0], nodes)
