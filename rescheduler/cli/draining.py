"""The steps of a real drain, as the command takes them: forecast, wait out what may pass, ask for room, and move."""

import asyncio
import math
import os
import sys
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from rescheduler.analysis.drain.forecast import DrainForecast, rollouts_in_the_way, with_refusals
from rescheduler.cli import console
from rescheduler.cli.drain_forecasts import Forecaster
from rescheduler.cli.snapshot_input import load_snapshot
from rescheduler.cli.subjects import known_nodes
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.vacate_rules import pods_to_move
from rescheduler.drain.connection import DrainOrder, Progress, ask_admission, refusals
from rescheduler.drain.journal import DrainResult
from rescheduler.drain.run import drain, rollouts_ended, scale_back_leftovers, undo
from rescheduler.drain.scale_up import ScaleUp, ask_for_room, remove_placeholders
from rescheduler.errors import Failure
from rescheduler.kube.lifetime import until_signalled
from rescheduler.schema.settings.common import ConnectionSettings
from rescheduler.schema.settings.drain import DrainSettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.snapshots.snapshot import Snapshot
from rescheduler.telemetry.logs import configure_logs

T = TypeVar("T")


@dataclass
class Emptied:
    """What came of a drain."""

    forecast: DrainForecast  # the last that was made
    scale_up: ScaleUp | None = None
    result: DrainResult | None = None  # None: it did not begin

    @property
    def was_interrupted(self) -> bool:
        return any(each and each.was_interrupted for each in (self.scale_up, self.result))

    @property
    def is_whole(self) -> bool:
        result = self.result
        return result is not None and not (
            result.stopped_because or result.still_raised or result.still_held or self.forecast.blocked
        )


@dataclass
class Draining:
    forecaster: Forecaster
    connection: ConnectionSettings
    installed: ControllerSettings
    controller_namespace: str | None
    snapshot: Snapshot  # the latest
    deadline: float = math.inf  # set once the clock of --timeout has started
    _log: Path | None = None

    @property
    def settings(self) -> DrainSettings:
        return self.forecaster.settings

    def order(self, nodes: Sequence[str], forecast: DrainForecast | None = None) -> DrainOrder:
        moves, waves = (forecast.moves, forecast.waves) if forecast else ((), ())
        given = self.connection, self.settings, self.forecaster.policy, self.snapshot.cluster
        return DrainOrder(*given, nodes, moves, waves, self.controller_namespace, self.deadline)

    def refresh(self) -> None:
        self.snapshot = load_snapshot(None, None, self.connection, self.installed)

    def start_the_clock(self) -> None:
        if self.settings.timeout:
            self.deadline = min(self.deadline, time.monotonic() + self.settings.timeout)

    def forecast(self, nodes: Sequence[str], *, replacing: bool = False, has_asked: bool = False) -> DrainForecast:
        """Return the forecast on the latest snapshot, with whatever the API server will tell."""
        names = known_nodes(nodes, self.snapshot.cluster)
        asked = pods_to_move(self.settings.goal(names), self.snapshot.cluster)
        self.ask_admission(asked)
        forecast = self.forecaster.forecast(self.snapshot, names, replacing=replacing, has_asked=has_asked)
        while self.ask_admission(further := [e.pod for e in forecast.moves if e.makes_room_for and e.pod not in asked]):
            asked += further
            forecast = self.forecaster.forecast(self.snapshot, names, replacing=replacing, has_asked=has_asked)
        if self.settings.dry_run == "server":
            return with_refusals(forecast, asyncio.run(refusals(self.order(names, forecast))))
        return forecast

    def empty(self, nodes: Sequence[str], on_forecast: Callable[[DrainForecast], None]) -> Emptied:
        """Drain the nodes, unless they are blocked. `on_forecast` gets the forecast that it is about to follow."""
        outcome = Emptied(self._settled_forecast(nodes))
        self.start_the_clock()
        asking = self.order(self._going(outcome.forecast), outcome.forecast)
        try:
            if self.settings.scale_up and asking.nodes:
                outcome.scale_up = ScaleUp()
                self.run(ask_for_room(asking, outcome.scale_up, Progress(waiting=tell_of_wait)))
                if outcome.scale_up.has_begun or outcome.forecast.asked_for:
                    self.refresh()
                    outcome.forecast = self.forecast(nodes, has_asked=True)
            has_no_room = outcome.scale_up and outcome.scale_up.stopped_because and not self.settings.skip_blocked
            if (going := self._going(outcome.forecast)) and not (outcome.was_interrupted or has_no_room):
                on_forecast(outcome.forecast)
                outcome.result = self.move(self.order(going, outcome.forecast))
        finally:
            if outcome.scale_up and outcome.scale_up.has_begun:
                self._remove_placeholders(asking)
        return outcome

    def undo(self, order: DrainOrder) -> DrainResult:
        result = DrainResult()
        with self._logging():
            asyncio.run(undo(order, result, Progress(waiting=tell_of_wait)))
        return result

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Return what the work returns. A signal lets it clean up, and raises KeyboardInterrupt unless it copes."""

        async def boxed() -> list[T]:
            return [await work]

        with self._logging():
            if (box := asyncio.run(until_signalled(boxed()))) is None:
                raise KeyboardInterrupt
        return box[0]

    def _going(self, forecast: DrainForecast) -> list[str]:
        may_go = self.settings.skip_blocked or not forecast.blocked
        return [each.node for each in forecast.nodes if may_go and not each.blockers]

    def _settled_forecast(self, nodes: Sequence[str]) -> DrainForecast:
        """Return the forecast, once a killed drain's spares and others' surges no longer stand in its way."""
        forecast, policy = self.forecast(nodes), self.forecaster.policy
        is_any_held = self.snapshot.cluster.nodes.tainted(policy.taint_key)
        if (forecast.blocked or forecast.asked_for or is_any_held) and self._scale_back_leftovers(nodes):
            self.refresh()
            forecast = self.forecast(nodes)
        until, is_passing = time.monotonic() + min(self.settings.surge_timeout, self.settings.timeout or math.inf), True
        while is_passing and (workloads := rollouts_in_the_way(forecast, self.snapshot.cluster, policy)):
            tell_of_wait(f"{', '.join(sorted(each.key for each in workloads))} to finish scaling or rolling out")
            is_passing = self.run(rollouts_ended(self.order(nodes), workloads, until - time.monotonic()))
            self.refresh()
            forecast = self.forecast(nodes)
        return forecast

    def ask_admission(self, pods: Sequence[Pod]) -> bool:
        """Put into the snapshot what the API server says of these pods' replacements. Return whether it was asked."""
        if not (pods and self.settings.ask_admission):
            return False
        risk = "a webhook or a policy may refuse or change a replacement"
        with console.counting("Asking the API server") as count:
            not_asked = asyncio.run(ask_admission(self.connection, pods, self.snapshot.cluster, count))
        for each in not_asked:
            console.warn(f"{risk}, since we did not ask the API server about {each}")
        return True

    def _scale_back_leftovers(self, nodes: Sequence[str]) -> bool:
        result = DrainResult()
        with self._logging():
            had_any = asyncio.run(scale_back_leftovers(self.order(nodes), result, Progress(waiting=tell_of_wait)))
        for each in result.still_raised:
            console.warn(f"an earlier drain left a workload scaled up: {each}; --undo tries again")
        return had_any

    def move(self, order: DrainOrder) -> DrainResult:
        result = DrainResult()
        try:
            with suppress(KeyboardInterrupt), console.counting("Moving pods") as count:
                self.run(drain(order, result, Progress(count, tell_of_wait)))
        except OSError:  # as when Ctrl-C has ended `tee` too. The result still tells how the drain ended
            if not result.drain:
                raise
        return result

    def _remove_placeholders(self, order: DrainOrder) -> None:
        try:
            asyncio.run(remove_placeholders(order))
        except Failure as error:
            console.warn(f"the placeholders are left to expire, or to --undo: {error}")

    @contextmanager
    def _logging(self) -> Iterator[None]:
        """Log to --audit-log, or to standard error. In a terminal, which shows the progress, it goes to a file."""
        self._log = self._log or self.settings.audit_log
        if self._log is None and sys.stderr.isatty():
            state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
            self._log = Path(state, "rescheduler", "drain.log")
            self._log.parent.mkdir(parents=True, exist_ok=True)
            console.notice("audit records", str(self._log))
        file = self._log.open("a", encoding="utf-8") if self._log else None
        configure_logs(file=file)
        try:
            yield
        finally:
            configure_logs()  # nothing may be logged to the file once it is closed
            with suppress(OSError):  # a line that could not be written is still in its buffer
                if file:
                    file.close()


def tell_of_wait(awaited: str) -> None:
    with suppress(OSError):  # whoever read the output may have gone
        console.notice("waiting", f"for {awaited}")
