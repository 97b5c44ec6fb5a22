"""A pod does not wait for a peer that can start only once the pod itself has gone."""

from dataclasses import replace

import pytest

from rescheduler.core.eviction.uptime import must_wait_for_a_peer
from rescheduler.snapshots.assembly import snapshot_of
from simulations import objects as o
from tests.devices import SMALL, Farm

NOW = 2e9
LEAVING = {"deletion_deadline": NOW + 30}
PENDING, STARTING = {"node": None, "ready": False}, {"ready": False, "created": NOW - 1}


def with_a_claim():
    return Farm(a=[SMALL], b=[SMALL]).share("web", 2, "a:0")


def with_a_claim_that_moves():
    farm = with_a_claim()
    del farm.the("ResourceClaim", "web")["status"]["allocation"]["nodeSelector"]
    return farm


def with_a_disk():
    return Farm(a=[], b=[]).add(*o.bound_claim("data")).run("web", "a", "a", volumes=[o.mount("data")])


def with_claims_of_their_own():
    return Farm(a=[SMALL] * 2, b=[SMALL]).run("web", "a:0", "a:1")


@pytest.mark.parametrize(
    ("farm", "peer", "waits"),
    [
        (with_a_claim, LEAVING, False),
        (with_a_claim, PENDING, False),
        (with_a_claim, STARTING, True),
        (with_a_disk, LEAVING, False),
        (with_a_disk, STARTING | {"node": "b"}, False),
        (with_a_claim_that_moves, LEAVING, True),
        (with_claims_of_their_own, LEAVING, True),
    ],
)
def test_the_last_ready_pod_waits_only_for_a_peer_that_can_start(farm, peer, waits):
    cluster = snapshot_of(farm().items).cluster
    cluster.put(replace(cluster.pods["uid-web-1"], **peer))
    assert must_wait_for_a_peer(cluster.pods["uid-web-0"], cluster, NOW) is waits
