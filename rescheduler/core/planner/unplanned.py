"""The aftermath of events that have no plan of ours around them: new pods that preempt, or a single eviction."""

from collections.abc import Sequence

from rescheduler.core.eviction.departures import evict
from rescheduler.core.eviction.owner_response import When
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.node_sets import NodeSet
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.aftermath import Aftermath, Chance, worsening
from rescheduler.core.planner.arrival import Arrival, replacement_for
from rescheduler.core.planner.future import Future, Setting
from rescheduler.core.planner.reasons import why_placed
from rescheduler.core.plans.goal import Goal
from rescheduler.core.plans.move import Preempted
from rescheduler.core.plans.plan import Blocker, Outcome, Plan
from rescheduler.core.plans.steps import STEP_BUDGET, Steps
from rescheduler.core.scheduler.preemption import could_preempt_at_all


def preemptions_for(pods: Sequence[Pod], cluster: Cluster, policy: Policy, now: float) -> list[Plan]:
    """Return a plan for each of these new pods that the scheduler binds, or none at all if it preempts for none.

    They arrive together, as a DaemonSet's pods do, so all of them go before the replacements of what they preempt.
    """
    if not any(could_preempt_at_all(pod, cluster) for pod in pods):
        return []
    future = Future(Setting(cluster, policy, now, Steps(STEP_BUDGET), judges_safety=False), Chance())
    with cluster.trial():
        future.play(Arrival(pod, When.AT_ONCE, pod.uid) for pod in pods)
        aftermath = future.aftermath({pod.uid for pod in pods})
    chains: dict[str, list[Preempted]] = {pod.uid: [] for pod in pods}
    for each in aftermath.preempted:
        chain = chains[f"{each.pod.uid}+"] = chains[each.by.uid]
        chain.append(each)
    plans = []
    for pod in pods if aftermath.preempted else ():
        preempted = tuple(chains[pod.uid])
        if node := (aftermath.nodes or {}).get(pod.uid):
            plans.append(
                Plan(
                    Goal.room_for(pod), Outcome.FITS, why_placed(node, preempted), {pod.uid: node}, preempted=preempted
                )
            )
        elif preempted:
            reason = "no plan: the scheduler preempts for it on a node whose kubelet then refuses it"
            plans.append(
                Plan(Goal.room_for(pod), Outcome.BLOCKED, reason, blocker=Blocker.NO_NODE, preempted=preempted)
            )
    return plans


def aftermath_of_evicting(pod: Pod, cluster: Cluster, policy: Policy, now: float, among: NodeSet = -1) -> Aftermath:
    """Return what would follow if only this pod were evicted, and its node were then closed to its replacement."""
    node, steps, arrival = cluster.nodes.named([pod.node]), Steps(STEP_BUDGET), replacement_for(pod, cluster)
    setting = Setting(cluster, policy, now, steps, earlier_budgets={each.key: each for each in cluster.budgets_of(pod)})

    def play(chance: Chance) -> Aftermath:
        future = Future(setting, chance)
        with cluster.trial():
            evict(pod, cluster)
            future.play([arrival._replace(among=among & ~node)], [pod])
            return future.aftermath([pod.uid])

    *_, worst = worsening(play, steps, safety_is_at_stake=True)
    return worst
