"""The settings that more than one command takes."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.policy import (
    CRITICAL_CLASS,
    DEFAULT_TAINT_KEY,
    KNOWN_PROFILES,
    HoldKind,
    Policy,
    Prefer,
    Strategy,
)
from rescheduler.schema.settings.selectors import DNS_LABEL, LABEL_KEY, parse_selector
from rescheduler.schema.settings.types import (
    Duration,
    Flag,
    Names,
    PositiveDuration,
    Settings,
    SignedDuration,
)

_SHORTEST_WATCH_TIMEOUT = 3
SURGE_ALL = "Implies --surge, and counts as opted in each Deployment that has a maxSurge and no annotation."
_DEFAULTS = Policy()


def check_namespace(name: str) -> str:
    if not re.fullmatch(DNS_LABEL, name):
        raise ValueError(f"{name!r} cannot be a namespace; give its exact name, in lower case and with no wildcard")
    return name


def _check_selector(text: str) -> str:
    if text:
        parse_selector(text)
    return text


SelectorText = Annotated[str, AfterValidator(_check_selector), Flag(metavar="SELECTOR")]
Namespace = Annotated[str, AfterValidator(check_namespace), Flag(metavar="NAME")]
Namespaces = Annotated[Names, AfterValidator(lambda names: tuple(map(check_namespace, names)))]


def profiles_in(entries: Iterable[str]) -> dict[str, Strategy]:
    """Return the strategy of each profile in entries such as `bin-packing=MostAllocated`. Raises ValueError."""
    profiles = {}
    for entry in entries:
        name, equals, strategy = entry.partition("=")
        if not re.fullmatch(r"\S+", name) or (equals and strategy not in list(Strategy)):
            raise ValueError(f"{entry!r} is not a profile; write NAME, or NAME= and then {' or '.join(Strategy)}")
        profiles[name] = Strategy(strategy) if equals else KNOWN_PROFILES.get(name, Strategy.LEAST_ALLOCATED)
    return profiles


class ConnectionSettings(Settings):
    """Cluster"""

    kubeconfig: Path | None = Field(
        default=None,
        description="The kubeconfig. Without it: KUBECONFIG, then ~/.kube/config, then the pod's service account.",
    )
    context: str | None = Field(default=None, description="The kubeconfig's context to use instead of its current one.")
    request_timeout: PositiveDuration = Field(
        default=30.0, description="How long to wait for each reply of the API server."
    )
    chunk_size: int = Field(default=250, ge=0, description="The most objects to list in one request. 0: all.")

    @field_validator("kubeconfig", mode="before")
    @classmethod
    def _empty_is_unset(cls, value: object) -> object:
        return value or None


class WatchSettings(Settings):
    """Cluster"""

    watch_timeout: PositiveDuration = Field(
        default=30.0,
        description="A watch that gives no sign of life for this long is stale, and nothing is changed on its word.",
    )

    @field_validator("watch_timeout")
    @classmethod
    def _long_enough(cls, seconds: float) -> float:
        if seconds < _SHORTEST_WATCH_TIMEOUT:
            raise ValueError(f"give at least {_SHORTEST_WATCH_TIMEOUT}s, since the server times watches in seconds")
        return seconds


def check_lease_timings(prefix: str, retry_period: float, renew_deadline: float, lease_duration: float) -> None:
    """Raise ValueError unless retry period < renew deadline < lease duration. `prefix` begins the flags' names."""
    if not retry_period < renew_deadline < lease_duration:
        raise ValueError(
            f"these timings could give two leaders, or none; keep {prefix}-retry-period "
            f"below {prefix}-renew-deadline, and that below {prefix}-lease-duration"
        )


class LeaseSettings(Settings):
    """Leader election"""

    leader_elect: bool = Field(default=True, description="Act only while holding a Lease, so that replicas take turns.")
    leader_elect_lease_duration: PositiveDuration = Field(
        default=15.0, description="How long a follower waits for a leader that has stopped renewing."
    )
    leader_elect_renew_deadline: PositiveDuration = Field(
        default=10.0, description="How long a leader goes on without a renewal before it stops."
    )
    leader_elect_retry_period: PositiveDuration = Field(
        default=2.0, description="The time between tries to take or renew."
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        check_lease_timings(
            "--leader-elect",
            self.leader_elect_retry_period,
            self.leader_elect_renew_deadline,
            self.leader_elect_lease_duration,
        )
        return self


class LogSettings(Settings):
    """General"""

    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least level to log."
    )
    # Go's logging flags, which manifests written for the original programs may pass. They have no effect.
    v: Annotated[int, Flag("-v", hidden=True)] = 0
    logtostderr: Annotated[bool, Flag(hidden=True)] = True
    alsologtostderr: Annotated[bool, Flag(hidden=True)] = False
    stderrthreshold: Annotated[str, Flag(hidden=True)] = ""


class ScopeSettings(Settings):
    """What is critical, and what is protected"""

    system_namespace: Namespace = Field(
        default="kube-system", description="The namespace whose pods may always be critical."
    )
    critical_namespaces: Namespaces = Field(default=(), description="Further namespaces whose pods may be critical.")
    critical_priority_classes: Names = Field(
        default=(),
        description=f"PriorityClasses that make a pod critical, besides {CRITICAL_CLASS} and the system ones.",
    )
    critical_selector: SelectorText = Field(
        default="", description="Pods in a trusted namespace that match this label selector are critical."
    )
    protected_namespaces: Namespaces = Field(default=(), description="Namespaces whose pods are never evicted.")
    taint_key: Annotated[str, Flag(metavar="KEY")] = Field(
        default=DEFAULT_TAINT_KEY, description="The key of a hold's taint."
    )
    scheduler_profiles: Annotated[Names, Flag(metavar="NAME[=STRATEGY],...")] = Field(
        default=(),
        description="Further schedulerNames that are profiles of kube-scheduler. Add =MostAllocated to one that packs.",
    )

    @field_validator("scheduler_profiles")
    @classmethod
    def _are_profiles(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        profiles_in(entries)
        return entries

    @field_validator("taint_key")
    @classmethod
    def _is_our_own_key(cls, key: str) -> str:
        if not re.fullmatch(LABEL_KEY, key):
            raise ValueError(f"{key!r} cannot be a taint's key; write it like example.com/rescheduler")
        # Any taint with this key is taken for a hold of ours, and lifted.
        if key == "CriticalAddonsOnly" or re.match(r"node(-role|\.cloudprovider)?\.kubernetes\.io/", key):
            raise ValueError(
                f"others put {key} on nodes, and we would lift theirs; choose a key that nothing else uses"
            )
        return key


class PolicySettings(ScopeSettings):
    """What a rescue may cost"""

    max_victims: int = Field(
        default=_DEFAULTS.max_victims,
        ge=0,
        description="The most pods that a plan may evict, or have the scheduler preempt.",
    )
    max_stranded: int | None = Field(
        default=None,
        ge=0,
        description="The most pods that a plan may leave with nowhere to land. No limit unless given.",
    )
    prefer: Prefer = Field(
        default=_DEFAULTS.prefer, description="Which counts for more: that victims land, or that they are fewest."
    )
    pod_scheduled_timeout: PositiveDuration = Field(
        default=_DEFAULTS.pod_scheduled_timeout,
        description="A pod whose grace period is longer than this is never a victim, and later room is not counted on.",
    )
    grace_period: SignedDuration | None = Field(
        default=None,
        description="Caps a victim's grace period, at no less than 1s. Unset or negative: each keeps its own.",
    )
    patience: Duration = Field(
        default=_DEFAULTS.patience,
        description="Wait for room, or for a hold to lift, unless evicting would be quicker by more than this.",
    )
    hold: HoldKind = Field(
        default=_DEFAULTS.hold, description="soft: a hold is hard only where it must be. hard: every hold is."
    )
    surge: bool = Field(default=False, description="Start a spare replica first where a budget allows no eviction.")
    surge_all: bool = Field(default=False, description=SURGE_ALL)

    def policy(self) -> Policy:
        """Return these settings as the planner's policy."""
        # A grace period of zero would drop the pod from the API before its containers have stopped.
        cap = None if self.grace_period is None or self.grace_period < 0 else max(1, math.ceil(self.grace_period))
        return Policy(
            trusted_namespaces=frozenset({self.system_namespace, *self.critical_namespaces}),
            critical_classes=frozenset({CRITICAL_CLASS, *self.critical_priority_classes}),
            critical_selector=parse_selector(self.critical_selector) if self.critical_selector else None,
            protected_namespaces=frozenset(self.protected_namespaces),
            max_victims=self.max_victims,
            max_stranded=self.max_stranded,
            prefer=self.prefer,
            pod_scheduled_timeout=self.pod_scheduled_timeout,
            grace_period=cap,
            patience=self.patience,
            hold=self.hold,
            taint_key=self.taint_key,
            surge=self.surge or self.surge_all,
            surges_all=self.surge_all,
            profiles=FrozenMap(KNOWN_PROFILES | profiles_in(self.scheduler_profiles)),
        )
