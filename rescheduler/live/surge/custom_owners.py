"""Tells the planner what no watch does: who owns the pods of custom resources, and which surges cannot be made.

Custom owners are read only while a critical pod is stuck or a cordon may need a surge, and only for pods under a
budget. All reading is done in a task of its own, so an aggregated API that hangs delays a plan once, and briefly.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import structlog

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.index.owners import lineage
from rescheduler.core.model.pods import Owner
from rescheduler.core.model.policy import Policy, Prefer
from rescheduler.core.model.workloads import Workload
from rescheduler.core.planner.room import stuck_critical_pods
from rescheduler.core.plans.plan import Blocker, Plan
from rescheduler.errors import Refused
from rescheduler.kube.client import Client
from rescheduler.kube.discovery import Resource, namespaced_resource
from rescheduler.kube.errors import Forbidden, KubeError
from rescheduler.kube.permissions import Permission
from rescheduler.live.surge.owner_reads import owners_in
from rescheduler.live.surge.preflight import check, surges_in
from rescheduler.live.view import View
from rescheduler.schema.kubernetes.kinds import source_of

_BEYOND_HELP = (Blocker.NOT_RESCUABLE, Blocker.UNMODELLED, Blocker.NO_NODE)

Wanted = tuple[str, Owner]  # an owner to look up, after its namespace

log = structlog.get_logger()


class CustomOwners:
    """Looks up the custom resources that own pods, and keeps the vetoes on surges. Both go into the view."""

    def __init__(self, client: Client, view: View, policy: Policy, interval: float, *, on_cordon: bool = False) -> None:
        self._client = client
        self._view = view
        self._policy = policy
        self._interval = interval
        self._on_cordon = on_cordon
        self._known: dict[str, Workload | None] = {}  # each owner that was looked up, by UID. None: not found
        self._vetoes: dict[str, float] = {}  # until when, by the workload's UID
        self._revision = 0  # counts the look-ups and vetoes that changed the view
        self._asked, self._answered = asyncio.Event(), asyncio.Event()
        self._answered.set()

    async def run(self) -> None:
        """Expire vetoes and refresh the owners, on request and at every interval, until cancelled."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._interval):
                    await self._asked.wait()
            is_wanted = self._asked.is_set() or bool(self._known) or self._on_cordon
            self._asked.clear()
            for uid in [uid for uid, until in self._vetoes.items() if until <= time.monotonic()]:
                del self._vetoes[uid]
                self._view.veto_surge(uid, None)
            if is_wanted:
                await self._look_up()
            if not self._asked.is_set():
                self._answered.set()

    async def learned_more(self, plan: Plan, seconds: float) -> bool:
        """Look up unknown owners and check the plan's surges, for `seconds` at most. True if the view changed."""
        cluster, revision = await self._view.when_readable(), self._revision
        if not _might_surge(plan, cluster, self._policy):
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                unknown = (owner.uid not in self._known for _, owner in _unwatched_owners(cluster))
                if self._answered.is_set() and any(unknown):
                    self._answered.clear()
                    self._asked.set()
                    await self._answered.wait()
                if self._revision == revision and not self._client.read_only:
                    await self._vet(plan)
        return self._revision != revision

    def veto(self, workload: Workload, why: str, seconds: float) -> None:
        """Keep plans from surging this workload for `seconds`. They give `why` as the reason."""
        self._vetoes[workload.uid] = time.monotonic() + seconds
        self._view.veto_surge(workload.uid, why)
        self._revision += 1

    async def _vet(self, plan: Plan) -> None:
        """Veto each of the plan's surges that fails its preflight check.

        A surge that is refused before its rescue begins costs no hold, and leaves the way open to another plan.
        """
        for workload, victims in surges_in(plan.moves).items():
            try:
                await check(self._client, self._view, workload, victims)
            except (Refused, KubeError) as refusal:
                self.veto(workload, str(refusal), self._interval)

    async def _look_up(self) -> None:
        """Read the custom owners, and theirs in turn, into the view. With no need of them, forget them all."""
        cluster = await self._view.when_readable()
        is_needed = (self._on_cordon and cluster.nodes.cordoned) or stuck_critical_pods(cluster, self._policy)
        wanted = set(_unwatched_owners(cluster)) if is_needed else set()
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
            wanted = {(namespace, owner) for namespace, owner in above if _is_custom(owner) and owner.uid not in found}
        for uid in self._known.keys() | found.keys():
            if found.get(uid) != self._known.get(uid):
                self._view.show_owner(uid, found.get(uid))
                self._revision += 1
        self._known = found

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
            uids = {owner.uid for owner in owners}
            return [each async for each in owners_in(self._client, resource, kind, namespace, uids)]
        except KubeError as error:
            if resource and isinstance(error, Forbidden):
                return await self._stand_ins(namespace, owners, resource)
            log.warning("owners_not_read", kind=kind, namespace=namespace, error=str(error))
            return list(filter(None, (self._known.get(owner.uid) for owner in owners)))

    async def _stand_ins(self, namespace: str, owners: list[Owner], resource: Resource) -> list[Workload]:
        """Return placeholders for owners that we may not list, so that a blocked plan names the missing permission.

        Whether they opted in to surges is unknown, so each says that it did. An operator's resource that cannot be
        scaled gets none: the Deployment below it is judged by itself.
        """
        why = f"the controller lacks permission to {Permission('list', resource.plural, resource.group, namespace)}"
        cluster, below = await self._view.when_readable(), Counter[str]()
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
                surge_obstacle=why,
            )
            for owner in owners
            if resource.scalable or cluster.by_owner.get(owner.uid)
        ]


def _might_surge(plan: Plan, cluster: Cluster, policy: Policy) -> bool:
    """True if a plan with a spare could beat this one. If not, the rescue need not wait for a look-up."""
    if plan.cost is None:
        return plan.blocker is not None and plan.blocker not in _BEYOND_HELP
    could_be_fewer = policy.prefer is Prefer.FEWEST and plan.cost.victims > 1
    could_be_lower = plan.cost.top_priority > min(+cluster.priorities)
    return bool(plan.cost.surges or plan.cost.stranded or could_be_fewer or could_be_lower)


def _is_custom(owner: Owner) -> bool:
    return owner.kind != "Node" and source_of(owner.api_version, owner.kind) is None


def _unwatched_owners(cluster: Cluster) -> Iterator[Wanted]:
    """Yield the nearest custom owner of each pod under a budget. One pod stands for its siblings."""
    for siblings in cluster.by_owner.values():
        pod = next(iter(siblings.values()))
        custom = next(filter(_is_custom, lineage(pod, cluster)), None)
        if custom and cluster.budgets_of(pod):
            yield pod.namespace, custom
