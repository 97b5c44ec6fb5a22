"""What a manifest's quotas start with, and what is doubtful about its budgets and autoscalers."""

from collections.abc import Iterator, Sequence

from rescheduler.core.eviction.quotas import charged
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import workload_name
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.wording import counted
from rescheduler.core.model.workloads import Autoscaler, Quota, Workload


def with_usage(quota: Quota, cluster: Cluster) -> Quota:
    """Return a new quota with the pods that exist counted against it."""
    for pod in (each for each in cluster.pods.values() if each.namespace == quota.namespace):
        quota = charged(quota, pod.spec, 1)
    return quota


def doubts_about_budget(budget: Budget, added: Sequence[Pod], cluster: Cluster) -> Iterator[str]:
    """Yield a warning if the budget would let none of its pods be evicted, even once they are all Ready."""
    applied = {workload_name(pod, cluster) for pod in added}
    present = (pod for pod in cluster.pods.values() if pod.namespace == budget.namespace and not pod.terminating)
    staying = (pod for pod in present if workload_name(pod, cluster) not in applied)
    pods = [pod for pod in (*staying, *added) if budget.key in (each.key for each in cluster.budgets_of(pod))]
    others = {each.key for pod in pods for each in cluster.budgets_of(pod)} - {budget.key}
    consequence = "so no rescue or drain can move those pods"
    if not pods:
        yield f"the budget {budget.key} selects no pod"
    elif not budget.counting(len(pods), len(pods)).allowed:
        yield f"the budget {budget.key} allows no disruption even with {counted(len(pods), 'pod')} Ready, {consequence}"
    elif others:
        yield f"the budgets {budget.key} and {min(others)} select the same pods, {consequence}"


def doubts_about_autoscaler(autoscaler: Autoscaler, cluster: Cluster) -> Iterator[str]:
    """Yield a warning if the autoscaler would at once make more pods than are tried."""
    key = f"{autoscaler.target_kind} {autoscaler.namespace}/{autoscaler.target_name}"
    counts = [each.replicas for each in cluster.all(Workload).values() if each.key == key and each.replicas]
    if counts and counts[-1] < autoscaler.min_replicas:
        yield (
            f"the autoscaler {autoscaler.name} is passed over, and would raise {key} to {autoscaler.min_replicas} "
            "replicas; to try those, set `replicas`"
        )
