"""The design's rules for a plan, one small cluster each."""

from dataclasses import replace

import pytest

from rescheduler.core.forecast.apply import apply
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import ZONE, Taint, Toleration
from rescheduler.core.model.pods import AffinityTerm, EphemeralVolume, HostPort, Mark, PodSpec, SpreadConstraint
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY, Policy, Prefer
from rescheduler.core.model.selectors import NodeTerm, Operator, Requirement, Selector
from rescheduler.core.model.storage import StorageClass, Volume, VolumeClaim
from rescheduler.core.model.workloads import Template
from rescheduler.core.planner.room import plan_for, plan_in_steps, stuck_critical_pods
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Blocker, Outcome
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.node_affinity import names_its_nodes
from tests.core.build import GPU, NOW, TOLERATES_ALL, budget, critical, near, node, of_app, plan, pod, victims, workload


def landings(a_plan):
    return {victim.pod.name: victim.lands_on for victim in a_plan.moves}


def replicas(app, count, cpu, on, **rest):
    return [pod(f"{app}-{index}", cpu, on, **rest) for index in range(count)]


class TestCostOrder:
    def test_many_low_priority_victims_beat_one_higher(self):
        found = plan(critical(3000), node("a", 6000), pod("db", 3000, "a", priority=5), *replicas("web", 3, 1000, "a"))
        assert victims(found) == ["web-0", "web-1", "web-2"]
        assert found.runner_up.lost_because == "it evicts a pod of priority 5, above 0"

    @pytest.mark.parametrize(("prefer", "expected"), [(Prefer.LANDING, ["web-0", "web-1"]), (Prefer.FEWEST, ["big"])])
    def test_landing_against_number(self, prefer, expected):
        full = node("a", 4000), pod("big", 2000, "a"), *replicas("web", 2, 1000, "a")
        assert victims(plan(critical(2000), *full, node("b", 1000), node("c", 1000), prefer=prefer)) == expected

    @pytest.mark.parametrize("costly", [{"kind": "Job", "marks": Mark.MAY_EVICT}, {"scratch": True}])
    def test_work_that_would_be_lost_counts(self, costly):
        pods = *replicas("ant", 2, 1100, "a", **costly), *replicas("bee", 2, 1500, "a")
        assert victims(plan(critical(1000), node("a", 5200), *pods)) == ["bee-0"]

    def test_an_only_replica_is_spared(self):
        pods = pod("ant", 1100, "a"), *replicas("bee", 2, 1500, "a")
        assert victims(plan(critical(1000), node("a", 4100), *pods)) == ["bee-0"]

    def test_least_room_is_freed_whatever_the_size_of_the_node(self):
        large = node("a", 64_000), pod("ant", 2000, "a"), pod("agent", 62_000, "a", kind="DaemonSet")
        assert victims(plan(critical(1000), *large, node("b", 1500), pod("bee", 1500, "b"))) == ["bee"]

    def test_gpu_fragmentation(self):
        pods = [pod(name, 100, "a", more={GPU: count}) for name, count in {"four": 4, "two": 2, "one": 1}.items()]
        nodes = [node(name, 4000, more={GPU: count}) for name, count in {"a": 8, "b": 2, "c": 1}.items()]
        assert landings(plan(critical(100, more={GPU: 4}), *nodes, *pods)) == {"two": "b", "one": "c"}

    def test_a_full_count_of_pods_costs_the_smallest(self):
        crowded = replace(node("a", 9000), allocatable=FrozenMap({"cpu": 9000, "pods": 2}))
        assert victims(plan(critical(100), crowded, pod("big", 2000, "a"), pod("tiny", 10, "a"))) == ["tiny"]

    @pytest.mark.parametrize("limit", [{"max_victims": 2}, {"max_stranded": 2}])
    def test_limits(self, limit):
        found = plan(critical(3000), node("a", 3000), *replicas("web", 3, 1000, "a"), **limit)
        assert found.blocker is Blocker.LIMIT


class TestLanding:
    full = node("a", 2000), pod("web", 1000, "a"), pod("agent", 1000, "a", kind="DaemonSet")
    pinned = critical(1000, node_selector={"kubernetes.io/hostname": "a"})

    def test_on_the_emptiest_node_not_the_tightest(self):
        assert landings(plan(self.pinned, *self.full, node("b", 1000), node("c", 8000))) == {"web": "c"}

    def test_a_waiting_pod_goes_first(self):
        assert landings(plan(self.pinned, *self.full, node("b", 1000), pod("early", 1000))) == {"web": None}

    def test_in_the_room_that_a_nominee_gives_up_by_being_bound_elsewhere(self):
        nominee = pod("early", 1000, more={GPU: 1}, tolerations=(Toleration("gpu"),), nominated_node="b")
        others = node("b", 1000), node("c", 1000, more={GPU: 1}, taints=(Taint("gpu", "", "NoSchedule"),)), nominee
        found = plan(self.pinned, *self.full, *others, max_stranded=0)
        assert (landings(found), found.cost.stranded) == ({"web": "b"}, 0)

    @pytest.mark.parametrize(
        "trouble",
        [{"ready": False}, {"deleting": True}, {"taints": (Taint("karpenter.sh/disrupted", "", "PreferNoSchedule"),)}],
    )
    def test_not_on_a_node_in_trouble(self, trouble):
        assert landings(plan(self.pinned, *self.full, node("b", 1000, **trouble))) == {"web": None}

    def test_not_beside_a_pod_that_could_not_be_read(self):
        unread = pod("odd", 0, "b", marks=Mark.UNREADABLE)
        assert landings(plan(self.pinned, *self.full, node("b", 1000), unread)) == {"web": None}

    def test_a_selector_that_the_template_lacks_comes_back(self):
        tied = pod("web", 1000, "a", node_selector={"kubernetes.io/hostname": "a"})
        cluster = node("a", 1000), node("b", 1000), tied
        assert landings(plan(self.pinned, *cluster)) == {"web": None}
        assert landings(plan(self.pinned, *cluster, workload("web", template=Template(PodSpec())))) == {"web": None}
        moved = Template(PodSpec(node_selector=FrozenMap({"kubernetes.io/hostname": "b"})))
        assert landings(plan(self.pinned, *cluster, workload("web", template=moved))) == {"web": "b"}

    def test_siblings_that_avoid_each_other_need_a_node_each(self):
        apart = [pod(f"web-{index}", 500, "a", anti_affinity=near("web")) for index in range(2)]
        assert landings(plan(self.pinned, node("a", 1000), node("b", 4000), *apart)) == {"web-0": "b", "web-1": None}


class TestSafety:
    def zone_blocker(self, others=0, **blocker):
        nodes = node("a", 4000, zone="x"), node("b", 1000, zone="x"), node("c", 1000, zone="y")
        more = [node(f"m{index:02}", 1000, zone="x") for index in range(others)]
        return plan(
            critical(2000, anti_affinity=near("noisy", ZONE)), *nodes, *more, pod("noisy", 1000, "b", **blocker)
        )

    def test_every_way_back_into_the_zone_is_held(self):
        found = self.zone_blocker(others=1)
        assert (found.holds, landings(found)) == (("a", "b", "m00"), {"noisy": "c"})

    def test_a_rival_is_judged_by_the_terms_as_the_scheduler_reads_them(self):
        not_default = Selector((Requirement("kubernetes.io/metadata.name", Operator.NOT_IN, ("default",)),))
        pending = critical(2000, anti_affinity=(AffinityTerm(of_app("noisy"), ZONE, (), not_default),))
        cluster = Cluster([pending, node("a", 2000, zone="x"), node("b", 1000, zone="x"), pod("noisy", 1000, "b")], 34)
        assert plan_for(pending, cluster, Policy(), NOW).holds == ("a", "b")

    def test_at_most_ten_more_nodes_are_held(self):
        assert len(self.zone_blocker(others=9).holds) == 11
        assert self.zone_blocker(others=10).blocker is Blocker.UNSAFE

    def test_a_blocker_that_tolerates_the_hold_would_come_back(self):
        assert self.zone_blocker(tolerations=TOLERATES_ALL).blocker is Blocker.UNSAFE

    def test_a_tolerant_replacement_is_kept_out_by_a_nomination(self):
        cluster = node("a", 1000), pod("web", 1000, "a", tolerations=TOLERATES_ALL)
        assert plan(critical(1000), *cluster).needs_nomination
        assert plan(critical(1000, may_preempt=True), *cluster).blocker is Blocker.UNSAFE
        assert not plan(critical(1000), node("a", 1000), pod("web", 1000, "a")).needs_nomination

    def test_a_nomination_yields_to_a_higher_priority(self):
        competitor = pod("rival", 1000, priority=10**9 + 1, tolerations=TOLERATES_ALL)
        assert plan(critical(1000), node("a", 1000), pod("web", 1000, "a"), competitor).blocker is Blocker.UNSAFE

    def test_two_critical_agents_do_not_block_each_other(self):
        first, second = (critical(500, name, may_preempt=True, tolerations=TOLERATES_ALL) for name in ("cni", "log"))
        assert victims(plan(first, second, node("a", 500), pod("web", 500, "a"))) == ["web"]

    def test_the_pod_that_its_affinity_needs_stays(self):
        pods = pod("cache", 1000, "a"), pod("web", 2000, "a")
        assert victims(plan(critical(1000, affinity=near("cache")), node("a", 3000), *pods)) == ["web"]

    def test_spread_is_cured_in_the_crowded_domain(self):
        spread = (SpreadConstraint(of_app("web"), ZONE),)
        nodes = node("a", 4000, zone="x"), node("b", 1000, zone="y")
        pending = critical(2000, namespace="default", spread=spread)
        assert victims(plan(pending, *nodes, *replicas("web", 2, 500, "a"))) == ["web-0"]

    @pytest.mark.parametrize(("allowed", "outcome"), [(0, Outcome.BLOCKED), (1, Outcome.EVICT)])
    def test_a_stranded_replacement_must_not_preempt_against_a_budget(self, allowed, outcome):
        pinned = critical(1000, node_selector={"kubernetes.io/hostname": "a"})
        pods = pod("web", 1000, "a", priority=5), pod("db", 1000, "b"), budget("db", allowed)
        assert plan(pinned, node("a", 1000), node("b", 1000), *pods).outcome is outcome

    @pytest.mark.parametrize(
        ("tolerations", "allowed", "outcome"),
        [((), 0, Outcome.BLOCKED), ((), 1, Outcome.EVICT), (TOLERATES_ALL, 0, Outcome.BLOCKED)],
    )
    def test_a_held_node_offers_it_no_gentler_preemption(self, tolerations, allowed, outcome):
        """Even one that tolerates the hold finds the victim still there, and the critical pod nominated."""
        pinned = critical(1000, node_selector={"kubernetes.io/hostname": "a"})
        held = node("a", 2000), pod("web", 1000, "a", priority=5, tolerations=tolerations)
        reserved = node("b", 1000), pod("db", 1000, "b"), budget("db", allowed)
        assert plan(pinned, *held, pod("slow", 1000, "a", grace_period=3600), *reserved).outcome is outcome

    def test_nor_may_it_preempt_against_a_budget_once_the_hold_lifts(self):
        pods = pod("web", 1000, "a", priority=5), pod("db", 1000, "a"), budget("db", 0)
        assert plan(critical(1000), node("a", 2000), *pods).blocker is Blocker.UNSAFE

    @pytest.mark.parametrize(("outside", "holds"), [(0, ("a", "b", "m")), (1000, ("a", "b"))])
    def test_a_blocker_with_no_place_outside_the_zone_could_preempt_its_way_back(self, outside, holds):
        zone = node("a", 4000, zone="x"), node("b", 1000, zone="x"), node("m", 1000, zone="x")
        pods = pod("noisy", 1000, "b", priority=5), pod("web", 1000, "m")
        pending = critical(2000, anti_affinity=near("noisy", ZONE))
        assert plan(pending, *zone, node("c", outside, zone="y"), *pods).holds == holds

    def test_a_blocker_on_a_node_that_is_not_ready_might_never_leave(self):
        zone = node("a", 2000, zone="x"), node("b", 1000, zone="x", ready=False)
        pods = pod("web", 2000, "a"), pod("noisy", 1000, "b")
        found = plan(critical(2000, anti_affinity=near("noisy", ZONE)), *zone, *pods)
        assert (found.blocker, "might never leave" in found.reason) == (Blocker.UNSAFE, True)

    def test_an_unmodelled_constraint_evicts_nobody(self):
        found = plan(critical(1000, unmodelled="an in-tree disk"), node("a", 1000), pod("web", 1000, "a"))
        assert (found.blocker, "an in-tree disk" in found.reason) == (Blocker.UNMODELLED, True)


class TestRoomThatIsComing:
    def with_leaver(self, deadline, **node_state):
        leaver = pod("old", 1000, "a", deletion_deadline=deadline)
        return plan(critical(1000), node("a", 1000, **node_state), leaver, node("b", 1000), pod("web", 1000, "b"))

    def test_it_gets_a_hold_and_no_victims(self):
        found = self.with_leaver(NOW - 59)
        assert (found.outcome, found.holds, [each.name for each in found.awaits]) == (Outcome.FITS, ("a",), ["old"])

    def test_it_stops_counting(self):
        assert victims(self.with_leaver(NOW - 61)) == ["web"]
        assert victims(self.with_leaver(NOW + 10, ready=False)) == ["web"]

    def test_it_lessens_a_plan(self):
        leaver = pod("old", 1000, "a", deletion_deadline=NOW)
        assert victims(plan(critical(2000), node("a", 3000), leaver, *replicas("web", 2, 1000, "a"))) == ["web-0"]

    @pytest.mark.parametrize(
        ("kind", "wanted", "lands_on"), [("StatefulSet", 1, None), ("StatefulSet", 0, "b"), ("ReplicaSet", 1, "b")]
    )
    def test_a_stateful_set_will_want_it_back(self, kind, wanted, lands_on):
        leaver = pod("db-0", 1000, "b", kind=kind, deletion_deadline=NOW), workload("db", kind, replicas=wanted)
        found = plan(critical(2000), node("a", 2000), pod("web", 1000, "a"), node("b", 1000), *leaver)
        assert landings(found) == {"web": lands_on}

    def test_a_blocker_that_is_only_restarting_is_kept_out_of_the_zone(self):
        leaver = pod("noisy-0", 1000, "b", kind="StatefulSet", deletion_deadline=NOW)
        zone = node("a", 2000, zone="x"), node("b", 1000, zone="x"), pod("web", 2000, "a")
        assert plan(critical(2000, anti_affinity=near("noisy", ZONE)), *zone, leaver).holds == ("a", "b")

    def test_it_may_be_promised_to_another_pod(self):
        leaver, heir = pod("old", 1000, "a", deletion_deadline=NOW), critical(1000, "heir", nominated_node="a")
        assert victims(plan(critical(1000), node("a", 2000), leaver, heir, pod("web", 1000, "a"))) == ["web"]

    @pytest.mark.parametrize(("deadline", "evicted"), [(None, []), (NOW, []), (NOW - 61, ["web"])])
    def test_we_stand_aside_for_the_scheduler_while_its_room_is_coming(self, deadline, evicted):
        pods = pod("old", 1000, "a", deletion_deadline=deadline), pod("web", 1000, "b")
        found = plan(critical(1000, may_preempt=True, nominated_node="a"), node("a", 1000), node("b", 1000), *pods)
        assert (victims(found), bool(found.holds)) == (evicted, bool(evicted))

    @pytest.mark.parametrize(("elsewhere", "evicted"), [((), []), ((node("b", 1000), pod("db", 1000, "b")), ["db"])])
    def test_we_stand_aside_on_a_node_that_is_not_ready_only_if_there_is_no_other(self, elsewhere, evicted):
        agent = critical(1000, may_preempt=True, nominated_node="a", tolerations=TOLERATES_ALL)
        pods = pod("old", 1000, "a", deletion_deadline=NOW), pod("web", 1000, "a")
        assert victims(plan(agent, node("a", 2000, ready=False), *pods, *elsewhere)) == evicted

    def test_a_pod_that_only_waits_for_our_hold_evicts_nobody(self):
        held = node("a", 1000, taints=(Taint(DEFAULT_TAINT_KEY, "another"),))
        found = plan(critical(1000), held, node("b", 1000), pod("web", 1000, "b"))
        assert (found.outcome, found.node, found.holds) == (Outcome.FITS, "a", ())


class TestNodesInTrouble:
    def test_an_agent_is_rescued_on_the_new_node_that_waits_for_it(self):
        new = node("a", 1000, ready=False, taints=(Taint("node.kubernetes.io/not-ready"),)), pod("web", 1000, "a")
        assert victims(plan(critical(1000, tolerations=TOLERATES_ALL), *new)) == ["web"]

    def test_not_if_it_can_run_elsewhere(self):
        sick = node("a", 1000, ready=False), pod("web", 1000, "a"), node("b", 1000), pod("db", 1000, "b", priority=5)
        assert victims(plan(critical(1000, tolerations=TOLERATES_ALL), *sick)) == ["db"]

    def test_a_node_that_is_too_small_is_not_elsewhere(self):
        cordoned = node("a", 1000, cordoned=True), pod("web", 1000, "a")
        assert victims(plan(critical(1000, tolerations=TOLERATES_ALL), *cordoned, node("b", 999))) == ["web"]

    @pytest.mark.parametrize(
        ("taints", "tolerations", "evicted"),
        [
            ((), (), []),
            ((), TOLERATES_ALL, []),
            ((Taint("karpenter.sh/disrupted", "", "PreferNoSchedule"),), (), []),
            ((Taint("karpenter.sh/disrupted"),), TOLERATES_ALL, ["web"]),
        ],
    )
    def test_a_node_that_is_going_away_needs_its_taint_tolerated(self, taints, tolerations, evicted):
        cannot_land = node("a", 1000, deleting=True, taints=taints), pod("web", 1000, "a")
        assert victims(plan(critical(1000, tolerations=tolerations), *cannot_land)) == evicted

    def test_never_on_a_node_that_is_unreachable(self):
        dead = node("a", 1000, ready=False, taints=(Taint("node.kubernetes.io/unreachable"),)), pod("web", 1000, "a")
        assert plan(critical(1000, tolerations=TOLERATES_ALL), *dead).reason == "no plan: 1 node is lost"

    def test_a_cordon_must_be_tolerated(self):
        cordoned = node("a", 1000, cordoned=True), pod("web", 1000, "a")
        assert plan(critical(1000), *cordoned).blocker is Blocker.NO_NODE
        tolerant = critical(1000, tolerations=(Toleration("node.kubernetes.io/unschedulable", None),))
        assert victims(plan(tolerant, *cordoned)) == ["web"]


class TestSeveralPlans:
    def plans(self, *values):
        cluster, policy, found = Cluster(values), Policy(), []
        for stuck in stuck_critical_pods(cluster, policy):
            found.append(plan_for(stuck, cluster, policy, NOW))
            apply(found[-1], World(cluster, Policy(), NOW))
        return found

    two = critical(1000, "first", created=1), critical(1000, "second", created=2)
    full = node("a", 1000), node("b", 1000), pod("web-0", 1000, "a"), pod("web-1", 1000, "b")

    def test_a_budget_is_spent_once(self):
        first, second = self.plans(*self.two, *self.full, budget("web", 1, healthy=2, desired=1))
        assert (victims(first), second.blocker) == (["web-0"], Blocker.BUDGET)

    def test_a_jobs_failures_are_spent_once(self):
        pods = [pod(f"batch-{name}", 1000, name, kind="Job") for name in "ab"]
        first, second = self.plans(
            *self.two, *self.full[:2], *pods, workload("batch", "Job", failures_left=1, expects_disruption=True)
        )
        assert (victims(first), second.blocker) == (["batch-a"], Blocker.PROTECTED)

    def test_a_free_volume_is_used_once(self):
        storage = StorageClass("local", waits_for_consumer=True), Volume("only", storage_class="local", available=True)
        claims = [VolumeClaim("kube-system", name, storage_class="local") for name in ("first", "second")]
        two = [critical(1000, name, claims=(name,)) for name in ("first", "second")]
        first, second = self.plans(*two, *claims, *storage, *self.full)
        assert (first.outcome, second.outcome) == (Outcome.EVICT, Outcome.BLOCKED)
        assert "volume cannot be bound" in second.reason

    def test_a_landing_place_is_used_once(self):
        two = [critical(1000, name, node_selector={ZONE: "x"}) for name in ("first", "second")]
        plans = self.plans(*two, node("a", 1000, zone="x"), node("b", 1000, zone="x"), node("c", 1000), *self.full[2:])
        assert [landings(each) for each in plans] == [{"web-0": "c"}, {"web-1": None}]

    def test_who_is_rescued_and_in_what_order(self):
        asks = {"priority": 0, "priority_class": "", "marks": Mark.ASKS_CRITICAL}
        pods = [
            critical(1, "annotated", **asks),
            critical(1, "young", created=2),
            critical(1, "old", created=1),
            critical(1, "system", priority=2 * 10**9, priority_class="", created=3),
            critical(1, "tenant", namespace="shop"),
            critical(1, "unseen", unschedulable_since=None),
            critical(1, "gated", gates=("quota",)),
            critical(1, "foreign", scheduler="volcano", created=4),
            critical(1, "gang", marks=Mark.GANG, created=5),
            critical(1, "leaving", deletion_deadline=NOW),
            critical(1, "plain", priority=0, priority_class=""),
        ]
        rescued = [each.name for each in stuck_critical_pods(Cluster(pods), Policy())]
        assert rescued == ["system", "old", "young", "foreign", "gang", "annotated"]
        selected = stuck_critical_pods(Cluster(pods), Policy(critical_selector=of_app("plain")))
        assert selected[-1].name == "plain"


class TestEffort:
    hard = critical(7001), node("a", sum(range(900, 1700, 20))), *(pod(f"app{n}", n, "a") for n in range(900, 1700, 20))

    def test_past_its_budget_the_search_gives_its_best_and_says_so(self):
        found = plan_for(self.hard[0], Cluster(self.hard), Policy(), NOW, step_budget=200)
        assert (found.outcome, len(found.moves), found.proven) == (Outcome.EVICT, 5, False)

    def test_an_abandoned_search_leaves_the_cluster_as_it_was(self):
        leaver = pod("old", 0, "a", deletion_deadline=NOW)
        cluster = Cluster([*self.hard, leaver])
        planning = plan_in_steps(Goal.room_for(self.hard[0]), World(cluster, Policy(), NOW))
        next(planning)
        assert leaver.uid not in cluster.pods
        planning.close()
        assert cluster.pods[leaver.uid] == leaver


def test_a_plan_explains_itself():
    pods = pod("proxy", 100, "a", host_ports=(HostPort(53),)), pod("web", 900, "a")
    found = plan(critical(1000, host_ports=(HostPort(53),)), node("a", 1000), node("b", 500), *pods)
    assert found.stuck_because == "it fits 0 of 2 nodes: 2 not enough CPU, 1 host port in use"
    assert [victim.reason for victim in found.moves] == [
        "frees 900m CPU",
        "frees 100m CPU; in the way: host port 53/TCP in use",
    ]


def test_a_new_node_cannot_help_a_pod_that_names_its_own():
    own = (NodeTerm(names=(Requirement("metadata.name", Operator.IN, ("a",)),)),)
    assert names_its_nodes(critical(1, node_affinity=own).spec)
    assert not names_its_nodes(critical(1, node_selector={ZONE: "x"}).spec)


def test_two_replacements_do_not_land_on_one_free_volume():
    scratch = {"ephemeral_volumes": (EphemeralVolume("scratch", "local"),)}
    storage = StorageClass("local", waits_for_consumer=True), Volume("only", storage_class="local", available=True)
    residents = pod("web-1", 1000, "a", **scratch), pod("api-1", 1000, "a", **scratch)
    found = plan(critical(2000), node("a", 2000), *(node(name, 1000) for name in "bcd"), *residents, *storage)
    assert [victim.lands_on for victim in found.moves] == ["b", None]
    assert found.cost.stranded == 1


def test_an_excluded_pod_is_no_victim_though_its_sibling_may_be():
    pending = critical(1000)
    cluster = Cluster([pending, node("a", 2000), pod("web-1", 1000, "a"), pod("web-2", 1000, "a")])
    assert victims(plan_for(pending, cluster, Policy(), NOW, exclude={"web-1"})) == ["web-2"]
    assert "was just refused" in plan_for(pending, cluster, Policy(), NOW, exclude={"web-1", "web-2"}).reason


@pytest.mark.parametrize(
    ("scarce", "eased"),
    [
        ([budget("web", 0)], [budget("web", 1)]),
        ([node("b", 500), node("c", 500)], [node("b", 1000), node("c", 1000)]),
        ([node("c", 500)], [node("c", 1000)]),
    ],
    ids=["a budget", "no room", "room for only one"],
)
def test_a_node_that_was_ruled_out_is_looked_at_again_once_the_cause_has_eased(scarce, eased):
    pending, policy = critical(2000), Policy(max_stranded=0)
    full = node("a", 2000), pod("web-1", 1000, "a"), pod("api-1", 1000, "a")
    cluster = Cluster([pending, *full, node("b", 1000), node("c", 1000), *scarce])
    assert plan_for(pending, cluster, policy, NOW).outcome is Outcome.BLOCKED
    for each in eased:
        cluster.put(each)
    assert victims(plan_for(pending, cluster, policy, NOW)) == ["api-1", "web-1"]


@pytest.mark.parametrize(
    ("first_budget", "clause"),
    [(0, "on 50 nodes, the cause was not looked into"), (249, "on 249 nodes, a pod in the way may not be evicted")],
)
def test_a_large_cluster_names_a_sample_of_causes_but_never_misses_a_budget(first_budget, clause):
    names = [f"n{index:03}" for index in range(250)]
    bare = [pod(f"bare-{name}", 1000, name, marks=Mark.DO_NOT_EVICT) for name in names[:first_budget]]
    guarded = [pod(f"web-{name}", 1000, name) for name in names[first_budget:]]
    found = plan(critical(1000), *(node(name, 1000) for name in names), *bare, *guarded, budget("web", 0))
    assert (found.blocker, found.proven) == (Blocker.BUDGET, True)
    assert clause in found.reason


def test_a_victim_that_spoils_every_set_does_not_keep_the_search_from_a_plan_without_it():
    values = [node("guarded", 2000), pod("db", 2000, "guarded", marks=Mark.DO_NOT_EVICT)]
    for name in "abc":  # the replacement of each `large` would preempt `db`
        small = [pod(f"small{cpu}-{name}", cpu, name, priority=5, may_preempt=False) for cpu in range(200, 400, 10)]
        values += [node(name, 7900), pod(f"large-{name}", 2000, name, priority=5), *small]
    found = plan(critical(2700), *values)
    assert (len(found.moves), found.preempted, found.proven) == (8, (), False)
