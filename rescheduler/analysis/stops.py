"""What keeps a pod from a place other than the lack of a safe plan, and what a person can do about it."""

import shlex
from typing import NamedTuple

from rescheduler.analysis.harms import Harms, harms_in
from rescheduler.core.eviction.refusals import Lack
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import CRITICAL_CLASS, Policy
from rescheduler.core.plans.plan import Plan

NO_LEADER, NOT_CREATED = "no_leader", "not_created"


class Advice(NamedTuple):
    """What to do or what happens next, as a clause, with a command if there is one."""

    text: str
    command: str | None = None
    harms: Harms = ()  # of following it


class Stop(NamedTuple):
    cause: str  # a Brake, NO_LEADER or NOT_CREATED; JSON carries it as `blocker`
    reason: str
    advice: Advice
    plan: Plan | None = None  # the one that it holds back

    @property
    def remedy(self) -> Advice:
        """The advice, with the harm of the plan that it would let go ahead."""
        return self.advice._replace(harms=harms_in(self.plan)) if self.plan else self.advice


def kubectl(*words: str) -> str:
    return shlex.join(("kubectl", *words))


def advice_on_lack(lack: Lack, pod: Pod, policy: Policy) -> Advice:
    """Return what to do about a pod like this one, which cannot be created."""
    here = "-n", pod.namespace
    match lack:
        case Lack.QUOTA:
            return Advice(
                "raise the quota, or change the pod's resources to suit it", kubectl(*here, "describe", "resourcequota")
            )
        case Lack.PRIORITY_CLASS:
            return Advice("create that class, or name another in the template", kubectl("get", "priorityclasses"))
        case Lack.REJECTED:
            failed = kubectl(*here, "get", "pods", "-o", "wide", "--field-selector", "status.phase=Failed")
            return Advice("describe one of its failed pods, and mend or cordon that node", failed)
        case Lack.PREDECESSOR:
            return Advice("look at that pod's node and finalizers", kubectl(*here, "get", "pods", "-o", "wide"))
    if lack is Lack.ADMISSION and pod.spec.priority_class == CRITICAL_CLASS and not policy.is_critical(pod):
        return Advice("add the namespace to the controller's --critical-namespaces, or use another class")
    return Advice("read its Events", kubectl(*here, "get", "events", "--field-selector", "reason=FailedCreate"))
