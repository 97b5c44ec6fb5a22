"""Endings that the simulation's roomy clusters of Deployments and StatefulSets do not reach."""

from dataclasses import replace

import pytest

from rescheduler.core.execution.backlog import Outside
from rescheduler.core.execution.executor import Executor, Schedule
from rescheduler.core.execution.move import Action
from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.execution.wholeness import Owed, Wholeness, newest_creation
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Owner, Pod, Trouble
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.vacate import plan_to_vacate
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.node_unschedulable import CORDON
from tests.core.build import NOW, TOLERATES_ALL, budget, node, pod, workload

OLD, NEW = pod("web-1", 1000, "a"), pod("web-2", 1000, ready=False, started=False, created=NOW)
FAILING = {"ready": False, "trouble": Trouble(NOW, "CrashLoopBackOff")}
OPTED_IN = workload("web", replicas=1, allows_surge=True)


class Draining:
    """Node a, with every request answered at once."""

    def __init__(self, *values, planned_without=(), **goal):
        self.cluster = Cluster([node("a", 4000, cordoned=True, taints=(CORDON,)), workload("web", replicas=1), *values])
        self.surges, self.reply_to_a_surge = 0, Reply(ReplyStatus.DONE)
        self.now, goal = NOW, Goal(vacate=("a",), **goal)
        with self.cluster.trial():
            for each in planned_without:
                self.cluster.remove(Pod, each.uid)
            moves = plan_to_vacate(goal, self.world).moves
        self.executor = Executor("id", goal, Schedule(moves), Wholeness(moves, self.world, 300), self.world)

    @property
    def world(self):
        return World(self.cluster, Policy(surge=True), self.now)

    def after(self, seconds, *pods):
        """Return "going on", or how it ended."""
        for each in pods:
            self.cluster.put(each)
        for _ in range(seconds):
            self.now += 1
            for execution in [] if self.executor.is_over else self.executor.step(self.world, Outside()):
                self.executor.on_reply(execution.id, self._perform(execution), self.now)
        return (self.executor.stopped_because or "drained") if self.executor.is_over else "going on"

    def _perform(self, execution):
        if execution.in_flight is Action.SURGE:
            self.surges += 1
            return self.reply_to_a_surge
        if execution.in_flight is Action.EVICT:
            self.cluster.remove(Pod, execution.sending[0].pod.uid)
            return Reply(ReplyStatus.DONE, result=EvictionResult.EVICTED)
        return Reply(ReplyStatus.DONE)


@pytest.mark.parametrize(
    ("max_stranded", "ending"), [(0, "the replacement default/web-2 finds no node"), (1, "drained")]
)
def test_a_replacement_that_loses_its_room_counts_towards_max_stranded(max_stranded, ending):
    drain = Draining(OLD, node("b", 1000), max_stranded=max_stranded)
    assert (drain.after(2), drain.after(10, replace(NEW, unschedulable_since=NOW))) == ("going on", "going on")
    assert drain.after(10) == ending


def test_a_replacement_that_need_not_land_must_start_if_it_does():
    drain = Draining(OLD, max_stranded=1)
    drain.after(2)
    assert "does not start (CrashLoopBackOff)" in drain.after(70, node("b", 1000), replace(NEW, node="b", **FAILING))


def test_no_more_is_asked_of_the_replacement_of_a_pod_that_was_failing():
    drain = Draining(replace(OLD, **FAILING), node("b", 1000))
    assert (drain.after(5), drain.after(2, replace(NEW, node="b", **FAILING))) == ("going on", "drained")


def test_an_old_pod_that_fails_by_itself_is_not_the_drains_doing():
    other = pod("web-0", 1000, "b")
    drain = Draining(OLD, other, node("b", 2000), workload("web", replicas=2))
    drain.after(2)
    assert drain.after(2, replace(other, **FAILING), replace(NEW, node="b", ready=True)) == "drained"


def test_an_owner_that_makes_no_replacement_stops_it_and_is_quoted():
    drain = Draining(OLD, node("b", 1000))
    drain.after(2)
    refused = workload("web", replicas=1, create_failure="denied by a webhook")
    assert (drain.after(50, refused), "(denied by a webhook)" in drain.after(20)) == ("going on", True)


def test_it_waits_for_the_room_that_the_forecast_counted_on():
    leaving = pod("old-1", 1000, "b", deletion_deadline=NOW + 120)
    drain = Draining(OLD, node("b", 1000), leaving, planned_without=[leaving])
    assert (drain.after(100), OLD.uid in drain.cluster.pods) == ("going on", True)
    drain.cluster.remove(Pod, leaving.uid)
    assert (drain.after(2), drain.after(2, replace(NEW, node="b", ready=True))) == ("going on", "drained")


def test_a_spare_that_ignores_the_cordon_is_not_moved_in_its_turn():
    old = pod("web-1", 1000, "a", tolerations=TOLERATES_ALL)
    drain = Draining(old, node("b", 1000), OPTED_IN, overridden=frozenset({"comes_back"}))
    drain.after(1)
    assert drain.after(60, pod("web-2", 1000, "a", tolerations=TOLERATES_ALL)) == "default/web-2 has come back to a"
    assert drain.surges == 1


def test_a_drain_that_is_stopped_says_what_kept_the_spare():
    drain = Draining(OLD, node("b", 1000), OPTED_IN)
    drain.executor.step(drain.world, Outside())
    drain.after(1, replace(NEW, node="b", trouble=Trouble(NOW, "ImagePullBackOff")))
    drain.executor.stop("it is too late", drain.now)
    assert drain.after(2) == "it is too late"
    assert drain.executor.why_left == {OLD.uid: "its spare default/web-2 was not Available on b (ImagePullBackOff)"}


def test_it_does_not_fight_someone_who_undoes_every_surge():
    drain = Draining(OLD, node("b", 1000), OPTED_IN)
    drain.reply_to_a_surge = Reply(ReplyStatus.REFUSED, "someone else changed its size")
    assert (drain.after(30), drain.surges, OLD.uid in drain.cluster.pods) == ("someone else changed its size", 3, True)


def test_a_workload_that_has_grown_must_get_back_to_its_new_size():
    old = [OLD, pod("web-0", 1000, "a")]
    drain = Draining(*old, node("b", 9000), workload("web", replicas=2))
    drain.after(2)
    drain.cluster.put(workload("web", replicas=4))
    assert drain.after(5, *(pod(f"web-{n}", 1000, "b") for n in (3, 4, 5))) == "going on"
    assert "does not start (CrashLoopBackOff)" in drain.after(70, replace(NEW, node="b", **FAILING))


@pytest.mark.parametrize(("age", "is_blamed"), [(60, False), (0, True)])
def test_a_later_run_tells_the_newest_pod_from_a_replacement_once_its_second_has_passed(age, is_blamed):
    cluster = Cluster(
        [node("b", 9000), workload("web", replicas=1), pod("web-1", 1, "b", created=NOW - age, **FAILING)]
    )
    wholeness = Wholeness((), World(cluster, Policy(), NOW), 300, [Owed({"web": 1}, newest_creation(cluster, NOW))])
    assert bool(wholeness.look(World(cluster, Policy(), NOW))) is is_blamed


def test_a_per_node_pod_that_is_made_again_is_still_waited_for_unless_we_evicted_it():
    manager = pod("manager-1", 100, "a", owner=Owner("longhorn.io/v1beta2", "InstanceManager", "a", "a"))
    again, guard = replace(manager, uid="again"), budget("manager", 0)
    drain = Draining(manager, guard)
    assert drain.after(2) == "going on"
    drain.cluster.remove(Pod, manager.uid)
    assert drain.after(30, again) == "going on"

    drain.cluster.put(replace(guard, allowed=1))
    assert (drain.after(1), again.uid in drain.cluster.pods) == ("going on", False)
    assert drain.after(5, replace(manager, uid="back")) == "drained"


def test_a_replacement_that_stays_gated_ends_the_wait_with_the_name_of_its_gate():
    drain, gated = Draining(OLD, node("b", 1000)), replace(NEW, spec=replace(NEW.spec, gates=("example.com/quota",)))
    assert (drain.after(2), drain.after(25, gated)) == ("going on", "going on")
    assert drain.after(10) == "the replacement default/web-2 is held by the scheduling gate example.com/quota"
