"""What a rescue sees of the cluster, and how rescues under way are shown to the planner."""

from collections.abc import Iterable
from dataclasses import replace

from rescheduler.core.eviction.departures import has_departed
from rescheduler.core.execution.replies import EvictionResult
from rescheduler.core.execution.surges import ScaleRecord, tied_to_a_surge
from rescheduler.core.forecast.apply import apply, refund_evictions
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Mark
from rescheduler.core.model.policy import Policy
from rescheduler.core.planner.recheck import Rechecked, recheck
from rescheduler.core.planner.timing import longest_wait
from rescheduler.core.plans.plan import Plan
from rescheduler.core.plans.world import NO_OTHERS, OtherRescues, World
from rescheduler.core.rescue.landings import Landings
from rescheduler.core.rescue.ledger import Ledger
from rescheduler.core.rescue.machine import Phase, Rescue

TIED_TO_A_SURGE = "a victim's workload or budget counts the spare of another rescue or a drain"


def departed_victims(rescue: Rescue, cluster: Cluster) -> frozenset[str]:
    """Return the UIDs of the rescue's victims that are terminating or gone."""
    return frozenset(uid for uid in rescue.hold.victims if has_departed(uid, cluster))


def awaits_a_pod(rescue: Rescue, cluster: Cluster) -> bool:
    """True if a victim, or another pod whose room the plan counts on, still exists."""
    return any(uid in cluster.pods for uid in (*rescue.hold.victims, *(pod.uid for pod in rescue.plan.awaits)))


def time_left(rescue: Rescue, cluster: Cluster, policy: Policy, now: float) -> float:
    """Return the seconds for which the rescue may still need its hold, if all goes well."""
    if rescue.ending:
        return 0.0
    if any(victim.surge or victim.waits_for_a_peer for victim in rescue.remaining):
        return rescue.hold.deadline - now
    awaited = (*rescue.hold.victims, *(pod.uid for pod in rescue.plan.awaits))
    present = tuple(cluster.pods[uid] for uid in awaited if uid in cluster.pods)
    staying = {pod.uid for pod in present if not pod.terminating}
    victims = tuple(victim for victim in rescue.plan.moves if victim.pod.uid in staying)
    return longest_wait(replace(rescue.plan, moves=victims, awaits=present), policy, now)


def waits_long_for_strangers(rescue: Rescue, ledger: Ledger, cluster: Cluster, policy: Policy, now: float) -> bool:
    """True if the rescue waits beyond our patience, and only for pods that nobody evicted for its pod."""
    if (
        rescue.phase is not Phase.WAITING
        or rescue.hold.victims
        or time_left(rescue, cluster, policy, now) <= policy.patience
    ):
        return False
    evicted = ledger.evicted_for(rescue.plan.pod)
    return not any(pod.uid in evicted or Mark.PREEMPTED in pod.marks for pod in rescue.plan.awaits)


def assume_rescues(
    rescues: Iterable[Rescue], landings: Landings, cluster: Cluster, policy: Policy, now: float
) -> OtherRescues:
    """Apply the rescues under way, and the replacements still to come, so that no plan spends their room or budget.

    Call it inside a trial.
    """
    world = World(cluster, policy, now)
    promises, held, lasting = landings.expect_unseen(world), set[str](), set[str]()
    promises += landings.expect_links(world)
    for rescue in rescues:
        if rescue.ending is None:
            lasting.update(rescue.hold.nodes if time_left(rescue, cluster, policy, now) > policy.patience else ())
            promises += apply(rescue.plan, world)
            held.update(rescue.nodes)
    return OtherRescues(held, promises, lasting)


def show_migrations(rescue: Rescue, cluster: Cluster) -> None:
    """Mark the victims that are migrating as terminating. Call it inside a trial.

    A virtual machine that is migrating will leave its node, though its pod does not say so.
    """
    for uid, result in rescue.results.items():
        if result is EvictionResult.MIGRATING and (pod := cluster.pods.get(uid)) and not pod.terminating:
            cluster.put(replace(pod, deletion_deadline=rescue.hold.deadline))


def recheck_rescue(
    rescue: Rescue, others: Iterable[Rescue], landings: Landings, cluster: Cluster, policy: Policy, now: float
) -> Rechecked:
    """Return whether the rescue's plan is still safe, and whether its evictions may go side by side.

    Before an eviction the other rescues' forecasts count too. Afterwards only facts do: giving up on a forecast could
    cost a second round of victims.
    """
    with cluster.trial():
        assumed = assume_rescues(others, landings, cluster, policy, now) if rescue.phase is Phase.EVICTING else None
        show_migrations(rescue, cluster)
        refund_evictions(rescue.execution.in_doubt, cluster)
        return recheck(
            rescue.plan,
            World(cluster, policy, now, assumed or NO_OTHERS),
            is_evicting=assumed is not None,
            just_nominated=now < rescue.nomination_due,
        )


def touches_a_surge(plan: Plan, rescue_id: str | None, records: Iterable[ScaleRecord], cluster: Cluster) -> bool:
    """True if any victim of the plan is `tied_to_a_surge` of another rescue."""
    return not tied_to_a_surge(rescue_id, records, cluster).isdisjoint(victim.pod.uid for victim in plan.moves)
