"""Two replicas, whose leader is lost between the two evictions of a plan."""

import signal

import pytest

from simulations.proxy import matching
from simulations.safety import held
from simulations.waiting import wait_for
from tests.e2e.fault_scene import THE_PLAN, WRITES, assert_safe, need_room, tight_cluster, wait_exit
from tests.e2e.rescue_scene import LINGERS, let_go, node_of, wait_evicted

EAGER = "--leader-elect-retry-period=250ms"
SHORT_LEASE = ("--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", EAGER)


@pytest.fixture
def replicas(plane, proxy, run_rescheduler):
    """Only the leader goes through the proxy, and only its lease is short."""
    tight_cluster(plane, annotations=LINGERS)
    leader = run_rescheduler(*SHORT_LEASE, kubeconfig=proxy.kubeconfig)
    follower = run_rescheduler(EAGER, standby=True)
    follower.wait_log("following")
    assert (leader.metric("rescheduler_leader"), follower.metric("rescheduler_leader")) == (1, 0)
    return leader, follower


def assert_taken_over(plane, leader, follower):
    assert follower.wait_log("audit", record="adopted")["rescue"] == leader.logs("audit")[0]["rescue"]
    wait_evicted(plane, *THE_PLAN)
    assert held(plane) == ["a"]
    let_go(plane)
    assert node_of(plane, "critical") == "a"
    assert_safe(plane, leader, follower, removed=THE_PLAN)
    assert follower.metric("rescheduler_evictions_total") == follower.metric("rescheduler_leader") == 1


def test_the_follower_finishes_what_a_killed_leader_began(plane, proxy, replicas):
    leader, follower = replicas
    proxy.after(WRITES["eviction"], lambda _: leader.kill())
    need_room(plane)

    assert_taken_over(plane, leader, follower)


def test_a_leader_that_wakes_after_its_lease_touches_no_pod_node_or_ledger(plane, proxy, replicas):
    leader, follower = replicas
    proxy.after(WRITES["eviction"], lambda _: leader.process.send_signal(signal.SIGSTOP))
    need_room(plane)
    follower.wait_log("audit", record="eviction")

    asleep_at = len(proxy.requests)
    leader.process.send_signal(signal.SIGCONT)
    assert wait_exit(leader) == 1
    assert "error: lost the lease" in leader.output()
    writes = [request.path for request in proxy.requests[asleep_at:] if request.is_write]
    assert [path for path in writes if "/events" not in path and "/leases/" not in path] == []
    assert_taken_over(plane, leader, follower)


def test_a_leader_that_cannot_renew_stops_although_it_could_still_evict(plane, proxy, replicas):
    leader, follower = replicas

    def cut_off(_):
        refusals = proxy.answer(matching("PUT", "/leases/"), 500, times=None)
        wait_for(lambda: refusals.hits, "a renewal to fail")

    # A renewal that got through after the first eviction was sent would rightly leave time for the second.
    proxy.after(WRITES["intent"], cut_off)
    proxy.after(WRITES["eviction"], lambda _: follower.wait_log("lease_acquired"))
    need_room(plane)

    assert wait_exit(leader) == 1
    assert len(list(filter(WRITES["eviction"], proxy.requests))) == 1
    assert_taken_over(plane, leader, follower)


def test_the_fixture_returns_only_once_the_controller_leads(plane, proxy, run_rescheduler):
    proxy.answer(matching("POST", "/leases$"), 500, times=3)
    rescheduler = run_rescheduler(EAGER, kubeconfig=proxy.kubeconfig)

    assert rescheduler.metric("rescheduler_leader") == 1
