"""The settings of `rescheduler drain` and `make-room`. Those that `kubectl drain` has are spelt as there."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from rescheduler.core.eviction.rules import Rule
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.selectors import EVERYTHING
from rescheduler.core.planner.vacate_rules import OVERRIDABLE
from rescheduler.core.plans.goal import Goal
from rescheduler.schema.settings.common import SURGE_ALL, Namespace, SelectorText
from rescheduler.schema.settings.selectors import parse_selector
from rescheduler.schema.settings.types import Duration, Flag, Names, PositiveDuration, Settings, SignedDuration

WAIT_TIMEOUT = 600.0  # the default of --wait-timeout, which `make-room` has no flag to change
_ACTION, _ROOM, _PACE = "What to do", "Spares and room", "Pace and time limits"
_SWITCHED = {"true": "client", "false": "none"}


class MoveSettings(Settings):
    """Which pods may go"""

    headings: ClassVar = {
        _ACTION: ("dry_run", "ask_admission"),
        _ROOM: ("max_victims", "surge", "surge_all", "surge_timeout"),
        _PACE: ("grace_period", "timeout", "start_timeout"),
        "Input and output": ("audit_log",),
    }

    dry_run: Literal["none", "client", "server"] = Field(
        default="none", description="Only forecast. Written --dry-run=server, it also sends each eviction as a dry run."
    )
    delete_emptydir_data: bool = Field(
        default=False, description="Move pods that have an emptyDir, whose data is lost."
    )
    override: Annotated[Names, Flag(metavar="RULE,...")] = Field(
        default=(), description="Our own rules to set aside, as the forecast names them. A budget is never one."
    )
    grace_period: SignedDuration = Field(
        default=-1.0, description="Seconds that each pod gets to stop, at least 1. Negative: each keeps its own."
    )
    timeout: Duration = Field(default=0.0, description="Stop after this long. 0s: never.")
    start_timeout: PositiveDuration = Field(
        default=300.0, description="Stop if a replacement is not Ready this long after it was made."
    )
    ask_admission: bool = Field(
        default=True, description="Send each replacement to the API server as a dry run, and plan with its answer."
    )
    max_stranded: int = Field(default=0, ge=0, description="The most pods that it may leave with no node.")
    max_victims: int = Field(
        default=Policy().max_victims,
        ge=1,
        description="The most pods in one plan for a pod that has no room, or in one chain.",
    )
    surge: bool = Field(
        default=False, description="Start a spare first for a pod that its budget pins, or that is its workload's last."
    )
    surge_all: bool = Field(default=False, description=SURGE_ALL)
    surge_timeout: PositiveDuration = Field(
        default=300.0, description="How long to wait for a spare to become Available."
    )
    audit_log: Path | None = Field(
        default=None, description="The file to append audit records to. Without it: standard error, unless a terminal."
    )

    @field_validator("dry_run", mode="before")
    @classmethod
    def _may_be_a_switch(cls, value: object) -> object:
        """Take true and false too: a config file or a variable shared with `run` must not drain for real."""
        return _SWITCHED.get(str(value).lower(), value)

    @field_validator("grace_period", "skip_wait_for_delete_timeout", mode="before", check_fields=False)
    @classmethod
    def _may_be_bare_seconds(cls, value: object) -> object:
        return f"{value}s" if isinstance(value, str) and re.fullmatch(r"-?[0-9]+", value) else value

    @field_validator("override")
    @classmethod
    def _are_rules(cls, rules: tuple[str, ...]) -> tuple[str, ...]:
        for rule in (each for each in rules if each not in OVERRIDABLE):
            cause = "nothing overrides a budget" if rule == Rule.BUDGET else f"{rule!r} is not a rule to override"
            raise ValueError(f"{cause}; the rules are {', '.join(OVERRIDABLE)}")
        return rules

    def terms(self) -> Goal:
        """Return a goal that has only the terms on which pods may be moved."""
        overridden = frozenset({*self.override, *[Rule.EMPTY_DIR] * self.delete_emptydir_data})
        return Goal(overridden=overridden, max_stranded=self.max_stranded, chain_limit=math.inf, is_commanded=True)

    def policy(self, rules: Policy) -> Policy:
        """Return the controller's rules on what is critical and protected, with the command's own limits."""
        surge = self.surge or self.surge_all
        return replace(rules, surge=surge, surges_all=self.surge_all, max_victims=self.max_victims)

    def grace_period_of(self, pod: Pod) -> int:
        """Return the seconds that the pod gets to stop. The flag gives at least 1: zero would delete it by force."""
        return pod.spec.grace_period if self.grace_period < 0 else max(1, math.ceil(self.grace_period))


class DrainSettings(MoveSettings):
    """Which pods may go"""

    headings: ClassVar = {
        _ACTION: ("skip_blocked",),
        _ROOM: (
            "rearrange",
            "scale_up",
            "scale_up_timeout",
            "placeholder_namespace",
            "placeholder_image",
            "placeholder_priority",
        ),
        _PACE: ("wait_timeout", "wait_for_operators", "skip_wait_for_delete_timeout", "max_parallel", "restart_wait"),
    }

    ignore_daemonsets: bool = Field(default=False, description="Leave DaemonSets' pods where they are.")
    force: bool = Field(default=False, description="Evict pods that have no controller. Nothing replaces them.")
    pod_selector: SelectorText = Field(default="", description="Move only the pods that match.")
    wait_timeout: PositiveDuration = Field(
        default=WAIT_TIMEOUT,
        description="Stop after only waiting for this long, as for a Job, an operator or a reboot.",
    )
    wait_for_operators: bool = Field(
        default=False, description="Also wait for operators that we do not know to relax their own budgets."
    )
    skip_wait_for_delete_timeout: Duration = Field(
        default=0.0, description="Stop waiting for a pod once its deletionTimestamp is this old. 0s: never."
    )
    max_parallel: int = Field(default=0, ge=0, description="The most nodes to empty at once. 0: a whole wave.")
    rearrange: bool = Field(
        default=False, description="Move pods between other nodes too, if that gives room to a pod that has none."
    )
    scale_up: bool = Field(
        default=False, description="Ask an autoscaler for the room that pods lack, and evict only once it is there."
    )
    scale_up_timeout: PositiveDuration = Field(default=900.0, description="How long to wait for new nodes.")
    placeholder_namespace: Namespace = Field(default="default", description="Where to make the pods that ask.")
    placeholder_image: Annotated[str, Flag(metavar="IMAGE")] = Field(
        default="busybox:1.37", min_length=1, description="Their image: any that has `sleep`."
    )
    placeholder_priority: int = Field(
        default=-10, description="Their priority. cluster-autoscaler ignores a pod below its cutoff, by default -10."
    )
    restart_wait: Duration = Field(
        default=20.0,
        description="After --exec, how long a node that has not rebooted must stay Ready to count as back.",
    )
    skip_blocked: bool = Field(default=False, description="Drain the nodes that can be drained, and leave the others.")
    disable_eviction: Annotated[bool, Flag(hidden=True)] = False

    @field_validator("disable_eviction")
    @classmethod
    def _is_refused(cls, asked: bool) -> bool:
        if asked:
            raise ValueError("that would delete pods past their budgets, and we only evict; try --surge")
        return asked

    def goal(self, nodes: Iterable[str]) -> Goal:
        flags = {Rule.DAEMON_SET: self.ignore_daemonsets, Rule.NO_CONTROLLER: self.force}
        terms = self.terms()
        selector = parse_selector(self.pod_selector) if self.pod_selector else EVERYTHING
        return replace(
            terms,
            vacate=tuple(nodes),
            overridden=terms.overridden | {rule for rule, is_given in flags.items() if is_given},
            chain_limit=terms.chain_limit if self.rearrange else 0,
            pod_selector=selector,
            max_parallel=self.max_parallel or None,
            waits_for_any_operator=self.wait_for_operators,
            asks_for_nodes=self.scale_up,
            skips_waiting_after=self.skip_wait_for_delete_timeout or math.inf,
        )
