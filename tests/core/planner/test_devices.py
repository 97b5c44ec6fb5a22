"""Plans for pods with claims on devices, and for victims that have some."""

import pytest

from rescheduler.core.forecast.apply import apply
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.plan import Blocker, Outcome
from rescheduler.core.plans.world import World
from rescheduler.snapshots.assembly import snapshot_of
from simulations import objects as o
from tests.core.build import victims
from tests.devices import (
    CLASS,
    IS_LARGE,
    LARGE,
    MISSPELT,
    SMALL,
    Farm,
    asking,
    device,
    device_class,
)

ON_A = {"nodeSelector": {o.HOST: "a"}}


def landings(plan):
    return {each.pod.name: each.lands_on for each in (*plan.moves, *plan.later)}


@pytest.mark.parametrize(("cards", "victim"), [([SMALL, LARGE], "web-0"), ([LARGE, SMALL], "api-0")])
def test_only_the_pod_that_has_the_suitable_device_goes(cards, victim):
    farm = Farm(a=cards, b=[SMALL]).run("api", "a:0").run("web", "a:1").run("plain", "a")
    assert landings(farm.need(asking(1, IS_LARGE)).plan()) == {victim: "b"}


def test_nobody_goes_while_a_suitable_device_is_free():
    found = Farm(a=[SMALL, LARGE]).run("web", "a:0").need(asking(1, IS_LARGE)).plan()
    assert (found.node, found.moves, found.blocker) == ("a", (), None)


def test_the_victim_is_the_one_beside_the_free_device_if_an_attribute_must_match():
    farm = Farm(a=[device("16Gi", bus=bus) for bus in "0011"], b=[SMALL])
    farm.run("api", "a:0").run("db", "a:1").run("web", "a:2").need(asking(2, same="bus"))
    assert landings(farm.plan()) == {"web-0": "b"}


@pytest.mark.parametrize(("spare", "landing"), [([LARGE], "b"), ([SMALL], None), ([], None)])
def test_a_victim_with_a_claim_lands_only_where_a_device_suits_it(spare, landing):
    farm = Farm(a=[LARGE], b=spare).run("web", "a:0", where=IS_LARGE, cpu="8").need(**ON_A)
    assert landings(farm.plan()) == {"web-0": landing}
    assert farm.plan(max_stranded=0).blocker is (None if landing else Blocker.LIMIT)


def test_two_victims_do_not_count_on_one_free_device():
    found = Farm(a=[LARGE] * 2, b=[SMALL]).run("web", "a:0", "a:1").need(asking(2)).plan()
    assert sorted(each.lands_on or "" for each in found.moves) == ["", "b"]


def test_a_victim_whose_template_is_gone_is_stranded():
    farm = Farm(a=[LARGE], b=[SMALL]).run("web", "a:0").need(asking(1, IS_LARGE))
    farm.items.remove(farm.the("ResourceClaimTemplate", "web"))
    [move] = farm.plan().moves
    assert (move.lands_on, "ResourceClaimTemplate web" in move.doubt) == (None, True)


@pytest.mark.parametrize(("spec", "is_soft"), [(asking(), False), (None, True)], ids=["a device", "only CPU"])
def test_a_device_takes_a_hard_hold(spec, is_soft):
    found = Farm(a=[SMALL], b=[SMALL]).run("web", "a:0", cpu="8").need(spec, **ON_A).plan()
    assert (found.holds, found.soft) == (("a",), is_soft)


@pytest.mark.parametrize(
    "start",
    [lambda farm, **more: farm.run("web", "a:0", **more), lambda farm, **more: farm.share("web", 2, "a:0", **more)],
    ids=["its own claim", "a shared claim"],
)
def test_a_replacement_that_tolerates_the_hold_could_take_the_device_back(start):
    def plan(**more):
        return start(Farm(a=[LARGE], b=[SMALL]), **more).need(asking(1, IS_LARGE)).plan()

    assert plan().outcome is Outcome.EVICT
    assert (plan(tolerations=[{"operator": "Exists"}]).blocker) is Blocker.UNSAFE


def test_no_eviction_only_exposes_the_error_of_a_selector():
    found = Farm(a=[LARGE]).run("web", "a:0").need(asking(1, MISSPELT)).plan()
    assert (found.outcome, found.moves, "modle" in found.reason) == (Outcome.BLOCKED, (), True)


def test_a_selector_that_we_cannot_compile_is_unknown_and_not_false():
    found = Farm(a=[LARGE]).run("web", "a:0").need(asking(1, "device.driver.fromALaterRelease()")).plan()
    assert found.blocker is Blocker.UNMODELLED


def test_all_who_share_a_claim_go_and_follow_it_to_one_node():
    found = Farm(a=[LARGE], b=[SMALL], c=[SMALL]).share("web", 3, "a:0").need(asking(1, IS_LARGE)).plan()
    assert (victims(found), found.goes_down) == (["web-0", "web-1", "web-2"], ["ReplicaSet default/web"])
    assert {each.lands_on for each in found.moves} in ({"b"}, {"c"})
    assert not any(each.waits_for_a_peer for each in found.moves)


def test_a_claim_that_no_pod_reserves_is_freed_by_no_eviction():
    farm = Farm(a=[LARGE]).share("web", 1, "a:0").need(asking())
    farm.the("ResourceClaim", "web")["status"]["reservedFor"] = []
    assert farm.plan().outcome is Outcome.BLOCKED


def test_a_class_serves_a_plain_request_on_a_node_that_does_not_advertise_it():
    farm = (
        Farm(a=[LARGE], b=[]).without("DeviceClass").add(device_class(CLASS, extendedResourceName="acme.example/gpu"))
    )
    found = farm.run("web", "a:0").need(requests={"acme.example/gpu": "1"}).plan()
    assert (landings(found), found.soft) == ({"web-0": None}, False)


def test_a_chain_frees_the_only_other_device_that_suits_the_victim():
    farm = Farm(a=[LARGE], b=[LARGE], c=[SMALL]).run("choosy", "a:0", where=IS_LARGE).run("modest", "b:0")
    assert landings(farm.need(asking(), **ON_A).plan()) == {"choosy-0": "b", "modest-0": "c"}


def test_a_node_whose_devices_do_not_match_is_not_counted_as_busy():
    found = Farm(a=[SMALL, LARGE], b=[SMALL]).run("web", "a:1").need(asking(1, IS_LARGE)).plan()
    assert found.stuck_because.endswith("1 too few devices that match, 1 too few free devices")


@pytest.mark.parametrize(
    "farm",
    [
        Farm(a=[LARGE], b=[SMALL]).share("web", 3, "a:0"),
        Farm(a=[LARGE], b=[LARGE], c=[SMALL]).run("choosy", "a:0", where=IS_LARGE).run("modest", "b:0"),
    ],
    ids=["a shared claim", "a chain"],
)
def test_an_applied_plan_leaves_every_pod_with_its_claim(farm):
    found, snapshot = farm.need(asking(), **ON_A).plan(), snapshot_of(farm.items)
    cluster = snapshot.cluster
    with cluster.trial():
        apply(found, World(cluster, Policy(), snapshot.now))
        assert [pod.name for pod in cluster.pods.values() if not cluster.devices.by_holder.members(pod.uid)] == []
