"""What a file's path says of its content, in the layouts of support bundles and of dumps made by hand."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.kinds import Source
from rescheduler.snapshots.parsing.shapes import INDISPENSABLE, NEEDED

_SUFFIX = re.compile(r"\.(json|jsonl|ndjson|yaml|yml)(\.gz)?$", re.IGNORECASE)
_BY_RESOURCE: dict[str, Source] = {source.resource: source for source in kinds.SOURCES} | {
    "pdb": kinds.BUDGET,
    "pdbs": kinds.BUDGET,
    "budgets": kinds.BUDGET,
    "pvs": kinds.VOLUME,
    "pvcs": kinds.CLAIM,
    "resourcequota": kinds.QUOTA,
}
_BY_FOLDER = _BY_RESOURCE | {source.name.lower(): source for source in kinds.SOURCES}
_NOT_READ = frozenset(
    {"configmaps", "secrets", "endpoints", "endpointslices", "ingresses", "leases", "serviceaccounts"}
    | {"customresources", "customresourcedefinitions"}
)
_TROUBLESHOOT = re.compile(r"(?:.*/)?cluster-resources/(?P<resource>[^/]+)(?:/[^/]+(?P<deeper>/.+)?)?")
_MUST_GATHER = re.compile(
    r"(?:.*/)?(?:cluster-scoped-resources|namespaces/[^/]+)"
    r"/(?P<group>core|apps|batch|policy|autoscaling|[^/.]+\.[^/]+)/(?P<resource>[^/]+)(?:/[^/]+)?"
)
_INSIGHTS_NODE = re.compile(r"(?:.*/)?config/node/[^/]+")
_INSIGHTS_NAMESPACED = re.compile(r"(?:.*/)?config/(?:pod|pdbs)/[^/]+/[^/]+")
_ERRORS = re.compile(r"(?P<resource>.+)-errors|(?P<older>pod-disruption-budgets)-info")


class Place(NamedTuple):
    """What is known of a file before it is read."""

    sources: tuple[Source, ...] = ()  # the kinds that its path names, the likeliest first
    promised: tuple[Source, ...] = ()  # those of them that a layout, its own name or its own folder gives
    is_foreign: bool = False  # its path names a kind that we do not read
    in_known_layout: bool = False
    errors_of: Source | None = None  # troubleshoot.sh writes this file if it could not list that kind

    @property
    def is_needed(self) -> bool:
        """True if the path promises a kind that plans need."""
        return not NEEDED.isdisjoint(self.promised)

    @property
    def is_indispensable(self) -> bool:
        """True if the path promises nodes, pods or budgets."""
        return not INDISPENSABLE.isdisjoint(self.promised)


def is_data_file(path: PurePosixPath) -> bool:
    """True for a JSON or YAML file that is not hidden. `path` starts within the directory or archive."""
    return bool(_SUFFIX.search(path.name)) and not any(part.startswith(".") for part in path.parts)


def is_in_a_must_gather(path: PurePosixPath) -> bool:
    return _MUST_GATHER.fullmatch(str(path)) is not None and "cluster-scoped-resources" in path.parts


def is_insights_node(path: PurePosixPath) -> bool:
    """True for a node's file in an archive of OpenShift's Insights operator."""
    return bool(_INSIGHTS_NODE.fullmatch(str(path)))


def place_of(path: PurePosixPath) -> Place:
    """Return what the path says. Outside a known layout, that is what the file and two folders above it are called."""
    bare = _SUFFIX.sub("", str(path))
    *folders, stem = bare.split("/")
    if errors := _ERRORS.fullmatch(stem):
        failed = _BY_RESOURCE.get(_plain(errors["resource"] or errors["older"]))
        if failed:
            return Place(errors_of=failed)
    if found := _TROUBLESHOOT.fullmatch(bare):
        place = _in_known_layout(_BY_RESOURCE.get(_plain(found["resource"])))
        return place._replace(promised=()) if found["deeper"] else place  # such as pods/logs/
    if found := _MUST_GATHER.fullmatch(bare):
        source = _BY_RESOURCE.get(found["resource"])
        return _in_known_layout(source if source and (source.group or "core") == found["group"] else None)
    names = [_plain(name) for name in folders[-2:]]
    if names[:-1] == ["namespaces"]:  # namespaces/shop/ holds what is in that namespace
        names = []
    by_name, by_folders = _BY_RESOURCE.get(_plain(stem)), [_BY_FOLDER.get(name) for name in names]
    # A folder further up only hints at the kind: nodes/a/ may hold anything about that node.
    promising = by_folders[:1] if _INSIGHTS_NAMESPACED.fullmatch(bare) else by_folders[-1:]
    return Place(
        sources=tuple(filter(None, (by_name, *by_folders))),
        promised=tuple(filter(None, (by_name, *promising))),
        is_foreign=not _NOT_READ.isdisjoint((_plain(stem), *names[-1:])),
        in_known_layout=is_insights_node(path),
    )


def _in_known_layout(source: Source | None) -> Place:
    sources = (source,) if source else ()
    return Place(sources, sources, is_foreign=source is None, in_known_layout=True)


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
