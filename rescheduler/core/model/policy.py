"""The operator's settings, and who is rescued under them."""

from dataclasses import dataclass, field
from enum import StrEnum

from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import Taint
from rescheduler.core.model.pods import DEFAULT_SCHEDULER, GKE_PACKING_SCHEDULER, SYSTEM_PRIORITY, Mark, Pod
from rescheduler.core.model.selectors import Selector

DEFAULT_TAINT_KEY = "status-taint.cluster-autoscaler.kubernetes.io/rescheduler"
CRITICAL_CLASS, CRITICAL_PRIORITY = "rescheduler-critical", 1_000_000_000


class Prefer(StrEnum):
    """What matters more among plans whose victims have the same top priority: that they land, or that they are few."""

    LANDING = "landing"
    FEWEST = "fewest"


class HoldKind(StrEnum):
    """How a node is held. The values are stable: the audit log carries them."""

    SOFT = "soft"  # a nomination and a PreferNoSchedule taint
    HARD = "hard"  # a NoSchedule taint, and a toleration on the pod


class Strategy(StrEnum):
    """The `scoringStrategy` of a profile of kube-scheduler: whether it prefers the emptiest node or the fullest."""

    LEAST_ALLOCATED = "LeastAllocated"
    MOST_ALLOCATED = "MostAllocated"


KNOWN_PROFILES = FrozenMap(
    {DEFAULT_SCHEDULER: Strategy.LEAST_ALLOCATED, GKE_PACKING_SCHEDULER: Strategy.MOST_ALLOCATED}
)


@dataclass(frozen=True, slots=True)
class Policy:
    """The settings that decide who is critical, who may be evicted and which plan is best."""

    trusted_namespaces: frozenset[str] = frozenset({"kube-system"})
    critical_classes: frozenset[str] = frozenset({CRITICAL_CLASS})
    critical_selector: Selector | None = None
    protected_namespaces: frozenset[str] = frozenset()
    max_victims: int = 10
    max_stranded: int | None = None
    prefer: Prefer = Prefer.LANDING
    pod_scheduled_timeout: float = 600.0
    grace_period: int | None = None  # a cap on victims' own, in seconds
    patience: float = 30.0  # how much later than an eviction would bring it room may come
    hold: HoldKind = HoldKind.SOFT  # the weakest that may be used
    taint_key: str = DEFAULT_TAINT_KEY
    surge: bool = False
    surges_all: bool = False  # a Deployment that has a maxSurge counts as opted in
    profiles: FrozenMap[Strategy] = field(default_factory=lambda: KNOWN_PROFILES)  # kube-scheduler's, by schedulerName

    def asks_to_be_critical(self, pod: Pod) -> bool:
        """True if the pod is marked as critical, whether or not its namespace is trusted."""
        return (
            pod.spec.priority >= SYSTEM_PRIORITY
            or pod.spec.priority_class in self.critical_classes
            or Mark.ASKS_CRITICAL in pod.marks
            or (self.critical_selector is not None and self.critical_selector.matches(pod.labels))
        )

    def is_critical(self, pod: Pod) -> bool:
        return pod.namespace in self.trusted_namespaces and self.asks_to_be_critical(pod)

    def is_for_kube_scheduler(self, pod: Pod) -> bool:
        return pod.spec.scheduler in self.profiles

    def packs(self, pod: Pod) -> bool:
        """True if the pod's profile prefers the fullest node."""
        return self.profiles.get(pod.spec.scheduler) is Strategy.MOST_ALLOCATED

    def grace_period_of(self, victim: Pod) -> int:
        """Return the seconds that a victim gets to terminate: its own grace period, up to the configured cap."""
        own = victim.spec.grace_period
        return own if self.grace_period is None else min(own, self.grace_period)

    def hold_taint(self, pod: Pod) -> Taint:
        """Return the taint of a hard hold for this pod."""
        return Taint(self.taint_key, pod.uid)

    def may_hold_softly(self, pod: Pod) -> bool:
        """True unless soft holds are off or the pod may preempt. The scheduler would clear that pod's nomination."""
        return self.hold is HoldKind.SOFT and not pod.spec.may_preempt


def why_not_judged(pod: Pod, policy: Policy) -> str | None:
    """Return why we cannot say where the pod would be placed, or whether at all. None if we can."""
    if not policy.is_for_kube_scheduler(pod):
        return f"it belongs to the scheduler {pod.spec.scheduler}"
    return "it is part of a gang" if pod.is_in_an_unmodelled_gang else None


def why_not_rescuable(pod: Pod, policy: Policy) -> str | None:
    """Return what rules out making room for a pending pod, critical or not, or None if nothing does."""
    if pod.terminating:
        return "it is terminating"
    return "it has scheduling gates" if pod.spec.gates else why_not_judged(pod, policy)


def queue_order(pod: Pod) -> tuple[int, float, str, str]:
    """Return a sort key for the order of rescues and of the scheduler's queue: highest priority, then oldest."""
    return -pod.spec.priority, pod.created, pod.namespace, pod.name
