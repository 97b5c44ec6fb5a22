"""A plan answers for what owners, the scheduler, kubelets and other rescues do after its evictions."""

from dataclasses import replace

import pytest

from rescheduler.core.eviction.owner_response import When
from rescheduler.core.forecast.apply import apply
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import HOSTNAME, OS, ZONE, Taint
from rescheduler.core.model.pods import SYSTEM_PRIORITY, Mark, PodSpec, PriorityClass
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY, HoldKind, Policy
from rescheduler.core.model.selectors import EVERYTHING
from rescheduler.core.model.storage import Volume, VolumeClaim
from rescheduler.core.model.workloads import Quota, Template
from rescheduler.core.planner.room import plan_for
from rescheduler.core.plans.plan import Blocker, Outcome
from rescheduler.core.plans.world import NO_OTHERS, OtherRescues, Promise, World
from tests.core.build import NOW, TOLERATES_ALL, amounts, budget, critical, near, node, plan, pod, victims, workload

DNS = critical(1000, node_selector={HOSTNAME: "a"})
API = pod("api-1", 1000, "a", priority=10)
A, B, C = (node(name, 1000) for name in "abc")


def landings(a_plan):
    return {victim.pod.name: victim.lands_on for victim in a_plan.moves}


def chain(a_plan):
    return [(each.by.name, each.pod.name, each.lands_on) for each in a_plan.preempted]


def beside(others, *values):
    return plan_for(DNS, Cluster([DNS, *values]), Policy(), NOW, others=others)


class TestPreemption:
    def test_taking_the_room_of_a_pod_that_is_leaving_anyway_strands_nobody(self):
        found = plan(DNS, A, B, API, pod("old-1", 1000, "b", deletion_deadline=NOW + 5), max_stranded=0)
        assert (landings(found), chain(found)) == ({"api-1": "b"}, [])

    def test_the_chain_is_followed_to_its_end_and_counted(self):
        found = plan(DNS, A, B, C, API, pod("mid-1", 1000, "b", priority=5), pod("low-1", 1000, "c"))
        assert chain(found) == [("api-1+", "low-1", None)]
        only_b = pod("api-1", 1000, "a", priority=10, node_selector={ZONE: "x"})
        zone = node("a", 1000, zone="x"), node("b", 1000, zone="x")
        found = plan(DNS, *zone, C, only_b, pod("mid-1", 1000, "b", priority=5), pod("low-1", 1000, "c"))
        assert chain(found) == [("api-1+", "mid-1", "c"), ("mid-1+", "low-1", None)]
        assert (landings(found), found.cost.victims, found.cost.stranded) == ({"api-1": "b"}, 3, 1)

    @pytest.mark.parametrize(
        ("guarded", "more", "why"),
        [
            (pod("db-1", 1000, "c"), [budget("db", 0)], "the budget default/db"),
            (
                pod("db-1", 1000, "c", namespace="data"),
                [replace(budget("db", 0), selector=EVERYTHING, namespace="data")],
                "the budget data/db",
            ),
            (pod("db-1", 1000, "c"), [budget("db", 5), budget("db", 0, name="strict")], "the budget default/strict"),
            (pod("db-1", 1000, "c", marks=Mark.DO_NOT_EVICT), [], "marked not to be evicted"),
            (pod("db-1", 1000, "c", protected_until=NOW + 1), [], "marked not to be evicted"),
            (pod("db-1", 1000, "c", namespace="vault", scheduler="other"), [], "its namespace is protected"),
            (pod("db-1", 1000, "c", kind="Job"), [workload("db", "Job", failures_left=0)], "its Job would fail"),
            (pod("db-1", 1000, "c", owner=None), [], "no controller"),
            (pod("db-1", 1000, "c", kind="DaemonSet"), [], "DaemonSet"),
            (pod("db-1", 1000, "c", namespace="kube-system", marks=Mark.ASKS_CRITICAL), [], "it is critical"),
            (
                pod("db-1", 1000, "c", claims=("x",)),
                [VolumeClaim("default", "x", "v", True), Volume("v", local=True)],
                "pins it",
            ),
        ],
    )
    def test_harm_at_the_second_link_rules_the_plan_out(self, guarded, more, why):
        zone = node("a", 1000, zone="x"), node("b", 1000, zone="x")
        first = pod("api-1", 1000, "a", priority=10, node_selector={ZONE: "x"}), pod("mid-1", 1000, "b", priority=5)
        found = plan(DNS, *zone, C, *first, guarded, *more, protected_namespaces=frozenset({"vault"}))
        assert found.blocker is Blocker.UNSAFE
        assert why in found.reason

    @pytest.mark.parametrize(("started", "outcome"), [(1, Outcome.EVICT), (2, Outcome.BLOCKED), (3, Outcome.BLOCKED)])
    def test_the_worse_side_of_a_tie_is_taken(self, started, outcome):
        pods = pod("web-1", 1000, "b", start_time=2), pod("bare", 1000, "c", owner=None, start_time=started)
        assert plan(DNS, A, B, C, API, *pods).outcome is outcome

    def test_a_victim_and_a_preempted_pod_share_their_budget(self):
        shared = FrozenMap({"app": "db"})
        pods = replace(API, labels=shared), pod("db-1", 1000, "b")
        assert plan(DNS, A, B, *pods, budget("db", 1)).blocker is Blocker.UNSAFE
        assert chain(plan(DNS, A, B, *pods, budget("db", 2))) == [("api-1+", "db-1", None)]

    def test_preempted_pods_count_towards_max_victims(self):
        assert plan(DNS, A, B, API, pod("web-1", 1000, "b"), max_victims=1).blocker is Blocker.LIMIT

    def test_a_replacement_does_not_wait_for_room_that_is_only_coming(self):
        leaving = pod("old-1", 1000, "b", priority=10, deletion_deadline=NOW + 30)
        assert plan(DNS, A, B, C, API, leaving, pod("bare", 1000, "c", owner=None)).blocker is Blocker.UNSAFE

    def test_a_replacement_that_comes_late_may_find_its_room_taken(self):
        late = pod("db-0", 1000, "a", kind="StatefulSet", priority=10)
        early = pod("web-1", 1000, "a", priority=5, may_preempt=False)
        both = critical(2000, node_selector={HOSTNAME: "a"}), node("a", 2000), B, C
        assert plan(*both, late, early, pod("bare", 1000, "c", owner=None)).blocker is Blocker.UNSAFE

    def test_a_waiting_pod_may_preempt_once_a_victim_that_outranked_it_is_gone(self):
        scene = (
            DNS,
            node("a", 3000),
            pod("big-1", 2000, "a", priority=10, may_preempt=False),
            pod("bare", 1000, "a", owner=None),
        )
        assert victims(plan(*scene)) == ["big-1"]
        assert plan(*scene, pod("waiter-1", 2000, priority=5)).blocker is Blocker.UNSAFE


class TestLanding:
    def test_a_replacement_is_tried_again_after_the_pod_that_it_needs(self):
        pods = pod("big-1", 2000, "a", affinity=near("small")), pod("small-1", 1000, "a")
        found = plan(critical(3000, node_selector={HOSTNAME: "a"}), node("a", 3000), node("b", 3000), *pods)
        assert landings(found) == {"big-1": "b", "small-1": "b"}

    def test_the_pod_with_the_fewest_places_goes_first(self):
        pods = pod("any-1", 1000, "a"), pod("picky-1", 1000, "a", node_selector={ZONE: "x"})
        found = plan(critical(2000), node("a", 2000, zone="x"), B, node("c", 1000, zone="x"), *pods)
        assert list(landings(found).items()) == [("picky-1", "c"), ("any-1", "b")]

    def test_a_landing_that_depends_on_a_tie_is_not_promised(self):
        """Each pod has two places. Those of the last are gone if both others take the nodes that it shares."""
        wants = {"one-1": "bd", "two-1": "ce", "wide-1": "bc"}
        pods = [pod(name, 1000, "a", node_selector={name: "yes"}) for name in wants]
        nodes = [node(each, 1000, labels={name: "yes" for name in wants if each in wants[name]}) for each in "bcde"]
        found = plan(critical(3000, node_selector={HOSTNAME: "a"}), node("a", 3000), *nodes, *pods)
        assert [name for name, on in landings(found).items() if on is None] == ["wide-1"]


class TestWhatComesBack:
    guarded = B, pod("db-1", 1000, "b"), budget("db", 0)

    def test_a_class_that_has_become_the_default_lets_the_replacement_preempt(self):
        scene = A, pod("web-1", 1000, "a"), *self.guarded
        assert plan(DNS, *scene).outcome is Outcome.EVICT
        assert plan(DNS, *scene, PriorityClass("usual", 10, is_default=True)).blocker is Blocker.UNSAFE

    def test_a_replacement_may_be_as_small_as_its_template_and_so_able_to_preempt(self):
        scene = node("a", 2000), pod("api-1", 2000, "a", priority=10), *self.guarded
        shrunk = workload("api", template=Template(PodSpec(amounts(1000))))
        assert plan(DNS, *scene).outcome is Outcome.EVICT
        assert plan(DNS, *scene, shrunk).blocker is Blocker.UNSAFE

    def test_the_replacement_has_the_templates_new_labels(self):
        scene = A, node("b", 2000), pod("web-1", 1000, "a"), pod("shy-1", 1, "b", anti_affinity=near("new"))
        relabelled = workload("web", template=Template(PodSpec(amounts(1000)), FrozenMap({"app": "new"})))
        assert landings(plan(DNS, *scene)) == {"web-1": "b"}
        assert landings(plan(DNS, *scene, relabelled)) == {"web-1": None}

    def test_two_plans_do_not_spend_one_quota_twice(self):
        grown = workload("web", template=Template(PodSpec(amounts(2000))))
        pods = pod("web-1", 1000, "a"), pod("web-2", 1000, "b")
        cluster = Cluster([A, B, node("c", 8000), *pods, grown, Quota("default", "q", FrozenMap({"cpu": 1000}))])
        found = []
        for name in "ab":
            cluster.put(pending := critical(1000, f"agent-{name}", node_selector={HOSTNAME: name}))
            found.append(plan_for(pending, cluster, Policy(), NOW))
            apply(found[-1], World(cluster, Policy(), NOW))
        assert list(map(landings, found)) == [{"web-1": "c"}, {"web-2": None}]


class TestWaitingPods:
    opted_out = pod("kept-1", 1000, "c", marks=Mark.DO_NOT_EVICT, priority=5)

    def test_one_that_outranks_a_replacement_takes_the_room_that_it_preempts_for(self):
        scene = A, B, C, API, pod("web-1", 1000, "b"), self.opted_out
        assert chain(plan(DNS, *scene)) == [("api-1+", "web-1", None)]
        assert plan(DNS, *scene, critical(1000, "other", node_selector={HOSTNAME: "b"})).blocker is Blocker.UNSAFE

    def test_a_nominee_whose_room_we_take_preempts_again(self):
        leaving = pod("old-1", 1000, "a", deletion_deadline=NOW + 5)
        scene = node("a", 2000), C, leaving, pod("web-1", 1000, "a"), self.opted_out
        pending = critical(2000, node_selector={HOSTNAME: "a"})
        assert plan(pending, *scene).outcome is Outcome.EVICT
        assert plan(pending, *scene, pod("api-2", 1000, priority=10, nominated_node="a")).blocker is Blocker.UNSAFE


class TestKubelet:
    windows = node("win", 4000, labels={OS: "windows"})

    def test_no_room_is_made_on_a_node_of_another_os(self):
        found = plan(critical(4000, os="linux"), self.windows, pod("iis-1", 4000, "win"))
        assert found.reason == "no plan: on 1 node, its kubelet refuses a pod for another OS"

    @pytest.mark.parametrize(("priority", "outcome"), [(10**9, Outcome.BLOCKED), (SYSTEM_PRIORITY, Outcome.EVICT)])
    def test_under_pressure_only_a_system_priority_is_admitted(self, priority, outcome):
        pending = critical(1000, priority=priority, tolerations=TOLERATES_ALL)
        assert plan(pending, replace(A, under_pressure=True), pod("web-1", 1000, "a")).outcome is outcome

    @pytest.mark.parametrize(("cpu", "lands_on"), [(1000, None), (9000, "b")])
    def test_a_replacement_is_stranded_if_its_best_node_would_refuse_it(self, cpu, lands_on):
        found = plan(DNS, A, node("b", cpu), self.windows, pod("web-1", 1000, "a", os="linux"))
        assert landings(found) == {"web-1": lands_on}


class TestOtherRescues:
    def test_no_landing_is_promised_on_a_node_that_another_holds(self):
        web, tainted = pod("web-1", 1000, "a"), replace(B, taints=(Taint(DEFAULT_TAINT_KEY, "other"),))
        assert landings(beside(NO_OTHERS, A, B, web)) == {"web-1": "b"}
        assert landings(beside(OtherRescues(held={"b"}), A, B, web)) == {"web-1": None}
        assert landings(beside(NO_OTHERS, A, tainted, web)) == {"web-1": None}

    def test_a_replacement_that_another_hold_keeps_out_would_preempt(self):
        scene = A, B, C, API, pod("db-1", 1000, "c"), budget("db", 0)
        assert beside(NO_OTHERS, *scene).outcome is Outcome.EVICT
        assert beside(OtherRescues(held={"b"}), *scene).blocker is Blocker.UNSAFE

    def test_anothers_hold_may_lift_while_ours_keeps_the_replacement_from_a_gentler_preemption(self):
        pending = critical(1000, node_selector={HOSTNAME: "a"})
        on_a = (
            pod("db-0", 1000, "a", kind="StatefulSet", priority=10, marks=Mark.MAY_EVICT),
            pod("web-1", 500, "a"),
            pod("web-2", 500, "a"),
        )
        kept = pod("kept-1", 1000, "b", marks=Mark.DO_NOT_EVICT, priority=5)
        hard = replace(B, taints=(Taint(DEFAULT_TAINT_KEY, "other"),))

        def blocker(*values):
            cluster, policy = Cluster([pending, node("a", 2000), *on_a, *values]), Policy(hold=HoldKind.HARD)
            return plan_for(pending, cluster, policy, NOW, exclude={"web-1", "web-2"}).blocker

        assert (blocker(), blocker(hard, kept)) == (None, Blocker.UNSAFE)

    def test_a_hold_that_will_last_keeps_a_replacement_from_preempting_behind_it(self):
        agent = critical(100, "agent", on="b", priority=0)
        hard = replace(B, taints=(Taint(DEFAULT_TAINT_KEY, "agent"),))
        scene = A, hard, C, API, agent, pod("web-1", 1000, "c")
        assert beside(OtherRescues(held={"b"}), *scene).blocker is Blocker.UNSAFE
        assert beside(OtherRescues(held={"b"}, lasting={"b"}), *scene).outcome is Outcome.EVICT

    def test_our_hold_must_not_make_anothers_replacement_preempt(self):
        expected = pod("api-1+", 1000, "a", priority=10, marks=Mark.EXPECTED)
        scene = node("a", 2000), C, expected, pod("web-1", 1000, "a"), pod("db-1", 1000, "c"), budget("db", 0)
        assert beside(NO_OTHERS, *scene).outcome is Outcome.EVICT
        assert beside(OtherRescues(promises=[Promise(expected.uid, When.AT_ONCE)]), *scene).blocker is Blocker.UNSAFE

    def test_our_replacement_must_not_take_the_room_of_one_that_comes_later(self):
        expected = pod("job-1+", 4000, "b", marks=Mark.EXPECTED)
        scene = A, node("b", 4000), C, expected, pod("web-1", 1000, "a")
        found = beside(OtherRescues(promises=[Promise(expected.uid, When.AFTER_BACKOFF)]), *scene)
        assert "the landing of another rescue's replacement" in found.reason

    def test_our_replacement_must_not_preempt_one_that_was_promised_a_landing(self):
        expected = pod("web-1+", 1000, "b", marks=Mark.EXPECTED)
        found = beside(OtherRescues(promises=[Promise(expected.uid, When.AT_ONCE)]), A, B, API, expected)
        assert "the landing of another rescue's replacement" in found.reason

    def test_what_befalls_promises_that_we_do_not_touch_is_not_our_doing(self):
        """Left to the scheduler, `any` could take b, and `picky` would then preempt db."""
        far = {ZONE: "far"}
        expected = (
            pod("any-1+", 1000, "c", marks=Mark.EXPECTED, priority=10, node_selector=far),
            pod("picky-1+", 2000, "b", marks=Mark.EXPECTED, priority=10, node_selector=far),
        )
        nodes = [node(name, cpu, zone="far") for name, cpu in (("b", 2000), ("c", 1000), ("d", 2000))]
        nodes += node("a", 1000, zone="near"), node("e", 1000, zone="near")
        api = pod("api-1", 1000, "a", priority=10, node_selector={ZONE: "near"})
        others = OtherRescues(promises=[Promise(each.uid, When.ONCE_GONE) for each in expected])
        found = beside(others, *nodes, *expected, api, pod("db-1", 2000, "d"), budget("db", 0))
        assert (landings(found), found.preempted) == ({"api-1": "e"}, ())

    def test_we_must_not_strand_the_ordinal_that_a_promised_one_waits_for(self):
        expected = pod("db-1+", 1000, "b", kind="StatefulSet", marks=Mark.EXPECTED)
        scene = A, B, expected, pod("db-0", 1000, "a", kind="StatefulSet", marks=Mark.MAY_EVICT)
        assert beside(NO_OTHERS, *scene).outcome is Outcome.EVICT
        assert beside(OtherRescues(promises=[Promise(expected.uid, When.ONCE_GONE)]), *scene).blocker is Blocker.UNSAFE

    def test_a_promise_that_is_lost_anyway_blocks_nothing(self):
        expected = pod("job-1+", 4000, "b", marks=Mark.EXPECTED)
        others = OtherRescues(promises=[Promise(expected.uid, When.AFTER_BACKOFF)])
        assert landings(beside(others, A, B, C, expected, pod("web-1", 1000, "a"))) == {"web-1": "c"}


class TestChurn:
    scene = node("a", 3000), pod("ant-1", 1000, "a"), pod("bee-1", 1000, "a")
    moved = OtherRescues(moved={"ReplicaSet default/ant", "ReplicaSet default/cow"})

    def test_a_pod_that_is_not_ready_goes_first_even_if_it_was_just_moved(self):
        assert victims(beside(self.moved, *self.scene, pod("cow-1", 1000, "a", ready=False))) == ["cow-1"]

    def test_then_one_whose_workload_was_not_just_moved(self):
        assert victims(beside(NO_OTHERS, *self.scene, pod("cow-1", 1000, "a"))) == ["ant-1"]
        assert victims(beside(self.moved, *self.scene, pod("cow-1", 1000, "a"))) == ["bee-1"]


@pytest.mark.parametrize(("room", "outcome"), [(1000, Outcome.BLOCKED), (2000, Outcome.EVICT)])
def test_a_surge_is_not_safe_if_the_scheduler_would_preempt_for_the_surplus_replacement(room, outcome):
    pinned = workload("api", replicas=1, allows_surge=True), budget("api", 0, healthy=1, desired=1, expected=1)
    found = plan(DNS, A, node("b", room), C, API, *pinned, pod("low-1", 1000, "c"), surge=True)
    assert found.outcome is outcome


def test_a_pod_that_gets_the_freed_quota_may_take_the_room_that_a_replacement_preempted_for():
    values = A, B, C, API, pod("low-1", 1000, "b"), pod("db-1", 1000, "c"), budget("db", 0)
    quota = Quota("default", "quota", FrozenMap({"pods": 0}))
    short = workload("batch", replicas=1, template=Template(PodSpec(amounts(1000), priority=20)))
    assert chain(plan(DNS, *values, quota)) == [("api-1+", "low-1", None)]
    assert plan(DNS, *values, quota, short).blocker is Blocker.UNSAFE


def test_another_rescues_slow_replacement_may_overtake_ours_and_leave_it_to_preempt():
    """It is promised the rest of the node that we hold, and takes our replacement's landing if it comes first."""
    theirs = pod("db-0+", 500, "a", kind="StatefulSet", priority=20, may_preempt=False, marks=Mark.EXPECTED)
    stuck = critical(1500, node_selector={HOSTNAME: "a"})
    values = node("a", 2000), node("b", 1500), API, theirs, pod("kept-1", 500, "b", marks=Mark.DO_NOT_EVICT)
    cluster, others = Cluster([stuck, *values]), OtherRescues(promises=[Promise("db-0+", When.ONCE_GONE)])
    assert plan_for(stuck, cluster, Policy(), NOW, others=others).blocker is Blocker.UNSAFE


def test_a_pod_that_a_move_makes_harmful_to_lose_is_tried_though_an_earlier_move_saw_it_harmless():
    target, pool = {"target": "yes"}, {"pool": "yes"}
    tried_first = node("a", 2000, labels=target), pod("x-1", 500, "a", priority=5)
    makes_that_unsafe = node("g", 500), pod("db", 500, "g", priority=-1, marks=Mark.DO_NOT_EVICT)
    victims_on_b = pod("y-1", 1000, "b", priority=5, node_selector=pool), pod("job-1", 1000, "b", kind="Job")
    tied_on_v = pod("job-2", 1000, "v", kind="Job", start_time=1), pod("z-1", 1000, "v", start_time=1)
    nodes = node("b", 2000, labels=target | pool), node("v", 2000, labels=pool)
    values = (
        *tried_first,
        *makes_that_unsafe,
        *victims_on_b,
        *tied_on_v,
        *nodes,
        workload("job", "Job", failures_left=1),
    )
    assert plan(critical(2000, node_selector=target), *values).blocker is Blocker.UNSAFE


@pytest.mark.parametrize(("priority", "blocker"), [(5, None), (50, Blocker.UNSAFE)])
def test_a_replacement_must_not_take_the_room_of_a_lesser_pod_that_would_then_preempt_again(priority, blocker):
    nominee = pod("api-1", 1000, priority=10, nominated_node="b", unschedulable_since=NOW)
    preempted = pod("low-1", 1000, "b", deletion_deadline=NOW + 5)
    victim, bare = pod("web-1", 1000, "a", priority=priority, may_preempt=False), pod("bare", 1000, "c", owner=None)
    nodes = (node(name, 1000) for name in "abc")
    pending = critical(1000, node_selector={HOSTNAME: "a"})
    assert plan(pending, *nodes, nominee, preempted, victim, bare).blocker is blocker
