"""One look at the add-on: what size it should have, and whether to give it that now."""

import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from rescheduler.core.model.resources import Exact
from rescheduler.errors import BadInput
from rescheduler.kube.client import Client, PatchType
from rescheduler.kube.errors import NotFound
from rescheduler.kube.events import Recorder, Subject
from rescheduler.kube.writes import pod_path
from rescheduler.nanny.containers import Container, find_container, spelled
from rescheduler.nanny.metrics import ResizeOutcome
from rescheduler.nanny.rollout_check import RolloutCheck
from rescheduler.nanny.settings import NannySettings
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.sizing.estimators import Change

_MOST_PERIODS_BETWEEN_CHECKS = 32

log = structlog.get_logger()


class Resizer:
    def __init__(
        self,
        client: Client,
        namespace: str,
        settings: NannySettings,
        events: Recorder,
        check: RolloutCheck | None,
        may_write: Callable[[], bool],
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._settings = settings
        self._events = events
        self._check = check
        self._may_write = may_write
        self._path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{settings.deployment}"
        self._changed_at = time.monotonic()
        self._reported: tuple[ResizeOutcome, Exact] | None = None
        self._refused: Exact = {}
        self._refused_generation = 0
        self._refused_until = 0.0
        self._periods_between_checks = 1

    async def look(self, wanted: Exact, cluster_size: str) -> ResizeOutcome:
        """Resize the container to `wanted` if that is due and would fit. `cluster_size` is text for messages."""
        deployment, container = await self._read()
        change = await self._needed_change(container, wanted)
        amounts = spelled(wanted)
        size = f"{', '.join(f'{name} {amount}' for name, amount in amounts.items())} for {cluster_size}"
        facts = {"requests": container.resources.get("requests", {}), "wanted": amounts, "cluster_size": cluster_size}
        if change is None:
            return self._report(ResizeOutcome.UNCHANGED, {}, facts)
        delay = {Change.UP: self._settings.scale_up_delay, Change.DOWN: self._settings.scale_down_delay}.get(change, 0)
        if time.monotonic() < self._changed_at + delay:
            return self._report(ResizeOutcome.POSTPONED, wanted, facts)

        if self._check and container.grows_to(wanted):
            if self._refusal_stands(deployment, wanted):
                return ResizeOutcome.REFUSED
            if obstacle := await self._check.obstacle(deployment, wanted):
                return self._refuse(deployment, wanted, size, facts | {"reason": obstacle})
        self._periods_between_checks = 1
        if self._settings.dry_run:
            return self._report(ResizeOutcome.WOULD_RESIZE, wanted, facts)
        if not self._may_write():
            return ResizeOutcome.POSTPONED
        await self._patch(deployment, container, wanted)
        self._changed_at, self._reported = time.monotonic(), None
        self._events.record(_subject(deployment), "Resized", f"Resized container {self._settings.container} to {size}")
        return self._report(ResizeOutcome.RESIZED, wanted, facts)

    async def _read(self) -> tuple[Json, Container]:
        name = f"{self._namespace}/{self._settings.deployment}"
        try:
            deployment = await self._client.get(self._path)
        except NotFound as error:
            raise BadInput(f"there is no Deployment {name}; check --deployment and --namespace") from error
        spec = deployment["spec"]["template"]["spec"]
        if container := find_container(spec, self._settings.container):
            return deployment, container
        names = ", ".join(each["name"] for each in spec["containers"])
        raise BadInput(
            f"Deployment {name} has no container {self._settings.container}; give --container one of: {names}"
        )

    async def _needed_change(self, template: Container, wanted: Exact) -> Change | None:
        """Return the direction in which to resize, or None if the size is right.

        A sidecar goes by its own pod, so that during an upgrade the old one does not undo the new one's size.
        """
        change = template.change_for(wanted, self._settings.threshold)
        if change and self._settings.pod:
            with suppress(NotFound):
                pod = await self._client.get(pod_path(self._namespace, self._settings.pod))
                if running := find_container(pod["spec"], self._settings.container):
                    return running.change_for(wanted, self._settings.threshold)
        return change

    def _refusal_stands(self, deployment: Json, wanted: Exact) -> bool:
        """True if the last refusal still applies, so the rollout need not be checked again.

        A check lists the whole cluster, so only a smaller size or an edited Deployment gets another at once.
        """
        no_smaller = all(wanted.get(name, 0) >= amount for name, amount in self._refused.items())
        unedited = deployment["metadata"]["generation"] == self._refused_generation
        return no_smaller and unedited and time.monotonic() < self._refused_until

    def _refuse(self, deployment: Json, wanted: Exact, size: str, facts: Json) -> ResizeOutcome:
        self._refused, self._refused_generation = wanted, deployment["metadata"]["generation"]
        self._refused_until = time.monotonic() + self._periods_between_checks * self._settings.period
        self._periods_between_checks = min(2 * self._periods_between_checks, _MOST_PERIODS_BETWEEN_CHECKS)
        if self._reported != (ResizeOutcome.REFUSED, wanted):
            message = f"Kept container {self._settings.container} as it is: {size} would not fit ({facts['reason']})"
            self._events.record(_subject(deployment), "ResizeRefused", message, warning=True)
        return self._report(ResizeOutcome.REFUSED, wanted, facts)

    async def _patch(self, deployment: Json, container: Container, wanted: Exact) -> None:
        place = f"/spec/template/spec/{container.section}/{container.position}/resources"
        # The generation rather than the version, which moves with every change of status.
        guards = [
            {"op": "test", "path": f"/metadata/{key}", "value": deployment["metadata"][key]}
            for key in ("uid", "generation")
        ]
        patch = [*guards, {"op": "add", "path": place, "value": container.resized(wanted)}]
        await self._client.patch(self._path, patch, PatchType.JSON)

    def _report(self, outcome: ResizeOutcome, wanted: Exact, facts: Json) -> ResizeOutcome:
        """Log a decision unless it repeats the last."""
        if self._reported != (outcome, wanted):
            write = log.warning if outcome is ResizeOutcome.REFUSED else log.info
            write(outcome.value, deployment=f"{self._namespace}/{self._settings.deployment}", **facts)
        self._reported = (outcome, wanted)
        return outcome


def _subject(deployment: Json) -> Subject:
    metadata = deployment["metadata"]
    return Subject("apps/v1", "Deployment", metadata["namespace"], metadata["name"], metadata["uid"])
