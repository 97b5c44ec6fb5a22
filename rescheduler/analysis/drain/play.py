"""Acts out the draining of nodes, one pod at a time. Each replacement is Ready before the next pod goes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from rescheduler.analysis.node_loss import goes_with_its_node
from rescheduler.analysis.simulator import Simulator, running
from rescheduler.core.eviction.departures import charge, evict, free_coming_room, vacate
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.eviction.replacement import replacement_of
from rescheduler.core.eviction.starting import is_starting, should_be_ready_after
from rescheduler.core.eviction.usable_nodes import open_nodes
from rescheduler.core.index.owners import is_owned_by
from rescheduler.core.model.nodes import Node
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.policy import queue_order
from rescheduler.core.planner.vacate import move_for
from rescheduler.core.planner.vacate_rules import Obstacle, must_move
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Outcome, Plan
from rescheduler.core.plans.steps import STEP_BUDGET, Steps
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.filters.node_unschedulable import CORDON
from rescheduler.core.scheduler.filters.volume_binding import reserve_volumes
from rescheduler.core.scheduler.placement import land, largest_first


@dataclass(slots=True)
class Player:
    """Its methods change the cluster, so call them inside a trial."""

    simulator: Simulator
    terms: Goal
    stranded: int = 0
    steps: Steps = field(default_factory=lambda: Steps(STEP_BUDGET))

    @property
    def world(self) -> World:
        return World(self.simulator.cluster, self.simulator.policy, self.simulator.now, steps=self.steps)

    def settle(self) -> None:
        """Let what is on its way arrive: terminating pods leave, and pods that have room become Ready."""
        simulator, cluster = self.simulator, self.simulator.cluster
        free_coming_room(cluster, simulator.now)
        placed = [pod.uid for pod in sorted(cluster.pending.values(), key=queue_order) if simulator.schedule(pod)]
        for pod in [
            *map(cluster.pods.__getitem__, placed),
            *(each for each in cluster.pods.values() if is_starting(each, simulator.now)),
        ]:
            cluster.put(ready := running(pod))
            if any(budget.healthy < budget.expected for budget in cluster.budgets_of(pod)):
                simulator.count_healthy(ready, +1)

    def cordon(self, names: Iterable[str]) -> None:
        for node in (self.simulator.cluster.nodes[name].node for name in names):
            self.simulator.cluster.put(
                replace(node, cordoned=True, taints=tuple(dict.fromkeys((*node.taints, CORDON))))
            )

    def bring_back(self, node: Node) -> None:
        """Put a fresh node with the same labels in a drained one's place. Pending pods get its room first."""
        cluster = self.simulator.cluster
        for pod in [each for each in cluster.nodes[node.name].pods.values() if not goes_with_its_node(each)]:
            vacate(pod, cluster)
        cluster.put(replace(node, cordoned=False, taints=tuple(each for each in node.taints if each.key != CORDON.key)))
        self.simulator.offer_room(node.name)

    def pods_on(self, name: str) -> list[Pod]:
        """Return the pods to move, hardest to place first."""
        return largest_first(
            pod for pod in self.simulator.cluster.nodes[name].pods.values() if must_move(pod, self.terms)
        )

    def drain(self, pods: Iterable[Pod]) -> list[Move] | tuple[Pod, Obstacle]:
        """Move all the pods and return their moves. If one cannot be moved, change nothing and return what stops it."""
        moves, before = [], self.stranded
        with self.simulator.cluster.attempt() as keep:
            for pod in (each for each in pods if each.uid in self.simulator.cluster.pods):
                left, move = self.steps.left, move_for(pod, self.terms, self.world, self.stranded)
                if isinstance(move, Obstacle):
                    self.stranded = before
                    return pod, move
                self.steps.left = left  # only what leads nowhere is rationed
                self.carry_out(move)
                moves.append(move)
            keep()
        return moves

    def carry_out(self, move: Move) -> None:
        """A budget is as it was once the replacement is Ready, so only a pod that does not land is charged to it."""
        simulator, cluster, victim = self.simulator, self.simulator.cluster, move
        pod, new = victim.pod, replacement_of(victim.pod, simulator.cluster)
        self.stranded += move.stranded
        if victim.lands_on is None:
            evict(pod, cluster)
            if victim.when < When.LATER:
                cluster.put(new)
                land(
                    [new], open_nodes(cluster, simulator.policy), cluster, simulator.policy
                )  # it may be made all the same
            return
        if is_owned_by(pod, "Job"):
            charge(pod, cluster)
            simulator.count_healthy(pod, +1)
        if not pod.ready and should_be_ready_after(pod, cluster, simulator.now):
            new = replace(new, ready=True)
            simulator.count_healthy(running(pod), +1)
        vacate(pod, cluster)
        if move.preempts:
            cluster.put(new)
            simulator.settle(
                simulator.carry_out(
                    Plan(Goal.room_for(new), Outcome.FITS, "", {new.uid: victim.lands_on}, preempted=move.preempts)
                )
            )
            return
        if new.spec.claims or new.spec.ephemeral_volumes:
            reserve_volumes(new, victim.lands_on, cluster)
        cluster.put(replace(new, node=victim.lands_on, marks=new.marks & ~Mark.EXPECTED))
