"""The flags by which a command supposes a change."""

from typing import Annotated, Literal

import typer

from rescheduler.analysis.what_if import AS_IT_IS, WhatIf
from rescheduler.cli.console import warn
from rescheduler.cli.help_page import WHAT_IF
from rescheduler.cli.subjects import known_nodes
from rescheduler.errors import BadInput
from rescheduler.snapshots.snapshot import Snapshot

Manifests = Annotated[
    list[str] | None,
    typer.Option(
        "--add",
        metavar="MANIFEST",
        help="Suppose that this manifest is applied. A workload that exists is rolled out. Repeatable.",
        rich_help_panel=WHAT_IF,
    ),
]
RemovedNodes = Annotated[
    list[str] | None,
    typer.Option(
        "--remove-node",
        metavar="NODE",
        help="Suppose that this node is gone. Repeatable, or comma separated.",
        rich_help_panel=WHAT_IF,
    ),
]
FailOn = Annotated[
    Literal["blocked", "change"],
    typer.Option(
        help="What exits 1: any pod that is blocked, or only those that the supposed change adds.",
        rich_help_panel=WHAT_IF,
    ),
]


def before(what_if: WhatIf, manifests: list[str] | None) -> WhatIf:
    """Return what `--fail-on=change` compares with: all but the manifests or, with none, the cluster as it is."""
    if what_if == AS_IT_IS and not manifests:
        raise BadInput("--fail-on=change needs a change to judge; give one with --add")
    return WhatIf(what_if.removed_nodes) if manifests else AS_IT_IS


def read_what_if(
    snapshot: Snapshot, manifests: list[str] | None, removed_nodes: list[str] | None, namespace: str
) -> WhatIf:
    """Return the change that `--add` and `--remove-node` describe. Raise `BadInput` for an unknown node."""
    names = known_nodes(
        (name for flag in removed_nodes or () for name in flag.split(",")), snapshot.cluster, "--remove-node: "
    )
    if not manifests:
        return WhatIf(names)

    from rescheduler.snapshots.manifests.reader import read_additions

    added = read_additions(manifests, snapshot, namespace=namespace)
    for warning in added.warnings:
        warn(warning)
    return WhatIf(names, tuple(added.pods), tuple(added.values))
