"""Reads the files of a directory or archive, and decides which of them can be passed over."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from rescheduler.core.model.wording import counted, some_of
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import Source
from rescheduler.snapshots.parsing import coverage, limits, shapes
from rescheduler.snapshots.parsing.archive import Opener
from rescheduler.snapshots.parsing.compression import Decompressed
from rescheduler.snapshots.parsing.contents import Warn, objects_in_text
from rescheduler.snapshots.parsing.documents import NotKubernetes
from rescheduler.snapshots.parsing.limits import BadFile, Oversized, PastLimit
from rescheduler.snapshots.parsing.places import Place, place_of
from rescheduler.snapshots.parsing.text import Text

_HEAD = 2**12
_LONGEST_QUOTE = 200
_NO_ERRORS = ("", "null", "[]", "{}")
_EMPTY_LISTS = ("null", "[]")
_UNKNOWN_KIND = "Unknown"


@dataclass
class _File:
    """One file, and what has been learnt of it so far."""

    name: str
    path: PurePosixPath
    place: Place
    head: str = ""
    has_objects: bool = False
    has_needed_objects: bool = False
    has_unknown_objects: bool = False  # neither they nor their place give their kind

    def identify(self, item: Json) -> Json | None:
        """Return the object with the kind that its place gives it, or with one that nothing reads.

        Return None, which makes it an error, for a node, pod or budget that is not in a place for one, for anything
        else in such a place, and for something without metadata in the place of a kind that we need.
        """
        shape, named = shapes.shape_of(item), self.place.sources
        if not isinstance(item.get("metadata"), dict):
            if shape or self.place.is_needed:
                return None
        elif source := self._source_of(item, shape):
            return {"apiVersion": source.api_version} | item | {"kind": source.name}
        elif self.place.is_indispensable and not self.place.is_foreign:
            return None
        is_collectors_pod = shape is kinds.POD and self.path.stem == self.path.parent.name  # troubleshoot.sh's runPod
        if shape and not is_collectors_pod and (named or not self.place.is_foreign):
            return None
        self.has_unknown_objects = True
        return item | {"kind": _UNKNOWN_KIND}

    def _source_of(self, item: Json, shape: Source | None) -> Source | None:
        """Return the likeliest kind that the path names and that the object's fields agree with."""
        place = self.place
        if shape or place.is_foreign:
            return shape if shape in place.sources else None
        agreeing = (each for each in place.sources if shapes.could_be(each, item, is_promised=each in place.promised))
        return next(agreeing, None)

    @property
    def is_empty_list(self) -> bool:
        """True if all of its text is `[]` or `null`, as Go writes a list of nothing."""
        return len(self.head) < _HEAD and "".join(self.head.split()) in _EMPTY_LISTS

    def is_other_data(self, error: BadFile) -> bool:
        """True if the error says that the file is not Kubernetes data at all, as opposed to damaged."""
        return isinstance(error, NotKubernetes) and not self.has_objects


class Folder:
    """The data files of a directory or an archive, read in the order of their names."""

    def __init__(self, name: str, base: str, files: Mapping[PurePosixPath, Opener], stored: int, warn: Warn) -> None:
        """`base` is a directory's own name, which is part of each file's place. `stored` is its size on the disk."""
        self._name, self._files, self._stored, self._warn = name, files, stored, warn
        self._base = PurePosixPath(base)
        self._expanded = 0
        self._unneeded: list[str] = []
        self._kindless: list[str] = []
        self._damaged: list[str] = []
        self._oversized: list[str] = []
        self._errors: dict[Source, str] = {}

    def manifests(self) -> Iterator[tuple[str, Iterator[Json]]]:
        """Yield each file's name and objects. Only a file that is not Kubernetes data is passed over."""
        for file in self._in_order():
            yield file.name, self._manifests_in(file)
        self._warn_of_passed_over()

    def recordings(self) -> Iterator[tuple[str, Iterator[Json]]]:
        """Yield each file's name and objects. In a support bundle, a damaged file that is not needed is passed over."""
        for file in self._in_order():
            yield file.name, self._recorded_in(file)
        for warning in (
            *coverage.partial_layout_warnings(self._name, [self._base / path for path in self._files]),
            *coverage.uncollected_warnings(self._name, self._errors),
        ):
            self._warn(warning)
        self._warn_of_passed_over()

    def _in_order(self) -> Iterator[_File]:
        for path in sorted(self._files):
            yield _File(str(self._name / path), path, place_of(self._base / path))

    def _manifests_in(self, file: _File) -> Iterator[Json]:
        try:
            with self._opened(file) as text:
                for item in objects_in_text(text, self._warn):
                    file.has_objects = True
                    yield item
        except NotKubernetes:
            if file.has_objects:
                raise
            self._unneeded.append(str(file.path))

    def _recorded_in(self, file: _File) -> Iterator[Json]:
        try:
            with self._opened(file) as text:
                if file.place.promised and file.is_empty_list:
                    source = file.place.promised[0]
                    yield {"apiVersion": source.api_version, "kind": f"{source.name}List", "items": None}
                    return
                objects = objects_in_text(text, self._warn, file.identify)
                for item in coverage.noting_partial_dump(file.name, objects, self._warn):
                    if file.place.is_indispensable and item.keys().isdisjoint(("apiVersion", "metadata", "items")):
                        raise NotKubernetes(text.place(), "this is not a Kubernetes object: it has no metadata")
                    file.has_objects = True
                    file.has_needed_objects = file.has_needed_objects or _is_needed(item)
                    yield item
        except BadFile as error:
            if not self._can_do_without(file, error):
                raise
            self._note_passed_over(file, error)
        else:
            if file.has_unknown_objects:
                self._kindless.append(str(file.path))

    @contextmanager
    def _opened(self, file: _File) -> Iterator[Text]:
        with self._files[file.path]() as stream:
            text = Text(file.name, map(self._counted, Decompressed(file.name, stream).pieces))
            file.head = text.peek(_HEAD)
            yield text

    def _counted(self, piece: bytes) -> bytes:
        """Return the piece, within the limit on compression for all files together. Links count each time."""
        self._expanded += len(piece)
        limits.check_expansion(self._name, self._stored, self._expanded)
        return piece

    def _can_do_without(self, file: _File, error: BadFile) -> bool:
        """True if a file that could not be read holds nothing that plans need.

        What a damaged file held is known only in a support bundle, and there by its path.
        """
        if file.has_needed_objects or (isinstance(error, PastLimit) and not isinstance(error, Oversized)):
            return False
        if file.is_other_data(error):
            return not file.place.is_indispensable
        return self._has_known_layout and not file.place.is_needed

    def _note_passed_over(self, file: _File, error: BadFile) -> None:
        if file.place.errors_of:
            if (words := " ".join(file.head.split())) not in _NO_ERRORS:
                self._errors[file.place.errors_of] = words.strip("[]{} ").replace('\\"', "'")[:_LONGEST_QUOTE]
        elif file.is_other_data(error):
            self._unneeded.append(str(file.path))
        elif isinstance(error, Oversized):
            self._oversized.append(str(file.path))
        else:
            self._damaged.append(str(file.path))

    @cached_property
    def _has_known_layout(self) -> bool:
        """True for a support bundle, which keeps every kind in a place of its own."""
        return any(place_of(self._base / path).in_known_layout for path in self._files)

    def _warn_of_passed_over(self) -> None:
        for paths, what in (
            (self._damaged, "that cannot be read, outside the places of the kinds that plans need"),
            (self._oversized, "past a limit on one object, outside the places of the kinds that plans need"),
            (self._kindless + self._unneeded, "with no object of a known kind"),
        ):
            if paths:
                self._warn(f"{self._name}: passed over {counted(len(paths), 'file')} {what}: {some_of(paths)}")


def _is_needed(item: Json) -> bool:
    return kinds.source_of(str(item.get("apiVersion") or ""), item["kind"]) in shapes.NEEDED
