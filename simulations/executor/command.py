"""Runs `drain` or `make-room` on one scenario: forecast, claim, execute, and again after a kill or a stop."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from random import Random

from rescheduler.analysis.drain.forecast import forecast_drain
from rescheduler.analysis.make_room import forecast_room
from rescheduler.analysis.simulator import Simulator
from rescheduler.core.drain.record import LAPSE, DrainRecord
from rescheduler.core.execution.executor import Executor, Schedule
from rescheduler.core.execution.wholeness import Wholeness, newest_creation
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World
from rescheduler.schema.settings.drain import DrainSettings
from simulations.executor.api import ModelApi
from simulations.executor.clock import Clock
from simulations.executor.cluster import ModelCluster
from simulations.executor.holds import Keeper, ModelHolds
from simulations.executor.invariants import Invariants, Violation
from simulations.executor.process import INTERRUPTED, LATE, POLICY, Process, Tally
from simulations.executor.scenario import RIVAL, WANTING, Mishap, Scenario

_RERUNS = 3  # after the last cut, for a command that must finish
_OUTAGES = {Mishap.SHORT_OUTAGE: 8.0, Mishap.LONG_OUTAGE: 100.0}
_DRAINED, _PLACED, _NEEDLESS = "drained", "placed", "needed no room"
_BLOCKED, _KILLED, _STOPPED = "blocked", "killed", "stopped"

Cut = tuple[int, bool] | None
Draw = Callable[[Random], Scenario]


class Simulation:
    """Raises `Violation`."""

    def __init__(self, seed: int, draw: Draw, tally: Tally) -> None:
        self._dice, self._clock, self._tally = Random(seed), Clock(1_000_000.0), tally
        self.scenario = scenario = draw(self._dice)
        self._cluster = ModelCluster(scenario, self._clock, self._dice)
        self._api = ModelApi(scenario, self._cluster, self._clock, self._dice)
        self._holds = ModelHolds(scenario, self._cluster, self._api, self._clock, self._dice, tally.holds)
        self._invariants = Invariants(scenario, self._cluster, self._api, self._clock)
        self._api.before_eviction = self._invariants.before_eviction
        self._settings = DrainSettings(
            max_parallel=scenario.max_parallel,
            start_timeout=scenario.start_timeout,
            rearrange=bool(scenario.capacities),
        )
        self._record: DrainRecord | None = None
        self._served: list[Pod] = []  # by the latest forecast: the pods that others make room for

    def run(self) -> None:
        scenario, clock = self.scenario, self._clock
        for seconds, mishap in scenario.mishaps:
            clock.after(seconds, partial(self._befall, mishap))
        if scenario.rival_at is not None:
            clock.after(scenario.rival_at, partial(self._api.scale_by_hand, self._cluster.apps[RIVAL], 1))
        if scenario.withdrawn_at is not None:
            clock.after(scenario.withdrawn_at, self._withdraw)
        run_once = self._drain if scenario.drained else self._make_room
        for number, cut in enumerate([*scenario.cuts, *[None] * _RERUNS]):
            ending = run_once(f"run{number}", cut, 0.0 if number else scenario.timeout)
            self._tally.endings[ending] += 1
            if ending in (_DRAINED, _PLACED, _NEEDLESS) or (cut is None and not scenario.must_finish):
                return
            if cut is None and ending == _BLOCKED and scenario.capacities:
                return
            if cut is None and ending != LATE and scenario.is_calm and not scenario.cuts:
                raise Violation(f"nothing was wrong that it should not get past, and it ended as {ending}")
            self._wait(LAPSE if cut else 60.0)
        raise Violation(f"nothing is wrong any more, and it keeps ending as {ending}")

    def _wait(self, seconds: float) -> None:
        until = max(self._clock.now + seconds, self._api.down_until)
        self._clock.at(until, lambda: None)
        self._clock.run_until(lambda: self._clock.now >= until)

    def _befall(self, mishap: Mishap) -> None:
        running = self._dice.choice(list(self._cluster.apps.values()))
        if mishap in _OUTAGES:
            self._api.down_until = max(self._api.down_until, self._clock.now + _OUTAGES[mishap])
        elif mishap is Mishap.NODE_DELETED:
            self._cluster.delete_node(self._dice.choice(list(self.scenario.capacities or self.scenario.drained)))
        elif mishap is Mishap.ROLLOUT:
            self._cluster.roll(running)
        elif mishap is not Mishap.POD_DELETED:
            self._api.scale_by_hand(running, 1 if mishap is Mishap.SCALE_UP else -1)
        elif running.live:
            running.disturbed_at = max(running.disturbed_at, self._clock.now)
            self._cluster.delete(self._dice.choice(running.live))

    def _withdraw(self) -> None:
        pod = self._cluster.current(self._dice.choice(self._served)) if self._served else None
        if pod and not pod.terminating:
            running = self._cluster.app_of(pod)
            running.disturbed_at = max(running.disturbed_at, self._clock.now)
            self._cluster.delete(pod)

    def _drain(self, run: str, cut: Cut, timeout: float) -> str:
        """Return how the run ended."""
        if self.scenario.capacities and not self._take_over(run):
            return _STOPPED
        if any(name not in self._cluster.nodes for name in self.scenario.drained):
            return "refused to start"
        goal, world = self._settings.goal(self.scenario.drained), self._world()
        forecast = forecast_drain(goal, world)
        if forecast.blocked:
            return _BLOCKED
        schedule = Schedule(forecast.moves, forecast.waves, self._settings.wait_timeout)
        ending = self._move(run, goal, schedule, world, cut, timeout)
        if ending != _KILLED:
            self._invariants.after_orderly_end()
        return ending or _DRAINED

    def _make_room(self, run: str, cut: Cut, timeout: float) -> str:
        """Return how the run ended. It is for one pod, and what was held for that stays held until its end."""
        pending = [pod for pod in self._cluster.apps[WANTING].live if pod.node is None][:1]
        ending = self._place(run, pending, cut, timeout) if self._take_over(run, pending) else _STOPPED
        if ending != _KILLED:
            self._record = None
            self._clock.complete(self._holds.lift_persistently(list(self._holds.placed), lambda _: True))
            self._invariants.after_orderly_end()
        return ending

    def _place(self, run: str, pods: list[Pod], cut: Cut, timeout: float) -> str:
        world = self._world()
        pending = [world.cluster.pending[pod.uid] for pod in pods if pod.uid in world.cluster.pending]
        simulator = Simulator(world.cluster, POLICY, world.now).for_make_room(self._settings.terms(), POLICY)
        if not (steps := forecast_room(pending, simulator)):
            return _NEEDLESS
        if steps[0].blocked:
            return _BLOCKED
        schedule = Schedule(steps[0].plan.moves, (), self._settings.wait_timeout, steps[0].plan)
        return self._move(run, self._settings.goal(()), schedule, world, cut, timeout) or _PLACED

    def _take_over(self, run: str, but_for: Iterable[Pod] = ()) -> bool:
        """Wind up an earlier run's holds and surges, which would mislead the forecast. False if that fails."""
        if self._api.raised or self._holds.placed:
            world, owed = self._world(), [self._record.owed] if self._record else []
            wholeness = Wholeness((), world, self._settings.start_timeout, owed)
            held, spared = self._holds.take_over(run).items(), {pod.uid for pod in but_for}
            schedule = Schedule(inherited={name: each for name, each in held if each.pod_uid not in spared})
            executor = Executor(run, Goal(), schedule, wholeness, world, sorted(self._api.raised))
            executor.stop(None, world.now)
            self._execute(
                executor, keeper := Keeper(run, executor.rooms, self._holds, self._clock), world.cluster, None, 0.0
            )
            if not self._clock.complete(keeper.lift_all(self.scenario.longest_lag)):
                return False
        return not self._api.raised

    def _move(self, run: str, goal: Goal, schedule: Schedule, world: World, cut: Cut, timeout: float) -> str | None:
        """Carry a forecast out. Return how it ended, unless that was well."""
        view, earlier = world.cluster, self._record
        self._invariants.before_run(run, schedule, inherits=bool(goal.vacate or earlier))
        self._note_rooms(schedule)
        wholeness = Wholeness(schedule.moves, world, self._settings.start_timeout, [earlier.owed] if earlier else [])
        sizes = Counter(wholeness.sizes_after(schedule.moves, world)) | Counter(earlier.sizes if earlier else {})
        self._record = DrainRecord(run, earlier.since if earlier else newest_creation(view, world.now), sizes=sizes)
        for name in goal.vacate:
            self._cluster.cordon(name)
            view.put(self._cluster.nodes[name])
        schedule = schedule._replace(inherited=self._holds.take_over(run))
        executor = Executor(run, goal, schedule, wholeness, world, sorted(self._api.raised))
        keeper = Keeper(run, executor.rooms, self._holds, self._clock)
        process = self._execute(executor, keeper, view, cut, timeout)
        if process.was_killed:
            return _KILLED
        self._invariants.after_run(run, executor, process.ended, sizes)
        if executor.is_settled and not self._api.raised:
            self._record = None
        self._clock.complete(keeper.lift_all(self.scenario.longest_lag))
        why = executor.stopped_because
        return why if why in (None, INTERRUPTED, LATE) else _STOPPED

    def _execute(self, executor: Executor, keeper: Keeper, view: Cluster, cut: Cut, timeout: float) -> Process:
        process = Process(executor, keeper, view, self._api, self._clock, self._invariants, self._tally, cut, timeout)
        self._cluster.on_change = process.watch
        process.step()
        self._clock.run_until(lambda: process.has_ended)
        return process

    def _note_rooms(self, schedule: Schedule) -> None:
        chained = [move.pod for move in schedule.moves if move.is_chained]
        self._served = [schedule.target.pod] if schedule.target else chained
        if chained:
            self._tally.rooms["make-room with a chain" if schedule.target else "drain with a chain"] += 1
        elif schedule.target and schedule.moves:
            self._tally.rooms["make-room with no chain"] += 1

    def _world(self) -> World:
        return World(self._cluster.snapshot(), POLICY, self._clock.now)


def violations(seeds: Iterable[int], draw: Draw, tally: Tally) -> Iterator[tuple[int, str]]:
    """Simulate each seed, and yield those that break an invariant, with which."""
    for seed in seeds:
        try:
            Simulation(seed, draw, tally).run()
        except Violation as violation:
            yield seed, str(violation)
