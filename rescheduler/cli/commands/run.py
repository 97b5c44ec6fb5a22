"""`rescheduler run`."""

import asyncio

from rescheduler.errors import BadInput
from rescheduler.schema.settings.common import (
    ConnectionSettings,
    LeaseSettings,
    LogSettings,
    PolicySettings,
    WatchSettings,
)
from rescheduler.schema.settings.run import RunSettings


def command(
    settings: RunSettings,
    policy: PolicySettings,
    connection: ConnectionSettings,
    watching: WatchSettings,
    lease: LeaseSettings,
    logs: LogSettings,
) -> None:
    """Rescue critical pods as they get stuck.

    Holds a node, evicts the pods that cost least, and lets the scheduler bind.
    With --dry-run it only logs what it would do.

    $ rescheduler run --dry-run --initial-delay=0s  # log what it would do
    $ rescheduler run --max-stranded=0              # rescue, but never strand a victim
    """
    from rescheduler.controller.run import Configuration, run
    from rescheduler.kube.lifetime import until_signalled
    from rescheduler.telemetry.logs import configure_logs

    if settings.surge_on_cordon and not policy.surge:
        raise BadInput("--surge-on-cordon needs --surge")
    configure_logs(logs.log_level)
    asyncio.run(until_signalled(run(Configuration(settings, policy, connection, watching, lease))))
