"""Runs the drain on one scenario as its command would: forecast, claim, execute, and again after a kill or a stop."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from random import Random

from rescheduler.analysis.drain.forecast import forecast_drain
from rescheduler.core.drain.record import LAPSE, DrainRecord
from rescheduler.core.execution.backlog import Outside
from rescheduler.core.execution.executor import Executor, Schedule
from rescheduler.core.execution.move import Execution
from rescheduler.core.execution.replies import Reply
from rescheduler.core.execution.wholeness import Wholeness, newest_creation
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.world import World
from rescheduler.schema.settings.drain import DrainSettings
from simulations.executor.api import ModelApi
from simulations.executor.clock import Clock, Task
from simulations.executor.cluster import Change, ModelCluster
from simulations.executor.invariants import Invariants, Violation
from simulations.executor.scenario import Mishap, draw

_POLICY = Policy(surge=True)
_LONGEST_RUN = 900.0  # with no --timeout: six slow starts in turn, an outage, and the default --start-timeout
_LONGEST_WIND_DOWN = 100.0
_SHORTEST_REST, _LONGEST_REST = 0.05, 3.0
_RERUNS = 3  # after the last cut, for a drain that must finish
_OUTAGES = {Mishap.SHORT_OUTAGE: 8.0, Mishap.LONG_OUTAGE: 100.0}
_INTERRUPTED, _LATE = "interrupted", "timed out"


@dataclass
class Tally:
    """What happened in some scenarios, which shows that the invariants had something to judge."""

    endings: Counter[str] = field(default_factory=Counter)  # of the runs
    actions: Counter[str] = field(default_factory=Counter)
    steps: int = 0


class Simulation:
    """Raises `Violation`."""

    def __init__(self, seed: int, tally: Tally) -> None:
        self._dice, self._clock, self._tally = Random(seed), Clock(1_000_000.0), tally
        self.scenario = draw(self._dice)
        self._cluster = ModelCluster(self.scenario, self._clock, self._dice)
        self._api = ModelApi(self.scenario, self._cluster, self._clock, self._dice)
        self._invariants = Invariants(self.scenario, self._cluster, self._api, self._clock)
        self._api.before_eviction = self._invariants.before_eviction
        self._record: DrainRecord | None = None

    def run(self) -> None:
        scenario, clock = self.scenario, self._clock
        for seconds, mishap in scenario.mishaps:
            clock.after(seconds, partial(self._befall, mishap))
        for number, cut in enumerate([*scenario.cuts, *[None] * _RERUNS]):
            ending = self._run_once(f"drain{number}", cut, 0.0 if number else scenario.timeout)
            self._tally.endings[ending] += 1
            if ending == "drained" or (cut is None and not scenario.must_finish):
                return
            if cut is None and ending != _LATE and not scenario.mishaps and not scenario.cuts:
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
            self._cluster.delete_node(self._dice.choice(self.scenario.drained))
        elif mishap is Mishap.ROLLOUT:
            self._cluster.roll(running)
        elif mishap is not Mishap.POD_DELETED:
            self._api.scale_by_hand(running, 1 if mishap is Mishap.SCALE_UP else -1)
        elif running.live:
            running.disturbed_at = max(running.disturbed_at, self._clock.now)
            self._cluster.delete(self._dice.choice(running.live))

    def _run_once(self, drain_id: str, cut: tuple[int, bool] | None, timeout: float) -> str:
        """Return how the run ended."""
        view, now, earlier = self._cluster.snapshot(), self._clock.now, self._record
        if any(name not in view.nodes for name in self.scenario.drained):
            return "refused to start"
        settings = DrainSettings(max_parallel=self.scenario.max_parallel, start_timeout=self.scenario.start_timeout)
        goal, world = settings.goal(self.scenario.drained), World(view, _POLICY, now)
        forecast = forecast_drain(goal, world)
        if forecast.blocked:
            return "blocked"
        self._invariants.before_run(drain_id, forecast)
        schedule = Schedule(forecast.moves, forecast.waves, settings.wait_timeout)
        wholeness = Wholeness(schedule.moves, world, settings.start_timeout, [earlier.owed] if earlier else [])
        sizes = Counter(wholeness.sizes_after(schedule.moves, world)) | Counter(earlier.sizes if earlier else {})
        self._record = DrainRecord(
            drain_id, earlier.since if earlier else newest_creation(view, self._clock.now), sizes=sizes
        )
        for name in goal.vacate:
            self._cluster.cordon(name)
            view.put(self._cluster.nodes[name])
        executor = Executor(drain_id, goal, schedule, wholeness, world, sorted(self._api.raised))
        process = _Process(executor, view, self._api, self._clock, self._invariants, self._tally, cut, timeout)
        self._cluster.on_change = process.watch
        process.step()
        self._clock.run_until(lambda: process.has_ended)
        if process.was_killed:
            return "killed"
        self._invariants.after_run(drain_id, executor, process.ended, sizes)
        if executor.is_settled and not self._api.raised:
            self._record = None
        why = executor.stopped_because
        return "drained" if why is None else why if why in (_INTERRUPTED, _LATE) else "stopped"


class _Process:
    """One process of the drain: its watches, its requests, and the loop of `live.execution.driver`."""

    def __init__(
        self,
        executor: Executor,
        view: Cluster,
        api: ModelApi,
        clock: Clock,
        invariants: Invariants,
        tally: Tally,
        cut: tuple[int, bool] | None,
        timeout: float,
    ) -> None:
        self.has_ended = self.was_killed = False
        self.ended: set[str] = set()
        self._executor, self._view, self._api, self._clock = executor, view, api, clock
        self._invariants, self._tally, self._cut = invariants, tally, cut
        self._requests: dict[str, tuple[Execution, Task[Reply]]] = {}
        self._shown_until: defaultdict[type, float] = defaultdict(float)  # by kind: a watch keeps its events in order
        self._steps, self._began, self._next_step, self._is_stopped = 0, clock.now, clock.now, False
        self._deadline = clock.now + (timeout or math.inf)

    def watch(self, change: Change) -> None:
        kind, key, value = change
        when = max(self._shown_until[kind], max(self._clock.now, self._api.down_until) + self._api.lag())
        self._shown_until[kind] = when

        def show() -> None:
            _ = self._view.remove(kind, key) if value is None else self._view.put(value)
            self._step_within(_SHORTEST_REST)

        self._clock.at(when, show)

    def step(self) -> None:
        executor, now = self._executor, self._clock.now
        if self.has_ended or now < self._next_step:
            return
        self._steps += 1
        self._tally.steps += 1
        if self._cut == (self._steps, True):
            self.has_ended = self.was_killed = True
            self._cancel(self._requests)
            return
        if self._cut == (self._steps, False) or now > self._deadline:
            self._is_stopped = True
            executor.stop(_LATE if now > self._deadline else _INTERRUPTED, now)
        if now > min(self._deadline + _LONGEST_WIND_DOWN, self._began + _LONGEST_RUN):
            raise Violation("it does not end")
        is_gated = not self._api.are_watches_current()
        sent = executor.step(World(self._view, _POLICY, now), Outside("the watches are behind" if is_gated else None))
        self._invariants.after_step(executor, sent, is_gated=is_gated, was_stopped=self._is_stopped)
        self.ended.update(each.move.pod.uid for each in executor.take_ended())
        self._cancel([key for key, (each, _) in self._requests.items() if not executor.is_in_flight(each)])
        self.has_ended, self._next_step = executor.is_over, now + _LONGEST_REST + 1
        self._step_within(_LONGEST_REST)
        for execution in sent:
            self._tally.actions[execution.in_flight.name if execution.in_flight else ""] += 1
            task = self._api.perform(execution)
            self._requests[execution.id] = execution, task
            self._clock.start(task, partial(self._answer, execution))
        if self.has_ended:
            self._cancel(self._requests)

    def _answer(self, execution: Execution, reply: Reply | None) -> None:
        if reply and self._executor.is_in_flight(execution):
            del self._requests[execution.id]
            self._executor.on_reply(execution.id, reply, self._clock.now)
            self._step_within(_SHORTEST_REST)

    def _cancel(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            self._requests.pop(key)[1].close()

    def _step_within(self, seconds: float) -> None:
        if self._clock.now + seconds < self._next_step:
            self._next_step = self._clock.now + seconds
            self._clock.at(self._next_step, self.step)


def violations(seeds: Iterable[int], tally: Tally) -> Iterator[tuple[int, str]]:
    """Simulate each seed, and yield those that break an invariant, with which."""
    for seed in seeds:
        try:
            Simulation(seed, tally).run()
        except Violation as violation:
            yield seed, str(violation)
