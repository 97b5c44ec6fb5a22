"""Chooses the proxy for a URL, by the rules that kubectl has from Go."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from yarl import URL

from rescheduler.kube.errors import KubeError

SOCKS_SCHEMES = ("socks5", "socks5h")
_PORTS = {"http": 80, "https": 443}


def proxy_for(url: str, configured: object = None) -> str | None:
    """Return the proxy's URL: the `configured` one, else the environment's, else None. Raise if it is not usable."""
    proxy = str(configured) if configured else _from_environment(url)
    if proxy is None:
        return None
    with suppress(ValueError):
        parsed = URL(proxy)
        if parsed.host and parsed.scheme in ("http", "https", *SOCKS_SCHEMES):
            return proxy
    # The URL is not quoted, since it may hold a password.
    source = "the kubeconfig's proxy-url" if configured else f"{urlsplit(url).scheme.upper()}_PROXY"
    raise KubeError(f"{source} is not an http, https or socks5 URL; give one such as socks5://localhost:1080")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host == "localhost" or _within(host, "127.0.0.0/8") or _within(host, "::1")


def _from_environment(url: str) -> str | None:
    """Return the proxy that the variables name. They never apply to loopback."""
    parts = urlsplit(url)
    proxy, host, port = _variable(f"{parts.scheme}_proxy"), parts.hostname or "", parts.port or _PORTS.get(parts.scheme)
    entries = filter(None, map(str.strip, _variable("no_proxy").lower().split(",")))
    if not proxy or is_loopback(url) or any(_exempts(entry, host, str(port)) for entry in entries):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _exempts(entry: str, host: str, port: str) -> bool:
    """True if this entry of NO_PROXY covers the host. With a leading `.` or `*.` it covers only subdomains."""
    if entry == "*" or _within(host, entry):
        return True
    name, colon, only_port = entry.rpartition(":")
    if not colon:
        name, only_port = entry, port
    name = name.strip("[]")
    if name.startswith((".", "*.")):
        return only_port == port and host.endswith(name.removeprefix("*"))
    return only_port == port and (_within(host, name) or f".{host}".endswith(f".{name}"))


def _within(host: str, network: str) -> bool:
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False
