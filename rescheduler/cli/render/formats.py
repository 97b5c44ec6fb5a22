"""The values of `-o`, and the choice between the forms that they name."""

from collections.abc import Callable
from typing import Annotated, Literal, Protocol, TypeVar

import typer

from rescheduler.cli.console import print_data
from rescheduler.cli.help_page import INPUT_OUTPUT

_OUTPUT = typer.Option(
    "-o", "--output", help="The form of the report. wide leaves nothing out.", rich_help_panel=INPUT_OUTPUT
)
Output = Annotated[Literal["table", "wide", "json", "yaml"], _OUTPUT]
OutputOrPage = Annotated[Literal["table", "wide", "json", "yaml", "html"], _OUTPUT]


_Result = TypeVar("_Result", contravariant=True)


class _AsText(Protocol[_Result]):
    def __call__(self, result: _Result, /, *, wide: bool) -> None: ...


def print_as(
    output: OutputOrPage,
    result: _Result,
    as_text: _AsText[_Result],
    as_data: Callable[[_Result], object],
    as_page: Callable[[_Result], str] | None = None,
) -> None:
    """Print the result in the form that `-o` names. A command with no `as_page` must have refused `-o html`."""
    if output in ("json", "yaml"):
        print_data(as_data(result), output)
    elif output == "html" and as_page:
        print(as_page(result), end="")
    else:
        as_text(result, wide=output == "wide")
