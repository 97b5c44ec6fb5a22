"""The values of `-o`."""

from typing import Annotated, Literal

import typer

from rescheduler.cli.help_page import INPUT_OUTPUT

_OUTPUT = typer.Option(
    "-o", "--output", help="The form of the report. wide leaves nothing out.", rich_help_panel=INPUT_OUTPUT
)
Output = Annotated[Literal["table", "wide", "json", "yaml"], _OUTPUT]
OutputOrPage = Annotated[Literal["table", "wide", "json", "yaml", "html"], _OUTPUT]
