"""What the changes would do for critical pods: `simulate` and `drill`, before and after."""

from collections.abc import Callable
from dataclasses import replace

from rescheduler.analysis.drill import DrillVerdict, Kind, Scenario, drill
from rescheduler.analysis.simulate import simulate
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import describe_amount
from rescheduler.core.model.wording import counted, some_of
from rescheduler.core.plans.plan import Outcome
from rescheduler.core.plans.world import World
from rescheduler.rightsize.report import Impact, PendingPod, Report, WeakSpot
from rescheduler.rightsize.resize import Resize, carry_out, match_pods, too_large
from rescheduler.sizing.advice import rank
from rescheduler.sizing.findings import Code, Finding
from rescheduler.sizing.inventory import SIZED

Progress = Callable[[int, int], None]

_LEFT_OUT = (
    "which pending critical pods would fit, which weak spots would go, and whether a node could hold each change"
)


def without_impact(report: Report, why: str) -> Report:
    """Return the report with a finding that says what was not simulated, and why."""
    finding = Finding(Code.NOT_SIMULATED, f"Left out: {_LEFT_OUT}. {why}")
    return replace(report, findings=(*report.findings, finding))


def with_impact(report: Report, cluster: Cluster, policy: Policy, now: float, progress: Progress) -> Report:
    """Withdraw each change that no node could hold, and simulate the rest together. The cluster is left as it was."""
    pods = match_pods(report.workloads, cluster)
    if not pods or not cluster.nodes.everyone:
        return without_impact(report, "The snapshot has no nodes, or none of these workloads: is it of this cluster?")
    workloads = {each.workload.id: each for each in report.workloads}
    changing = [each for each in report.workloads if each.has_changes]
    resizes = []
    for advice in (each for each in changing if each.workload.id in pods):
        resize = Resize(advice, pods[advice.workload.id])
        if requests := too_large(resize, cluster):
            size = " and ".join(describe_amount(name, requests[name]) for name in SIZED if name in requests)
            message = f"no node that it may run on could hold a pod of {size}, so no change is advised"
            workloads[resize.id] = advice.withheld(Finding(Code.FITS_NO_NODE, message))
        else:
            resizes.append(resize)

    plans_before, weak_before = _simulate_and_drill(cluster, policy, now, progress)
    with cluster.trial():
        for workload, unplaced in carry_out(resizes, World(cluster, policy, now)).items():
            message = f"{counted(unplaced, 'pod')} of it would find no room at the new size in today's cluster"
            workloads[workload] = workloads[workload].noting(Finding(Code.NO_ROOM_NOW, message))
        plans, weak = _simulate_and_drill(cluster, policy, now, progress) if resizes else (plans_before, weak_before)
    impact = Impact(
        tuple(PendingPod(key, plans_before.get(key), outcome) for key, outcome in plans.items()),
        tuple(
            WeakSpot(scenario, weak_before.get(scenario, DrillVerdict.FITS), weak.get(scenario, DrillVerdict.FITS))
            for scenario in weak_before | weak
        ),
    )
    findings = report.findings
    if absent := [str(each.workload.id) for each in changing if each.workload.pods and each.workload.id not in pods]:
        findings += (Finding(Code.NOT_IN_SNAPSHOT, f"Not in the snapshot, so not simulated: {some_of(absent)}."),)
    return replace(report, workloads=tuple(sorted(workloads.values(), key=rank)), findings=findings, impact=impact)


def _simulate_and_drill(
    cluster: Cluster, policy: Policy, now: float, progress: Progress
) -> tuple[dict[str, Outcome], dict[Scenario, DrillVerdict]]:
    """Return each pending critical pod's outcome, and the verdict of each weak spot."""
    plans = {step.plan.pod.key: step.plan.outcome for step in simulate(cluster, policy, now).steps}
    weak = drill(cluster, policy, now, progress).weak
    # The drill's scenario of today would only repeat the plans.
    return plans, {each.scenario: each.verdict for each in weak if each.scenario.kind is not Kind.NOW}
