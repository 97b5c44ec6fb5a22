"""What `rightsize` answers."""

from dataclasses import dataclass

from rescheduler.analysis.drill import DrillVerdict, Scenario
from rescheduler.core.plans.plan import Outcome
from rescheduler.sizing.advice import SizingGoal, WorkloadAdvice
from rescheduler.sizing.findings import Code, Finding
from rescheduler.sizing.inventory import SIZED
from rescheduler.sizing.quota import QuotaAdvice


@dataclass(frozen=True, slots=True)
class PendingPod:
    """A critical pod's outcome before and after the changes."""

    key: str
    before: Outcome | None  # None: it runs today, and only waits because its own requests grew
    after: Outcome

    @property
    def cured(self) -> bool:
        return self.after is Outcome.FITS and self.before is not Outcome.FITS


@dataclass(frozen=True, slots=True)
class WeakSpot:
    """A drill scenario's verdict before and after the changes."""

    scenario: Scenario
    before: DrillVerdict
    after: DrillVerdict

    @property
    def cured(self) -> bool:
        return self.after is DrillVerdict.FITS

    @property
    def new(self) -> bool:
        return self.before is DrillVerdict.FITS


@dataclass(frozen=True, slots=True)
class Impact:
    """What making all the changes would do for critical pods."""

    pending: tuple[PendingPod, ...]
    weak_spots: tuple[WeakSpot, ...]  # weak before, after, or both


@dataclass(frozen=True, slots=True)
class Report:
    at: int
    goal: SizingGoal
    workloads: tuple[WorkloadAdvice, ...]
    quotas: tuple[QuotaAdvice, ...]
    findings: tuple[Finding, ...]
    impact: Impact | None = None

    @property
    def frees(self) -> dict[str, int]:
        each = [advice.frees for advice in self.workloads]
        return {name: sum(freed[name] for freed in each) for name in SIZED}

    @property
    def incomplete(self) -> bool:
        return any(finding.code in (Code.QUERY_FAILED, Code.PARTIAL_REPLY) for finding in self.findings)
