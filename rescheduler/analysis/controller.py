"""What is known of the installed controller, and whether it would carry a plan out."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from rescheduler.analysis.stops import NO_LEADER, Advice, Stop, kubectl
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import NO_OTHERS, OtherRescues
from rescheduler.core.rescue.brakes import Brake, brake_on
from rescheduler.core.rescue.breaker import breaker_key
from rescheduler.core.rescue.hold import Hold
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.core.rescue.vacancies import Unfilled, stranded


class Presence(StrEnum):
    """Whether a controller acts. The values are stable: JSON carries them."""

    LEADING = "leading"
    DRY_RUN = "dry_run"
    DOWN = "down"  # it is installed, and no replica leads
    ABSENT = "absent"
    UNKNOWN = "unknown"


class HeldNode(NamedTuple):
    node: str
    hold: Hold | None  # None: its record is missing or cannot be read


@dataclass(frozen=True, slots=True)
class Controller:
    """The installed controller's state. By default nothing is known, and it is taken to carry out every plan."""

    presence: Presence = Presence.UNKNOWN
    namespace: str | None = None
    pods: int | None = None  # that are Ready, if it runs in the cluster
    leader: str | None = None  # the last, if it is down
    renewed: float | None = None
    has_brakes: bool = False  # the pause switch and the ledger are known, and in force
    paused: bool = False
    ledger: Ledger | None = field(default_factory=Ledger)  # None: it cannot be read
    hourly_cap: int | None = None
    pending_for: float = 0.0
    holds: tuple[HeldNode, ...] = ()

    def stop_for(self, plan: Plan, cluster: Cluster, now: float, promised: int) -> Stop | None:
        """Return what would hold the plan back, after earlier plans have taken `promised` evictions from its cap."""
        if not plan.moves:
            return None
        if self.presence is Presence.DOWN:
            return Stop(NO_LEADER, "the controller has no leader", self.advice_on(NO_LEADER), plan)
        if not self.has_brakes or self.hourly_cap is None:
            return None
        workload, count = breaker_key(plan.pod, plan.node or "", cluster), len(plan.moves)
        if (hold := self.hold_for(plan.pod)) and self.ledger and self.ledger.knows(hold.rescue):
            count = 0  # it has been charged
        braked = brake_on(self.ledger, self.paused, plan.pod, workload, count, self.hourly_cap, now, promised)
        return braked and Stop(braked.brake, braked.reason, self.advice_on(braked.brake), plan)

    def unbraked(self) -> "Controller":
        """Return it as it is once it leads, and no pause, breaker or cap holds it back."""
        presence = Presence.LEADING if self.presence is Presence.DOWN else self.presence
        return replace(self, presence=presence, has_brakes=False)

    def advice_on(self, cause: str) -> Advice:
        """Return what to do about a Brake, or about NO_LEADER."""
        here = "-n", self.namespace or ""

        def patch(data: str) -> str:
            return kubectl(*here, "patch", "configmap", "rescheduler", "-p", f'{{"data":{{{data}}}}}')

        match cause:
            case Brake.PAUSED:
                return Advice("find out why it was paused, and resume it", patch('"paused":null'))
            case Brake.BREAKER:
                return Advice("see why in `rescheduler audit`, and reset the breaker", patch('"resetBreaker":"true"'))
            case Brake.CAP:
                return Advice("wait, or raise the controller's --max-evictions-per-hour", "rescheduler audit --summary")
            case Brake.LEDGER_UNREADABLE:
                return Advice("keep a copy of the ledger, and reset it", patch('"ledger":null'))
        if self.pods is None:
            return Advice("start it again; it does not run in this cluster's pods")
        return Advice(
            "see why it has stopped", kubectl(*here, "describe", "pods", "-l", "app.kubernetes.io/name=rescheduler")
        )

    def hold_for(self, pod: Pod) -> Hold | None:
        return next((each.hold for each in self.holds if each.hold and each.hold.pod_uid == pod.uid), None)

    def history_for(self, pod: Pod, now: float) -> OtherRescues:
        """Return what the ledger adds to the planning for this pod."""
        if not (self.ledger and self.ledger.evictions):
            return NO_OTHERS
        return OtherRescues(moved=self.ledger.moved_lately(now), evicted_for_it=self.ledger.evicted_for(pod))

    def stranded_victims(self, cluster: Cluster, now: float) -> list[Unfilled]:
        return stranded(self.ledger, cluster, now) if self.ledger else []

    @property
    def why_it_evicts_nobody(self) -> str | None:
        """A clause on why no plan is carried out, if the controller is in a dry run or absent."""
        return {Presence.DRY_RUN: "the controller is in a dry run", Presence.ABSENT: "no controller is installed"}.get(
            self.presence
        )


UNKNOWN = Controller()
