"""Runs the real `rescheduler` command against a throwaway control plane, and reads what it reports."""

import http.client
import itertools
import json
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from simulations.control_plane import ControlPlane, free_port
from simulations.control_plane.processes import kill
from simulations.objects import Json
from simulations.waiting import wait_for

_serial = itertools.count(1)


class Rescheduler:
    """One process, started at once. It always has an explicit kubeconfig and a loopback address of its own.

    Unless `wait` is false, this returns once the process is at work. A controller is ready before it has its Lease, and
    until then it logs and does nothing. So one must lead, unless it is a dry run or meant to be a `standby`.
    """

    def __init__(
        self,
        plane: ControlPlane,
        *flags: str,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        wait: bool = True,
        standby: bool = False,
        command: str = "run",
    ) -> None:
        defaults = {"--kubeconfig": str(kubeconfig or plane.kubeconfig), "--listen-address": f"127.0.0.1:{free_port()}"}
        if command == "run":
            defaults["--initial-delay"] = "0s"
        given = dict(flag.partition("=")[::2] for flag in flags)
        arguments = [f"{flag}={value}" for flag, value in defaults.items() if flag not in given]
        self.address = (defaults | given)["--listen-address"]
        self._name = f"rescheduler-{next(_serial)}"
        self._processes = plane.processes
        self._must_lead = command == "run" and not standby
        self.process = plane.spawn(
            self._name, sys.executable, "-m", "rescheduler", command, *arguments, *flags, env=env
        )
        if wait:
            try:
                self.wait_ready()
            except BaseException:
                self.kill()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def wait_ready(self) -> None:
        self._processes.wait_ready(self._name, self.process, self._is_at_work)

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        return self.process.wait(timeout=60)

    def kill(self) -> None:
        kill(self.process)

    def get(self, path: str) -> tuple[int, str]:
        """The status is 0 if nothing answers."""
        try:
            with closing(http.client.HTTPConnection(self.address, timeout=30)) as connection:
                connection.request("GET", path)
                reply = connection.getresponse()
                return reply.status, reply.read().decode()
        except (OSError, http.client.HTTPException):
            return 0, ""

    def metrics_text(self) -> str:
        status, text = self.get("/metrics")
        if status != 200:
            raise RuntimeError(f"/metrics answered {status}:\n{self.output()[-3000:]}")
        return text

    def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the samples that have this name and at least these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.metrics_text())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def output(self) -> str:
        """Standard output and standard error together."""
        return self._processes.log(self._name).read_text(errors="replace")

    def logs(self, event: str | None = None, **fields: object) -> list[Json]:
        """The JSON log lines so far that have this event and these fields."""
        wanted = fields | ({"event": event} if event else {})
        records = []
        for line in self.output().splitlines():
            if line.startswith("{"):
                with suppress(ValueError):  # the last line may be half written
                    records.append(json.loads(line))
        return [record for record in records if wanted.items() <= record.items()]

    def wait_log(self, event: str, **fields: object) -> Json:
        return wait_for(lambda: self.logs(event, **fields), f"the log line {event!r} {fields or ''}")[0]

    def _is_at_work(self) -> bool:
        if self.get("/readyz")[0] != 200:
            return False
        lines = set(self.get("/metrics")[1].splitlines())
        return not (self._must_lead and lines.isdisjoint({"rescheduler_leader 1.0", "rescheduler_dry_run 1.0"}))
