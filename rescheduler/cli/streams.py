"""Standard output and standard error, when nobody reads them any more."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def drop_unwritable_output() -> None:
    """Discard what cannot be written to stdout or stderr. Python tries again as it exits, and would then exit 120."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def whoever_reads() -> Iterator[None]:
    """Ignore a failure to print. Ctrl-C may have ended `tee` too, and the exit code must still tell what happened."""
    try:
        yield
        sys.stdout.flush()
    except OSError:
        drop_unwritable_output()
