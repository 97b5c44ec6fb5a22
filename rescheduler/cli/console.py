"""Terminal output. Names and messages come from the cluster, so nothing printed here can act as markup or an escape."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

# Control characters but for newline and tab, lone surrogates, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPED_WIDTH = 200


def printable(text: str) -> str:
    """Return the text with every character that a terminal would obey, rather than show, written as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class _TextOnlyConsole(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        # Escape before a table measures the text. Text objects are escaped later, in `render`, and may be cropped.
        return super().render_str(printable(text), **options)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(printable(segment.text), segment.style)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def _console(*, errors: bool) -> Console:
    on_terminal = (sys.stderr if errors else sys.stdout).isatty()
    return _TextOnlyConsole(
        stderr=errors,
        markup=False,
        emoji=False,
        highlight=False,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        width=None if on_terminal or "COLUMNS" in os.environ else _PIPED_WIDTH,
    )


def stdout() -> Console:
    return _console(errors=False)


def stderr() -> Console:
    return _console(errors=True)


def notice(label: str, message: str) -> None:
    """Print `label: message` to stderr, on one line however many the message has."""
    print(f"{label}: {printable(' '.join(message.split()))}", file=sys.stderr)


def warn(message: str) -> None:
    notice("warning", message)


def print_data(data: Any, form: Literal["json", "yaml"]) -> None:
    """Print the data as JSON or YAML. Both hold the same values, and escape all but printable ASCII."""
    text = json.dumps(data, indent=2, allow_nan=False)
    if form == "json":
        print(text)
        return
    import yaml

    sys.stdout.write(yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper, sort_keys=False, width=_PIPED_WIDTH))


def progress() -> "Progress":
    """Return a progress bar on stderr that is erased when done, and is drawn only on a terminal."""
    from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn

    description = TextColumn("{task.description}", markup=False)
    return _on_a_terminal(description, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())


def _on_a_terminal(*columns: "ProgressColumn") -> "Progress":
    from rich.progress import Progress

    console = stderr()
    is_off = not console.file.isatty() or console.is_dumb_terminal
    return Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=is_off)


@contextmanager
def counting(description: str) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar during the block. Yields a function to call with the count done and the total."""
    with progress() as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show, on a terminal, what a block of unknown length is doing and for how long it has."""
    from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

    with _on_a_terminal(SpinnerColumn(), TextColumn(description, markup=False), TimeElapsedColumn()) as shown:
        shown.add_task(description, total=None)
        yield
