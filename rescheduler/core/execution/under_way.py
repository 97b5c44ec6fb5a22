"""One move, from its first request until its workload is whole again."""

from dataclasses import dataclass

from rescheduler.core.eviction.hand_over import asked_by_evicting
from rescheduler.core.eviction.missing_pods import pods_lacking
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.execution.move import Execution, next_action
from rescheduler.core.execution.replacements import SETTLE, Fate, Loss, has_left_its_node
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.execution.wholeness import Wholeness
from rescheduler.core.index.owners import controller_of
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World


@dataclass(slots=True)
class UnderWay:
    move: Move
    workload_uid: str
    execution: Execution
    loss: Loss
    has_departed: bool = False

    @property
    def is_acting(self) -> bool:
        """True until its requests are all answered, and its surge is undone."""
        return self.execution.in_flight is not None or next_action(self.execution) is not None

    @property
    def wants_room(self) -> bool:
        """True if its replacement may be made, and has yet to be bound."""
        return self.move.when < When.LATER and not (self.loss.replacement and self.loss.replacement.node)

    @property
    def awaited_operator(self) -> str | None:
        """The operator that has been asked to move the pod, until the pod is leaving."""
        is_asked = self.move.pod.uid in self.execution.results and not self.has_departed
        return asked_by_evicting(self.move.pod, self.move.hand_over) if is_asked else None

    def fate(self, wholeness: Wholeness, goal: Goal, world: World) -> Fate | None:
        """Return what became of the replacement, once the pod has left and its workload has what it is owed."""
        cluster, move, loss = world.cluster, self.move, self.loss
        if not (
            has_left_its_node(move.pod.uid, cluster) or goal.has_given_up_on(cluster.pods[move.pod.uid], world.now)
        ):
            return None
        replacement = cluster.pods.get(loss.replacement.uid) if loss.replacement else None
        if self.workload_uid in wholeness.short and not (replacement and wholeness.counts(replacement, world)):
            return None
        if loss.replacement is None:
            controller = controller_of(move.pod, cluster)
            if wholeness.knows(self.workload_uid) and not (controller and pods_lacking(controller, cluster)):
                return Fate.NOT_NEEDED
            if self.execution.results[move.pod.uid] is EvictionResult.MIGRATING:
                return Fate.UNKNOWN
            if move.lands_on is None and loss.waited(world.now) > SETTLE + (controller.backoff if controller else 0):
                return Fate.NOT_MADE
        return loss.fate(cluster, world.now)
