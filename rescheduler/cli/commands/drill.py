"""`rescheduler drill`."""

from dataclasses import replace
from typing import Annotated

import typer

from rescheduler.analysis.drill import Drill, drill, made_worse
from rescheduler.analysis.what_if import WhatIf
from rescheduler.cli.console import counting
from rescheduler.cli.help_page import INPUT_OUTPUT, WHAT_IF
from rescheduler.cli.installed import in_force
from rescheduler.cli.render.drill_text import print_drill
from rescheduler.cli.render.formats import OutputOrPage, print_as
from rescheduler.cli.render.json_output import drill_document
from rescheduler.cli.render.plan_page import drill_page
from rescheduler.cli.snapshot_input import Filenames, Files, load_snapshot
from rescheduler.cli.what_if import FailOn, Manifests, before, read_what_if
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
    add: Manifests = None,
    fail_on: FailOn = "blocked",
    namespace: Annotated[
        str | None,
        typer.Option(
            "-n",
            "--namespace",
            metavar="NAME",
            help="Judge only this one's critical pods. Also for added objects.",
            rich_help_panel=INPUT_OUTPUT,
        ),
    ] = None,
    all_workloads: Annotated[
        bool,
        typer.Option(
            "--all-workloads",
            help="Also find each workload that a lost node or zone leaves short.",
            rich_help_panel=WHAT_IF,
        ),
    ] = False,
    output: OutputOrPage = "table",
) -> int:
    """Find where a critical pod would have no place, worst first.

    Tries the loss of each node and each zone, and a rollout and one more replica of each critical workload. Reads the
    files, or else the live cluster, and changes nothing. Exits 1 if a critical pod is blocked or, with
    --all-workloads, a workload is left short, and 2 on bad input.

    $ rescheduler drill                                  # the critical pods
    $ rescheduler drill cluster.json.gz --all-workloads  # every workload, in a snapshot
    """
    snapshot = load_snapshot(files, filenames, connection, installed)
    rules, controller = in_force(snapshot, installed, policy, caps)
    controller = controller.unbraked() if fail_on == "change" else controller  # a passing state is not the change's
    what_if = read_what_if(snapshot, add, None, namespace or "default")
    pods = (*snapshot.cluster.pods.values(), *what_if.added_pods)
    if namespace is not None and all(pod.namespace != namespace for pod in pods):
        raise BadInput(f"there is no pod in the namespace {namespace!r}; check the name, or leave -n out for all")

    def tried(supposed: WhatIf) -> Drill:
        with counting("Trying scenarios") as advance:
            return drill(
                snapshot.cluster,
                rules,
                snapshot.now,
                advance,
                namespace,
                supposed,
                controller,
                all_workloads=all_workloads,
            )

    baseline = tried(before(what_if, add)) if fail_on == "change" else None
    result = tried(what_if)
    if baseline:
        result = replace(result, worse=made_worse(result, baseline))
    print_as(output, result, print_drill, drill_document, drill_page)
    return int((result.blocked or bool(result.exposed())) if result.worse is None else bool(result.worse))
