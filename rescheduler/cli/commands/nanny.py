"""`rescheduler nanny`."""

import asyncio

from rescheduler.nanny.settings import NannySettings
from rescheduler.schema.settings.common import ConnectionSettings, LogSettings, PolicySettings, WatchSettings


def command(
    settings: NannySettings,
    connection: ConnectionSettings,
    watching: WatchSettings,
    logs: LogSettings,
    policy: PolicySettings,
) -> None:
    """Keep one container's resources in proportion to the cluster, in place of addon-resizer.

    It grows the container only if the bigger pod would find a place, by a rescue if need be. The flags on rescues
    and on what is critical are those of `run`.

    $ rescheduler nanny -n kube-system --deployment=coredns --container=coredns --cpu=100m --extra-cpu=2m --dry-run
    """
    from rescheduler.kube.lifetime import until_signalled
    from rescheduler.nanny.run import run_nanny
    from rescheduler.telemetry.logs import configure_logs

    configure_logs(logs.log_level)
    asyncio.run(until_signalled(run_nanny(settings, policy.policy(), connection, watching)))
