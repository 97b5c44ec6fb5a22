"""The flags by which `drain` and `make-room` only forecast, and change nothing."""

from typing import Annotated

import typer

from rescheduler.cli.help_page import INPUT_OUTPUT
from rescheduler.errors import BadInput
from rescheduler.schema.settings.drain import MoveSettings

ForecastFiles = Annotated[
    list[str] | None,
    typer.Option(
        "-f", "--filename", metavar="FILE", help="Only forecast, on this snapshot.", rich_help_panel=INPUT_OUTPUT
    ),
]


def is_a_forecast(settings: MoveSettings, filenames: list[str] | None, output: str, *, undo: bool) -> bool:
    """Return whether -f or --dry-run is given. Raise `BadInput` if another flag contradicts the answer."""
    only_forecasts = bool(filenames) or settings.dry_run != "none"
    if undo and only_forecasts:
        raise BadInput("--undo cannot be a forecast")
    if filenames and settings.dry_run == "server":
        raise BadInput("--dry-run=server needs the live cluster; leave -f out")
    if output == "html" and not only_forecasts:
        raise BadInput("-o html is only for a forecast; add --dry-run")
    return only_forecasts
