"""Empties nodes, or makes room for a pod, by running many moves side by side.

It says which requests to send and which nodes to hold, and is told the answers. Each pod is judged again just before
each try to evict it, so the forecast gives only the order, the waves, the chains and the workloads that may go down. It
finishes when the nodes are empty, the pod is bound and the workloads are whole. Anything that the forecast did not show
stops it: it then evicts nobody more, settles what is in doubt, scales every surge back, and lets the replacements that
have no node into the nodes that it holds.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from rescheduler.core.eviction.departures import free_coming_room, has_departed, horizon, is_on_a_ready_node
from rescheduler.core.eviction.owner_response import is_per_node
from rescheduler.core.eviction.starting import should_be_ready_after, why_failing
from rescheduler.core.execution import move as machine
from rescheduler.core.execution.backlog import Backlog, Outside
from rescheduler.core.execution.move import Action, Execution
from rescheduler.core.execution.pacing import Circumstances, next_round
from rescheduler.core.execution.replacements import SETTLE, Fate, Loss, Replacements, has_left_its_node
from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.execution.rooms import Rooms, WantedHold, spares_first
from rescheduler.core.execution.trust import Trust
from rescheduler.core.execution.under_way import UnderWay
from rescheduler.core.execution.wholeness import Homeless, Setback, Wholeness, is_owed_a_pod
from rescheduler.core.forecast.apply import refund_evictions
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import siblings_of, workload_uid_of
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.wording import roughly, some_of
from rescheduler.core.model.workloads import Workload
from rescheduler.core.planner.vacate_rules import leaving_pods, pods_to_move, why_nodes_cannot_be_emptied
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import World

_STALL_SECONDS = 20.0  # for which every pod that is left may be held up, since a status can lag
_OUTAGE_SECONDS = 60.0  # for which the API server may fail us, or refuse one pod
_TRIES_WITH_A_SPARE = 5  # its budget may lag, and the spare took long to start
_MOST_SURGES = 3  # for one pod. Whoever keeps undoing them is not to be fought


class Ended(NamedTuple):
    """A move whose pod has left, with what became of its replacement."""

    move: Move
    fate: Fate
    replacement: Pod | None


class Schedule(NamedTuple):
    """What a drain has said that it will do, and how long it may only wait."""

    moves: Sequence[Move] = ()  # in the order of eviction
    waves: Sequence[Sequence[str]] = ()
    wait_timeout: float = math.inf
    target: Plan | None = None  # if the moves make room for a pending pod
    inherited: Mapping[str, WantedHold] = EMPTY  # the holds that it has taken over from a dead run, by node


class Executor:
    """Call `step` after every change and reply, and at least once a second, until it `is_over`."""

    def __init__(
        self,
        drain_id: str,
        goal: Goal,
        schedule: Schedule,
        wholeness: Wholeness,
        world: World,
        leftover_surges: Iterable[str] = (),
    ) -> None:
        """`leftover_surges` has the ids of those that a dead drain left."""
        self.stopped_because: str | None = None
        self.is_over = False
        self.under_way: dict[str, UnderWay] = {}  # by the id of its execution
        self.why_left: dict[str, str] = {}  # by the pod's UID
        self.moved = self.queued = 0  # pods, as of the last step
        self.awaited: str | None = None  # likewise: the first thing that it waits for
        self.rooms = Rooms(schedule.moves, schedule.target, goal, schedule.inherited)
        self._id, self._goal, self._wholeness = drain_id, goal, wholeness
        in_order = spares_first(schedule.moves) if schedule.target else schedule.moves
        self._backlog = Backlog(drain_id, goal, in_order, world.cluster)
        wave_of = {node: index for index, wave in enumerate(schedule.waves) for node in wave}
        self._wait_timeout = schedule.wait_timeout
        self._leftovers = {each: Execution(each, (), is_scaled_up=True) for each in leftover_surges}
        self._replacements, self._ended, self._serial = Replacements(), list[Ended](), count(1)
        self._stranded, self._trust = 0, Trust(proven=0, risked=0, wave_of=wave_of)
        self._began = self._idle_since = self._stalled_since = self._gated_since = world.now
        self._is_stopping, self._give_up_at = False, math.inf
        self._waiting: Mapping[str, str] = {}  # of `why_left`, what holds only as of the last round

    @property
    def is_settled(self) -> bool:
        """True if no eviction has been left without its Ready replacement."""
        return not (self.short or self.unsettled)

    @property
    def short(self) -> Collection[str]:
        """The UIDs of the workloads that have not recovered from this drain, or from one that it took over."""
        return self._wholeness.short

    @property
    def unsettled(self) -> list[UnderWay]:
        """The moves under way whose pod has been evicted, or may have been."""
        return [each for each in self.under_way.values() if each.execution.has_evicted]

    def is_in_flight(self, execution: Execution) -> bool:
        """False once an action that `step` returned is no longer wanted, and so is to be cancelled."""
        current = self.under_way[execution.id].execution if execution.id in self.under_way else None
        current = current or self._leftovers.get(execution.id)
        return current is not None and (current.in_flight, current.sent_at) == (execution.in_flight, execution.sent_at)

    def step(self, world: World, outside: Outside) -> list[Execution]:
        """Look at the cluster, and return the executions whose action is to be sent now."""
        self._replacements.look(world.cluster, world.now)
        for each in self.under_way.values():
            self._see_departure(each, world)
            if each.execution.in_flight is Action.SURGE:
                self.why_left[each.move.pod.uid] = _state_of_the_spare(each.loss.replacement)
        setbacks = self._wholeness.look(world, self.rooms.kept_out)
        for each in list(self.under_way.values()):
            self._end_if_over(each, world)
        homeless = self._wholeness.homeless(world) if self.rooms else Homeless()
        if not self._is_stopping:
            in_vain = self.rooms.look(self._queued(world.cluster), self.under_way.values(), homeless, world)
            if surprise := self._surprise(setbacks, in_vain, world, outside):
                self.stop(surprise, world.now)
        sent = self._continue_moves(world, outside) + self._continue_leftovers(world.now)
        if not self._is_stopping:
            sent += self._begin_moves(world, outside)
        if self._is_stopping:
            self._wind_down(homeless, world)
        return sent

    def on_reply(self, execution_id: str, reply: Reply, now: float) -> None:
        """Take the answer to an action. A move that keeps failing is called off, or stops the drain."""
        if leftover := self._leftovers.get(execution_id):
            self._leftovers[execution_id] = machine.on_reply(leftover, reply, now)
            return
        each = self.under_way[execution_id]
        action, execution = each.execution.in_flight, machine.on_reply(each.execution, reply, now)
        each.execution = execution
        if action is Action.SURGE and reply.status is ReplyStatus.DONE:
            self.why_left.pop(each.move.pod.uid, None)
        if action is Action.READ or reply.status is ReplyStatus.DONE:
            return
        if reply.is_final:
            self.stop(reply.detail, now)
        if action is not Action.SCALE_BACK:
            self._failed(each, reply, now)
        elif reply.status is ReplyStatus.RETRY and now > execution.failing_since + _OUTAGE_SECONDS:
            self.stop(f"a workload could not be scaled back: {reply.detail}", now)

    def stop(self, because: str | None, now: float) -> None:
        """Evict nobody more, and wind down. The first reason stands."""
        if not self._is_stopping:
            self.stopped_because, self._is_stopping, self._give_up_at = because, True, now + _OUTAGE_SECONDS
            for each in self.under_way.values():
                each.execution = machine.call_off(each.execution)

    def take_ended(self) -> list[Ended]:
        """Return the moves that have ended since the last call."""
        ended, self._ended = self._ended, []
        return ended

    def queue(self, cluster: Cluster) -> list[Pod]:
        """Return the pods whose move has yet to begin."""
        return self._backlog.pods(self.rooms.displaced(cluster), self.under_way.values(), cluster)

    def _queued(self, cluster: Cluster) -> set[str]:
        return {pod.uid for pod in self.queue(cluster)} if self.rooms else set()

    def _failed(self, each: UnderWay, reply: Reply, now: float) -> None:
        """Stop if a pod has long been failing. Send one that is refused back to the queue, or try it again.

        A refusal by which an operator takes the move on is no failure. It is asked again, in case it has not.
        """
        execution, self.why_left[each.move.pod.uid] = each.execution, reply.detail
        if reply.refused and each.awaited_operator:
            return
        if self._backlog.failed(each.move, reply, now) > _OUTAGE_SECONDS:
            self.stop(reply.detail, now)
        elif reply.status is ReplyStatus.RETRY or (execution.in_doubt and reply.result):
            return
        elif not (each.move.surge and reply.result is EvictionResult.REFUSED):
            each.execution = machine.call_off(execution)
            if self._backlog.surges[each.move.pod.uid] >= _MOST_SURGES:
                self.stop(reply.detail, now)
        elif execution.attempts >= _TRIES_WITH_A_SPARE:
            self.stop(reply.detail, now)

    def _see_departure(self, each: UnderWay, world: World) -> None:
        uid = each.move.pod.uid
        if has_departed(uid, world.cluster):
            each.execution = machine.without_the_departed(each.execution, {uid})
            if not each.has_departed:
                each.has_departed = True
                self._wholeness.lose(each.move, each.workload_uid, world.cluster, world.now)

    def _end_if_over(self, each: UnderWay, world: World) -> None:
        """End a move that has no more requests to make, if its pod stays or its workload has what it is owed."""
        move, uid = each.move, each.move.pod.uid
        if each.is_acting:
            return
        if each.execution.remaining:
            self._stranded -= move.stranded
            self._backlog.called_off(move)
        elif fate := each.fate(self._wholeness, self._goal, world):
            self.moved += 1
            if each.loss.replacement and fate is Fate.LANDED and is_owed_a_pod(move, world.cluster, world.now):
                self._trust = self._trust.after(move, each.loss.replacement.node)
            self._ended.append(Ended(move, fate, each.loss.replacement))
            self._backlog.ended(move, world.now)
            if fate is Fate.STRANDED and move.lands_on and not is_owed_a_pod(move, world.cluster, world.now):
                self._strand_or_stop(f"the replacement of {move.pod.key} finds no node", world.now)
            if fate is Fate.LANDED and not move.lands_on and should_be_ready_after(move.pod, world.cluster, world.now):
                self._wholeness.expect(each.workload_uid, world.now)  # it need not have landed, but now it must start
        else:
            return
        del self.under_way[each.execution.id], self._replacements[uid]

    def _strand_or_stop(self, reason: str, now: float) -> None:
        self._stranded += 1
        if self._goal.strands_too_many(self._stranded):
            self.stop(reason, now)

    def _surprise(self, setbacks: Sequence[Setback], in_vain: str | None, world: World, outside: Outside) -> str | None:
        """Return what has happened that the forecast did not show. A view that is stale shows nothing."""
        if outside.why_gated:
            return outside.why_gated if world.now > self._gated_since + _OUTAGE_SECONDS else None
        self._gated_since = world.now
        for setback in setbacks:
            if not setback.finds_no_node:
                return setback.reason
            self._strand_or_stop(setback.reason, world.now)
            if not self._is_stopping:
                self._wholeness.excuse(setback.workload_uid)
        for each in self.under_way.values():
            if each.awaited_operator and world.now > each.loss.counts_from + self._wait_timeout:
                return self._out_of_patience(f"{each.awaited_operator} to move {each.move.pod.key}")
        if self._leftovers and world.now > self._began + _OUTAGE_SECONDS:
            return "a workload that an earlier drain scaled up cannot be scaled back"
        return in_vain or why_nodes_cannot_be_emptied(self._goal, world)

    def _continue_moves(self, world: World, outside: Outside) -> list[Execution]:
        sent = []
        for each in self.under_way.values():
            execution = each.execution
            action = machine.next_action(execution)
            if execution.in_flight or action is None or world.now < execution.not_before:
                continue
            if action is Action.EVICT and (outside.why_gated or not self._may_evict_now(each, world, outside)):
                continue
            each.execution = machine.send(execution, world.now)
            sent.append(each.execution)
        return sent

    def _may_evict_now(self, each: UnderWay, world: World, outside: Outside) -> bool:
        """Judge a move again before a further try, and call it off if it could not begin now.

        A spare is checked by whoever sends the eviction, on a fresh read.
        """
        cluster, move = world.cluster, each.move
        if self.rooms.is_needless(move, cluster):
            each.execution = machine.call_off(each.execution)
            return False
        if move.surge:
            return True
        others = [other for other in self.under_way.values() if other is not each]
        being_written = {other.move.budget for other in others if other.execution.in_flight is Action.EVICT}
        if move.budget and move.budget in being_written:
            return False
        given = self._circumstances(self.queue(cluster), world, outside)
        unlimited = given.trust._replace(proven=math.inf, risked=math.inf, unexplained=0)  # it has had its turn
        given = replace(given, under_way=others, stranded=given.stranded - move.stranded, trust=unlimited)
        with cluster.trial():
            refund_evictions(each.execution.in_doubt, cluster)
            again = next_round([cluster.pods[move.pod.uid]], self._goal, world, given).moves
        if again and not again[0].surge and again[0].stranded <= move.stranded:
            return True
        each.execution = machine.call_off(each.execution)
        return False

    def _continue_leftovers(self, now: float) -> list[Execution]:
        self._leftovers = {key: each for key, each in self._leftovers.items() if each.is_scaled_up}
        due = [each for each in self._leftovers.values() if not each.in_flight and now >= each.not_before]
        self._leftovers |= {each.id: machine.send(each, now) for each in due}
        return [self._leftovers[each.id] for each in due]

    def _begin_moves(self, world: World, outside: Outside) -> list[Execution]:
        """Begin the moves that may begin. Finish if none is left, and stop if none can begin for long."""
        cluster, now = world.cluster, world.now
        if outside.why_gated or self._leftovers:
            self._stalled_since = now
            return []
        queue = self.queue(cluster)
        self.queued = len(queue)
        is_any_leaving = any(is_on_a_ready_node(pod, cluster) for pod in leaving_pods(self._goal, world))
        is_busy = bool(self.under_way or self._wholeness.short or is_any_leaving)
        self.awaited = self._replacement_awaited(cluster)
        if not queue:
            if to_place := self.rooms.awaited(cluster):
                self.awaited = self.awaited or f"{to_place.key} to be bound"
            elif not is_busy:
                self._finish(world)
            return []
        given = self._circumstances(queue, world, outside)
        found = next_round(queue, self._goal, world, given)
        lasting = {uid: why for uid, why in self.why_left.items() if self._waiting.get(uid) != why}
        self.why_left, self._waiting = lasting | found.held_up | found.waiting, found.waiting
        waiting = next((f"{pod.key}: {found.waiting[pod.uid]}" for pod in queue if pod.uid in found.waiting), None)
        held_up = (f"{pod.key}: {found.held_up[pod.uid]}" for pod in queue if pod.uid in found.held_up)
        self.awaited = self.awaited or waiting or (None if found.moves else next(held_up, None))
        if is_busy or found.moves:
            self._idle_since = now
        elif waiting and now > self._idle_since + self._wait_timeout:
            self.stop(self._out_of_patience(waiting), now)
        if is_busy or found.moves or found.waiting:
            self._stalled_since = now
        elif now > self._stalled_since + _STALL_SECONDS:
            self._stalled_since = now
            if not self._room_is_coming(queue, world, given):
                first = next((pod for pod in queue if pod.uid in found.held_up), queue[0])
                self.stop(f"{first.key} cannot be moved now: {found.held_up.get(first.uid, 'room is short')}", now)
        self.queued -= len(found.moves)
        return [self._begin(move, world) for move in found.moves]

    def _out_of_patience(self, awaited: str) -> str:
        return f"the --wait-timeout of {roughly(self._wait_timeout)} has passed, waiting for {awaited}"

    def _replacement_awaited(self, cluster: Cluster) -> str | None:
        for each in self.under_way.values():
            pod = each.move.pod
            if each.execution.in_flight is Action.SURGE:
                return f"the spare of {pod.key} to become Available"
            if operator := each.awaited_operator:
                return f"{operator} to move {pod.key}"
            if each.has_departed:
                is_gone = has_left_its_node(pod.uid, cluster)
                return f"the replacement of {pod.key} to become Available" if is_gone else f"{pod.key} to terminate"
        short = filter(None, map(cluster.all(Workload).get, self._wholeness.short))
        return next((f"{each.key} to have its pods back" for each in short), None)

    def _begin(self, move: Move, world: World) -> Execution:
        cluster, now = world.cluster, world.now
        execution = machine.send(Execution(f"{self._id}-{next(self._serial)}", (move,)), now)
        siblings = {each.uid for each in siblings_of(move.pod, cluster)}
        loss = Loss(move, siblings, since=now, counts_from=now)
        self.under_way[execution.id] = UnderWay(move, workload_uid_of(move.pod, cluster), execution, loss)
        self._replacements.add(loss)
        self._wholeness.include(move, world)
        self._stranded += move.stranded
        self._backlog.began(move, siblings)
        return execution

    def _room_is_coming(self, queue: Sequence[Pod], world: World, given: Circumstances) -> bool:
        """True if a pod could move once the terminating pods are gone that the forecast also counts on."""
        with world.cluster.trial():
            is_any_leaving = free_coming_room(world.cluster, world.now, horizon(world.policy))
            return bool(is_any_leaving and next_round(queue, self._goal, world, given).moves)

    def _finish(self, world: World) -> None:
        """End it, if a last look at every workload finds them all whole."""
        self._wholeness.look_at_all(world)
        if not self._wholeness.short:
            back = (pod for pod in pods_to_move(self._goal, world.cluster) if not is_per_node(pod, world.cluster))
            self.stop(next((f"{pod.key} has come back to {pod.node}" for pod in back), None), world.now)

    def _circumstances(self, queue: Sequence[Pod], world: World, outside: Outside) -> Circumstances:
        given, under_way = self._backlog.circumstances(queue, world, outside), list(self.under_way.values())
        short, moving = self._wholeness.short, {each.workload_uid for each in under_way}
        unexplained = sum(uid not in moving for uid in short)
        trust = self._trust._replace(unexplained=unexplained, is_shaken=self._wholeness.has_a_failing_replacement)
        postponed = {**given.postponed, **self.rooms.postponed({pod.uid for pod in queue}, world)}
        return replace(
            given, under_way=under_way, stranded=self._stranded, short=short, trust=trust, postponed=postponed
        )

    def _wind_down(self, homeless: Homeless, world: World) -> None:
        """End it once nothing is left to undo, or time is up. Only for a spare's sake is a doubt waited out."""
        executions = [*(each.execution for each in self.under_way.values()), *self._leftovers.values()]
        doubts = (until for each in executions if each.is_scaled_up for until in each.in_doubt.values())
        self._give_up_at = max([self._give_up_at, *(until + _OUTAGE_SECONDS for until in doubts)])
        is_busy = any(each.in_flight or each.must_read or each.is_scaled_up for each in executions)
        if self.rooms.wind_down(homeless, world):
            is_busy, self._give_up_at = True, max(self._give_up_at, homeless.more_until + SETTLE)
            self.awaited = (
                f"the evicted pods' replacements to be bound, since they may need {some_of(sorted(self.rooms.wanted))}"
            )
        if not is_busy or world.now > self._give_up_at:
            self._wholeness.look_at_all(world)
            self.is_over = True


def _state_of_the_spare(spare: Pod | None) -> str:
    """Say why a pod still waits for its spare. Scaling back deletes that pod, and the evidence with it."""
    if spare is None:
        return "its spare had not been made"
    if spare.node is None:
        return f"its spare {spare.key} had no node"
    cause = why_failing(spare)
    return f"its spare {spare.key} was not Available on {spare.node}" + (f" ({cause})" if cause else "")
