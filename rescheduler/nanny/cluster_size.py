"""The cluster's size, in nodes or containers."""

from collections.abc import Callable, Set

from rescheduler.kube.client import Client
from rescheduler.kube.errors import KubeError
from rescheduler.kube.watch import Watch, object_key
from rescheduler.nanny.settings import NannySettings
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import NODE, POD
from rescheduler.schema.kubernetes.pods import FINISHED

_UNFINISHED = {"fieldSelector": ",".join(f"status.phase!={phase}" for phase in FINISHED)}


class Census:
    """Counts the cluster's nodes, pods or containers.

    It lists them at each `count`, unless `watch` was called: then it is the sink of that watch.
    """

    def __init__(self, client: Client, settings: NannySettings, on_change: Callable[[], None]) -> None:
        by_node = settings.scaling_mode == "node-proportional"
        self.kind = NODE if by_node else POD
        self._counts_containers = not by_node and not settings.use_metrics
        self.unit = "containers" if self._counts_containers else self.kind.resource
        self._params = _UNFINISHED if self._counts_containers else {}
        self._client = client
        self._on_change = on_change
        self._weights: dict[str, int] = {}
        self._watch: Watch | None = None

    def watch(self, timeout: float) -> Watch:
        self._watch = Watch(self._client, self.kind.path, self, timeout=timeout, params=self._params)
        return self._watch

    async def count(self) -> int:
        if self._watch is None:
            return await self._count_by_listing()
        await self._watch.synced.wait()
        if self._watch.stale():
            raise KubeError(f"the watch of {self.kind.resource} is stale, so the cluster's size is not known")
        return sum(self._weights.values())

    def put(self, item: Json) -> None:
        key, weight = object_key(item), self._weight(item)
        if self._weights.get(key) != weight:
            self._weights[key] = weight
            self._on_change()

    def remove(self, item: Json) -> None:
        self._weights.pop(object_key(item), None)
        self._on_change()

    def sweep(self, seen: Set[str]) -> None:
        self._weights = {key: weight for key, weight in self._weights.items() if key in seen}
        self._on_change()

    async def _count_by_listing(self) -> int:
        if not self._counts_containers:
            # The first item of a list comes with the number of the rest.
            first = await self._client.get(self.kind.path, {"limit": "1"})
            if (rest := first["metadata"].get("remainingItemCount")) is not None:
                return len(first["items"]) + int(rest)
        return sum([self._weight(item) async for item in self._client.items(self.kind.path, self._params)])

    def _weight(self, item: Json) -> int:
        if not self._counts_containers:
            return 1
        return sum(len(item["spec"].get(key, ())) for key in ("containers", "initContainers", "ephemeralContainers"))
