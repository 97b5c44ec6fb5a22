"""The harm that following a piece of advice would do. All advice says it, and is ranked by it."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from rescheduler.core.eviction.rules import Rule
from rescheduler.core.eviction.state import has_state
from rescheduler.core.model.pods import Pod
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.plan import Plan


class HarmKind(StrEnum):
    """Mildest first. The values are stable: JSON carries them."""

    RESERVED_NODE = "reserved_node"
    GOES_DOWN = "goes_down"
    STRANDED = "stranded"
    PROTECTION = "protection"
    LOST_WORK = "lost_work"
    SHORT_BUDGET = "short_budget"
    BROKEN_BUDGET = "broken_budget"
    LOST_DATA = "lost_data"
    STRANDED_STATE = "stranded_state"


class Harm(NamedTuple):
    kind: HarmKind
    subject: str  # a pod, a workload, a budget or a taint
    detail: str | None = None


Harms = tuple[Harm, ...]
_RANKS = {kind: rank for rank, kind in enumerate(HarmKind)}
_PREVENTED_BY: dict[str, tuple[HarmKind, str | None]] = {
    Rule.JOB: (HarmKind.LOST_WORK, None),
    Rule.ONE_SHOT: (HarmKind.LOST_WORK, None),
    Rule.NO_CONTROLLER: (HarmKind.LOST_WORK, None),
    Rule.GANG: (HarmKind.LOST_WORK, "and perhaps of its whole gang"),
    Rule.GROUP: (HarmKind.LOST_WORK, "and perhaps of its whole group"),
    Rule.MACHINE: (HarmKind.LOST_WORK, "its virtual machine is stopped"),
    Rule.HOST_PATH: (HarmKind.LOST_DATA, "its hostPath stays behind"),
    Rule.EMPTY_DIR: (HarmKind.LOST_DATA, "its emptyDir"),
    Rule.ORDERED: (HarmKind.PROTECTION, "its ordered StatefulSet has a pod away already"),
}


def worst_first(harms: Iterable[Harm]) -> Harms:
    """Return each harm once, the worst first."""
    return tuple(sorted(dict.fromkeys(harms), key=lambda each: (-_RANKS[each.kind], each.subject)))


def severity(harms: Iterable[Harm]) -> list[int]:
    """Return a sort key that puts harmless advice first, and the rest by the worst that it does."""
    return sorted({_RANKS[each.kind] for each in harms}, reverse=True)


def harms_of_waiving(rules: Iterable[str], pod: Pod) -> Harms:
    """Return what these rules keep from happening to the pod, wherever its replacement lands."""
    prevented = (_PREVENTED_BY[rule] for rule in rules if rule in _PREVENTED_BY)
    return worst_first(Harm(kind, pod.key, detail) for kind, detail in prevented)


def harms_in(*plans: Plan) -> Harms:
    return worst_first(harm for plan in plans for harm in harms_of((*plan.moves, *plan.preempted)))


def harms_of(losses: Iterable[Move | Preempted]) -> Harms:
    return worst_first(harm for lost in losses for harm in _harms_of(lost))


def _harms_of(lost: Move | Preempted) -> Iterator[Harm]:
    pod = lost.pod
    if isinstance(lost, Move) and not lost.is_replaced_elsewhere:
        return
    if lost.lands_on is None:
        kind = HarmKind.STRANDED_STATE if has_state(pod) else HarmKind.STRANDED
        yield Harm(kind, pod.key, lost.doubt if isinstance(lost, Move) else None)
    if lost.goes_down and pod.owner:
        yield Harm(HarmKind.GOES_DOWN, lost.goes_down)
    if isinstance(lost, Preempted) and lost.broken_budget:
        yield Harm(HarmKind.BROKEN_BUDGET, lost.broken_budget)
    elif isinstance(lost, Preempted) and lost.harm:
        yield Harm(HarmKind.PROTECTION, pod.key, lost.harm.detail)
