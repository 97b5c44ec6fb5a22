from dataclasses import replace

from rescheduler.core.execution.replacements import GIVE_UP, SETTLE, SETTLE_AS_FORECAST, Fate
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.machine import Phase
from tests.core.build import NOW, node, pod, workload
from tests.core.rescue.rescues import ONE, TWO, a_rescue, with_moves


class Scene:
    def __init__(self, *values):
        self.cluster, self.landings = Cluster([pod("web-old", 1, "c"), *values]), Landings()

    def evict(self, *victims, result=EvictionResult.EVICTED, rescue_id="r1", phase=Phase.DONE):
        rescue = a_rescue(victims=victims, rescue_id=rescue_id)
        results = FrozenMap({victim.pod.uid: result for victim in victims})
        self.landings.follow(with_moves(replace(rescue, phase=phase), results=results), self.cluster, NOW)

    def resolve(self, seconds, *pods):
        for each in pods:
            self.cluster.put(each)
        return self.landings.resolve(self.cluster, NOW + seconds)

    def after(self, seconds, *pods):
        return [(each.victim, each.fate, each.as_forecast) for each in self.resolve(seconds, *pods)]


def following(*victims, **options):
    scene = Scene()
    scene.evict(*victims, **options)
    return scene.after, scene.landings


def test_a_new_sibling_on_any_node_is_a_landing_and_is_told_once():
    after, landings = following(ONE)
    assert after(0) == []
    assert after(1, pod("web-2", 1, "elsewhere")) == [(ONE, Fate.LANDED, True)]
    assert (after(1 + SETTLE), bool(landings)) == ([], False)


def test_a_replacement_gets_longer_to_land_if_that_was_the_forecast():
    after, _ = following(ONE, TWO)
    assert after(0, *(pod(name, 1, unschedulable_since=NOW) for name in ("web-2", "job-2"))) == []
    assert after(SETTLE_AS_FORECAST) == [(TWO, Fate.STRANDED, True)]
    assert after(SETTLE) == [(ONE, Fate.STRANDED, False)]


def test_one_replacement_stands_for_one_of_two_siblings():
    sibling = replace(ONE, pod=pod("web-9", 1, "a"), lands_on=None)
    after, _ = following(ONE, sibling)
    assert after(0, pod("web-2", 1, "b")) == [(ONE, Fate.LANDED, True)]
    assert after(GIVE_UP) == [(sibling, Fate.NOT_MADE, True)]


def test_a_victim_that_is_still_there_leaves_the_new_pod_to_the_sibling_that_was_evicted_beside_it():
    sibling, scene = replace(ONE, pod=pod("web-9", 1, "a")), Scene(ONE.pod)
    scene.evict(ONE, sibling, result=EvictionResult.UNKNOWN, phase=Phase.EVICTING)
    scene.resolve(0, pod("web-2", 1, "b"))
    scene.evict(sibling)
    assert scene.after(1) == [(sibling, Fate.LANDED, True)]


def test_a_pod_that_was_not_evicted_is_not_followed():
    after, landings = following(ONE, result=EvictionResult.REFUSED)
    assert (after(GIVE_UP), bool(landings)) == ([], False)


def test_back_to_back_rescues_each_get_their_own_replacement():
    scene, second = Scene(), replace(ONE, pod=pod("web-9", 1, "d"))
    scene.evict(ONE, phase=Phase.WAITING)
    scene.resolve(0, pod("web-first", 1, unschedulable_since=NOW))
    scene.evict(second, rescue_id="r2")
    assert scene.resolve(1) == []
    (landing,) = scene.resolve(1, pod("web-second", 1, "b"))
    assert (landing.rescue.id, landing.replacement.name) == ("r2", "web-second")
    scene.evict(ONE)
    (landing,) = scene.resolve(2, pod("web-first", 1, "e"))
    assert (landing.rescue.id, landing.replacement.name) == ("r1", "web-first")


def test_a_stateful_sets_replacement_has_the_same_name():
    scene, victim = Scene(), replace(ONE, pod=pod("db-1", 1, "a", kind="StatefulSet"))
    scene.evict(victim)
    assert scene.resolve(0, pod("db-2", 1, "b", kind="StatefulSet")) == []
    assert scene.after(1, replace(victim.pod, uid="new", node="b")) == [(victim, Fate.LANDED, True)]


def test_a_job_gets_its_backoff_before_a_replacement_counts_as_not_made():
    scene, victim = Scene(workload("job", "Job", backoff=160)), replace(ONE, pod=pod("job-1", 1, "a", kind="Job"))
    scene.evict(victim)
    assert scene.after(0) == scene.after(GIVE_UP + 159) == []
    assert scene.after(GIVE_UP + 160) == [(victim, Fate.NOT_MADE, False)]


def test_a_victim_that_is_still_terminating_is_not_given_up_on():
    scene = Scene(replace(ONE.pod, deletion_deadline=NOW))
    scene.evict(ONE)
    assert scene.after(2 * GIVE_UP) == []


def test_a_landing_stays_reserved_until_the_scheduler_has_tried_the_replacement():
    scene = Scene()
    scene.evict(ONE)

    def reserved(replacement):
        scene.cluster.put(replacement)
        with scene.cluster.trial():
            return [
                scene.cluster.pods[uid].node
                for uid, _ in scene.landings.expect_unseen(World(scene.cluster, Policy(), NOW))
            ]

    assert reserved(pod("web-2", 1000)) == ["b"]
    assert reserved(pod("web-2", 1000, unschedulable_since=NOW)) == []


def test_a_replacement_whose_landing_was_taken_is_promised_another():
    scene = Scene(node("b", 1000), node("d", 1000), pod("newcomer-1", 1000, "b"))
    scene.evict(ONE)
    with scene.cluster.trial():
        [(uid, _)] = scene.landings.expect_unseen(World(scene.cluster, Policy(), NOW))
        assert scene.cluster.pods[uid].node == "d"
