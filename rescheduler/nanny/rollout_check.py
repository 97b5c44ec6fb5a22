"""Asks the planner whether a bigger pod could be rolled out.

The cluster is listed for each check and then dropped: growth is rare, and a sidecar should not carry a cache.
"""

import asyncio
import time

import structlog

from rescheduler.analysis.rollout import roll_out
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.pods import Pod
from rescheduler.core.model.policy import Policy
from rescheduler.core.model.resources import Exact, Resources
from rescheduler.core.model.workloads import Workload
from rescheduler.core.plans.plan import Blocker
from rescheduler.kube.client import Client
from rescheduler.kube.permissions import Permission, missing_permissions
from rescheduler.nanny.containers import find_container, resized_spec
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import DEPLOYMENT, POD, Kind, planning_kinds

log = structlog.get_logger()


class RolloutCheck:
    def __init__(self, client: Client, policy: Policy, container: str) -> None:
        self._client = client
        self._policy = policy
        self._container = container
        self._warned = False

    async def obstacle(self, deployment: Json, wanted: Exact) -> str | None:
        """Return why a new pod would have no place, or get one only by doing harm. None also if we cannot tell."""
        kinds = planning_kinds(surge=self._policy.surge, dra=False)
        needed = [Permission("list", kind.resource, kind.group) for kind in kinds]
        if missing := await missing_permissions(self._client, needed):
            self._cannot_tell(f"no permission to {', '.join(map(str, missing))}")
            return None
        workload = DEPLOYMENT.parse(deployment).value
        if not isinstance(workload, Workload) or workload.selector is None:
            self._cannot_tell("the Deployment cannot be read")
            return None
        cluster, model = await self._load(workload, kinds)
        if model is None:
            return None
        requests = self._requests_of(model, wanted)
        # In a thread, so that probes are answered and the lease renewed meanwhile.
        rollout = await asyncio.to_thread(roll_out, workload, cluster, self._policy, time.time(), requests)
        if rollout.blocked and (rollout.blocked.blocker is Blocker.UNMODELLED or not rollout.is_judged):
            self._cannot_tell(rollout.blocked.reason)
            return None
        if rollout.blocked:
            return rollout.blocked.reason
        return rollout.harm and f"the scheduler would preempt a pod that we would not evict ({rollout.harm})"

    async def _load(self, workload: Workload, kinds: list[Kind]) -> tuple[Cluster, Json | None]:
        """Return the cluster and the workload's newest pod, which unlike the template shows what admission adds."""
        minor_version = (await self._client.version()).minor
        cluster = Cluster((), minor_version)
        candidates: list[tuple[Pod, Json]] = []
        for kind in kinds:
            async for item in self._client.items(kind.path, kind.params):
                value = kind.parse(item, minor_version).value
                if value is not None:
                    cluster.put(value)
                if isinstance(value, Pod) and self._may_be_ours(value, item, workload):
                    candidates.append((value, item))
        ours = [pair for pair in candidates if (owner := cluster.top_owner(pair[0])) and owner.uid == workload.uid]
        return cluster, max(ours, key=lambda pair: pair[0].created)[1] if ours else None

    def _may_be_ours(self, pod: Pod, item: Json, workload: Workload) -> bool:
        selected = workload.selector is not None and workload.selector.matches(pod.labels)
        return selected and pod.namespace == workload.namespace and bool(find_container(item["spec"], self._container))

    def _requests_of(self, pod: Json, wanted: Exact) -> Resources | None:
        """Return what the whole pod would request with the container at the wanted size."""
        container = find_container(pod["spec"], self._container)
        assert container
        bigger = POD.parse({"metadata": pod["metadata"], "spec": resized_spec(pod["spec"], container, wanted)}).value
        return bigger.spec.requests if isinstance(bigger, Pod) else None

    def _cannot_tell(self, cause: str) -> None:
        if not self._warned:
            log.warning(
                "rollout_not_checked", cause=cause, advice="growing unchecked; --check-rollout=false silences this"
            )
        self._warned = True
