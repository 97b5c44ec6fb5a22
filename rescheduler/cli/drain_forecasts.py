"""The forecast that a drain's flags ask for. It needs no cluster."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rescheduler.analysis.drain.forecast import DrainForecast, forecast_drain, skipping_the_blocked
from rescheduler.analysis.drain.scale_up import forecast_with_new_nodes
from rescheduler.cli.console import working
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.world import World
from rescheduler.schema.settings.drain import DrainSettings

if TYPE_CHECKING:
    from rescheduler.snapshots.snapshot import Snapshot


@working("Forecasting")
def forecast_by_flags(
    settings: DrainSettings,
    policy: Policy,
    snapshot: "Snapshot",
    nodes: Sequence[str],
    *,
    replacing: bool,
    has_asked: bool = False,
) -> DrainForecast:
    """Return the forecast with --scale-up and --skip-blocked. Once it `has_asked` for nodes, it supposes no more."""
    plain = forecast_with_new_nodes if settings.scale_up and not has_asked else forecast_drain
    forecast = plain(settings.goal(nodes), World(snapshot.cluster, policy, snapshot.now), replacing=replacing)
    if not (forecast.blocked and settings.skip_blocked):
        return forecast
    others = settings.goal(each.node for each in forecast.nodes if not each.blockers)
    again = plain(others, World(snapshot.cluster, policy, snapshot.now), replacing=replacing)
    return skipping_the_blocked(forecast, again)
