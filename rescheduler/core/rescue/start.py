"""Whether a plan begins, waits or is blocked. The controller reports the decision and carries it out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rescheduler.core.execution.surges import ScaleRecord
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.timing import awaits_its_own_room, longest_wait
from rescheduler.core.plans.plan import Blocker, Plan
from rescheduler.core.rescue.brakes import Brake, Braked, brake_on
from rescheduler.core.rescue.breaker import breaker_key
from rescheduler.core.rescue.ledger import MOST_VACANCIES, Ledger, Share, share_of
from rescheduler.core.rescue.machine import Phase, Rescue
from rescheduler.core.rescue.observe import TIED_TO_A_SURGE, time_left, touches_a_surge
from rescheduler.core.rescue.queue import Stuck
from rescheduler.core.rescue.turn import AWAITS_A_PEER, begins_by_waiting
from rescheduler.core.rescue.waits import WaitsFor, yields_to
from rescheduler.core.rescue.wakeups import ChangeKind, Wakeup, wakeups_awaited

_BLOCKED_SLEEP, _BRAKED_SLEEP, _WAITING_SLEEP = 300.0, 30.0, 10.0  # time alone changes some answers
_QUICK_RESCUE, _RACING_SLEEP = 5.0, 1.0  # seconds. Replacements that come later meet a settled cluster
_PEER_SLEEP = 2.0  # no watch tells when minReadySeconds have passed
_ANY_CHANGE: tuple[Wakeup, ...] = tuple((kind, None) for kind in ChangeKind if kind is not ChangeKind.BRAKE)


@dataclass(frozen=True, slots=True)
class Situation:
    """Everything besides the plan that the decision depends on."""

    cluster: Cluster
    policy: Policy
    now: float
    ledger: Ledger | None  # None: it cannot be read
    hourly_cap: int
    rescues: Collection[Rescue] = ()  # the others that are under way
    held: Mapping[str, float] = EMPTY  # nodes that are or will be held, each with the seconds for which it may be
    paused: bool = False
    dry_run: bool = False
    drain_surges: Collection[ScaleRecord] = ()

    @property
    def scale_records(self) -> list[ScaleRecord]:
        return [*(self.ledger or Ledger()).scale_records, *self.drain_surges]


class Sleep(NamedTuple):
    """When to plan for the pod again: after one of these changes, or after so many seconds."""

    wakeups: Collection[Wakeup]
    seconds: float


@dataclass(frozen=True, slots=True)
class Begin:
    """The decision to start a rescue now."""

    workload: str  # what the breaker counts the rescue against


@dataclass(frozen=True, slots=True)
class WouldBegin:
    """The decision in a dry run, in place of `Begin`."""

    sleep: Sleep


@dataclass(frozen=True, slots=True)
class Wait:
    """The decision to start nothing yet: the plan needs no rescue, or another rescue is in its way."""

    waits_for: WaitsFor
    reason: str
    sleep: Sleep
    claims_room: bool  # the pods behind this one must plan as if it were placed


@dataclass(frozen=True, slots=True)
class Blocked:
    """The decision that the pod gets no rescue: it has no safe plan, or a brake stops it."""

    cause: Blocker | Brake
    reason: str
    sleep: Sleep


def decide(plan: Plan, stuck: Stuck, situation: Situation) -> Begin | WouldBegin | Wait | Blocked:
    """Return what to do with the plan that was just made for a stuck pod."""
    if plan.blocker:
        return _without_a_plan(plan, plan.blocker, stuck, situation)
    taken = _held_against(plan, situation)
    if not plan.holds and not taken:
        return Wait(WaitsFor.SCHEDULER, plan.reason, Sleep(_ANY_CHANGE, _WAITING_SLEEP), claims_room=True)
    if situation.dry_run:
        return WouldBegin(Sleep(_ANY_CHANGE, _WAITING_SLEEP))
    if plan.holds and (braked := _brake(plan, situation)):
        return Blocked(*braked, Sleep((*_ANY_CHANGE, (ChangeKind.BRAKE, None)), _BRAKED_SLEEP))
    if taken:
        patience = situation.policy.patience - _waited(stuck, situation.now)
        seconds = min(patience, _WAITING_SLEEP) if patience > 0 else _WAITING_SLEEP
        sleep = Sleep([(ChangeKind.HOLD, node) for node in taken], seconds)
        reason = f"the hold on {', '.join(taken)} must lift first"
        return Wait(WaitsFor.HOLD, reason, sleep, claims_room=not plan.moves)
    if _waits_for_a_surge(plan, situation):
        sleep = Sleep([(ChangeKind.BRAKE, None), (ChangeKind.BUDGET, None)], _WAITING_SLEEP)
        return Wait(WaitsFor.SURGE, TIED_TO_A_SURGE, sleep, claims_room=False)
    if begins_by_waiting(plan, situation.cluster):
        sleep = Sleep([(ChangeKind.ROOM, None), (ChangeKind.ARRIVAL, None)], _PEER_SLEEP)
        return Wait(WaitsFor.REPLACEMENT, AWAITS_A_PEER, sleep, claims_room=False)
    if _would_race(plan, situation) and _waited(stuck, situation.now) < situation.policy.patience:
        reason = "another rescue is evicting, and its replacements could change whom the scheduler preempts"
        return Wait(WaitsFor.PREEMPTION, reason, Sleep([(ChangeKind.HOLD, None)], _RACING_SLEEP), claims_room=False)
    return Begin(_workload(plan, situation))


def _would_race(plan: Plan, situation: Situation) -> bool:
    """True if another rescue's replacements are about to come, and either plan counts on a preemption.

    A plan takes the others' preemptions as done. They are not, so replacements that come between can change them.
    """
    return any(
        plan.moves and each.plan.moves and (plan.preempted or each.plan.preempted)
        for each in situation.rescues
        if each.ending is None and (each.remaining or situation.now < each.hold.since + _QUICK_RESCUE)
    )


def needs_an_alternative(best: Plan, situation: Situation) -> bool:
    """True if the best plan must first wait for a hold, a surge or a peer, and nobody has left for it yet."""
    if not (_waits_for_others(best, situation) or begins_by_waiting(best, situation.cluster)):
        return False
    evicted = (situation.ledger or Ledger()).evicted_for(best.pod)
    return not awaits_its_own_room(best, situation.cluster, situation.policy, evicted)


def choose(best: Plan, alternative: Plan, stuck: Stuck, situation: Situation) -> Plan:
    """Return the alternative, which need not wait, if it does no more harm or the wait is beyond our patience."""
    if alternative.node is None:
        return best
    is_riskier = best.cost and alternative.cost and alternative.cost.risks_more_than(best.cost)
    if is_riskier and not _waits_for_others(best, situation):  # the wait for a peer has its own limit
        return best if situation.now < best.goal.waits_until else alternative
    saved, patience = _time_saved(alternative, best, situation), situation.policy.patience
    if saved > patience or _waited(stuck, situation.now) + min(saved, 0) >= patience:
        return alternative
    if alternative.cost is None:
        return alternative if saved >= -patience else best
    prefer = situation.policy.prefer
    is_worse = best.cost is None or alternative.cost.rank(prefer).harms_more_than(best.cost.rank(prefer))
    return best if is_worse else alternative


def could_make_way(plan: Plan, situation: Situation) -> list[Rescue]:
    """Return the rescues that yield to the pod, if it has no plan or must wait long for a hold."""
    if plan.blocker is None and _hold_time(plan, situation) <= situation.policy.patience:
        return []
    return [rescue for rescue in situation.rescues if yields_to(rescue, plan.pod)]


def must_make_way(plan: Plan, without_them: Plan, lesser: list[Rescue], situation: Situation) -> list[Rescue]:
    """Return those of the `lesser` rescues that are to lift their holds, so that the plan `without_them` can begin."""
    needed = set(_held_against(without_them, situation))
    in_the_way = [rescue for rescue in lesser if not needed.isdisjoint(rescue.hold.nodes)]
    if not in_the_way or needed.difference(*(rescue.hold.nodes for rescue in in_the_way)):
        return []
    if _brake(without_them, situation) or _waits_for_a_surge(without_them, situation):
        return []
    is_worth_it = plan.blocker or _time_saved(without_them, plan, situation) > situation.policy.patience
    return in_the_way if is_worth_it else []


def overtakes(plan: Plan, waiting: Rescue, stuck: Stuck, situation: Situation) -> bool:
    """True if the plan could begin now, and bring the room sooner than the waiting rescue by more than our patience."""
    policy, now = situation.policy, situation.now
    saved = time_left(waiting, situation.cluster, policy, now) - longest_wait(plan, policy, now)
    return saved > policy.patience and isinstance(decide(plan, stuck, situation), Begin)


def take_over(plan: Plan, failed: Rescue, situation: Situation) -> Begin | None:
    """Return `Begin` if the plan may take over a failed rescue's holds: it must need those very nodes."""
    same_nodes = (plan.node == failed.plan.node or plan.parts) and set(plan.holds) == set(failed.hold.nodes)
    if not same_nodes or _brake(plan, situation) or _waits_for_a_surge(plan, situation):
        return None
    return Begin(_workload(plan, situation))


def left_for_a_chain(pod: Pod, queue: Iterable[Stuck], situation: Situation) -> int:
    """Return how many evictions a chain for this critical pod may spend.

    It leaves enough of the hourly cap for the largest plan of every other pod that may yet get one. And since a link
    finds its replacement by a vacancy, the ledger must have room for those.
    """
    ledger, share = situation.ledger, share_of(pod)
    if ledger is None or situation.paused:
        return 0
    served = {pod.uid, *(each.plan.pod.uid for each in situation.rescues)}
    others = (each for each in queue if each.pod.uid not in served and share_of(each.pod) is share)
    waiting = sum(not isinstance(each.blocked, Blocker) and each.waits_for is not WaitsFor.SCHEDULER for each in others)
    left = ledger.left(share, situation.hourly_cap, situation.now) - _promised(share, situation)
    return max(0, min(left - waiting * situation.policy.max_victims, MOST_VACANCIES - len(ledger.vacancies)))


def _without_a_plan(plan: Plan, blocker: Blocker, stuck: Stuck, situation: Situation) -> Blocked:
    avoided = stuck.avoided_at(situation.now)
    note = f" (leaving out {', '.join(avoided)}, where a rescue ran out of time)" if avoided else ""
    seconds = min([_BLOCKED_SLEEP, *(stuck.avoided[node] - situation.now for node in avoided)])
    wakeups = wakeups_awaited(plan, situation.cluster, situation.policy)
    return Blocked(blocker, plan.reason + note, Sleep(wakeups, seconds))


def _held_against(plan: Plan, situation: Situation) -> list[str]:
    """Return the held nodes that the plan needs. One that is merely where the pod fits keeps the pod out too."""
    return sorted(node for node in {plan.node, *plan.holds, *plan.rooms} if node and node in situation.held)


def _waits_for_others(plan: Plan, situation: Situation) -> bool:
    return bool(_held_against(plan, situation)) or _waits_for_a_surge(plan, situation)


def _hold_time(plan: Plan, situation: Situation) -> float:
    return max((situation.held[node] for node in _held_against(plan, situation)), default=0.0)


def _time_saved(quick: Plan, waiting: Plan, situation: Situation) -> float:
    """Return how many seconds sooner the pod has its room by a plan that begins now than by one that waits."""
    policy, now = situation.policy, situation.now
    return _hold_time(waiting, situation) + longest_wait(waiting, policy, now) - longest_wait(quick, policy, now)


def _waited(stuck: Stuck, now: float) -> float:
    return 0.0 if stuck.waiting_since is None else now - stuck.waiting_since


def _brake(plan: Plan, situation: Situation) -> Braked | None:
    """Return the brake that stops the plan, counting what other rescues have yet to charge to the ledger."""
    workload, promised = _workload(plan, situation), _promised(share_of(plan.pod), situation)
    count, cap = len(plan.moves), situation.hourly_cap
    return brake_on(situation.ledger, situation.paused, plan.pod, workload, count, cap, situation.now, promised)


def _promised(share: Share, situation: Situation) -> int:
    ledger = situation.ledger
    return sum(
        len(each.remaining)
        for each in situation.rescues
        if each.phase.value <= Phase.RECORDING.value
        and share_of(each.plan.served) is share
        and not (ledger and ledger.knows(each.id))
    )


def _waits_for_a_surge(plan: Plan, situation: Situation) -> bool:
    return touches_a_surge(plan, None, situation.scale_records, situation.cluster)


def _workload(plan: Plan, situation: Situation) -> str:
    return breaker_key(plan.pod, plan.node or "", situation.cluster)
