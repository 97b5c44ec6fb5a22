"""Why a pod with state stays although no rule protects it. Only a forecast of its landing shows that."""

from collections.abc import Sequence

from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.eviction.state import must_land
from rescheduler.core.forecast.judge import Forecast, Judge, Proposal
from rescheduler.core.model.pods import Pod


def why_stranded(pod: Pod, judge: Judge, beside: Sequence[Pod] = ()) -> Protection | None:
    """Return why the pod's state keeps it. Those `beside` it are evicted too, and if they have state must land too."""
    if not must_land(pod):
        return None
    others = list(filter(must_land, beside))
    *_, aftermath = Forecast(judge, Proposal([*others, pod])).worsening()
    if not aftermath.stranded:
        return None
    if others:
        return why_stranded(pod, judge) or Protection(
            Rule.STATE, "it has state, and not every such pod would land if it went too"
        )
    return Protection(
        Rule.STATE, f"it has state, and would be stranded: {aftermath.stranded[pod.uid] or 'no other node has room'}"
    )
