from rescheduler.analysis.drill import drill
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import ZONE
from rescheduler.core.model.pods import SpreadConstraint
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.selectors import NodeTerm, Operator, Requirement
from rescheduler.core.model.storage import StorageClass, Volume, VolumeClaim
from tests.core.build import NOW, TOLERATES_ALL, budget, critical, node, of_app, pod

DNS = "ReplicaSet kube-system/dns"


def run(*values, progress=None):
    return drill(Cluster(values), Policy(), NOW, progress)


def verdicts(result):
    return {str(finding.scenario): finding.verdict for finding in result.findings}


def test_every_node_zone_and_workload_is_tried_and_progress_is_told():
    told = []
    nodes = node("a", 4000, zone="east"), node("b", 4000, zone="west")
    pods = critical(100, "dns-1", on="a"), critical(100, "cni-1", on="a", kind="DaemonSet")
    result = run(*nodes, *pods, critical(100, "once-1", on="b", kind="Job"), progress=lambda *step: told.append(step))
    assert set(verdicts(result)) == {
        *(f"{what} is lost" for what in ("node a", "node b", "zone east", "zone west")),
        *(f"{DNS} {how}" for how in ("rolls", "gains a replica")),
        "DaemonSet kube-system/cni rolls",
    }
    assert (result.weak, result.blocked) == ((), False)
    assert told == [(done, 7) for done in range(1, 8)]


def test_weak_spots_come_worst_first():
    pinned = critical(500, "edge-1", on="a", node_selector={"kubernetes.io/hostname": "a"})
    values = node("a", 1000), pinned, node("b", 2000), critical(2000, "dns-1", on="b")
    result = run(*values, node("c", 2000), pod("web-1", 2000, "c"))
    assert [finding.verdict for finding in result.weak] == ["blocked", "strands", "strands", "strands"]
    assert (str(result.weak[0].scenario), result.weak[0].at_risk) == (
        "node a is lost",
        ("ReplicaSet kube-system/edge",),
    )
    assert result.blocked


def test_a_displaced_pod_that_may_not_be_evicted_can_take_the_last_room():
    values = node("a", 2000), critical(1000, "dns-1", on="a"), node("b", 1000)
    assert verdicts(run(*values))["node a is lost"] == "fits"
    assert verdicts(run(*values, pod("db-1", 1000, "a", grace_period=3600)))["node a is lost"] == "blocked"


def test_nodes_whose_loss_tells_one_story_are_one_weak_spot():
    values = [value for n in range(30) for value in (node(f"n{n}", 1000), critical(1000, f"dns-{n}", on=f"n{n}"))]
    spots = run(*values).weak_spots()
    assert [len(spot) for spot in spots if spot[0].scenario.kind == "node"] == [30]


def test_a_dead_zone_still_counts_for_topology_spread():
    spread = (SpreadConstraint(of_app("dns"), ZONE),)
    values = [v for z in "xy" for v in (node(z, 4000, zone=z), critical(100, f"dns-{z}", on=z, spread=spread))]
    assert verdicts(run(*values))["zone x is lost"] == "blocked"


def test_a_pod_that_tolerates_everything_does_not_run_on_the_dead_node():
    result = run(node("a", 4000), critical(100, "dns-1", on="a", tolerations=TOLERATES_ALL))
    assert verdicts(result)["node a is lost"] == "blocked"


def test_a_stateful_sets_volume_pins_its_replacement_but_not_a_new_replica():
    east = (NodeTerm((Requirement(ZONE, Operator.IN, ("east",)),)),)
    storage = (
        StorageClass("disk", "example.com/disk", waits_for_consumer=True),
        Volume("pv", node_affinity=east),
        VolumeClaim("kube-system", "data-db-0", "pv", bound=True, storage_class="disk"),
    )
    member = critical(1000, "db-0", on="a", kind="StatefulSet", claims=("data-db-0",))
    seen = verdicts(run(node("a", 1000, zone="east"), node("b", 1000, zone="west"), member, *storage))
    assert (seen["zone east is lost"], seen["StatefulSet kube-system/db gains a replica"]) == ("blocked", "fits")


def test_a_pod_that_is_pending_now_is_rescued_before_the_rest_is_tried():
    seen = verdicts(run(node("a", 1000), pod("web-1", 1000, "a"), critical(1000, "dns-1")))
    assert (seen["nothing changes"], seen["node a is lost"]) == ("strands", "blocked")


def test_a_drill_that_could_not_have_failed_says_so():
    no_stake, wider, one_zone = run(node("a", 1000, zone="east"), pod("web-1", 1000, "a")).notes
    assert no_stake.startswith("No pod is critical")
    assert ("--all-workloads" in wider, "one zone" in one_zone) == (True, True)


def test_a_budget_that_the_scheduler_breaks_for_an_ordinary_pod_is_a_weak_spot():
    lost = node("a", 1100), critical(100, "dns-1", on="a"), pod("api-1", 1000, "a", priority=10)
    others = node("b", 1000), pod("db-1", 1000, "b"), node("c", 200)
    assert verdicts(run(*lost, *others))["node a is lost"] == "fits"
    (finding,) = run(*lost, *others, budget("db", 0)).weak
    assert (str(finding.scenario), finding.at_risk, finding.placed) == ("node a is lost", ("ReplicaSet default/db",), 1)
    assert [each.broken_budget for each in finding.worst_step.plan.preempted] == ["default/db"]


def test_a_node_is_tried_if_its_ordinary_pod_could_preempt_a_critical_one():
    agent = critical(1000, "dns-1", on="b", priority=0)
    result = run(node("a", 1000), pod("api-1", 1000, "a", priority=10), node("b", 1000), agent)
    assert verdicts(result)["node a is lost"] == "blocked"
