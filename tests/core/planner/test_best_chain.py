"""Chains against brute force over two levels. Run as a module, it counts the misses on many more clusters."""

import random
import sys
from collections import Counter
from itertools import combinations, product

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.evaluate import Evaluator, VictimSet
from rescheduler.core.planner.reservation import Rejection
from rescheduler.core.planner.room import plan_for
from rescheduler.core.plans.chain import Chain, Link
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Outcome
from rescheduler.core.plans.world import World
from tests.core.build import NOW, critical, node, pod

GIB = 2**30


def fragmented_cluster(chance):
    """Four or five nodes with up to three pods each, and some room on most."""
    values, by_memory = [], chance.random() < 0.5
    for name in "abcde"[: chance.randint(4, 5)]:
        sizes = [
            (chance.choice([1, 1, 2, 2, 3, 4]), chance.randint(1, 3) * by_memory) for _ in range(chance.randint(1, 3))
        ]
        values += [pod(f"{name}{i}-1", cpu, name, more={"memory": gib * GIB}) for i, (cpu, gib) in enumerate(sizes)]
        cpu, gib = (sum(each) + chance.choice([0, 1, 1, 2, 2]) for each in zip(*sizes, strict=True))
        values.append(node(name, cpu, more={"memory": gib * GIB}))
    return critical(chance.randint(4, 7), more={"memory": chance.randint(1, 3) * GIB * by_memory}), values


def has_room(arriving, state, leaving):
    free = Counter(state.free)
    for each in leaving:
        free.update(dict(each.requests))
    for each in arriving:
        free.subtract(dict(each.requests))
    return min(free.values()) >= 0


def least_sets(arriving, state):
    """Each set of the node's pods that makes room, and has none to spare."""
    pods = list(state.pods.values())
    enough = [set(s) for n in range(len(pods) + 1) for s in combinations(pods, n) if has_room(arriving, state, s)]
    return [[each for each in pods if each in some] for some in enough if not any(less < some for less in enough)]


def every_chain(own, target, cluster):
    """Each victim gets no room, or one on any other node, which any pods may leave."""
    for homes in product([None, *(state for state in cluster.nodes if state is not target)], repeat=len(own)):
        rooms = {home.name: [each for each, at in zip(own, homes, strict=True) if at is home] for home in homes if home}
        for makers in product(*(least_sets(guests, cluster.nodes[name]) for name, guests in rooms.items())):
            if all(makers):
                pairs = zip(rooms.items(), makers, strict=True)
                links = (
                    Link(each, name, some if each is guests[0] else ())
                    for (name, guests), some in pairs
                    for each in guests
                )
                yield Chain(tuple(links), far_end_first=False)


def strands_nobody_by_brute_force(pending, cluster):
    evaluator = Evaluator(Goal.rescuing(pending, Policy(), NOW), World(cluster, Policy(), NOW))
    for target in list(cluster.nodes):
        for own in least_sets([pending], target):
            for chain in list(every_chain(own, target, cluster)):
                others = [state for state in cluster.nodes if state.name not in (target.name, *chain.rooms.values())]
                plain = [each for each in (*own, *chain.victims) if each.uid not in chain.rooms]
                if not all(any(has_room([each], state, ()) for state in others) for each in plain):
                    continue
                evaluator.world.steps.left = 300_000
                *_, valid = evaluator.verdicts(VictimSet(target, [*own, *chain.victims], chain=chain))
                if not isinstance(valid, Rejection) and not valid.aftermath.stranded:
                    return True
    return False


def verdict_on(seed):
    pending, values = fragmented_cluster(random.Random(seed))
    cluster = Cluster([pending, *values])
    plan = plan_for(pending, cluster, Policy(), NOW)
    if plan.outcome is not Outcome.EVICT:
        return "no eviction"
    if not plan.cost.stranded:
        return "nobody stranded, by a chain" if plan.rooms else "nobody stranded, with no chain"
    return "missed" if strands_nobody_by_brute_force(pending, cluster) else "brute force strands too"


def test_brute_force_rarely_strands_nobody_where_we_strand_somebody():
    verdicts = Counter(map(verdict_on, range(300)))
    assert verdicts["nobody stranded, by a chain"] >= 10 * max(1, verdicts["missed"])
    assert verdicts["brute force strands too"]


def test_brute_force_finds_the_chains_that_we_find():
    seeds = [seed for seed in range(100) if verdict_on(seed) == "nobody stranded, by a chain"]
    clusters = [fragmented_cluster(random.Random(seed)) for seed in seeds]
    assert clusters
    assert all(strands_nobody_by_brute_force(pending, Cluster([pending, *values])) for pending, values in clusters)


if __name__ == "__main__":
    print(Counter(map(verdict_on, range(int(sys.argv[1])))))
