"""Builds a small, nearly full cluster from a seed, and the critical pods that then arrive in it.

Many share one control plane. Each has its own namespaces, nodes and zones, and its pods select its nodes.
"""

from dataclasses import dataclass, field

from simulations import objects
from simulations.agreement.dice import Dice
from simulations.objects import CRITICAL, GENTLE_CLASS, HOST, ZONE, Json
from simulations.outcomes.admission import Rules, rules_for
from simulations.outcomes.workloads import Workload, add_owners_wishes, resident, shutdown, workload_name

PRIORITY_CLASSES = (
    objects.priority_class("low", 0),
    objects.priority_class("normal", 100),
    objects.priority_class("patient", 500, preempts=False),
    objects.priority_class("high", 1000),
    objects.gentle_class(),
)
_CLUSTER = "simulations.rescheduler.io/cluster"
_TEAMS = ("shop", "data", "batch")
_SMALLEST = 250  # millicores


@dataclass
class Scenario:
    seed: int
    nodes: list[Json] = field(default_factory=list)
    residents: list[Workload] = field(default_factory=list)
    limits: list[Json] = field(default_factory=list)  # budgets and quotas, made once the residents run
    rules: Rules = field(default_factory=Rules)  # likewise
    arrivals: list[Workload] = field(default_factory=list)

    @property
    def prefix(self) -> str:
        """The start of the name of each of its namespaces, nodes and zones."""
        return f"c{self.seed}-"

    @property
    def selector(self) -> Json:
        """The labels that only its nodes have."""
        return {_CLUSTER: str(self.seed)}

    @property
    def trusted_namespace(self) -> str:
        return f"{self.prefix}system"

    @property
    def protected_namespace(self) -> str:
        return f"{self.prefix}vault"

    @property
    def namespaces(self) -> list[str]:
        return [self.trusted_namespace, self.protected_namespace, *(self.prefix + team for team in _TEAMS)]

    @property
    def workloads(self) -> list[Workload]:
        return self.residents + self.arrivals

    def workload_of(self, pod_name: str) -> Workload:
        return next(each for each in self.workloads if each.name == workload_name(pod_name))


def scenario(seed: int) -> Scenario:
    return Generator(seed).build()


class Generator:
    def __init__(self, seed: int) -> None:
        self._dice = Dice(seed)
        self._scenario = Scenario(seed)
        self._selector = self._scenario.selector
        self._free: dict[str, int] = {}  # millicores, by node
        self._slack: dict[str, int] = {}  # how many of those stay free
        # A plan takes the lowest priority that it can, and such victims preempt nobody. So in most clusters the
        # critical pods need the first zone, where no pod of low priority starts.
        self._is_tiered = self._dice.chance(0.6)
        self._first_zone: list[str] = []

    def build(self) -> Scenario:
        dice, built = self._dice, self._scenario
        self._add_nodes()
        if dice.chance(0.5):
            self._add_daemon_set()
        while roomy := [node for node in self._free if self._room(node) >= _SMALLEST]:
            self._add_resident(max(roomy, key=self._room))
        self._add_budgets()
        self._add_quotas()
        for number in range(dice.pick(1, 1, 1, 2, 2, 3)):
            built.arrivals.append(self._critical(f"critical{number}"))
        if dice.chance(0.15):
            built.arrivals.append(self._queued())
        for each in built.residents:
            add_owners_wishes(dice, each)
        built.rules = rules_for(dice, built.residents, [built.prefix + team for team in _TEAMS])
        return built

    def _room(self, node: str) -> int:
        return self._free[node] - self._slack[node]

    def _add_nodes(self) -> None:
        dice = self._dice
        for number in range(dice.pick(3, 3, 4, 4, 5)):
            self._add_node("ab"[number % 2], dice.pick(3, 3, 4), dice.pick(0, 250, 500, 750, 1000, 1250))

    def _add_node(self, zone: str, cores: int, slack: int) -> None:
        prefix = self._scenario.prefix
        name = f"{prefix}node{len(self._free)}"
        self._scenario.nodes.append(objects.node(name, str(cores), labels=self._selector | {ZONE: prefix + zone}))
        self._free[name], self._slack[name] = cores * 1000, slack
        if zone == "a":
            self._first_zone.append(name)

    def _add_daemon_set(self) -> None:
        manifest = objects.daemon_set(
            "agent",
            f"{_SMALLEST}m",
            namespace=self._scenario.trusted_namespace,
            nodeSelector=self._selector,
            priorityClassName=self._dice.pick("low", "high", "system-node-critical"),
        )
        self._settle(Workload(manifest, [_SMALLEST] * len(self._free), list(self._free), "it belongs to a DaemonSet"))

    def _next_resident(self, first: str) -> tuple[str, int, list[str]]:
        """Return the priority class and size of a workload that starts on this node, and the nodes barred to it."""
        dice = self._dice
        priority = dice.pick("low", "low", "normal", "patient", "high")
        if self._is_tiered:
            upper, lower = ("normal", "normal", "high", "high", "patient"), ("low", "low", "low", "normal")
            priority = dice.choice(upper if first in self._first_zone else lower)
        size = dice.pick(250, 500, 500, 750, 750, 1000, 1500)
        return priority, size, self._first_zone if self._is_tiered and priority == "low" else []

    def _add_resident(self, first: str) -> None:
        dice, built = self._dice, self._scenario
        priority, size, barred = self._next_resident(first)
        size = min(size, self._room(first) // _SMALLEST * _SMALLEST)
        nodes = [first]
        for _ in range(dice.pick(0, 1, 1, 2)):
            fitting = [n for n in self._free if n not in barred and self._room(n) >= size * (nodes.count(n) + 1)]
            nodes += dice.sample(fitting, min(1, len(fitting)))

        namespace = dice.choices(built.namespaces, (1, 1, 10, 8, 6))[0]
        workload = resident(
            dice,
            len(built.residents),
            size,
            nodes,
            namespace=namespace,
            nodeSelector=self._selector,
            priorityClassName=priority,
            annotations=CRITICAL if namespace == built.trusted_namespace else {},
        )
        if namespace == built.trusted_namespace:
            workload.protected, workload.critical = "it is critical", True
        elif namespace == built.protected_namespace:
            workload.protected = "its namespace is protected"
        self._settle(workload)

    def _settle(self, workload: Workload) -> None:
        self._scenario.residents.append(workload)
        for node, size in zip(workload.nodes, workload.millicores, strict=True):
            self._free[node] -= size

    def _add_budgets(self) -> None:
        dice, built = self._dice, self._scenario
        whole = built.prefix + dice.choice(_TEAMS) if dice.chance(0.3) else None
        for each in built.residents:
            if each.kind not in ("Pod", "DaemonSet") and dice.chance(0.05 if each.namespace == whole else 0.3):
                allowed = dice.pick(0, 1, 1)
                by_minimum = each.kind == "Job" or dice.chance(0.5)  # maxUnavailable needs an owner that scales
                rule: Json = {"minAvailable": len(each.nodes) - allowed} if by_minimum else {"maxUnavailable": allowed}
                built.limits.append(objects.budget(each.name, namespace=each.namespace, **rule))
        if whole and (ready := sum(len(each.nodes) - each.first_is_unready for each in self._residents_of(whole))):
            budget = objects.budget("everything", namespace=whole, minAvailable=ready - dice.pick(0, 0, 1))
            budget["spec"]["selector"] = {}
            built.limits.append(budget)

    def _add_quotas(self) -> None:
        dice, built = self._dice, self._scenario
        for namespace in (built.prefix + team for team in _TEAMS):
            sizes = [size for each in self._residents_of(namespace) for size in each.millicores]
            if sizes and dice.chance(0.3):
                headroom = dice.pick(4, 0, 0, -1)
                by_count = {"pods": str(len(sizes) + headroom)}
                by_cpu = {"requests.cpu": f"{max(0, sum(sizes) + headroom * 500)}m"}
                built.limits.append(objects.quota(namespace, dice.pick(by_count, by_cpu)))

    def _residents_of(self, namespace: str) -> list[Workload]:
        return [each for each in self._scenario.residents if each.namespace == namespace]

    def _critical(self, name: str) -> Workload:
        """Return a critical workload whose pods are too large for the free room of any node that they select."""
        dice, built = self._dice, self._scenario
        nodes, selector = list(self._free), self._selector
        if self._is_tiered:
            nodes, selector = self._first_zone, selector | {ZONE: f"{built.prefix}a"}
        size = max(self._free[node] for node in nodes) + dice.pick(250, 250, 500, 750)
        priority = dice.choices((GENTLE_CLASS, "system-cluster-critical", "high"), (18, 1, 1))[0]
        pod: Json = {
            "namespace": built.trusted_namespace,
            "nodeSelector": selector,
            "priorityClassName": priority,
            "annotations": shutdown(dice) | (CRITICAL if priority == "high" else {}),
        }
        if dice.chance(0.12):
            replicas, manifest = len(nodes), objects.daemon_set(name, f"{size}m", **pod)
        else:
            replicas = dice.pick(1, 1, 1, 2)
            apart = dice.maybe(0.5, affinity=objects.apart_from(name, HOST))
            manifest = objects.deployment(name, f"{size}m", replicas=replicas, **apart, **pod)
        return Workload(manifest, [size] * replicas, protected="it is critical", critical=True)

    def _queued(self) -> Workload:
        """Return an ordinary workload whose pod fits nowhere, and so competes for any room that is freed."""
        pod: Json = {"namespace": self._scenario.trusted_namespace, "nodeSelector": self._selector}
        size = max(self._free.values()) + _SMALLEST
        return Workload(objects.deployment("queued", f"{size}m", **pod), [size])
