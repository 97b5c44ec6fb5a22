"""What a random claim asks for."""

from simulations.agreement.dice import Dice
from simulations.agreement.hardware import ROOT
from simulations.objects import Json
from simulations.objects.devices import option, wanted

_GPU, _MEMORY = "device.attributes['gpu.example.com']", "device.capacity['gpu.example.com'].memory"
_SELECTORS = (
    f"{_GPU}.model == 'H100'",
    f"{_GPU}.model in ['T4', 'A100 SXM']",
    f"{_GPU}.model.lowerAscii().startsWith('a100')",
    f"{_GPU}.model.split(' ').size() == 1",
    f"{_GPU}.model.matches('^[[:upper:]]100')",
    f"{_GPU}.model.replace('100', '').contains('A ')",
    f"{_GPU}.model.substring(0, 1) != 'T' && {_GPU}.model.indexOf('SXM') < 0",
    f"{_GPU}.model.find('[0-9]+') == '100'",
    f"{_GPU}.index % 2 == 0",
    f"{_GPU}.index < 2.5",
    f"{_GPU}.index == '1' || {_GPU}.index > 1",
    f"[0, 2, 3].exists(each, each == {_GPU}.index)",
    f"sets.contains([0, 1], [{_GPU}.index])",
    f"has({_GPU}.ecc) && {_GPU}.ecc",
    f"{_GPU}.ecc && has({_GPU}.ecc)",
    f"!('ecc' in {_GPU})",
    f"{_GPU}.?ecc.orValue(true)",
    f"{_GPU}.firmware.isGreaterThan(semver('1.9.5'))",
    f"{_GPU}.firmware.compareTo(semver('2.0.0')) < 0",
    f"{_GPU}.firmware == semver('2.0.0')",
    f"{_GPU}.firmware.major() == 1 && {_GPU}.firmware.minor() >= 10",
    f"{_MEMORY}.compareTo(quantity('40Gi')) >= 0",
    f"{_MEMORY}.isLessThan(quantity('75Gi'))",
    f"{_MEMORY} == quantity('40Gi')",
    f"{_MEMORY}.sub(quantity('16Gi')).asInteger() > 0",
    f"{_MEMORY}.add(1).isGreaterThan(quantity('40Gi'))",
    f"cel.bind(gpu, {_GPU}, gpu.index < 3 && gpu.model != 'T4')",
    "cel.bind(all, device.attributes, all['gpu.example.com'].index != 1)",
    "device.attributes[device.driver].index >= 1",
    "'resource.kubernetes.io' in device.attributes",
    "device.attributes['resource.kubernetes.io'].?pcieRoot.orValue('') == 'pci0'",
    "!has(device.attributes['other.example.com'].model)",
)
_ALWAYS_FAILING = (
    f"{_GPU}.colour == 'red'",
    "device.attributes['other.example.com'].model != 'T4'",
    f"semver({_GPU}.model).major() > 0",
    f"{_GPU}.firmware == '2.0.0'",
    f"{_GPU}.model",
)
_TOLERATIONS = (
    {"operator": "Exists"},
    {"key": "hot", "operator": "Exists"},
    {"key": "hot", "operator": "Exists", "effect": "NoSchedule"},
    {"key": "old", "value": "very"},
    {"key": "old"},
)


def random_spec(dice: Dice, gates: bool, most: int = 2) -> Json:
    """A claim of up to `most` requests, with no fault."""
    requests = [_request(dice, gates) for _ in range(min(most, dice.pick(1, 1, 2)))]
    names = [f"r{number}" + dice.pick("", "/a0") * isinstance(each, list) for number, each in enumerate(requests)]
    constraint = {"matchAttribute": dice.pick(ROOT, ROOT, "gpu.example.com/model", "gpu.example.com/firmware")}
    is_counted = all("count" in e for each in requests for e in (each if isinstance(each, list) else [each]))
    constraints = [constraint | dice.maybe(0.4, requests=dice.some(names))] if is_counted and dice.chance(0.3) else []
    return wanted(*requests, constraints=constraints)


def shares_spec(dice: Dice) -> Json:
    """A claim for all NICs, or for two that differ. 1.34 is right about these only if the pod has no other claim."""
    if dice.chance(0.5):
        return wanted(option("nic", None, **_bandwidth(dice)))
    requests = (option("nic", **_bandwidth(dice)) for _ in range(2))
    return wanted(*requests, constraints=[{"distinctAttribute": "nic.example.com/index"}])


def faulty_spec(dice: Dice) -> Json:
    """A claim on which the scheduler fails the pod, unless it has refused it already."""
    return dice.pick(
        wanted(option("gpu", dice.pick(1, None), dice.choice(_ALWAYS_FAILING))),
        wanted(option("gpu", None, f"{_GPU}.ecc")),
        wanted([option("gpu"), option("absent")]),
        wanted(option("gpu", 20), option("link", 13)),
    )


def risky_spec(dice: Dice) -> Json:
    """A claim on which the scheduler fails the pod only if its search gets as far as a certain device."""
    return dice.pick(
        wanted(option("gpu", dice.pick(1, 2), f"{_GPU}.ecc")),
        wanted([option("gpu", 2), option("gpu", 1, _ALWAYS_FAILING[0])]),
        wanted(option(dice.pick("large", "link"), None), constraints=[{"matchAttribute": ROOT}]),
    )


def _request(dice: Dice, gates: bool) -> Json | list[Json]:
    if dice.chance(0.2):
        return [_option(dice, gates) for _ in range(dice.randint(1, 3))]
    return _option(dice, gates) | dice.maybe(0.1, adminAccess=True)


def _option(dice: Dice, gates: bool) -> Json:
    of_class = dice.pick("gpu", "gpu", "gpu", "large", "link", *(("part", "part", "nic", "nic") if gates else ()))
    is_gpu = of_class in ("gpu", "large")
    count = None if of_class != "nic" and dice.chance(0.12) else dice.pick(1, 1, 1, 1, 2, 2, 3)
    fields = dice.maybe(0.3, tolerations=dice.some(_TOLERATIONS)) if gates else {}
    if of_class == "nic":
        fields |= _bandwidth(dice)
    elif gates:
        fields |= dice.maybe(0.2 if is_gpu else 0.03, capacity={"requests": {"memory": dice.pick("16Gi", "50Gi")}})
    return option(of_class, count, *([dice.choice(_SELECTORS)] if is_gpu and dice.chance(0.6) else ()), **fields)


def _bandwidth(dice: Dice) -> Json:
    return dice.maybe(0.8, capacity={"requests": {"bandwidth": dice.pick("1", "1500m", "3", "4", "5", "7", "11")}})
