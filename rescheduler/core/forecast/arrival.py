"""A pod on its way to kube-scheduler, in a forecast."""

from collections.abc import Sequence
from typing import NamedTuple

from rescheduler.core.eviction.owner_response import When, response_to
from rescheduler.core.eviction.replacement import replacement_of, smaller_replacement_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.pods import Pod


class Arrival(NamedTuple):
    """A pod that is to reach the scheduler. If it has a node already, another rescue has promised it that landing."""

    pod: Pod
    when: When
    origin: str  # the UID of the pod that it stands for: the one that it replaces, or else its own
    doubt: str | None = None  # why it may not be made at all
    among: NodeSet = -1  # the only nodes to try
    smaller: Pod | None = None  # what may come instead: easier to land, but able to preempt in more places


def replacement_for(pod: Pod, cluster: Cluster, together_with: Sequence[Pod] = ()) -> Arrival:
    """Return what the pod's owner will send to the scheduler. Ask before the pod's loss is charged."""
    when, doubt, _ = response_to(pod, cluster, together_with)
    return Arrival(replacement_of(pod, cluster), when, pod.uid, doubt, smaller=smaller_replacement_of(pod, cluster))
