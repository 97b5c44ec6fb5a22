"""`rescheduler drain`."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from rescheduler.analysis.drain.forecast import DrainForecast
from rescheduler.cli import console
from rescheduler.cli.drain_forecasts import forecast_by_flags
from rescheduler.cli.errors import INTERRUPTED
from rescheduler.cli.forecast_flags import ForecastFiles, is_a_forecast
from rescheduler.cli.help_page import ACTION
from rescheduler.cli.installed import in_force
from rescheduler.cli.render.drain_json import drain_document, emptied_document, result_document, rolled_document
from rescheduler.cli.render.drain_page import drain_page
from rescheduler.cli.render.drain_text import print_emptied, print_forecast, print_rolled, print_undone
from rescheduler.cli.render.formats import OutputOrPage, print_as
from rescheduler.cli.render.json_output import VERSION
from rescheduler.cli.snapshot_input import load_snapshot
from rescheduler.cli.streams import whoever_reads
from rescheduler.cli.subjects import known_nodes, no_node_matches, node_names
from rescheduler.core.index.cluster import Cluster
from rescheduler.errors import BadInput
from rescheduler.schema.settings.common import ConnectionSettings, ScopeSettings
from rescheduler.schema.settings.drain import DrainSettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.schema.settings.selectors import parse_selector

if TYPE_CHECKING:
    from rescheduler.cli.draining import Draining

_NODES = typer.Argument(metavar="[NODE]...", help="The nodes to drain.", show_default=False)
_SELECTOR = typer.Option(
    "-l",
    "--selector",
    metavar="SELECTOR",
    help="Drain the nodes that match.",
    show_default=False,
    rich_help_panel=ACTION,
)
_REPLACE = typer.Option(
    "--replace", help="Go wave by wave, with each node coming back empty, as in an upgrade.", rich_help_panel=ACTION
)
_EXEC = typer.Option(
    "--exec",
    metavar="COMMAND",
    help="With --replace: a shell command to run for each empty node, named in $NODE.",
    rich_help_panel=ACTION,
)
_UNDO = typer.Option(
    "--undo", help="Put back the sizes and the cordons that a drain of these nodes changed.", rich_help_panel=ACTION
)


def command(
    settings: DrainSettings,
    scope: ScopeSettings,
    connection: ConnectionSettings,
    installed: ControllerSettings,
    nodes: Annotated[list[str] | None, _NODES] = None,
    selector: Annotated[str | None, _SELECTOR] = None,
    filenames: ForecastFiles = None,
    replace: Annotated[bool, _REPLACE] = False,
    to_run: Annotated[str | None, _EXEC] = None,
    undo: Annotated[bool, _UNDO] = False,
    output: OutputOrPage = "table",
) -> int:
    """Cordon nodes and move their pods, each only once it is shown to have a place, and wait until those are Ready.

    It forecasts first, and changes nothing if a node is blocked. With --dry-run or -f it only forecasts. An only
    replica goes down unless a surge starts a spare for it. Exits 0 if every node drains, 1 if one is blocked or the
    drain stopped, and 2 on bad input.

    $ rescheduler drain node-1 --ignore-daemonsets --dry-run         # only forecast
    $ rescheduler drain -l pool=old --ignore-daemonsets --surge-all  # empty a pool
    """
    if bool(nodes) == (selector is not None):
        raise BadInput("name the nodes to drain, or select them with -l, but not both")
    only_forecasts = is_a_forecast(settings, filenames, output, undo=undo)
    if to_run is not None and (filenames or not replace or not to_run.strip()):
        raise BadInput("--exec needs a command, --replace, and the live cluster instead of -f")
    if replace and not (only_forecasts or to_run or undo):
        raise BadInput("--replace needs --exec with the command that restarts a node, or --dry-run for a forecast")
    snapshot = load_snapshot(None, filenames, connection, installed)
    if nodes:  # a node may have been deleted since the drain that is to be undone
        names = node_names(nodes) if undo else known_nodes(nodes, snapshot.cluster)
    else:
        names = _selected(selector or "", snapshot.cluster)
    if not names and (only_forecasts or undo or not to_run):  # a rolling run may have relabelled all of its own
        raise no_node_matches(selector or "")
    rules, controller = in_force(snapshot, installed, scope)
    policy = settings.policy(rules)
    if filenames:
        return _show(forecast_by_flags(settings, policy, snapshot, names, replacing=replace), output)

    from rescheduler.cli.draining import Draining

    draining = Draining(settings, policy, connection, installed, controller.namespace, snapshot)
    if only_forecasts:
        return _show(draining.forecast(names, replacing=replace), output)
    if undo:
        return _undo(draining, names, output)
    return _roll(draining, names, to_run, selector, output) if to_run else _drain(draining, names, output)


def _selected(text: str, cluster: Cluster) -> tuple[str, ...]:
    try:
        nodes = cluster.nodes.meeting(parse_selector(text).requirements)
    except ValueError as error:
        raise BadInput(f"-l: {error}") from None
    return tuple(state.name for state in cluster.nodes.states(nodes))


def _show(forecast: DrainForecast, output: OutputOrPage) -> int:
    print_as(output, forecast, print_forecast, drain_document, drain_page)
    return int(bool(forecast.blocked))


def _announce(output: OutputOrPage, forecast: DrainForecast) -> None:
    """Print the forecast before the drain begins, except as JSON or YAML, which is one document at the end."""
    if output not in ("json", "yaml"):
        _show(forecast, output)
        sys.stdout.flush()


def _drain(draining: "Draining", nodes: Sequence[str], output: OutputOrPage) -> int:
    outcome = draining.empty(nodes, partial(_announce, output))
    with whoever_reads():
        print_as(output, outcome, print_emptied, emptied_document)
        if outcome.result is None and not (outcome.scale_up and outcome.scale_up.stopped_because):
            has_others = len(outcome.forecast.blocked) < len(outcome.forecast.nodes)
            console.notice("no pod was moved", "--skip-blocked drains the others" if has_others else "no node drains")
    return INTERRUPTED if outcome.was_interrupted else int(not outcome.succeeded)


def _roll(draining: "Draining", nodes: Sequence[str], to_run: str, selector: str | None, output: OutputOrPage) -> int:
    from rescheduler.cli.rolling import Rolling
    from rescheduler.drain.roll import Command

    rolled = Rolling(draining, nodes, Command(to_run, selector)).run(partial(_announce, output))
    with whoever_reads():
        print_as(output, rolled, print_rolled, rolled_document)
    return INTERRUPTED if rolled.was_interrupted else int(bool(rolled.stopped_because))


def _undo(draining: "Draining", nodes: Sequence[str], output: OutputOrPage) -> int:
    result = draining.undo(draining.order(nodes))
    if output in ("json", "yaml"):
        console.print_data({"version": VERSION, "result": result_document(result)}, output)
    else:
        print_undone(result)
    return int(not result.is_tidy)
