"""Sets of changes that would let a near miss's kept pods be evicted. They are only worth trying: the planner judges."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

from rescheduler.analysis import changes
from rescheduler.analysis.changes import Case, Changes, Lever, supposing
from rescheduler.analysis.mending import mendings
from rescheduler.analysis.obstacles import Kept, Miss, judge_for, why_kept
from rescheduler.analysis.opt_ins import opt_ins
from rescheduler.core.eviction.allowances import budgets_over
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.eviction.state import must_land
from rescheduler.core.index.owners import scalable_owner
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Mark, Pod

_MOST_PASSED_OVER = 2
_WAYS_PAST_PROTECTION = (
    {Lever.SURGE},
    {Lever.MEND},
    {Lever.BUDGET},
    {Lever.UNPROTECT},
    {Lever.OPT_IN},
    {Lever.BUDGET, Lever.UNPROTECT},
    {Lever.BUDGET, Lever.UNPROTECT, Lever.DELETE},
    {Lever.BUDGET, Lever.UNPROTECT, Lever.DELETE, Lever.MEND, Lever.OPT_IN},
)


def routes_past_protection(case: Case, miss: Miss) -> Iterator[Changes]:
    """Yield sets of changes that would let enough of the node's kept pods be evicted.

    Each of `_WAYS_PAST_PROTECTION` is tried from the pod that helps most, and again without the first few.
    """
    if not miss.unmet():  # a pod with state that lands alone may still lose its landing to another victim
        yield tuple(next(opt_ins(pod, case.simulator.world)) for pod in miss.evictable if must_land(pod))
        return
    for levers, passed_over in product(_WAYS_PAST_PROTECTION, range(_MOST_PASSED_OVER + 1)):
        route: Changes = ()
        overdrawn: Counter[Budget] = Counter()
        freed: list[Pod] = []
        unmet = miss.unmet()
        for kept in miss.kept[passed_over:]:
            rest = miss.unmet(frozenset(pod.uid for pod in (*freed, kept.pod)))
            if rest != unmet and (freeing := _freeing(kept, levers, case, [*miss.evictable, *freed])):
                route += freeing[0]
                overdrawn.update(freeing[1])
                freed.append(kept.pod)
                unmet = rest
        if not unmet:
            yield tuple(dict.fromkeys((*route, *(changes.relax_budget(*each) for each in overdrawn.items()))))


def _freeing(kept: Kept, levers: set[Lever], case: Case, going: Sequence[Pod]) -> tuple[Changes, list[Budget]] | None:
    """Return the changes that would let one kept pod go, and any budget that must allow one more for it.

    Return None if these levers cannot free it. `going` are the pods that are evicted with it.
    """
    victim, simulator = kept.pod, case.simulator
    if victim.owner is None:
        deletable = Lever.DELETE in levers and kept.protection.rule is Rule.NO_CONTROLLER
        return ((changes.delete_pod(victim),), []) if deletable and Mark.DO_NOT_EVICT not in victim.marks else None
    lifted = tuple(changes.unprotections(victim, simulator.policy)) if Lever.UNPROTECT in levers else ()
    lifted += mendings(victim, simulator.world) if Lever.MEND in levers else ()
    barred = _why_kept_after(lifted, victim, going, case) if lifted else kept.protection
    if barred and Lever.OPT_IN in levers and (barred.rule is not Rule.BUDGET or must_land(victim)):
        for opt_in in opt_ins(victim, simulator.world):
            barred = _why_kept_after((*lifted, opt_in), victim, going, case)
            if barred is None or barred.rule is Rule.BUDGET:
                lifted += (opt_in,)
                break
    if barred is None:
        return lifted, []
    if barred.rule is not Rule.BUDGET or barred.budget is None or not changes.may_be_changed(barred.budget):
        return None
    if Lever.SURGE in levers:
        workload = scalable_owner(victim, simulator.cluster)
        return (tuple(changes.surge_for(workload, simulator.policy)), []) if workload else None
    budget = simulator.cluster.all(Budget)[barred.budget.key]  # as it is now, before any pod is mended
    stretchable = not budget.stale and len(budgets_over(victim, simulator.cluster)) == 1
    return (lifted, [budget]) if Lever.BUDGET in levers and stretchable else None


def _why_kept_after(supposed: Changes, victim: Pod, going: Sequence[Pod], case: Case) -> Protection | None:
    with supposing(case, supposed) as changed:
        pods = changed.simulator.cluster.pods
        siblings = [pods[each.uid] for each in going if each.owner == victim.owner]
        return why_kept(pods[victim.uid], siblings, judge_for(*changed))
