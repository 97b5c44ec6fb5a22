"""The steps of a real drain, as the command takes them: forecast, wait out what may pass, ask for room, and move."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rescheduler.analysis.drain.forecast import DrainForecast, rollouts_in_the_way, with_refusals
from rescheduler.cli import console
from rescheduler.cli.drain_forecasts import forecast_by_flags
from rescheduler.cli.moving import Mover, tell_of_wait
from rescheduler.cli.subjects import known_nodes
from rescheduler.core.planner.vacate_rules import pods_to_move
from rescheduler.drain.dry_runs import refusals
from rescheduler.drain.journal import DrainResult
from rescheduler.drain.order import DrainOrder, Progress
from rescheduler.drain.run import rollouts_ended, scale_back_leftovers
from rescheduler.drain.scale_up import ScaleUp, ask_for_room, remove_placeholders
from rescheduler.errors import Failure
from rescheduler.schema.settings.drain import DrainSettings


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
    def succeeded(self) -> bool:
        result = self.result
        return result is not None and result.is_tidy and not (result.stopped_because or self.forecast.blocked)


class Draining(Mover):
    settings: DrainSettings

    def order(self, nodes: Sequence[str], forecast: DrainForecast | None = None) -> DrainOrder:
        moves, waves = (forecast.moves, forecast.waves) if forecast else ((), ())
        given = self.connection, self.settings, self.policy, self.snapshot.cluster
        return DrainOrder(*given, nodes, moves, waves, self.controller_namespace, self.deadline)

    def forecast(self, nodes: Sequence[str], *, replacing: bool = False, has_asked: bool = False) -> DrainForecast:
        """Return the forecast on the latest snapshot, with whatever the API server will tell."""
        names = known_nodes(nodes, self.snapshot.cluster)
        asked = pods_to_move(self.settings.goal(names), self.snapshot.cluster)
        self.ask_admission(asked)
        while True:  # --rearrange moves pods of other nodes too, and an answer about those can change the forecast
            forecast = forecast_by_flags(
                self.settings, self.policy, self.snapshot, names, replacing=replacing, has_asked=has_asked
            )
            further = [move.pod for move in forecast.moves if move.makes_room_for and move.pod not in asked]
            if not self.ask_admission(further):
                break
            asked += further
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

    def _going(self, forecast: DrainForecast) -> list[str]:
        """Return the nodes to drain: none if one is blocked, unless --skip-blocked is given."""
        may_go = self.settings.skip_blocked or not forecast.blocked
        return [each.node for each in forecast.nodes if may_go and not each.blockers]

    def _settled_forecast(self, nodes: Sequence[str]) -> DrainForecast:
        """Return the forecast, once a killed drain's spares and others' surges no longer stand in its way."""
        forecast = self.forecast(nodes)
        is_any_held = self.snapshot.cluster.nodes.tainted(self.policy.taint_key)
        if (forecast.blocked or forecast.asked_for or is_any_held) and self._scale_back_leftovers(nodes):
            self.refresh()
            forecast = self.forecast(nodes)
        until, is_passing = time.monotonic() + min(self.settings.surge_timeout, self.settings.timeout or math.inf), True
        while is_passing and (workloads := rollouts_in_the_way(forecast, self.snapshot.cluster, self.policy)):
            tell_of_wait(f"{', '.join(sorted(each.key for each in workloads))} to finish scaling or rolling out")
            is_passing = self.run(rollouts_ended(self.order(nodes), workloads, until - time.monotonic()))
            self.refresh()
            forecast = self.forecast(nodes)
        return forecast

    def _scale_back_leftovers(self, nodes: Sequence[str]) -> bool:
        result = DrainResult()
        with self.logging():
            had_any = asyncio.run(scale_back_leftovers(self.order(nodes), result, Progress(waiting=tell_of_wait)))
        for each in result.still_raised:
            console.warn(f"an earlier drain left a workload scaled up: {each}; --undo tries again")
        return had_any

    def _remove_placeholders(self, order: DrainOrder) -> None:
        try:
            asyncio.run(remove_placeholders(order))
        except Failure as error:
            console.warn(f"the placeholders are left to expire, or to --undo: {error}")
