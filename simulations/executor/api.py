"""Answers the executor's actions as `live.execution` would, through a network that delays, fails and loses replies."""

from collections.abc import Callable
from random import Random

from rescheduler.core.execution.move import Action, Execution
from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.model.pods import Pod
from simulations.executor.clock import Clock, Task
from simulations.executor.cluster import ModelCluster, Running
from simulations.executor.scenario import Scenario

_SURGE_TIMEOUT, _REQUEST_TIMEOUT = 70.0, 10.0
_MOST_TROUBLES = 3  # in a row, outside an outage
_DONE, _NO_ANSWER = Reply(ReplyStatus.DONE), Reply(ReplyStatus.RETRY, "no answer", EvictionResult.UNKNOWN)
_POSTPONED = Reply(ReplyStatus.REFUSED, "scaling back now could cost a Ready pod")


class ModelApi:
    """It outlives each run of the drain, as the cluster and the requests already on their way do."""

    def __init__(self, scenario: Scenario, cluster: ModelCluster, clock: Clock, dice: Random) -> None:
        self.down_until = self.failed_at = 0.0
        self.raised: dict[str, tuple[Running, int]] = {}  # the stored scale records: by id, the app and its old size
        self.before_eviction: Callable[[Pod, Execution], None] = lambda *_: None
        self._scenario, self._cluster, self._clock, self._dice = scenario, cluster, clock, dice
        self._troubles = 0

    def lag(self) -> float:
        return self._dice.uniform(0.001, self._scenario.longest_lag)

    def are_watches_current(self) -> bool:
        """False from the start of an outage until the watches have caught up with what they missed."""
        return self._clock.now >= self.down_until + self._scenario.longest_lag

    def scale_by_hand(self, running: Running, change: int) -> None:
        """Someone else sets the size, so it is no longer a surge's to restore."""
        running.is_raised = False
        running.disturbed_at = max(running.disturbed_at, self._clock.now)
        self._cluster.scale(running, max(1, running.size + change))

    def perform(self, execution: Execution) -> Task[Reply]:
        match execution.in_flight:
            case Action.SURGE:
                return self._surge(execution)
            case Action.EVICT:
                return self.request(lambda: self._evict(execution))
            case Action.READ:
                return self.request(lambda: self._read(execution.sending[0].pod))
            case _:
                return self._scale_back(execution.id)

    def request(self, at_the_server: Callable[[], Reply]) -> Task[Reply]:
        """Send one request. Once it is on its way, it takes effect whatever becomes of its sender."""
        answers: list[Reply] = []
        is_troubled = self._troubles < _MOST_TROUBLES and self._dice.random() < self._scenario.trouble_rate
        self._troubles = self._troubles + 1 if is_troubled else 0
        there, is_served = self.lag(), not is_troubled or self._dice.random() < 0.5
        if is_served and self._clock.now >= self.down_until:
            self._clock.after(there, lambda: answers.append(at_the_server()))
        yield there + self.lag()
        if answers and not is_troubled:
            return answers[0]
        yield self._dice.choice((0.0, _REQUEST_TIMEOUT))
        self.failed_at = self._clock.now
        return _NO_ANSWER

    def _evict(self, execution: Execution) -> Reply:
        (move,) = execution.sending
        running = self._cluster.app_of(move.pod)
        pod = running.pods.get(move.pod.uid)
        if pod is None:
            was_ours = move.pod.uid in execution.in_doubt
            return Reply(ReplyStatus.DONE, result=EvictionResult.EVICTED if was_ours else EvictionResult.GONE)
        if not pod.terminating:
            if move.surge and not self._has_its_spare(execution.id):
                return Reply(ReplyStatus.REFUSED, "the spare is no longer there", is_final=running.is_raised)
            if pod.ready and self._cluster.allowed_disruptions(running) == 0:
                return Reply(ReplyStatus.REFUSED, "the budget allows no disruption", EvictionResult.REFUSED)
            self.before_eviction(pod, execution)
            self._cluster.delete(pod)
        return Reply(ReplyStatus.DONE, result=EvictionResult.EVICTED)

    def _read(self, pod: Pod) -> Reply:
        current = self._cluster.app_of(pod).pods.get(pod.uid)
        has_left = current is None or current.terminating
        return Reply(ReplyStatus.DONE, result=EvictionResult.EVICTED if has_left else EvictionResult.REFUSED)

    def _has_its_spare(self, surge_id: str) -> bool:
        running, before = self.raised.get(surge_id, (None, 0))
        return running is not None and running.is_raised and len(running.available) > before

    def _surge(self, execution: Execution) -> Task[Reply]:
        running, began = self._cluster.app_of(execution.sending[0].pod), self._clock.now
        yield self.lag()
        if self._clock.now < self.down_until:
            return Reply(ReplyStatus.RETRY, "no answer")
        if running.is_rolling or running.is_raised:
            return Reply(ReplyStatus.REFUSED, "a rollout is under way")
        self.raised[execution.id] = running, running.size
        yield self.lag()
        if running.size != self.raised[execution.id][1]:
            return Reply(ReplyStatus.REFUSED, "someone else changed it")
        running.is_raised = True
        self._cluster.scale(running, running.size + 1)
        while not self._has_its_spare(execution.id):
            if not running.is_raised or running.is_rolling:
                return Reply(ReplyStatus.REFUSED, "someone else changed it")
            if self._clock.now > began + _SURGE_TIMEOUT:
                return Reply(ReplyStatus.REFUSED, "no spare was Available", is_final=True)
            yield 2.0
        return _DONE

    def _scale_back(self, surge_id: str) -> Task[Reply]:
        def at_the_server() -> Reply:
            running, before = self.raised.get(surge_id, (None, 0))
            if running and running.is_raised and running.size == before + 1:
                running.is_raised = False
                self._cluster.scale(running, before)
            return _DONE

        reply = yield from self.request(at_the_server)
        if reply is _DONE and (record := self.raised.get(surge_id)):
            yield 0.5 + self._scenario.longest_lag  # for the surplus pod to go, and the watch to show that
            if len(record[0].live) > record[0].size + record[0].is_rolling or not self.are_watches_current():
                return _POSTPONED
            del self.raised[surge_id]
        return reply
