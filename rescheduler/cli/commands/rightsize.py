"""`rescheduler rightsize`."""

import sys
import time
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rescheduler.cli.console import counting, print_data, warn
from rescheduler.cli.help_page import INPUT_OUTPUT
from rescheduler.cli.snapshot_input import load_snapshot
from rescheduler.core.model.workloads import Autoscaler
from rescheduler.errors import BadInput
from rescheduler.rightsize.settings import AdviceSettings, PrometheusSettings
from rescheduler.schema.settings.common import ConnectionSettings, PolicySettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.schema.settings.times import parse_moment

if TYPE_CHECKING:
    from rescheduler.rightsize.report import Report


Format = Literal["table", "wide", "json", "yaml", "csv", "patches", "html"]


def command(
    server: PrometheusSettings,
    advice: AdviceSettings,
    policy: PolicySettings,
    connection: ConnectionSettings,
    namespaces: Annotated[
        list[str] | None,
        typer.Option(
            "-n", "--namespace", metavar="NAME", help="Only this namespace. Repeatable.", rich_help_panel=INPUT_OUTPUT
        ),
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("-A", "--all-namespaces", help="The default.", rich_help_panel=INPUT_OUTPUT)
    ] = False,
    snapshots: Annotated[
        list[str] | None,
        typer.Option(
            "-f",
            "--snapshot",
            metavar="FILE",
            help="Simulate the changes on this snapshot; - is stdin.",
            rich_help_panel=INPUT_OUTPUT,
        ),
    ] = None,
    live: Annotated[
        bool,
        typer.Option("--live", help="Simulate the changes on the kubeconfig's cluster.", rich_help_panel=INPUT_OUTPUT),
    ] = False,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="End the history then, as in 2025-06-01T12:00:00Z, not now.",
            rich_help_panel=INPUT_OUTPUT,
        ),
    ] = None,
    output: Annotated[
        Format, typer.Option("-o", "--output", help="The form of the report.", rich_help_panel=INPUT_OUTPUT)
    ] = "table",
) -> int:
    """Advise on requests from 15 days of use, and show what the room would buy.

    By default the advice adds no limit and lowers none. Changes nothing.
    Exits 1 if Prometheus could not be read in full.

    $ rescheduler rightsize --prometheus=http://localhost:9090 -n shop
    $ rescheduler rightsize --prometheus=http://localhost:9090 --live -o patches
    """
    import asyncio

    from rescheduler.rightsize.impact import with_impact, without_impact
    from rescheduler.rightsize.prometheus import connect
    from rescheduler.rightsize.survey import Scope, survey

    if live and snapshots:
        raise BadInput("give --snapshot or --live, not both")
    end = int(time.time()) if at is None else _moment(at)
    chosen = [] if all_namespaces else [name.strip() for each in namespaces or () for name in each.split(",")]
    if "" in chosen:
        raise BadInput("--namespace is empty; name one, or leave the flag out for all")
    no_controller = ControllerSettings(ignore_controller=True)
    snapshot = load_snapshot(snapshots, None, connection, no_controller) if live or snapshots else None
    autoscalers = list(snapshot.cluster.all(Autoscaler).values()) if snapshot else []

    async def read() -> "Report":
        async with connect(server) as prometheus:
            with counting("Reading namespaces") as advance:
                return await survey(
                    prometheus, Scope(end, chosen, server.labels(), autoscalers), advice.goal(), advance
                )

    report = asyncio.run(read())
    if snapshot:
        with counting("Drilling") as advance:
            report = with_impact(report, snapshot.cluster, policy.policy(), snapshot.now, advance)
    else:
        report = without_impact(report, "For those, add --snapshot FILE or --live.")
    _print(report, output)
    for finding in report.findings:
        warn(finding.message)
    return 1 if report.incomplete else 0


def _moment(text: str) -> int:
    try:
        return int(parse_moment(text, time.time()))
    except ValueError as error:
        raise BadInput(f"--at: {error}") from None


def _print(report: "Report", output: Format) -> None:
    from rescheduler.cli.render.rightsize import data, html, terminal

    match output:
        case "table" | "wide":
            terminal.show(report, wide=output == "wide")
        case "json" | "yaml":
            print_data(data.document(report), output)
        case "csv":
            data.write_csv(report, sys.stdout)
        case "patches":
            sys.stdout.writelines(data.patch_commands(report))
        case "html":
            sys.stdout.write(html.render(report))
