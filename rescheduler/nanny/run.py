"""Starts the nanny, and decides when it checks the add-on's size.

It watches what it may and polls the rest, since a Role written for addon-resizer seldom allows a watch.
"""

import asyncio
from collections.abc import Set
from contextlib import AsyncExitStack, nullcontext

import structlog

from rescheduler.core.model.policy import Policy
from rescheduler.errors import BadInput, Failure
from rescheduler.kube.client import Client, connect
from rescheduler.kube.errors import NotFound
from rescheduler.kube.events import Recorder
from rescheduler.kube.lease import Election
from rescheduler.kube.permissions import Permission, missing_permissions, require_permissions
from rescheduler.kube.watch import Watch
from rescheduler.nanny import configuration
from rescheduler.nanny.cluster_size import Census
from rescheduler.nanny.metrics import Metrics, ResizeOutcome
from rescheduler.nanny.resizer import Resizer
from rescheduler.nanny.rollout_check import RolloutCheck
from rescheduler.nanny.settings import NannySettings
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.settings.common import ConnectionSettings, WatchSettings
from rescheduler.sizing.estimators import Rate, estimate, rung
from rescheduler.telemetry.server import new_registry, serve

_LEASE = "addon-resizer"
_SETTLED = (ResizeOutcome.UNCHANGED, ResizeOutcome.RESIZED, ResizeOutcome.WOULD_RESIZE)

log = structlog.get_logger()


async def run_nanny(
    settings: NannySettings, policy: Policy, connection: ConnectionSettings, watching: WatchSettings
) -> None:
    """Keep the container's size until cancelled."""
    fixed_rates = None
    if not settings.nanny_config_map_name:
        fixed_rates = configuration.rates_of(settings, configuration.read_file(settings))
    async with AsyncExitStack() as running:
        client = await running.enter_async_context(connect(connection, read_only=settings.dry_run))
        registry = new_registry()
        nanny = _Nanny(client, settings, fixed_rates, Metrics(registry))
        await require_permissions(client, nanny.permissions())
        addresses = {settings.address: "--address"} if settings.expose_metrics else {}
        for address, flag in (addresses | {settings.listen_address: "--listen-address"}).items():
            await running.enter_async_context(serve(address, registry, ready=lambda: nanny.ready, flag=flag))
        events = await running.enter_async_context(Recorder(client, "rescheduler-nanny"))
        tasks = await running.enter_async_context(asyncio.TaskGroup())
        for watch in await nanny.watches(watching.watch_timeout):
            tasks.create_task(watch.run())
        await nanny.keep_size(
            events, RolloutCheck(client, policy, settings.container) if settings.check_rollout else None
        )


class _ChangeSignal(asyncio.Event):
    """A sink that only notes that something has changed."""

    def put(self, item: Json) -> None:
        self.set()

    def remove(self, item: Json) -> None:
        self.set()

    def sweep(self, seen: Set[str]) -> None:
        self.set()


class _Nanny:
    def __init__(
        self, client: Client, settings: NannySettings, fixed_rates: dict[str, Rate] | None, metrics: Metrics
    ) -> None:
        self._client = client
        self._settings = settings
        self._namespace = settings.namespace or client.namespace
        self._rates = fixed_rates
        self._configured_by: str | None = None
        self._metrics = metrics
        self._changed = _ChangeSignal()
        self._census = Census(client, settings, self._changed.set)
        self._polls = False
        lease = settings.lease()
        self._election = Election(client, self._namespace, _LEASE, lease) if lease.leader_elect else None
        # With an election it is ready at once, since a follower never gets as far as a first look.
        self.ready = self._election is not None

    def permissions(self) -> list[Permission]:
        settings, namespace = self._settings, self._namespace
        needed = [
            ("deployments", "apps", settings.deployment, ["get"] if settings.dry_run else ["get", "patch"]),
            ("pods", "", settings.pod, ["get"]),
            ("configmaps", "", settings.nanny_config_map_name, ["get"]),
            ("leases", "coordination.k8s.io", _LEASE if self._election else "", ["get", "create", "patch", "update"]),
        ]
        return [
            Permission("list", self._census.kind.resource),
            *(
                Permission(verb, kind, group, namespace, name)
                for kind, group, name, verbs in needed
                if name
                for verb in verbs
            ),
        ]

    async def watches(self, timeout: float) -> list[Watch]:  # noqa: ASYNC109
        """Return the watches that our permissions allow. If any is not allowed, turn polling on."""
        watches = []
        missing = await missing_permissions(self._client, [Permission("watch", self._census.kind.resource)])
        if not missing:
            watches.append(self._census.watch(timeout))
        for api, group, resource, name in (
            ("/apis/apps/v1", "apps", "deployments", self._settings.deployment),
            ("/api/v1", "", "configmaps", self._settings.nanny_config_map_name),
        ):
            if not name:
                continue
            needed = [Permission(verb, resource, group, self._namespace, name) for verb in ("list", "watch")]
            if lacking := await missing_permissions(self._client, needed):
                missing += lacking
                continue
            path, params = f"{api}/namespaces/{self._namespace}/{resource}", {"fieldSelector": f"metadata.name={name}"}
            watches.append(Watch(self._client, path, self._changed, timeout=timeout, params=params))
        if missing:
            self._polls = True
            log.info("polling", missing=[str(permission) for permission in missing])
        return watches

    async def keep_size(self, events: Recorder, check: RolloutCheck | None) -> None:
        election = self._election
        log.info("started", server=self._client.server, context=self._client.context, dry_run=self._settings.dry_run)
        async with election.leading() if election else nullcontext():
            may_write = election.held if election else lambda: True
            resizer = Resizer(self._client, self._namespace, self._settings, events, check, may_write)
            first = True
            while True:
                self._changed.clear()
                try:
                    outcome = await self._look(resizer)
                except Failure as error:
                    # A wrong name stops it at start. Later on, it may be a redeployment half done.
                    if first and isinstance(error, BadInput):
                        raise
                    outcome = ResizeOutcome.FAILED
                    log.warning(outcome.value, error=str(error))
                self._metrics.count(outcome)
                self.ready, first = True, False
                if outcome in _SETTLED and not self._polls:
                    await self._changed.wait()
                # Nodes come in batches, and a batch should cost one rollout.
                await asyncio.sleep(self._settings.period)

    async def _look(self, resizer: Resizer) -> ResizeOutcome:
        rates = await self._current_rates()
        size = await self._census.count()
        self._metrics.cluster_size.set(size)
        provided_for = (
            rung(size, self._settings.min_cluster_size) if self._settings.estimator == "exponential" else size
        )
        unit = self._census.unit.removesuffix("s") if size == 1 else self._census.unit
        return await resizer.look(estimate(rates, provided_for), f"{size} {unit}")

    async def _current_rates(self) -> dict[str, Rate]:
        if name := self._settings.nanny_config_map_name:
            try:
                config_map = await self._client.get(f"/api/v1/namespaces/{self._namespace}/configmaps/{name}")
            except NotFound:
                config_map = {}
            text = config_map.get("data", {}).get(configuration.FILE_NAME, "")
            if text != self._configured_by:
                source = f"ConfigMap {self._namespace}/{name}"
                absent = f"it is missing, or has no key {configuration.FILE_NAME}"
                amounts = (
                    configuration.parse_configuration(text, source) if text else configuration.ignored(source, absent)
                )
                self._rates, self._configured_by = configuration.rates_of(self._settings, amounts), text
        assert self._rates
        return self._rates
