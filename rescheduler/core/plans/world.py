"""Everything besides the goal that a plan depends on."""

from collections.abc import Collection, Container
from dataclasses import dataclass, field
from typing import NamedTuple

from rescheduler.core.eviction.owner_response import When
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.steps import STEP_BUDGET, Steps


class Promise(NamedTuple):
    """A replacement that another rescue has said will land, and that has not been seen yet."""

    uid: str  # of the expected pod, which is in the cluster on the node where it should land
    when: When


@dataclass(frozen=True, slots=True)
class OtherRescues:
    """What a plan must know of other rescues, besides what `assume` has put into the cluster."""

    held: Collection[str] = ()  # nodes, also those whose taint does not show yet
    promises: Collection[Promise] = ()
    lasting: Collection[str] = ()  # of the held nodes, those whose pods may take longer than our patience to leave
    moved: Container[str] = ()  # the workloads that lost a pod to us not long ago, by `workload_name`
    evicted_for_it: Container[str] = ()  # UIDs of the victims of earlier rescues of the same pod


NO_OTHERS = OtherRescues()


@dataclass(frozen=True, slots=True)
class World:
    cluster: Cluster
    policy: Policy
    now: float
    others: OtherRescues = NO_OTHERS
    steps: Steps = field(default_factory=lambda: Steps(STEP_BUDGET))
