"""A small rescue to put in any state: two victims on node a."""

from dataclasses import replace

from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Outcome, Plan
from rescheduler.core.rescue.hold import hold_for
from rescheduler.core.rescue.machine import begin
from tests.core.build import NOW, critical, pod, workload

POD = critical(2000)
ONE, TWO = Move(pod("web-1", 1000, "a"), "frees 1 CPU", "b"), Move(pod("job-1", 1000, "a"), "frees 1 CPU", None)
SURGED = replace(ONE, surge=workload("web"))


def a_rescue(*, victims=(ONE, TWO), rescue_id="r1", pending=POD, **plan_fields):
    outcome = Outcome.EVICT if victims else Outcome.FITS
    plan = Plan(
        Goal.room_for(pending), outcome, "because", {pending.uid: "a"}, victims, **{"holds": ("a",), **plan_fields}
    )
    return begin(plan, hold_for(rescue_id, plan, Policy(), NOW, surge_timeout=300), "Deployment kube-system/critical")


def with_moves(rescue, **state):
    """Return the rescue with these fields of its execution changed."""
    return replace(rescue, execution=replace(rescue.execution, **state))
