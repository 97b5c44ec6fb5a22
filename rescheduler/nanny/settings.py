"""addon-resizer's flags under their own names and defaults, and the few that are ours."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from rescheduler.core.model.quantity import parse_quantity
from rescheduler.schema.settings.common import LeaseSettings, Namespace, check_lease_timings
from rescheduler.schema.settings.selectors import DNS_LABEL
from rescheduler.schema.settings.types import Address, Duration, Flag, ListenAddress, PositiveDuration, Settings


def check_amount(text: str) -> str:
    """Return the quantity, or empty for none, which addon-resizer also spells MISSING. Raise if it is invalid."""
    if text in ("", "MISSING"):
        return ""
    if parse_quantity(text) < 0:
        raise ValueError(f"{text!r} is negative; give zero or more")
    return text


def _check_name(text: str) -> str:
    if text and not re.fullmatch(rf"{DNS_LABEL}(\.{DNS_LABEL})*", text):
        raise ValueError(f"{text!r} cannot be an object's name; give the name alone, with no kind or namespace")
    return text


Amount = Annotated[str, AfterValidator(check_amount), Flag(metavar="QUANTITY")]
Name = Annotated[str, AfterValidator(_check_name), Flag(metavar="NAME")]


class NannySettings(Settings):
    """Sizing"""

    headings: ClassVar = {
        "What to resize": ("deployment", "container", "namespace", "pod", "dry_run"),
        "Metrics and leader election": (
            "listen_address",
            "expose_metrics",
            "address",
            "run_on_control_plane",
            "leader_election_enable",
            "leader_election_lease_duration",
            "leader_election_renew_deadline",
            "leader_election_retry_period",
        ),
    }

    deployment: Name = Field(min_length=1, description="The Deployment to resize. Required.")
    container: Name = Field(default="pod-nanny", description="Its container to resize.")
    namespace: Annotated[Namespace | None, Flag("-n", variable="MY_POD_NAMESPACE")] = Field(
        default=None, description="Its namespace. Without it: MY_POD_NAMESPACE, then the context's or the pod's own."
    )
    pod: Annotated[Name, Flag(variable="MY_POD_NAME")] = Field(
        default="",
        description="The pod whose size counts as the present one. Without it: MY_POD_NAME, then the template.",
    )

    cpu: Amount = Field(default="", description="The base amount of CPU. Without a base, a resource is left alone.")
    extra_cpu: Amount = Field(default="0", description="CPU to add for each node.")
    memory: Amount = Field(default="", description="The base amount of memory.")
    extra_memory: Amount = Field(default="0", description="Memory to add for each node.")
    storage: Amount = Field(default="", description="The base amount of ephemeral storage.")
    extra_storage: Amount = Field(default="0", description="Ephemeral storage to add for each node.")
    config_dir: Annotated[Path | None, Flag(metavar="DIR")] = Field(
        default=None, description="A folder with a NannyConfiguration file, whose amounts beat the flags."
    )
    nanny_config_map_name: Name = Field(
        default="", description="A ConfigMap whose NannyConfiguration key is followed instead of that file."
    )

    scaling_mode: Literal["node-proportional", "container-proportional"] = Field(
        default="node-proportional", description="Whether the extra amounts are for each node or each container."
    )
    use_metrics: bool = Field(default=False, description="When container-proportional, count pods instead.")
    estimator: Literal["linear", "exponential"] = Field(
        default="linear", description="Exponential rounds the cluster's size up, in steps of 50%, to resize less often."
    )
    min_cluster_size: Annotated[int, Flag("--minClusterSize")] = Field(
        default=16, ge=2, description="The exponential estimator's first step."
    )
    threshold: int = Field(default=0, ge=0, le=100, description="Leave alone a size that is within this many percent.")
    scale_up_delay: Duration = Field(default=0.0, description="Do not grow this soon after starting or resizing.")
    scale_down_delay: Duration = Field(default=0.0, description="Do not shrink this soon after starting or resizing.")
    poll_period: int = Field(
        default=10_000, gt=0, description="Milliseconds to let changes gather, or between looks if it may not watch."
    )
    check_rollout: bool = Field(default=True, description="Simulate the rollout first, and grow only if it completes.")
    dry_run: bool = Field(default=False, description="Log each decision and write nothing.")

    listen_address: Annotated[ListenAddress, Flag("--healthcheck-address")] = Field(
        default=Address("", 8080), description="Where to serve /metrics, /healthz, /readyz and /health-check."
    )
    expose_metrics: bool = Field(default=False, description="Also serve them at --address.")
    address: ListenAddress = Field(default=Address("", 8945), description="See --expose-metrics.")

    run_on_control_plane: bool = Field(default=False, description="See --leader-election-enable.")
    leader_election_enable: bool = Field(
        default=False, description="With --run-on-control-plane, act only while holding the Lease addon-resizer."
    )
    leader_election_lease_duration: PositiveDuration = Field(default=15.0, description="How long a follower waits.")
    leader_election_renew_deadline: PositiveDuration = Field(default=10.0, description="How long a renewal lasts.")
    leader_election_retry_period: PositiveDuration = Field(default=2.0, description="The time between renewals.")

    @model_validator(mode="after")
    def _lease_timings_are_safe(self) -> Self:
        check_lease_timings(
            "--leader-election",
            self.leader_election_retry_period,
            self.leader_election_renew_deadline,
            self.leader_election_lease_duration,
        )
        return self

    @property
    def period(self) -> float:
        return self.poll_period / 1000

    def lease(self) -> LeaseSettings:
        return LeaseSettings(
            leader_elect=self.run_on_control_plane and self.leader_election_enable and not self.dry_run,
            leader_elect_lease_duration=self.leader_election_lease_duration,
            leader_elect_renew_deadline=self.leader_election_renew_deadline,
            leader_elect_retry_period=self.leader_election_retry_period,
        )
