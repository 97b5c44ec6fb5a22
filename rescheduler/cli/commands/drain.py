"""`rescheduler drain`."""

import asyncio
import dataclasses
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescheduler.analysis.drain.forecast import (
    DrainForecast,
    NodeForecast,
    forecast_drain,
    rollouts_in_the_way,
    skipping_the_blocked,
    with_refusals,
)
from rescheduler.cli import console
from rescheduler.cli.installed import in_force
from rescheduler.cli.render.drain_json import drain_document, result_document
from rescheduler.cli.render.drain_page import drain_page
from rescheduler.cli.render.drain_text import print_forecast, print_result, print_undone
from rescheduler.cli.render.formats import OutputOrPage
from rescheduler.cli.snapshot_input import load_snapshot
from rescheduler.cli.streams import drop_unwritable_output
from rescheduler.cli.what_if import known_nodes, node_names
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World
from rescheduler.errors import BadInput
from rescheduler.schema.settings.common import ConnectionSettings, ScopeSettings
from rescheduler.schema.settings.drain import DrainSettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.schema.settings.selectors import parse_selector

if TYPE_CHECKING:
    from rescheduler.drain.connection import DrainOrder
    from rescheduler.snapshots.snapshot import Snapshot

_INTERRUPTED = 130
_NODES = typer.Argument(metavar="[NODE]...", help="The nodes to drain.", show_default=False)
_SELECTOR = typer.Option("-l", "--selector", metavar="SELECTOR", help="Drain the nodes that match.", show_default=False)
_FILES = typer.Option("-f", "--filename", metavar="FILE", help="Only forecast, on this snapshot.", show_default=False)
_REPLACE = typer.Option("--replace", help="Forecast a rolling upgrade, in which each node comes back empty.")
_UNDO = typer.Option("--undo", help="Put back the sizes and the cordons that a drain of these nodes changed.")


def command(
    settings: DrainSettings,
    scope: ScopeSettings,
    connection: ConnectionSettings,
    installed: ControllerSettings,
    nodes: Annotated[list[str] | None, _NODES] = None,
    selector: Annotated[str | None, _SELECTOR] = None,
    filenames: Annotated[list[str] | None, _FILES] = None,
    replace: Annotated[bool, _REPLACE] = False,
    undo: Annotated[bool, _UNDO] = False,
    output: OutputOrPage = "table",
) -> int:
    """Cordon nodes and move their pods, each only once it is shown to have a place, and wait until those are Ready.

    It forecasts first, and changes nothing if a node is blocked. With --dry-run or -f it only forecasts. Exits 0 if
    every node drains, 1 if one is blocked or the drain stopped, and 2 on bad input.
    """
    only_forecasts = bool(filenames) or settings.dry_run != "none"
    if bool(nodes) == (selector is not None):
        raise BadInput("name the nodes to drain, or select them with -l, but not both")
    if (undo and only_forecasts) or (replace and not only_forecasts):
        raise BadInput("--undo cannot be a forecast" if undo else "--replace is only for a forecast; add --dry-run")
    if filenames and settings.dry_run == "server":
        raise BadInput("--dry-run=server needs the live cluster; leave -f out")
    if output == "html" and not only_forecasts:
        raise BadInput("-o html is only for a forecast; add --dry-run")
    snapshot = load_snapshot(None, filenames, connection, installed)
    if nodes:  # a node may have been deleted since the drain that is to be undone
        names = node_names(nodes) if undo else known_nodes(nodes, snapshot.cluster)
    else:
        names = _selected(selector or "", snapshot.cluster)
    rules, controller = in_force(snapshot, installed, scope)
    policy = dataclasses.replace(rules, surge=settings.surge or settings.surge_all, surges_all=settings.surge_all)

    def order_for(
        forecasts: Iterable[NodeForecast], moves: Sequence[Move] = (), waves: Sequence[Sequence[str]] = ()
    ) -> "DrainOrder":
        from rescheduler.drain.connection import DrainOrder

        nodes = [each.node for each in forecasts]
        return DrainOrder(connection, settings, policy, snapshot.cluster, nodes, moves, waves, controller.namespace)

    def forecast_on(taken: "Snapshot", nodes: Sequence[str]) -> DrainForecast:
        if settings.ask_admission and not filenames:
            _ask_admission(connection, settings.goal(nodes), taken.cluster)
        return forecast_drain(settings.goal(nodes), World(taken.cluster, policy, taken.now), replacing=replace)

    def forecast_afresh() -> tuple["Snapshot", DrainForecast]:
        fresh = load_snapshot(None, None, connection, installed)
        still_there = known_nodes(names, fresh.cluster)
        return fresh, forecast_on(fresh, still_there)

    if undo:
        return _undo(order_for(map(NodeForecast, names)), output)
    forecast = forecast_on(snapshot, names)
    if forecast.blocked and not only_forecasts:
        if _scale_back_leftovers(order_for(forecast.nodes)):
            snapshot, forecast = forecast_afresh()  # the spares took room that the pods need
        until, is_passing = time.monotonic() + min(settings.surge_timeout, settings.timeout or math.inf), True
        while is_passing and (workloads := rollouts_in_the_way(forecast, snapshot.cluster, policy)):
            is_passing = _rollouts_ended(order_for(forecast.nodes), workloads, until - time.monotonic())
            snapshot, forecast = forecast_afresh()
    if forecast.blocked and settings.skip_blocked and not replace:
        forecast = skipping_the_blocked(forecast, settings.goal(names), World(snapshot.cluster, policy, snapshot.now))
    if settings.dry_run == "server":
        from rescheduler.drain.connection import refusals

        forecast = with_refusals(forecast, asyncio.run(refusals(order_for(forecast.nodes, forecast.moves))))
    draining = [each for each in forecast.nodes if not each.blockers]
    if only_forecasts or not draining or (forecast.blocked and not settings.skip_blocked):
        _show(forecast, output)
        if not only_forecasts:
            console.notice("no pod was moved", "--skip-blocked drains the others" if draining else "no node drains")
        return int(bool(forecast.blocked))
    return _drain(order_for(draining, forecast.moves, forecast.waves), forecast, output)


def _selected(text: str, cluster: Cluster) -> tuple[str, ...]:
    try:
        nodes = cluster.nodes.meeting(parse_selector(text).requirements)
    except ValueError as error:
        raise BadInput(f"-l: {error}") from None
    if not nodes:
        raise BadInput(f"no node matches {text}; `kubectl get nodes --show-labels` lists their labels")
    return tuple(state.name for state in cluster.nodes.states(nodes))


def _ask_admission(connection: ConnectionSettings, goal: Goal, cluster: Cluster) -> None:
    from rescheduler.drain.connection import ask_admission

    with console.counting("Asking the API server") as count:
        not_asked = asyncio.run(ask_admission(connection, goal, cluster, count))
    for each in not_asked:
        console.warn(
            f"a webhook or a policy may refuse a replacement, since we did not ask the API server about {each}"
        )


def _show(forecast: DrainForecast, output: OutputOrPage) -> None:
    match output:
        case "json" | "yaml":
            console.print_data(drain_document(forecast), output)
        case "html":
            print(drain_page(forecast), end="")
        case _:
            print_forecast(forecast, wide=output == "wide")


def _drain(order: "DrainOrder", forecast: DrainForecast, output: OutputOrPage) -> int:
    from rescheduler.drain.journal import DrainResult
    from rescheduler.drain.run import Progress, drain
    from rescheduler.kube.lifetime import until_signalled

    result, is_data = DrainResult(), output in ("json", "yaml")
    if not is_data:
        _show(forecast, output)
        sys.stdout.flush()
    try:
        with _logging(order.settings.audit_log), console.counting("Moving pods") as count:
            progress = Progress(count, lambda awaited: console.notice("waiting", f"for {awaited}"))
            asyncio.run(until_signalled(drain(order, result, progress)))
        if output in ("json", "yaml"):
            console.print_data(drain_document(forecast) | {"result": result_document(result)}, output)
        else:
            print_result(result, order.nodes, wide=output == "wide")
        sys.stdout.flush()
    except OSError:
        if not result.drain:
            raise
        drop_unwritable_output()  # as when Ctrl-C has ended `tee` too. The exit code still tells how the drain ended
    is_whole = not (result.stopped_because or result.still_raised or forecast.blocked)
    return _INTERRUPTED if result.was_interrupted else int(not is_whole)


def _scale_back_leftovers(order: "DrainOrder") -> bool:
    from rescheduler.drain.journal import DrainResult
    from rescheduler.drain.run import scale_back_leftovers

    result = DrainResult()
    with _logging(order.settings.audit_log):
        had_any = asyncio.run(scale_back_leftovers(order, result))
    for each in result.still_raised:
        console.warn(f"an earlier drain left a workload scaled up: {each}; --undo tries again")
    return had_any


def _rollouts_ended(order: "DrainOrder", workloads: set[Workload], seconds: float) -> bool:
    from rescheduler.drain.run import rollouts_ended
    from rescheduler.kube.lifetime import until_signalled

    keys = ", ".join(sorted(each.key for each in workloads))
    console.notice("waiting", f"for {keys} to finish scaling or rolling out")
    with _logging(order.settings.audit_log):
        have_ended = asyncio.run(until_signalled(rollouts_ended(order, workloads, seconds)))
    if have_ended is None:
        raise KeyboardInterrupt
    return have_ended


def _undo(order: "DrainOrder", output: OutputOrPage) -> int:
    from rescheduler.drain.journal import DrainResult
    from rescheduler.drain.run import undo

    result = DrainResult()
    with _logging(order.settings.audit_log):
        asyncio.run(undo(order, result))
    if output in ("json", "yaml"):
        console.print_data({"version": 1, "result": result_document(result)}, output)
    else:
        print_undone(result)
    return int(bool(result.still_raised))


@contextmanager
def _logging(path: Path | None) -> Iterator[None]:
    """Send the log to the file, or to standard error. In a terminal, which shows the progress, it goes to a file."""
    from rescheduler.telemetry.logs import configure_logs

    if path is None and sys.stderr.isatty():
        path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "rescheduler", "drain.log")
        path.parent.mkdir(parents=True, exist_ok=True)
        console.notice("audit records", str(path))
    file = path.open("a", encoding="utf-8") if path else None
    configure_logs(file=file)
    try:
        yield
    finally:
        configure_logs()  # nothing may be logged to the file once it is closed
        with suppress(OSError):  # a line that could not be written is still in its buffer
            if file:
                file.close()
