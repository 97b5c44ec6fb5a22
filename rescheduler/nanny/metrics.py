"""The nanny's metrics, with its outcomes counted under addon-resizer's names as well."""

from collections import Counter as Tally
from collections.abc import Iterator
from enum import StrEnum

from prometheus_client import CollectorRegistry, Gauge, Metric
from prometheus_client.core import CounterMetricFamily, UnknownMetricFamily
from prometheus_client.registry import Collector


class ResizeOutcome(StrEnum):
    UNCHANGED = "unchanged"
    POSTPONED = "postponed"
    RESIZED = "resized"
    WOULD_RESIZE = "would_resize"
    REFUSED = "refused"
    FAILED = "failed"


_ORIGINAL_OUTCOMES = {
    ResizeOutcome.UNCHANGED: "resources_within_limits",
    ResizeOutcome.POSTPONED: "scale_up_down_delay",
    ResizeOutcome.RESIZED: "updated_resources",
    ResizeOutcome.FAILED: "error_updating_deployment",
}


class Metrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._decisions: Tally[ResizeOutcome] = Tally()
        self.cluster_size = Gauge("rescheduler_nanny_cluster_size", "Nodes or containers counted.", registry=registry)
        self._refused = Gauge(
            "rescheduler_nanny_growth_refused", "1 while the wanted size would have no place.", registry=registry
        )
        registry.register(self)

    def count(self, outcome: ResizeOutcome) -> None:
        self._decisions[outcome] += 1
        if outcome is not ResizeOutcome.FAILED:
            self._refused.set(outcome is ResizeOutcome.REFUSED)

    def collect(self) -> Iterator[Metric]:
        ours = CounterMetricFamily(
            "rescheduler_nanny_decisions", "Looks at the add-on, by outcome.", labels=["outcome"]
        )
        for outcome in ResizeOutcome:
            ours.add_metric([outcome], self._decisions[outcome])
        # Untyped, because the library would add _total to a counter's name.
        original = UnknownMetricFamily(
            "addon_resizer_execution_outcome", "The same, under addon-resizer's names.", labels=["outcome"]
        )
        for outcome, name in _ORIGINAL_OUTCOMES.items():
            original.add_metric([name], self._decisions[outcome])
        yield from (ours, original)
