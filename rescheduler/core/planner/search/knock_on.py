"""Estimates of what the scheduler preempts for each victim, for a second try after a search has run out of steps.

The bounds know nothing of preemption. Where most replacements must preempt, they admit set after set that fails for the
sake of one victim. The second try takes each victim to cost what it would cost alone, and skips the sets that then look
too dear. That can be wrong, so it only adds to what the exact search found, and its sets are played in full.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from rescheduler.core.eviction.candidates import Candidate
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.forecast.aftermath import Chance
from rescheduler.core.forecast.arrival import replacement_for
from rescheduler.core.forecast.judge import Forecast, Judge, Proposal
from rescheduler.core.model.pods import Pod
from rescheduler.core.planner.search.fewest import UNLIMITED
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.preemption import could_preempt_at_all
from rescheduler.core.scheduler.profile import shape_of


class KnockOn(NamedTuple):
    """What victims cost beyond themselves."""

    stranded: int
    preempted: int  # UNLIMITED: the scheduler would do harm


class KnockOnEstimates:
    def __init__(self, world: World) -> None:
        self._judge = Judge(Goal(), world)
        self._by_likeness: dict[int, KnockOn] = {}
        self._by_shape: dict[Hashable, tuple[Pod, KnockOn]] = {}  # the pod is kept, as its shape requires

    def of(self, victims: Iterable[Candidate]) -> KnockOn:
        stranded = preempted = 0
        for victim in victims:
            if (alone := self._by_likeness.get(victim.likeness)) is None:
                alone = self._by_likeness[victim.likeness] = self._alone(victim.pod)
            stranded += alone.stranded
            preempted += alone.preempted
        return KnockOn(stranded, preempted)

    def _alone(self, victim: Pod) -> KnockOn:
        cluster = self._judge.world.cluster
        arrival = replacement_for(victim, cluster)
        if arrival.when is When.NEVER or not could_preempt_at_all(arrival.pod, cluster):
            return KnockOn(0, 0)
        if (key := shape_of(arrival.pod)) not in self._by_shape:
            aftermath = Forecast(self._judge, Proposal([victim])).play(Chance())
            preempted = UNLIMITED if aftermath.harm else len(aftermath.preempted)
            self._by_shape[key] = arrival.pod, KnockOn(max(0, aftermath.stranded_count - 1), preempted)
        return self._by_shape[key][1]
