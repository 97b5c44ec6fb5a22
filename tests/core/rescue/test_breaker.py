"""What is a strike, and what is not."""

from dataclasses import replace

import pytest

from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Owner, Pod
from rescheduler.core.model.workloads import Workload
from rescheduler.core.rescue.breaker import breaker_key, outcome_of, probation_for, review
from rescheduler.core.rescue.ledger import HOUR, PROBATION, Eviction, Ledger, Probation, Share
from rescheduler.core.rescue.machine import Ending
from rescheduler.schema.stored.ledger import read_ledger, write_ledger
from tests.core.build import NOW, critical, node, workload
from tests.core.rescue.rescues import ONE, POD, a_rescue, with_moves

OWNER = workload("dns", generation=1)
WORKLOAD = a_rescue().workload


class Story:
    """Rescues of the pods of one ReplicaSet, on node a. Every step is stored, and takes two seconds."""

    def __init__(self):
        self.cluster, self.ledger, self.now, self.count = Cluster([node("a", 1), OWNER]), Ledger(), NOW, 0

    def begin(self, name="dns-1", *, evicts=True, **more):
        self.count += 1
        self.cluster.put(pod := critical(1, name, **more))
        rescue = a_rescue(victims=(ONE,) * evicts, rescue_id=f"r{self.count}", pending=pod)
        rescue = replace(rescue, hold=replace(rescue.hold, since=self.now))
        if evicts:
            entry = Eviction(self.now, rescue.id, pod.key, ONE.pod.key, ONE.pod.uid, None, "a", None)
            probation = probation_for(rescue, self.cluster, self.now)
            self.apply(
                lambda ledger: ledger.with_intent([entry], Share.OTHER, self.now).with_probation(probation, self.now)
            )
        return with_moves(rescue, results=FrozenMap({ONE.pod.uid: EvictionResult.EVICTED} if evicts else {}))

    def end(self, rescue, ending=Ending.PLACED):
        if ending is Ending.PLACED:
            self.cluster.put(replace(rescue.plan.pod, node="a"))
        self.apply(outcome_of(replace(rescue, ending=ending), self.cluster, self.now))
        self.review()

    def lose(self, name="dns-1"):
        self.cluster.remove(Pod, name)
        self.review()

    def review(self):
        self.apply(review(self.ledger, (), self.cluster, self.now) or (lambda ledger: ledger))

    def apply(self, change):
        assert change(change(self.ledger)) == change(self.ledger)
        self.ledger, self.now = read_ledger(write_ledger(change(self.ledger))), self.now + 2

    @property
    def strikes(self):
        return len(self.ledger.strikes)


@pytest.fixture
def story():
    return Story()


def test_a_loop_of_pods_that_do_not_last_trips_it_for_an_hour(story):
    for index in range(3):
        assert not story.ledger.tripped(WORKLOAD, story.now)
        story.end(story.begin(f"dns-{index}"))
        story.lose(f"dns-{index}")
    assert [story.ledger.tripped(WORKLOAD, now) for now in (story.now, story.now + HOUR)] == [True, False]


@pytest.mark.parametrize(
    ("ending", "strikes"),
    [
        (Ending.TIMED_OUT, 3),
        (Ending.MISPREDICTED, 3),
        (Ending.INVALIDATED, 2),
        (Ending.REFUSED, 2),
        (Ending.INTERRUPTED, 2),
        (Ending.STOOD_ASIDE, 0),
    ],
)
def test_failures_after_evicting_count_until_the_pod_is_placed(story, ending, strikes):
    for _ in range(3):
        story.end(story.begin(), ending)
    assert story.strikes == strikes
    story.end(story.begin())
    assert story.strikes == 0


@pytest.mark.parametrize("ending", Ending)
def test_a_rescue_that_evicted_nobody_is_never_a_strike(story, ending):
    story.end(story.begin(evicts=False), ending)
    story.lose()
    assert story.strikes == 0


def test_rescues_that_fail_together_are_one_strike(story):
    for rescue in [story.begin(f"dns-{index}") for index in range(3)]:
        story.end(rescue, Ending.TIMED_OUT)
    assert story.strikes == 1


def test_pods_that_are_lost_together_are_one_strike(story):
    for index in range(6):
        story.end(story.begin(f"dns-{index}"))
    for index in range(6):
        story.lose(f"dns-{index}")
    assert story.strikes == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.put(replace(OWNER, generation=2)),
        lambda cluster: cluster.put(replace(OWNER, deleting=True)),
        lambda cluster: cluster.remove(Workload, OWNER.uid),
        lambda cluster: cluster.put(node("a", 1, ready=False)),
        lambda cluster: cluster.put(node("a", 1, cordoned=True)),
        lambda cluster: cluster.remove(Node, "a"),
    ],
    ids=["rolled or scaled", "being deleted", "deleted", "node down", "node drained", "node gone"],
)
@pytest.mark.parametrize("ending", [Ending.PLACED, Ending.POD_GONE])
def test_a_pod_that_was_meant_to_go_is_no_strike(story, change, ending):
    story.end(story.begin(), ending)
    change(story.cluster)
    story.lose()
    assert (story.strikes, story.ledger.probations) == (0, ())


def test_a_rescue_whose_node_is_lost_is_no_strike(story):
    rescue = story.begin()
    story.cluster.put(node("a", 1, ready=False))
    story.end(rescue, Ending.TIMED_OUT)
    assert story.strikes == 0


def test_a_job_that_finishes_is_no_strike(story):
    story.end(story.begin(kind="Job"))
    story.lose()
    assert story.strikes == 0


def test_a_pod_that_lasts_ten_minutes_is_no_strike(story):
    story.end(story.begin())
    story.now += PROBATION
    story.lose()
    assert story.strikes == 0


def test_a_probation_that_names_neither_node_nor_owner_still_counts(story):
    story.ledger = Ledger(probations=(Probation("dns-1", WORKLOAD, NOW + 100),))
    story.review()
    assert story.strikes == 1


def test_it_counts_by_top_owner_and_a_daemon_set_by_node():
    cluster = Cluster([workload("critical", owner=Owner("apps/v1", "Deployment", "dns", "d"))])
    assert breaker_key(POD, "a", cluster) == "Deployment kube-system/dns"
    assert breaker_key(critical(1, "agent", kind="DaemonSet"), "a", cluster) == "DaemonSet kube-system/agent on a"
    assert breaker_key(critical(1, owner=None), "a", cluster) == "Pod kube-system/critical"


def test_a_rollout_that_begins_during_the_rescue_is_no_strike(story):
    rescue = story.begin()
    story.cluster.put(replace(OWNER, generation=2))
    story.end(rescue)
    story.lose()
    assert story.strikes == 0
