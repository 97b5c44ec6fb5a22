"""The pods that the search may choose from, each with what evicting it would cost."""

from collections.abc import Callable, Container, Hashable, Iterable
from typing import NamedTuple

from rescheduler.core.eviction.allowances import Charge, budgets_over, charge_of, refusal_by
from rescheduler.core.eviction.owner_response import response_to
from rescheduler.core.eviction.rules import Protection, Rule
from rescheduler.core.eviction.surge import has_opted_in, surge_obstacle
from rescheduler.core.eviction.uptime import serves
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import peers_of, workload_name
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import size_of
from rescheduler.core.scheduler.profile import shape_of

_EXCLUDED = Protection(Rule.IN_FLUX, "its eviction was just refused, or its budget counts a spare")


class Candidate(NamedTuple):
    """A pod that may be evicted, with what that would cost."""

    pod: Pod
    charge: Charge
    size: int
    work_lost: int
    is_replaced: bool  # False: it is stranded, whatever room there is
    just_moved: bool  # we evicted a pod of its workload not long ago
    goes_down: bool  # it is all that its workload has, and gets no spare
    likeness: int  # equal for pods that no plan can tell apart but by their name and node


class Candidates:
    """Says which pods may be victims for one goal. Equivalent pods are assessed once, on demand."""

    def __init__(
        self,
        why_no_victim: Callable[[Pod], Protection | None],
        cluster: Cluster,
        policy: Policy,
        exclude: Iterable[str] = (),
        moved: Container[str] = (),
    ) -> None:
        """`why_no_victim` applies every rule of the goal but the budgets.

        `exclude` has the UIDs of pods to leave alone, and `moved` the names of workloads that were just moved.
        """
        self._moved = moved
        self._why_no_victim, self._cluster, self._policy = why_no_victim, cluster, policy
        self._by_uid: dict[str, Candidate | Protection] = dict.fromkeys(exclude, _EXCLUDED)
        self._by_equivalence: dict[Hashable, Candidate | Protection] = {}
        self._pinned: dict[Hashable, bool] = {}

    def of(self, pod: Pod) -> Candidate | Protection:
        """Return the pod as a candidate, or what protects it."""
        if (known := self._by_uid.get(pod.uid)) is None:
            if (known := self._by_equivalence.get(key := _equivalence_key(pod))) is None:
                known = self._by_equivalence[key] = self._assess(pod)
            elif isinstance(known, Candidate):
                known = Candidate(pod, *known[1:])
            self._by_uid[pod.uid] = known
        return known

    def is_pinned(self, pod: Pod) -> bool:
        """True only if a budget keeps the pod. This is far quicker than `of`, and may miss some."""
        if self._policy.surge or not pod.ready or not pod.started or pod.marks is not Mark.NONE:
            return False
        if (known := self._pinned.get(key := (pod.namespace, pod.labels))) is None:
            known = self._pinned[key] = refusal_by(self._cluster.budgets_of(pod), pod) is not None
        return known

    def _assess(self, pod: Pod) -> Candidate | Protection:
        cluster, policy = self._cluster, self._policy
        if protection := self._why_no_victim(pod):
            return protection
        may_surge, budgets = False, budgets_over(pod, cluster)
        if budgets or (policy.surge and pod.ready):
            obstacle = surge_obstacle(pod, cluster, policy)
            may_surge = obstacle is None
            if obstacle and (refusal := refusal_by(budgets, pod)):
                asked = policy.surge and any(has_opted_in(owner, policy) for owner in cluster.owners_of(pod))
                return refusal.with_no_spare(obstacle) if asked else refusal
        return Candidate(
            pod,
            charge_of(pod, cluster, may_surge=may_surge),
            size_of(pod.requests),
            work_lost(pod, cluster),
            is_replaced=may_surge or response_to(pod, cluster).doubt is None,
            just_moved=bool(self._moved) and workload_name(pod, cluster) in self._moved,
            goes_down=not may_surge and serves(pod) and not any(peers_of(pod, cluster, terminating=True)),
            likeness=len(self._by_equivalence),
        )


def _equivalence_key(pod: Pod) -> Hashable:
    """Return all that the filters and the protection rules read of a pod."""
    state = pod.marks.value, pod.started, pod.ready, pod.deletion_deadline, pod.resized, pod.index_failures, pod.group
    ordinal = pod.name if pod.owner and pod.owner.kind == "StatefulSet" else None
    return pod.owner and pod.owner.uid, pod.namespace, pod.labels, shape_of(pod), state, ordinal, pod.protected_until


def work_lost(pod: Pod, cluster: Cluster) -> int:
    """Return a point each for a Job or a workload's only replica, and for scratch storage on disk."""
    if pod.owner is None or pod.owner.kind == "Job":
        return 1 + pod.spec.scratch
    sizes = [owner.replicas for owner in cluster.owners_of(pod) if owner.replicas is not None]
    replicas = sizes[-1] if sizes else len(cluster.by_owner.get(pod.owner.uid, ()))
    return (replicas <= 1) + pod.spec.scratch
