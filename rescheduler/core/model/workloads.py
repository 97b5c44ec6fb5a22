"""Whatever owns pods, and the objects that bound its size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from rescheduler.core.model.frozen import EMPTY, FrozenMap, Labels
from rescheduler.core.model.pods import Owner, PodSpec
from rescheduler.core.model.resources import Resources
from rescheduler.core.model.selectors import Selector

SURGE_ANNOTATION = "rescheduler.io/surge"
ROLLING_OUT, PAUSED = "a rollout is under way", "it is paused"
NO_SUBSTITUTE = "its pods have identities, so a spare is no substitute"
_SHORT_KINDS = {
    "po": "pod",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "rc": "replicationcontroller",
    "cj": "cronjob",
}


@dataclass(frozen=True, slots=True)
class Template:
    """A pod template as written: admission has not resolved its priority or added anything."""

    spec: PodSpec
    labels: Labels = EMPTY
    node: str | None = None  # spec.nodeName, which bypasses the scheduler
    asks_critical: bool = False


@dataclass(frozen=True, slots=True)
class Workload:
    """A ReplicaSet, Deployment, StatefulSet, DaemonSet, Job, or a custom resource in such a role."""

    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str
    owner: Owner | None = None
    template: Template | None = None
    selector: Selector | None = None
    replicas: int | None = None  # None: it has no such number, as a DaemonSet
    wanted_now: int | None = None  # a DaemonSet's nodes, or the pods that a Job still has work for
    create_failure: str | None = None  # the API server's words when it last refused one of its pods
    created: float = 0.0
    counts_pods: bool = False  # its status says that it has some
    min_ready: int = 0  # minReadySeconds
    ended: str | None = None  # a Job: "completed" or "failed"
    max_surge: int = 0  # pods above `replicas` during a rollout, with percentages resolved; a DaemonSet: per node
    max_unavailable: int = 1  # and pods below it; the Recreate strategy: all
    failures_left: int | None = None  # a Job: evictions that it survives. None: any number
    active: int = 0  # a Job's pods, not counting terminating ones, when its failures were last counted
    failures_per_index: int | None = None  # a Job's backoffLimitPerIndex, where evictions count against it
    job_risk: str | None = None  # how evicting any of a Job's pods could end its work, as a clause about the pod
    expects_disruption: bool = False  # a Job whose failure policy ignores DisruptionTarget
    waits_for_exit: bool = False  # a Job that replaces a pod only once it has stopped
    backoff: int = 0  # seconds that a Job will wait before it replaces its next failed pod
    too_late_to_restart: float = math.inf  # when half of a Job's activeDeadlineSeconds has passed
    ordered: bool = False  # a StatefulSet whose podManagementPolicy is OrderedReady
    first_ordinal: int = 0
    reserved_ordinals: tuple[range, ...] = ()  # that OpenKruise's StatefulSet skips; sorted, and with no overlap
    partition: int = 0  # a StatefulSet's pods of lower ordinals come back from the old revision
    generation: int = 0  # rises with every change of its spec. 0: unknown
    deleting: bool = False
    allows_surge: bool | None = None  # whether SURGE_ANNOTATION is "true". None: it has none
    surge_obstacle: str | None = None  # why it must not be scaled now, as a clause: "a rollout is under way"
    surge_veto: str | None = None  # likewise, but found out by the controller: the object does not show it
    spare_failed: bool = False  # that veto is because a spare did not start
    migrates: bool = False  # a virtual machine that an eviction moves live, with no disruption
    cannot_be_evicted: bool = False  # a virtual machine that must migrate, and cannot
    has_named_cpu: bool = False  # a virtual machine whose CPU model does not depend on its node

    @property
    def key(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    @property
    def wanted(self) -> int | None:
        """How many pods it should have now, if that is known."""
        return self.replicas if self.wanted_now is None else self.wanted_now

    def place_of(self, ordinal: int) -> int | None:
        """Return how many of a StatefulSet's pods come before this ordinal, or None if it never has such a pod."""
        if ordinal < self.first_ordinal or any(ordinal in each for each in self.reserved_ordinals):
            return None
        skipped = (
            range(max(each.start, self.first_ordinal), min(each.stop, ordinal)) for each in self.reserved_ordinals
        )
        return ordinal - self.first_ordinal - sum(map(len, skipped))

    def wants_ordinal(self, ordinal: int | None) -> bool:
        """False for a pod that a scale-down has condemned. True if that is not known."""
        if ordinal is None or self.replicas is None:
            return True
        return (place := self.place_of(ordinal)) is not None and place < self.replicas

    def ordinals(self) -> Iterator[int]:
        """Yield the ordinals that a StatefulSet wants."""
        ordinal = self.first_ordinal
        for _ in range(self.replicas or 0):
            for each in self.reserved_ordinals:
                ordinal = each.stop if ordinal in each else ordinal
            yield ordinal
            ordinal += 1


def is_spelling_of(spelling: str, kind: str) -> bool:
    """True if kubectl takes this word for the kind: `deploy`, `Deployment` or `deployments.apps`."""
    resource = spelling.lower().partition(".")[0]
    return kind.lower() in (_SHORT_KINDS.get(resource), resource, resource.removesuffix("s"))


@dataclass(frozen=True, slots=True)
class Autoscaler:
    """A HorizontalPodAutoscaler."""

    namespace: str
    name: str
    target_kind: str
    target_name: str
    min_replicas: int
    max_replicas: int
    owner: Owner | None = None  # a KEDA ScaledObject, say
    unreadable: bool = False  # it may scale any workload of its namespace


@dataclass(frozen=True, slots=True)
class Quota:
    """A ResourceQuota."""

    namespace: str
    name: str
    left: FrozenMap[int]  # hard less used, named and scaled as in `Resources`: `requests.cpu` is `cpu`
    limits_left: Resources = EMPTY  # the same for `limits.*`; it may hold zero or less
    scope: Selector | None = None  # over the scopes that a pod is in, with its class as PriorityClass. None: every pod
