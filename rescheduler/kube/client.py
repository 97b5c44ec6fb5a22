"""The client that sends every request to the API server.

Every call has a time limit, and fails only with an error from `kube.errors`. Reads are retried briefly. A write is
never retried here, because only its caller can know whether that is safe.
"""

# ruff: noqa: ASYNC109 (a timeout here becomes an Unreachable that names the server)

import asyncio
import os
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from enum import StrEnum
from typing import NamedTuple

import aiohttp
from pydantic_core import from_json

from rescheduler.core.index.cluster import NEWEST_MINOR_VERSION
from rescheduler.kube.backoff import Backoff
from rescheduler.kube.errors import ServerError, TooManyRequests, Unreachable, WriteRefused, error_from_reply
from rescheduler.kube.kubeconfig import Target, resolve
from rescheduler.kube.sessions import SOCKS_ERRORS
from rescheduler.kube.transport import Transport
from rescheduler.schema.durations import format_duration
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.settings.common import ConnectionSettings

Params = Mapping[str, str] | None

ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

_READ_ATTEMPTS = 4
_LONGEST_READ_BACKOFF_SECONDS = 5.0
_JSON = "application/json"
_APPLY = "application/apply-patch+yaml"


class PatchType(StrEnum):
    MERGE = "application/merge-patch+json"
    JSON = "application/json-patch+json"


class ServerVersion(NamedTuple):
    major: int
    minor: int
    text: str

    @property
    def untested(self) -> bool:
        """True if the server is newer than the newest Kubernetes that we model."""
        return (self.major, self.minor) > (1, NEWEST_MINOR_VERSION)


class Page(NamedTuple):
    items: list[Json]
    resource_version: str
    remaining: int | None
    """How many objects follow this page. None if the server gives no count, as for a list with a selector."""


class _Dropped(Unreachable):
    """The connection broke, as an idle one may at any time. Unlike a timeout, that is worth another try."""


class Client:
    """Requests to one API server, made by `connect`. If it is read-only, a write raises WriteRefused."""

    def __init__(self, target: Target, transport: Transport, settings: ConnectionSettings, *, read_only: bool) -> None:
        self.server = target.server
        self.context = target.context
        self.namespace = target.namespace
        self.in_cluster = target.in_cluster
        self.read_only = read_only
        self._transport = transport
        self._timeout, self._chunk_size = settings.request_timeout, settings.chunk_size

    async def get(self, path: str, params: Params = None, *, timeout: float | None = None) -> Json:
        """Return the JSON at `path`. A 429, a 5xx or a dropped connection is retried, up to four attempts in all."""
        backoff = Backoff(_LONGEST_READ_BACKOFF_SECONDS)
        for _ in range(_READ_ATTEMPTS - 1):
            try:
                return await self._call("GET", path, params, None, _JSON, timeout)
            except (TooManyRequests, ServerError, _Dropped) as error:
                await backoff.wait(error)
        return await self._call("GET", path, params, None, _JSON, timeout)

    async def post(self, path: str, body: Json, params: Params = None, *, timeout: float | None = None) -> Json:
        return await self._call("POST", path, params, body, _JSON, timeout)

    async def delete(self, path: str) -> None:
        """Delete an object of our own making, and in the background all that it owns."""
        await self._call("DELETE", path, {"propagationPolicy": "Background"}, None, _JSON, None)

    async def put(self, path: str, body: Json) -> Json:
        return await self._call("PUT", path, None, body, _JSON, None)

    async def patch(
        self,
        path: str,
        body: Json | list[Json],
        kind: PatchType = PatchType.MERGE,
        params: Params = None,
        *,
        timeout: float | None = None,
    ) -> Json:
        return await self._call("PATCH", path, params, body, kind.value, timeout)

    async def create_named(self, path: str, body: Json, params: Params = None, *, timeout: float | None = None) -> Json:
        """Create the object at `path`, or raise Conflict if it exists.

        This uses server-side apply, which a Role can limit to one name, as it cannot a POST.
        """
        # No stored object has version 1, and the server checks the version only of an object that exists.
        metadata = body["metadata"] | {"resourceVersion": "1"}
        params = {"fieldManager": "rescheduler", "force": "true", **(params or {})}
        return await self._call("PATCH", path, params, body | {"metadata": metadata}, _APPLY, timeout)

    async def version(self) -> ServerVersion:
        text = str((await self.get("/version")).get("gitVersion"))
        if not (numbers := re.match(r"v(\d+)\.(\d+)", text)):
            raise self._not_an_api_server("/version")
        return ServerVersion(int(numbers[1]), int(numbers[2]), text)

    async def pages(self, path: str, params: Params = None) -> AsyncIterator[Page]:
        """Yield the pages of one consistent list.

        A page's items are cleared when the next is asked for, so only one page is ever in memory.
        """
        query = {"limit": str(self._chunk_size), **(params or {})}
        while True:
            reply = await self.get(path, query)
            if "items" not in reply or "metadata" not in reply:
                raise self._not_an_api_server(path)
            items, metadata = reply["items"] or [], reply["metadata"]
            yield Page(items, metadata.get("resourceVersion", ""), metadata.get("remainingItemCount"))
            if not metadata.get("continue"):
                return
            items.clear()
            query["continue"] = metadata["continue"]

    async def items(self, path: str, params: Params = None) -> AsyncIterator[Json]:
        """Yield each object of a list, fetched a page at a time."""
        async for page in self.pages(path, params):
            for item in page.items:
                yield item

    async def stream(self, path: str, params: Mapping[str, str], *, deadline: float) -> AsyncGenerator[Json]:
        """Yield each JSON line of a reply, such as a watch's. It must end by `deadline`, on the event loop's clock."""
        with self._explaining_failures(deadline - asyncio.get_running_loop().time()):
            async with asyncio.timeout_at(deadline):
                response = await self._send("GET", path, params, None, _JSON)
            with _closing(response):
                unfinished = b""
                while True:
                    # Chunks, because aiohttp's readline gives up on a long line.
                    async with asyncio.timeout_at(deadline):
                        chunk = await response.content.readany()
                    if not chunk:
                        return
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    for line in filter(None, lines):
                        yield self._decode(line, path)

    async def _call(
        self, method: str, path: str, params: Params, body: object, content_type: str, timeout: float | None
    ) -> Json:
        if self.read_only and method != "GET" and path != ACCESS_REVIEWS:
            raise WriteRefused(f"refused to send {method} {path} in a read-only run; please report this as a bug")
        seconds = self._timeout if timeout is None else timeout
        with self._explaining_failures(seconds):
            if seconds <= 0:
                # A caller with no time left, such as a leader past its lease, must not even send the request.
                raise TimeoutError
            async with asyncio.timeout(seconds):
                with _closing(await self._send(method, path, params or {}, body, content_type)) as response:
                    return self._decode(await response.read(), path)

    async def _send(
        self, method: str, path: str, params: Mapping[str, str], body: object, content_type: str
    ) -> aiohttp.ClientResponse:
        response = await self._transport.send(method, path, params, body, content_type)
        if 200 <= response.status < 300:
            return response
        with _closing(response):
            retry_after = response.headers.get("Retry-After")
            raise error_from_reply(f"{method} {path}", response.status, await response.read(), retry_after)

    def _decode(self, content: bytes, path: str) -> Json:
        try:
            value = from_json(content)
        except ValueError as error:
            raise self._not_an_api_server(path) from error
        if not isinstance(value, dict):
            raise self._not_an_api_server(path)
        return value

    def _not_an_api_server(self, path: str) -> Unreachable:
        return Unreachable(
            f"{self.server} did not answer {path} as a Kubernetes API server would; "
            f"check the server address of context {self.context!r}, and any proxy on the way"
        )

    @contextmanager
    def _explaining_failures(self, seconds: float) -> Iterator[None]:
        """Turn a timeout or a network error in the body into an Unreachable that names the server and what to check."""
        where = f"the API server at {self.server} (context {self.context!r})"
        try:
            yield
        except TimeoutError as error:
            raise Unreachable(
                f"no reply from {where} within {format_duration(max(seconds, 0))}; "
                "check the network, or raise --request-timeout"
            ) from error
        except SOCKS_ERRORS as error:
            raise Unreachable(
                f"cannot reach {where} through its SOCKS proxy: {error}; check the proxy, and proxy-url or HTTPS_PROXY"
            ) from error
        except aiohttp.ClientConnectorCertificateError as error:
            raise _untrusted(where, error.certificate_error) from error
        except aiohttp.ClientConnectorError as error:
            is_system_error = error.errno and not isinstance(
                error, aiohttp.ClientSSLError | aiohttp.ClientConnectorDNSError
            )
            cause = os.strerror(error.errno or 0) if is_system_error else error.strerror or error.os_error
            raise Unreachable(f"cannot reach {where}: {cause}; check that it is up and the context is right") from error
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error.__cause__, ssl.SSLCertVerificationError):  # as it comes through a SOCKS proxy
                raise _untrusted(where, error.__cause__) from error
            # A response error's own text lists the request's headers, credential and all.
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            raise _Dropped(f"lost the connection to {where}: {cause}; check the network and try again") from error


def _untrusted(where: str, error: Exception) -> Unreachable:
    cause = getattr(error, "verify_message", error)
    return Unreachable(
        f"cannot trust {where}: {cause}; check the kubeconfig's certificate authority and server address"
    )


@contextmanager
def _closing(response: aiohttp.ClientResponse) -> Iterator[aiohttp.ClientResponse]:
    """On exit, return the connection to the pool if the reply was read to its end, and otherwise drop it."""
    try:
        yield response
    finally:
        response.release()


@asynccontextmanager
async def connect(settings: ConnectionSettings, *, read_only: bool = False) -> AsyncIterator[Client]:
    """Load the credentials and yield a client. Nothing is sent to the API server until its first call."""
    target = resolve(settings.kubeconfig, settings.context)
    transport = Transport(target, settings.request_timeout)
    try:
        await transport.open()
        yield Client(target, transport, settings, read_only=read_only)
    finally:
        await transport.close()
