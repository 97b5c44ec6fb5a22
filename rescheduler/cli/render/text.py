"""Reports for a terminal. As with kubectl, a name is never cut or folded, so that it can be copied."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.text import Text

from rescheduler.cli.console import printable, stdout
from rescheduler.cli.render.page import Tone

Cell = str | Text
_STYLES: dict[Tone, str] = {"good": "green", "warn": "yellow", "bad": "red", "plain": "dim"}
_LABEL_WIDTH = 11
_NARROWEST_PROSE = 30
_SHORTEST_SCREEN = 24


def toned(text: str, tone: Tone) -> Text:
    return _as_text(text, _STYLES[tone])


def strong(text: str) -> Text:
    return _as_text(text, "bold")


def _as_text(cell: Cell, style: str = "") -> Text:
    """Return the cell as escaped text on one line, so that a name cannot pass for a row of its own."""
    return cell if isinstance(cell, Text) else Text(printable(cell).replace("\n", "\\n"), style)


def _label(text: str) -> Text:
    return toned(f"  {text:<{_LABEL_WIDTH}}", "plain")


class Report:
    """Collects lines of text, and prints them when `print` is called."""

    def __init__(self) -> None:
        self._console = stdout()
        self._lines: list[Text] = []

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def width(self) -> int:
        return self._console.width

    @property
    def screen(self) -> int:
        """How many lines fit on the screen, above the prompt."""
        return max(_SHORTEST_SCREEN, self._console.height) - 1

    def truncate(self, lines: int) -> None:
        del self._lines[lines:]

    def heading(self, *parts: Cell) -> None:
        """Begin a paragraph."""
        self.gap()
        self.line(*parts)

    def line(self, *parts: Cell) -> None:
        self._lines.append(Text.assemble(*map(_as_text, parts)))

    def prose(self, text: str, lead: Cell = "  ") -> None:
        """Add text wrapped to the terminal, with `lead` before its first line and the others indented to match."""
        width = max(_NARROWEST_PROSE, self._console.width - len(lead))
        for index, line in enumerate(textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)):
            self.line(" " * len(lead) if index else lead, line)

    def field(self, label: str, text: str) -> None:
        self.prose(text, _label(label))

    def fields(self, lines: Iterable[tuple[str, str]]) -> None:
        for label, text in lines:
            self.field(label, text)

    def more(self, hidden: int, indent: int = 0) -> None:
        """Add a line that counts the items which only `-o wide` lists, if there are any."""
        if hidden > 0:
            self.line(" " * indent, toned(f"and {hidden} more; -o wide lists them", "plain"))

    def stopped(self, because: str, label: str = "STOPPED") -> None:
        """Add an empty line, and why the command did not finish."""
        self.line()
        self.prose(f"{because.rstrip('.')}.", toned(f"{label}  ", "bad"))

    def command(self, label: str, text: str) -> None:
        """Add a field that is not wrapped, so that it can be pasted."""
        self.line(_label(label), text)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Cell]], indent: int = 0) -> None:
        """Add aligned columns, under a row of headers if there are any."""
        cells = [[_as_text(cell) for cell in row] for row in rows]
        if headers:
            cells.insert(0, [toned(header, "plain") for header in headers])
        widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = (cell + " " * (width - cell.cell_len + 2) for cell, width in zip(row, widths, strict=True))
            self.line(" " * indent, *padded)
            self._lines[-1].rstrip()

    def gap(self) -> None:
        if self._lines:
            self._lines.append(Text())

    def notes(self, notes: Sequence[str]) -> None:
        if notes:
            self.gap()
        for note in notes:
            self.prose(note, toned("Note: ", "warn"))

    def print(self) -> None:
        for line in self._lines:
            self._console.print(line, soft_wrap=True)
