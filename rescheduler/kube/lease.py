"""Leader election on a Lease, by client-go's rules, so that it reads the same in `kubectl get lease`.

No clocks are compared across machines. A leader stops within the renew deadline of sending its last good renewal.
Another replica waits for the lease duration, which is longer, from when it saw that renewal. Every write is
conditional.

The Lease is changed by PUT, which the API server serves at its leader-election priority. A PATCH would queue with
ordinary requests.
"""

import asyncio
import math
import random
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import structlog

from rescheduler.errors import Failure
from rescheduler.kube.client import Client
from rescheduler.kube.errors import Conflict, KubeError, NotFound
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.settings.common import LeaseSettings

_RELEASE_SECONDS = 3.0

log = structlog.get_logger()


class LeaseLost(Failure):
    """The leader could not renew its Lease in time, and must stop."""


class Election:
    """This replica's part in the election for one Lease. Do the leader's work inside `leading`."""

    def __init__(
        self, client: Client, namespace: str, name: str, settings: LeaseSettings, identity: str | None = None
    ) -> None:
        self.identity = identity or f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._client = client
        self._name = name
        self._label = f"{namespace}/{name}"
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
        self._duration = settings.leader_elect_lease_duration
        self._renew_deadline = settings.leader_elect_renew_deadline
        self._retry_period = settings.leader_elect_retry_period
        self._held_until = -math.inf
        self._seen_spec: Json = {}
        self._taken_until = -math.inf

    def remaining(self) -> float:
        """Return the seconds for which nobody else can be leader, even if no renewal gets through."""
        return max(0.0, self._held_until - time.monotonic())

    def held(self) -> bool:
        """True if we lead. It reads only the clock, so it is right as soon as a suspended process resumes."""
        return self.remaining() > 0

    @asynccontextmanager
    async def leading(self) -> AsyncIterator[None]:
        """Wait to be elected, run the body, then release the Lease.

        If the Lease is lost meanwhile, the body is cancelled and LeaseLost is raised.
        """
        term = asyncio.timeout(None)
        try:
            while not await self._try_to_hold():  # noqa: ASYNC110
                await asyncio.sleep(self._retry_period * random.uniform(1, 1.2))
            log.info("lease_acquired", lease=self._label, identity=self.identity)
            async with term:
                renewing = asyncio.create_task(self._keep(term))
                try:
                    yield
                finally:
                    renewing.cancel()
        except TimeoutError as error:
            if not term.expired():
                raise
            raise LeaseLost(
                f"lost the lease {self._label}, so another replica may be leading; "
                "if this recurs, check the API server's health and this pod's CPU"
            ) from error
        finally:
            self._held_until = -math.inf
            await self._release()

    async def _keep(self, term: asyncio.Timeout) -> None:
        """Renew the Lease, and postpone the timeout `term` each time. If this task dies, the term still ends."""
        loop = asyncio.get_running_loop()
        while not term.expired():
            term.reschedule(loop.time() + self.remaining())
            await asyncio.sleep(self._retry_period)
            if not self.held():
                return
            await self._try_to_hold()

    async def _try_to_hold(self) -> bool:
        """Try once to take or renew the Lease. Return True if that succeeded in time."""
        began, leading = time.monotonic(), self.held()
        try:
            # Half the deadline, so that one hung request leaves time for another.
            async with asyncio.timeout(self._renew_deadline / 2):
                claimed = await self._claim()
        except Conflict:
            return False
        except (KubeError, TimeoutError) as error:
            log.warning("lease_request_failed", lease=self._label, error=str(error) or "no reply in time")
            return False
        # A term that has lapsed stays over, whatever reply comes late.
        lapsed = leading and not self.held()
        self._held_until = began + self._renew_deadline if claimed and not lapsed else -math.inf
        return self.held()

    async def _claim(self) -> bool:
        lease = None
        with suppress(NotFound):
            lease = await self._client.get(self._path)
            self._observe(lease.get("spec") or {})
        # A Lease that was deleted still binds until it would have expired: its holder may not know yet.
        if time.monotonic() < self._taken_until:
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": self.identity, "leaseDurationSeconds": math.ceil(self._duration), "renewTime": now}
        if lease is None:
            new = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self._name}}
            await self._client.create_named(self._path, new | {"spec": spec | {"acquireTime": now}})
            return True
        if self._seen_spec.get("holderIdentity") != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": self._seen_spec.get("leaseTransitions", 0) + 1}
        await self._change(lease, spec)
        return True

    def _observe(self, spec: Json) -> None:
        """If the Lease has changed, note until when its holder may lead, by our own clock."""
        if spec == self._seen_spec:
            return
        holder = spec.get("holderIdentity")
        held_by_another = holder and holder != self.identity
        if held_by_another and holder != self._seen_spec.get("holderIdentity"):
            log.info("following", lease=self._label, leader=holder)
        self._seen_spec = spec
        duration = spec.get("leaseDurationSeconds") or self._duration
        self._taken_until = time.monotonic() + duration if held_by_another else -math.inf

    async def _change(self, lease: Json, spec: Json) -> None:
        """Set these fields of the Lease's spec and keep the rest. Raise Conflict if it changed since it was read."""
        await self._client.put(self._path, lease | {"spec": (lease.get("spec") or {}) | spec})

    async def _release(self) -> None:
        """Give up the Lease, so that the next leader need not wait. If this fails, it expires by itself."""
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                while _holder(lease := await self._client.get(self._path)) == self.identity:
                    # A renewal that was cancelled on its way may still get there first.
                    with suppress(Conflict):
                        await self._change(lease, {"holderIdentity": None})
                        log.info("lease_released", lease=self._label)
                        return


def _holder(lease: Json) -> object:
    return (lease.get("spec") or {}).get("holderIdentity")
