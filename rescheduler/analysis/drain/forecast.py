"""Whether nodes would drain, in which waves, and what blocks those that would not."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from rescheduler.analysis.drain.blockers import Blocker, Unblocker
from rescheduler.analysis.drain.play import Player
from rescheduler.analysis.drain.waves import Load, in_waves, load_of
from rescheduler.analysis.simulator import Simulator
from rescheduler.analysis.stops import Advice
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.surge import obstacle_of, scalable_owner
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import workload_name
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import size_of
from rescheduler.core.model.workloads import ROLLING_OUT, Workload
from rescheduler.core.planner.vacate_rules import NOT_SAFE, REFUSED, STRANDED, Obstacle
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World

_LOOK_AHEAD = 8  # nodes that are considered for a wave, beyond those that it may take


@dataclass(frozen=True, slots=True)
class NodeForecast:
    """A node drains if it has no blockers. One that is blocked has no moves."""

    node: str
    moves: tuple[Move, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    rounds: int = 1  # of evictions, each waiting for the replacements of the last
    slowed_by: str | None = None
    dark: tuple[str, ...] = ()  # the workloads that have no running pod for a while


@dataclass(frozen=True, slots=True)
class DrainForecast:
    nodes: tuple[NodeForecast, ...]  # in the order of the drain, and then the blocked ones
    waves: tuple[tuple[str, ...], ...]
    new_nodes: Counter[tuple[str | None, str]]  # that would give the blocked nodes' pods room: by zone, and like which
    any_order: bool | None  # None: a node is blocked in any case
    replacing: bool

    @property
    def blocked(self) -> list[NodeForecast]:
        return [each for each in self.nodes if each.blockers]

    @property
    def moves(self) -> list[Move]:
        return [move for each in self.nodes for move in each.moves]


@dataclass(slots=True)
class _Run:
    """What came of draining the nodes in one order."""

    drained: dict[str, NodeForecast] = field(default_factory=dict)
    stopped: dict[str, tuple[Pod, Obstacle]] = field(default_factory=dict)
    waves: list[list[str]] = field(default_factory=list)
    had_to_reorder: bool = False

    def attempt(self, name: str, player: Player) -> Load | None:
        """Drain a cordoned node, and note the result. Return what it took of budgets, or None if it is blocked."""
        cluster, pods = player.simulator.cluster, player.pods_on(name)
        load, moves = load_of(pods, cluster), player.drain(pods)
        if isinstance(moves, tuple):
            self.stopped[name] = moves
            return None
        self.stopped.pop(name, None)
        dark = {workload_name(each.pod, cluster) for each in moves if each.goes_dark}
        self.drained[name] = NodeForecast(name, tuple(moves), (), *load.slowest, tuple(sorted(dark)))
        return load


def forecast_drain(goal: Goal, world: World, *, replacing: bool = False) -> DrainForecast:
    """Return the forecast. The cluster is left as it was.

    The nodes are all cordoned at the start, as by `kubectl drain`. If `replacing`, they are cordoned wave by wave, and
    each comes back empty.
    """
    names, terms = goal.vacate, goal
    with Simulator(world.cluster, world.policy, world.now).trial() as simulator:
        player = Player(simulator, terms)
        player.cordon(() if replacing else names)
        player.settle()
        order = sorted(
            names, key=lambda name: (-max((size_of(pod.requests) for pod in player.pods_on(name)), default=0), name)
        )
        with simulator.trial():
            run = (_replace_in_waves if replacing else _drain_together)(order, player)
            unblocker = Unblocker(player)
            blocked = [_blocked(name, run.stopped[name], unblocker, player) for name in sorted(run.stopped)]
        player, any_order = Player(simulator, terms), None
        if not blocked and replacing:
            any_order = not run.had_to_reorder and all(_can_go_first(name, player) for name in order)
        elif not blocked:
            any_order = _drains_in_the_worst_order(order, player)
    waves = tuple(map(tuple, run.waves))
    return DrainForecast((*run.drained.values(), *blocked), waves, unblocker.new_nodes, any_order, replacing)


def skipping_the_blocked(forecast: DrainForecast, goal: Goal, world: World) -> DrainForecast:
    """Forecast the other nodes again. Those that are skipped are not cordoned, so pods may land on them."""
    others = [each.node for each in forecast.nodes if not each.blockers]
    again = forecast_drain(replace(goal, vacate=tuple(others)), world)
    return replace(forecast, nodes=(*again.nodes, *forecast.blocked), waves=again.waves)


def with_refusals(forecast: DrainForecast, refusals: Mapping[str, str]) -> DrainForecast:
    """Return the forecast with the nodes blocked where the API server refused a pod's eviction. That is by its UID."""
    nodes = []
    for each in forecast.nodes:
        pods = (move.pod for move in each.moves if move.pod.uid in refusals)
        blockers = tuple(Blocker(pod, Obstacle(REFUSED, refusals[pod.uid]), ()) for pod in pods)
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
    return {each for each in owners if policy.surge and each and obstacle_of(each) == ROLLING_OUT}


def _drain_together(order: Sequence[str], player: Player) -> _Run:
    run = _Run()
    loads = {name: run.attempt(name, player) for name in order}
    run.waves = in_waves({name: load for name, load in loads.items() if load is not None})
    return run


def _replace_in_waves(order: Sequence[str], player: Player) -> _Run:
    """Each wave is up to twice as large as the last that worked. A node that lacks room is tried again at the end."""
    run, queue, size, cluster = _Run(), deque(order), 1, player.simulator.cluster
    short_of_room: list[str] = []
    drained_by_last_try = 0
    while queue:
        nodes = [cluster.nodes[name].node for name in _next_wave(queue, size, player)]
        player.cordon(node.name for node in nodes)
        done = [node for node in nodes if run.attempt(node.name, player) is not None]
        for node in nodes:
            (player.bring_back if node in done else cluster.put)(node)
        cramped = [
            each.name for each in nodes if each not in done and run.stopped[each.name][1].rule in (STRANDED, NOT_SAFE)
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
    return run


def _next_wave(queue: deque[str], size: int, player: Player) -> list[str]:
    """Take from the queue up to so many nodes that do not wait on each other's budgets."""
    wave, total = list[str](), Load()
    for name in list(islice(queue, size + _LOOK_AHEAD)):
        if len(wave) < size and total.goes_with(load := load_of(player.pods_on(name), player.simulator.cluster)):
            total.add(load)
            wave.append(name)
            queue.remove(name)
    return wave


def _blocked(name: str, first: tuple[Pod, Obstacle], unblocker: Unblocker, player: Player) -> NodeForecast:
    node = player.simulator.cluster.nodes[name].node
    player.cordon([name])
    blockers = unblocker.blockers_on(name) or [Blocker(*first, (Advice("unblock the nodes before it"),))]
    if not node.cordoned:  # so it is being replaced
        player.bring_back(node)
    return NodeForecast(name, blockers=tuple(blockers))


def _drains_in_the_worst_order(order: Sequence[str], player: Player) -> bool:
    """Small pods that go first leave the room in pieces too small for the large ones."""
    pods = (pod for name in order for pod in player.pods_on(name))
    return isinstance(player.drain(sorted(pods, key=lambda pod: size_of(pod.requests))), list)


def _can_go_first(name: str, player: Player) -> bool:
    """The first node has it hardest, since no other has come back empty yet."""
    with player.simulator.trial():
        player.cordon([name])
        return isinstance(replace(player).drain(player.pods_on(name)), list)
