"""Finds the pod, the workload or the nodes that the command line names."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated

import typer

from rescheduler.analysis.explain_workload import workload_names
from rescheduler.analysis.problems import WorkloadName
from rescheduler.analysis.what_if import WhatIf
from rescheduler.cli.help_page import INPUT_OUTPUT
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.wording import some_of
from rescheduler.core.model.workloads import is_spelling_of
from rescheduler.errors import BadInput

SUBJECT = typer.Argument(metavar="POD", help="NAMESPACE/NAME or NAME; or a workload, as in deploy/NAME.")
SubjectNamespace = Annotated[
    str | None,
    typer.Option(
        "-n",
        "--namespace",
        metavar="NAME",
        help="The pod's. Needed only if its name is not unique.",
        rich_help_panel=INPUT_OUTPUT,
    ),
]
_KUBECTL_PREFIXES = ("pod", "pods", "po")
_WORKLOAD_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController")
_MOST_COMPARED = 20_000  # names, for a likely typo: comparing is slow


def workload_named(argument: str, namespace: str | None, cluster: Cluster, what_if: WhatIf) -> WorkloadName | None:
    """Return the workload that [NAMESPACE/]KIND/NAME or NAMESPACE/NAME names, or None if the argument is a pod's.

    A namespace can be called `job`, so a pod of that name comes first.
    """
    *qualifiers, name = argument.split("/")
    pods = (*cluster.pods.values(), *what_if.added_pods)
    if not qualifiers or any(pod.key == argument.rstrip("+") for pod in pods):
        return None
    spelling, home = qualifiers[-1], qualifiers[0] if qualifiers[1:] else namespace
    of_the_kind = sorted(each for each in workload_names(cluster, what_if) if is_spelling_of(spelling, each.kind))
    if not of_the_kind and not any(is_spelling_of(spelling, kind) for kind in _WORKLOAD_KINDS):
        tops = {WorkloadName.of(pod, cluster) for pod in pods if pod.namespace == spelling}
        named = [each for each in workload_names(cluster, what_if) if (each.namespace, each.name) == (spelling, name)]
        return min(named, key=lambda each: (each not in tops, each), default=None)
    found = [each for each in of_the_kind if each.name == name and home in (None, each.namespace)]
    if len(found) > 1:
        raise BadInput(f"{argument} is in each of {some_of([each.namespace for each in found], 5)}; choose one with -n")
    if not found:
        names = get_close_matches(name, {each.name for each in of_the_kind[:_MOST_COMPARED]})
        near = [str(each) for each in of_the_kind if each.name in names]
        advice = f"did you mean {some_of(near)}?" if near else f"check the name with `kubectl get {spelling} -A`"
        advice += " (a CronJob is known only while it has a Job)" * is_spelling_of(spelling, "CronJob")
        raise BadInput(f"there is no {spelling}/{name}{f' in {home}' if home else ''}; {advice}")
    return found[0]


def pod_key_in(argument: str, namespace: str | None, cluster: Cluster, what_if: WhatIf) -> str:
    """Return the POD argument as namespace/name. The namespace is empty if none was given and no pod has the name."""
    prefix, _, name = argument.rpartition("/")
    homes = sorted(
        {pod.namespace for pod in (*cluster.pods.values(), *what_if.added_pods) if pod.name == name.rstrip("+")}
    )
    if prefix in _KUBECTL_PREFIXES and prefix not in homes:
        prefix = ""
    if prefix and namespace and prefix != namespace and not what_if.added_pods:
        raise BadInput(f"{argument} is not in the namespace {namespace}; give the namespace only once")
    if not (prefix or namespace) and len(homes) > 1:
        raise BadInput(f"a pod {name} is in each of {some_of(homes, 5)}; choose one with -n")
    return f"{prefix or namespace or ''.join(homes)}/{name}"


def no_such_pod(key: str, known: list[str]) -> BadInput:
    return BadInput(f"there is no pod {key.lstrip('/')}; {_advice(key, known)}")


def _advice(key: str, known: list[str]) -> str:
    """Suggest the pods that the user may have meant.

    People type a workload's name, the wrong namespace, or the name of a pod that has since been replaced.
    """
    name = key.rpartition("/")[2]
    by_name: dict[str, list[str]] = {}
    for each in known:
        by_name.setdefault(each.rpartition("/")[2], []).append(each)
    names = [name] if name in by_name else [each for each in by_name if name and name in each]
    names = names or get_close_matches(name, list(by_name)[:_MOST_COMPARED])
    if near := [each for found in names for each in by_name[found]]:
        return f"did you mean {some_of(near)}?"
    return "check the name with `kubectl get pods -A` (a pod that has finished is not known here)"


def node_names(given: Iterable[str]) -> tuple[str, ...]:
    """Return the names, each once and without `node/`."""
    return tuple(dict.fromkeys(name.removeprefix("node/").removeprefix("nodes/") for name in given))


def known_nodes(given: Iterable[str], cluster: Cluster, lead: str = "") -> tuple[str, ...]:
    """Return the `node_names`. Raise `BadInput`, beginning with `lead`, for an unknown one."""
    names = node_names(given)
    for name in (each for each in names if each not in cluster.nodes):
        known = sorted(state.name for state in cluster.nodes)
        near = get_close_matches(name, known)
        advice = f"did you mean {' or '.join(near)}?" if near else f"the nodes are {some_of(known)}"
        raise BadInput(f"{lead}there is no node {name!r}; {advice}")
    return names


def no_node_matches(selector: str) -> BadInput:
    return BadInput(f"no node matches {selector}; `kubectl get nodes --show-labels` lists their labels")
