"""Each filter's declared traits are true of it, on clusters that mix every modelled constraint."""

from dataclasses import replace
from functools import cache

import pytest

from rescheduler.core.forecast.placement import place
from rescheduler.core.index.node_sets import union
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Pod
from rescheduler.core.scheduler.filters import volume_binding
from rescheduler.core.scheduler.filters.interface import WHOLE_CLUSTER, FilterInput
from rescheduler.core.scheduler.fit import Fit, passing
from rescheduler.core.scheduler.profile import (
    FILTERS,
    conflict_keys,
    is_helped_by,
    looks_across_nodes,
    may_conflict,
    shape_by,
)
from rescheduler.snapshots.assembly import snapshot_of
from simulations.agreement.dice import Dice
from simulations.agreement.scenario import scenario

SEEDS = range(4)
BINDING = volume_binding.FILTER
every_filter = pytest.mark.parametrize("a_filter", FILTERS, ids=lambda each: each.summary)


@cache
def cluster_of(seed):
    return snapshot_of(scenario(seed)).cluster


def pending_in(cluster):
    """By name, since each trial changes the order in which the cluster holds them."""
    return sorted(cluster.pending.values(), key=lambda pod: pod.key)


def questions():
    for seed in SEEDS:
        cluster, dice = cluster_of(seed), Dice(seed)
        for pod in pending_in(cluster):
            yield pod, cluster, dice


def accepted(a_filter, pod, cluster):
    return passing([a_filter], FilterInput(pod, cluster, cluster.nodes.everyone, None))


def breaks_alike_by(a_filter):
    shape = shape_by([a_filter])
    for pod, cluster, _ in questions():
        for changes in ({"name": "x", "uid": "x"}, {"namespace": "elsewhere"}, {"labels": EMPTY}):
            other = replace(pod, **changes)
            if shape(other) == shape(pod) and accepted(a_filter, other, cluster) != accepted(a_filter, pod, cluster):
                return True
    return False


def breaks_across_nodes(a_filter):
    for pod, cluster, dice in questions():
        state, before = dice.choice(list(cluster.nodes)), accepted(a_filter, pod, cluster)
        with cluster.trial():
            for other in list(cluster.pods.values()):
                declared = a_filter.across_nodes and any(map(a_filter.across_nodes, (pod.spec, other.spec)))
                if other.node not in (None, state.name) and not declared:
                    cluster.remove(Pod, other.uid)
            if (accepted(a_filter, pod, cluster) ^ before) & state.bit:
                return True
    return False


def breaks_arrivals(a_filter):
    """True if placing another pod opens a further node undeclared, or closes one outside the declared domains."""
    for pod, cluster, dice in questions():
        before = accepted(a_filter, pod, cluster)
        sibling = replace(pod, uid="sibling", name="sibling")
        for other in (sibling, *dice.sample([each for each in pending_in(cluster) if each != pod], 5)):
            if a_filter.helped_by and a_filter.helped_by(pod, other, cluster):
                continue
            if a_filter.summary != BINDING.summary and list(BINDING.conflict_keys(pod, other, cluster)):
                continue  # binding a claim that they share bears on every volume filter, and this one declares it
            keys = list(a_filter.conflict_keys(pod, other, cluster)) if a_filter.conflict_keys else ()
            for state in list(cluster.nodes.states(Fit(other, cluster).nodes()))[:3]:
                domains = (-1 if key == WHOLE_CLUSTER else cluster.nodes.domain_of(state, key) for key in keys)
                with cluster.trial():
                    place(other, state.name, cluster)
                    after = accepted(a_filter, pod, cluster)
                if (after & ~before | before & ~after & ~union(domains)) & ~state.bit:
                    return True
    return False


@every_filter
@pytest.mark.parametrize("breaks", [breaks_alike_by, breaks_across_nodes, breaks_arrivals])
def test_the_filter_keeps_to_its_traits(a_filter, breaks):
    assert not breaks(a_filter)


@pytest.mark.parametrize(
    ("trait", "breaks"),
    [
        ("alike_by", breaks_alike_by),
        ("across_nodes", breaks_across_nodes),
        ("conflict_keys", breaks_arrivals),
        ("helped_by", breaks_arrivals),
    ],
)
def test_a_trait_that_is_left_out_is_noticed(trait, breaks):
    assert any(breaks(replace(each, **{trait: None})) for each in FILTERS if getattr(each, trait))


def test_specs_alone_show_which_pods_cannot_help_or_hinder_another():
    pairs = [(pod, other, cluster) for pod, cluster, _ in questions() for other in pending_in(cluster)]
    assert {may_conflict(pod.spec, other.spec) for pod, other, _ in pairs} == {True, False}
    assert all(looks_across_nodes(pod.spec) for pod, other, cluster in pairs if is_helped_by(pod, other, cluster))
    assert all(
        may_conflict(pod.spec, other.spec) for pod, other, cluster in pairs if conflict_keys(pod, other, cluster)
    )
