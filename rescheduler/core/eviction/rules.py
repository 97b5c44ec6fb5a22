"""The names of the rules that protect a pod from eviction."""

from enum import StrEnum
from typing import NamedTuple

from rescheduler.core.model.budgets import Budget


class Rule(StrEnum):
    """The values are stable: JSON carries them."""

    CRITICAL = "critical"
    HIGHER_PRIORITY = "higher_priority"
    DAEMON_SET = "daemon_set"
    MIRROR = "mirror"
    NO_CONTROLLER = "no_controller"
    OPTED_OUT = "opted_out"
    PROTECTED_NAMESPACE = "protected_namespace"
    PINNED = "pinned"
    JOB = "job"
    ONE_SHOT = "one_shot"
    GANG = "gang"
    GROUP = "group"  # that restarts as one
    MACHINE = "machine"
    NOT_MIGRATABLE = "not_migratable"  # a machine that must migrate
    WEBHOOK = "webhook"  # it is the last pod of one that would have to admit its replacement
    HOST_PATH = "host_path"
    EMPTY_DIR = "empty_dir"  # only in a command, as are the next two
    COMES_BACK = "comes_back"  # it tolerates a cordon
    OWN_WORKLOAD = "own_workload"  # of the pod to place
    STATE = "state"  # it would be stranded, which only the forecast can tell
    ORDERED = "ordered"  # its StatefulSet has a pod away already
    OTHER_SCHEDULER = "other_scheduler"
    GRACE_PERIOD = "grace_period"
    UNMODELLED = "unmodelled"
    IN_FLUX = "in_flux"  # terminating, or not there yet
    BUDGET = "budget"


class Protection(NamedTuple):
    """Why a pod may not be evicted."""

    rule: Rule
    detail: str  # a clause about the pod, which it does not name: "it has no controller"
    budget: Budget | None = None
    no_spare: str | None = None  # why no spare gets the pod past its budget, if someone would expect one

    def with_no_spare(self, why: str) -> "Protection":
        return self._replace(detail=f"{self.detail}, and no spare: {why}", no_spare=why)
