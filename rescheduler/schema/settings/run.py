"""The settings of `rescheduler run`.

The hourly cap has a class of its own because the commands that judge take it too.
"""

from typing import Annotated

from pydantic import Field

from rescheduler.schema.settings.types import Address, Duration, Flag, ListenAddress, PositiveDuration, Settings


class CapSettings(Settings):
    """What a rescue may cost"""

    max_evictions_per_hour: int = Field(
        default=100,
        ge=0,
        description="A plan runs whole or not at all. Pods of system priority have a second cap this large.",
    )


class RunSettings(CapSettings):
    """Controller"""

    dry_run: bool = Field(default=False, description="Log and count plans, take no Lease, and send no write at all.")
    release_holds: bool = Field(default=False, description="Lift every hold and exit, for uninstalling.")
    listen_address: ListenAddress = Field(
        default=Address("127.0.0.1", 9235), description="Where to serve /metrics, /healthz and /readyz."
    )
    initial_delay: Duration = Field(
        default=120.0, description="Begin no rescue this soon after starting. Holds left behind are dealt with at once."
    )
    housekeeping_interval: PositiveDuration = Field(
        default=10.0, description="How often to look for holds that no rescue owns. Rescues do not wait for this."
    )
    pending_for: Duration = Field(
        default=0.0, description="Give an autoscaler this long first, unless a new node could not help the pod."
    )
    max_concurrent_rescues: int = Field(
        default=10,
        ge=1,
        description="Rescues under way at once. One that only waits counts only against its own or a lesser workload.",
    )
    surge_timeout: PositiveDuration = Field(
        default=300.0, description="How long to wait for a spare to become Available."
    )
    surge_on_cordon: bool = Field(
        default=False, description="With --surge, start a spare for a pod that its budget pins to a cordoned node."
    )
    running_in_cluster: Annotated[bool, Flag(hidden=True)] = Field(
        default=True, description="Accepted for the old rescheduler's users; the cluster is found as kubectl finds it."
    )
    kube_api_content_type: Annotated[str, Flag(hidden=True)] = Field(
        default="application/json", description="Accepted for the old rescheduler's users; requests are always JSON."
    )
