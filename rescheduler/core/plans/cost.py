"""What a plan costs. This is the only file that knows in which order costs are compared."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Prefer
from rescheduler.core.model.resources import CPU, size_of, worth
from rescheduler.core.model.wording import counted

_ONE_CORE = 1000 * worth(CPU)


def stranding_weight(pod: Pod) -> int:
    """Return what it costs to strand the pod: a point for each core's worth of its requests, or part of one."""
    return weight_of(size_of(pod.spec.requests))


def weight_of(size: int) -> int:
    """Return the `stranding_weight` of a pod whose requests have this `size_of`."""
    return max(1, -(-size // _ONE_CORE))


class Rank(NamedTuple):
    """A cost in comparable form: the lower rank wins."""

    top_priority: int
    pods: tuple[int, int, int, int]  # stranded weight, goes_down, surges and victims, in the order that --prefer gives
    work_lost: int
    ties: tuple[int, int, int]  # excess, ready and just_moved

    def moves_more_than(self, other: "Rank") -> bool:
        """True if this rank loses to `other` before work lost and the ties are looked at."""
        return (self.top_priority, self.pods) > (other.top_priority, other.pods)

    def harms_more_than(self, other: "Rank") -> bool:
        """True if this rank loses to `other` before the ties, which are not worth a wait, are looked at."""
        return (self.top_priority, self.pods, self.work_lost) > (other.top_priority, other.pods, other.work_lost)


@dataclass(frozen=True, slots=True)
class Cost:
    """The harm that a plan does. Costs cannot be compared until `rank` has put them in the operator's order."""

    top_priority: int
    stranded: int  # a replacement that must preempt has no room either, so it counts as one at least
    surges: int
    victims: int  # with the pods that the scheduler preempts because of them
    work_lost: int
    excess: int  # room freed beyond the need, on the scale of `size_of`
    ready: int = 0  # victims that are Ready
    just_moved: int = 0  # victims whose workload lost a pod to us not long ago
    stranded_weight: int = 0  # of the stranded pods, by `stranding_weight`
    goes_down: int = 0  # workloads

    @staticmethod
    def total(costs: Sequence["Cost"]) -> "Cost":
        sums = Cost(*map(sum, zip(*map(astuple, costs), strict=True)))
        return replace(sums, top_priority=max(each.top_priority for each in costs))

    def rank(self, prefer: Prefer) -> Rank:
        ties = self.excess, self.ready, self.just_moved
        harm = self.stranded_weight, self.goes_down, self.surges
        pods = (self.victims, *harm) if prefer is Prefer.FEWEST else (*harm, self.victims)
        return Rank(self.top_priority, pods, self.work_lost, ties)

    def risks_more_than(self, other: "Cost") -> bool:
        """True if it is worse for uptime, which no wait and no number of victims makes up for."""
        own, others = ((each.top_priority, each.stranded_weight, each.goes_down) for each in (self, other))
        return own > others

    def why_it_loses_to(self, winner: "Cost", prefer: Prefer) -> str:
        """Say in words which part of the cost decides between the two."""
        texts = {
            "top_priority": f"it evicts a pod of priority {self.top_priority}, above {winner.top_priority}",
            "stranded_weight": f"it strands {counted(self.stranded, 'victim')}, not {winner.stranded}"
            if self.stranded > winner.stranded
            else "the victims that it strands are larger",
            "goes_down": f"it takes {counted(self.goes_down, 'workload')} down, not {winner.goes_down}",
            "surges": f"it needs {counted(self.surges, 'spare')}, not {winner.surges}",
            "victims": f"it evicts {counted(self.victims, 'pod')}, not {winner.victims}",
            "work_lost": "it loses more work (a Job, scratch storage or an only replica)",
            "excess": "it frees more room than is needed",
            "ready": "it evicts more pods that are Ready",
            "just_moved": "it evicts from a workload that was just moved",
        }
        # The part that decides is the one that would, alone, put the winner furthest back.
        worse = [name for name in texts if getattr(self, name) > getattr(winner, name)]
        if not worse:
            return "it costs the same, and comes later by name"
        return texts[max(worse, key=lambda name: replace(winner, **{name: getattr(self, name)}).rank(prefer))]
