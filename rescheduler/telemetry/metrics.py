"""The controller's metrics. Labels are bounded, and every series starts at zero, so `increase` misses nothing."""

from collections import Counter as Tally
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, disable_created_metrics
from prometheus_client.core import Metric, UnknownMetricFamily
from prometheus_client.registry import Collector

from rescheduler import __version__
from rescheduler.core.eviction.refusals import Lack
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.plans.plan import Blocker, Outcome
from rescheduler.core.rescue.brakes import Brake
from rescheduler.core.rescue.ledger import Share
from rescheduler.core.rescue.machine import Ending
from rescheduler.core.rescue.preemptions import PreemptedFor
from rescheduler.core.rescue.waits import WaitsFor

BLOCKED_REASONS = (*Blocker, *Brake)
_MOST_APPS = 100


class OriginalMetrics(Collector):
    """The old rescheduler's two counters, under their original names, one of which is misspelt.

    They are untyped, because a counter's name must end in _total.
    """

    def __init__(self) -> None:
        self.deleted = 0
        self._stuck: Tally[str] = Tally()

    def count_stuck(self, app: str) -> None:
        """Count a stuck critical pod under its `k8s_app` label, or under "other" once there are too many labels."""
        self._stuck[app if app in self._stuck or len(self._stuck) < _MOST_APPS else "other"] += 1

    def collect(self) -> Iterator[Metric]:
        stuck = UnknownMetricFamily(
            "rescheduler_unschedulable_ciritical_pods_count", "Critical pods found stuck.", labels=["k8s_app"]
        )
        for app, count in (self._stuck or {"unknown": 0}).items():
            stuck.add_metric([app], count)
        yield stuck
        yield UnknownMetricFamily("rescheduler_deleted_pods_count", "Pods evicted.", value=self.deleted)


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry
        gauge, counter = self._gauge, self._counter
        self.pending = gauge("critical_pods_pending", "Critical pods that the scheduler has marked unschedulable.")
        self.oldest_pending = gauge("oldest_pending_age_seconds", "How long the oldest of them has been stuck.")
        self.blocked = gauge("critical_pods_blocked", "Stuck pods that get no rescue.", "reason", BLOCKED_REASONS)
        self.waiting = gauge("critical_pods_waiting", "Stuck pods whose rescue has yet to begin.", "reason", WaitsFor)
        self.daemons_missing = gauge(
            "daemon_pods_missing", "DaemonSet pods that we keep off their nodes.", "cause", ("hold", "cap")
        )
        self.cannot_create = gauge(
            "critical_pods_not_created", "Pods that critical workloads want, and have not made.", "reason", Lack
        )
        self.stranded_now = gauge("victims_stranded", "Victims of rescues that now have no replacement that runs.")
        self.plans = counter("plans", "New decisions, in a dry run too.", "outcome", Outcome)
        self.rescues = counter("rescues", "Rescues that have ended.", "outcome", Ending)
        self.links = counter("chain_links", "Links of chains that have ended.", "outcome", Ending)
        self.evictions = counter("evictions", "Evictions sent, dry runs apart.", "result", EvictionResult)
        self.stranded = counter("stranded_victims", "Victims whose replacement found no node, or was not made.")
        self.preempted = counter(
            "preempted_pods", "Pods that kube-scheduler preempted, by for whom.", "cause", PreemptedFor
        )
        self.rejected = counter("rejected_pods", "Rescued pods that their kubelet refused.")
        self.predictions = counter(
            "landing_predictions", "Forecasts that a victim lands or is stranded.", "result", ("right", "wrong")
        )
        self.unreadable = counter("unreadable_objects", "Updates of objects that could not be parsed.")
        self.planning = self._histogram(
            "planning_duration_seconds", "Time to plan for one pod.", (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
        )
        self.time_to_place = self._histogram(
            "time_to_place_seconds", "From a rescued pod being stuck to bound.", (1, 2.5, 5, 15, 30, 60, 120, 300, 900)
        )
        self.holds = gauge("holds_active", "Nodes that carry a hold.")
        self.hardened = counter("hardened_holds", "Soft holds that had to be made hard.")
        self.oldest_hold = gauge("oldest_hold_age_seconds", "The age of the oldest hold.")
        self.overdue_holds = gauge("holds_overdue", "Holds that are past their deadline, or cannot be read.")
        self.overdue_surges = gauge("surges_overdue", "Workloads that should have been scaled back by now.")
        self.cap_left = gauge("eviction_cap_remaining", "Evictions left under the hourly cap.", "share", Share)
        self.paused = gauge("paused", "1 while the pause switch is on.")
        self.ledger_readable = gauge("ledger_readable", "0 while the ledger cannot be read, which stops all evictions.")
        self.staleness = gauge("watch_staleness_seconds", "Time since a watch was known to be current.", "resource")
        self.leader = gauge("leader", "1 on the replica that acts.")
        self.dry_run = gauge("dry_run", "1 in a dry run.")
        self.original = OriginalMetrics()
        registry.register(self.original)
        Info("rescheduler_build", "The release that is running.", registry=registry).info({"version": __version__})

    def _gauge(self, name: str, meaning: str, label: str = "", values: Iterable[str] = ()) -> Gauge:
        gauge = Gauge(f"rescheduler_{name}", meaning, [label] if label else [], registry=self._registry)
        for value in values:
            gauge.labels(value)
        return gauge

    def _counter(self, name: str, meaning: str, label: str = "", values: Iterable[str] = ()) -> Counter:
        counter = Counter(f"rescheduler_{name}", meaning, [label] if label else [], registry=self._registry)
        for value in values:
            counter.labels(value)
        return counter

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(f"rescheduler_{name}", meaning, buckets=buckets, registry=self._registry)
