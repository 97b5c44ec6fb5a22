"""One pod's way off its node, and whom the scheduler preempts because of it."""

from collections.abc import Iterable
from dataclasses import dataclass

from rescheduler.core.eviction.hand_over import HandOver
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
    goes_down: str | None = None  # its workload, if that is left with no Ready pod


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
    makes_room_for: Pod | None = None  # in a chain: the victim whose replacement gets its room
    is_chained: bool = False  # a chain makes its room, so `lands_on` is held for its replacement
    goes_down: str | None = None  # its workload, if that is left with no Ready pod, at least for a while
    waits_for_a_peer: bool = False  # another pod of its workload, or the replacement of one, must be Available first
    relies_on: tuple[Pod, ...] = ()  # Ready pods of its workload, of which a fresh read must show one still Ready
    is_waived: bool = False  # it need not land: the operator or its owner has accepted that
    restarts: tuple[Pod, ...] = ()  # the rest of its group, which may go down with it
    together: tuple["Move", ...] = ()  # of the pods that share its disk, and so are evicted with it
    is_awaited: bool = False  # it is not evicted: a drain waits for it to finish
    is_per_node: bool = False  # it serves its node, so it goes last, whenever its budget allows
    hand_over: HandOver | None = None  # its budget refuses it until that operator relents

    @property
    def losses(self) -> "tuple[Move | Preempted, ...]":
        """Itself, and the preemptions that it causes."""
        return self, *self.preempts

    @property
    def frees(self) -> str | None:
        """The node that the move helps to free: its own, or in a chain that of the victim that gets its room."""
        return (self.makes_room_for or self.pod).node

    @property
    def is_replaced_elsewhere(self) -> bool:
        """False for a pod that only ends, and so takes no room and tells nothing about other nodes."""
        return not (self.is_awaited or self.is_per_node)

    @property
    def is_risky(self) -> bool:
        """True if its workload cannot simply spare it, so that it had better follow the moves that can be tried."""
        return self.pod.ready and bool(self.goes_down or self.pod.spec.runs_once or self.lands_on is None)

    @property
    def stranded(self) -> int:
        """How many pods it leaves without a node, towards --max-stranded."""
        own = self.lands_on is None and not self.is_waived
        return own + sum(each.lands_on is None for each in self.preempts)


def going_down(lost: Iterable[Move | Preempted]) -> list[str]:
    """Return the workloads that these losses leave with no Ready pod, each once, as `Kind namespace/name`."""
    return sorted({each.goes_down for each in lost if each.goes_down})
