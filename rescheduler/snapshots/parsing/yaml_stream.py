"""Reads YAML one list item at a time, from libyaml's events.

Every scalar but null stays the text that was written, and the model that reads it decides whether it is a number or a
boolean. So `on`, `1.10`, `0755`, `=` and `2026-13-45` are never turned into something else.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from yaml import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from rescheduler.schema.kubernetes.fields import Json
from rescheduler.snapshots.parsing import limits
from rescheduler.snapshots.parsing.documents import Document, NoData, NotKubernetes
from rescheduler.snapshots.parsing.kubectl_noise import is_kubectl_noise, skip_kubectl_noise
from rescheduler.snapshots.parsing.limits import BadFile, PastLimit
from rescheduler.snapshots.parsing.text import Text

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_MERGE = "<<"
# These come from a wrong code page or a paste from a page. libyaml refuses them, or does not take them for a space.
_UNPRINTABLE = re.compile(r"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\xa0\u2028\u2029\ufffe\uffff]")


class _Feed:
    """The text as a file for libyaml. Lines of kubectl's noise are blanked, so that the others keep their numbers."""

    def __init__(self, text: Text, complain: Callable[[str], None]) -> None:
        self._text, self._complain = text, complain
        self.since_last_object = 0
        self.ends_in_mid_line = False

    def read(self, size: int = 2**14) -> str:
        lines: list[str] = []
        while size > 0 and (line := self._text.take_line().lstrip("\ufeff")):
            if "\0" in line:
                raise BadFile(self._text.name, "this is binary data, not JSON or YAML")
            if line[0] != " " and is_kubectl_noise(line):
                line = "\n" * skip_kubectl_noise(line, self._text, self._complain)
            else:
                self.since_last_object += len(line)
            lines.append(line)
            self.ends_in_mid_line = not line.endswith("\n")
            size -= len(line)
        if self.since_last_object > limits.LARGEST_OBJECT:
            raise limits.too_large(f"{self._text.name}, before line {self._text.line_number()}")
        return _UNPRINTABLE.sub(" ", "".join(lines))


class YamlDocuments:
    """An iterable of the YAML documents in the rest of the text."""

    def __init__(self, text: Text, complain: Callable[[str], None]) -> None:
        self._text, self._first_line = text, text.line_number()
        self._feed = _Feed(text, complain)
        self._parser: Any = yaml.CBaseLoader(self._feed)
        self._event: Any = None
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each with the number of its values and characters
        self._written = self._aliased = 0  # values
        self._written_text = self._aliased_text = 0  # characters
        self._has_repeated_key = False

    @property
    def ends_in_mid_line(self) -> bool:
        """True if anything follows the last line break, even if it is only indentation."""
        return self._feed.ends_in_mid_line

    def refuse_repeated_keys(self, item: Json) -> None:
        """Raise BadFile if a key within this object was given twice, with different values.

        The parser does not know an object's kind, so it only puts a mark in place of such a key's value. The mark is
        plain data, which can wait as JSON for the kind of its list.
        """
        pending: list[Any] = [item] if self._has_repeated_key else []
        while pending:
            match pending.pop():
                case {"\0place": str(place), "\0repeated": str(key)}:
                    raise BadFile(place, f"{key!r} is given twice, with different values", "remove one")
                case dict(mapping):
                    pending += mapping.values()
                case list(values):
                    pending += values

    def __iter__(self) -> Iterator[Document]:
        while self._advance():
            if type(self._event) is DocumentStartEvent:
                self._anchors.clear()
                yield from self._documents(self._advance())

    def _documents(self, event: Any) -> Iterator[Document]:
        self._feed.since_last_object = 0
        if type(event) is MappingStartEvent:
            yield Document(self._fields(), self._place, may_be_cut=not event.flow_style)
            return
        for value in self._items() if type(event) is SequenceStartEvent else [self._value(event, 0)]:
            if isinstance(value, dict):
                yield Document(iter(value.items()), self._place)
            elif value is not None:
                error = NoData if type(event) is ScalarEvent else NotKubernetes
                raise error(self._place(event), "this is neither a Kubernetes object nor a list of them")

    def _advance(self) -> Any:
        try:
            self._event = self._parser.get_event()
        except yaml.MarkedYAMLError as error:
            raise self._malformed(error) from None
        return self._event

    def _fields(self) -> Iterator[tuple[str, Any]]:
        while type(event := self._advance()) is not MappingEndEvent:
            name, event = self._key(event), self._advance()
            self._feed.since_last_object = 0
            is_list = name == "items" and type(event) is SequenceStartEvent
            yield name, self._items() if is_list else self._value(event, 1)

    def _items(self) -> Iterator[Any]:
        while type(event := self._advance()) is not SequenceEndEvent:
            self._feed.since_last_object = 0
            yield self._value(event, 2)

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event)
        before = self._totals() if event.anchor else None
        self._written += 1
        value: Any
        if kind is ScalarEvent:
            self._written_text += len(event.value)
            value = None if event.value in _NULLS and event.implicit[0] else event.value
        elif depth > limits.DEEPEST_NESTING:
            raise limits.too_deep(self._place())
        elif kind is MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(member := self._advance()) is not SequenceEndEvent:
                value.append(self._value(member, depth + 1))
        if before:
            values, characters = self._totals()
            self._anchors[event.anchor] = value, values - before[0], characters - before[1]
        return value

    def _totals(self) -> tuple[int, int]:
        """Return the number of values and of characters so far, with the aliases expanded."""
        return self._written + self._aliased, self._written_text + self._aliased_text

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: list[Any] = []
        while type(event := self._advance()) is not MappingEndEvent:
            key, value = self._key(event), self._value(self._advance(), depth)
            if key == _MERGE and isinstance(value, dict | list):
                merged += value if isinstance(value, list) else [value]
            elif (first := mapping.setdefault(key, value)) is not value and first != value:
                self._has_repeated_key = True
                mapping[key] = {"\0place": self._place(event), "\0repeated": key[:80]}
        if not merged:
            return mapping
        sources = (source for source in (*reversed(merged), mapping) if isinstance(source, dict))
        return {key: value for source in sources for key, value in source.items()}

    def _key(self, event: Any) -> str:
        if type(event) is ScalarEvent and not event.anchor:
            self._written_text += len(event.value)
            return str(event.value)
        if type(event) in (MappingStartEvent, SequenceStartEvent):
            advice = "if this is a Helm template, render it first with `helm template`"
            raise BadFile(self._place(), "a list or a mapping stands where a field's name should", advice)
        key = self._value(event, 0)
        return key if isinstance(key, str) else ""

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise BadFile(self._place(), f"the alias *{event.anchor} has no anchor that ends before it", "mend it")
        value, values, characters = self._anchors[event.anchor]
        self._aliased += values
        self._aliased_text += characters
        if self._aliased > limits.FREE_ALIASED_VALUES + limits.ALIASED_PER_WRITTEN * self._written:
            raise PastLimit(self._place(), f"aliases expand past the limit of {limits.FREE_ALIASED_VALUES:,} values")
        if self._aliased_text > limits.FREE_ALIASED_TEXT + limits.ALIASED_PER_WRITTEN * self._written_text:
            raise PastLimit(self._place(), f"aliases expand past the limit of {limits.FREE_ALIASED_TEXT // 2**20} MiB")
        self._feed.since_last_object += values + characters
        if self._feed.since_last_object > limits.LARGEST_OBJECT:
            raise limits.too_large(self._place())
        return value

    def _place(self, event: Any = None) -> str:
        return self._at((event or self._event).start_mark)

    def _at(self, mark: Any) -> str:
        return f"{self._text.name}, line {self._first_line + mark.line}, column {mark.column + 1}"

    def _malformed(self, error: yaml.MarkedYAMLError) -> BadFile:
        place = self._at(error.problem_mark)
        if "nesting depth" in str(error.problem):  # libyaml's own limit, met while it looks ahead
            return limits.too_deep(place)
        on_last_line = self._first_line + getattr(error.problem_mark, "line", 0) >= self._text.line_number()
        if on_last_line and not self._text.peek(1):
            return BadFile(place, f"the YAML is truncated or malformed ({error.problem})")
        return BadFile(place, f"malformed YAML ({error.problem})", f"mend it, or {limits.RECORD_AGAIN}")
