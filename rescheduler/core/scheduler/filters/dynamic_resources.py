"""Devices through DRA: the claims that are not allocated yet must all be satisfied from what reaches the node."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.devices import Answers, Offered
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.index.nodes import NodeState
from rescheduler.core.model.devices import Allocated, DeviceClaim, Reach
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.resources import devices_of
from rescheduler.core.model.selectors import NodeSelector, NodeTerm, Operator, Requirement
from rescheduler.core.scheduler.devices.allocation import ClaimsOn, TooHard, allocate
from rescheduler.core.scheduler.devices.needs import Flaw, Needs, has_unknown_devices, needs_of, uses_devices
from rescheduler.core.scheduler.devices.survey import UNDECIDED, Survey, survey
from rescheduler.core.scheduler.filters.interface import (
    WHOLE_CLUSTER,
    Demand,
    Filter,
    FilterInput,
    FilterResult,
    Refusal,
    by_device_claims,
)
from rescheduler.core.scheduler.filters.node_affinity import wanted_nodes
from rescheduler.core.scheduler.filters.taint_toleration import repelling_nodes

NAME = "DynamicResources"
_TOO_FEW, _NO_MATCH = "too few free devices", "too few devices that match"
_REPEATS_SHARES_UNTIL = 34


def check(given: FilterInput) -> FilterResult | None:
    pod, cluster = given.pod, given.cluster
    if not _has_known_devices(pod, cluster):
        return None
    on_nodes = _OnNodes(pod, needs_of(pod, cluster), cluster)
    if flaw := on_nodes.flaw(given.ignored_taint_key):
        refusal = Refusal(NAME, flaw.summary, flaw.detail)
        return FilterResult(0, lambda _: (refusal,), summary=flaw.summary)
    return FilterResult(on_nodes.passing(given.among), on_nodes.refusals, on_nodes.answers.suitable)


def flaw_in_devices(pod: Pod, cluster: Cluster, ignored_taint_key: str | None = None) -> Flaw | None:
    """Return why the pod can get its devices on no node however many are free, or why we cannot tell."""
    if not _has_known_devices(pod, cluster):
        return None
    return _OnNodes(pod, needs_of(pod, cluster), cluster).flaw(ignored_taint_key)


def is_given_devices(pod: Pod, state: NodeState, cluster: Cluster) -> bool:
    """True if the scheduler would allocate devices for the pod on this node."""
    return uses_devices(pod, cluster) and bool(needs_of(pod, cluster).claims_on(state, pod))


def _has_known_devices(pod: Pod, cluster: Cluster) -> bool:
    return uses_devices(pod, cluster) and not has_unknown_devices(pod, cluster)


class _OnNodes:
    """One pod's claims, tried on each node. What is found is kept in the index, for all pods that ask the same."""

    def __init__(self, pod: Pod, needs: Needs, cluster: Cluster) -> None:
        self._pod, self._needs, self._cluster, self._index = pod, needs, cluster, cluster.devices
        self.answers = Answers() if needs.flaw else cluster.devices.answers_for(needs.key)
        for state in () if needs.flaw else cluster.nodes.states(cluster.nodes.everyone & ~self.answers.surveyed):
            self._survey(state)

    def flaw(self, ignored_taint_key: str | None) -> Flaw | None:
        """Return why the pod gets its devices nowhere.

        An error on any node that the scheduler looks at fails the pod, although another would do.
        """
        pod, cluster, answers = self._pod, self._cluster, self.answers
        if self._needs.flaw:
            return self._needs.flaw
        if failing := answers.failing & cluster.nodes.everyone:
            failing &= wanted_nodes(pod.spec, cluster)
            failing &= ~repelling_nodes(FilterInput(pod, cluster, failing, ignored_taint_key))
        if failing:
            found: Survey = answers.surveys[next(cluster.nodes.by_name(failing)).name]
            return found.flaw
        if cluster.nodes and not answers.suitable & cluster.nodes.everyone and not answers.failing:
            return Flaw("no_matching_devices", _NO_MATCH, "no node has enough devices that match its claims")
        return None

    def passing(self, among: NodeSet) -> NodeSet:
        answers = self.answers
        for state in self._cluster.nodes.states(among & answers.suitable & ~answers.solved):
            is_passing = self.allocation_on(state, self._index.claims_on) is not None
            answers.passing = answers.passing | state.bit if is_passing else answers.passing & ~state.bit
            answers.solved |= state.bit
        return answers.passing & answers.solved & answers.suitable

    def allocation_on(self, state: NodeState, claims_on: ClaimsOn) -> list[list[Allocated]] | None:
        try:
            return self._allocate(self.answers.surveys[state.name], claims_on)
        except TooHard:
            return None

    def refusals(self, state: NodeState) -> Iterator[Refusal]:
        """Yield why the node refuses the claims, unless NodeResourcesFit says the same by counting devices."""
        found: Survey = self.answers.surveys[state.name]
        short = {name: n - state.free.get(name, 0) for name, n in self._pod.requests.items()}
        counted = [name for name in self._counted_as(found) if short.get(name, 0) > 0]
        if found.flaw:
            yield Refusal(NAME, found.flaw.summary, found.flaw.detail)
        elif not self.answers.suitable & state.bit:
            if not any(self._pod.requests[name] > state.node.allocatable.get(name, 0) for name in counted):
                yield Refusal(NAME, _NO_MATCH, "the node has too few devices that match the pod's claims")
        else:
            yield from self._for_lack_of_free_ones(state, found, {name: short[name] for name in counted})

    def _for_lack_of_free_ones(self, state: NodeState, found: Survey, short: dict[str, int]) -> Iterator[Refusal]:
        demand = self._demand(state, found)
        for name, amount in short.items() if found.is_plain else ():
            by_count = {pod.uid: n for pod in state.pods.values() if (n := pod.requests.get(name))}
            if demand.amount == amount and {pod.uid: n for pod, n in demand.freed_by} == by_count:
                return
        try:
            is_curable = self._allocate(found, lambda key: self._kept(key, state)) is not None
        except TooHard:
            yield Refusal(NAME, "devices that we cannot decide on", "there are too many ways to try its claims")
            return
        if is_curable:
            yield Refusal(NAME, _TOO_FEW, "too few of the devices that match are free", demand, is_for_devices=True)
        else:
            yield Refusal(NAME, _TOO_FEW, "the devices that match have claims that no eviction from this node frees")

    def _survey(self, state: NodeState) -> None:
        answers, claims = self.answers, self._needs.claims_on(state, self._pod)
        found = survey([each.wanted for each in claims], self._index.pools_on(state), self._cluster)
        try:
            is_suitable = not found.flaw and self._allocate(found, lambda _: ()) is not None
        except TooHard:
            is_suitable, found = False, found._replace(flaw=Flaw(UNDECIDED, "claims with too many ways to try", ""))
        answers.surveys[state.name], others = found, ~state.bit
        answers.surveyed |= state.bit
        answers.suitable = answers.suitable & others | state.bit * is_suitable
        answers.failing = answers.failing & others | state.bit * bool(found.flaw)

    def _allocate(self, found: Survey, claims_on: ClaimsOn) -> list[list[Allocated]] | None:
        return allocate(found, claims_on, may_repeat=self._cluster.minor_version <= _REPEATS_SHARES_UNTIL)

    def _counted_as(self, found: Survey) -> set[str]:
        return {*(devices_of(each.option.device_class) for each in found.choices), *dict(self._needs.extended)}

    def _kept(self, key: str, state: NodeState) -> list[DeviceClaim]:
        """Return the device's claims that no eviction from this node frees, or that its hold would not keep free."""
        local = {each.key for each in self._index.pools_on(state).devices if each.device.reach.node}
        return [
            claim
            for claim in self._index.claims_on(key)
            if claim.is_pinned or key not in local or any(e.node != state.name for e in self._index.holders_of(claim))
        ]

    def _demand(self, state: NodeState, found: Survey) -> Demand:
        """Count whole devices that match. With shares or counters, any pod that has one could be enough."""
        is_intricate, matching = found.is_intricate, {e.key for choice in found.choices for e in choice.devices}
        frees, free = Counter[str](), 0
        for each in (e for e in found.pools.devices if e.key in matching or (is_intricate and e.device.counters)):
            claims = self._index.claims_on(each.key)
            free += not claims
            frees.update(pod.uid for claim in claims if not claim.is_pinned for pod in self._index.holders_of(claim))
        requests = (choices for _, requests in found.claims for choices in requests)
        needed = sum(min(0 if each.option.is_admin else each.needed for each in choices) for choices in requests)
        freed_by = [(state.pods[uid], count) for uid, count in frees.items() if uid in state.pods]
        return Demand(1 if is_intricate else max(1, needed - free), freed_by)


def reserve(pod: Pod, node: str, cluster: Cluster) -> None:
    """Reserve the pod's claims for it, and allocate those that are not yet, if their devices are free already."""
    if not _has_known_devices(pod, cluster) or node not in cluster.nodes:
        return
    needs, state = needs_of(pod, cluster), cluster.nodes[node]
    for claim in (each for each in needs.allocated if cluster.nodes.selected_by(each.nodes) & state.bit):
        cluster.put(replace(claim, holders=tuple(dict.fromkeys((*claim.holders, pod.uid)))))
    on_nodes = _OnNodes(pod, needs, cluster)
    if not on_nodes.answers.suitable & state.bit:
        return
    offered = {each.key: each for each in cluster.devices.pools_on(state).devices}
    allocation = on_nodes.allocation_on(state, cluster.devices.claims_on) or ()
    for claim, devices in zip(needs.claims_on(state, pod), allocation, strict=False):
        nodes = _nodes_for([offered[each.device] for each in devices], node)
        cluster.put(replace(claim, allocated=tuple(devices), nodes=nodes, holders=(pod.uid,), is_expected=True))


def _nodes_for(devices: list[Offered], node: str) -> NodeSelector | None:
    """Return the nodes that reach all these devices. Of several selectors, only this node is known to meet all."""
    reaches = {each.device.reach for each in devices} - {Reach()}
    if len(reaches) <= 1 and not any(each.node for each in reaches):
        return next((each.selector for each in reaches), None)
    return (NodeTerm(names=(Requirement("metadata.name", Operator.IN, (node,)),)),)


def _conflict_keys(pod: Pod, other: Pod, cluster: Cluster) -> Iterator[str]:
    """Yield `WHOLE_CLUSTER` if both pods could use a pool of devices that reaches several nodes."""
    if cluster.devices.roaming and _roaming_for(pod, cluster) & _roaming_for(other, cluster):
        yield WHOLE_CLUSTER


def _roaming_for(pod: Pod, cluster: Cluster) -> set[Hashable]:
    if not _has_known_devices(pod, cluster):
        return set()
    surveys = _OnNodes(pod, needs_of(pod, cluster), cluster).answers.surveys.values()
    devices = (each for found in surveys for choice in found.choices for each in choice.devices)
    return {each.pool for each in devices if not each.device.reach.node}


FILTER = Filter(
    _TOO_FEW, check, _NO_MATCH, alike_by=by_device_claims, conflict_keys=_conflict_keys, reserve=reserve, costly=True
)
