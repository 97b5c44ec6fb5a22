"""PodDisruptionBudgets, with the arithmetic of the Eviction API and of the disruption controller."""

from dataclasses import dataclass, replace

from rescheduler.core.model.pods import Owner, Pod
from rescheduler.core.model.quantity import scaled
from rescheduler.core.model.selectors import Selector


@dataclass(frozen=True, slots=True)
class Budget:
    """A PodDisruptionBudget: its rule and its status."""

    namespace: str
    name: str
    selector: Selector | None
    allowed: int = 0  # status.disruptionsAllowed; 0 also where the API answers 403 (negative, too many disruptedPods)
    healthy: int = 0
    desired: int = 0
    expected: int = 0
    stale: bool = False  # observedGeneration is behind
    always_evicts_unhealthy: bool = False
    disrupted: frozenset[str] = frozenset()  # names in status.disruptedPods
    min_available: int | str | None = None  # a string is a percentage: "50%"
    max_unavailable: int | str | None = None
    failure: str | None = None  # why the disruption controller cannot compute it, in its own words
    owner: Owner | None = None  # a custom resource
    is_operated: bool = False  # an operator writes it, and would undo a change

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def charges(self, pod: Pod) -> bool:
        """True if evicting this pod, which the budget selects, takes one of the allowed disruptions."""
        if not pod.started or pod.terminating:
            return False
        return pod.ready or not (self.always_evicts_unhealthy or self.healthy >= self.desired > 0)

    def after_evicting(self, pod: Pod) -> "Budget":
        """Return the budget as it will be once the pod is evicted. An eviction that it shows is not charged again."""
        if not self.charges(pod) or pod.name in self.disrupted:
            return self
        return replace(
            self,
            allowed=max(0, self.allowed - 1),
            healthy=self.healthy - pod.ready,
            disrupted=self.disrupted | {pod.name},
        )

    def allowed_with(self, spares: int) -> int:
        """Return the disruptions allowed once that many more replicas are Ready.

        The rule is worked out again, since a percentage grows with the number of replicas.
        """
        if not spares or self.failure:
            return self.allowed
        return self.counting(self.healthy + spares, self.expected + spares).allowed

    def counting(self, healthy: int, expected: int) -> "Budget":
        """Return the budget with the status that the disruption controller would give it for these pods."""
        if self.max_unavailable is not None:
            desired = max(0, expected - scaled(self.max_unavailable, expected, round_up=True))
        else:
            desired = (
                self.desired if self.min_available is None else scaled(self.min_available, expected, round_up=True)
            )
        return replace(self, healthy=healthy, expected=expected, desired=desired, allowed=max(0, healthy - desired))
