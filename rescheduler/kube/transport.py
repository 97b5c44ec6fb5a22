"""Sends HTTP requests to the API server, and keeps their credential fresh.

A refresh that fails is logged and tried again while the old credential stays in use, so a flaky token service never
stops the process.
"""

import asyncio
import hashlib
import json
import math
import ssl
import time
from collections.abc import Mapping
from pathlib import Path

import aiohttp
import structlog
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.kube_config import KubeConfigLoader
from multidict import CIMultiDict

from rescheduler import __version__
from rescheduler.kube import oidc
from rescheduler.kube.errors import KubeError
from rescheduler.kube.exec_plugin import run_plugin
from rescheduler.kube.kubeconfig import Entry, Target
from rescheduler.kube.sessions import Tls, open_session

_REREAD_SECONDS = 60.0
_RETRY_SECONDS = 10.0
_SHORTEST_SECONDS = 1.0
_TOKEN_SOURCES = ("auth-provider", "exec", "tokenFile")

log = structlog.get_logger()


class Transport:
    """Authenticated HTTP to one API server. `patience` is the time limit, in seconds, on loading a credential."""

    def __init__(self, target: Target, patience: float) -> None:
        self._target = target
        self._patience = patience
        self._proxy = target.proxy
        self._authorization = ""
        self._certificates = b""
        self._sessions: list[aiohttp.ClientSession] = []
        self._refresh_at = math.inf
        self._refreshing: asyncio.Task[None] | None = None
        self._headers = _fixed_headers(target)

    async def open(self) -> None:
        await self._load()

    async def close(self) -> None:
        if self._refreshing:
            self._refreshing.cancel()
            await asyncio.wait([self._refreshing])
        for session in self._sessions:
            await session.close()

    async def send(
        self, method: str, path: str, params: Mapping[str, str], body: object, content_type: str
    ) -> aiohttp.ClientResponse:
        """Send a request and return once the headers are in. The caller sets the time limit and releases the response.

        A 401 means that nothing was done, so even a write is sent again if a new credential can be had.
        """
        if time.monotonic() >= self._refresh_at:
            self._refresh()
        used = self._authorization, self._certificates
        response = await self._send_once(method, path, params, body, content_type)
        if response.status != 401:
            return response
        try:
            if used == (self._authorization, self._certificates):
                await asyncio.shield(self._refresh())
        except asyncio.CancelledError:
            response.close()
            raise
        if used == (self._authorization, self._certificates):
            return response
        response.close()
        return await self._send_once(method, path, params, body, content_type)

    async def _send_once(
        self, method: str, path: str, params: Mapping[str, str], body: object, content_type: str
    ) -> aiohttp.ClientResponse:
        headers = self._headers.copy()
        headers["Content-Type"] = content_type
        if self._authorization:
            headers["Authorization"] = self._authorization
        return await self._sessions[-1].request(
            method,
            self._target.server + path,
            params=params,
            headers=headers,
            data=None if body is None else json.dumps(body),
            server_hostname=self._target.cluster.get("tls-server-name"),
        )

    def _refresh(self) -> asyncio.Task[None]:
        """Return the task that is reloading the credential, starting one if none is running."""
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._load_or_log())
        return self._refreshing

    async def _load_or_log(self) -> None:
        try:
            await self._load()
        except KubeError as error:
            self._refresh_at = time.monotonic() + _RETRY_SECONDS
            log.warning("credential_refresh_failed", error=str(error))

    async def _load(self) -> None:
        user, good_for = self._target.user, _REREAD_SECONDS
        try:
            if user.get("auth-provider", {}).get("name") == "oidc":
                token, due_in = await oidc.id_token(self._target, self._patience)
                # Left with the provider, the library would refresh the token too, and save nothing.
                user = {key: value for key, value in user.items() if key not in _TOKEN_SOURCES} | {"token": token}
                good_for = min(max(due_in, _RETRY_SECONDS), _REREAD_SECONDS)
            elif "exec" in user:
                credential, lasts = await run_plugin(self._target, self._patience)
                user = {key: value for key, value in user.items() if key != "exec"} | credential
                good_for = math.inf if lasts is None else max(0.8 * lasts, _SHORTEST_SECONDS)
            async with asyncio.timeout(self._patience):
                configuration = await _configure(self._target, user)
            certificates = _fingerprint(configuration)
            if not self._sessions or certificates != self._certificates:
                self._sessions.append(open_session(_tls(configuration), self._proxy, configuration.tls_server_name))
        except KubeError:
            raise
        except Exception as error:  # The library raises whatever its parsers, files and token services do.
            raise KubeError(
                f"cannot load the credentials of context {self._target.context!r}: "
                f"{error or type(error).__name__}; check that kubectl works with it"
            ) from error
        self._authorization = " ".join(configuration.api_key.get("BearerToken", "").split())
        self._certificates = certificates
        self._refresh_at = time.monotonic() + good_for
        # The session before the newest may still carry requests; older ones cannot.
        while len(self._sessions) > 2:
            await self._sessions.pop(0).close()


async def _configure(target: Target, user: Entry) -> Configuration:
    if "tokenFile" in user:
        # As in kubectl, the file is the token that counts.
        user = {key: value for key, value in user.items() if key != "token"}
    loader = KubeConfigLoader(
        {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": target.cluster}],
            "users": [{"name": "only", "user": user}],
        }
    )
    configuration = Configuration()
    await loader.load_and_set(configuration)
    return configuration


def _tls(configuration: Configuration) -> Tls:
    tls = Tls.trusting(configuration.ssl_ca_cert)
    if configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def _fingerprint(configuration: Configuration) -> bytes:
    files = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files if file)).digest()


def _fixed_headers(target: Target) -> CIMultiDict[str]:
    headers = CIMultiDict({"Accept": "application/json", "User-Agent": f"rescheduler/{__version__}"})
    if target.in_cluster or target.is_loopback:
        # So near the server, compressing a list takes longer than sending it.
        headers["Accept-Encoding"] = "identity"
    user = target.user
    headers.extend((name, user[key]) for key, name in _IMPERSONATION.items() if key in user)
    headers.extend(("Impersonate-Group", group) for group in user.get("as-groups", ()))
    return headers


_IMPERSONATION = {"as": "Impersonate-User", "as-uid": "Impersonate-Uid"}
