"""What must hold at every eviction, after every step, and whenever a run of the command ends."""

from collections.abc import Container

from rescheduler.core.execution.executor import Executor, Schedule
from rescheduler.core.execution.move import Action, Execution
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.move import going_down
from simulations.executor.api import ModelApi
from simulations.executor.chains import Chains
from simulations.executor.clock import Clock
from simulations.executor.cluster import ModelCluster, Running
from simulations.executor.pace import Pace
from simulations.executor.scenario import Scenario


class Violation(Exception):
    """An invariant does not hold."""


class Invariants:
    """They are judged on the truth, which the executor sees only through its watches."""

    def __init__(self, scenario: Scenario, cluster: ModelCluster, api: ModelApi, clock: Clock) -> None:
        self._may_go_down: set[str] = set()  # the apps of which a forecast has said so
        self._scenario, self._cluster, self._api, self._clock = scenario, cluster, api, clock
        self._evicted: dict[str, str] = {}  # by the pod's UID, the id of the execution that did it
        self._moved: set[str] = set()  # the apps that have had a pod evicted
        self._old: set[str] = set()  # UIDs of pods that a run found before that, whose troubles are not its doing
        self._paces: dict[str, Pace] = {}  # by the drain's id
        self._chains: dict[str, Chains] = {}  # likewise
        self._free_to_go: list[Pod] = []  # that could go first. If room is short, the forecast's order decides
        self._lost: set[str] = set()  # the apps that the latest run has evicted from
        self._found: set[str] = set()  # UIDs of the pods that it found

    def before_run(self, drain_id: str, schedule: Schedule, *, inherits: bool) -> None:
        """If it `inherits`, the run answers for the replacements of earlier ones too."""
        losses = (each for move in schedule.moves for each in move.losses)
        self._may_go_down |= {name.rpartition("/")[2] for name in going_down(losses)}
        if not inherits:
            self._moved.clear()
        self._old.update(
            uid for name, each in self._cluster.apps.items() if name not in self._moved for uid in each.pods
        )
        self._paces[drain_id] = Pace(schedule, self._scenario.max_parallel, self._cluster)
        self._chains[drain_id] = Chains(schedule, self._cluster)
        self._free_to_go = [move.pod for move in schedule.moves[: 1 if self._scenario.capacities else None]]
        self._lost, self._found = set(), {uid for each in self._cluster.apps.values() for uid in each.pods}

    def before_eviction(self, pod: Pod, execution: Execution) -> None:
        running, drain_id = self._cluster.app_of(pod), execution.id.partition("-")[0]
        self._evicted[pod.uid] = execution.id
        self._moved.add(running.app.name)
        self._lost.add(running.app.name)
        if pod.node not in self._scenario.drained and not self._chains[drain_id].served_by(pod):
            raise Violation(f"{pod.name} was evicted from {pod.node}, which is not drained, and no forecast named it")
        for fault in self._chains[drain_id].faults_of_evicting(pod, self._known_until(execution.sent_at)):
            raise Violation(fault)
        for fault in self._paces[drain_id].faults_of_evicting(pod):
            raise Violation(fault)
        if not pod.ready or self._could_not_know(running, execution.sent_at):
            return
        name, staying = running.app.name, sum(each.uid != pod.uid for each in running.available)
        if running.ready == 1 and name not in self._may_go_down:
            raise Violation(f"{name} went down, and no forecast said so")
        if not staying and name not in self._may_go_down:
            raise Violation(f"{name} was left with no Available pod, and no forecast said so")
        if running.app.is_stateful and staying < running.size - 1:
            raise Violation(f"two pods of the StatefulSet {name} are away at once")
        if running.ready == 1 and len(self._evicted) == 1 and self._could_spare_another():
            raise Violation(f"it began with {pod.name}, which could not be spared")

    def after_step(self, executor: Executor, sent: list[Execution], *, is_gated: bool, was_stopped: bool) -> None:
        if (is_gated or was_stopped) and any(each.in_flight is Action.EVICT for each in sent):
            raise Violation("an eviction was sent after a stop, or through a closed gate")
        recorded = {running.app.name for running, _ in self._api.raised.values()}
        for running in self._cluster.apps.values():
            if running.is_raised and running.app.name not in recorded:
                raise Violation(f"{running.app.name} is scaled up, with no record to undo that by")
        pods = [each.move.pod.uid for each in executor.under_way.values()]
        if len(pods) != len(set(pods)):
            raise Violation("a pod has two moves under way")
        if executor.rooms and executor.stopped_because is None:
            for fault in next(reversed(self._chains.values())).faults_while_running():
                raise Violation(fault)

    def after_run(self, drain_id: str, executor: Executor, ended: set[str], touched: Container[str]) -> None:
        """`ended` has the UIDs of the pods whose moves the run has reported as ended.

        `touched` has the apps that it had a pod to move for, or that an earlier run left short.
        """
        told = ended | {each.move.pod.uid for each in executor.unsettled}
        if any(by.startswith(f"{drain_id}-") and uid not in told for uid, by in self._evicted.items()):
            raise Violation("a pod was evicted, and the drain does not say that it may have been")
        if self._api.raised and max(self._api.down_until, self._api.failed_at) < self._clock.now - 20:
            raise Violation("a workload is left scaled up, although the API server answers")
        if executor.stopped_because is None:
            for fault in self._chains[drain_id].faults_of_success():
                raise Violation(fault)
            if executor.rooms.wanted:
                raise Violation("exit 0, with a hold still wanted")
            self._after_success(touched)

    def after_orderly_end(self) -> None:
        held = [name for name, node in self._cluster.nodes.items() if node.taints and not node.cordoned]
        if held and self._api.failed_at < self._clock.now:
            raise Violation(f"{held[0]} is left held, although the API server answers")

    def _after_success(self, touched: Container[str]) -> None:
        for running in self._cluster.apps.values():
            if self._could_not_know(running, self._clock.now):
                continue
            if left := [pod.name for pod in running.pods.values() if pod.node in self._scenario.drained]:
                raise Violation(f"exit 0, with {left[0]} still on its node")
            name, has = running.app.name, sum(pod in running.available or pod.uid in self._old for pod in running.live)
            pending = [pod.name for pod in running.live if pod.node is None and pod.uid not in self._found]
            if pending and name in self._lost and self._scenario.are_nodes_sound and not running.disturbed_at:
                raise Violation(f"exit 0, with the replacement {pending[0]} pending")
            if name in touched and has < min(running.size, len(running.app.homes)):
                raise Violation(f"exit 0, with {has} of {running.size} pods of {name} Available")

    def _could_spare_another(self) -> bool:
        """True if an app has several pods, and nothing has happened that could keep one from going first."""
        apps = map(self._cluster.app_of, self._free_to_go)
        is_calm = not self._scenario.trouble_rate and self._scenario.is_calm and len(self._paces) == 1
        return is_calm and any(len(each.app.homes) > 1 for each in apps)

    def _could_not_know(self, running: Running, decided_at: float) -> bool:
        """True if something else befell the app so shortly before a decision that no watch need have shown it."""
        return running.disturbed_at > self._known_until(decided_at)

    def _known_until(self, decided_at: float) -> float:
        return decided_at - self._scenario.longest_lag - 0.5
