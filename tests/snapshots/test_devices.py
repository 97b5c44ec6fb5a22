"""The objects of DRA in snapshots: carried, anonymized, lacking or malformed."""

import json

import pytest

from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.room import plan_for
from rescheduler.core.plans.plan import Blocker
from rescheduler.schema.kubernetes.kinds import OF_DEVICES
from rescheduler.snapshots.assembly import snapshot_of
from rescheduler.snapshots.reader import read_snapshot
from simulations import objects as o
from tests import devices as d
from tests.cli.asking import ask, written
from tests.core.build import GPU, victims
from tests.devices import IS_LARGE, LARGE, SMALL, Farm, asking
from tests.snapshots.anonymize.test_anonymizer import answers, twins

KINDS = [each.name for each in OF_DEVICES]
SECRETS = ("acme", "accelerator", "falcon", "sparrow", "card", "modle", "serial", "bus", "lanes", "broken", "model")


def squatted(spec=None):
    farm = Farm(a=[SMALL, LARGE], b=[SMALL]).run("api", "a:0").run("web", "a:1")
    return farm.need(spec or asking(1, IS_LARGE))


def plan_in(snapshot):
    [pod] = snapshot.cluster.pending.values()
    return plan_for(pod, snapshot.cluster, Policy(), snapshot.now)


def recorded(items, minor=34, **header):
    header = {"time": "2026-01-01T00:00:00Z", "serverVersion": f"v1.{minor}.0", **header}
    return snapshot_of([*items, {"kind": "List", "items": [], "rescheduler": header}])


def on_one_bus():
    cards = [d.device("16Gi", bus=f"bus{n}", serial=f"serial{index}") for index, n in enumerate("0011")]
    return Farm(a=cards, b=[SMALL]).run("api", "a:0").run("db", "a:1").run("web", "a:2").need(asking(2, same="bus"))


def in_parts():
    def part(size, lanes):
        return d.device(size) | {"consumesCounters": [{"counterSet": "card", "counters": {"lanes": {"value": lanes}}}]}

    counters = [{"name": "card", "counters": {"lanes": {"value": "2"}}}]
    cards = d.resource_slice("a", [part("16Gi", "1"), part("80Gi", "2")], sharedCounters=counters)
    return Farm(a=[], b=[SMALL]).add(cards).run("web", "a:0").need(asking(1, IS_LARGE))


def in_shares():
    farm = Farm(a=[LARGE | {"allowMultipleAllocations": True}]).run("api", "a:0").run("web", "a:0")
    for name, size in (("api", "10Gi"), ("web", "50Gi")):
        [result] = farm.the("ResourceClaim", f"{name}-0-cards")["status"]["allocation"]["devices"]["results"]
        result |= {"shareID": f"serial-{name}", "consumedCapacity": {"memory": size}}
    return farm.need(asking(capacity={"requests": {"memory": "40Gi"}}))


def tainted():
    cards = [LARGE | {"taints": [o.taint(f"acme.example/{key}", "falcon")]} for key in ("broken", "serial")]
    tolerations = [{"key": "acme.example/serial", "operator": "Equal", "value": "falcon", "effect": "NoSchedule"}]
    return Farm(a=cards).run("api", "a:0").run("web", "a:1").need(asking(tolerations=tolerations))


def with_alternatives():
    spec = asking()
    options = [
        {"name": "falcon", "deviceClassName": d.CLASS, "count": 3},
        {"name": "sparrow", "deviceClassName": d.CLASS},
    ]
    options[1]["selectors"] = [{"cel": {"expression": IS_LARGE}}]
    spec["devices"]["requests"] = [{"name": "cards", "firstAvailable": options}]
    return squatted(spec)


def by_a_plain_request():
    farm = Farm(a=[LARGE]).without("DeviceClass").add(d.device_class(extendedResourceName="acme.example/card"))
    return farm.run("web", "a:0").need(requests={"acme.example/card": "1"})


@pytest.mark.parametrize(
    ("farm", "evicted"),
    [
        (squatted(), ["web-0"]),
        (squatted(asking(1, f"{d.ATTRIBUTES}.model == 'falcon'")), ["web-0"]),
        (squatted(asking(where=IS_LARGE, allocationMode="All")), ["web-0"]),
        (squatted(asking(1, d.MISSPELT)), []),
        (squatted(asking(1, "acme.falcon()")), []),
        (Farm(a=[LARGE], b=[SMALL]).share("web", 2, "a:0").need(asking(1, IS_LARGE)), ["web-0", "web-1"]),
        *((each(), ["web-0"]) for each in (on_one_bus, in_parts, in_shares, tainted, with_alternatives)),
        (by_a_plain_request(), ["web-0"]),
    ],
)
def test_anonymizing_leaks_no_name_and_changes_no_plan(farm, evicted):
    original, anonymous = twins(farm.items, Policy())
    assert victims(plan_in(snapshot_of(original))) == evicted
    assert answers(anonymous, Policy()) == answers(original, Policy())
    text = json.dumps(anonymous)
    assert [word for word in SECRETS if word in text or word.encode().hex() in text] == []


@pytest.mark.parametrize("layout", ["cluster-resources/{resource}/{name}.json", "dump/{resource}/{name}.json"])
def test_a_bundle_carries_them_with_no_kind(tmp_path, layout):
    farm, resources = squatted(), {each.name: each.resource for each in OF_DEVICES}
    for item in (each for each in farm.items if each["kind"] in resources):
        path = tmp_path / layout.format(resource=resources[item["kind"]], name=item["metadata"]["name"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({key: item[key] for key in item.keys() - {"apiVersion", "kind"}}))
    written(tmp_path / "rest.json", *farm.without(*KINDS).items)
    assert victims(plan_in(read_snapshot([str(tmp_path)]))) == ["web-0"]


def test_an_older_snapshot_says_what_it_lacks_and_gives_no_plan():
    farm = squatted().without(*KINDS)
    for pod in (each for each in farm.items if each["kind"] == "Pod"):
        pod["spec"]["resourceClaims"] = [{}]
        del pod["status"]["resourceClaimStatuses"]
    snapshot = recorded(farm.items)
    assert plan_in(snapshot).blocker is Blocker.UNMODELLED
    assert any("kubectl get resourceslices" in each for each in snapshot.warnings)


@pytest.mark.parametrize(
    ("minor", "is_seen", "header", "blocker"),
    [
        (36, False, {}, Blocker.UNMODELLED),
        (35, True, {}, Blocker.UNMODELLED),
        (35, False, {}, Blocker.NO_NODE),
        (36, False, {"devices": True}, Blocker.NO_NODE),
    ],
)
def test_a_resource_that_no_node_offers_may_be_served_by_an_unrecorded_class(minor, is_seen, header, blocker):
    farm = Farm(a=[]).without(*KINDS).need(requests={GPU: "1"})
    if is_seen:
        farm.run("web", "a", requests={GPU: "1"}).the("Pod", "web-0")["status"]["extendedResourceClaimStatus"] = {}
    assert plan_in(recorded(farm.items, minor, **header)).blocker is blocker


@pytest.mark.parametrize("is_damaged", [False, True], ids=["left out", "unreadable"])
def test_a_busy_device_is_not_taken_as_free_for_lack_of_its_claim(is_damaged):
    farm = squatted()
    if is_damaged:
        farm.the("ResourceClaim", "web-0-cards")["status"]["allocation"] = "card-1"
    else:
        farm.items.remove(farm.the("ResourceClaim", "web-0-cards"))
    snapshot = snapshot_of(farm.items)
    assert plan_in(snapshot).blocker is Blocker.UNMODELLED
    assert sum("default/web-0-cards has" in each for each in snapshot.warnings) == 1


def test_a_claim_that_went_while_the_cluster_was_listed_casts_no_doubt():
    farm = squatted()
    farm.items.remove(farm.the("ResourceClaim", "api-0-cards"))
    snapshot = recorded(farm.items, devices=True)
    assert (snapshot.warnings, plan_in(snapshot).blocker) == ((), None)


@pytest.mark.parametrize(
    ("kind", "name", "path", "value"),
    [
        ("ResourceSlice", "a-cards", "spec.pool", "a"),
        ("ResourceSlice", "a-cards", "spec.devices.1.capacity.memory.value", "lots"),
        ("ResourceSlice", "a-cards", "spec.devices.1.attributes.model", {}),
        ("DeviceClass", d.CLASS, "spec.selectors.0", {"cel": "true"}),
        ("ResourceClaim", "model-cards", "spec.devices.requests.0.exactly.allocationMode", "Some"),
        ("ResourceClaim", "model-cards", "spec.devices.requests.0.exactly.count", "two"),
        ("ResourceClaimTemplate", "web", "spec.spec.devices.requests", {"name": "cards"}),
    ],
)
def test_a_malformed_object_is_named_in_a_warning_and_can_be_anonymized(tmp_path, kind, name, path, value):
    farm = squatted()
    holder, (*steps, last) = farm.the(kind, name), (int(each) if each.isdigit() else each for each in path.split("."))
    farm.items = [holder := json.loads(json.dumps(holder)), *(each for each in farm.items if each != holder)]
    for step in steps:
        holder = holder[step]
    holder[last] = value

    answer = ask("simulate", written(tmp_path / "farm.json", *farm.items))

    assert (answer.code in (0, 1), f"{name} cannot be read" in " ".join(answer.err.split())) == (True, True)
    original, anonymous = twins(farm.items, Policy())
    assert answers(anonymous, Policy()) == answers(original, Policy())
    assert [word for word in SECRETS if word in json.dumps(anonymous)] == []
