"""Large, nearly full, synthetic clusters. The same recipe always gives the same objects."""

import json
import random
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from simulations import objects
from simulations.benchmarks.realism import as_served
from simulations.objects import HOST, ZONE, Json
from simulations.objects.storage import DRIVER

PRIORITIES = {"batch": 0, "web": 100, "core": 1000, objects.GENTLE_CLASS: 1_000_000_000}
_ZONES = ("east", "north", "west")
_PODS_PER_APP, _APPS_PER_TEAM, _ADDONS = 10, 25, 25
_BEGAN = "2026-01-01T00:00:00Z"


@dataclass(frozen=True)
class Recipe:
    nodes: int
    critical: int
    pods_per_node: int = 30
    millicores: tuple[int, ...] = (100, 100, 200, 250, 300, 500, 500, 750, 1000, 1000, 1500, 2000, 4000)
    needs: tuple[int, ...] = (2000, 3000, 4000, 6000)  # millicores of a critical pod
    slack: int = 1500  # a node has up to so many millicores free
    constrained: bool = False  # most workloads have anti-affinity, spread, a node selector or a volume
    budgets_spent: bool = False  # every workload has a budget that allows nothing, so that no plan exists
    addons: bool = False  # a replica of one of 25 critical workloads, of 2 CPU, runs on every tenth node
    varied: bool = False  # hardly two workloads have the same size, and they also request disk and a device
    workloads: int = 0  # so few, and each spread over zones and by preference over nodes. 0: one for every ten pods
    waiting: int = 0  # ordinary pods that are stuck, for each node
    realistic: bool = False  # pods carry all that a real API server returns


class App(NamedTuple):
    name: str
    namespace: str
    millicores: int
    mebibytes: int
    priority_class: str
    rule: str | None = None
    disruptions: int | None = None  # None: no budget
    disk: int = 0  # mebibytes
    devices: int = 0


class Fleet:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        chance = random.Random(1)
        count = recipe.workloads or recipe.nodes * recipe.pods_per_node // _PODS_PER_APP
        apps = [self._app(index, chance) for index in range(count)]
        self.residents = {f"node-{n}": chance.sample(apps, recipe.pods_per_node) for n in range(recipe.nodes)}
        if recipe.addons:
            addons = [App(f"system{n}", "kube-system", 2000, 6000, objects.GENTLE_CLASS) for n in range(_ADDONS)]
            for residents, addon in zip(list(self.residents.values())[::10], cycle(addons)):
                residents[0] = addon
        self.replicas = Counter(app for residents in self.residents.values() for app in residents)
        self._slack = {
            name: (chance.randrange(0, recipe.slack, 50), chance.randrange(0, 4 * recipe.slack, 128))
            for name in self.residents
        }
        rule = "apart" if recipe.constrained else None
        self.critical = [
            App(
                f"addon{index:03}",
                "kube-system",
                need,
                3 * need,
                objects.GENTLE_CLASS,
                rule and chance.choice((rule, "spread")),
            )
            for index, need in enumerate(chance.choices(recipe.needs, k=recipe.critical))
        ]
        if recipe.varied:
            self.critical = [
                app._replace(disk=5 * app.millicores, devices=app.millicores // 200) for app in self.critical
            ]

    def _app(self, index: int, chance: random.Random) -> App:
        recipe = self.recipe
        millicores = chance.choice(recipe.millicores)
        priority_class = chance.choices(("batch", "web", "core"), (5, 4, 1))[0]
        rule = chance.choice(("apart", "apart", "spread", "zone", "volume", None)) if recipe.constrained else None
        rule = "widely" if recipe.workloads else rule
        disruptions = 0 if recipe.budgets_spent else chance.choice((0, 1, 1, 2, *[None] * 8))
        team = f"team-{index // _APPS_PER_TEAM}"
        if recipe.varied:
            sizes = chance.randrange(20, 400), chance.randrange(32, 1200)
            return App(
                f"app{index}",
                team,
                *sizes,
                "batch",
                None,
                None,
                chance.randrange(100, 2000),
                chance.choice((0, 0, 1, 2)),
            )
        return App(
            f"app{index}", team, millicores, millicores * chance.randint(1, 5), priority_class, rule, disruptions
        )

    def surroundings(self) -> Iterator[Json]:
        """Everything but the pods, in an order in which an API server accepts it."""
        yield from map(objects.namespace, sorted({app.namespace for app in self.replicas}))
        for name, value in PRIORITIES.items():
            yield objects.priority_class(name, value, preempts=name != objects.GENTLE_CLASS)
        for name, apps in self.residents.items():
            spare_cpu, spare_memory = self._slack[name]
            cpu, memory = (
                sum(app.millicores for app in apps) + spare_cpu,
                sum(app.mebibytes for app in apps) + spare_memory,
            )
            more = _more_resources(sum(app.disk for app in apps), sum(app.devices for app in apps))
            yield objects.node(
                name,
                f"{cpu}m",
                memory=f"{memory}Mi",
                pods=len(apps) + 20,
                labels={ZONE: _zone_of(name)},
                resources=more,
            )
            if self.recipe.constrained:
                driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": 16}}
                yield objects.manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [driver]})
            for app in apps:
                if app.rule == "volume":
                    yield from objects.bound_claim(
                        f"{app.name}-{name}", namespace=app.namespace, where={ZONE: _zone_of(name)}
                    )
        for app, replicas in self.replicas.items():
            if app.disruptions is not None:
                floor = max(0, replicas - app.disruptions)
                status = {"currentHealthy": replicas, "expectedPods": replicas, "desiredHealthy": floor}
                budget = objects.budget(app.name, namespace=app.namespace, minAvailable=floor)
                yield budget | {"status": status | {"disruptionsAllowed": replicas - floor}}

    def running_pods(self) -> Iterator[Json]:
        return (self.pod(app, f"{app.name}-{node}", node) for node, apps in self.residents.items() for app in apps)

    def pod(self, app: App, name: str, node: str | None = None) -> Json:
        by_preference = objects.spread_over(app.name, HOST)[0] | {"whenUnsatisfiable": "ScheduleAnyway"}
        rules: dict[str | None, Json] = {
            "apart": {"affinity": objects.apart_from(app.name, HOST)},
            "spread": {"topologySpreadConstraints": objects.spread_over(app.name, ZONE, max_skew=3)},
            "widely": {"topologySpreadConstraints": [*objects.spread_over(app.name, ZONE, max_skew=3), by_preference]},
            "zone": {"nodeSelector": {ZONE: _zone_of(node or "node-0")}},
            "volume": {"volumes": [objects.mount(name)]},
        }
        size, spec = f"{app.millicores}m", rules.get(app.rule, {}) | ({"nodeName": node} if node else {})
        more = _more_resources(app.disk, app.devices)
        pod = objects.pod(name, size, memory=f"{app.mebibytes}Mi", requests=more, namespace=app.namespace, **spec)
        owner = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": app.name,
            "uid": _uid(app.name),
            "controller": True,
        }
        pod["metadata"] |= {"labels": {"app": app.name}, "ownerReferences": [owner]}
        pod["spec"]["priorityClassName"] = app.priority_class
        if app.priority_class == objects.GENTLE_CLASS:
            pod["spec"]["preemptionPolicy"] = "Never"
        return as_served(pod) if self.recipe.realistic else pod

    def recorded(self) -> Iterator[Json]:
        """As a dump would show it, with every critical pod stuck."""
        yield from self.surroundings()
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        stuck = {
            "phase": "Pending",
            "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}],
        }
        for pod in self.running_pods():
            yield _admitted(pod, running | pod.get("status", {}))
        for app in self.critical:
            yield _admitted(self.pod(app, app.name), stuck)
        for index in range(self.recipe.nodes * self.recipe.waiting):
            kind = index // self.recipe.waiting
            app = App(f"queued{kind}", "team-0", self.recipe.slack + 25 * (kind % 100), 256, "batch")
            yield _admitted(self.pod(app, f"queued-{index}"), stuck)

    def write(self, path: Path) -> Path:
        with path.open("w") as file:
            file.write('{"apiVersion": "v1", "kind": "List", "items": [')
            for index, item in enumerate(self.recorded()):
                file.write("," * bool(index) + json.dumps(item))
            file.write("]}")
        return path


def _more_resources(disk: int, devices: int) -> Json:
    return ({"ephemeral-storage": f"{disk}Mi"} if disk else {}) | (
        {"example.com/device": str(devices)} if devices else {}
    )


def _zone_of(node: str) -> str:
    return _ZONES[int(node.rpartition("-")[2]) % len(_ZONES)]


def _uid(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def _admitted(pod: Json, status: Json) -> Json:
    pod["metadata"] |= {"uid": _uid(pod["metadata"]["name"]), "creationTimestamp": _BEGAN}
    pod["spec"]["priority"] = PRIORITIES[pod["spec"]["priorityClassName"]]
    return pod | {"status": status}
