"""Random devices and their classes: GPUs and links, and with the later gates partitions, shares and taints."""

from collections.abc import Iterator
from typing import Any

from simulations.agreement.dice import GPU, ZONES, Dice
from simulations.objects import ZONE, Json
from simulations.objects.devices import amounts, device, device_class, resource_slice

LATER_GATES = ("DRAPartitionableDevices", "DRAConsumableCapacity", "DRADeviceTaints", "DRAExtendedResource")
ROOT = "resource.kubernetes.io/pcieRoot"
BANDWIDTH = 10  # of a NIC
_PARTS = {"whole": "0123", "half-0": "01", "half-1": "23", "middle": "12", "quarter-0": "0", "quarter-3": "3"}
_POLICIES: tuple[Json, ...] = (
    {},
    {"requestPolicy": {"default": "1"}},
    {"requestPolicy": {"default": "2", "validValues": ["2", "4", "8"]}},
    {"requestPolicy": {"default": "2", "validRange": {"min": "2", "max": "6", "step": "2"}}},
    {"requestPolicy": {"default": "4", "validRange": {"min": "3"}}},
)
# With DRAConsumableCapacity, 1.34 checks a request's nth device against the capacity of the slice's nth, and crashes
# if the slice is shorter. So each slice then begins with ample devices that no class selects.
_PADDING = [device(f"pad-{n}", {"kind": "pad"}, {"memory": "1Pi", "bandwidth": "1P"}) for n in range(7)]


def driver_of(kind: str) -> str:
    return f"{kind}.example.com"


def classes(gates: bool) -> Iterator[Json]:
    """One for each kind of device, under its name, and one more for some of the GPUs."""
    for kind in ("gpu", "link", "part", "nic"):
        is_kind = f"device.driver == '{driver_of(kind)}' && device.attributes['{driver_of(kind)}'].kind == '{kind}'"
        yield device_class(kind, is_kind, **({"extendedResourceName": GPU} if gates and kind == "gpu" else {}))
        if kind == "gpu":
            yield device_class("large", is_kind, "device.attributes['gpu.example.com'].model != 'T4'")


class Hardware:
    def __init__(self, dice: Dice, zones: dict[str, str], gates: bool) -> None:
        self.slices: list[Json] = []
        self.current: list[Json] = []  # those of each pool's newest generation
        self._dice, self._zones, self._gates = dice, zones, gates
        self._is_updating = dice.chance(0.3)
        self._tainted = ("gpu", "link", "nic", *["part"] * dice.chance(0.25)) if gates else ()
        for node in zones:
            if dice.chance(0.85):
                gpus = [self._gpu(number) for number in range(dice.randint(1, 5))]
                self._pool("gpu", node, gpus, nodeName=node)
            if gates and dice.chance(0.75):
                self._pool("nic", node, [self._nic(number) for number in dice.few()], nodeName=node)
            if gates and dice.chance(0.7):
                self._partitions(node, nodeName=node)
        for zone in dice.some(ZONES):
            self._pool("link", zone, [self._device("link", number) for number in range(3)], **_in_zone(zone))
        if dice.chance(0.5):
            self._pool("link", "everywhere", [self._device("link", number) for number in dice.few()], allNodes=True)
        if gates and dice.chance(0.6):
            self._partitions("rack", perDeviceNodeSelection=True)

    def nodes_for(self, source: Json, each: Json) -> list[str]:
        """Return the nodes that reach a device of this slice."""
        reach = each if "perDeviceNodeSelection" in source["spec"] else source["spec"]
        selector = reach.get("nodeSelector")
        return [
            node
            for node, zone in self._zones.items()
            if reach.get("allNodes") or reach.get("nodeName") == node or selector == _in_zone(zone)["nodeSelector"]
        ]

    def _pool(self, kind: str, pool: str, devices: list[Json], **reach: Any) -> None:
        """Spread the devices over slices. While a pool is being updated, it may lack one, or still have an old one."""
        dice, cut = self._dice, self._dice.randrange(len(devices))
        parts = [devices[:cut], devices[cut:]] if cut else [devices]
        count = len(parts) + (self._is_updating and dice.chance(0.15))
        self.current += [self._slice(kind, pool, each, generation=2, slices=count, **reach) for each in parts]
        if dice.chance(0.2):
            self._slice(kind, pool, [*devices, devices[0] | {"name": "gone"}], generation=1, **reach)

    def _partitions(self, pool: str, **reach: Any) -> None:
        """Boards of four cores, each offered in overlapping parts, and each in a slice of its own."""
        dice, boards = self._dice, self._dice.few() if "nodeName" in reach else range(1)
        for board in boards:
            name, parts = f"board-{dice.pick(0, board)}", []
            for part in dice.sample(list(_PARTS), 3):
                cores = {f"core-{core}": 1 for core in _PARTS[part]} | {"memory": f"{len(_PARTS[part])}Gi"}
                consumes = [{"counterSet": name, "counters": amounts(cores)}]
                parts.append(self._device("part", f"{board}-{part}", consumesCounters=consumes))
                if "perDeviceNodeSelection" in reach:
                    parts[-1] |= dice.pick({"nodeName": dice.choice(list(self._zones))}, _in_zone(dice.choice(ZONES)))
            counters = {f"core-{core}": 1 for core in _PARTS["whole"]} | {"memory": dice.pick("3Gi", "4Gi", "4Gi")}
            shared = [{"name": name, "counters": amounts(counters)}]
            self.current.append(self._slice("part", pool, parts, slices=len(boards), sharedCounters=shared, **reach))

    def _slice(self, kind: str, pool: str, devices: list[Json], **spec: Any) -> Json:
        number = len(self.slices)
        reach = {"nodeName": "nowhere"} if "perDeviceNodeSelection" in spec else {}
        padding = [each | reach | {"name": f"{each['name']}-{number}"} for each in _PADDING] if self._gates else []
        name = f"{self._dice.pick('a', 'b')}-{number}"  # so that an old generation may come first or last
        self.slices.append(resource_slice(name, padding + devices, driver=driver_of(kind), pool=pool, **spec))
        return self.slices[-1]

    def _gpu(self, number: int) -> Json:
        dice = self._dice
        attributes = {
            dice.pick("model", "gpu.example.com/model"): dice.pick("A100 PCIe", "A100 SXM", "H100", "T4"),
            "firmware": {"version": dice.pick("1.9.0", "1.10.0", "2.0.0-rc.1", "2.0.0", "2.0.0+build.5")},
            "index": number,
        } | dice.maybe(0.6, ecc=dice.chance(0.7))
        capacity = {"memory": dice.pick("16Gi", "40Gi", "40960Mi", "80G")}
        return self._device("gpu", number, attributes, capacity)

    def _nic(self, number: int) -> Json:
        is_shared = self._dice.chance(0.85)
        capacity = {"bandwidth": {"value": str(BANDWIDTH), **(self._dice.choice(_POLICIES) if is_shared else {})}}
        return self._device("nic", number, {"index": number}, capacity, allowMultipleAllocations=is_shared)

    def _device(
        self, kind: str, suffix: object, attributes: Json | None = None, capacity: Json | None = None, **fields: Any
    ) -> Json:
        dice = self._dice
        common = {"kind": kind} | dice.maybe(0.85, **{ROOT: dice.pick("pci0", "pci0", "pci0", "pci1", 1)})
        if kind in self._tainted and dice.chance(0.15):
            effect = dice.pick("NoSchedule", "NoExecute")
            fields["taints"] = [{"key": dice.pick("hot", "old"), "value": dice.pick("", "very"), "effect": effect}]
        return device(f"{kind}-{suffix}", common | (attributes or {}), capacity, **fields)


def _in_zone(zone: str) -> Json:
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    return {"nodeSelector": {"nodeSelectorTerms": [term]}}
