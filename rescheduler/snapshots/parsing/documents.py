"""Extracts the Kubernetes objects from a JSON or YAML document."""

import gzip
import io
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import source_of
from rescheduler.snapshots.parsing import limits
from rescheduler.snapshots.parsing.limits import BadFile

USE_JSON = "record the cluster with `rescheduler snapshot -o FILE`, or give kubectl `-o json`"
_OPENING_FIELDS = ("apiVersion", "kind", "items")

Identify = Callable[[Json], Json | None]
"""Returns an object that has no kind with the one that its file's place gives it, or None if it gives none."""


class Document(NamedTuple):
    """One top-level mapping, whose fields are parsed as they are asked for."""

    fields: Iterator[tuple[str, Any]]  # the value of `items` may be an iterator, to be used up before the next field
    place: Callable[[], str]  # where the parser is now
    may_be_cut: bool = False  # nothing marks its end, as in block YAML


class NotKubernetes(BadFile):
    """The file holds something other than Kubernetes objects. Within a directory, such a file is skipped."""

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(place, cause, USE_JSON)


class NoData(NotKubernetes):
    """The file is blank, or is plain text. If its name promises nodes, pods or budgets, it is taken to be damaged."""


class _Waiting:
    """Items whose kind comes after them, as a typed list's does once keys are sorted. They are kept compressed."""

    def __init__(self) -> None:
        self._packed = io.BytesIO()
        self._lines: io.TextIOWrapper | None = None
        self._count = 0

    def add(self, item: Json, document: Document) -> None:
        self._count += 1
        if self._count > limits.MOST_OBJECTS:
            raise limits.too_many(document.place(), "objects", limits.MOST_OBJECTS)
        self._lines = self._lines or gzip.open(self._packed, "wt", compresslevel=1, encoding="ascii")  # noqa: SIM115
        self._lines.write(json.dumps(item) + "\n")

    def __iter__(self) -> Iterator[Json]:
        if self._lines:
            self._lines.close()
            self._packed.seek(0)
            with gzip.open(self._packed, "rt", encoding="ascii") as lines:
                yield from map(json.loads, lines)


def objects_in(document: Document, identify: Identify, depth: int = 0) -> Iterator[Json]:
    """Yield the objects in the document, each with a `kind`.

    A list is yielded too, after its items and without them, because its other fields can matter.
    """
    if depth > limits.DEEPEST_NESTING:
        raise limits.too_deep(document.place())
    fields: Json = {}
    kindless = _Waiting()
    for name, value in document.fields:
        if _begins_another(name, fields):
            yield from _finished(fields, kindless, document, identify)
            fields, kindless = {}, _Waiting()
        if name != "items" or not isinstance(value, Iterator | list):
            fields[name] = value
            continue
        fields[name] = None
        for item in value:
            if type(item) is not dict:
                raise BadFile(document.place(), "an item of the list is not an object, so it is malformed or truncated")
            if "items" in item:
                yield from objects_in(Document(iter(item.items()), document.place), identify, depth + 1)
            elif type(item.get("kind")) is str:
                yield item
            elif "kind" in fields:
                yield _typed(item, fields, document, identify)
            else:
                kindless.add(item, document)
    yield from _finished(fields, kindless, document, identify)


def is_read(item: Json) -> bool:
    """True for an object of a kind that a snapshot or a manifest is read for, and for a list that may hold one."""
    kind = str(item["kind"])
    return kind in ("List", "CronJob") or bool(source_of(str(item.get("apiVersion") or ""), kind.removesuffix("List")))


def _begins_another(name: str, fields: Json) -> bool:
    """True if a repeated field starts the next object: `kubectl get -o yaml >> FILE` puts no `---` between outputs."""
    return name in fields and "kind" in fields and (name in _OPENING_FIELDS or is_read(fields))


def _finished(fields: Json, kindless: _Waiting, document: Document, identify: Identify) -> Iterator[Json]:
    """Check a mapping that has ended. Yield the items that were waiting for its kind, then the mapping itself."""
    kind = fields.get("kind")
    if "items" in fields and kind is None:
        if document.may_be_cut:
            raise BadFile(document.place(), "the list ends before its `kind: List`, so the file is truncated")
        kind = fields["kind"] = "List"
    elif kind is None and "metadata" in fields and (identified := identify(fields)):
        fields, kind = identified, identified["kind"]
    if not isinstance(kind, str):
        if "apiVersion" in fields or "metadata" in fields:
            raise BadFile(document.place(), "the object that ends here has no kind, so it is malformed or truncated")
        raise NotKubernetes(document.place(), "this is not a Kubernetes object: it has no kind")
    if kind == "Table":
        raise BadFile(document.place(), "this is a table for display, which leaves out most of each object", USE_JSON)
    if kind == "Status" and fields.get("status") == "Failure":
        raise BadFile(document.place(), f"this is the API server's refusal: {str(fields.get('message'))[:200]}")
    if fields.get("items") is not None:
        raise BadFile(document.place(), "the field `items` is not a list")
    for item in kindless:
        yield _typed(item, fields, document, identify)
    yield fields


def _typed(item: Json, whole: Json, document: Document, identify: Identify) -> Json:
    """Return the item with the kind that its list implies: an item of a PodList is a Pod."""
    kind = whole["kind"]
    if not isinstance(kind, str) or kind == "List" or not kind.endswith("List"):
        if identified := identify(item):
            return identified
        raise BadFile(document.place(), "an item of the list has no kind, so it is malformed or truncated")
    return {"apiVersion": whole.get("apiVersion")} | item | {"kind": kind.removesuffix("List")}
