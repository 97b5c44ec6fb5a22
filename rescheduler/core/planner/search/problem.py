"""One node's demands and candidates, laid out for the search."""

from collections.abc import Hashable, Sequence
from itertools import accumulate

from rescheduler.core.eviction.candidates import Candidate
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import worth
from rescheduler.core.planner.search.fewest import UNLIMITED, Contribution, least_harm
from rescheduler.core.planner.search.landing_room import LandingRoom
from rescheduler.core.plans.cost import stranding_weight
from rescheduler.core.scheduler.filters.interface import Demand, Refusal


class NodeProblem:
    """The demands and the candidates up to one priority, arranged for the bounds."""

    def __init__(
        self, refusals: Sequence[Refusal], pool: list[Candidate], cannot_land: set[str], room: LandingRoom | None
    ):
        """`pool` is in the order in which the candidates are to be tried."""
        demands = [(each.resource, each.demand) for each in refusals if each.demand]
        self.room = room
        self.amounts = tuple(demand.amount for _, demand in demands)
        self.worths = [worth(resource) if resource else 0 for resource, _ in demands]
        equivalents: dict[Hashable, list[Candidate]] = {}
        for each in pool:
            equivalents.setdefault((each.pod.node, each.likeness), []).append(each)
        self.pool: list[Candidate] = []
        self.follows_equivalent: list[bool] = []
        for alike in equivalents.values():
            budget, _, may_surge = alike[0].charge
            usable = alike[: budget.allowed] if budget and not may_surge else alike
            self.pool += usable
            self.follows_equivalent += [each is not alike[0] for each in usable]
        self.cannot_land = [each.pod.uid in cannot_land for each in self.pool]
        self.unready = sum(not each.pod.ready for each in self.pool)
        self.freed = [self._amounts_freed(demand) for _, demand in demands]
        self.contributions = [
            self._contributions(resource, freed, room) for (resource, _), freed in zip(demands, self.freed, strict=True)
        ]
        self._cheapest: dict[int, tuple[int, bool, list[int]]] = {}

    def cheapest_from(self, start: int) -> tuple[int, bool, list[int]]:
        """Return, from this candidate on, the least work lost by one, whether each takes its workload down, and the
        least size of one, two and so on.
        """
        if (known := self._cheapest.get(start)) is None:
            rest = self.pool[start:]
            sizes = list(accumulate(sorted(each.size for each in rest)))
            least_work, all_go_down = min(each.work_lost for each in rest), all(each.goes_down for each in rest)
            known = self._cheapest[start] = least_work, all_go_down, sizes
        return known

    def _amounts_freed(self, demand: Demand) -> list[int]:
        by_uid = {pod.uid: frees for pod, frees in demand.freed_by}
        return [by_uid.get(each.pod.uid, 0) for each in self.pool]

    def _contributions(self, resource: str | None, freed: list[int], room: LandingRoom | None) -> list[Contribution]:
        contributions = []
        for index, frees in enumerate(freed):
            if frees:
                # A pod that was resized in place is replaced by one of another size.
                pod = self.pool[index].pod
                places = room.places(resource, frees) if room and resource and not pod.resized else UNLIMITED
                places = 0 if self.cannot_land[index] else places
                contributions.append(Contribution(frees, index, places, stranding_weight(pod)))
        return sorted(contributions, reverse=True)


def arranged(
    refusals: Sequence[Refusal], pool: list[Candidate], cannot_land: set[str], room: LandingRoom | None, policy: Policy
) -> NodeProblem:
    """Return the problem with the largest candidates first, and those that may land before those that cannot.

    If some must be stranded, the largest of those go first of all, with their equivalents. Taken last, one would make
    needless whatever was chosen before it.
    """
    pool = sorted(pool, key=lambda each: (-each.size, each.pod.namespace, each.pod.name))
    landing = [each for each in pool if each.pod.uid not in cannot_land]
    stranded = [each for each in pool if each.pod.uid in cannot_land]
    problem = NodeProblem(refusals, landing + stranded, cannot_land, room)
    must_strand = least.stranded if (least := least_harm(problem.contributions, problem.amounts, policy)) else 0
    if must_strand and stranded:
        return NodeProblem(refusals, stranded[:must_strand] + landing + stranded[must_strand:], cannot_land, room)
    return problem
