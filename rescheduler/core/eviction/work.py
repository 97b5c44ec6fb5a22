"""No work or data is lost without its owner's word: the pods whose eviction would lose some.

A pod that would be made again is not harmless to evict for that. What its owner would not make again is in
`owner_response`.
"""

from collections.abc import Iterator

from rescheduler.core.eviction.allowances import why_not_together
from rescheduler.core.eviction.machines import protection_of_machine
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import job_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.selectors import Selector

# The labels that the members of a group share, each with what the group is.
GROUP_LABELS = {
    "jobset.sigs.k8s.io/jobset-name": "a JobSet",
    "leaderworkerset.sigs.k8s.io/group-key": "a LeaderWorkerSet's group",
    "ray.io/worker-group-replica-name": "a Ray replica of several hosts",
}
RAY_HEAD, RAY_CLUSTER = ("ray.io/node-type", "head"), "ray.io/cluster"


def losses_of(pod: Pod, cluster: Cluster) -> Iterator[Protection]:
    """Yield what protects the pod's work and data. Its owner's word waives all but the budgets of its group."""
    group = _group_of(pod)
    if Mark.MAY_EVICT not in pod.marks:
        yield from _unless_waived(pod, group, cluster)
    if Mark.MACHINE in pod.marks and (protection := protection_of_machine(pod, cluster)):
        yield protection
    if group and (overspent := why_not_together(_members(pod, group[0], cluster), cluster)) and overspent.budget:
        yield Protection(Rule.BUDGET, f"{group[1]}, and for that {overspent.detail}", overspent.budget)


def _unless_waived(pod: Pod, group: tuple[str, str] | None, cluster: Cluster) -> Iterator[Protection]:
    if Mark.GANG in pod.marks:
        yield Protection(Rule.GANG, "it is part of a gang")
    elif group:
        yield Protection(Rule.GROUP, group[1])
    if _would_be_cut_short(pod, cluster):
        yield Protection(Rule.JOB, "its Job has not said that it may be interrupted, and its work would be lost")
    if pod.spec.host_data:
        yield Protection(Rule.HOST_PATH, "it writes to a hostPath, whose data would stay behind")


def _group_of(pod: Pod) -> tuple[str, str] | None:
    """Return the label that the pods which may go down with this one share, and a clause that says why they may."""
    if pod.labels.get(RAY_HEAD[0]) == RAY_HEAD[1]:
        return RAY_CLUSTER, "it is the head of a Ray cluster, whose work could end with it"
    key = next((key for key in GROUP_LABELS if key in pod.labels), None)
    return (key, f"it is part of {GROUP_LABELS[key]}, which could restart whole") if key else None


def _members(pod: Pod, key: str, cluster: Cluster) -> list[Pod]:
    groups = cluster.by_label.matching(Selector.of({key: pod.labels.get(key, "")}))
    return [each for namespace, pods in groups if namespace == pod.namespace for each in pods.values()]


def _would_be_cut_short(pod: Pod, cluster: Cluster) -> bool:
    """True for a Job's pod, unless something says that it expects to be interrupted.

    One that does not loses what it has done so far, and may exit with 0 on SIGTERM, which its Job can take for success.
    """
    job = job_of(pod, cluster)
    return job is not None and not (job.expects_disruption or pod.spec.priority < 0 or Mark.SAFE_TO_EVICT in pod.marks)
