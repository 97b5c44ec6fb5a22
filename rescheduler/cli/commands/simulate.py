"""`rescheduler simulate`."""

from dataclasses import replace
from typing import Annotated

import typer

from rescheduler.analysis.simulate import made_worse, simulate
from rescheduler.cli.console import working
from rescheduler.cli.help_page import INPUT_OUTPUT
from rescheduler.cli.installed import in_force
from rescheduler.cli.render.formats import OutputOrPage, print_as
from rescheduler.cli.render.json_output import simulation_document
from rescheduler.cli.render.plan_page import simulation_page
from rescheduler.cli.render.plan_text import print_simulation
from rescheduler.cli.snapshot_input import Filenames, Files, load_snapshot
from rescheduler.cli.what_if import FailOn, Manifests, RemovedNodes, before, read_what_if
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
    add: Manifests = None,
    remove_node: RemovedNodes = None,
    fail_on: FailOn = "blocked",
    namespace: Annotated[
        str,
        typer.Option(
            "-n", "--namespace", metavar="NAME", help="For added objects that name none.", rich_help_panel=INPUT_OUTPUT
        ),
    ] = "default",
    output: OutputOrPage = "table",
) -> int:
    """Show the plan for each pending critical pod, each plan seeing the earlier ones.

    Reads the files, or else the live cluster, and changes nothing. Exits 0 if nothing is blocked, 1 if something is,
    and 2 on bad input.

    $ rescheduler simulate                                 # the pods that are pending now
    $ rescheduler simulate --remove-node node-1            # if this node were lost
    $ rescheduler simulate cluster.json.gz --add dns.yaml  # if this were applied
    """
    snapshot = load_snapshot(files, filenames, connection, installed)
    rules, controller = in_force(snapshot, installed, policy, caps)
    controller = controller.unbraked() if fail_on == "change" else controller  # a passing state is not the change's
    what_if, cluster, now = read_what_if(snapshot, add, remove_node, namespace), snapshot.cluster, snapshot.now
    with working("Planning"):
        baseline = simulate(cluster, rules, now, before(what_if, add), controller) if fail_on == "change" else None
        simulation = simulate(cluster, rules, now, what_if, controller)
    if baseline:
        simulation = replace(simulation, worse=made_worse(simulation, baseline, cluster, rules, now))
    print_as(output, simulation, print_simulation, simulation_document, simulation_page)
    return int(simulation.blocked if simulation.worse is None else bool(simulation.worse))
