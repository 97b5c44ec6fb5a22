"""kube-scheduler's own preemption: on which node it would delete pods for one that fits nowhere."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from zlib import crc32

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import Resources
from rescheduler.core.scheduler.fit import Fit
from rescheduler.core.scheduler.preemption_on_node import Headroom, Outranked, Preemption, outranked_on
from rescheduler.core.scheduler.profile import is_helped_by, looks_across_nodes

_SAMPLE_NODES, _SAMPLE_PERCENT = 100, 10
_FEW, _FEW_COSTLY = 4, 16
_STATES_KEPT = 8  # of one node


@dataclass(slots=True)
class _RuledOut:
    """The nodes on which a rough look has found no way that keeps to the budgets."""

    costly: NodeSet = 0
    hopeless: NodeSet = 0  # nor any other


class KnownWays:
    """What has been worked out about each node. The futures of one plan share it, since most nodes stay as they are.

    So may the pods of one loss, for as long as no budget recovers.
    """

    def __init__(self) -> None:
        self._by_node: dict[tuple[str, int], deque[Outranked]] = {}
        self.ruled_out: dict[tuple[int, Resources], _RuledOut] = {}  # for preemptors of this priority and size

    def on(self, state: NodeState, priority: int, cluster: Cluster) -> Outranked:
        if (known := self._by_node.get((state.name, priority))) is None:
            known = self._by_node[state.name, priority] = deque(maxlen=_STATES_KEPT)
        for each in known:
            if each.all_pods == state.pods:
                known.remove(each)
                break
        else:
            each = Outranked(state, priority, cluster)
        known.appendleft(each)
        return each


def could_preempt_at_all(pod: Pod, cluster: Cluster) -> bool:
    """True if the pod may preempt, and some bound pod has a lower priority."""
    return pod.spec.may_preempt and any(
        count and each < pod.spec.priority for each, count in cluster.priorities.items()
    )


def can_preempt(pod: Pod, fit: Fit, state: NodeState) -> bool:
    """True if the pod would fit on the node without the pods of lower priority."""
    return Headroom.without(outranked_on(state, pod.spec.priority), fit.refusals(state)) is not None


@dataclass(frozen=True, slots=True)
class Preemptor:
    """Finds the ways in which the scheduler might preempt for one pod that fits on none of the nodes in question."""

    pod: Pod
    fit: Fit
    cluster: Cluster
    earlier_budgets: Mapping[str, Budget]
    """Budgets as they were before the latest disruptions. The scheduler may not have seen those yet."""
    is_harmful: Callable[[Pod], bool]
    """Among pods that are equally important the scheduler's order is arbitrary, so these are also tried as victims."""
    known: KnownWays

    def possible(self, nodes: NodeSet) -> list[Preemption]:
        """Return every way that the scheduler might choose: those that tie, and those that can win in a sample.

        Of more than 100 nodes it compares only a random sample, so there a way can win although better ones exist.
        It goes on until it has one that violates no budget, if there is one.
        """
        by_node = list(self._ways_by_node(nodes))
        if not by_node:
            return []
        worst = sorted(max(way.score for way in ways) for ways in by_node)
        limit = worst[max(0, len(worst) - _sample_size(nodes))]
        must_keep_budgets = not worst[0].violations
        ways = (way for ways in by_node for way in ways if way.score <= limit)
        return [way for way in ways if not (way.score.violations and must_keep_budgets)]

    def on_any_node(self, nodes: NodeSet) -> list[Preemption]:
        """Return the ways on every node, for a pod of which we do not know which nodes will do."""
        return [way for ways in self._ways_by_node(nodes) for way in ways]

    def likeliest(self, nodes: NodeSet) -> list[Preemption]:
        """Return the ways that tie for the best in one sample."""
        if _sample_size(nodes) < nodes.bit_count():
            return self._roughly(nodes)
        found = self.on_any_node(nodes)
        best = min((way.score for way in found), default=None)
        return [way for way in found if way.score == best]

    def _roughly(self, nodes: NodeSet) -> list[Preemption]:
        """Return one likely way on a large cluster, where thousands may preempt. The scheduler may do better.

        Ties go only one way, and the sample ends once a few nodes are seen and one of them costs no budget and only the
        lowest priority. Whether a budget must break is asked of every node, but which one only of a few.
        """
        cluster, best = self.cluster, list[Preemption]()
        alike = 0 if self.pod.spec.affinity else self.fit.lacking_only_room()
        known = self.known.ruled_out.setdefault((self.pod.spec.priority, self.pod.requests), _RuledOut())
        lowest, sample, count = min(+cluster.priorities, default=0), _sample_size(nodes), 0
        costly = nodes & alike & known.costly
        for state, way in self._one_way_each(nodes & ~costly & ~(alike & known.hopeless)):
            known.hopeless |= alike & state.bit * (way is None)
            known.costly |= alike & state.bit * bool(way and way.score.violations)
            if way:
                best, count = [min([*best, way], key=lambda each: each.score)], count + 1
                violations, top, _, victims, _ = best[0].score
                if not violations and (count >= sample or (top == lowest and (victims == 1 or count >= _FEW))):
                    break
        else:
            is_kept = best and not best[0].score.violations
            ways = (way for _, way in self._one_way_each(0 if is_kept else costly) if way)
            best = sorted([*best, *islice(ways, _FEW_COSTLY)], key=lambda each: each.score)[:1]
        changed = cluster.nodes.named(way.node for way in best)
        for each in self.known.ruled_out.values():
            each.costly, each.hopeless = each.costly & ~changed, each.hopeless & ~changed
        return best

    def _one_way_each(self, nodes: NodeSet) -> Iterator[tuple[NodeState, Preemption | None]]:
        start = crc32(self.pod.name.encode())  # the scheduler starts at random
        for state, outranked, room in self._rooms(nodes, start) if nodes else ():
            yield state, room and outranked.one_way(room)

    def _ways_by_node(self, nodes: NodeSet) -> Iterator[list[Preemption]]:
        rooms = ((outranked, room) for _, outranked, room in self._rooms(nodes) if room)
        return (outranked.ways(room, self.earlier_budgets, self.is_harmful) for outranked, room in rooms)

    def _rooms(self, nodes: NodeSet, start: int = 0) -> Iterator[tuple[NodeState, Outranked, Headroom | None]]:
        pod, lacking_only_room = self.pod, self.fit.lacking_only_room()
        may_need_partners = looks_across_nodes(pod.spec)
        for state in self.cluster.nodes.by_name(nodes, start):
            outranked = self.known.on(state, pod.spec.priority, self.cluster)
            if not outranked.pods:
                room = None
            elif not lacking_only_room >> state.slot & 1:
                room = Headroom.without(outranked.pods, self.fit.refusals(state))
            elif pod.requests in outranked.rooms:
                room = outranked.rooms[pod.requests]
            else:
                room = outranked.rooms[pod.requests] = Headroom.without(outranked.pods, self.fit.refusals(state))
            is_lonely = room and may_need_partners and not self._keeps_its_partners(outranked.pods, state)
            yield state, outranked, None if is_lonely else room

    def _keeps_its_partners(self, outranked: list[Pod], state: NodeState) -> bool:
        """False if the pod fits the node only beside a pod of lower priority. The scheduler skips such a node."""
        if not any(is_helped_by(self.pod, other, self.cluster) for other in outranked):
            return True
        with self.cluster.trial():
            for other in outranked:
                self.cluster.remove(Pod, other.uid)
            return bool(self.fit.anew(state.bit).nodes())


def _sample_size(nodes: NodeSet) -> int:
    return max(_SAMPLE_NODES, nodes.bit_count() * _SAMPLE_PERCENT // 100)
