"""Puts into words why a plan evicts."""

from collections.abc import Sequence

from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import describe_amount
from rescheduler.core.model.wording import counted
from rescheduler.core.plans.move import Move, Preempted, going_down
from rescheduler.core.scheduler.filters.interface import Refusal


def why_victim(victim: Pod, refusals: list[Refusal]) -> str:
    """Say what evicting this pod achieves: "frees 1 CPU"."""
    freed, cured = [], []
    for refusal in refusals:
        for pod, amount in refusal.demand.freed_by if refusal.demand else ():
            if pod.uid == victim.uid and refusal.resource:
                freed.append(describe_amount(refusal.resource, amount))
            elif pod.uid == victim.uid:
                cured.append(refusal.summary)
    parts = [f"frees {' and '.join(freed)}"] * bool(freed) + [f"in the way: {each}" for each in dict.fromkeys(cured)]
    return "; ".join(parts) or "in the way once the others are gone"


def why_evict(node: str, refusals: list[Refusal], victims: Sequence[Move], preempted: Sequence[Preempted]) -> str:
    """Sum up a plan in one sentence that names no pod."""
    problems = "; ".join(dict.fromkeys(each.detail for each in refusals))
    stranded, surges = sum(each.lands_on is None for each in victims), sum(bool(each.surge) for each in victims)
    if not stranded:
        landing = "its replacement lands" if len(victims) == 1 else "every replacement lands"
    else:
        landing = "its replacement is stranded" if len(victims) == 1 else f"{stranded} stranded"
    spares = f" after starting {counted(surges, 'spare')}" if surges else ""
    top = max(each.pod.spec.priority for each in victims)
    pods = f"{counted(len(victims), 'pod')} of priority {top}{' or lower' * (len(victims) > 1)}"
    further = sum(bool(each.makes_room_for) for each in victims)
    helping = f" ({further} only to make room for another of them)" if further else ""
    cascade = f", and the scheduler then preempts {counted(len(preempted), 'pod')}" if preempted else ""
    down = len(going_down((*victims, *preempted)))
    outage = f"; {counted(down, 'workload')} {'goes' if down == 1 else 'go'} down" if down else ""
    return f"evicting {pods}{helping}{spares} makes it fit on {node} ({problems}); {landing}{cascade}{outage}"
