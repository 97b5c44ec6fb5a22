"""One rescue, as a state machine with no I/O and no clock: a hold, a dry run and a record, around its moves.

`step` looks at the cluster and may ask for one action; `on_reply` takes that action's answer. A rescue has at most one
action in flight, so a hold is never lifted while the write that places it is on its way. However a rescue ends, it
cleans up in the same way: scale back, then lift the hold. The lifting is retried without limit.

A soft hold is hardened by going back to the first phase. Every action on the way back is safe to repeat. A link of a
chain goes back too, for its pod's toleration: with that any sooner, the pod could preempt in the room. So
does a group, for each turn of its members.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from rescheduler.core.execution import move
from rescheduler.core.execution.move import Action, Execution
from rescheduler.core.execution.replies import EvictionResult, Reply, ReplyStatus
from rescheduler.core.model.frozen import EMPTY, FrozenMap
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.wording import some_of
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.plan import Plan
from rescheduler.core.rescue.hold import Hold, holds_on_rooms

MOST_ATTEMPTS = 6
STOP_GRACE = 3.0  # how long a stopping leader lets a rescue that has evicted go on
NOMINATION_LAG = 5.0  # how long the watch may take to show our nomination
_LOOK_AGAIN = 0.5  # while a victim waits for a peer


class Phase(Enum):
    """The stages of a rescue, in order.

    A phase with nothing to do is skipped.
    """

    TOLERATING = auto()  # giving the critical pod a toleration for a hard hold
    HOLDING = auto()
    NOMINATING = auto()
    SURGING = auto()
    DRY_RUNNING = auto()  # a dry run of every eviction
    RECORDING = auto()  # charging the evictions to the ledger
    EVICTING = auto()
    UNSURGING = auto()  # scaling back
    WAITING = auto()  # for the scheduler to bind the pod
    RECONSIDERING = auto()  # planning again with the hold in place, so that the room already freed is not lost
    RELEASING = auto()  # lifting the hold
    DONE = auto()

    def __str__(self) -> str:
        """Return the name that logs use. It is stable, unlike the member's."""
        return "rehearsing" if self is Phase.DRY_RUNNING else self.name.lower()


MOVING = (Phase.SURGING, Phase.EVICTING, Phase.UNSURGING)
"""In these phases the actions are those of `core.execution.move`. The dry run and the ledger stand between them."""


class Ending(StrEnum):
    """How a rescue ended. The values are stable: metrics and the audit log carry them."""

    PLACED = "placed"
    PLACED_ELSEWHERE = "placed_elsewhere"
    POD_GONE = "pod_gone"
    STOOD_ASIDE = "stood_aside"  # the scheduler began a preemption of its own
    REFUSED = "refused"  # by admission, the Eviction API or a brake
    INVALIDATED = "invalidated"  # the cluster changed, and the plan is no longer safe
    TIMED_OUT = "timed_out"  # a pod never left
    MISPREDICTED = "mispredicted"  # the room was free, and the scheduler did not bind
    INTERRUPTED = "interrupted"  # by a stop, a pause, a stale watch or no reply, or to make way for another plan


THWARTED = (Ending.REFUSED, Ending.INVALIDATED, Ending.INTERRUPTED)  # something got in the way of the plan


@dataclass(frozen=True, slots=True)
class Rescue:
    """The state of one rescue. It is immutable: each transition returns a new one."""

    plan: Plan
    hold: Hold
    workload: str  # what the breaker counts it against
    phase: Phase
    execution: Execution  # of its moves
    rooms: tuple[Hold, ...] = ()  # of its chain. It places them, and `core.rescue.rooms` sees to the rest
    adopted: bool = False  # a former leader began it
    is_kept_out: bool = False  # a link's pod has yet to get its toleration
    turn: int = 0  # of the plan's `let_in`: the latest that has been let in
    # These two turn true when the write is sent, since one that gets no reply must be undone too.
    held: bool = False
    nominated: bool = False
    nomination_due: float = 0.0  # until then, our nomination may be on its way to the watch
    hardened: str = ""  # why its hold is no longer soft
    busy: bool = False  # an action is in flight
    attempts: int = 0
    not_before: float = 0.0
    ending: Ending | None = None
    why: str = ""
    refused: tuple[str, ...] = ()  # UIDs of the victims whose eviction was refused
    makes_way: bool = False  # it was called off, since another plan needs its nodes
    reconsider: bool = False  # plan again before lifting the hold
    awaits_a_peer: bool = False  # of its next victim, or the room that its chain makes for that one

    @property
    def id(self) -> str:
        return self.hold.rescue

    @property
    def is_link(self) -> bool:
        """True if it makes room for the replacement of another rescue's victim, and not for a critical pod."""
        return self.hold.room is not None

    @property
    def nodes(self) -> list[str]:
        """The nodes that it holds, with the rooms of its chain."""
        return [node for hold in (self.hold, *self.rooms) for node in hold.nodes]

    @property
    def placed(self) -> bool:
        return self.ending in (Ending.PLACED, Ending.PLACED_ELSEWHERE)

    @property
    def remaining(self) -> tuple[Move, ...]:
        return self.execution.remaining

    @property
    def results(self) -> FrozenMap[EvictionResult]:
        return self.execution.results

    @property
    def has_evicted(self) -> bool:
        return self.execution.has_evicted


@dataclass(frozen=True, slots=True)
class Observation:
    """What `step` is told about the cluster and the controller."""

    pod: Pod | None
    leaving: frozenset[str] = frozenset()  # UIDs of the victims that are terminating or gone
    lingering: bool = False  # a pod whose room the plan counts on is still there
    holds_intact: bool = True
    obstacle: str | None = None  # why the plan is no longer safe
    needs_a_hard_hold: bool = False
    called_off: str | None = None  # why, if it is to make way for another plan
    current: bool = True  # no watch is stale
    paused: bool = False
    stopping_since: float | None = None
    side_by_side: bool = False  # the remaining evictions may be sent at once
    awaits_a_peer: bool = False  # the next victim's workload cannot spare it yet
    relies_on: Mapping[str, tuple[Pod, ...]] = EMPTY  # the pods that keep each victim's workload up, by its UID
    members: tuple[Pod | None, ...] = ()  # the other pods to place, of a group

    @property
    def pods(self) -> tuple[Pod | None, ...]:
        return self.pod, *self.members


def begin(plan: Plan, hold: Hold, workload: str, successor_of: Rescue | None = None) -> Rescue:
    """Return a new rescue for the plan.

    A successor takes over the holds and the nomination of the same pod's last rescue.
    """
    if successor_of and not successor_of.hold.soft:
        hold = replace(hold, soft=False)
    is_link = hold.room is not None
    phase = Phase.HOLDING if hold.soft or is_link else Phase.TOLERATING
    execution, rooms = Execution(hold.rescue, plan.moves), holds_on_rooms(hold, plan)
    rescue = Rescue(plan, hold, workload, phase, execution, rooms, is_kept_out=is_link)
    return replace(rescue, held=True, nominated=successor_of.nominated) if successor_of else rescue


def step(rescue: Rescue, seen: Observation, now: float) -> tuple[Rescue, Phase | None]:
    """Return the new state, and the phase whose action to take now, if any.

    That action replaces any that is still in flight.
    """
    if rescue.phase is Phase.DONE or (rescue.busy and not _may_interrupt(rescue, seen, now)):
        return rescue, None
    rescue = _ended_if_over(_without_the_departed(rescue, seen.leaving), seen, now)
    rescue = _hardened_if_need_be(rescue, seen, now)
    if rescue.is_kept_out and rescue.phase is Phase.WAITING and not seen.lingering:
        rescue = _entering(replace(rescue, is_kept_out=False), Phase.TOLERATING)
    if rescue.phase is Phase.WAITING and not rescue.hold.soft and _has_had_its_turn(rescue, seen):
        rescue = _entering(replace(rescue, turn=rescue.turn + 1), Phase.TOLERATING)
    idle = rescue.phase in (Phase.WAITING, Phase.DONE) or (rescue.phase is Phase.EVICTING and not seen.current)
    if idle or rescue.busy or now < rescue.not_before:
        return rescue, None
    if rescue.phase is Phase.EVICTING and seen.awaits_a_peer:
        return replace(rescue, awaits_a_peer=True, not_before=now + _LOOK_AGAIN), None
    return _acting(rescue, seen, now), rescue.phase


def _has_had_its_turn(rescue: Rescue, seen: Observation) -> bool:
    """True if the members that were last let in are bound, and others are to follow."""
    bound, turns = {pod.uid for pod in seen.pods if pod and pod.node}, rescue.plan.turns[rescue.turn :]
    return len(turns) > 1 and all(pod.uid in bound for pod in turns[0])


def is_about_to_evict(rescue: Rescue, leaving: frozenset[str], now: float) -> bool:
    """True if the next `step` could ask for an eviction. A victim that leaves cuts short the pause before a retry."""
    rescue = _without_the_departed(rescue, leaving)
    is_due = rescue.phase is Phase.EVICTING and not rescue.busy and now >= rescue.not_before
    return is_due and move.next_action(rescue.execution) is Action.EVICT


def on_reply(rescue: Rescue, reply: Reply, now: float) -> Rescue:
    """Return the state after the answer to the action in flight: the next phase, a retry or an ending."""
    if not rescue.busy:
        raise ValueError(f"a reply came in {rescue.phase.name}, with no action out")
    rescue = replace(rescue, busy=False)
    if rescue.phase in MOVING:
        return _after_moving(replace(rescue, execution=move.on_reply(rescue.execution, reply, now)))
    if rescue.phase is Phase.RECONSIDERING:  # DONE: a successor has the hold now
        return _entering(rescue, Phase.DONE if reply.status is ReplyStatus.DONE else Phase.RELEASING)
    if reply.status is ReplyStatus.DONE:
        due = now + NOMINATION_LAG if rescue.phase is Phase.NOMINATING else rescue.nomination_due
        return advance(replace(rescue, nomination_due=due), rescue.phase)
    if reply.forbidden and rescue.phase is Phase.HOLDING and rescue.hold.soft:
        return _hardened(rescue, f"the soft hold was refused: {reply.detail}")
    if reply.forbidden and rescue.phase is Phase.NOMINATING and not rescue.plan.needs_nomination:
        rescue = replace(rescue, hold=replace(rescue.hold, nominate=False))
        why = f"the nomination was refused: {reply.detail}"
        return _hardened(rescue, why) if rescue.hold.soft else advance(rescue, rescue.phase)
    if rescue.phase is Phase.RELEASING or (reply.status is ReplyStatus.RETRY and _may_retry(rescue, rescue.attempts)):
        return replace(rescue, not_before=now + reply.pause_after(rescue.attempts))
    return _failed(rescue, reply)


def _after_moving(rescue: Rescue) -> Rescue:
    """Go on, let the moves try again, or give them up."""
    execution, failure = rescue.execution, rescue.execution.failure
    if rescue.phase is Phase.SURGING and failure:
        return _failed(rescue, failure._replace(status=ReplyStatus.REFUSED))
    if failure is None or not execution.attempts:
        return advance(rescue, rescue.phase)
    if failure.status is ReplyStatus.RETRY and (execution.must_read or _may_retry(rescue, execution.attempts)):
        return replace(rescue, not_before=execution.not_before)
    if rescue.phase is Phase.UNSURGING:  # the ledger keeps the scale record, and housekeeping tries again
        return advance(rescue, rescue.phase)
    return _failed(rescue, failure)


def _failed(rescue: Rescue, reply: Reply) -> Rescue:
    if reply.status is ReplyStatus.RETRY:
        return end(rescue, Ending.INTERRUPTED, reply.detail)
    return end(replace(rescue, refused=reply.refused), Ending.REFUSED, reply.detail, reconsider=True)


def advance(rescue: Rescue, after: Phase) -> Rescue:
    """Move to the first phase past `after` that has something to do. EVICTING repeats while victims remain."""
    going_on, action = rescue.ending is None, move.next_action(rescue.execution)
    evicting = going_on and bool(rescue.remaining)
    needed = {
        Phase.HOLDING: going_on,
        Phase.NOMINATING: going_on and rescue.hold.nominate,
        Phase.SURGING: action is Action.SURGE,
        Phase.DRY_RUNNING: evicting,
        Phase.RECORDING: evicting,
        Phase.EVICTING: evicting,
        Phase.UNSURGING: action is Action.SCALE_BACK,
        Phase.WAITING: going_on,
        Phase.RECONSIDERING: rescue.reconsider,
        Phase.RELEASING: rescue.held,
        Phase.DONE: True,
    }
    if after is Phase.EVICTING and evicting:
        return _entering(rescue, Phase.EVICTING)
    return _entering(rescue, next(phase for phase in needed if needed[phase] and phase.value > after.value))


def end(rescue: Rescue, ending: Ending, why: str, *, reconsider: bool = False) -> Rescue:
    """Record why the rescue ends, and move on to its clean-up.

    With `reconsider`, a rescue that has evicted and has not surged plans again before it lifts its hold.
    """
    # Just after scaling back, a budget may still count the spare: that is no moment to plan.
    reconsider = reconsider and rescue.has_evicted and not rescue.execution.has_surged
    rescue = replace(rescue, ending=ending, why=why, reconsider=reconsider)
    if rescue.phase is Phase.UNSURGING:
        return rescue
    rescue = replace(rescue, execution=move.abandon(rescue.execution))
    return advance(rescue, Phase.EVICTING if rescue.phase.value <= Phase.EVICTING.value else Phase.WAITING)


def _entering(rescue: Rescue, phase: Phase) -> Rescue:
    return replace(rescue, phase=phase, busy=False, attempts=0, not_before=0.0, awaits_a_peer=False)


def _hardened(rescue: Rescue, why: str) -> Rescue:
    return _entering(replace(rescue, hold=replace(rescue.hold, soft=False), hardened=why), Phase.TOLERATING)


def _hardened_if_need_be(rescue: Rescue, seen: Observation, now: float) -> Rescue:
    """Watch over the nomination, on which alone a soft hold rests."""
    if rescue.busy or rescue.phase not in (Phase.DRY_RUNNING, Phase.RECORDING, Phase.EVICTING, Phase.WAITING):
        return rescue
    if all(pod and (pod.node or pod.nominated_node in rescue.plan.targets.values()) for pod in seen.pods):
        rescue = replace(rescue, nomination_due=0.0)
    elif rescue.hold.soft and seen.current and now >= rescue.nomination_due:
        return _hardened(rescue, "the nomination did not stay")
    if rescue.hold.soft and seen.needs_a_hard_hold:
        return _hardened(rescue, "another pod could take the room in spite of the nomination")
    return rescue


def _acting(rescue: Rescue, seen: Observation, now: float) -> Rescue:
    """Mark the phase's action as sent."""
    phase = rescue.phase
    if phase in MOVING:
        remaining = tuple(replace(each, relies_on=seen.relies_on.get(each.pod.uid, ())) for each in rescue.remaining)
        execution = move.send(replace(rescue.execution, remaining=remaining), now, side_by_side=seen.side_by_side)
        return replace(rescue, busy=True, awaits_a_peer=False, execution=execution)
    return replace(
        rescue,
        busy=True,
        attempts=rescue.attempts + 1,
        held=rescue.held or phase is Phase.HOLDING,
        nominated=rescue.nominated or phase is Phase.NOMINATING,
    )


def _without_the_departed(rescue: Rescue, leaving: frozenset[str]) -> Rescue:
    execution = move.without_the_departed(rescue.execution, leaving)
    if rescue.phase is not Phase.EVICTING or execution is rescue.execution:
        return rescue
    return advance(replace(rescue, execution=execution), Phase.EVICTING)


def _may_retry(rescue: Rescue, attempts: int) -> bool:
    """True if attempts are left, or the plan is half carried out.

    Such a plan waits out an outage until its deadline: giving up would lose the room and cost new victims.
    """
    to_come = {victim.pod.uid for victim in rescue.remaining}
    done = (result for uid, result in rescue.results.items() if uid not in to_come)
    half_done = rescue.phase.value <= Phase.EVICTING.value and any(result is not EvictionResult.GONE for result in done)
    return half_done or attempts < MOST_ATTEMPTS


def _may_interrupt(rescue: Rescue, seen: Observation, now: float) -> bool:
    """True if the rescue may be stepped while its action is still in flight.

    A spare takes minutes to start, and a request that hangs must not keep a stopping leader from lifting its hold.
    """
    return rescue.phase is Phase.SURGING or (rescue.phase.value <= Phase.EVICTING.value and _must_stop(seen, now))


def _must_stop(seen: Observation, now: float) -> bool:
    return seen.stopping_since is not None and now >= seen.stopping_since + STOP_GRACE


def _ended_if_over(rescue: Rescue, seen: Observation, now: float) -> Rescue:
    if rescue.phase is Phase.RELEASING:
        return rescue
    # What became of the pod explains a refusal better than the refusal does, so it overrides an earlier ending.
    if fate := _fate_of_the_pods(rescue, seen.pods):
        return end(rescue, *fate)
    if rescue.ending is not None:
        return rescue
    if interruption := _interruption(rescue, seen, now):
        return end(replace(rescue, makes_way=bool(seen.called_off)), Ending.INTERRUPTED, interruption)
    if now >= rescue.hold.deadline:
        if seen.lingering:
            return end(rescue, Ending.TIMED_OUT, "a pod had still not left at the deadline")
        return end(rescue, Ending.MISPREDICTED, "the room was free, and the scheduler did not bind the pod")
    if seen.obstacle and seen.current:
        return end(rescue, Ending.INVALIDATED, seen.obstacle, reconsider=True)
    return rescue


def _fate_of_the_pods(rescue: Rescue, pods: Sequence[Pod | None]) -> tuple[Ending, str] | None:
    """Return the ending if the pods to place are bound, or one is deleted or has been nominated by the scheduler."""
    targets, nodes = set(rescue.plan.targets.values()), {pod.node if pod else None for pod in pods}
    if None not in nodes:
        bound = f"bound to {some_of(sorted(filter(None, nodes)))}"
        return Ending.PLACED if nodes <= targets else Ending.PLACED_ELSEWHERE, bound
    for pod, planned in zip(pods, rescue.plan.goal.place, strict=True):
        if pod is None or pod.terminating:
            return Ending.POD_GONE, "the pod was deleted"
        if pod.nominated_node in (None, planned.nominated_node):
            continue
        if pod.nominated_node not in targets or (pod.spec.may_preempt and rescue.remaining):
            doing = "making room" if pod.spec.may_preempt else "placing it"
            return Ending.STOOD_ASIDE, f"the scheduler is {doing} on {pod.nominated_node}"
    return None


def _interruption(rescue: Rescue, seen: Observation, now: float) -> str | None:
    """Return why the rescue must be interrupted, or None if it may go on.

    Half a plan does harm for nothing, so a rescue that has evicted waits out a stale watch, and gets `STOP_GRACE` when
    the controller stops.
    """
    overdue = now >= rescue.hold.deadline
    if _must_stop(seen, now) or (seen.stopping_since is not None and not rescue.has_evicted):
        return "the controller is stopping"
    if rescue.phase.value > Phase.HOLDING.value and not seen.holds_intact:
        return "someone else lifted the hold, or its node is gone"
    if seen.called_off:
        return seen.called_off
    if rescue.remaining and seen.paused:
        return "the controller was paused"
    if not seen.current and (overdue or (rescue.remaining and not rescue.has_evicted)):
        return "a watch went stale"
    if rescue.remaining and overdue:
        return "the deadline passed before every eviction was sent"
    return None
