"""When a victim counts as stranded by us, and when it stops."""

from dataclasses import replace

import pytest

from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Owner, Pod, Trouble
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.move import Move
from rescheduler.core.rescue.ledger import HOUR, MOST_VACANCIES, Eviction, Ledger, Share
from rescheduler.core.rescue.preemptions import Observed
from rescheduler.core.rescue.vacancies import review_vacancies, stranded, vacancies_for, vacancy_after
from rescheduler.schema.stored.ledger import read_ledger, write_ledger
from tests.core.build import NOW, pod, workload
from tests.core.rescue.rescues import POD, a_rescue

TOP = Owner("apps/v1", "Deployment", "top", "top")


def web(name, on=None, made=0, **more):
    return pod(f"web-{name}", 1, on, created=NOW + made, **more)


class Story:
    """A Deployment of three pods, and a controller that is restarted after every look."""

    def __init__(self):
        owners = workload("top", "Deployment", replicas=3), workload("web", owner=TOP, replicas=3)
        self.cluster, self.ledger = Cluster([*owners, *(web(each, "a", -99) for each in "123")]), Ledger()

    def intend(self, *names, rescue="r1", **move):
        moves = tuple(Move(self.cluster.pods[f"web-{name}"], "", None, **move) for name in names)
        vacancies = vacancies_for(a_rescue(victims=moves, rescue_id=rescue), self.ledger, self.cluster, NOW)
        self.ledger = self.ledger.with_vacancies(vacancies)

    def evict(self, *names, **more):
        self.intend(*names, **more)
        self.delete(*names)

    def delete(self, *names):
        for name in names:
            self.cluster.remove(Pod, f"web-{name}")

    def after(self, *values, now=NOW + 5, under_way=()):
        """Return the replacement of each stranded victim, which must be the same before and after the review."""
        for value in values:
            self.cluster.put(value)
        found = stranded(self.ledger, self.cluster, now)
        if change := review_vacancies(self.ledger.vacancies, under_way, self.cluster, now):
            assert change(change(self.ledger)) == change(self.ledger)
            self.ledger = read_ledger(write_ledger(change(self.ledger)))
        assert len(stranded(self.ledger, self.cluster, now)) == len(found)
        return [each.replacement and each.replacement.name for each in found]


@pytest.fixture
def story():
    return Story()


def test_it_lasts_until_the_replacement_is_bound_and_then_is_forgotten(story):
    story.evict("1")
    assert story.after() == [None]
    assert story.after(web("new", made=1), now=NOW + 99 * HOUR) == ["web-new"]
    assert story.after(web("new", "b", 1)) == []
    story.delete("new")
    assert (story.after(web("own", made=3)), story.ledger.vacancies) == ([], ())


def test_it_outlasts_the_latest_evictions_and_a_flood_of_vacancies(story):
    story.evict("1")
    evictions = [Eviction(NOW, "r2", POD.key, "x/y", str(each), None, "a", None) for each in range(500)]
    flood = [replace(story.ledger.vacancies[0], victim_uid=str(each), workload_uid="gone") for each in range(500)]
    story.ledger = story.ledger.with_intent(evictions, Share.OTHER, NOW).with_vacancies(flood)
    assert (len(story.ledger.vacancies), story.after()) == (MOST_VACANCIES, [None])


@pytest.mark.parametrize("change", [{"replicas": 2}, {"replicas": 3, "deleting": True}, None])
def test_a_scale_down_or_a_deletion_ends_it(story, change):
    story.evict("1")
    assert story.after(web("new", made=1)) == ["web-new"]
    story.cluster.remove(Workload, "top")
    assert story.after(*[workload("top", "Deployment", **change)] if change else []) == []
    assert story.ledger.vacancies == ()


def test_pods_that_are_pending_for_their_own_reasons_are_not_ours(story):
    story.after(workload("top", "Deployment", replicas=5), web("before", made=-50))
    story.evict("1")
    assert story.after() == [None]
    assert story.after(web("new", made=1), web("later", made=2)) == ["web-new"]
    assert story.after(web("new", "b", 1)) == []


def test_nor_is_a_sibling_that_was_lost_while_no_controller_looked(story):
    story.evict("1")
    story.delete("2")
    assert story.after(web("new", "b", 1), web("own", made=2)) == []


def test_a_replacement_that_is_deleted_or_rolled_over_is_still_missing(story):
    story.evict("1")
    assert story.after(web("new", made=1)) == ["web-new"]
    story.delete("new")
    assert story.after(web("again", made=2)) == ["web-again"]
    story.delete("again", "2")
    revised = [pod(f"next-{name}", 1, on, created=NOW + 3) for name, on in (("1", "a"), ("2", None))]
    assert story.after(workload("next", owner=TOP, replicas=2), *revised) == ["next-2"]
    assert story.after(replace(revised[1], node="b")) == []


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("second_made", [1, 2])
@pytest.mark.parametrize("lands", "xy")
def test_one_replacement_fills_one_vacancy(story, together, second_made, lands):
    for rescue, names in enumerate(["12"] if together else "12"):
        story.evict(*names, rescue=str(rescue))
    new = {"x": web("x", made=1), "y": web("y", made=second_made)}
    assert story.after(*new.values()) == ["web-x", "web-y"]
    landed = replace(new.pop(lands), node="b")
    (other,) = new.values()
    assert story.after(landed) == story.after() == [other.name]
    assert story.after(replace(other, node="b")) == []


def test_a_sibling_of_the_same_second_is_not_taken_for_the_replacement(story):
    story.after(web("2", "a", 0))
    story.evict("1")
    assert story.after(web("new", made=0)) == ["web-new"]


def test_a_replacement_is_not_missing_while_its_victim_shuts_down(story):
    story.intend("1")
    assert story.after(web("1", "a", -99, deletion_deadline=NOW + 30)) == []
    assert story.after(now=NOW + HOUR) == [None]


def test_an_eviction_that_did_not_happen_leaves_nothing(story):
    story.intend("1", "2", "3")
    results = {"web-1": EvictionResult.UNKNOWN, "web-2": EvictionResult.REFUSED}
    story.ledger = story.ledger.with_results("r1", results, Share.OTHER, NOW)
    assert (story.after(under_way={"r1"}), [each.victim_uid for each in story.ledger.vacancies]) == ([], ["web-1"])
    assert (story.after(), story.ledger.vacancies) == ([], ())


def test_a_victim_with_a_spare_leaves_nothing(story):
    story.evict("1", surge=workload("top"))
    assert story.ledger.vacancies == ()


def test_under_an_owner_that_we_do_not_watch_only_a_pending_pod_counts(story):
    custom = {"owner": Owner("example.com/v1", "Herd", "herd", "herd")}
    story.after(web("goat", "a", -99, **custom))
    story.evict("goat")
    assert story.after() == []
    assert story.after(web("kid", made=1, **custom), now=NOW + HOUR) == ["web-kid"]
    story.delete("kid")
    assert (story.after(now=NOW + HOUR), story.ledger.vacancies) == ([], ())


@pytest.mark.parametrize(("on", "expected"), [(None, ["web-new"]), ("b", [])])
def test_a_preemption_is_noticed_after_its_replacement_is_made(story, on, expected):
    observed = Observed(story.cluster.pods["web-1"], POD, TOP, {"web-1", "web-2", "web-3"})
    story.delete("1")
    story.after(workload("top", "Deployment", replicas=4), web("new", on, -1))
    story.ledger = Ledger().with_vacancies(vacancy_after(observed, a_rescue(), Ledger(), story.cluster, NOW))
    assert story.after() == expected


def test_a_replacement_that_has_a_node_counts_once_it_fails_and_until_it_is_ready(story):
    story.evict("1")
    starting = web("new", "b", 1, ready=False)
    assert story.after(starting) == []
    assert story.after(replace(starting, trouble=Trouble(NOW, "ImagePullBackOff"))) == ["web-new"]
    assert story.after(starting, now=NOW + HOUR) == ["web-new"]
    assert (story.after(replace(starting, ready=True)), story.ledger.vacancies) == ([], ())
