"""Reads the controller's settings and state from a live cluster. What may not be read is noted, and is no error.

A leader publishes its settings beside its ledger. A dry run writes nothing, so the chart puts its settings in a
ConfigMap of their own, and names that in an annotation on the pods.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from rescheduler.kube.client import Client
from rescheduler.kube.errors import Forbidden, NotFound
from rescheduler.kube.ledgers import USUAL_NAMESPACE, ledger_namespaces
from rescheduler.schema.kubernetes.fields import Json, find_condition, timestamp
from rescheduler.schema.kubernetes.pods import FINISHED
from rescheduler.schema.kubernetes.validation import describe
from rescheduler.schema.settings.installed import Installed
from rescheduler.schema.stored.base import read_stored
from rescheduler.schema.stored.controller import SETTINGS_KEY, ControllerRecord, LeaseRecord, Published
from rescheduler.schema.stored.ledger import LEDGER_KEY, PAUSE_KEY, STATE_NAME, is_paused

_SETTINGS_ANNOTATION = "rescheduler.io/settings"
_RENEWAL_SECONDS = 2.5  # a little over the default time between renewals
_WIDEST_SKEW = 3600


@dataclass(frozen=True)
class Sighting:
    """A pod that runs the controller, or a Deployment that would."""

    namespace: str
    config_map: str  # that holds its settings
    is_ready: bool
    created: str  # empty for a Deployment, so that its pods come first


def sighting_in(kind: str, item: Json) -> Sighting | None:
    """Return the sighting if this Pod or Deployment has the chart's annotation, and has not ended."""
    metadata, status, is_pod = item["metadata"], item.get("status", {}), kind == "Pod"
    pod = item if is_pod else item["spec"]["template"]
    config_map = pod.get("metadata", {}).get("annotations", {}).get(_SETTINGS_ANNOTATION)
    if not config_map or status.get("phase") in FINISHED or "deletionTimestamp" in metadata:
        return None
    ready = find_condition(status.get("conditions", ()), "Ready")
    created = metadata["creationTimestamp"] if is_pod else ""
    return Sighting(metadata["namespace"], config_map, bool(ready and ready["status"] == "True"), created)


async def find_controller(client: Client, sightings: Sequence[Sighting], namespace: str | None) -> ControllerRecord:
    """Return the record of the controller in this namespace or, with none given, wherever it is found."""
    homes = [] if namespace else await ledger_namespaces(client)
    running = {each.namespace for each in sightings}
    seen = sorted(running, key=lambda name: (name != USUAL_NAMESPACE, name not in homes, name))
    home = namespace or [*seen, *homes, USUAL_NAMESPACE][0]
    reader = _Reader(client, home)
    if not namespace and seen[1:]:
        reader.unread.append(f"another controller runs in {seen[1]} (choose one with --controller-namespace)")
    return await reader.record([each for each in sightings if each.namespace == home])


class _Reader:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self.unread: list[str] = []

    async def record(self, sightings: Sequence[Sighting]) -> ControllerRecord:
        newest = max(sightings, key=lambda each: (each.is_ready, each.created), default=None)
        pods = sum(each.is_ready for each in sightings) if sightings else None
        declared, problem = await self._declared(newest.config_map) if newest else (None, "")
        state: Mapping[str, str] = {}
        lease, is_known = None, True
        try:
            if not (declared and declared.dry_run) or await self._has_leader():
                state, lease = await self._config_map(STATE_NAME), await self._lease(is_expected=bool(pods))
        except Forbidden:
            is_known = False
            self.unread.append(f"its state may not be read (ask for `get` on the ConfigMap and the Lease {self._name})")
        if is_known and not (sightings or lease or LEDGER_KEY in state):
            return ControllerRecord()
        settings, origin = declared, f"ConfigMap {self._namespace}/{newest.config_map}" if newest else None
        if published := self._published(state, lease if declared else None):
            settings, origin = published, f"ConfigMap {self._name}"
        elif problem:
            self.unread.append(problem)
        return ControllerRecord(
            namespace=self._namespace,
            pods=pods,
            settings=settings.model_dump(mode="json") if settings else None,
            settings_from=origin if settings else None,
            lease=lease,
            paused=is_paused(state.get(PAUSE_KEY)),
            ledger=state.get(LEDGER_KEY),
            unread=tuple(self.unread),
            is_state_known=is_known,
        )

    @property
    def _name(self) -> str:
        return f"{self._namespace}/{STATE_NAME}"

    async def _declared(self, name: str) -> tuple[Installed | None, str]:
        """Return the settings in the chart's ConfigMap, or why they cannot be read."""
        try:
            if not (settings := await self._config_map(name)):
                raise ValueError("it is missing or empty")
            return Installed.model_validate(settings), ""
        except (Forbidden, ValueError) as error:
            cause = describe(error) if isinstance(error, ValueError) else error
            return None, f"the settings in the ConfigMap {self._namespace}/{name} cannot be read ({cause})"

    async def _has_leader(self) -> bool:
        """True if the Lease is seen to be held, as when a dry run was made live by editing only its arguments."""
        try:
            lease = await self._read_lease()
        except Forbidden:
            return False
        return lease is not None and lease.is_current

    def _published(self, state: Mapping[str, str], lease: LeaseRecord | None) -> Installed | None:
        """Return the settings that a leader published, unless the Lease shows that another has led since."""
        if SETTINGS_KEY not in state:
            return None
        try:
            published = read_stored(Published, state[SETTINGS_KEY])
            is_outdated = lease is not None and lease.holder != published.leader
            return None if is_outdated else Installed.model_validate(published.settings)
        except ValueError as error:
            self.unread.append(f"the settings in the ConfigMap {self._name} cannot be read ({describe(error)})")
            return None

    async def _config_map(self, name: str) -> Mapping[str, str]:
        path = f"/api/v1/namespaces/{self._namespace}/configmaps/{quote(name, safe='')}"
        return (await self._get(path)).get("data") or {}

    async def _lease(self, *, is_expected: bool) -> LeaseRecord | None:
        """Return the Lease. If it seems to have no leader it is read again, for a wrong clock or a failover."""
        first = await self._read_lease()
        if first is None or first.is_current or not (first.holder or is_expected):
            return first
        if time.time() > (first.renewed or 0) + _WIDEST_SKEW:
            return first
        await asyncio.sleep(_RENEWAL_SECONDS)
        again = await self._read_lease()
        return again and again.model_copy(update={"is_current": bool(again.holder) and again != first})

    async def _read_lease(self) -> LeaseRecord | None:
        lease = await self._get(f"/apis/coordination.k8s.io/v1/namespaces/{self._namespace}/leases/{STATE_NAME}")
        if not (spec := lease.get("spec")):
            return None
        holder, renewed = spec.get("holderIdentity"), timestamp(spec["renewTime"]) if "renewTime" in spec else None
        is_current = bool(holder) and time.time() < (renewed or 0) + spec.get("leaseDurationSeconds", 0)
        return LeaseRecord(holder=holder or None, renewed=renewed, is_current=is_current)

    async def _get(self, path: str) -> Json:
        try:
            return await self._client.get(path)
        except NotFound:
            return {}
