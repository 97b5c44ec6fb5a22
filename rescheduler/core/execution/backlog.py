"""The pods whose move has yet to begin, and what is remembered in order to pace them."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rescheduler.core.eviction.departures import is_overdue
from rescheduler.core.eviction.missing_pods import pods_lacking
from rescheduler.core.eviction.owner_response import is_per_node
from rescheduler.core.eviction.starting import is_starting
from rescheduler.core.eviction.uptime import is_last_ready, is_ordered
from rescheduler.core.execution.pacing import Circumstances
from rescheduler.core.execution.replies import Reply, ReplyStatus
from rescheduler.core.execution.surges import ScaleRecord, tied_to_a_surge
from rescheduler.core.execution.under_way import UnderWay
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import controller_of, siblings_of, workload_uid_of
from rescheduler.core.model.frozen import EMPTY
from rescheduler.core.model.pods import Owner, Pod
from rescheduler.core.planner.vacate_rules import pods_to_move
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Move
from rescheduler.core.plans.world import World

_CREATION_SECONDS = 30.0  # for a controller to make a pod that is due
_ROLLOUT_SECONDS = 2.0  # for a StatefulSet to take its next pod
_STATUS_LAG = 30.0  # by which a budget may trail its pods while kube-controller-manager is busy
_NOTICE_SECONDS = 5.0  # in which an eviction shows that another drain sent before it knew of us
_REST_SECONDS = 1.0  # for a pod that was refused
_FORGOTTEN_AFTER = 60.0  # a failure, if no other has followed it


class Outside(NamedTuple):
    """What the executor is told besides the cluster."""

    why_gated: str | None = None  # no eviction may be sent, as while a watch is stale
    other_drains: Mapping[str, str] = EMPTY  # the id of each that is running, by node
    raised_by_others: Sequence[ScaleRecord] = ()
    victims_of_rescues: Collection[str] = ()  # UIDs


class _Failures(NamedTuple):
    """The tries for one pod that failed in one way."""

    first: float
    last: float
    reason: str


class Backlog:
    def __init__(self, drain_id: str, goal: Goal, planned: Sequence[Move], cluster: Cluster) -> None:
        """`planned` is the forecast, in its order."""
        self.surges = Counter[str]()  # how many have begun for each pod, by its UID
        self._id, self._goal = drain_id, goal
        self._planned = {move.pod.uid: move for move in planned}
        self._order = {uid: index for index, uid in enumerate(self._planned)}
        losses = (each for move in planned for each in move.losses)
        self._may_go_down = {workload_uid_of(each.pod, cluster) for each in losses if each.goes_down}
        self._had: dict[Owner, set[str]] = {}  # the UIDs of each owner's pods when its first move began
        self._served: set[Hashable] = set()  # the roles of the per-node pods that we have evicted, or are evicting
        self._failures: dict[tuple[str, ReplyStatus], _Failures] = {}  # by the pod's UID, as are the next two
        self._just_moved: dict[str, tuple[Pod, float]] = {}
        self._awaiting_a_sibling: dict[str, float] = {}
        self._met: dict[str, float] = {}  # when we first saw each other drain, by its id

    def pods(self, displaced: Iterable[Pod], under_way: Iterable[UnderWay], cluster: Cluster) -> list[Pod]:
        """Return the pods whose move has yet to begin, in the order of the forecast. The `displaced` make room."""
        moving = {each.move.pod.uid for each in under_way}
        to_move = (*pods_to_move(self._goal, cluster), *displaced)
        pods = (pod for pod in to_move if not (pod.uid in moving or self._came_back(pod, cluster)))
        return sorted(pods, key=lambda pod: (self._order.get(pod.uid, len(self._order)), pod.key))

    def began(self, move: Move, siblings: set[str]) -> None:
        self.surges[move.pod.uid] += bool(move.surge)
        if move.is_per_node:
            self._served.add(_role_of(move.pod))
        if move.pod.owner:
            self._had.setdefault(move.pod.owner, siblings | {move.pod.uid})

    def called_off(self, move: Move) -> None:
        if move.is_per_node:
            self._served.discard(_role_of(move.pod))

    def ended(self, move: Move, now: float) -> None:
        self._just_moved[move.pod.uid] = move.pod, now

    def failed(self, move: Move, reply: Reply, now: float) -> float:
        """Take note of a try that failed, and return for how many seconds the pod has been failing in this way."""
        earlier = self._failures.get(key := (move.pod.uid, reply.status))
        first = earlier.first if earlier and now < earlier.last + _FORGOTTEN_AFTER else now
        self._failures[key] = _Failures(first, now, reply.detail)
        return now - first

    def circumstances(self, queue: Sequence[Pod], world: World, outside: Outside) -> Circumstances:
        """Return what the pods in the queue must reckon with, apart from our own moves under way."""
        cluster, now, queued = world.cluster, world.now, {pod.uid for pod in queue}
        self._just_moved = {uid: each for uid, each in self._just_moved.items() if now < each[1] + _STATUS_LAG}
        self._awaiting_a_sibling = awaiting_a_sibling(queue, world, self._awaiting_a_sibling)
        tied = tied_to_a_surge(None, outside.raised_by_others, cluster)
        alone = (uid for uid, until in self._awaiting_a_sibling.items() if now < until)
        resting = ((uid, each) for (uid, _), each in self._failures.items() if now < each.last + _REST_SECONDS)
        postponed = {
            **dict.fromkeys(tied, "its workload or budget counts someone else's spare"),
            **dict.fromkeys(alone, "its controller is replacing another pod, which must be Ready first"),
            **{uid: each.reason for uid, each in resting if uid in queued},
        }
        senior = (name for name, drain in outside.other_drains.items() if self._goes_first(drain, now))
        return Circumstances(
            planned=self._planned,
            may_go_down=self._may_go_down,
            just_moved=[pod for pod, _ in self._just_moved.values()],
            postponed=postponed,
            senior_drains=cluster.nodes.named(senior),
            victims_of_rescues=outside.victims_of_rescues,
        )

    def _came_back(self, pod: Pod, cluster: Cluster) -> bool:
        """True for a replacement or a spare that ignores the cordon. Moving it in its turn would never end."""
        had = self._had.get(pod.owner) if pod.owner else None
        is_new = _role_of(pod) in self._served if is_per_node(pod, cluster) else had is not None and pod.uid not in had
        return is_new and pod.uid not in self._planned

    def _goes_first(self, drain: str, now: float) -> bool:
        """True if that drain goes first at a workload that we share. The lower id does, once both know the other."""
        return drain < self._id or now < self._met.setdefault(drain, now) + _NOTICE_SECONDS


def _role_of(per_node: Pod) -> Hashable:
    """Return what a per-node pod shares with its successor, whose owner may be new too."""
    return per_node.node, per_node.namespace, per_node.owner and per_node.owner.kind


def awaiting_a_sibling(queue: Sequence[Pod], world: World, before: Mapping[str, float]) -> dict[str, float]:
    """Return, by UID, until when each last Ready or ordered pod waits for its controller to act on a sibling.

    Just after someone else's eviction, no replacement shows that one is coming. And a StatefulSet that is rolling out
    takes its next pod as soon as the last is Ready. `before` is the previous answer.
    """
    cluster, now, found = world.cluster, world.now, {}
    for pod in queue:
        owner, in_order = controller_of(pod, cluster), is_ordered(pod, cluster)
        is_lacking = owner and not owner.create_failure and pods_lacking(owner, cluster)
        if in_order and any(is_starting(each, now) for each in siblings_of(pod, cluster) if each is not pod):
            found[pod.uid] = now + _ROLLOUT_SECONDS
        elif is_lacking and (in_order or is_last_ready(pod, cluster)):
            is_leaving = any(each.terminating and not is_overdue(each, now) for each in siblings_of(pod, cluster))
            afresh = now + _CREATION_SECONDS
            found[pod.uid] = afresh if is_leaving else before.get(pod.uid, afresh)
        elif in_order and now < before.get(pod.uid, now):
            found[pod.uid] = min(before[pod.uid], now + _ROLLOUT_SECONDS)
    return found
