"""The search against brute force, and what must hold of every plan."""

import random
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescheduler.core.eviction.allowances import check_allowances
from rescheduler.core.eviction.candidates import Candidate, Candidates, work_lost
from rescheduler.core.eviction.departures import free_coming_room
from rescheduler.core.eviction.rules import Protection
from rescheduler.core.eviction.uptime import serves
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.forecast.aftermath import worsening
from rescheduler.core.index.cluster import Cluster, Value
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.nodes import HOSTNAME, ZONE
from rescheduler.core.model.pods import HostPort, Mark, Pod, SpreadConstraint
from rescheduler.core.model.policy import Policy, Prefer
from rescheduler.core.model.resources import size_of, worth
from rescheduler.core.model.storage import READ_WRITE_ONCE_POD, AttachLimits, Volume, VolumeClaim
from rescheduler.core.planner.evaluate import Evaluator, VictimSet
from rescheduler.core.planner.recheck import recheck
from rescheduler.core.planner.reservation import Rejection
from rescheduler.core.planner.room import plan_for, plan_in_steps
from rescheduler.core.planner.victim_rules import why_no_victim
from rescheduler.core.plans.cost import Cost
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Blocker, Outcome
from rescheduler.core.plans.steps import Steps, to_the_end
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.hold import hold_for
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.machine import Phase, begin
from rescheduler.core.rescue.turn import begins_by_waiting, next_turn
from rescheduler.core.scheduler.fit import Fit
from tests.core.build import (
    GPU,
    NOW,
    TOLERATES_ALL,
    amounts,
    budget,
    critical,
    near,
    node,
    of_app,
    pod,
    times_the_profile,
    workload,
)

APPS = ["ant", "bee", "cow", "doe", "elk"]


def constraints(chance, app, rate):
    def spread(key):
        return SpreadConstraint(of_app(chance.choice([app, *APPS])), key)

    options = {
        "host_ports": lambda: (HostPort(80),),
        "anti_affinity": lambda: near(chance.choice([app, "critical", *APPS]), chance.choice([HOSTNAME, ZONE])),
        "affinity": lambda: near(chance.choice(APPS), chance.choice([HOSTNAME, ZONE])),
        "spread": lambda: tuple(map(spread, chance.choice([[ZONE], [HOSTNAME], [ZONE, HOSTNAME]]))),
        "node_selector": lambda: {ZONE: chance.choice("xy")},
        "tolerations": lambda: TOLERATES_ALL,
    }
    return {name: make() for name, make in options.items() if chance.random() < rate}


def small_cluster(chance):
    """Up to nine pods on nearly full nodes, with a bit of every rule."""
    rate = chance.choice([0, 0.1, 0.25])
    names = "abcd"[: chance.randint(2, 4)]
    shapes = {
        app: {
            "cpu": chance.choice([1, 1, 2, 3]) * 500,
            "more": {"memory": chance.randint(0, 3) * 2**30, GPU: chance.choice([0, 0, 0, 1, 2])},
            "priority": chance.choice([0, 0, 0, 5, 9]),
            "kind": chance.choice(["ReplicaSet"] * 4 + ["StatefulSet", "Job"]),
            "marks": chance.choice([Mark.NONE] * 8 + [Mark.MAY_EVICT] * 3 + [Mark.DO_NOT_EVICT]),
            **constraints(chance, app, rate),
        }
        for app in APPS
    }
    values: list[Value] = []
    for index in range(chance.randint(4, 9)):
        app, on = chance.choice(APPS), chance.choice([names[0], *names] * 3 + [None])
        leaving = NOW + 5 if on and chance.random() < 0.04 else None
        values.append(pod(f"{app}-{index}", on=on, deletion_deadline=leaving, **shapes[app]))
    for name in names:
        used = sum(
            (Counter(each.requests) for each in values if isinstance(each, Pod) and each.node == name), Counter()
        )
        more = {"memory": used["memory"] + chance.randint(0, 4) * 2**30, GPU: used[GPU] + chance.choice([0, 1, 2])}
        values.append(
            node(name, used["cpu"] + chance.choice([0, 500, 1000, 1000]), zone=chance.choice("xy"), more=more)
        )
    for app in APPS:
        if shapes[app]["kind"] == "Job":
            values.append(
                workload(app, "Job", failures_left=chance.randint(0, 2), expects_disruption=chance.random() < 0.8)
            )
        elif chance.random() < 0.35:
            allowed = chance.randint(0, 2)
            values.append(budget(app, allowed, healthy=3, desired=3 - allowed, expected=3, min_available=3 - allowed))
            values.append(workload(app, replicas=3, allows_surge=chance.random() < 0.5))
        elif shapes[app]["kind"] == "StatefulSet":
            values.append(workload(app, "StatefulSet", ordered=chance.random() < 0.5))
        elif chance.random() < 0.5:
            values.append(workload(app, replicas=1, allows_surge=True))
    more = {"memory": chance.randint(0, 4) * 2**30, GPU: chance.choice([0, 0, 0, 2])}
    kind = chance.choice([{}, {}, {"priority": 5, "may_preempt": True}])
    namespace = chance.choice(["default", "kube-system"])
    pending = critical(
        chance.randint(2, 6) * 500, more=more, namespace=namespace, **kind, **constraints(chance, "critical", rate)
    )
    policy = Policy(
        prefer=chance.choice(list(Prefer)),
        max_victims=chance.choice([2, 10, 10]),
        max_stranded=chance.choice([None, None, None, 0, 1]),
        surge=chance.random() < 0.5,
    )
    values = [in_some_state(chance, each, names) if isinstance(each, Pod) else each for each in values]
    values = with_volumes(chance, [pending, *values], names) if chance.random() < 0.25 else [pending, *values]
    return values[0], values, policy


def in_some_state(chance, a_pod, nodes):
    if a_pod.node is None:
        return replace(a_pod, nominated_node=chance.choice([None, *nodes]))
    grown = amounts(a_pod.requests["cpu"] + 500, {name: a_pod.requests.get(name) for name in ("memory", GPU)})
    states = [
        {"ready": False},
        {"ready": False, "started": False},
        {"ready": False, "created": NOW},
        {"resized": grown},
    ]
    return replace(a_pod, **chance.choice([{}] * 20 + states))


def with_volumes(chance, values, nodes):
    """Four claims that pods may share, of which one admits a single pod, and few attachments on each node."""

    def mounting(a_pod):
        claims = tuple(chance.sample("wxyz", chance.randint(0, 2)))
        return replace(a_pod, spec=shared(replace(a_pod.spec, claims=claims)))

    storage = [AttachLimits(name, FrozenMap({"csi": chance.randint(1, 3)})) for name in nodes]
    for namespace, name in product(["default", "kube-system"], "wxyz"):
        volume, modes = namespace + name, frozenset({"w": [READ_WRITE_ONCE_POD], "x": ["ReadWriteOnce"]}.get(name, ()))
        storage += (
            Volume(volume, driver="csi", handle=volume),
            VolumeClaim(namespace, name, volume, True, access_modes=modes),
        )
    return [mounting(each) if isinstance(each, Pod) else each for each in values] + storage


def fits_without(pending, gone, target, cluster):
    with cluster.trial():
        for each in gone:
            cluster.remove(Pod, each.uid)
        return not Fit(pending, cluster).refusals(target)


def passes_over_a_twin(gone, pods):
    """True if a pod stays that differs from a victim only by an earlier name. The search does not try such sets."""
    return any(
        other.name < each.name and replace(other, uid=each.uid, name=each.name) == each
        for each, other in product(gone, pods)
        if other not in gone and each.owner.kind != "StatefulSet"
    )


def every_plan(pending, cluster, policy, leaving):
    """No bound, no demand and no short cut: every subset on every node, in every future."""
    evaluator, candidates = (
        Evaluator(Goal.rescuing(pending, policy, NOW), World(cluster, policy, NOW, steps=Steps(0)), leaving),
        Candidates(partial(why_no_victim, Goal.room_for(pending), World(cluster, policy, NOW)), cluster, policy),
    )
    judged = [candidates.of(each) for each in list(cluster.pods.values()) if each.node]
    pool = [each for each in judged if isinstance(each, Candidate)]
    for target in list(cluster.nodes.states(usable_nodes(cluster))):
        # Like the scheduler, the planner never evicts in order to turn a pod into the first of its kind.
        if any(refusal.demand is None for refusal in Fit(pending, cluster).refusals(target)):
            continue
        subsets = [
            some for count in range(min(policy.max_victims, len(pool)) + 1) for some in combinations(pool, count)
        ]
        fitting = {some for some in subsets if fits_without(pending, [each.pod for each in some], target, cluster)}
        for some in fitting:
            if any(fewer in fitting for count in range(len(some)) for fewer in combinations(some, count)):
                continue
            if isinstance(surged := check_allowances((each.pod, each.charge) for each in some), Protection):
                continue
            gone = [each.pod for each in some]
            if passes_over_a_twin(gone, [each.pod for each in pool]):
                continue
            for spares in evaluator.choices_of_spares(gone, surged):
                if cost := cost_of(VictimSet(target, gone, spares), evaluator):
                    yield cost.rank(policy.prefer), target.name, sorted(each.name for each in gone)
                    break


def cost_of(victim_set, evaluator):
    """None unless the set is safe and within the limits."""
    (pending,), world, gone = evaluator.goal.place, evaluator.world, victim_set.victims
    *_, valid = evaluator.verdicts(victim_set)
    if isinstance(valid, Rejection):
        return None
    *_, aftermath = worsening(valid.forecast.play, Steps(0), safety_is_at_stake=True)
    assert not aftermath.harm
    valid, lost = valid._replace(aftermath=aftermath), gone + [each.pod for each in aftermath.preempted]
    if len(lost) > world.policy.max_victims or evaluator.goal.strands_too_many(aftermath.stranded_count):
        return None
    need = sum(max(0, n - victim_set.target.free.get(name, 0)) * worth(name) for name, n in pending.requests.items())
    return Cost(
        max(each.spec.priority for each in gone),
        aftermath.stranded_count,
        len(victim_set.surged),
        len(lost),
        sum(work_lost(each, world.cluster) for each in lost),
        sum(size_of(each.requests) for each in gone) - need,
        sum(each.ready for each in gone),
        stranded_weight=valid.stranded_weight,
        goes_down=valid.goes_down,
    )


def check_against_brute_force(seed):
    pending, values, policy = small_cluster(random.Random(seed))
    cluster = Cluster(values)
    goal = replace(Goal.rescuing(pending, policy, NOW), chain_limit=0)
    plan = to_the_end(plan_in_steps(goal, World(cluster, policy, NOW)))
    if plan.outcome is not Outcome.FITS:
        leaving = free_coming_room(cluster, NOW)
        found = plan.cost and (plan.cost.rank(policy.prefer), plan.node, sorted(v.pod.name for v in plan.moves))
        assert found == min(every_plan(pending, cluster, policy, leaving), default=None)
        assert plan.proven
    return plan


seeds = st.integers(0, 2**32)


@times_the_profile(8)
@given(seeds)
def test_the_plan_is_the_best_of_all_subsets(seed):
    check_against_brute_force(seed)


@times_the_profile(16)
@given(seeds)
def test_what_holds_of_every_plan(seed):
    pending, values, policy = small_cluster(random.Random(seed))
    cluster = Cluster(values)
    plan = plan_for(pending, cluster, policy, NOW)
    assert {*cluster.pods.values(), *cluster.all(Budget).values()} == {v for v in values if type(v) in (Pod, Budget)}
    if plan.outcome is not Outcome.EVICT:
        assert not plan.moves
        return
    assert recheck(plan, World(cluster, policy, NOW), is_evicting=True, just_nominated=True).why_stop is None
    if not begins_by_waiting(plan, cluster):
        rescue = replace(begin(plan, hold_for("id", plan, policy, NOW, 300), ""), phase=Phase.EVICTING)
        assert next_turn(rescue, [], Landings(), World(cluster, policy, NOW))[:2] == (False, None)
    gone, target = [victim.pod for victim in plan.moves], cluster.nodes[plan.node]
    free_coming_room(cluster, NOW)
    assert fits_without(pending, gone, target, cluster)
    own = {victim.pod for victim in plan.moves if not victim.makes_room_for}
    assert not any(fits_without(pending, own - {left_out}, target, cluster) for left_out in own)
    assert all(Mark.DO_NOT_EVICT not in each.marks and each.spec.priority <= pending.spec.priority for each in gone)
    surged = [victim.pod for victim in plan.moves if victim.surge]
    real = (each for each in plan.lost if Mark.EXPECTED not in each.marks and each not in surged)
    unreplaced = Counter(each.labels["app"] for each in real if each.ready)
    assert all(unreplaced[each.name] <= each.allowed for each in cluster.all(Budget).values())
    stranded = sum(victim.lands_on is None for victim in plan.moves)
    assert stranded == plan.cost.stranded or (plan.preempted and stranded < plan.cost.stranded)
    assert not any(Mark.DO_NOT_EVICT in each.marks or policy.is_critical(each) for each in plan.lost)
    assert not {victim.lands_on for victim in plan.moves} & set(plan.holds)
    for each in (*plan.moves, *plan.preempted):
        has_state = each.pod.spec.claims or each.pod.owner.kind == "StatefulSet"
        assert each.lands_on or not has_state or Mark.MAY_EVICT in each.pod.marks
    for app in {each.owner.name for each in plan.lost if serves(each)}:
        stays = any(each.ready and each.node and each not in plan.lost for each in cluster.by_owner.members(app))
        is_awaited = any(each.surge or each.waits_for_a_peer for each in plan.moves if each.pod.owner.name == app)
        assert stays or is_awaited or any(name.endswith(app) for name in plan.goes_down)


@times_the_profile(8)
@given(seeds)
def test_the_order_of_the_input_changes_nothing(seed):
    chance = random.Random(seed)
    pending, values, policy = small_cluster(chance)
    shuffled = chance.sample(values, len(values))
    first, second = (plan_for(pending, Cluster(each), policy, NOW) for each in (values, shuffled))
    assert first == second


@pytest.mark.parametrize(
    "trait",
    [
        lambda plan: plan.outcome is Outcome.BLOCKED,
        lambda plan: len(plan.moves) > 2,
        lambda plan: plan.needs_nomination,
        lambda plan: plan.preempted,
        lambda plan: plan.rooms,
        lambda plan: plan.blocker is Blocker.STATE,
        lambda plan: any(victim.waits_for_a_peer for victim in plan.moves),
        lambda plan: len(plan.holds) > 1,
        lambda plan: any(victim.surge for victim in plan.moves),
        lambda plan: any(victim.pod.node != plan.node for victim in plan.moves),
        lambda plan: {victim.lands_on is None for victim in plan.moves} == {True, False},
    ],
    ids=[
        "blocked",
        "many victims",
        "nomination",
        "preemption",
        "chain",
        "state",
        "in turn",
        "several holds",
        "surge",
        "another node",
        "some land",
    ],
)
def test_the_generator_reaches(trait):
    clusters = (small_cluster(random.Random(seed)) for seed in range(2000))
    assert any(trait(plan_for(pending, Cluster(values), policy, NOW)) for pending, values, policy in clusters)
