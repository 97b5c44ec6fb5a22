"""Places and lifts holds as `drain.holds` would, through the same network as every other request."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from random import Random
from typing import NamedTuple

from rescheduler.core.execution.replies import Reply, ReplyStatus
from rescheduler.core.execution.rooms import Rooms, WantedHold
from rescheduler.core.model.nodes import NO_SCHEDULE, Taint
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import DEFAULT_TAINT_KEY
from simulations.executor.api import ModelApi
from simulations.executor.clock import Clock, Task
from simulations.executor.cluster import ModelCluster
from simulations.executor.scenario import Scenario

_RETRY_AFTER, _PERSISTENCE = 0.5, 15.0
_DONE, _REFUSED = Reply(ReplyStatus.DONE), Reply(ReplyStatus.REFUSED)


class Placed(NamedTuple):
    run: str
    taint: Taint


class ModelHolds:
    """The holds that are on the nodes, and the writes that change them. It outlives each run."""

    def __init__(
        self, scenario: Scenario, cluster: ModelCluster, api: ModelApi, clock: Clock, dice: Random, tally: Counter[str]
    ) -> None:
        self.placed: dict[str, Placed] = {}  # by node
        self._scenario, self._cluster, self._api, self._clock = scenario, cluster, api, clock
        self._dice, self._tally = dice, tally

    def place(self, name: str, hold: Placed) -> Task[Reply]:
        def at_the_server() -> Reply:
            there = self.placed.get(name, hold)
            if name not in self._cluster.nodes or (there.run != hold.run and there.taint.value != hold.taint.value):
                return _REFUSED
            self.placed[name] = hold
            self._cluster.hold(name, hold.taint)
            self._tally["hard" if hold.taint.effect == NO_SCHEDULE else "soft"] += 1
            return _DONE

        return self._api.request(at_the_server)

    def tolerate(self, pod: Pod, taint: Taint) -> Task[Reply]:
        def at_the_server() -> Reply:
            if not (current := self._cluster.current(pod)) or self._dice.random() < self._scenario.refusal_rate:
                self._tally["tolerations refused"] += 1
                return _REFUSED
            self._cluster.tolerate(current, taint)
            self._tally["tolerations added"] += 1
            return _DONE

        return self._api.request(at_the_server)

    def lift(self, names: Collection[str], is_the_one: Callable[[Placed], bool]) -> Task[Reply]:
        def at_the_server() -> Reply:
            for name in sorted(names):
                if name in self.placed and is_the_one(self.placed[name]):
                    del self.placed[name]
                    self._cluster.hold(name, None)
            return _DONE

        return self._api.request(at_the_server)

    def lift_persistently(self, names: Collection[str], is_the_one: Callable[[Placed], bool]) -> Task[bool]:
        """Return whether the API server has answered."""
        give_up_at = self._clock.now + _PERSISTENCE
        while names and (yield from self.lift(names, is_the_one)) is not _DONE:
            if self._clock.now > give_up_at:
                return False
            yield _RETRY_AFTER
        return True

    def take_over(self, run: str) -> dict[str, WantedHold]:
        """Make what earlier runs have left this run's own."""
        self.placed = {name: hold._replace(run=run) for name, hold in self.placed.items()}
        self._tally.update("left to a later run" for _ in self.placed)
        return {
            name: WantedHold(hold.taint.value, hold.taint.effect != NO_SCHEDULE) for name, hold in self.placed.items()
        }


class Keeper:
    """Makes one run's holds as its executor wants them. Wake it after every step."""

    def __init__(self, run: str, rooms: Rooms, holds: ModelHolds, clock: Clock) -> None:
        self._run, self._rooms, self._holds, self._clock = run, rooms, holds, clock
        # By node. None: the reply has yet to come, or was lost.
        self._written: dict[str, Taint | None] = {name: holds.placed[name].taint for name in rooms.wanted}
        self._let_in: set[str] = set()  # UIDs of pods
        self._task: Task[None] | None = None

    def wake(self) -> None:
        if self._task is None:
            self._task = self._keep()
            self._clock.start(self._task)

    def cancel(self) -> None:
        if self._task:
            self._task.close()

    def lift_all(self, longest_lag: float) -> Task[bool]:
        if self._written:
            yield longest_lag  # for a write that was cancelled on its way
        return (yield from self._holds.lift_persistently(self._written, self._is_ours))

    def _keep(self) -> Task[None]:
        while request := self._next_request():
            if not (yield from request()):
                yield _RETRY_AFTER
        self._task = None

    def _next_request(self) -> Callable[[], Task[bool]] | None:
        """As in a real round, nothing is lifted until every wanted hold is in place."""
        for name, wanted in self._rooms.wanted.items():
            if wanted.lets_in and wanted.pod_uid not in self._let_in:
                return partial(self._let_it_in, wanted.lets_in, wanted)
            if self._written.get(name) != (taint := wanted.taint(DEFAULT_TAINT_KEY)):
                return partial(self._hold, name, taint)
        unwanted = self._written.keys() - self._rooms.wanted.keys()
        return partial(self._lift, unwanted) if unwanted else None

    def _let_it_in(self, pod: Pod, wanted: WantedHold) -> Task[bool]:
        reply = yield from self._holds.tolerate(pod, wanted.taint(DEFAULT_TAINT_KEY))
        if reply is _DONE:
            self._let_in.add(pod.uid)
        elif reply is _REFUSED:
            self._rooms.toleration_refused(pod.uid)
        return reply is _DONE

    def _hold(self, name: str, taint: Taint) -> Task[bool]:
        self._written[name] = None
        if is_done := (yield from self._holds.place(name, Placed(self._run, taint))) is _DONE:
            self._written[name] = taint
        return is_done

    def _lift(self, names: set[str]) -> Task[bool]:
        self._written |= dict.fromkeys(names)
        if is_done := (yield from self._holds.lift(names, self._is_ours)) is _DONE:
            self._written = {name: taint for name, taint in self._written.items() if name not in names}
        return is_done

    def _is_ours(self, hold: Placed) -> bool:
        return hold.run == self._run
