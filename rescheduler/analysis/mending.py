"""The change that gets a workload's ailing pod Ready, so that the workload can spare another."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from rescheduler.analysis.changes import Case, Change, Lever
from rescheduler.analysis.stops import kubectl
from rescheduler.core.eviction.departures import is_on_a_ready_node, is_overdue
from rescheduler.core.eviction.starting import is_starting
from rescheduler.core.eviction.uptime import serves
from rescheduler.core.forecast.recovery import become_ready
from rescheduler.core.index.owners import controller_of, peers_of
from rescheduler.core.model.frozen import FrozenMap
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import POD_INDEX, Mark, Pod
from rescheduler.core.plans.world import World

_MOST_MENDED = 5  # pods of one workload, since the search plans once without each


def mendings(victim: Pod, world: World) -> tuple[Change, ...]:
    """Return a change for each of the pod's peers that is failing, stuck or missing."""
    if not serves(victim):
        return ()
    peers = sorted(peers_of(victim, world.cluster, terminating=True), key=lambda each: each.name)
    ailing = [each for each in peers if _ails(each, world)]
    here = "-n", victim.namespace
    found = [
        _mend(each, f"get {each.key} Ready first", kubectl(*here, "describe", "pod", each.name)) for each in ailing
    ]
    for each in islice(_missing(victim, peers, world), _MOST_MENDED):
        look = kubectl(*here, "get", "events", "--field-selector", "reason=FailedCreate")
        found.append(_mend(each, f"get the missing {each.key} made and Ready first", look))
    return tuple(found[:_MOST_MENDED])


def _ails(pod: Pod, world: World) -> bool:
    """True if the pod will not become Ready without a person. A pending critical pod is left to a rescue."""
    if Mark.EXPECTED in pod.marks:
        return False
    if pod.node is None:
        return not (pod.terminating or world.policy.is_critical(pod))
    if not is_on_a_ready_node(pod, world.cluster):
        return True
    return is_overdue(pod, world.now) if pod.terminating else not (pod.ready or is_starting(pod, world.now))


def _missing(victim: Pod, peers: list[Pod], world: World) -> Iterator[Pod]:
    """Yield a stand-in for each ordinal that the pod's ordered StatefulSet lacks."""
    owner, present = controller_of(victim, world.cluster), {each.ordinal for each in (victim, *peers)}
    if owner is None or not owner.ordered or None in present:
        return
    for ordinal in owner.ordinals():
        if ordinal not in present:
            name, labels = f"{owner.name}-{ordinal}", FrozenMap(victim.labels | {POD_INDEX: str(ordinal)})
            spec = replace(victim.spec, claims=())
            yield Pod(f"{owner.uid}/{ordinal}", victim.namespace, name, spec, labels, owner=victim.owner, ready=False)


def _mend(pod: Pod, text: str, command: str) -> Change:
    """Return the change that makes the pod Ready. With no working node it gets its own, which changes nobody's room."""

    def apply(case: Case) -> Case:
        cluster, node = case.simulator.cluster, pod.node
        if node is None or not is_on_a_ready_node(pod, cluster):
            cluster.put(Node(node := f"the node of {pod.key}", pod.requests, cordoned=True))
        become_ready(replace(pod, node=node, trouble=None, deletion_deadline=None), cluster)
        return case

    return Change(Lever.MEND, text, apply, command)
