"""Takes files out of a tar archive in one pass, without writing to the disk.

The files are kept in memory, compressed. So they can be read in the order of their names, as a directory's are, even
when the archive comes through a pipe.
"""

import gzip
import io
import posixpath
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import IO, cast

from rescheduler.snapshots.parsing import limits, memory
from rescheduler.snapshots.parsing.documents import NoData
from rescheduler.snapshots.parsing.limits import BadFile, PastLimit

Opener = Callable[[], IO[bytes]]

_LARGEST_HEADER = 2**17  # a long name, or extended attributes
_MOST_LINKS_IN_A_ROW = 8
_WITH_GZIP_HEADER = 16 + zlib.MAX_WBITS


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def files_in_archive(
    name: str, pieces: Iterator[bytes], wanted: Callable[[PurePosixPath], bool]
) -> dict[PurePosixPath, Opener]:
    """Return a function that opens each wanted file, by its path. A link is followed only to another wanted file."""
    stream = _Stream(name, pieces)
    contents: dict[PurePosixPath, bytes | PurePosixPath] = {}
    try:
        with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as archive:
            for count, entry in enumerate(archive, 1):
                memory.check()
                if count > limits.MOST_ARCHIVE_ENTRIES:
                    raise limits.too_many(name, "entries in the archive", limits.MOST_ARCHIVE_ENTRIES)
                if not wanted(path := _inside(entry.name)):
                    continue
                if entry.issparse():
                    raise BadFile(f"{name}/{path}", "this is a sparse file", "unpack it, and name the directory")
                if entry.isreg():
                    contents[path] = _packed(stream.take(entry.size))
                elif entry.islnk():
                    contents[path] = contents.get(target := _inside(entry.linkname), target)
                elif entry.issym():
                    contents[path] = PurePosixPath(posixpath.normpath(path.parent / entry.linkname))
    except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:  # tarfile lets the last three through
        raise BadFile(name, f"the tar archive is truncated or damaged ({error})") from None
    if stream.last_read != bytes(tarfile.BLOCKSIZE):  # tarfile takes a bad header for the end of the archive
        raise BadFile(name, "the tar archive is truncated or damaged (it has no end marker)")
    for _ in pieces:  # gzip's checksum comes last
        pass
    return {path: partial(_open, f"{name}/{path}", path, contents) for path in contents}


def _inside(name: str) -> PurePosixPath:
    """Return an entry's path without a leading `/`, `./` or `../`."""
    return PurePosixPath(posixpath.normpath(f"/{name}").lstrip("/"))


def _packed(pieces: Iterator[bytes]) -> bytes:
    packer = zlib.compressobj(1, wbits=_WITH_GZIP_HEADER)
    return b"".join([*map(packer.compress, pieces), packer.flush()])


def _open(name: str, path: PurePosixPath, contents: dict[PurePosixPath, bytes | PurePosixPath]) -> IO[bytes]:
    content = contents.get(path)
    for _ in range(_MOST_LINKS_IN_A_ROW):
        if isinstance(content, PurePosixPath):
            content = contents.get(content)
    if not isinstance(content, bytes):
        raise NoData(name, "this is a link to no JSON or YAML file of the archive")
    return cast(IO[bytes], gzip.GzipFile(fileobj=io.BytesIO(content)))


class _Stream:
    """The archive's bytes as a file for `tarfile`, which reads only the headers and seeks only forwards.

    The stream mode of `tarfile` will not do. It takes an archive that was cut between two files for a whole one, reads
    a header of any size into memory, and skips on past the end for as long as a damaged size tells it to.
    """

    def __init__(self, name: str, pieces: Iterator[bytes]) -> None:
        self._name, self._pieces = name, pieces
        self._piece = io.BytesIO()
        self._position = 0
        self.last_read = b""

    def take(self, size: int) -> Iterator[bytes]:
        """Yield the next `size` bytes in pieces, or fewer if the archive ends."""
        while size > 0:
            if data := self._piece.read(min(size, sys.maxsize)):
                size -= len(data)
                self._position += len(data)
                yield data
            elif piece := next(self._pieces, b""):
                memory.check()
                self._piece = io.BytesIO(piece)
            else:
                return

    def read(self, size: int) -> bytes:
        if size > _LARGEST_HEADER:
            raise PastLimit(self._name, f"an entry's header is larger than the limit of {_LARGEST_HEADER // 2**10} KiB")
        self.last_read = b"".join(self.take(size))
        return self.last_read

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("an entry has a negative size")
        for _ in self.take(position - self._position):
            pass

    def tell(self) -> int:
        return self._position
