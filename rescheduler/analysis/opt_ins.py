"""The annotations by which an owner accepts what an eviction costs, as changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rescheduler.analysis.changes import Case, Change, Lever
from rescheduler.analysis.harms import harms_of_waiving
from rescheduler.analysis.stops import kubectl
from rescheduler.core.eviction.protection import every_protection
from rescheduler.core.eviction.rules import Rule
from rescheduler.core.index.owners import job_of, siblings_of
from rescheduler.core.model.pods import Mark, Pod
from rescheduler.core.model.wording import some_of
from rescheduler.core.plans.world import World

MAY_EVICT, SAFE_TO_EVICT = "rescheduler.io/evict=true", "cluster-autoscaler.kubernetes.io/safe-to-evict=true"


def opt_ins(victim: Pod, world: World) -> Iterator[Change]:
    """Yield the opt-ins that could free the pod, mildest first. A Job may fail only if all its pods accept that."""
    job = job_of(victim, world.cluster)
    if job:
        yield _annotate([victim], SAFE_TO_EVICT, Mark.SAFE_TO_EVICT, world)
    yield _annotate([victim], MAY_EVICT, Mark.MAY_EVICT, world)
    live = (each for each in siblings_of(victim, world.cluster) if not each.terminating)
    if job and len(pods := sorted((each for each in live if not each.replaces), key=lambda each: each.name)) > 1:
        yield _annotate(pods, MAY_EVICT, Mark.MAY_EVICT, world)


def _annotate(pods: Sequence[Pod], annotation: str, mark: Mark, world: World) -> Change:
    def apply(case: Case) -> Case:
        cluster = case.simulator.cluster
        for pod in filter(None, (cluster.pods.get(each.uid) for each in pods)):
            cluster.put(replace(pod, marks=pod.marks | mark))
        return case

    waived = {each.rule for each in every_protection(pods[0], world.cluster, world.policy, world.now)} - {Rule.ORDERED}
    rules = sorted(waived | {Rule.JOB} if job_of(pods[0], world.cluster) else waived)
    return Change(
        Lever.OPT_IN,
        f"have the owner of {some_of([pod.key for pod in pods])} opt in, with the annotation {annotation}",
        apply,
        kubectl("-n", pods[0].namespace, "annotate", "--overwrite", "pod", *(pod.name for pod in pods), annotation),
        extent=len(pods) * (mark is Mark.MAY_EVICT),
        harms=tuple(harm for pod in pods for harm in harms_of_waiving(rules, pod)),
    )
