"""Finds the room for one victim's replacement, by planning for it as for any pod that may strand nobody."""

import math
from collections.abc import Collection, Generator, Sequence
from dataclasses import replace

from rescheduler.core.eviction.usable_nodes import open_nodes
from rescheduler.core.forecast.broken_nodes import broken_nodes
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import HoldKind
from rescheduler.core.planner.reasons import why_victim
from rescheduler.core.planner.search.cluster import search_cluster
from rescheduler.core.planner.search.node import SearchState
from rescheduler.core.plans.chain import Link
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.steps import Steps
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.fit import Fit

_STEPS = 10_000


def find_link(
    victim: Pod, goal: Goal, world: World, among: NodeSet, leaving: Sequence[Pod] = (), exclude: Collection[str] = ()
) -> Generator[None, None, Link | None]:
    """Return the cheapest link on one of these nodes, or None. The victim must be gone from the cluster.

    `goal` is the link's own, and `world.policy.max_victims` is how many pods it may move.
    """
    (replacement,), cluster, steps = goal.place, world.cluster, Steps(_STEPS)
    policy = replace(world.policy, max_stranded=0, hold=HoldKind.HARD)
    search = SearchState.of(goal, replace(world, policy=policy, steps=steps), leaving, exclude, math.inf)
    fit = Fit(replacement, cluster, policy.taint_key)
    result = yield from search_cluster(search, fit, among & fit.curable() & ~fit.nodes())
    world.steps.spend(_STEPS - steps.left)
    for _, _, (target, victims, surged, *_), valid in result.best:
        is_local = valid.reservation.held == target.bit and all(pod.node == target.name for pod in victims)
        if is_local and not valid.reservation.needs_nomination:
            refusals = fit.refusals(target)
            reasons = {pod.uid: why_victim(pod, refusals) for pod in victims}
            return Link(victim, target.name, tuple(valid.victims), tuple(surged), reasons)
    return None


def nodes_for_links(world: World) -> NodeSet:
    """Return the nodes that a chain may hold."""
    cluster = world.cluster
    return open_nodes(cluster, world.policy) & ~cluster.nodes.named(world.others.held) & ~broken_nodes(world)
