"""What each kind of owner does once its pod is evicted."""

from dataclasses import replace

import pytest

from rescheduler.core.eviction.owner_response import When, response_to
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.forecast.judge import Proposal, judge
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import HOSTNAME, Namespace
from rescheduler.core.model.pods import Mark, Owner, PodSpec, PriorityClass
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.selectors import Operator, Requirement, Selector
from rescheduler.core.model.workloads import Quota, Template
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Blocker
from rescheduler.core.plans.world import World
from tests.core.build import NOW, amounts, critical, node, plan, pod, victims, workload


def respond(victim, *values, together=()):
    response = response_to(victim, Cluster([victim, *together, *values]), together)
    return response.when, response.doubt, response.protection and response.protection.rule


def db(ordinal, on="a", **more):
    return pod(f"db-{ordinal}", 1000, on, kind="StatefulSet", **more)


def stateful_set(**more):
    return workload("db", "StatefulSet", **{"replicas": 3, "ordered": True, **more})


def custom(kind, api_version="example.com/v1", **more):
    return pod("thing-1", 1000, "a", owner=Owner(api_version, kind, "thing", "thing"), **more)


def quota(cpu_left, **more):
    return Quota("default", "q", FrozenMap({"cpu": cpu_left}), **more)


class TestStatefulSets:
    @pytest.mark.parametrize("lower", [db(0, ready=False), db(0, on=None), db(0, deletion_deadline=NOW)])
    @pytest.mark.parametrize("owners", [[stateful_set()], []], ids=["known", "missing from the dump"])
    def test_an_ordered_one_waits_for_every_lower_ordinal(self, lower, owners):
        assert respond(db(1), lower, *owners) == (When.LATER, "its StatefulSet first waits for db-0 to be Ready", None)

    def test_it_waits_for_a_lower_ordinal_that_does_not_exist(self):
        assert respond(db(1), stateful_set())[0] is When.LATER
        assert respond(db(1), stateful_set(first_ordinal=1)) == (When.ONCE_GONE, None, None)

    def test_a_higher_ordinal_or_a_parallel_one_holds_nothing_up(self):
        assert respond(db(0), db(1, ready=False), stateful_set()) == (When.ONCE_GONE, None, None)
        assert respond(db(1), db(0, ready=False), stateful_set(ordered=False)) == (When.ONCE_GONE, None, None)

    def test_an_ordinal_beyond_its_size_is_never_made_again(self):
        assert respond(db(3), stateful_set(ordered=False))[0] is When.NEVER

    def test_below_the_partition_a_pod_returns_from_the_old_revision(self):
        cluster = Cluster([stateful_set(partition=1, template=Template(PodSpec(amounts(3000))))])
        assert [replacement_of(db(ordinal), cluster).requests["cpu"] for ordinal in (0, 1)] == [1000, 3000]

    def test_a_victim_behind_a_stranded_one_is_stranded_too(self):
        small, large = db(1), pod("db-0", 2000, "a", kind="StatefulSet")
        world = World(Cluster([node("a", 3000), node("b", 1000), small, large, stateful_set()]), Policy(), NOW)
        stranded = judge(Goal(), Proposal([large, small]), world).stranded
        assert stranded == {"db-0": None, "db-1": "its StatefulSet first waits for db-0 to be Ready"}


class TestLostWork:
    job = pod("job-1", 1000, "a", kind="Job")

    @pytest.mark.parametrize(
        ("victim", "owners", "rule"),
        [
            (pod("bare", 1000, "a", owner=None), [], Rule.NO_CONTROLLER),
            (custom("Workflow", runs_once=True), [], Rule.ONE_SHOT),
            (custom("Job", "batch.volcano.sh/v1alpha1", runs_once=True), [], Rule.ONE_SHOT),
            (custom("Pod", "v1", runs_once=True), [], Rule.ONE_SHOT),
            (job, [], Rule.JOB),
            (job, [workload("job", "Job", failures_left=0)], Rule.JOB),
            (job, [workload("job", "Job", job_risk="exit code 0")], Rule.JOB),
        ],
    )
    def test_it_protects_the_pod_unless_that_opts_in_to_being_stranded(self, victim, owners, rule):
        assert respond(victim, *owners)[2] is rule
        scene = critical(1000, node_selector={HOSTNAME: "a"}), node("a", 1000), node("b", 1000), *owners
        assert plan(*scene, victim).blocker is Blocker.PROTECTED
        (evicted,) = plan(*scene, replace(victim, marks=Mark.MAY_EVICT)).moves
        assert evicted.lands_on is None
        assert evicted.doubt

    def test_a_job_with_retries_replaces_its_pod_after_a_backoff(self):
        assert respond(self.job, workload("job", "Job", failures_left=1)) == (When.AFTER_BACKOFF, None, None)

    def test_one_pod_cannot_opt_in_for_its_siblings(self):
        willing = replace(self.job, uid="job-2", name="job-2", marks=Mark.MAY_EVICT)
        scene = critical(2000), node("a", 2000), workload("job", "Job", failures_left=1), willing
        assert victims(plan(*scene, self.job)) == []
        assert victims(plan(*scene, replace(self.job, marks=Mark.MAY_EVICT))) == ["job-1", "job-2"]


@pytest.mark.parametrize(
    "victim",
    [
        custom("DaemonSet", "apps.kruise.io/v1alpha1", marks=Mark.MAY_EVICT),
        custom("InstanceManager", "longhorn.io/v1beta2", marks=Mark.MAY_EVICT),
        custom("Agent", node_selector={HOSTNAME: "a"}, marks=Mark.MAY_EVICT),
    ],
)
def test_a_pod_that_comes_back_on_its_node_is_protected_even_if_it_opts_in(victim):
    assert respond(victim)[2] in (Rule.DAEMON_SET, Rule.PINNED)


def test_a_custom_owner_must_show_that_it_keeps_replicas():
    assert respond(custom("Pool")) == (When.AT_ONCE, "nothing shows that its Pool makes it again", None)
    assert respond(custom("Pool", runs_once=True), workload("thing", "Pool", replicas=2)) == (When.AT_ONCE, None, None)


@pytest.mark.parametrize(
    "going", [workload("web", deleting=True), workload("web", replicas=0), Namespace("default", deleting=True)]
)
def test_an_owner_that_is_going_away_makes_nothing(going):
    assert respond(pod("web-1", 1000, "a"), going)[0] is When.NEVER


def test_no_pod_is_evicted_from_a_namespace_that_is_being_deleted():
    found = plan(critical(1000), node("a", 1000), pod("web-1", 1000, "a"), Namespace("default", deleting=True))
    assert "its namespace is being deleted" in found.reason


class TestAdmission:
    web = pod("web-1", 1000, "a", priority_class="gold")

    @pytest.mark.parametrize(("left", "when"), [(1000, When.AT_ONCE), (0, When.AFTER_BACKOFF), (-1, When.LATER)])
    def test_a_full_quota_delays_the_replacement_and_an_overdrawn_one_refuses_it(self, left, when):
        found, doubt, _ = respond(self.web, quota(left))
        assert (found, doubt is None) == (when, left >= 0)

    @pytest.mark.parametrize(
        ("key", "values", "applies"),
        [
            ("PriorityClass", ("gold",), True),
            ("PriorityClass", ("tin",), False),
            ("BestEffort", (), False),
            ("Terminating", (), False),
            ("NotTerminating", (), True),
        ],
    )
    def test_a_quota_refuses_only_within_its_scope(self, key, values, applies):
        scope = Selector((Requirement(key, Operator.IN if values else Operator.EXISTS, values),))
        assert (respond(self.web, quota(-1, scope=scope))[0] is When.LATER) is applies

    def test_replacements_that_grow_share_what_the_quota_has_left(self):
        grown, sibling = workload("web", template=Template(PodSpec(amounts(1500)))), pod("web-2", 1000, "a")
        assert respond(self.web, grown, quota(500))[1] is None
        assert "too little CPU" in respond(self.web, grown, quota(500), together=[sibling])[1]

    def test_a_full_quota_may_go_to_another_workload_that_lacks_pods(self):
        assert "other pods wait for it" in respond(self.web, quota(0), workload("api", replicas=1))[1]

    def test_a_quota_on_limits_refuses_a_pod_that_sets_none(self):
        assert "requires a CPU limit" in respond(self.web, quota(9000, limits_left=FrozenMap({"cpu": 9000})))[1]

    def test_a_class_is_missing_only_from_a_complete_list(self):
        assert respond(self.web, PriorityClass("tin", 1))[1] is None
        assert respond(self.web, PriorityClass("system-node-critical", 1))[1] == "the PriorityClass gold does not exist"

    def test_the_replacement_gets_the_present_value_of_its_class(self):
        assert replacement_of(self.web, Cluster([PriorityClass("gold", 7)])).spec.priority == 7


def test_a_missing_lower_ordinal_is_waited_for_also_if_the_stateful_set_is_missing():
    assert respond(db(1))[0] is When.LATER


def test_a_partition_counts_from_the_first_ordinal():
    owner = stateful_set(first_ordinal=5, partition=1, template=Template(PodSpec(amounts(2000))))
    assert [replacement_of(db(ordinal), Cluster([owner])).requests["cpu"] for ordinal in (5, 6)] == [1000, 2000]


def test_a_custom_stateful_set_keeps_its_order_too():
    owner = Owner("apps.kruise.io/v1beta1", "StatefulSet", "db", "db")
    known = replace(stateful_set(), api_version=owner.api_version)
    assert respond(db(1, owner=owner), db(0, owner=owner), known)[0] is When.ONCE_GONE
    assert respond(db(1, owner=owner), db(0, owner=owner, ready=False), known)[0] is When.LATER


def test_a_template_that_names_another_scheduler_promises_nothing():
    moved = workload("web", template=Template(PodSpec(scheduler="volcano")))
    assert respond(pod("web-1", 1, "a"), moved) == (When.LATER, "its template now names the scheduler volcano", None)


@pytest.mark.parametrize(("marks", "rule"), [(Mark.MAY_EVICT, None), (Mark.NONE, Rule.JOB)])
def test_a_job_may_fail_only_if_all_its_pods_have_opted_in(marks, rule):
    victim, sibling = (
        pod("job-1", 1, "a", kind="Job", marks=Mark.MAY_EVICT),
        pod("job-2", 1, "b", kind="Job", marks=marks),
    )
    assert respond(victim, sibling, workload("job", "Job", failures_left=0))[2] is rule


@pytest.mark.parametrize(("half_time", "blocker"), [(NOW + 1, None), (NOW - 1, Blocker.PROTECTED)])
def test_a_job_past_half_its_deadline_is_not_started_again(half_time, blocker):
    job = workload("job", "Job", too_late_to_restart=half_time, expects_disruption=True)
    assert plan(critical(1000), node("a", 1000), pod("job-1", 1000, "a", kind="Job"), job).blocker is blocker


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "Job"])
def test_any_workload_that_lacks_pods_may_take_the_quota_that_is_freed(kind):
    assert (
        "other pods wait for it" in respond(pod("web-1", 1000, "a"), quota(0), workload("other", kind, replicas=1))[1]
    )


@pytest.mark.parametrize(
    ("others", "rule"),
    [
        ([pod("job-2", 1, "b", kind="Job")], None),
        ([pod("job-2", 1, "b", kind="Job", deletion_deadline=NOW)], Rule.JOB),
        ([], Rule.JOB),
    ],
)
def test_a_pod_that_has_left_counts_against_its_job_before_the_jobs_status_shows_it(others, rule):
    job = workload("job", "Job", failures_left=1, active=2)
    assert respond(pod("job-1", 1, "a", kind="Job"), job, *others)[2] is rule
