"""`rescheduler status`."""

from typing import Annotated

import typer

from rescheduler.analysis.status import status
from rescheduler.cli.console import working
from rescheduler.cli.help_page import INPUT_OUTPUT
from rescheduler.cli.installed import in_force
from rescheduler.cli.render.formats import OutputOrPage, print_as
from rescheduler.cli.render.status_json import status_document
from rescheduler.cli.render.status_page import status_page
from rescheduler.cli.render.status_text import print_status
from rescheduler.cli.snapshot_input import Filenames, Files, load_snapshot
from rescheduler.core.model.nodes import Namespace
from rescheduler.core.model.workloads import Workload
from rescheduler.errors import BadInput
from rescheduler.schema.settings.common import ConnectionSettings, PolicySettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.schema.settings.run import CapSettings


def command(
    policy: PolicySettings,
    caps: CapSettings,
    connection: ConnectionSettings,
    installed: ControllerSettings,
    files: Files = None,
    filenames: Filenames = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "-n", "--namespace", metavar="NAME", help="List only this one's workloads.", rich_help_panel=INPUT_OUTPUT
        ),
    ] = None,
    output: OutputOrPage = "table",
) -> int:
    """Show what is wrong right now, worst first: with the controller, and with everything that is not running.

    Reads the files, or else the live cluster, and changes nothing. Exits 1 if anything needs a person, 0 if not, and 2
    on bad input.

    $ rescheduler status                  # the whole cluster
    $ rescheduler status -n shop -o wide  # one namespace, in full
    """
    snapshot = load_snapshot(files, filenames, connection, installed)
    cluster = snapshot.cluster
    if namespace is not None and namespace not in cluster.all(Namespace):
        in_use = {pod.namespace for pod in cluster.pods.values()}
        if namespace not in in_use | {each.namespace for each in cluster.all(Workload).values()}:
            raise BadInput(f"there is no namespace {namespace!r}; check the name, or leave -n out for all")
    rules, controller = in_force(snapshot, installed, policy, caps)
    with working("Looking for problems"):
        found = status(cluster, rules, snapshot.now, controller, namespace)
    print_as(output, found, print_status, status_document, status_page)
    return int(found.needs_a_person)
