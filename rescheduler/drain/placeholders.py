"""Makes and removes a drain's placeholders. Each object names the drained nodes, so any later run of them finds it."""

import math
import secrets
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from rescheduler.core.drain.placeholders import Placeholder
from rescheduler.core.model.pods import PLACEHOLDER
from rescheduler.drain import placeholder_objects as objects
from rescheduler.drain.order import DrainOrder
from rescheduler.errors import BadInput
from rescheduler.kube.client import Client
from rescheduler.kube.errors import ApiError, Conflict, KubeError, NotFound, is_transient
from rescheduler.kube.permissions import Permission
from rescheduler.kube.writes import all_of, persistently
from rescheduler.schema.kubernetes.create_failures import shortened
from rescheduler.schema.kubernetes.fields import Json

_CLASSES, _JOBS = "/apis/scheduling.k8s.io/v1/priorityclasses", "/apis/batch/v1/jobs"
_DRY_RUN = {"dryRun": "All"}
_KEEPER_SECONDS = 3600.0  # unless --timeout says how long the drain may take
_SLACK_SECONDS = 60
_OF_THE_SCHEDULER = ("scheduler", "job-controller")  # in the name of an Event's source


class Placeholders:
    def __init__(self, client: Client, order: DrainOrder) -> None:
        self.wanted: dict[str, int] = {}  # the pods of each Job that asks for room, by its name
        self._client, self._order, self._settings = client, order, order.settings
        self._namespace = order.settings.placeholder_namespace
        self._name, self._made = f"rescheduler-placeholder-{secrets.token_hex(4)}", 0

    @property
    def rights(self) -> list[Permission]:
        wanted = [Permission("create", "pods", "", self._namespace)]  # only for a dry run
        for verb in ("create", "delete"):
            wanted += (
                Permission(verb, "jobs", "batch", self._namespace),
                Permission(verb, "priorityclasses", "scheduling.k8s.io"),
            )
        return wanted

    async def check(self, shapes: Iterable[Placeholder]) -> None:
        """Raise `BadInput` if admission refuses any of what we would make. The class does not exist yet."""
        requests = [(_CLASSES, self._priority_class())]
        for shape in set(shapes):
            job = self._job(self._name, shape, 1, None)
            template = job["spec"]["template"]
            pod = template | {"metadata": template["metadata"] | {"name": self._name}}
            requests += (self._jobs_in(self._namespace), job), (f"/api/v1/namespaces/{self._namespace}/pods", pod)
        try:
            for path, body in requests:
                await persistently(partial(self._client.post, path, body, _DRY_RUN))
        except ApiError as error:
            if is_transient(error):
                raise
            flags = "--placeholder-namespace, --placeholder-image and --placeholder-priority"
            raise BadInput(f"the API server refuses a placeholder: {shortened(error.message)}; see {flags}") from None

    async def make(self, shapes: Iterable[Placeholder]) -> list[str]:
        """Make one Job for each shape, and return their names."""
        names = []
        for shape, pods in Counter(shapes).items():
            if not self._made:
                await self._create(_CLASSES, self._priority_class())
            self._made += 1
            names.append(name := f"{self._name}-{self._made}")
            await self._create(self._jobs_in(self._namespace), self._job(name, shape, pods, self._name))
            self.wanted |= {} if shape.node else {name: pods}
        return names

    async def jobs(self) -> list[Json]:
        """Return the Jobs that any run has made for one of these nodes."""
        return await self._listed(_JOBS)

    async def has_leftovers(self) -> bool:
        return any(await all_of(map(self._listed, (_JOBS, _CLASSES))))

    async def remove(self, jobs: Iterable[Json]) -> None:
        listed = [each["metadata"] for each in jobs]
        await all_of(self._delete(f"{self._jobs_in(each['namespace'])}/{each['name']}") for each in listed)
        for each in listed:
            self.wanted.pop(each["name"], None)

    async def remove_all(self) -> None:
        await self.remove(await self.jobs())
        await all_of(self._delete(f"{_CLASSES}/{each['metadata']['name']}") for each in await self._listed(_CLASSES))

    async def latest_event(self, names: Iterable[str]) -> str | None:
        """Return what was last said of these pods or Jobs: by an autoscaler, or failing that by Kubernetes."""
        events, wanted = [], set(names)
        with suppress(KubeError):
            listed = self._client.items(f"/api/v1/namespaces/{self._namespace}/events")
            events = [each async for each in listed if each["involvedObject"].get("name") in wanted]
        latest = max(events, key=_worth_quoting, default=None)
        return f"{_source_of(latest)} says: {latest.get('reason')}: {latest.get('message')}" if latest else None

    def _priority_class(self) -> Json:
        metadata = objects.metadata_for(self._name, self._order.nodes)
        return objects.priority_class(metadata, self._settings.placeholder_priority)

    def _job(self, name: str, shape: Placeholder, pods: int, class_name: str | None) -> Json:
        left = self._order.deadline - time.monotonic()
        for_the_drain = left if left < math.inf else _KEEPER_SECONDS
        lifetime = max(0, int(for_the_drain if shape.node else min(left, self._settings.scale_up_timeout)))
        template = objects.pod_template(shape, self._settings.placeholder_image, class_name)
        return objects.job(objects.metadata_for(name, self._order.nodes), template, pods, lifetime + _SLACK_SECONDS)

    @staticmethod
    def _jobs_in(namespace: str) -> str:
        return f"/apis/batch/v1/namespaces/{namespace}/jobs"

    async def _listed(self, path: str) -> list[Json]:
        def is_ours(item: Json) -> bool:
            named = item["metadata"].get("annotations", {}).get(objects.FOR_NODES, "")
            return not set(self._order.nodes).isdisjoint(named.split(","))

        return [each async for each in self._client.items(path, {"labelSelector": PLACEHOLDER}) if is_ours(each)]

    async def _create(self, path: str, body: Json) -> None:
        async def attempt() -> None:
            with suppress(Conflict):  # the reply to an earlier attempt was lost
                await self._client.post(path, body)

        await persistently(attempt)

    async def _delete(self, path: str) -> None:
        with suppress(NotFound):
            await persistently(partial(self._client.delete, path))


def _source_of(event: Json) -> str:
    return str(event.get("source", {}).get("component") or event.get("reportingComponent") or "an Event")


def _worth_quoting(event: Json) -> tuple[bool, bool, str]:
    is_kubernetes = any(each in _source_of(event) for each in _OF_THE_SCHEDULER)
    return not is_kubernetes, event.get("type") == "Warning" and is_kubernetes, event.get("lastTimestamp") or ""
