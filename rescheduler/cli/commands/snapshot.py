"""`rescheduler snapshot`."""

import signal
from typing import Annotated

import typer

from rescheduler.cli import console
from rescheduler.cli.help_page import INPUT_OUTPUT
from rescheduler.cli.snapshot_input import listing_progress
from rescheduler.core.model.wording import counted
from rescheduler.errors import BadInput
from rescheduler.schema.settings.common import ConnectionSettings, PolicySettings
from rescheduler.schema.settings.installed import ControllerSettings

_OUTPUT_HELP = "The file to write, as JSON. A name that ends in .gz is compressed, and - is standard output."
_ANONYMIZE_HELP = (
    "Replace names, labels and UIDs, keeping every plan the same. "
    "Only Kubernetes' own names and those that the flags below give stay."
)


def command(
    connection: ConnectionSettings,
    policy: PolicySettings,
    installed: ControllerSettings,
    output: Annotated[
        str,
        typer.Option(
            "-o", "--output", metavar="FILE", help=_OUTPUT_HELP, show_default=False, rich_help_panel=INPUT_OUTPUT
        ),
    ],
    anonymize: Annotated[bool, typer.Option("--anonymize", help=_ANONYMIZE_HELP, rich_help_panel=INPUT_OUTPUT)] = False,
) -> None:
    """Record what the planner reads of a cluster, and the controller's settings and state.

    It only reads. The file holds no environment, commands, images, secrets or unrelated annotations.

    $ rescheduler snapshot -o cluster.json.gz             # for the other commands to read
    $ rescheduler snapshot --anonymize -o shared.json.gz  # to give to someone else
    """
    if output in ("json", "yaml", "wide"):
        raise BadInput(f"here -o names a file, not a format; write -o snapshot.json, -o ./{output}, or -o - to print")

    import asyncio

    from rescheduler.cli.installed import warn_of_unread
    from rescheduler.snapshots.anonymize.anonymizer import Anonymizer
    from rescheduler.snapshots.assembly import unrecorded_warnings
    from rescheduler.snapshots.recorder import record

    anonymizer = Anonymizer(policy.policy()) if anonymize else None
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a draft is removed, as on Ctrl-C
    try:
        with listing_progress() as progress:
            recording, counts = asyncio.run(record(connection, installed, output, progress, anonymizer))
    finally:
        signal.signal(signal.SIGTERM, usual)
    for warning in unrecorded_warnings(recording):
        console.warn(warning)
    if recording.controller:
        warn_of_unread(recording.controller)
    nodes, pods = counts.pop("Node", 0), counts.pop("Pod", 0)
    what = f"{counted(nodes, 'node')}, {counted(pods, 'pod')} and {counted(counts.total(), 'other object')}"
    console.notice("recorded", what if output == "-" else f"{what} in {output}")
