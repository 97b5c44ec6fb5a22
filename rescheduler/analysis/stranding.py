"""Why a pod with state stays although no rule protects it. Only a forecast of its landing shows that."""

from collections.abc import Sequence
from typing import NamedTuple

from rescheduler.core.eviction.rules import Protection
from rescheduler.core.eviction.state import must_land
from rescheduler.core.forecast.judge import Forecast, Judge, Proposal
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.plan import Blocker


class Stranding(NamedTuple):
    """It reads like a `Protection`, so that it can be shown as one."""

    detail: str
    rule: str = Blocker.STATE
    budget: None = None


WhyKept = Protection | Stranding


def why_stranded(pod: Pod, judge: Judge, beside: Sequence[Pod] = ()) -> Stranding | None:
    """Return why the pod's state keeps it. Those `beside` it are evicted too, and if they have state must land too."""
    if not must_land(pod):
        return None
    others = list(filter(must_land, beside))
    *_, aftermath = Forecast(judge, Proposal([*others, pod])).worsening()
    if not aftermath.stranded:
        return None
    if others:
        return why_stranded(pod, judge) or Stranding("it has state, and not every such pod would land if it went too")
    return Stranding(f"it has state, and would be stranded: {aftermath.stranded[pod.uid] or 'no other node has room'}")
