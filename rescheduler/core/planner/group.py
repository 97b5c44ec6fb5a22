"""Makes room for all the pending pods of a group, or for none.

A first pass chooses each member's node, the largest first. A second plans each member for its node with all the others
held, so that no replacement is said to land where a later member goes. The parts share budgets and landings, and have
no chains. Members that want each other nearby are tried in one domain after another.
"""

import math
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import product

from rescheduler.core.eviction.groups import members_of, why_not_all_there
from rescheduler.core.eviction.kueue import UPSETS_KUEUE, assigned_by_kueue, upsets_kueue
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.forecast.apply import apply
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.topology import selects
from rescheduler.core.model.pods import Pod, PodSpec
from rescheduler.core.model.policy import why_not_rescuable
from rescheduler.core.model.resources import size_of
from rescheduler.core.model.wording import counted
from rescheduler.core.planner.evaluate import Evaluator, VictimSet
from rescheduler.core.planner.reservation import Rejection
from rescheduler.core.planner.room import PASSED_OVER, holds_of, plan_in_steps
from rescheduler.core.plans.cost import Cost, Rank
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Blocker, Outcome, Plan
from rescheduler.core.plans.steps import Steps
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.fit import Fit

_FEWEST_STEPS = 10_000  # for one member
_MOST_DOMAINS, _DOMAINS_AFTER_A_PLAN = 40, 3
_Planning = Generator[None, None, Plan]


def plan_with_its_group(
    goal: Goal,
    world: World,
    *,
    avoid: Collection[str] = (),
    keep_off: Collection[str] = (),
    exclude: Collection[str] = (),
) -> _Planning:
    """Plan as `plan_in_steps` does, for the goal's pod together with the other pending pods of its group."""
    (pod,), cluster = goal.place, world.cluster
    alone = plan_in_steps(goal, world, avoid=avoid, keep_off=keep_off, exclude=exclude)
    if pod.group is None or why_not_rescuable(pod, world.policy):
        return (yield from alone)
    members = (pod, *(each for each in members_of(pod, cluster) if each.node is None))
    if missing := why_not_all_there(pod, cluster):
        plan = Plan(goal, Outcome.BLOCKED, f"no plan: {missing}", blocker=Blocker.GROUP)
    elif len(members) == 1:
        return (yield from alone)
    else:
        search = _GroupSearch(replace(goal, place=members, chain_limit=0), world, avoid, exclude)
        plan = yield from search.run(cluster.nodes.everyone & ~cluster.nodes.named(keep_off))
    fit = Fit(pod, cluster)
    if plan.blocker and fit.nodes():  # the scheduler binds it whatever becomes of the others
        return (yield from plan_in_steps(goal, world, avoid=[each.name for each in cluster.nodes], keep_off=keep_off))
    return replace(plan, goal=goal if plan.blocker else plan.goal, stuck_because=fit.summary())


def parts_in_turn(plan: Plan, world: World) -> Generator[tuple[Plan, World], None, None]:
    """Yield the plan for each pod to place, with the cluster as the earlier parts leave it. Close it after use."""
    if not plan.parts:
        yield plan, world
        return
    cluster, parts = world.cluster, as_bound(plan, world.cluster)
    world = replace(world, others=replace(world.others, held={*world.others.held, *plan.holds}))
    with cluster.trial():
        for part in (each for each in parts if each.pod.node is None):
            cluster.remove(Pod, part.pod.uid)
        for part in parts:
            cluster.put(part.pod)
            yield replace(part, holds=plan.holds), world
            world = _after(part, world)


def as_bound(plan: Plan, cluster: Cluster) -> list[Plan]:
    """Return the parts with their pods as they are now. A member that was bound in another's place swaps with it."""
    parts = plan.by_pod
    pods = [cluster.pods.get(part.pod.uid, part.pod) for part in parts]
    for here, part in enumerate(parts):
        in_its_place = (i for i, pod in enumerate(pods) if pod.node == part.node and parts[i].node != part.node)
        if pods[here].node != part.node and (there := next(in_its_place, None)) is not None:
            pods[here], pods[there] = pods[there], pods[here]
    return [
        replace(part, goal=replace(part.goal, place=(pod,)), targets={pod.uid: part.node or ""})
        for part, pod in zip(parts, pods, strict=True)
    ]


def in_turns(members: Iterable[Pod], world: World) -> tuple[tuple[Pod, ...], ...]:
    """Return the order in which a hard hold lets the members in, those that are alike together.

    The largest come first, and then those with the least choice, so that none takes a place that another needs. One
    that can go nowhere yet comes last, since it may want another member beside it.
    """
    alike: dict[PodSpec, list[Pod]] = {}
    for pod in members:
        alike.setdefault(pod.spec, []).append(pod)

    def rank(turn: tuple[Pod, ...]) -> tuple[bool, int, float]:
        choice = _choice_of(turn[0], world)
        return choice == math.inf, -size_of(turn[0].requests), choice

    return tuple(sorted(map(tuple, alike.values()), key=rank))


def _choice_of(pod: Pod, world: World) -> float:
    """Return on how many nodes room could be made for it, or infinity for none."""
    return Fit(pod, world.cluster, world.policy.taint_key).curable().bit_count() or math.inf


def why_no_hard_hold(plan: Plan, cluster: Cluster) -> str | None:
    victims, pending = [each.pod for each in plan.moves], assigned_by_kueue(cluster.pending.values())
    return UPSETS_KUEUE if upsets_kueue(cluster.nodes.named(plan.holds), pending, victims, cluster) else None


class _GroupSearch:
    def __init__(self, goal: Goal, world: World, avoid: Collection[str], exclude: Collection[str]) -> None:
        self._goal, self._world, self._cluster, self._avoid, self._exclude = goal, world, world.cluster, avoid, exclude
        self._turns = in_turns(goal.place, world)
        largest_first, choice = [pod for turn in self._turns for pod in turn], partial(_choice_of, world=world)
        pickiest_first = [pod for turn in sorted(self._turns, key=lambda turn: choice(turn[0])) for pod in turn]
        self._orders = [largest_first] + [pickiest_first] * (pickiest_first != largest_first)
        self._steps = min(world.steps.left, max(_FEWEST_STEPS, world.steps.left // len(goal.place)))

    def run(self, allowed: NodeSet) -> _Planning:
        """Return the best plan of a few domains. Each is that of the first member's best node among those untried."""
        cluster, plans = self._cluster, list[Plan]()
        terms = (term for pod in self._goal.place for term in pod.spec.affinity)
        keys = {term.topology_key for term in terms if any(selects(term, pod, cluster) for pod in self._goal.place)}
        with cluster.trial():
            for pod in self._goal.place:
                cluster.remove(Pod, pod.uid)
            while len(plans) < _MOST_DOMAINS and sum(not each.blocker for each in plans) <= _DOMAINS_AFTER_A_PLAN:
                plan, first = yield from self._within(allowed)
                plans.append(plan)
                if not (keys and first):
                    break
                domain = allowed
                for key in keys:
                    domain &= cluster.nodes.domain_of(cluster.nodes[first], key)
                allowed &= ~domain & ~cluster.nodes.named([first])
        return self._best_of(plans)

    def _within(self, allowed: NodeSet) -> Generator[None, None, tuple[Plan, str | None]]:
        """Return the plan and the first member's node.

        Nodes are chosen as if no victim were replaced, since a replacement could land on a later member's. That may
        count one landing twice, so if it ends badly they are chosen again, in another order or with the replacements.
        """
        plans, first = list[Plan](), None
        for with_replacements, order in product((False, True), self._orders):
            anywhere = dict.fromkeys((pod.uid for pod in self._goal.place), allowed)
            chosen = yield from self._parts(order, anywhere, self._world, replaces=with_replacements)
            first = first or chosen[0].node
            plans.append(self._blocked(chosen) if chosen[-1].blocker else (yield from self._on_their_nodes(chosen)))
            if not (first and _ends_badly(plans[-1])):
                break
        return self._best_of(plans), first

    def _on_their_nodes(self, chosen: Sequence[Plan]) -> _Planning:
        """Plan each member again for its chosen node, with all those nodes held.

        The smallest place is freed first, unless that ends badly, because a member may tolerate any hold.
        """
        world, nodes = self._world, self._cluster.nodes
        held = {*world.others.held, *(name for part in chosen for name in (part.node or "", *part.holds))}
        world = replace(world, others=replace(world.others, held=held))
        own = {part.pod.uid: nodes.named([part.node]) for part in chosen}
        plans = list[Plan]()
        for members in (self._orders[0][::-1], self._orders[0]):
            parts = yield from self._parts(members, own, world, replaces=True)
            plans.append(self._blocked(parts) if parts[-1].blocker else self._merged(parts))
            if not _ends_badly(plans[-1]):
                break
        return self._best_of(plans)

    def _parts(
        self, members: Iterable[Pod], allowed: dict[str, NodeSet], world: World, *, replaces: bool
    ) -> Generator[None, None, list[Plan]]:
        """Plan for each member after the one before, up to the first that is blocked."""
        cluster, parts, left = self._cluster, list[Plan](), self._goal.max_stranded
        with cluster.trial():
            for pod in members:
                cluster.put(pod)
                goal = replace(self._goal.placing(pod), max_stranded=left)
                own = replace(world, policy=replace(world.policy, max_stranded=left), steps=Steps(self._steps))
                keep_off = [each.name for each in cluster.nodes.states(cluster.nodes.everyone & ~allowed[pod.uid])]
                steps = plan_in_steps(goal, own, avoid=self._avoid, keep_off=keep_off, exclude=self._exclude)
                with closing(steps):
                    parts.append(part := _with_a_hold((yield from steps), own))
                if part.blocker:
                    break
                left = left and max(0, left - (part.cost.stranded if part.cost else 0))
                never = tuple(replace(each, when=When.NEVER) for each in part.moves)
                world = _after(part if replaces else replace(part, moves=never), world)
                yield
        return parts

    def _blocked(self, parts: Sequence[Plan]) -> Plan:
        last, count = parts[-1], len(self._goal.place)
        whole = f"its group needs room for {count} pods, and there would be room for {len(parts) - 1 or 'none'}"
        causes = (each for each in last.reason.removeprefix("no plan: ").split("; ") if PASSED_OVER not in each)
        return replace(last, goal=self._goal, reason=f"no plan: {whole}: {'; '.join(causes) or PASSED_OVER}")

    def _merged(self, parts: Sequence[Plan]) -> Plan:
        goal, moves = self._goal, tuple(move for part in parts for move in part.moves)
        targets = {uid: node for part in parts for uid, node in part.targets.items()}
        awaits = tuple({pod.uid: pod for part in parts for pod in part.awaits}.values())
        holds = tuple(dict.fromkeys((targets[goal.place[0].uid], *(name for part in parts for name in part.holds))))
        how = f"evicting {counted(len(moves), 'pod')} makes room for" if moves else "no eviction is needed for"
        stranded = sum(each.lands_on is None for each in moves)
        landing = f"; {stranded} stranded" if stranded else "; every replacement lands" * bool(moves)
        plan = Plan(
            goal,
            Outcome.EVICT if moves else Outcome.FITS,
            f"{how} all {len(parts)} pending pods of its group{landing}",
            targets,
            moves,
            holds if moves or awaits else (),
            awaits=awaits,
            soft=all(each.soft for each in parts),
            needs_nomination=any(each.needs_nomination for each in parts),
            cost=Cost.total(costs) if (costs := [each.cost for each in parts if each.cost]) else None,
            preempted=tuple(each for part in parts for each in part.preempted),
            proven=not moves,
            parts=tuple(parts),
            turns=self._turns,
        )
        with self._cluster.trial():
            for pod in goal.place:
                self._cluster.put(pod)
            why_not = None if plan.soft else why_no_hard_hold(plan, self._cluster)
        return Plan(goal, Outcome.BLOCKED, f"no plan: {why_not}", blocker=Blocker.UNSAFE) if why_not else plan

    def _best_of(self, plans: Sequence[Plan]) -> Plan:
        """Return the plan that costs least or, if all are blocked, the first."""
        found = [each for each in plans if not each.blocker]
        if free := [each for each in found if each.cost is None]:
            return free[0]
        return min(found, key=self._rank, default=plans[0])

    def _rank(self, plan: Plan) -> Rank:
        assert plan.cost
        return plan.cost.rank(self._world.policy.prefer)


def _ends_badly(plan: Plan) -> bool:
    return bool(plan.blocker) or any(each.stranded for each in plan.moves)


def _with_a_hold(part: Plan, world: World) -> Plan:
    """Return the part with a hold even if its member fits, since that room must be kept while the others' is made."""
    if part.node is None or part.holds:
        return part
    kept = Evaluator(part.goal, world).reserve(VictimSet(world.cluster.nodes[part.node], ()))
    if isinstance(kept, Rejection):
        return Plan(part.goal, Outcome.BLOCKED, kept.reason, blocker=kept.blocker)
    holds = holds_of(part.node, kept, world.cluster)
    return replace(part, holds=holds, soft=kept.soft, needs_nomination=kept.needs_nomination)


def _after(part: Plan, world: World) -> World:
    promises = (*world.others.promises, *apply(part, world))
    return replace(world, others=replace(world.others, promises=promises))
