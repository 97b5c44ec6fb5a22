"""One random cluster with devices, residents that have some, and pending pods that ask for some."""

import uuid
from collections.abc import Iterator
from typing import Any

from simulations import objects
from simulations.agreement.claims import faulty_spec, random_spec, risky_spec, shares_spec
from simulations.agreement.dice import GPU, ZONES, Dice
from simulations.agreement.hardware import BANDWIDTH, Hardware, classes
from simulations.objects import ZONE, Json
from simulations.objects.devices import (
    allocated,
    claim_from,
    claim_template,
    name_claim,
    option,
    owned_claim,
    resource_claim,
    wanted,
)

RISKY = "risky"  # the label of a pod whose claim has a fault that the scheduler may never get to
_NAMESPACE, _PENDING_PODS = "lab", 70


def device_scenario(seed: int, gates: bool) -> list[Json]:
    """Objects as they should end up, in an order in which they can be created. `gates` uses all of `LATER_GATES`."""
    dice = Dice(seed)
    zones = {f"node-{number}": dice.choice(ZONES) for number in range(dice.randint(5, 9))}
    nodes = [_node(dice, name, zone) for name, zone in zones.items()]
    hardware = Hardware(dice, zones, gates)
    users = _Users(dice, gates, {each["metadata"]["name"] for each in nodes if GPU in each["status"]["capacity"]})
    for source in hardware.current:
        users.occupy(source, hardware)
    for number in range(_PENDING_PODS):
        users.add_pending(f"pending-{number}")
    return [
        objects.namespace(_NAMESPACE, {"resource.kubernetes.io/admin-access": "true"}),
        objects.priority_class("low", 0, preempts=False),
        *nodes,
        *classes(gates),
        *hardware.slices,
        *users.templates,
        *users.pods,
        *users.claims,
    ]


def _node(dice: Dice, name: str, zone: str) -> Json:
    taints = [objects.taint("dedicated")] if dice.chance(0.1) else []
    # Never 0: we read that as no resource at all, and 1.34 takes it for a plug-in with nothing to give.
    by_plug_in = dice.maybe(0.25, **{GPU: dice.pick("1", "2")})
    return objects.node(name, "64", labels={ZONE: zone}, taints=taints, resources=by_plug_in)


class _Users:
    def __init__(self, dice: Dice, gates: bool, with_plug_in: set[str]) -> None:
        self.pods: list[Json] = []
        self.claims: list[Json] = []
        self.templates: list[Json] = []
        self._named: list[Json] = []  # the claims that a pending pod may join
        self._dice, self._gates, self._with_plug_in = dice, gates, with_plug_in
        self._fullness = dice.pick(0.15, 0.3, 0.5)

    def occupy(self, source: Json, hardware: Hardware) -> None:
        """Allocate some of the slice's devices, as the scheduler could have done."""
        dice, spent = self._dice, set[str]()
        for each in source["spec"]["devices"]:
            kind, nodes = each["attributes"]["kind"]["string"], hardware.nodes_for(source, each)
            cores = {name for e in each.get("consumesCounters", ()) for name in e["counters"]} - {"memory"}
            if kind == "pad" or not nodes or cores & spent or len(cores | spent) > 3:
                continue
            if each.get("allowMultipleAllocations"):
                for _ in range(dice.randrange(BANDWIDTH // 4 + 1)):
                    share = {"shareID": str(uuid.UUID(int=dice.getrandbits(128))), "consumedCapacity": {"bandwidth": 4}}
                    asked = option(kind, capacity={"requests": {"bandwidth": 4}})
                    self._add_resident(asked, source, each["name"], nodes[0], share)
            elif dice.chance(self._fullness):
                admin = dice.maybe(0.1, adminAccess=True)
                self._add_resident(option(kind, **admin), source, each["name"], dice.choice(nodes), admin)
                spent |= cores

    def add_pending(self, name: str) -> None:
        dice, gates = self._dice, self._gates
        pod = self._pod(name, **dice.maybe(0.1, nodeSelector={ZONE: dice.choice(ZONES)}))
        if dice.chance(0.06):
            self._claim(pod, faulty_spec(dice))
        elif dice.chance(0.04):
            self._claim(pod, risky_spec(dice))
            pod["metadata"]["labels"][RISKY] = "true"
        elif gates and dice.chance(0.06):
            self._claim(pod, shares_spec(dice))
        elif gates and dice.chance(0.15):
            pod["spec"] |= {"containers": list(self._containers("main"))}
            pod["spec"] |= dice.maybe(0.3, initContainers=list(self._containers("init")))
            if dice.chance(0.3):
                self._claim(pod, wanted(option("gpu")))
        else:
            if joins := self._named and dice.chance(0.15):
                name_claim(pod, dice.choice(self._named))
            for _ in (count := range(dice.randrange(2)) if joins else dice.few()):
                self._claim(pod, random_spec(dice, gates, most=3 - len(count)))

    def _add_resident(self, asked: Json, source: Json, name: str, node: str, result: Json) -> None:
        """Its claim is for an extended resource, from a template, or named: then it has up to two pods."""
        dice, spec = self._dice, wanted(asked)
        holders = [self._pod(f"resident-{len(self.pods)}", nodeName=node)]
        pod, claim_name = holders[0], f"claim-{len(self.claims)}"
        if self._gates and asked == option("gpu") and node not in self._with_plug_in and dice.chance(0.3):
            claim = owned_claim(claim_name, spec, pod)
            claim["metadata"]["annotations"] = {"resource.kubernetes.io/extended-resource-claim": "true"}
            pod["spec"]["containers"][0]["resources"]["limits"][GPU] = "1"
            mapping = [{"containerName": "main", "resourceName": GPU, "requestName": "r0"}]
            made = {"resourceClaimName": claim_name, "requestMappings": mapping}
            pod["status"] = {"extendedResourceClaimStatus": made}
        elif dice.chance(0.6):
            claim = claim_from(self._template(spec), pod)
        else:
            claim = resource_claim(claim_name, spec, _NAMESPACE)
            holders = dice.pick([], holders, holders, [pod, self._pod(f"resident-{len(self.pods)}", nodeName=node)])
            for each in holders:
                name_claim(each, claim)
            self._named += [claim] if holders else []  # the scheduler would deallocate one that has no holder
        self.claims.append(allocated(claim, source, [name], holders, **result))
        if dice.chance(0.1):
            pod["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"

    def _claim(self, pod: Json, spec: Json) -> None:
        if self._dice.chance(0.5):
            self.claims.append(claim_from(self._template(spec), pod))
        else:
            self.claims.append(resource_claim(f"claim-{len(self.claims)}", spec, _NAMESPACE))
            name_claim(pod, self.claims[-1])

    def _template(self, spec: Json) -> Json:
        self.templates.append(claim_template(f"template-{len(self.templates)}", spec, _NAMESPACE))
        return self.templates[-1]

    def _pod(self, name: str, **spec: Any) -> Json:
        self.pods.append(objects.pod(name, namespace=_NAMESPACE, priorityClassName="low", **spec))
        return self.pods[-1]

    def _containers(self, prefix: str) -> Iterator[Json]:
        for number in self._dice.few():
            name = self._dice.pick(*[GPU] * 9, "deviceclass.resource.kubernetes.io/large")
            limits = {name: self._dice.pick("1", "1", "2")}
            yield {"name": f"{prefix}-{number}", "image": "pause", "resources": {"limits": limits}}
