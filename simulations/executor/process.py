"""One process of a command, which steps its executor and sends what that asks for."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from rescheduler.core.execution.backlog import Outside
from rescheduler.core.execution.executor import Executor
from rescheduler.core.execution.move import Execution
from rescheduler.core.execution.replies import Reply
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.world import World
from simulations.executor.api import ModelApi
from simulations.executor.clock import Clock, Task
from simulations.executor.cluster import Change
from simulations.executor.holds import Keeper
from simulations.executor.invariants import Invariants, Violation

POLICY = Policy(surge=True)
INTERRUPTED, LATE = "interrupted", "timed out"
_LONGEST_RUN = 900.0  # with no --timeout: six slow starts in turn, an outage, and the default --start-timeout
_LONGEST_WIND_DOWN = 100.0
_SHORTEST_REST, _LONGEST_REST = 0.05, 3.0


@dataclass
class Tally:
    """What happened in some scenarios, which shows that the invariants had something to judge."""

    endings: Counter[str] = field(default_factory=Counter)  # of the runs
    actions: Counter[str] = field(default_factory=Counter)
    rooms: Counter[str] = field(default_factory=Counter)  # the runs that made room, by command and kind
    holds: Counter[str] = field(default_factory=Counter)  # what became of the writes for holds
    steps: int = 0


class Process:
    """Its watches, its requests, its keeper, and the loop of `live.execution.driver`."""

    def __init__(
        self,
        executor: Executor,
        keeper: Keeper,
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
        self._keeper, self._invariants, self._tally, self._cut = keeper, invariants, tally, cut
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
            self.was_killed = True
            self._end()
            return
        if self._cut == (self._steps, False) or now > self._deadline:
            self._is_stopped = True
            executor.stop(LATE if now > self._deadline else INTERRUPTED, now)
        if now > min(self._deadline + _LONGEST_WIND_DOWN, self._began + _LONGEST_RUN):
            raise Violation("it does not end")
        is_gated = not self._api.are_watches_current()
        sent = executor.step(World(self._view, POLICY, now), Outside("the watches are behind" if is_gated else None))
        self._invariants.after_step(executor, sent, is_gated=is_gated, was_stopped=self._is_stopped)
        self.ended.update(each.move.pod.uid for each in executor.take_ended())
        self._cancel([key for key, (each, _) in self._requests.items() if not executor.is_in_flight(each)])
        self._next_step = now + _LONGEST_REST + 1
        self._step_within(_LONGEST_REST)
        for execution in sent:
            self._tally.actions[execution.in_flight.name if execution.in_flight else ""] += 1
            task = self._api.perform(execution)
            self._requests[execution.id] = execution, task
            self._clock.start(task, partial(self._answer, execution))
        if executor.is_over:
            self._end()
        else:
            self._keeper.wake()

    def _end(self) -> None:
        self.has_ended = True
        self._cancel(self._requests)
        self._keeper.cancel()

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
