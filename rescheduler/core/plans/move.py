"""One pod's way off its node, and whom the scheduler preempts because of it."""

from dataclasses import dataclass

from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.rules import Protection
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.workloads import Workload


@dataclass(frozen=True, slots=True)
class Preempted:
    """A pod that kube-scheduler is forecast to preempt."""

    pod: Pod
    by: Pod  # the pod that gets its room: the plan's own, or a replacement
    lands_on: str | None  # None: stranded
    when: When = When.AT_ONCE
    harm: Protection | None = None  # a rule by which we would not have evicted it
    broken_budget: str | None = None  # as namespace/name


@dataclass(frozen=True, slots=True)
class Move:
    """The eviction of one victim, and what is forecast to come of it."""

    pod: Pod
    reason: str  # what it stands in the way of: "frees 1 CPU"
    lands_on: str | None  # None: stranded. With a surge, where its spare lands
    budget: str | None = None  # namespace/name of the budget that selects it
    surge: Workload | None = None  # the workload to scale up by one before this eviction
    when: When = When.AT_ONCE  # its replacement is made
    doubt: str | None = None  # a clause about the pod, if it is stranded for more than lack of room
    may_run_on: str | None = None  # where a replacement that is not said to land could take room all the same
    preempts: tuple[Preempted, ...] = ()  # for its replacement, in the order in which it happens
    after: tuple[str, ...] = ()  # UIDs of the pods whose moves must have ended first
    is_last_running: bool = False  # no other pod of its workload is Ready
    relies_on: tuple[Pod, ...] = ()  # Ready pods of its workload, of which a fresh read must show one still Ready
    is_waived: bool = False  # it need not land: the operator or its owner has accepted that

    @property
    def goes_dark(self) -> bool:
        """True if its workload is left with no running pod, at least for a while."""
        return self.is_last_running and not self.surge

    @property
    def stranded(self) -> int:
        """How many pods it leaves without a node, towards --max-stranded."""
        own = self.lands_on is None and not self.is_waived
        return own + sum(each.lands_on is None for each in self.preempts)
