"""`rescheduler make-room`."""

from contextlib import nullcontext
from functools import partial
from typing import Annotated

import typer

from rescheduler.analysis.simulator import Step
from rescheduler.cli import console
from rescheduler.cli.errors import INTERRUPTED
from rescheduler.cli.forecast_flags import ForecastFiles, is_a_forecast
from rescheduler.cli.help_page import ACTION
from rescheduler.cli.installed import in_force
from rescheduler.cli.render.drain_json import result_document
from rescheduler.cli.render.formats import OutputOrPage, print_as
from rescheduler.cli.render.json_output import VERSION
from rescheduler.cli.render.room_output import print_room, print_step, print_undone, room_document, room_page
from rescheduler.cli.room_forecasts import Room, RoomForecaster, pods_asked_for
from rescheduler.cli.snapshot_input import load_snapshot
from rescheduler.cli.streams import whoever_reads
from rescheduler.cli.subjects import SUBJECT, SubjectNamespace
from rescheduler.errors import BadInput
from rescheduler.schema.settings.common import ConnectionSettings, ScopeSettings
from rescheduler.schema.settings.drain import MoveSettings
from rescheduler.schema.settings.installed import ControllerSettings

_UNDO = typer.Option(
    "--undo",
    help="Lift the holds, and put back the sizes, that any run which was killed has left.",
    rich_help_panel=ACTION,
)


def command(
    settings: MoveSettings,
    scope: ScopeSettings,
    connection: ConnectionSettings,
    installed: ControllerSettings,
    subject: Annotated[str | None, SUBJECT] = None,
    namespace: SubjectNamespace = None,
    filenames: ForecastFiles = None,
    undo: Annotated[bool, _UNDO] = False,
    output: OutputOrPage = "table",
) -> int:
    """Move pods of no higher priority so that a pending pod fits, and wait until it and their replacements are Ready.

    For a workload it does so for each pending pod. It changes nothing for a pod that has no plan in which nobody is
    stranded. Exits 0 if every pod has a node, 1 if one has no plan or the moves stopped, and 2 on bad input.

    $ rescheduler make-room ml/train-0 --dry-run  # only show the plan
    $ rescheduler make-room deploy/api -n shop    # move pods for each pending one
    """
    if not (subject or undo):
        raise BadInput("name the pod or the workload to make room for, as in `rescheduler make-room deploy/NAME`")
    only_forecasts = is_a_forecast(settings, filenames, output, undo=undo)
    snapshot = load_snapshot(None, filenames, connection, installed)
    rules, controller = in_force(snapshot, installed, scope)
    forecaster = RoomForecaster(settings, settings.policy(rules))
    asked = None if undo else pods_asked_for(subject or "", namespace, snapshot.cluster, rules)
    if asked and filenames:
        return _show(forecaster.forecast(asked, snapshot), output)

    from rescheduler.cli.making_room import MakingRoom

    making = MakingRoom(forecaster, connection, installed, controller.namespace, snapshot)
    if asked is None:
        nodes, result = making.undo()
        if output in ("json", "yaml"):
            console.print_data({"version": VERSION, "released": nodes, "result": result_document(result)}, output)
        else:
            print_undone(nodes, result)
        return int(not result.is_tidy)
    return _show(making.forecast(asked) if only_forecasts else making.make(asked, partial(_announce, output)), output)


def _announce(output: OutputOrPage, step: Step) -> None:
    """Print a plan before it is carried out, except as JSON or YAML, which is one document at the end."""
    if output not in ("json", "yaml"):
        with whoever_reads():
            print_step(step, wide=output == "wide")


def _show(room: Room, output: OutputOrPage) -> int:
    with whoever_reads() if room.is_real else nullcontext():
        print_as(output, room, print_room, room_document, room_page)
    return INTERRUPTED if room.was_interrupted else int(not room.succeeded)
