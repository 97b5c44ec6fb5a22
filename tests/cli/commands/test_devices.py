"""What the commands that only read say of devices."""

import re

import pytest

from simulations import objects as o
from tests import devices as d
from tests.cli.asking import ask, spent_budget, written
from tests.devices import IS_LARGE, LARGE, SMALL, Farm, asking

WHY_STUCK = {
    "unschedulable": ({"spec": asking()}, "not enough accelerator devices"),
    "no_matching_devices": ({"spec": asking(1, IS_LARGE)}, "enough devices that match"),
    "missing_class": ({"spec": asking(of="tpu")}, "DeviceClass tpu does not exist"),
    "missing_claim": ({"is_tried": False, **d.sharing("gone")}, "ResourceClaim gone does not exist"),
    "missing_template": ({"is_tried": False, **d.from_template("gone")}, "ResourceClaimTemplate gone does not exist"),
    "selector_error": ({"is_tried": False, "spec": asking(1, d.MISSPELT)}, 'no such key: "modle"'),
}


@pytest.fixture
def file(tmp_path):
    return lambda farm: written(tmp_path / "farm.json", *farm.items)


def said(answer):
    return " ".join(answer.out.split())


def causes_in(text):
    return [cause for cause, (_, words) in WHY_STUCK.items() if words in text]


def guarded():
    return Farm(a=[SMALL]).run("db", "a:0").add(spent_budget("db"))


@pytest.mark.parametrize("is_critical", [True, False], ids=["critical", "ordinary"])
@pytest.mark.parametrize("cause", WHY_STUCK)
def test_status_and_explain_tell_the_causes_apart(file, cause, is_critical):
    farm = guarded().need(**WHY_STUCK[cause][0])
    if not is_critical:
        del farm.the("Pod", "model")["spec"]["priorityClassName"]
    status, explained = ask("status", file(farm)), ask("explain", "model", file(farm))

    assert (status.code, explained.code, causes_in(said(explained))) == (1, 1, [cause])
    if is_critical and cause == "unschedulable":
        assert "the budget default/db" in said(status)
    else:
        assert causes_in(said(status)) == [cause]
    if not is_critical:
        assert [each["cause"] for each in ask("status", file(farm), "-o", "json").json()["problems"]] == [cause]


def test_status_tells_of_a_claim_that_was_never_made_from_its_template(file):
    farm = Farm(a=[SMALL]).add(d.claim_template("one", namespace="kube-system"))
    farm.need(is_tried=False, **d.from_template("one"))
    del farm.the("Pod", "model")["spec"]["priorityClassName"]
    farm.the("Node", "a")["status"]["conditions"][0]["lastHeartbeatTime"] = "2026-01-01T01:00:00Z"
    assert "No claim has been made for it from the template one" in said(ask("status", file(farm)))


def test_explain_offers_a_new_node_with_the_devices_of_its_model(file):
    assert "Add a node like a" in said(ask("explain", "model", file(guarded().need(asking()))))


@pytest.mark.parametrize(
    "start", [lambda farm: farm.run("web", "a:1"), lambda farm: farm.share("web", 3, "a:1")], ids=["own", "shared"]
)
def test_the_pictures_show_the_devices_before_and_after(file, start):
    path = file(start(Farm(a=[SMALL, LARGE], b=[SMALL] * 2).run("api", "a:0")).need(asking(1, IS_LARGE)))
    assert re.search(r"accelerator devices \[=+x+\] 2/2 \[=+\++\] 2/2", said(ask("simulate", path)))
    bars = re.findall(r'data-resource="devices of/accelerator">(.*?)</g>', ask("simulate", path, "-o", "html").out)
    assert [re.findall(r'data-pod="\w[\w-]*/([^"]+)"', each) for each in bars] == [
        ["api-0", "web-0"],
        ["api-0", "model"],
        [],
        ["web-0+"],
    ]


def test_a_shared_device_is_not_drawn_as_freed_while_one_of_its_pods_stays(file):
    farm = Farm(a=[SMALL]).share("web", 3, "a:0", cpu="2").need(cpu="4")
    assert re.search(r"accelerator devices \[=+\] 1/1 \[=+\] 1/1", said(ask("simulate", file(farm))))


@pytest.mark.parametrize(("spare", "code"), [(LARGE, 0), (SMALL, 1)])
def test_a_node_drains_only_if_a_device_elsewhere_suits(file, spare, code):
    answer = ask("drain", "a", "-f", file(Farm(a=[LARGE], b=[spare]).run("web", "a:0", where=IS_LARGE)))
    assert (answer.code, "1 node like a" in said(answer)) == (code, bool(code))


def test_a_drain_moves_the_pods_of_a_shared_claim_in_one_round(file):
    answer = ask("drain", "a", "-f", file(Farm(a=[SMALL], b=[SMALL]).share("web", 3, "a:0")))
    assert (answer.code, said(answer).count("b, with no Ready pod"), "rounds" in said(answer)) == (0, 3, False)


def test_a_drain_leaves_a_shared_claim_whose_pods_may_not_all_go(file):
    budget = o.budget("web", minAvailable=2)
    budget["status"] = {"disruptionsAllowed": 1, "currentHealthy": 3, "desiredHealthy": 2, "expectedPods": 3}
    path = file(Farm(a=[SMALL], b=[SMALL]).share("web", 3, "a:0").add(budget))
    answer = ask("drain", "a", "-f", path)
    assert answer.code == 1
    assert all("shares a claim on devices with" in said(each) for each in (answer, ask("explain", "web-0", path)))


@pytest.mark.parametrize(("spare", "code"), [(LARGE, 0), (SMALL, 1)])
def test_drill_finds_the_node_with_the_only_suitable_device(file, spare, code):
    farm = Farm(a=[LARGE], b=[spare]).run("model", "a:0", where=IS_LARGE)
    answer = ask("drill", "--all-workloads", file(farm))
    assert (answer.code, "default/model" in said(answer)) == (code, bool(code))


@pytest.mark.parametrize("per_pod", [True, False], ids=["a template", "a claim"])
def test_simulate_takes_the_claims_of_a_manifest(file, tmp_path, per_pod):
    source, uses = (d.claim_template, d.from_template) if per_pod else (d.claim, d.sharing)
    model = o.critical_deployment("model", replicas=2, **uses("large"))
    wanted = source("large", asking(of="large"), "kube-system")
    manifests = written(tmp_path / "new.json", model, wanted, d.device_class("large", IS_LARGE))
    farm = Farm(a=[LARGE, LARGE, SMALL], b=[SMALL] * 2).run("web", "a:0", "a:1").run("api", "a:2")

    answer = ask("simulate", file(farm), "--add", manifests, "-o", "json")

    evicted = [each["pod"] for plan in answer.json()["plans"] for each in plan["victims"]]
    assert (answer.code, evicted) == (0, ["default/web-0", "default/web-1"][: 1 + per_pod])
    assert "1 large device" in said(ask("simulate", file(farm), "--add", manifests)) or not per_pod


def test_a_claim_that_is_applied_again_keeps_its_devices(file, tmp_path):
    manifests = written(tmp_path / "new.json", d.claim("web"), o.deployment("more", **d.sharing("web")))
    farm = Farm(a=[SMALL], b=[SMALL]).share("web", 2, "a:0")
    assert [each["node"] for each in ask("simulate", file(farm), "--add", manifests, "-o", "json").json()["plans"]] == [
        "a"
    ]
