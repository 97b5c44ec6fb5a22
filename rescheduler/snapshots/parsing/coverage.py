"""Warnings for dumps and bundles that cover only part of a cluster, which would make its nodes look empty."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import Source
from rescheduler.snapshots.parsing.contents import Warn
from rescheduler.snapshots.parsing.places import is_in_a_must_gather, is_insights_node

_DUMPED_BY_DEFAULT = 2  # kube-system and the current namespace; every cluster has more
_EMPTIER = "nodes may look emptier than they are"
_UNPROTECTED = "a plan may name a victim that a budget protects"
_USE_ALL_NAMESPACES = f"so {_EMPTIER}; give `kubectl cluster-info dump` the flag --all-namespaces"
_WITHOUT: Mapping[Source, str] = {kinds.POD: _EMPTIER, kinds.BUDGET: _UNPROTECTED}
_RECORD_ALL = "record all with `rescheduler snapshot -o FILE`"


def how_to_add(*sources: Source) -> str:
    """Return the advice for a snapshot that lacks these kinds."""
    scope = " -A" if any(each.namespaced for each in sources) else ""
    command = f"kubectl get {','.join(each.resource for each in sources)}{scope} -o json"
    return f"add the output of `{command}`, or {_RECORD_ALL}"


def noting_partial_dump(name: str, objects: Iterator[Json], warn: Warn) -> Iterator[Json]:
    """Yield the objects, then warn if they are the output of `kubectl cluster-info dump` for too few namespaces.

    For each namespace, that command prints a list of Events and then one of ReplicationControllers.
    """
    namespaces, last_list = 0, ""
    for item in objects:
        if "items" in item:
            namespaces += (last_list, item["kind"]) == ("EventList", "ReplicationControllerList")
            last_list = item["kind"]
        yield item
    if 0 < namespaces <= _DUMPED_BY_DEFAULT:
        warn(f"{name} covers only {'one namespace' if namespaces == 1 else 'two namespaces'}, {_USE_ALL_NAMESPACES}")


def partial_layout_warnings(name: str, paths: Collection[PurePosixPath]) -> Iterator[str]:
    """Yield a warning if the paths in a directory or archive show that it has only some of the pods."""
    dumped = {path.parent.name for path in paths if path.name.startswith("replication-controllers.")}
    if 0 < len(dumped) <= _DUMPED_BY_DEFAULT:
        yield f"{name} covers only {' and '.join(sorted(dumped))}, {_USE_ALL_NAMESPACES}"
    if any(map(is_in_a_must_gather, paths)):
        yield (
            f"{name} is laid out as a must-gather, which lacks most namespaces, "
            f"so {_EMPTIER} and {_UNPROTECTED}; {_RECORD_ALL}"
        )
    if any(map(is_insights_node, paths)):
        yield (
            f"{name} is laid out as an Insights archive, which has only some pods and budgets, "
            f"so {_EMPTIER} and {_UNPROTECTED}; {_RECORD_ALL}"
        )


def uncollected_warnings(name: str, errors: Mapping[Source, str]) -> Iterator[str]:
    """Yield warnings for the kinds that a bundle's collector could not list. `errors` has its words for each."""
    failed = [source for source in kinds.SOURCES if source in errors and source is not kinds.EVENT]
    others = [source for source in failed if source not in _WITHOUT]
    groups = [([source], _WITHOUT[source]) for source in failed if source in _WITHOUT]
    for sources, consequence in [*groups, (others, "plans may differ from the controller's")]:
        if sources:
            resources = [source.resource for source in sources]
            yield (
                f"{name}: {', '.join(resources)} could not all be collected ({errors[sources[0]]}), so {consequence}; "
                f"add the output of `kubectl get {','.join(resources)} -A -o json`, or {_RECORD_ALL}"
            )
