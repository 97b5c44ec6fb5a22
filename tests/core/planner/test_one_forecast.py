"""A drain and a rescue that empty the same node ask one judge, so they strand the same pods."""

from dataclasses import replace

from hypothesis import event, given
from hypothesis import strategies as st

from rescheduler.analysis.drain.forecast import forecast_drain
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.nodes import HOSTNAME, OS, Taint, Toleration
from rescheduler.core.model.pods import HostPort, Owner, PriorityClass
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Template
from rescheduler.core.planner.room import plan_in_steps
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.steps import to_the_end
from rescheduler.core.plans.world import World
from tests.core.build import NOW, critical, near, node, pod, times_the_profile, workload

TRAITS = [
    {},
    {},
    {"node_selector": {"disk": "ssd"}},
    {"tolerations": (Toleration("dedicated", None),)},
    {"anti_affinity": near("rest")},
    {"host_ports": (HostPort(80),)},
    {"os": "linux"},
    {"priority_class": "gone"},
]
NODES = [
    {},
    {},
    {"labels": {"disk": "ssd"}},
    {"labels": {OS: "windows"}},
    {"taints": (Taint("dedicated"),)},
    {"ready": False},
]
NEIGHBOURS = [None, {}, {"deletion_deadline": NOW + 20}, {"deletion_deadline": NOW + 86_400}]


@st.composite
def clusters(draw):
    """Node a is full, so a pod that needs all of it must have it emptied.

    Each pod is its workload's only one, so that a drain has no reason to take them in another order.
    """
    sizes = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    values = [node("a", sum(sizes)), PriorityClass("system-node-critical", 2_000_001_000)]
    for index, size in enumerate(sizes):
        traits = draw(st.sampled_from([*TRAITS, {"owner": Owner("example.com/v1", "Widget", "w", f"widget{index}")}]))
        values.append(pod(f"app{index}-1", size, "a", **traits))
        owner, grown = workload(f"app{index}", replicas=1), draw(st.integers(0, 5)) == 0
        values.append(replace(owner, template=Template(pod("any", size + 1).spec)) if grown else owner)
    for name in "bcd"[: draw(st.integers(0, 3))]:
        values.append(node(name, draw(st.integers(2, 6)), **draw(st.sampled_from(NODES))))
        if (neighbour := draw(st.sampled_from(NEIGHBOURS))) is not None:
            values.append(pod(f"rest-{name}", 2, name, **neighbour))
    if draw(st.booleans()):
        values.append(pod("waiting-1", draw(st.integers(1, 3)), unschedulable_since=NOW))
    return values


@times_the_profile(10)
@given(clusters())
def test_emptying_a_node_by_a_drain_and_by_a_rescue_strands_the_same_pods(values):
    whole_node = critical(values[0].allocatable["cpu"], node_selector={HOSTNAME: "a"})
    without_a_chain = Goal.room_for(whole_node)
    rescue = to_the_end(plan_in_steps(without_a_chain, World(Cluster([*values, whole_node]), Policy(), NOW)))
    drain = forecast_drain(Goal(vacate=("a",), max_stranded=None), World(Cluster(values), Policy(), NOW))

    by_rescue, by_drain = ({move.pod.name: bool(move.lands_on) for move in each.moves} for each in (rescue, drain))
    event(f"{sum(by_drain.values())} of {len(by_drain)} land")
    assert by_rescue == by_drain != {}
