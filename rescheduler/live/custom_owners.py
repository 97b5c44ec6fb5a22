"""Tells the planner what no watch does: the custom resources that own pods.

They are read only while a critical pod is stuck or a cordon may need a surge. Without `--surge` that means only those
that own pods themselves. All reading is done in a task of its own, so an aggregated API that hangs delays a plan once,
and briefly.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import structlog

from rescheduler.core.eviction.assumed_owners import assumed_owners
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import lineage
from rescheduler.core.model.operators import PER_NODE_KINDS
from rescheduler.core.model.pods import Owner
from rescheduler.core.model.policy import Policy, Prefer
from rescheduler.core.model.workloads import Workload
from rescheduler.core.planner.room import stuck_critical_pods
from rescheduler.core.plans.plan import Blocker, Plan
from rescheduler.kube.client import Client
from rescheduler.kube.discovery import Resource, namespaced_resource
from rescheduler.kube.errors import Forbidden, KubeError
from rescheduler.kube.permissions import Permission
from rescheduler.live.owner_reads import owners_in
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.custom_owners import is_machine
from rescheduler.schema.kubernetes.kinds import source_of

_BEYOND_HELP = (Blocker.NOT_RESCUABLE, Blocker.UNMODELLED, Blocker.NO_NODE)

_Reference = tuple[str, Owner]  # a namespace, and an owner in it

log = structlog.get_logger()


class CustomOwners:
    """Looks up the custom resources that own pods, and puts them into the view."""

    def __init__(self, client: Client, view: View, policy: Policy, interval: float, *, on_cordon: bool = False) -> None:
        self._client = client
        self._view = view
        self._policy = policy
        self._interval = interval
        self._on_cordon = on_cordon
        self._looked_up: set[str] = set()  # UIDs, also of the owners that were not found
        self._goes_down = False  # a plan for the pods that are stuck now would take a workload down
        self._reported: set[Permission] = set()
        self._asked, self._answered = asyncio.Event(), asyncio.Event()
        self._answered.set()

    async def run(self) -> None:
        """Refresh the owners, on request and at every interval, until cancelled."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._interval):
                    await self._asked.wait()
            is_wanted = self._asked.is_set() or self._looked_up or self._goes_down or self._on_cordon
            self._asked.clear()
            if is_wanted:
                await self._look_up()
            if not self._asked.is_set():
                self._answered.set()

    async def learned_more(self, plan: Plan) -> bool:
        """Look up the unknown owners, if one could lead to a better plan. True if any was found: plan again."""
        cluster = await self._view.when_readable()
        if not plan.moves and (plan.blocker is None or plan.blocker in _BEYOND_HELP):
            return False
        is_in_doubt = plan.cost is None or plan.cost.stranded
        wanted = set(_own_owners(cluster) if is_in_doubt else _machines(cluster))
        if self._policy.surge and _might_surge(plan, cluster, self._policy):
            self._goes_down |= bool(plan.goes_down)
            wanted.update(_nearest_owners(cluster, without_a_budget=self._goes_down))
        unknown = {owner.uid for _, owner in wanted} - self._looked_up
        if not unknown or not self._answered.is_set():
            return False
        self._answered.clear()
        self._asked.set()
        await self._answered.wait()
        return not unknown.isdisjoint((await self._view.when_readable()).all(Workload))

    def _wanted(self, cluster: Cluster) -> set[_Reference]:
        is_stuck = bool(stuck_critical_pods(cluster, self._policy))
        self._goes_down &= is_stuck
        wanted = set(_own_owners(cluster)) if is_stuck else set()
        if self._policy.surge and (is_stuck or (self._on_cordon and cluster.nodes.cordoned)):
            wanted.update(_nearest_owners(cluster, without_a_budget=self._goes_down))
        return wanted

    async def _look_up(self) -> None:
        """Read the wanted owners into the view, and for surges theirs in turn. Forget the others."""
        wanted = self._wanted(await self._view.when_readable())
        found: dict[str, Workload | None] = {}
        resources: dict[tuple[str, str], Resource | None] = {}
        while wanted:
            kinds: dict[tuple[str, str, str], list[Owner]] = defaultdict(list)
            for namespace, owner in wanted:
                kinds[owner.api_version, owner.kind, namespace].append(owner)
            for (_, _, namespace), owners in kinds.items():
                read = {each.uid: each for each in await self._read(namespace, owners, resources)}
                found |= {owner.uid: read.get(owner.uid) for owner in owners}
            above = ((each.namespace, each.owner) for each in found.values() if each and each.owner)
            wanted = {
                (namespace, owner)
                for namespace, owner in above
                if self._policy.surge and _is_custom(owner) and owner.uid not in found
            }
        if found:
            read_already = {uid for uid, each in found.items() if each and each.replicas is not None}
            found |= {each.uid: each for each in assumed_owners(await self._view.when_readable(), read_already)}
        for uid in self._looked_up | found.keys():
            self._view.show_owner(uid, found.get(uid))
        self._looked_up = set(found)

    async def _read(
        self, namespace: str, owners: list[Owner], resources: dict[tuple[str, str], Resource | None]
    ) -> Iterable[Workload]:
        """Read owners that are all of one kind. After an error, return what was known of them."""
        api_version, kind = owners[0].api_version, owners[0].kind
        resource = None
        try:
            if (api_version, kind) not in resources:
                resources[api_version, kind] = await namespaced_resource(self._client, api_version, kind)
            if not (resource := resources[api_version, kind]):
                return []
            if not (resource.scalable or self._policy.surge or is_machine(api_version, kind)):
                return []  # it would tell no more than the reference to it does
            uids = {owner.uid for owner in owners}
            return [each async for each in owners_in(self._client, resource, kind, namespace, uids)]
        except KubeError as error:
            cluster = await self._view.when_readable()
            if not (resource and isinstance(error, Forbidden)):
                log.warning("owners_not_read", kind=kind, namespace=namespace, error=str(error))
                return list(filter(None, (cluster.all(Workload).get(owner.uid) for owner in owners)))
            if resource.scalable and self._policy.surge:
                return _stand_ins(namespace, owners, resource, cluster)
            if any(cluster.by_owner.get(owner.uid) for owner in owners):  # a Deployment below is judged by itself
                self._report_once(Permission("list", resource.plural, resource.group), kind, namespace)
            return []

    def _report_once(self, missing: Permission, kind: str, namespace: str) -> None:
        if missing not in self._reported:
            self._reported.add(missing)
            log.warning("owners_not_read", kind=kind, namespace=namespace, error=_lacking(missing))


def _stand_ins(namespace: str, owners: list[Owner], resource: Resource, cluster: Cluster) -> list[Workload]:
    """Return stand-ins for scalable owners that we may not list, so that a blocked plan names the permission.

    Whether they opted in to surges is unknown, so each says that it did. No other owner may get one: its replica count
    would pass for evidence that a pod is made again.
    """
    below = Counter[str]()
    for each in cluster.all(Workload).values():
        if each.owner:
            below[each.owner.uid] += each.replicas or 0
    return [
        Workload(
            owner.api_version,
            owner.kind,
            namespace,
            owner.name,
            owner.uid,
            replicas=max(below[owner.uid], len(cluster.by_owner.get(owner.uid, ()))),
            allows_surge=True,
            surge_obstacle=_lacking(Permission("list", resource.plural, resource.group, namespace)),
        )
        for owner in owners
    ]


def _lacking(permission: Permission) -> str:
    return f"the controller lacks permission to {permission}"


def _might_surge(plan: Plan, cluster: Cluster, policy: Policy) -> bool:
    """True if a plan with a spare could beat this one. If not, the rescue need not wait for a look-up."""
    if (cost := plan.cost) is None:
        return True
    could_be_fewer = policy.prefer is Prefer.FEWEST and cost.victims > 1
    could_be_lower = cost.top_priority > min(+cluster.priorities)
    return bool(cost.surges or cost.stranded or cost.goes_down or could_be_fewer or could_be_lower)


def _is_custom(owner: Owner) -> bool:
    return owner.kind != "Node" and source_of(owner.api_version, owner.kind) is None


def _own_owners(cluster: Cluster) -> Iterator[_Reference]:
    """Yield the custom resources that own pods themselves, but for those that run one on each node."""
    for siblings in cluster.by_owner.values():
        pod = next(iter(siblings.values()))
        if pod.owner and _is_custom(pod.owner) and pod.owner.kind not in PER_NODE_KINDS:
            yield pod.namespace, pod.owner


def _machines(cluster: Cluster) -> Iterator[_Reference]:
    return (each for each in _own_owners(cluster) if is_machine(each[1].api_version, each[1].kind))


def _nearest_owners(cluster: Cluster, *, without_a_budget: bool) -> Iterator[_Reference]:
    """Yield the nearest custom owner of each pod under a budget, or of every pod. One pod stands for its siblings."""
    for siblings in cluster.by_owner.values():
        pod = next(iter(siblings.values()))
        custom = next(filter(_is_custom, lineage(pod, cluster)), None)
        if custom and (without_a_budget or cluster.budgets_of(pod)):
            yield pod.namespace, custom
