"""The forecast that a drain's flags ask for. It needs no cluster."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rescheduler.analysis.drain.forecast import DrainForecast, forecast_drain, skipping_the_blocked
from rescheduler.analysis.drain.scale_up import forecast_with_new_nodes
from rescheduler.cli.console import working
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.world import World
from rescheduler.schema.settings.drain import DrainSettings

if TYPE_CHECKING:
    from rescheduler.snapshots.snapshot import Snapshot


class Forecaster(NamedTuple):
    settings: DrainSettings
    policy: Policy

    @working("Forecasting")
    def forecast(
        self, snapshot: "Snapshot", nodes: Sequence[str], *, replacing: bool, has_asked: bool = False
    ) -> DrainForecast:
        """Once it `has_asked` an autoscaler, only the nodes that are there count."""
        goal = self.settings.goal(nodes)
        plain = forecast_with_new_nodes if self.settings.scale_up and not has_asked else forecast_drain
        forecast = plain(goal, World(snapshot.cluster, self.policy, snapshot.now), replacing=replacing)
        if not (forecast.blocked and self.settings.skip_blocked):
            return forecast
        others = self.settings.goal(each.node for each in forecast.nodes if not each.blockers)
        again = plain(others, World(snapshot.cluster, self.policy, snapshot.now), replacing=replacing)
        return skipping_the_blocked(forecast, again)
