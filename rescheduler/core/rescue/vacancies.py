"""Which victims of rescues are stranded now: the one rule for the alert, `status` and `explain`.

A vacancy is opened before its eviction is sent, and is judged from the ledger and the cluster alone, so any leader and
any snapshot give the same answer. Nothing links a replacement to its victim, so there are two ways to be filled:

- The first pod that the victim's controller has made since runs. What else the workload lacks is not our doing.
- The workload has as many pods running as it had, or as it now wants. That covers a rollout and a scale-down.

A pod runs if it has a node and, where the victim was Ready, is Ready too.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rescheduler.core.eviction.departures import has_departed, is_overdue
from rescheduler.core.eviction.starting import is_starting
from rescheduler.core.eviction.uptime import serves
from rescheduler.core.execution.replacements import REMEMBERED
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import lineage, pods_of, siblings_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.workloads import Workload
from rescheduler.core.rescue.ledger import Ledger, Vacancy
from rescheduler.core.rescue.machine import Rescue
from rescheduler.core.rescue.preemptions import Observed

_SKEW = 10.0  # by which a vacancy's time, from our clock, may be later than its replacement's, from the API server's


class Unfilled(NamedTuple):
    """A victim that has gone or is going, and has no replacement that runs."""

    vacancy: Vacancy
    replacement: Pod | None  # which is pending, or does not start. None: it has not been made


def vacancies_for(rescue: Rescue, ledger: Ledger, cluster: Cluster, now: float) -> list[Vacancy]:
    """Return the vacancies that the rescue's remaining evictions will leave. A spare has filled its victim's."""
    victims = (move.pod for move in rescue.remaining if move.pod.owner and not move.surge)
    return [_vacancy(pod, siblings_of(pod, cluster), rescue, ledger, cluster, now) for pod in victims]


def vacancy_after(observed: Observed, rescue: Rescue, ledger: Ledger, cluster: Cluster, now: float) -> list[Vacancy]:
    """Return the vacancy of a pod that the scheduler preempted because of the rescue. A bare pod leaves none."""
    pod = observed.pod
    earlier = [each for each in siblings_of(pod, cluster) if each.uid in observed.siblings]
    return [replace(_vacancy(pod, earlier, rescue, ledger, cluster, now), preempted=True)] if pod.owner else []


def stranded(ledger: Ledger, cluster: Cluster, now: float) -> list[Unfilled]:
    """Return the victims that are stranded now.

    A replacement that is only starting does not count. One that has not been made counts only once the victim is gone,
    since an owner or a quota may wait for that, and only if we can see that the owner still wants it.
    """

    def is_due(vacancy: Vacancy) -> bool:
        victim = cluster.pods.get(vacancy.victim_uid)
        return bool(vacancy.workload_uid) and (victim is None or is_overdue(victim, now))

    return [
        each
        for each in _unfilled(ledger.vacancies, cluster)
        if (not is_starting(each.replacement, now) if each.replacement else is_due(each.vacancy))
    ]


def unfilled_after(rescue_id: str, ledger: Ledger, cluster: Cluster) -> list[Unfilled]:
    """Return those victims of one rescue whose replacement has no node yet."""
    groups = {each.group for each in ledger.vacancies if each.rescue == rescue_id}
    unfilled = _unfilled([each for each in ledger.vacancies if each.group in groups], cluster)
    return [e for e in unfilled if e.vacancy.rescue == rescue_id and not (e.replacement and e.replacement.node)]


def review_vacancies(
    vacancies: Sequence[Vacancy], under_way: Container[str], cluster: Cluster, now: float
) -> Callable[[Ledger], Ledger] | None:
    """Return the change that forgets those of the vacancies that are filled, or whose eviction was never sent.

    Give all of a workload's or none. `under_way` has the ids of the rescues that hold a node. None: nothing changes.
    """
    kept = {
        each.victim_uid: each
        for each in vacancies
        if each.rescue in under_way and not has_departed(each.victim_uid, cluster)
    }
    for vacancy, replacement in _unfilled(vacancies, cluster):
        if vacancy.workload_uid or replacement or now < vacancy.time + REMEMBERED:
            kept[vacancy.victim_uid] = vacancy
    changed = {(each.rescue, each.victim_uid) for each in vacancies if kept.get(each.victim_uid) != each}

    def reviewed(ledger: Ledger) -> Ledger:
        updated = (kept.get(v.victim_uid) if (v.rescue, v.victim_uid) in changed else v for v in ledger.vacancies)
        return replace(ledger, vacancies=tuple(filter(None, updated)))

    return reviewed if changed else None


def _vacancy(pod: Pod, earlier: Sequence[Pod], rescue: Rescue, ledger: Ledger, cluster: Cluster, now: float) -> Vacancy:
    """Only a built-in workload is named, because the controller watches no other and could not tell that it is gone."""
    assert pod.owner
    built_in = {each.uid for each in lineage(pod, cluster) if each.is_built_in}
    sized = [each.uid for each in cluster.owners_of(pod) if each.uid in built_in and each.wanted is not None]
    vacancy = Vacancy(
        time=now,
        rescue=rescue.id,
        pod=rescue.plan.pod.key,
        victim=pod.key,
        victim_uid=pod.uid,
        node=pod.node or "",
        owner_uid=pod.owner.uid,
        workload_uid=sized[-1] if sized else "",
        newest=max(each.created for each in (pod, *earlier)),
        size=0,
        was_ready=serves(pod),
    )
    others = [each for each in ledger.vacancies if each.group == vacancy.group and each.victim_uid != pod.uid]
    running = sum(_runs(each, vacancy.was_ready) and each.uid != pod.uid for each in _pods_beside(vacancy, cluster))
    return replace(vacancy, size=running + len(list(_unfilled(others, cluster))) + 1)


def _pods_beside(vacancy: Vacancy, cluster: Cluster) -> list[Pod]:
    """Return the real pods of the victim's workload that are not terminating."""
    workload = cluster.all(Workload).get(vacancy.workload_uid)
    pods = pods_of(workload, cluster) if workload else cluster.by_owner.members(vacancy.owner_uid)
    return [pod for pod in pods if not pod.terminating and Mark.EXPECTED not in pod.marks]


def _unfilled(vacancies: Sequence[Vacancy], cluster: Cluster) -> Iterator[Unfilled]:
    groups: dict[str, list[Vacancy]] = {}
    for each in vacancies:
        if has_departed(each.victim_uid, cluster):
            groups.setdefault(each.group, []).append(each)
    for group in groups.values():
        yield from _unfilled_in_one_workload(group, cluster)


def _unfilled_in_one_workload(vacancies: Sequence[Vacancy], cluster: Cluster) -> Iterator[Unfilled]:
    """Yield the unfilled vacancies as they must be stored once the others are forgotten.

    `newest` is moved past the pods that filled those, so that no pod fills two.
    """
    size = max(each.size for each in vacancies)
    if uid := vacancies[0].workload_uid:
        workload = cluster.all(Workload).get(uid)
        size = min(size, workload.wanted or 0) if workload and not workload.deleting else 0
    pods = _pods_beside(vacancies[0], cluster)
    short = max(0, size - sum(_runs(pod, any(each.was_ready for each in vacancies)) for pod in pods))
    pods.sort(key=lambda pod: (pod.created, pod.node is None, not pod.ready, pod.name))
    unfilled, landed = [], 0.0
    for vacancy in vacancies:
        first = next((pod for pod in pods if _may_replace(pod, vacancy)), None)
        if first:
            pods.remove(first)
        if first and _runs(first, vacancy.was_ready):
            landed = max(landed, first.created)
        else:
            unfilled.append((vacancy, first))
    for vacancy, first in sorted(unfilled, key=lambda each: each[1] is None)[:short]:
        # It may be of a later revision, or from the same second as an earlier pod.
        recent = (pod for pod in reversed(pods) if pod.created >= vacancy.time - _SKEW)
        likely = (pod for pod in recent if not _runs(pod, vacancy.was_ready))
        if first is None and (first := next(likely, None)):
            pods.remove(first)
        yield Unfilled(replace(vacancy, size=size, newest=max(vacancy.newest, landed)), first)


def _runs(pod: Pod, must_be_ready: bool) -> bool:
    return pod.node is not None and (pod.ready or not must_be_ready)


def _may_replace(pod: Pod, vacancy: Vacancy) -> bool:
    if pod.owner is None or pod.owner.uid != vacancy.owner_uid or pod.created <= vacancy.newest:
        return False
    return pod.owner.kind != "StatefulSet" or pod.key == vacancy.victim
