"""A client for Prometheus's query API.

Credentials go to the configured origin and nowhere else, and every text that comes back passes `Access.redact`.
"""

import asyncio
import json
import os
import re
from array import array
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from math import isfinite
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from rescheduler import __version__
from rescheduler.errors import Failure
from rescheduler.rightsize.access import Access, access_from
from rescheduler.rightsize.settings import PrometheusSettings
from rescheduler.schema.durations import format_duration

_PAUSES = (0.2, 1.0)  # before each further try
_MOST_REDIRECTS = 3
_REDIRECTS = (301, 302, 303, 307, 308)
_TRANSIENT = (429, 500, 502, 503)
_LONGEST_QUOTE = 300
# How Prometheus, Thanos, Mimir and VictoriaMetrics word their limits.
_OVER_A_LIMIT = re.compile(r"too many samples|exceed|timed out|more than -search\.", re.IGNORECASE)


class PrometheusError(Failure):
    """Prometheus cannot be used. Unless this is a `QueryFailed`, no other query can be expected to work."""


class QueryFailed(PrometheusError):
    """This query failed; another may not."""


class TooHeavy(QueryFailed):
    """The query hit one of the server's limits. The same query over less time may work."""


class _Transient(Exception):
    """A failure that is worth another try. `failure` is raised once the tries run out."""

    def __init__(self, failure: PrometheusError) -> None:
        self.failure = failure


class Result(NamedTuple):
    labels: dict[str, str]
    times: "array[float]"
    values: "array[float]"


class QueryReply(NamedTuple):
    results: list[Result]
    warnings: list[str]  # any of them may mean that results are missing


class Prometheus:
    def __init__(self, session: aiohttp.ClientSession, access: Access, timeout: float) -> None:
        self._session, self._access, self._timeout = session, access, timeout
        self.name = f"Prometheus at {str(access.url).rstrip('/')}"
        self.queries = 0

    async def instant(self, query: str, at: int) -> QueryReply:
        return await self._ask("query", {"query": query, "time": str(at)})

    async def range(self, query: str, start: int, end: int, step: int) -> QueryReply:
        return await self._ask("query_range", {"query": query, "start": str(start), "end": str(end), "step": str(step)})

    async def _ask(self, endpoint: str, form: dict[str, str]) -> QueryReply:
        url = (self._access.url / "api/v1" / endpoint).with_query(self._access.parameters)
        self.queries += 1
        pauses = iter(_PAUSES)
        while True:
            try:
                return self._read(*await self._post(url, form))
            except _Transient as transient:
                if (pause := next(pauses, None)) is None:
                    raise transient.failure from None
            await asyncio.sleep(pause)

    async def _post(self, url: URL, form: dict[str, str]) -> tuple[int, bytes]:
        """Send the query, and return the status and body.

        aiohttp's own error messages are never passed on: they may hold the whole URL.
        """
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                async with self._session.post(url, data=form, allow_redirects=False) as response:
                    if response.status not in _REDIRECTS:
                        return response.status, await response.read()
                    url = self._follow(url, response.headers.get("Location", ""))
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "it is not valid")
            raise PrometheusError(
                f"the certificate of {self.name} is not trusted ({cause}); give its authority with --prometheus-ca-file"
            ) from None
        except aiohttp.ClientSSLError:
            raise PrometheusError(f"no TLS handshake with {self.name}; check whether it is http or https") from None
        except aiohttp.ClientConnectorError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or "no connection"
            raise _Transient(PrometheusError(f"cannot reach {self.name} ({cause}); check --prometheus")) from None
        except aiohttp.ConnectionTimeoutError:
            raise PrometheusError(f"cannot reach {self.name} (timed out); check --prometheus") from None
        except TimeoutError:
            waited = format_duration(self._timeout)
            raise QueryFailed(f"{self.name} did not answer in {waited}; raise --prometheus-timeout") from None
        except aiohttp.ClientError:
            raise _Transient(QueryFailed(f"{self.name} broke off its reply; check that it is healthy")) from None
        raise PrometheusError(f"{self.name} redirects in a loop, perhaps to a login page; check the credentials")

    def _follow(self, url: URL, location: str) -> URL:
        """Return the URL to which a redirect leads, or raise if that is on another origin."""
        try:
            target = url.join(URL(location))
            origin = target.origin()
        except ValueError:
            raise PrometheusError(f"{self.name} redirects to something that is not a URL; check --prometheus") from None
        if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
            raise PrometheusError(
                f"{self.name} redirects to {self._quote(str(origin))}, and nothing is sent to another server; "
                "if that is Prometheus give its URL, and if it is a login page give a token"
            )
        return target.with_user(None)

    def _read(self, status: int, body: bytes) -> QueryReply:
        try:
            document = json.loads(body, object_hook=_compact)
        except (ValueError, TypeError, LookupError, RecursionError):
            document = None
        match status, document:
            case 200, {"status": "success", "data": {"result": list(results)}} if all(
                isinstance(each, Result) for each in results
            ):
                return QueryReply(results, self._warnings(document))
            case 401 | 403, _:
                raise PrometheusError(
                    f"{self.name} refused access ({_status(status)}); check --prometheus-token and --prometheus-header"
                )
            case _, {"status": "error", "error": str(words)}:
                message = f"{self.name} refused a query: {self._quote(words)}"
                if _OVER_A_LIMIT.search(words) and status != 429:
                    raise TooHeavy(message)
                raise _Transient(QueryFailed(message)) if status in _TRANSIENT else QueryFailed(message)
            case 504, _:
                raise TooHeavy(f"{self.name} answered {_status(status)}; raise the timeout of the proxy before it")
            case _ if status in _TRANSIENT:
                raise _Transient(QueryFailed(f"{self.name} answered {_status(status)}; try again later"))
            case 200, None if body.startswith(b'{"status"'):
                raise _Transient(QueryFailed(f"{self.name} sent a reply that is cut short or garbled; try again"))
        raise PrometheusError(
            f"{self.name} answered {_status(status)}, but not as the query API does; "
            "check that --prometheus has the right path and is not a login page"
        )

    def _warnings(self, document: dict[str, Any]) -> list[str]:
        given = document.get("warnings") or []
        warnings = [str(each) for each in (given if isinstance(given, list) else [given])]
        if document.get("isPartial"):
            warnings.append("the reply is marked as partial")
        return [self._quote(each) for each in warnings if not each.startswith("PromQL info")]

    def _quote(self, words: str) -> str:
        return " ".join(self._access.redact(words).split())[:_LONGEST_QUOTE]


@asynccontextmanager
async def connect(settings: PrometheusSettings) -> AsyncIterator[Prometheus]:
    access = access_from(settings)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=access.tls or True),
        headers=[("User-Agent", f"rescheduler/{__version__}"), *access.headers],
        timeout=aiohttp.ClientTimeout(total=settings.prometheus_timeout, sock_connect=10),
    ) as session:
        yield Prometheus(session, access, settings.prometheus_timeout)


def _compact(item: dict[str, Any]) -> object:
    """Pack each series as soon as it is parsed. As lists of strings, a whole reply would take ten times the memory."""
    labels = item.get("metric")
    if not isinstance(labels, dict):
        return item
    points = item["values"] if "values" in item else [item["value"]]
    times = array("d", [point[0] for point in points])
    if not (points and isfinite(sum(times)) and all(isinstance(value, str) for value in labels.values())):
        raise ValueError("not a series")
    return Result(labels, times, array("d", [float(point[1]) for point in points]))


def _status(status: int) -> str:
    return next((f"{status} {each.phrase}" for each in HTTPStatus if each == status), str(status))
