"""Every PromQL query that is sent.

Each takes the maximum over series that differ only in who scraped them, so a duplicate is never counted twice.
Use is joined to its pod's owner on the server: a reply then holds a series for each ReplicaSet, not for each pod.
Every selector names one metric, because Google's managed Prometheus refuses a regular expression on `__name__`.
"""

import json
from collections.abc import Callable, Iterable, Mapping

from rescheduler.sizing.usage import INTERVAL, Term

CPU_USED = "container_cpu_usage_seconds_total"
CPU_THROTTLED = "container_cpu_cfs_throttled_seconds_total"
WORKING_SET = "container_memory_working_set_bytes"
RESIDENT_SET = "container_memory_rss"
POD_OWNER = "kube_pod_owner"
POD_PHASE = "kube_pod_status_phase"
POD_CREATED = "kube_pod_created"
REPLICA_SET_OWNER = "kube_replicaset_owner"
REQUESTS = "kube_pod_container_resource_requests"
LIMITS = "kube_pod_container_resource_limits"
RESTARTS = "kube_pod_container_status_restarts_total"
AUTOSCALER = "kube_horizontalpodautoscaler_info"
AUTOSCALER_METRIC = "kube_horizontalpodautoscaler_spec_target_metric"
AUTOSCALER_MAXIMUM = "kube_horizontalpodautoscaler_spec_max_replicas"
LIMIT_RANGE = "kube_limitrange"
GPU_BUSY = "DCGM_FI_DEV_GPU_UTIL"
GPU_MEMORY = "DCGM_FI_DEV_FB_USED"

METRIC_LABEL = "metric"  # in the reply to a query on several metrics, it says which one a series is from

SUBQUERY_STEP = 150  # seconds: half of the rate's window, so that every burst is seen whole or nearly so
_RATE = "[5m]"
_EACH = f"[{INTERVAL}s]"
_EACH_IN_STEPS = f"[{INTERVAL}s:{SUBQUERY_STEP}s]"
_EACH_AND_BEFORE = f"[{INTERVAL + 300}s]"
_REAL_CONTAINER = ('container!=""', 'container!="POD"', 'pod!=""')
_OOM = 'reason="OOMKilled"'
_CONTROLLER = 'owner_is_controller="true"'


def quoted(value: str) -> str:
    """Return the value as a PromQL string.

    JSON's escapes are all valid PromQL, except the surrogate pairs that it would use to stay in ASCII.
    """
    return json.dumps(value.encode(errors="replace").decode(), ensure_ascii=False)


def _selector(metric: str, labels: Mapping[str, str], *matchers: str) -> str:
    exact = [f"{name}={quoted(value)}" for name, value in labels.items()]
    return f"{metric}{{{','.join((*exact, *matchers))}}}"


def _container_metrics(*endings: str) -> list[str]:
    """Return the names of these kube-state-metrics series, for both ordinary and init containers."""
    return [f"kube_pod_{kind}_{ending}" for kind in ("container", "init_container") for ending in endings]


def _copy_label(query: str, source: str, target: str) -> str:
    return f'label_replace({query}, "{target}", "$1", "{source}", "(.*)")'


def _set_label(query: str, name: str, value: str) -> str:
    return f'label_replace({query}, "{name}", "{value}", "", "")'


def _union(metrics: Iterable[str], query: Callable[[str], str]) -> str:
    """Join one query for each metric. Each is marked with `METRIC_LABEL`, or `or` would drop series that look alike."""
    return " or ".join(_set_label(query(metric), METRIC_LABEL, metric) for metric in metrics)


class ClusterQueries:
    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = labels

    def metrics_present(self, names: list[str]) -> str:
        return _union(names, lambda metric: f"count by (cluster) ({_selector(metric, self._labels)})")

    def namespaces(self) -> str:
        return f"count by (namespace) ({_selector(POD_OWNER, self._labels)})"

    def duplicates(self) -> str:
        def doubled(metric: str) -> str:
            series = _selector(metric, self._labels, 'pod!=""')
            return f"count(count by (namespace, pod, uid, owner_kind, owner_name, container, id) ({series}) > 1)"

        return _union((POD_OWNER, WORKING_SET), doubled)


class NamespaceQueries:
    def __init__(self, namespace: str, labels: Mapping[str, str]) -> None:
        self._namespace, self._labels = namespace, labels

    # What there is now

    def pod_owners(self) -> str:
        return self._owners(None)

    def owners_of_owners(self) -> str:
        """Query the owners of ReplicaSets and Jobs.

        It covers the whole history: an old ReplicaSet or Job is gone by now, but its pods' use still counts.
        """

        def owners(metric: str) -> str:
            ever = f"max_over_time({self._series(metric, _CONTROLLER)}[{Term.LONG.days}d])"
            return f"max by (replicaset, job_name, owner_kind, owner_name) ({ever})"

        return _union((REPLICA_SET_OWNER, "kube_job_owner"), owners)

    def unfinished_pods(self) -> str:
        phases = self._series(POD_PHASE, 'phase=~"Pending|Running"')
        return f"max by (pod) ({phases}) == 1"

    def pod_births(self) -> str:
        return f"max by (pod) ({self._series(POD_CREATED)})"

    def containers(self) -> str:
        resources = 'resource=~"|cpu|memory|nvidia_com_gpu"'
        return _union(
            _container_metrics("info", "resource_requests", "resource_limits"),
            lambda metric: f"max by (pod, container, resource, restart_policy) ({self._series(metric, resources)})",
        )

    def autoscalers(self) -> str:
        kept = "horizontalpodautoscaler, scaletargetref_kind, scaletargetref_name, metric_name, container"
        metrics = AUTOSCALER, AUTOSCALER_METRIC, AUTOSCALER_MAXIMUM
        return _union(metrics, lambda metric: f"max by ({kept}) ({self._series(metric)})")

    def quotas_and_limit_ranges(self) -> str:
        """Query the tightest of each kind of bound. Only a LimitRange's series have a `constraint`."""
        hard = self._series("kube_resourcequota", 'type="hard"')
        floors = self._series(LIMIT_RANGE, 'constraint="min"')
        ceilings = self._series(LIMIT_RANGE, 'constraint=~"max|maxLimitRequestRatio"')
        kept = "resource, type, constraint"
        return f"min by (resource) ({hard}) or max by ({kept}) ({floors}) or min by ({kept}) ({ceilings})"

    # One figure an interval for each owner's containers

    def cpu(self, metric: str) -> str:
        return self._by_owner(f"max_over_time(rate({self._usage(metric)}{_RATE}){_EACH_IN_STEPS})")

    def memory(self) -> str:
        return self._by_owner(f"max_over_time({self._usage(WORKING_SET)}{_EACH})")

    def spike(self) -> str:
        """Query how far memory moved within each interval: its highest less its lowest."""
        ranges = (f"{self._usage(metric)}{_EACH}" for metric in (WORKING_SET, RESIDENT_SET))
        working, resident = (f"(max_over_time({each}) - min_over_time({each}))" for each in ranges)
        return self._by_owner(f"{working} or {_set_label(resident, 'measure', 'resident')}")

    def killed_at(self) -> str:
        """Query the memory limit in each interval with an OOM kill, or 0 if no limit is on record.

        A container's last termination reason stays for as long as its pod lives, so it counts only when it is new or
        the container restarted.
        """

        def highest(ending: str, *matchers: str, function: str = "max_over_time", window: str = _EACH) -> str:
            def of(metric: str) -> str:
                return f"max by (pod, container) ({function}({self._series(metric, *matchers)}{window}))"

            return f"max by (pod, container) ({_union(_container_metrics(ending), of)})"

        last = highest("status_last_terminated_reason", _OOM)
        earlier = highest("status_last_terminated_reason", _OOM, window=f"{_EACH} offset {INTERVAL}s")
        restarts = highest("status_restarts_total", function="changes", window=_EACH_AND_BEFORE)
        for_good = highest("status_terminated_reason", _OOM)
        killed = f"(({last} == 1 and {restarts} > 0) or ({last} == 1 unless {earlier} == 1) or {for_good} == 1)"
        limit = highest("resource_limits", 'resource="memory"')
        return self._by_owner(f"{killed} * {limit} or {killed} * 0")

    def gpu(self, metric: str) -> str:
        """Query the peak of a DCGM metric in each interval.

        Unless the scrape honours the exporter's labels, `pod` is the exporter's own, and the GPU's user is
        `exported_pod`.
        """
        honoured = self._series(metric, 'exported_namespace=""')
        exported = _selector(metric, {**self._labels, "exported_namespace": self._namespace})
        renamed = f"max_over_time({exported}{_EACH})"
        for label in ("pod", "container"):
            renamed = _copy_label(renamed, f"exported_{label}", label)
        return self._by_owner(f"max_over_time({honoured}{_EACH}) or {renamed}", "container, modelName")

    # One figure an interval for the namespace

    def total_cpu(self, metric: str) -> str:
        return f"max_over_time(sum(max by (pod, container) (rate({self._usage(metric)}{_RATE}))){_EACH_IN_STEPS})"

    def total_memory(self, extreme: str) -> str:
        return f"{extreme}_over_time(sum(max by (pod, container) ({self._usage(WORKING_SET)})){_EACH_IN_STEPS})"

    def _series(self, metric: str, *matchers: str) -> str:
        return _selector(metric, {**self._labels, "namespace": self._namespace}, *matchers)

    def _usage(self, metric: str) -> str:
        return self._series(metric, *_REAL_CONTAINER)

    def _by_owner(self, query: str, kept: str = "container") -> str:
        """Join a query by pod to the pods' owners, keeping the highest value for each owner."""
        owners = self._owners(_EACH_AND_BEFORE)
        joined = f"max by (pod, {kept}) ({query}) * on (pod) group_left (owner_kind, owner_name) ({owners})"
        return f"max by (owner_kind, owner_name, {kept}) ({joined})"

    def _owners(self, window: str | None) -> str:
        """Query each pod's owner: exactly one series a pod, or a join would fail. A bare or static pod owns itself."""

        def seen(*matchers: str) -> str:
            series = self._series(POD_OWNER, *matchers)
            return f"max_over_time({series}{window})" if window else series

        controlled = seen(_CONTROLLER, 'owner_kind!="Node"')
        itself = _copy_label(_set_label(f"max by (pod) ({seen()})", "owner_kind", "Pod"), "pod", "owner_name")
        return f"topk by (pod) (1, max by (pod, owner_kind, owner_name) ({controlled})) or on (pod) {itself}"
