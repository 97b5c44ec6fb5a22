"""Goes through the namespaces one at a time, so that only one's history is ever in memory or asked of the server."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rescheduler.core.model.workloads import Autoscaler
from rescheduler.rightsize.coverage import check_coverage
from rescheduler.rightsize.history import read_total_usage, read_usage
from rescheduler.rightsize.inventory import read_inventory
from rescheduler.rightsize.prometheus import Prometheus, QueryFailed
from rescheduler.rightsize.queries import ClusterQueries, NamespaceQueries
from rescheduler.rightsize.reader import Reader
from rescheduler.rightsize.report import Report
from rescheduler.sizing.admission import noting_full_quota, within_limit_ranges
from rescheduler.sizing.advice import SizingGoal, WorkloadAdvice, advise, rank
from rescheduler.sizing.findings import Code, Finding
from rescheduler.sizing.inventory import SIZED, RunningWorkload, Scaling, WorkloadId
from rescheduler.sizing.patches import why_no_patch
from rescheduler.sizing.quota import QuotaAdvice, advise_on_quota
from rescheduler.sizing.rules import estimate
from rescheduler.sizing.usage import Term

_MOST_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True)
class Scope:
    at: int  # the end of the history, in seconds since the epoch
    namespaces: Sequence[str] = ()  # none: all
    labels: Mapping[str, str] = field(default_factory=dict)
    autoscalers: Sequence[Autoscaler] = ()  # from a snapshot, in case Prometheus does not know them


@dataclass
class _Results:
    workloads: list[WorkloadAdvice] = field(default_factory=list)
    quotas: list[QuotaAdvice] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


async def survey(
    prometheus: Prometheus, scope: Scope, goal: SizingGoal, progress: Callable[[int, int], None]
) -> Report:
    """Read the namespaces in scope, and return the advice on their workloads and quotas.

    A namespace that cannot be read is a finding. Several in a row, or all of them, raise `QueryFailed`.
    """
    reader, cluster = Reader(prometheus, scope.at), ClusterQueries(scope.labels)
    results = _Results(findings=await check_coverage(reader, cluster, prometheus.name))
    names = scope.namespaces or [labels.get("namespace", "") for labels, _ in await reader.now(cluster.namespaces())]
    namespaces = sorted(set(names))
    results.findings += _partial("Prometheus's list of metrics and namespaces", reader.warnings)
    failures = 0
    for done, namespace in enumerate(namespaces):
        progress(done, len(namespaces))
        try:
            await _survey_namespace(namespace, Reader(prometheus, scope.at), scope, goal, results)
            failures = 0
        except QueryFailed as error:
            failures += 1
            if failures == min(_MOST_FAILURES_IN_A_ROW, len(namespaces)):
                raise
            results.findings.append(Finding(Code.QUERY_FAILED, f"Namespace {namespace} is left out: {error}."))
    workloads = tuple(sorted(results.workloads, key=rank))
    return Report(scope.at, goal, workloads, tuple(results.quotas), tuple(results.findings))


async def _survey_namespace(namespace: str, reader: Reader, scope: Scope, goal: SizingGoal, results: _Results) -> None:
    queries = NamespaceQueries(namespace, scope.labels)
    inventory = await read_inventory(namespace, reader, queries)
    if not inventory.workloads:
        results.findings += _partial(f"The data of namespace {namespace}", reader.warnings)
        if scope.namespaces:
            results.findings.append(Finding(Code.NO_PODS, f"Prometheus knows of no pod running in {namespace}."))
        return
    reader.expect(sum(len(each.containers) * len(each.pods) for each in inventory.workloads))
    usages = await read_usage(inventory, reader, queries)
    total = await read_total_usage(reader, queries)

    running = _with_autoscalers(inventory.workloads, scope.autoscalers)
    workloads = [within_limit_ranges(advise(each, usages[each.id], goal)) for each in running]
    if reader.warnings:
        results.findings += _partial(f"The data of namespace {namespace}", reader.warnings)
        why = Finding(Code.PARTIAL_REPLY, "its data may be incomplete, so no change is advised")
        results.workloads += [each.withheld(why) for each in workloads]
        return
    results.workloads += map(_noting_no_patch, noting_full_quota(workloads, inventory.quota))
    estimates = {name: {term: estimate(name, total, term) for term in Term} for name in SIZED}
    results.quotas.append(advise_on_quota(namespace, inventory.quota, estimates, workloads, goal))


def _partial(subject: str, warnings: set[str]) -> list[Finding]:
    message = f"{subject} may be incomplete. The server warned: {min(warnings, default='')}"
    return [Finding(Code.PARTIAL_REPLY, message)] if warnings else []


def _with_autoscalers(workloads: list[RunningWorkload], autoscalers: Sequence[Autoscaler]) -> Iterable[RunningWorkload]:
    """Add the autoscalers that only the snapshot knows.

    A snapshot does not say what an autoscaler watches, so each is taken to watch both CPU and memory.
    """
    by_target = {WorkloadId(each.namespace, each.target_kind, each.target_name): each for each in autoscalers}
    unreadable = {each.namespace: each for each in autoscalers if each.unreadable}
    for workload in workloads:
        known = by_target.get(workload.id) or unreadable.get(workload.id.namespace)
        if known and all(each.autoscaler != known.name for each in workload.scalings):
            scalings = tuple(Scaling(known.name, name) for name in SIZED)
            yield replace(workload, scalings=scalings, max_replicas=known.max_replicas or workload.max_replicas)
        else:
            yield workload


def _noting_no_patch(advice: WorkloadAdvice) -> WorkloadAdvice:
    why = why_no_patch(advice.workload.id)
    return advice.noting(Finding(Code.NO_PATCH, why)) if why and advice.has_changes else advice
