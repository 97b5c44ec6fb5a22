"""Whether nodes would drain, in which waves, and what blocks those that would not."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from rescheduler.analysis.drain.blockers import BlockedPod, Unblocker
from rescheduler.analysis.drain.nodes import bring_back, cordon, settle
from rescheduler.analysis.drain.waves import Load, as_followed, in_waves, load_of, may_restart_together
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.surge import obstacle_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import scalable_owner
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import Policy, queue_order
from rescheduler.core.model.resources import size_of
from rescheduler.core.model.workloads import ROLLING_OUT, Workload
from rescheduler.core.planner.vacate import can_move_in_turn, in_order_of_eviction, plan_to_vacate
from rescheduler.core.planner.vacate_chain import lacks_room
from rescheduler.core.planner.vacate_order import can_be_spared
from rescheduler.core.planner.vacate_pod import play_out
from rescheduler.core.planner.vacate_rules import NOT_SAFE, REFUSED, STRANDED, pods_on, pods_to_move
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move, going_down
from rescheduler.core.plans.plan import Obstacle
from rescheduler.core.plans.steps import STEP_BUDGET, Steps
from rescheduler.core.plans.world import World

_LOOK_AHEAD = 8  # nodes that are considered for a wave, beyond those that it may take
_MOST_HINTS, _STEPS_FOR_A_HINT = 12, 30_000  # nodes for which --rearrange is tried unasked, and the steps for them all
_MOST_IN_VAIN = 3  # of those tries


@dataclass(frozen=True, slots=True)
class NodeForecast:
    """One node's moves if it drains, or else its blockers."""

    node: str
    moves: tuple[Move, ...] = ()
    blockers: tuple[BlockedPod, ...] = ()
    rounds: int = 1  # of evictions, each waiting for the replacements of the last
    slowed_by: str | None = None

    @property
    def goes_down(self) -> list[str]:
        return going_down(each for move in self.moves for each in move.losses)


@dataclass(frozen=True, slots=True)
class DrainForecast:
    nodes: tuple[NodeForecast, ...]  # in the order of the drain, and then the blocked ones
    waves: tuple[tuple[str, ...], ...]
    new_nodes: Counter[tuple[str | None, str]]  # that would give the blocked nodes' pods room: by zone, and like which
    any_order: bool | None  # None: a node is blocked in any case
    replacing: bool
    all_moves: tuple[Move, ...]  # in the order of eviction, which goes back and forth between the nodes of a wave
    skipped: tuple[Pod, ...] = ()  # by Cluster API's label
    asked_for: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # of an autoscaler; as `new_nodes`

    @property
    def blocked(self) -> list[NodeForecast]:
        return [each for each in self.nodes if each.blockers]

    @property
    def goes_down(self) -> list[str]:
        return sorted({name for each in self.nodes for name in each.goes_down})

    @property
    def moves(self) -> list[Move]:
        """The moves of the nodes that drain."""
        draining = {each.node for each in self.nodes if not each.blockers}
        return [move for move in self.all_moves if move.frees in draining]


@dataclass(slots=True)
class _Rehearsal:
    """Drains nodes in a trial, and keeps what came of it."""

    goal: Goal
    world: World
    drained: dict[str, NodeForecast] = field(default_factory=dict)
    stopped: dict[str, Obstacle] = field(default_factory=dict)
    moves: list[Move] = field(default_factory=list)
    waves: list[list[str]] = field(default_factory=list)
    stranded: int = 0  # pods that have no node at this point
    had_to_reorder: bool = False

    def pods_on(self, name: str) -> list[Pod]:
        return pods_to_move(replace(self.goal, vacate=(name,)), self.world.cluster)

    def vacate(self, names: Sequence[str]) -> list[list[str]]:
        """Empty those of these cordoned nodes that can be. Return the waves in which they are."""
        cluster, sizes = self.world.cluster, dict[str, int]()
        loads = {name: load_of(self.pods_on(name), cluster, sizes) for name in names}
        waves = in_waves(loads, self.goal.max_parallel)
        plan = plan_to_vacate(replace(self.goal, vacate=tuple(names)), self.world, self.stranded, waves)
        stopped = {each.pod.node: each for each in plan.obstacles}
        by_node: defaultdict[str | None, list[Move]] = defaultdict(list)
        for move in plan.moves:
            by_node[move.frees].append(move)
            play_out(move, self.world)
        for name in names:
            if name in stopped:
                self.stopped[name] = stopped[name]
                continue
            self.stopped.pop(name, None)
            self.drained[name] = NodeForecast(name, tuple(by_node[name]), (), *loads[name].slowest)
        self.moves += plan.moves
        self.stranded += sum(move.stranded for move in plan.moves)
        return as_followed([[name for name in wave if name not in stopped] for wave in waves], plan.moves)

    def bring_back(self, node: Node) -> None:
        self.stranded -= bring_back(node, self.moves, self.world)


def forecast_drain(goal: Goal, world: World, *, replacing: bool = False) -> DrainForecast:
    """Return the forecast. The cluster is left as it was.

    The nodes are all cordoned at the start, as by `kubectl drain`. If `replacing`, they are cordoned wave by wave, and
    each comes back empty.
    """
    cluster, run, any_order = world.cluster, _Rehearsal(goal, world), None
    with cluster.trial():
        cordon(() if replacing else goal.vacate, cluster)
        settle(world)
        order = sorted(
            goal.vacate, key=lambda name: (-max((size_of(pod.requests) for pod in run.pods_on(name)), default=0), name)
        )
        with cluster.trial():
            if replacing:  # a node that is cordoned already gives no room until it has had its turn
                _replace_in_waves(sorted(order, key=lambda name: not cluster.nodes[name].node.cordoned), run)
            else:
                run.waves = run.vacate(_safe_start_first(order, run))
            unblocker = Unblocker(goal, world, run.stranded, _if_rearranged(run, replacing=replacing))
            blocked = [_blocked(name, run.stopped[name], unblocker, world) for name in sorted(run.stopped)]
        again = afresh(world)
        if not blocked and any(move.is_chained for move in run.moves):
            any_order = False
        elif not blocked and replacing:
            any_order = not run.had_to_reorder and all(_can_go_first(name, goal, again) for name in order)
        elif not blocked:
            any_order = can_move_in_turn([move.pod for move in reversed(run.moves)], goal, again)
    nodes, waves = (*run.drained.values(), *blocked), tuple(map(tuple, run.waves))
    skipped = sorted(
        (pod for pod in pods_on(goal.vacate, cluster) if Mark.LEFT_BY_DRAINS in pod.marks), key=queue_order
    )
    return DrainForecast(nodes, waves, unblocker.new_nodes, any_order, replacing, tuple(run.moves), tuple(skipped))


def afresh(world: World) -> World:
    """Return the world with a full allowance of search steps."""
    return replace(world, steps=Steps(STEP_BUDGET))


def skipping_the_blocked(forecast: DrainForecast, others: DrainForecast) -> DrainForecast:
    """Return the blocked nodes of `forecast` with `others`, in which those are not cordoned and so can take pods."""
    nodes = (*others.nodes, *forecast.blocked)
    return replace(forecast, nodes=nodes, waves=others.waves, all_moves=others.all_moves, asked_for=others.asked_for)


def with_refusals(forecast: DrainForecast, refusals: Mapping[str, str]) -> DrainForecast:
    """Return the forecast with each node blocked where an eviction was refused. `refusals` says why, by pod UID."""
    nodes = []
    for each in forecast.nodes:
        pods = (move.pod for move in each.moves if move.pod.uid in refusals)
        blockers = tuple(BlockedPod(Obstacle(pod, REFUSED, refusals[pod.uid])) for pod in pods)
        nodes.append(NodeForecast(each.node, blockers=blockers) if blockers else each)
    blocked = {each.node for each in nodes if each.blockers}
    waves = filter(None, (tuple(name for name in wave if name not in blocked) for wave in forecast.waves))
    return replace(forecast, nodes=tuple(nodes), waves=tuple(waves), any_order=None if blocked else forecast.any_order)


def rollouts_in_the_way(forecast: DrainForecast, cluster: Cluster, policy: Policy) -> set[Workload]:
    """Return the workloads whose budget blocks a node, and that get no spare because they are rolling out.

    That may pass by itself: a workload also seems to roll out while someone else's spare starts or goes.
    """
    pinned = (each.pod for node in forecast.blocked for each in node.blockers if each.obstacle.rule == Rule.BUDGET)
    owners = (scalable_owner(pod, cluster) for pod in pinned)
    return {each for each in owners if policy.surge and each and obstacle_of(each, policy) == ROLLING_OUT}


def _safe_start_first(order: Sequence[str], run: _Rehearsal) -> list[str]:
    """Bring forward a node that has a pod which can be spared, so that the first wave has one."""
    first = next((name for name in order if any(can_be_spared(pod, run.world) for pod in run.pods_on(name))), None)
    return sorted(order, key=lambda name: name != first)


def _replace_in_waves(order: Sequence[str], run: _Rehearsal) -> None:
    """Cordon, drain and bring back the nodes, wave by wave.

    Each wave is up to twice as large as the last that worked. A node that lacks room is tried again at the end.
    """
    queue, size, cluster = deque(order), 1, run.world.cluster
    short_of_room: list[str] = []
    drained_by_last_try = 0
    while queue:
        nodes = [cluster.nodes[name].node for name in _next_wave(queue, min(size, run.goal.max_parallel or size), run)]
        cordon((node.name for node in nodes), cluster)
        emptied = [name for wave in run.vacate([node.name for node in nodes]) for name in wave]
        done = [node for node in nodes if node.name in emptied]
        for node in nodes:
            (run.bring_back if node in done else cluster.put)(node)
        cramped = [
            each.name for each in nodes if each not in done and run.stopped[each.name].rule in (STRANDED, NOT_SAFE)
        ]
        if nodes[1:]:
            queue.extendleft(reversed(cramped))
        else:
            short_of_room += cramped
        run.waves += [sorted(node.name for node in done)] if done else []
        size = max(1, len(done)) if cramped else 2 * len(nodes)
        if not queue and short_of_room and len(run.drained) > drained_by_last_try:
            queue, short_of_room, drained_by_last_try, size = deque(short_of_room), [], len(run.drained), 1
            run.had_to_reorder = True


def _next_wave(queue: deque[str], size: int, run: _Rehearsal) -> list[str]:
    """Take from the queue up to so many nodes that do not wait on each other's budgets, and may be down together."""
    wave, total, sizes = list[str](), Load(), dict[str, int]()
    for name in list(islice(queue, size + _LOOK_AHEAD)):
        if len(wave) == size or not may_restart_together([*wave, name], run.world.cluster):
            continue
        if total.goes_with(load := load_of(run.pods_on(name), run.world.cluster, sizes)):
            total.add(load)
            wave.append(name)
            queue.remove(name)
    return wave


def _if_rearranged(run: _Rehearsal, *, replacing: bool) -> dict[str, Sequence[Move]]:
    """Return the moves with which --rearrange would empty each node that lacks room, as far as a short search finds."""
    goal, cluster, found = run.goal, run.world.cluster, dict[str, Sequence[Move]]()
    world, stranded = replace(run.world, steps=Steps(_STEPS_FOR_A_HINT)), run.stranded
    cramped = [name for name, obstacle in sorted(run.stopped.items()) if lacks_room(obstacle) and not goal.chain_limit]
    with cluster.trial():
        for tried, name in enumerate(cramped[:_MOST_HINTS]):
            if tried - len(found) >= _MOST_IN_VAIN:
                break
            node = cluster.nodes[name].node
            cordon([name], cluster)
            plan = plan_to_vacate(replace(goal, vacate=(name,), chain_limit=math.inf), world, stranded)
            if not plan.obstacles and any(move.is_chained for move in plan.moves):
                found[name], stranded = plan.moves, stranded + sum(move.stranded for move in plan.moves)
                for move in plan.moves:
                    play_out(move, world)
            if replacing:
                cluster.put(node)
    return found


def _blocked(name: str, first: Obstacle, unblocker: Unblocker, world: World) -> NodeForecast:
    node = world.cluster.nodes[name].node
    cordon([name], world.cluster)
    blockers = unblocker.blockers_on(name, first)
    if not node.cordoned:  # so it is being replaced
        unblocker.bring_back(node)
    return NodeForecast(name, blockers=tuple(blockers))


def _can_go_first(name: str, goal: Goal, world: World) -> bool:
    """True if the node would drain as the first, which is hardest since no other has come back empty yet."""
    with world.cluster.trial():
        cordon([name], world.cluster)
        pods = pods_to_move(replace(goal, vacate=(name,)), world.cluster)
        return can_move_in_turn(in_order_of_eviction(pods, world.cluster.nodes.everyone, world), goal, world)
