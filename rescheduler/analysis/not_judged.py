"""The pods about which a simulation or a drill says nothing: another scheduler's, and those of a gang."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rescheduler.core.eviction.starting import STARTUP_SECONDS
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import Policy, why_not_judged
from rescheduler.core.model.wording import some_of


class NotJudged(NamedTuple):
    pod: Pod
    reason: str  # a clause about the pod
    is_stuck: bool  # it is critical, and really waits for a node


def not_judged_among(pods: Iterable[Pod], policy: Policy, now: float) -> tuple[NotJudged, ...]:
    """Return those of the pods that are not judged, by name and each once."""
    found = {
        pod.key: NotJudged(pod, reason, policy.is_critical(pod) and waits_in_vain(pod, now))
        for pod in pods
        if (reason := why_not_judged(pod, policy)) and not pod.terminating
    }
    return tuple(found[key] for key in sorted(found))


def waits_in_vain(pod: Pod, now: float) -> bool:
    """True if a real pod is marked unschedulable or has long been pending, since not every scheduler marks its pods."""
    if pod.node or pod.spec.gates or Mark.EXPECTED in pod.marks:
        return False
    return pod.unschedulable_since is not None or now > pod.created + STARTUP_SECONDS


def notes_on(not_judged: Sequence[NotJudged], policy: Policy) -> Iterator[str]:
    """Yield a note for each reason, with the pods that it applies to."""
    by_reason: dict[str, list[Pod]] = {}
    for each in sorted(not_judged, key=lambda each: not each.is_stuck):
        by_reason.setdefault(each.reason, []).append(each.pod)
    for reason, pods in by_reason.items():
        hint = " If that is a profile of kube-scheduler, name it in --scheduler-profiles."
        named = some_of([pod.key for pod in pods])
        yield f"Not judged, since {reason}: {named}.{'' if policy.is_for_kube_scheduler(pods[0]) else hint}"
