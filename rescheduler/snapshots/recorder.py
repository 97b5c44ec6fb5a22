"""Recording a live cluster as a snapshot file."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from rescheduler.kube.client import connect
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.settings.common import ConnectionSettings
from rescheduler.schema.settings.installed import ControllerSettings
from rescheduler.schema.stored import snapshot_header
from rescheduler.schema.stored.snapshot_header import Recording
from rescheduler.snapshots.anonymize.anonymizer import Anonymizer
from rescheduler.snapshots.anonymize.controller import renamed_controller
from rescheduler.snapshots.atomic_file import check_writable, snapshot_output
from rescheduler.snapshots.live import Progress, list_cluster

_COMPACT = json.JSONEncoder(separators=(",", ":"))


class Recorded(NamedTuple):
    """A summary of what `record` wrote."""

    recording: Recording  # with the true names, also if the file is anonymized
    counts: Counter[str]  # by kind


async def record(
    connection: ConnectionSettings,
    controller: ControllerSettings,
    output: str,
    progress: Progress,
    anonymizer: Anonymizer | None,
) -> Recorded:
    """List the cluster and write its snapshot to `output`.

    Objects are spooled to a temporary file, so memory stays flat and `output` gets nothing until all are listed.
    """
    check_writable(output)
    counts: Counter[str] = Counter()
    with tempfile.TemporaryFile("w+", encoding="ascii") as spool:

        def keep(page: Iterable[Json]) -> None:
            for item in page:
                counts[item["kind"]] += 1
                spool.write(_COMPACT.encode(item) + "\n")

        def spooled() -> Iterator[Json]:
            spool.seek(0)
            return map(json.loads, spool)

        async with connect(connection, read_only=True) as client:
            made = await list_cluster(client, keep, controller, progress)
        objects = spooled()
        if anonymizer:
            _anonymous(made, anonymizer)  # every name must be seen before any gets its stand-in
            objects = anonymizer.anonymized(spooled)
        with snapshot_output(output) as file:
            write_snapshot(file, _anonymous(made, anonymizer) if anonymizer else made, objects)
    return Recorded(made, counts)


def _anonymous(made: Recording, anonymizer: Anonymizer) -> Recording:
    """Return the header without the version's suffix or custom resources' names, which can identify a company."""
    built_in = {source.resource for source in kinds.SOURCES}
    return Recording(
        time=made.time,
        server_version=made.server_version.partition("-")[0].partition("+")[0],
        unrecorded=tuple(dict.fromkeys(name if name in built_in else "custom resources" for name in made.unrecorded)),
        anonymized=True,
        security_contexts=made.security_contexts,
        devices=made.devices,
        controller=made.controller and renamed_controller(made.controller, anonymizer),
    )


def write_snapshot(output: IO[bytes], made: Recording, objects: Iterable[Json]) -> None:
    """Write the objects as a JSON List with our header, one object a line for grep and diff."""
    fields = made.model_dump_json(exclude_none=True)
    header = f'{{"apiVersion":"v1","kind":"List","{snapshot_header.FIELD}":{fields},"items":['
    output.write(header.encode())
    separator = "\n"
    for item in objects:
        output.write(f"{separator}{_COMPACT.encode(item)}".encode())
        separator = ",\n"
    output.write(b"\n]}\n")
