"""What `drain` and `make-room` both do on the live cluster: read it, ask admission, move pods, undo, and log."""

import asyncio
import math
import os
import sys
import time
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from rescheduler.cli import console
from rescheduler.cli.snapshot_input import load_snapshot
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.drain.dry_runs import ask_admission
from rescheduler.drain.journal import DrainResult
from rescheduler.drain.order import Order, Progress
from rescheduler.drain.run import drain, undo
from rescheduler.kube.lifetime import until_signalled
from rescheduler.schema.settings.common import ConnectionSettings
from rescheduler.schema.settings.drain import MoveSettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.snapshots.snapshot import Snapshot
from rescheduler.telemetry.logs import configure_logs

T = TypeVar("T")


@dataclass
class Mover:
    """Runs a command's requests, each batch in an event loop of its own, and shows their progress."""

    settings: MoveSettings
    policy: Policy
    connection: ConnectionSettings
    installed: ControllerSettings
    controller_namespace: str | None
    snapshot: Snapshot  # the latest
    deadline: float = math.inf  # set once the clock of --timeout has started
    _log: Path | None = None

    def refresh(self) -> None:
        self.snapshot = load_snapshot(None, None, self.connection, self.installed)

    def start_the_clock(self) -> None:
        if self.settings.timeout:
            self.deadline = min(self.deadline, time.monotonic() + self.settings.timeout)

    def ask_admission(self, pods: Sequence[Pod]) -> bool:
        """Put into the snapshot what the API server says of these pods' replacements. Return whether it was asked."""
        if not (pods and self.settings.ask_admission):
            return False
        risk = "a webhook or a policy may refuse or change a replacement"
        with console.counting("Asking the API server") as count:
            not_asked = asyncio.run(ask_admission(self.connection, pods, self.snapshot.cluster, count))
        for each in not_asked:
            console.warn(f"{risk}, since we did not ask the API server about {each}")
        return True

    def move(self, order: Order) -> DrainResult:
        """Carry out the order's moves, and return how that ended, also after a signal."""
        result = DrainResult()
        try:
            with suppress(KeyboardInterrupt), console.counting("Moving pods") as count:
                self.run(drain(order, result, Progress(count, tell_of_wait)))
        except OSError:  # as when Ctrl-C has ended `tee` too. The result still tells how the drain ended
            if not result.drain:
                raise
        return result

    def undo(self, order: Order) -> DrainResult:
        result = DrainResult()
        with self.logging():
            asyncio.run(undo(order, result, Progress(waiting=tell_of_wait)))
        return result

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Return what the work returns. A signal cancels it, which raises KeyboardInterrupt unless it still returns."""

        async def boxed() -> list[T]:  # `until_signalled` returns None for a signal, which the work may return too
            return [await work]

        with self.logging():
            if (box := asyncio.run(until_signalled(boxed()))) is None:
                raise KeyboardInterrupt
        return box[0]

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Log to --audit-log, or to standard error. In a terminal, which shows the progress, it goes to a file."""
        self._log = self._log or self.settings.audit_log
        if self._log is None and sys.stderr.isatty():
            state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
            self._log = Path(state, "rescheduler", "drain.log")
            self._log.parent.mkdir(parents=True, exist_ok=True)
            console.notice("audit records", str(self._log))
        file = self._log.open("a", encoding="utf-8") if self._log else None
        configure_logs(file=file)
        try:
            yield
        finally:
            configure_logs()  # nothing may be logged to the file once it is closed
            with suppress(OSError):  # a line that could not be written is still in its buffer
                if file:
                    file.close()


def tell_of_wait(awaited: str) -> None:
    with suppress(OSError):  # whoever read the output may have gone
        console.notice("waiting", f"for {awaited}")
