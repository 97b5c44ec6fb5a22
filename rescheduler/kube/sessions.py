"""Opens an HTTP session, direct or through a proxy. The client library's own session cannot use a SOCKS proxy."""

import ssl
from typing import Self

import aiohttp
from aiohttp_socks import ProxyConnectionError, ProxyConnector, ProxyError, ProxyTimeoutError
from yarl import URL

from rescheduler.kube.proxies import SOCKS_SCHEMES

SOCKS_ERRORS = (ProxyConnectionError, ProxyError, ProxyTimeoutError)  # none is an aiohttp.ClientError

_SOCKS_PORT = 1080
_READ_BUFFER_BYTES = 2**21


class Tls(ssl.SSLContext):
    """A client's TLS settings. If `server_name` is set, it is the name that the server must prove."""

    server_name: str | None = None

    @classmethod
    def trusting(cls, file: str | None) -> Self:
        """Return settings that trust the authorities in `file`, or else the system's.

        They omit the strict checks of Python 3.13, which refuse older authorities that kubectl accepts.
        """
        tls = cls(ssl.PROTOCOL_TLS_CLIENT)
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if file:
            tls.load_verify_locations(file)
        else:
            tls.load_default_certs()
        return tls

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        return super().wrap_bio(incoming, outgoing, server_side, self.server_name or server_hostname, session)


def open_session(tls: Tls, proxy: str | None, server_name: str | None = None) -> aiohttp.ClientSession:
    """Return a session with no time limits. As in Go, a SOCKS proxy resolves the server's name under either scheme.

    `server_name` stands in for a request's `server_hostname`, which the SOCKS connector ignores.
    """
    url = URL(proxy or "")
    connector: aiohttp.TCPConnector
    if url.host and url.scheme in SOCKS_SCHEMES:
        proxy, tls.server_name = None, server_name
        port = url.port or _SOCKS_PORT
        connector = ProxyConnector(url.host, port, username=url.user, password=url.password, rdns=True, ssl=tls)
    else:
        connector = aiohttp.TCPConnector(ssl=tls)
    return aiohttp.ClientSession(
        connector=connector, proxy=proxy, timeout=aiohttp.ClientTimeout(), read_bufsize=_READ_BUFFER_BYTES
    )
