"""The executor while it makes room."""

from dataclasses import replace

from rescheduler.analysis.simulator import Simulator
from rescheduler.core.execution.backlog import Outside
from rescheduler.core.execution.executor import Executor, Schedule
from rescheduler.core.execution.move import Action
from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.execution.wholeness import Wholeness
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.world import World
from rescheduler.schema.settings.drain import MoveSettings
from tests.core.build import NOW, node, pod, workload

POLICY, GOAL = Policy(surge=True), MoveSettings().terms()
WANTING = pod("new-1", 900, ready=False, started=False, unschedulable_since=NOW)


class MakingRoom:
    """On node a. Evictions are answered at once, and holds follow while `keeps_up`."""

    def __init__(self, *values):
        self.cluster, self.now = Cluster([node("a", 1000), WANTING, *values]), NOW
        self.sent, self.keeps_up = [], True
        plan = Simulator(self.cluster, POLICY, NOW).for_make_room(GOAL, POLICY).plan(WANTING)
        wholeness = Wholeness(plan.moves, self.world, 300)
        self.executor = Executor("id", GOAL, Schedule(plan.moves, target=plan), wholeness, self.world)

    @property
    def world(self):
        return World(self.cluster, POLICY, self.now)

    def after(self, seconds, *pods):
        """Return why it has stopped, if it has."""
        for each in pods:
            self.cluster.put(each)
        for _ in range(seconds):
            self.now += 1
            for execution in self.executor.step(self.world, Outside()):
                self._perform(execution)
            for name, wanted in self.executor.rooms.wanted.items() if self.keeps_up else ():
                self.cluster.put(replace(self.cluster.all(Node)[name], taints=(wanted.taint(POLICY.taint_key),)))
        return self.executor.stopped_because

    def _perform(self, execution):
        victim = execution.sending[0].pod
        self.sent.append((execution.in_flight, victim.name))
        if execution.in_flight is Action.EVICT:
            self.cluster.remove(Pod, victim.uid)
            self.executor.on_reply(execution.id, Reply(ReplyStatus.DONE, result=EvictionResult.EVICTED), self.now)


def with_a_replacement_kept_out():
    """web-1 has been evicted for its room on b, and nobody has let its replacement in."""
    apps = workload("web", replicas=1), workload("api", replicas=1)
    room = MakingRoom(node("b", 800), node("c", 400), pod("web-1", 600, "a"), pod("api-1", 300, "b"), *apps)
    room.after(3)
    room.after(3, pod("api-2", 300, "c", created=room.now))
    assert room.sent == [(Action.EVICT, "api-1"), (Action.EVICT, "web-1")]
    room.keeps_up = False
    room.cluster.put(replace(WANTING, node="a", unschedulable_since=None))
    room.after(1, pod("web-2", 600, ready=False, started=False, created=room.now, unschedulable_since=room.now))
    return room


def test_a_replacement_is_not_blamed_for_the_time_that_our_hold_kept_it_out():
    room = with_a_replacement_kept_out()
    assert room.after(40) is None
    room.executor.rooms.toleration_refused("web-2")
    room.keeps_up = True
    assert room.after(10) is None
    assert room.after(10) == "the replacement default/web-2 finds no node"


def test_a_hold_that_never_lets_its_replacement_in_stops_it():
    assert with_a_replacement_kept_out().after(65) == "the hold on b could not be opened for default/web-2"


def test_a_spare_starts_before_a_plain_victims_replacement_can_take_its_place():
    apps = workload("web", replicas=1, allows_surge=True), workload("api", replicas=2)
    pods = pod("web-1", 600, "a"), pod("api-1", 200, "a"), pod("api-2", 200, "c")
    room = MakingRoom(node("b", 700), node("c", 400), *pods, *apps)
    room.after(3)
    assert room.sent == [(Action.SURGE, "web-1")]
