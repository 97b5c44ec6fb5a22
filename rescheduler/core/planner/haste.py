"""How much search a critical pod gets while others wait. They come before anything that only helps a victim."""

from dataclasses import replace

from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.plan import Blocker, Plan
from rescheduler.core.plans.steps import STEP_BUDGET, Steps

BURST = 10  # pods that wait. With more there is no search for a chain, which delays each by about 0.1 s
_STEPS = 4_000  # most of a longer search only proves its plan the best


def hurried(goal: Goal, waiting: int) -> tuple[Goal, Steps]:
    """Return the goal and the steps for a pod that has so many others waiting for their first plan."""
    if not waiting:
        return goal, Steps(STEP_BUDGET)
    return replace(goal, wants_a_runner_up=False, chain_limit=0 if waiting > BURST else goal.chain_limit), Steps(_STEPS)


def was_too_hasty(plan: Plan) -> bool:
    """True if a hurried search found no plan, and a full one might."""
    may_need_a_chain = plan.blocker in (Blocker.STATE, Blocker.LIMIT, Blocker.UNSAFE)
    return bool(plan.blocker) and not plan.goal.wants_a_runner_up and (may_need_a_chain or not plan.proven)
