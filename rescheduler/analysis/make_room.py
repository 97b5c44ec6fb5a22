"""What `make-room` would do for some pending pods, and when it is worth offering."""

import math
import shlex
from collections.abc import Iterable
from dataclasses import replace

from rescheduler.analysis.changes import Case, Change, Lever
from rescheduler.analysis.remedies import Remedy
from rescheduler.analysis.simulator import Simulator, Step
from rescheduler.core.forecast.recovery import recover
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import Policy, queue_order
from rescheduler.core.model.wording import counted
from rescheduler.core.plans.goal import Goal

_DEFAULT_TERMS = Goal(chain_limit=math.inf, is_commanded=True)


def forecast_room(pods: Iterable[Pod], simulator: Simulator) -> list[Step]:
    """Return each pod's plan, once the pods that the earlier plans moved are Ready. The cluster is left as it was."""
    steps, blocked = list[Step](), dict[object, Step]()
    with simulator.trial():
        for pod in sorted(pods, key=queue_order):
            if any(pod.uid in each.plan.targets for each in steps):  # with its group
                continue
            if like := blocked.get((pod.owner, pod.spec, pod.group)):
                steps.append(replace(like, plan=replace(like.plan, goal=like.plan.goal.placing(pod))))
                continue
            steps.append(step := simulator.after(steps).place(pod))
            if step.blocked:
                blocked[pod.owner, pod.spec, pod.group] = step
            else:
                recover(step.plan, simulator.world)
    return steps


def offer_for(pod: Pod, simulator: Simulator, search_steps: int, subject: str | None = None) -> Remedy | None:
    """Return `make-room` as a remedy for an ordinary pod, if it would place that with no flags.

    `subject` is what to give the command, if not the pod's own name.
    """
    if simulator.goal_for(pod) or Mark.EXPECTED in pod.marks:
        return None
    policy = replace(simulator.policy, surge=False, surges_all=False, max_victims=Policy().max_victims)
    command = simulator.for_make_room(_DEFAULT_TERMS, policy)
    if not (plan := command.plan(pod, search_steps=search_steps)).moves:
        return None
    text = f"make room for it, which moves {counted(len(plan.moves), 'pod')} and strands none"
    line = shlex.join(("rescheduler", "make-room", subject or pod.key))
    return Remedy((Change(Lever.MAKE_ROOM, text, lambda case: Case(case.pod, command), line),), plan)
