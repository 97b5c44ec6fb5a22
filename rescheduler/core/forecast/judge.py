"""Says what follows a set of evictions: whether each replacement or spare is made, admitted and lands, at worst.

Planners propose, and this decides, for a rescue and a drain alike. It sets up the futures of one proposal: who leaves,
who arrives, and who else could be drawn in.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from rescheduler.core.eviction.departures import evict, is_on_a_ready_node, vacate
from rescheduler.core.eviction.owner_response import When, is_replaced_once_gone, unready_predecessor
from rescheduler.core.eviction.replacement import replacement_of, replacement_uid
from rescheduler.core.eviction.state import sharing_a_disk
from rescheduler.core.eviction.surge import limit_on_spares, surplus_replacements
from rescheduler.core.eviction.uptime import why_it_may_not_start
from rescheduler.core.eviction.usable_nodes import usable_nodes
from rescheduler.core.forecast.aftermath import Aftermath, Chance, worsening
from rescheduler.core.forecast.arrival import Arrival, replacement_for
from rescheduler.core.forecast.broken_nodes import broken_nodes
from rescheduler.core.forecast.future import Future, HeldNodes, HeldRoom
from rescheduler.core.forecast.order import EvictionOrder, largest_first
from rescheduler.core.forecast.placement import land, place
from rescheduler.core.forecast.places import Places, may_fit_after, places_for
from rescheduler.core.forecast.ties import TieBreak
from rescheduler.core.forecast.waiting import WaitingPods
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet, union
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.index.owners import is_owned_by
from rescheduler.core.model.nodes import NO_SCHEDULE
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import queue_order
from rescheduler.core.plans.chain import NO_CHAIN, Chain, Link
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.steps import STEPS_PER_FIT
from rescheduler.core.plans.world import World
from rescheduler.core.scheduler.devices.needs import has_unknown_devices
from rescheduler.core.scheduler.preemption import KnownWays, could_preempt_at_all
from rescheduler.core.scheduler.profile import looks_across_nodes


class Proposal(NamedTuple):
    """Pods to evict. With no target, it is their own nodes that must not take their replacements."""

    victims: Sequence[Pod]
    surged: Sequence[Pod] = ()  # those of the victims whose spare starts first
    target: NodeState | None = None  # where the goal's pod is then bound
    held: NodeSet = 0  # to keep that room
    is_held_softly: bool = False
    is_under_way: bool = False  # its spares run already, and later rescues have made way for its replacements
    among: NodeSet = -1  # the only nodes on which replacements and spares are tried
    chain: Chain = NO_CHAIN  # its links' victims are among `victims`, unless they have gone
    break_tie: TieBreak | None = None  # given if more proposals follow, whose landings a tie here could decide


def judge(goal: Goal, proposal: Proposal, world: World) -> Aftermath:
    """Return the worst aftermath of one proposal. The cluster is left as it was."""
    return Judge(goal, world).worst(proposal)


class Judge:
    """Judges many proposals for one goal, and keeps what they share.

    It looks only once for waiting pods that have room, so room that comes free later must be offered to them first.
    """

    def __init__(self, goal: Goal, world: World, leaving: Sequence[Pod] = ()) -> None:
        """`leaving` are the terminating pods whose room has been freed in the cluster already."""
        self.goal, self.world, self.leaving = goal, world, leaving
        self.known_ways = KnownWays()
        self.waiting = WaitingPods(goal, world, usable_nodes(world.cluster))
        self.held, self.broken = _held_by_others(goal, world), broken_nodes(world)
        pods = world.cluster.pods
        self.promised = [Arrival(pods[uid], when, uid) for uid, when in world.others.promises if uid in pods]
        """Other rescues' replacements that have not been seen yet, each on the node where it should land."""
        self.is_kept = cache(self._is_kept)

    def worst(self, proposal: Proposal) -> Aftermath:
        """Return the worst aftermath, with the node where each replacement should land."""
        forecast = Forecast(self, proposal)
        *_, worst = forecast.worsening(with_nodes=True)
        return replace(worst, made={each.origin: each.when for each in forecast.replacements})

    def _is_kept(self, promised_uid: str) -> bool:
        """False for a promise that is lost whatever we do, which must not stand in the way of every plan."""
        cluster = self.world.cluster
        if (promised := cluster.pods.get(promised_uid)) is None or unready_predecessor(promised, cluster):
            return False
        with cluster.trial():
            cluster.remove(Pod, promised_uid)
            return bool(places_for(replace(promised, node=None), cluster.nodes.named([promised.node]), self.world))


def is_opened_for(victim: Pod, goal: Goal, cluster: Cluster) -> bool:
    """True if a room's hold turns soft before its victim goes, instead of being handed over to the replacement.

    In the moment before it tolerates the hold, a replacement that can preempt would do that elsewhere.
    """
    return goal.is_commanded and could_preempt_at_all(replacement_of(victim, cluster), cluster)


def _held_by_others(goal: Goal, world: World) -> HeldNodes:
    """Return the nodes that other rescues hold. A hold counts as soft until its taint shows that it is hard."""
    nodes, placing = world.cluster.nodes, {pod.uid for pod in goal.place}
    taints = [each for each in nodes.by_taint if each.key == world.policy.taint_key and each.value not in placing]
    held = union(nodes.by_taint[each] for each in taints) | nodes.named(world.others.held)
    hard = union(nodes.by_taint[each] for each in taints if each.effect == NO_SCHEDULE)
    return HeldNodes(held, soft=held & ~hard, lasting=nodes.named(world.others.lasting) & hard)


class Forecast:
    """The futures of one proposal."""

    def __init__(self, judge: Judge, proposal: Proposal) -> None:
        self._judge, self._world, self._cluster, self._proposal = judge, judge.world, judge.world.cluster, proposal
        cluster, waiting, target, victims = self._cluster, judge.waiting, proposal.target, proposal.victims
        self._rooms = {link.pod.uid: self._room_of(link) for link in proposal.chain.links}
        rooms = union(each.node for each in self._rooms.values())
        own = proposal.held | rooms
        soft = (judge.held.soft | (own if proposal.is_held_softly else 0)) & ~rooms
        self._held = HeldNodes(judge.held.every | own, own, soft, judge.held.lasting)
        self._among = proposal.among & ~(0 if target else cluster.nodes.named(each.node for each in victims))
        self._open = usable_nodes(cluster) & ~self._held.every
        frees_other_room = target and cluster.nodes.named(each.node for each in victims) & ~target.bit & ~rooms
        ahead = waiting.wanting_room if frees_other_room else waiting.with_room
        plain = [victim for victim in victims if victim not in proposal.surged]
        self.replacements = [self._replacement_for(each, plain) for each in plain]
        """One for each victim that has no spare, in the order of eviction."""
        self._outranked = self._outranked_nominees() if target else []
        self._ahead = [pod for pod in ahead if pod.uid in cluster.pending and pod not in self._outranked]
        if len(plain) > 1:
            by_uid = {each.pod.uid: each for each in self.replacements}
            in_order = (by_uid[pod.uid] for pod in self._order.pods)
            self.replacements = sorted(in_order, key=lambda each: proposal.chain.stage_of(each.origin))
        self._held_back = waiting.held_back_by(victims, target) if target else []
        self._nominees = waiting.nominees if target else []
        self._may_preempt = any(could_preempt_at_all(each.pod, cluster) for each in self._made)
        # Another rescue's replacement that comes at once is there before ours, unless our hold keeps it out.
        self._promised = [
            each._replace(pod=replace(each.pod, node=None)) if is_kept_out else each
            for each in judge.promised
            if (
                (is_kept_out := cluster.nodes.named([each.pod.node]) & own)
                or self._may_preempt
                or each.when > When.AT_ONCE
            )
            and judge.is_kept(each.origin)
        ]
        self._may_preempt |= any(could_preempt_at_all(each.pod, cluster) for each in self._promised)
        self._let_in = waiting.let_in_by(victims) if self._may_preempt else []
        self._budgets = {each.key: each for victim in victims for each in cluster.budgets_of(victim)}

    def worsening(self, *, with_nodes: bool = False) -> Iterator[Aftermath]:
        """Yield the worst aftermath so far, after each of the futures that are worth playing.

        Unless asked for one `with_nodes`, it plays none if they are all the same but for the nodes.
        """
        if no_spare := self._why_no_spares():
            return iter([Aftermath({}, no_spare=no_spare)])
        in_order = not self._may_preempt and all(each.when is When.AT_ONCE for each in self._made)
        if not (with_nodes or self._rooms) and (certain := self._without_scoring(in_order=in_order)):
            return iter([certain])
        is_at_stake = self._may_preempt or bool(self._held_back or self._nominees)
        return worsening(self.play, self._world.steps, safety_is_at_stake=is_at_stake)

    def lands_in_any_order(self) -> bool:
        """True if every replacement is sure to land, whichever comes first."""
        certain = self._without_scoring(in_order=False)
        return certain is not None and certain.stranded.keys() <= self._rooms.keys()

    def play(self, chance: Chance) -> Aftermath:
        """Return the aftermath in one future."""
        judge, cluster, given = self._judge, self._cluster, self._proposal.break_tie
        break_tie = given or self._order.ties.broken_by(chance)
        with self._carried_out() as (spares, ahead):
            self._land(ahead)
            for pod in self._let_in:
                cluster.put(pod)
            if self._let_in:
                self._land(chance.pick([[], self._let_in]))
            promised, replacements = chance.pick(self._races)
            for each in promised:
                cluster.remove(Pod, each.pod.uid)
            opportunists = self._opportunists()
            may_preempt = self._may_preempt or bool(opportunists)
            future = Future(
                self._world,
                chance,
                held=self._held,
                earlier_budgets=self._budgets,
                may_preempt=may_preempt,
                pending_above=self._pending_above,
                known_ways=judge.known_ways,
                break_tie=break_tie,
                broken=judge.broken,
                rooms=self._rooms,
                more_to_come=given is not None,
            )
            felt = self._proposal.victims if any(_feels_its_predecessor(each.pod) for each in self._made) else ()
            future.play([*promised, *replacements, *opportunists], self._terminating if may_preempt else felt)
            origins = [each.origin for each in self.replacements]
            aftermath = future.aftermath(
                origins, (each.origin for each in (judge.promised if opportunists else self._promised))
            )
        landed = {uid: node for uid, node in spares.items() if node}
        return replace(aftermath, nodes={**(aftermath.nodes or {}), **landed}) if landed else aftermath

    def _replacement_for(self, victim: Pod, together_with: Sequence[Pod]) -> Arrival:
        cluster = self._cluster
        arrival = replacement_for(victim, cluster, together_with)._replace(among=self._among)
        if not is_on_a_ready_node(victim, cluster) and is_replaced_once_gone(victim, cluster):
            return arrival._replace(when=When.LATER, doubt="its node is not Ready, so it would not finish terminating")
        return arrival._replace(doubt=arrival.doubt or why_it_may_not_start(victim, cluster, self._world.now))

    def _room_of(self, link: Link) -> HeldRoom:
        is_opened = is_opened_for(link.pod, self._judge.goal, self._cluster)
        rivals = self._judge.waiting.wanting_room if is_opened else ()
        return HeldRoom(self._cluster.nodes.named([link.node]), is_opened, rivals)

    def _outranked_nominees(self) -> list[Pod]:
        """Return the pods that still wait for the room they preempted for, which a replacement could take."""
        top = max((each.pod.spec.priority for each in self._made), default=-math.inf)
        lesser = [pod for pod in self._judge.waiting.nominees if pod.spec.priority < top]
        being_freed = {pod.node for pod in self._judge.leaving} if lesser else ()
        return [pod for pod in lesser if pod.nominated_node in being_freed]

    @cached_property
    def _order(self) -> EvictionOrder:
        if len(self.replacements) < 2:  # nothing to put in order, and nobody to depend on a node
            return EvictionOrder((), 0, self._world)
        with self._cluster.trial():
            self._land(self._ahead)
            return EvictionOrder((each.pod for each in self.replacements), self._open & self._among, self._world)

    def _why_no_spares(self) -> str | None:
        """Return why the spares would not be made, or why they or the pods that follow them would have no place."""
        surged = self._proposal.surged
        if not surged or self._proposal.is_under_way:
            return None
        if limit := limit_on_spares(surged, self._cluster):
            return limit
        with self._carried_out() as (spares, ahead):
            if None in spares.values():
                return "a spare would have no place"
            if surplus := surplus_replacements(surged, self._cluster):
                self._land([*ahead, *(each.pod for each in self._made)])
                if None in land(surplus, self._open & self._among, self._world).values():
                    return "the replacement that is made before the scale-back would have no place beside the spare"
        return None

    def _pending_above(self, priority: int) -> list[Pod]:
        waiting, let_in = self._judge.waiting.above(priority), [p for p in self._let_in if p.spec.priority > priority]
        return sorted([*waiting, *let_in], key=queue_order) if let_in else waiting

    @cached_property
    def _races(self) -> list[tuple[list[Arrival], list[Arrival]]]:
        """The ways for other rescues' replacements and ours to meet. Where none of theirs is listed, those have landed.

        The scheduler knows of no promise, so theirs may find their room taken. And a victim can stop at once, so a
        replacement that waits for that may overtake the others, and leave one of them to preempt.
        """
        ours, chain = self.replacements, self._proposal.chain
        if not chain.far_end_first:  # the links follow as rescues of their own, in no set order
            late = {pod.uid for pod in chain.victims}
            ours = [e._replace(when=max(e.when, When.ONCE_GONE)) if e.origin in late else e for e in ours]
        races = [([], ours), (self._promised, ours)] if self._promised else [([], ours)]
        slow = [each for each in ours if each.when is When.ONCE_GONE and len(ours) > 1]
        theirs = [each._replace(when=When.AT_ONCE) for each in self._promised if each.pod.node is None]  # kept out
        if self._may_preempt and (theirs or slow):
            hurried = [each._replace(when=When.AT_ONCE) for each in slow]
            races.append((theirs, hurried + [each for each in ours if each not in slow]))
        return races

    def _without_scoring(self, *, in_order: bool) -> Aftermath | None:
        """Return the aftermath if it is the same in every future. That needs no scores, and so names no nodes."""
        cluster, made = self._cluster, self._made
        ordered = Counter(each.pod.owner for each in made if is_owned_by(each.pod, "StatefulSet"))
        if self._promised or self._let_in or max(ordered.values(), default=0) > 1:
            return None
        if self._may_preempt and any(has_unknown_devices(each.pod, cluster) for each in made):
            return None
        if any(each.pod.spec.device_claims and looks_across_nodes(each.pod.spec) for each in made):
            return None
        if any(each.spec.claims and self._may_share_a_disk(each) for each in self._proposal.victims):
            return None
        self._world.steps.spend(STEPS_PER_FIT * len(made))
        with self._carried_out() as (_, ahead):
            if self._opportunists():
                return None
            for pod in self._terminating if self._may_preempt else ():
                cluster.put(replace(pod, deletion_deadline=self._world.now))
            no_room = self._surely_without_room(ahead, [each.pod for each in made], in_order=in_order)
        if no_room is None or (no_room and self._may_preempt):
            return None
        stranded = {each.origin: each.doubt for each in self.replacements if each.doubt or each.pod in no_room}
        return Aftermath(stranded, stranded_count=len(stranded))

    def _may_share_a_disk(self, victim: Pod) -> bool:
        claims, pending = set(victim.spec.claims), (*self._judge.goal.place, *self._ahead)
        is_wanted = any(
            each.namespace == victim.namespace and claims.intersection(each.spec.claims) for each in pending
        )
        return is_wanted or bool(sharing_a_disk(victim, self._cluster))

    def _surely_without_room(self, ahead: list[Pod], pods: list[Pod], *, in_order: bool) -> list[Pod] | None:
        """Return those of the pods that find no place if all the others surely do, and else None.

        Before a pod come those `ahead`, and the earlier of the pods or, unless they come `in_order`, all the others.
        """
        places = Places(self._open & self._among, self._world, self._judge.broken)
        placeable = [pod for pod in pods if places.of(pod)]
        for index, pod in enumerate(placeable):
            if not places.surely_lands(
                pod, [*ahead, *placeable[:index], *([] if in_order else placeable[index + 1 :])]
            ):
                return None
        no_room = [pod for pod in pods if not places.of(pod)]
        may_get_room = any(may_fit_after(pod, each, self._cluster) for pod in no_room for each in (*ahead, *placeable))
        return None if may_get_room else no_room

    @property
    def _made(self) -> list[Arrival]:
        return [each for each in self.replacements if each.when is not When.NEVER]

    @property
    def _terminating(self) -> list[Pod]:
        return [*self._proposal.victims, *self._judge.leaving]

    def _opportunists(self) -> list[Arrival]:
        """Return the waiting pods that will preempt because of the evictions. Ask once it is carried out.

        It lets some preempt on the target. Others had preempted already, and it takes their room or holds their node.
        """
        target, waiting, cluster = self._proposal.target, self._judge.waiting, self._cluster
        if target is None:
            return []
        displaced = [
            Arrival(pod, When.AT_ONCE if is_kept_out else When.ONCE_GONE, pod.uid)
            for pod in self._nominees
            if pod.uid in cluster.pending
            and ((is_kept_out := cluster.nodes.named([pod.nominated_node]) & self._held.own) or pod in self._outranked)
        ]
        freed = (alike for alike in self._held_back if waiting.can_preempt_on(alike[0], target))
        pods = (pod for alike in freed for pod in alike[: len(target.pods)] if pod.uid in self._cluster.pending)
        return displaced + [Arrival(pod, When.AT_ONCE, pod.uid, among=target.bit) for pod in pods]

    @contextmanager
    def _carried_out(self) -> Iterator[tuple[dict[str, str | None], list[Pod]]]:
        """Enter a trial in which the spares are placed, the victims are gone and the pod is bound.

        Yields where each victim's spare went, and the pending pods that are still to be placed before any replacement.
        """
        cluster, proposal, ahead = self._cluster, self._proposal, self._ahead
        with cluster.trial():
            spares: dict[str, str | None] = {}
            if proposal.surged and not proposal.is_under_way:
                self._land(ahead)
                pods = largest_first(replacement_of(each, cluster) for each in proposal.surged)
                nodes = land(pods, self._open & self._among, self._world, proposal.break_tie)
                spares = {each.uid: nodes[replacement_uid(each)] for each in proposal.surged}
                ahead = [pod for pod in ahead if pod.uid in cluster.pending]
            for victim in proposal.victims:
                evict(victim, cluster)
            for link in proposal.chain.links:
                if link.pod.uid in spares and not spares[link.pod.uid]:
                    spares[link.pod.uid] = self._spare_in_its_room(link.pod)
            if proposal.target:
                for pod in self._judge.goal.place:
                    place(pod, proposal.target.name, cluster)
            yield spares, ahead

    def _spare_in_its_room(self, victim: Pod) -> str | None:
        """Place a spare that has to wait for its chain. The victim is still there then."""
        cluster, room = self._cluster, self._rooms[victim.uid]
        rivals, spare = [each for each in room.rivals if each.uid in cluster.pending], replacement_of(victim, cluster)
        cluster.put(victim)
        node = land([*rivals, spare], room.node, self._world)[spare.uid]
        vacate(victim, cluster)
        return node

    def _land(self, pods: Sequence[Pod]) -> None:
        land(pods, self._open, self._world)


def _feels_its_predecessor(replacement: Pod) -> bool:
    """True if it matters to the pod that the one which it replaces is still terminating on another node."""
    return looks_across_nodes(replacement.spec) or bool(replacement.spec.claims)
