"""What a plan is to achieve, and what it may cost."""

import math
from dataclasses import dataclass, replace

from rescheduler.core.eviction.state import must_land
from rescheduler.core.model.pods import SYSTEM_PRIORITY, Pod
from rescheduler.core.model.policy import Policy, Prefer
from rescheduler.core.model.selectors import EVERYTHING, Selector


@dataclass(frozen=True, slots=True)
class Goal:
    """The goal of a rescue or of `make-room` has a pod or a group to place. A drain's has only nodes to vacate."""

    place: tuple[Pod, ...] = ()  # pods that need room: all of them get it, or none
    vacate: tuple[str, ...] = ()  # nodes to empty
    ceiling: int | None = None  # the highest priority that a victim may have. None: any
    overridden: frozenset[str] = frozenset()  # rules, by --override or by one of kubectl's flags
    refused: frozenset[str] = frozenset()  # UIDs of the pods whose eviction a command has found to be refused
    max_stranded: int | None = 0  # None: any number
    chain_limit: float = 0  # the most pods that a plan with a chain may move, besides --max-victims
    wants_a_runner_up: bool = True  # False: others are waiting, and it would only be reported
    chained_to: Pod | None = None  # of a link: the pod for which the one to place has been evicted
    is_commanded: bool = False  # by a person. kubectl's rules apply, nobody is in a hurry, and state may be stranded
    pod_selector: Selector = EVERYTHING  # of the pods on the nodes to vacate, those that must move
    max_parallel: int | None = None  # of the nodes to vacate, how many may be losing pods at once
    waits_for_any_operator: bool = False  # also for one that is not known to relax its budget
    asks_for_nodes: bool = False  # of an autoscaler, for the pods that have no place
    needs_its_spares: bool = False  # a spare with no place is an obstacle, and not only a reason to do without
    skips_waiting_after: float = math.inf  # seconds past a terminating pod's deletionTimestamp
    waits_until: float = math.inf  # for a spare or a replacement that would keep a workload up

    @staticmethod
    def room_for(pod: Pod, max_stranded: int | None = None) -> "Goal":
        """Return the goal of giving one pod a node, with victims of no higher priority."""
        return Goal((pod,), ceiling=pod.spec.priority, max_stranded=max_stranded)

    @staticmethod
    def rescuing(pod: Pod, policy: Policy, waiting_since: float) -> "Goal":
        """Return a critical pod's goal. One of system priority has only our patience for other workloads' sake."""
        seconds = policy.patience if pod.spec.priority >= SYSTEM_PRIORITY else policy.pod_scheduled_timeout
        goal = replace(Goal.room_for(pod, policy.max_stranded), waits_until=waiting_since + seconds)
        return replace(goal, chain_limit=math.inf if policy.prefer is Prefer.LANDING else 0)

    def placing(self, pod: Pod) -> "Goal":
        """Return the goal of making room for the pod on these terms."""
        return replace(self, place=(pod,), ceiling=pod.spec.priority)

    def of_a_link(self, replacement: Pod, ceiling: int | None) -> "Goal":
        """Return the goal of making room for the replacement of one of this goal's victims, with nobody stranded."""
        chained_to = self.chained_to or next(iter(self.place), None)
        link = Goal((replacement,), ceiling=ceiling, wants_a_runner_up=False, chained_to=chained_to)
        return replace(link, overridden=self.overridden, refused=self.refused, is_commanded=self.is_commanded)

    def may_strand(self, pod: Pod) -> bool:
        """False for a pod with state, unless its owner or a person's --max-stranded allows that."""
        return not must_land(pod) or (self.is_commanded and self.max_stranded != 0)

    def has_given_up_on(self, pod: Pod, now: float) -> bool:
        """True for a terminating pod that a drain no longer waits for."""
        return pod.deletion_deadline is not None and now > pod.deletion_deadline + self.skips_waiting_after

    def strands_too_many(self, stranded: int) -> bool:
        return self.max_stranded is not None and stranded > self.max_stranded
