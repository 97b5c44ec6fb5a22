"""A generated cluster, with nodes to drain and perhaps new ones to take their pods."""

from dataclasses import dataclass

from simulations import objects
from simulations.agreement.dice import Dice
from simulations.objects import Json
from simulations.outcomes.scenario import Scenario, scenario
from simulations.outcomes.workloads import Workload

# Our own rules are set aside, so that whatever blocks a node is something that `kubectl drain` would meet too.
_FLAGS = ("--ignore-daemonsets", "--force", "--override=opted_out,protected_namespace,job")


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    nodes: list[str]
    new_nodes: list[Json]
    flags: tuple[str, ...]
    failure_rate: float  # of the pods that start during the drain


def case(seed: int) -> Case:
    built, dice = scenario(seed), Dice(seed)
    built.arrivals.clear()
    old = dice.sample(built.nodes, dice.pick(1, 1, 2))
    new = []
    for number, like in enumerate(old * dice.pick(0, 1, 1, 1, 2)):
        labels = {key: value for key, value in like["metadata"]["labels"].items() if key != objects.HOST}
        new.append(objects.node(f"{built.prefix}new{number}", dice.pick("2", "4", "4"), labels=labels))
    for each in built.residents:
        if each.kind in ("Deployment", "ReplicaSet") and dice.chance(0.8):
            each.manifest["metadata"]["annotations"] = {"rescheduler.io/surge": "true"}
    surge = ("--surge",) if dice.chance(0.6) else ()
    names = [each["metadata"]["name"] for each in old]
    built.residents += (_pair(built, f"pair{number}", dice.choices(names, k=2)) for number in range(dice.pick(1, 2, 4)))
    return Case(built, names, new, (*_FLAGS, *surge), failure_rate=dice.pick(0, 0.3))


def _pair(built: Scenario, name: str, nodes: list[str]) -> Workload:
    """Return two pods that must both move, and that no budget keeps from going together. They fit anywhere."""
    where: Json = {"namespace": built.trusted_namespace, "nodeSelector": built.selector}
    return Workload(objects.deployment(name, "0", replicas=2, **where), [0, 0], nodes)
