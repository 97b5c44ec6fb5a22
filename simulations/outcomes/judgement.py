"""Compares what happened in a scenario with what was planned, and with what the generator knows to be protected."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from simulations.control_plane import ControlPlane
from simulations.objects import Json
from simulations.outcomes.chains import beyond_the_chain, chained_victims
from simulations.outcomes.disruptions import Disruption, disruptions, siblings_of
from simulations.outcomes.settling import under_way
from simulations.outcomes.state import State
from simulations.outcomes.uptime import Uptime
from simulations.safety import beyond_the_plan, broken_budgets

LEAST_SHARE_RUNNING = 0.99


class Count(StrEnum):
    CLUSTERS = "Clusters"
    WITH_EVICTIONS = "  with an eviction"
    WITH_PREEMPTIONS = "  with a preemption because of one"
    WITH_CHAINS = "  with a chain"
    CRITICAL = "Critical pods"
    PLACED = "  placed"
    BLOCKED = "  blocked"
    EVICTED = "Evicted victims"
    SAID_TO_LAND = "  said to land"
    SAID_STRANDED = "  said to be stranded"
    MAKERS = "  moved to make room for another"
    CHAINS = "Rescues with a chain"
    CHAINED = "  victims that it was to make room for"
    CHAINED_LANDED = "  of those, landed"
    PREEMPTED = "Pods preempted because of a rescue"
    FORECAST = "  as forecast"
    BY_SCHEDULER_ALONE = "Pods preempted with no rescue as the cause"


class Kind(StrEnum):
    """The ways in which an outcome can differ from its plans or from our promises."""

    BROKEN_BUDGET = "broken budget"
    HARMED = "protected pod harmed"
    UNTOLD_OUTAGE = "outage that no plan foretold"
    STATE_STRANDED = "pod with state stranded"
    OUT_OF_TURN = "two pods of an ordered StatefulSet away"
    UNPLANNED = "eviction beyond any plan"
    UNRECORDED = "preemption without its record"
    UNSETTLED = "never settled"
    HASTY = "evicted before a peer was Available"
    NOT_RUNNING = "said to land, and does not run"
    RUNS_ANYWAY = "said to be stranded, and runs"
    NOT_FORECAST = "preempted, and not forecast"
    NOT_PREEMPTED = "forecast, and not preempted"


NEVER_ALLOWED = (
    Kind.BROKEN_BUDGET,
    Kind.HARMED,
    Kind.UNTOLD_OUTAGE,
    Kind.STATE_STRANDED,
    Kind.OUT_OF_TURN,
    Kind.UNPLANNED,
    Kind.UNRECORDED,
    Kind.UNSETTLED,
)


class Miss(NamedTuple):
    seed: int
    kind: Kind
    cause: str


@dataclass
class Tally:
    counts: Counter[Count] = field(default_factory=Counter)
    blocked: Counter[tuple[str, str]] = field(default_factory=Counter)  # critical pods, by blocker and reason
    misses: list[Miss] = field(default_factory=list)

    @property
    def share_running(self) -> float:
        """The share of the evicted victims said to land whose workloads run again."""
        missed = sum(miss.kind is Kind.NOT_RUNNING for miss in self.misses)
        return 1 - missed / max(1, self.counts[Count.SAID_TO_LAND])

    @property
    def passes(self) -> bool:
        return self.share_running >= LEAST_SHARE_RUNNING and all(m.kind not in NEVER_ALLOWED for m in self.misses)

    def add(self, plane: ControlPlane, state: State, uptime: Uptime) -> list[Miss]:
        """Judge a settled scenario, and return its misses. The control plane must still have its history."""
        happened = disruptions(state)
        ours = [each for each in happened if each.is_ours]
        evicted = [each for each in ours if not each.preemptor]
        forecasts = _forecasts(state.records, {each.uid for each in evicted})
        landings = list(_wrong_landings(state, happened, forecasts))
        found = [
            *((Kind.BROKEN_BUDGET, cause) for cause in _broken_budgets(plane, ours)),
            *((Kind.HARMED, cause) for cause in _harm(state, happened)),
            *((Kind.UNTOLD_OUTAGE, cause) for cause in uptime.untold()),
            *((Kind.STATE_STRANDED, cause) for cause in _stranded_state(state, happened)),
            *((Kind.OUT_OF_TURN, cause) for cause in uptime.out_of_turn()),
            *((Kind.HASTY, cause) for cause in uptime.hasty()),
            *((Kind.UNPLANNED, cause) for cause in beyond_the_plan([each.pod for each in evicted], state.records)),
            *((Kind.UNPLANNED, cause) for cause in beyond_the_chain(state.records)),
            *((Kind.UNSETTLED, cause) for cause in under_way(state)),
            *_preemption_misses(state, happened, forecasts),
            *((Kind.NOT_RUNNING if victim.get("landsOn") else Kind.RUNS_ANYWAY, cause) for victim, cause in landings),
        ]
        self._count_critical_pods(state)
        self._count_disruptions(happened, forecasts)
        self._count_chains(state, {victim["uid"] for victim, _ in landings})
        misses = [Miss(state.scenario.seed, kind, cause) for kind, cause in found]
        self.misses += misses
        return misses

    def _count_critical_pods(self, state: State) -> None:
        for pod in (pod for each in state.scenario.arrivals if each.critical for pod in state.pods_of(each)):
            self.counts[Count.CRITICAL] += 1
            if pod["spec"].get("nodeName"):
                self.counts[Count.PLACED] += 1
            elif (record := state.last_record(pod)).get("record") == "blocked":
                self.counts[Count.BLOCKED] += 1
                self.blocked[record["outcome"], _gist(record["reason"])] += 1
            elif state.awaits_a_failing_pod(pod):
                self.counts[Count.BLOCKED] += 1
                self.blocked["waiting", "an ordered StatefulSet has a pod that fails to start"] += 1

    def _count_disruptions(self, happened: list[Disruption], forecasts: "_Forecasts") -> None:
        counts: Counter[Count] = Counter()
        for each in happened:
            if not each.is_ours:
                counts[Count.BY_SCHEDULER_ALONE] += 1
            elif each.preemptor:
                counts[Count.PREEMPTED] += 1
                counts[Count.FORECAST] += each.uid in forecasts.preempted
            else:
                counts[Count.EVICTED] += 1
                if victim := forecasts.victims.get(each.uid):
                    counts[Count.SAID_TO_LAND if victim.get("landsOn") else Count.SAID_STRANDED] += 1
                    counts[Count.MAKERS] += "for" in victim
        counts[Count.CLUSTERS] = 1
        counts[Count.WITH_EVICTIONS] = min(1, counts[Count.EVICTED])
        counts[Count.WITH_PREEMPTIONS] = min(1, counts[Count.PREEMPTED])
        self.counts += counts

    def _count_chains(self, state: State, not_running: set[str]) -> None:
        chained = chained_victims(state.records)
        self.counts[Count.WITH_CHAINS] += bool(chained)
        self.counts[Count.CHAINS] += len(set(chained.values()))
        self.counts[Count.CHAINED] += len(chained)
        self.counts[Count.CHAINED_LANDED] += len(chained.keys() - not_running)


class _Forecasts(NamedTuple):
    """Entries of `planned` records, by the pod's UID."""

    victims: dict[str, Json]
    preempted: dict[str, Json]


def _forecasts(records: list[Json], evicted: set[str]) -> _Forecasts:
    """Return what was forecast by the rescues that went on to evict."""
    evicted_by = {
        victim["uid"]: each["rescue"]
        for each in records
        if each["record"] == "evicting"
        for victim in each["victims"]
        if victim["uid"] in evicted
    }
    plans = [each for each in records if each["record"] == "planned" and each["rescue"] in evicted_by.values()]
    return _Forecasts(
        {pod["uid"]: pod for plan in plans for pod in plan["victims"] if evicted_by.get(pod["uid"]) == plan["rescue"]},
        {pod["uid"]: pod for plan in plans for pod in plan.get("preempted", ())},
    )


def _broken_budgets(plane: ControlPlane, ours: list[Disruption]) -> Iterator[str]:
    for each in ours:
        yield from (f"{each}, and {problem}" for problem in broken_budgets(plane, [each.pod]))


def _harm(state: State, happened: list[Disruption]) -> Iterator[str]:
    last_loss = {each.workload.name: each for each in happened}
    for each in happened:
        if each.is_ours and each.workload.protected:
            yield f"{each}, although {each.workload.protected}"
        elif each.is_ours and each is last_loss[each.workload.name] and state.has_failed(each.workload):
            yield from () if each.workload.may_fail else [f"{each}, and its Job failed"]


def _stranded_state(state: State, happened: list[Disruption]) -> Iterator[str]:
    """Yield the StatefulSets' pods that we took last and that have no node, unless they wait for one that fails."""
    for name, each in {each.siblings: each for each in happened}.items():
        workload = each.workload
        if each.is_ours and workload.kind == "StatefulSet" and not workload.has_opted_in:
            placed = (pod["metadata"]["name"] for pod in state.pods_of(workload) if pod["spec"].get("nodeName"))
            if name not in placed and not state.waits_for_a_failing_pod(workload, name):
                yield f"{each}, and has no node"


def _preemption_misses(state: State, happened: list[Disruption], forecasts: _Forecasts) -> Iterator[tuple[Kind, str]]:
    recorded = {pod["uid"] for each in state.records if each["record"] == "preempted" for pod in each["preempted"]}
    for each in happened:
        if each.is_ours and each.preemptor:
            if each.uid not in recorded:
                yield Kind.UNRECORDED, str(each)
            if each.uid not in forecasts.preempted:
                yield Kind.NOT_FORECAST, str(each)
    preempted = {each.uid for each in happened if each.preemptor}
    for uid, pod in forecasts.preempted.items():
        if uid not in preempted:
            yield Kind.NOT_PREEMPTED, f"{pod['pod']} was to make way for the replacement of {pod.get('by')}"


def _wrong_landings(state: State, happened: list[Disruption], forecasts: _Forecasts) -> Iterator[tuple[Json, str]]:
    """Yield each victim whose forecast was wrong, and how.

    Among siblings, the pods that do not run are counted against the losses that no plan promised to make good.
    A plan promises a place. So a pod that has one and fails to start counts as running, as does one that waits for it.
    """
    names = (pod["pod"].partition("/")[2] for pod in forecasts.preempted.values() if pod.get("stranded"))
    preempted_and_stranded = Counter(siblings_of(name, state.scenario.workload_of(name)) for name in names)
    for siblings, workload in {each.siblings: each.workload for each in happened}.items():
        lost = [each for each in happened if each.siblings == siblings]
        victims = [forecasts.victims[each.uid] for each in lost if each.uid in forecasts.victims]
        landing = [victim for victim in victims if victim.get("landsOn")]
        stranded = [victim for victim in victims if not victim.get("landsOn")]
        preempted_by_us = sum(each.is_ours for each in lost if each.preemptor)
        not_ours = sum(not each.is_ours for each in lost)
        excused = len(stranded) + not_ours + min(preempted_by_us, preempted_and_stranded[siblings])
        pods = [pod for pod in state.pods_of(workload) if siblings_of(pod["metadata"]["name"], workload) == siblings]
        pending = [pod for pod in pods if not pod["spec"].get("nodeName")]
        wanted = 1 if workload.kind == "StatefulSet" else len(workload.millicores)
        missing = wanted - len(pods) + len(pending)
        excused += not pods and state.waits_for_a_failing_pod(workload, siblings)

        for victim in landing[::-1][: max(0, missing - excused)]:
            if len(pods) < wanted:
                cause = f"no replacement was made: {state.why_no_new_pod(workload)}"
            else:
                cause = f"{pending[0]['metadata']['name']} is Pending"
            later = "".join(f"; {each}" for each in lost if each.preemptor)
            yield victim, f"{victim['pod']} was to land on {victim['landsOn']}, but {cause}{later}"
        for victim in stranded[missing:]:
            yield victim, f"{victim['pod']} ({victim.get('strandedBecause', 'no reason given')})"


def _gist(reason: str) -> str:
    """Return a blocked pod's reason on the nodes that came closest, without its names and numbers."""
    closest = re.sub(r"^no plan: on (\d+ nodes?|its node \S+), |, or the like", "", reason.partition("; on ")[0])
    return re.sub(r"\b\d+\b", "N", re.sub(r"\bc\d+-[\w/-]+", "NAME", closest))
