"""Why a workload is not running in full, also if it has no pod to ask about."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from rescheduler.analysis.changes import Case
from rescheduler.analysis.controller import Controller
from rescheduler.analysis.explain import Diagnosis, diagnose
from rescheduler.analysis.problems import Problem, WorkloadName, problems_of
from rescheduler.analysis.simulator import Simulator
from rescheduler.analysis.status import plans_for_some
from rescheduler.analysis.what_if import WhatIf, set_stage, still_short
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.plan import Plan


@dataclass(frozen=True, slots=True)
class Account:
    """The explanation for a workload."""

    workload: WorkloadName
    ready: int
    wanted: int | None
    problems: tuple[Problem, ...]
    diagnosis: Diagnosis | None  # of a pending pod of its worst problem
    once_made: Plan | None  # for a pod that it cannot make now
    ended: str | None  # a Job: "completed" or "failed"

    @property
    def needs_a_person(self) -> bool:
        return self.ended == "failed" or any(each.finding.needs_a_person for each in self.problems)


def workload_names(cluster: Cluster, what_if: WhatIf) -> set[WorkloadName]:
    """Return every workload that can be asked about, including owners that are known only by reference."""
    workloads = [
        *cluster.all(Workload).values(),
        *(each for each in what_if.added_values if isinstance(each, Workload)),
    ]
    owned: Iterable[Pod | Workload] = (*workloads, *cluster.pods.values())
    owners = {WorkloadName(each.owner.kind, each.namespace, each.owner.name) for each in owned if each.owner}
    return owners | {WorkloadName(each.kind, each.namespace, each.name) for each in workloads}


def explain_workload(
    name: WorkloadName, cluster: Cluster, policy: Policy, now: float, what_if: WhatIf, controller: Controller
) -> Account:
    """Explain the workload. The cluster is left as it was."""
    is_its = partial(name.has, cluster=cluster)
    with Simulator(cluster, policy, now, controller).trial() as simulator:
        lacking = [each for each in still_short(simulator, what_if) if is_its(each.pod)]
        stage = set_stage(simulator, what_if)
        steps = [*stage.steps, *plans_for_some(stage.queue, simulator, is_its)]
        problems = problems_of(simulator, steps, lacking, is_its)
        firsts = (pod for each in problems for pod in (*(lost.replacement for lost in each.stranded), *each.pods[:1]))
        pending = next((pod for pod in firsts if pod and pod.uid in cluster.pending), None)
        diagnosis = diagnose(Case(pending, simulator), stage.queue) if pending else None
        ready = sum(
            bool(pod.node and pod.ready) and not pod.terminating for pod in filter(is_its, cluster.pods.values())
        )
        itself = [each for each in cluster.all(Workload).values() if each.key == str(name)]
        # What a DaemonSet's or a StatefulSet's template says is not enough: the node or the claims are added to it.
        unmade = next((each.pod for each in lacking if each.workload.kind not in ("DaemonSet", "StatefulSet")), None)
        once_made = simulator.place(unmade).plan if unmade else None
    wanted, ended = (itself[-1].wanted, itself[-1].ended) if itself else (None, None)
    return Account(name, ready, wanted, tuple(problems), diagnosis, once_made, ended)
