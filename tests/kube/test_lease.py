import asyncio
import time

import pytest
from structlog.testing import capture_logs

from rescheduler.kube.client import connect
from rescheduler.kube.lease import Election, LeaseLost
from rescheduler.schema.settings.common import ConnectionSettings, LeaseSettings
from simulations.objects import manifest
from simulations.proxy import matching


def election(client, identity, deadline=120.0):
    """The default deadline outlasts the test, so that a slow machine cannot end a term."""
    timings = LeaseSettings(
        leader_elect_lease_duration=deadline + 0.5, leader_elect_renew_deadline=deadline, leader_elect_retry_period=0.1
    )
    return Election(client, "default", "ours", timings, identity)


def rivals_lease(seconds=600):
    spec = {"holderIdentity": "other", "leaseDurationSeconds": seconds}
    return manifest("coordination.k8s.io/v1", "Lease", "ours", "default") | {"spec": spec}


async def lead(candidate):
    async with candidate.leading():
        await asyncio.Future()


async def stop(task):
    task.cancel()
    await asyncio.wait([task])


def spec_of(plane):
    return plane.get("Lease", "ours")["spec"]


@pytest.fixture
def logs():
    with capture_logs() as lines:
        yield lines


@pytest.fixture
def more_polls(proxy, until):
    async def wait():
        polls = proxy.before(matching("GET", "/leases/"), lambda _: None, times=None)
        await until(lambda: polls.hits >= 3)

    return wait


async def test_a_role_by_name_is_enough_and_a_stop_hands_over(plane, kubeconfig_with, until, logs):
    rule = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["ours"]}
    kubeconfig = kubeconfig_with(rule | {"verbs": ["get", "create", "patch", "update"]})
    async with connect(ConnectionSettings(kubeconfig=kubeconfig)) as client:
        first, second = election(client, "first"), election(client, "second")
        async with first.leading():
            waiting = asyncio.create_task(lead(second))
            await until(lambda: spec_of(plane)["renewTime"] > spec_of(plane)["acquireTime"])
            assert (first.held(), second.held()) == (True, False)
        await until(second.held)
        assert (first.held(), spec_of(plane)["holderIdentity"], spec_of(plane)["leaseTransitions"]) == (
            False,
            "second",
            1,
        )
        await stop(waiting)
    assert "holderIdentity" not in spec_of(plane)
    assert [line["event"] for line in logs if line["log_level"] == "warning"] == []


async def test_renewals_keep_what_others_wrote_on_the_lease(plane, client, until):
    owner = {"apiVersion": "example.com/v1", "kind": "Keeper", "name": "k", "uid": "1"}
    theirs = {"labels": {"team": "sre"}, "annotations": {"note": "kept"}, "ownerReferences": [owner]}
    plane.create(rivals_lease() | {"spec": {}})
    plane.patch("Lease", "ours", {"metadata": theirs})
    async with election(client, "us").leading():
        acquired = spec_of(plane)
        await until(lambda: spec_of(plane)["renewTime"] > acquired["renewTime"])
    assert theirs.items() <= plane.get("Lease", "ours")["metadata"].items()
    assert (spec_of(plane)["acquireTime"], spec_of(plane)["leaseTransitions"]) == (acquired["acquireTime"], 1)


@pytest.mark.parametrize("exists", [False, True])
async def test_a_rival_who_writes_first_keeps_the_lease(plane, proxy, client, more_polls, exists):
    if exists:
        plane.create(rivals_lease() | {"spec": {}})

    def get_there_first(_):
        return plane.patch("Lease", "ours", rivals_lease()) if exists else plane.create(rivals_lease())

    proxy.before(lambda request: request.is_write, get_there_first)
    ours = election(client, "us")
    waiting = asyncio.create_task(lead(ours))
    await more_polls()
    assert not ours.held()
    await stop(waiting)
    assert spec_of(plane) == rivals_lease()["spec"]


async def test_a_dead_leaders_lease_is_taken_once_it_expires(plane, client):
    plane.create(rivals_lease(seconds=1))
    began = time.monotonic()
    async with election(client, "us").leading():
        assert time.monotonic() - began >= 1
        assert spec_of(plane)["holderIdentity"] == "us"


async def test_deleting_the_lease_does_not_make_a_second_leader(plane, client, more_polls):
    plane.create(rivals_lease())
    waiting = asyncio.create_task(lead(election(client, "us")))
    await more_polls()
    plane.delete("Lease", "ours")
    await more_polls()
    assert plane.find("Lease", "ours") is None
    await stop(waiting)


async def test_work_stops_when_a_rival_holds_the_lease(plane, client, until):
    ours = election(client, "us")
    leading = asyncio.create_task(lead(ours))
    await until(ours.held)
    plane.patch("Lease", "ours", rivals_lease())
    with pytest.raises(LeaseLost):
        await asyncio.wait_for(leading, 60)
    assert spec_of(plane)["holderIdentity"] == "other"


async def test_work_stops_when_renewals_hang(proxy, client):
    async def lead_until_cut_off():
        async with election(client, "us", deadline=1).leading():
            proxy.hang(lambda request: request.is_write and request.body["spec"]["holderIdentity"], times=None)
            await asyncio.Future()

    with pytest.raises(LeaseLost):
        await asyncio.wait_for(lead_until_cut_off(), 60)


async def test_a_leader_frozen_past_its_deadline_knows_on_waking(client):
    ours, held_on_waking = election(client, "us", deadline=1), []

    async def freeze():
        async with ours.leading():
            time.sleep(1.1)  # noqa: ASYNC251
            held_on_waking.append(ours.held())
            await asyncio.Future()

    with pytest.raises(LeaseLost):
        await asyncio.wait_for(freeze(), 60)
    assert held_on_waking == [False]
