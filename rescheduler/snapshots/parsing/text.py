"""Reads a file as text, a piece at a time, whatever its encoding and line ends."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from itertools import chain

from rescheduler.snapshots.parsing import limits, memory

_KEPT_BEHIND = 80  # enough to step back over a line's indentation


class Text:
    """A sliding window on a file's text. What lies before `position` may be dropped at the next `extend`."""

    def __init__(self, name: str, pieces: Iterator[bytes]) -> None:
        self.name = name
        self.window = ""
        self.position = 0
        self.at_end = False  # the window reaches the end of the file
        self._pieces = _decoded(pieces)
        self._lines_dropped = 0
        self._columns_dropped = 0

    def extend(self) -> bool:
        """Read more text into the window. Return False if there was none.

        What lies ahead at least doubles, so that parsing a long value again after each call takes linear time in all.
        """
        if self.at_end:
            return False
        memory.check()
        cut = max(0, self.position - _KEPT_BEHIND)
        dropped, ahead = self.window[:cut], [self.window[cut:]]
        if len(ahead[0]) > limits.LARGEST_OBJECT:
            raise limits.too_large(self.place())
        self._columns_dropped = self._column(cut) - 1
        self._lines_dropped += dropped.count("\n")
        wanted = len(ahead[0])
        for piece in self._pieces:
            ahead.append(piece)
            wanted -= len(piece)
            if wanted < 0:
                break
        else:
            self.at_end = True
        self.window, self.position = "".join(ahead), self.position - cut
        return len(self.window) > len(ahead[0])

    def skip(self, run: re.Pattern[str]) -> None:
        """Move past what `run` matches, however long. It must be a repeated character class, such as `[ ]*`."""
        while True:
            if found := run.match(self.window, self.position):
                self.position = found.end()
            if self.position < len(self.window) or not self.extend():
                return

    def peek(self, length: int) -> str:
        while len(self.window) - self.position < length and not self.at_end:
            self.extend()
        return self.window[self.position : self.position + length]

    def take_line(self) -> str:
        """Return the rest of the line, with its line end, and move past it. Return "" at the end of the file."""
        while (end := self.window.find("\n", self.position)) < 0 and self.extend():
            pass
        start, self.position = self.position, end + 1 if end >= 0 else len(self.window)
        return self.window[start : self.position]

    def line_number(self, position: int | None = None) -> int:
        return self._lines_dropped + self.window.count("\n", 0, self.position if position is None else position) + 1

    def place(self, position: int | None = None) -> str:
        """Return the file's name, line and column, for a message."""
        position = self.position if position is None else position
        return f"{self.name}, line {self.line_number(position)}, column {self._column(position)}"

    def _column(self, position: int) -> int:
        line_end = self.window.rfind("\n", 0, position)
        return position - line_end if line_end >= 0 else self._columns_dropped + position + 1


def _decoded(pieces: Iterator[bytes]) -> Iterator[str]:
    """Yield the bytes as text, with every line end turned into a line feed.

    Undecodable bytes, as from a Windows code page, are replaced. Nothing is lost: every field that we read is ASCII.
    """
    head = next(pieces)
    decoder = codecs.getincrementaldecoder(json.detect_encoding(head))(errors="replace")
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    for piece in chain([head], pieces):
        yield lines.decode(piece)
    yield lines.decode(b"", final=True)
