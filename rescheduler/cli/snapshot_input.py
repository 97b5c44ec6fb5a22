"""Where a command that answers questions gets its snapshot: files, standard input, or the live cluster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from rescheduler.cli import console
from rescheduler.cli.help_page import INPUT_OUTPUT
from rescheduler.schema.settings.common import ConnectionSettings
from rescheduler.schema.settings.installed import ControllerSettings

if TYPE_CHECKING:
    from rescheduler.snapshots.live import Progress
    from rescheduler.snapshots.snapshot import Snapshot

Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE]...",
        help="Snapshots or kubectl dumps: files, directories, or - for standard input. "
        "With none, the live cluster is read, and never written to.",
        show_default=False,
    ),
]
Filenames = Annotated[
    list[str] | None,
    typer.Option(
        "-f", "--filename", metavar="FILE", help="The same as FILE.", show_default=False, rich_help_panel=INPUT_OUTPUT
    ),
]


def load_snapshot(
    files: list[str] | None, filenames: list[str] | None, connection: ConnectionSettings, controller: ControllerSettings
) -> "Snapshot":
    """Read the files, or with none the live cluster, and print the snapshot's warnings."""
    if paths := [*(files or ()), *(filenames or ())]:
        from rescheduler.snapshots.reader import read_snapshot

        with nullcontext() if "-" in paths else console.working("Reading"):
            snapshot = read_snapshot(paths)
    else:
        import asyncio

        from rescheduler.snapshots.live import live_snapshot

        with listing_progress() as progress:
            snapshot = asyncio.run(live_snapshot(connection, controller, progress))
    gc.freeze()  # the snapshot lives as long as the command, so the collector need never look at it
    for warning in snapshot.warnings:
        console.warn(warning)
    return snapshot


@contextmanager
def listing_progress() -> Iterator["Progress"]:
    """Show a progress bar during the block. Yields the function through which a listing updates it."""
    with console.progress() as bar:
        task = bar.add_task("Connecting", total=None)

        def show(resource: str, done: int, total: int | None) -> None:
            bar.update(task, description=f"Listing {resource}", completed=done, total=total or done + 1)

        yield show
