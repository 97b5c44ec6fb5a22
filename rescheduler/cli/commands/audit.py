"""`rescheduler audit`."""

import math
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import Field

from rescheduler.audit.history import History
from rescheduler.audit.logs import LogReader
from rescheduler.audit.query import Query
from rescheduler.audit.summary import summarize
from rescheduler.cli import console
from rescheduler.cli.help_page import INPUT_OUTPUT
from rescheduler.cli.render.audit import audit_document, print_timeline
from rescheduler.cli.render.audit_summary import print_summary, summary_document
from rescheduler.core.model.wording import counted
from rescheduler.errors import BadInput
from rescheduler.schema.settings.common import ConnectionSettings, Namespace
from rescheduler.schema.settings.times import parse_moment
from rescheduler.schema.settings.types import Settings
from rescheduler.snapshots.parsing.compression import Decompressed
from rescheduler.snapshots.parsing.limits import BadFile
from rescheduler.snapshots.parsing.text import Text


class LedgerSettings(Settings):
    """Cluster"""

    controller_namespace: Namespace | None = Field(
        default=None,
        description="Where the controller keeps its ledger. By default it is looked for, in kube-system first.",
    )


def _option(*spellings: str, metavar: str, text: str) -> Any:
    return typer.Option(*spellings, metavar=metavar, help=text, show_default=False, rich_help_panel="Which records")


_FILES = typer.Argument(metavar="[FILE]...", help="The controller's logs; - is standard input.", show_default=False)
_POD = _option("--pod", metavar="[NS/]NAME", text="A victim, its replacement, a preempted pod, or a critical pod.")
_WORKLOAD = _option("--workload", metavar="[NS/][KIND/]NAME", text="The workload of such a pod, as in deploy/web.")
_NAMESPACE = _option("-n", "--namespace", metavar="NAME", text="The namespace of such a pod. By default, all.")
_NODE = _option("--node", metavar="NAME", text="A node that is planned for or held, or that loses a pod.")
_RESCUE = _option("--rescue", metavar="ID", text="A rescue's id as Events give it, or the start of one.")
_SINCE = _option("--since", metavar="TIME", text="A day (2026-03-17, in UTC), an RFC 3339 time, or an age (90m, 7d).")
_UNTIL = _option("--until", metavar="TIME", text="Written as --since is. A day is included whole.")
_SUMMARY = typer.Option(
    "--summary", help="Give totals by namespace and by workload, and no timeline.", rich_help_panel=INPUT_OUTPUT
)
_OUTPUT = typer.Option("-o", "--output", help="The form of the report.", rich_help_panel=INPUT_OUTPUT)


def command(
    ledger: LedgerSettings,
    connection: ConnectionSettings,
    files: Annotated[list[str] | None, _FILES] = None,
    pod: Annotated[str | None, _POD] = None,
    workload: Annotated[str | None, _WORKLOAD] = None,
    namespace: Annotated[str | None, _NAMESPACE] = None,
    node: Annotated[str | None, _NODE] = None,
    rescue: Annotated[str | None, _RESCUE] = None,
    since: Annotated[str | None, _SINCE] = None,
    until: Annotated[str | None, _UNTIL] = None,
    summary: Annotated[bool, _SUMMARY] = False,
    output: Annotated[Literal["timeline", "json", "yaml"], _OUTPUT] = "timeline",
) -> None:
    """Say who was evicted or preempted, when and why.

    Reads the controller's log as `kubectl logs` prints it, from one replica or several. With no file, reads the latest
    evictions from the ledger in the live cluster. It changes nothing.

    $ rescheduler audit                                  # the latest evictions
    $ rescheduler audit controller.log --pod shop/web-1  # why this pod was evicted
    """
    now = time.time()
    start = -math.inf if since is None else _moment("--since", since, now)
    end = math.inf if until is None else _moment("--until", until, now)
    if start >= end:
        raise BadInput(f"--since {since} is not before --until {until}; swap them")
    history = _read_logs(files) if files else _read_ledger(connection, ledger.controller_namespace)
    groups = Query(pod, workload, namespace, node, rescue, start, end).select(history.entries)

    for warning in history.warnings:
        console.warn(warning)
    if history.period and (-math.inf < start < history.period.start or end <= history.period.start):
        console.warn(f"the {history.source} begins later than the time asked about, so it may not hold the answer")
    if summary:
        live, dry_run = (
            summarize((each for each in groups if each[0].record.dry_run is is_dry), history.entries, start, end)
            for is_dry in (False, True)
        )
        if output == "timeline":
            print_summary(history, live, dry_run)
        else:
            console.print_data(summary_document(history, live, dry_run), output)
    elif output == "timeline":
        print_timeline(history, groups)
    else:
        console.print_data(audit_document(history, groups), output)
    if history.entries and not groups:
        console.notice("nothing matches", f"the {history.source} has {counted(len(history.entries), 'other record')}")
    elif files and not groups:
        console.notice("nothing to show", "the log has no audit record; only the leader writes them")


def _moment(flag: str, text: str, now: float) -> float:
    try:
        return parse_moment(text, now, end_of_day=flag == "--until")
    except ValueError as error:
        raise BadInput(f"{flag}: {error}") from None


def _read_logs(names: list[str]) -> History:
    reader, breaks = LogReader(), []
    for name in dict.fromkeys(names):
        if name == "-" and (sys.stdin is None or sys.stdin.isatty()):
            raise BadInput("nothing is piped to standard input; name a log file, or none to read the ledger")
        label = "standard input" if name == "-" else name
        try:
            with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
                reader.read(label, iter(Text(label, Decompressed(label, file).pieces).take_line, ""))
        except OSError as error:
            raise BadInput(f"{name}: {error.strerror}; give a log file, or ask about a pod with --pod") from None
        except BadFile as error:  # what came before the break still counts
            breaks.append(f"{error.place}: {error.cause}")
    try:
        history = reader.history()
    except BadInput:
        if breaks:
            raise BadInput(f"{breaks[0]}; give the log as plain text or gzip") from None
        raise
    return replace(history, warnings=(*breaks, *history.warnings))


def _read_ledger(connection: ConnectionSettings, namespace: str | None) -> History:
    import asyncio

    from rescheduler.audit.ledger import ledger_history

    return asyncio.run(ledger_history(connection, namespace))
