"""Which pods would lose work or data if they were evicted, and so stay unless their owner allows it.

This holds even for a pod that is made again. Those that would not be are in `owner_response`.
"""

from collections.abc import Iterator

from rescheduler.core.eviction.allowances import why_not_together
from rescheduler.core.eviction.groups import is_a_ray_head, lost_with
from rescheduler.core.eviction.machines import protection_of_machine
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import job_of
from rescheduler.core.model.pods import Mark, Pod


def losses_of(pod: Pod, cluster: Cluster) -> Iterator[Protection]:
    """Yield what protects the pod's work and data. Its owner's word waives all but the budgets of its group."""
    group = _why_others_go_too(pod)
    if Mark.MAY_EVICT not in pod.marks:
        yield from _unless_waived(pod, group, cluster)
    if Mark.MACHINE in pod.marks and (protection := protection_of_machine(pod, cluster)):
        yield protection
    if group and (overspent := why_not_together([pod, *lost_with([pod], cluster)], cluster)) and overspent.budget:
        yield Protection(Rule.BUDGET, f"{group}, and for that {overspent.detail}", overspent.budget)


def _unless_waived(pod: Pod, group: str | None, cluster: Cluster) -> Iterator[Protection]:
    if Mark.GANG in pod.marks:
        yield Protection(Rule.GANG, "it is part of a gang")
    elif group:
        yield Protection(Rule.GROUP, group)
    if _would_be_cut_short(pod, cluster):
        yield Protection(Rule.JOB, "its Job has not said that it may be interrupted, and its work would be lost")
    if pod.spec.host_data:
        yield Protection(Rule.HOST_PATH, "it writes to a hostPath, whose data would stay behind")


def _why_others_go_too(pod: Pod) -> str | None:
    if is_a_ray_head(pod):
        return "it is the head of a Ray cluster, whose work could end with it"
    return f"it is part of {pod.group.kind}, which could restart whole" if pod.group else None


def _would_be_cut_short(pod: Pod, cluster: Cluster) -> bool:
    """True for a Job's pod, unless something says that it expects to be interrupted.

    One that does not loses what it has done so far, and may exit with 0 on SIGTERM, which its Job can take for success.
    """
    job = job_of(pod, cluster)
    return job is not None and not (job.expects_disruption or pod.spec.priority < 0 or Mark.SAFE_TO_EVICT in pod.marks)
