"""Moves the pods off cordoned nodes. One task decides, at each change that the watches show; each move has its own."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rescheduler.core.drain.flights import Flight
from rescheduler.core.drain.pacing import Others, awaiting_a_sibling, next_turn
from rescheduler.core.drain.record import DrainRecord, running_drains
from rescheduler.core.drain.remaining import awaited_from_earlier, leaving_pods, pods_to_move
from rescheduler.core.execution.replies import EvictionResult, ReplyStatus
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.plans.world import World
from rescheduler.core.rescue.ledger import ScaleRecord
from rescheduler.core.rescue.observe import tied_to_a_surge
from rescheduler.core.rescue.replacements import Fate
from rescheduler.drain.claim import Claim
from rescheduler.drain.journal import Journal
from rescheduler.errors import Failure, Refused
from rescheduler.kube.errors import KubeError
from rescheduler.live.evictions import Evictor
from rescheduler.live.surge.scale_up import Surges
from rescheduler.live.view import View
from rescheduler.schema.settings.drain import DrainSettings

Progress = Callable[[int, int], None]

_STALL_SECONDS = 20.0  # for which every pod that is left may be blocked, since a status can lag
_REFUSED_SECONDS = 60.0  # for which one pod may be refused; some operators relent once a drain has begun
_OUTAGE_SECONDS = 60.0  # for which the API server may fail us
_STATUS_LAG = 30.0  # by which a budget may trail its pods while kube-controller-manager is busy
_NOTICE_SECONDS = 5.0  # in which an eviction shows that another drain sent before it knew of us
_TRIES, _RETRY_SECONDS, _LOOK_SECONDS, _SHORTEST_REST = 5, 1.0, 0.5, 0.02


class Stopped(Failure):
    """The drain met something that its forecast did not show."""


@dataclass(frozen=True)
class Means:
    """What a mover acts through."""

    view: View
    claim: Claim
    evictor: Evictor
    surges: Surges
    journal: Journal
    request_timeout: float
    is_current: Callable[[], bool]  # true while no watch is stale
    controllers_surges: Callable[[], Sequence[ScaleRecord]]

    def other_drains(self, now: float) -> dict[str, DrainRecord]:
        """Return the records of the other drains that are running, by node."""
        return {
            name: each for name, each in running_drains(self.view.drains, now).items() if each.drain != self.claim.id
        }

    def raised_by_others(self, now: float) -> list[ScaleRecord]:
        """Return the fields that those drains and the controller have raised."""
        by_drains = (record for each in self.other_drains(now).values() for record in each.scale_records)
        return [*by_drains, *(each for each in self.controllers_surges() if now < each.deadline)]


class Mover:
    def __init__(
        self, means: Means, policy: Policy, settings: DrainSettings, nodes: Sequence[str], order: Mapping[str, int]
    ) -> None:
        """`order` has the place of each pod in the forecast, by its UID."""
        self.flights: dict[str, Flight] = {}  # by the pod's UID, as are the next three
        self.why_left: dict[str, str] = {}
        self._refusals: dict[str, tuple[float, float]] = {}  # when it was first refused, and when last
        self._arrived: dict[str, tuple[Pod, float]] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by budget
        self._alone: dict[str, float] = {}  # by the UID of a last running pod, until when it waits for a sibling
        self._met: dict[str, float] = {}  # when we first saw each other drain, by its id
        self._came_back: set[str] = set()  # UIDs of replacements, which are never moved in their turn
        self._means, self._policy, self._settings, self._nodes, self._order = means, policy, settings, nodes, order
        self._terms, self._stranded, self._serial = settings.goal(nodes), 0, 0

    def remaining(self) -> list[Pod]:
        """Return the pods that have yet to be evicted, in the order of the forecast."""
        pods = (pod for pod in pods_to_move(self._terms, self._world()) if pod.uid not in self._came_back)
        return sorted(pods, key=lambda pod: (self._order.get(pod.uid, len(self._order)), pod.key))

    async def run(self, progress: Progress) -> None:
        """Return once the nodes are empty and the replacements Ready. Raises `Stopped`."""
        view = self._means.view
        stalled_since = could_act = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            while True:
                began, world = time.monotonic(), self._world()
                self._follow(world)
                queue = [pod for pod in self.remaining() if pod.uid not in self.flights]
                progress(len(self._arrived), len(self._arrived) + len(self.flights) + len(queue))
                is_busy = self._is_awaiting_others(world) or bool(self.flights)
                if not (queue or is_busy):
                    return
                may_act = self._means.is_current() and self._means.claim.time_left() > 0
                could_act = began if may_act else could_act
                if began > could_act + _OUTAGE_SECONDS:
                    raise Stopped(self._means.claim.why_not_renewed or "the watches have been stale for a minute")
                is_busy |= not may_act or self._begin_moves(queue, world, tasks)
                if is_busy:
                    stalled_since = began
                elif began > stalled_since + _STALL_SECONDS:
                    raise Stopped(
                        f"{queue[0].key} cannot be moved now: {self.why_left.get(queue[0].uid, 'room is short')}"
                    )
                # Resting for as long as that took leaves the watches half the time.
                await asyncio.sleep(max(_SHORTEST_REST, time.monotonic() - began))
                await view.changed(_LOOK_SECONDS / 5 if self.flights else _LOOK_SECONDS)

    def _world(self) -> World:
        return World(self._means.view.cluster, self._policy, time.time())

    def _follow(self, world: World) -> None:
        """Note the moves that have ended, and stop at a surprise."""
        cluster = world.cluster
        self._means.view.expire_charges()
        for name in (each for each in self._nodes if (state := cluster.nodes.get(each)) and not state.node.cordoned):
            raise Stopped(f"someone has uncordoned {name}")
        for uid, flight in list(self.flights.items()):
            flight.look(self.flights.values(), cluster, world.now)
            if flight.replacement:
                self._came_back.add(flight.replacement.uid)
            if arrived := flight.arrival(cluster, world.now):
                self._means.journal.arrived(flight, arrived)
                self._stranded += bool(arrived.surprise and arrived.fate is Fate.STRANDED)
                is_allowed = arrived.fate is Fate.STRANDED and not self._terms.strands_too_many(self._stranded)
                if arrived.surprise and not is_allowed:
                    raise Stopped(arrived.surprise)
                self._arrived[uid] = self.flights.pop(uid).pod, time.monotonic()

    def _is_awaiting_others(self, world: World) -> bool:
        """True while a pod that we did not evict is leaving, or the replacements of a drain that was killed start."""
        awaited = awaited_from_earlier(self._means.claim.inherited, world, self._settings.max_stranded)
        leaving = leaving_pods(self._terms, world)
        if surprise := awaited.surprise or leaving.surprise:
            raise Stopped(surprise)
        return awaited.is_waiting or leaving.is_waiting

    def _begin_moves(self, queue: list[Pod], world: World, tasks: asyncio.TaskGroup) -> bool:
        """Begin the moves that may begin. True if any did, or a pod waits for something that is on its way."""
        means, now = self._means, time.monotonic()
        others, theirs = means.other_drains(world.now), means.raised_by_others(world.now)
        resting = {uid for uid, (_, last) in self._refusals.items() if now < last + _RETRY_SECONDS}
        self._alone = awaiting_a_sibling(queue, world, self._alone)
        resting |= {uid for uid, until in self._alone.items() if world.now < until}
        situation = Others(
            self.flights.values(),
            [pod for pod, when in self._arrived.values() if now < when + _STATUS_LAG],
            resting | tied_to_a_surge(None, theirs, world.cluster),
            world.cluster.nodes.named(name for name, each in others.items() if self._goes_first(each.drain, now)),
            self._stranded,
        )
        turn = next_turn(queue, self._terms, world, situation)
        self.why_left |= {uid: obstacle.reason for uid, obstacle in turn.obstacles.items()}
        for move in turn.moves:
            self._stranded += move.stranded
            flight = self.flights[move.pod.uid] = Flight.of(move, world.cluster, world.now)
            tasks.create_task(self._fly(flight))
        return bool(turn.moves) or turn.is_waiting

    def _goes_first(self, drain: str, now: float) -> bool:
        """True if that drain goes first at a workload that we share. The lower id does, once both know the other."""
        return drain < self._means.claim.id or now < self._met.setdefault(drain, now) + _NOTICE_SECONDS

    async def _fly(self, flight: Flight) -> None:
        """Make one move's requests. If it is refused, the pod goes back into the queue."""
        means, victim, uid = self._means, flight.move, flight.pod.uid
        self._serial += 1
        surge_id, refusal = f"{means.claim.id}-{self._serial}", None
        try:
            if victim.surge:
                await means.surges.start(surge_id, [victim])
                await means.surges.confirm(surge_id, victim)
            await self._evict(flight)
        except (Refused, KubeError) as error:
            refusal = str(error)
        has_scaled = any(each.rescue == surge_id for each in means.claim.ledger.scale_records)
        if refusal and has_scaled:
            raise Stopped(refusal)
        await self._scale_back(surge_id)
        flight.is_acting = False
        if refusal:
            del self.flights[uid]
            self._stranded -= flight.move.stranded
            first, _ = self._refusals.get(uid, (time.monotonic(), 0))
            self._refusals[uid], self.why_left[uid] = (first, time.monotonic()), refusal
            if time.monotonic() > first + _REFUSED_SECONDS:
                raise Stopped(refusal)

    async def _scale_back(self, surge_id: str) -> None:
        until = time.monotonic() + _OUTAGE_SECONDS
        while any(each.rescue == surge_id for each in self._means.claim.ledger.scale_records):
            try:
                await self._means.surges.undo(surge_id)
                await asyncio.sleep(_SHORTEST_REST)
            except KubeError as error:
                if time.monotonic() > until:
                    raise Stopped(f"a workload could not be scaled back: {error}") from error
                await asyncio.sleep(_RETRY_SECONDS)

    async def _evict(self, flight: Flight) -> None:
        """Raises `Refused` unless the pod is leaving.

        Requests under one budget go in turn, since each writes its status and they would only meet conflicts. One that
        is not answered may yet get through, so it is repeated. With a spare up, a budget that lags gets a few tries.
        """
        means, pod, victim = self._means, flight.pod, flight.move
        grace, is_in_doubt = self._settings.grace_period_of(pod), False
        for tries_left in reversed(range(_TRIES)):
            async with self._turns[victim.budget or pod.uid]:
                if not (means.is_current() and means.claim.time_left() > 0):
                    raise Refused("a watch went stale, or the claim to the nodes could not be renewed")
                means.journal.evicting(flight.move)
                flight.is_evicted = True
                reply = await means.evictor.evict(pod, grace, means.request_timeout, was_unanswered=is_in_doubt)
            means.journal.evicted(flight.move, reply)
            is_in_doubt |= reply.result is EvictionResult.UNKNOWN
            current = means.view.cluster.pods.get(pod.uid)
            if reply.status is ReplyStatus.DONE or current is None or current.terminating:
                flight.is_migrating = reply.result is EvictionResult.MIGRATING
                return
            flight.is_evicted = is_in_doubt
            if not (tries_left and (is_in_doubt or victim.surge)):
                break
            await asyncio.sleep(_RETRY_SECONDS)
        raise (Stopped if is_in_doubt else Refused)(reply.detail)
